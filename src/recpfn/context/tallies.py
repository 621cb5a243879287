"""One query's sparse counts: walk the tables from its history, and tally every item that turns up.

`slots` maps an item to its row of `tallies`. Row 0 is a bin for items that may not be recommended, whose slot is
BARRED; its `item` field holds the number of rows in use.
"""

import numpy as np
from numba import njit

from recpfn.context.layout import RECENT, SITTING, VIEWS, WHOLE
from recpfn.context.pairs import CHANNELS, EARLIER, LATER, NEXT, ROW, Pairs
from recpfn.context.profiles import TEXT
from recpfn.context.tables import Tables
from recpfn.context.timeline import Timeline, closeness, first_from

BARRED = -1
LOOK_BACK = 30  # history items whose partners are tallied
MATCHES, MATCH_REACH = 160, 8  # other people's visits to the last item, and the steps compared around each
BUZZ = 200  # the log's latest events
ROOM = 12_000  # more rows than the walks below can fill, the history's own items apart

TALLY = np.dtype(
    [("item", "i4"), ("pairs", "f4", (VIEWS * CHANNELS,))]
    + [
        (name, "f4")
        for name in (
            *("votes", "matched_next", "matched_later", "matched_near", "lately_next", "lately_near", "two_steps"),
            *("via_factors", "via_text", "after_like_text", "times_seen", "own_next", "own_near", "in_sitting"),
            *("lately_seen", "time_unseen", "favour"),
        )
    ]
)


@njit(inline="always")
def row_of(item: int, slots: np.ndarray, tallies: np.ndarray) -> int:
    if slots[item] == 0:
        tallies[0].item += 1
        slots[item] = tallies[0].item
        tallies[slots[item]].item = item
    return max(slots[item], 0)


@njit(cache=True, fastmath=True)
def view_weights(times: np.ndarray, depth: int) -> np.ndarray:
    """(depth, VIEWS): how much the item of each age counts in each view."""
    weights, sitting = np.zeros((depth, VIEWS), np.float32), 1.0
    for age in range(depth):
        if age < 2:
            weights[age, age] = 1
        weights[age, RECENT], weights[age, SITTING], weights[age, WHOLE] = 0.7**age, sitting, 1
        if age + 1 < depth:
            sitting *= 0.92 * (0.3 + 0.7 * closeness(times[-1 - age] - times[-2 - age]))
    return weights


@njit(cache=True, fastmath=True)
def tally_history(
    history: np.ndarray, times: np.ndarray, wait: float, recency: np.ndarray, slots: np.ndarray, tallies: np.ndarray
) -> None:
    """The history's own items, and what stood near its last item on earlier occasions."""
    length, fading = len(history), 1.0
    for n in range(length - 1, -1, -1):
        tallies[row_of(history[n], slots, tallies)].lately_seen += 3 * fading
        fading *= 0.88 + 0.119 * closeness(times[n] - times[max(n - 1, 0)])
    for n in range(length):
        recency[history[n]] = 1 / (length - n)
        tally = tallies[row_of(history[n], slots, tallies)]
        tally.times_seen += 1
        tally.in_sitting = closeness(times[-1] - times[n])
        tally.time_unseen = times[-1] - times[n] + wait
        if n < length - 1 and history[n] == history[-1]:
            tallies[row_of(history[n + 1], slots, tallies)].own_next += 1
            for near in range(max(n - 4, 0), min(n + 7, length - 1)):
                if near != n:
                    tallies[row_of(history[near], slots, tallies)].own_near += 1 / abs(near - n)


@njit(cache=True, fastmath=True)
def tally_pairs(
    pairs: Pairs, facts: np.ndarray, history: np.ndarray, weights: np.ndarray, slots: np.ndarray, tallies: np.ndarray
) -> None:
    """The partners of each recent item: raw counts for the last two, and shares of its events for the other views."""
    offsets, others, counts = pairs
    scales = np.empty(CHANNELS, np.float32)
    for age in range(min(len(history), LOOK_BACK)):
        item = history[-1 - age]
        scales[:] = 30 / (facts[item].popularity + 2)
        scales[-1] = 1  # lift is a ratio already
        depth = ROW if age < 3 else 100 if age < 8 else 40
        recent, sitting = weights[age, RECENT], weights[age, SITTING]
        for pair in range(offsets[item], min(offsets[item] + depth, offsets[item + 1])):
            tally = tallies[row_of(others[pair], slots, tallies)]
            tally.votes += 1
            for channel in range(CHANNELS):
                share = scales[channel] * counts[pair, channel]
                tally.pairs[RECENT * CHANNELS + channel] += recent * share
                tally.pairs[SITTING * CHANNELS + channel] += sitting * share
                tally.pairs[WHOLE * CHANNELS + channel] += share
            if age < 2:
                for channel in range(CHANNELS):
                    tally.pairs[age * CHANNELS + channel] = counts[pair, channel]


@njit(cache=True, fastmath=True)
def tally_matches(
    timeline: Timeline, last: int, tick: int, recency: np.ndarray, slots: np.ndarray, tallies: np.ndarray
) -> None:
    """What surrounded the last item elsewhere, weighted as the paper's selector weighs overlap, and by lateness."""
    items, owners, ticks, positions = timeline.items, timeline.owners, timeline.ticks, timeline.positions
    low, high = timeline.item_offsets[last], timeline.item_offsets[last + 1]
    now = first_from(timeline.position_ticks, low, high, tick)
    start = max(now - MATCHES, low)
    for visit in range(start, min(start + MATCHES, high)):
        here = positions[visit]
        first, final = here, here
        while first > max(here - MATCH_REACH, 0) and owners[first - 1] == owners[here]:
            first -= 1
        while final < min(here + MATCH_REACH, len(items) - 1) and owners[final + 1] == owners[here]:
            final += 1
        lead_up = overlap = 0.0
        for there in range(first, final + 1):
            if recency[items[there]] > 0 and items[there] != last:
                match = np.sqrt(recency[items[there]] / abs(here - there))
                overlap += match
                lead_up += match * (there < here)
        lateness = 8 / (8 + now - visit) if visit < now else 0.0
        if overlap == 0 and lateness == 0:
            continue
        for there in range(max(first, here - 4), min(final, here + 6) + 1):
            if there == here:
                continue
            tally = tallies[row_of(items[there], slots, tallies)]
            lately = lateness * (ticks[there] < tick)
            tally.matched_near += overlap**2 / np.sqrt(abs(there - here))
            tally.lately_near += lately / np.sqrt(abs(there - here))
            if there == here + 1:
                tally.matched_next += 2 * lead_up**2
                tally.lately_next += 3 * lately
            elif there > here:
                tally.matched_later += lead_up**2


@njit(cache=True, fastmath=True)
def tally_indirect(tables: Tables, history: np.ndarray, tick: int, slots: np.ndarray, tallies: np.ndarray) -> None:
    """Items that no one need have chosen next to the history's: two steps away, alike, or in demand just now."""
    offsets, others, counts = tables.pairs
    facts, profiles, last = tables.facts, tables.profiles, history[-1]
    by_text, by_factors = tables.text_neighbours, tables.factor_neighbours

    def flow(item: int, pair: int) -> float:
        return (counts[pair, NEXT] + 0.5 * (counts[pair, LATER] + counts[pair, EARLIER])) / (facts[item].popularity + 2)

    for age in range(min(len(history), 3)):
        item = history[-1 - age]
        for pair in range(offsets[item], min(offsets[item] + 16 // (1 + age), offsets[item + 1])):
            between, share = others[pair], 100 * flow(item, pair) / (1 + age)
            for onward in range(offsets[between], min(offsets[between] + 24, offsets[between + 1])):
                tallies[row_of(others[onward], slots, tallies)].two_steps += share * flow(between, onward)
    for kin in by_text[last, :10]:
        if kin >= 0:
            cosine = (profiles[last, TEXT[0] : TEXT[0] + TEXT[1]] * profiles[kin, TEXT[0] : TEXT[0] + TEXT[1]]).sum()
            for pair in range(offsets[kin], min(offsets[kin] + 24, offsets[kin + 1])):
                tallies[row_of(others[pair], slots, tallies)].after_like_text += 30 * max(cosine, 0) * flow(kin, pair)
    for age in range(min(len(history), 8)):
        item = history[-1 - age]
        for rank in range(by_factors.shape[1] * 2 // (2 + age)):
            nearness = 4 / (1 + age) / np.sqrt(1 + rank)
            if by_factors[item, rank] >= 0:
                tallies[row_of(by_factors[item, rank], slots, tallies)].via_factors += nearness
            if rank < by_text.shape[1] and by_text[item, rank] >= 0:
                tallies[row_of(by_text[item, rank], slots, tallies)].via_text += nearness
    for item in tables.timeline.items_by_time[max(tick - BUZZ, 0) : tick]:
        tallies[row_of(item, slots, tallies)].favour += 0.5
