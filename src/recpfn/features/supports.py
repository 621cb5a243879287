"""What came in sequences that reached the last item as this history did."""

from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup
from recpfn.retrieval.matches import MATCHES


def describe(query: Struct, tables: Struct, out: Struct) -> None:
    for n, item in enumerate(query.candidates):
        tally, row = tables.matches_tallies[query.slots[item]], out.candidates[n]
        row.matched_next, row.matched_later = tally.matched_next, tally.matched_later
        row.matched_near = tally.matched_near


GROUP = FeatureGroup(
    "supports", describe, counts={"matched_next": 1, "matched_later": 1, "matched_near": 1}, retrievers=[MATCHES]
)
