"""The log's events, indexed by item and by time."""

from typing import Any, NamedTuple

import numpy as np

from recpfn.kernels import f4, inline, kernel, u8
from recpfn.sequences import Sequences

SITTING = 1800.0  # seconds: events this far apart count half as one sitting


class Timeline(NamedTuple):
    """A tick is the number of events strictly before a moment. Without a clock every time and tick is 0."""

    items: np.ndarray
    margins: np.ndarray  # see `margins_of`
    ticks: np.ndarray
    sorted_times: np.ndarray  # which turn a moment into a tick
    items_by_time: np.ndarray
    item_offsets: np.ndarray  # item i's events are positions[item_offsets[i]:item_offsets[i + 1]], oldest first
    positions: np.ndarray
    position_ticks: np.ndarray


def build_timeline(log: Sequences, n_items: int) -> Timeline:
    times = np.zeros(len(log.items)) if log.times is None else log.times
    return Timeline(log.items, *_index(log.offsets, log.items, times, np.argsort(times, kind="stable"), n_items))


@inline
def margins_of(margins: np.ndarray, event: int) -> tuple[int, int]:
    """How many events stand before and after this one in its sequence, each counted up to 15."""
    both: Any = np.int64(margins[event])
    return both >> 4, both & 15


@inline
def closeness(seconds: float) -> float:
    return f4(SITTING) / (f4(SITTING) + abs(f4(seconds)))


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
def _index(offsets: np.ndarray, items: np.ndarray, times: np.ndarray, by_time: np.ndarray, n_items: int) -> tuple:
    margins, item_offsets = np.empty(len(items), np.uint8), np.zeros(n_items + 1, np.int64)
    for n in range(len(offsets) - 1):
        for event in range(offsets[n], offsets[n + 1]):
            margins[event] = min(event - offsets[n], 15) << 4 | min(offsets[n + 1] - 1 - event, 15)
            item_offsets[items[event] + 1] += 1
    item_offsets = np.cumsum(item_offsets)
    sorted_times, items_by_time, ends, tick = times[by_time], items[by_time], item_offsets.copy(), 0
    ticks, positions, position_ticks = np.empty_like(items), np.empty_like(items), np.empty_like(items)
    for n, item in enumerate(items_by_time):  # a counting sort
        tick = n if sorted_times[n] > sorted_times[tick] else tick
        ticks[by_time[n]], positions[ends[item]], position_ticks[ends[item]] = tick, by_time[n], tick
        ends[item] += 1
    return margins, ticks, sorted_times, items_by_time, item_offsets, positions, position_ticks
