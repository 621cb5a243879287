"""What came in other sequences that reached the last item as this history did."""

import numpy as np

from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup, Features
from recpfn.retrieval.matches import MATCHES
from recpfn.retrieval.query import Query


class Inputs(Struct):
    matches_tallies: np.ndarray


def describe(query: Query, tables: Inputs, out: Features) -> None:
    for n, item in enumerate(query.candidates):
        row = out.candidates[n]
        tally = tables.matches_tallies[query.slots[item]]
        row.matched_next = tally.matched_next
        row.matched_later = tally.matched_later
        row.matched_near = tally.matched_near


GROUP = FeatureGroup(
    "supports", describe, counts={"matched_next": 1, "matched_later": 1, "matched_near": 1}, retrievers=[MATCHES]
)
