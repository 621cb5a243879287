"""What surrounded the last item in other histories, above all in those that reached it as this one did."""

import numpy as np

from recpfn._native.kernels import f32, greater, inline, lesser, select, span, unsigned
from recpfn._native.simd import prefetch
from recpfn._native.structs import Struct
from recpfn.signals.cooccurrence.table import FADING
from recpfn.signals.core.feature_group import FeatureGroup, Features
from recpfn.signals.core.query import Query, row_of
from recpfn.signals.core.retriever import Retriever, Tallies
from recpfn.signals.core.timeline import TIMELINE, Timeline, first_from, margins_of

OCCURRENCES = 160  # of the last item, the latest before the time of asking
REACH = 8  # steps that are compared around each
TALLIED_BEFORE = 4  # steps before each whose items are tallied
TALLIED_AFTER = 6
HALF_LATE = 8  # an occurrence with so many after it counts half as a late one


class TimelineTables(Struct):
    timeline: Timeline


def retrieve(query: Query, tables: TimelineTables, out: Tallies) -> None:
    timeline = tables.timeline
    last = query.history[-1]
    low = timeline.item_offsets[last]
    high = timeline.item_offsets[last + 1]
    now = first_from(timeline.position_ticks, low, high, query.tick)
    start = greater(now - OCCURRENCES, low)
    end = lesser(start + OCCURRENCES, high)
    for here in span(timeline.positions, start, end):
        prefetch(timeline.items, here - REACH)
        prefetch(timeline.items, here + REACH)
        prefetch(timeline.ticks, here)
        prefetch(timeline.margins[here], 0)
    query.freshness[last] = 0  # it is in every match, so it shows no overlap
    for occurrence in range(start, end):
        lateness = f32(HALF_LATE) / f32(HALF_LATE + now - occurrence) if occurrence < now else f32(0)
        _tally_around(query, timeline, timeline.positions[occurrence], lateness, out)
    query.freshness[last] = 1


@inline
def _tally_around(query: Query, timeline: Timeline, here: int, lateness: float, out: Tallies) -> None:
    items = timeline.items
    before, after = margins_of(timeline, here)
    overlap_before = overlap_after = f32(0)
    for distance in range(1, REACH + 1):  # past the margin it reads the last item itself, which counts 0
        earlier = select(distance <= before, here - distance, here)
        later = select(distance <= after, here + distance, here)
        overlap_before += query.freshness[unsigned(items[unsigned(earlier)])] * FADING[distance]
        overlap_after += query.freshness[unsigned(items[unsigned(later)])] * FADING[distance]
    overlap = (overlap_before + overlap_after) * (overlap_before + overlap_after)
    lead_up = overlap_before * overlap_before
    if overlap == 0 and lateness == 0:
        return
    for there in range(here - lesser(before, TALLIED_BEFORE), here + lesser(after, TALLIED_AFTER) + 1):
        if there == here:
            continue
        tally = out.tallies[row_of(query, items[unsigned(there)])]
        fading = FADING[unsigned(abs(there - here))]
        lately = select(timeline.ticks[unsigned(there)] < query.tick, lateness, f32(0))
        tally.matched_next += select(there == here + 1, f32(2) * lead_up, f32(0))
        tally.matched_later += select(there > here + 1, lead_up, f32(0))
        tally.matched_near += overlap * fading
        tally.lately_next += select(there == here + 1, f32(3) * lately, f32(0))
        tally.lately_near += lately * fading


MATCHES = Retriever(
    "matches",
    retrieve,
    {"matched_next": 0, "matched_later": 0, "matched_near": 0, "lately_next": 0, "lately_near": 0.3},
    [TIMELINE],
)


class Inputs(Struct):
    matches_tallies: np.ndarray


def describe(query: Query, tables: Inputs, out: Features) -> None:
    for n, item in enumerate(query.candidates):
        row = out.candidates[n]
        tally = tables.matches_tallies[query.slots[item]]
        row.matched_next = tally.matched_next
        row.matched_later = tally.matched_later
        row.matched_near = tally.matched_near


GROUP = FeatureGroup(
    "supports", describe, counts={"matched_next": 1, "matched_later": 1, "matched_near": 1}, retrievers=[MATCHES]
)
