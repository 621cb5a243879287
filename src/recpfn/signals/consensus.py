"""How well the candidate agrees with the best-retrieved items: in its sketches, its text, and as a partner."""

import numpy as np

from recpfn._native.kernels import f32, greater, lesser, row_or_blank, rows_in, span
from recpfn._native.simd import add_row, clear, dot
from recpfn.signals.cooccurrence.partners import PairTables
from recpfn.signals.cooccurrence.table import PAIRS, flow_of, partners_of
from recpfn.signals.core.feature_group import FeatureGroup, Features
from recpfn.signals.core.query import Query
from recpfn.signals.core.table import Tables
from recpfn.signals.demand.popularity import POPULARITY, PSEUDO_EVENTS
from recpfn.signals.factors.table import FLOW, TASTE, Flow, Taste
from recpfn.signals.text.table import TEXT, Text
from recpfn.signals.vectors.factorisation import RANK
from recpfn.signals.vectors.profiles import SCALE, normalise

RIVALS = 24
N_PARTNERS = 48
SHORT = 96  # the strongest axes of the text
CENTRES = 2 * RANK + SHORT
FLOW_FROM_RIVALS, VOTES = range(2)


class Inputs(PairTables):
    taste: Taste
    flow: Flow
    text: Text


def describe(query: Query, tables: Inputs, out: Features) -> None:
    popularity = tables.popularity.items
    clear(span(out.scratch, 0, CENTRES))
    taste = span(out.scratch, 0, RANK)
    sink = span(out.scratch, RANK, 2 * RANK)
    text = span(out.scratch, 2 * RANK, CENTRES)
    walks = rows_in(out.scratch, CENTRES, query.used + 1, 2)
    for item in query.candidates:
        walks[query.slots[item], FLOW_FROM_RIVALS] = walks[query.slots[item], VOTES] = 0

    total_weight = f32(1e-6)
    for n, rival in enumerate(span(query.candidates, 0, lesser(query.unfiltered, RIVALS))):
        weight = np.sqrt(query.retrieval_scores[n]) / popularity[rival].lean
        total_weight += weight
        add_row(taste, weight * SCALE, row_or_blank(tables.taste.vectors, rival))
        add_row(sink, weight * SCALE, row_or_blank(tables.flow.sinks, rival))
        add_row(text, weight * SCALE, span(row_or_blank(tables.text.vectors, rival), 0, SHORT))
        share = weight / (popularity[rival].count + f32(PSEUDO_EVENTS))
        others, counts = partners_of(tables.pairs, rival)
        for pair in range(lesser(N_PARTNERS, len(others))):
            walk = walks[greater(query.slots[others[pair]], 0)]
            walk[FLOW_FROM_RIVALS] += share * flow_of(counts[pair])
            walk[VOTES] += weight
    out.query[0].rivals_agreement = np.sqrt(dot(taste, taste)) / total_weight
    for centre in (taste, sink, text):
        normalise(centre)

    for n, item in enumerate(query.candidates):
        row = out.candidates[n]
        row.via_rivals = f32(300) * walks[query.slots[item], FLOW_FROM_RIVALS] / total_weight
        row.rivals_votes = f32(20) * walks[query.slots[item], VOTES] / total_weight
        row.by_rivals[0] = f32(2) * SCALE * dot(taste, row_or_blank(tables.taste.vectors, item))
        row.by_rivals[1] = f32(2) * SCALE * dot(sink, row_or_blank(tables.flow.sinks, item))
        row.by_rivals[2] = f32(3) * SCALE * dot(text, span(row_or_blank(tables.text.vectors, item), 0, SHORT))


def _scratch_size(tables: Tables) -> int:
    return CENTRES + 2 * (tables.n_items + 1)


GROUP = FeatureGroup(
    "consensus",
    describe,
    counts={"via_rivals": 1, "rivals_votes": 1},
    levels={"by_rivals": 3},  # by taste, by what leads to them, and by text
    of_query=["rivals_agreement"],
    tables=[POPULARITY, PAIRS, TASTE, FLOW, TEXT],
    scratch=_scratch_size,
)
