"""The candidate's place in this same history, and how readily people choose it again."""

from recpfn._native.kernels import f4, greater, row_or_blank
from recpfn._native.simd import quick_log
from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup
from recpfn.retrieval.history import OWN_ITEMS
from recpfn.retrieval.query import is_latest
from recpfn.tables.habits import HABITS
from recpfn.tables.timeline import closeness


def describe(query: Struct, tables: Struct, out: Struct) -> None:
    history, habits, summary = query.history, tables.habits.items, out.query[0]
    length, distinct = len(history), 0
    for age in range(length):
        distinct += is_latest(query, age)
    summary.length, summary.own_repeat_rate = quick_log(length) / 2, 2 * (length - distinct) / (length + 1)
    summary.last_again_rate = 4 * row_or_blank(habits, history[-1]).again_rate
    for n, item in enumerate(query.candidates):
        tally, row = tables.history_tallies[query.slots[item]], out.candidates[n]
        row.times_seen, row.lately_seen = tally.times_seen, tally.lately_seen
        row.own_next, row.own_near = tally.own_next, tally.own_near
        if query.freshness[item] > 0:
            row.seen, row.recency, row.is_last = 1, query.freshness[item], item == history[-1]
            row.is_second, row.in_session = length > 1 and item == history[-2], closeness(tally.time_since)
            row.time_unseen = quick_log(1 + greater(tally.time_since + query.wait, 0.0)) / f4(10)
            own = row_or_blank(habits, item)
            row.repeat_rate, row.again_rate = f4(3) * own.repeat_rate, f4(4) * own.again_rate


GROUP = FeatureGroup(
    "repeats",
    describe,
    counts=dict.fromkeys(["times_seen", "lately_seen", "own_next", "own_near"], 1),
    levels=dict.fromkeys(
        ["seen", "is_last", "is_second", "recency", "in_session", "time_unseen", "repeat_rate", "again_rate"], 1
    ),
    of_query=["length", "own_repeat_rate", "last_again_rate"],
    tables=[HABITS],
    retrievers=[OWN_ITEMS],
)
