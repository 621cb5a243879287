"""Where each item tends to stand in a history."""

import numpy as np

from recpfn._native.kernels import kernel
from recpfn._native.simd import quick_log
from recpfn._native.structs import Struct
from recpfn.tables.table import Table, Tables

NAMES = (
    "repeat_rate",  # of its events, the share by users who had it before
    "again_rate",  # and the share in which it directly follows itself
    "closing_rate",  # and the share that end a history
    "depth",  # the mean log position at which it stands
)
PRIOR_EVENTS = 3  # each is shrunk towards the whole log's mean, which is all that a rare item can go by


def _build(tables: Tables) -> Struct:
    """The last row is the mean item's."""
    log, n_items = tables.log, tables.n_items
    sums, events = np.zeros((n_items, len(NAMES))), np.bincount(log.items, minlength=n_items)[:, None]
    _sum(Struct(offsets=log.offsets, items=log.items), np.full(n_items, -1, np.int32), sums)
    rates = ((sums + PRIOR_EVENTS * sums.sum(0) / max(len(log.items), 1)) / (events + PRIOR_EVENTS)).astype(np.float32)
    return Struct(items=np.vstack([rates, rates.mean(0)]).view([(name, "f4") for name in NAMES])[:, 0])


HABITS = Table("habits", _build)


@kernel
def _sum(log: Struct, latest: np.ndarray, sums: np.ndarray) -> None:
    offsets, items = log.offsets, log.items
    for n in range(len(offsets) - 1):
        for event in range(offsets[n], offsets[n + 1]):
            item, place = items[event], event - offsets[n]
            sums[item, 0] += latest[item] == n
            sums[item, 1] += place > 0 and item == items[event - 1]
            sums[item, 2] += event == offsets[n + 1] - 1
            sums[item, 3] += quick_log(1 + place)
            latest[item] = n
