"""What sells now and what has lately followed what, over windows that the log decides. It serves the log's end."""

from dataclasses import replace

import numpy as np

from recpfn._native.kernels import f32, lesser, row_or_blank
from recpfn._native.simd import quick_log
from recpfn._native.structs import Struct
from recpfn.dataset.visits import has_calendar
from recpfn.io.time_units import HOUR
from recpfn.signals.cooccurrence.table import NEXT, Pairs, count_pairs, flow_of, partners_of
from recpfn.signals.core.feature_group import FeatureGroup, Features
from recpfn.signals.core.query import RECENT, Query, row_of
from recpfn.signals.core.retriever import Retriever, Tallies
from recpfn.signals.core.table import Table, Tables
from recpfn.signals.core.timeline import TIMELINE, Timeline, index_events, positions_since
from recpfn.signals.demand.current import DEMAND, Demand
from recpfn.signals.demand.popularity import PSEUDO_EVENTS, TALLY_SCALE

SLOWER = 4  # pairs fade so many times more slowly than demand, since they are fewer
FEWEST_HALF_LIVES = 8  # of the pairs that the log must span, as far as the bounds allow
HALF_LIFE_BOUNDS = (2000, 100_000)  # in events
FADED_OUT = 4  # half-lives, after which an event is not counted
LOOK_BACK = 5
N_PARTNERS = 96


class LatePairs(Pairs):
    sales: np.ndarray  # each item's faded events
    arrivals: np.ndarray  # the time at which each item arrived, or -inf if it has no events


def _build_pairs(tables: Tables) -> LatePairs:
    """Count the pairs of the log's latest events, with fading weights."""
    timeline = tables[TIMELINE]
    demand = tables.for_target(())[DEMAND]
    half_life = np.clip(min(SLOWER * demand.half_life, len(timeline.ticks) / FEWEST_HALF_LIVES), *HALF_LIFE_BOUNDS)
    last_tick = timeline.ticks.max(initial=0)
    positions = positions_since(tables, last_tick - FADED_OUT * half_life)
    fading = np.exp2((timeline.ticks[positions] - last_tick) / half_life).astype(np.float32)
    latest = tables.log.at(positions)
    latest = replace(latest, weights=latest.event_weights * fading)
    sales = latest.popularity(tables.n_items)
    pairs = count_pairs(latest, index_events(latest, tables.n_items), sales)
    return LatePairs(**pairs.as_dict(), sales=np.append(sales, f32(0)), arrivals=_arrivals(timeline))


def _arrivals(timeline: Timeline) -> np.ndarray:
    """Return when each item had had a tenth of its events, which a stray early one does not move."""
    n_events = np.diff(timeline.item_offsets)
    items = np.flatnonzero(n_events)
    arrivals = np.full(len(n_events) + 1, -np.inf)
    ticks = timeline.position_ticks[timeline.item_offsets[items] + n_events[items] // 10]
    arrivals[items] = timeline.sorted_times[ticks]
    return arrivals


LATE_PAIRS = Table("late_pairs", _build_pairs)


def has_lately(tables: Tables) -> bool:
    return has_calendar(tables.log)


class LateTables(Struct):
    timeline: Timeline
    late_pairs: LatePairs
    demand: Demand


def retrieve(query: Query, tables: LateTables, out: Tallies) -> None:
    if query.tick < len(tables.timeline.items):  # these tables would show what came after the time of asking
        return
    for age in range(lesser(len(query.history), LOOK_BACK)):
        item = query.history[-1 - age]
        if item < len(tables.late_pairs.dropped):
            share = f32(TALLY_SCALE) / (tables.late_pairs.sales[item] + f32(PSEUDO_EVENTS))
            others, counts = partners_of(tables.late_pairs, item)
            for pair in range(lesser(N_PARTNERS, len(others))):
                tally = out.tallies[row_of(query, others[pair])]
                tally.near += query.weights[age, RECENT] * share * flow_of(counts[pair])
                if age == 0:
                    tally.next += 3.0 * share * counts[pair, NEXT]
    for item in tables.demand.best_sellers:
        out.tallies[row_of(query, item)].demand = np.sqrt(tables.demand.shares[item])


LATELY = Retriever(
    "lately", retrieve, {"near": 0.5, "next": 0.1, "demand": 0.5}, [TIMELINE, LATE_PAIRS, DEMAND], has_lately
)


class Inputs(LateTables):
    lately_tallies: np.ndarray


def describe(query: Query, tables: Inputs, out: Features) -> None:
    timeline = tables.timeline
    sales = tables.late_pairs.sales
    if query.tick < len(timeline.items):
        return
    summary = out.query[0]
    summary.is_latest = 1
    summary.last_late_sales = quick_log(1 + row_or_blank(sales, query.history[-1])) / 3
    summary.has_times = query.times[-1] > 0
    for n, item in enumerate(query.candidates):
        row = out.candidates[n]
        tally = tables.lately_tallies[query.slots[item]]
        row.demand = f32(3) * row_or_blank(tables.demand.shares, item)
        row.late_sales = row_or_blank(sales, item)
        row.late_near = tally.near
        row.late_next = tally.next
        arrival = row_or_blank(tables.late_pairs.arrivals, item)
        if arrival > -np.inf:
            row.hours_old = quick_log(1 + (timeline.sorted_times[-1] - arrival) / HOUR) / f32(4)
            row.is_news = arrival > query.times[-1] and query.times[-1] > 0


GROUP = FeatureGroup(
    "lately",
    describe,
    counts={"demand": 1, "late_sales": 1, "late_near": 1, "late_next": 1},
    levels={"hours_old": 1, "is_news": 1},  # it is news if it came after the history's last event
    of_query=["is_latest", "has_times", "last_late_sales"],
    tables=[TIMELINE, LATE_PAIRS, DEMAND],
    retrievers=[LATELY],
    applies=has_lately,
)
