"""How much more than others the users of the same region, device or other segment choose the candidate."""

from recpfn._native.kernels import f32, greater, row_or_blank
from recpfn._native.simd import quick_log
from recpfn.features.group import FeatureGroup, Features
from recpfn.retrieval.query import Query
from recpfn.retrieval.segments import SegmentTables, segment_of
from recpfn.tables.segments import SEGMENTS, has_segments
from recpfn.tables.timeline import first_from


def describe(query: Query, tables: SegmentTables, out: Features) -> None:
    table = tables.segments
    for code in query.segments:
        segment = segment_of(table, code)
        if segment < 0:
            continue
        out.query[0].has_segment = 1
        smoothing = table.smoothing[segment]
        end = table.offsets[segment + 1]
        for n, item in enumerate(query.candidates):
            at = first_from(table.items, table.offsets[segment], end, item)
            observed = table.counts[at] if at < end and table.items[at] == item else f32(0)
            expected = table.shares[segment] * row_or_blank(table.users, item)
            lift = quick_log((observed + smoothing) / (expected + smoothing))
            row = out.candidates[n]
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
