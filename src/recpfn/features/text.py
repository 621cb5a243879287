"""The candidate's title against the history's, and against the titles that follow those."""

import numpy as np

from recpfn._native.kernels import f4, greater, row_or_blank, rows_in, span
from recpfn._native.simd import dot, five_dots
from recpfn._native.structs import Struct
from recpfn._native.threads import blocks_of
from recpfn.features.group import FeatureGroup
from recpfn.features.views import place, place_older, send_for, sum_views
from recpfn.retrieval.neighbours import TEXT_NEIGHBOURS
from recpfn.retrieval.query import LAST, RECENT, SECOND, VIEWS
from recpfn.retrieval.text_paths import TEXT_PATHS
from recpfn.tables.pairs import PAIRS
from recpfn.tables.popularity import POPULARITY
from recpfn.tables.profiles import SCALE, as_profiles, flow_matrix
from recpfn.tables.table import Table, Tables
from recpfn.tables.text import TEXT, TEXT_WIDTH, has_text

SHORT = 96  # the strongest axes of the text
TWO, THREE = f4(2) * SCALE, f4(3) * SCALE
FACTS = [
    ("has_text", "f4"),
    ("crowding", "f4"),  # the cosine to its tenth-nearest title
    ("kin_popularity", "f4"),  # of the five items with the nearest titles
]


def _build(tables: Tables) -> Struct:
    """`after` is the mean text of what follows each item, and `before` of what precedes it."""
    text, flow, popularity = tables[TEXT], flow_matrix(tables[PAIRS]), tables[POPULARITY].items["log"]
    facts, short = np.zeros(len(text.vectors), FACTS), text.vectors[:-1, :SHORT] * SCALE
    facts["has_text"] = text.vectors.any(1)
    for rows in blocks_of(tables.n_items, 1 << 16):
        tenth, kin = text.neighbours[rows, 9], text.neighbours[rows, :5]
        facts["crowding"][rows] = np.einsum("nd,nd->n", text.vectors[rows] * SCALE, text.vectors[tenth] * SCALE)
        facts["kin_popularity"][rows] = np.expm1((popularity[kin] * (kin >= 0)).mean(1))
    return Struct(facts=facts, after=as_profiles(flow @ short, 1e-2), before=as_profiles(flow.T @ short, 1e-2))


TEXT_FLOW = Table("text_flow", _build)


def describe(query: Struct, tables: Struct, out: Struct) -> None:
    """Ten probes are multiplied by each candidate's text, and five by the text that precedes it."""
    texts, afters = rows_in(out.room, 0, 10, TEXT_WIDTH), rows_in(out.room, 10 * TEXT_WIDTH, VIEWS, SHORT)
    befores, items, facts = rows_in(out.room, 15 * TEXT_WIDTH, 5, SHORT), query.candidates, tables.text_flow.facts
    sum_views(query, tables.text.vectors, texts)
    sum_views(query, tables.text_flow.after, afters)
    for k in range(2):
        view = RECENT if k else LAST
        place(texts[5 + k], afters[view], SHORT)
        place(befores[k], texts[view], SHORT)
        place(befores[2 + k], afters[view], SHORT)
    place_older(query, tables.text.vectors, texts, 7)
    summary, last = out.query[0], row_or_blank(facts, query.history[-1])
    summary.text_coherence, summary.last_crowding = 2 * dot(texts[LAST], texts[SECOND]), 2 * last.crowding
    summary.last_has_text = last.has_text
    for n in range(len(items)):
        send_for(tables.text.vectors, items, n)
        send_for(tables.text_flow.before, items, n)
        row, own, slot = out.candidates[n], row_or_blank(tables.text.vectors, items[n]), query.slots[items[n]]
        text, more = five_dots(texts, own), five_dots(span(texts, 5, 10), own)
        before, fact = (
            five_dots(befores, row_or_blank(tables.text_flow.before, items[n])),
            row_or_blank(facts, items[n]),
        )
        for view in range(VIEWS):
            row.by_text[view] = THREE * text[view]
        for k in range(2):
            row.by_text_after[k] = THREE * more[k]
            row.by_text_before[k], row.by_text_before[2 + k] = THREE * before[k], TWO * before[2 + k]
        row.closest_text = THREE * greater(
            greater(text[LAST], text[SECOND]), greater(greater(more[2], more[3]), more[4])
        )
        row.crowding, row.has_text, row.kin_popularity = f4(2) * fact.crowding, fact.has_text, fact.kin_popularity
        row.via_text = tables.text_neighbours_tallies[slot].nearness
        row.after_like_text = tables.text_paths_tallies[slot].after_like_text


GROUP = FeatureGroup(
    "text",
    describe,
    counts={
        "via_text": 1,  # nearness among the recent items' text neighbours
        "after_like_text": 1,  # followed items with a title like the last one's
        "kin_popularity": 1,
    },
    levels={
        "by_text": VIEWS,
        "by_text_after": 2,  # its title against those that follow the last item, and the recent ones
        "by_text_before": 4,  # the titles that precede it, against those items' own and their followers'
        "closest_text": 1,  # to any one of the last five items
        "crowding": 1,
        "has_text": 1,
    },
    of_query=["last_crowding", "text_coherence", "last_has_text"],
    tables=[TEXT, TEXT_FLOW],
    retrievers=[TEXT_NEIGHBOURS, TEXT_PATHS],
    applies=has_text,
    room=20 * TEXT_WIDTH,
)
