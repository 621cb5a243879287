"""Choosing a query's candidates from its tallies, by a fixed score."""

from typing import NamedTuple, Self

import numpy as np
from numba import njit

from recpfn.context.layout import RECENT, SITTING, WHOLE
from recpfn.context.pairs import CHANNELS, EARLIER, LATER, NEXT
from recpfn.context.tallies import row_of
from recpfn.sequences import Sequences


class Eligible(NamedTuple):
    """What a batch of queries may be recommended."""

    allowed: np.ndarray  # (items,) bool, for all queries
    best_sellers: np.ndarray  # the allowed items, most popular first
    barred: Sequences  # for each query
    only: Sequences | None = None  # for each query, if it has a list of its own: allowed items, most popular first

    def take(self, rows: np.ndarray) -> Self:
        return self._replace(barred=self.barred.take(rows), only=None if self.only is None else self.only.take(rows))


@njit(cache=True, fastmath=True)
def choose_candidates(
    facts: np.ndarray,
    allowed: np.ndarray,
    best_sellers: np.ndarray,
    only_those: bool,
    count: int,
    recency: np.ndarray,
    slots: np.ndarray,
    tallies: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of at most `count` candidates, most promising first, and their promise."""
    listed, place = np.zeros(len(tallies), np.bool_), 0
    for item in best_sellers:
        if place >= count and not only_those:
            break
        if place < count or slots[item] > 0:
            row = row_of(item, slots, tallies)
            tallies[row].favour += 4 / (5 + place) * np.log1p(facts[item].popularity) / 5
            listed[row] = True
            place += row > 0
    rows, promise, size = np.empty(tallies[0].item, np.int64), np.empty(tallies[0].item, np.float32), 0
    for row in range(1, tallies[0].item + 1):
        tally = tallies[row]
        if not allowed[tally.item] or (only_those and not listed[row]):
            continue
        score = (
            tally.favour
            + 0.3 * tally.two_steps
            + 0.3 * tally.after_like_text
            + tally.via_text
            + 0.5 * tally.via_factors
        )
        score += 30 * recency[tally.item] + tally.times_seen + 0.5 * tally.lately_seen
        score += 2 * tally.own_next + 0.3 * tally.lately_near
        for view, weight in ((RECENT, 0.6), (SITTING, 0.3), (WHOLE, 0.1)):
            at = view * CHANNELS
            score += weight * (tally.pairs[at + NEXT] + 0.6 * tally.pairs[at + LATER] + 0.4 * tally.pairs[at + EARLIER])
        rows[size], promise[size] = row, score * np.sqrt(np.sqrt(np.sqrt(facts[tally.item].popularity + 1)))
        size += 1
    best = _largest(promise[:size], count)
    return rows[best], promise[best]


@njit(cache=True)
def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` largest values, largest first. No value is negative, so their bits sort as they do."""
    bins, histogram = values.view(np.int32) >> 20, np.zeros(2048, np.int32)
    for value in bins:
        histogram[value] += 1
    lowest, total = len(histogram), 0
    while lowest > 0 and total < count:
        lowest -= 1
        total += histogram[lowest]
    places = np.flatnonzero(bins >= lowest)
    return places[np.argsort(-values[places], kind="mergesort")[:count]]
