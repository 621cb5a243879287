"""Retrieves the recent items' neighbours by their low-rank sketches."""

import numpy as np

from recpfn._native.structs import Struct
from recpfn.signals.core.query import Query
from recpfn.signals.core.retriever import Retriever, Tallies
from recpfn.signals.core.table import Table, Tables, keep_until_refit
from recpfn.signals.demand.popularity import popularity_of
from recpfn.signals.factors.table import FLOW, TASTE
from recpfn.signals.vectors.nearness import tally_neighbours
from recpfn.signals.vectors.neighbours import nearest
from recpfn.signals.vectors.profiles import NEIGHBOURS, RELATED, SCALE

DESTINATIONS = 50_000  # the most chosen items, which alone can be low-rank neighbours
SEARCHED = 2048  # of those are compared with each item. Other retrievers find most of what is missed
POPULARITY_LEAN = np.float32(0.08)  # a destination's product is multiplied by its popularity to this power


class LowRank(Struct):
    neighbours: np.ndarray


class SketchInputs(Struct):
    low_rank: LowRank


def _build(tables: Tables) -> LowRank:
    """Find the items that each item's sketches lead to, with a lean towards popular ones."""
    popularity = popularity_of(tables)
    taste = tables[TASTE].vectors
    flow = tables[FLOW]
    destinations = np.sort(np.argsort(-popularity, kind="stable")[:DESTINATIONS])
    lean = SCALE * SCALE * (popularity[destinations, None] + 1) ** POPULARITY_LEAN
    targets = np.hstack([taste[destinations], flow.sinks[destinations]]) * lean
    sources = np.hstack([taste, flow.sources])[:-1]
    return LowRank(neighbours=nearest(sources, targets, NEIGHBOURS, RELATED, destinations, SEARCHED))


LOW_RANK = Table("low_rank", _build, forget=keep_until_refit)


def by_sketch(query: Query, tables: SketchInputs, out: Tallies) -> None:
    tally_neighbours(query, tables.low_rank.neighbours, out)


SKETCH_NEIGHBOURS = Retriever("sketch_neighbours", by_sketch, {"nearness": 0.5}, [LOW_RANK])
