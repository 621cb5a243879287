"""How active the customer is, how often and how lately they had the candidate, and whether it is due again."""

from typing import Any

import numpy as np

from recpfn._native.kernels import f32, inline, lesser, row_or_blank, span
from recpfn._native.simd import SIMD, clear, quick_log
from recpfn.signals.core.calendar import decay
from recpfn.signals.core.feature_group import FeatureGroup, Features
from recpfn.signals.core.query import Query, is_latest
from recpfn.signals.demand.sales import ALL_SALES, SALES, Sales, SalesTables
from recpfn.signals.purchases.retriever import AGE_HALF_LIVES, PURCHASES, VISIT_FADINGS, age_of, opens_a_visit
from recpfn.signals.repurchase import REPURCHASES, Repurchases

N_AGES = len(AGE_HALF_LIVES)
N_FADINGS = len(VISIT_FADINGS)


class Inputs(SalesTables):
    repurchases: Repurchases
    purchases_tallies: np.ndarray


def describe(query: Query, tables: Inputs, out: Features) -> None:
    clear(out.scratch)
    visits_by_age = span(out.scratch, 0, N_AGES)
    visits_by_visits = span(out.scratch, N_AGES, N_AGES + N_FADINGS)
    n_visits = _describe_customer(query, tables.sales, visits_by_age, visits_by_visits, out.query[0])
    log_unit = quick_log(tables.sales.unit)
    for n, item in enumerate(query.candidates):
        row = out.candidates[n]
        tally = tables.purchases_tallies[query.slots[item]]
        usual = row_or_blank(tables.repurchases.items, item)
        row.item_return_rate = quick_log(f32(1) + f32(100) * usual.rate) / 2
        row.looked_at[0] = f32(3) * tally.looked[0]
        row.looked_at[1] = f32(3) * tally.looked[1]
        row.was_disliked = tally.disliked
        if not tally.visits:
            continue
        row.was_bought = 1
        row.times_bought = tally.visits
        for k in range(N_AGES):
            row.bought_lately[k] = f32(4) * tally.by_age[k]
            row.share_of_weeks[k] = np.sqrt(tally.by_age[k] / (visits_by_age[k] + f32(0.3))) * 2
        for k in range(N_FADINGS):
            row.share_of_visits[k] = np.sqrt(tally.by_visits[k] / (visits_by_visits[k] + f32(0.5))) * 2
        row.share_of_lines[0] = f32(100) * tally.by_lines[0] / (visits_by_visits[1] + f32(0.5))
        row.share_of_lines[1] = f32(100) * tally.by_lines[1] / (visits_by_age[3] + f32(0.5))
        row.own_visit_size = quick_log((tally.by_age[3] + f32(1e-6)) / (tally.by_lines[1] + f32(1e-6))) / 2
        row.share_since_first = np.sqrt((tally.visits - f32(0.7)) / (tally.first_visit + f32(1))) * 2
        row.share_of_all = np.sqrt(tally.visits / f32(n_visits + 1)) * 2
        row.bought_ago[0] = f32(2) * tally.last_age
        row.bought_ago[1] = tally.first_age
        row.visits_ago = tally.last_visit - 1
        row.in_last_visit = tally.last_visit == 1
        log_age = quick_log(tally.last_age + f32(0.1))
        row.overdue[0] = _squash(log_age + log_unit - usual.log_gap)
        if tally.visits > 1:
            mean_gap = (tally.first_age - tally.last_age) / (tally.visits - 1)
            row.overdue[1] = _squash(log_age - quick_log(mean_gap + f32(0.1)))
            row.overdue[2] = _squash(log_age - quick_log(tally.last_gap + f32(0.1)))
            row.own_gap = f32(2) * mean_gap
            row.bought_again = 1


@inline
def _describe_customer(query: Query, sales: Sales, by_age: np.ndarray, by_visits: np.ndarray, summary: Any) -> int:
    """Count the customer's visits as the retriever counts an item's, describe them, and return their number."""
    length = len(query.history)
    n_visits = n_distinct = n_targets = 0
    recent_events = usual_popularity = f32(0)
    last_size = length
    for n in range(length - 1, -1, -1):
        age = age_of(query, sales, n)
        n_distinct += 1 if is_latest(query, length - 1 - n) else 0
        n_targets += 1 if sales.is_target[query.types[n]] else 0
        recent_events += decay(age, 4)
        usual_popularity += row_or_blank(sales.features, query.history[n])[ALL_SALES]
        if opens_a_visit(query, sales, n):
            last_size = length - n if n_visits == 0 else last_size
            for k, half_life in enumerate(AGE_HALF_LIVES):
                by_age[k] += decay(age, half_life)
            for k, fading in enumerate(VISIT_FADINGS):
                by_visits[k] = fading * by_visits[k] + 1
            n_visits += 1
    absence = age_of(query, sales, length - 1)
    tenure = age_of(query, sales, 0)
    summary.visits_last_week = quick_log(1 + 4 * by_age[0]) / 2
    summary.visits_last_month = quick_log(1 + 4 * by_age[1]) / 2
    summary.visits_last_quarter = quick_log(1 + 4 * by_age[2]) / 2
    summary.visits_last_year = quick_log(1 + 4 * by_age[3]) / 2
    summary.all_visits = quick_log(n_visits) / 2
    summary.has_returned = n_visits > 1
    summary.recent_events = quick_log(1 + recent_events) / 3
    summary.absence = quick_log(1 + 4 * absence) / 2
    summary.tenure = quick_log(1 + lesser(tenure, f32(26))) / 2
    summary.mean_visit_size = quick_log(length / n_visits) / 2
    summary.last_visit_size = quick_log(last_size) / 2
    summary.distinct_items = quick_log(n_distinct) / 3
    summary.repeat_share = 2 * (length - n_distinct) / (length + 1)
    summary.target_share = n_targets / length
    summary.usual_popularity = 2 * usual_popularity / length
    if n_visits > 1:
        mean_gap = (tenure - absence) / (n_visits - 1)
        summary.visit_gap = quick_log(1 + 2 * mean_gap) / 2
        summary.visit_overdue = _squash(quick_log((absence + 0.1) / (mean_gap + 0.1)))
    return n_visits


@inline
def _squash(log_ratio: float) -> float:
    return f32(2) * log_ratio / (f32(2) + abs(log_ratio))


GROUP = FeatureGroup(
    "purchases",
    describe,
    counts={
        "times_bought": 1,
        "bought_lately": N_AGES,
        "bought_ago": 2,  # the ages of the last time and of the first
        "visits_ago": 1,
        "own_gap": 1,
        "share_of_lines": 2,
        "looked_at": 2,  # its events that are not targets
    },
    levels={
        "was_bought": 1,
        "bought_again": 1,
        "in_last_visit": 1,
        "was_disliked": 1,
        # The roots of the shares of the customer's visits that had it.
        "share_of_weeks": N_AGES,
        "share_of_visits": N_FADINGS,
        "share_since_first": 1,
        "share_of_all": 1,
        "own_visit_size": 1,  # of the visits that had it
        "overdue": 3,  # its age against everyone's interval, this customer's mean one, and their last one
        "item_return_rate": 1,
    },
    of_query=[
        *("visits_last_week", "visits_last_month", "visits_last_quarter", "visits_last_year", "all_visits"),
        *("has_returned", "recent_events", "absence", "tenure", "mean_visit_size", "last_visit_size"),
        *("distinct_items", "repeat_share", "target_share", "usual_popularity", "visit_gap", "visit_overdue"),
    ],
    tables=[SALES, REPURCHASES],
    retrievers=[PURCHASES],
    scratch=SIMD,
)
