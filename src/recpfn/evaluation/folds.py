"""A backtest: the cut rolls through time, and each fold asks about the stretch up to the next cut."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from recpfn.errors import DataError, warn
from recpfn.evaluation.leaks import drop_duplicates, drop_overlap
from recpfn.evaluation.metrics import FOLD_MARK, per_query, revenue_per_query
from recpfn.evaluation.splits import Split, asks_for_baskets, cut_time, make_split
from recpfn.ingest.events import EventLog
from recpfn.io.names import option

EARLIEST = 0.3  # of the events lie before the first cut, unless the last is earlier than twice that


def splits_of(
    log: EventLog, kind: str | None, folds: int | None, test: EventLog | None, cut: Any, **options: Any
) -> list[Split]:
    """Return one split, or with `folds` those of a backtest. The options are `make_split`'s."""
    if folds is not None and (kind not in (None, "time") or test is not None):
        raise DataError(f"{option('folds')} cuts the log in time, so it takes no other split and no test log.")
    kind = kind or ("last" if folds is None else "time")
    notes = []
    if test is not None:
        whole, test = test, drop_overlap(test, log)
        if n_shared := len(whole) - len(test):
            notes.append(f"{n_shared:,} events of the test log are in the log too, and are left out of the test.")
            warn(notes[-1])
    if not asks_for_baskets(kind, test, options.get("baskets")):  # a basket holds its own duplicates
        n_events = len(log) + len(test or ())
        log, test = drop_duplicates(log), test and drop_duplicates(test)
        if n_duplicates := n_events - len(log) - len(test or ()):
            notes.append(f"{n_duplicates:,} exact duplicates are left out, since each would give its own copy away.")
    if folds is None:
        splits = [make_split(log, kind, test=test, cut=cut, **options)]
    else:
        splits = rolling_splits(log, folds, cut, **options)
    return [replace(split, notes=tuple(notes)) for split in splits]


def rolling_splits(log: EventLog, folds: int, cut: Any, **options: Any) -> list[Split]:
    """Return time splits, of which the last is at `cut`. Each other goes back by as many events as follow that."""
    if "timestamp" not in log.frame.columns:
        raise DataError("A backtest needs a log with a time column. Use the split last or users, without folds.")
    times = log.frame["timestamp"].sort()
    last_cut = cut_time(times, cut)
    last_share = float((times <= last_cut).sum() / len(times))
    first_share = max(last_share - (folds - 1) * (1 - last_share), min(EARLIEST, last_share / 2))
    earlier_shares = np.linspace(first_share, last_share, folds)[:-1]
    cuts = [times[int(share * (len(times) - 1))] for share in earlier_shares] + [last_cut]
    if len(set(cuts)) < folds:
        raise DataError(f"The log has too few different times for {folds} folds.")
    logs = [replace(log, frame=log.frame.filter(pl.col("timestamp") <= end)) for end in [*cuts[1:], np.inf]]
    return [make_split(part, "time", moment=moment, **options) for part, moment in zip(logs, cuts, strict=True)]


def fold_table(targets: list[pl.DataFrame], lists: dict[str, list[pl.DataFrame]], ks: list[int]) -> pl.DataFrame:
    """Return fold, model, metric and value. The first fold is 1."""
    rows = []
    for fold, its_targets in enumerate(targets):
        for model, by_fold in lists.items():
            means = per_query(its_targets, by_fold[fold], ks).drop("query_id").mean().row(0, named=True)
            if "revenue" in its_targets.columns:
                sums = revenue_per_query(its_targets, by_fold[fold], ks).drop("query_id").sum().row(0, named=True)
                whole = sums.pop("revenue") or 1
                means |= {name: value / whole for name, value in sums.items()}
            rows += [(fold + 1, model, metric, value) for metric, value in means.items()]
    return pl.DataFrame(rows, ["fold", "model", "metric", "value"], orient="row")


def pool_folds(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Return the folds' frames as one, in which no two folds share a query."""
    if len(frames) == 1:
        return frames[0]
    return pl.concat(
        frame.with_columns(query_id=f"{fold}{FOLD_MARK}" + pl.col("query_id")) for fold, frame in enumerate(frames, 1)
    )
