"""Each user's figures and each slot's, from the service's logs and from what the served log knew beforehand."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from recpfn.dataset.dataset import Dataset
from recpfn.ingest import event_types
from recpfn.io.time_units import DAY

METRICS = ("clicks", "purchases", "revenue")
ROUNDING = 1  # second, by which an event's own time may lie before it happened
ANSWER_KEYS = ("user_id", "slot", "experiment", "arm", "share")
USER_AND_ITEM = ["user_id", "item_id"]
IS_PURCHASE = pl.col("is_purchase")
IS_RETURN = pl.col("is_return")
IS_CLICK = ~IS_PURCHASE & ~IS_RETURN & pl.col("answer_id").is_not_null()
EARLIER_PERIOD = 90 * DAY  # before an experiment, whose activity CUPED uses


def classify(events: pl.DataFrame, purchases: Sequence[str]) -> pl.DataFrame:
    """Return the events with the columns is_purchase and is_return. A return's revenue is negative."""
    event_type = pl.col("event_type")
    types = events["event_type"].drop_nulls().unique().to_list()
    return_types = [name for name in types if event_types.is_return(name)]
    purchase_types = [name.lower() for name in purchases] or [name for name in types if event_types.is_purchase(name)]
    is_return = event_type.is_in(return_types).fill_null(False) | (pl.col("revenue") < 0).fill_null(False)
    is_named = event_type.is_in(purchase_types).fill_null(False)
    is_plain_order_line = event_type.is_null() & pl.col("order_id").is_not_null()
    missing = {"item_id": pl.lit(""), "dated": pl.lit(None, pl.Float64), "is_expired": pl.lit(False)}
    missing |= dict.fromkeys(("items", "teams"), pl.lit(None, pl.String))
    events = events.with_columns(value.alias(name) for name, value in missing.items() if name not in events.columns)
    classified = events.sort("logged", maintain_order=True).with_columns(
        is_purchase=(is_named | is_plain_order_line) & ~is_return,
        is_return=is_return,
        revenue=pl.when(is_return).then(-pl.col("revenue").abs()).otherwise("revenue"),
    )
    return classified.filter(~_is_resent())


def _is_resent() -> pl.Expr:
    """Mark the order lines that came again later under another date, as after a login or from a second sender."""
    line = [*USER_AND_ITEM, "order_id", "is_purchase"]
    is_later = pl.col("logged") > pl.first("logged").over(line)
    has_other_date = pl.col("dated").ne_missing(pl.first("dated").over(line))
    return IS_PURCHASE & pl.col("order_id").is_not_null() & is_later & has_other_date


def classify_log(events: pl.DataFrame, purchases: Sequence[str]) -> pl.DataFrame:
    """Classify a frame like an EventLog's. With no types all events are purchases, and those of one time an order."""

    def column_or(name: str, default: pl.Expr) -> pl.Expr:
        return pl.col(name).fill_null(default) if name in events.columns else default

    quantity = column_or("quantity", pl.lit(1.0))
    event_type = column_or("event_type", pl.lit(None, pl.String)).cast(pl.String).str.to_lowercase()
    posted = events.with_columns(
        logged="timestamp",
        event_type=pl.when(quantity < 0).then(pl.lit("return")).otherwise(event_type),
        order_id=column_or("order_id", pl.col("timestamp").cast(pl.String)),
        revenue=column_or("price", pl.lit(None, pl.Float64)) * quantity,
        answer_id=pl.lit(None, pl.String),
    )
    return classify(posted, purchases)


def summarise_answers(answers: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each user, slot and arm: the times of its first and its latest answer, and their number."""
    keys = [name for name in ANSWER_KEYS if name in answers.columns]
    return answers.group_by(keys, maintain_order=True).agg(
        since=pl.min("logged"), latest=pl.max("logged"), shown=pl.len()
    )


def trace_answers(events: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    """Return the events with the slot, the experiment, the items and the teams of the answer that each names."""
    named = answers.select("answer_id", *{"slot", "experiment", "items", "teams"}.intersection(answers.columns))
    return events.join(named.unique("answer_id"), "answer_id", "left", maintain_order="left")


def user_figures(experiment: str, answers: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """Return one experiment's users with their arm, time of entry, number of arms and METRICS.

    A user counts in their first arm, with all that they bought from then on, whether it was suggested or not.
    """
    users = _entries(answers)
    own = _since_entry(events, users)
    sums = sum_by_user(own, clicks=(IS_CLICK & (pl.col("experiment") == experiment)).sum())
    return users.join(sums, "user_id", "left", maintain_order="left").with_columns(
        pl.col(METRICS).fill_null(0).cast(float)
    )


def team_figures(experiment: str, answers: pl.DataFrame, events: pl.DataFrame, arms: Sequence[str]) -> pl.DataFrame:
    """Return for each user and interleaved arm the clicks and purchases of its items, and whether it has the vote."""
    users = _entries(answers)
    listed = pl.col("items", "teams").str.json_decode(pl.List(pl.String))
    is_picked = pl.col("items") == pl.col("item_id")
    earned = (
        _with_last_answer(_with_kept_lines(_since_entry(events, users)), ["experiment", "items", "teams"])
        .filter(pl.col("experiment") == experiment, pl.col("teams").is_not_null())
        .with_columns(listed)
        .explode("items", "teams", empty_as_null=True)
        .filter(is_picked)
        .group_by("user_id", arm="teams")
        .agg(clicks=IS_CLICK.sum(), purchases=pl.sum("is_kept"))
    )
    credit = pl.col("clicks") + pl.col("purchases")
    return (
        users.select("user_id")
        .join(pl.DataFrame({"arm": arms}), how="cross")
        .join(earned, ["user_id", "arm"], "left")
        .with_columns(pl.col("clicks", "purchases").fill_null(0).cast(float))
        .with_columns(has_vote=2 * credit > credit.sum().over("user_id"))
    )


def sum_by_user(events: pl.DataFrame, **more: pl.Expr) -> pl.DataFrame:
    """Return each user's purchases and revenue, less what they returned."""
    is_kept = pl.col("is_kept")
    order = pl.col("order_id")
    return (
        _with_kept_lines(events)
        .group_by("user_id")
        .agg(
            purchases=order.filter(is_kept).drop_nulls().n_unique() + (is_kept & order.is_null()).sum(),
            revenue=pl.col("revenue").filter(IS_PURCHASE | IS_RETURN).sum().clip(0),
            **more,
        )
    )


def slot_figures(answers: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """Return each slot's lists shown, its clicks, and the purchases that came from it with their revenue.

    A purchase or a return belongs to the last answer that one of that user's events with that item named.
    """
    sums = (
        _with_last_answer(_with_kept_lines(events), ["slot"])
        .filter(~pl.col("is_expired"))
        .drop_nulls("slot")
        .group_by("slot")
        .agg(
            clicked=IS_CLICK.sum().cast(pl.Int64),
            bought=pl.sum("is_kept").cast(pl.Int64),
            revenue=pl.col("revenue").filter(IS_PURCHASE | IS_RETURN).sum(),
        )
    )
    shown = answers.group_by("slot").agg(pl.sum("shown").cast(pl.Int64))
    return shown.join(sums, "slot", "full", coalesce=True).fill_null(0)


def _entries(answers: pl.DataFrame) -> pl.DataFrame:
    by_user = answers.sort("since", maintain_order=True).group_by("user_id", maintain_order=True)
    return by_user.agg(pl.first("arm"), pl.first("since"), n_arms=pl.n_unique("arm"))


def _since_entry(events: pl.DataFrame, users: pl.DataFrame) -> pl.DataFrame:
    """Return the events that came after their user entered, and are not dated before that.

    A click names its answer, so it is later whatever the sender's clock says.
    """
    since = pl.col("since")
    is_dated_later = (pl.col("dated") >= since - ROUNDING).fill_null(True) | IS_CLICK
    entered = events.join(users.select("user_id", "since"), "user_id", maintain_order="left")
    return entered.filter(pl.col("logged") >= since, is_dated_later)


def _with_last_answer(events: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    """Give each event these columns of the last answer that one of its user's events with that item named."""
    last_naming_event = pl.when(pl.col("answer_id").is_not_null()).then("row").forward_fill().over(USER_AND_ITEM)
    return events.with_row_index("row").with_columns(pl.col(name).gather(last_naming_event) for name in columns)


def _with_kept_lines(events: pl.DataFrame) -> pl.DataFrame:
    """Mark the purchases that were kept. Each return cancels the user's latest purchase of that item."""
    n_kept = IS_PURCHASE.sum().cast(pl.Int64) - IS_RETURN.sum().cast(pl.Int64)
    return events.with_columns(is_kept=IS_PURCHASE & (IS_PURCHASE.cum_sum() <= n_kept).over(USER_AND_ITEM))


def earlier_activity(users: pl.Series, start: float, log: Dataset | None) -> np.ndarray:
    """Count each user's events in the period before `start`. Without dates, none is known to lie before it."""
    if log is None or not _has_dates(log):
        return np.zeros(len(users))
    histories = log.events.histories_of(log.users.numbers(users))
    times = histories.column("times")
    return histories.keep((times < start) & (times >= start - EARLIER_PERIOD)).lengths.astype(float)


def earlier_revenues(start: float, days: int, log: Dataset | None, purchases: tuple[str, ...]) -> np.ndarray:
    """Return what each user spent in the last `days` that the log has before `start`."""
    details = None if log is None else log.events.details
    if log is None or details is None or "price" not in details.columns or not _has_dates(log):
        return np.zeros(0)
    settled = log.events.settled
    times = settled.column("times")
    end = times.max(where=times < start, initial=-np.inf)
    positions = np.flatnonzero((times <= end) & (times > end - days * DAY))
    owners = np.searchsorted(settled.offsets, positions, "right")
    lines = classify_log(details[positions].with_columns(user_id=owners, timestamp=times[positions]), purchases)
    return (
        lines.filter(pl.col("is_purchase") | pl.col("is_return"))
        .group_by("user_id")
        .agg(pl.sum("revenue"))["revenue"]
        .to_numpy()
    )


def _has_dates(log: Dataset) -> bool:
    return log.events.has_clock and not log.events.has_counters
