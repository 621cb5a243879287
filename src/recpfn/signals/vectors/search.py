"""The largest inner products of many queries with many targets.

Every item is a query here, so the inverted file multiplies each cell by all the queries that probe it in one matrix
product. An index that is made for lone queries scans the cell again for each, which is bound by memory.
"""

from typing import NamedTuple, Self

import numpy as np

from recpfn._native.kernels import f32, greater, inline, kernel, lesser, span
from recpfn._native.threads import blocks_of
from recpfn.dataset.sequences import offsets_of
from recpfn.text.vectors import unit

LOWEST = -1e30
CELL_SIZE = 256  # the mean, unless that would need more than MOST_CELLS
MOST_CELLS = 2048
SAMPLED_A_CELL = 40  # targets that k-means is fitted to
ITERATIONS = 4  # of k-means
ROWS_AT_ONCE = 1024  # of a matrix product, so that its result stays in cache


class Best(NamedTuple):
    """Each query's largest products so far, largest first, and the targets that have them, or -1."""

    products: np.ndarray
    places: np.ndarray

    @classmethod
    def blank(cls, n_queries: int, count: int) -> Self:
        return cls(np.full((n_queries, count), f32(LOWEST)), np.full((n_queries, count), -1))

    def merge(self, rows: np.ndarray, places: np.ndarray, products: np.ndarray) -> None:
        """Take in the (rows, places) products of some queries with some targets."""
        _merge_largest(products, rows, places, np.empty(self.places.shape[1], np.float32), self.products, self.places)


class ExactSearch:
    """Compares each query with all of `targets[places]`."""

    block_size = 256  # queries

    def __init__(self, targets: np.ndarray, places: np.ndarray) -> None:
        self._places = places
        self._columns = targets[places].T.astype(np.float32)

    def search(self, queries: np.ndarray, count: int) -> Best:
        best = Best.blank(len(queries), count)
        best.merge(np.arange(len(queries)), self._places, queries @ self._columns)
        return best


class InvertedFile:
    """Cuts `targets[places]` into cells by k-means. A query probes its nearest cells, of about `searched` targets."""

    block_size = 8192

    def __init__(self, targets: np.ndarray, places: np.ndarray, searched: int) -> None:
        self._targets = targets
        n_clusters = min(-(-len(places) // CELL_SIZE), MOST_CELLS)
        mean_size = -(-len(places) // n_clusters)
        sample = targets[places[:: max(mean_size // SAMPLED_A_CELL, 1)]].astype(np.float32)
        centroids = _fit_centroids(sample, n_clusters)
        blocks = blocks_of(len(places), ROWS_AT_ONCE)
        clusters = np.concatenate([(targets[places[block]] @ centroids.T).argmax(1) for block in blocks])
        # Equal vectors crowd into one cluster. It is cut into several cells, so that no probe is costly.
        members = _group(places, clusters, n_clusters)
        self._cells = [cluster[part] for cluster in members for part in blocks_of(len(cluster), 4 * mean_size)]
        means = np.array([targets[cell].mean(0) for cell in self._cells], np.float32)
        self._coarse = ExactSearch(unit(means), np.arange(len(means)))
        self._n_probes = min(-(-searched // mean_size), len(self._cells))

    def search(self, queries: np.ndarray, count: int) -> Best:
        blocks = blocks_of(len(queries), ROWS_AT_ONCE)
        probes = np.concatenate([self._coarse.search(queries[block], self._n_probes).places for block in blocks])
        askers = np.repeat(np.arange(len(queries)), self._n_probes)
        best = Best.blank(len(queries), count)
        for cell, rows in zip(self._cells, _group(askers, probes.ravel(), len(self._cells)), strict=True):
            columns = self._targets[cell].T.astype(np.float32, copy=False)
            for block in blocks_of(len(rows), ROWS_AT_ONCE):
                best.merge(rows[block], cell, queries[rows[block]] @ columns)
        return best


def _fit_centroids(sample: np.ndarray, count: int) -> np.ndarray:
    """Return the centroids of spherical k-means."""
    centroids = unit(sample[np.random.default_rng(0).permutation(len(sample))[:count]])
    for _ in range(ITERATIONS):
        blocks = blocks_of(len(sample), ROWS_AT_ONCE)
        clusters = np.concatenate([(sample[block] @ centroids.T).argmax(1) for block in blocks])
        centroids = unit(np.array([members.sum(0) for members in _group(sample, clusters, count)]))
    return centroids


def _group(values: np.ndarray, groups: np.ndarray, n_groups: int) -> list[np.ndarray]:
    """Return the values of each group, in their given order."""
    order = np.argsort(groups.astype(np.int16), kind="stable")  # for 16 bits, this is a radix sort
    return np.split(values[order], offsets_of(np.bincount(groups, minlength=n_groups))[1:-1])


@kernel
def _merge_largest(
    products: np.ndarray,
    rows: np.ndarray,
    places: np.ndarray,
    scratch: np.ndarray,
    best_products: np.ndarray,
    best_places: np.ndarray,
) -> None:
    last = len(scratch) - 1
    for n in range(len(products)):
        offered = products[n]
        kept = best_products[rows[n]]
        kept_places = best_places[rows[n]]
        least = greater(_threshold(offered, scratch), kept[last])
        for column in range(len(offered)):
            if offered[column] >= least and offered[column] > kept[last]:
                at = last
                while at > 0 and kept[at - 1] < offered[column]:
                    kept[at] = kept[at - 1]
                    kept_places[at] = kept_places[at - 1]
                    at -= 1
                kept[at] = offered[column]
                kept_places[at] = places[column]


@inline
def _threshold(row: np.ndarray, maxima: np.ndarray) -> float:
    """Return a value that at least len(maxima) of the row reach, and few others: the least stride's maximum."""
    count = len(maxima)
    for at in range(count):
        maxima[at] = LOWEST
    for start in range(0, len(row) - count + 1, count):
        part = span(row, start, start + count)
        for at in range(count):
            maxima[at] = greater(maxima[at], part[at])
    least = f32(-LOWEST)
    for maximum in maxima:
        least = lesser(least, maximum)
    return least
