"""Whether the candidate is due again: how long ago this user had it, against how soon people come back to it."""

import numpy as np

from recpfn._native.kernels import f4, greater, inline, kernel, row_or_blank, rows_in
from recpfn._native.simd import quick_log
from recpfn._native.structs import Struct
from recpfn.data.visits import SESSION, opens_visit
from recpfn.features.group import FeatureGroup
from recpfn.retrieval.history import OWN_ITEMS
from recpfn.tables.table import Table, Tables

FEWEST_RETURNS, LEAST_SHARE = 20, 0.005  # to an item on a later visit, and their share of the events
PRIOR_VISITS, PRIOR_RETURNS = 30, 2  # that draw an item's rate and interval towards the log's
USERS, RETURNS, CHANCES, LOG_GAPS = range(4)  # an item's sums. A chance is a later visit by a user who has had it
VISITS, SLOW, FAST, LATEST, FIRST, FIRST_VISIT = range(6)  # a candidate's, in this history


def _build(tables: Tables) -> Struct:
    log, sums = tables.log, np.zeros((tables.n_items + 1, 4))
    if log.times is not None or log.orders is not None:
        visits = opens_visit(log).cumsum(dtype=np.int32)
        events = Struct(offsets=log.offsets, items=log.items, times=log.column("times"), visits=visits)
        _sum(events, np.full(tables.n_items, -1, np.int64), sums)
    (users, returns, chances, gaps), total = sums.T, sums.sum(0) + 1e-9
    items = np.empty(len(sums), [("users", "f4"), ("rate", "f4"), ("log_gap", "f4")])
    items["users"], items["rate"] = (
        users,
        (returns + PRIOR_VISITS * total[RETURNS] / total[CHANCES]) / (chances + PRIOR_VISITS),
    )
    items["log_gap"] = (gaps + PRIOR_RETURNS * total[LOG_GAPS] / total[RETURNS]) / (returns + PRIOR_RETURNS)
    return Struct(items=items, is_common=int(total[RETURNS] >= max(FEWEST_RETURNS, LEAST_SHARE * len(log.items))))


@kernel
def _sum(log: Struct, latest: np.ndarray, sums: np.ndarray) -> None:
    for n in range(len(log.offsets) - 1):
        start, end = log.offsets[n], log.offsets[n + 1]
        for event in range(start, end):
            item = log.items[event]
            earlier, latest[item] = latest[item], event
            if earlier < start:
                sums[item, USERS] += 1
                sums[item, CHANCES] += log.visits[end - 1] - log.visits[event]
            elif log.visits[earlier] < log.visits[event]:
                sums[item, RETURNS] += 1
                sums[item, LOG_GAPS] += quick_log(1 + log.times[event] - log.times[earlier])


RETURNS_TO = Table("returns", _build)


def describe(query: Struct, tables: Struct, out: Struct) -> None:
    """The history is walked backwards, counting visits from 1."""
    history, times, orders, summary = query.history, query.times, query.orders, out.query[0]
    sums, visit, slow, fast, repeats, lines = rows_in(out.room, 0, query.used + 1, 6), 1, f4(1), f4(1), 0, 0
    for n in range(len(history) - 1, -1, -1):
        own = sums[greater(query.slots[history[n]], 0)]
        if own[FIRST_VISIT] != visit:
            repeats, lines = repeats + (own[VISITS] > 0), lines + 1
            own[LATEST] = own[LATEST] if own[VISITS] else visit
            own[VISITS], own[SLOW], own[FAST] = own[VISITS] + 1, own[SLOW] + slow, own[FAST] + fast
            own[FIRST], own[FIRST_VISIT] = times[-1] - times[n], visit
        if n and (times[n] - times[n - 1] > SESSION or (orders[n - 1] != 0 and orders[n - 1] != orders[n])):
            visit, slow, fast = visit + 1, f4(0.9) * slow, f4(0.6) * fast
    summary.visits, summary.visit_size, summary.return_share = (
        quick_log(visit) / 2,
        quick_log(len(history) / visit) / 2,
        repeats / lines,
    )
    if visit > 1 and query.is_visit:
        summary.lateness = _squashed(quick_log((1 + query.wait) / (1 + (times[-1] - times[0]) / (visit - 1))))
    for n, item in enumerate(query.candidates):
        row, own, fact = out.candidates[n], sums[query.slots[item]], row_or_blank(tables.returns.items, item)
        row.first_buyers = fact.users
        if own[VISITS]:
            row.visits_with, row.lately_had[0], row.lately_had[1] = own[VISITS], f4(3) * own[SLOW], f4(3) * own[FAST]
            row.visit_share, row.visits_since = f4(2) * own[VISITS] / f4(visit + 1), own[LATEST]
            row.return_rate, row.kept_share = (
                f4(100) * fact.rate,
                (own[VISITS] - 1 + 4 * fact.rate) / (own[FIRST_VISIT] + 3) * 3,
            )
            since = tables.history_tallies[query.slots[item]].time_since
            unseen = quick_log(1 + since + query.wait)
            row.due[0] = _squashed(unseen - fact.log_gap)
            if own[VISITS] > 1:
                row.due[1] = _squashed(unseen - quick_log(1 + greater(own[FIRST] - since, f4(0)) / (own[VISITS] - 1)))
            row.undue[0], row.undue[1] = abs(row.due[0]), abs(row.due[1])
    for item in history:
        for column in range(6):
            sums[greater(query.slots[item], 0), column] = 0


@inline
def _squashed(ratio: float) -> float:
    return f4(2) * ratio / (f4(2) + abs(ratio))


def _is_common(tables: Tables) -> bool:
    return bool(tables[RETURNS_TO].is_common)


def _room(tables: Tables) -> int:
    return 6 * (tables.n_items + 1)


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
    retrievers=[OWN_ITEMS],
    applies=_is_common,
    room=_room,
)
