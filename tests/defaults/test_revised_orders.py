"""A later export has the last word on an order, and an earlier one cannot undo that."""

from dataclasses import replace

import polars as pl
import pytest
from samples import START

from recpfn import RecPFN, read_items
from recpfn.dataset import revisions
from recpfn.ingest.events import read_events
from recpfn.ingest.schema import EVENT_KEY

COLUMNS = ["user_id", "order_id", "item_id", "quantity", "timestamp", "status"]
OTHERS = [(f"u{n}", f"o{n}", item, 1, START + n, "paid") for n in range(9) for item in ("tea", "cup")]


def export(user="ann", quantity=24, status="paid", more=()):
    order = [(user, "A", item, quantity, START + 100, status) for item in ("pot", "jug")]
    return pl.DataFrame([*OTHERS, *order, *more], COLUMNS, orient="row")


def lines(recommender):
    data = recommender.snapshot.data
    return sorted((user, item) for user in data.users.text for item in recommender.history(user))


@pytest.mark.parametrize("earlier", [None, "typo"])
def test_an_order_that_changes_its_customer_counts_once_and_leaves_with_them(earlier):
    recommender = RecPFN("popular").fit(export(earlier)).update(export("ann"))
    assert lines(recommender) == lines(RecPFN("popular").fit(export("ann")))
    assert lines(recommender.update(export(None))) == lines(RecPFN("popular").fit(export("ann")))
    assert not {"pot", "jug"} & {item for _, item in lines(recommender.remove_users(["ann"]))}


def test_orders_that_each_customer_counts_from_one_stay_apart():
    log = export().with_columns(order_id=pl.lit("1"), timestamp=START)
    recommender = RecPFN("popular").fit(log).update(log.head(2).with_columns(user_id=pl.lit("new")))
    assert len(lines(recommender)) == log.height + 2


@pytest.mark.parametrize("first", ["paid", "refunded"])
def test_a_cancelled_order_leaves_no_trace_and_only_a_later_export_revives_it(first, tmp_path):
    RecPFN("popular").fit(export(status=first)).update(export(status="refunded")).save(tmp_path)
    recommender = RecPFN.load(tmp_path).update(export())
    assert lines(recommender) == lines(RecPFN("popular").fit(export(status="refunded")))
    assert not any("Negative" in decision for decision in recommender.decisions)
    later = export(more=[("u1", "B", "tea", 1, START + 5000, "paid")])
    assert sorted(recommender.update(later).history("ann")) == ["jug", "pot"]


def test_a_cancelled_line_that_names_a_product_is_not_revived_either():
    items = pl.DataFrame({"item_id": ["pot-S", "pot-L", "tea", "cup"], "product_id": ["pot", "pot", "tea", "cup"]})
    recommender = RecPFN("popular").fit(
        export(status="refunded"), read_items(items, item="item_id", product="product_id")
    )
    assert "ann" not in recommender.update(export()).users


def test_an_edited_quantity_replaces_the_held_one():
    returned = [("ann", "C", "pot", -30, START + 200, "paid")]
    recommender = RecPFN("popular").fit(export()).update(export(quantity=100, more=returned))
    assert set(recommender.recommend(["ann"], only_seen=True)["item_id"]) == {"pot", "jug"}


def test_a_refund_that_is_posted_and_then_exported_as_a_credit_note_counts_once():
    posted = read_events(pl.DataFrame([("ann", "A", "pot", -12, START + 150, "paid")], COLUMNS, orient="row"))
    posted = replace(posted, frame=posted.frame.with_columns(pl.lit(7, pl.Int32).alias(EVENT_KEY)))
    credit_note = [("ann", "C8", "pot", -12, START + 200, "paid")]
    recommender = RecPFN("popular").fit(export()).update(posted).update(export(more=credit_note))
    assert set(recommender.recommend(["ann"], only_seen=True)["item_id"]) == {"pot", "jug"}


def test_only_an_order_that_its_customer_does_not_hold_is_searched_for_in_the_whole_log(monkeypatch):
    def note(data, orders):
        searched.append(orders.to_list())
        return search(data, orders)

    searched, search = [], revisions._settled_holders
    monkeypatch.setattr(revisions, "_settled_holders", note)
    more = [("u1", "B", "tea", 1, START + 5000, "paid"), ("u2", "C", "tea", 1, START + 50, "refunded")]
    recommender = RecPFN("popular").fit(export(more=more[1:])).update(export(more=more))
    recommender.update(export("bob", more=more))
    assert searched == [[], ["A"]] and "ann" not in recommender.users
