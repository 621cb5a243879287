"""Events as integers, in the order in which they came, and their sorting into histories."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from recpfn.kernels import kernel
from recpfn.sequences import Sequences, offsets_of


class Arrivals(NamedTuple):
    owners: np.ndarray  # int32
    items: np.ndarray  # int32
    times: np.ndarray | None = None
    weights: np.ndarray | None = None

    @classmethod
    def from_frame(cls, events: pl.DataFrame, owners: np.ndarray, items: np.ndarray) -> Self:
        times = events["timestamp"].to_numpy() if "timestamp" in events.columns else None
        weights = events["weight"].fill_null(1).to_numpy() if "weight" in events.columns else None
        return cls(owners, items, times, weights)

    @classmethod
    def from_sequences(cls, sequences: Sequences) -> Self:
        return cls(sequences.owners, sequences.items, sequences.times, sequences.weights)

    def then(self, later: Self) -> Self:
        parts, weights = (self, later), None
        if self.weights is not None or later.weights is not None:
            weights = np.concatenate([np.ones(len(p.items), "f4") if p.weights is None else p.weights for p in parts])
        times = None if self.times is None or later.times is None else np.concatenate([self.times, later.times])
        return type(self)(np.r_[self.owners, later.owners], np.r_[self.items, later.items], times, weights)

    def take(self, rows: np.ndarray) -> Self:
        times, weights = (None if column is None else column[rows] for column in (self.times, self.weights))
        return type(self)(self.owners[rows], self.items[rows], times, weights)

    def sequences(self, count: int) -> Sequences:
        """One for each owner, in time order. Ties keep the order of arrival."""
        offsets = offsets_of(np.bincount(self.owners, minlength=count))
        times = (np.empty(0) if self.times is None else self.times).view()
        times.flags.writeable = False  # as Polars gives them, so that one compiled form serves all
        return Sequences(offsets, *self.take(_order(self.owners, offsets, times))[1:])


def merged(earlier: Sequences, later: Sequences) -> Sequences:
    """Each sequence with the events of its counterpart, which arrived after it, in their places."""
    if not len(later.items):
        return earlier
    return Arrivals.from_sequences(earlier).then(Arrivals.from_sequences(later)).sequences(len(earlier))


@kernel
def _order(owners: np.ndarray, offsets: np.ndarray, times: np.ndarray) -> np.ndarray:
    """A counting sort by owner. Only histories that came out of order are then sorted by time."""
    order, ends = np.empty(len(owners), np.int32), offsets[:-1].copy()
    for event, owner in enumerate(owners):
        order[ends[owner]] = event
        ends[owner] += 1
    for owner in range(len(ends) if len(times) else 0):
        own = order[offsets[owner] : offsets[owner + 1]]
        for n in range(1, len(own)):
            if times[own[n]] < times[own[n - 1]]:
                for place, event in enumerate(own[np.argsort(times[own], kind="mergesort")]):
                    own[place] = event
                break
    return order
