"""Which sequences hold which items, as a sparse matrix."""

import numpy as np
import scipy.sparse as sp

from recpfn._native.kernels import kernel
from recpfn._native.structs import Struct
from recpfn.data.sequences import Sequences


def chosen_matrix(log: Sequences, n_items: int) -> sp.csr_array:
    """(sequences, items), with a one where the sequence holds the item and does not dislike it."""
    log = log if log.disliked is None else log.keep(~log.disliked)
    kept, ends = np.empty_like(log.items), np.zeros(len(log.offsets), np.int32)
    _distinct(Struct(offsets=log.offsets, items=log.items), np.full(n_items, -1, np.int32), kept, ends)
    return sp.csr_array((np.ones(ends[-1], np.float32), kept[: ends[-1]], ends), (len(log), n_items))


@kernel
def _distinct(log: Struct, latest: np.ndarray, kept: np.ndarray, ends: np.ndarray) -> None:
    size = 0
    for n in range(len(ends) - 1):
        for event in range(log.offsets[n], log.offsets[n + 1]):
            item = kept[size] = log.items[event]
            size += latest[item] != n
            latest[item] = n
        ends[n + 1] = size
