"""The chances of items with no events. A log cannot tell new ones from dead stock, so these are policies."""

import numpy as np

from recpfn.models.evidence.examples import ABSENT
from recpfn.tables.popularity import popularity_of
from recpfn.tables.table import Tables
from recpfn.tables.text import TEXT, has_text

NEAREST = 10
PLAUSIBLE_SHARE = 0.2  # of a catalogue may be new. If more has no events, the same chance is spread over it all


class Novelty:
    """An item with no events whose title is the n-th nearest to the last item's gets at least `chance` / n."""

    def __init__(self, tables: Tables, chance: float) -> None:
        self.cold, self.neighbours = popularity_of(tables) == 0, tables[TEXT].neighbours[:, :NEAREST]
        self.chance = chance * PLAUSIBLE_SHARE / max(self.cold.mean(), PLAUSIBLE_SHARE)
        self.applies = bool(self.chance and has_text(tables) and self.cold.any())
        self.has_cold = bool(self.cold.any())

    def restrain(self, logits: np.ndarray, candidates: np.ndarray, unfiltered: int) -> np.ndarray:
        """At most e times the chance of the best item with events, since few examples or none bear on the others."""
        cold = self.cold[candidates] & (candidates >= 0)
        known = ~cold[:, :unfiltered] & (candidates[:, :unfiltered] >= 0)
        best = np.where(known, logits[:, :unfiltered], ABSENT).max(1, keepdims=True)
        bounded = cold & (logits > best) & known.any(1, keepdims=True)
        return np.where(bounded, best + (logits - best) / (1 + abs(logits - best)), logits)

    def lift(self, chances: np.ndarray, last_items: np.ndarray, candidates: np.ndarray) -> None:
        """`chances` and `candidates` are (queries, candidates)."""
        near = self.neighbours[np.minimum(last_items, len(self.neighbours) - 1)]
        rows, ranks = np.nonzero((near >= 0) & self.cold[near])
        found, places = np.nonzero(candidates[rows] == near[rows, ranks, None])
        chances[rows[found], places] = np.maximum(chances[rows[found], places], self.chance / (1 + ranks[found]))
