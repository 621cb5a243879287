"""Who is most likely to take an item. A few users are retrieved through its partners, and only those are scored."""

from typing import NamedTuple

import numpy as np

from recpfn.data.dataset import Dataset
from recpfn.data.sequences import Sequences
from recpfn.data.visits import are_targets, has_calendar
from recpfn.tables.pairs import EARLIER, LATER, NEXT, PAIRS
from recpfn.tables.popularity import POPULARITY
from recpfn.tables.table import Tables
from recpfn.tables.text import TEXT, has_text
from recpfn.tables.timeline import TIMELINE

PERIOD = 1 / 8  # of the log's span: the time ahead that a score is for, and the half-life of a user's activity
PRIOR_EVENTS = 0.05  # of the mean user's activity, which anyone is taken to have
SCORED, FEWEST = 1.5, 1000  # users are scored for each one that is wanted, and at least so many
EVENTS = 150_000  # the latest of all the partners together, and the item's own latest again
ALIKE = 16  # titles that stand in for partners


class Activity(NamedTuple):
    expected: np.ndarray  # each user's target events in the coming period
    busiest: np.ndarray  # the users, in falling order of that


def activity_of(data: Dataset, target: tuple[int, ...]) -> Activity:
    histories = data.histories
    weights = are_targets(histories, target).astype(np.float32)
    if histories.times is not None and has_calendar(histories) and (span := np.ptp(histories.times)):
        weights *= np.log(2) * np.exp2((histories.times - histories.times.max()) / (PERIOD * span))
    else:
        weights *= PERIOD
    expected = np.bincount(histories.owners, weights, len(histories))
    expected += PRIOR_EVENTS * expected.mean()
    return Activity(expected, np.argsort(-expected, kind="stable").astype(np.int32))


def likely_users(
    data: Dataset,
    tables: Tables,
    activity: Activity,
    item: int,
    count: int,
    allowed: np.ndarray | None,
    may_repeat: bool,
) -> np.ndarray:
    """By their activity, times their share of events with its partners. Without `may_repeat`, none who had it."""
    timeline, offsets, wanted = tables[TIMELINE], data.settled_histories.offsets, max(int(SCORED * count), FEWEST)
    partners, weights = _partners(tables, item)
    ends = timeline.item_offsets[partners + 1]
    most = np.where(partners == item, EVENTS if may_repeat else len(timeline.items), EVENTS // len(partners))
    events = Sequences(timeline.item_offsets, timeline.positions).spans(
        np.maximum(timeline.item_offsets[partners], ends - most), ends
    )
    owners = np.searchsorted(offsets, events.items, side="right") - 1
    affinity = np.bincount(owners, weights[events.owners], len(activity.expected))
    busiest = activity.busiest if allowed is None else activity.busiest[allowed[activity.busiest]]
    had = np.zeros(len(affinity), bool)
    had[owners[partners[events.owners] == item]] = not may_repeat
    affinity[busiest[: wanted + had.sum()]] += 1e-9
    if data.recent is not None:  # the timeline does not hold these yet
        affinity[data.recent.owners[np.isin(data.recent.items, partners)]] += weights.mean()
    users = np.flatnonzero((affinity > 0) & ~had & (True if allowed is None else allowed))
    known = np.minimum(users, len(offsets) - 2)
    base = (tables[POPULARITY].items["count"][item] + 1) / len(timeline.items)
    promise = activity.expected[users] * (base + affinity[users] / (offsets[known + 1] - offsets[known] + 3))
    return users[np.argsort(-promise, kind="stable")[:wanted]]


def chance_within_period(chances: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """From the chance that one event is of the item."""
    return -np.expm1(-chances * expected)


def _partners(tables: Tables, item: int) -> tuple[np.ndarray, np.ndarray]:
    """The item and those that lead to it, each with about the chance that it does."""
    pairs, popularity = tables[PAIRS], tables[POPULARITY].items["count"]
    own = slice(*pairs.offsets[item : item + 2])
    counts, partners = pairs.counts[own], pairs.others[own]
    weights = (counts[:, EARLIER] + (counts[:, NEXT] + counts[:, LATER]) / 2) / (popularity[partners] + 10) / 5
    if has_text(tables) and item < len(neighbours := tables[TEXT].neighbours) - 1:
        alike = neighbours[item, :ALIKE][neighbours[item, :ALIKE] >= 0]
        partners, weights = np.r_[partners, alike], np.r_[weights, 0.01 / np.sqrt(1 + np.arange(len(alike)))]
    others = partners != item
    return np.r_[item, partners[others]], np.r_[0.2, weights[others]]
