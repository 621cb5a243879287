"""The one protocol that every model implements, the networks and the baselines alike."""

from typing import NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from recpfn.data.inputs import Horizon
from recpfn.data.sequences import Sequences, offsets_of
from recpfn.data.source import Source
from recpfn.retrieval.eligible import Eligible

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


class Scored(NamedTuple):
    """For each query, some items in any order. The ranking drops those that are not eligible."""

    offsets: np.ndarray
    items: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, lengths: np.ndarray, items: np.ndarray, scores: np.ndarray) -> Self:
        return cls(offsets_of(lengths), items.astype(np.int32), scores.astype(np.float64))


class Scorer(Protocol):
    uses_vectors: bool
    reads_everything: bool  # horizons, event types, orders, dislikes and attributes. If not, it is shown no dislikes

    def fit(self, source: Source, learned: Learned | None = None) -> None:
        """Index the log. With `learned`, keep what was concluded from an earlier state of it."""

    def score(self, queries: Queries) -> Scored: ...

    def learned(self, complete: bool = False) -> Learned:
        """What `fit` concluded, free of item numbers. With `complete`, also what it left until first needed."""


@runtime_checkable
class Indexed(Protocol):
    """A scorer whose tables are too dear to build again for each load and each small update."""

    def arrays(self) -> Arrays: ...

    def fit(self, source: Source, learned: Learned | None = None, saved: Arrays | None = None) -> None:
        """Tables among the `saved` arrays are not built, unless they are stale."""

    def patched(self, before: Sequences, after: Sequences, n_items: int) -> Scorer:
        """A copy for which the stretches `before`, of the log that `fit` was given, now read `after`."""

    def demand(self, target: tuple[int, ...]) -> np.ndarray:
        """For each item, how well it sells now."""

    def welcome(self, queries: Queries) -> Scored | None:
        """What it offers to queries with no history, if that is more than the demand."""
