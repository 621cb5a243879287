"""Ragged integer sequences: the form in which logs and histories travel below the public API."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

# What an event may have beside its item, and the value of one that has none of it.
EVENT_COLUMNS: dict[str, Any] = {
    "times": np.float64(0),
    "weights": np.float32(1),
    "types": np.uint8(0),
    "orders": np.int64(0),
    "disliked": np.False_,
}


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    offsets[1:] = lengths
    return offsets.cumsum(out=offsets)


@dataclass(frozen=True)
class Sequences:
    """Sequence n is `items[offsets[n]:offsets[n + 1]]`, oldest first."""

    offsets: np.ndarray  # int64
    items: np.ndarray  # int32
    times: np.ndarray | None = None  # float64 seconds; None without a clock
    weights: np.ndarray | None = None  # float32; None when every event counts once
    types: np.ndarray | None = None  # uint8; 0 is the unnamed type
    orders: np.ndarray | None = None  # int64, equal within an order; 0 outside any
    disliked: np.ndarray | None = None  # bool

    @classmethod
    def from_lists(cls, lists: Iterable[Sequence[int]]) -> Self:
        lists = list(lists)
        items = np.array([item for sequence in lists for item in sequence], np.int32)
        return cls(offsets_of(np.array([len(sequence) for sequence in lists])), items)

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
    def columns(self) -> dict[str, np.ndarray]:
        return {name: values for name in EVENT_COLUMNS if (values := getattr(self, name)) is not None}

    def column(self, name: str) -> np.ndarray:
        """One of EVENT_COLUMNS, filled in if it is lacking."""
        values = getattr(self, name)
        return np.full(len(self.items), EVENT_COLUMNS[name]) if values is None else values

    @property
    def event_weights(self) -> np.ndarray:
        return self.column("weights")

    def popularity(self, n_items: int) -> np.ndarray:
        return np.bincount(self.items, self.weights, minlength=n_items).astype(np.float32)

    def waits(self, until: np.ndarray) -> np.ndarray:
        """For each sequence, the seconds from its last event to its entry of `until`; 0 where that is unknown."""
        if self.times is None or not len(self.times):
            return np.zeros(len(self))
        return np.maximum(until - self.times[self.offsets[1:] - 1], 0) * (self.lengths > 0)

    def spans(self, starts: np.ndarray, ends: np.ndarray) -> Self:
        """One new sequence for each range of event positions."""
        offsets = offsets_of(ends - starts)
        return self._pick(offsets, np.repeat(starts - offsets[:-1], ends - starts) + np.arange(offsets[-1]))

    def take(self, rows: np.ndarray | slice) -> Self:
        return self.spans(self.offsets[:-1][rows], self.offsets[1:][rows])

    def take_or_empty(self, rows: np.ndarray) -> Self:
        """A row of -1 gives an empty sequence."""
        return self.spans(self.offsets[rows] * (rows >= 0), self.offsets[rows + 1] * (rows >= 0))

    def tails(self, length: int) -> Self:
        """The last `length` events of each sequence."""
        if len(self.items) <= length:
            return self
        return self.spans(np.maximum(self.offsets[:-1], self.offsets[1:] - length), self.offsets[1:])

    def sessions(self, gap: float | None) -> Self:
        """Each sequence cut wherever more than `gap` seconds pass."""
        if gap is None or self.times is None:
            return self
        return replace(self, offsets=np.union1d(self.offsets, np.flatnonzero(np.diff(self.times) > gap) + 1))

    def last_sessions(self, gap: float | None) -> Self:
        if gap is None:
            return self
        starts, ends = self.sessions(gap).offsets, self.offsets[1:]
        return self.spans(np.where(self.lengths > 0, starts[np.searchsorted(starts, ends) - 1], ends), ends)

    def joined(self, other: Self) -> Self:
        """The items of each sequence, followed by those of its counterpart in `other`."""
        order = np.argsort(np.concatenate([self.owners, other.owners]), kind="stable")
        return type(self)(self.offsets + other.offsets, np.concatenate([self.items, other.items])[order])

    def distinct(self) -> Self:
        """The items of each sequence, each once and in rising order."""
        cells = np.unique(self.owners.astype(np.int64) << 32 | self.items)
        return type(self)(np.searchsorted(cells >> 32, np.arange(len(self) + 1)), (cells & 0xFFFFFFFF).astype(np.int32))

    def keep(self, events: np.ndarray) -> Self:
        """The same sequences with only the events marked True."""
        return self._pick(offsets_of(events)[self.offsets], events)

    def padded(self, length: int) -> np.ndarray:
        """(sequences, length), filled with -1 on the right. No sequence may be longer."""
        table = np.full((len(self), length), -1, np.int64)
        table[np.arange(length) < self.lengths[:, None]] = self.items
        return table

    def reordered(self, events: np.ndarray) -> Self:
        return self._pick(self.offsets, events)

    def _pick(self, offsets: np.ndarray, events: np.ndarray) -> Self:
        return type(self)(offsets, self.items[events], **{name: x[events] for name, x in self.columns.items()})
