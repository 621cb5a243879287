"""Who chose what and when, as numbers: the truth behind an export."""

from typing import NamedTuple

import numpy as np

from benchmarks.exports.values import Values

SIZES = [(8, 60), (20, 60), (40, 400), (40, 400), (100, 1500), (300, 4000)]  # ranges of rows
LARGE_SIZES = [(1000, 5000), (5000, 9000), (5000, 9000), (7000, 25_000)]


class Events(NamedTuple):
    """A row for each event. Users, items and visits (orders or sessions) are numbered from 0 with no gaps."""

    users: np.ndarray
    items: np.ndarray
    visits: np.ndarray
    seconds: np.ndarray

    def take(self, rows: np.ndarray) -> "Events":
        return Events(*(column[rows] for column in self))


def simulate(values: Values, family: str, is_large: bool) -> Events:
    """Return a log of a dozen to several thousand rows, or a large one. It may be a slice, in which little repeats."""
    rng = values.rng
    n_rows = int(values.log_uniform(*values.pick(LARGE_SIZES if is_large else SIZES)))
    visit_size = 1 if family == "ratings" or values.happens(0.3) else values.log_uniform(1.3, min(12, n_rows / 5))
    sizes = rng.geometric(1 / visit_size, n_rows)
    visits = np.repeat(np.arange(n_rows), sizes)[:n_rows]
    n_visits = visits[-1] + 1
    visits_per_user = values.log_uniform(0.1, 1) if values.happens(0.15) else values.log_uniform(1.5, 80)
    n_users = max(int(n_visits / visits_per_user), int(values.log_uniform(20, 600) if is_large else rng.integers(3, 9)))
    users = values.skewed(n_users, n_visits, values.pick([0, 0.3, 0.6, 0.9]))[visits]

    most_items = 300 if family == "sales" and values.happens(0.6) else 20_000
    n_items = int(values.log_uniform(30 if is_large else 6, min(most_items, 5 * n_rows)))
    items = values.skewed(n_items, n_rows, values.pick([0, 0.4, 0.7, 1]))
    n_tastes = int(rng.integers(2, 8))
    follows_taste = rng.random(n_rows) < values.pick([0, 0, 0.4, 0.7, 0.9])
    items = np.where(follows_taste, items // n_tastes * n_tastes + users % n_tastes, items)
    if family != "ratings" and values.happens(0.5):  # people come back to what they had
        habits = rng.integers(0, n_items, (n_users, 3))[users, rng.integers(0, 3, n_rows)]
        items = np.where(rng.random(n_rows) < rng.uniform(0.05, 0.5), habits, items)

    if family == "sales" and not is_large and values.happens(0.02):  # each is sold once, as used cars are
        n_items, items = n_rows, np.arange(n_rows)

    start = rng.uniform(9.5e8, 1.68e9)
    seconds = np.sort(rng.uniform(start, start + values.log_uniform(20, 1200) * 86_400, n_visits)).astype(np.int64)[
        visits
    ]
    if family == "visits":
        seconds = seconds + 40 * (np.arange(n_rows) - np.searchsorted(visits, visits))
    once_per = users if family == "ratings" or (family == "visits" and values.happens(0.3)) else visits
    kept = np.sort(np.unique(once_per * (n_items + n_tastes) + items, return_index=True)[1])
    kept = kept if len(kept) >= 8 else np.arange(n_rows)
    return Events(
        _renumbered(rng, users[kept]),
        _renumbered(rng, items[kept]),
        np.unique(visits[kept], return_inverse=True)[1],
        seconds[kept],
    )


def in_export_order(values: Values, events: Events, family: str) -> Events:
    by_user = 4 if family == "ratings" else 1.5
    order = values.pick_weighted(time=4, newest=1, user=by_user, item=2.5 if family == "ratings" else 0.3, shuffled=1.5)
    visits = events.visits
    keys = {
        "time": (visits,),
        "newest": (-visits,),
        "user": (events.items if family != "sales" and values.happens(0.5) else visits, events.users),
        "item": (visits, events.items),
        "shuffled": (values.rng.permutation(len(visits))[visits if values.happens(0.6) else slice(None)],),
    }
    return events.take(np.lexsort(keys[order]))


def _renumbered(rng: np.random.Generator, numbers: np.ndarray) -> np.ndarray:
    """Number from 0 with no gaps: at random, or so that low numbers stay the popular ones."""
    dense = np.unique(numbers, return_inverse=True)[1]
    return rng.permutation(dense.max() + 1)[dense] if rng.random() < 0.7 else dense
