"""Whether the candidate is a partner of a partner."""

import numpy as np

from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup, Features
from recpfn.retrieval.paths import PATHS
from recpfn.retrieval.query import Query


class Inputs(Struct):
    paths_tallies: np.ndarray


def describe(query: Query, tables: Inputs, out: Features) -> None:
    for n, item in enumerate(query.candidates):
        out.candidates[n].two_steps = tables.paths_tallies[query.slots[item]].two_steps


GROUP = FeatureGroup("paths", describe, counts={"two_steps": 1}, retrievers=[PATHS])
