import numpy as np
import plain
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from plain import CLOSE, PAIRS, tables
from samples import random_sequences
from threadpoolctl import threadpool_limits

from recpfn.dataset.source import PlainSide, Source
from recpfn.signals.cooccurrence import table as pairs
from recpfn.signals.core.chosen import as_rows
from recpfn.signals.core.table import Tables
from recpfn.signals.factors.features import LOW_RANK
from recpfn.signals.factors.table import FLOW, TASTE
from recpfn.signals.gathering.gatherer import Gatherer
from recpfn.signals.text.table import TEXT
from recpfn.signals.vectors import neighbours, search
from recpfn.signals.vectors.factorisation import right_factors
from recpfn.text.vectors import unit


def test_pair_counts():
    table, found = tables()[pairs.PAIRS], np.zeros_like(PAIRS)
    found[np.repeat(np.arange(len(found)), np.diff(table.offsets)), table.others] = table.counts
    assert_allclose(found, PAIRS, **CLOSE)


def test_factors_are_the_singular_vectors():
    matrix = np.random.default_rng(0).random((50, 8), np.float32) * np.arange(1, 9, dtype=np.float32)
    assert_allclose(
        abs(right_factors(as_rows(sp.csr_array(matrix)), 8)[:, :8]), abs(np.linalg.svd(matrix)[2].T), atol=2e-3
    )


def test_neighbours_are_exact_in_a_small_catalogue_and_nearly_so_in_a_large_one(monkeypatch):
    rng = np.random.default_rng(0)
    points = unit(np.repeat(rng.standard_normal((50, 16)), 20, 0) + 0.5 * rng.standard_normal((1000, 16)))
    expected = np.argsort(9 * np.eye(1000) - points @ points.T)[:, :5]
    assert np.array_equal(neighbours.nearest(points, points, 5)[:-1], expected)
    monkeypatch.setattr(search, "CELL_SIZE", 20)
    assert (neighbours.nearest(points, points, 5, searched=100)[:-1] == expected).mean() > 0.95


def test_equal_vectors_do_not_make_the_search_quadratic(monkeypatch):
    compared, merge = [], search.Best.merge

    def count_and_merge(best, rows, places, products):
        compared.append(products.size)
        merge(best, rows, places, products)

    monkeypatch.setattr(search.Best, "merge", count_and_merge)
    monkeypatch.setattr(search, "CELL_SIZE", 20)
    points = np.ones((4000, 16), np.float32)
    assert (neighbours.nearest(points, points, 5, searched=40)[:-1] >= 0).all()
    assert sum(compared) < len(points) ** 2 / 10


def test_neighbours_do_not_depend_on_the_threads_of_linear_algebra():
    log, built = random_sequences(1500, 2000, 10), []
    twins = np.random.default_rng(0).standard_normal((750, 384), np.float32).repeat(2, 0)
    for threads in (1, 2):
        with threadpool_limits(threads, "blas"):
            own = Tables(Source(log, 1500, PlainSide(twins)))
            built.append([array for table in (TASTE, FLOW, TEXT, LOW_RANK) for array in own[table].fields.values()])
    for ours, theirs in zip(*built, strict=True):
        assert_array_equal(ours, theirs)


def test_a_hidden_group_gives_no_features_of_the_query_either():
    whole = plain.gatherer_of_all()
    is_of_time = np.array([feature.group.name == "time" for feature in whole.plan.query_features])
    query = plain.QUERIES[-1]
    shown = plain.gather(query).queries[0]
    ablated = plain.gather(query, gatherer=Gatherer(whole.plan, whole.tables, ("time",))).queries[0]
    assert shown[is_of_time].any()
    assert np.array_equal(ablated, np.where(is_of_time, 0, shown))
