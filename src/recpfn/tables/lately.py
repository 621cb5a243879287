"""What sells now and what has lately followed what.

These hold the log's very end, so they serve only questions there.
"""

from dataclasses import replace

import numpy as np

from recpfn._native.kernels import f32
from recpfn._native.structs import Struct
from recpfn.dataset.visits import has_calendar
from recpfn.tables.demand import DEMAND
from recpfn.tables.pairs import Pairs, count_pairs
from recpfn.tables.table import Table, Tables
from recpfn.tables.timeline import TIMELINE, index_events, positions_since

SLOWER = 4  # pairs fade so many times more slowly than demand, since they are fewer
HALF_LIVES = (2000, 100_000)  # the bounds of that, in events
N_BEST_SELLERS = 96


class LatePairs(Pairs):
    sales: np.ndarray  # each item's faded events


class Rising(Struct):
    shares: np.ndarray  # each item's share of the demand, in thousandths
    best: np.ndarray  # the items with the highest


def _build_pairs(tables: Tables) -> LatePairs:
    """Count the pairs of the log's latest events, with fading weights."""
    timeline = tables[TIMELINE]
    demand = tables.aimed_at(())[DEMAND]
    half_life = np.clip(min(SLOWER * demand.half_life, len(timeline.ticks) / 8), *HALF_LIVES)
    last_tick = timeline.ticks.max(initial=0)
    positions = positions_since(tables, last_tick - 4 * half_life)
    fading = np.exp2((timeline.ticks[positions] - last_tick) / half_life).astype(np.float32)
    latest = tables.log.at(positions)
    latest = replace(latest, weights=latest.event_weights * fading)
    sales = latest.popularity(tables.n_items)
    pairs = count_pairs(latest, index_events(latest, tables.n_items), sales)
    return LatePairs(**pairs.as_dict(), sales=np.append(sales, f32(0)))


def _build_rising(tables: Tables) -> Rising:
    scores = tables[DEMAND].scores
    shares = (1000 * scores / max(scores.sum(), 1e-9)).astype(np.float32)
    best = np.argsort(-scores, kind="stable")[:N_BEST_SELLERS].astype(np.int32)
    return Rising(shares=np.append(shares, f32(0)), best=best)


def _patch_rising(_: Rising, tables: Tables) -> Rising:
    return _build_rising(tables)


LATE_PAIRS = Table("late_pairs", _build_pairs)
RISING = Table("rising", _build_rising, _patch_rising, scope="target")


def has_lately(tables: Tables) -> bool:
    return has_calendar(tables.log)
