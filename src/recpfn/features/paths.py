"""Whether the candidate lies two steps away."""

from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup
from recpfn.retrieval.paths import PATHS


def describe(query: Struct, tables: Struct, out: Struct) -> None:
    for n, item in enumerate(query.candidates):
        out.candidates[n].two_steps = tables.paths_tallies[query.slots[item]].two_steps


GROUP = FeatureGroup("paths", describe, counts={"two_steps": 1}, retrievers=[PATHS])
