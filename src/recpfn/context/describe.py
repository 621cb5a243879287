"""Filling in the evidence of layout.py that comes from counts, for one query and its candidates."""

import numpy as np

from recpfn.context.core import LINK_SCALE, Core
from recpfn.context.layout import COUNT_WIDTH, RECENT, SITTING, TREND_WINDOWS
from recpfn.context.pairs import CHANNELS, EARLIER, LATER, NEXT
from recpfn.context.scratch import PROFILED, Scratch
from recpfn.context.tables import Tables
from recpfn.context.timeline import Timeline, closeness, past_half
from recpfn.kernels import f4, inline, quick_log, step
from recpfn.lanes import LANES, add_row, load, logarithm, multiply_add, prefetch, spread, store


@step
def describe_query(
    tables: Tables,
    history: np.ndarray,
    times: np.ndarray,
    tick: int,
    wait: float,
    freshness: np.ndarray,
    out: np.ndarray,
) -> None:
    query, facts, length = out[0], tables.facts, len(history)
    last = facts[history[-1]]
    distinct = tied = 0
    sitting = sittings = popularity = total = 0.0
    for age in range(length):
        distinct += _is_latest(freshness[history[-1 - age]], age)
        sitting += closeness(times[-1] - times[-1 - age])
        sittings += 1 - closeness(times[age] - times[max(age - 1, 0)])
        if age < 10:
            popularity += 0.7**age * facts[history[-1 - age]].log_popularity
            total += 0.7**age
            tied += age + 1 < length and times[-1 - age] == times[-2 - age]
    query.length, query.own_repeat_rate = np.log(length) / 2, 2 * (length - distinct) / (length + 1)
    query.last_popularity, query.recent_popularity = np.log1p(last.popularity) / 3, popularity / total / 3
    query.last_again_rate, query.last_closing_rate = 4 * last.again_rate, 3 * last.closing_rate
    query.last_crowding, query.last_shelf, query.has_text = 2 * last.crowding, 3 * last.shelf, last.has_text
    query.density = np.log1p(len(tables.timeline.items) / len(facts)) / 3
    if tables.has_clock:
        query.has_clock, query.tick = 1, np.log1p(tick) / 10
        query.sitting_length, query.tied_share = np.log(sitting) / 2, tied / min(length, 10)
        query.sittings, query.wait, query.has_waited = np.log1p(sittings) / 2, np.log1p(wait) / 10, wait > 0
        if length > 1:
            query.last_gap, query.last_tied = np.log1p(times[-1] - times[-2]) / 10, times[-1] == times[-2]


@step
def describe_counts(
    facts: np.ndarray, history: np.ndarray, query: np.ndarray, scratch: Scratch, items: np.ndarray, out: np.ndarray
) -> None:
    last, depth = facts[history[-1]], quick_log(1 + len(history))
    last_rarity = f4(30 / np.sqrt(last.popularity + 2))
    for n, item in enumerate(items):
        tally, row, fact, freshness = scratch.tallies[scratch.slots[item]], out[n], facts[item], scratch.freshness[item]
        direct, shares = tally.direct, tally.shares
        for column in range(2 * CHANNELS):
            row.pairs[column] = direct[column]
        for column in range(3 * CHANNELS):
            row.pairs[RECENT * CHANNELS + column] = shares[column]
        row.votes, row.two_steps, row.after_like_text = tally.votes, tally.two_steps, tally.after_like_text
        row.matched_next, row.matched_later, row.matched_near = (
            tally.matched_next,
            tally.matched_later,
            tally.matched_near,
        )
        row.via_factors, row.via_text = tally.via_factors, tally.via_text
        row.lately_next, row.lately_near = tally.lately_next, tally.lately_near
        row.times_seen, row.lately_seen = tally.times_seen, tally.lately_seen
        row.own_next, row.own_near = tally.own_next, tally.own_near

        rarity = f4(1) / np.sqrt(fact.popularity + f4(2))
        row.next_cosine = rarity * last_rarity * direct[NEXT]
        row.near_cosine = rarity * last_rarity * (direct[LATER] + direct[EARLIER])
        row.recent_cosine = 3 * rarity * (shares[NEXT] + shares[LATER] + shares[EARLIER])
        row.followed_last = direct[NEXT] > 0

        row.popularity, row.kin_popularity, row.cold = fact.popularity, fact.kin_popularity, fact.popularity == 0
        row.popularity_gap = abs(fact.log_popularity - 3 * query[0].recent_popularity) / 2
        row.crowding, row.has_text = 2 * fact.crowding, fact.has_text
        row.closing_rate, row.depth_gap = 3 * fact.closing_rate, abs(fact.depth - depth) / 2
        shift = f4(4) * (fact.shelf - last.shelf)
        row.shelf_step, row.shelf_gap = shift / (f4(0.5) + abs(shift)), abs(shift)
        if freshness > 0:
            row.seen, row.recency, row.is_last = 1, freshness, item == history[-1]
            row.is_second = len(history) > 1 and item == history[-2]
            row.in_sitting, row.time_unseen = tally.in_sitting, quick_log(1 + max(tally.time_unseen, 0)) / 10
            row.repeat_rate, row.again_rate = 3 * fact.repeat_rate, 4 * fact.again_rate


@step
def describe_trends(timeline: Timeline, last: int, tick: int, items: np.ndarray, out: np.ndarray) -> None:
    """From events before the time of asking alone."""
    offsets, ticks = timeline.item_offsets, timeline.position_ticks
    last_arrival = min(ticks[offsets[last]], tick) if offsets[last] < offsets[last + 1] else tick
    short, middling, long = tick - TREND_WINDOWS[0], tick - TREND_WINDOWS[1], tick - TREND_WINDOWS[2]
    for item in items:
        prefetch(ticks, offsets[item])
        prefetch(ticks, (offsets[item] + offsets[item + 1]) >> 1)
    for n, item in enumerate(items):
        row, low, size = out[n], offsets[item], offsets[item + 1] - offsets[item]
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
def describe_links(core: Core, history: np.ndarray, scratch: Scratch, items: np.ndarray, out: np.ndarray) -> None:
    """Whole rows of links are summed, which is quicker than picking the candidates out of each."""
    places, links = core
    totals, weights = scratch.links, scratch.weights
    for view in range(3):
        for at in range(0, links.shape[1], LANES):
            store(totals[view], at, spread(0))
    for age in range(len(history)):
        item = history[-1 - age]
        if places[item] < 0 or not _is_latest(scratch.freshness[item], age):
            continue
        row = links[places[item]]
        if age < PROFILED and weights[age, SITTING] + weights[age, RECENT] > 0.01:
            add_row(totals[0], weights[age, RECENT] * LINK_SCALE, row)
            add_row(totals[1], weights[age, SITTING] * LINK_SCALE, row)
        add_row(totals[2], LINK_SCALE, row)
    for n, item in enumerate(items):
        place, described = places[item], out[n]
        if place >= 0:
            described.in_core, described.by_links[3] = 1, 4 * min(max(totals[2, place], -1), 1)
            for view, scale in enumerate((f4(150), f4(100), f4(60))):
                link = scale * totals[view, place]
                described.by_links[view] = f4(0.5) * link / np.sqrt(f4(1) + abs(link))


@step
def rescale_counts(candidates: np.ndarray) -> None:
    for row in candidates:
        for at in range(0, COUNT_WIDTH - LANES + 1, LANES):
            logs = logarithm(multiply_add(load(row, at), spread(1), spread(1)))
            store(row, at, multiply_add(logs, spread(0.5), spread(0)))
        for column in range(COUNT_WIDTH // LANES * LANES, COUNT_WIDTH):
            row[column] = f4(0.5) * quick_log(f4(1) + row[column])


@inline
def _is_latest(freshness: float, age: int) -> bool:
    """Whether the event of this age is the history's latest with its item."""
    return freshness * freshness * (age + 0.5) < 1
