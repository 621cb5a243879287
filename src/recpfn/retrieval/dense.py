"""Retrieval by cosine over the whole catalogue, a block of queries at a time."""

import numpy as np

from recpfn.models.scorer import Queries, Scored

CELLS = 1 << 23  # scores held at once


def retrieve(predicted: np.ndarray, embeddings: np.ndarray, queries: Queries) -> Scored:
    """Each query's `depth` nearest eligible items. A prediction of zeros has none, and nor is a zero row found."""
    eligible, blank = queries.eligible, np.flatnonzero(~embeddings.any(1))
    items, scores, block = [], [], max(CELLS // len(embeddings), 1)
    for start in range(0, len(predicted), block):
        # Rounded, so that equal vectors tie whichever way the sums were taken.
        for n, row in enumerate((predicted[start : start + block] @ embeddings.T).round(6), start):
            row[eligible.barred[n]] = row[blank] = -np.inf
            pool = eligible.best_sellers if eligible.only is None else eligible.only[n]
            values = row[pool]
            least = np.partition(values, -queries.depth)[-queries.depth] if len(pool) > queries.depth else -np.inf
            best = np.flatnonzero((values >= least) & (values > -np.inf) & predicted[n].any())
            best = best[np.argsort(-values[best], kind="stable")[: queries.depth]]  # the pool is in tie order
            items.append(pool[best])
            scores.append(values[best])
    return Scored.of(np.array([len(found) for found in items]), np.concatenate(items), np.concatenate(scores))
