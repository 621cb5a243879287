"""Orders and visits in a log, and the pace at which they come."""

from dataclasses import replace

import numpy as np

from recpfn.data.sequences import Sequences

SESSION = 1800.0  # seconds: a longer pause ends a session
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, with well-spread bits


def opens_history(log: Sequences) -> np.ndarray:
    opens = np.zeros(len(log.items) + 1, bool)
    opens[log.offsets] = True
    return opens[:-1]


def opens_order(log: Sequences) -> np.ndarray:
    """An event outside any order counts as one of its own."""
    orders = log.column("orders")
    return opens_history(log) | (orders == 0) | (orders != np.roll(orders, 1))


def opens_visit(log: Sequences) -> np.ndarray:
    """A visit ends with a pause or with a finished order."""
    opens = opens_history(log)
    if log.times is not None:
        opens[1:] |= np.diff(log.times) > SESSION
    if log.orders is not None:
        opens[1:] |= (log.orders[:-1] != 0) & (log.orders[1:] != log.orders[:-1])
    return opens


def starts_of(opens: np.ndarray) -> np.ndarray:
    """For each event, the latest one up to it that is marked."""
    return np.maximum.accumulate(np.arange(len(opens)) * opens)


def as_evidence(log: Sequences) -> Sequences:
    """Each order's lines in a shuffle that their order in the file cannot change, and dislikes with no weight."""
    if log.orders is not None and log.orders.any():
        together = opens_order(log) if log.times is None else opens_history(log) | (log.times != np.roll(log.times, 1))
        lots = (log.items.astype(np.uint64) + log.orders.astype(np.uint64)) * _MIXER
        lots = (lots ^ lots >> np.uint64(29)) * _MIXER * (log.orders != 0)
        log = log.reordered(np.lexsort((log.column("types") * (log.orders != 0), lots, log.orders, together.cumsum())))
    return log if log.disliked is None else replace(log, weights=log.event_weights * ~log.disliked)


def are_targets(log: Sequences, target: tuple[int, ...]) -> np.ndarray:
    """For each event, whether it is one to predict. No option about types drops one of the unnamed type."""
    wanted = np.isin(log.column("types"), (0, *target)) if target else np.ones(len(log.items), bool)
    return wanted if log.disliked is None else wanted & ~log.disliked


def has_calendar(log: Sequences) -> bool:
    """Whether users share one clock. Where most start at the same time, it only numbers their steps or visits."""
    if log.times is None or not len(log.times):
        return False
    firsts = log.times[log.offsets[:-1][log.lengths > 0]]
    return len(firsts) < 10 or (firsts == firsts.min()).mean() < 0.5
