"""Events as integers, in the order in which they came, and their sorting into histories."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from recpfn._native.kernels import kernel
from recpfn._native.structs import Struct
from recpfn.data.sequences import EVENT_COLUMNS, Sequences, offsets_of

MOST_TYPES = 255  # of events. Any more count as the unnamed type


class Arrivals(NamedTuple):
    owners: np.ndarray  # int32
    items: np.ndarray  # int32
    columns: dict[str, np.ndarray]  # some of EVENT_COLUMNS

    @classmethod
    def from_frame(cls, events: pl.DataFrame, owners: np.ndarray, items: np.ndarray, types: tuple[str, ...]) -> Self:
        return cls(owners, items, event_columns(events, types))

    @classmethod
    def from_sequences(cls, sequences: Sequences) -> Self:
        return cls(sequences.owners, sequences.items, sequences.columns)

    def then(self, later: Self) -> Self:
        """They have times only if both have."""
        names = (self.columns | later.columns).keys() - ({"times"} - (self.columns.keys() & later.columns.keys()))
        columns = {name: np.concatenate([part._column(name) for part in (self, later)]) for name in names}
        return type(self)(np.r_[self.owners, later.owners], np.r_[self.items, later.items], columns)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.owners[rows], self.items[rows], {name: x[rows] for name, x in self.columns.items()})

    def sequences(self, count: int) -> Sequences:
        """One for each owner, in time order. Ties keep the order of arrival."""
        return self.sorted(count)[0]

    def sorted(self, count: int) -> tuple[Sequences, np.ndarray]:
        """The sequences, and the arrival that each of their events is."""
        offsets, order = offsets_of(np.bincount(self.owners, minlength=count)), np.empty(len(self.owners), np.int32)
        times, unsorted = self.columns.get("times", np.empty(0)), np.zeros(count, bool)
        work = Struct(owners=np.ascontiguousarray(self.owners, np.int32), times=np.ascontiguousarray(times))
        _by_owner(work, offsets.copy(), np.full(count, -np.inf), unsorted, order)
        if unsorted.any():
            places = np.flatnonzero(np.repeat(unsorted, np.diff(offsets)))
            events = order[places]
            order[places] = events[np.lexsort((times[events], self.owners[events]))]
        return Sequences(offsets, self.items[order], **{name: x[order] for name, x in self.columns.items()}), order

    def _column(self, name: str) -> np.ndarray:
        return self.columns[name] if name in self.columns else np.full(len(self.items), EVENT_COLUMNS[name])


def event_columns(events: pl.DataFrame, types: tuple[str, ...]) -> dict[str, np.ndarray]:
    """From a frame like an EventLog's. Type n + 1 is types[n]."""
    columns = {}
    if "timestamp" in events.columns:
        columns["times"] = events["timestamp"].to_numpy()
    if "weight" in events.columns:
        columns["weights"] = events["weight"].fill_null(1).to_numpy()
    if "event_type" in events.columns:
        codes = events["event_type"].cast(pl.Enum(types), strict=False).to_physical().cast(pl.Int32)
        columns["types"] = (codes + 1).fill_null(0).cast(pl.UInt8).to_numpy()
    if "order_id" in events.columns:
        columns["orders"] = order_codes(events["order_id"])
    if "disliked" in events.columns:
        columns["disliked"] = events["disliked"].fill_null(False).to_numpy()
    return columns


def order_codes(ids: pl.Series) -> np.ndarray:
    """0 for none."""
    return ((ids.hash().to_numpy() >> 2).astype(np.int64) + 1) * ids.is_not_null().to_numpy()


def with_types_of(events: pl.DataFrame | None, known: tuple[str, ...] = ()) -> tuple[str, ...]:
    """The known types keep their places, and the new ones follow in the order of the alphabet."""
    if events is None or "event_type" not in events.columns:
        return known
    counts = events["event_type"].drop_nulls().value_counts().sort("count", "event_type", descending=True)
    new = [name for name in counts["event_type"].head(2 * MOST_TYPES) if name not in known]
    return (*known, *sorted(new[: MOST_TYPES - len(known)]))


def merged(earlier: Sequences, later: Sequences) -> Sequences:
    """Each sequence with the events of its counterpart, which arrived after it, in their places."""
    if not len(later.items):
        return earlier
    return Arrivals.from_sequences(earlier).then(Arrivals.from_sequences(later)).sequences(len(earlier))


@kernel
def _by_owner(events: Struct, ends: np.ndarray, latest: np.ndarray, unsorted: np.ndarray, order: np.ndarray) -> None:
    """A counting sort, which marks the owners whose events came out of time order."""
    for event in range(len(order)):
        owner = events.owners[event]
        order[ends[owner]] = event
        ends[owner] += 1
        if len(events.times):
            unsorted[owner] |= events.times[event] < latest[owner]
            latest[owner] = events.times[event]
