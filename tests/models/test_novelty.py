import numpy as np
import pytest
from samples import ring, vectors

from recpfn import RecPFN


def score_of_the_new_item(dead_stock=0, **options):
    points = vectors(40 + dead_stock, 64)
    points["new"] = points["i3"] + 0.1 * np.random.default_rng(1).standard_normal(64)
    recommender = RecPFN(model_options=options).fit(ring(), embeddings=points)
    return recommender.recommend_next(["i2", "i3"], k=200).filter(item_id="new")["score"].item()


def test_the_nearest_new_item_gets_the_probability_that_is_asked_for():
    assert score_of_the_new_item(novelty=0) < 0.5
    assert score_of_the_new_item(novelty=0.5) == pytest.approx(0.5)


def test_the_probability_is_spread_when_half_the_catalogue_has_no_events():
    assert score_of_the_new_item(dead_stock=39, novelty=1) == pytest.approx(0.2 / 0.5)


def test_a_new_item_can_still_be_denied():
    points = vectors(40, 64)
    recommender = RecPFN(model_options={"novelty": 1}).fit(ring(), embeddings=points | {"new": points["i3"]})
    assert recommender.recommend_next(["i3"], k=1)["item_id"].item() == "new"
    assert "new" not in recommender.recommend_next(["i3"], deny=["new"])["item_id"]
