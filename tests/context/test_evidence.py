"""Each compiled kernel against a plain dense reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import random_sequences
from threadpoolctl import threadpool_limits

from recpfn.context import neighbours, profiles
from recpfn.context.candidates import Eligible
from recpfn.context.evidence import gather_evidence
from recpfn.context.layout import CANDIDATE, COUNT_WIDTH, QUERY, RECENT, WHOLE
from recpfn.context.pairs import CHANNELS, EARLIER, LATER, LIFT, NEXT, TOGETHER
from recpfn.context.tables import build_tables
from recpfn.sequences import Sequences
from recpfn.vectors import unit

N = 16  # few enough that no row of partners is cut short
LOG = random_sequences(N, 80, 14, clock=True)
POPULARITY = LOG.popularity(N)
HISTORY, NOW = np.array([3, 7, 5, 3, 9, 5], np.int32), 600_000.0
CLOSE = {"rtol": 2e-3, "atol": 2e-4}


@pytest.fixture(scope="module")
def tables():
    return build_tables(LOG, N, profiles.prepare_text(np.random.default_rng(0).standard_normal((N, 12), np.float32)))


@pytest.fixture(scope="module")
def dense():
    counts = np.zeros((N, N, CHANNELS))
    for here, there in np.argwhere(LOG.owners[:, None] == LOG.owners):
        if 0 < abs(there - here) <= 10:
            cell = counts[LOG.items[here], LOG.items[there]]
            cell[NEXT if there == here + 1 else LATER if there > here else EARLIER] += abs(there - here) ** -0.5
            cell[TOGETHER] += 1800 / (1800 + abs(LOG.times[there] - LOG.times[here]))
    strength = 2 * counts[..., NEXT] + counts[..., LATER] + 0.6 * counts[..., EARLIER]
    counts[..., LIFT] = np.log1p(strength / (np.outer(strength.sum(1), POPULARITY / POPULARITY.sum()) + 0.5))
    return counts


def gather(tables, count=200, barred=()):
    history = Sequences(np.array([0, len(HISTORY)]), HISTORY, NOW - 100 * np.arange(len(HISTORY))[::-1])
    best_sellers = np.argsort(-POPULARITY, kind="stable").astype(np.int32)
    eligible = Eligible(np.ones(N, bool), best_sellers, Sequences.from_lists([barred]))
    return gather_evidence(tables, history, eligible, count=count)


@pytest.fixture(scope="module")
def evidence(tables):
    """A record for each item, with the counts back on their own scale."""
    found = gather(tables)
    values = found.candidates[0, np.argsort(found.items[0, :N])]
    values[:, :COUNT_WIDTH] = np.expm1(2 * values[:, :COUNT_WIDTH])
    return values.view(CANDIDATE)[:, 0]


def test_pair_counts(tables, dense):
    found = np.zeros_like(dense)
    found[np.repeat(np.arange(N), np.diff(tables.pairs.offsets)), tables.pairs.others] = tables.pairs.counts
    assert_allclose(found, dense, **CLOSE)


def test_tallies_of_the_historys_partners(evidence, dense):
    views, ages = evidence["pairs"].reshape(N, -1, CHANNELS), np.arange(len(HISTORY))[::-1]
    shares = dense * np.where(np.arange(CHANNELS) == LIFT, 1, 30 / (POPULARITY[:, None, None] + 2))
    assert_allclose(views[:, 0], dense[5], **CLOSE)
    assert_allclose(views[:, 1], dense[9], **CLOSE)
    assert_allclose(views[:, RECENT], np.tensordot(0.7**ages, shares[HISTORY], 1), **CLOSE)
    assert_allclose(views[:, WHOLE], shares[HISTORY].sum(0), **CLOSE)


def test_two_step_paths(evidence, dense):
    flow = (dense[..., NEXT] + (dense[..., LATER] + dense[..., EARLIER]) / 2) / (POPULARITY[:, None] + 2)
    strength, expected = 2 * dense[..., NEXT] + dense[..., LATER] + 0.6 * dense[..., EARLIER], np.zeros(N)
    for place, item in enumerate(HISTORY[::-1][:3], 1):
        between = np.argsort(-strength[item])[: 16 // place]
        expected += 100 / place * flow[item, between] @ flow[between]
    assert_allclose(evidence["two_steps"], expected, **CLOSE)


def test_what_followed_in_matching_sequences(evidence):
    recency, expected = {7: 1 / 5, 3: 1 / 3, 9: 1 / 2}, np.zeros(N)
    for sequence in (LOG[n] for n in range(len(LOG))):
        for here in np.flatnonzero(sequence[:-1] == 5):
            before = sequence[:here][::-1][:8]
            lead_up = sum((recency.get(item, 0) / back) ** 0.5 for back, item in enumerate(before, 1))
            expected[sequence[here + 1]] += 2 * lead_up**2
    assert_allclose(evidence["matched_next"], expected, **CLOSE)


def test_the_historys_own_items(tables, evidence):
    assert_allclose(evidence["times_seen"], np.bincount(HISTORY, minlength=N), **CLOSE)
    marked = [np.flatnonzero(evidence[name]).tolist() for name in ("seen", "is_last", "is_second", "own_next")]
    assert marked == [[3, 5, 7, 9], [5], [9], [3]]
    query = gather(tables).queries.view(QUERY)[0, 0]
    assert (query["length"], query["own_repeat_rate"]) == pytest.approx((np.log(6) / 2, 2 * 2 / 7))


def test_trends_count_only_events_before_the_time_of_asking(evidence):
    earlier = LOG.items[np.argsort(LOG.times)][: (LOG.times < NOW).sum()]
    assert 0 < len(earlier) < len(LOG.items)
    assert_allclose(evidence["events_so_far"], np.bincount(earlier, minlength=N), **CLOSE)
    assert_allclose(evidence["trend"][:, 0], np.bincount(earlier[-400:], minlength=N), **CLOSE)
    since = [earlier[::-1].tolist().index(item) + 1 for item in range(N)]
    assert_allclose(evidence["staleness"], np.log(since) / 6, **CLOSE)


def test_links_are_ridge_regressions_of_each_item_on_the_others(evidence):
    chosen, links = np.zeros((len(LOG), N)), np.zeros((N, N))
    chosen[LOG.owners, LOG.items] = 1
    ridge = (100 + 0.6 * chosen.sum(0).mean()) * np.eye(N - 1)
    for item in range(N):
        others = np.delete(chosen, item, 1)
        links[np.arange(N) != item, item] = np.linalg.solve(others.T @ others + ridge, others.T @ chosen[:, item])
    assert_allclose(evidence["by_links"][:, 3], 4 * links[np.unique(HISTORY)].sum(0), **CLOSE)


@pytest.mark.parametrize(
    ("name", "own", "other", "scale"),
    [("by_taste", "TASTE", "TASTE", 2), ("by_flow", "SOURCE", "SINK", 2), ("by_text", "TEXT", "TEXT", 3)],
)
def test_cosines_of_profiles(tables, evidence, name, own, other, scale):
    ours, theirs = (
        profiles.SCALE * tables.profiles[:N, a : a + b] for a, b in (getattr(profiles, own), getattr(profiles, other))
    )
    whole = ours[HISTORY].sum(0)
    assert_allclose(evidence[name][:, 0], scale * theirs @ ours[5], **CLOSE)
    assert_allclose(evidence[name][:, WHOLE], scale * theirs @ whole / (np.linalg.norm(whole) + 0.01), **CLOSE)


def test_candidates_are_the_most_promising_that_are_not_barred(tables, evidence):
    every = gather(tables).items[0, :N]
    assert (np.diff(evidence["promise"][every]) <= 1e-3).all()
    assert set(gather(tables, count=5, barred=every[:2]).items[0]) == set(every[2:7])


def test_neighbours_are_exact_in_a_small_catalogue_and_nearly_so_in_a_large_one(monkeypatch):
    rng = np.random.default_rng(0)
    points = unit(np.repeat(rng.standard_normal((50, 16)), 20, 0) + 0.5 * rng.standard_normal((1000, 16)))
    expected = np.argsort(9 * np.eye(1000) - points @ points.T)[:, :5]
    assert np.array_equal(neighbours.nearest(points, points, 5)[:-1], expected)
    monkeypatch.setattr(neighbours, "EXACT_UP_TO", 100)
    assert (neighbours.nearest(points, points, 5)[:-1] == expected).mean() > 0.95


def test_neighbours_do_not_depend_on_the_threads_of_linear_algebra():
    log, built = random_sequences(1500, 2000, 10), []
    twins = np.random.default_rng(0).standard_normal((750, 384), np.float32).repeat(2, 0)
    for threads in (1, 2):
        with threadpool_limits(threads, "blas"):
            built.append(build_tables(log, 1500, profiles.prepare_text(twins)))
    for table in ("profiles", "text_neighbours", "factor_neighbours"):
        assert_array_equal(*(getattr(tables, table) for tables in built))
