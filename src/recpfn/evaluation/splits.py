"""Dividing a log into the context that models read and the questions that they are asked."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from recpfn.errors import DataError
from recpfn.ingest.events import EventLog, check_clocks, in_time_order
from recpfn.ingest.times import describe_moment, parse_moment
from recpfn.io.output import write_table
from recpfn.io.time_units import SMALLEST_DATE

SPLITS = ("last", "users", "time")
USER = pl.col("user_id")
STEP = pl.col("step")
LAST_STEP = pl.col("last_step")
IN_CONTEXT = pl.col("in_context")


@dataclass(frozen=True)
class Split:
    """A log as context and questions. Ids are text, times are seconds, and a query's id is its user's."""

    description: str
    context: EventLog
    histories: pl.DataFrame  # query_id, item_id and the log's other columns; oldest first
    targets: pl.DataFrame  # query_id, item_id: one row a query, or the items of a basket
    asked_at: dict[str, float] | None  # with baskets: when each query's basket was bought
    possible: int  # queries before sampling
    lines: pl.DataFrame = field(default_factory=pl.DataFrame)  # the targets' events, with any price and quantity
    moment: float | None = None  # of a cut in time
    notes: tuple[str, ...] = ()  # on rows that were left out

    def write(self, folder: Path) -> None:
        """Write what an outside model may see."""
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
    """Divide a log. With a `target`, only events of those types are asked for. A `moment` stands in for the `cut`."""
    if kind not in SPLITS:
        raise DataError(f"split must be one of {', '.join(SPLITS)}, not {kind!r}.")
    cuts_in_time = kind == "time" and test is None
    baskets = asks_for_baskets(kind, test, baskets)
    if "timestamp" not in log.frame.columns and (baskets or cuts_in_time):
        raise DataError("The time split and baskets need a log with a time column. Use the split last or users.")
    events = _in_steps(log, test, baskets, target)
    unit = "basket" if baskets else "event"
    rng = np.random.default_rng(seed)

    if test is not None:
        description = f"each user's next {unit} in the test log"
        asked_step = _first_step_after_context()
    elif cuts_in_time:
        moment = cut_time(events["timestamp"], cut) if moment is None else moment
        description = f"each user's next {unit} after {describe_moment(moment)}"
        events = events.with_columns(in_context=pl.col("timestamp") <= moment)
        asked_step = _first_step_after_context()
    elif kind == "last":
        description = f"each user's last {unit}, with the last two kept out of the log"
        events = events.with_columns(in_context=(LAST_STEP <= 2) | (STEP <= LAST_STEP - 2))
        asked_step = pl.when(LAST_STEP > 2).then(LAST_STEP)
    else:  # as in the paper, a fifth of the users are tested, and a tenth is spared for models that need to validate
        description = f"the last {unit} of users who are kept out of the log"
        users = events.filter(LAST_STEP > 1)["user_id"].unique().sort()
        users = users.gather(rng.permutation(len(users)))
        n_tested = min(len(users) // 5, queries)
        n_spare = min(len(users) // 10, queries)
        events = events.with_columns(in_context=USER.is_in(users[n_tested + n_spare :].implode()))
        asked_step = pl.when(USER.is_in(users[:n_tested].implode())).then(LAST_STEP)
    events = events.with_columns(asked_step=asked_step)

    askers = events.filter(pl.col("asked_step") > 1)["user_id"].unique().sort()
    context = events.filter(IN_CONTEXT).select(log.frame.columns)
    if askers.is_empty() or context.is_empty():
        raise DataError(f"The log is too small or its histories too short to ask for {description}.")
    sample = askers.gather(rng.permutation(len(askers))[:queries])
    asked = events.filter(USER.is_in(sample.implode())).rename({"user_id": "query_id"})
    answers = asked.filter(pl.col("asked_step") == STEP, ~IN_CONTEXT, "is_wanted")
    if "disliked" in answers.columns:  # no list is right for that
        answers = answers.filter(~pl.col("disliked").fill_null(False))
        asked = asked.join(answers, "query_id", "semi", maintain_order="left")
    history_columns = [name for name in log.frame.columns if name not in ("user_id", "weight", "title")]
    return Split(
        description,
        replace(log, frame=context, user_type="String", item_type="String", from_pandas=False, bots=None),
        histories=asked.filter(pl.col("asked_step") > STEP).select("query_id", *history_columns),
        targets=answers.select("query_id", "item_id").unique(maintain_order=True),
        asked_at=dict(answers.select("query_id", "timestamp").iter_rows()) if baskets else None,
        possible=len(askers),
        lines=answers.select("query_id", "item_id", pl.col("^(price|quantity)$")),
        moment=moment,
    )


def asks_for_baskets(kind: str, test: EventLog | None, baskets: bool | None) -> bool:
    """Tell whether the events of one time are one target. By default they are in a cut in time alone."""
    return kind == "time" and test is None if baskets is None else baskets


def _in_steps(log: EventLog, test: EventLog | None, baskets: bool, target: Sequence[str]) -> pl.DataFrame:
    """Return all events in time order, with in_context, step, is_wanted and each user's last wanted step.

    A step is an event, or a basket. A user's first is 1.
    """
    events = log.frame.with_columns(in_context=True)
    if test is not None:
        check_clocks("timestamp" in events.columns, "timestamp" in test.frame.columns)
        events = pl.concat([events, test.frame.with_columns(in_context=False)], how="diagonal")
    step = pl.col("timestamp").rank("dense") if baskets else pl.int_range(1, pl.len() + 1)
    is_wanted = pl.col("event_type").is_in(target).fill_null(False) if target else pl.lit(True)
    events = in_time_order(events).with_columns(step=step.cast(pl.Int64).over(USER), is_wanted=is_wanted)
    return events.with_columns(last_step=STEP.filter("is_wanted").max().over(USER).fill_null(0))


def _first_step_after_context() -> pl.Expr:
    """Return each user's first wanted step outside the context. One who has none inside it is asked for their last."""
    first = STEP.filter(~IN_CONTEXT, "is_wanted").min().over(USER)
    return pl.when(first > 1).then(first).when(first == 1).then(LAST_STEP)


def cut_time(times: pl.Series, cut: Any) -> float:
    """Return the time of a cut, which is a share of the sorted `times` or a moment."""
    if isinstance(cut, float) and 0 < cut < 1:
        return times[int(cut * (len(times) - 1))]
    return parse_moment(cut, counters=times[len(times) // 2] < SMALLEST_DATE)
