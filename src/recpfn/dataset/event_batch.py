"""Events as integers, in the order in which they came, and their sorting into histories."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from recpfn._native.kernels import kernel
from recpfn._native.structs import Struct
from recpfn.dataset.feedback import WHOLE_PURCHASE
from recpfn.dataset.sequences import EVENT_COLUMNS, Sequences, offsets_of
from recpfn.ingest.event_types import is_browsing, is_return

MOST_TYPES = 255  # of events. Any more count as the unnamed type


class EventBatch(NamedTuple):
    """Events that are not sorted yet."""

    owners: np.ndarray  # int32: each event's user
    items: np.ndarray  # int32
    columns: dict[str, np.ndarray]  # some of EVENT_COLUMNS

    @classmethod
    def from_frame(cls, events: pl.DataFrame, owners: np.ndarray, items: np.ndarray, types: tuple[str, ...]) -> Self:
        return cls(owners, items, event_columns(events, types))

    @classmethod
    def from_sequences(cls, sequences: Sequences) -> Self:
        return cls(sequences.owners, sequences.items, sequences.columns)

    def then(self, later: Self) -> Self:
        """Return these events followed by the later ones. The result has times only if both have."""
        names = self.columns.keys() | later.columns.keys()
        if "times" not in self.columns or "times" not in later.columns:
            names.discard("times")
        return type(self)(
            np.concatenate([self.owners, later.owners]),
            np.concatenate([self.items, later.items]),
            {name: np.concatenate([self._column(name), later._column(name)]) for name in names},
        )

    def take(self, rows: np.ndarray) -> Self:
        columns = {name: values[rows] for name, values in self.columns.items()}
        return type(self)(self.owners[rows], self.items[rows], columns)

    def sequences(self, count: int) -> Sequences:
        """Return one sequence for each owner, in time order. Ties keep the order of arrival."""
        return self.sort(count)[0]

    def sort(self, count: int) -> tuple[Sequences, np.ndarray]:
        """Return the same as `sequences`, and for each of its events the row that it came from."""
        offsets = offsets_of(np.bincount(self.owners, minlength=count))
        times = np.ascontiguousarray(self.columns.get("times", np.empty(0)))
        work = _Sorting(
            owners=np.ascontiguousarray(self.owners, np.int32),
            times=times,
            next_places=offsets.copy(),
            latest_times=np.full(count, -np.inf),
            is_unsorted=np.zeros(count, bool),
            order=np.empty(len(self.owners), np.int32),
        )
        _sort_by_owner(work)
        order = work.order
        if work.is_unsorted.any():
            places = np.flatnonzero(np.repeat(work.is_unsorted, np.diff(offsets)))
            rows = order[places]
            order[places] = rows[np.lexsort((times[rows], self.owners[rows]))]
        columns = {name: values[order] for name, values in self.columns.items()}
        return Sequences(offsets, self.items[order], **columns), order

    def _column(self, name: str) -> np.ndarray:
        return self.columns[name] if name in self.columns else np.full(len(self.items), EVENT_COLUMNS[name])


def event_columns(events: pl.DataFrame, types: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Return the EVENT_COLUMNS of a frame like an EventLog's. The type types[n] gets the number n + 1."""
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
    return columns | feedback_columns(events)


def feedback_columns(events: pl.DataFrame) -> dict[str, np.ndarray]:
    """Return the columns by which a later event can undo an earlier one."""
    columns = {}
    if "quantity" in events.columns or "event_type" in events.columns:
        columns["quantities"] = _signed_quantities(events)
    if "rating" in events.columns:
        columns["rated"] = _rating_codes(events["rating"])
    return columns


def _rating_codes(ratings: pl.Series) -> np.ndarray:
    """Return a byte for each event: 0 if it has no rating, and otherwise one that tells half steps of a scale apart."""
    half_steps = (2 * ratings).round().cast(pl.Int64, strict=False)
    codes = 1 + half_steps % np.iinfo(np.uint8).max
    return codes.fill_null(0).cast(pl.UInt8).to_numpy()


def _signed_quantities(events: pl.DataFrame) -> np.ndarray:
    """Return the units of each purchase, and the negative units of each return. Browsing and dislikes have none."""
    lacking = {"quantity": pl.Float64, "event_type": pl.String, "disliked": pl.Boolean}
    events = events.with_columns(
        pl.lit(None, dtype).alias(name) for name, dtype in lacking.items() if name not in events
    )
    names = events["event_type"].drop_nulls().unique().to_list()
    event_type = pl.col("event_type")
    quantity = pl.col("quantity")
    units = quantity.abs().replace(0, None)
    is_returned = pl.col("disliked") & ((quantity < 0) | event_type.is_in(list(filter(is_return, names))))
    signed = (
        pl.when(is_returned)
        .then((-units).fill_null(WHOLE_PURCHASE))
        .when(event_type.is_in(list(filter(is_browsing, names))) | pl.col("disliked"))
        .then(0)
        .otherwise(units.fill_null(1))
    )
    return events.select(signed.cast(pl.Float32)).to_series().to_numpy()


def order_codes(ids: pl.Series) -> np.ndarray:
    """Hash order ids to positive integers. A missing id gets 0."""
    codes = (ids.hash().to_numpy() >> 2).astype(np.int64) + 1
    return np.where(ids.is_null().to_numpy(), 0, codes)


def with_types_of(events: pl.DataFrame | None, known: tuple[str, ...] = ()) -> tuple[str, ...]:
    """Return the known event types, followed by the events' new ones in the order of the alphabet."""
    if events is None or "event_type" not in events.columns:
        return known
    return with_commonest_types(events["event_type"].drop_nulls().value_counts(), known)


def with_commonest_types(counts: pl.DataFrame, known: tuple[str, ...] = ()) -> tuple[str, ...]:
    """Do as `with_types_of`, from a frame of event_type and count."""
    commonest = counts.sort("count", "event_type", descending=True)["event_type"].head(2 * MOST_TYPES)
    new = [name for name in commonest if name not in known]
    return (*known, *sorted(new[: MOST_TYPES - len(known)]))


def interleave(earlier: Sequences, later: Sequences) -> Sequences:
    """Sort the events of each sequence of `later`, which arrived last, into its counterpart in `earlier`."""
    if not len(later.items):
        return earlier
    return EventBatch.from_sequences(earlier).then(EventBatch.from_sequences(later)).sequences(len(earlier))


class _Sorting(Struct):
    owners: np.ndarray
    times: np.ndarray  # empty without a clock
    next_places: np.ndarray  # for each owner, where its next event goes
    latest_times: np.ndarray
    is_unsorted: np.ndarray  # for each owner, whether its events came out of time order
    order: np.ndarray


@kernel
def _sort_by_owner(work: _Sorting) -> None:
    """Fill `work.order` by a counting sort, and mark the owners whose events came out of time order."""
    for event in range(len(work.order)):
        owner = work.owners[event]
        work.order[work.next_places[owner]] = event
        work.next_places[owner] += 1
        if len(work.times):
            work.is_unsorted[owner] |= work.times[event] < work.latest_times[owner]
            work.latest_times[owner] = work.times[event]
