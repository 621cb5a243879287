"""Retrieves the history's items by what their events promise, and what leads to the event types that are asked for."""

import numpy as np

from recpfn._native.kernels import f32, greater, lesser
from recpfn._native.structs import Struct
from recpfn.dataset.visits import SESSION
from recpfn.signals.cooccurrence.table import Pairs, flow_of, partners_of
from recpfn.signals.core.query import RECENT, Query, is_latest, row_of
from recpfn.signals.core.retriever import Retriever, Tallies
from recpfn.signals.core.table import Tables
from recpfn.signals.demand.popularity import POPULARITY, PSEUDO_EVENTS, TALLY_SCALE, Popularity
from recpfn.signals.event_types.table import FUNNEL, LEADS_TO_TARGET, Funnel, has_types, place_of

LOOK_BACK = 20
N_LEADS = 60
LASTING_WORTH = f32(0.2)  # an event counts so many times its type's worth for good
FRESH_WORTH = f32(2)  # and so many times more, fading with the root of its age


class FunnelTables(Struct):
    funnel: Funnel


class LeadTables(FunnelTables):
    leads: Pairs
    popularity: Popularity


def by_type(query: Query, tables: FunnelTables, out: Tallies) -> None:
    funnel = tables.funnel
    length = len(query.history)
    for n in range(length):
        tally = out.tallies[row_of(query, query.history[n])]
        event_type = query.types[n]
        tally.worth += funnel.worth[event_type] * (LASTING_WORTH + FRESH_WORTH / np.sqrt(f32(length - n)))
        if funnel.is_target[event_type]:
            tally.targets += 1
            tally.since_target = 0
            tally.target_recency = 1 / np.sqrt(f32(length - n))
            tally.best_worth = 0
        else:
            tally.since_target += 1
            tally.best_worth = greater(tally.best_worth, funnel.worth[event_type])
    rank = 0
    for age in range(length):
        if is_latest(query, age):
            tally = out.tallies[row_of(query, query.history[-1 - age])]
            event_type = query.types[-1 - age]
            was_target = 1 if tally.targets > 0 else 0
            in_session = 1 if query.times[-1] - query.times[-1 - age] <= SESSION else 0
            tally.probability = funnel.probabilities[event_type, was_target, place_of(rank), in_session]
            tally.by_past = funnel.by_past[event_type, was_target]
            rank += 1


def to_target(query: Query, tables: LeadTables, out: Tallies) -> None:
    funnel = tables.funnel
    for age in range(lesser(len(query.history), LOOK_BACK)):
        item = query.history[-1 - age]
        if item < len(tables.leads.dropped):
            share = TALLY_SCALE / (tables.popularity.items[item].count + PSEUDO_EVENTS) / np.sqrt(funnel.share)
            by_recency = f32(share * query.weights[age, RECENT])
            by_worth = f32(share * funnel.worth[query.types[-1 - age]] / (2 + age))
            others, counts = partners_of(tables.leads, item)
            for pair in range(lesser(N_LEADS, len(others))):
                tally = out.tallies[row_of(query, others[pair])]
                tally.recent += by_recency * flow_of(counts[pair])
                tally.by_worth += by_worth * flow_of(counts[pair])
    for place, item in enumerate(funnel.best_sellers):
        out.tallies[row_of(query, item)].standing += 8 / (5 + place)  # a reciprocal rank, flattened at the top


def _has_target(tables: Tables) -> bool:
    return bool(tables.target)


TYPED_ITEMS = Retriever(
    "types",
    by_type,
    {
        "probability": 100,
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
LEADS_TO = Retriever(
    "leads",
    to_target,
    {"recent": 0.3, "by_worth": 0.2, "standing": 1},
    [FUNNEL, LEADS_TO_TARGET, POPULARITY],
    _has_target,
)
