"""How often the candidate was chosen, by itself and beside the history's items."""

from recpfn._native.kernels import f4, lesser
from recpfn._native.simd import quick_log
from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup
from recpfn.retrieval.query import RECENT
from recpfn.tables.popularity import POPULARITY
from recpfn.tables.timeline import TIMELINE

LOOK_BACK = 10


def describe(query: Struct, tables: Struct, out: Struct) -> None:
    history, popularity, summary = query.history, tables.popularity.items, out.query[0]
    usual = total = f4(0)
    for age in range(lesser(len(history), LOOK_BACK)):
        usual += query.weights[age, RECENT] * popularity[history[-1 - age]].log
        total += query.weights[age, RECENT]
    usual /= total
    summary.last_popularity, summary.recent_popularity = popularity[history[-1]].log / 3, usual / 3
    summary.density = quick_log(1 + len(tables.timeline.items) / len(popularity)) / 3
    for n, item in enumerate(query.candidates):
        row, own = out.candidates[n], popularity[item]
        row.popularity, row.cold, row.popularity_gap = own.count, own.count == 0, abs(own.log - usual) / f4(2)


GROUP = FeatureGroup(
    "popularity",
    describe,
    counts={"popularity": 1},
    levels={"cold": 1, "popularity_gap": 1},  # has no events; the gap is to the recent items' popularity
    of_query=["last_popularity", "recent_popularity", "density"],
    tables=[POPULARITY, TIMELINE],
)
