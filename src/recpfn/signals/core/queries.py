"""A batch of queries, as the ranker hands it to a scorer, and the items that the scorer finds for it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from recpfn._native.kernels import allocating_kernel
from recpfn.arguments import Horizon, Relation
from recpfn.dataset.sequences import Sequences, offsets_of

NO_MASK = np.empty(0, bool)


class Favoured(NamedTuple):
    """Sets of items that a rule favours. A scorer looks into each separately, since it might otherwise miss them."""

    masks: np.ndarray  # (sets, items) bool
    pools: Sequences  # each set's items, most popular first
    depths: np.ndarray  # how many of each set's items are wanted


class Eligible(NamedTuple):
    """What a batch of queries may be recommended."""

    allowed: np.ndarray  # (items,) bool, for all queries
    best_sellers: np.ndarray  # the allowed items, most popular first
    barred: Sequences  # for each query, the masked items and the denied ones
    only: Sequences | None = None  # for each query, if it has a list of its own: allowed items, most popular first
    masked: Sequences | None = None  # if any items are denied, the rest of `barred`: the seen and the disliked ones
    listed: bool = False  # whether the caller named the allowed items one by one
    favoured: Favoured | None = None

    def take(self, rows: np.ndarray) -> Self:
        return self._replace(
            barred=self.barred.take(rows),
            only=None if self.only is None else self.only.take(rows),
            masked=None if self.masked is None else self.masked.take(rows),
        )

    def is_unfiltered(self) -> bool:
        """Return whether it is plain that no query has a filter."""
        return self.only is None and self.masked is None and len(self.best_sellers) == len(self.allowed)

    def is_filtered(self) -> np.ndarray:
        """Mark the queries for which more is ruled out than their masked items."""
        if self.only is not None or len(self.best_sellers) < len(self.allowed):
            return np.ones(len(self.barred), bool)
        if self.masked is None:
            return np.zeros(len(self.barred), bool)
        return self.barred.lengths > self.masked.lengths


class Queries(NamedTuple):
    """Histories, with what is asked about them. A scorer reads as much of it as it can."""

    histories: Sequences
    eligible: Eligible
    depth: int = 0  # how many of each query's best eligible items the ranking may look at
    exclude_seen: bool = False
    asked_at: np.ndarray | None = None  # by default each history's end, or the log's if it has no times
    horizon: Horizon | None = None  # None is the next event, whenever it comes
    target: tuple[int, ...] = ()  # the event types to predict; with none, all
    segments: np.ndarray | None = None  # (queries, columns)
    relation: Relation = "next"  # to each history's last item
    length: int = 0  # of the lists. A long one needs more candidates than usual
    window: float | None = None  # seconds. With it, a score is the probability of an event within that time

    def take(self, rows: np.ndarray) -> Self:
        """Return the queries of these numbers, which are in rising order."""
        return self if len(rows) == len(self.histories) else self.take_with_repeats(rows)

    def take_with_repeats(self, rows: np.ndarray) -> Self:
        """Return the queries of these numbers, which may repeat."""
        return self._replace(
            histories=self.histories.take(rows),
            eligible=self.eligible.take(rows),
            asked_at=None if self.asked_at is None else self.asked_at[rows],
            segments=None if self.segments is None else self.segments[rows],
        )


class Scored(NamedTuple):
    """For each query, some items with scores, in any order. The ranking drops those that are not eligible."""

    offsets: np.ndarray
    items: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, lengths: np.ndarray, items: np.ndarray, scores: np.ndarray) -> Self:
        return cls(offsets_of(lengths), items.astype(np.int32), scores.astype(np.float64))

    @classmethod
    def nothing(cls, n_queries: int) -> Self:
        return cls.of(np.zeros(n_queries, int), np.empty(0), np.empty(0))

    @classmethod
    def from_matrix(cls, items: np.ndarray, scores: np.ndarray) -> Self:
        """Take (queries, candidates) matrices, in which padding has the item -1."""
        return cls(*_without_padding(items.astype(np.int32, copy=False), np.ascontiguousarray(scores, np.float64)))

    @classmethod
    def merge(cls, parts: Sequence[tuple[np.ndarray, Self]], n_queries: int) -> Self:
        """Combine parts, each given with the numbers of its queries. An item may then come twice for a query."""
        if len(parts) == 1 and len(parts[0][0]) == n_queries:
            return parts[0][1]
        if not parts:
            return cls.nothing(n_queries)
        owners = np.concatenate([rows[part.owners] for rows, part in parts])
        order = np.argsort(owners, kind="stable")
        items = np.concatenate([part.items for _, part in parts])
        scores = np.concatenate([part.scores for _, part in parts])
        return cls.of(np.bincount(owners, minlength=n_queries), items[order], scores[order])

    @property
    def n_queries(self) -> int:
        return len(self.offsets) - 1

    @property
    def owners(self) -> np.ndarray:
        """The query that each entry belongs to."""
        return np.repeat(np.arange(self.n_queries), np.diff(self.offsets))

    def append_each(self, other: Self) -> Self:
        """Return each query's items of both. An item may then come twice."""
        rows = np.arange(self.n_queries)
        return self.merge([(rows, self), (rows, other)], self.n_queries)

    def keep(self, is_kept: np.ndarray) -> Self:
        return type(self)(offsets_of(is_kept)[self.offsets], self.items[is_kept], self.scores[is_kept])


@allocating_kernel
def _without_padding(items: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the fields of `Scored`."""
    offsets = np.zeros(len(items) + 1, np.int64)
    real_items = np.empty(items.size, np.int32)
    real_scores = np.empty(items.size)
    size = 0
    for query in range(len(items)):
        for place in range(items.shape[1]):
            if items[query, place] >= 0:
                real_items[size] = items[query, place]
                real_scores[size] = scores[query, place]
                size += 1
        offsets[query + 1] = size
    return offsets, real_items[:size], real_scores[:size]
