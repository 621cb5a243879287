"""The result of an evaluation."""

import json
import os
from dataclasses import dataclass, fields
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

    def __repr__(self) -> str:
        header, rows = self.headline()
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows)]
        return "\n".join([*lines, "", *self.notes, "", self.verdict])

    def headline(self) -> tuple[list[str], list[list[str]]]:
        """A header, and a row of text for each model."""
        k = self.counts["k"]
        metrics, rows = [f"{name}@{k}" for name in ("hr", "ndcg", "mrr", "coverage", "popularity")], []
        for model, seconds in self.seconds.items():
            figures = [self.table.filter(model=model, metric=metric).row(0)[2:] for metric in metrics]
            cells = [f"{value:.4f} ±{(high - low) / 2:.4f}" for value, low, high in figures[:3]]
            rows.append([model, *cells, *(f"{value:.2f}" for value, _, _ in figures[3:]), f"{seconds:.1f}"])
        return ["model", *(metric.upper() for metric in metrics[:3]), "coverage", "popularity", "seconds"], rows

    def to_json(self, path: str | os.PathLike | None = None) -> str:
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        document = {"format": FORMAT, "version": VERSION} | parts
        return _written(json.dumps(document, indent=1, default=pl.DataFrame.to_dicts) + "\n", path)

    def to_html(self, path: str | os.PathLike | None = None) -> str:
        """One page, with no script and no outside assets."""
        from recpfn.evaluation.page import render

        return _written(render(self), path)


def _written(text: str, path: str | os.PathLike | None) -> str:
    if path is not None:
        with atomic_path(Path(path)) as temporary:
            temporary.write_text(text, encoding="utf-8")
    return text
