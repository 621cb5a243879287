"""The candidate's trend, age and latest pairings, from events before the time of asking alone."""

import numpy as np

from recpfn._native.kernels import f32, greater, helper, inline, lesser, rows_in
from recpfn._native.simd import prefetch, quick_log
from recpfn._native.structs import Struct
from recpfn.signals.core.feature_group import FeatureGroup, Features
from recpfn.signals.core.query import Query
from recpfn.signals.core.table import Tables
from recpfn.signals.core.timeline import TIMELINE, Timeline, closeness, has_clock, past_half
from recpfn.signals.matches import MATCHES

SHORT, MIDDLING, LONG = 400, 3200, 25600  # the log's latest events, over which trends are counted
TIES_WITHIN = 10  # the latest steps, of which the tied share is taken
EVENTS, AGE, STALENESS = range(3, 6)  # an item's values at a tick, after its events in the three stretches
N_VALUES = 6


class Inputs(Struct):
    timeline: Timeline
    matches_tallies: np.ndarray


def describe(query: Query, tables: Inputs, out: Features) -> None:
    _describe_query(query, out)
    offsets = tables.timeline.item_offsets
    ticks = tables.timeline.position_ticks
    tick = query.tick
    last = query.history[-1]
    last_arrival = lesser(ticks[offsets[last]], tick) if offsets[last] < offsets[last + 1] else tick
    # Most queries are asked at the log's end, where an item's values are the same for all, so those are kept.
    is_at_end = tick >= len(ticks)
    all_values = rows_in(out.scratch, 0, len(offsets), N_VALUES)
    for item in query.candidates:
        if is_at_end:
            prefetch(all_values[item], 0)
        else:
            prefetch(ticks, offsets[item])
            prefetch(ticks, (offsets[item] + offsets[item + 1]) // 2)
    for n, item in enumerate(query.candidates):
        row = out.candidates[n]
        tally = tables.matches_tallies[query.slots[item]]
        row.lately_next = tally.lately_next
        row.lately_near = tally.lately_near
        first = offsets[item]
        if first == offsets[item + 1] or ticks[first] >= tick:
            continue
        values = all_values[item if is_at_end else -1]
        if not is_at_end or not values[EVENTS]:
            _count_until(ticks, first, offsets[item + 1], tick, values)
        for stretch in range(3):
            row.trend[stretch] = values[stretch]
        row.events_so_far = values[EVENTS]
        row.age = values[AGE]
        row.staleness = values[STALENESS]
        row.age_gap = np.sqrt(f32(abs(ticks[first] - last_arrival)) / f32(tick))


@inline
def _count_until(ticks: np.ndarray, low: int, high: int, tick: int, values: np.ndarray) -> None:
    """Write the values of an item whose events have the ticks low:high, of which the first is before this tick."""
    now = short = middling = long = low
    size = high - low
    while size > 1:  # four binary searches in step, so that their loads overlap
        now = past_half(ticks, now, size // 2, tick)
        short = past_half(ticks, short, size // 2, tick - SHORT)
        middling = past_half(ticks, middling, size // 2, tick - MIDDLING)
        long = past_half(ticks, long, size // 2, tick - LONG)
        size -= size // 2
    now = past_half(ticks, now, 1, tick)
    values[0] = now - past_half(ticks, short, 1, tick - SHORT)
    values[1] = now - past_half(ticks, middling, 1, tick - MIDDLING)
    values[2] = now - past_half(ticks, long, 1, tick - LONG)
    values[EVENTS] = now - low
    values[AGE] = quick_log(tick - ticks[low]) / f32(6)
    values[STALENESS] = quick_log(tick - ticks[now - 1]) / f32(6)


@helper
def _describe_query(query: Query, out: Features) -> None:
    times = query.times
    length = len(times)
    session_length = n_sessions = 0.0
    n_tied = 0
    for n in range(length):
        pause = times[n] - times[greater(n - 1, 0)]
        session_length += closeness(times[-1] - times[n])
        n_sessions = n_sessions + 1 - closeness(pause)
        if n >= greater(length - TIES_WITHIN, 1) and pause == 0:
            n_tied += 1
    summary = out.query[0]
    summary.has_clock = 1
    summary.tick = quick_log(1 + query.tick) / 10
    summary.session_length = quick_log(session_length) / 2
    summary.sessions = quick_log(1 + n_sessions) / 2
    summary.wait = quick_log(1 + query.wait) / 10
    summary.has_waited = query.wait > 0
    summary.tied_share = n_tied / lesser(length, TIES_WITHIN)
    if length > 1:
        summary.last_gap = quick_log(1 + times[-1] - times[-2]) / 10
        summary.last_tied = times[-1] == times[-2]


def _scratch_size(tables: Tables) -> int:
    return N_VALUES * (tables.n_items + 1)


GROUP = FeatureGroup(
    "time",
    describe,
    counts={
        "lately_next": 1,  # it followed the last item shortly before the time of asking
        "lately_near": 1,
        "trend": 3,
        "events_so_far": 1,
    },
    levels={"age": 1, "staleness": 1, "age_gap": 1},  # the gap is to the last item's age
    of_query=[
        "last_gap",
        "last_tied",
        "tied_share",
        "session_length",
        "sessions",
        "wait",
        "has_waited",
        "tick",
        "has_clock",
    ],
    tables=[TIMELINE],
    retrievers=[MATCHES],
    applies=has_clock,
    scratch=_scratch_size,
)
