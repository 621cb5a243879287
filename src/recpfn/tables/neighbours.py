"""Nearest neighbours by inner product: exact in a small catalogue, and from Faiss's inverted file in a large one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from recpfn.kernels import kernel
from recpfn.threads import blocks_of, each_in_parallel

EXACT_UP_TO = 25_000
PROBES = 12  # clusters searched, of twice the root of the catalogue's size

Search = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]  # the products and the rows, largest first


def nearest(
    queries: np.ndarray, targets: np.ndarray, count: int, least: float = -1e30, numbers: np.ndarray | None = None
) -> np.ndarray:
    """(items + 1, count): for each row of `queries` the nearest other items, nearest first, then -1.

    The last row is blank, for items that come later. `numbers` are the items of `targets`, if not all are there.
    A neighbour's product is at least `least`. Zero rows have no neighbours and are no one's neighbour.
    """
    found = np.full((len(queries) + 1, count), -1, np.int32)
    asking, answering = np.flatnonzero(queries.any(1)), np.flatnonzero(targets.any(1))
    if not len(asking) or not len(answering):
        return found
    items = answering if numbers is None else numbers[answering]
    exact = len(answering) <= EXACT_UP_TO
    search = (_exact_search if exact else _clustered_search)(targets, answering)

    def find(block: slice) -> None:
        rows = asking[block]
        products, places = search(queries[rows].astype(np.float32), count + 1)
        others = np.where((products >= least) & (places >= 0), items[places], -1)
        own_last = np.argsort(others == rows[:, None], axis=1, kind="stable")
        found[rows] = np.take_along_axis(others, own_last[:, :count], 1)

    each_in_parallel(find, blocks_of(len(asking), 256 if exact else 2048))
    return found


def _exact_search(targets: np.ndarray, rows: np.ndarray) -> Search:
    columns = targets[rows].T.astype(np.float32)
    return lambda queries, count: _best(queries @ columns, count)


def _clustered_search(targets: np.ndarray, rows: np.ndarray) -> Search:
    """Faiss works on one thread at a time, of ours, so that their number cannot change what it finds."""
    import faiss

    faiss.omp_set_num_threads(1)
    clusters = int(2 * len(rows) ** 0.5)
    # Its quantised indexes are quicker, but cost up to 2% of HR@10.
    index: Any = faiss.index_factory(targets.shape[1], f"IVF{clusters},Flat", faiss.METRIC_INNER_PRODUCT)
    index.nprobe, index.cp.niter, index.cp.min_points_per_centroid = PROBES, 4, 1
    index.train(targets[rows[:: max(1, len(rows) // (40 * clusters))]])
    for block in blocks_of(len(rows), 1 << 16):
        index.add(targets[rows[block]])
    # Equal vectors crowd into one cluster. The search stops short there, and so stays linear.
    index.max_codes = 3 * PROBES * len(rows) // clusters

    def search(queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        faiss.omp_set_num_threads(1)  # the setting is each thread's own
        return index.search(queries, count)

    return search


@kernel
def _best(products: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    values, places = np.full((len(products), count), np.float32(-1e30)), np.full((len(products), count), -1)
    tops = np.empty(count, np.float32)
    for n, row in enumerate(products):
        tops[:] = -1e30
        for start in range(0, len(row) - count + 1, count):
            np.maximum(tops, row[start : start + count], tops)
        least = tops.min()  # at least `count` products reach this, and few others do
        for place, product in enumerate(row):
            if product >= least and product > values[n, -1]:
                at = count - 1
                while at > 0 and values[n, at - 1] < product:
                    values[n, at], places[n, at] = values[n, at - 1], places[n, at - 1]
                    at -= 1
                values[n, at], places[n, at] = product, place
    return values, places
