"""Co-occurrence counts: for each item, the items that most often stand near it in someone's history."""

from dataclasses import replace
from typing import Any

import numpy as np

from recpfn._native.kernels import f32, greater, helper, inline, kernel, lesser, select, span
from recpfn._native.selection import BINS, largest
from recpfn._native.simd import prefetch, quick_log
from recpfn._native.structs import Struct
from recpfn._native.threads import in_parallel
from recpfn.dataset.parts import IN_MEMORY, Partitioning
from recpfn.dataset.sequences import Sequences, offsets_of, positions_in
from recpfn.signals.core.table import Table, Tables
from recpfn.signals.core.timeline import TIMELINE, Timeline, closeness, index_events, margins_of
from recpfn.signals.demand.popularity import popularity_of

REACH = 10  # steps either way
ROW = 256  # partners that are kept for an item
BUDGET = 32_000_000  # pairs in all. Past it, rare items keep fewer partners

# The channels of a pair's counts. The first three say where the partner stood, and fade as 1 / √distance. TOGETHER
# counts those in the same session, and LIFT says how far the pair is above independence.
NEXT, LATER, EARLIER, TOGETHER, LIFT = range(5)
CHANNELS = 5
FADING = (1 / np.sqrt(np.maximum(np.arange(REACH + 1), 1))).astype(np.float32)  # by distance
NEXT_WEIGHT = f32(2)  # against LATER, in the strength by which a row's partners are kept
EARLIER_WEIGHT = f32(0.6)
CANCELLED = 1e-5  # the strength that rounding leaves of what a patch added and took away again


class Pairs(Struct):
    """Item i's partners are others[offsets[i]:offsets[i + 1]], strongest first. A patch's row replaces a built one."""

    offsets: np.ndarray
    others: np.ndarray
    counts: np.ndarray  # (pairs, CHANNELS)
    dropped: np.ndarray  # for each item, the strength of the partners that were not kept
    patch_offsets: np.ndarray
    patch_others: np.ndarray
    patch_counts: np.ndarray


class _Log(Struct):
    """What the counting reads."""

    timeline: Timeline
    times: np.ndarray
    weights: np.ndarray  # empty if every event counts once
    shares: np.ndarray  # each item's share of all events


class _Scratch(Struct):
    """One thread's working memory. Slot 0 is not used, so that it can stand for an item that has not been met."""

    slots: np.ndarray  # for each item
    met: np.ndarray  # the item of each slot
    totals: np.ndarray  # each slot's counts
    strengths: np.ndarray
    order: np.ndarray
    bins: np.ndarray


def count_pairs(
    log: Sequences,
    timeline: Timeline,
    popularity: np.ndarray,
    earlier: Pairs | None = None,
    partitioning: Partitioning = IN_MEMORY,
) -> Pairs:
    """Count the pairs of a log. With `earlier`, only the log's items get rows, and its counts are added to those."""
    n_events = np.diff(timeline.item_offsets)
    capacities = np.minimum(n_events * 2 * REACH, ROW)
    if earlier is not None:
        capacities = np.where(n_events > 0, np.minimum(capacities + np.diff(earlier.offsets), ROW), 0)
    elif capacities.sum() > BUDGET:
        capacities = _within_budget(capacities, n_events)
    events = _Log(
        timeline=timeline,
        times=timeline.sorted_times if log.times is None else log.times,
        weights=np.empty(0, np.float32) if log.weights is None else log.weights,
        shares=popularity / np.float32(max(popularity.sum(), 1)),
    )
    earlier = earlier or _empty_rows(np.zeros_like(capacities))
    parts = partitioning.map(_count_rows, partitioning.ranges(offsets_of(capacities)), capacities, events, earlier)
    lengths, dropped, others, counts = partitioning.join_arrays(parts)
    return _pairs_without_patch(offsets_of(lengths), others, counts, dropped)


def _build(tables: Tables) -> Pairs:
    return count_pairs(tables.log, tables[TIMELINE], popularity_of(tables), partitioning=tables.partitioning)


def _patch(built: Pairs, tables: Tables) -> Pairs:
    assert tables.change is not None
    pairs = built.replace(
        offsets=tables.pad_for_new_items(built.offsets), dropped=tables.pad_for_new_items(built.dropped, 0)
    )
    patch = count_pairs(tables.change, index_events(tables.change, tables.n_items), popularity_of(tables), pairs)
    return pairs.replace(patch_offsets=patch.offsets, patch_others=patch.others, patch_counts=patch.counts)


def without_sequences(built: Pairs, tables: Tables, leaving: Sequences) -> Pairs:
    """Return the pairs less those of some sequences."""
    change = replace(leaving, weights=-leaving.event_weights)
    timeline = index_events(change, tables.n_items)
    patch = count_pairs(change, timeline, popularity_of(tables), built)
    is_changed = np.diff(timeline.item_offsets) > 0
    lengths = np.where(is_changed, np.diff(patch.offsets), np.diff(built.offsets))
    offsets = offsets_of(lengths)
    others = tables.partitioning.zeros((offsets[-1],), np.int32)
    counts = tables.partitioning.zeros((offsets[-1], CHANNELS), np.float32)
    for rows in tables.partitioning.ranges(offsets):
        for source, items in ((patch, np.flatnonzero(is_changed[rows])), (built, np.flatnonzero(~is_changed[rows]))):
            items += rows.start
            old_places = positions_in(source.offsets[items], source.offsets[items + 1])
            new_places = positions_in(offsets[items], offsets[items + 1])
            others[new_places] = source.others[old_places]
            counts[new_places] = source.counts[old_places]
    return _pairs_without_patch(offsets, others, counts, np.where(is_changed, patch.dropped, built.dropped))


PAIRS = Table("pairs", _build, _patch, forget=without_sequences)


@inline
def partners_of(pairs: Pairs, item: int) -> tuple[np.ndarray, np.ndarray]:
    """Return an item's partners and their counts."""
    offsets = pairs.offsets
    others = pairs.others
    counts = pairs.counts
    if len(pairs.patch_others) and pairs.patch_offsets[item] < pairs.patch_offsets[item + 1]:
        offsets = pairs.patch_offsets
        others = pairs.patch_others
        counts = pairs.patch_counts
    return span(others, offsets[item], offsets[item + 1]), span(counts, offsets[item], offsets[item + 1])


@inline
def flow_of(counts: np.ndarray) -> float:
    """Return how strongly an item leads to a partner, from the counts of their pair."""
    return counts[NEXT] + f32(0.5) * (counts[LATER] + counts[EARLIER])


def _pairs_without_patch(offsets: np.ndarray, others: np.ndarray, counts: np.ndarray, dropped: np.ndarray) -> Pairs:
    return Pairs(
        offsets=offsets,
        others=others,
        counts=counts,
        dropped=dropped,
        patch_offsets=offsets[:0],
        patch_others=others[:0],
        patch_counts=counts[:0],
    )


def _empty_rows(capacities: np.ndarray) -> Pairs:
    offsets = offsets_of(capacities)
    counts = np.empty((offsets[-1], CHANNELS), np.float32)
    return _pairs_without_patch(offsets, np.empty(offsets[-1], np.int32), counts, np.zeros(len(capacities), np.float32))


def _within_budget(capacities: np.ndarray, n_events: np.ndarray) -> np.ndarray:
    """Shorten each row to a multiple of the root of its item's events, with the largest multiple that fits."""
    multiple = 2.0 * REACH
    while (lengths := np.minimum(capacities, (multiple * np.sqrt(n_events)).astype(np.int64))).sum() > BUDGET:
        multiple *= 0.9  # so it ends within a tenth of the largest
    return lengths


def _count_rows(items: slice, capacities: np.ndarray, events: _Log, earlier: Pairs) -> list[np.ndarray]:
    """Count the partners of a range of items, and return their rows' lengths, dropped strengths, items and counts."""
    n_slots = len(capacities) + 1
    rows = _empty_rows(capacities[items])
    lengths = np.zeros(len(rows.dropped), np.int64)

    def count(first: int, stride: int) -> None:
        scratch = _Scratch(
            slots=np.zeros(n_slots, np.int32),
            met=np.zeros(n_slots, np.int32),
            totals=np.zeros((n_slots, LIFT), np.float32),
            strengths=np.empty(n_slots, np.float32),
            order=np.zeros(n_slots, np.int32),
            bins=np.empty(BINS, np.int32),
        )
        _count(events, earlier, scratch, rows, lengths, items.start, first, stride)

    in_parallel(count, len(lengths), 256)
    n_pairs = _close_gaps(rows, lengths)
    return [lengths, rows.dropped, rows.others[:n_pairs], rows.counts[:n_pairs]]


@kernel
def _count(
    events: _Log,
    earlier: Pairs,
    scratch: _Scratch,
    rows: Pairs,
    lengths: np.ndarray,
    first_item: int,
    first: int,
    stride: int,
) -> None:
    for row in range(first, len(lengths), stride):
        if rows.offsets[row] == rows.offsets[row + 1]:
            continue
        item = first_item + row
        n_met = _meet_earlier_partners(earlier, item, scratch)
        n_met = _meet_partners(events, item, scratch, n_met)
        lengths[row] = _keep_strongest(events, scratch, n_met, earlier.dropped[item], rows, row)
        for slot in range(n_met + 1):
            scratch.slots[scratch.met[slot]] = 0
            for channel in range(LIFT):
                scratch.totals[slot, channel] = 0


@helper
def _meet_earlier_partners(earlier: Pairs, item: int, scratch: _Scratch) -> int:
    """Start the totals from the item's earlier row, and return the number of partners."""
    n_met = 0
    for pair in range(earlier.offsets[item], earlier.offsets[item + 1]):
        n_met += 1
        scratch.slots[earlier.others[pair]] = n_met
        scratch.met[n_met] = earlier.others[pair]
        for channel in range(LIFT):
            scratch.totals[n_met, channel] = earlier.counts[pair, channel]
    return n_met


@helper
def _meet_partners(events: _Log, item: int, scratch: _Scratch, n_met: int) -> int:
    """Add up what stands around each of the item's events, and return the new number of partners."""
    timeline = events.timeline
    positions = timeline.positions
    times = events.times
    for occurrence in range(timeline.item_offsets[item], timeline.item_offsets[item + 1]):
        _prefetch_around(events, positions[lesser(occurrence + 3, len(positions) - 1)])
        here = positions[occurrence]
        before, after = margins_of(timeline, here)
        for there in range(here - lesser(before, REACH), here + lesser(after, REACH) + 1):
            if there == here:
                continue
            other = timeline.items[there]
            is_new = scratch.slots[other] == 0
            n_met = select(is_new, n_met + 1, n_met)
            slot = select(is_new, n_met, scratch.slots[other])
            scratch.slots[other] = slot
            scratch.met[slot] = other
            weight = events.weights[there] if len(events.weights) else f32(1)
            channel = NEXT if there == here + 1 else LATER if there > here else EARLIER
            scratch.totals[slot, channel] += weight * FADING[abs(there - here)]
            scratch.totals[slot, TOGETHER] += weight * closeness(times[there] - times[here])
    return n_met


@inline
def _prefetch_around(events: _Log, position: int) -> None:
    """Fetch an event's surroundings. Three places that are under a cache line apart cover most of the REACH."""
    prefetch(events.timeline.margins[position], 0)
    for near in range(position - 6, position + 7, 6):
        prefetch(events.timeline.items, near)
        prefetch(events.times, near)


@helper
def _keep_strongest(events: _Log, scratch: _Scratch, n_met: int, dropped_earlier: float, rows: Pairs, row: int) -> int:
    """Write the strongest partners into the row, and return how many they are."""
    strengths = span(scratch.strengths, 0, n_met)
    row_total: Any = np.float64(dropped_earlier)
    for n in range(n_met):
        totals = scratch.totals[n + 1]
        strengths[n] = greater(NEXT_WEIGHT * totals[NEXT] + totals[LATER] + EARLIER_WEIGHT * totals[EARLIER], f32(0))
        row_total += strengths[n]
    start = rows.offsets[row]
    n_kept = largest(strengths, rows.offsets[row + 1] - start, scratch.order, scratch.bins)
    while n_kept and strengths[scratch.order[n_kept - 1]] < CANCELLED:
        n_kept -= 1
    dropped = row_total
    for place in range(n_kept):
        n = scratch.order[place]
        other = scratch.met[n + 1]
        rows.others[start + place] = other
        counts = rows.counts[start + place]
        for channel in range(LIFT):
            counts[channel] = greater(scratch.totals[n + 1, channel], f32(0))
        counts[LIFT] = quick_log(1 + strengths[n] / (row_total * events.shares[other] + 0.5))
        dropped -= strengths[n]
    rows.dropped[row] = greater(dropped, 0.0)
    return n_kept


@kernel
def _close_gaps(rows: Pairs, lengths: np.ndarray) -> int:
    """Move each row up to the end of the one before it, and return the number of pairs."""
    n_pairs = 0
    for row in range(len(lengths)):
        for pair in range(rows.offsets[row], rows.offsets[row] + lengths[row]):
            rows.others[n_pairs] = rows.others[pair]
            for channel in range(CHANNELS):
                rows.counts[n_pairs, channel] = rows.counts[pair, channel]
            n_pairs += 1
    return n_pairs
