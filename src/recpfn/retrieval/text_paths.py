"""Retrieves what followed items with a title like the last one's."""

from recpfn._native.kernels import f32, greater, lesser, row_or_blank
from recpfn._native.simd import dot
from recpfn.retrieval.partners import PairTables
from recpfn.retrieval.query import Query, row_of
from recpfn.retrieval.retriever import Retriever, Tallies
from recpfn.tables.pairs import PAIRS, flow_of, partners_of
from recpfn.tables.popularity import POPULARITY
from recpfn.tables.profiles import SCALE
from recpfn.tables.text import TEXT, Text, has_text

ALIKE = 10  # the nearest titles
ONWARD = 24  # and the partners of each


class Inputs(PairTables):
    text: Text


def retrieve(query: Query, tables: Inputs, out: Tallies) -> None:
    last = query.history[-1]
    vectors = tables.text.vectors
    for rank in range(ALIKE):
        alike = row_or_blank(tables.text.neighbours, last)[rank]
        if alike >= 0:
            cosine = greater(dot(vectors[last], vectors[alike]), f32(0)) * SCALE * SCALE
            weight = f32(30 * cosine / (tables.popularity.items[alike].count + 2))
            others, counts = partners_of(tables.pairs, alike)
            for pair in range(lesser(ONWARD, len(others))):
                out.tallies[row_of(query, others[pair])].after_like_text += weight * flow_of(counts[pair])


TEXT_PATHS = Retriever("text_paths", retrieve, {"after_like_text": 0.3}, [POPULARITY, PAIRS, TEXT], has_text)
