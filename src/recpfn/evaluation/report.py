"""The result of an evaluation."""

import json
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import polars as pl

from recpfn.evaluation.findings import Findings
from recpfn.evaluation.wording import percent
from recpfn.io.files import atomic_path, read_manifest

FORMAT = "recpfn-report"
VERSION = 1
# All other fields are tables.
PLAIN_FIELDS = (
    "verdict",
    "decision",
    "notes",
    "counts",
    "seconds",
    "samples",
    "cuts",
    "source",
    "same_lists",
    "unjudged",
)


@dataclass(frozen=True, repr=False)
class Report(Findings):
    """How well each model did.

    Attributes:
        verdict: Which model is best, by how much, how surely, and where it loses.
        table: model, metric, value, low and high.
        differences: model, metric, baseline, value, low and high, paired over the queries.
        slices: slice, group, queries, model, metric and value.
        context_curve: The first model's metrics with a share of the users in the log.
        notes: How the questions were made, and what in this log could mislead.
        counts: Of queries, targets and events, with the seed and the main list length.
        seconds: For each model, to read the log, encode titles and answer.
        samples: A few queries with their lists.
        folds: fold, model, metric and value.
        cuts: Each fold's, in seconds.
        placements: slot, question, queries, model, metric, value, low and high.
        decision: Whether to adopt the first model, keep what you have, or collect more data, and for which slots.
        slot_decisions: For each slot: the best simple rule or arm that shows one, both scores, the lead with its
            interval, and the decision.
        trade_offs: For a slot with `maximise`: the hits a list, and their worth in that column, at each strength.
        reliability: For each tenth of the first model's scores `within` so many days: predicted, observed and pairs.
        source: The log's name.
        same_lists: For each simple rule that gave just another's lists, that one. The text and the page show it once.
        leads: Where repeats are common, the first model's lead on "all" targets and on "new" ones: targets, queries,
            rival, value, rival_value, lead, low and high.
        unjudged: For each slot that could not be evaluated, the reason.
    """

    def __repr__(self) -> str:
        twins = [f"{name} gives the same lists as {other}." for name, other in self.same_lists.items()]
        parts = [[self.decision], [*as_columns(*self.headline()), *twins]]
        if self.slot_decisions is not None and self.slot_decisions.height:
            header = ["slot", "queries", "NDCG", "best simple rule", "its NDCG", "lead", "decision"]
            parts.append(as_columns(header, list(map(_slot_cells, self.slot_decisions.iter_rows(named=True)))))
        if arms := self.arm_scores():
            parts.append(as_columns(["slot", "arm", "NDCG"], [[slot, arm, f"{ndcg:.4f}"] for slot, arm, ndcg in arms]))
        if self.unjudged:
            parts.append([f"{slot} is not evaluated. {reason}" for slot, reason in self.unjudged.items()])
        if self.trade_offs is not None:
            rows = [[*row[:2], *(f"{value:.3g}" for value in row[2:])] for row in self.trade_offs.iter_rows()]
            parts.append(as_columns(["slot", "maximised", "strength", "hits a list", "their worth"], rows))
        return "\n\n".join("\n".join(lines) for lines in [*parts, self.notes, [self.verdict]]).strip()

    def _repr_html_(self) -> str:
        return self.to_html(whole=False)

    def headline(self) -> tuple[list[str], list[list[str]]]:
        """Return a header, and a row of text for each model with lists of its own."""
        k = self.counts["k"]
        header = ["model", f"HR@{k}", f"NDCG@{k}", f"MRR@{k}", "coverage", "popularity", "seconds", "revenue"]
        rows = []
        for model, seconds in self.seconds.items():
            if model in self.same_lists:
                continue
            figures = {row["metric"]: row for row in self.table.filter(model=model).iter_rows(named=True)}
            cells = [_with_margin(figures[f"{name}@{k}"]) for name in ("hr", "ndcg", "mrr")]
            cells += [f"{figures[f'{name}@{k}']['value']:.2f}" for name in ("coverage", "popularity")]
            cells.append(f"{seconds:.1f}")
            if revenue := figures.get(f"revenue@{k}"):
                cells.append(f"{revenue['value']:.1%}")
            rows.append([model, *cells])
        return header[: len(rows[0])], rows

    @classmethod
    def from_json(cls, path: str | os.PathLike) -> Self:
        """Read what `to_json` wrote, in this or an earlier release."""
        document = read_manifest(Path(path), FORMAT, VERSION)
        parts = {each.name: document[each.name] for each in fields(cls) if each.name in document}
        tables = [name for name, rows in parts.items() if name not in PLAIN_FIELDS and rows is not None]
        parts.update({name: pl.DataFrame(parts[name], infer_schema_length=None) for name in tables})
        return cls(**parts)

    def to_json(self, path: str | os.PathLike | None = None) -> str:
        """Return the report as JSON, and write it to `path` if there is one."""
        document = {"format": FORMAT, "version": VERSION} | vars(self)
        return write_if_named(json.dumps(document, indent=1, default=pl.DataFrame.to_dicts) + "\n", path)

    def to_html(self, path: str | os.PathLike | None = None, *, whole: bool = True) -> str:
        """Return the report as one page with no script and no outside assets, or without `whole` as a part of one."""
        from recpfn.evaluation.page import render

        return write_if_named(render(self, whole), path)


def _with_margin(figure: dict[str, Any]) -> str:
    return f"{figure['value']:.4f} ±{(figure['high'] - figure['low']) / 2:.4f}"


def _slot_cells(slot: dict[str, Any]) -> list[str]:
    lead = ""
    if slot["lead"] is not None:
        lead = "{} ({} to {})".format(*(percent(slot[name], True) for name in ("lead", "low", "high")))
    scores = [f"{slot['value']:.4f}", slot["rule"], f"{slot['rule_value']:.4f}"]
    return [slot["slot"], f"{slot['queries']:,}", *scores, lead, slot["decision"]]


def as_columns(header: list[str], rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows)]


def write_if_named(text: str, path: str | os.PathLike | None) -> str:
    if path is not None:
        with atomic_path(Path(path)) as temporary:
            temporary.write_text(text, encoding="utf-8")
    return text
