"""Each place goes to the best item, once marked down for being a best-seller and for being like those above."""

from collections.abc import Callable

import numpy as np

from recpfn.data.sequences import Sequences
from recpfn.data.vectors import unit
from recpfn.models.scorer import Scored

LIKENESS = 3.0  # at full diversity, a twin of an item above loses so much of its log score
RARE = 0.2  # of the mean popularity, under which an item gains no more for being rare
ONE_BY_ONE = 100  # places. Later ones go in the order that is left then
CELLS = 1 << 22  # of vectors, held at once

Vectors = Callable[[np.ndarray], np.ndarray | None]


def depth_for(k: int) -> int:
    """How many of the best items compete."""
    return k + min(9 * k, 200)


def diversified(best: Scored, k: int, diversity: float, popularity: np.ndarray, vectors_of: Vectors) -> np.ndarray:
    """A key for each of the items, which are in their queries' order of score."""
    lists, width = Sequences(best.offsets, best.items), depth_for(k)
    items, keys = lists.padded(width), np.zeros((len(lists), width))
    real, values = items >= 0, np.full(items.shape, -np.inf)
    values[real] = best.scores
    are_chances = ((values > 0) | ~real).all(1, keepdims=True)
    values = np.where(are_chances, np.log(np.maximum(values, 1e-300)), -np.log(1 + np.arange(width)))
    values -= diversity * np.log(popularity[items] + RARE * popularity.mean() + 1e-9)
    values[~real] = -np.inf
    for rows in np.array_split(np.arange(len(items)), 1 + items.size * 256 // CELLS):
        vectors, own, every = vectors_of(np.maximum(items[rows], 0)), values[rows], np.arange(len(rows))
        vectors, closest = None if vectors is None else unit(vectors.astype(np.float32)), np.zeros(own.shape)
        for place in range(min(k, ONE_BY_ONE) * (vectors is not None)):
            assert vectors is not None
            chosen = (own - diversity * LIKENESS * closest**2).argmax(1)
            keys[rows, chosen], own[every, chosen] = np.maximum(keys[rows, chosen], 2 * width - place), -np.inf
            closest = np.maximum(closest, (vectors @ vectors[every, chosen, :, None])[..., 0])
        rest = width - np.argsort(np.argsort(diversity * LIKENESS * closest**2 - own, kind="stable"))
        keys[rows] = np.maximum(keys[rows], rest)
    return keys[real]
