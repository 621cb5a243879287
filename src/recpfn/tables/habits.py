"""Where each item tends to stand in a history."""

import numpy as np

from recpfn._native.kernels import kernel, span
from recpfn._native.simd import quick_log
from recpfn._native.structs import Struct
from recpfn.dataset.sequences import Sequences
from recpfn.tables.table import Table, Tables

NAMES = (
    "repeat_rate",  # the share of its events that are by users who had it before
    "again_rate",  # the share in which it directly follows itself
    "closing_rate",  # the share that end a history
    "depth",  # the mean logarithm of the position at which it stands
)
REPEATS, AGAIN, CLOSINGS, DEPTH = range(len(NAMES))
PRIOR_EVENTS = 3  # each rate is shrunk towards the whole log's, which is all that a rare item can go by


class ItemHabits(Struct):
    items: np.ndarray  # a record of NAMES for each item. The last is the mean item's


def _build(tables: Tables) -> ItemHabits:
    sums = tables.total(_sums_of, tables.n_items)
    n_events = tables.total(Sequences.event_counts, tables.n_items)
    prior = PRIOR_EVENTS * sums.sum(0) / max(len(tables.log.items), 1)
    rates = ((sums + prior) / (n_events[:, None] + PRIOR_EVENTS)).astype(np.float32)
    return ItemHabits(items=np.vstack([rates, rates.mean(0)]).view([(name, "f4") for name in NAMES])[:, 0])


HABITS = Table("habits", _build)


def _sums_of(log: Sequences, n_items: int) -> np.ndarray:
    sums = np.zeros((n_items, len(NAMES)))
    _add_up(log.offsets, log.items, np.full(n_items, -1, np.int32), sums)
    return sums


@kernel
def _add_up(offsets: np.ndarray, items: np.ndarray, last_holder: np.ndarray, sums: np.ndarray) -> None:
    for n in range(len(offsets) - 1):
        history = span(items, offsets[n], offsets[n + 1])
        for place, item in enumerate(history):
            if last_holder[item] == n:
                sums[item, REPEATS] += 1
            if place > 0 and item == history[place - 1]:
                sums[item, AGAIN] += 1
            sums[item, DEPTH] += quick_log(1 + place)
            last_holder[item] = n
        if len(history):
            sums[history[-1], CLOSINGS] += 1
