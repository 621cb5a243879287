"""The trend network: each leading item's share of the coming events, among everyone's or among newcomers' first."""

import math

import numpy as np
from scipy.special import expit

from recpfn.model.adaptation_cache import AdaptationCache, name_for
from recpfn.model.options import Setup
from recpfn.model.pointwise.fitting import Rows, adapted_readout
from recpfn.model.pointwise.network import PointwiseNetwork
from recpfn.signals.core.table import Tables
from recpfn.signals.demand.current import DEMAND, latest_events, trends_of
from recpfn.signals.demand.trends import (
    EVERYONE,
    N_TREND_FEATURES,
    NEWCOMERS,
    PACES,
    faded_counts,
    leading_items,
    trend_features,
)

N_CUTS = 16
N_LEADING = 400  # leading items at each cut
MOST_TRIALS = 1500  # that one period counts as, since its events are far from independent
DEVIATIONS = 3  # of a Poisson count, by which a lower confidence bound lies under it
AUDIENCES = {"trending": EVERYONE, "newcomers": NEWCOMERS}


class TrendModel:
    def __init__(self, setup: Setup, adaptations: AdaptationCache) -> None:
        self.setup = setup
        self.adaptations = adaptations
        self.network = PointwiseNetwork("trends", setup.weights, np.arange(N_TREND_FEATURES), N_TREND_FEATURES)

    def expected_events(self, tables: Tables, question: str) -> np.ndarray:
        """Return each item's expected events in the coming period. Items that do not lead follow by their demand."""
        demand = tables[DEMAND].scores
        trends = trends_of(tables[DEMAND])
        if not len(trends.items):
            return demand
        readout = self.adaptations.get_or_compute(
            name_for(f"trends.{question}", tables.target), lambda: self._adapt(tables.target, question)
        )
        leading = leading_items(trends.counts, N_LEADING)
        items = trends.items[leading]
        features = trend_features(trends.counts[leading], trends.totals)
        logits = self.network.logits(features, features[:, :0], readout[:, None])[:, 0] + _offsets(features)
        expected = trends.period * np.maximum(expit(logits), _sustained_shares(trends.counts[leading], trends.totals))
        others = demand.copy()
        others[items] = 0
        others *= 0.99 * expected.min() / max(others.max(), 1e-30)
        others[items] = expected
        return others

    def _adapt(self, target: tuple[int, ...], question: str) -> np.ndarray:
        parts = trend_examples(self.adaptations.tables(target), question) if self.setup.options.examples else []
        return adapted_readout(self.network, question, Rows.join(parts) if parts else None)


def _sustained_shares(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return a lower confidence bound on each item's share of events, which holds at all the quick paces.

    A log that has never seen a craze teaches the network to expect none, and this keeps it from overlooking one.
    """
    recent = counts[:, EVERYONE, PACES <= 1]
    return ((recent - DEVIATIONS * np.sqrt(recent)) / (totals[EVERYONE, PACES <= 1] + 1)).min(1)


def trend_examples(tables: Tables, question: str) -> list[Rows]:
    """Return the leading items at each of the latest cuts, oldest first, with their events in the period after it."""
    period = tables[DEMAND].trend_period
    if not period:
        return []
    latest = latest_events(tables)
    n_events = len(latest.items)
    cuts = n_events - period * np.arange(N_CUTS, 0, -1)
    cuts = np.unique(np.searchsorted(latest.times, latest.times[cuts[cuts >= n_events // 4]]))
    cuts = cuts[cuts > 0].tolist()
    values = np.where(latest.is_first, latest.values, 0) if AUDIENCES[question] == NEWCOMERS else latest.values
    parts = []
    for cut, counts in zip(cuts, faded_counts(latest, tables.n_items, period, cuts), strict=True):
        items = leading_items(counts, N_LEADING)
        later = np.bincount(latest.items[cut : cut + period], values[cut : cut + period], tables.n_items)
        if later.any():
            later *= min(MOST_TRIALS / later.sum(), 1)
            features = trend_features(counts[items], counts.sum(0))
            successes = later[items].astype(np.float32)
            parts.append(
                Rows(features, features[:, :0], _offsets(features), successes, np.float32(later.sum()) - successes)
            )
    return parts


def _offsets(features: np.ndarray) -> np.ndarray:
    """Return the log of each item's share at the usual pace, so that the network need only say how that will change."""
    return 2 * features[:, 2 * len(PACES)] - np.float32(math.log(100))
