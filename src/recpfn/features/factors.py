"""The candidate's cosines with the history in the low-rank sketches."""

from recpfn._native.kernels import f4, greater, row_or_blank, rows_in, span
from recpfn._native.simd import dot, five_dots
from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup
from recpfn.features.views import place, place_older, send_for, sum_views
from recpfn.retrieval.neighbours import SKETCH_NEIGHBOURS
from recpfn.retrieval.query import LAST, RECENT, SECOND, VIEWS, WHOLE
from recpfn.tables.factorisation import RANK
from recpfn.tables.profiles import SCALE
from recpfn.tables.sketches import FLOW, TASTE

BROAD = 16  # the strongest axes of a sketch
TWO, THREE = f4(2) * SCALE, f4(3) * SCALE


def describe(query: Struct, tables: Struct, out: Struct) -> None:
    """Ten probes are multiplied by each candidate's taste, and ten by what leads to it."""
    tastes, flows = rows_in(out.room, 0, 10, RANK), rows_in(out.room, 10 * RANK, 10, RANK)
    sinks, items = rows_in(out.room, 20 * RANK, VIEWS, RANK), query.candidates
    sum_views(query, tables.taste.vectors, tastes)
    sum_views(query, tables.flow.sources, flows)
    sum_views(query, tables.flow.sinks, sinks)
    for k in range(2):
        place(tastes[5 + k], tastes[WHOLE if k else RECENT], BROAD)
        place(flows[5 + k], flows[WHOLE if k else RECENT], BROAD)
        place(flows[7 + k], sinks[RECENT if k else LAST], RANK)
    place_older(query, tables.taste.vectors, tastes, 7)
    summary = out.query[0]
    summary.taste_coherence, summary.taste_focus = dot(tastes[LAST], tastes[SECOND]), dot(tastes[RECENT], tastes[WHOLE])
    for n in range(len(items)):
        send_for(tables.taste.vectors, items, n)
        send_for(tables.flow.sinks, items, n)
        own, sink = row_or_blank(tables.taste.vectors, items[n]), row_or_blank(tables.flow.sinks, items[n])
        row = out.candidates[n]
        taste, more_taste = five_dots(tastes, own), five_dots(span(tastes, 5, 10), own)
        flow, more_flow = five_dots(flows, sink), five_dots(span(flows, 5, 10), sink)
        for view in range(VIEWS):
            row.by_taste[view], row.by_flow[view] = TWO * taste[view], TWO * flow[view]
        for k in range(2):
            row.by_broad_taste[k], row.by_broad_flow[k] = THREE * more_taste[k], THREE * more_flow[k]
            row.by_same_way_in[k] = TWO * more_flow[2 + k]
        older = greater(greater(more_taste[2], more_taste[3]), more_taste[4])
        row.closest_taste = TWO * greater(greater(taste[LAST], taste[SECOND]), older)
        row.via_factors = tables.sketch_neighbours_tallies[query.slots[items[n]]].nearness


GROUP = FeatureGroup(
    "factors",
    describe,
    counts={"via_factors": 1},  # nearness among the recent items' low-rank neighbours
    levels={
        "by_taste": VIEWS,
        "by_flow": VIEWS,
        "by_broad_taste": 2,  # on the strongest axes alone: the recent items, and all
        "by_broad_flow": 2,
        "by_same_way_in": 2,  # reached from the same items as the last, and as the recent ones
        "closest_taste": 1,  # to any one of the last five items
    },
    of_query=["taste_coherence", "taste_focus"],  # of the last two items; of the recent items with all
    tables=[FLOW, TASTE],
    retrievers=[SKETCH_NEIGHBOURS],
    room=25 * RANK,
)
