"""How well the candidate agrees with the best-retrieved others: in its sketches and text, and as their partner."""

import numpy as np

from recpfn._native.kernels import f4, greater, lesser, row_or_blank, rows_in, span
from recpfn._native.simd import add_row, clear, dot
from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup
from recpfn.features.views import normalise
from recpfn.tables.factorisation import RANK
from recpfn.tables.pairs import PAIRS, flow_of, partners_of
from recpfn.tables.popularity import POPULARITY
from recpfn.tables.profiles import SCALE
from recpfn.tables.sketches import FLOW, TASTE
from recpfn.tables.table import Tables
from recpfn.tables.text import TEXT

RIVALS, PARTNERS = 24, 48
SHORT = 96  # the strongest axes of the text
CENTRES = 2 * RANK + SHORT


def describe(query: Struct, tables: Struct, out: Struct) -> None:
    taste, sink, text = span(out.room, 0, RANK), span(out.room, RANK, 2 * RANK), span(out.room, 2 * RANK, CENTRES)
    walks, popularity, total = rows_in(out.room, CENTRES, query.used + 1, 2), tables.popularity.items, f4(1e-6)
    rivals = span(query.candidates, 0, lesser(query.unfiltered, RIVALS))
    clear(span(out.room, 0, CENTRES))
    for item in query.candidates:
        walks[query.slots[item], 0] = walks[query.slots[item], 1] = 0
    for n, item in enumerate(rivals):
        weight = np.sqrt(query.retrieval_scores[n]) / popularity[item].lean
        total += weight
        add_row(taste, weight * SCALE, row_or_blank(tables.taste.vectors, item))
        add_row(sink, weight * SCALE, row_or_blank(tables.flow.sinks, item))
        add_row(text, weight * SCALE, span(row_or_blank(tables.text.vectors, item), 0, SHORT))
        (others, counts), share = partners_of(tables.pairs, item), weight / (popularity[item].count + f4(2))
        for pair in range(lesser(PARTNERS, len(others))):
            walk = walks[greater(query.slots[others[pair]], 0)]
            walk[0] += share * flow_of(counts[pair])
            walk[1] += weight
    out.query[0].rivals_agreement = np.sqrt(dot(taste, taste)) / total
    for centre in (taste, sink, text):
        normalise(centre)
    for n, item in enumerate(query.candidates):
        row, walk = out.candidates[n], walks[query.slots[item]]
        row.via_rivals, row.rivals_votes = f4(300) * walk[0] / total, f4(20) * walk[1] / total
        row.by_rivals[0] = f4(2) * SCALE * dot(taste, row_or_blank(tables.taste.vectors, item))
        row.by_rivals[1] = f4(2) * SCALE * dot(sink, row_or_blank(tables.flow.sinks, item))
        row.by_rivals[2] = f4(3) * SCALE * dot(text, span(row_or_blank(tables.text.vectors, item), 0, SHORT))


def _room(tables: Tables) -> int:
    return CENTRES + 2 * (tables.n_items + 1)


GROUP = FeatureGroup(
    "consensus",
    describe,
    counts={"via_rivals": 1, "rivals_votes": 1},
    levels={"by_rivals": 3},  # by taste, by what leads to them, and by text
    of_query=["rivals_agreement"],
    tables=[POPULARITY, PAIRS, TASTE, FLOW, TEXT],
    room=_room,
)
