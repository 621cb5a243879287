"""Profiles: a dense unit vector for each item, and a history's views as sums of them.

They are held in 16-bit integers, which halves what a query reads.
"""

import numpy as np
import scipy.sparse as sp

from recpfn._native.kernels import f32, greater, helper, inline, lesser, row_or_blank
from recpfn._native.simd import SIMD, add_row, aligned_zeros, clear, dot, load, multiply_add, prefetch, spread, store
from recpfn._native.threads import blocks_of
from recpfn.dataset.sequences import Sequences
from recpfn.signals.cooccurrence.table import EARLIER, LATER, NEXT, Pairs
from recpfn.signals.core.chosen import as_sparse
from recpfn.signals.core.query import LAST, RECENT, SECOND, VIEWED, VIEWS, Query
from recpfn.text.vectors import unit

SCALE = np.float32(1 / 32767)  # turns the integers back
NEIGHBOURS = 48  # that are kept for each item
RELATED = 1e-3  # the least product of neighbours. In a tiny catalogue many are zero, which only rounding would order
NEGLIGIBLE = 0.01  # as a weight in a view
OLDER = 3  # items before the last two that are compared one by one
NEXT_FLOW = 1.5  # the weight in a flow of a partner that came next, against one that came later
EARLIER_FLOW = 0.5  # and of one that came earlier


def as_profiles(vectors: np.ndarray, floor: float) -> np.ndarray:
    """Return the vectors as profiles, with a blank last row. Rows that are shorter than `floor` stay short."""
    profiles = aligned_zeros((len(vectors) + 1, vectors.shape[1]), np.int16)
    for rows in blocks_of(len(vectors), 4096):
        profiles[rows] = np.rint(unit(vectors[rows], floor) / SCALE)
    return profiles


def flow_matrix(pairs: Pairs) -> sp.csr_array:
    """Return an (items, items) matrix of how strongly the row's item leads to the column's."""
    counts = pairs.counts
    values = np.sqrt(NEXT_FLOW * counts[:, NEXT] + counts[:, LATER] + EARLIER_FLOW * counts[:, EARLIER])
    return as_sparse(Sequences(pairs.offsets, pairs.others, weights=values), len(pairs.dropped))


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


@inline
def closest_of_last_five(by_view: tuple[float, ...], by_probe: tuple[float, ...]) -> float:
    """Return a candidate's largest product with any one of the last five items.

    Two of those are views. The others are the last three of five probes, which `copy_older` wrote.
    """
    by_older = greater(greater(by_probe[2], by_probe[3]), by_probe[4])
    return greater(greater(by_view[LAST], by_view[SECOND]), by_older)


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
