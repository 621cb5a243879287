"""Event types: the history's items by what their events promise, and what leads to the types that are asked for."""

from dataclasses import replace

import numpy as np

from recpfn._native.kernels import f4, greater, inline, kernel, lesser
from recpfn._native.structs import Struct
from recpfn.data.visits import SESSION, are_targets
from recpfn.retrieval.query import RECENT, VIEWED, is_latest, row_of
from recpfn.retrieval.retriever import Retriever
from recpfn.tables.pairs import count_pairs, flow_of, partners_of
from recpfn.tables.popularity import POPULARITY
from recpfn.tables.table import Table, Tables
from recpfn.tables.timeline import TIMELINE

TYPES, PLACES = 256, 6  # see `place_of`
JUDGED, LOOK_BACK = 200_000, 200  # target events that the chances are counted on, and the events before each
PRIOR = 20  # cases that draw a rare state's chance towards a coarser one's
LEADS_FROM, LEADS, BEST_SELLERS = 20, 60, 64


@inline
def place_of(rank: int) -> int:
    """From how many other items came since: 0, 1, 2 to 3, 4 to 7, 8 to 19, or more."""
    return (rank > 0) + (rank > 1) + (rank > 3) + (rank > 7) + (rank > 19)


def _build_funnel(tables: Tables) -> Struct:
    """The chance that an item of the history is the next target, by the type of its latest event.

    `chances` goes on by whether it was a target before, by its place, and by whether that event is of the last session.
    """
    log, wanted = tables.log, are_targets(tables.log, tables.target)
    counts, again = np.zeros((TYPES, 2, PLACES, 2, 2)), np.zeros(tables.n_items + 1)
    events = Struct(
        offsets=log.offsets, items=log.items, types=log.column("types"), times=log.column("times"), wanted=wanted
    )
    marks = np.full((2, tables.n_items), -1, np.int64)
    _count_funnel(events, log.times is not None, int(wanted.sum()) // JUDGED + 1, marks, again, counts)

    def rate(axes: tuple[int, ...], prior: np.ndarray | float) -> np.ndarray:
        missed, met = np.moveaxis(counts.sum(axes, keepdims=True), -1, 0)
        return (met + PRIOR * prior) / (met + missed + PRIOR)

    overall = rate((0, 1, 2, 3), 0.01)
    by_type = rate((1, 2, 3), overall)
    by_past = rate((2, 3), by_type)
    chances = rate((), np.minimum(by_past * rate((0, 1), overall) / overall, 0.9))
    sales, is_target = np.bincount(log.items, wanted, tables.n_items + 1), np.full(TYPES, not tables.target)
    is_target[[0, *tables.target]] = True
    floats = {"worth": (by_type / overall).ravel(), "by_past": by_past[..., 0, 0] / overall.item(), "chances": chances}
    floats |= {"sales": sales, "again": (again + 3 * again.sum() / max(sales.sum(), 1)) / (sales + 3)}
    return Struct(
        is_target=is_target,
        kinds=int(np.count_nonzero(np.bincount(log.column("types")))),
        share=float(wanted.mean()) if len(wanted) else 1.0,
        best_sellers=np.argsort(-sales[:-1], kind="stable")[:BEST_SELLERS].astype(np.int32),
        **{name: values.astype(np.float32) for name, values in floats.items()},
    )


@kernel
def _count_funnel(
    log: Struct, has_clock: bool, stride: int, marks: np.ndarray, again: np.ndarray, counts: np.ndarray
) -> None:
    """A target's history ends before the events that share its time."""
    items, times, first_target, met, turn = log.items, log.times, marks[0], marks[1], 0
    for n in range(len(log.offsets) - 1):
        start = end = log.offsets[n]
        for event in range(start, log.offsets[n + 1]):
            end = event if not has_clock or times[event] > times[end] else end
            if not log.wanted[event]:
                continue
            again[items[event]] += first_target[items[event]] >= start
            if first_target[items[event]] < start:
                first_target[items[event]] = event
            turn, rank = turn + 1, 0
            for earlier in range(end - 1, greater(end - LOOK_BACK, start) - 1 if turn % stride == 0 else end, -1):
                item = items[earlier]
                if met[item] != event:
                    was_target, is_near = start <= first_target[item] < end, times[end - 1] - times[earlier] <= SESSION
                    counts[
                        log.types[earlier], 0 + was_target, place_of(rank), 0 + is_near, 0 + (item == items[event])
                    ] += 1
                    met[item], rank = event, rank + 1


def _build_leads(tables: Tables) -> Struct:
    """As the pairs, but a partner counts only where its event is a target."""
    log = replace(tables.log, weights=are_targets(tables.log, tables.target).astype(np.float32))
    return count_pairs(log, tables[TIMELINE], log.popularity(tables.n_items))


FUNNEL = Table("funnel", _build_funnel, scope="target")
LEADS_TO_TARGET = Table("leads", _build_leads, scope="target")


def has_types(tables: Tables) -> bool:
    return tables.log.types is not None and (bool(tables.target) or tables[FUNNEL].kinds > 1)


def by_type(query: Struct, tables: Struct, out: Struct) -> None:
    funnel, history, length, rank = tables.funnel, query.history, len(query.history), 0
    for n in range(length):
        tally, kind = out.tallies[row_of(query, history[n])], query.types[n]
        tally.worth += funnel.worth[kind] * (f4(0.2) + f4(2) / np.sqrt(f4(length - n)))
        tally.since_target += 1
        if funnel.is_target[kind]:
            tally.targets, tally.since_target, tally.target_recency = tally.targets + 1, 0, 1 / np.sqrt(f4(length - n))
            tally.best_worth = 0
        else:
            tally.best_worth = greater(tally.best_worth, funnel.worth[kind])
    for age in range(length):
        if is_latest(query, age):
            tally, kind = out.tallies[row_of(query, history[-1 - age])], query.types[-1 - age]
            was_target, is_near = 0 + (tally.targets > 0), 0 + (query.times[-1] - query.times[-1 - age] <= SESSION)
            tally.chance, tally.by_past = (
                funnel.chances[kind, was_target, place_of(rank), is_near],
                funnel.by_past[kind, was_target],
            )
            rank += 1


def to_target(query: Struct, tables: Struct, out: Struct) -> None:
    funnel = tables.funnel
    for age in range(lesser(len(query.history), lesser(LEADS_FROM, VIEWED))):
        item = query.history[-1 - age]
        if item < len(tables.leads.dropped):
            others, counts = partners_of(tables.leads, item)
            share = 30 / (tables.popularity.items[item].count + 2) / np.sqrt(funnel.share)
            recent, worth = (
                f4(share * query.weights[age, RECENT]),
                f4(share * funnel.worth[query.types[-1 - age]] / (2 + age)),
            )
            for pair in range(lesser(LEADS, len(others))):
                tally = out.tallies[row_of(query, others[pair])]
                tally.recent += recent * flow_of(counts[pair])
                tally.by_worth += worth * flow_of(counts[pair])
    for place, item in enumerate(funnel.best_sellers):
        out.tallies[row_of(query, item)].standing += 8 / (5 + place)


TYPED_ITEMS = Retriever(
    "types",
    by_type,
    {
        "chance": 100,
        "by_past": 0,
        "worth": 0.3,  # the sum over its events
        "best_worth": 0,  # of its events since it was last a target
        "since_target": 0,  # and their number
        "targets": 0.5,
        "target_recency": 0,
    },
    [FUNNEL],
    has_types,
)


def _has_target(tables: Tables) -> bool:
    return bool(tables.target)


LEADS_TO = Retriever(
    "leads",
    to_target,
    {"recent": 0.3, "by_worth": 0.2, "standing": 1},
    [FUNNEL, LEADS_TO_TARGET, POPULARITY],
    _has_target,
)
