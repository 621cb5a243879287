"""The one protocol that every model implements, the networks and the baselines alike."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Protocol, Self

import numpy as np

from recpfn.data.inputs import Horizon, Relation
from recpfn.data.sequences import Sequences, offsets_of
from recpfn.data.source import Source
from recpfn.retrieval.eligible import Eligible
from recpfn.tables.table import Tables

Arrays = dict[str, np.ndarray]
Learned = Arrays


class Queries(NamedTuple):
    histories: Sequences  # none is empty
    eligible: Eligible
    depth: int  # how many of each query's best eligible items the ranking may look at
    exclude_seen: bool
    asked_at: np.ndarray | None = None
    # The rest is for a scorer that reads everything.
    horizon: Horizon | None = None  # None is the next event, whenever it comes
    target: tuple[int, ...] = ()  # the event types to predict; with none, all
    segments: np.ndarray | None = None  # (queries, columns)
    relation: Relation = "next"  # of one item. The others need an indexed scorer


class Scored(NamedTuple):
    """For each query, some items in any order. The ranking drops those that are not eligible."""

    offsets: np.ndarray
    items: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, lengths: np.ndarray, items: np.ndarray, scores: np.ndarray) -> Self:
        return cls(offsets_of(lengths), items.astype(np.int32), scores.astype(np.float64))

    def joined(self, other: Self) -> Self:
        """Each query's items of both. An item may then come twice."""
        owners = np.concatenate([Sequences(part.offsets, part.items).owners for part in (self, other)])
        order = np.argsort(owners, kind="stable")
        return type(self)(
            self.offsets + other.offsets,
            *(np.concatenate(both)[order] for both in zip(self[1:], other[1:], strict=True)),
        )


class Scorer(Protocol):
    uses_vectors: bool
    reads_everything: bool  # horizons, event types, orders, dislikes and attributes. If not, it is shown no dislikes

    def fit(self, source: Source, learned: Learned | None = None) -> None:
        """Index the log. With `learned`, keep what was concluded from an earlier state of it."""

    def score(self, queries: Queries) -> Scored: ...

    def learned(self, complete: bool = False) -> Learned:
        """What `fit` concluded, free of item numbers. With `complete`, also what it left until first needed."""


class Indexed(ABC):
    """A scorer whose tables are too dear to build again for each load and each small update."""

    tables: Tables

    @abstractmethod
    def arrays(self) -> Arrays: ...

    @abstractmethod
    def fit(self, source: Source, learned: Learned | None = None, saved: Arrays | None = None) -> None:
        """Tables among the `saved` arrays are not built, unless they are stale."""

    @abstractmethod
    def patched(self, before: Sequences, after: Sequences, n_items: int) -> Scorer:
        """A copy for which the stretches `before`, of the log that `fit` was given, now read `after`."""

    @abstractmethod
    def vectors_of(self, items: np.ndarray) -> np.ndarray:
        """By which diversity tells items apart."""

    @abstractmethod
    def demand(self, target: tuple[int, ...]) -> np.ndarray:
        """For each item, how well it sells now."""

    @abstractmethod
    def welcome(self, queries: Queries) -> Scored | None:
        """What it offers to queries with no history, if that is more than the demand."""
