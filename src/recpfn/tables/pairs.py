"""For each item, the items that most often stand near it in someone's history, with counts.

Item i's partners are others[offsets[i]:offsets[i + 1]], strongest first. A patch holds whole rows that replace those.
"""

import numpy as np

from recpfn._native.kernels import f4, greater, inline, kernel, lesser, span, step
from recpfn._native.selection import BINS, largest
from recpfn._native.simd import prefetch, quick_log
from recpfn._native.structs import Struct
from recpfn._native.threads import in_parallel
from recpfn.data.sequences import Sequences, offsets_of
from recpfn.tables.popularity import popularity_of
from recpfn.tables.table import Table, Tables
from recpfn.tables.timeline import TIMELINE, closeness, index_events, margins_of

REACH = 10  # steps either way
ROW = 256  # partners kept for an item
BUDGET = 32_000_000  # pairs. Past it, rare items keep fewer partners
# How the partner stood: next, later, earlier (each 1/√distance), in the same session; and how far above chance.
NEXT, LATER, EARLIER, TOGETHER, LIFT = range(5)
CHANNELS = 5
FADING = (1 / np.sqrt(np.maximum(np.arange(REACH + 1), 1))).astype(np.float32)
CANCELLED = 1e-5  # the strength that rounding leaves of what a patch added and took away again


def count_pairs(log: Sequences, timeline: Struct, popularity: np.ndarray, earlier: Struct | None = None) -> Struct:
    """With `earlier`, there are rows for the log's items alone, and its counts are added to those."""
    events, n_items = np.diff(timeline.item_offsets), len(popularity)
    room = np.minimum(events * 2 * REACH, ROW)
    if earlier is not None:
        room = np.minimum(room + np.diff(earlier.offsets), ROW) * (events > 0)
    elif room.sum() > BUDGET:
        room = _within_budget(room, events)
    pairs, earlier = _with_room(room), earlier or _with_room(np.zeros_like(room))
    shared = Struct(
        timeline=timeline,
        times=timeline.sorted_times if log.times is None else log.times,
        weights=np.empty(0, np.float32) if log.weights is None else log.weights,
        shares=popularity / np.float32(max(popularity.sum(), 1)),
        sizes=np.zeros(n_items, np.int64),
    )

    def count(first: int, stride: int) -> None:
        own = {name: np.zeros(n_items + 1, np.int32) for name in ("slots", "met", "order")}
        own |= {"totals": np.zeros((n_items + 1, LIFT), np.float32), "strength": np.empty(n_items, np.float32)}
        _count(shared.replace(bins=np.empty(BINS, np.int32), **own), earlier, pairs, first, stride)

    in_parallel(count, n_items, 256)
    used = _close_up(pairs, shared.sizes)
    return pairs.replace(others=pairs.others[:used], counts=pairs.counts[:used])


def _build(tables: Tables) -> Struct:
    return count_pairs(tables.log, tables[TIMELINE], popularity_of(tables))


def _patch(built: Struct, tables: Tables) -> Struct:
    assert tables.change is not None
    pairs = built.replace(offsets=tables.grown(built.offsets), dropped=tables.grown(built.dropped, 0))
    patch = count_pairs(tables.change, index_events(tables.change, tables.n_items), popularity_of(tables), pairs)
    return pairs.replace(patch_offsets=patch.offsets, patch_others=patch.others, patch_counts=patch.counts)


PAIRS = Table("pairs", _build, _patch)


@inline
def partners_of(pairs: Struct, item: int) -> tuple[np.ndarray, np.ndarray]:
    """The partners and their counts."""
    offsets, others, counts = pairs.offsets, pairs.others, pairs.counts
    if len(pairs.patch_others) and pairs.patch_offsets[item] < pairs.patch_offsets[item + 1]:
        offsets, others, counts = pairs.patch_offsets, pairs.patch_others, pairs.patch_counts
    return span(others, offsets[item], offsets[item + 1]), span(counts, offsets[item], offsets[item + 1])


@inline
def flow_of(counts: np.ndarray) -> float:
    return counts[NEXT] + f4(0.5) * (counts[LATER] + counts[EARLIER])


def _with_room(lengths: np.ndarray) -> Struct:
    offsets = offsets_of(lengths)
    rows = {"offsets": offsets, "others": np.empty(offsets[-1], np.int32)}
    rows["counts"] = np.empty((offsets[-1], CHANNELS), np.float32)
    no_patch = {f"patch_{name}": array[:0] for name, array in rows.items()}
    return Struct(**rows, **no_patch, dropped=np.zeros(len(lengths), np.float32))  # the strength that was not kept


def _within_budget(room: np.ndarray, events: np.ndarray) -> np.ndarray:
    """Rows as long as a multiple of the root of the item's events."""
    scale, roots = 2.0 * REACH, np.sqrt(events)
    while (lengths := np.minimum(room, (scale * roots).astype(np.int64))).sum() > BUDGET:
        scale *= 0.9
    return lengths


@kernel
def _count(work: Struct, earlier: Struct, pairs: Struct, first: int, stride: int) -> None:
    """Row 0 of `totals` is not used, so that a slot of 0 can mean an item that has not been met."""
    slots, met, totals, strength = work.slots, work.met, work.totals, work.strength
    for item in range(first, len(work.shares), stride):
        start, room, size = pairs.offsets[item], pairs.offsets[item + 1] - pairs.offsets[item], 0
        if not room:
            continue
        for pair in range(earlier.offsets[item], earlier.offsets[item + 1]):
            size += 1
            slots[earlier.others[pair]], met[size] = size, earlier.others[pair]
            for channel in range(LIFT):
                totals[size, channel] = earlier.counts[pair, channel]
        size, row_total = _meet(work, item, size), earlier.dropped[item] + 0.0
        for n in range(size):
            own = totals[n + 1]
            strength[n] = greater(f4(2) * own[NEXT] + own[LATER] + f4(0.6) * own[EARLIER], f4(0))
            row_total, slots[met[n + 1]] = row_total + strength[n], 0
        left, kept = row_total, largest(strength[:size], room, work.order, work.bins)
        while kept and strength[work.order[kept - 1]] < CANCELLED:
            kept -= 1
        for place in range(kept):
            n, counts = work.order[place], pairs.counts[start + place]
            pairs.others[start + place], left = met[n + 1], left - strength[n]
            for channel in range(LIFT):
                counts[channel] = greater(totals[n + 1, channel], f4(0))
            counts[LIFT] = quick_log(1 + strength[n] / (row_total * work.shares[met[n + 1]] + 0.5))
        pairs.dropped[item], work.sizes[item] = greater(left, 0.0), kept
        for n in range(size + 1):
            for channel in range(LIFT):
                totals[n, channel] = 0


@step
def _meet(work: Struct, item: int, size: int) -> int:
    """Add up what stands around each of the item's events. Returns the number of partners."""
    timeline, times, weights, slots, totals = work.timeline, work.times, work.weights, work.slots, work.totals
    items, positions = timeline.items, timeline.positions
    for visit in range(timeline.item_offsets[item], timeline.item_offsets[item + 1]):
        here, soon = positions[visit], positions[lesser(visit + 3, len(positions) - 1)]
        prefetch(timeline.margins, soon)
        for near in range(soon - 6, soon + 7, 6):
            prefetch(items, near)
            prefetch(times, near)
        before, after = margins_of(timeline, here)
        for there in range(here - lesser(before, REACH), here + lesser(after, REACH) + 1):
            if there == here:
                continue
            other, weight = items[there], weights[there] if len(weights) else f4(1)
            new = slots[other] == 0
            size += new
            slot = slots[other] + new * size
            slots[other], work.met[slot] = slot, other
            channel = NEXT if there == here + 1 else LATER if there > here else EARLIER
            totals[slot, channel] += weight * FADING[abs(there - here)]
            totals[slot, TOGETHER] += weight * closeness(times[there] - times[here])
    return size


@kernel
def _close_up(pairs: Struct, sizes: np.ndarray) -> int:
    """Move each row up to the one before it, in place."""
    used = 0
    for item in range(len(sizes)):
        start, pairs.offsets[item] = pairs.offsets[item], used
        for pair in range(start, start + sizes[item]):
            pairs.others[used] = pairs.others[pair]
            for channel in range(CHANNELS):
                pairs.counts[used, channel] = pairs.counts[pair, channel]
            used += 1
    pairs.offsets[-1] = used
    return used
