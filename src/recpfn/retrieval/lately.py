"""What sells now, and what has lately followed the recent items. It is for questions at the log's end alone."""

from dataclasses import replace

import numpy as np

from recpfn._native.kernels import f4, lesser
from recpfn._native.structs import Struct
from recpfn.data.visits import has_calendar
from recpfn.retrieval.query import RECENT, row_of
from recpfn.retrieval.retriever import Retriever
from recpfn.tables.demand import DEMAND
from recpfn.tables.pairs import NEXT, count_pairs, flow_of, partners_of
from recpfn.tables.table import Table, Tables
from recpfn.tables.timeline import TIMELINE, index_events

SLOWER = 4  # pairs fade so many times more slowly than demand, since they are fewer
HALF_LIVES = (2000, 100_000)  # the bounds of that, in events
BEST_SELLERS, LOOK_BACK, PARTNERS = 96, 5, 96


def _build(tables: Tables) -> Struct:
    """As the pairs, from the log's latest events with fading weights. `sales` are those weights, for each item."""
    log, ticks, demand = tables.log, tables[TIMELINE].ticks, tables.aimed_at(())[DEMAND]
    half_life = np.clip(min(SLOWER * demand.half_life, len(ticks) / 8), *HALF_LIVES)
    kept = ticks >= ticks.max(initial=0) - 4 * half_life
    latest = log.keep(kept)
    fading = np.exp2((ticks[kept] - ticks.max(initial=0)) / half_life).astype(np.float32)
    latest = replace(latest, weights=latest.event_weights * fading)
    sales = latest.popularity(tables.n_items)
    return count_pairs(latest, index_events(latest, tables.n_items), sales).replace(sales=np.append(sales, f4(0)))


def _build_rising(tables: Tables) -> Struct:
    scores = tables[DEMAND].scores
    shares = (1000 * scores / max(scores.sum(), 1e-9)).astype(np.float32)
    return Struct(
        shares=np.append(shares, f4(0)), best=np.argsort(-scores, kind="stable")[:BEST_SELLERS].astype(np.int32)
    )


def _patch_rising(_: Struct, tables: Tables) -> Struct:
    return _build_rising(tables)


LATE_PAIRS = Table("late_pairs", _build)
RISING = Table("rising", _build_rising, _patch_rising, scope="target")


def retrieve(query: Struct, tables: Struct, out: Struct) -> None:
    if query.tick < len(tables.timeline.items):  # these tables would show what came after the time of asking
        return
    for age in range(lesser(len(query.history), LOOK_BACK)):
        item = query.history[-1 - age]
        if item < len(tables.late_pairs.dropped):
            (others, counts), share = (
                partners_of(tables.late_pairs, item),
                f4(30) / (tables.late_pairs.sales[item] + f4(2)),
            )
            for pair in range(lesser(PARTNERS, len(others))):
                tally = out.tallies[row_of(query, others[pair])]
                tally.near += query.weights[age, RECENT] * share * flow_of(counts[pair])
                tally.next += (age == 0) * f4(3) * share * counts[pair, NEXT]
    for item in tables.rising.best:
        out.tallies[row_of(query, item)].demand = np.sqrt(tables.rising.shares[item])


def has_lately(tables: Tables) -> bool:
    return has_calendar(tables.log)


LATELY = Retriever(
    "lately", retrieve, {"near": 0.5, "next": 0.1, "demand": 0.5}, [TIMELINE, LATE_PAIRS, RISING], has_lately
)
