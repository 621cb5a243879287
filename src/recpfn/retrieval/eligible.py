"""What a batch of queries may be recommended."""

from typing import NamedTuple, Self

import numpy as np

from recpfn.data.sequences import Sequences


class Eligible(NamedTuple):
    allowed: np.ndarray  # (items,) bool, for all queries
    best_sellers: np.ndarray  # the allowed items, most popular first
    barred: Sequences  # for each query: the masked items and the denied ones
    only: Sequences | None = None  # for each query, if it has a list of its own: allowed items, most popular first
    masked: Sequences | None = None  # if any are denied, the rest of `barred`: seen and disliked items
    listed: bool = False  # whether the caller named the allowed items one by one

    def take(self, rows: np.ndarray) -> Self:
        only, masked = (None if lists is None else lists.take(rows) for lists in (self.only, self.masked))
        return self._replace(barred=self.barred.take(rows), only=only, masked=masked)

    def is_filtered(self) -> np.ndarray:
        """For each query."""
        if self.only is not None or len(self.best_sellers) < len(self.allowed):
            return np.ones(len(self.barred), bool)
        return np.zeros(len(self.barred), bool) if self.masked is None else self.barred.lengths > self.masked.lengths
