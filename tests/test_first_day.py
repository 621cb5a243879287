"""A site that has a catalogue and no events yet."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from samples import ring
from served import ORIGIN, Browser, client_of, items

from recpfn import DataError, RecPFN
from recpfn.model.next_event.young_logs import fit_simple_model

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"
FILMS = ["Toy Story", "Toy Story 2", "Toy Story 3", "Alien", "Aliens", "Heat", "Jaws", "Fargo", "Casino", "Vertigo"]
CATALOGUE = pl.DataFrame({"item_id": [f"i{n}" for n in range(10)], "title": FILMS})
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::recpfn.DataWarning")


@pytest.mark.parametrize("relation", ["next", "similar"])
def test_titles_alone_give_related_items(relation):
    found = RecPFN().fit(None, CATALOGUE).recommend_to_items(["i2"], k=2, relation=relation)
    assert set(found["item_id"]) == {"i0", "i1"} and found["score"].is_between(0, 1).all()


@pytest.mark.parametrize(
    "log", [EXAMPLES / "events.csv", ring(n_items=10).drop("timestamp")], ids=["an export", "no times"]
)
def test_the_first_update_gives_what_a_fit_would(log):
    catalogue = EXAMPLES / "items.csv" if isinstance(log, Path) else CATALOGUE
    grown, whole = RecPFN().fit(None, catalogue).update(log), RecPFN().fit(log, catalogue)
    assert grown.decisions == whole.decisions
    assert_frame_equal(grown.recommend(), whole.recommend())


def test_it_is_fitted_by_the_command_and_served_and_learns_from_posts(command, tmp_path):
    CATALOGUE.write_csv(tmp_path / "items.csv")
    assert command("fit", "--items", "items.csv", "-o", "shop")[0] == 0
    assert "i1" in command("recommend", "shop", "--for-user", "ann", "--on-unknown", "ignore")[1]
    steps = [(user, item) for user in range(30) for item in ("i2", "i6")]
    events = [{"id": n, "user_id": f"u{user}", "item_id": item} for n, (user, item) in enumerate(steps)]
    with client_of(tmp_path / "shop") as client:
        assert items(client, history=["i2"], k=1) in (["i0"], ["i1"])
        assert client.post("/events", json={"events": events}).json()["accepted"] == 60
        assert client.post("/refresh").status_code == 204
        assert items(client, history=["i2"], k=1) == ["i6"]


def test_its_only_user_can_be_removed():
    recommender = RecPFN().fit(None, CATALOGUE).update(pl.DataFrame({"user_id": ["ann"], "item_id": ["i1"]}))
    assert recommender.remove_users(["ann"]).users.is_empty()


def test_with_no_catalogue_either_there_is_nothing_to_fit():
    with pytest.raises(DataError, match="nothing to fit"):
        RecPFN().fit(None)


@pytest.mark.filterwarnings("ignore:The log has no orders")
def test_a_new_sequel_is_similar_to_its_series_in_a_log_that_lacks_it():
    rng = np.random.default_rng(0)
    titles = FILMS + ["".join(rng.choice(list("aeiklmnrst "), 14)) for _ in range(990)]
    films = pl.DataFrame({"item_id": [f"i{n}" for n in range(1000)], "title": titles})
    log = ring(n_items=1000, users=300, length=60, noise=1).filter(pl.col("item_id") != "i2")
    assert "i2" in RecPFN().fit(log, films).recommend_to_items(["i1"], k=2, relation="similar")["item_id"]


def test_its_storefront_shows_lists(tmp_path):
    RecPFN().fit(None, CATALOGUE).save(tmp_path)
    with client_of(tmp_path, allow_origins=[ORIGIN]) as client:
        assert set(Browser(client).as_guest().items("similar", item_id="i2")[:2]) == {"i0", "i1"}


@pytest.fixture(scope="module")
def young_files():
    """600 series of two titles each. In 300 events, 30 items sell well and 150 others once."""
    rng = np.random.default_rng(0)
    series = ["".join(rng.choice(list("aeiklmnrst"), 12)) for _ in range(600)]
    catalogue = pl.DataFrame({"item_id": range(1200), "title": [f"{name} {n}" for name in series for n in (1, 2)]})
    sold = np.r_[np.repeat(np.arange(30), 5), np.arange(30, 180)] * 2
    log = pl.DataFrame({"user_id": np.arange(300) // 10, "item_id": rng.permutation(sold)})
    return log, catalogue


@pytest.fixture(scope="module")
def young_shop(young_files):
    return RecPFN().fit(*young_files)


def test_with_text_hidden_a_young_log_does_not_lean_on_titles(young_files, young_shop):
    ablated = RecPFN(model_options={"without": ["text"]}).fit(*young_files)
    sequel_scores = [model.recommend_next([400], allow=[401])["score"].item() for model in (ablated, young_shop)]
    assert sequel_scores[0] < sequel_scores[1] / 2


def test_a_young_log_offers_a_sequel_that_has_no_events_and_the_best_sellers(young_shop):
    lists = young_shop.recommend_next({item: [item] for item in range(400, 600, 2)})
    assert lists.filter(rank=1).select((pl.col("item_id") == pl.col("query_id") + 1).mean()).item() > 0.95
    assert lists.select(((pl.col("item_id") < 60) & (pl.col("item_id") % 2 == 0)).mean()).item() > 0.3


def test_a_filter_changes_no_score_of_a_young_log(young_shop):
    whole = young_shop.recommend([0], k=20)
    narrowed = young_shop.recommend([0], k=5, allow=whole["item_id"][-5:].to_list())
    assert narrowed["score"].to_list() == pytest.approx(whole["score"][-5:].to_list())


def test_the_network_answers_alone_once_few_items_have_a_single_event(young_shop):
    unseen_share = 151 / 301
    weight = 0.95 * ((unseen_share - 0.1) / 0.9) ** 0.5 * (1 - 300 / 50_000)
    assert fit_simple_model(young_shop.snapshot.scorer.tables).weight == pytest.approx(weight)
    assert fit_simple_model(RecPFN().fit(ring(n_items=10), CATALOGUE).snapshot.scorer.tables) is None
