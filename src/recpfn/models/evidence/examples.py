"""Labelled examples: the evidence for held-out events, with the place of each answer among its candidates."""

from typing import Any, NamedTuple, Self

import numpy as np

from recpfn.context.candidates import Eligible
from recpfn.context.evidence import HEAD, gather_evidence
from recpfn.context.layout import COLD
from recpfn.context.tables import Tables
from recpfn.sequences import Sequences


class Examples(NamedTuple):
    """Arrays, or in pretraining tensors."""

    candidates: Any  # (examples, candidates, CANDIDATE_WIDTH)
    queries: Any  # (examples, QUERY_WIDTH)
    offsets: Any  # (examples, candidates), added to logits: the log of how many a candidate stands for
    right: Any  # (examples,): the answer's place

    def take(self, rows: Any) -> Self:
        return type(self)(*(part[rows] for part in self))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def without_cold(self) -> Self:
        """Holding out an item's only event makes it look like a new item that wins, so a log cannot judge those."""
        cold = self.candidates[..., COLD] > 0
        warm = type(self)(self.candidates, self.queries, np.where(cold, np.float32(ABSENT), self.offsets), self.right)
        return warm.take(~cold[np.arange(len(cold)), self.right]) if cold.any() else self


ABSENT = -1e4  # the offset of padding


def best_sellers_of(tables: Tables) -> np.ndarray:
    return np.argsort(-tables.facts["popularity"], kind="stable").astype(np.int32)


def label_examples(
    tables: Tables,
    best_sellers: np.ndarray,
    histories: Sequences,
    answers: np.ndarray,
    asked_at: np.ndarray | None,
    exclude_seen: bool,
) -> Examples:
    """Evidence for those held-out events whose answer is among the candidates."""
    barred = histories if exclude_seen else histories.tails(0)
    eligible = Eligible(np.ones(len(best_sellers), bool), best_sellers, barred)
    found = gather_evidence(tables, histories, eligible, asked_at=asked_at, answers=answers)
    rows, right = np.nonzero(found.items == answers[:, None])
    offsets = np.where(found.items[rows] >= 0, 0, ABSENT).astype(np.float32)
    offsets[:, HEAD:] += np.log(found.strides[rows, None])
    return Examples(found.candidates[rows], found.queries[rows], offsets, right)
