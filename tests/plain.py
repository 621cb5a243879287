"""A small log with every kind of input, and the means to hold a feature group to a few lines of plain NumPy."""

from functools import cache

import numpy as np
from numpy.testing import assert_allclose

from recpfn.dataset.sequences import Sequences, offsets_of
from recpfn.dataset.source import PlainSide, Source
from recpfn.dataset.visits import as_evidence
from recpfn.signals.core.queries import Eligible, Queries
from recpfn.signals.core.table import Tables
from recpfn.signals.gathering.gatherer import Gatherer
from recpfn.signals.gathering.plan import Plan, names_in
from recpfn.signals.registry import GROUPS, RETRIEVERS
from recpfn.signals.vectors.profiles import SCALE

N, USERS, NOW, TARGET = 16, 150, 1_700_600_000.0, (3,)  # few enough items that no row of a table is cut short
ITEMS = np.arange(N)
CLOSE = {"rtol": 3e-3, "atol": 1e-3}


def _log():
    """Item 15 has no events. Users of segment 1 and 2 keep to their own items, and steps tend to keep the brand."""
    rng, rows, lengths = np.random.default_rng(0), [], []
    for user in range(USERS):
        moment, item, length = 1.7e9 + rng.integers(1e6), rng.integers(N - 1), rng.integers(2, 15)
        for _ in range(length):
            moment += rng.choice([0, 0, 40, 700, 30_000])
            item = rng.choice(ITEMS[:-1][ITEMS[:-1] % 2 == user % 2] if rng.random() < 0.9 else N - 1)
            order = (1 + user * 10**7 + int(moment) % 10**7) * (int(moment) % 3 > 0)
            rows.append((item, moment, rng.integers(1, 4), order, rng.random() < 0.1 + item / 80))
        lengths.append(length)
    items, times, types, orders, disliked = map(np.array, zip(*rows, strict=True))
    weights = np.where(rng.random(len(items)) < 0.15 + items % 3 / 8, 0.5, 1).astype("f4")
    log = Sequences(
        offsets_of(np.array(lengths)), items.astype("i4"), times, weights, types.astype("u1"), orders, disliked
    )
    return as_evidence(log)


LOG = _log()
OWNERS, WEIGHTS, POPULARITY = LOG.owners, LOG.event_weights, LOG.popularity(N)
SEQUENCES = [np.arange(*LOG.offsets[n : n + 2]) for n in range(USERS)]  # of positions
WORDS = [sorted({item % 2, 2 + item % 5, 7 + item // 4}) for item in range(N)]
SEGMENTS = 1 + np.arange(USERS)[:, None] % 2
VECTORS = np.random.default_rng(0).standard_normal((N, 12), np.float32)
VECTORS[:13] = 1 + 0.2 * VECTORS[:13]  # so that some have ten titles near them
SIDE = PlainSide(VECTORS, (), SEGMENTS, Sequences.from_lists(WORDS))


class Query:
    """Oldest first, with the weights of its five views."""

    def __init__(self, items, seconds_ago, types, orders, disliked, wait):
        self.items, self.times, self.wait = np.array(items, "i4"), NOW - np.array(seconds_ago), wait
        self.types, self.orders, self.disliked = np.array(types, "u1"), np.array(orders), np.array(disliked, bool)
        self.weights = np.resize(np.float32([1, 0.4, 0.8]), len(items))
        self.ages = np.arange(len(items))[::-1]
        self.tick, self.last = (LOG.times < self.times[-1] + wait).sum(), items[-1]
        session = np.append(np.cumprod(0.92 * (0.3 + 0.7 * closeness(np.diff(self.times)))[::-1])[::-1], 1)
        self.views = np.stack([self.ages == 0, self.ages == 1, 0.7**self.ages, session, self.ages >= 0])
        self.latest = {item: n for n, item in enumerate(items)}  # each item's last place
        self.seen = np.isin(ITEMS, items)

    def at_latest(self, values, otherwise=0):
        """For each item, the value of its latest event in the history."""
        return np.array([values[self.latest[item]] if item in self.latest else otherwise for item in ITEMS])


def closeness(seconds):
    return 1800 / (1800 + abs(seconds))


QUERIES = [
    Query(
        [3, 7, 5, 3, 9, 5],
        [90_000, 50_000, 50_000, 700, 0, 0],
        [1, 3, 3, 2, 1, 2],
        [0, 8, 8, 0, 9, 9],
        [0, 1, 0, 0, 0, 0],
        0,
    ),
    Query([2, 4, 2, 6, 2], [80_000, 40_000, 39_000, 100, 0], [3, 1, 1, 2, 3], [5, 0, 0, 0, 0], [0, 0, 0, 0, 1], 2e6),
    Query([8, 1], [0, 0], [1, 1], [4, 4], [0, 0], 2e6),
    Query([6, 6], [590_000, 580_000], [2, 3], [0, 0], [0, 0], 3e6),
    Query([1, 7], [60, 0], [1, 1], [0, 0], [0, 0], 0),
]


@cache
def tables():
    return Tables(Source(LOG, N, SIDE), TARGET)


def profiles(array):
    return SCALE * array[:N].astype(float)


@cache
def gatherer_of_all():
    features, of_query = names_in([group.name for group in GROUPS])
    return Gatherer(Plan.from_names(features, of_query, [retriever.name for retriever in RETRIEVERS]), tables())


def gather(query, count=200, barred=(), gatherer=None):
    gatherer = gatherer or gatherer_of_all()
    history = Sequences(
        np.array([0, len(query.items)]),
        query.items,
        query.times,
        query.weights,
        query.types,
        query.orders,
        query.disliked,
    )
    eligible = Eligible(np.ones(N, bool), gatherer.best_sellers, Sequences.from_lists([barred]))
    horizon = "visit" if query.wait > 0 else None
    asked_at = np.array([query.times[-1] + query.wait])
    asked = Queries(history, eligible, asked_at=asked_at, horizon=horizon, segments=np.array([[2]]))
    return gatherer.gather(asked, count)


def evidence(query):
    """{name: (items, size)}, with counts back on their own scale; and {name: value} of the query."""
    found, plan, by_name = gather(query), gatherer_of_all().plan, {}
    for (group, name, _), values in zip(
        plan.features, found.candidates[0, np.argsort(found.items[0, :N])].T, strict=True
    ):
        by_name.setdefault(name, []).append(np.expm1(2 * values) if name in group.counts else values)
    of_query = dict(zip((name for _, name in plan.query_features), found.queries[0], strict=True))
    return {name: np.stack(columns, 1) for name, columns in by_name.items()}, of_query


def check(group, reference):
    """`reference(query)` gives all the group's features. None may be zero throughout, or zeroing it would pass."""
    shown = {}
    for query in QUERIES:
        (found, of_query), expected = evidence(query), reference(query)
        assert expected.keys() == {*group.sizes, *group.of_query}
        for name, values in expected.items():
            values = np.array(values, float).reshape(-1, N).T if name in group.sizes else values
            assert_allclose(found[name] if name in group.sizes else of_query[name], values, err_msg=name, **CLOSE)
            shown[name] = np.maximum(shown.get(name, 0), np.abs(np.atleast_2d(values)).max(0))
    if faint := [name for name, largest in shown.items() if largest.min() < 10 * CLOSE["atol"]]:
        raise AssertionError(f"No query shows {faint}.")


def pair_counts(weights=WEIGHTS):
    """(items, partners, channels): next, later, earlier, in one session, and the lift."""
    counts = np.zeros((N, N, 5))
    for here, there in np.argwhere(OWNERS[:, None] == OWNERS):
        if 0 < abs(there - here) <= 10:
            cell = counts[LOG.items[here], LOG.items[there]]
            cell[0 if there == here + 1 else 1 if there > here else 2] += weights[there] * abs(there - here) ** -0.5
            cell[3] += weights[there] * closeness(LOG.times[there] - LOG.times[here])
    strength, shares = counts[..., :3] @ [2, 1, 0.6], np.bincount(LOG.items, weights, N) / weights.sum()
    counts[..., 4] = np.log1p(strength / (np.outer(strength.sum(1), shares) + 0.5))
    return counts


PAIRS = pair_counts()
FLOW = PAIRS[..., :3] @ [1, 0.5, 0.5] / (POPULARITY[:, None] + 2)


def ease(chosen):
    """Ridge regressions of each item on the others, among those that ten rows or more have."""
    core, links = np.flatnonzero(chosen.sum(0) >= 10), np.zeros((N, N))
    ridge = (100 + 0.6 * chosen[:, core].sum(0).mean()) * np.eye(len(core) - 1)
    for item in core:
        others = chosen[:, core[core != item]]
        links[core[core != item], item] = np.linalg.solve(others.T @ others + ridge, others.T @ chosen[:, item])
    return np.rint(links * 32767) / 32767  # as the table holds them


def liked_matrix(rows):
    """(distinct rows, items)"""
    rows, kept = np.unique(rows, return_inverse=True)[1], ~LOG.disliked
    matrix = np.zeros((rows.max() + 1, N))
    matrix[rows[kept], LOG.items[kept]] = 1
    return matrix


def squash(link):
    return 0.5 * link / np.sqrt(1 + abs(link))


def unit(vector):
    return vector / (np.linalg.norm(vector, axis=-1, keepdims=True) + 0.01)


def view_vectors(query, vectors):
    """The last two as they are, and the other views of length 1."""
    sums = query.views @ vectors[query.items]
    return np.vstack([sums[:2], unit(sums[2:])])


def nearness(query, neighbours):
    found = np.zeros(N + 1)
    for item, age in zip(query.items, query.ages, strict=True):
        found[neighbours[item, : 96 // (2 + age)]] += 4 / (1 + age) / np.sqrt(1 + np.arange(96 // (2 + age)))
    return found[:N]
