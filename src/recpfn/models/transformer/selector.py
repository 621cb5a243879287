"""The paper's support selector (Section 3.3.5): an inverted index over windows of the log, ranked by Eq. 16."""

import math

import numpy as np
import scipy.sparse as sp

from recpfn._native.kernels import allocating_kernel
from recpfn._native.threads import in_parallel
from recpfn.data.sequences import Sequences, offsets_of
from recpfn.models.transformer.config import WINDOW

STRIDE = 7  # events from the start of one window to the start of the next


def cut_windows(log: Sequences) -> Sequences:
    """Overlapping windows that together hold every step of every sequence."""
    counts = np.where(log.lengths > 1, 1 + -(-np.maximum(log.lengths - WINDOW, 0) // STRIDE), 0)
    owners = np.repeat(np.arange(len(log)), counts)
    starts = log.offsets[owners] + STRIDE * (np.arange(len(owners)) - offsets_of(counts)[owners])
    return log.spans(starts, np.minimum(starts + WINDOW, log.offsets[owners + 1]))


class SupportSelector:
    def __init__(self, log: Sequences, n_items: int) -> None:
        self.windows = cut_windows(log)
        # A window's last item is not indexed: the window cannot show what follows it.
        indexed = self.windows.spans(self.windows.offsets[:-1], self.windows.offsets[1:] - 1)
        entries = np.ones(len(indexed.items), bool), (indexed.items, indexed.owners)
        index = sp.csr_array(entries, shape=(n_items, len(indexed)))
        self._index = index.indptr.astype(np.int64), index.indices.astype(np.int32)

    def select(self, queries: Sequences, supports: int = 8, eta: int = 10, decay: float = math.e) -> np.ndarray:
        """(queries, supports): each query's windows, best first, then -1. Ties keep the order of retrieval."""
        queries, chosen = queries.tails(WINDOW), np.full((len(queries), supports), -1, np.int64)
        arrays = *self._index, self.windows.offsets, self.windows.items, queries.offsets, queries.items
        in_parallel(
            lambda first, step: _select(*arrays, eta * supports, float(decay), chosen, first, step), len(chosen)
        )
        return chosen

    def items_of(self, chosen: np.ndarray) -> np.ndarray:
        """(queries, supports, WINDOW): the items of the chosen windows, padded with -1."""
        items = np.full((*chosen.shape, WINDOW), -1, np.int64)
        items[chosen >= 0] = self.windows.take(chosen[chosen >= 0]).padded(WINDOW)
        return items


@allocating_kernel
def _select(
    index_offsets: np.ndarray,
    index: np.ndarray,
    window_offsets: np.ndarray,
    window_items: np.ndarray,
    query_offsets: np.ndarray,
    query_items: np.ndarray,
    pool_size: int,
    decay: float,
    chosen: np.ndarray,
    first: int,
    step: int,
) -> None:
    pool, similarity = np.empty(pool_size, np.int64), np.empty(pool_size)
    for query in range(first, len(chosen), step):
        recent_first = query_items[query_offsets[query] : query_offsets[query + 1]][::-1]
        size, pooled = 0, {np.int32(-1)}
        for item in recent_first:
            for window in index[index_offsets[item] : index_offsets[item + 1]]:
                if size == pool_size:
                    break
                if window not in pooled:
                    pooled.add(window)
                    pool[size] = window
                    size += 1
        similarity[:] = 0
        for age, item in enumerate(recent_first):
            if (recent_first[:age] == item).any():  # an item counts once, at its latest place
                continue
            for n in range(size):
                for position in range(window_offsets[pool[n]], window_offsets[pool[n] + 1] - 1):
                    if window_items[position] == item:
                        similarity[n] += decay ** -float(age)
                        break
        for place, n in enumerate(np.argsort(-similarity[:size], kind="mergesort")[: chosen.shape[1]]):
            chosen[query, place] = pool[n]
