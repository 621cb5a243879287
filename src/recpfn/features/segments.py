"""How much more than others the users of the same region, device or other segment choose the candidate."""

from recpfn._native.kernels import f4, greater, row_or_blank
from recpfn._native.simd import quick_log
from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup
from recpfn.retrieval.segments import segment_of
from recpfn.tables.segments import SEGMENTS, has_segments
from recpfn.tables.timeline import first_from


def describe(query: Struct, tables: Struct, out: Struct) -> None:
    table = tables.segments
    for code in query.segments:
        segment = segment_of(table, code)
        if segment >= 0:
            out.query[0].has_segment, added, end = 1, table.smoothing[segment], table.offsets[segment + 1]
            for n, item in enumerate(query.candidates):
                row, at = out.candidates[n], first_from(table.items, table.offsets[segment], end, item)
                found = table.counts[at] if at < end and table.items[at] == item else f4(0)
                lift = quick_log((found + added) / (table.shares[segment] * row_or_blank(table.users, item) + added))
                row.segment_lift += lift
                row.best_segment_lift = greater(row.best_segment_lift, lift)


GROUP = FeatureGroup(
    "segments",
    describe,
    levels={"segment_lift": 1, "best_segment_lift": 1},
    of_query=["has_segment"],
    tables=[SEGMENTS],
    applies=has_segments,
)
