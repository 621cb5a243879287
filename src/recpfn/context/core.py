"""Direct links between the most chosen items: co-occurrence with what the other items explain taken out.

This is the closed form of Steck's EASE (2019). It is dense, so it covers a core of bounded size.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from numba import njit

from recpfn.threads import in_parallel

CORE = 2048
FEWEST_USERS = 10


class Core(NamedTuple):
    places: np.ndarray  # (items,): an item's row in `links`, or -1
    links: np.ndarray  # (core, core): how much having the row's item speaks for the column's


def link_core(chosen: sp.csr_array) -> Core:
    """`chosen` is (users, items), with a one where the user has the item."""
    users = np.bincount(chosen.indices, minlength=chosen.shape[1])
    members = np.argsort(-users, kind="stable")[: min(CORE, int((users >= FEWEST_USERS).sum()))]
    places = np.full(len(users), -1, np.int32)
    places[members] = np.arange(len(members))
    shared = np.zeros((len(members), len(members)), np.float32)
    if not len(members):
        return Core(places, shared)
    by_user = chosen[:, members]
    by_item = by_user.tocsc()
    arrays = [part.astype(np.int64) for m in (by_item, by_user) for part in (m.indptr, m.indices)] + [shared]
    in_parallel(partial(_count_shared_users, *arrays), len(members), 64)
    shared[np.diag_indices_from(shared)] += 100 + 0.6 * users[members].mean()
    precision = torch.cholesky_inverse(torch.linalg.cholesky(torch.from_numpy(shared)))
    return Core(places, (precision / -precision.diagonal()).fill_diagonal_(0).contiguous().numpy())


@njit(cache=True, nogil=True)
def _count_shared_users(
    item_offsets: np.ndarray,
    users: np.ndarray,
    user_offsets: np.ndarray,
    items: np.ndarray,
    shared: np.ndarray,
    first: int,
    step: int,
) -> None:
    for item in range(first, len(shared), step):
        row = shared[item]
        for user in users[item_offsets[item] : item_offsets[item + 1]]:
            for n in range(np.uint64(user_offsets[user]), np.uint64(user_offsets[user + 1])):
                row[np.uint64(items[n])] += 1
