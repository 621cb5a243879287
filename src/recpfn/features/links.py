"""EASE's weights from the history's items to the candidate."""

import numpy as np

from recpfn._native.kernels import f4, greater, inline, lesser, row_or_blank, span
from recpfn._native.simd import add_row, clear
from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup
from recpfn.retrieval.query import RECENT, SESSION, VIEWED, is_latest
from recpfn.tables.chosen import chosen_matrix
from recpfn.tables.ease import CORE, LINK_SCALE, link_core
from recpfn.tables.table import Table, Tables


def _build(tables: Tables) -> Struct:
    return link_core(chosen_matrix(tables.log, tables.n_items))


LINKS = Table("links", _build)


@inline
def squashed(link: float) -> float:
    return f4(0.5) * link / np.sqrt(f4(1) + abs(link))


def describe(query: Struct, tables: Struct, out: Struct) -> None:
    """Whole rows of links are summed, which is quicker than picking the candidates out of each."""
    places, links, weights, width = tables.links.places, tables.links.links, query.weights, tables.links.links.shape[1]
    recent, session, whole = (
        span(out.room, 0, width),
        span(out.room, width, 2 * width),
        span(out.room, 2 * width, 3 * width),
    )
    clear(span(out.room, 0, 3 * width))
    for age in range(len(query.history)):
        place = row_or_blank(places, query.history[-1 - age])
        if place >= 0 and is_latest(query, age):
            if age < VIEWED and weights[age, SESSION] + weights[age, RECENT] > 0.01:
                add_row(recent, weights[age, RECENT] * LINK_SCALE, links[place])
                add_row(session, weights[age, SESSION] * LINK_SCALE, links[place])
            add_row(whole, LINK_SCALE, links[place])
    for n, item in enumerate(query.candidates):
        place, row = row_or_blank(places, item), out.candidates[n]
        if place >= 0:
            row.by_links[0], row.by_links[1] = squashed(f4(150) * recent[place]), squashed(f4(100) * session[place])
            row.by_links[2], row.in_core = squashed(f4(60) * whole[place]), 1
            row.by_links[3] = f4(4) * lesser(greater(whole[place], f4(-1)), f4(1))


GROUP = FeatureGroup(
    "links",
    describe,
    levels={
        "by_links": 4,
        "in_core": 1,
    },  # from the recent items, the session, and all; the last also on a linear scale
    tables=[LINKS],
    room=3 * CORE,
)
