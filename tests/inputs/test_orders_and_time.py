"""Orders, horizons and what sells now, on made-up shops whose right answers are known."""

import time

import numpy as np
import polars as pl
import pytest
from samples import START, lists, ring

from recpfn import DataWarning, RecPFN

DAY = 86_400


def orders():
    """An order is three of one kit's four parts. The customer's next order is from the next kit."""
    rng, rows = np.random.default_rng(0), []
    for user in range(500):
        kit, moment = rng.integers(15), START + int(rng.integers(90 * DAY))
        for number in range(4):
            parts = sorted(rng.choice(4, 3, replace=False))
            rows += [
                (user, f"k{(kit + number) % 15}-{part}", moment + 9 * DAY * number, f"{user}-{number}")
                for part in parts
            ]
    return pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "order_id"], orient="row")


@pytest.mark.parametrize("clock", [True, False])
def test_the_order_of_an_orders_lines_does_not_matter(clock):
    events = orders() if clock else orders().drop("timestamp")
    backwards = events.with_columns(pl.col("item_id").reverse().over("order_id"))
    first, second = (RecPFN().fit(own) for own in (events, backwards))
    assert first.recommend(range(40)).equals(second.recommend(range(40)))
    found = first.recommend_to_items([f"k{kit}-3" for kit in range(15)], k=3)
    assert found.equals(second.recommend_to_items([f"k{kit}-3" for kit in range(15)], k=3))
    assert (found["item_id"].str.head(-1) == found["target_item_id"].str.head(-1)).all()  # though part 3 is listed last
    assert second.history(0)[:3] == backwards["item_id"][:3].to_list()


def test_a_finished_order_ends_the_session_and_an_open_cart_does_not():
    recommender = RecPFN().fit(orders())
    for user in range(10):
        kit = int(recommender.history(user)[-1][1:-2])
        assert recommender.recommend([user], k=3)["item_id"].str.starts_with(f"k{(kit + 1) % 15}-").all()
        assert recommender.recommend([user], k=1, horizon="step")["item_id"].str.starts_with(f"k{kit}-").all()
    cart = pl.DataFrame({"query_id": 1, "item_id": ["k2-0", "k2-1"], "order_id": "open"})
    assert set(recommender.recommend_next(cart, k=2)["item_id"]) == {"k2-2", "k2-3"}


def test_auto_is_the_step_while_the_session_is_open_and_then_the_visit():
    """Within a visit, the next item follows. The next visit opens ten further on."""
    rng, rows = np.random.default_rng(0), []
    for user in range(900):
        item, moment = rng.integers(60), START + int(rng.integers(60 * DAY))
        for _ in range(rng.integers(6, 12)):
            opens = rng.random() < 0.5
            item, moment = (item + (10 if opens else 1)) % 60, moment + (DAY if opens else 60)
            rows.append((user, f"i{item}", moment))
    events = pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row")
    end = events["timestamp"].max()
    late = [(user, f"i{n}", end - ago + 60 * n) for user, ago in ((901, 200), (902, DAY)) for n in range(3)]
    recommender = RecPFN().fit(pl.concat([events, pl.DataFrame(late, events.columns, orient="row")]))
    assert recommender.recommend([901]).equals(recommender.recommend([901], horizon="step", at=float(end)))
    assert recommender.recommend([902]).equals(recommender.recommend([902], horizon="visit"))
    assert (
        lists(recommender.recommend([902], k=1))
        == lists(recommender.recommend([901], k=1, at=float(end + DAY)).with_columns(user_id=902))
        == {902: ["i12"]}
    )
    step, visit = (
        recommender.recommend([902], k=60, horizon=h).filter(item_id="i3")["score"][0] for h in ("step", "visit")
    )
    assert step > 3 * visit


def news():
    """Six stories come out every three hours, for four days. The early ones had the most readers."""
    rng, rows = np.random.default_rng(0), []
    for wave in range(32):
        for _ in range(1200 if wave < 4 else 480):
            user, moment = rng.integers(10_000), START + wave * 10_800 + int(rng.integers(10_000))
            stories = rng.choice(6, rng.integers(1, 4), replace=False)
            rows += [(user, f"w{wave}-{story}", moment + 90 * n) for n, story in enumerate(stories)]
    return pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row")


def test_where_items_live_for_hours_cold_users_and_old_readers_get_the_latest():
    events = news()
    recommender, old = RecPFN().fit(events), events.filter(pl.col("timestamp").max().over("user_id") < START + 2 * DAY)
    old = old.filter(pl.col("user_id").is_in(old["user_id"].head(100).implode())).rename({"user_id": "query_id"})
    cold = recommender.recommend(["stranger"], k=6, on_unknown="ignore")
    for found in (cold, recommender.recommend(old["query_id"], k=6), recommender.recommend_next(old, k=6)):
        is_latest = found["item_id"].str.starts_with("w31-")
        assert is_latest.mean() > 0.9
        assert is_latest.filter(found["rank"] == 1).all()
    assert RecPFN("popular").fit(events).recommend(["stranger"], k=1, on_unknown="ignore")["item_id"][0][:3] in (
        "w0-",
        "w1-",
        "w2-",
        "w3-",
    )


def test_what_is_due_again_comes_before_what_was_just_bought():
    """Each of a household's four staples is bought every fourth week, in turn."""
    rng, rows = np.random.default_rng(0), []
    for user in range(400):
        staples, moment = rng.choice(200, 4, replace=False), START + int(rng.integers(7 * DAY))
        rows += [(user, f"i{staples[week % 4]}", moment + 7 * DAY * week, f"{user}-{week}") for week in range(14)]
    recommender = RecPFN().fit(pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "order_id"], orient="row"))
    found = lists(recommender.recommend(range(50), k=1, exclude_seen=False, at=float(START + 14.5 * 7 * DAY)))
    assert np.mean([found[user] == [recommender.history(user)[-4]] for user in range(50)]) > 0.9


@pytest.mark.parametrize("in_fit", [True, False])
def test_an_event_dated_far_ahead_does_not_stay_its_users_latest(in_fit):
    ahead, today = (
        pl.DataFrame({"user_id": "u0", "item_id": item, "timestamp": [t]})
        for item, t in (("i20", 4_070_908_800), ("i30", int(time.time()) + 600))
    )
    with pytest.warns(DataWarning, match="2099"):
        recommender = (
            RecPFN("markov").fit(pl.concat([ring(), ahead])) if in_fit else RecPFN("markov").fit(ring()).update(ahead)
        )
    assert recommender.update(today).history("u0")[-2:] == ["i20", "i30"]
