"""What the experiments that pretrain a small network share: how a run is scored, and how its seeds are summed up."""

import json
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from benchmarks.paper.lab import SMALLEST, Lab, mean_ratios
from benchmarks.tables import Row

TINY_STAGE = {"epochs": 1, "steps": 1, "validation_steps": 1, "worlds_a_batch": 1, "examples": 4, "distractors": 2}
TINY_WORLDS = {"items": (40, 40), "events": 2000}
SELECTION = "overlap"  # the runs test the paper's text, so they pretrain and answer with the selector of its Eq. 16


class Result(NamedTuple):
    """What one run reached. The figures are multiples of the last item's EmbKNN."""

    hit_rate: float
    mrr: float
    synthetic_mrr: float  # on the run's own held-out worlds
    copying: list[Row]  # the log of the stage in which it learned to copy

    @classmethod
    def of(cls, lab: Lab, folder: Path, copying: list[Row]) -> Self:
        """Score the run in `folder` on the smallest logs."""
        logs = lab.logs(SMALLEST)
        fit = partial(lab.fit, model=str(folder), selection=SELECTION)
        ours = [lab.evaluate(log, folder.name, fit=partial(fit, log)) for log in logs]
        hit_rate, mrr = mean_ratios(ours, [lab.outcome(log, "embknn") for log in logs])
        return cls(hit_rate, mrr, read_log(folder)[-1]["mrr_ratio"], copying)


def read_log(folder: Path, stage: int | None = None) -> list[Row]:
    """Return a run's record of each epoch, or of each epoch of one stage."""
    epochs = map(json.loads, (folder / "log.jsonl").read_text().splitlines())
    return [epoch for epoch in epochs if stage in (None, epoch["stage"])]


def summarise(of_seeds: list[Result], copying_mrr: float) -> Row:
    """Return the cells of a run's row. It copies once its validation MRR@10 reaches `copying_mrr`."""
    copies_at = [
        next((epoch["steps"] for epoch in result.copying if epoch["mrr"] >= copying_mrr), "never")
        for result in of_seeds
        if result.copying
    ]
    return {
        "HR@10": _mean_and_range([result.hit_rate for result in of_seeds]),
        "MRR@10": _mean_and_range([result.mrr for result in of_seeds]),
        "own worlds": _mean_and_range([result.synthetic_mrr for result in of_seeds]),
        "copies at step": ", ".join(map(str, copies_at)),
    }


def _mean_and_range(values: list[float]) -> str:
    return f"{np.mean(values):.2f} ({min(values):.2f} to {max(values):.2f})"
