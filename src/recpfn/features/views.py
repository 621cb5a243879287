"""A history's views as vectors, for the groups that compare profiles.

A probe is a vector that candidates are compared with.
"""

import numpy as np

from recpfn._native.kernels import f32, greater, helper, inline, lesser, row_or_blank
from recpfn._native.simd import SIMD, add_row, clear, dot, load, multiply_add, prefetch, spread, store
from recpfn.retrieval.query import RECENT, VIEWED, VIEWS, Query
from recpfn.tables.profiles import SCALE

NEGLIGIBLE = 0.01  # as a weight in a view
OLDER = 3  # items before the last two that are compared one by one


@helper
def sum_views(query: Query, profiles: np.ndarray, views: np.ndarray) -> None:
    """Write each view's weighted sum of profiles, scaled to length 1, into the first VIEWS rows."""
    for view in range(VIEWS):
        row = views[view]
        clear(row)
        for age in range(lesser(len(query.history), VIEWED if view >= RECENT else 2)):
            if query.weights[age, view] > NEGLIGIBLE:
                add_row(row, query.weights[age, view] * SCALE, row_or_blank(profiles, query.history[-1 - age]))
        if view >= RECENT:
            normalise(row)


@helper
def normalise(row: np.ndarray) -> None:
    """Scale a vector to about length 1. One that is almost zero stays short."""
    scale = spread(f32(1) / (np.sqrt(dot(row, row)) + f32(0.01)))
    for at in range(0, len(row), SIMD):
        store(row, at, multiply_add(load(row, at), scale, spread(0)))


@helper
def copy_older(query: Query, profiles: np.ndarray, probes: np.ndarray) -> None:
    """Write the profiles of the third to the fifth last item into the probes. A short history repeats its first."""
    for n in range(OLDER):
        clear(probes[n])
        add_row(probes[n], SCALE, row_or_blank(profiles, query.history[greater(len(query.history) - 3 - n, 0)]))


@helper
def copy_axes(probe: np.ndarray, vector: np.ndarray, width: int) -> None:
    """Write the vector's first `width` numbers into the probe, and zeros after them."""
    for at in range(0, len(probe), SIMD):
        store(probe, at, load(vector, at) if at < width else spread(0))


@inline
def prefetch_profile(profiles: np.ndarray, items: np.ndarray, n: int) -> None:
    """Fetch the profile that will be needed three turns after that of items[n]."""
    soon = row_or_blank(profiles, items[lesser(n + 3, len(items) - 1)])
    for at in range(0, len(soon), 2 * SIMD):
        prefetch(soon, at)
