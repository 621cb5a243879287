"""How often the customer had the candidate against how often anyone would have, and how its other buyers return."""

import numpy as np

from recpfn._native.kernels import f32, greater, row_or_blank, rows_in
from recpfn._native.simd import clear, dot, quick_log
from recpfn.features.group import FeatureGroup, Features
from recpfn.retrieval.purchases import AGE_HALF_LIVES, PURCHASES, SalesTables, age_of
from recpfn.retrieval.query import Query
from recpfn.tables.calendar import faded
from recpfn.tables.loyalty import LOYALTY, N_PERIODS, REORDER_HALF_LIVES, Loyalty, absence_class, period_of_age
from recpfn.tables.sales import SALES

FIRST_HALF_LIFE = 1  # the first of AGE_HALF_LIVES for which purchases are compared with those expected
N_COMPARED = len(AGE_HALF_LIVES) - FIRST_HALF_LIFE
N_REORDER_LIFTS = len(REORDER_HALF_LIVES)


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
                lines[k, period] += faded(age_of(query, tables.sales, n), AGE_HALF_LIVES[FIRST_HALF_LIFE + k])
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
