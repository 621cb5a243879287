"""The fixed score that chose the candidate."""

from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup, Features
from recpfn.retrieval.query import Query


def describe(query: Query, _: Struct, out: Features) -> None:
    for n in range(len(query.candidates)):
        out.candidates[n].retrieval_score = query.retrieval_scores[n]


GROUP = FeatureGroup("retrieval", describe, counts={"retrieval_score": 1})
