"""Retrieves a customer's own items by the calendar, the items that EASE links those to, and what sells now."""

import numpy as np

from recpfn._native.kernels import f32, greater, inline, lesser, row_or_blank, rows_in, span
from recpfn._native.simd import add_row, clear, dot, quick_log
from recpfn._native.structs import Struct
from recpfn.retrieval.query import Query, is_latest, row_of
from recpfn.retrieval.retriever import Retriever, Tallies
from recpfn.tables.affinity import AFFINITY, CORE_ITEMS, Affinity
from recpfn.tables.calendar import faded
from recpfn.tables.ease import LINK_SCALE
from recpfn.tables.profiles import SCALE
from recpfn.tables.sales import SALES, Sales
from recpfn.tables.text import TEXT, Text, has_text

AGE_HALF_LIVES = np.array([1, 3, 9, 27], np.float32)  # in the calendar's units
VISIT_FADINGS = np.array([0.5, 0.8, 0.95], np.float32)  # with each later visit
TASTE_HALF_LIVES = (9.0, 1.5)  # of a customer's lasting taste and of their latest, counted back from their last event
LASTING, LATEST_TASTE = range(2)
NEGLIGIBLE = 0.04  # as an item's weight in a taste
KIN_OF = 200  # of a customer's latest events, whose items' nearest titles are tallied
N_KIN = 6


class SalesTables(Struct):
    sales: Sales


class AffinityTables(SalesTables):
    affinity: Affinity


class KinTables(SalesTables):
    text: Text


@inline
def age_of(query: Query, sales: Sales, n: int) -> float:
    """Return the age of the history's event n at the time of asking, in the calendar's units."""
    return f32((query.times[-1] - query.times[n] + query.wait) / sales.unit)


@inline
def opens_a_visit(query: Query, sales: Sales, n: int) -> bool:
    """Tell whether the history's event n is the first of its visit."""
    if n == 0 or query.times[n] - query.times[n - 1] > sales.pause:
        return True
    return query.orders[n - 1] != 0 and query.orders[n - 1] != query.orders[n]


@inline
def start_of_visit(query: Query, sales: Sales, n: int) -> int:
    while not opens_a_visit(query, sales, n):
        n -= 1
    return n


@inline
def taste_weight(query: Query, sales: Sales, n: int, taste: int) -> float:
    """Return how much the history's event n counts in one of the customer's two tastes."""
    if query.disliked[n]:
        return f32(0)
    return faded((query.times[-1] - query.times[n]) / sales.unit, TASTE_HALF_LIVES[taste])


def purchases(query: Query, tables: SalesTables, out: Tallies) -> None:
    """Tally the visits with a target event of each item. They are counted backwards, from 1 for the last."""
    sales = tables.sales
    by_age = span(out.scratch, 0, len(AGE_HALF_LIVES))
    by_visits = span(out.scratch, len(AGE_HALF_LIVES), len(AGE_HALF_LIVES) + len(VISIT_FADINGS))
    visit = 0
    is_new_visit = True
    line_share = f32(1)
    for n in range(len(query.history) - 1, -1, -1):
        age = age_of(query, sales, n)
        if is_new_visit:
            for k, half_life in enumerate(AGE_HALF_LIVES):
                by_age[k] = faded(age, half_life)
            for k, fading in enumerate(VISIT_FADINGS):
                by_visits[k] = fading * by_visits[k] if visit else f32(1)
            visit += 1
            line_share = f32(1) / f32(n + 1 - start_of_visit(query, sales, n))
        is_new_visit = opens_a_visit(query, sales, n)
        tally = out.tallies[row_of(query, query.history[n])]
        if query.disliked[n]:
            tally.disliked = 1
        elif not sales.is_target[query.types[n]]:
            tally.looked[0] += faded(age, 1 / 8)
            tally.looked[1] += by_age[1]
        elif tally.first_visit != visit:
            if tally.visits == 0:
                tally.last_age = age
                tally.last_visit = visit
            elif tally.visits == 1:
                tally.last_gap = age - tally.last_age
            tally.visits += 1
            tally.first_age = age
            tally.first_visit = visit
            for k in range(len(by_age)):
                tally.by_age[k] += by_age[k]
            for k in range(len(by_visits)):
                tally.by_visits[k] += by_visits[k]
            tally.by_lines[0] += by_visits[1] * line_share
            tally.by_lines[1] += by_age[3] * line_share
    for age in range(len(query.history)):
        if is_latest(query, age):
            item = query.history[-1 - age]
            tally = out.tallies[row_of(query, item)]
            tally.promise = (tally.by_age[2] + tally.by_visits[2] / 2) * row_or_blank(sales.momentum, item)


def affinity(query: Query, tables: AffinityTables, out: Tallies) -> None:
    """Multiply the customer's two tastes by EASE's links, and tally the result for every item of the core."""
    places = tables.affinity.places
    links = tables.affinity.links
    width = links.shape[1]
    clear(span(out.scratch, 0, 4 * width))
    tastes = rows_in(out.scratch, 0, 2, width)
    scores = rows_in(out.scratch, 2 * width, 2, width)
    for n, item in enumerate(query.history):
        place = row_or_blank(places, item)
        for taste in range(2 if place >= 0 else 0):
            tastes[taste, place] += taste_weight(query, tables.sales, n, taste)
    for place in range(len(links)):
        for taste in range(2):
            if tastes[taste, place] > NEGLIGIBLE:
                add_row(scores[taste], quick_log(1 + tastes[taste, place]) * LINK_SCALE, links[place])
    for place, item in enumerate(tables.affinity.core):
        tally = out.tallies[row_of(query, item)]
        tally.lasting = scores[LASTING, place]
        tally.latest = scores[LATEST_TASTE, place]
        tally.promise = greater(tally.lasting + tally.latest, f32(0)) * tables.sales.momentum[item]


def selling(query: Query, tables: SalesTables, out: Tallies) -> None:
    for place, item in enumerate(tables.sales.best_sellers):
        out.tallies[row_of(query, item)].share = tables.sales.best_shares[place]


def kin(query: Query, tables: KinTables, out: Tallies) -> None:
    """Tally the items whose titles are nearest to the customer's own."""
    vectors = tables.text.vectors
    for age in range(lesser(len(query.history), KIN_OF)):
        if not is_latest(query, age):
            continue
        item = query.history[-1 - age]
        weight = taste_weight(query, tables.sales, len(query.history) - 1 - age, LASTING)
        for other in span(row_or_blank(tables.text.neighbours, item), 0, N_KIN):
            if other >= 0:
                cosine = dot(vectors[item], vectors[other]) * SCALE * SCALE
                tally = out.tallies[row_of(query, other)]
                tally.summed += weight * cosine * cosine
                tally.best = greater(tally.best, cosine * np.sqrt(weight))


PURCHASES = Retriever(
    "purchases",
    purchases,
    {
        "visits": 0,
        "by_age": [0] * len(AGE_HALF_LIVES),
        "by_visits": [0] * len(VISIT_FADINGS),
        "by_lines": [0, 0],  # the same, where a visit counts less the more lines it has: fading quickly and slowly
        "last_age": 0,
        "first_age": 0,
        "last_visit": 0,
        "first_visit": 0,
        "last_gap": 0,
        "looked": [30, 10],  # its other events, fading quickly and slowly
        "disliked": 0,
        "promise": 25,
    },
    [SALES],
)
AFFINE_ITEMS = Retriever(
    "affinity", affinity, {"lasting": 0, "latest": 0, "promise": 150}, [SALES, AFFINITY], scratch=4 * CORE_ITEMS
)
SELLING = Retriever("selling", selling, {"share": 1500}, [SALES])
KIN_ITEMS = Retriever("kin", kin, {"summed": 3, "best": 0}, [SALES, TEXT], has_text)
