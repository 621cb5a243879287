"""Whether the candidate is due again: how long ago this user had it, against how soon people come back to it."""

import numpy as np

from recpfn._native.kernels import f32, greater, inline, kernel, row_or_blank, rows_in
from recpfn._native.simd import quick_log
from recpfn._native.structs import Struct
from recpfn.dataset.sequences import Sequences
from recpfn.dataset.visits import SESSION, starts_visit
from recpfn.signals.core.feature_group import FeatureGroup, Features
from recpfn.signals.core.query import Query
from recpfn.signals.core.table import Table, Tables
from recpfn.signals.repeats import HISTORY_ITEMS

FEWEST_RETURNS = 20  # in a log in which they count as common
LEAST_SHARE = 0.005  # and their least share of its events
PRIOR_VISITS = 30  # that draw an item's rate towards the log's
PRIOR_RETURNS = 2  # and likewise its interval
SLOW_FADING = f32(0.9)  # of a purchase, with each later visit
QUICK_FADING = f32(0.6)
# The sums for an item. An opportunity is a later visit by a user who has had it.
USERS, RETURNS, OPPORTUNITIES, LOG_GAPS = range(4)
# What the history says of an item. Visits are counted backwards, from 1 for the last.
N_VISITS, SLOWLY_FADED, QUICKLY_FADED, LATEST_VISIT, FIRST_AGE, FIRST_VISIT = range(6)
N_SUMS = 6


class Repurchases(Struct):
    items: np.ndarray  # for each item, a record of its users, its rate of returns a visit, and their mean log_gap
    is_common: int


def _build(tables: Tables) -> Repurchases:
    sums = tables.total(_sums_of, tables.n_items)
    whole = sums.sum(0) + 1e-9
    items = np.empty(len(sums), [("users", "f4"), ("rate", "f4"), ("log_gap", "f4")])
    items["users"] = sums[:, USERS]
    items["rate"] = (sums[:, RETURNS] + PRIOR_VISITS * whole[RETURNS] / whole[OPPORTUNITIES]) / (
        sums[:, OPPORTUNITIES] + PRIOR_VISITS
    )
    items["log_gap"] = (sums[:, LOG_GAPS] + PRIOR_RETURNS * whole[LOG_GAPS] / whole[RETURNS]) / (
        sums[:, RETURNS] + PRIOR_RETURNS
    )
    is_common = whole[RETURNS] >= max(FEWEST_RETURNS, LEAST_SHARE * len(tables.log.items))
    return Repurchases(items=items, is_common=int(is_common))


REPURCHASES = Table("repurchases", _build)


def has_repurchases(tables: Tables) -> bool:
    return bool(tables[REPURCHASES].is_common)


def _sums_of(log: Sequences, n_items: int) -> np.ndarray:
    sums = np.zeros((n_items + 1, 4))
    if log.times is not None or log.orders is not None:
        visits = starts_visit(log).cumsum(dtype=np.int32)
        _add_up(log.offsets, log.items, log.column("times"), visits, np.full(n_items, -1, np.int64), sums)
    return sums


@kernel
def _add_up(
    offsets: np.ndarray, items: np.ndarray, times: np.ndarray, visits: np.ndarray, latest: np.ndarray, sums: np.ndarray
) -> None:
    for n in range(len(offsets) - 1):
        for event in range(offsets[n], offsets[n + 1]):
            item = items[event]
            earlier = latest[item]
            latest[item] = event
            if earlier < offsets[n]:
                sums[item, USERS] += 1
                sums[item, OPPORTUNITIES] += visits[offsets[n + 1] - 1] - visits[event]
            elif visits[earlier] < visits[event]:
                sums[item, RETURNS] += 1
                sums[item, LOG_GAPS] += quick_log(1 + times[event] - times[earlier])


class Inputs(Struct):
    repurchases: Repurchases
    history_tallies: np.ndarray


def describe(query: Query, tables: Inputs, out: Features) -> None:
    all_sums = rows_in(out.scratch, 0, query.used + 1, N_SUMS)
    n_visits = _walk_history(query, all_sums, out)
    for n, item in enumerate(query.candidates):
        row = out.candidates[n]
        sums = all_sums[query.slots[item]]
        usual = row_or_blank(tables.repurchases.items, item)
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
        row.due[0] = _squash(log_absence - usual.log_gap)
        if sums[N_VISITS] > 1:
            mean_gap = greater(sums[FIRST_AGE] - latest_age, f32(0)) / (sums[N_VISITS] - 1)
            row.due[1] = _squash(log_absence - quick_log(1 + mean_gap))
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
            slow *= SLOW_FADING
            quick *= QUICK_FADING
    summary = out.query[0]
    summary.visits = quick_log(visit) / 2
    summary.visit_size = quick_log(len(times) / visit) / 2
    summary.return_share = n_returns / n_lines
    if visit > 1 and query.is_visit:
        mean_gap = (times[-1] - times[0]) / (visit - 1)
        summary.lateness = _squash(quick_log((1 + query.wait) / (1 + mean_gap)))
    return visit


@inline
def _squash(log_ratio: float) -> float:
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
    tables=[REPURCHASES],
    retrievers=[HISTORY_ITEMS],
    applies=has_repurchases,
    scratch=_scratch_size,
)
