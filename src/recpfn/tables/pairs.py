"""For each item, the items that most often stand near it in someone's history, with counts."""

from typing import NamedTuple, Self

import numpy as np

from recpfn.context.timeline import Timeline, closeness, margins_of
from recpfn.kernels import BINS, f4, inline, kernel, largest, quick_log, step
from recpfn.lanes import prefetch
from recpfn.sequences import Sequences, offsets_of
from recpfn.threads import in_parallel

REACH = 10  # steps either way
ROW = 256  # partners kept for an item
BUDGET = 32_000_000  # pairs. Past it, rare items keep fewer partners
# How the partner stood: next, later, earlier (each 1/√distance), in the same sitting; and how far above chance.
NEXT, LATER, EARLIER, TOGETHER, LIFT = range(5)
CHANNELS = 5
FADING = (1 / np.sqrt(np.maximum(np.arange(REACH + 1), 1))).astype(np.float32)


class Pairs(NamedTuple):
    """Item i's partners are others[offsets[i]:offsets[i + 1]], strongest first."""

    offsets: np.ndarray
    others: np.ndarray
    counts: np.ndarray  # (pairs, CHANNELS)
    dropped: np.ndarray  # (items,): the strength of the partners that were not kept

    @classmethod
    def with_room(cls, lengths: np.ndarray) -> Self:
        offsets = offsets_of(lengths)
        counts = np.empty((offsets[-1], CHANNELS), np.float32)
        return cls(offsets, np.empty(offsets[-1], np.int32), counts, np.zeros(len(lengths), np.float32))


def count_pairs(log: Sequences, timeline: Timeline, popularity: np.ndarray, earlier: Pairs | None = None) -> Pairs:
    """With `earlier`, there are rows for the log's items alone, and its counts are added to those."""
    events = np.diff(timeline.item_offsets)
    room = np.minimum(events * 2 * REACH, ROW)
    if earlier is not None:
        room = np.minimum(room + np.diff(earlier.offsets), ROW) * (events > 0)
    elif room.sum() > BUDGET:
        room = _within_budget(room, events)
    pairs, sizes = Pairs.with_room(room), np.zeros(len(room), np.int64)
    shares = popularity / np.float32(max(popularity.sum(), 1))
    times = timeline.sorted_times if log.times is None else log.times
    weights = np.empty(0, np.float32) if log.weights is None else log.weights
    arguments = timeline, times, weights, shares, earlier or Pairs.with_room(np.zeros_like(room)), pairs, sizes
    in_parallel(lambda first, stride: _count(*arguments, first, stride), len(room), 256)
    used = _close_up(pairs, sizes)
    return pairs._replace(others=pairs.others[:used], counts=pairs.counts[:used])


def _within_budget(room: np.ndarray, events: np.ndarray) -> np.ndarray:
    """Rows as long as a multiple of the root of the item's events."""
    scale, roots = 2.0 * REACH, np.sqrt(events)
    while (lengths := np.minimum(room, (scale * roots).astype(np.int64))).sum() > BUDGET:
        scale *= 0.9
    return lengths


@inline
def strength_of(counts: np.ndarray) -> float:
    return f4(2) * counts[NEXT] + counts[LATER] + f4(0.6) * counts[EARLIER]


@kernel
def _count(
    timeline: Timeline,
    times: np.ndarray,
    weights: np.ndarray,
    shares: np.ndarray,
    earlier: Pairs,
    pairs: Pairs,
    sizes: np.ndarray,
    first: int,
    stride: int,
) -> None:
    """Row 0 of `totals` is not used, so that a slot of 0 can mean an item that has not been met."""
    room = len(shares) + 1
    slots, met, order = np.zeros(room, np.int32), np.empty(room, np.int32), np.empty(room, np.int32)
    totals, strength, bins = np.zeros((room, LIFT), np.float32), np.empty(room, np.float32), np.empty(BINS, np.int32)
    for item in range(first, len(shares), stride):
        start, end = pairs.offsets[item], pairs.offsets[item + 1]
        if start == end:
            continue
        size = 0
        for pair in range(earlier.offsets[item], earlier.offsets[item + 1]):
            size += 1
            slots[earlier.others[pair]], met[size] = size, earlier.others[pair]
            for channel in range(LIFT):
                totals[size, channel] = earlier.counts[pair, channel]
        size = _meet(timeline, times, weights, item, slots, met, totals, size)
        row_total = earlier.dropped[item] + 0.0
        for n in range(size):
            strength[n] = max(strength_of(totals[n + 1]), 0)
            row_total, slots[met[n + 1]] = row_total + strength[n], 0
        left, sizes[item] = row_total, largest(strength[:size], end - start, order, bins)
        while sizes[item] and strength[order[sizes[item] - 1]] < 1e-5:  # what a patch added and took away again
            sizes[item] -= 1
        for place in range(sizes[item]):
            n = order[place]
            pairs.others[start + place], left = met[n + 1], left - strength[n]
            for channel in range(LIFT):
                pairs.counts[start + place, channel] = max(totals[n + 1, channel], 0)
            pairs.counts[start + place, LIFT] = quick_log(1 + strength[n] / (row_total * shares[met[n + 1]] + 0.5))
        pairs.dropped[item], totals[: size + 1] = max(left, 0), 0


@step
def _meet(
    timeline: Timeline,
    times: np.ndarray,
    weights: np.ndarray,
    item: int,
    slots: np.ndarray,
    met: np.ndarray,
    totals: np.ndarray,
    size: int,
) -> int:
    """Add up what stands around each of the item's events. Returns the number of partners."""
    items, positions = timeline.items, timeline.positions
    for visit in range(timeline.item_offsets[item], timeline.item_offsets[item + 1]):
        here, soon = positions[visit], positions[min(visit + 3, len(positions) - 1)]
        prefetch(timeline.margins, soon)
        for near in range(soon - 6, soon + 7, 6):
            prefetch(items, near)
            prefetch(times, near)
        before, after = margins_of(timeline.margins, here)
        for there in range(here - min(before, REACH), here + min(after, REACH) + 1):
            if there == here:
                continue
            other, weight = items[there], weights[there] if len(weights) else f4(1)
            new = slots[other] == 0
            size += new
            slot = slots[other] + new * size
            slots[other], met[slot] = slot, other
            channel = NEXT if there == here + 1 else LATER if there > here else EARLIER
            totals[slot, channel] += weight * FADING[abs(there - here)]
            totals[slot, TOGETHER] += weight * closeness(times[there] - times[here])
    return size


@kernel
def _close_up(pairs: Pairs, sizes: np.ndarray) -> int:
    """Move each row up to the one before it, in place."""
    used = 0
    for item, size in enumerate(sizes):
        start, pairs.offsets[item] = pairs.offsets[item], used
        for pair in range(start, start + size):
            pairs.others[used] = pairs.others[pair]
            for channel in range(CHANNELS):
                pairs.counts[used, channel] = pairs.counts[pair, channel]
            used += 1
    pairs.offsets[-1] = used
    return used
