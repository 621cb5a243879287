"""Dividing a log into the context that models read and the questions that they are asked."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from recpfn.data.events import EventLog, check_clocks, in_time_order
from recpfn.data.times import describe_moment, parse_moment
from recpfn.errors import DataError
from recpfn.io.output import write_table

SPLITS = ("last", "users", "time")
USER, STEP, STEPS = pl.col("user_id"), pl.col("step"), pl.col("steps")


@dataclass(frozen=True)
class Split:
    """Ids are text, times are seconds, and a query's id is its user's."""

    description: str
    context: EventLog
    histories: pl.DataFrame  # query_id, item_id and the log's other columns; oldest first
    targets: pl.DataFrame  # query_id, item_id: one row a query, or the items of a basket
    asked_at: dict[str, float] | None  # with baskets: when each query's basket was bought
    possible: int  # queries before sampling
    lines: pl.DataFrame = field(default_factory=pl.DataFrame)  # the targets' events, with any price and quantity
    moment: float | None = None  # of a cut in time

    def write(self, folder: Path) -> None:
        """What an outside model may see."""
        folder.mkdir(parents=True, exist_ok=True)
        write_table(self.context.frame, folder / "context.parquet")
        write_table(self.histories, folder / "histories.parquet")


def make_split(
    log: EventLog,
    kind: str,
    *,
    test: EventLog | None = None,
    baskets: bool | None = None,
    cut: Any = 0.9,
    queries: int = 10_000,
    seed: int = 0,
    target: Sequence[str] = (),
    moment: float | None = None,
) -> Split:
    """With a `target`, only events of those types are asked for. A `moment` in seconds stands in for the `cut`."""
    if kind not in SPLITS:
        raise DataError(f"split must be one of {', '.join(SPLITS)}, not {kind!r}.")
    baskets = kind == "time" and test is None if baskets is None else baskets
    if "timestamp" not in log.frame.columns and (baskets or (kind == "time" and test is None)):
        raise DataError("The time split and baskets need a log with a time column. Use the split last or users.")
    events, unit, rng = log.frame.with_columns(read=True), "basket" if baskets else "event", np.random.default_rng(seed)
    if test is not None:
        check_clocks("timestamp" in events.columns, "timestamp" in test.frame.columns)
        events = pl.concat([events, test.frame.with_columns(read=False)], how="diagonal")
    # A step is an event, or a basket. The first is 1.
    step = pl.col("timestamp").rank("dense") if baskets else pl.int_range(1, pl.len() + 1)
    events = in_time_order(events).with_columns(step=step.cast(pl.Int64).over(USER))
    wanted = pl.col("event_type").is_in(target).fill_null(False) if target else pl.lit(True)
    events = events.with_columns(wanted=wanted).with_columns(steps=STEP.filter("wanted").max().over(USER).fill_null(0))

    first_unread = STEP.filter(~pl.col("read"), "wanted").min().over(USER)
    following: pl.Expr = pl.when(first_unread > 1).then(first_unread).when(first_unread == 1).then(STEPS)
    if test is not None:
        description, read, asks = f"each user's next {unit} in the test log", pl.col("read"), following
    elif kind == "time":
        moment = cut_time(events["timestamp"], cut) if moment is None else moment
        events = events.with_columns(read=pl.col("timestamp") <= moment)
        description, read, asks = (
            f"each user's next {unit} after {describe_moment(moment)}",
            pl.col("read"),
            following,
        )
    elif kind == "last":
        description = f"each user's last {unit}, with the last two kept out of the log"
        read, asks = (STEPS <= 2) | (STEP <= STEPS - 2), pl.when(STEPS > 2).then(STEPS)
    else:  # the paper's 70/10/20. The tenth is for models that need to validate
        able = events.filter(STEPS > 1)["user_id"].unique().sort()
        able = able.gather(rng.permutation(len(able)))
        tested, spare = (min(len(able) // part, queries) for part in (5, 10))
        description, read = (
            f"the last {unit} of users who are kept out of the log",
            USER.is_in(able[tested + spare :].to_list()),
        )
        asks = pl.when(USER.is_in(able[:tested].to_list())).then(STEPS)
    events = events.with_columns(read=read, target=asks)

    askers = events.filter(pl.col("target") > 1)["user_id"].unique().sort()
    context = events.filter("read").select(log.frame.columns)
    if askers.is_empty() or context.is_empty():
        raise DataError(f"The log is too small or its histories too short to ask for {description}.")
    sample = askers.gather(rng.permutation(len(askers))[:queries])
    asked = events.filter(USER.is_in(sample.to_list())).rename({"user_id": "query_id"})
    answers = asked.filter(pl.col("target") == STEP, ~pl.col("read"), "wanted")
    if "disliked" in answers.columns:  # no list is right for that
        answers = answers.filter(~pl.col("disliked").fill_null(False))
        asked = asked.join(answers, "query_id", "semi", maintain_order="left")
    return Split(
        description,
        replace(log, frame=context, user_type="String", item_type="String", from_pandas=False, bots=None),
        asked.filter(pl.col("target") > STEP).select(
            "query_id", *(name for name in log.frame.columns if name not in ("user_id", "weight", "title"))
        ),
        answers.select("query_id", "item_id").unique(maintain_order=True),
        dict(answers.select("query_id", "timestamp").iter_rows()) if baskets else None,
        len(askers),
        answers.select("query_id", "item_id", pl.col("^(price|quantity)$")),
        moment,
    )


def cut_time(times: pl.Series, cut: Any) -> float:
    """A share of the events, or a moment. `times` are sorted."""
    if isinstance(cut, float) and 0 < cut < 1:
        return times[int(cut * (len(times) - 1))]
    return parse_moment(cut, counters=times[len(times) // 2] < 1e8)
