"""Ragged integer sequences: the form in which logs and histories travel below the public API."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Self

import numpy as np

# What an event may have beside its item, with the value of an event that lacks it.
EVENT_COLUMNS: dict[str, Any] = {
    "times": np.float64(0),
    "weights": np.float32(1),
    "types": np.uint8(0),
    "orders": np.int64(0),
    "disliked": np.False_,
    "quantities": np.float32(1),
    "rated": np.uint8(0),  # a code that tells ratings apart, or 0 for none
}


NO_ITEMS = np.empty(0, np.int32)


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Return where each of several consecutive runs starts, and then where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    offsets[1:] = lengths
    return offsets.cumsum(out=offsets)


def positions_in(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return all the integers of the ranges starts[n]:ends[n], one range after another."""
    offsets = offsets_of(ends - starts)
    return np.repeat(starts - offsets[:-1], ends - starts) + np.arange(offsets[-1])


def find_in(known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the place of each value among the known ones, which are in any order, or -1."""
    order = np.argsort(known)
    rising = np.argsort(values)  # a search in this order stays in the cache, which more than pays for the sort
    places = np.empty(len(values), np.int64)
    places[rising] = np.append(order, -1)[np.searchsorted(known[order], values[rising])]
    return np.where(np.append(known, -1)[places] == values, places, -1)


@dataclass(frozen=True)
class Sequences:
    """Lists of items, held in flat arrays. Sequence n is `items[offsets[n]:offsets[n + 1]]`, oldest first."""

    offsets: np.ndarray  # int64
    items: np.ndarray  # int32
    times: np.ndarray | None = None  # float64 seconds; None without a clock
    weights: np.ndarray | None = None  # float32; None when every event counts once
    types: np.ndarray | None = None  # uint8; 0 is the unnamed type
    orders: np.ndarray | None = None  # int64, equal within an order; 0 outside any
    disliked: np.ndarray | None = None  # bool
    quantities: np.ndarray | None = None  # float32 units that were bought or, if negative, returned; see feedback.py
    rated: np.ndarray | None = None  # uint8

    @classmethod
    def from_lists(cls, lists: Iterable[Sequence[int]]) -> Self:
        lists = list(lists)
        items = np.array([item for sequence in lists for item in sequence], np.int32)
        return cls(np.array(list(accumulate(map(len, lists), initial=0)), np.int64), items)

    @classmethod
    def from_arrays(cls, arrays: Sequence[np.ndarray]) -> Self:
        return cls(offsets_of(np.array(list(map(len, arrays)))), np.concatenate(arrays))

    @classmethod
    def from_matrix(cls, items: np.ndarray) -> Self:
        """Return a sequence for each row."""
        return cls(np.arange(len(items) + 1) * items.shape[1], items.astype(np.int32).ravel())

    @classmethod
    def empty(cls, count: int) -> Self:
        """Return `count` sequences with no events."""
        return cls(np.zeros(count + 1, np.int64), np.empty(0, np.int32))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Return the sequences of all the parts, one part after another. A column that a part lacks is filled in."""
        if len(parts) == 1:
            return parts[0]
        names = {name for part in parts for name in part.columns}
        return cls(
            offsets_of(np.concatenate([part.lengths for part in parts])),
            np.concatenate([part.items for part in parts]),
            **{name: np.concatenate([part.column(name) for part in parts]) for name in names},
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, n: int) -> np.ndarray:
        return self.items[self.offsets[n] : self.offsets[n + 1]]

    @property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def owners(self) -> np.ndarray:
        """The sequence that each event belongs to."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    @property
    def last_positions(self) -> np.ndarray:
        """The position of each sequence's last event. It means nothing for an empty sequence."""
        return self.offsets[1:] - 1

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """Those of EVENT_COLUMNS that the events have."""
        return {name: values for name in EVENT_COLUMNS if (values := getattr(self, name)) is not None}

    def column(self, name: str) -> np.ndarray:
        """Return one of EVENT_COLUMNS, filled in if the events lack it."""
        values = getattr(self, name)
        return np.full(len(self.items), EVENT_COLUMNS[name]) if values is None else values

    @property
    def event_weights(self) -> np.ndarray:
        return self.column("weights")

    @property
    def strengths(self) -> np.ndarray:
        """Each event's share of a full event, from 0 to 1. Its weight is the square root of that."""
        return self.event_weights if self.weights is None else np.minimum(self.weights, 1) ** 2

    def popularity(self, n_items: int) -> np.ndarray:
        """Return the summed weights of each item's events."""
        return np.bincount(self.items, self.weights, minlength=n_items).astype(np.float32)

    def event_counts(self, n_items: int) -> np.ndarray:
        """Return the number of each item's events."""
        return np.bincount(self.items, minlength=n_items)

    def waits(self, until: np.ndarray) -> np.ndarray:
        """Return the seconds from each sequence's last event to its entry of `until`, or 0 where that is unknown."""
        if self.times is None or not len(self.times):
            return np.zeros(len(self))
        return np.where(self.lengths > 0, np.maximum(until - self.times[self.last_positions], 0), 0)

    def spans(self, starts: np.ndarray, ends: np.ndarray) -> Self:
        """Return one new sequence for each range of event positions."""
        if len(starts) == 1:
            return self._pick(np.array([0, ends[0] - starts[0]]), np.arange(starts[0], ends[0]))
        return self._pick(offsets_of(ends - starts), positions_in(starts, ends))

    def take(self, rows: np.ndarray | slice) -> Self:
        """Return the sequences of these numbers."""
        return self.spans(self.offsets[:-1][rows], self.offsets[1:][rows])

    def take_or_empty(self, rows: np.ndarray) -> Self:
        """Return the sequences of these numbers, with an empty one for each -1."""
        ends = self.offsets[rows + 1]  # which is 0 for a row of -1
        return self.spans(np.minimum(self.offsets[rows], ends), ends)

    def view(self, start: int, end: int) -> Self:
        """Return the events from position `start` to `end` without copying them. A sequence that is cut stays one."""
        first = np.searchsorted(self.offsets, start, side="right")
        last = np.searchsorted(self.offsets, end, side="left")
        return self._pick(np.concatenate([[start], self.offsets[first:last], [end]]) - start, slice(start, end))

    def rows(self, rows: slice) -> Self:
        """Return a range of the sequences without copying their events."""
        offsets = self.offsets[rows.start : rows.stop + 1]
        return self._pick(offsets - offsets[0], slice(offsets[0], offsets[-1]))

    def at(self, positions: np.ndarray) -> Self:
        """Return the same sequences with only the events at these positions, which are in rising order."""
        return self._pick(np.searchsorted(positions, self.offsets), positions)

    def tails(self, length: int) -> Self:
        """Return the last `length` events of each sequence."""
        if len(self.items) <= length:
            return self
        return self.spans(np.maximum(self.offsets[:-1], self.offsets[1:] - length), self.offsets[1:])

    def sessions(self, gap: float | None) -> Self:
        """Cut each sequence wherever more than `gap` seconds pass."""
        if gap is None or self.times is None:
            return self
        return replace(self, offsets=np.union1d(self.offsets, np.flatnonzero(np.diff(self.times) > gap) + 1))

    def last_sessions(self, gap: float | None) -> Self:
        """Keep only what follows each sequence's last pause of more than `gap` seconds."""
        if gap is None:
            return self
        session_starts = self.sessions(gap).offsets
        ends = self.offsets[1:]
        last_starts = session_starts[np.searchsorted(session_starts, ends) - 1]
        return self.spans(np.where(self.lengths > 0, last_starts, ends), ends)

    def append_each(self, other: Self) -> Self:
        """Return the items of each sequence, followed by those of its counterpart in `other`."""
        items = np.concatenate([self.items, other.items])
        if len(self) > 1:
            items = items[np.argsort(np.concatenate([self.owners, other.owners]), kind="stable")]
        return type(self)(self.offsets + other.offsets, items)

    def expand(self, lists: Self) -> Self:
        """Replace each item n by the items of `lists[n]`."""
        expansions = lists.take(self.items)
        return type(self)(expansions.offsets[self.offsets], expansions.items)

    def distinct(self) -> Self:
        """Return the items of each sequence, each once and in rising order."""
        n_items = int(self.items.max(initial=0)) + 1
        cells = np.sort(self.cells(n_items))  # np.unique hashes, which takes many times longer
        owners, items = np.divmod(cells[np.diff(cells, prepend=-1) > 0], n_items)
        return type(self)(np.searchsorted(owners, np.arange(len(self) + 1)), items.astype(np.int32))

    def cells(self, n_items: int) -> np.ndarray:
        """Return each event's flat index in a (sequences, items) matrix."""
        return self.owners.astype(np.int64) * n_items + self.items

    def keep(self, events: np.ndarray) -> Self:
        """Return the same sequences with only the events that are marked True."""
        return self._pick(offsets_of(events)[self.offsets], events)

    def to_matrix(self, length: int) -> np.ndarray:
        """Return a (sequences, length) matrix, filled with -1 on the right. No sequence may be longer."""
        table = np.full((len(self), length), -1, np.int64)
        table[np.arange(length) < self.lengths[:, None]] = self.items
        return table

    def reorder(self, positions: np.ndarray) -> Self:
        """Return the events in this order, which must keep each one within its sequence."""
        return self._pick(self.offsets, positions)

    def _pick(self, offsets: np.ndarray, events: np.ndarray | slice) -> Self:
        columns = {name: values[events] for name, values in self.columns.items()}
        return type(self)(offsets, self.items[events], **columns)
