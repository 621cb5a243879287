"""Labelled examples: the evidence for held-out events, with the place of each answer among its candidates."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from recpfn.context.candidates import Eligible
from recpfn.context.evidence import HEAD, gather_evidence
from recpfn.context.layout import COLD
from recpfn.context.tables import Tables
from recpfn.sequences import Sequences


class Examples(NamedTuple):
    candidates: Tensor  # (examples, candidates, CANDIDATE_WIDTH)
    queries: Tensor  # (examples, QUERY_WIDTH)
    offsets: Tensor  # (examples, candidates), added to logits: the log of how many a candidate stands for
    right: Tensor  # (examples,): the answer's place

    def take(self, rows: Tensor | np.ndarray | slice) -> Self:
        return type(self)(*(part[rows] for part in self))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def without_cold(self) -> Self:
        """Holding out an item's only event makes it look like a new item that wins, so a log cannot judge those."""
        cold = self.candidates[..., COLD] > 0
        warm = type(self)(self.candidates, self.queries, self.offsets.masked_fill(cold, ABSENT), self.right)
        return warm.take(~cold[torch.arange(len(cold)), self.right])


ABSENT = -1e4  # the offset of padding


def label_examples(
    tables: Tables, histories: Sequences, answers: np.ndarray, asked_at: np.ndarray | None, exclude_seen: bool
) -> Examples:
    """Evidence for those held-out events whose answer is among the candidates."""
    best_sellers = np.argsort(-tables.facts["popularity"], kind="stable").astype(np.int32)
    barred = histories if exclude_seen else histories.tails(0)
    eligible = Eligible(np.ones(len(best_sellers), bool), best_sellers, barred)
    found = gather_evidence(tables, histories, eligible, asked_at=asked_at, answers=answers)
    rows, right = np.nonzero(found.items == answers[:, None])
    offsets = np.where(found.items[rows] >= 0, 0, ABSENT).astype(np.float32)
    offsets[:, HEAD:] += np.log(found.strides[rows, None])
    return Examples(*map(torch.from_numpy, (found.candidates[rows], found.queries[rows], offsets, right)))
