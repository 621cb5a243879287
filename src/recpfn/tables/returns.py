"""How readily, and how soon, people come back to each item on a later visit."""

import numpy as np

from recpfn._native.kernels import kernel
from recpfn._native.simd import quick_log
from recpfn._native.structs import Struct
from recpfn.dataset.sequences import Sequences
from recpfn.dataset.visits import starts_visit
from recpfn.tables.table import Table, Tables

FEWEST_RETURNS = 20  # in a log in which they count as common
LEAST_SHARE = 0.005  # and their least share of its events
PRIOR_VISITS = 30  # that draw an item's rate towards the log's
PRIOR_RETURNS = 2  # and likewise its interval
# The sums for an item. A chance is a later visit by a user who has had it.
USERS, RETURNS, CHANCES, LOG_GAPS = range(4)


class Returns(Struct):
    items: np.ndarray  # for each item, a record of its users, its rate of returns a visit, and their mean log_gap
    is_common: int


def _build(tables: Tables) -> Returns:
    sums = tables.total(_sums_of, tables.n_items)
    whole = sums.sum(0) + 1e-9
    items = np.empty(len(sums), [("users", "f4"), ("rate", "f4"), ("log_gap", "f4")])
    items["users"] = sums[:, USERS]
    items["rate"] = (sums[:, RETURNS] + PRIOR_VISITS * whole[RETURNS] / whole[CHANCES]) / (
        sums[:, CHANCES] + PRIOR_VISITS
    )
    items["log_gap"] = (sums[:, LOG_GAPS] + PRIOR_RETURNS * whole[LOG_GAPS] / whole[RETURNS]) / (
        sums[:, RETURNS] + PRIOR_RETURNS
    )
    is_common = whole[RETURNS] >= max(FEWEST_RETURNS, LEAST_SHARE * len(tables.log.items))
    return Returns(items=items, is_common=int(is_common))


RETURNS_TO = Table("returns", _build)


def has_returns(tables: Tables) -> bool:
    return bool(tables[RETURNS_TO].is_common)


def _sums_of(log: Sequences, n_items: int) -> np.ndarray:
    sums = np.zeros((n_items + 1, 4))
    if log.times is not None or log.orders is not None:
        visits = starts_visit(log).cumsum(dtype=np.int32)
        _add_up(log.offsets, log.items, log.column("times"), visits, np.full(n_items, -1, np.int64), sums)
    return sums


@kernel
def _add_up(
    offsets: np.ndarray, items: np.ndarray, times: np.ndarray, visits: np.ndarray, latest: np.ndarray, sums: np.ndarray
) -> None:
    for n in range(len(offsets) - 1):
        for event in range(offsets[n], offsets[n + 1]):
            item = items[event]
            earlier = latest[item]
            latest[item] = event
            if earlier < offsets[n]:
                sums[item, USERS] += 1
                sums[item, CHANCES] += visits[offsets[n + 1] - 1] - visits[event]
            elif visits[earlier] < visits[event]:
                sums[item, RETURNS] += 1
                sums[item, LOG_GAPS] += quick_log(1 + times[event] - times[earlier])
