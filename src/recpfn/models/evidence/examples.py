"""Labelled examples: the evidence for held-out events, with the place of each answer among its candidates."""

from typing import NamedTuple, Self

import numpy as np

from recpfn.features.gathering import Gatherer, Questions
from recpfn.models.evidence.arrays import Array
from recpfn.models.evidence.coverage import signs_of
from recpfn.retrieval.query import HEAD

ABSENT = -1e4  # the offset of padding
CANDIDATES = 160  # of a query, in pretraining and by default in answering
LONG_HISTORY = 20  # a history of this many events points at more items, so it gets twice the candidates
FIRST_CANDIDATES = 200  # of every example of generation 1


class Examples(NamedTuple):
    candidates: Array  # (examples, candidates, columns)
    queries: Array  # (examples, query features)
    offsets: Array  # (examples, candidates), added to logits: the log of how many a candidate stands for
    right: Array  # (examples,): the answer's place

    def take(self, rows: Array) -> Self:
        return type(self)(*(part[rows] for part in self))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def without(self, candidates: np.ndarray) -> Self:
        """Those marked are made absent, and the examples that they answer are dropped."""
        if not candidates.any():
            return self
        rest = self._replace(offsets=np.where(candidates, np.float32(ABSENT), self.offsets))
        return rest.take(~candidates[np.arange(len(candidates)), self.right])


class Labelled(NamedTuple):
    examples: Examples  # of the questions whose answer is among the candidates
    items: np.ndarray  # their candidates
    signs: np.ndarray  # of every question, for its coverage
    covered: np.ndarray


def label_examples(gatherer: Gatherer, questions: Questions, answers: np.ndarray, count: int) -> Labelled:
    found = gatherer.gather(questions, count, answers=answers)
    rows, right = np.nonzero(found.items == answers[:, None])
    offsets = np.where(found.items[rows] >= 0, 0, ABSENT).astype(np.float32)
    offsets[:, HEAD:] += np.log(found.strides[rows, None])
    examples = Examples(found.candidates[rows], found.queries[rows], offsets, right)
    return Labelled(examples, found.items[rows], signs_of(found, questions.histories.lengths), found.items[:, 0] >= 0)
