"""A report or an experiment as one HTML page. Jinja escapes all text."""

from datetime import UTC, datetime
from typing import Any

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from recpfn.evaluation import charts
from recpfn.evaluation.experiment import METRICS, Experiments, with_interval
from recpfn.evaluation.report import Report
from recpfn.evaluation.wording import group_name, model_name, percent
from recpfn.models.baselines.scorers import BASELINES

MOST_LINES = 4
TEMPLATES = Environment(loader=PackageLoader("recpfn.evaluation"), autoescape=True, undefined=StrictUndefined)
TEMPLATES.filters |= {"percent": percent, "model": model_name, "group": group_name, "interval": with_interval}


def render(report: Report, whole: bool = True) -> str:
    """Without `whole`, it is a part of another page, such as a notebook."""
    k = report.counts["k"]
    metric, score = f"ndcg@{k}", f"Score (NDCG@{k})"
    ranked = report.table.filter(metric=metric).sort("value", descending=True, maintain_order=True)
    names, first = ranked["model"].to_list(), next(iter(report.seconds))
    figures = {name: dict(report.table.filter(model=name).select("metric", "value").rows()) for name in names}
    rule = next((name for name in names if name in BASELINES), names[-1])
    shown = list(dict.fromkeys([names[0], first, *names]))[:MOST_LINES]
    periods = curve = None
    if len(report.cuts) > 1:
        series = {model_name(own): report.folds.filter(model=own, metric=metric)["value"].to_list() for own in shown}
        periods = charts.lines(series, _dates(report.cuts), "Period, by its start", score)
    if report.context_curve is not None:
        ticks = [f"{users:,}" for users in report.context_curve["users"]]
        curve = charts.lines(
            {model_name(first): report.context_curve[metric].to_list()}, ticks, "Customers in the log", score
        )
    return TEMPLATES.get_template("report.html").render(
        whole=whole,
        report=report,
        k=k,
        first=first,
        winner=names[0],
        rule=rule,
        figures=figures,
        chart=_bars(ranked, score),
        periods=periods,
        curve=curve,
        groups=_against_the_best_other(report.slices.filter(metric=metric), ["slice", "group"], names[0]),
        slots=[]
        if report.placements is None
        else _against_the_best_other(report.placements.filter(metric="ndcg"), ["slot"]),
    )


def render_experiments(experiments: Experiments, whole: bool = True) -> str:
    def chart(outcome: Any) -> Any:
        rows = [
            (arm["arm"], "other arms" if n else "control", *arm[outcome.metric]) for n, arm in enumerate(outcome.arms)
        ]
        return charts.bars(rows, f"{outcome.metric.capitalize()} per user", as_percent=False)

    outcomes = [(outcome, chart(outcome)) for outcome in experiments.outcomes]
    return TEMPLATES.get_template("experiment.html").render(
        whole=whole, outcomes=outcomes, metrics=METRICS, empty=repr(experiments)
    )


def _bars(ranked: pl.DataFrame, axis: str) -> Any:
    rows = ranked.select("model", "value", "low", "high").rows()
    return charts.bars(
        [(model_name(own), "simple rule" if own in BASELINES else "model", *rest) for own, *rest in rows], axis
    )


def _against_the_best_other(table: pl.DataFrame, keys: list[str], model: str | None = None) -> list[dict[str, Any]]:
    """For each group of rows: the model's, by default the first, beside the best of the others."""
    found = []
    for _, part in table.group_by(keys, maintain_order=True):
        is_own = pl.col("model") == (model or part["model"][0])
        own, others = part.filter(is_own).row(0, named=True), part.filter(~is_own).sort("value", descending=True)
        other = others.row(0, named=True) if others.height else None
        lead = own["value"] / other["value"] - 1 if other and other["value"] else None
        found.append(own | {"other": other, "lead": lead})
    return found


def _dates(cuts: list[float]) -> list[str]:
    form = "%d %b\n%Y" if cuts[1] - cuts[0] > 86_400 else "%d %b\n%H:%M"
    return [f"{datetime.fromtimestamp(cut, UTC):{form}}" if 1e8 < cut < 1e10 else f"{cut:,.0f}" for cut in cuts]
