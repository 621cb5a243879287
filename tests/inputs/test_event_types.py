"""Event types and dislikes, on made-up shops whose right answers are known."""

import numpy as np
import polars as pl
import pytest
from samples import MODELS, START, lists, log_of, ring, vectors

from recpfn import DataError, DataWarning, RecPFN, read_events
from recpfn.dataset.summary import summarise

COLUMNS = ["user_id", "item_id", "timestamp", "event_type"]


def funnel(telling, idle):
    """Each user looks at five items, does both things to one each, and buys the one that `telling` was done to."""
    rng, rows = np.random.default_rng(0), []
    for user in range(700):
        items, moment = [f"i{n}" for n in rng.choice(60, 5, replace=False)], START + int(rng.integers(30 * 86_400))
        kinds = rng.permutation([telling, idle, "view", "view", "view"]).tolist()
        steps = [*zip(items, kinds, strict=True), (items[kinds.index(telling)], "Kauf")]
        rows += [(f"u{user}", item, moment + 60 * n, kind) for n, (item, kind) in enumerate(steps)]
    return pl.DataFrame(rows, COLUMNS, orient="row")


def history(*steps):
    rows = [("q", item, START + 31 * 86_400 + 60 * n, kind) for n, (item, kind) in enumerate(steps)]
    return pl.DataFrame(rows, COLUMNS, orient="row").rename({"user_id": "query_id"})


ASKED = history(("i1", "x"), ("i2", "y"), ("i3", "view"), ("i4", "view"), ("i5", "view"))


@pytest.mark.parametrize("calibrate", [True, False])
@pytest.mark.parametrize(("telling", "idle", "bought"), [("x", "y", "i1"), ("y", "x", "i2")])
def test_the_log_shows_what_each_type_says_about_the_target(telling, idle, bought, calibrate):
    recommender = RecPFN(calibrate=calibrate).fit(funnel(telling, idle))
    found = recommender.recommend_next(ASKED, target="kauf", exclude_seen="Kauf")
    assert found["item_id"][0] == bought and found["score"][0] > 0.6


def test_types_that_come_in_an_update_count_and_survive_a_save(tmp_path):
    RecPFN().fit(funnel("x", "y")).update(ASKED.rename({"query_id": "user_id"})).save(tmp_path)
    assert lists(RecPFN.load(tmp_path).recommend(["q"], k=1, target="kauf", exclude_seen=False)) == {"q": ["i1"]}


@pytest.mark.parametrize("model", ["evidence", "repeat"])
def test_exclude_seen_takes_types_and_spares_events_that_have_none(model):
    recommender = RecPFN(model).fit(funnel("x", "y"))
    asked = history(("i1", "view"), ("i2", "view"), ("i2", "kauf"), ("i3", "x"), ("i4", None))
    offered = set(recommender.recommend_next(asked, k=60, exclude_seen=["kauf", "x"])["item_id"])
    assert {"i1", "i4"} <= offered and len(offered) == 58
    assert "i2" in recommender.recommend_next(["i2"], k=60, exclude_seen="kauf")["item_id"]


def test_bad_values_are_named_with_what_would_do():
    events = funnel("x", "y")
    with pytest.raises(DataError, match=r"'purchase'.*'kauf', 'view', 'x', 'y'"):
        RecPFN("popular").fit(events).recommend(target="purchase")
    with pytest.raises(DataError, match="column of types"):
        RecPFN("popular").fit(ring()).recommend(exclude_seen="purchase")
    with pytest.raises(DataError, match="'auto' or 'step' or 'visit', not 'soon'"):
        RecPFN("popular").fit(ring()).recommend(horizon="soon")
    with pytest.raises(DataError, match=r"kauf.*1e\+38.*1,000,000"):
        read_events(events, event_weights={"kauf": 1e38})


def test_a_model_that_cannot_aim_at_a_target_says_so():
    with pytest.warns(DataWarning, match=r"target.*refresh\(model="):
        assert RecPFN("markov").fit(funnel("x", "y")).recommend(["u0"], target="kauf").height == 10


def test_events_that_differ_in_type_or_order_are_no_duplicates():
    twins = log_of({"ann": "aaa"}).with_columns(timestamp=START, note=pl.Series(["x", "y", "z"]))
    columns = (
        pl.Series("event_type", ["view", "buy", "buy"]),
        pl.Series("order_id", [1, 1, 2]),
        pl.Series("colour", [1, 2, 3]),
    )
    assert [len(read_events(twins.with_columns(column), drop_duplicates=True)) for column in columns] == [2, 2, 1]


def test_an_ambiguous_or_unreadable_role_leaves_the_log_readable():
    events = log_of({"ann": "ab"}).with_columns(event=pl.lit("x"), action=pl.lit("y"), price=pl.lit("on request"))
    with pytest.warns(DataWarning, match="--event"):
        assert read_events(events).report.unused_columns == ["event", "action", "price"]


def rated():
    """After the kettle, three in four take the leaky pot and not the sound one. But they give it one star."""
    rng, rows = np.random.default_rng(0), []
    for user in range(1200):
        shelf, moment, is_leaky = user % 20, START + int(rng.integers(30 * 86_400)), rng.random() < 0.75
        pot, stars = (f"leaky{shelf}", 1 if rng.random() < 0.9 else 5) if is_leaky else (f"sound{shelf}", 5)
        rows += [
            (user, f"other{rng.integers(30)}", moment, 4),
            (user, f"kettle{shelf}", moment + 60, 5),
            (user, pot, moment + 120, stars),
        ]
    return pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "rating"], orient="row")


@pytest.mark.parametrize("form", ["rating", "type", "quantity"])
def test_dislikes_count_against_an_item(form):
    events, is_low = rated(), pl.col("rating") < 4
    log = {
        "rating": lambda: read_events(events, liked_from=4),
        "type": lambda: read_events(
            events.with_columns(action=pl.when(is_low).then(pl.lit("Return"))), dislikes="return"
        ),
        "quantity": lambda: read_events(events.with_columns(qty=1 - 2 * is_low), returns=True),
    }[form]()
    asked = {shelf: [f"kettle{shelf}"] for shelf in range(20)}
    assert RecPFN().fit(log).recommend_next(asked, k=1)["item_id"].str.starts_with("sound").all()


def test_every_rating_counts_for_an_item_only_if_that_is_asked_for():
    asked = {shelf: [f"kettle{shelf}"] for shelf in range(20)}
    by_default, all_liked = (
        RecPFN().fit(read_events(rated(), **options)).recommend_next(asked, k=1)["item_id"].str.starts_with("leaky")
        for options in ({}, {"liked_from": 1})
    )
    assert not by_default.any() and all_liked.sum() >= 15


@pytest.mark.parametrize("model", MODELS)
def test_a_disliked_item_is_never_offered_to_that_user_again(model):
    events = ring().with_columns(rating=5)
    recommender = RecPFN(model).fit(read_events(events, liked_from=3), embeddings=vectors())
    recommender.update(events.head(1).with_columns(rating=1))
    user, item = events.row(0)[:2]
    assert set(recommender.recommend([user], k=40, exclude_seen=False)["item_id"]) == {f"i{n}" for n in range(40)} - {
        item
    }


def test_inspect_says_what_ratings_and_returns_were_taken_to_mean():
    said = str(summarise(read_events(rated().with_columns(quantity=pl.col("rating") - 2))))
    assert "--liked-from" in said and "--no-returns" in said
