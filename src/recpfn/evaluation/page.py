"""A report as one HTML page. It is built as a tree, so the users' text can only ever be text."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, tostring

import polars as pl

from recpfn.evaluation.report import Report

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.2rem; font-size: 1.15rem }
.verdict { font-size: 1.1rem; background: #eef3fa; border-left: 4px solid #2a62b8; padding: .8rem 1rem }
.scroll { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .3rem .7rem .3rem 0; border-bottom: 1px solid #dde2ea }
td ol { margin: 0; padding-left: 1.3rem; overflow-wrap: anywhere }
svg { width: 100%; max-width: 46rem; font-size: 13px }
"""


def render(report: Report) -> str:
    k = report.counts["k"]
    metric, label = f"ndcg@{k}", f"NDCG@{k}"
    figures = report.table.filter(metric=metric).select("model", "value", "low", "high").rows()
    every = report.table.pivot("model", index="metric", values="value")
    slices = report.slices.filter(metric=metric).pivot("model", index=["slice", "group", "queries"], values="value")
    differences = report.differences.filter(metric=metric).drop("metric").rename({"value": "difference"})
    body = [
        tag("h1", "Evaluation"),
        tag("p", report.verdict, **{"class": "verdict"}),
        tag("ul", *(tag("li", note) for note in report.notes)),
        tag("h2", f"{label}, with 95% intervals"),
        _bars(figures),
        _table(*report.headline()),
        tag("h2", f"Paired differences in {label}"),
        _frame(differences),
        tag("h2", f"{label} by kind of query"),
        _frame(slices),
    ]
    if report.context_curve is not None:
        curve = report.context_curve.select("share", "users", metric).rows()
        body.append(tag("h2", f"{label} of {figures[0][0]} by the users in the log"))
        body.append(_bars([(f"{share:.0%} ({users:,})", value, value, value) for share, users, value in curve]))
    samples = [
        [_listed(sample["history"]), _listed(sample["suggested"], sample["right"]), _listed(sample["chosen"])]
        for sample in report.samples
    ]
    body += [tag("h2", "Sample queries"), _table(["Latest items", f"{figures[0][0]} suggests", "Chosen next"], samples)]
    body += [tag("h2", "All metrics"), _frame(every)]
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", "recpfn evaluation"),
        tag("style", STYLE),
    )
    return "<!doctype html>\n" + tostring(tag("html", head, tag("body", *body), lang="en"), "unicode", method="html")


def tag(kind: str, /, *content: str | Element, **attributes: object) -> Element:
    element = Element(kind, {name: str(value) for name, value in attributes.items()})
    element.text = "".join(part for part in content if isinstance(part, str))
    element.extend([part for part in content if not isinstance(part, str)])
    return element


def _table(header: Sequence[str], rows: Iterable[Sequence[str | Element]]) -> Element:
    lines = [tag("tr", *(tag("td", cell) for cell in row)) for row in rows]
    return tag("div", tag("table", tag("tr", *(tag("th", name) for name in header)), *lines), **{"class": "scroll"})


def _frame(frame: pl.DataFrame) -> Element:
    return _table(
        frame.columns, ([f"{v:.4f}" if isinstance(v, float) else str(v) for v in row] for row in frame.rows())
    )


def _listed(titles: list[str], right: Sequence[bool] = ()) -> Element:
    marks = list(right) or [False] * len(titles)
    lines = (
        tag("strong", f"{title[:120]} ✓") if hit else title[:120] for title, hit in zip(titles, marks, strict=True)
    )
    return tag("ol", *(tag("li", line) for line in lines))


def _bars(rows: list[tuple[str, float, float, float]]) -> Element:
    """A bar from zero for each (label, value, low, high)."""
    left, scale, parts = 150, 480 / max(max(row[3] for row in rows), 1e-9), []
    for n, (label, value, low, high) in enumerate(rows):
        y, ends = 28 * n + 14, (round(left + scale * low, 1), round(left + scale * high, 1))
        parts += [
            tag("text", label[:22], x=0, y=y + 4),
            tag("rect", x=left, y=y - 9, width=round(scale * value, 1), height=18, fill="#8fb2e6"),
            tag("line", x1=ends[0], x2=ends[1], y1=y, y2=y, stroke="#1c2430", **{"stroke-width": 2}),
            tag("text", f"{value:.4f}", x=ends[1] + 8, y=y + 4),
        ]
    return tag("svg", *parts, viewBox=f"0 0 720 {28 * len(rows) + 8}", role="img")
