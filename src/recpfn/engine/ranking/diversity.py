"""Each place goes to the best item, once that is marked down for being a best-seller and for being like those above."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from recpfn._native.kernels import f32, greater, kernel
from recpfn._native.simd import SIMD, dot, load, multiply_add, spread, store
from recpfn.signals.core.queries import Scored

LIKENESS = 3.0  # at full diversity, the twin of an item above loses so much of its log score
ONE_BY_ONE = 100  # places. Later ones go in the order that is left then

Vectors = Callable[[np.ndarray], np.ndarray | None]


def depth_for(k: int) -> int:
    """Return how many of the best items compete for a list of this length."""
    return k + min(9 * k, 200)


def diversify(best: Scored, k: int, diversity: float, popularity: np.ndarray, vectors_of: Vectors) -> np.ndarray:
    """Return a key for each of the best items, which are in order of score and have this smoothed popularity.

    Those past `depth_for(k)` keep that order.
    """
    keys = np.empty(len(best.items))
    discounts = diversity * np.log(popularity)
    for start, end in pairwise(best.offsets.tolist()):
        keys[start:end] = -np.arange(end - start)
        competing = slice(start, min(end, start + depth_for(k)))
        scores = best.scores[competing]
        values = np.log(scores) if (scores > 0).all() else -np.log1p(np.arange(len(scores)))
        values -= discounts[competing]
        vectors = vectors_of(best.items[competing])
        order = np.empty(len(values), np.int64)
        penalties = np.zeros(len(values))
        n_placed = 0
        if vectors is not None:
            n_placed = min(k, ONE_BY_ONE, len(values))
            padded = np.pad(vectors, ((0, 0), (0, padding))) if (padding := -vectors.shape[1] % SIMD) else vectors
            _place_greedily(values, padded.astype(np.float32), diversity * LIKENESS, penalties, order[:n_placed])
        order[n_placed:] = np.argsort(penalties - values, kind="stable")[: len(values) - n_placed]
        keys[start + order] = -np.arange(len(order))
    return keys


@kernel
def _place_greedily(
    values: np.ndarray, vectors: np.ndarray, weight: float, penalties: np.ndarray, order: np.ndarray
) -> None:
    """Fill `order` place by place. An item's penalty grows with its squared cosine to the closest one above it."""
    for vector in vectors:
        scale = spread(f32(1) / greater(np.sqrt(dot(vector, vector)), f32(1e-12)))
        for at in range(0, len(vector), SIMD):
            store(vector, at, multiply_add(load(vector, at), scale, spread(0)))
    for place in range(len(order)):
        best = 0
        for n in range(len(values)):
            if values[n] - penalties[n] > values[best] - penalties[best]:
                best = n
        order[place] = best
        values[best] = -np.inf
        for n in range(len(values)):
            cosine = greater(dot(vectors[n], vectors[best]), f32(0))
            penalties[n] = greater(penalties[n], weight * cosine * cosine)
