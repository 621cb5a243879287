"""The log's events, indexed by item and by time. A moment's tick is the number of events strictly before it."""

from typing import Any

import numpy as np

from recpfn._native.kernels import f32, inline, kernel, lesser, select, unsigned
from recpfn._native.structs import Struct
from recpfn.dataset.parts import IN_MEMORY, Partitioning
from recpfn.dataset.sequences import Sequences, offsets_of
from recpfn.dataset.visits import SESSION
from recpfn.signals.core.table import Table, Tables

MOST_MARGIN = 15
BEFORE, AFTER = range(2)
SAMPLED_A_PART = 64  # times that are sampled for each part, to choose where the parts of a sort by time begin


class Timeline(Struct):
    """Without a clock, every time and every tick is 0."""

    # For each event, in the log's order:
    items: np.ndarray
    margins: np.ndarray  # (events, 2): how many events of its sequence stand BEFORE and AFTER it, up to MOST_MARGIN
    ticks: np.ndarray
    # For each event, in time order:
    sorted_times: np.ndarray
    items_by_time: np.ndarray
    # Item i's events, oldest first, are at positions[item_offsets[i]:item_offsets[i + 1]] of the log.
    item_offsets: np.ndarray
    positions: np.ndarray
    position_ticks: np.ndarray


def index_events(log: Sequences, n_items: int, partitioning: Partitioning = IN_MEMORY) -> Timeline:
    """Build the timeline of any log."""
    size = len(log.items)
    times = partitioning.column(log, "times")
    timeline = Timeline(
        items=log.items,
        margins=partitioning.zeros((size, 2), np.uint8),
        ticks=partitioning.zeros((size,), np.int32),
        sorted_times=partitioning.zeros((size,), np.float64),
        items_by_time=partitioning.zeros((size,), np.int32),
        item_offsets=offsets_of(partitioning.total(log, Sequences.event_counts, n_items)),
        positions=partitioning.zeros((size,), np.int32),
        position_ticks=partitioning.zeros((size,), np.int32),
    )
    _count_margins(log.offsets, timeline.margins)
    _index_by_item(timeline, times, _time_order(times, partitioning), timeline.item_offsets.copy())
    return timeline


def _build(tables: Tables) -> Timeline:
    return index_events(tables.log, tables.n_items, tables.partitioning)


def _patch(timeline: Timeline, tables: Tables) -> Timeline:
    return timeline.replace(item_offsets=tables.pad_for_new_items(timeline.item_offsets))


TIMELINE = Table("timeline", _build, _patch)


def has_clock(tables: Tables) -> bool:
    return tables.log.times is not None


def positions_since(tables: Tables, tick: float) -> np.ndarray:
    """Return the positions of the events whose tick is at least this one, in the log's order."""
    ticks = tables[TIMELINE].ticks
    parts = tables.partitioning.blocks(len(ticks))
    return np.concatenate([part.start + np.flatnonzero(ticks[part] >= tick) for part in parts])


def _time_order(times: np.ndarray, partitioning: Partitioning) -> np.ndarray:
    """Return the positions that sort the times stably. They are dealt into buckets, which are then sorted one by one.

    Each bound between two buckets has a bucket to itself, so a time that very many events share needs no sorting.
    """
    parts = partitioning.blocks(len(times))
    if len(parts) == 1:
        return np.argsort(times, kind="stable").astype(np.int32)
    sample = np.sort(times[:: len(times) // (SAMPLED_A_PART * len(parts)) + 1])
    bounds = np.unique(sample[:: SAMPLED_A_PART // 2])
    edges = np.column_stack([bounds, np.nextafter(bounds, np.inf)]).ravel()

    def buckets_of(part: slice) -> np.ndarray:
        return np.searchsorted(edges, times[part], side="right")

    offsets = offsets_of(np.sum([np.bincount(buckets_of(part), minlength=len(edges) + 1) for part in parts], axis=0))
    order = partitioning.zeros((len(times),), np.int32)
    next_places = offsets.copy()
    for part in parts:
        _deal(buckets_of(part), part.start, next_places, order)
    for start, end in zip(offsets[::2], offsets[1::2], strict=True):
        positions = np.array(order[start:end])
        order[start:end] = positions[np.argsort(times[positions], kind="stable")]
    return order


@kernel
def _deal(buckets: np.ndarray, first_position: int, next_places: np.ndarray, order: np.ndarray) -> None:
    for n, bucket in enumerate(buckets):
        order[next_places[bucket]] = first_position + n
        next_places[bucket] += 1


@kernel
def _count_margins(offsets: np.ndarray, margins: np.ndarray) -> None:
    for n in range(len(offsets) - 1):
        for event in range(offsets[n], offsets[n + 1]):
            margins[event, BEFORE] = lesser(event - offsets[n], MOST_MARGIN)
            margins[event, AFTER] = lesser(offsets[n + 1] - 1 - event, MOST_MARGIN)


@kernel
def _index_by_item(timeline: Timeline, times: np.ndarray, by_time: np.ndarray, next_places: np.ndarray) -> None:
    """Walk the events in time order, and file each under its item."""
    for n, event in enumerate(by_time):
        timeline.sorted_times[n] = times[event]
        timeline.items_by_time[n] = timeline.items[event]
    tick = 0
    for n, event in enumerate(by_time):
        if timeline.sorted_times[n] > timeline.sorted_times[tick]:
            tick = n
        item = timeline.items_by_time[n]
        timeline.ticks[event] = tick
        timeline.positions[next_places[item]] = event
        timeline.position_ticks[next_places[item]] = tick
        next_places[item] += 1


@inline
def margins_of(timeline: Timeline, event: int) -> tuple[Any, Any]:
    """Return how many events stand before and after this one in its sequence, each counted up to MOST_MARGIN."""
    margins = timeline.margins[unsigned(event)]
    return np.int64(margins[BEFORE]), np.int64(margins[AFTER])


@inline
def closeness(seconds: float) -> float:
    """Return how far two events that lie this far apart count as one session: 1 for none, and a half for SESSION."""
    return f32(SESSION) / (f32(SESSION) + abs(f32(seconds)))


@inline
def first_from(values: np.ndarray, low: int, high: int, least: int) -> int:
    """Return the first place in the sorted range low:high whose value is at least `least`, or else `high`."""
    size = high - low
    while size > 1:
        low = past_half(values, low, size // 2, least)
        size -= size // 2
    return low + 1 if size == 1 and values[unsigned(low)] < least else low


@inline
def past_half(values: np.ndarray, low: int, half: int, least: int) -> int:
    """Take one step of a binary search, with no branch to mispredict."""
    return select(values[unsigned(low + half - 1)] < least, low + half, low)
