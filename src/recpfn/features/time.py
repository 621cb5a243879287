"""The candidate's trend, age and latest pairings, from events before the time of asking alone."""

import numpy as np

from recpfn._native.kernels import f4, greater, lesser, step
from recpfn._native.simd import prefetch, quick_log
from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup
from recpfn.retrieval.matches import MATCHES
from recpfn.tables.timeline import TIMELINE, closeness, has_clock, past_half

SHORT, MIDDLING, LONG = 400, 3200, 25600  # the log's latest events, over which trends are counted
TIES_WITHIN = 10  # the latest steps, of which the tied share is taken


def describe(query: Struct, tables: Struct, out: Struct) -> None:
    _describe_query(query, out)
    offsets, ticks, tick = tables.timeline.item_offsets, tables.timeline.position_ticks, query.tick
    last = query.history[-1]
    last_arrival = lesser(ticks[offsets[last]], tick) if offsets[last] < offsets[last + 1] else tick
    short, middling, long = tick - SHORT, tick - MIDDLING, tick - LONG
    for item in query.candidates:
        prefetch(ticks, offsets[item])
        prefetch(ticks, (offsets[item] + offsets[item + 1]) >> 1)
    for n, item in enumerate(query.candidates):
        row, low, size = out.candidates[n], offsets[item], offsets[item + 1] - offsets[item]
        tally = tables.matches_tallies[query.slots[item]]
        row.lately_next, row.lately_near = tally.lately_next, tally.lately_near
        if size == 0 or ticks[low] >= tick:
            continue
        now = a = b = c = low
        while size > 1:  # four binary searches in step, so that their loads overlap
            half = size >> 1
            now, a = past_half(ticks, now, half, tick), past_half(ticks, a, half, short)
            b, c = past_half(ticks, b, half, middling), past_half(ticks, c, half, long)
            size -= half
        now += ticks[now] < tick
        row.trend[0], row.trend[1] = now - a - (ticks[a] < short), now - b - (ticks[b] < middling)
        row.trend[2], row.events_so_far = now - c - (ticks[c] < long), now - low
        row.age, row.staleness = quick_log(tick - ticks[low]) / f4(6), quick_log(tick - ticks[now - 1]) / f4(6)
        row.age_gap = np.sqrt(f4(abs(ticks[low] - last_arrival)) / f4(tick))


@step
def _describe_query(query: Struct, out: Struct) -> None:
    times, summary, length = query.times, out.query[0], len(query.times)
    session, sessions, tied = 0.0, 0.0, 0
    for n in range(length):
        pause = times[n] - times[greater(n - 1, 0)]
        session, sessions = session + closeness(times[-1] - times[n]), sessions + 1 - closeness(pause)
        tied += (n >= greater(length - TIES_WITHIN, 1)) & (pause == 0)
    summary.has_clock, summary.tick = 1, quick_log(1 + query.tick) / 10
    summary.session_length, summary.sessions = quick_log(session) / 2, quick_log(1 + sessions) / 2
    summary.wait, summary.has_waited = quick_log(1 + query.wait) / 10, query.wait > 0
    summary.tied_share = tied / lesser(length, TIES_WITHIN)
    if length > 1:
        summary.last_gap, summary.last_tied = quick_log(1 + times[-1] - times[-2]) / 10, times[-1] == times[-2]


GROUP = FeatureGroup(
    "time",
    describe,
    # The first two: it followed the last item shortly before the time of asking.
    counts={"lately_next": 1, "lately_near": 1, "trend": 3, "events_so_far": 1},
    levels={"age": 1, "staleness": 1, "age_gap": 1},  # the gap is to the last item's age
    of_query=[
        *("last_gap", "last_tied", "tied_share", "session_length", "sessions"),
        *("wait", "has_waited", "tick", "has_clock"),
    ],
    tables=[TIMELINE],
    retrievers=[MATCHES],
    applies=has_clock,
)
