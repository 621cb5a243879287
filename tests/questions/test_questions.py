"""Each question, on a made-up shop whose right answers are known."""

import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import START, lists, ring
from served import client_of, refresh_in_a_thread

from recpfn import DataError, DataWarning, Placements, RecPFN
from recpfn.serving.http import app
from recpfn.serving.journal import refreshing

DAY, KINDS = 86_400, ["Laser", "Photo", "Label", "Office", "Travel", "Receipt", "Plotter", "Thermal", "Craft", "Studio"]
PLACEMENTS = """
[slots.instead]
question = "similar"
k = 2
[slots.with_it]
question = "together"
k = 1
[slots.also]
question = "next"
k = 3
where = { price = { "<" = 50 } }
[slots.cart]
question = "cart"
k = 1
[slots.again]
question = "again"
k = 1
target = "purchase"
[slots.results]
question = "search"
[slots.news]
question = "trending"
k = 2
among = { country = "DE" }
pin = { bag = 2 }
[pages]
product = ["instead", "with_it", "also"]
"""


def events():
    """People compare the three printers of a kind, and order one with its ink. Some come back for ink. All take a bag.

    In the last days, people in DE order a calendar, and those in FR a diary.
    """
    rng, rows = np.random.default_rng(0), []
    for user in range(1500):
        kind, moment, country = user % 10, START + int(rng.integers(100 * DAY)), ("DE", "FR")[user // 10 % 2]
        seen = [f"printer{kind}{letter}" for letter in rng.permutation(list("abc"))]
        steps = [(item, 60 * n, "view", None) for n, item in enumerate(seen[: rng.integers(2, 4)])]
        steps += [
            (item, 400, "purchase", f"{user}-0") for item in (seen[0], "bag", *[f"ink{kind}"] * (rng.random() < 0.7))
        ]
        for number in range(1, 4 * (user % 3 > 0)):
            steps += [
                (item, number * 20 * DAY, "purchase", f"{user}-{number}")
                for item in (f"ink{kind}", "bag")[: 1 + (rng.random() < 0.5)]
            ]
        rows += [
            (f"u{user}", item, moment + later, *rest, country)
            for item, later, *rest in steps
            if moment + later < START + 100 * DAY
        ]
    for user in range(1500, 1900):
        country, moment = ("DE", "FR")[user % 2], START + 100 * DAY - int(rng.integers(2 * DAY))
        rows.append((f"u{user}", "calendar" if country == "DE" else "diary", moment, "purchase", f"{user}-0", country))
    return pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "event_type", "order_id", "country"], orient="row")


def catalogue():
    rows = [(f"printer{n}{x}", f"{kind} printer {x.upper()}{n}", 99) for n, kind in enumerate(KINDS) for x in "abc"]
    rows += [(f"ink{n}", f"Cartridge {100 + n}", 19) for n in range(10)] + [
        (x, x.title(), 2) for x in ("bag", "calendar", "diary")
    ]
    return pl.DataFrame(rows, ["item_id", "title", "price"], orient="row")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    RecPFN().fit(events(), catalogue()).save(folder := tmp_path_factory.mktemp("questions") / "shop")
    (folder.parent / "site.toml").write_text(PLACEMENTS)
    return folder


@pytest.fixture(scope="module")
def shop(folder):
    return RecPFN.load(folder)


def test_substitutes_are_the_other_printers_and_the_complement_is_the_ink_not_the_bag(shop):
    printers = [f"printer{n}a" for n in range(10)]
    similar, together = (
        lists(shop.recommend_to_items(printers, k=k, relation=r)) for r, k in (("similar", 2), ("together", 1))
    )
    for n, printer in enumerate(printers):
        assert (sorted(similar[printer]), together[printer]) == ([f"printer{n}b", f"printer{n}c"], [f"ink{n}"])


def test_an_open_cart_is_answered_with_what_it_lacks_and_is_not_recorded(shop):
    found = shop.recommend(
        ["u0", "u3", "stranger"],
        k=2,
        after={"u0": ["printer7a", "bag"], "stranger": ["printer4b", "bag"]},
        target="purchase",
        exclude_seen=False,
        on_unknown="ignore",
    )
    assert (set(lists(found)["u0"]), lists(found)["stranger"][0]) == ({"ink0", "ink7"}, "ink4")  # ink0 is their own
    assert "printer7a" not in shop.history("u0")
    assert found.filter(user_id="u3").equals(shop.recommend(["u3"], k=2, target="purchase", exclude_seen=False))


def test_buy_again_is_the_ink_and_never_what_was_only_viewed(shop):
    users = [
        user for user in (f"u{n}" for n in range(1, 100, 3)) if sum(item[0] == "i" for item in shop.history(user)) > 1
    ]
    for user, items in lists(shop.recommend(users, only_seen=True, target="purchase")).items():
        assert set(items[:2]) == {f"ink{user[-1]}", "bag"} and len(items) == 3


def test_trending_overall_within_a_filter_and_among_a_segment(shop):
    assert set(shop.trending(2, target="purchase")["item_id"]) <= {"calendar", "diary", "bag"}
    assert shop.trending(3, where={"price": {">": 50}})["item_id"].str.starts_with("printer").all()
    for country, own, other in (("DE", "calendar", "diary"), ("fr", "diary", "calendar")):
        found = shop.trending(50, among={"country": country})
        assert (
            own in found["item_id"][:2] and other not in found["item_id"] and found["score"].is_sorted(descending=True)
        )
    with pytest.raises(DataError, match="Did you mean 'country'"):
        shop.trending(among={"county": "DE"})


def test_the_audience_for_an_ink_has_its_printer(shop):
    found = shop.recommend_users(["ink3", "ink4"], k=40, exclude_seen=False, target="purchase")
    assert found.columns == ["item_id", "user_id", "score", "rank"] and found["rank"].to_list() == [*range(1, 41)] * 2
    assert (found["item_id"].str.tail(1) == found["user_id"].str.tail(1)).mean() > 0.95 and found["score"].is_between(
        0, 1
    ).all()
    new = shop.recommend_users(["ink3"], k=5, among={"country": "FR"}, exclude_seen=True)["user_id"]
    assert len(new) == 5 and all(
        "ink3" not in shop.history(user) and int(user[1:]) // 10 % 2 for user in new if int(user[1:]) < 1500
    )
    with pytest.raises(DataError, match=r"refresh\(model="):
        RecPFN("markov").fit(ring()).recommend_users(["i1"])


def test_a_thousand_search_results_are_all_scored_by_the_model():
    results = [f"i{n}" for n in range(1500, 500, -1)]
    found = (
        RecPFN()
        .fit(ring(n_items=2000, users=4000))
        .recommend_next(["i899", "i900"], k=1000, allow=results, exclude_seen=False)
    )
    assert found["item_id"][0] == "i901" and found["source"].to_list() == ["model"] * 1000


@pytest.mark.parametrize(
    ("question", "history", "item", "sentence"),
    [
        ("similar", ["printer0a"], "printer0b", "Similar to Laser printer A0."),
        ("together", ["printer0a"], "ink0", "Often bought together with Laser printer A0."),
        ("cart", ["printer0a"], "ink0", "Often bought together with Laser printer A0, which is in your cart."),
        ("next", ["printer0a"], "ink0", "People who chose Laser printer A0 often went on to this."),
        ("again", ["ink0", "bag", "ink0"], "ink0", "You chose this twice before, and it may be time again."),
        ("trending", [], "diary", "Popular right now."),
        ("audience", ["printer0a"], "ink0", "You chose Laser printer A0, and people who did often went on to this."),
        ("search", ["diary"], "ink0", "It matches your search."),
    ],
)
def test_each_question_has_a_sentence_for_the_customer(shop, question, history, item, sentence):
    assert shop.explain(history, item, question=question).sentence == sentence


@pytest.mark.parametrize(
    ("model", "relation", "lack"),
    [("evidence", "together", "no orders"), ("evidence", "similar", "no titles"), ("markov", "similar", "refresh")],
)
def test_what_a_log_or_a_model_lacks_is_said_once(model, relation, lack):
    recommender = RecPFN(model).fit(ring())
    with pytest.warns(DataWarning, match=lack):
        assert recommender.recommend_to_items(["i5"], k=1, relation=relation)["item_id"][0] in ("i3", "i4", "i6", "i7")
    with warnings.catch_warnings(action="error"):
        recommender.recommend_to_items(["i5"], relation=relation)


def test_a_page_has_each_slots_question_and_no_item_twice(shop, folder):
    page = shop.place(folder.parent / "site.toml", "product", item="printer2a")
    assert page["slot"].to_list() == ["instead"] * 2 + ["with_it"] + ["also"] * 3 and page["item_id"].is_unique().all()
    assert page["item_id"][2] == "ink2" and not page["item_id"][3:].str.starts_with("printer").any()
    with pytest.raises(DataError, match="needs item"):
        shop.place(folder.parent / "site.toml", "product", user="u1")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("target =", "targte =", "did you mean 'target'"),
        ('"with_it", ', '"withit", ', "Did you mean 'with_it'"),
        ('"cart"\n', '"basket"\n', "'cart'"),
        ("[pages]", "[pages", "TOML"),
    ],
)
def test_a_faulty_file_of_placements_names_its_fault(tmp_path, old, new, message):
    (tmp_path / "site.toml").write_text(PLACEMENTS.replace(old, new))
    with pytest.raises(DataError, match=message):
        Placements.read(tmp_path / "site.toml")


def test_the_library_the_command_and_the_service_agree(shop, folder, command, monkeypatch):
    monkeypatch.setattr(refreshing, "run_refresh", refresh_in_a_thread)
    site, shop_copy = folder.parent / "site.toml", Path("shop")
    shop.save(shop_copy)
    rules = {"where": {"price": {"<": 50}}, "boost": [({"item_id": "diary"}, 9)], "pin": {"ink9": 2}, "diversity": 0.2}
    flags = "--where price<50 --boost item_id=diary:9 --pin ink9=2 --diversity 0.2"
    cases = [
        (
            shop.recommend(["u1"], after=["printer7a"], **rules),
            f"recommend --for-user u1 --after printer7a {flags}",
            "recommend",
            {"user_id": "u1", "after": ["printer7a"]} | rules,
        ),
        (
            shop.recommend(["u1"], only_seen=True),
            "recommend --for-user u1 --only-seen",
            "recommend",
            {"user_id": "u1", "only_seen": True},
        ),
        (
            shop.recommend_to_items(["ink1"], relation="similar", exclude_same="price"),
            "recommend --for-item ink1 --relation similar --exclude-same price",
            "recommend",
            {"item_id": "ink1", "relation": "similar", "exclude_same": "price"},
        ),
        (
            shop.trending(among={"country": "DE"}, **rules),
            f"trending --among country=DE {flags}",
            "trending",
            {"among": {"country": "DE"}} | rules,
        ),
        (shop.recommend_users(["ink1"], k=5), "audience --for-item ink1 -k 5", "audience", {"item_id": "ink1", "k": 5}),
        (
            shop.place(site, "cart", user="u1", cart=["printer7a"]),
            f"place {site} cart --for-user u1 --cart printer7a",
            "placements/cart",
            {"user_id": "u1", "cart": ["printer7a"]},
        ),
        (
            shop.place(site, "results", user="u1", found=["diary", "ink1"]),
            f"place {site} results --for-user u1 --found diary --found ink1",
            "placements/results",
            {"user_id": "u1", "found": ["diary", "ink1"]},
        ),
        (shop.place(site, "news"), f"place {site} news", "placements/news", {}),
    ]
    with client_of(shop_copy, placements=site) as client:
        for expected, words, route, body in cases:
            column, (name, *arguments) = "user_id" if route == "audience" else "item_id", words.split()
            assert command(name, shop_copy, *arguments, "-o", "out.parquet")[0] == 0
            assert expected.height and pl.read_parquet("out.parquet").equals(expected), words
            answer = client.post(f"/{route}", json=body).json()
            rows = answer if isinstance(answer, list) else answer.get("items") or next(iter(answer["slots"].values()))
            assert [(row[column], row["score"]) for row in rows] == expected.select(column, "score").rows(), route
        member = cases[4][0]["user_id"][0]
        client.delete(f"/users/{member}")
        assert member not in [row["user_id"] for row in client.post("/audience", json=cases[4][3]).json()]
        assert (
            client.delete("/items/calendar?wait=true").status_code == 204
            and "calendar" not in client.post("/placements/news", json={}).text
        )
        why = {"history": ["printer0a"], "suggestion": "ink0", "question": "together"}
        assert client.post("/explain", json=why).json()["sentence"].startswith("Often bought together")
    assert command("update", shop_copy, "--remove-item", "diary")[0] == 0
    assert not {"calendar", "diary"} & set(RecPFN.load(shop_copy).trending(50)["item_id"])


def test_a_service_does_not_start_on_rules_that_the_catalogue_cannot_meet(folder, tmp_path):
    (tmp_path / "site.toml").write_text(PLACEMENTS.replace("price", "cost"))
    with pytest.raises(DataError, match=r"The slot also: .* no column 'cost'"):
        app.create_app(folder, placements=tmp_path / "site.toml")


@pytest.mark.parametrize(
    ("option", "value", "flags"),
    [
        ("exclude_seen", True, ["--exclude-seen", "all"]),
        ("exclude_seen", False, ["--include-seen"]),
        ("only_seen", True, ["--only-seen"]),
        ("horizon", "visit", ["--horizon", "visit"]),
        ("within", "14d", ["--within", "14d"]),
        ("context", {"country": "DE"}, ["--context", "country=DE"]),
    ],
)
def test_a_product_page_refuses_the_options_of_a_history_everywhere(option, value, flags, shop, folder, command):
    with pytest.raises(TypeError, match=option):
        shop.recommend_to_items(["bag"], **{option: value})
    status, _, said = command("recommend", folder, "--for-item", "bag", *flags)
    assert status and flags[0] in said
    with client_of(folder) as client:
        for relation in ("next", "similar", "together"):
            reply = client.post("/recommend", json={"item_id": "bag", "relation": relation, option: value})
            assert reply.status_code == 422 and option in reply.json()["detail"]
    with pytest.raises(DataError, match=option):
        Placements.parse({"slots": {"also": {"question": "next", option: value}}}, "The file")


def test_a_product_page_obeys_a_target_and_the_time_of_a_visit_everywhere(shop, folder, command):
    bought = shop.recommend_to_items(["printer3a"], k=3, target="purchase")["item_id"].to_list()
    assert bought != shop.recommend_to_items(["printer3a"], k=3, target="view")["item_id"].to_list()
    printed = command("recommend", folder, "--for-item", "printer3a", "--target", "purchase", "-k", 3)[1]
    assert pl.read_csv(printed.encode())["item_id"].to_list() == bought
    with client_of(folder) as client:
        reply = client.post("/recommend", json={"item_id": "printer3a", "target": "purchase", "k": 3}).json()
    assert [item["item_id"] for item in reply["items"]] == bought

    for_anyone = shop.recommend_to_items(["bag"], relation="similar")["item_id"].to_list()
    site = Placements.parse({"slots": {"instead": {"question": "similar"}}}, "The file")
    for at, is_known in ((START - DAY, False), (START + 100 * DAY, True)):
        personal = shop.recommend_to_items(["bag"], relation="similar", user="u1", at=at)["item_id"].to_list()
        assert (personal != for_anyone) == is_known
        assert shop.place(site, "instead", item="bag", user="u1", at=at)["item_id"].to_list() == personal


@pytest.mark.parametrize(
    ("route", "asked"),
    [
        ("/recommend", {"history": ["bag"], "horizon": "visit"}),
        ("/recommend", {"user_id": "u1", "horizon": "step", "within": "14d"}),
        ("/groups", {"user_id": "u1", "by": "history", "horizon": "visit"}),
        ("/groups", {"user_id": "u1", "by": "history", "within": "14d"}),
    ],
)
def test_a_horizon_or_a_window_that_cannot_count_is_refused(route, asked, folder):
    with client_of(folder) as client:
        assert "takes no" in client.post(route, json=asked).json()["detail"]


def test_another_questions_option_is_refused_but_an_arm_does_not_inherit_it(shop):
    with pytest.raises(TypeError, match="among"):
        shop.recommend_groups(["u1"], by="history", among={"country": "DE"})
    for keys in ({"exclude_seen": True}, {"per_group": 2}, {"personal": 1}):
        with pytest.raises(DataError, match="is for the question"):
            Placements.parse({"slots": {"news": {"question": "trending", **keys}}}, "The file")
    slot = {"question": "for_you", "exclude_seen": True, "arms": {"a": {}, "b": {"question": "trending"}}}
    arms = Placements.parse({"slots": {"home": slot}}, "The file").slots["home"].variants
    assert [arm.exclude_seen for arm in arms.values()] == [True, None]
