"""One query's sparse counts: walk the tables from its history, and tally every item that turns up."""

import numpy as np

from recpfn.context.layout import RECENT, SITTING, WHOLE
from recpfn.context.pairs import CHANNELS, EARLIER, FADING, LATER, LIFT, NEXT, ROW
from recpfn.context.profiles import NEIGHBOURS, SCALE, TEXT
from recpfn.context.scratch import PROFILED, Scratch
from recpfn.context.tables import Tables, partners_of, row_or_blank
from recpfn.context.timeline import Timeline, closeness, first_from, margins_of
from recpfn.kernels import f4, inline, step, u8
from recpfn.lanes import LANES, load, load_five_thrice, multiply_add, prefetch, spread, store, total

BARRED = -1  # the slot of an item that may not be recommended
LOOK_BACK = 30  # history items whose partners are tallied
MATCHES, MATCH_REACH = 160, 8  # other people's visits to the last item, and the steps compared around each
BUZZ = 200  # the log's latest events
NEARNESS = (4 / np.sqrt(1 + np.arange(NEIGHBOURS))).astype(np.float32)


@inline
def row_of(item: int, scratch: Scratch) -> int:
    """With no branch, since whether an item is new cannot be predicted."""
    slot = scratch.slots[u8(item)]
    used = scratch.used[0] + (slot == 0)
    slot += used * (slot == 0)
    row = u8(max(slot, 0))
    scratch.used[0], scratch.slots[u8(item)], scratch.items[row] = used, slot, item
    return row


@step
def weigh_views(times: np.ndarray, weights: np.ndarray) -> None:
    recent = sitting = 1.0
    for age in range(min(len(times), PROFILED)):
        weights[age, 0], weights[age, 1] = age == 0, age == 1
        weights[age, RECENT], weights[age, SITTING], weights[age, WHOLE] = recent, sitting, 1
        if age + 1 < len(times):
            recent, sitting = 0.7 * recent, sitting * 0.92 * (0.3 + 0.7 * closeness(times[-1 - age] - times[-2 - age]))


@step
def tally_history(history: np.ndarray, times: np.ndarray, wait: float, scratch: Scratch) -> None:
    """The history's own items, and what stood near its last item on earlier occasions."""
    length, fading, tallies = len(history), 1.0, scratch.tallies
    for n in range(length - 1, -1, -1):
        tally = tallies[row_of(history[n], scratch)]
        if scratch.freshness[history[n]] == 0:
            scratch.freshness[history[n]], tally.favour = 1 / np.sqrt(f4(length - n)), 30 / (length - n)
            tally.in_sitting, tally.time_unseen = closeness(times[-1] - times[n]), times[-1] - times[n] + wait
        tally.times_seen += 1
        tally.lately_seen += 3 * fading
        fading *= 0.88 + 0.119 * closeness(times[n] - times[max(n - 1, 0)])
    for n in range(length - 1):
        if history[n] == history[-1]:
            tallies[row_of(history[n + 1], scratch)].own_next += 1
            for near in range(max(n - 4, 0), min(n + 7, length - 1)):
                if near != n:
                    tallies[row_of(history[near], scratch)].own_near += 1 / abs(near - n)


@step
def tally_pairs(tables: Tables, history: np.ndarray, scratch: Scratch) -> None:
    """The partners of each recent item: raw counts for the last two, and shares of its events for the other views."""
    scales = scratch.scales
    for age in range(min(len(history), LOOK_BACK)):
        item = history[-1 - age]
        for view in range(3):
            weight = scratch.weights[age, RECENT + view]
            scales[view * CHANNELS : view * CHANNELS + LIFT] = weight * 30 / (tables.facts[item].popularity + 2)
            scales[view * CHANNELS + LIFT] = weight  # a ratio already
        scales[-1] = 1  # the vote
        others, counts = partners_of(tables, item)
        factors = load(scales, 0)
        for pair in range(min(ROW if age < 3 else 100 if age < 8 else 40, len(others))):
            row = row_of(others[pair], scratch)
            words = scratch.words[row]
            store(words, 0, multiply_add(load_five_thrice(counts[pair]), factors, load(words, 0)))
            if age < 2:
                for channel in range(CHANNELS):
                    scratch.tallies[row].direct[u8(age * CHANNELS + channel)] = counts[pair, channel]


@step
def tally_matches(timeline: Timeline, last: int, tick: int, scratch: Scratch) -> None:
    """What surrounded the last item elsewhere, weighted as the paper's selector weighs overlap, and by lateness."""
    items, ticks, positions, freshness = timeline.items, timeline.ticks, timeline.positions, scratch.freshness
    low, high = timeline.item_offsets[last], timeline.item_offsets[last + 1]
    now = first_from(timeline.position_ticks, low, high, tick)
    start = max(now - MATCHES, low)
    for here in positions[start : min(start + MATCHES, high)]:
        prefetch(items, here - MATCH_REACH)
        prefetch(items, here + MATCH_REACH)
        prefetch(ticks, here)
        prefetch(timeline.margins, here)
    freshness[last] = 0  # it is in every match
    for visit in range(start, min(start + MATCHES, high)):
        here = positions[visit]
        before, after = margins_of(timeline.margins, here)
        lead_up = rest = f4(0)
        for distance in range(1, MATCH_REACH + 1):  # past the margin it reads the last item, which counts 0
            lead_up += freshness[u8(items[u8(here - distance * (distance <= before))])] * FADING[distance]
            rest += freshness[u8(items[u8(here + distance * (distance <= after))])] * FADING[distance]
        overlap, lead_up = (lead_up + rest) * (lead_up + rest), lead_up * lead_up
        lateness = f4(8) / f4(8 + now - visit) if visit < now else f4(0)
        if overlap == 0 and lateness == 0:
            continue
        for there in range(here - min(before, 4), here + min(after, 6) + 1):
            if there == here:
                continue
            tally, fading = scratch.tallies[row_of(items[u8(there)], scratch)], FADING[u8(abs(there - here))]
            lately, is_next = lateness * f4(ticks[u8(there)] < tick), f4(there == here + 1)
            tally.matched_next += f4(2) * is_next * lead_up
            tally.matched_later += f4(there > here + 1) * lead_up
            tally.matched_near += overlap * fading
            tally.lately_next += f4(3) * is_next * lately
            tally.lately_near += lately * fading
    freshness[last] = 1


@step
def tally_indirect(tables: Tables, history: np.ndarray, tick: int, scratch: Scratch) -> None:
    """Items that no one need have chosen next to the history's: two steps away, alike, or in demand just now."""
    facts, tallies, last = tables.facts, scratch.tallies, history[-1]
    for age in range(min(len(history), 3)):
        item = history[-1 - age]
        betweens, first_steps = partners_of(tables, item)
        for pair in range(min(16 // (1 + age), len(betweens))):
            between = betweens[pair]
            share = 100 * _flow(first_steps[pair]) / (1 + age) / (facts[item].popularity + 2)
            others, counts = partners_of(tables, between)
            weight = f4(share / (facts[between].popularity + 2))
            for onward in range(min(24, len(others))):
                tallies[row_of(others[onward], scratch)].two_steps += weight * _flow(counts[onward])
    for kin in row_or_blank(tables.text_neighbours, last)[:10]:
        if kin >= 0:
            ours, theirs, cosine = tables.profiles[last], tables.profiles[kin], spread(0)
            for at in range(TEXT[0], TEXT[0] + TEXT[1], LANES):
                cosine = multiply_add(load(ours, at), load(theirs, at), cosine)
            others, counts = partners_of(tables, kin)
            weight = f4(30 * max(total(cosine), 0) * SCALE * SCALE / (facts[kin].popularity + 2))
            for pair in range(min(24, len(others))):
                tallies[row_of(others[pair], scratch)].after_like_text += weight * _flow(counts[pair])
    for age in range(min(len(history), 8)):
        by_factors = row_or_blank(tables.factor_neighbours, history[-1 - age])
        by_text, weight = row_or_blank(tables.text_neighbours, history[-1 - age]), f4(1 / (1 + age))
        for rank in range(NEIGHBOURS * 2 // (2 + age)):
            if by_factors[rank] >= 0:
                tallies[row_of(by_factors[rank], scratch)].via_factors += weight * NEARNESS[rank]
            if len(by_text) and by_text[rank] >= 0:
                tallies[row_of(by_text[rank], scratch)].via_text += weight * NEARNESS[rank]
    for item in tables.timeline.items_by_time[max(tick - BUZZ, 0) : tick]:
        tallies[row_of(item, scratch)].favour += f4(0.5)


@inline
def _flow(counts: np.ndarray) -> float:
    return counts[NEXT] + f4(0.5) * (counts[LATER] + counts[EARLIER])
