"""EASE's scores for the candidate, from the customer's lasting taste and from their latest."""

import numpy as np

from recpfn._native.kernels import f32, inline, row_or_blank
from recpfn._native.simd import quick_log
from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup, Features
from recpfn.retrieval.purchases import AFFINE_ITEMS
from recpfn.retrieval.query import Query
from recpfn.tables.affinity import AFFINITY, Affinity


class Inputs(Struct):
    affinity: Affinity
    affinity_tallies: np.ndarray


def describe(query: Query, tables: Inputs, out: Features) -> None:
    for n, item in enumerate(query.candidates):
        if row_or_blank(tables.affinity.places, item) >= 0:
            tally = tables.affinity_tallies[query.slots[item]]
            row = out.candidates[n]
            row.affinity[0] = _signed_log(f32(200) * tally.lasting) / 2
            row.affinity[1] = _signed_log(f32(10) * tally.lasting)
            row.affinity[2] = _signed_log(f32(200) * tally.latest) / 2
            row.affinity[3] = _signed_log(f32(10) * tally.latest)
            row.has_affinity = 1


@inline
def _signed_log(value: float) -> float:
    return quick_log(f32(1) + value) if value > 0 else -quick_log(f32(1) - value)


GROUP = FeatureGroup(
    "affinity", describe, levels={"affinity": 4, "has_affinity": 1}, tables=[AFFINITY], retrievers=[AFFINE_ITEMS]
)
