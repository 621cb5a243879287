"""The candidate's present demand and latest pairings, over windows that the log decides; and its age in hours."""

from recpfn._native.kernels import f4, row_or_blank
from recpfn._native.simd import quick_log
from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup
from recpfn.retrieval.lately import LATE_PAIRS, LATELY, RISING, has_lately
from recpfn.tables.timeline import TIMELINE


def describe(query: Struct, tables: Struct, out: Struct) -> None:
    timeline, sales = tables.timeline, tables.late_pairs.sales
    if query.tick < len(timeline.items):
        return
    out.query[0].is_latest, out.query[0].last_late_sales = 1, quick_log(1 + row_or_blank(sales, query.history[-1])) / 3
    out.query[0].has_times = query.times[-1] > 0
    for n, item in enumerate(query.candidates):
        row, tally = out.candidates[n], tables.lately_tallies[query.slots[item]]
        row.demand, row.late_sales = f4(3) * row_or_blank(tables.rising.shares, item), row_or_blank(sales, item)
        row.late_near, row.late_next = tally.near, tally.next
        low, high = timeline.item_offsets[item], timeline.item_offsets[item + 1]
        if low < high:  # from its tenth of events, which a stray early one does not move
            arrival = timeline.sorted_times[timeline.position_ticks[low + (high - low) // 10]]
            row.hours_old = quick_log(1 + (timeline.sorted_times[-1] - arrival) / 3600) / f4(4)
            row.is_news = arrival > query.times[-1] and query.times[-1] > 0


GROUP = FeatureGroup(
    "lately",
    describe,
    counts={"demand": 1, "late_sales": 1, "late_near": 1, "late_next": 1},
    levels={"hours_old": 1, "is_news": 1},  # it came after the history's last event
    of_query=["is_latest", "has_times", "last_late_sales"],
    tables=[TIMELINE, LATE_PAIRS, RISING],
    retrievers=[LATELY],
    applies=has_lately,
)
