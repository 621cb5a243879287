"""The recent items' neighbours by their low-rank sketches, and the candidate's cosines with the history in those."""

import numpy as np

from recpfn._native.kernels import f32, row_or_blank, rows_in, span
from recpfn._native.simd import dot, five_dots
from recpfn._native.structs import Struct
from recpfn.signals.core.feature_group import FeatureGroup, Features
from recpfn.signals.core.query import LAST, RECENT, SECOND, VIEWS, WHOLE, Query
from recpfn.signals.core.retriever import Retriever, Tallies
from recpfn.signals.core.table import Table, Tables, keep_until_refit
from recpfn.signals.demand.popularity import popularity_of
from recpfn.signals.factors.table import FLOW, TASTE, Flow, Taste
from recpfn.signals.vectors.factorisation import RANK
from recpfn.signals.vectors.neighbours import nearest, tally_neighbours
from recpfn.signals.vectors.profiles import (
    NEIGHBOURS,
    RELATED,
    SCALE,
    closest_of_last_five,
    copy_axes,
    copy_older,
    prefetch_profile,
    sum_views,
)

DESTINATIONS = 50_000  # the most chosen items, which alone can be low-rank neighbours
SEARCHED = 2048  # of those are compared with each item. Other retrievers find most of what is missed
POPULARITY_LEAN = np.float32(0.08)  # a destination's product is multiplied by its popularity to this power
BROAD = 16  # the strongest axes of a sketch
COSINE_SCALE = f32(2) * SCALE
BROAD_SCALE = f32(3) * SCALE  # of a cosine on those axes alone, which is smaller


class LowRank(Struct):
    neighbours: np.ndarray


class SketchInputs(Struct):
    low_rank: LowRank


def _build_low_rank(tables: Tables) -> LowRank:
    """Find the items that each item's sketches lead to, with a lean towards popular ones."""
    popularity = popularity_of(tables)
    taste = tables[TASTE].vectors
    flow = tables[FLOW]
    destinations = np.sort(np.argsort(-popularity, kind="stable")[:DESTINATIONS])
    lean = SCALE * SCALE * (popularity[destinations, None] + 1) ** POPULARITY_LEAN
    targets = np.hstack([taste[destinations], flow.sinks[destinations]]) * lean
    sources = np.hstack([taste, flow.sources])[:-1]
    return LowRank(neighbours=nearest(sources, targets, NEIGHBOURS, RELATED, destinations, SEARCHED))


LOW_RANK = Table("low_rank", _build_low_rank, forget=keep_until_refit)


def by_sketch(query: Query, tables: SketchInputs, out: Tallies) -> None:
    tally_neighbours(query, tables.low_rank.neighbours, out)


SKETCH_NEIGHBOURS = Retriever("sketch_neighbours", by_sketch, {"nearness": 0.5}, [LOW_RANK])


class Inputs(Struct):
    flow: Flow
    taste: Taste
    sketch_neighbours_tallies: np.ndarray


def describe(query: Query, tables: Inputs, out: Features) -> None:
    """Compare each candidate's taste with ten probes, and its sink with nine."""
    tastes = rows_in(out.scratch, 0, VIEWS, RANK)
    more_tastes = rows_in(out.scratch, 5 * RANK, 5, RANK)  # two views' broad axes, and three older items
    sources = rows_in(out.scratch, 10 * RANK, VIEWS, RANK)
    more_flows = rows_in(out.scratch, 15 * RANK, 5, RANK)  # two views' broad axes, and two views' sinks
    sinks = rows_in(out.scratch, 20 * RANK, VIEWS, RANK)
    sum_views(query, tables.taste.vectors, tastes)
    sum_views(query, tables.flow.sources, sources)
    sum_views(query, tables.flow.sinks, sinks)
    for k, view in enumerate((RECENT, WHOLE)):
        copy_axes(more_tastes[k], tastes[view], BROAD)
        copy_axes(more_flows[k], sources[view], BROAD)
    for k, view in enumerate((LAST, RECENT)):
        copy_axes(more_flows[2 + k], sinks[view], RANK)
    copy_older(query, tables.taste.vectors, span(more_tastes, 2, 5))

    out.query[0].taste_coherence = dot(tastes[LAST], tastes[SECOND])
    out.query[0].taste_focus = dot(tastes[RECENT], tastes[WHOLE])
    for n, item in enumerate(query.candidates):
        prefetch_profile(tables.taste.vectors, query.candidates, n)
        prefetch_profile(tables.flow.sinks, query.candidates, n)
        row = out.candidates[n]
        by_taste = five_dots(tastes, row_or_blank(tables.taste.vectors, item))
        by_more_taste = five_dots(more_tastes, row_or_blank(tables.taste.vectors, item))
        by_flow = five_dots(sources, row_or_blank(tables.flow.sinks, item))
        by_more_flow = five_dots(more_flows, row_or_blank(tables.flow.sinks, item))
        for view in range(VIEWS):
            row.by_taste[view] = COSINE_SCALE * by_taste[view]
            row.by_flow[view] = COSINE_SCALE * by_flow[view]
        for k in range(2):
            row.by_broad_taste[k] = BROAD_SCALE * by_more_taste[k]
            row.by_broad_flow[k] = BROAD_SCALE * by_more_flow[k]
            row.by_same_way_in[k] = COSINE_SCALE * by_more_flow[2 + k]
        row.closest_taste = COSINE_SCALE * closest_of_last_five(by_taste, by_more_taste)
        row.via_factors = tables.sketch_neighbours_tallies[query.slots[item]].nearness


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
    scratch=25 * RANK,
)
