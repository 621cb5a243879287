"""The log's events, indexed by item and by time."""

from typing import NamedTuple

import numpy as np
from numba import njit

from recpfn.sequences import Sequences, offsets_of

SITTING = 1800.0  # seconds: events this far apart count half as one sitting


class Timeline(NamedTuple):
    """A tick is the number of events strictly before a moment. Without a clock every time and tick is 0."""

    items: np.ndarray
    owners: np.ndarray
    times: np.ndarray
    weights: np.ndarray
    ticks: np.ndarray
    items_by_time: np.ndarray
    item_offsets: np.ndarray  # item i's events are positions[item_offsets[i]:item_offsets[i + 1]], oldest first
    positions: np.ndarray
    position_ticks: np.ndarray


def build_timeline(log: Sequences, n_items: int) -> tuple[Timeline, np.ndarray]:
    """The timeline, and the sorted times, which turn a moment into a tick."""
    times = np.zeros(len(log.items)) if log.times is None else log.times
    weights = np.ones(len(log.items), np.float32) if log.weights is None else log.weights
    by_time = np.argsort(times, kind="stable")
    sorted_times, items_by_time = times[by_time], log.items[by_time]
    ticks = np.empty(len(times), np.int32)
    ticks[by_time] = np.searchsorted(sorted_times, sorted_times)
    positions = by_time[np.argsort(items_by_time, kind="stable")].astype(np.int32)
    offsets = offsets_of(np.bincount(log.items, minlength=n_items))
    timeline = Timeline(
        log.items, log.owners, times, weights, ticks, items_by_time, offsets, positions, ticks[positions]
    )
    return timeline, sorted_times


@njit(inline="always")
def closeness(seconds: float) -> float:
    return SITTING / (SITTING + abs(seconds))


@njit(inline="always")
def first_from(ticks: np.ndarray, low: int, high: int, tick: int) -> int:
    """The first place in the sorted range low:high whose tick is at least `tick`."""
    size = high - low
    while size > 1:  # with no branch to mispredict
        half = size >> 1
        low += half & -np.int64(ticks[np.uint64(low + half - 1)] < tick)  # type: ignore[assignment]
        size -= half
    return low + (size == 1 and ticks[np.uint64(low)] < tick)
