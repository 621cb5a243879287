"""A dataset's events: the settled ones, which are sorted into histories, and those that have arrived since."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from recpfn._native.memos import RecentValues
from recpfn.dataset.details import details_of, stack_details
from recpfn.dataset.event_batch import EventBatch, interleave, with_types_of
from recpfn.dataset.sequences import Sequences, positions_in
from recpfn.io.time_units import SMALLEST_DATE


class EventRows(NamedTuple):
    """Some events, in their order of arrival, with their details."""

    batch: EventBatch
    details: pl.DataFrame | None

    def keep(self, is_kept: np.ndarray) -> "EventRows":
        return EventRows(self.batch.take(is_kept), None if self.details is None else self.details.filter(is_kept))


@dataclass(frozen=True)
class Events:
    """All events, by user number and item number.

    An update only appends to `recent`, so its cost does not grow with the log. Compaction sorts those events in.
    """

    settled: Sequences  # one history for each user who was there at the last compaction
    settled_popularity: np.ndarray
    details: pl.DataFrame | None = None  # a row for each settled event
    recent: EventBatch | None = None
    recent_details: pl.DataFrame | None = None
    types: tuple[str, ...] = ()  # the names of the event types; types[n] has the number n + 1
    cache: RecentValues = field(default_factory=lambda: RecentValues(1), compare=False)  # which updates hand on

    def __len__(self) -> int:
        return len(self.settled.items) + self.n_recent

    @property
    def n_recent(self) -> int:
        return 0 if self.recent is None else len(self.recent.items)

    @property
    def has_clock(self) -> bool:
        return self.settled.times is not None

    @cached_property
    def has_counters(self) -> bool:
        """Whether the times are mere numbers, which are too small to be dates."""
        times = self.settled.times
        if times is None or not len(times):
            return False
        return bool(np.median(times[:: len(times) // 1000 + 1]) < SMALLEST_DATE)

    @cached_property
    def has_untyped_purchases(self) -> bool:
        """Whether some events have no type, although they are lines of orders or others have types."""
        settled = self.settled
        has_untyped = settled.types is None or not settled.types.all()
        return has_untyped and (settled.orders is not None or bool(self.types))

    @cached_property
    def end(self) -> float:
        """The time of the latest event."""
        last_times = np.zeros(1) if self.settled.times is None else self.settled.times[self.settled.last_positions]
        recent_times = np.empty(0) if self.recent is None else self.recent.columns.get("times", np.empty(0))
        return float(np.concatenate([last_times, recent_times]).max(initial=-np.inf))

    @cached_property
    def histories(self) -> Sequences:
        """Every user's whole history."""
        if self.recent is None:
            return self.settled
        n_users = max(len(self.settled), int(self.recent.owners.max(initial=-1)) + 1)
        return EventBatch.from_sequences(self.settled).then(self.recent).sequences(n_users)

    def histories_of(self, users: np.ndarray) -> Sequences:
        """Return the histories of these users. A user of -1 has an empty one."""
        if self.recent is None:
            return self.settled.take_or_empty(users)
        return interleave(*self._settled_and_recent(users))

    def rows_of(self, users: np.ndarray) -> EventRows:
        """Return all events of these users, who must be distinct and known."""
        settled_users = users[users < len(self.settled)]
        starts = self.settled.offsets[settled_users]
        ends = self.settled.offsets[settled_users + 1]
        positions = positions_in(starts, ends)
        batch = EventBatch(
            np.repeat(settled_users.astype(np.int32), ends - starts),
            self.settled.items[positions],
            {name: values[positions] for name, values in self.settled.columns.items()},
        )
        details = None if self.details is None else self.details[positions]
        if self.recent is None:
            return EventRows(batch, details)
        recent = EventRows(self.recent, self.recent_details).keep(np.isin(self.recent.owners, users))
        details = stack_details((details, len(positions)), (recent.details, len(recent.batch.items)))
        return EventRows(batch.then(recent.batch), details)

    def popularity(self, n_items: int) -> np.ndarray:
        """Return the summed weights of each item's events."""
        if self.recent is None and n_items == len(self.settled_popularity):
            return self.settled_popularity
        counts = np.zeros(n_items, np.float32)
        if self.recent is not None:
            counts += np.bincount(self.recent.items, self.recent.columns.get("weights"), n_items).astype(np.float32)
        counts[: len(self.settled_popularity)] += self.settled_popularity
        return counts

    @property
    def has_prices(self) -> bool:
        return any(frame is not None and "price" in frame.columns for frame in (self.details, self.recent_details))

    def latest_prices(self, n_items: int) -> pl.Series:
        """Return each item's latest price as text, or null. Returns and free lines do not count."""
        priced = [(self.settled.items, self.settled.columns, self.details)]
        if self.recent is not None:
            priced.append((self.recent.items, self.recent.columns, self.recent_details))
        lines = pl.concat(
            details.select(
                "price", item=items, time=columns.get("times", 0.0), is_returned=columns.get("disliked", False)
            )
            for items, columns, details in priced
            if details is not None and "price" in details.columns
        )
        sold = lines.filter(pl.col("price") > 0, ~pl.col("is_returned"))
        latest = sold.group_by("item").agg(pl.col("price").sort_by("time", maintain_order=True).last())
        prices = pl.repeat(None, n_items, dtype=pl.String, eager=True).alias("price")
        return prices.scatter(latest["item"], latest["price"].cast(pl.String))

    def changed_stretches(self, reach: int) -> tuple[Sequences, Sequences]:
        """Return the stretches of history that recent events have changed, as they were and as they now are.

        Each stretch starts `reach` events before the first change. A dislike or a rating may undo any earlier
        event, so its stretch is the whole history.
        """
        before, new = self._settled_and_recent(self._recent_by_user[0])
        n_unmoved = before.lengths
        if before.times is not None and new.times is not None:
            first_new_times = new.times[new.offsets[:-1]]
            n_unmoved = before.keep(before.times <= first_new_times[before.owners]).lengths
        after = interleave(before, new)
        n_skipped = np.maximum(n_unmoved - reach, 0)
        n_skipped[new.owners[new.column("disliked") | (new.column("rated") > 0)]] = 0
        return (
            before.spans(before.offsets[:-1] + n_skipped, before.offsets[1:]),
            after.spans(after.offsets[:-1] + n_skipped, after.offsets[1:]),
        )

    def append(self, frame: pl.DataFrame, users: np.ndarray, items: np.ndarray) -> Self:
        """Append the events of a frame like an EventLog's, given the numbers of their users and items."""
        types = with_types_of(frame, self.types)
        new = EventBatch.from_frame(frame, users, items, types)
        return replace(
            self,
            recent=new if self.recent is None else self.recent.then(new),
            recent_details=stack_details((self.recent_details, self.n_recent), (details_of(frame), frame.height)),
            types=types,
        )

    @cached_property
    def _recent_by_user(self) -> tuple[np.ndarray, Sequences]:
        """The users who have recent events, in rising order, and those events."""
        assert self.recent is not None
        users, places = np.unique(self.recent.owners, return_inverse=True)
        return users, self.recent._replace(owners=places.astype(np.int32)).sequences(len(users))

    def _settled_and_recent(self, users: np.ndarray) -> tuple[Sequences, Sequences]:
        changed_users, recent = self._recent_by_user
        places = np.minimum(np.searchsorted(changed_users, users), len(changed_users) - 1)
        return (
            self.settled.take_or_empty(np.where(users < len(self.settled), users, -1)),
            recent.take_or_empty(np.where(changed_users[places] == users, places, -1)),
        )
