"""Direct links between the most chosen items: co-occurrence with what the other items explain taken out.

This is the closed form of Steck's EASE (2019). It is dense, so it covers a core of bounded size.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from recpfn.kernels import kernel, u8
from recpfn.lanes import aligned_zeros, padded_width

CORE = 2048
FEWEST_USERS = 10
LINK_SCALE = np.float32(1 / 32767)  # turns the integers back. A link past ±1 is cut there


class Core(NamedTuple):
    places: np.ndarray  # (items,): an item's row in `links`, or -1
    links: np.ndarray  # (core, core and padding), int16: how much having the row's item speaks for the column's


def link_core(chosen: sp.csr_array) -> Core:
    """`chosen` is (users, items), with a one where the user has the item."""
    users = chosen.sum(0)
    members = np.argsort(-users, kind="stable")[: min(CORE, int((users >= FEWEST_USERS).sum()))]
    places, size = np.full(len(users), -1, np.int32), len(members)
    places[members] = np.arange(size)
    links = aligned_zeros((size, padded_width(size)), np.int16)
    if size:
        by_user = chosen[:, members].sorted_indices()
        by_item = by_user.tocsc()
        shared = _count_shared_users(*(x.astype(np.int32) for m in (by_item, by_user) for x in (m.indptr, m.indices)))
        shared[np.diag_indices_from(shared)] += 100 + 0.6 * users[members].mean()
        # The lower triangle of this array is the upper one of its transpose, which LAPACK takes without a copy.
        lower = lapack.spotri(lapack.spotrf(shared.T, overwrite_a=True)[0], overwrite_c=True)[0].T
        _write_links(lower, links)
    return Core(places, links)


@kernel
def _count_shared_users(
    item_offsets: np.ndarray, users: np.ndarray, user_offsets: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """The lower triangle."""
    size = len(item_offsets) - 1
    shared, ends = np.zeros((size, size), np.float32), user_offsets[:-1].copy()
    for item, row in enumerate(shared):
        for user in users[item_offsets[item] : item_offsets[item + 1]]:
            ends[user] += 1
            for n in range(u8(user_offsets[user]), u8(ends[user])):
                row[u8(items[n])] += 1
    return shared


@kernel
def _write_links(precision: np.ndarray, links: np.ndarray) -> None:
    """From the lower triangle, in tiles that fit the cache."""
    scales = -1 / (LINK_SCALE * np.diag(precision))
    for start in range(0, len(links), 32):
        for row in range(start, len(links)):
            for column in range(start, min(start + 32, row)):
                links[row, column] = np.rint(min(max(precision[row, column] * scales[column], -32767), 32767))
                links[column, row] = np.rint(min(max(precision[row, column] * scales[row], -32767), 32767))
