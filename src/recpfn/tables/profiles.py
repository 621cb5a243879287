"""Profiles: a dense unit vector for each item. They are held in 16-bit integers, which halves what a query reads."""

import numpy as np
import scipy.sparse as sp

from recpfn._native.simd import aligned_zeros
from recpfn._native.threads import blocks_of
from recpfn.dataset.sequences import Sequences
from recpfn.tables.chosen import as_sparse
from recpfn.tables.pairs import EARLIER, LATER, NEXT, Pairs
from recpfn.text.vectors import unit

SCALE = np.float32(1 / 32767)  # turns the integers back
NEIGHBOURS = 48  # that are kept for each item
RELATED = (
    1e-3  # the least product of neighbours. In a tiny catalogue many are zero, and only rounding would order those
)


def as_profiles(vectors: np.ndarray, floor: float) -> np.ndarray:
    """Return the vectors as profiles, with a blank last row. Rows that are shorter than `floor` stay short."""
    profiles = aligned_zeros((len(vectors) + 1, vectors.shape[1]), np.int16)
    for rows in blocks_of(len(vectors), 4096):
        profiles[rows] = np.rint(unit(vectors[rows], floor) / SCALE)
    return profiles


def flow_matrix(pairs: Pairs) -> sp.csr_array:
    """Return an (items, items) matrix of how strongly the row's item leads to the column's."""
    counts = pairs.counts
    values = np.sqrt(1.5 * counts[:, NEXT] + counts[:, LATER] + 0.5 * counts[:, EARLIER])
    return as_sparse(Sequences(pairs.offsets, pairs.others, weights=values), len(pairs.dropped))
