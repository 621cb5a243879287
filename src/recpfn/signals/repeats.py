"""The history's own items: the candidate's place among them, and how readily people choose it again."""

import numpy as np

from recpfn._native.kernels import f32, greater, kernel, lesser, row_or_blank, span
from recpfn._native.simd import quick_log
from recpfn._native.structs import Struct
from recpfn.dataset.sequences import Sequences
from recpfn.signals.core.feature_group import FeatureGroup, Features
from recpfn.signals.core.query import Query, is_latest, row_of
from recpfn.signals.core.retriever import Retriever, Tallies
from recpfn.signals.core.table import Table, Tables
from recpfn.signals.core.timeline import closeness

NAMES = (
    "repeat_rate",  # the share of its events that are by users who had it before
    "again_rate",  # the share in which it directly follows itself
    "closing_rate",  # the share that end a history
    "depth",  # the mean logarithm of the position at which it stands
)
REPEATS, AGAIN, CLOSINGS, DEPTH = range(len(NAMES))
PRIOR_EVENTS = 3  # each rate is shrunk towards the whole log's, which is all that a rare item can go by
WITHIN_SESSION = 0.999  # how `lately_seen` fades with each later event of the same session
ACROSS_SESSIONS = 0.88  # and with each later session
NEAR_BEFORE = 4  # steps before an earlier event of the last item that count as near it
NEAR_AFTER = 6


class ItemHabits(Struct):
    items: np.ndarray  # a record of NAMES for each item. The last is the mean item's


def _build(tables: Tables) -> ItemHabits:
    sums = tables.total(_sums_of, tables.n_items)
    n_events = tables.total(Sequences.event_counts, tables.n_items)
    prior = PRIOR_EVENTS * sums.sum(0) / max(len(tables.log.items), 1)
    rates = ((sums + prior) / (n_events[:, None] + PRIOR_EVENTS)).astype(np.float32)
    return ItemHabits(items=np.vstack([rates, rates.mean(0)]).view([(name, "f4") for name in NAMES])[:, 0])


HABITS = Table("habits", _build)


def _sums_of(log: Sequences, n_items: int) -> np.ndarray:
    sums = np.zeros((n_items, len(NAMES)))
    _add_up(log.offsets, log.items, np.full(n_items, -1, np.int32), sums)
    return sums


@kernel
def _add_up(offsets: np.ndarray, items: np.ndarray, last_holder: np.ndarray, sums: np.ndarray) -> None:
    for n in range(len(offsets) - 1):
        history = span(items, offsets[n], offsets[n + 1])
        for place, item in enumerate(history):
            if last_holder[item] == n:
                sums[item, REPEATS] += 1
            if place > 0 and item == history[place - 1]:
                sums[item, AGAIN] += 1
            sums[item, DEPTH] += quick_log(1 + place)
            last_holder[item] = n
        if len(history):
            sums[history[-1], CLOSINGS] += 1


def retrieve(query: Query, _: Struct, out: Tallies) -> None:
    history = query.history
    times = query.times
    length = len(history)
    fading = 1.0
    for age in range(length):
        n = length - 1 - age
        tally = out.tallies[row_of(query, history[n])]
        if is_latest(query, age):
            tally.lateness = 30 / (1 + age)
            tally.time_since = times[-1] - times[n]
        tally.times_seen += 1
        tally.lately_seen += 3 * fading
        fading *= ACROSS_SESSIONS + (WITHIN_SESSION - ACROSS_SESSIONS) * closeness(times[n] - times[greater(n - 1, 0)])
    for n in range(length - 1):
        if history[n] == history[-1]:
            out.tallies[row_of(query, history[n + 1])].own_next += 1
            for near in range(greater(n - NEAR_BEFORE, 0), lesser(n + NEAR_AFTER + 1, length - 1)):
                if near != n:
                    out.tallies[row_of(query, history[near])].own_near += 1 / abs(near - n)


HISTORY_ITEMS = Retriever(
    "history",
    retrieve,
    {
        "times_seen": 1,
        "lately_seen": 0.5,  # the same, fading with each session since
        "lateness": 1,
        "time_since": 0,  # from its latest event to the history's last
        "own_next": 2,  # it followed the last item earlier in this same history
        "own_near": 0,  # or stood near it
    },
)


class Inputs(Struct):
    habits: ItemHabits
    history_tallies: np.ndarray


def describe(query: Query, tables: Inputs, out: Features) -> None:
    history = query.history
    length = len(history)
    n_distinct = 0
    for age in range(length):
        n_distinct += 1 if is_latest(query, age) else 0
    summary = out.query[0]
    summary.length = quick_log(length) / 2
    summary.own_repeat_rate = 2 * (length - n_distinct) / (length + 1)
    summary.last_again_rate = 4 * row_or_blank(tables.habits.items, history[-1]).again_rate
    for n, item in enumerate(query.candidates):
        row = out.candidates[n]
        tally = tables.history_tallies[query.slots[item]]
        row.times_seen = tally.times_seen
        row.lately_seen = tally.lately_seen
        row.own_next = tally.own_next
        row.own_near = tally.own_near
        if query.freshness[item] > 0:
            row.seen = 1
            row.recency = query.freshness[item]
            row.is_last = item == history[-1]
            row.is_second = length > 1 and item == history[-2]
            row.in_session = closeness(tally.time_since)
            row.time_unseen = quick_log(1 + greater(tally.time_since + query.wait, 0.0)) / f32(10)
            habits = row_or_blank(tables.habits.items, item)
            row.repeat_rate = f32(3) * habits.repeat_rate
            row.again_rate = f32(4) * habits.again_rate


GROUP = FeatureGroup(
    "repeats",
    describe,
    counts=dict.fromkeys(["times_seen", "lately_seen", "own_next", "own_near"], 1),
    levels=dict.fromkeys(
        ["seen", "is_last", "is_second", "recency", "in_session", "time_unseen", "repeat_rate", "again_rate"], 1
    ),
    of_query=["length", "own_repeat_rate", "last_again_rate"],
    tables=[HABITS],
    retrievers=[HISTORY_ITEMS],
)
