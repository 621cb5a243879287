"""Dense vectors for each item, of length 1 and held in 16-bit integers, which halves the memory that a query reads."""

import numpy as np
import scipy.sparse as sp

from recpfn._native.simd import aligned_zeros
from recpfn._native.structs import Struct
from recpfn._native.threads import blocks_of
from recpfn.data.vectors import unit
from recpfn.tables.pairs import EARLIER, LATER, NEXT

SCALE = np.float32(1 / 32767)  # turns the integers back
NEIGHBOURS = 48  # kept for each item
RELATED = 1e-3  # in a tiny catalogue many products are zero, and only rounding would order those


def as_profiles(vectors: np.ndarray, floor: float) -> np.ndarray:
    """With a blank last row. Rows shorter than `floor` stay short."""
    profiles = aligned_zeros((len(vectors) + 1, vectors.shape[1]), np.int16)
    for rows in blocks_of(len(vectors), 4096):
        profiles[rows] = np.rint(unit(vectors[rows], floor) / SCALE)
    return profiles


def flow_matrix(pairs: Struct) -> sp.csr_array:
    """(items, items): how strongly the row's item leads to the column's."""
    counts, n_items = pairs.counts, len(pairs.dropped)
    values = np.sqrt(1.5 * counts[:, NEXT] + counts[:, LATER] + 0.5 * counts[:, EARLIER])
    return sp.csr_array((values, pairs.others, pairs.offsets.astype(np.int32)), shape=(n_items, n_items))
