"""Retrieves the favourites of the segments that the user belongs to."""

from recpfn._native.kernels import inline
from recpfn._native.structs import Struct
from recpfn.retrieval.query import Query, row_of
from recpfn.retrieval.retriever import Retriever, Tallies
from recpfn.tables.segments import SEGMENTS, Segments, has_segments
from recpfn.tables.timeline import first_from


class SegmentTables(Struct):
    segments: Segments


@inline
def segment_of(table: Segments, code: int) -> int:
    """Return the number of the segment with this code, or -1 if the table lacks it."""
    n = first_from(table.codes, 0, len(table.codes), code)
    return n if n < len(table.codes) and table.codes[n] == code else -1


def retrieve(query: Query, tables: SegmentTables, out: Tallies) -> None:
    table = tables.segments
    for code in query.segments:
        segment = segment_of(table, code)
        if segment >= 0:
            for at in range(table.favourite_offsets[segment], table.favourite_offsets[segment + 1]):
                out.tallies[row_of(query, table.favourites[at])].favour += table.favourite_lifts[at]


FAVOURITES = Retriever("segments", retrieve, {"favour": 0.5}, [SEGMENTS], has_segments)
