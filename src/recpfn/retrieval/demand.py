"""What everyone chooses: just before the time of asking, and overall."""

from recpfn._native.kernels import f4, greater, u8
from recpfn._native.structs import Struct
from recpfn.retrieval.query import row_of
from recpfn.retrieval.retriever import Retriever
from recpfn.tables.popularity import POPULARITY
from recpfn.tables.timeline import TIMELINE, has_clock

LATEST_EVENTS = 200


def latest(query: Struct, tables: Struct, out: Struct) -> None:
    for tick in range(greater(query.tick - LATEST_EVENTS, 0), query.tick):
        out.tallies[row_of(query, tables.timeline.items_by_time[tick])].events += f4(1)


def best_sellers(query: Struct, tables: Struct, out: Struct) -> None:
    """Enough to fill the candidates by themselves."""
    place = 0
    for item in query.best_sellers:
        if place >= query.count and not query.only_best_sellers:
            break
        if place < query.count or query.slots[item] > 0:
            row = row_of(query, item)
            out.tallies[row].standing += f4(0.8) / f4(5 + place) * tables.popularity.items[u8(item)].log
            place += row > 0


LATEST = Retriever("latest", latest, {"events": 0.5}, [TIMELINE], has_clock)
BEST_SELLERS = Retriever("best_sellers", best_sellers, {"standing": 1}, [POPULARITY])
