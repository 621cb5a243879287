"""The chances of items with no events. A log cannot tell new ones from dead stock, so these are policies."""

import numpy as np

from recpfn.dataset.sequences import Sequences
from recpfn.tables.popularity import popularity_of
from recpfn.tables.table import Tables
from recpfn.tables.text import TEXT, has_text

NEAREST = 10
PLAUSIBLE_SHARE = 0.2  # of a catalogue may be new. If more has no events, the same chance is spread over it all


class ColdItems:
    """Knows the items with no events, and with a `floor` bounds their chances from below."""

    def __init__(self, tables: Tables, floor: float) -> None:
        self.is_cold = popularity_of(tables) == 0
        self.neighbours = tables[TEXT].neighbours[:, :NEAREST]
        self.floor = floor * PLAUSIBLE_SHARE / max(self.is_cold.mean(), PLAUSIBLE_SHARE)
        self.has_floor = bool(self.floor and has_text(tables) and self.is_cold.any())

    def lift(self, chances: np.ndarray, histories: Sequences, candidates: np.ndarray) -> None:
        """Give a cold candidate whose title is the n-th nearest to the last item's a chance of at least floor / n."""
        if not self.has_floor:
            return
        last_items = histories.items[histories.last_positions]
        near = self.neighbours[np.minimum(last_items, len(self.neighbours) - 1)]
        rows, ranks = np.nonzero((near >= 0) & self.is_cold[near])
        found, places = np.nonzero(candidates[rows] == near[rows, ranks, None])
        chances[rows[found], places] = np.maximum(chances[rows[found], places], self.floor / (1 + ranks[found]))
