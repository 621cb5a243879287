"""Cancelling new events against those that a dataset holds already, so that each counts once.

Each held event cancels at most one new one, so two equal lines of an export stay two. Two events are the same if they
have the same user and item, and agree in all else that both of them state. A posted event and its line in an export
state different things, and often different times, so a key or an order stands in for the time where both have one.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl

from recpfn.dataset.dataset import Dataset
from recpfn.dataset.events import EventRows
from recpfn.dataset.sequences import offsets_of
from recpfn.ingest.event_types import PURCHASE, is_purchase
from recpfn.ingest.schema import EVENT_KEY, ITEM_ID, USER_ID
from recpfn.io.time_units import DAY

COMPARED = {
    "timestamp": pl.Float64,
    "order_id": pl.String,
    "event_type": pl.String,
    "quantity": pl.Float64,
    "rating": pl.Float64,
    "disliked": pl.Boolean,
    EVENT_KEY: pl.Int32,
}
HELD_AT_ONCE = 500_000  # events that are searched together
# With no time and no order, so many events must repeat the ends of their users' histories to show an overlap:
SHORTEST_OVERLAP = 2  # if every known user's events do so
SHORTEST_LEADING_OVERLAP = 10  # and if only the first rows do
COMPARED_BASKETS = 10  # a file of baskets with no ids overlaps the held ones if so many of its first repeat them
MARKED_GROWTH = 1.25  # of a weight. Less may only mean that its item's length was measured anew

ANY = pl.lit(True)
HAS_KEY = pl.col(EVENT_KEY).is_not_null()
BASKET_NUMBER = pl.col(USER_ID).cast(pl.Int64, strict=False)
IS_RETURN = pl.col("is_return")
IS_PURCHASE = (pl.col("event_type").fill_null(PURCHASE) == PURCHASE) & ~pl.col("is_return")


def without_overlap(data: Dataset, events: pl.DataFrame, has_strengths: bool = False) -> pl.DataFrame:
    """Return the events of a frame like an EventLog's that the dataset does not hold.

    With `has_strengths`, a held row counts again if its play count or watch time has grown markedly since. In a log
    with no clock, that needs a table of totals, which has each user's item once.
    """
    is_held = mark_held(data, events)
    if has_strengths and "weight" in events.columns:
        are_totals = not data.events.has_clock and events.select(USER_ID, ITEM_ID).is_unique().all()
        if are_totals:
            is_held[_repeated_rows(data, events, distinct=True)] = True
        if is_held.any() and (data.events.has_clock or are_totals):
            is_held[is_held] = ~_mark_grown(data, events.filter(is_held))
    return events.filter(~is_held) if is_held.any() else events


def _mark_grown(data: Dataset, events: pl.DataFrame) -> np.ndarray:
    """Mark the events, outside orders, that weigh far more than any held one of their user and item."""
    held = events_of_users(data, events[USER_ID].unique())
    if "weight" not in held.columns:
        return np.zeros(events.height, bool)
    heaviest = held.group_by(USER_ID, ITEM_ID).agg(held_weight=pl.max("weight"))
    has_grown = pl.col("weight") > MARKED_GROWTH * pl.col("held_weight")
    if "order_id" in events.columns:
        has_grown &= pl.col("order_id").is_null()
    joined = events.join(heaviest, [USER_ID, ITEM_ID], "left", maintain_order="left")
    return joined.select(has_grown.fill_null(False)).to_series().to_numpy()


def mark_held(data: Dataset, events: pl.DataFrame) -> np.ndarray:
    """Mark the events of a frame like an EventLog's that the dataset holds already."""
    is_held = np.zeros(events.height, bool)
    if (held := _candidates(data, events)).height:
        matching = _Matching(_comparable(events), _comparable(held), is_held)
        matching.match([EVENT_KEY], [])
        matching.match(["second", "is_return"], [EVENT_KEY, "order_id", "event_type", "fraction", "quantity", "rating"])
        for new_rows, held_rows in ((IS_PURCHASE, IS_PURCHASE), (HAS_KEY, ANY), (ANY, HAS_KEY)):
            matching.match(["order_id", "is_return"], [EVENT_KEY, "event_type"], new_rows, held_rows)
        for new_rows, held_rows in ((HAS_KEY, ~HAS_KEY), (~HAS_KEY, HAS_KEY)):  # a credit note has a number of its own
            matching.match(["day"], ["units"], IS_RETURN & new_rows, IS_RETURN & held_rows)
    if not data.events.has_clock:
        is_held[_repeated_rows(data, events)] = True
    return is_held


def events_of_users(data: Dataset, users: pl.Series) -> pl.DataFrame:
    """Return these users' events as a frame like an EventLog's, without titles."""
    numbers = data.users.numbers(users)
    return _frame_of(data, data.events.rows_of(numbers[numbers >= 0]))


def renumber_baskets(data: Dataset, events: pl.DataFrame) -> pl.DataFrame:
    """Number a later file's baskets, which have no ids and so count from 1 again.

    They follow the held ones. If the file begins by repeating some of those, its baskets take their numbers.
    """
    held = _basket_contents(events_of_users(data, data.users.text))
    first = _basket_contents(events).head(COMPARED_BASKETS)
    if held.is_empty() or first.is_empty():
        return events
    shifts = held.join(first, "items").select(shift=pl.col("row") - pl.col("row_right"))["shift"].value_counts()
    n_repeated = first.height if first.height > 1 else 2  # one basket alone may be a coincidence
    overlapping = shifts.filter(pl.col("count") >= n_repeated)["shift"]
    shift = overlapping.max() if len(overlapping) else held["row"].max()
    numbers = (BASKET_NUMBER + shift).cast(pl.String)
    return events.with_columns(numbers.alias(name) for name in (USER_ID, "order_id") if name in events.columns)


class _Matching:
    """Pairs new events with held ones, from the strictest comparison to the loosest. It marks them in `is_held`."""

    def __init__(self, new: pl.DataFrame, held: pl.DataFrame, is_held: np.ndarray) -> None:
        self._new = new
        self._held = held
        self._is_held = is_held
        self._is_used = np.zeros(held.height, bool)

    def match(
        self, required: list[str], optional: list[str], new_rows: pl.Expr = ANY, held_rows: pl.Expr = ANY
    ) -> None:
        """Pair the events that agree in all required columns, and in each optional one that both have a value in."""
        required = [USER_ID, ITEM_ID, *required]
        new = self._new.filter(~self._is_held, new_rows).drop_nulls(required)
        if new.is_empty():
            return
        held = self._held.filter(~self._is_used, held_rows).join(new, required, "semi")
        if held.is_empty():
            return
        groups = product(_by_stated_columns(new, optional), _by_stated_columns(held, optional))
        pairs = [(ours & theirs, new_group, held_group) for (ours, new_group), (theirs, held_group) in groups]
        for shared, new_group, held_group in sorted(pairs, key=lambda pair: -len(pair[0])):
            self._pair(new_group, held_group, [*required, *shared])

    def _pair(self, new: pl.DataFrame, held: pl.DataFrame, keys: list[str]) -> None:
        """Pair the first unmatched new event of each key with the first held one, the second with the second."""
        columns = ["row", *keys, pl.int_range(pl.len()).over(keys).alias("occurrence")]
        new = new.filter(~self._is_held[new["row"].to_numpy()]).select(columns)
        held = held.filter(~self._is_used[held["row"].to_numpy()]).select(columns)
        pairs = new.join(held, [*keys, "occurrence"])
        self._is_held[pairs["row"].to_numpy()] = True
        self._is_used[pairs["row_right"].to_numpy()] = True


def _by_stated_columns(events: pl.DataFrame, names: list[str]) -> list[tuple[set[str], pl.DataFrame]]:
    """Group events by which of these columns they have a value in."""
    if not names:
        return [(set(), events)]
    groups = events.group_by([pl.col(name).is_not_null().alias(f"has {name}") for name in names], maintain_order=True)
    return [({name for name, has in zip(names, flags, strict=True) if has}, group) for flags, group in groups]


def _comparable(events: pl.DataFrame) -> pl.DataFrame:
    """Return what events are compared by, with nulls for all that they do not state."""
    stated = (
        (pl.col(name) if name in events.columns else pl.lit(None)).cast(kind).alias(name)
        for name, kind in COMPARED.items()
    )
    types = events["event_type"].drop_nulls().unique().to_list() if "event_type" in events.columns else []
    purchase_types = dict.fromkeys(filter(is_purchase, types), PURCHASE)
    is_disliked_without_rating = pl.col("disliked") & pl.col("rating").is_null()
    return (
        events.select(USER_ID, ITEM_ID, *stated)
        .with_row_index("row")
        .with_columns(
            second=pl.col("timestamp").floor(),
            day=pl.col("timestamp") // DAY,
            units=pl.col("quantity").abs(),
            fraction=(1000 * (pl.col("timestamp") % 1) + 0.01).floor().replace(0, None),  # in milliseconds
            is_return=((pl.col("quantity") < 0) | is_disliked_without_rating).fill_null(False),
            event_type=pl.col("event_type").replace(purchase_types),
        )
    )


def _candidates(data: Dataset, events: pl.DataFrame) -> pl.DataFrame:
    """Return the held events that share a user and an item with a new one, and a second, an order or any key."""
    users = data.users.numbers(events[USER_ID]).astype(np.int64)
    items = data.items.numbers(events[ITEM_ID])
    is_known = (users >= 0) & (items >= 0)
    cells = users[is_known] * len(data.items) + items[is_known]
    held = replace(
        data.events,
        details=_select_compared(data.events.details),
        recent_details=_select_compared(data.events.recent_details),
    )
    found = [] if data.set_aside is None else [data.set_aside.join(events, [USER_ID, ITEM_ID], "semi")]
    for part in _in_parts(data, np.unique(users[is_known])):
        rows = held.rows_of(part)
        shares_a_cell = np.isin(rows.batch.owners.astype(np.int64) * len(data.items) + rows.batch.items, cells)
        if shares_a_cell.any():
            frame = _frame_of(data, rows.keep(shares_a_cell))
            found.append(frame.filter(_may_match(frame.columns, events)))
    return pl.concat(found, how="diagonal") if found else pl.DataFrame()


def _may_match(columns: list[str], events: pl.DataFrame) -> pl.Expr:
    keys = {"timestamp": pl.col("timestamp").floor(), "order_id": pl.col("order_id"), EVENT_KEY: pl.col(EVENT_KEY)}
    stated = [key for name, key in keys.items() if name in columns and name in events.columns]
    may_be_return = pl.col("disliked").fill_null(False) if "disliked" in columns else False
    return pl.any_horizontal(may_be_return, *(key.is_in(events.select(key).to_series().implode()) for key in stated))


def _select_compared(details: pl.DataFrame | None) -> pl.DataFrame | None:
    names = [] if details is None else [name for name in details.columns if name in COMPARED]
    return details.select(names) if details is not None and names else None


def _in_parts(data: Dataset, users: np.ndarray) -> list[np.ndarray]:
    """Cut users into parts with a bounded number of events."""
    offsets = data.events.settled.offsets
    last = len(offsets) - 1
    lengths = offsets[np.minimum(users + 1, last)] - offsets[np.minimum(users, last)]
    part_of_user = offsets_of(lengths)[:-1] // HELD_AT_ONCE
    return np.split(users, np.flatnonzero(np.diff(part_of_user)) + 1) if len(users) else []


def _frame_of(data: Dataset, rows: EventRows) -> pl.DataFrame:
    batch, details = rows
    frame = pl.DataFrame({USER_ID: data.users.text.gather(batch.owners), ITEM_ID: data.items.text.gather(batch.items)})
    if "times" in batch.columns:
        frame = frame.with_columns(timestamp=batch.columns["times"])
    if "weights" in batch.columns:
        frame = frame.with_columns(weight=batch.columns["weights"])
    return frame if details is None else frame.hstack(details)


def _repeated_rows(data: Dataset, events: pl.DataFrame, distinct: bool = False) -> list[int]:
    """Return the rows with no time, order or key with which an export repeats the ends of its users' histories.

    With `distinct`, only each item's first event in a history is compared.
    """
    is_bare = pl.col("order_id").is_null()
    new = _comparable(events).filter(is_bare, ~HAS_KEY)
    if new.height < SHORTEST_OVERLAP:
        return []
    held = _comparable(events_of_users(data, new[USER_ID].unique())).filter(is_bare)
    if distinct:
        held = held.unique([USER_ID, ITEM_ID], keep="first", maintain_order=True)
    step = pl.struct(ITEM_ID, "event_type", "rating", "is_return").hash()
    histories = new.group_by(USER_ID).agg("row", new=step).join(held.group_by(USER_ID).agg(held=step), USER_ID)
    overlaps = [rows[: _overlap_length(ours, theirs)] for rows, theirs, ours in histories.drop(USER_ID).iter_rows()]
    repeated = sorted(row for rows in overlaps for row in rows)
    if all(overlaps) and len(repeated) >= SHORTEST_OVERLAP:
        return repeated
    leading = [row for row, expected in zip(repeated, new["row"], strict=False) if row == expected]
    return leading if len(leading) >= SHORTEST_LEADING_OVERLAP else []


def _overlap_length(earlier: Sequence[int], later: Sequence[int]) -> int:
    """Return the length of the longest end of `earlier` with which `later` starts."""
    for length in range(min(len(earlier), len(later)), 0, -1):
        has_same_ends = earlier[-length] == later[0] and earlier[-1] == later[length - 1]
        if has_same_ends and earlier[-length:] == later[:length]:
            return length
    return 0


def _basket_contents(events: pl.DataFrame) -> pl.DataFrame:
    """Return each basket's row number, with a hash of its items."""
    baskets = events.group_by(row=BASKET_NUMBER).agg(items=pl.col(ITEM_ID).sort()).drop_nulls("row")
    return baskets.with_columns(pl.col("items").list.join("\x1f").hash()).sort("row")
