"""How each item's earlier buyers behave, and how often this customer had it against how often anyone would have."""

import numpy as np

from recpfn._native.kernels import f32, greater, inline, kernel, lesser, row_or_blank, rows_in, span
from recpfn._native.simd import aligned_zeros, clear, dot, quick_log
from recpfn._native.structs import Struct
from recpfn.dataset.sequences import Sequences
from recpfn.dataset.visits import are_targets, starts_visit
from recpfn.signals.core.calendar import CALENDAR, Calendar, decay, present, to_calendar_times, visit_pause
from recpfn.signals.core.feature_group import FeatureGroup, Features
from recpfn.signals.core.query import Query
from recpfn.signals.core.table import Table, Tables
from recpfn.signals.demand.sales import SALES, SalesTables
from recpfn.signals.purchases.retriever import AGE_HALF_LIVES, PURCHASES, age_of

N_PERIODS = 32  # The first SINGLE are one unit of the calendar long, and the others two
SINGLE = 16
REORDER_HALF_LIVES = np.array([0.5, 2, 12], np.float32)  # in units
ABSENCES = np.array([1, 3, 8], np.float32)  # in units. They divide reorders by how long ago the item was last bought
N_LIFTS = len(REORDER_HALF_LIVES) + len(ABSENCES) + 1
OBSERVED, EXPECTED = range(2)
VISIT_FADING = 0.92
PRIOR_REORDERS = 6
LONGEST = 2000  # of a user's latest events count
OLDEST = 40  # units. Earlier visits do not count
FIRST_HALF_LIFE = 1  # the first of AGE_HALF_LIVES for which purchases are compared with those expected
N_COMPARED = len(AGE_HALF_LIVES) - FIRST_HALF_LIFE
N_REORDER_LIFTS = len(REORDER_HALF_LIVES)


class Loyalty(Struct):
    now: float
    shares: np.ndarray  # (items + 1, N_PERIODS): each item's share of the target events of each period
    lifts: np.ndarray  # (items + 1, N_LIFTS): the log of its reorders over those expected, by half-life and by absence


class _Visits(Struct):
    """A part of the log with its target events alone."""

    user_offsets: np.ndarray  # of each user's visits
    offsets: np.ndarray
    items: np.ndarray
    ages: np.ndarray  # of each visit


class _Habits(Struct):
    """One user's past."""

    owned: np.ndarray  # their items so far
    faded_counts: np.ndarray  # for each item
    last_ages: np.ndarray
    in_visit: np.ndarray


@inline
def period_of_age(age: float) -> int:
    return int(age if age < SINGLE else lesser(SINGLE + (age - SINGLE) / 2, N_PERIODS - 1.0))


def _build(tables: Tables) -> Loyalty:
    now = present(tables)
    sales, reorders = tables.total(
        _sums_of, tables[CALENDAR], tables.cut is not None, now, tables.target, tables.n_items
    )
    usual = (reorders[..., OBSERVED].sum(0) + 1) / (reorders[..., EXPECTED].sum(0) + 1)
    lifts = (reorders[..., OBSERVED] + PRIOR_REORDERS) / (usual * reorders[..., EXPECTED] + PRIOR_REORDERS)
    sales /= sales.sum(0) + 1
    return Loyalty(now=now, shares=sales, lifts=np.log(lifts).astype(np.float32))


LOYALTY = Table("loyalty", _build, scope="target")


def _sums_of(
    log: Sequences, calendar: Calendar, is_cut: bool, now: float, target: tuple[int, ...], n_items: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each item's sales in each period, and its observed and expected reorders."""
    log = to_calendar_times(log, calendar, is_cut)
    log = log.keep(are_targets(log, target)).tails(LONGEST)
    starts = np.flatnonzero(starts_visit(log, visit_pause(calendar)))
    visits = _Visits(
        user_offsets=np.searchsorted(starts, log.offsets),
        offsets=np.append(starts, len(log.items)),
        items=log.items,
        ages=(np.maximum(now - log.column("times")[starts], 0) / calendar.unit).astype(np.float32),
    )
    habits = _Habits(
        owned=np.zeros(n_items, np.int32),
        faded_counts=np.zeros(n_items, np.float32),
        last_ages=np.zeros(n_items, np.float32),
        in_visit=np.full(n_items, -1, np.int64),
    )
    sales = aligned_zeros((n_items + 1, N_PERIODS))
    reorders = np.zeros((n_items + 1, N_LIFTS, 2), np.float32)
    _walk_visits(visits, habits, np.zeros(len(REORDER_HALF_LIVES), np.float32), sales, reorders)
    return sales, reorders


@kernel
def _walk_visits(
    visits: _Visits, habits: _Habits, weights: np.ndarray, sales: np.ndarray, reorders: np.ndarray
) -> None:
    for user in range(len(visits.user_offsets) - 1):
        n_owned = 0
        faded_lines = f32(0)
        for visit in range(visits.user_offsets[user], visits.user_offsets[user + 1]):
            lines = span(visits.items, visits.offsets[visit], visits.offsets[visit + 1])
            age = visits.ages[visit]
            for item in lines:
                habits.in_visit[item] = visit
                sales[item, period_of_age(age)] += 1
            for k, half_life in enumerate(REORDER_HALF_LIVES):
                weights[k] = decay(age, half_life)
            for item in span(habits.owned, 0, n_owned):
                if age < OLDEST:
                    rate = habits.faded_counts[item] * f32(len(lines)) / (faded_lines + f32(len(lines)))
                    observed = f32(1) if habits.in_visit[item] == visit else f32(0)
                    _count(reorders[item], weights, habits.last_ages[item] - age, observed, rate / (f32(1) + rate))
                habits.faded_counts[item] = greater(habits.faded_counts[item] * f32(VISIT_FADING), f32(1e-6))
            faded_lines = faded_lines * f32(VISIT_FADING) + f32(len(lines))
            for item in lines:
                if habits.faded_counts[item] == 0:
                    habits.owned[n_owned] = item
                    n_owned += 1
                habits.faded_counts[item] += 1
                habits.last_ages[item] = age
        for item in span(habits.owned, 0, n_owned):
            habits.faded_counts[item] = 0


@inline
def _count(sums: np.ndarray, weights: np.ndarray, absence: float, observed: float, expected: float) -> None:
    for k in range(len(REORDER_HALF_LIVES)):
        sums[k, OBSERVED] += weights[k] * observed
        sums[k, EXPECTED] += weights[k] * expected
    k = len(REORDER_HALF_LIVES) + absence_class(absence)
    sums[k, OBSERVED] += observed
    sums[k, EXPECTED] += expected


@inline
def absence_class(absence: float) -> int:
    """Return how many of ABSENCES this one reaches."""
    reached = 0
    for bound in ABSENCES:
        reached += 1 if absence >= bound else 0
    return reached


class Inputs(SalesTables):
    loyalty: Loyalty
    purchases_tallies: np.ndarray


def describe(query: Query, tables: Inputs, out: Features) -> None:
    clear(out.scratch)
    lines = rows_in(out.scratch, 0, N_COMPARED, N_PERIODS)  # the customer's target events in each period, faded
    for n in range(len(query.history)):
        if tables.sales.is_target[query.types[n]]:
            period = period_of_age(greater(tables.loyalty.now - query.times[n], 0.0) / tables.sales.unit)
            for k in range(N_COMPARED):
                lines[k, period] += decay(age_of(query, tables.sales, n), AGE_HALF_LIVES[FIRST_HALF_LIFE + k])
    for n, item in enumerate(query.candidates):
        row = out.candidates[n]
        tally = tables.purchases_tallies[query.slots[item]]
        for k in range(N_COMPARED):
            expected = dot(lines[k], row_or_blank(tables.loyalty.shares, item))
            row.expected_purchases[k] = f32(8) * expected
            row.own_lift[k] = quick_log((tally.by_age[FIRST_HALF_LIFE + k] + f32(0.15)) / (expected + f32(0.15))) / 2
        lifts = row_or_blank(tables.loyalty.lifts, item)
        for k in range(N_REORDER_LIFTS):
            row.reorder_lifts[k] = f32(2) * lifts[k]
        if tally.visits:
            row.lift_when_due = f32(2) * (lifts[N_REORDER_LIFTS + absence_class(tally.last_age + f32(0.5))] - lifts[2])


GROUP = FeatureGroup(
    "loyalty",
    describe,
    counts={"expected_purchases": N_COMPARED},
    levels={
        "own_lift": N_COMPARED,
        "reorder_lifts": N_REORDER_LIFTS,
        "lift_when_due": 1,  # the item's lift after an absence as long as this customer's, against its usual one
    },
    tables=[SALES, LOYALTY],
    retrievers=[PURCHASES],
    scratch=N_COMPARED * N_PERIODS,
)
