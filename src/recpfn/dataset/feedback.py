"""What stands of a history once returns have cancelled purchases, and later ratings have replaced earlier ones.

An event that no longer counts is void: its weight is 0, and it is no dislike. Where nothing that the user bought of an
item is left, or their last rating of it is low, the purchases or the ratings all become dislikes.
"""

from dataclasses import replace

import numpy as np

from recpfn._native.kernels import inline, kernel, lesser
from recpfn._native.structs import Struct
from recpfn.dataset.sequences import Sequences

WHOLE_PURCHASE = -np.inf  # the quantity of a refund that names none
NO_EVENT = -1
LEDGER = [("units_owed", "f4"), ("purchases_owed", "i4"), ("is_kept", "?"), ("last_rated", "i8")]


class _Events(Struct):
    offsets: np.ndarray
    items: np.ndarray
    rated: np.ndarray
    quantities: np.ndarray
    weights: np.ndarray
    disliked: np.ndarray
    is_undone: np.ndarray  # whether the event is a return, or a purchase that one has cancelled


def resolve_feedback(log: Sequences) -> Sequences:
    """Return the same events, with those that were cancelled or replaced marked as void or as dislikes."""
    has_dislikes = log.disliked is not None and log.disliked.any()
    has_returns = has_dislikes and log.quantities is not None
    has_ratings = log.rated is not None and (has_dislikes or log.weights is not None)
    if not (has_returns or has_ratings) or not len(log.items):
        return log
    events = _Events(
        offsets=log.offsets.astype(np.int64),
        items=log.items.astype(np.int32),
        rated=log.column("rated").astype(np.uint8),
        quantities=log.column("quantities").copy(),
        weights=log.event_weights.copy(),
        disliked=log.column("disliked").copy(),
        is_undone=np.zeros(len(log.items), bool),
    )
    ledger = np.zeros(int(log.items.max()) + 1, LEDGER)
    ledger["last_rated"] = NO_EVENT
    _resolve(events, ledger)
    quantities = None if log.quantities is None else events.quantities
    return replace(log, quantities=quantities, weights=events.weights, disliked=events.disliked)


def standing_events(log: Sequences) -> Sequences:
    """Return a log with its feedback resolved, and without its void events."""
    log = resolve_feedback(log)
    if log.weights is None or log.weights.all():
        return log
    return log.keep((log.weights != 0) | log.column("disliked"))


def liked_events(log: Sequences) -> Sequences:
    """Return a log's standing events, less the dislikes."""
    log = standing_events(log)
    return log if log.disliked is None else log.keep(~log.disliked)


@kernel
def _resolve(events: _Events, ledger: np.ndarray) -> None:
    """Walk each history backwards. `ledger` has a record for each item, and is left clean."""
    for n in range(len(events.offsets) - 1):
        start = events.offsets[n]
        end = events.offsets[n + 1]
        for event in range(end - 1, start - 1, -1):
            is_void = events.weights[event] == 0 and not events.disliked[event]
            if not is_void:
                _net_returns(events, event, ledger)
                _replace_rating(events, event, ledger)
        for event in range(start, end):
            if events.is_undone[event]:
                events.quantities[event] = 0
                events.weights[event] = 0
                events.disliked[event] = not ledger[events.items[event]].is_kept
        for event in range(start, end):
            entry = ledger[events.items[event]]
            entry.units_owed = 0
            entry.purchases_owed = 0
            entry.is_kept = False
            entry.last_rated = NO_EVENT


@inline
def _net_returns(events: _Events, event: int, ledger: np.ndarray) -> None:
    """Enter a return in the ledger, or set a purchase against the later returns that are there."""
    entry = ledger[events.items[event]]
    quantity = events.quantities[event]
    if quantity == WHOLE_PURCHASE:
        entry.purchases_owed += 1
        events.is_undone[event] = True
    elif quantity < 0:
        entry.units_owed -= quantity
        entry.is_kept = entry.is_kept or events.weights[event] == 0  # a cancellation says nothing against the item
        events.is_undone[event] = True
    elif quantity > 0 and entry.purchases_owed:
        entry.purchases_owed -= 1
        events.is_undone[event] = True
    elif quantity > 0:
        returned = lesser(entry.units_owed, quantity)
        entry.units_owed -= returned
        events.quantities[event] -= returned
        events.is_undone[event] = returned == quantity
        entry.is_kept = entry.is_kept or returned < quantity


@inline
def _replace_rating(events: _Events, event: int, ledger: np.ndarray) -> None:
    """Enter an item's last rating in the ledger, or overrule an earlier one that differs from it."""
    entry = ledger[events.items[event]]
    if not events.rated[event]:
        return
    last = entry.last_rated
    if last == NO_EVENT:
        entry.last_rated = event
    elif events.disliked[event] != events.disliked[last]:
        events.weights[event] = 0
        events.disliked[event] = events.disliked[last]
    elif events.rated[event] != events.rated[last] and not events.disliked[event]:
        events.weights[event] = events.weights[last]
