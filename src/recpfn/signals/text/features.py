"""The candidate's title against the history's, and against the titles that follow those."""

import numpy as np

from recpfn._native.kernels import f32, row_or_blank, rows_in, span
from recpfn._native.simd import dot, five_dots
from recpfn._native.structs import Struct
from recpfn._native.threads import blocks_of
from recpfn.signals.cooccurrence.table import PAIRS
from recpfn.signals.core.feature_group import FeatureGroup, Features
from recpfn.signals.core.query import LAST, RECENT, SECOND, VIEWS, Query
from recpfn.signals.core.table import Table, Tables, keep_until_refit
from recpfn.signals.demand.popularity import POPULARITY
from recpfn.signals.text.retrievers import TEXT_NEIGHBOURS, TEXT_PATHS
from recpfn.signals.text.table import TEXT, TEXT_WIDTH, Text, has_text
from recpfn.signals.vectors.profiles import (
    SCALE,
    as_profiles,
    closest_of_last_five,
    copy_axes,
    copy_older,
    flow_matrix,
    prefetch_profile,
    sum_views,
)

SHORT = 96  # the strongest axes of the text
FOLLOWERS_SCALE = f32(2) * SCALE  # of a cosine between two means of titles: what follows, and what precedes
COSINE_SCALE = f32(3) * SCALE  # of the other cosines
FACTS = [
    ("has_text", "f4"),
    ("crowding", "f4"),  # the cosine to its tenth-nearest title
    ("kin_popularity", "f4"),  # of the five items with the nearest titles
]


class TextFlow(Struct):
    facts: np.ndarray  # a record of FACTS for each item
    after: np.ndarray  # the mean text of what follows each item
    before: np.ndarray  # and of what precedes it


class Inputs(Struct):
    text: Text
    text_flow: TextFlow
    text_neighbours_tallies: np.ndarray
    text_paths_tallies: np.ndarray


def _build(tables: Tables) -> TextFlow:
    text = tables[TEXT]
    log_popularity = tables[POPULARITY].items["log"]
    facts = np.zeros(len(text.vectors), FACTS)
    facts["has_text"] = text.vectors.any(1)
    for rows in blocks_of(tables.n_items, 1 << 16):
        tenth = text.neighbours[rows, 9]  # the nearer that is, the more crowded
        facts["crowding"][rows] = np.einsum("nd,nd->n", text.vectors[rows] * SCALE, text.vectors[tenth] * SCALE)
        kin = text.neighbours[rows, :5]
        facts["kin_popularity"][rows] = np.expm1(np.where(kin >= 0, log_popularity[kin], 0).mean(1))
    flow = flow_matrix(tables[PAIRS])
    short = text.vectors[:-1, :SHORT] * SCALE
    return TextFlow(facts=facts, after=as_profiles(flow @ short, 1e-2), before=as_profiles(flow.T @ short, 1e-2))


TEXT_FLOW = Table("text_flow", _build, forget=keep_until_refit)


def describe(query: Query, tables: Inputs, out: Features) -> None:
    """Compare each candidate's text with ten probes, and the text that precedes it with four."""
    views = rows_in(out.scratch, 0, VIEWS, TEXT_WIDTH)
    others = rows_in(out.scratch, 5 * TEXT_WIDTH, 5, TEXT_WIDTH)  # what follows two views, and three older items
    followers = rows_in(out.scratch, 10 * TEXT_WIDTH, VIEWS, SHORT)
    for_before = rows_in(out.scratch, 15 * TEXT_WIDTH, 5, SHORT)  # two views, and what follows them
    sum_views(query, tables.text.vectors, views)
    sum_views(query, tables.text_flow.after, followers)
    for k, view in enumerate((LAST, RECENT)):
        copy_axes(others[k], followers[view], SHORT)
        copy_axes(for_before[k], views[view], SHORT)
        copy_axes(for_before[2 + k], followers[view], SHORT)
    copy_older(query, tables.text.vectors, span(others, 2, 5))

    summary = out.query[0]
    last_facts = row_or_blank(tables.text_flow.facts, query.history[-1])
    summary.text_coherence = 2 * dot(views[LAST], views[SECOND])
    summary.last_crowding = 2 * last_facts.crowding
    summary.last_has_text = last_facts.has_text

    for n, item in enumerate(query.candidates):
        prefetch_profile(tables.text.vectors, query.candidates, n)
        prefetch_profile(tables.text_flow.before, query.candidates, n)
        row = out.candidates[n]
        by_view = five_dots(views, row_or_blank(tables.text.vectors, item))
        by_other = five_dots(others, row_or_blank(tables.text.vectors, item))
        by_before = five_dots(for_before, row_or_blank(tables.text_flow.before, item))
        for view in range(VIEWS):
            row.by_text[view] = COSINE_SCALE * by_view[view]
        for k in range(2):
            row.by_text_after[k] = COSINE_SCALE * by_other[k]
            row.by_text_before[k] = COSINE_SCALE * by_before[k]
            row.by_text_before[2 + k] = FOLLOWERS_SCALE * by_before[2 + k]
        row.closest_text = COSINE_SCALE * closest_of_last_five(by_view, by_other)
        facts = row_or_blank(tables.text_flow.facts, item)
        row.crowding = f32(2) * facts.crowding
        row.has_text = facts.has_text
        row.kin_popularity = facts.kin_popularity
        row.via_text = tables.text_neighbours_tallies[query.slots[item]].nearness
        row.after_like_text = tables.text_paths_tallies[query.slots[item]].after_like_text


GROUP = FeatureGroup(
    "text",
    describe,
    counts={
        "via_text": 1,  # nearness among the recent items' text neighbours
        "after_like_text": 1,  # it followed items with a title like the last one's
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
    scratch=20 * TEXT_WIDTH,
)
