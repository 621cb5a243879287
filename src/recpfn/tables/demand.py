"""What sells now: each item's events, fading at the pace that best foresaw this log's own latest stretches."""

import numpy as np

from recpfn._native.structs import Struct
from recpfn.data.sequences import Sequences
from recpfn.data.visits import are_targets, has_calendar, opens_history
from recpfn.tables.table import Table, Tables

HALF_LIVES = 100 * 2 ** np.arange(12)  # in events
LATEST = 2_000_000  # events that are looked at. Earlier ones would count under a thousandth
TRIALS, SHOWN = 12, 20  # cuts in time, and the length of the list that is judged at each
WORTH = 1.02  # a shorter memory must be so much better, since it is the less steady
TIE = 1e-3  # the weight of a share of all events, which orders the items that have none of late


def _build(tables: Tables) -> Struct:
    log = tables.log
    values = _values(log, tables.target)
    overall, half_life = np.bincount(log.items, values, tables.n_items), np.inf
    scores = overall
    if log.times is not None and has_calendar(log):
        latest = np.flatnonzero(
            (log.times >= np.partition(log.times, -min(LATEST, len(values)))[-min(LATEST, len(values))]) & (values != 0)
        )
        latest = latest[np.argsort(log.times[latest], kind="stable")]
        half_life = _best_half_life(log.items[latest], values[latest], opens_history(log)[latest], overall)
        if np.isfinite(half_life):
            ages = len(latest) - np.searchsorted(log.times[latest], log.times[latest], side="right")
            scores = np.bincount(log.items[latest], values[latest] * 0.5 ** (ages / half_life), tables.n_items)
            scores += TIE * overall / max(overall.max(), 1)
    return Struct(scores=np.maximum(scores, 0).astype(np.float32), half_life=float(half_life))


def _patch(demand: Struct, tables: Tables) -> Struct:
    assert tables.change is not None
    new = np.bincount(tables.change.items, _values(tables.change, tables.target), tables.n_items)
    scores = tables.grown(demand.scores, 0) * 0.5 ** (max(new.sum(), 0) / demand.half_life) + new
    return demand.replace(scores=np.maximum(scores, 0).astype(np.float32))


DEMAND = Table("demand", _build, _patch, scope="target")


def _values(log: Sequences, target: tuple[int, ...]) -> np.ndarray:
    return log.event_weights * are_targets(log, target)


def _best_half_life(items: np.ndarray, values: np.ndarray, is_first: np.ndarray, overall: np.ndarray) -> float:
    """Lists are judged on newcomers' first events if there are enough, since it is they who get them."""
    known, items = np.unique(items, return_inverse=True)
    lives, stretch = [np.inf, *HALF_LIVES[len(items) > 4 * HALF_LIVES][::-1]], max(len(items) // 200, 100)
    if len(lives) == 1 or len(items) < 2 * TRIALS * stretch:
        return np.inf
    scores = np.zeros((len(lives), len(known)))
    scores[0] = overall[known] - np.bincount(items, values)
    gains, start, worth = np.zeros(len(lives)), 0, 1 / np.log2(np.arange(min(SHOWN, len(known))) + 2)
    judged = values * is_first if is_first[len(items) // 2 :].mean() * TRIALS * stretch >= 500 else values
    for cut in np.linspace(len(items) // 2, len(items) - stretch, TRIALS).astype(int):
        later = np.bincount(items[cut : cut + stretch], judged[cut : cut + stretch], len(known))
        for n, life in enumerate(lives):
            first = int(max(start, cut - 12 * life))
            fading = np.exp2(np.arange(first - cut, 0, dtype=np.float32) / life)
            scores[n] *= 0.5 ** ((cut - start) / life)
            scores[n] += np.bincount(items[first:cut], values[first:cut] * fading, len(known))
            best = np.argpartition(-scores[n], len(worth) - 1)[: len(worth)]
            gains[n] += later[best[np.argsort(-scores[n, best])]] @ worth
        start = cut
    return lives[np.flatnonzero(gains * WORTH >= gains.max())[0]] if gains.max() > WORTH * gains[0] else np.inf
