"""EASE over whole histories that fade by the calendar, for the items that are most in demand."""

from dataclasses import replace
from functools import partial

import numpy as np

from recpfn._native.structs import Struct
from recpfn.dataset.sequences import Sequences
from recpfn.tables.calendar import CALENDAR, Calendar, present, timed
from recpfn.tables.chosen import as_rows, as_sparse, transposed
from recpfn.tables.ease import Links, fit_links
from recpfn.tables.sales import SALES
from recpfn.tables.table import Table, Tables, blurred

CORE_ITEMS = 4096  # the inverse takes over a second, and grows with the cube
HALF_LIFE = 16  # in the calendar's units
FEWEST_BUYERS = 1.5  # faded ones, of an item in the core
LEAST_RIDGE = 60
RIDGE = 4  # times the mean of the Gram matrix's diagonal is added to that


class Affinity(Links):
    core: np.ndarray  # the item of each row


def faded_choices(calendar: Calendar, is_cut: bool, now: float, n_items: int, log: Sequences) -> Sequences:
    """Return each user's distinct items, weighted by the log of one more than their faded number of events."""
    log = timed(log, calendar, is_cut)
    fading = np.exp2((log.column("times") - now) / (HALF_LIFE * calendar.unit)).astype(np.float32)
    counts = as_sparse(replace(log, weights=np.where(log.event_weights > 0, fading, np.float32(0))), n_items).copy()
    counts.sum_duplicates()
    rows = as_rows(counts)
    return replace(rows, weights=np.log1p(counts.data)).keep(counts.data > 0.01)


def _choices(tables: Tables) -> Sequences:
    fade = partial(faded_choices, tables[CALENDAR], tables.cut is not None, present(tables), tables.n_items)
    return tables.partitioning.transformed(tables.log, fade)


def _summed_squares(rows: Sequences, n_items: int) -> np.ndarray:
    return np.bincount(rows.items, rows.event_weights**2, n_items)


def _build(tables: Tables) -> Affinity:
    rows = _choices(tables)
    diagonal = tables.partitioning.total(rows, _summed_squares, tables.n_items)
    demand = np.where(diagonal >= FEWEST_BUYERS / 2, tables.aimed_at(())[SALES].sums[:-1, 4] + diagonal / 10, 0)
    core = np.argsort(-demand, kind="stable")[: min(CORE_ITEMS, np.count_nonzero(demand))].astype(np.int32)
    ridge = LEAST_RIDGE + RIDGE * diagonal[core].mean() if len(core) else 0
    return Affinity(**fit_links(rows, core, tables.n_items, ridge, tables.partitioning).as_dict(), core=core)


AFFINITY = Table("affinity", _build, forget=blurred)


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
    holders = transposed(rows, tables.n_items, tables.partitioning)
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
        all_votes=float(votes @ rows.lengths),
    )


def _votes(rows: Sequences) -> np.ndarray:
    return (4 / (rows.lengths + 15) ** 0.5).astype(np.float32)


def _summed_votes(rows: Sequences, n_items: int) -> np.ndarray:
    votes = np.repeat(_votes(rows), rows.lengths)
    squares = votes * rows.event_weights**2
    return np.column_stack([np.bincount(rows.items, votes, n_items), np.bincount(rows.items, squares, n_items)])


BUYERS = Table("buyers", _build_buyers)
