"""The experiments as one HTML page. Jinja escapes all text."""

from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from recpfn.evaluation import charts
from recpfn.evaluation.wording import percent
from recpfn.experiments.looks import PREFERENCE
from recpfn.experiments.outcomes import HEADINGS, NO_EXPERIMENT, Outcome, describe_period, with_interval

LOADER = ChoiceLoader([PackageLoader("recpfn.experiments"), PackageLoader("recpfn.evaluation")])
TEMPLATES = Environment(loader=LOADER, autoescape=True, undefined=StrictUndefined)
TEMPLATES.filters |= {"percent": percent, "interval": with_interval, "period": describe_period}


def render(outcomes: list[Outcome], slots: list[dict[str, Any]], whole: bool = True) -> str:
    """Return the experiments' page, or without `whole` a part of another page."""
    with_charts = [(outcome, None if outcome.state == "no traffic" else _draw_arms(outcome)) for outcome in outcomes]
    return TEMPLATES.get_template("experiment.html").render(
        whole=whole,
        outcomes=with_charts,
        slots=slots,
        headings=HEADINGS,
        has_interleaving=any(outcome.metric == PREFERENCE for outcome in outcomes),
        empty=NO_EXPERIMENT,
    )


def _draw_arms(outcome: Outcome) -> Markup:
    column = "capped_revenue" if "capped_revenue" in outcome.columns else outcome.metric
    rows = [
        charts.Bar(arm["arm"], "other arms" if n else "control", *arm[column]) for n, arm in enumerate(outcome.arms)
    ]
    return charts.bars(rows, " ".join(HEADINGS[column]).capitalize(), as_percent=column == PREFERENCE)
