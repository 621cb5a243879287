"""Whether the candidate is due again: how long ago this user had it, against how soon people come back to it."""

import numpy as np

from recpfn._native.kernels import f32, greater, inline, row_or_blank, rows_in
from recpfn._native.simd import quick_log
from recpfn._native.structs import Struct
from recpfn.dataset.visits import SESSION
from recpfn.features.group import FeatureGroup, Features
from recpfn.retrieval.history import HISTORY_ITEMS
from recpfn.retrieval.query import Query
from recpfn.tables.returns import RETURNS_TO, Returns, has_returns
from recpfn.tables.table import Tables

# What the history says of an item. Visits are counted backwards, from 1 for the last.
N_VISITS, SLOWLY_FADED, QUICKLY_FADED, LATEST_VISIT, FIRST_AGE, FIRST_VISIT = range(6)
N_SUMS = 6


class Inputs(Struct):
    returns: Returns
    history_tallies: np.ndarray


def describe(query: Query, tables: Inputs, out: Features) -> None:
    all_sums = rows_in(out.scratch, 0, query.used + 1, N_SUMS)
    n_visits = _walk_history(query, all_sums, out)
    for n, item in enumerate(query.candidates):
        row = out.candidates[n]
        sums = all_sums[query.slots[item]]
        usual = row_or_blank(tables.returns.items, item)
        row.first_buyers = usual.users
        if not sums[N_VISITS]:
            continue
        row.visits_with = sums[N_VISITS]
        row.lately_had[0] = f32(3) * sums[SLOWLY_FADED]
        row.lately_had[1] = f32(3) * sums[QUICKLY_FADED]
        row.visit_share = f32(2) * sums[N_VISITS] / f32(n_visits + 1)
        row.visits_since = sums[LATEST_VISIT]
        row.return_rate = f32(100) * usual.rate
        row.kept_share = (sums[N_VISITS] - 1 + 4 * usual.rate) / (sums[FIRST_VISIT] + 3) * 3
        latest_age = tables.history_tallies[query.slots[item]].time_since
        log_absence = quick_log(1 + latest_age + query.wait)
        row.due[0] = _squashed(log_absence - usual.log_gap)
        if sums[N_VISITS] > 1:
            mean_gap = greater(sums[FIRST_AGE] - latest_age, f32(0)) / (sums[N_VISITS] - 1)
            row.due[1] = _squashed(log_absence - quick_log(1 + mean_gap))
        row.undue[0] = abs(row.due[0])
        row.undue[1] = abs(row.due[1])
    for item in query.history:
        for column in range(N_SUMS):
            all_sums[greater(query.slots[item], 0), column] = 0


@inline
def _walk_history(query: Query, all_sums: np.ndarray, out: Features) -> int:
    """Fill in the sums of the history's items and the features of the query, and return the number of visits."""
    times = query.times
    orders = query.orders
    visit = 1
    slow = quick = f32(1)
    n_lines = n_returns = 0
    for n in range(len(times) - 1, -1, -1):
        sums = all_sums[greater(query.slots[query.history[n]], 0)]
        if sums[FIRST_VISIT] != visit:
            n_lines += 1
            if sums[N_VISITS]:
                n_returns += 1
            else:
                sums[LATEST_VISIT] = visit
            sums[N_VISITS] += 1
            sums[SLOWLY_FADED] += slow
            sums[QUICKLY_FADED] += quick
            sums[FIRST_AGE] = times[-1] - times[n]
            sums[FIRST_VISIT] = visit
        if n and (times[n] - times[n - 1] > SESSION or (orders[n - 1] != 0 and orders[n - 1] != orders[n])):
            visit += 1
            slow *= f32(0.9)
            quick *= f32(0.6)
    summary = out.query[0]
    summary.visits = quick_log(visit) / 2
    summary.visit_size = quick_log(len(times) / visit) / 2
    summary.return_share = n_returns / n_lines
    if visit > 1 and query.is_visit:
        mean_gap = (times[-1] - times[0]) / (visit - 1)
        summary.lateness = _squashed(quick_log((1 + query.wait) / (1 + mean_gap)))
    return visit


@inline
def _squashed(log_ratio: float) -> float:
    return f32(2) * log_ratio / (f32(2) + abs(log_ratio))


def _scratch_size(tables: Tables) -> int:
    return N_SUMS * (tables.n_items + 1)


GROUP = FeatureGroup(
    "repurchase",
    describe,
    counts={"first_buyers": 1, "visits_with": 1, "lately_had": 2, "visits_since": 1, "return_rate": 1},
    levels={
        "visit_share": 1,
        "kept_share": 1,  # of the visits since its first, drawn towards other users' rate
        "due": 2,  # the time since, against everyone's interval and against this user's
        "undue": 2,  # and how far it is from those
    },
    of_query=["visits", "visit_size", "return_share", "lateness"],
    tables=[RETURNS_TO],
    retrievers=[HISTORY_ITEMS],
    applies=has_returns,
    scratch=_scratch_size,
)
