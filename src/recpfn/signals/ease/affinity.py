"""EASE over whole histories that fade by the calendar, and its scores for a customer's lasting and latest taste."""

from dataclasses import replace
from functools import partial

import numpy as np

from recpfn._native.kernels import f32, greater, inline, row_or_blank, rows_in, span
from recpfn._native.simd import add_row, clear, quick_log
from recpfn._native.structs import Struct
from recpfn.dataset.sequences import Sequences
from recpfn.signals.core.calendar import CALENDAR, Calendar, present, to_calendar_times
from recpfn.signals.core.chosen import as_rows, as_sparse, transpose
from recpfn.signals.core.feature_group import FeatureGroup, Features
from recpfn.signals.core.query import Query, row_of
from recpfn.signals.core.retriever import Retriever, Tallies
from recpfn.signals.core.table import Table, Tables, keep_until_refit
from recpfn.signals.demand.sales import SALES, SLOW_SALES, SalesTables
from recpfn.signals.ease.solver import LINK_SCALE, Links, fit_links
from recpfn.signals.purchases.retriever import LASTING, LATEST_TASTE, taste_weight

CORE_ITEMS = 4096  # the inverse takes over a second, and grows with the cube
HALF_LIFE = 16  # in the calendar's units
LEAST_COUNT = 0.01  # of a user's faded events of an item, for it to remain one of their choices
LEAST_DIAGONAL = 0.75  # of the Gram matrix, for an item in the core. One fresh event adds log(2)², or about a half
LEAST_RIDGE = 60
RIDGE = 4  # times the mean of the Gram matrix's diagonal is added to that
NEGLIGIBLE = 0.04  # as an item's weight in a taste
VOTE_DAMPING = 15  # items that are added to a history's length before it weakens its user's vote


class Affinity(Links):
    core: np.ndarray  # the item of each row


def faded_choices(calendar: Calendar, is_cut: bool, now: float, n_items: int, log: Sequences) -> Sequences:
    """Return each user's distinct items, weighted by the log of one more than their faded number of events."""
    log = to_calendar_times(log, calendar, is_cut)
    fading = np.exp2((log.column("times") - now) / (HALF_LIFE * calendar.unit)).astype(np.float32)
    counts = as_sparse(replace(log, weights=np.where(log.event_weights > 0, fading, np.float32(0))), n_items).copy()
    counts.sum_duplicates()
    rows = as_rows(counts)
    return replace(rows, weights=np.log1p(counts.data)).keep(counts.data > LEAST_COUNT)


def _choices(tables: Tables) -> Sequences:
    fade = partial(faded_choices, tables[CALENDAR], tables.cut is not None, present(tables), tables.n_items)
    return tables.partitioning.transform(tables.log, fade)


def _summed_squares(rows: Sequences, n_items: int) -> np.ndarray:
    return np.bincount(rows.items, rows.event_weights**2, n_items)


def _build(tables: Tables) -> Affinity:
    rows = _choices(tables)
    diagonal = tables.partitioning.total(rows, _summed_squares, tables.n_items)
    sales = tables.for_target(())[SALES].sums[:-1, SLOW_SALES]
    # Recent sales rank the items for the core. The diagonal fades more slowly, and adds a little for past buyers.
    demand = np.where(diagonal >= LEAST_DIAGONAL, sales + diagonal / 10, 0)
    core = np.argsort(-demand, kind="stable")[: min(CORE_ITEMS, np.count_nonzero(demand))].astype(np.int32)
    ridge = LEAST_RIDGE + RIDGE * diagonal[core].mean() if len(core) else 0
    return Affinity(**fit_links(rows, core, tables.n_items, ridge, tables.partitioning).as_dict(), core=core)


AFFINITY = Table("affinity", _build, forget=keep_until_refit)


class Buyers(Struct):
    """Who chose what. A user's vote counts less the more items they chose."""

    user_offsets: np.ndarray
    items: np.ndarray
    amounts: np.ndarray  # as `faded_choices` gives them
    votes: np.ndarray  # of each user
    item_offsets: np.ndarray
    users: np.ndarray
    totals: np.ndarray  # (items + 1, 2): the votes of an item's users, and those times their squared amounts
    all_votes: float


def _build_buyers(tables: Tables) -> Buyers:
    rows = _choices(tables)
    holders = transpose(rows, tables.n_items, tables.partitioning)
    totals = np.zeros((tables.n_items + 1, 2), np.float32)
    totals[:-1] = tables.partitioning.total(rows, _summed_votes, tables.n_items)
    votes = _votes(rows)
    return Buyers(
        user_offsets=rows.offsets,
        items=rows.items,
        amounts=rows.event_weights,
        votes=votes,
        item_offsets=np.append(holders.offsets, holders.offsets[-1]),
        users=holders.items,
        totals=totals,
        all_votes=float(votes @ rows.lengths) or 1.0,
    )


def _votes(rows: Sequences) -> np.ndarray:
    """Return each user's vote: 1 for a user of one item, and falling with the root of a long history's length."""
    return (np.sqrt(1 + VOTE_DAMPING) / (rows.lengths + VOTE_DAMPING) ** 0.5).astype(np.float32)


def _summed_votes(rows: Sequences, n_items: int) -> np.ndarray:
    votes = np.repeat(_votes(rows), rows.lengths)
    squares = votes * rows.event_weights**2
    return np.column_stack([np.bincount(rows.items, votes, n_items), np.bincount(rows.items, squares, n_items)])


BUYERS = Table("buyers", _build_buyers)


class AffinityTables(SalesTables):
    affinity: Affinity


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


AFFINE_ITEMS = Retriever(
    "affinity", affinity, {"lasting": 0, "latest": 0, "promise": 150}, [SALES, AFFINITY], scratch=4 * CORE_ITEMS
)


class Inputs(Struct):
    affinity: Affinity
    affinity_tallies: np.ndarray


def describe(query: Query, tables: Inputs, out: Features) -> None:
    for n, item in enumerate(query.candidates):
        if row_or_blank(tables.affinity.places, item) >= 0:
            tally = tables.affinity_tallies[query.slots[item]]
            row = out.candidates[n]
            row.affinity[0] = _signed_log(f32(200) * tally.lasting) / 2
            row.affinity[1] = _signed_log(f32(10) * tally.lasting)
            row.affinity[2] = _signed_log(f32(200) * tally.latest) / 2
            row.affinity[3] = _signed_log(f32(10) * tally.latest)
            row.has_affinity = 1


@inline
def _signed_log(value: float) -> float:
    return quick_log(f32(1) + value) if value > 0 else -quick_log(f32(1) - value)


GROUP = FeatureGroup(
    "affinity", describe, levels={"affinity": 4, "has_affinity": 1}, tables=[AFFINITY], retrievers=[AFFINE_ITEMS]
)
