"""The fixed score that chose the candidate."""

from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup


def describe(query: Struct, tables: Struct, out: Struct) -> None:
    for n in range(len(query.candidates)):
        out.candidates[n].retrieval_score = query.retrieval_scores[n]


GROUP = FeatureGroup("retrieval", describe, counts={"retrieval_score": 1})
