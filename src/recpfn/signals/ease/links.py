"""EASE's weights from the history's items to the candidate."""

from functools import partial

import numpy as np

from recpfn._native.kernels import f32, greater, inline, lesser, row_or_blank, span
from recpfn._native.simd import add_row, clear
from recpfn._native.structs import Struct
from recpfn.signals.core.chosen import chosen_items
from recpfn.signals.core.feature_group import FeatureGroup, Features
from recpfn.signals.core.query import RECENT, THIS_SESSION, VIEWED, Query, is_latest
from recpfn.signals.core.table import Table, Tables, keep_until_refit
from recpfn.signals.ease.solver import CORE, LINK_SCALE, Links, link_core

NEGLIGIBLE = 0.01  # as an item's weight in the recent and the session's views together


class Inputs(Struct):
    links: Links


def _build(tables: Tables) -> Links:
    chosen = tables.partitioning.transform(tables.log, partial(chosen_items, n_items=tables.n_items))
    return link_core(chosen, tables.n_items, tables.partitioning)


LINKS = Table("links", _build, forget=keep_until_refit)


@inline
def squash(link: float) -> float:
    """Return a sum of links on a scale that grows as its root."""
    return f32(0.5) * link / np.sqrt(f32(1) + abs(link))


def describe(query: Query, tables: Inputs, out: Features) -> None:
    """Sum whole rows of links, which is quicker than picking the candidates out of each."""
    places = tables.links.places
    links = tables.links.links
    width = links.shape[1]
    clear(span(out.scratch, 0, 3 * width))
    recent = span(out.scratch, 0, width)
    session = span(out.scratch, width, 2 * width)
    whole = span(out.scratch, 2 * width, 3 * width)
    for age in range(len(query.history)):
        place = row_or_blank(places, query.history[-1 - age])
        if place >= 0 and is_latest(query, age):
            if age < VIEWED and query.weights[age, THIS_SESSION] + query.weights[age, RECENT] > NEGLIGIBLE:
                add_row(recent, query.weights[age, RECENT] * LINK_SCALE, links[place])
                add_row(session, query.weights[age, THIS_SESSION] * LINK_SCALE, links[place])
            add_row(whole, LINK_SCALE, links[place])
    for n, item in enumerate(query.candidates):
        place = row_or_blank(places, item)
        if place >= 0:
            row = out.candidates[n]
            row.by_links[0] = squash(f32(150) * recent[place])
            row.by_links[1] = squash(f32(100) * session[place])
            row.by_links[2] = squash(f32(60) * whole[place])
            row.by_links[3] = f32(4) * lesser(greater(whole[place], f32(-1)), f32(1))
            row.in_core = 1


GROUP = FeatureGroup(
    "links",
    describe,
    # The links come from the recent items, the session, and all. The last is given again on a linear scale.
    levels={"by_links": 4, "in_core": 1},
    tables=[LINKS],
    scratch=3 * CORE,
)
