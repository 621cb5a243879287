"""What surrounded the last item elsewhere, weighted as the paper's selector weighs overlap, and by lateness."""

from recpfn._native.kernels import f4, greater, lesser, u8
from recpfn._native.simd import prefetch
from recpfn._native.structs import Struct
from recpfn.retrieval.query import row_of
from recpfn.retrieval.retriever import Retriever
from recpfn.tables.pairs import FADING
from recpfn.tables.timeline import TIMELINE, first_from, margins_of

VISITS, REACH = 160, 8  # other people's visits to the last item, and the steps compared around each


def retrieve(query: Struct, tables: Struct, out: Struct) -> None:
    timeline, last, tick, freshness = tables.timeline, query.history[-1], query.tick, query.freshness
    items, ticks, positions = timeline.items, timeline.ticks, timeline.positions
    low, high = timeline.item_offsets[last], timeline.item_offsets[last + 1]
    now = first_from(timeline.position_ticks, low, high, tick)
    start = greater(now - VISITS, low)
    end = lesser(start + VISITS, high)
    for visit in range(start, end):
        here = positions[visit]
        prefetch(items, here - REACH)
        prefetch(items, here + REACH)
        prefetch(ticks, here)
        prefetch(timeline.margins, here)
    freshness[last] = 0  # it is in every match
    for visit in range(start, end):
        here = positions[visit]
        before, after = margins_of(timeline, here)
        lead_up = rest = f4(0)
        for distance in range(1, REACH + 1):  # past the margin it reads the last item, which counts 0
            lead_up += freshness[u8(items[u8(here - distance * (distance <= before))])] * FADING[distance]
            rest += freshness[u8(items[u8(here + distance * (distance <= after))])] * FADING[distance]
        overlap, lead_up = (lead_up + rest) * (lead_up + rest), lead_up * lead_up
        lateness = f4(8) / f4(8 + now - visit) if visit < now else f4(0)
        if overlap == 0 and lateness == 0:
            continue
        for there in range(here - lesser(before, 4), here + lesser(after, 6) + 1):
            if there == here:
                continue
            tally, fading = out.tallies[row_of(query, items[u8(there)])], FADING[u8(abs(there - here))]
            lately, is_next = lateness * f4(ticks[u8(there)] < tick), f4(there == here + 1)
            tally.matched_next += f4(2) * is_next * lead_up
            tally.matched_later += f4(there > here + 1) * lead_up
            tally.matched_near += overlap * fading
            tally.lately_next += f4(3) * is_next * lately
            tally.lately_near += lately * fading
    freshness[last] = 1


MATCHES = Retriever(
    "matches",
    retrieve,
    {"matched_next": 0, "matched_later": 0, "matched_near": 0, "lately_next": 0, "lately_near": 0.3},
    [TIMELINE],
)
