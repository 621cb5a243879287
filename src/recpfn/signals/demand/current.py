"""The demand table: each item's events, fading at the pace that best predicted this log's own latest stretches."""

import numpy as np

from recpfn._native.structs import Struct
from recpfn.dataset.sequences import Sequences
from recpfn.dataset.visits import are_targets, has_calendar
from recpfn.signals.core.calendar import CALENDAR
from recpfn.signals.core.table import Table, Tables
from recpfn.signals.core.timeline import TIMELINE, positions_since
from recpfn.signals.demand.popularity import count_users, votes_of
from recpfn.signals.demand.trends import NO_TRENDS, LatestEvents, Trends, add_to_trends, count_trends

HALF_LIVES = 100 * 2 ** np.arange(12)  # in events
FEWEST_HALF_LIVES = 4  # that the events must span, for that half-life to be tried
FADED_OUT = 12  # half-lives, after which a trial does not count an event
LATEST_EVENTS = 2_000_000  # are looked at. Earlier ones would count under a thousandth
TRIALS = 12  # cuts in time at which each half-life is evaluated
STRETCHES = 200  # a trial is evaluated on the stretch after its cut, which is one of so many parts of the events
SHORTEST_STRETCH = 100  # events
FEWEST_NEWCOMERS = 500  # expected in all the trials' stretches, for the lists to be evaluated on them alone
SHOWN = 20  # the length of the list that is evaluated
WORTH = 1.02  # a shorter memory must be so much better, since it is the less steady
N_BEST_SELLERS = 96
TIE = 1e-3  # the weight of a share of all events, which orders the items that have none of late


class Demand(Struct):
    scores: np.ndarray  # each item's faded count of target events; see `votes_of`
    half_life: float  # in events
    n_users: np.ndarray  # of each item
    shares: np.ndarray  # each item's share of the scores, in thousandths. The last is for items that came later
    best_sellers: np.ndarray  # the items with the highest

    # The fields of `Trends`.
    trend_period: int
    trend_items: np.ndarray
    trend_counts: np.ndarray
    trend_totals: np.ndarray


def trends_of(demand: Demand) -> Trends:
    return Trends(demand.trend_period, demand.trend_items, demand.trend_counts, demand.trend_totals)


def latest_events(tables: Tables) -> LatestEvents:
    """Return the target events among the latest of a log that has times."""
    log = tables.log
    sorted_times = tables[TIMELINE].sorted_times
    positions = positions_since(tables, np.searchsorted(sorted_times, sorted_times[-LATEST_EVENTS:][0]))
    latest = log.at(positions)
    values = _target_weights(latest, tables.target, count_users(latest, tables.n_items))
    order = np.flatnonzero(values)
    order = order[_stable_order(tables[TIMELINE].ticks[positions[order]])]
    is_first = positions[order] == log.offsets[latest.owners[order]]
    return LatestEvents(latest.items[order], latest.column("times")[order], values[order], is_first)


def _stable_order(ticks: np.ndarray) -> np.ndarray:
    """Return the stable order of some ticks. Sorting them with their places attached is far quicker than argsort."""
    return np.sort(ticks.astype(np.int64) << 32 | np.arange(len(ticks))) & 0xFFFF_FFFF


def _build(tables: Tables) -> Demand:
    n_users = tables.partitioning.total_by_users(tables.log, count_users, tables.n_items)
    scores = overall = tables.partitioning.total_by_users(tables.log, _target_counts, tables.target, n_users)
    half_life = np.inf
    trends = NO_TRENDS
    if has_calendar(tables.log):
        latest = latest_events(tables)
        half_life = _best_half_life(latest.items, latest.values, latest.is_first, overall)
        if np.isfinite(half_life):
            ages = len(latest.times) - np.searchsorted(latest.times, latest.times, side="right")
            scores = np.bincount(latest.items, latest.values * 0.5 ** (ages / half_life), tables.n_items)
            scores += TIE * overall / max(overall.max(), 1)
        trends = count_trends(latest, tables.n_items, tables.built(CALENDAR), half_life)
    return _from_scores(scores, half_life, n_users, trends)


def _patch(demand: Demand, tables: Tables) -> Demand:
    assert tables.change is not None
    new = _target_counts(tables.change, tables.target, tables.pad_for_new_items(demand.n_users, 0))
    scores = tables.pad_for_new_items(demand.scores, 0) * 0.5 ** (max(new.sum(), 0) / demand.half_life) + new
    return _from_scores(scores, demand.half_life, demand.n_users, add_to_trends(trends_of(demand), new))


def _from_scores(scores: np.ndarray, half_life: float, n_users: np.ndarray, trends: Trends) -> Demand:
    scores = np.maximum(scores, 0).astype(np.float32)
    shares = np.append(1000 * scores / max(scores.sum(), 1e-9), 0).astype(np.float32)
    best_sellers = np.argsort(-scores, kind="stable")[:N_BEST_SELLERS].astype(np.int32)
    return Demand(
        scores=scores,
        half_life=float(half_life),
        n_users=n_users,
        shares=shares,
        best_sellers=best_sellers,
        trend_period=trends.period,
        trend_items=trends.items,
        trend_counts=trends.counts,
        trend_totals=trends.totals,
    )


DEMAND = Table("demand", _build, _patch, scope="target")


def _target_weights(log: Sequences, target: tuple[int, ...], n_users: np.ndarray) -> np.ndarray:
    """Return each event's weight as a target. Those of a type that is asked for may repeat in a day."""
    is_target = are_targets(log, target)
    targets = log if is_target.all() else log.keep(is_target)
    weights = np.zeros(len(log.items), np.float32)
    weights[is_target] = targets.event_weights * votes_of(targets, n_users, once_a_day=not target)
    return weights


def _target_counts(log: Sequences, target: tuple[int, ...], n_users: np.ndarray) -> np.ndarray:
    return np.bincount(log.items, _target_weights(log, target, n_users), len(n_users))


def _best_half_life(items: np.ndarray, values: np.ndarray, is_first: np.ndarray, overall: np.ndarray) -> float:
    """Return the longest half-life whose lists were about as good as the best. The events are in time order.

    Lists are evaluated on newcomers' first events if there are enough, since it is newcomers who get them.
    """
    is_known = np.bincount(items) > 0
    known = np.flatnonzero(is_known)
    items = (is_known.cumsum() - 1)[items]
    half_lives = [np.inf, *HALF_LIVES[len(items) > FEWEST_HALF_LIVES * HALF_LIVES][::-1]]
    stretch = max(len(items) // STRETCHES, SHORTEST_STRETCH)
    if len(half_lives) == 1 or len(items) < 2 * TRIALS * stretch:
        return np.inf
    has_enough_newcomers = is_first[len(items) // 2 :].mean() * TRIALS * stretch >= FEWEST_NEWCOMERS
    targets = np.where(is_first, values, 0) if has_enough_newcomers else values
    discounts = 1 / np.log2(np.arange(min(SHOWN, len(known))) + 2)
    scores = np.zeros((len(half_lives), len(known)))
    scores[0] = overall[known] - np.bincount(items, values)
    gains = np.zeros(len(half_lives))
    last_cut = 0
    for cut in np.linspace(len(items) // 2, len(items) - stretch, TRIALS).astype(int):
        later = np.bincount(items[cut : cut + stretch], targets[cut : cut + stretch], len(known))
        for n, half_life in enumerate(half_lives):
            first = int(max(last_cut, cut - FADED_OUT * half_life))
            fading = np.exp2(np.arange(first - cut, 0, dtype=np.float32) / half_life)
            scores[n] *= 0.5 ** ((cut - last_cut) / half_life)
            scores[n] += np.bincount(items[first:cut], values[first:cut] * fading, len(known))
            best = np.argpartition(-scores[n], len(discounts) - 1)[: len(discounts)]
            gains[n] += later[best[np.argsort(-scores[n, best])]] @ discounts
        last_cut = cut
    if gains.max() <= WORTH * gains[0]:
        return np.inf
    return half_lives[np.flatnonzero(gains * WORTH >= gains.max())[0]]
