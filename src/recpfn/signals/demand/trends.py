"""The leading items' events, faded at several paces. They are part of the demand table, for the trend network."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from recpfn.signals.core.calendar import Calendar

PACES = np.array([1 / 4, 1 / 2, 1, 2, 4, 8, 16, 64])  # half-lives, in periods
LEADING = 5000  # items
FEWEST_EVENTS = 1000  # of a log whose trends are more than its counts
SHORTEST_PERIOD = 100  # events
FEWEST_PERIODS = 16  # that the latest events must span, unless that makes a period too short
FADED_OUT = 10  # half-lives, after which an event is not counted
EVERYONE, NEWCOMERS = range(2)  # whose events are counted: all, or only each user's first
N_TREND_FEATURES = 2 * len(PACES) + 4


class LatestEvents(NamedTuple):
    """The log's latest target events, in time order."""

    items: np.ndarray
    times: np.ndarray
    values: np.ndarray  # their weights
    is_first: np.ndarray  # whether each is its user's first event


class Trends(NamedTuple):
    period: int  # the number of coming events that a trend is about, or 0 if the log has no trends
    items: np.ndarray
    counts: np.ndarray  # (items, 2, paces): faded events, of EVERYONE and of NEWCOMERS
    totals: np.ndarray  # (2, paces): the same for all items together


NO_TRENDS = Trends(
    period=0,
    items=np.empty(0, np.int32),
    counts=np.empty((0, 2, len(PACES)), np.float32),
    totals=np.zeros((2, len(PACES)), np.float32),
)


def count_trends(latest: LatestEvents, n_items: int, calendar: Calendar, half_life: float) -> Trends:
    """Return the trends at the end of these events. `half_life` is that of the log's demand."""
    if not calendar.is_real or len(latest.items) < FEWEST_EVENTS:
        return NO_TRENDS
    in_last_unit = len(latest.times) - np.searchsorted(latest.times, calendar.end - calendar.unit, side="right")
    period = int(max(min(int(in_last_unit), len(latest.times) // FEWEST_PERIODS, half_life), SHORTEST_PERIOD))
    [counts] = faded_counts(latest, n_items, period, [len(latest.items)])
    items = leading_items(counts, LEADING)
    return Trends(period, items, counts[items], counts.sum(0))


def faded_counts(latest: LatestEvents, n_items: int, period: int, cuts: Sequence[int]) -> Iterator[np.ndarray]:
    """Yield each item's (2, paces) faded counts at each of some cuts, which are rising places among the events."""
    counts = np.zeros((n_items, 2, len(PACES)), np.float32)
    ends = np.searchsorted(latest.times, latest.times, side="right")  # events of one time fade alike
    last_cut = 0
    for cut in cuts:
        counts *= np.exp2((last_cut - cut) / (period * PACES)).astype(np.float32)
        for n, half_life in enumerate(period * PACES):
            events = slice(int(max(last_cut, cut - FADED_OUT * half_life)), cut)
            weights = latest.values[events] * np.exp2((ends[events] - cut) / half_life, dtype=np.float32)
            counts[:, EVERYONE, n] += np.bincount(latest.items[events], weights, n_items)
            is_first = latest.is_first[events]
            counts[:, NEWCOMERS, n] += np.bincount(latest.items[events][is_first], weights[is_first], n_items)
        last_cut = cut
        yield counts


def leading_items(counts: np.ndarray, most: int) -> np.ndarray:
    """Return the items that lead at a quick pace or at a slow one."""
    promise = (counts[:, EVERYONE] / PACES).sum(1)
    return np.argsort(-promise, kind="stable")[: min(most, np.count_nonzero(promise))].astype(np.int32)


def trend_features(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return an (items, N_TREND_FEATURES) matrix: log shares against the share at one pace, and that share's own."""
    shares = (counts[:, EVERYONE] + 0.3) / (totals[EVERYONE] + 1)
    usual = shares[:, 3:4]
    # Newcomers are few, so their shares are drawn towards everyone's.
    of_newcomers = (counts[:, NEWCOMERS] + 2) / (totals[NEWCOMERS] * shares + 2)
    levels = [np.log(100 * usual) / 2, np.log1p(counts[:, EVERYONE, 2:3]) / 3, np.log1p(counts[:, EVERYONE, -1:]) / 3]
    levels.append(np.log1p(counts[:, NEWCOMERS, 2:3]) / 3)
    return np.hstack([np.log(shares / usual), np.log(of_newcomers), *levels]).astype(np.float32)


def add_to_trends(trends: Trends, added: np.ndarray) -> Trends:
    """Return the trends after so many more events of each item."""
    if not trends.period:
        return trends
    new = np.maximum(added, 0)
    fading = np.exp2(-new.sum() / (trends.period * PACES))
    mean_fading = (1 - fading) / np.maximum(-np.log(fading + 1e-30), 1e-9)  # of events that came evenly since the build
    items = np.concatenate([trends.items, np.setdiff1d(np.flatnonzero(new), trends.items)]).astype(np.int32)
    counts = np.zeros((len(items), 2, len(PACES)), np.float32)
    counts[: len(trends.items)] = trends.counts * fading
    counts[:, EVERYONE] += new[items, None] * mean_fading
    totals = trends.totals * fading
    totals[EVERYONE] += new.sum() * mean_fading
    return Trends(trends.period, items, counts, totals.astype(np.float32))
