"""What followed items with a title like the last one's."""

from recpfn._native.kernels import f4, greater, lesser, row_or_blank
from recpfn._native.simd import dot
from recpfn._native.structs import Struct
from recpfn.retrieval.query import row_of
from recpfn.retrieval.retriever import Retriever
from recpfn.tables.pairs import PAIRS, flow_of, partners_of
from recpfn.tables.popularity import POPULARITY
from recpfn.tables.profiles import SCALE
from recpfn.tables.text import TEXT, has_text

ALIKE, ONWARD = 10, 24  # the nearest titles, and the partners of each


def retrieve(query: Struct, tables: Struct, out: Struct) -> None:
    last, vectors = query.history[-1], tables.text.vectors
    for rank in range(ALIKE):
        kin = row_or_blank(tables.text.neighbours, last)[rank]
        if kin >= 0:
            others, counts = partners_of(tables.pairs, kin)
            cosine = greater(dot(vectors[last], vectors[kin]), f4(0)) * SCALE * SCALE
            weight = f4(30 * cosine / (tables.popularity.items[kin].count + 2))
            for pair in range(lesser(ONWARD, len(others))):
                out.tallies[row_of(query, others[pair])].after_like_text += weight * flow_of(counts[pair])


TEXT_PATHS = Retriever("text_paths", retrieve, {"after_like_text": 0.3}, [POPULARITY, PAIRS, TEXT], has_text)
