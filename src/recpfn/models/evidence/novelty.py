"""A chance for items with no events. A log cannot tell a new item from one that no one wants, so this is a policy."""

import numpy as np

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

    def lift(self, chances: np.ndarray, last_items: np.ndarray, candidates: np.ndarray) -> None:
        """`chances` and `candidates` are (queries, candidates)."""
        near = self.neighbours[np.minimum(last_items, len(self.neighbours) - 1)]
        rows, ranks = np.nonzero((near >= 0) & self.cold[near])
        found, places = np.nonzero(candidates[rows] == near[rows, ranks, None])
        chances[rows[found], places] = np.maximum(chances[rows[found], places], self.chance / (1 + ranks[found]))
