"""The shipped networks learn from the log that they are given, and from nothing else."""

import numpy as np
import polars as pl
import pytest
import torch
from samples import lists, log_of, random_sequences, ring, vectors

from benchmarks.speed.shops import SHAPES, shaped
from recpfn import DataWarning, RecPFN, evaluate
from recpfn.text.vectors import unit

STEPS = {n: [f"i{n}"] for n in range(40)}


def hit_rate(recommender, step):
    found = lists(recommender.recommend_next(STEPS, k=2, exclude_seen=False))
    return np.mean([f"i{(n + step) % 40}" in found[n] for n in STEPS])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"calibrate": False},
        {"model": "transformer"},
        {"model": "transformer", "model_options": {"selection": "overlap"}},
    ],
)
@pytest.mark.parametrize("step", [1, 7])
def test_the_same_weights_follow_whichever_order_the_log_has(options, step):
    assert hit_rate(RecPFN(**options).fit(ring(step=step), embeddings=vectors()), step) > 0.8


@pytest.mark.parametrize("options", [{"supports": 0}, {"selection": "random", "supports": 4}])
def test_the_transformer_needs_its_supports(options):
    """Four random windows show under half of the ring's steps."""
    assert hit_rate(RecPFN("transformer", model_options=options).fit(ring(), embeddings=vectors()), 1) < 0.5


def test_the_transformer_says_when_it_uses_random_vectors():
    with pytest.warns(DataWarning, match="random vectors"):
        assert hit_rate(RecPFN("transformer").fit(ring()), 1) > 0.8


@pytest.mark.parametrize("split", ["last", "users", "time"])
def test_a_random_log_scores_at_chance(split):
    events = ring(n_items=200, users=3000, noise=1).with_columns(pl.col("timestamp").shuffle(0))
    report = evaluate(events, split=split, models=["evidence"], exclude_seen=False, cut=0.5)
    error = (0.05 * 0.95 / report.counts["queries"]) ** 0.5
    assert report.table.filter(metric="hr@10")["value"].item() == pytest.approx(10 / 200, abs=3.5 * error)


def test_ids_the_order_of_users_and_the_basis_of_the_vectors_do_not_matter():
    rng = np.random.default_rng(0)
    weights = np.arange(1, 9) ** 1.5
    # Every user gives one example, so none is sampled; and eight items with unlike counts leave no ties to break.
    histories = {f"u{n}": [f"i{i}" for i in rng.choice(8, 8, p=weights / weights.sum())] for n in range(150)}
    events, points = log_of(histories, clock=True), vectors(8, 6)
    events = events.with_columns(pl.col("timestamp") + pl.Series(rng.random(events.height)))

    same = {old: old for old in [*histories, *points]}

    def scores(events, points, names):
        events = events.with_columns(pl.col("user_id", "item_id").replace(names))
        recommender = RecPFN().fit(events, embeddings={names[item]: row for item, row in points.items()})
        found, old = recommender.recommend(exclude_seen=False), {new: old for old, new in names.items()}
        return {(old[user], old[item]): score for user, item, score, *_ in found.rows()}

    expected = pytest.approx(scores(events, points, same), abs=1e-3)
    rotation = np.linalg.qr(rng.standard_normal((6, 6)))[0]
    assert scores(events.reverse(), points, same) == expected
    assert scores(events, {item: row @ rotation for item, row in points.items()}, same) == expected
    assert scores(events, points, {old: f"{rng.integers(1000)}{old}" for old in same}) == expected


def test_an_item_with_no_events_is_found_through_its_vector():
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((60, 24))
    points = {
        f"{family}-{n}": centres[family] + 0.3 * rng.standard_normal(24) for family in range(60) for n in range(6)
    }
    histories = {user: [f"{user % 60}-{n}" for n in rng.permutation(5)[:3]] for user in range(400)}
    recommender = RecPFN().fit(log_of(histories), embeddings=points)
    found = lists(recommender.recommend_next({family: [f"{family}-0", f"{family}-1"] for family in range(60)}))
    assert np.mean([f"{family}-5" in found[family] for family in range(60)]) > 0.8


def test_lists_stay_full_past_the_candidates():
    recommender = RecPFN(model_options={"candidates": 32}).fit(ring(n_items=100, users=300))
    assert recommender.recommend_next(["i1"], k=10, offset=30)["source"].to_list() == ["model"] * 2 + ["fallback"] * 8


def test_a_long_history_gets_twice_the_candidates_whatever_its_batch():
    recommender = RecPFN(model_options={"candidates": 32}).fit(ring(n_items=200, users=600))
    histories = {length: [f"i{n}" for n in range(length)] for length in (19, 20)}
    pages = (recommender.recommend_next(histories, k=10, offset=offset) for offset in range(0, 100, 10))
    found = pl.concat(pages).filter(source="model")
    assert dict(found["query_id"].value_counts().rows()) == {19: 32, 20: 64}


@pytest.mark.parametrize("cache_bytes", [1, 1 << 28])
def test_the_transformers_cache_gives_the_plain_forward_pass(cache_bytes, monkeypatch):
    monkeypatch.setattr("recpfn.paper.support_cache.BYTES", cache_bytes)
    scorer = RecPFN("transformer").fit(ring(length=12), embeddings=vectors(41)).snapshot.scorer
    histories = random_sequences(41, 70, 15)
    tensors = map(torch.from_numpy, (histories.to_matrix(15), scorer.supports_of(histories)))
    expected = unit(scorer.network.predict(scorer.table, *tensors).numpy())
    for _ in range(2):
        np.testing.assert_allclose(scorer.predict(histories), expected, atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_awkward_shapes_give_full_lists_through_the_approximate_index(shape, monkeypatch):
    monkeypatch.setattr("recpfn.signals.vectors.neighbours.SEARCHED", 25)
    events, embeddings = shaped(shape, 12_000)
    recommender = RecPFN(model_options={"examples": 200}).fit(events, embeddings=embeddings)
    found = recommender.recommend(recommender.users[:1], exclude_seen=False)
    assert found["source"].to_list() == ["model"] * 10 and found["score"].is_between(0, 1, "right").all()
