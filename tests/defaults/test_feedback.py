"""Which events count as purchases and as likes when no option is given."""

import polars as pl
import pytest
from samples import START, ring

from recpfn import RecPFN, read_events
from recpfn.ingest.ratings import find_scale

pytestmark = pytest.mark.filterwarnings("ignore::recpfn.DataWarning")
LATER = START + 40 * 86_400


def of_ann(**columns):
    count = len(next(iter(columns.values())))
    times = [LATER + 86_400 * n for n in range(count)]
    return pl.DataFrame({"user_id": "ann", "item_id": "new", "timestamp": times} | columns)


def standing(recommender):
    """Return whether ann is reminded of the item, whether it may be offered to her, and its count."""
    return (
        "new" in recommender.recommend(["ann"], only_seen=True)["item_id"],
        "new" in recommender.recommend(["ann"], exclude_seen=False, k=50)["item_id"],
        recommender.trending(50).filter(item_id="new")["score"].sum(),
    )


@pytest.mark.parametrize("in_updates", [False, True], ids=["one fit", "updates"])
@pytest.mark.parametrize(
    ("columns", "count"),
    [
        ({"quantity": [1, -1]}, 0),
        ({"quantity": [50, -1]}, 1),
        ({"quantity": [1, 1, 1, -1]}, 2),
        ({"quantity": [2, 2, -3]}, 1),
        ({"quantity": [1, -1, 1]}, 1),
        ({"quantity": [-1]}, 0),
        ({"event_type": ["purchase", "Refund"], "quantity": [3, None]}, 0),
        ({"event_type": ["purchase", "purchase", "order_cancelled"]}, 1),
        ({"rating": [1, 5]}, 1),
        ({"rating": [5, 1]}, 0),
        ({"rating": [1, 5, 2]}, 0),
        ({"rating": [3]}, 3**-0.5),
        ({"rating": [5, 3]}, 2 * 3**-0.5),
        ({"rating": [3, 5]}, 2),
    ],
    ids=str,
)
def test_a_return_cancels_a_purchase_and_a_later_rating_replaces_an_earlier_one(columns, count, in_updates):
    others = ring().with_columns(rating=4 + pl.int_range(pl.len()) % 2) if "rating" in columns else ring()
    events = of_ann(**columns)
    if in_updates:
        recommender = RecPFN("popular").fit(others)
        for event in events.iter_slices(1):
            recommender.update(event)
    else:
        recommender = RecPFN("popular").fit(pl.concat([others, events], how="diagonal_relaxed"))
    assert standing(recommender) == (count > 0, count > 0, pytest.approx(count))


def test_the_default_model_takes_a_return_in_without_a_new_build():
    recommender = RecPFN().fit(pl.concat([ring(), of_ann(quantity=[1, 1])], how="diagonal"))
    returned = of_ann(quantity=[-1]).with_columns(pl.col("timestamp") + 10 * 86_400)
    assert standing(recommender.update(returned)) == (True, True, pytest.approx(1, abs=0.01))
    assert recommender.snapshot.data.events.n_recent == 1
    assert standing(recommender.update(returned.with_columns(pl.col("timestamp") + 1)))[:2] == (False, False)


def test_a_regular_whose_id_is_unlike_the_others_is_no_placeholder_for_guests():
    regular = of_ann(item_id=["i1", "i2"] * 50)
    assert len(read_events(pl.concat([ring(), regular], how="diagonal")).sequences()["ann"]) == 100


def test_a_refund_cancels_the_purchase_and_not_a_view_after_it():
    events = of_ann(event_type=["purchase", "view", "refund"])
    assert standing(RecPFN("popular").fit(pl.concat([ring(), events], how="diagonal")))[:2] == (False, False)
    assert "disliked" not in read_events(events, returns=False).frame.columns


@pytest.mark.parametrize(
    ("ratings", "scale"),
    [
        ([4, 5] * 20, (3, None, 5)),
        ([0.5, 3, 4, 4.5, 5] * 8, (3, None, 5)),
        ([2, 7, 8, 9] * 10, (5.5, None, 10)),
        ([0] + [7, 8, 10] * 10, (5, None, 10)),
        ([0, 0, 3, 4, 5] * 8, (3, 0, 5)),
        ([-1, 6, 8, 10] * 10, (5.5, -1, 10)),
        ([0, 1, 1] * 10, (0.5, None, 1)),
        ([-1, 1, 1] * 10, (0, None, 1)),
        ([10, 60, 95] * 10, (50.5, None, 100)),
        ([1], (3, None, 5)),
        ([1, 1, 1, 2, 3, 17] * 10, None),
        ([1, 5, 4000], None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_scale_of_ratings(ratings, scale):
    assert find_scale(pl.Series(ratings, dtype=float, strict=False), pl.int_range(len(ratings), eager=True)) == scale


def test_an_items_average_rating_is_no_opinion():
    items = pl.int_range(60, eager=True) % 6
    assert find_scale(1.3 + 0.7 * items, items) is None


def test_ratings_that_come_after_the_fit_get_their_scale():
    later = ring(seed=1).with_columns(pl.col("timestamp") + 40 * 86_400, rating=8)
    recommender = RecPFN("popular").fit(ring()).update(pl.concat([later, of_ann(rating=[4])], how="vertical_relaxed"))
    assert standing(recommender) == (False, False, 0)


@pytest.mark.parametrize(
    ("column", "paid", "unpaid"),
    [
        ("Financial Status", "partially_refunded", "voided"),
        ("Order Status", "wc-completed", "wc-failed"),
        ("status", "complete", "Canceled"),
        ("Cancelled at", None, "2024-03-01 10:00:00"),
    ],
)
def test_a_cancelled_order_is_no_purchase_also_on_its_later_lines(column, paid, unpaid):
    orders = pl.DataFrame(
        {"user_id": "ann", "item_id": list("abcd"), "order_id": [1, 1, 2, 2], column: [paid, None, unpaid, None]}
    )
    assert read_events(orders, time=[]).sequences() == {"ann": ["a", "b"]}
    assert read_events(orders, time=[], status="").sequences() == {"ann": list("abcd")}


def test_an_order_that_a_later_export_cancels_stops_counting_and_leaves_no_dislike():
    order = of_ann(order_id=["7"], status=["pending"])
    log = pl.concat([ring(), order], how="diagonal")
    recommender = RecPFN("popular").fit(log, log.select("item_id").unique())
    assert standing(recommender) == (True, True, 1)
    for _ in range(2):
        recommender.update(order.with_columns(status=pl.lit("cancelled")))
        assert standing(recommender) == (False, True, 0)


def test_a_guests_order_is_evidence_but_no_user():
    orders = pl.DataFrame(
        {"user_id": [1, 1, None, None, None, None], "item_id": list("abcdcd"), "order_id": [1, 1, 2, 2, 3, 3]}
    )
    recommender = RecPFN("markov").fit(orders)
    assert recommender.recommend_to_items(["c"], k=1).row(0)[1::3] == ("d", "model")
    assert recommender.users.to_list() == recommender.recommend(k=1)["user_id"].to_list() == [1]
    assert len(read_events(orders, guests=False)) == 2
