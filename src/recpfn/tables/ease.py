"""Direct links between the most chosen items: co-occurrence with what the other items explain taken out.

This is the closed form of Steck's EASE (2019). It is dense, so it covers a core of bounded size.
"""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from recpfn._native.kernels import f4, greater, kernel, lesser, u8
from recpfn._native.simd import aligned_zeros, padded_width
from recpfn._native.structs import Struct

CORE = 2048  # items. The inverse takes a quarter of a second, and grows with the cube
FEWEST_USERS = 10
LARGEST = 32767  # of the 16-bit integers that hold the links. A link past ±1 is cut there
LINK_SCALE = np.float32(1 / LARGEST)
TILE = 32  # columns that are written together, so that their rows stay in cache


def link_core(chosen: sp.csr_array) -> Struct:
    """`places` is each item's row in `links`, or -1. A link is how much the row's item speaks for the column's."""
    users = chosen.sum(0)
    members = np.argsort(-users, kind="stable")[: min(CORE, int((users >= FEWEST_USERS).sum()))]
    places, size = np.full(len(users) + 1, -1, np.int32), len(members)
    places[members] = np.arange(size)
    links = aligned_zeros((size, padded_width(size)), np.int16)
    if size:
        by_user, shared = chosen[:, members].sorted_indices(), np.zeros((size, size), np.float32)
        by_item = by_user.tocsc()
        arrays = (x.astype(np.int32) for m in (by_item, by_user) for x in (m.indptr, m.indices))
        _count_shared_users(*arrays, by_user.indptr.astype(np.int32), shared)
        shared[np.diag_indices_from(shared)] += 100 + 0.6 * users[members].mean()
        # The lower triangle of this array is the upper one of its transpose, which LAPACK takes without a copy.
        lower = lapack.spotri(lapack.spotrf(shared.T, overwrite_a=True)[0], overwrite_c=True)[0].T
        _write_links(lower, -LARGEST / np.diag(lower), links)
    return Struct(places=places, links=links)


@kernel
def _count_shared_users(
    item_offsets: np.ndarray,
    users: np.ndarray,
    user_offsets: np.ndarray,
    items: np.ndarray,
    ends: np.ndarray,
    shared: np.ndarray,
) -> None:
    """The lower triangle."""
    for item in range(len(shared)):
        row = shared[item]
        for at in range(item_offsets[item], item_offsets[item + 1]):
            user = users[at]
            ends[user] += 1
            for n in range(user_offsets[user], ends[user]):
                row[u8(items[u8(n)])] += f4(1)


@kernel
def _write_links(precision: np.ndarray, scales: np.ndarray, links: np.ndarray) -> None:
    """From the lower triangle."""
    for start in range(0, len(links), TILE):
        for row in range(start, len(links)):
            for column in range(start, lesser(start + TILE, row)):
                value = precision[row, column]
                links[row, column] = np.rint(lesser(greater(value * scales[column], f4(-LARGEST)), f4(LARGEST)))
                links[column, row] = np.rint(lesser(greater(value * scales[row], f4(-LARGEST)), f4(LARGEST)))
