"""Retrieves the recent items' neighbours, by their low-rank sketches and by their text."""

import numpy as np

from recpfn._native.kernels import f32, helper, lesser, row_or_blank
from recpfn._native.structs import Struct
from recpfn.retrieval.query import Query, row_of
from recpfn.retrieval.retriever import Retriever, Tallies
from recpfn.tables.neighbours import nearest
from recpfn.tables.popularity import popularity_of
from recpfn.tables.profiles import NEIGHBOURS, RELATED, SCALE
from recpfn.tables.sketches import FLOW, TASTE
from recpfn.tables.table import Table, Tables, blurred
from recpfn.tables.text import TEXT, Text, has_text

LOOK_BACK = 8
NEARNESS = (4 / np.sqrt(1 + np.arange(NEIGHBOURS))).astype(np.float32)  # by rank
DESTINATIONS = 50_000  # the most chosen items, which alone can be low-rank neighbours


class LowRank(Struct):
    neighbours: np.ndarray


class SketchInputs(Struct):
    low_rank: LowRank


class TextInputs(Struct):
    text: Text


def _build(tables: Tables) -> LowRank:
    """Find the items that each item's sketches lead to, with a lean towards popular ones."""
    popularity = popularity_of(tables)
    taste = tables[TASTE].vectors
    flow = tables[FLOW]
    destinations = np.sort(np.argsort(-popularity, kind="stable")[:DESTINATIONS])
    lean = SCALE * SCALE * (popularity[destinations, None] + 1) ** np.float32(0.08)
    targets = np.hstack([taste[destinations], flow.sinks[destinations]]) * lean
    sources = np.hstack([taste, flow.sources])[:-1]
    return LowRank(neighbours=nearest(sources, targets, NEIGHBOURS, RELATED, destinations))


LOW_RANK = Table("low_rank", _build, forget=blurred)


@helper
def _tally(query: Query, neighbours: np.ndarray, out: Tallies) -> None:
    for age in range(lesser(len(query.history), LOOK_BACK)):
        near = row_or_blank(neighbours, query.history[-1 - age])
        for rank in range(NEIGHBOURS * 2 // (2 + age)):
            if near[rank] >= 0:
                out.tallies[row_of(query, near[rank])].nearness += f32(1 / (1 + age)) * NEARNESS[rank]


def by_sketch(query: Query, tables: SketchInputs, out: Tallies) -> None:
    _tally(query, tables.low_rank.neighbours, out)


def by_text(query: Query, tables: TextInputs, out: Tallies) -> None:
    _tally(query, tables.text.neighbours, out)


SKETCH_NEIGHBOURS = Retriever("sketch_neighbours", by_sketch, {"nearness": 0.5}, [LOW_RANK])
TEXT_NEIGHBOURS = Retriever("text_neighbours", by_text, {"nearness": 1}, [TEXT], has_text)
