"""The users who are worth scoring for an item's audience: active ones who had the item's partners."""

from typing import NamedTuple

import numpy as np

from recpfn.dataset.dataset import Dataset
from recpfn.dataset.parts import Partitioning
from recpfn.dataset.sequences import positions_in
from recpfn.dataset.visits import SESSION, are_targets, has_calendar
from recpfn.signals.cooccurrence.table import EARLIER, LATER, NEXT, PAIRS
from recpfn.signals.core.table import Tables
from recpfn.signals.core.timeline import TIMELINE
from recpfn.signals.demand.popularity import POPULARITY
from recpfn.signals.text.table import TEXT, has_text

PERIOD = 1 / 8  # of the log's span: the time ahead that activity is expected for, and its half-life
PRIOR_EVENTS = 0.05  # of the mean user's activity, which anyone is taken to have
FEWEST = 4000  # users are shortlisted
TIMES_WANTED = 6  # or so many for each one that is wanted, if that is more
EVENTS = 150_000  # the latest of all the partners together, and the item's own latest again
ALIKE = 16  # titles that stand in for partners


class Activity(NamedTuple):
    expected: np.ndarray  # each user's target events in the coming period
    busiest: np.ndarray  # the users, in falling order of that
    present: np.ndarray  # those whose session is still open at the log's end


def activity_of(data: Dataset, target: tuple[int, ...], partitioning: Partitioning) -> Activity:
    events = data.events
    settled = events.settled
    parts = [(np.arange(rows.start, rows.stop), settled.rows(rows)) for rows in partitioning.ranges(settled.offsets)]
    if events.recent is not None:
        parts.append((np.arange(len(data.users)), events.recent.sequences(len(data.users))))
    span = (
        events.end - min(part.column("times").min(initial=np.inf) for _, part in parts) if has_calendar(settled) else 0
    )
    expected = np.zeros(len(data.users))
    is_present = np.zeros(len(data.users), bool)
    for users, part in parts:
        weights = are_targets(part, target).astype(np.float32)
        weights *= np.log(2) * np.exp2((part.column("times") - events.end) / (PERIOD * span)) if span else PERIOD
        expected[users] += np.bincount(part.owners, weights, len(part))
        if span:
            is_present[users[part.owners[part.column("times") >= events.end - SESSION]]] = True
    expected += PRIOR_EVENTS * expected.mean()
    return Activity(expected, np.argsort(-expected, kind="stable").astype(np.int32), np.flatnonzero(is_present))


def shortlist(
    data: Dataset,
    tables: Tables,
    activity: Activity,
    item: int,
    k: int,
    allowed: np.ndarray | None,
    may_repeat: bool,
) -> np.ndarray:
    """Return the users with the highest product of their activity and their share of events with the item's partners.

    Without `may_repeat`, none of them has had the item. Those who are looking at a partner right now are added.
    """
    timeline = tables[TIMELINE]
    offsets = tables.log.offsets
    n_wanted = max(TIMES_WANTED * k, FEWEST)
    partners, weights = _partners(tables, item)
    ends = timeline.item_offsets[partners + 1]
    most = np.where(partners == item, EVENTS if may_repeat else len(timeline.items), EVENTS // len(partners))
    starts = np.maximum(timeline.item_offsets[partners], ends - most)
    partner_of_event = np.repeat(np.arange(len(partners)), ends - starts)
    owners = np.searchsorted(offsets, timeline.positions[positions_in(starts, ends)], side="right") - 1
    affinity = np.bincount(owners, weights[partner_of_event], len(activity.expected))
    has_had = np.zeros(len(affinity), bool)
    has_had[owners[partners[partner_of_event] == item]] = not may_repeat
    if (recent := data.events.recent) is not None:  # the timeline does not hold these yet
        affinity[recent.owners[np.isin(recent.items, partners)]] += weights.mean()
    is_eligible = ~has_had if allowed is None else ~has_had & allowed
    present = activity.present[(affinity[activity.present] > 0) & is_eligible[activity.present]]
    busiest = activity.busiest if allowed is None else activity.busiest[allowed[activity.busiest]]
    affinity[busiest[: n_wanted + has_had.sum()]] += 1e-9

    users = np.flatnonzero((affinity > 0) & is_eligible)
    settled_users = np.minimum(users, len(offsets) - 2)
    lengths = offsets[settled_users + 1] - offsets[settled_users]
    base_rate = (tables[POPULARITY].items["count"][item] + 1) / len(timeline.items)
    promise = activity.expected[users] * (base_rate + affinity[users] / (lengths + 3))
    best = users[np.argsort(-promise, kind="stable")[:n_wanted]]
    return np.union1d(best, present[:n_wanted])


def _partners(tables: Tables, item: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the item and those that lead to it, each with about the probability that it does."""
    pairs = tables[PAIRS]
    row = slice(pairs.offsets[item], pairs.offsets[item + 1])
    counts = pairs.counts[row]
    partners = pairs.others[row]
    popularity = tables[POPULARITY].items["count"]
    weights = (counts[:, EARLIER] + (counts[:, NEXT] + counts[:, LATER]) / 2) / (popularity[partners] + 10) / 5
    if has_text(tables) and item < len(neighbours := tables[TEXT].neighbours) - 1:
        alike = neighbours[item, :ALIKE][neighbours[item, :ALIKE] >= 0]
        partners = np.concatenate([partners, alike])
        weights = np.concatenate([weights, 0.01 / np.sqrt(1 + np.arange(len(alike)))])
    is_other = partners != item
    return np.append(item, partners[is_other]), np.append(0.2, weights[is_other])
