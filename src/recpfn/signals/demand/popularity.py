"""How often each item was chosen, also with each visitor's events capped, so that no one can make a best-seller."""

import numpy as np

from recpfn._native.kernels import kernel, lesser
from recpfn._native.structs import Struct
from recpfn.dataset.parts import IN_MEMORY, Partitioning
from recpfn.dataset.sequences import Sequences
from recpfn.io.time_units import DAY
from recpfn.signals.core.chosen import chosen_items
from recpfn.signals.core.table import Table, Tables

LEAN = 0.125  # an item's retrieval score is multiplied by its popularity to this power
TALLY_SCALE = 30  # a share of an item's events is tallied times this, so that the logarithm of a usual one is near 1
PSEUDO_EVENTS = 2  # are added to an item's events before a count is divided by them, so that rare items count less
FIELDS = [("count", "f4"), ("log", "f4"), ("lean", "f4")]
MOST_PER_USER = 3.0  # events that one user counts as, for each user of the item
MARKS = [("user", "i4"), ("day", "i8"), ("types", "u8"), ("count", "f4")]


class Popularity(Struct):
    items: np.ndarray  # a record of FIELDS for each item


def _from_counts(counts: np.ndarray) -> Popularity:
    items = np.empty(len(counts), FIELDS)
    items["count"] = counts
    items["log"] = np.log1p(counts)
    items["lean"] = (counts + 1) ** LEAN
    return Popularity(items=items)


def _build(tables: Tables) -> Popularity:
    return _from_counts(tables.total(Sequences.popularity, tables.n_items))


def _patch(built: Popularity, tables: Tables) -> Popularity:
    assert tables.change is not None
    counts = tables.pad_for_new_items(built.items["count"], 0) + tables.change.popularity(tables.n_items)
    return _from_counts(np.maximum(counts, 0))


POPULARITY = Table("popularity", _build, _patch)


def popularity_of(tables: Tables) -> np.ndarray:
    """Return the summed weights of each item's events."""
    return tables[POPULARITY].items["count"].copy()


class _Events(Struct):
    offsets: np.ndarray
    items: np.ndarray
    days: np.ndarray
    types: np.ndarray
    votes: np.ndarray  # the result: from 0 to 1 for each event


def count_users(log: Sequences, n_items: int) -> np.ndarray:
    """Return the number of each item's users."""
    return chosen_items(log, n_items).event_counts(n_items)


def votes_of(log: Sequences, n_users: np.ndarray, once_a_day: bool = True) -> np.ndarray:
    """Return the share of each event's weight that counts. `n_users` has the number of each item's users."""
    events = _Events(
        offsets=log.offsets.astype(np.int64),
        items=log.items.astype(np.int32),
        days=np.floor(log.column("times") / DAY).astype(np.int64) if once_a_day else np.arange(len(log.items)),
        types=log.column("types").astype(np.uint64),
        votes=np.zeros(len(log.items), np.float32),
    )
    limits = (MOST_PER_USER * np.maximum(n_users, 1)).astype(np.float32)
    _cast_votes(events, limits, np.zeros(len(n_users), MARKS))
    return events.votes


def robust_counts(log: Sequences, n_items: int, partitioning: Partitioning = IN_MEMORY) -> np.ndarray:
    """Return the summed weights of each item's events, as far as they count."""
    n_users = partitioning.total_by_users(log, count_users, n_items)
    return partitioning.total_by_users(log, _sum_votes, n_users).astype(np.float32)


def _sum_votes(log: Sequences, n_users: np.ndarray) -> np.ndarray:
    return np.bincount(log.items, log.event_weights * votes_of(log, n_users), len(n_users))


@kernel
def _cast_votes(events: _Events, limits: np.ndarray, marks: np.ndarray) -> None:
    for user in range(1, len(events.offsets)):
        for event in range(events.offsets[user - 1], events.offsets[user]):
            mark = marks[events.items[event]]
            if mark.user != user:
                mark.count = 0
            if mark.user != user or mark.day != events.days[event]:
                mark.types = 0
            mark.user = user
            mark.day = events.days[event]
            type_bit = np.uint64(1) << (events.types[event] % np.uint64(64))
            if not mark.types & type_bit:
                mark.types |= type_bit
                mark.count += 1
                events.votes[event] = 1
        for event in range(events.offsets[user - 1], events.offsets[user]):
            item = events.items[event]
            events.votes[event] *= lesser(limits[item] / marks[item].count, np.float32(1))
