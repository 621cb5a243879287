"""Columns of the catalogue and of users, new items, and scores, on made-up shops whose right answers are known."""

import numpy as np
import polars as pl
import pytest
from samples import START, catalogue, lists, log_of, ring

from recpfn import DataError, RecPFN
from recpfn.signals.factors import table as sketches

N = 1200
KINDS = np.random.default_rng(1).permutation(N) % 60
COLUMNS = {
    "brand": [f"Brand {kind}" for kind in KINDS],
    "tags": [[f"t{kind}", f"u{n % 7}"] for n, kind in enumerate(KINDS)],
    "listed": [f"Home | sale {n % 3} | {kind} and more" for n, kind in enumerate(KINDS)],
    "price": [f"{3 * 1.1**kind + n / 10_000:.4f}" for n, kind in enumerate(KINDS)],
}
IDLE = {
    "weight": np.random.default_rng(2).integers(50, size=N),
    "on_sale": np.random.default_rng(3).choice(["yes", "no"], N),
    "url": [f"https://shop.example/p/{n}" for n in range(N)],
}
ITEMS = pl.DataFrame({"item_id": [f"i{n}" for n in range(N)]})


def loyal():
    """Users keep to one kind. The log is sparse, and the items from 1,100 on have no events."""
    rng = np.random.default_rng(0)
    return log_of(
        {
            user: [f"i{n}" for n in rng.choice(np.flatnonzero(KINDS[:1100] == user % 60), 3, False)]
            for user in range(700)
        }
    )


@pytest.mark.filterwarnings("ignore:.*no title column")
@pytest.mark.parametrize("column", COLUMNS)
def test_a_column_that_matters_finds_new_items_with_no_floor_under_them(column):
    items = pl.concat([ITEMS, pl.DataFrame({column: COLUMNS[column]} | IDLE)], how="horizontal")
    recommender, asked = RecPFN().fit(loyal(), items), {n: [f"i{n}"] for n in range(1100, N)}
    assert not recommender.snapshot.scorer.next_event.cold_items.has_floor
    found = (
        recommender.recommend_next(asked, k=5).select("query_id", pl.col("item_id").str.slice(1).cast(int)).to_numpy()
    )
    assert (abs(KINDS[found[:, 0]] - KINDS[found[:, 1]]) <= (column == "price")).mean() > 0.9
    shelf = recommender.recommend_next({n: [f"i{n}"] for n in range(200)}, k=1, allow=ITEMS["item_id"][1100:])
    found = shelf.select("query_id", pl.col("item_id").str.slice(1).cast(int)).to_numpy()
    found = found[np.isin(KINDS[found[:, 0]], KINDS[1100:])]
    assert (abs(KINDS[found[:, 0]] - KINDS[found[:, 1]]) <= (column == "price")).mean() > 0.9


@pytest.mark.filterwarnings("ignore:.*no title column")
def test_columns_that_say_nothing_change_no_score_and_new_stock_rebuilds_nothing(monkeypatch):
    idle = pl.concat([ITEMS, pl.DataFrame(IDLE)], how="horizontal")
    events = loyal().with_columns(channel=pl.col("user_id").hash(1) % 4, page=pl.int_range(pl.len()))
    users = pl.DataFrame({"user_id": range(700), "lucky_number": np.random.default_rng(4).integers(9, size=700)})
    recommender = RecPFN().fit(events, idle, users=users)
    expected = RecPFN().fit(loyal(), ITEMS).recommend(range(30))
    assert recommender.recommend(range(30)).equals(expected)
    monkeypatch.setattr(sketches, "right_factors", lambda _: pytest.fail("tables were built"))
    assert recommender.update(items=idle.with_columns(stock=7, weight=0)).recommend(range(30)).equals(expected)


def regions():
    """After the map, which everyone takes, the north takes skis and the south a parasol."""
    rng, rows = np.random.default_rng(0), []
    for user in range(800):
        region, moment = ("north", "south")[user % 2], START + int(rng.integers(30 * 86_400))
        own = [("sledge", "skis"), ("sandals", "parasol")][user % 2]
        items = [
            own[0] if rng.random() < 0.3 else f"i{rng.integers(40)}",
            "map",
            own[1] if rng.random() < 0.6 else f"i{rng.integers(40)}",
        ]
        rows += [(f"u{user}", item, moment + 60 * n, region) for n, item in enumerate(items)]
    return pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "Region"], orient="row")


@pytest.mark.parametrize("given", ["in the log", "as a table"])
def test_a_users_columns_and_context_steer_lists_above_all_with_no_history(given, tmp_path):
    events, known = (
        regions(),
        pl.DataFrame({"user_id": ["ann", "bob"], "item_id": "map", "timestamp": START, "Region": ["north", "south"]}),
    )
    if given == "in the log":
        RecPFN().fit(events).update(known).save(tmp_path)
    else:
        users = pl.concat([events, known], how="vertical_relaxed").select("user_id", "Region").unique()
        RecPFN().fit(events.drop("Region"), users=users).update(known.drop("Region")).save(tmp_path)
    recommender, expected = RecPFN.load(tmp_path), {"ann": ["skis"], "bob": ["parasol"]}
    assert lists(recommender.recommend(["ann", "bob"], k=1)) == expected
    context = {"ann": {"region": "North"}, "bob": {"region": "south"}}
    assert lists(recommender.recommend_next({"ann": ["map"], "bob": ["map"]}, k=1, context=context)) == expected
    assert lists(recommender.recommend_next(known.rename({"user_id": "query_id"}), k=1)) == expected
    for region, own in (("north", {"skis", "sledge"}), ("south", {"parasol", "sandals"})):
        found = recommender.recommend(["stranger"], k=3, context={"region": region}, on_unknown="ignore")
        assert set(found["item_id"]) == {"map", *own} and found["source"].to_list() == ["fallback"] * 3
    with pytest.raises(DataError, match=r"'regoin'.*'region'"):
        recommender.recommend(["ann"], context={"regoin": "north"})


def test_no_filter_changes_a_score():
    recommender, history = RecPFN().fit(ring(n_items=400, users=900), catalogue(400)), ["i1", "i2"]
    whole = dict(recommender.recommend_next(history, k=160).select("item_id", "score").iter_rows())
    rare = [f"i{n}" for n in range(400) if f"i{n}" not in whole and n > 2][:3]
    alone = recommender.recommend_next(history, allow=rare[:1])
    whole[rare[0]] = alone["score"].item()
    assert alone["source"].item() == "model" and alone["score"].item() < 0.01
    for rule in (
        {"allow": ["i4", *rare]},
        {"deny": ["i3"]},
        {"deny": {0: ["i3"]}},
        {"where": {"shelf": "s4"}},
        {"allow": {0: ["i5"]}},
    ):
        found = recommender.recommend_next(history, **rule).filter(pl.col("item_id").is_in(list(whole)))
        assert found.height and found["score"].to_list() == pytest.approx(
            [whole[item] for item in found["item_id"]], rel=1e-4
        )


def test_a_score_is_the_probability_of_being_next_also_where_most_answers_are_no_candidates():
    recommender = RecPFN().fit(ring(n_items=2000, users=6000, noise=0.7))
    found = recommender.recommend_next({n: [f"i{n}", f"i{n + 1}"] for n in range(300)}, k=160)
    right = found.filter(pl.col("item_id") == pl.format("i{}", pl.col("query_id") + 2))
    assert right["score"].sum() / 300 == pytest.approx(0.3, abs=0.06)
