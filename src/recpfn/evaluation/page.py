"""A report as one HTML page. Jinja escapes all text."""

from datetime import UTC, datetime
from typing import Any

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from recpfn.baselines import BASELINES
from recpfn.evaluation import charts
from recpfn.evaluation.findings import Findings
from recpfn.evaluation.wording import group_name, model_name, percent
from recpfn.io.time_units import DAY, is_date

MOST_LINES = 4
MOST_ITEMS = 10  # in a list of a sample, so that all samples fit on one printed page
TEMPLATES = Environment(loader=PackageLoader("recpfn.evaluation"), autoescape=True, undefined=StrictUndefined)
TEMPLATES.filters |= {"percent": percent, "model": model_name, "group": group_name}


def render(report: Findings, whole: bool = True) -> str:
    """Return a report's page, or without `whole` a part of another page, such as a notebook."""
    k = report.counts["k"]
    metric = f"ndcg@{k}"
    axis = f"Score (NDCG@{k})"
    is_shown = ~pl.col("model").is_in(list(report.same_lists))
    ranked = report.table.filter(is_shown, metric=metric).sort("value", descending=True, maintain_order=True)
    names = ranked["model"].to_list()
    first = next(iter(report.seconds))
    periods = None
    if len(report.cuts) > 1:
        shown = list(dict.fromkeys([names[0], first, *names]))[:MOST_LINES]
        series = {model_name(name): report.folds.filter(model=name, metric=metric)["value"].to_list() for name in shown}
        periods = charts.lines(series, _dates(report.cuts), "Period, by its start", axis)
    curve = None
    if report.context_curve is not None:
        ticks = [f"{users:,}" for users in report.context_curve["users"]]
        series = {model_name(first): report.context_curve[metric].to_list()}
        curve = charts.lines(series, ticks, "Customers in the log", axis)
    reliability = None
    if report.reliability is not None and report.reliability.height:
        reliability = charts.reliability(
            report.reliability["predicted"].to_list(), report.reliability["observed"].to_list()
        )
    return TEMPLATES.get_template("report.html").render(
        whole=whole,
        report=report,
        k=k,
        first=first,
        winner=names[0],
        rule=next((name for name in names if name in BASELINES), names[-1]),
        figures={name: dict(report.table.filter(model=name).select("metric", "value").rows()) for name in names},
        chart=_bars(ranked, axis),
        periods=periods,
        curve=curve,
        reliability=reliability,
        groups=_compare_with_best_other(report.slices.filter(is_shown, metric=metric), names[0]),
        slots=[] if report.slot_decisions is None else report.slot_decisions.to_dicts(),
        arms=report.arm_scores(),
        leads=[] if report.leads is None else report.leads.to_dicts(),
        most_items=MOST_ITEMS,
        trade_offs=[] if report.trade_offs is None else report.trade_offs.to_dicts(),
    )


def _bars(ranked: pl.DataFrame, axis: str) -> Any:
    rows = [
        charts.Bar(model_name(name), "simple rule" if name in BASELINES else "model", *figures)
        for name, *figures in ranked.select("model", "value", "low", "high").rows()
    ]
    return charts.bars(rows, axis)


def _compare_with_best_other(slices: pl.DataFrame, model: str) -> list[dict[str, Any]]:
    """Return a model's row for each kind of query, beside that of the best other model there."""
    rows = []
    for _, part in slices.group_by("slice", "group", maintain_order=True):
        ours = part.filter(model=model).row(0, named=True)
        others = part.filter(pl.col("model") != model).sort("value", descending=True)
        other = others.row(0, named=True) if others.height else None
        lead = ours["value"] / other["value"] - 1 if other and other["value"] else None
        rows.append(ours | {"other": other, "lead": lead})
    return rows


def _dates(cuts: list[float]) -> list[str]:
    form = "%d %b\n%Y" if cuts[1] - cuts[0] > DAY else "%d %b\n%H:%M"
    return [f"{datetime.fromtimestamp(cut, UTC):{form}}" if is_date(cut) else f"{cut:,.0f}" for cut in cuts]
