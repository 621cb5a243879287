"""The candidate's place in this same history, and how readily people choose it again."""

import numpy as np

from recpfn._native.kernels import f32, greater, row_or_blank
from recpfn._native.simd import quick_log
from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup, Features
from recpfn.retrieval.history import HISTORY_ITEMS
from recpfn.retrieval.query import Query, is_latest
from recpfn.tables.habits import HABITS, ItemHabits
from recpfn.tables.timeline import closeness


class Inputs(Struct):
    habits: ItemHabits
    history_tallies: np.ndarray


def describe(query: Query, tables: Inputs, out: Features) -> None:
    history = query.history
    length = len(history)
    n_distinct = 0
    for age in range(length):
        n_distinct += 1 if is_latest(query, age) else 0
    summary = out.query[0]
    summary.length = quick_log(length) / 2
    summary.own_repeat_rate = 2 * (length - n_distinct) / (length + 1)
    summary.last_again_rate = 4 * row_or_blank(tables.habits.items, history[-1]).again_rate
    for n, item in enumerate(query.candidates):
        row = out.candidates[n]
        tally = tables.history_tallies[query.slots[item]]
        row.times_seen = tally.times_seen
        row.lately_seen = tally.lately_seen
        row.own_next = tally.own_next
        row.own_near = tally.own_near
        if query.freshness[item] > 0:
            row.seen = 1
            row.recency = query.freshness[item]
            row.is_last = item == history[-1]
            row.is_second = length > 1 and item == history[-2]
            row.in_session = closeness(tally.time_since)
            row.time_unseen = quick_log(1 + greater(tally.time_since + query.wait, 0.0)) / f32(10)
            habits = row_or_blank(tables.habits.items, item)
            row.repeat_rate = f32(3) * habits.repeat_rate
            row.again_rate = f32(4) * habits.again_rate


GROUP = FeatureGroup(
    "repeats",
    describe,
    counts=dict.fromkeys(["times_seen", "lately_seen", "own_next", "own_near"], 1),
    levels=dict.fromkeys(
        ["seen", "is_last", "is_second", "recency", "in_session", "time_unseen", "repeat_rate", "again_rate"], 1
    ),
    of_query=["length", "own_repeat_rate", "last_again_rate"],
    tables=[HABITS],
    retrievers=[HISTORY_ITEMS],
)
