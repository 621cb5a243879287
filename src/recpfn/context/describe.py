"""Filling in the evidence of layout.py that comes from counts, for one query and its candidates."""

import numpy as np
from numba import njit

from recpfn.context.core import Core
from recpfn.context.layout import RECENT, SITTING, TREND_WINDOWS, VIEWS
from recpfn.context.pairs import CHANNELS, EARLIER, LATER, NEXT
from recpfn.context.tables import Tables
from recpfn.context.timeline import Timeline, closeness, first_from


@njit(cache=True, fastmath=True)
def describe_query(
    tables: Tables,
    history: np.ndarray,
    times: np.ndarray,
    tick: int,
    wait: float,
    recency: np.ndarray,
    out: np.ndarray,
) -> None:
    query, facts, length = out[0], tables.facts, len(history)
    last = facts[history[-1]]
    distinct = tied = 0
    sitting = sittings = popularity = total = 0.0
    for age in range(length):
        distinct += _is_latest(recency[history[-1 - age]], age)
        sitting += closeness(times[-1] - times[-1 - age])
        sittings += 1 - closeness(times[age] - times[max(age - 1, 0)])
        if age < 10:
            popularity += 0.7**age * np.log1p(facts[history[-1 - age]].popularity)
            total += 0.7**age
            tied += age + 1 < length and times[-1 - age] == times[-2 - age]
    query.length, query.own_repeat_rate = np.log(length) / 2, 2 * (length - distinct) / (length + 1)
    query.last_popularity, query.recent_popularity = np.log1p(last.popularity) / 3, popularity / total / 3
    query.last_again_rate, query.last_closing_rate = 4 * last.again_rate, 3 * last.closing_rate
    query.last_crowding, query.last_shelf, query.has_text = 2 * last.crowding, 3 * last.shelf, last.has_text
    query.density = np.log1p(len(tables.sorted_times) / len(facts)) / 3
    if tables.has_clock:
        query.has_clock, query.tick = 1, np.log1p(tick) / 10
        query.sitting_length, query.tied_share = np.log(sitting) / 2, tied / min(length, 10)
        query.sittings, query.wait, query.has_waited = np.log1p(sittings) / 2, np.log1p(wait) / 10, wait > 0
        if length > 1:
            query.last_gap, query.last_tied = np.log1p(times[-1] - times[-2]) / 10, times[-1] == times[-2]


@njit(cache=True, fastmath=True)
def describe_counts(
    facts: np.ndarray, history: np.ndarray, query: np.ndarray, recency: np.ndarray, tallies: np.ndarray, out: np.ndarray
) -> None:
    """`tallies` and `out` have a row for each candidate."""
    last, depth = facts[history[-1]], np.log1p(len(history))
    for n in range(len(tallies)):
        tally, row = tallies[n], out[n]
        item, fact = tally.item, facts[tally.item]
        for column in range(VIEWS * CHANNELS):
            row.pairs[column] = tally.pairs[column]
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

        rarity = 1 / np.sqrt(fact.popularity + 2)
        both, at = 30 * rarity / np.sqrt(last.popularity + 2), RECENT * CHANNELS
        row.next_cosine, row.near_cosine = both * tally.pairs[NEXT], both * (tally.pairs[LATER] + tally.pairs[EARLIER])
        row.recent_cosine = 3 * rarity * (tally.pairs[at + NEXT] + tally.pairs[at + LATER] + tally.pairs[at + EARLIER])
        row.followed_last = tally.pairs[NEXT] > 0

        row.popularity, row.kin_popularity, row.cold = fact.popularity, fact.kin_popularity, fact.popularity == 0
        row.popularity_gap = abs(np.log(1 + fact.popularity) - 3 * query[0].recent_popularity) / 2
        row.crowding, row.has_text = 2 * fact.crowding, fact.has_text
        row.closing_rate, row.depth_gap = 3 * fact.closing_rate, abs(fact.depth - depth) / 2
        step = 4 * (fact.shelf - last.shelf)
        row.shelf_step, row.shelf_gap = step / (0.5 + abs(step)), abs(step)
        if recency[item] > 0:
            row.seen, row.recency, row.is_last = 1, np.sqrt(recency[item]), item == history[-1]
            row.is_second = len(history) > 1 and item == history[-2]
            row.in_sitting, row.time_unseen = tally.in_sitting, np.log1p(tally.time_unseen) / 10
            row.repeat_rate, row.again_rate = 3 * fact.repeat_rate, 4 * fact.again_rate


@njit(cache=True, fastmath=True)
def describe_trends(timeline: Timeline, last: int, tick: int, items: np.ndarray, out: np.ndarray) -> None:
    """From events before the time of asking alone."""
    offsets, ticks = timeline.item_offsets, timeline.position_ticks
    last_arrival = min(ticks[offsets[last]], tick) if offsets[last] < offsets[last + 1] else tick
    for n, item in enumerate(items):
        row, low = out[n], offsets[item]
        now = start = first_from(ticks, low, offsets[item + 1], tick)
        if now > low:
            row.events_so_far = now - low
            row.age = np.log(tick - ticks[low]) / 6
            row.staleness = np.log(tick - ticks[now - 1]) / 6
            row.age_gap = np.sqrt(abs(ticks[low] - last_arrival) / tick)
            for window, size in enumerate(TREND_WINDOWS):
                start = first_from(ticks, max(low, now - size), start, tick - size)
                row.trend[window] = now - start


@njit(cache=True, fastmath=True)
def describe_links(
    core: Core, history: np.ndarray, weights: np.ndarray, recency: np.ndarray, items: np.ndarray, out: np.ndarray
) -> None:
    places, links = core
    inside = np.flatnonzero(places[items] >= 0)
    inside = inside[np.argsort(places[items[inside]])]  # so that each row of links is read from left to right
    columns, totals = places[items[inside]].astype(np.uint64), np.zeros((3, len(inside)), np.float32)
    for age in range(len(history)):
        item = history[-1 - age]
        if places[item] < 0 or not _is_latest(recency[item], age):
            continue
        row = links[places[item]]
        if age < len(weights) and weights[age, SITTING] + weights[age, RECENT] > 0.01:
            recent, sitting = weights[age, RECENT], weights[age, SITTING]
            for n, column in enumerate(columns):
                totals[0, n] += recent * row[column]
                totals[1, n] += sitting * row[column]
        for n, column in enumerate(columns):
            totals[2, n] += row[column]
    for n, place in enumerate(inside):
        described = out[place]
        described.in_core, described.by_links[3] = 1, 4 * min(max(totals[2, n], -1), 1)
        for view, scale in enumerate((150, 100, 60)):
            described.by_links[view] = scale * totals[view, n] / np.sqrt(1 + abs(scale * totals[view, n])) / 2


@njit(inline="always")
def _is_latest(recency: float, age: int) -> bool:
    """Whether the event of this age is the history's latest with its item."""
    return recency * (age + 0.5) < 1
