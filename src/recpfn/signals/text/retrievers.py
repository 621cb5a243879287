"""Retrieves the recent items' neighbours by text, and what followed items with a title like the last one's."""

from recpfn._native.kernels import f32, greater, lesser, row_or_blank
from recpfn._native.simd import dot
from recpfn._native.structs import Struct
from recpfn.signals.cooccurrence.partners import PairTables
from recpfn.signals.cooccurrence.table import PAIRS, flow_of, partners_of
from recpfn.signals.core.query import Query, row_of
from recpfn.signals.core.retriever import Retriever, Tallies
from recpfn.signals.demand.popularity import POPULARITY, PSEUDO_EVENTS, TALLY_SCALE
from recpfn.signals.text.table import TEXT, Text, has_text
from recpfn.signals.vectors.neighbours import tally_neighbours
from recpfn.signals.vectors.profiles import SCALE

ALIKE = 10  # the nearest titles
ONWARD = 24  # and the partners of each


class TextPathTables(PairTables):
    text: Text


def by_text_paths(query: Query, tables: TextPathTables, out: Tallies) -> None:
    last = query.history[-1]
    vectors = tables.text.vectors
    for rank in range(ALIKE):
        alike = row_or_blank(tables.text.neighbours, last)[rank]
        if alike >= 0:
            cosine = greater(dot(vectors[last], vectors[alike]), f32(0)) * SCALE * SCALE
            weight = f32(TALLY_SCALE * cosine / (tables.popularity.items[alike].count + PSEUDO_EVENTS))
            others, counts = partners_of(tables.pairs, alike)
            for pair in range(lesser(ONWARD, len(others))):
                out.tallies[row_of(query, others[pair])].after_like_text += weight * flow_of(counts[pair])


TEXT_PATHS = Retriever("text_paths", by_text_paths, {"after_like_text": 0.3}, [POPULARITY, PAIRS, TEXT], has_text)


class TextInputs(Struct):
    text: Text


def by_text(query: Query, tables: TextInputs, out: Tallies) -> None:
    tally_neighbours(query, tables.text.neighbours, out)


TEXT_NEIGHBOURS = Retriever("text_neighbours", by_text, {"nearness": 1}, [TEXT], has_text)
