"""The one protocol that every model implements, the networks and the baselines alike."""

from typing import NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from recpfn.context.candidates import Eligible
from recpfn.sequences import Sequences, offsets_of

Arrays = dict[str, np.ndarray]
Learned = Arrays


class Queries(NamedTuple):
    histories: Sequences  # none is empty
    eligible: Eligible
    depth: int  # how many of each query's best eligible items the ranking may look at
    exclude_seen: bool
    asked_at: np.ndarray | None = None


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

    def fit(self, log: Sequences, n_items: int, vectors: np.ndarray | None, learned: Learned | None = None) -> None:
        """Index the log. With `learned`, keep what was concluded from an earlier state of it."""

    def score(self, queries: Queries) -> Scored: ...

    def learned(self, complete: bool = False) -> Learned:
        """What `fit` concluded, free of item numbers. With `complete`, also what it left until first needed."""


@runtime_checkable
class Indexed(Protocol):
    """A scorer whose tables are too dear to build again for each load and each small update."""

    def arrays(self) -> Arrays: ...

    def restore(self, arrays: Arrays, learned: Learned) -> None:
        """In place of `fit`. `learned` is complete."""

    def patched(self, before: Sequences, after: Sequences, n_items: int) -> Scorer:
        """A copy for which the stretches `before`, of the log that `fit` was given, now read `after`."""
