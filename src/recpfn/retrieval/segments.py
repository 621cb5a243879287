"""The favourites of the segments that the user belongs to."""

from recpfn._native.kernels import inline
from recpfn._native.structs import Struct
from recpfn.retrieval.query import row_of
from recpfn.retrieval.retriever import Retriever
from recpfn.tables.segments import SEGMENTS, has_segments
from recpfn.tables.timeline import first_from


@inline
def segment_of(table: Struct, code: int) -> int:
    """-1 for one that the table lacks."""
    n = first_from(table.codes, 0, len(table.codes), code)
    return n if n < len(table.codes) and table.codes[n] == code else -1


def retrieve(query: Struct, tables: Struct, out: Struct) -> None:
    table = tables.segments
    for code in query.segments:
        n = segment_of(table, code)
        if n >= 0:
            for at in range(table.favourite_offsets[n], table.favourite_offsets[n + 1]):
                out.tallies[row_of(query, table.favourites[at])].favour += table.favourite_lifts[at]


FAVOURITES = Retriever("segments", retrieve, {"favour": 0.5}, [SEGMENTS], has_segments)
