"""A backtest: the cut rolls through time, and each fold asks about the stretch up to the next cut."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from recpfn.data.events import EventLog
from recpfn.errors import DataError
from recpfn.evaluation.metrics import FOLD_MARK, per_query
from recpfn.evaluation.revenue import held
from recpfn.evaluation.splits import Split, cut_time, make_split

EARLIEST = 0.3  # of the events lie before the first cut, unless the last is earlier than twice that


def rolling_splits(log: EventLog, folds: int, cut: Any, **options: Any) -> list[Split]:
    """The last fold is the time split at `cut`. The others go back by as many events as follow that."""
    if "timestamp" not in log.frame.columns:
        raise DataError("A backtest needs a log with a time column. Use the split last or users, without folds.")
    times = log.frame["timestamp"].sort()
    last = cut_time(times, cut)
    share = float((times <= last).sum() / len(times))
    first = max(share - (folds - 1) * (1 - share), min(EARLIEST, share / 2))
    cuts = [times[int(own * (len(times) - 1))] for own in np.linspace(first, share, folds)[:-1]] + [last]
    if len(set(cuts)) < folds:
        raise DataError(f"The log has too few different times for {folds} folds.")
    parts = [replace(log, frame=log.frame.filter(pl.col("timestamp") <= end)) for end in [*cuts[1:], np.inf]]
    return [make_split(part, "time", moment=moment, **options) for part, moment in zip(parts, cuts, strict=True)]


def fold_table(targets: list[pl.DataFrame], lists: dict[str, list[pl.DataFrame]], ks: list[int]) -> pl.DataFrame:
    """fold, model, metric, value. The first fold is 1."""
    rows = []
    for (fold, own), model in product(enumerate(targets), lists):
        means = per_query(own, lists[model][fold], ks).drop("query_id").mean().row(0, named=True)
        if "revenue" in own.columns:
            sums = held(own, lists[model][fold], ks).drop("query_id").sum().row(0, named=True)
            means |= {name: value / (sums["revenue"] or 1) for name, value in sums.items() if name != "revenue"}
        rows += [(fold + 1, model, metric, value) for metric, value in means.items()]
    return pl.DataFrame(rows, ["fold", "model", "metric", "value"], orient="row")


def pooled(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """The folds' frames as one, in which no two share a query."""
    if len(frames) == 1:
        return frames[0]
    return pl.concat(
        own.with_columns(query_id=f"{n}{FOLD_MARK}" + pl.col("query_id")) for n, own in enumerate(frames, 1)
    )
