"""The candidate's present demand and latest pairings, over windows that the log decides, and its age in hours."""

import numpy as np

from recpfn._native.kernels import f32, row_or_blank
from recpfn._native.simd import quick_log
from recpfn.features.group import FeatureGroup, Features
from recpfn.retrieval.lately import LATELY, LateTables
from recpfn.retrieval.query import Query
from recpfn.tables.lately import LATE_PAIRS, RISING, has_lately
from recpfn.tables.timeline import TIMELINE


class Inputs(LateTables):
    lately_tallies: np.ndarray


def describe(query: Query, tables: Inputs, out: Features) -> None:
    timeline = tables.timeline
    sales = tables.late_pairs.sales
    if query.tick < len(timeline.items):
        return
    summary = out.query[0]
    summary.is_latest = 1
    summary.last_late_sales = quick_log(1 + row_or_blank(sales, query.history[-1])) / 3
    summary.has_times = query.times[-1] > 0
    for n, item in enumerate(query.candidates):
        row = out.candidates[n]
        tally = tables.lately_tallies[query.slots[item]]
        row.demand = f32(3) * row_or_blank(tables.rising.shares, item)
        row.late_sales = row_or_blank(sales, item)
        row.late_near = tally.near
        row.late_next = tally.next
        first = timeline.item_offsets[item]
        n_events = timeline.item_offsets[item + 1] - first
        if n_events:  # it counts as having arrived after a tenth of its events, which a stray early one does not move
            arrival = timeline.sorted_times[timeline.position_ticks[first + n_events // 10]]
            row.hours_old = quick_log(1 + (timeline.sorted_times[-1] - arrival) / 3600) / f32(4)
            row.is_news = arrival > query.times[-1] and query.times[-1] > 0


GROUP = FeatureGroup(
    "lately",
    describe,
    counts={"demand": 1, "late_sales": 1, "late_near": 1, "late_next": 1},
    levels={"hours_old": 1, "is_news": 1},  # it is news if it came after the history's last event
    of_query=["is_latest", "has_times", "last_late_sales"],
    tables=[TIMELINE, LATE_PAIRS, RISING],
    retrievers=[LATELY],
    applies=has_lately,
)
