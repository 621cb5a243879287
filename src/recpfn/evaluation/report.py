"""The result of an evaluation."""

import json
import os
from dataclasses import dataclass, field, fields
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import polars as pl

from recpfn.io.files import atomic_path

FORMAT, VERSION = "recpfn-report", 1


@dataclass(frozen=True, repr=False)
class Report:
    verdict: str
    table: pl.DataFrame  # model, metric, value, low, high
    differences: pl.DataFrame  # model, metric, baseline, value, low, high: paired over queries
    slices: pl.DataFrame  # slice, group, queries, model, metric, value
    context_curve: pl.DataFrame | None  # the first model's metrics, share, users
    notes: list[str]
    counts: dict[str, int]
    seconds: dict[str, float]  # for each model: reading the log, encoding titles and answering
    samples: list[dict[str, Any]]
    folds: pl.DataFrame = field(default_factory=pl.DataFrame)  # fold, model, metric, value
    cuts: list[float] = field(default_factory=list)  # each fold's, in seconds
    placements: pl.DataFrame | None = None  # slot, question, queries, model, metric, value, low, high

    def __repr__(self) -> str:
        lines = as_columns(*self.headline())
        if self.placements is not None:
            own = (
                self.placements.filter(metric="ndcg").select("slot", "model", "queries", "value", "low", "high").rows()
            )
            rows = [
                [slot, model, f"{n:,}", f"{value:.4f} ±{(high - low) / 2:.4f}"]
                for slot, model, n, value, low, high in own
            ]
            lines += ["", *as_columns(["slot", "model", "queries", "NDCG"], rows)]
        return "\n".join([*lines, "", *self.notes, "", self.verdict])

    def _repr_html_(self) -> str | None:
        return notebook_html(self)

    def headline(self) -> tuple[list[str], list[list[str]]]:
        """A header, and a row of text for each model."""
        k = self.counts["k"]
        metrics, rows = [f"{name}@{k}" for name in ("hr", "ndcg", "mrr", "coverage", "popularity")], []
        for model, seconds in self.seconds.items():
            figures = [self.table.filter(model=model, metric=metric).row(0)[2:] for metric in metrics]
            cells = [f"{value:.4f} ±{(high - low) / 2:.4f}" for value, low, high in figures[:3]]
            cells += [f"{value:.2f}" for value, _, _ in figures[3:]] + [f"{seconds:.1f}"]
            revenue = self.table.filter(model=model, metric=f"revenue@{k}")["value"]
            rows.append([model, *cells, *(f"{share:.1%}" for share in revenue)])
        header = ["model", *(metric.upper() for metric in metrics[:3]), "coverage", "popularity", "seconds", "revenue"]
        return header[: len(rows[0])], rows

    def to_json(self, path: str | os.PathLike | None = None) -> str:
        parts = {own.name: getattr(self, own.name) for own in fields(self)}
        document = {"format": FORMAT, "version": VERSION} | parts
        return written(json.dumps(document, indent=1, default=pl.DataFrame.to_dicts) + "\n", path)

    def to_html(self, path: str | os.PathLike | None = None, *, whole: bool = True) -> str:
        """One page, with no script and no outside assets. Without `whole`, a part of a page."""
        from recpfn.evaluation.page import render

        return written(render(self, whole), path)


def as_columns(header: list[str], rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows)]


def notebook_html(result: Any) -> str | None:
    """Without Matplotlib, a notebook shows the text."""
    return result.to_html(whole=False) if find_spec("matplotlib") else None


def written(text: str, path: str | os.PathLike | None) -> str:
    if path is not None:
        with atomic_path(Path(path)) as temporary:
            temporary.write_text(text, encoding="utf-8")
    return text
