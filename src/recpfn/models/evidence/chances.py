"""From a batch's logits to its candidates' chances."""

import numpy as np

from recpfn._native.kernels import allocating_kernel, greater, helper, lesser

LARGEST_EXPONENT = 30.0


@allocating_kernel
def chances_of(
    logits: np.ndarray, items: np.ndarray, n_unfiltered: int, is_cold: np.ndarray, coverages: np.ndarray
) -> np.ndarray:
    """Return the softmax of each query's logits, times its coverage.

    Only the first `n_unfiltered` candidates share the chance, so those that a filter or a rule added take none of it
    from the others.
    """
    chances = np.zeros(logits.shape)
    for query in range(len(logits)):
        row = logits[query]
        _restrain_cold_items(row, items[query], n_unfiltered, is_cold)
        best = row[0]
        for place in range(n_unfiltered):
            best = greater(best, row[place])
        total = 0.0
        for place in range(len(row)):
            chances[query, place] = np.exp(np.float32(lesser(row[place] - best, LARGEST_EXPONENT)))
            if place < n_unfiltered:
                total += chances[query, place]
        for place in range(len(row)):
            chances[query, place] = lesser(chances[query, place] / total, 1.0) * coverages[query]
    return chances


@helper
def _restrain_cold_items(logits: np.ndarray, items: np.ndarray, n_unfiltered: int, is_cold: np.ndarray) -> None:
    """Keep the logit of an item with no events under 1 more than the best other one's, as few examples bear on it."""
    best_warm = -np.inf
    for place in range(n_unfiltered):
        if items[place] >= 0 and not is_cold[items[place]]:
            best_warm = greater(best_warm, logits[place])
    if best_warm == -np.inf:
        return
    for place in range(len(items)):
        excess = logits[place] - best_warm
        if excess > 0 and items[place] >= 0 and is_cold[items[place]]:
            logits[place] = best_warm + excess / (1 + excess)
