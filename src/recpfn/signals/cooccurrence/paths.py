"""Partners of partners, which no one need have chosen next to the history's items."""

import numpy as np

from recpfn._native.kernels import f32, lesser
from recpfn._native.structs import Struct
from recpfn.signals.cooccurrence.partners import PairTables
from recpfn.signals.cooccurrence.table import PAIRS, flow_of, partners_of
from recpfn.signals.core.feature_group import FeatureGroup, Features
from recpfn.signals.core.query import Query, row_of
from recpfn.signals.core.retriever import Retriever, Tallies
from recpfn.signals.demand.popularity import POPULARITY, PSEUDO_EVENTS

LOOK_BACK = 3
FIRST_STEPS = 16
SECOND_STEPS = 24
PATH_SCALE = 100  # of the probability of a walk of two steps


def retrieve(query: Query, tables: PairTables, out: Tallies) -> None:
    popularity = tables.popularity.items
    for age in range(lesser(len(query.history), LOOK_BACK)):
        item = query.history[-1 - age]
        partners, first_counts = partners_of(tables.pairs, item)
        for pair in range(lesser(FIRST_STEPS // (1 + age), len(partners))):
            share = PATH_SCALE * flow_of(first_counts[pair]) / (1 + age) / (popularity[item].count + PSEUDO_EVENTS)
            weight = f32(share / (popularity[partners[pair]].count + PSEUDO_EVENTS))
            others, counts = partners_of(tables.pairs, partners[pair])
            for onward in range(lesser(SECOND_STEPS, len(others))):
                out.tallies[row_of(query, others[onward])].two_steps += weight * flow_of(counts[onward])


PATHS = Retriever("paths", retrieve, {"two_steps": 0.3}, [POPULARITY, PAIRS])


class Inputs(Struct):
    paths_tallies: np.ndarray


def describe(query: Query, tables: Inputs, out: Features) -> None:
    for n, item in enumerate(query.candidates):
        out.candidates[n].two_steps = tables.paths_tallies[query.slots[item]].two_steps


GROUP = FeatureGroup("paths", describe, counts={"two_steps": 1}, retrievers=[PATHS])
