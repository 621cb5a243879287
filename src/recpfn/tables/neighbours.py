"""Nearest neighbours by inner product: exact in a small catalogue, and from an inverted file in a large one."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from recpfn._native.kernels import f4, greater, kernel, lesser, span
from recpfn._native.threads import blocks_of, each_in_parallel, thread_count
from recpfn.tables import inverted_file

EXACT_UP_TO = 25_000
LOWEST = -1e30

Search = Callable[[slice], tuple[np.ndarray, np.ndarray]]  # for some queries: the products and the rows, largest first


def nearest(
    queries: np.ndarray, targets: np.ndarray, count: int, least: float = LOWEST, numbers: np.ndarray | None = None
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
    searching = _exact_search if len(answering) <= EXACT_UP_TO else _clustered_search

    def find(block: slice) -> None:
        rows, (products, places) = asking[block], search(block)
        others = np.where((products >= least) & (places >= 0), items[places], -1)
        own_last = np.argsort(others == rows[:, None], axis=1, kind="stable")
        found[rows] = np.take_along_axis(others, own_last[:, :count], 1)

    with searching(queries, asking, targets, answering, count + 1) as search:
        each_in_parallel(find, blocks_of(len(asking), 256))
    return found


@contextmanager
def _exact_search(
    queries: np.ndarray, asking: np.ndarray, targets: np.ndarray, answering: np.ndarray, count: int
) -> Iterator[Search]:
    columns = targets[answering].T.astype(np.float32)

    def search(block: slice) -> tuple[np.ndarray, np.ndarray]:
        products = queries[asking[block]].astype(np.float32) @ columns
        values, places = np.full((len(products), count), f4(LOWEST)), np.full((len(products), count), -1)
        _best(products, np.empty(count, np.float32), values, places)
        return values, places

    yield search


@contextmanager
def _clustered_search(
    queries: np.ndarray, asking: np.ndarray, targets: np.ndarray, answering: np.ndarray, count: int
) -> Iterator[Search]:
    with tempfile.TemporaryDirectory(prefix="recpfn-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        np.save(folder / "queries.npy", queries if len(asking) == len(queries) else queries[asking])
        np.save(folder / "targets.npy", targets if len(answering) == len(targets) else targets[answering])
        command = [sys.executable, "-P", inverted_file.__file__, name, str(count), str(thread_count())]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
        if (ended := subprocess.run(command, capture_output=True, text=True, env=environment)).returncode:
            raise OSError(f"The search for neighbours ended with the status {ended.returncode}: {ended.stderr[-500:]}")
        products, places = (np.load(folder / f"{part}.npy", mmap_mode="r") for part in ("products", "places"))
        yield lambda block: (products[block], places[block])


@kernel
def _best(products: np.ndarray, tops: np.ndarray, values: np.ndarray, places: np.ndarray) -> None:
    count = len(tops)
    for n in range(len(products)):
        row, least = products[n], f4(-LOWEST)
        for at in range(count):
            tops[at] = LOWEST
        for start in range(0, len(row) - count + 1, count):
            part = span(row, start, start + count)
            for at in range(count):
                tops[at] = greater(tops[at], part[at])
        for top in tops:
            least = lesser(least, top)  # at least `count` products reach this, and few others do
        for place in range(len(row)):
            if row[place] >= least and row[place] > values[n, -1]:
                at = count - 1
                while at > 0 and values[n, at - 1] < row[place]:
                    values[n, at], places[n, at] = values[n, at - 1], places[n, at - 1]
                    at -= 1
                values[n, at], places[n, at] = row[place], place
