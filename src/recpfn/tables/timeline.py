"""The log's events, indexed by item and by time. A tick is the number of events strictly before a moment."""

from typing import Any

import numpy as np

from recpfn._native.kernels import f4, inline, kernel, lesser, u8
from recpfn._native.structs import Struct
from recpfn.data.sequences import Sequences, offsets_of
from recpfn.data.visits import SESSION
from recpfn.tables.table import Table, Tables


def index_events(log: Sequences, n_items: int) -> Struct:
    """Without a clock every time and tick is 0."""
    times, size = log.column("times"), len(log.items)
    by_time = np.argsort(times, kind="stable")
    timeline = Struct(
        items=log.items,
        margins=np.empty(size, np.uint8),  # see `margins_of`
        ticks=np.empty(size, np.int32),
        sorted_times=times[by_time],  # which turn a moment into a tick
        items_by_time=log.items[by_time],
        item_offsets=offsets_of(np.bincount(log.items, minlength=n_items)),  # of each item's `positions`, oldest first
        positions=np.empty(size, np.int32),
        position_ticks=np.empty(size, np.int32),
    )
    _index(timeline, Struct(offsets=log.offsets, by_time=by_time, ends=timeline.item_offsets.copy()))
    return timeline


def _build(tables: Tables) -> Struct:
    return index_events(tables.log, tables.n_items)


def _patch(timeline: Struct, tables: Tables) -> Struct:
    return timeline.replace(item_offsets=tables.grown(timeline.item_offsets))


TIMELINE = Table("timeline", _build, _patch)


@inline
def margins_of(timeline: Struct, event: int) -> tuple[int, int]:
    """How many events stand before and after this one in its sequence, each counted up to 15."""
    both: Any = np.int64(timeline.margins[event])
    return both >> 4, both & 15


@inline
def closeness(seconds: float) -> float:
    """Events that lie SESSION apart count half as one session."""
    return f4(SESSION) / (f4(SESSION) + abs(f4(seconds)))


@inline
def first_from(ticks: np.ndarray, low: int, high: int, tick: int) -> int:
    """The first place in the sorted range low:high whose tick is at least `tick`."""
    size = high - low
    while size > 1:
        low = past_half(ticks, low, size >> 1, tick)
        size -= size >> 1
    return low + (size == 1 and ticks[u8(low)] < tick)


@inline
def past_half(ticks: np.ndarray, low: int, half: int, tick: int) -> int:
    """One step of a binary search, with no branch to mispredict."""
    return low + (half & ((ticks[u8(low + half - 1)] - tick) >> 63))


@kernel
def _index(timeline: Struct, log: Struct) -> None:
    offsets, ends, times, tick = log.offsets, log.ends, timeline.sorted_times, 0
    for n in range(len(offsets) - 1):
        for event in range(offsets[n], offsets[n + 1]):
            timeline.margins[event] = lesser(event - offsets[n], 15) << 4 | lesser(offsets[n + 1] - 1 - event, 15)
    for n in range(len(times)):  # a counting sort
        item, event, tick = timeline.items_by_time[n], log.by_time[n], n if times[n] > times[tick] else tick
        timeline.ticks[event], timeline.positions[ends[item]], timeline.position_ticks[ends[item]] = tick, event, tick
        ends[item] += 1


def has_clock(tables: Tables) -> bool:
    return tables.log.times is not None
