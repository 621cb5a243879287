"""The probability that one of a history's items is the next target, by the types of its events so far."""

from dataclasses import replace

import numpy as np

from recpfn._native.kernels import greater, helper, inline, kernel
from recpfn._native.structs import Struct
from recpfn.dataset.sequences import Sequences
from recpfn.dataset.visits import SESSION, are_targets
from recpfn.signals.cooccurrence.table import Pairs, count_pairs, without_sequences
from recpfn.signals.core.table import Table, Tables
from recpfn.signals.core.timeline import TIMELINE

TYPES = 256
PLACES = 6  # see `place_of`
SAMPLED_EVENTS = 200_000  # target events that the probabilities are counted on
LOOK_BACK = 200  # events before each
PRIOR = 20  # cases that draw a rare state's probability towards a coarser one's
BASE_PROBABILITY = 0.01  # towards which the coarsest, that of all states together, is drawn
MAX_PRIOR_MEAN = 0.9  # of a full state. It is a product of two coarser estimates, which could pass 1
N_BEST_SELLERS = 64
TYPE_AXIS, WAS_TARGET_AXIS, PLACE_AXIS, SESSION_AXIS = range(4)  # of the counts. The last axis is the outcome


class Funnel(Struct):
    """An item's state is the type of its latest event, whether it was a target before, its place, and its session."""

    is_target: np.ndarray  # for each type
    kinds: int  # the number of types in the log
    share: float  # of the events that are targets
    worth: np.ndarray  # for each type: the probability, relative to the mean state's
    by_past: np.ndarray  # the same for (type, was a target)
    probabilities: np.ndarray  # the probability itself, for (type, was a target, place, is of the last session)
    sales: np.ndarray  # each item's target events
    again: np.ndarray  # the share of those whose user had it as a target before
    best_sellers: np.ndarray


class _Events(Struct):
    offsets: np.ndarray
    items: np.ndarray
    types: np.ndarray
    times: np.ndarray
    is_target: np.ndarray
    has_clock: int


class _Counting(Struct):
    first_target: np.ndarray  # for each item, the position at which the present history first had it as a target
    last_counted: np.ndarray  # and the target event for which it was last counted
    again: np.ndarray
    counts: np.ndarray


@inline
def place_of(rank: int) -> int:
    """Return an item's place from how many other items came since: 0, 1, 2 to 3, 4 to 7, 8 to 19, or more."""
    place = 0
    for bound in (0, 1, 3, 7, 19):
        if rank > bound:
            place += 1
    return place


def _build(tables: Tables) -> Funnel:
    sales, type_counts = tables.total(_count_targets, tables.target, tables.n_items)
    stride = int(sales.sum()) // SAMPLED_EVENTS + 1
    counts, again = tables.total(_count_states, tables.target, tables.n_items, stride)

    def probability(ignored_axes: tuple[int, ...], prior: np.ndarray | float) -> np.ndarray:
        missed, met = np.moveaxis(counts.sum(ignored_axes, keepdims=True), -1, 0)
        return (met + PRIOR * prior) / (met + missed + PRIOR)

    overall = probability((TYPE_AXIS, WAS_TARGET_AXIS, PLACE_AXIS, SESSION_AXIS), BASE_PROBABILITY)
    by_type = probability((WAS_TARGET_AXIS, PLACE_AXIS, SESSION_AXIS), overall)
    by_past = probability((PLACE_AXIS, SESSION_AXIS), by_type)
    by_recency = probability((TYPE_AXIS, WAS_TARGET_AXIS), overall)
    is_target = np.full(TYPES, not tables.target)
    is_target[[0, *tables.target]] = True
    n_events = len(tables.log.items)
    return Funnel(
        is_target=is_target,
        kinds=int(np.count_nonzero(type_counts)),
        share=float(sales.sum() / n_events) if n_events else 1.0,
        worth=(by_type / overall).ravel().astype(np.float32),
        by_past=(by_past[..., 0, 0] / overall.item()).astype(np.float32),
        probabilities=probability((), np.minimum(by_past * by_recency / overall, MAX_PRIOR_MEAN)).astype(np.float32),
        sales=sales.astype(np.float32),
        again=((again + 3 * again.sum() / max(sales.sum(), 1)) / (sales + 3)).astype(np.float32),
        best_sellers=np.argsort(-sales[:-1], kind="stable")[:N_BEST_SELLERS].astype(np.int32),
    )


def _build_leads(tables: Tables) -> Pairs:
    """Count pairs in which a partner counts only where its event is a target."""
    [weights] = tables.partitioning.join_arrays(
        tables.partitioning.each_part(tables.log, _ones_at_targets, tables.target)
    )
    log = replace(tables.log, weights=weights)
    return count_pairs(log, tables[TIMELINE], tables[FUNNEL].sales[:-1], partitioning=tables.partitioning)


def _forget_leads(leads: Pairs, tables: Tables, leaving: Sequences) -> Pairs:
    [weights] = _ones_at_targets(leaving, tables.target)
    return without_sequences(leads, tables, replace(leaving, weights=weights))


FUNNEL = Table("funnel", _build, scope="target")
LEADS_TO_TARGET = Table("leads", _build_leads, scope="target", forget=_forget_leads)


def has_types(tables: Tables) -> bool:
    return tables.log.types is not None and (bool(tables.target) or tables[FUNNEL].kinds > 1)


def _ones_at_targets(log: Sequences, target: tuple[int, ...]) -> list[np.ndarray]:
    return [are_targets(log, target).astype(np.float32)]


def _count_targets(log: Sequences, target: tuple[int, ...], n_items: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each item's target events, and each type's events."""
    sales = np.bincount(log.items, are_targets(log, target), n_items + 1)
    return sales, np.bincount(log.column("types"), minlength=TYPES)


def _count_states(log: Sequences, target: tuple[int, ...], n_items: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the counts of states and outcomes before every n-th target, and each item's repeated targets."""
    events = _Events(
        offsets=log.offsets,
        items=log.items,
        types=log.column("types"),
        times=log.column("times"),
        is_target=are_targets(log, target),
        has_clock=log.times is not None,
    )
    counting = _Counting(
        first_target=np.full(n_items, -1, np.int64),
        last_counted=np.full(n_items, -1, np.int64),
        again=np.zeros(n_items + 1),
        counts=np.zeros((TYPES, 2, PLACES, 2, 2)),
    )
    _walk_histories(events, counting, stride)
    return counting.counts, counting.again


@kernel
def _walk_histories(log: _Events, counting: _Counting, stride: int) -> None:
    n_targets = 0
    for n in range(len(log.offsets) - 1):
        start = end = log.offsets[n]
        for event in range(start, log.offsets[n + 1]):
            if not log.has_clock or log.times[event] > log.times[end]:
                end = event  # a target's history ends before the events that share its time
            if not log.is_target[event]:
                continue
            item = log.items[event]
            if counting.first_target[item] >= start:
                counting.again[item] += 1
            else:
                counting.first_target[item] = event
            n_targets += 1
            if n_targets % stride == 0:
                _count_history(log, counting, start, end, event)


@helper
def _count_history(log: _Events, counting: _Counting, start: int, end: int, target_event: int) -> None:
    """Count the state of each item of the history start:end, and whether it was the target that followed."""
    rank = 0
    for event in range(end - 1, greater(end - LOOK_BACK, start) - 1, -1):
        item = log.items[event]
        if counting.last_counted[item] != target_event:
            was_target = 1 if start <= counting.first_target[item] < end else 0
            in_session = 1 if log.times[end - 1] - log.times[event] <= SESSION else 0
            outcome = 1 if item == log.items[target_event] else 0
            counting.counts[log.types[event], was_target, place_of(rank), in_session, outcome] += 1
            counting.last_counted[item] = target_event
            rank += 1
