"""What a list holds when no option is given."""

import numpy as np
import polars as pl
import pytest
from samples import START, ring
from served import client_of

from recpfn import Placements, RecPFN, evaluate, read_events, read_items

pytestmark = pytest.mark.filterwarnings("ignore::recpfn.DataWarning")
IDS = [f"i{n}" for n in range(40)]
DAY = 86_400


def films():
    return ring().unique(["user_id", "item_id"], keep="first", maintain_order=True)


def regulars():
    """Each user buys their own two items every week, and one other."""
    rng = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"i{item}", START + 7 * DAY * week + 600 * user, f"{user}-{week}")
        for user in range(60)
        for week in range(6)
        for item in {user % 40, (user + 7) % 40, int(rng.integers(40))}
    ]
    return pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "order_id"], orient="row")


def funnel(view="view", cart="add_to_cart", buy="purchase"):
    """Each user views four items, and buys the third."""
    rng, rows = np.random.default_rng(0), []
    for user in range(80):
        items = [f"i{n}" for n in rng.permutation(40)[:4]]
        steps = [*((item, view) for item in items), (items[2], cart), (items[1], cart), (items[2], buy)]
        rows += [(f"u{user}", item, START + 3600 * user + 60 * n, kind) for n, (item, kind) in enumerate(steps)]
    return pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "event_type"], orient="row")


def withheld(recommender, user="u1", **options):
    return set(IDS) - set(recommender.recommend([user], k=100, **options)["item_id"])


def test_regulars_get_their_usual_items_from_every_way_of_asking(tmp_path, command):
    recommender = RecPFN().fit(regulars())
    assert set(recommender.recommend(["u1"], k=2)["item_id"]) == {"i1", "i8"}
    site = Placements.of_text('[slots.home]\nquestion = "for_you"\nk = 2', "the test")
    assert set(recommender.place(site, "home", user="u1")["item_id"]) == {"i1", "i8"}
    assert {"u1", "u41"} <= set(recommender.recommend_users(["i1"], k=4)["user_id"])
    recommender.save("shop")
    assert ",i1," in command("recommend", "shop", "--for-user", "u1", "-k", 2)[1]
    assert ",i1," not in command("recommend", "shop", "--for-user", "u1", "--exclude-seen", "all")[1]
    assert evaluate(regulars(), models=["repeat", "popular"]).counts["masked_targets"] == 0


@pytest.mark.parametrize(
    "log",
    [
        films(),
        pl.concat([films(), films()]),
        pl.concat([films(), films().with_columns(pl.col("timestamp") + 5)]),
        pl.concat([films(), films().with_columns(pl.col("timestamp") + 90 * DAY)]).with_columns(rating=5),
        pl.concat([films(), ring(n_items=2, users=1, length=3000).with_columns(user_id=pl.lit("robot"))]),
    ],
    ids=["plain", "doubled rows", "reloads", "rated again", "a robot"],
)
def test_films_are_not_offered_again(log):
    recommender = RecPFN("popular").fit(log)
    assert withheld(recommender) == set(recommender.history("u1"))
    assert not withheld(recommender, exclude_seen=False)


@pytest.mark.parametrize("names", [("view", "add_to_cart", "purchase"), ("1", "2", "3"), ("PV", "Warenkorb", "Kauf")])
def test_an_item_that_was_only_viewed_or_carted_is_not_withheld(names):
    recommender = RecPFN("popular").fit(read_events(funnel(*names), event="event_type"))
    assert withheld(recommender) == {recommender.history("u1")[-1]}


def test_a_view_is_taking_where_the_log_has_nothing_else():
    recommender = RecPFN("popular").fit(films().with_columns(event_type=pl.lit("view")))
    assert withheld(recommender) == set(recommender.history("u1"))


def test_order_lines_with_no_type_stay_purchases_once_typed_events_come():
    recommender = RecPFN("popular").fit(films().with_columns(order_id="user_id"))
    bought = set(recommender.history("u1"))
    assert withheld(recommender, exclude_seen="purchase") == bought
    recommender.update(funnel().with_columns(pl.col("timestamp") + 40 * DAY))
    bought.add(recommender.history("u1")[-1])
    assert withheld(recommender) == withheld(recommender, exclude_seen="purchase") == bought


def test_an_update_flips_no_decision_and_a_refresh_does_once_the_log_has_doubled(tmp_path):
    RecPFN("popular").fit(films()).save(tmp_path)
    recommender = RecPFN.load(tmp_path).update(regulars().with_columns(pl.col("timestamp") + 40 * DAY))
    assert withheld(recommender)
    assert not withheld(recommender.refresh())


@pytest.mark.parametrize(
    ("column", "on_sale", "off_sale"),
    [
        ("in_stock", "yes", "no"),
        ("availability", "preorder", "out of stock"),
        ("g:availability", "in_stock", "https://schema.org/OutOfStock"),
        ("Status", "active", "Archived"),
        ("Published", "TRUE", "FALSE"),
        ("Published", "1", "-1"),
        ("In stock?", "backorder", "0"),
        ("stock_status", "onbackorder", "outofstock"),
        ("Visibility in catalog", "search", "hidden"),
        ("product_online", "1", "2"),
        ("is_in_stock", "1.0", "0.0"),
        ("Variant Inventory Qty", "3", "-2"),
        ("sold_out", None, "true"),
        ("Lagerbestand", "4", "0"),
        ("Aktiv", "Y", "N"),
        ("Actif", "Oui", "Non"),
        ("Disponibilidad", "En stock", "Agotado"),
        ("Наличие", "В наличии", "Нет в наличии"),
        ("在庫数", "2", "0"),
        ("商品状态", "在售", "已下架"),
    ],
)
def test_what_cannot_be_bought_is_left_out_unless_a_filter_names_its_column(column, on_sale, off_sale):
    items = pl.DataFrame({"item_id": IDS, column: [on_sale if n % 4 else off_sale for n in range(40)]})
    recommender = RecPFN("popular").fit(films(), items)
    assert withheld(recommender, exclude_seen=False) == set(IDS[::4])
    assert set(recommender.trending(40, where={column: off_sale})["item_id"]) == set(IDS[::4])
    assert "i0" not in recommender.recommend(["u1"], pin={"i0": 1}, exclude_seen=False)["item_id"]
    assert not withheld(RecPFN("popular").fit(films(), read_items(items, available="")), exclude_seen=False)


@pytest.mark.parametrize(
    "columns",
    [
        {"Variant Inventory Qty": [0, 0, 0, 0]},
        {"Variant Inventory Qty": [0, 5, 5, 5], "Variant Inventory Policy": ["continue", "deny", "deny", "deny"]},
        {"Variant Inventory Qty": [0, 5, 5, 5], "Variant Inventory Tracker": [None, "shopify", "shopify", "shopify"]},
        {"Stock": [0, 5, 5, 5], "In stock?": ["backorder", "1", "1", "1"]},
        {"published": [1999, 2004, None, 2020], "status": ["used", "new", "new", None]},
    ],
    ids=str,
)
def test_what_can_be_bought_without_stock_is_offered(columns):
    items = pl.DataFrame({"item_id": IDS} | {name: values * 10 for name, values in columns.items()})
    assert not withheld(RecPFN("popular").fit(films(), items), exclude_seen=False)


def test_a_filter_on_the_stock_leaves_drafts_out_and_a_change_of_stock_counts_at_once():
    items = pl.DataFrame({"item_id": IDS, "in_stock": "no", "Status": ["draft"] + ["active"] * 39})
    recommender = RecPFN("popular").fit(films(), items)
    assert withheld(recommender, exclude_seen=False, where=pl.col("in_stock") == "no") == {"i0"}
    recommender.update(items=pl.DataFrame({"item_id": ["i0", "i1"], "in_stock": "yes"}))
    assert recommender.trending()["item_id"].to_list() == ["i1"]


def withheld_by(client):
    reply = client.post("/recommend", json={"user_id": "u1", "k": 100, "exclude_seen": False}).json()
    return set(IDS) - {item["item_id"] for item in reply["items"]}


@pytest.mark.parametrize(
    ("column", "value", "more"),
    [
        ("in_stock", "no", {"i1"}),
        ("available", "no", {"i1"}),
        ("sold_out", "yes", {"i1"}),
        ("manage_stock", "1", set()),
        ("Variant Inventory Tracker", "shopify", set()),
    ],
)
def test_a_column_that_one_item_gets_leaves_the_others_to_their_units(column, value, more):
    recommender = RecPFN("popular").fit(films(), pl.DataFrame({"item_id": IDS, "stock": [0, 5, 5, 5] * 10}))
    recommender.update(items=pl.DataFrame({"item_id": ["i1"], column: value}))
    assert withheld(recommender, exclude_seen=False) == {*IDS[::4], *more}


def test_only_a_tracker_that_is_stated_as_blank_sells_an_item_without_units(tmp_path):
    def post(item, columns):
        assert client.post("/items", json={"items": [{"item_id": item, "columns": columns}]}).is_success

    items = pl.DataFrame({"item_id": IDS[:-1], "Variant Inventory Qty": [0, 0, *[5] * 37]})
    RecPFN("popular").fit(films(), items).save(tmp_path)
    with client_of(tmp_path) as client:
        post("i0", {"Variant Inventory Tracker": None})
        post("i39", {"Variant Inventory Qty": 0})
        assert withheld_by(client) == {"i1", "i39"}
        client.post("/refresh")
        assert withheld_by(client) == {"i1", "i39"}


@pytest.mark.parametrize(
    ("at_first", "changes", "expected"),
    [
        ([1] + [0] * 39, {"i0": 0}, IDS),
        ([0] * 40, {"i0": 3}, []),
        ([0] * 40, dict.fromkeys(IDS[2:], 3), ["i0", "i1"]),
        (None, {"i0": 0}, ["i0"]),
        (None, dict.fromkeys(IDS, 0), []),
    ],
    ids=["the last unit goes", "one is counted", "counting begins", "the first cell", "zeros throughout"],
)
def test_the_units_of_one_item_do_not_decide_whether_the_others_count(at_first, changes, expected, tmp_path):
    items = pl.DataFrame({"item_id": IDS, "title": "Thing"} | ({"stock": at_first} if at_first else {}))
    recommender = RecPFN("popular").fit(films(), items)
    recommender.save(tmp_path)
    recommender.update(items=pl.DataFrame({"item_id": list(changes), "stock": list(changes.values())}))
    assert withheld(recommender, exclude_seen=False) == withheld(recommender.refresh(), exclude_seen=False)
    assert withheld(recommender, exclude_seen=False) == set(expected)
    with client_of(tmp_path) as client:
        posted = [{"item_id": item, "columns": {"stock": units}} for item, units in changes.items()]
        client.post("/items", json={"items": posted})
        assert withheld_by(client) == set(expected)


def test_a_posted_blank_hands_an_item_back_to_its_units(tmp_path):
    items = pl.DataFrame({"item_id": IDS, "stock": [0, 5, 5, 5] * 10, "in_stock": ["yes"] * 36 + [None] * 4})
    RecPFN("popular").fit(films(), items).save(tmp_path)
    with client_of(tmp_path) as client:
        assert withheld_by(client) == {"i36"}
        for blank in (None, ""):
            for value, expected in (("yes", {"i36"}), (blank, {"i0", "i36"})):
                client.post("/items", json={"items": [{"item_id": "i0", "columns": {"in_stock": value}}]})
                assert withheld_by(client) == expected
        client.post("/refresh")
        assert withheld_by(client) == {"i0", "i36"}


def test_ids_that_a_nearly_complete_catalogue_lacks_are_not_offered():
    def lacking(n_items, **options):
        items = read_items(pl.DataFrame({"item_id": IDS[:n_items], "title": "Thing"}), **options)
        return withheld(RecPFN("popular").fit(films(), items), exclude_seen=False)

    assert lacking(38) == {"i38", "i39"}
    assert not lacking(20) and not lacking(38, complete=False)


@pytest.mark.parametrize(
    ("title", "price", "is_alone", "is_fee"),
    [
        ("POSTAGE", 5, True, True),
        ("Next day carriage", 5, False, True),
        ("Versandkosten", 5, False, True),
        ("Spring offer", -5, False, True),
        ("Vintage postage stamp mug", 5, False, False),
        ("Delivery", 5, True, False),
        ("Shipping box, large", 5, False, False),
    ],
)
def test_a_fee_is_known_by_its_name_and_its_behaviour(title, price, is_alone, is_fee):
    orders = regulars().with_columns(title=pl.format("Thing {}", "item_id"), price=3)
    lines = orders.unique("order_id", maintain_order=True).gather_every(4)
    lines = lines.with_columns(item_id=pl.lit("i99"), title=pl.lit(title), price=price)
    log = pl.concat([orders, lines.with_columns(pl.col("order_id") + "b" * is_alone)])
    assert ("i99" in RecPFN("popular").fit(log).trending(50)["item_id"]) != is_fee
    assert "i99" in RecPFN("popular").fit(read_events(log, fees=[])).trending(50)["item_id"]


@pytest.mark.parametrize("pause", [30, 1900, 20_000])
@pytest.mark.parametrize("model", ["evidence", "bestsellers", "markov"])
def test_one_visitor_sets_neither_the_trend_nor_the_best_sellers(model, pause):
    log = ring(users=300)
    times = log["timestamp"].max() - pause * np.arange(3000)
    recommender = RecPFN(model).fit(
        pl.concat([log, pl.DataFrame({"user_id": "x", "item_id": "bad", "timestamp": times})])
    )
    assert "bad" not in recommender.trending()["item_id"]
    assert "bad" not in recommender.recommend(["somebody new"])["item_id"]


def test_a_craze_is_trending_first():
    rng = np.random.default_rng(0)
    items = np.where(rng.random(6000) < 0.3, rng.integers(2, size=6000), rng.integers(40, size=6000))
    items[-250:] = 7
    log = pl.select(
        user_id=pl.int_range(6000) // 2, item_id=pl.Series(items), timestamp=START + 600 * pl.int_range(6000)
    )
    assert RecPFN().fit(log).trending(1)["item_id"].item() == 7


def test_a_longer_window_is_never_less_likely_and_never_certain():
    recommender = RecPFN().fit(regulars())
    windows = 1e-320, "1h", "1d", "3d", "5d", "7d", "10d", "14d", "60d", "3650d"
    found = [recommender.recommend(k=40, within=window).sort("user_id", "item_id")["score"] for window in windows]
    assert (np.diff([scores.to_numpy() for scores in found], axis=0) >= 0).all()
    assert found[-1].median() < 0.9


def test_fit_and_inspect_list_the_decisions(command):
    log = regulars().with_columns(quantity=1 - 2 * (pl.int_range(pl.len()) == 9), status=pl.lit("paid"))
    log.write_csv("orders.csv")
    pl.DataFrame({"item_id": IDS[1:], "title": "Thing", "in_stock": [0] + [1] * 38}).write_csv("items.csv")
    said = command("fit", "orders.csv", "--items", "items.csv", "-o", "shop")[2]
    decisions = RecPFN.load("shop").decisions
    flags = ["--exclude-seen all", "--items-available", "--items-partial", "--no-returns", "--status"]
    assert all(flag in decision for flag, decision in zip(flags, decisions, strict=True))
    for output in (said, command("inspect", "orders.csv", "--items", "items.csv")[1]):
        assert all(decision in output for decision in decisions)
