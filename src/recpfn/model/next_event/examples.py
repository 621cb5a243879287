"""Labelled examples: the evidence for held-out events, with the place of each answer among its candidates."""

from typing import NamedTuple, Self

import numpy as np

from recpfn.model.arrays import Array
from recpfn.model.next_event.coverage import coverage_inputs
from recpfn.signals.core.queries import Queries
from recpfn.signals.core.query import HEAD
from recpfn.signals.gathering.gatherer import Gatherer

ABSENT = -1e4  # the offset of padding
CANDIDATES = 160  # of a query, in pretraining and by default in answering
LONG_HISTORY = 20  # a history of this many events points at more items, so it gets twice the candidates


class Examples(NamedTuple):
    candidates: Array  # (examples, candidates, columns)
    queries: Array  # (examples, query features)
    offsets: Array  # (examples, candidates), added to the logits: the log of how many a candidate stands for
    right: Array  # (examples,): the answer's place

    def take(self, rows: Array) -> Self:
        return type(self)(*(part[rows] for part in self))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    def without(self, candidates: np.ndarray) -> Self:
        """Make the marked candidates absent, and drop the examples that they answer."""
        if not candidates.any():
            return self
        rest = self._replace(offsets=np.where(candidates, np.float32(ABSENT), self.offsets))
        return rest.take(~candidates[np.arange(len(candidates)), self.right])


class Labelled(NamedTuple):
    examples: Examples  # of the queries whose answer is among the candidates
    items: np.ndarray  # their candidates
    coverage_inputs: np.ndarray  # of every query, from which its coverage is predicted
    covered: np.ndarray  # for every query, whether its answer is among the candidates


def padding_offsets(items: np.ndarray) -> np.ndarray:
    """Return the offsets that make the padding among these candidates absent."""
    return np.where(items < 0, np.float32(ABSENT), np.float32(0))


def label_examples(gatherer: Gatherer, queries: Queries, answers: np.ndarray, count: int) -> Labelled:
    """Gather the evidence for queries whose answers are known."""
    evidence = gatherer.gather(queries, count, answers=answers)
    rows, right = np.nonzero(evidence.items == answers[:, None])
    offsets = padding_offsets(evidence.items[rows])
    offsets[:, HEAD:] += np.log(evidence.strides[rows, None])
    return Labelled(
        examples=Examples(evidence.candidates[rows], evidence.queries[rows], offsets, right),
        items=evidence.items[rows],
        coverage_inputs=coverage_inputs(evidence.retrieval_stats, queries.histories.offsets),
        covered=evidence.items[:, 0] >= 0,
    )
