"""How often the candidate was chosen, by itself and beside the history's items."""

from recpfn._native.kernels import f32, lesser
from recpfn._native.simd import quick_log
from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup, Features
from recpfn.retrieval.query import RECENT, Query
from recpfn.tables.popularity import POPULARITY, Popularity
from recpfn.tables.timeline import TIMELINE, Timeline

LOOK_BACK = 10


class Inputs(Struct):
    popularity: Popularity
    timeline: Timeline


def describe(query: Query, tables: Inputs, out: Features) -> None:
    popularity = tables.popularity.items
    usual = total_weight = f32(0)
    for age in range(lesser(len(query.history), LOOK_BACK)):
        usual += query.weights[age, RECENT] * popularity[query.history[-1 - age]].log
        total_weight += query.weights[age, RECENT]
    usual /= total_weight
    summary = out.query[0]
    summary.last_popularity = popularity[query.history[-1]].log / 3
    summary.recent_popularity = usual / 3
    summary.density = quick_log(1 + len(tables.timeline.items) / len(popularity)) / 3
    for n, item in enumerate(query.candidates):
        row = out.candidates[n]
        row.popularity = popularity[item].count
        row.cold = popularity[item].count == 0
        row.popularity_gap = abs(popularity[item].log - usual) / f32(2)


GROUP = FeatureGroup(
    "popularity",
    describe,
    counts={"popularity": 1},
    levels={"cold": 1, "popularity_gap": 1},  # it has no events; the gap is to the recent items' popularity
    of_query=["last_popularity", "recent_popularity", "density"],
    tables=[POPULARITY, TIMELINE],
)
