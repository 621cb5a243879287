"""Choosing a query's candidates from its tallies, by a fixed score."""

from typing import NamedTuple, Self

import numpy as np

from recpfn.context.scratch import TALLY, Scratch
from recpfn.context.tallies import row_of
from recpfn.kernels import f4, largest, step, u8
from recpfn.lanes import LANES, load, multiply_add, spread, total
from recpfn.sequences import Sequences


class Eligible(NamedTuple):
    """What a batch of queries may be recommended."""

    allowed: np.ndarray  # (items,) bool, for all queries
    best_sellers: np.ndarray  # the allowed items, most popular first
    barred: Sequences  # for each query
    only: Sequences | None = None  # for each query, if it has a list of its own: allowed items, most popular first

    def take(self, rows: np.ndarray) -> Self:
        return self._replace(barred=self.barred.take(rows), only=None if self.only is None else self.only.take(rows))


def _promise_weights() -> np.ndarray:
    weights = np.zeros(1, TALLY)
    weights["shares"] = np.outer([0.6, 0.3, 0.1], [1, 0.6, 0.4, 0, 0]).ravel()  # by view, and by channel
    for names, weight in (
        (("two_steps", "after_like_text", "lately_near"), 0.3),
        (("via_factors", "lately_seen"), 0.5),
        (("favour", "via_text", "times_seen"), 1),
        (("own_next",), 2),
    ):
        for name in names:
            weights[name] = weight
    return weights.view(np.float32)


PROMISE = _promise_weights()


@step
def choose_candidates(
    facts: np.ndarray, allowed: np.ndarray, best_sellers: np.ndarray, only_those: bool, count: int, scratch: Scratch
) -> int:
    """Returns how many there are. `order` then holds their places in `eligible` and `promise`, best first."""
    tallies, place = scratch.tallies, 0
    for item in best_sellers:
        if place >= count and not only_those:
            break
        if place < count or scratch.slots[item] > 0:
            row = row_of(item, scratch)
            tallies[row].favour += f4(0.8) / f4(5 + place) * facts[u8(item)].log_popularity
            tallies[row].listed = 1
            place += row > 0
    size = 0
    for row in range(1, scratch.used[0] + 1):
        item, words = u8(scratch.items[row]), scratch.words[row]
        score = multiply_add(load(words, 0), load(PROMISE, 0), spread(0))
        score = multiply_add(load(words, LANES), load(PROMISE, LANES), score)
        scratch.eligible[size], scratch.promise[size] = row, total(score) * facts[item].lean
        size += allowed[item] & (not only_those or tallies[row].listed > 0)
    return largest(scratch.promise[:size], count, scratch.order, scratch.bins)
