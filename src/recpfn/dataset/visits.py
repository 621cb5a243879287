"""Where a log's histories, orders and visits start."""

from dataclasses import replace

import numpy as np

from recpfn.dataset.feedback import standing_events
from recpfn.dataset.sequences import Sequences

SESSION = 1800.0  # seconds: a longer pause ends a session
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # an odd number with well-spread bits


def starts_history(log: Sequences) -> np.ndarray:
    """Mark each event that is the first of its sequence."""
    is_first = np.zeros(len(log.items) + 1, bool)
    is_first[log.offsets] = True
    return is_first[:-1]


def starts_order(log: Sequences) -> np.ndarray:
    """Mark each event that is the first of its order. An event outside any order counts as an order of its own."""
    orders = log.column("orders")
    return starts_history(log) | (orders == 0) | (orders != np.roll(orders, 1))


def starts_visit(log: Sequences, pause: float = SESSION) -> np.ndarray:
    """Mark each event that is the first of its visit. A visit ends with a pause or with a finished order."""
    is_first = starts_history(log)
    if log.times is not None:
        is_first[1:] |= np.diff(log.times) > pause
    if log.orders is not None:
        is_first[1:] |= (log.orders[:-1] != 0) & (log.orders[1:] != log.orders[:-1])
    return is_first


def latest_start(is_start: np.ndarray) -> np.ndarray:
    """Return, for each event, the position of the latest marked event up to and including it."""
    return np.maximum.accumulate(np.where(is_start, np.arange(len(is_start)), 0))


def as_evidence(log: Sequences) -> Sequences:
    """Prepare a log for a model that takes orders as sets and can weigh dislikes.

    Void events go, each order's lines are put in a shuffle that their order in the file cannot change, and dislikes
    lose their weight.
    """
    log = standing_events(log)
    if log.orders is not None and log.orders.any():
        log = log.reorder(_shuffle_of_lines(log, log.orders))
    if log.disliked is not None:
        log = replace(log, weights=np.where(log.disliked, np.float32(0), log.event_weights))
    return log


def _shuffle_of_lines(log: Sequences, orders: np.ndarray) -> np.ndarray:
    if log.times is None:
        starts_group = starts_order(log)
    else:
        starts_group = starts_history(log) | (log.times != np.roll(log.times, 1))
    hashes = (log.items.astype(np.uint64) + orders.astype(np.uint64)) * _MIXER
    hashes = (hashes ^ hashes >> np.uint64(29)) * _MIXER
    is_line = orders != 0  # other events go first among those of one time, in their given order
    keys = np.where(is_line, log.column("types"), 0), np.where(is_line, hashes, 0), orders, starts_group.cumsum()
    return np.lexsort(keys)


def are_targets(log: Sequences, target: tuple[int, ...]) -> np.ndarray:
    """Mark the events to predict: those of the target's types or of the unnamed type, less the dislikes."""
    is_target = np.isin(log.column("types"), (0, *target)) if target else np.ones(len(log.items), bool)
    return is_target if log.disliked is None else is_target & ~log.disliked


def has_calendar(log: Sequences) -> bool:
    """Tell whether users share one clock. Where most start at the same time, it only numbers their steps or visits."""
    if log.times is None or not len(log.times):
        return False
    first_times = log.times[log.offsets[:-1][log.lengths > 0]]
    return len(first_times) < 10 or (first_times == first_times.min()).mean() < 0.5
