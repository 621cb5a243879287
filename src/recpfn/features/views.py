"""A history's views as vectors, for the groups that compare profiles."""

import numpy as np

from recpfn._native.kernels import f4, greater, inline, lesser, row_or_blank, step
from recpfn._native.simd import SIMD, add_row, clear, dot, load, multiply_add, prefetch, spread, store
from recpfn._native.structs import Struct
from recpfn.retrieval.query import RECENT, VIEWED, VIEWS
from recpfn.tables.profiles import SCALE

NEGLIGIBLE = 0.01  # a weight in a view
OLDER = 3  # items before the last two that are compared one by one


@step
def sum_views(query: Struct, profiles: np.ndarray, views: np.ndarray) -> None:
    """Into the first VIEWS rows: each view's weighted sum of profiles, of length 1."""
    for view in range(VIEWS):
        row = views[view]
        clear(row)
        for age in range(lesser(len(query.history), VIEWED if view >= RECENT else 2)):
            if query.weights[age, view] > NEGLIGIBLE:
                add_row(row, query.weights[age, view] * SCALE, row_or_blank(profiles, query.history[-1 - age]))
        if view >= RECENT:
            normalise(row)


@step
def normalise(row: np.ndarray) -> None:
    scale = spread(f4(1) / (np.sqrt(dot(row, row)) + f4(0.01)))
    for at in range(0, len(row), SIMD):
        store(row, at, multiply_add(load(row, at), scale, spread(0)))


@step
def place_older(query: Struct, profiles: np.ndarray, probes: np.ndarray, first: int) -> None:
    """The profiles of the third to the fifth last item, or of the first where the history is shorter."""
    for k in range(OLDER):
        clear(probes[first + k])
        add_row(probes[first + k], SCALE, row_or_blank(profiles, query.history[greater(len(query.history) - 3 - k, 0)]))


@step
def place(probe: np.ndarray, vector: np.ndarray, width: int) -> None:
    """The vector's first `width` numbers, and then zeros."""
    for at in range(0, len(probe), SIMD):
        store(probe, at, load(vector, at) if at < width else spread(0))


@inline
def send_for(profiles: np.ndarray, items: np.ndarray, n: int) -> None:
    """The profile that is needed three turns after that of items[n]."""
    soon = row_or_blank(profiles, items[lesser(n + 3, len(items) - 1)])
    for at in range(0, len(soon), 2 * SIMD):
        prefetch(soon, at)
