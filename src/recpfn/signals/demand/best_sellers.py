"""What everyone chooses, overall and just before the time of asking, and how popular the candidate is."""

from recpfn._native.kernels import f32, greater, lesser, unsigned
from recpfn._native.simd import quick_log
from recpfn._native.structs import Struct
from recpfn.signals.core.feature_group import FeatureGroup, Features
from recpfn.signals.core.query import RECENT, Query, row_of
from recpfn.signals.core.retriever import Retriever, Tallies
from recpfn.signals.core.timeline import TIMELINE, Timeline, has_clock
from recpfn.signals.demand.popularity import POPULARITY, Popularity
from recpfn.signals.matches import TimelineTables

LATEST_EVENTS = 200
LOOK_BACK = 10


class PopularityTables(Struct):
    popularity: Popularity


def latest(query: Query, tables: TimelineTables, out: Tallies) -> None:
    for tick in range(greater(query.tick - LATEST_EVENTS, 0), query.tick):
        out.tallies[row_of(query, tables.timeline.items_by_time[tick])].events += f32(1)


def best_sellers(query: Query, tables: PopularityTables, out: Tallies) -> None:
    """Tally enough best-sellers to fill the candidates by themselves."""
    place = 0
    for item in query.best_sellers:
        if place >= query.count:
            break
        row = row_of(query, item)
        reciprocal_rank = f32(0.8) / f32(5 + place)  # flattened at the top
        out.tallies[row].standing += reciprocal_rank * tables.popularity.items[unsigned(item)].log
        place += 1 if row > 0 else 0


LATEST = Retriever("latest", latest, {"events": 0.5}, [TIMELINE], has_clock)
BEST_SELLERS = Retriever("best_sellers", best_sellers, {"standing": 1}, [POPULARITY])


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
