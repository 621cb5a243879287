"""Logged answers, arms and resting, through the service."""

import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from samples import ring
from served import client_of, send

from benchmarks.servers import wait_until
from recpfn import DataError, Placements, RecPFN
from recpfn.engine.request import Exposure
from recpfn.serving.journal import answer_log
from recpfn.serving.journal.answer_tables import read_logs, read_plans
from recpfn.serving.journal.journal import Journal

SITE = """
[slots.home]
question = "for_you"
k = 3
[slots.home.arms]
control = { show = "bestsellers" }
none = { show = "nothing" }
short = { share = 2, k = 1 }

[slots.fresh]
question = "trending"
k = 2
rest_after = 2
"""


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site.toml").write_text(SITE)
    return tmp_path / "site.toml"


def shown(client, slot, user):
    page = client.post(f"/placements/{slot}", json={"user_id": user}).json()
    return [item["item_id"] for item in page["slots"][slot]], page["arms"].get(slot), page["answer_ids"][slot]


def test_arms_are_stable_and_as_planned(site):
    arms = [Placements.read(site).arm_of("home", user)[1] for user in ("u1", "u2", "u3", "u4")]
    assert arms == ["short", "short", "none", "none"]  # in every release, or users would change arms
    placements = Placements.read(site)
    drawn = pl.Series([placements.arm_of("home", str(n))[1] for n in range(8000)])
    assert [(drawn == arm).mean() for arm in ("control", "none", "short")] == pytest.approx([0.25, 0.25, 0.5], abs=0.02)


def test_from_answers_and_events_to_the_report_without_a_removed_user(shop, site, command):
    library = RecPFN.load(shop)
    best, clicks = RecPFN("bestsellers").fit(ring(repeats=False)), {"control": 0, "none": 0, "short": 0}
    with client_of(shop, placements=site, keep_answers=1000) as client:
        for user in (f"u{n}" for n in range(30)):
            items, arm, answer = shown(client, "home", user)
            assert items == library.place(site, "home", user=user)["item_id"].to_list()
            assert len(items) == {"control": 3, "none": 0, "short": 1}[arm]
            assert arm != "control" or items == best.recommend([user], k=3)["item_id"].to_list()
            for item in items[:1]:
                send(client, user, item, answer_id=answer, event_type="click")
                clicks[arm] += user != "u0"
            for line in "ab":
                send(client, user, "i1", key=line, event_type="Purchase", order_id=user, price=2.5, quantity=2)
        client.delete("/users/u0")
    assert command("experiment", shop, "--json", "found.json", "--html", "found.html", "--export", "logs")[0] == 0
    [outcome] = json.loads((shop.parent / "found.json").read_text())["experiments"]
    assert {arm["arm"]: round(arm["users"] * arm["clicks"][0]) for arm in outcome["arms"]} == clicks
    assert {(arm["purchases"][0], arm["revenue"][0]) for arm in outcome["arms"]} == {(1, 10)}
    for name in ("answers", "events"):
        assert set(pl.read_parquet(f"logs/{name}.parquet")["user_id"]) == {f"u{n}" for n in range(1, 30)}


def test_an_experiment_keeps_its_users_when_their_answers_expire_until_it_is_withdrawn(shop, site):
    with client_of(shop, placements=site, keep_answers=1000) as client:
        assert [own["state"] for own in client.get("/experiments").json()["experiments"]] == ["no traffic"]
        for user in map(str, range(12)):
            answers = [shown(client, "home", user)[2] for _ in range(3)]
            send(client, user, "i1", answer_id=answers[1], event_type="click")
            send(client, user, "i1", key="new", event_type="purchase")
            send(client, user, "i1", key="old", event_type="purchase", timestamp=time.time() - 3600)
        send(client, "outsider", "i1", event_type="purchase")
        [before] = client.get("/experiments").json()["experiments"]
    assert {(arm["clicks"][0], arm["purchases"][0]) for arm in before["arms"] if arm["users"]} == {(1, 1)}
    with client_of(shop, placements=site, keep_answers=0.1) as client, closing(Journal(shop)) as journal:
        wait_until(lambda: list(map(len, read_logs(journal))) == [24, 36])
        after = client.get("/experiments").json()
        assert after["experiments"][0]["arms"] == before["arms"] and not after["slots"][0]["clicked"]
        site.write_text('[slots.home]\nquestion = "for_you"')
        wait_until(lambda: list(map(len, read_logs(journal))) == [0, 0])
        assert not client.get("/experiments").json()["experiments"]


def test_a_guest_who_logs_in_keeps_their_arm_and_counts_once(shop, site):
    with client_of(shop, placements=site, keep_answers=1000) as client:
        arms = {}
        for n in range(12):
            arms[f"account{n}"] = shown(client, "home", f"guest{n}")[1]
            client.post("/users/merge", json={"guest_id": f"guest{n}", "user_id": f"account{n}"})
            assert shown(client, "home", f"account{n}")[1] == arms[f"account{n}"]
        assert client.post("/refresh").is_success
    with client_of(shop, placements=site, keep_answers=1000) as client:
        assert {account: shown(client, "home", account)[1] for account in arms} == arms
        [outcome] = client.get("/experiments").json()["experiments"]
    assert sum(arm["users"] for arm in outcome["arms"]) == 12
    assert arms != {account: Placements.read(site).arm_of("home", account).arm for account in arms}


def test_two_arms_share_a_list_and_each_earns_the_clicks_on_its_own_items(shop, site):
    keys = 'question = "for_you"', "k = 7", "exclude_seen = false", "pin = { i30 = 3 }"
    site.write_text("\n".join(["[slots.home]", *keys, 'interleave = ["popular", "recpfn"]']))
    library = RecPFN.load(shop)
    with client_of(shop, placements=site, keep_answers=1000) as client:
        for user in (f"u{n}" for n in range(8)):
            page = client.post("/placements/home", json={"user_id": user}).json()
            rows = [(item["item_id"], item["rank"], item["arm"]) for item in page["slots"]["home"]]
            assert rows == library.place(site, "home", user=user).select("item_id", "rank", "arm").rows()
            assert rows[2] == ("i30", 3, None) and len({row[0] for row in rows}) == 7
            ours = next(item for item, _, arm in rows if arm == "recpfn")
            send(client, user, ours, answer_id=page["answer_ids"]["home"], event_type="click")
        assert "arm" not in client.post("/placements/home", json={}).json()["slots"]["home"][0]
        [outcome] = client.get("/experiments").json()["experiments"]
    assert outcome["name"] == "home, interleaved"
    assert [(arm["arm"], arm["users"], arm["votes"]) for arm in outcome["arms"]] == [
        ("popular", 8, 0),
        ("recpfn", 8, 8),
    ]


def test_the_controls_of_a_journal_of_format_3_become_plans(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "journal-3.sqlite", tmp_path / "journal.sqlite")
    with closing(sqlite3.connect(tmp_path / "journal.sqlite")) as old, old:
        old.execute("INSERT INTO recpfn_controls VALUES ('mail', 'plain')")
    with closing(Journal(tmp_path)) as journal:
        assert read_plans(journal)["mail"].control == "plain"


def test_an_item_rests_after_it_was_ignored_twice(shop, site):
    with client_of(shop, placements=site, keep_answers=1000) as client:
        first, second = shown(client, "fresh", "ann")[0]
        send(client, "ann", first)
        assert shown(client, "fresh", "ann")[0] == shown(client, "fresh", "bob")[0] == [first, second]
        assert (later := shown(client, "fresh", "ann")[0])[0] == first and second not in later


def test_the_pages_of_a_visit_count_in_one_list_while_items_come_to_rest(shop, site):
    def page(client, offset):
        reply = client.post("/placements/fresh", json={"user_id": "ann", "offset": offset}).json()
        return [item["item_id"] for item in reply["slots"]["fresh"]]

    ranking = RecPFN.load(shop).trending(12)["item_id"].to_list()
    with client_of(shop, placements=site, keep_answers=1000) as client:
        for start in (0, 0, 6):  # the third visit finds the first six at rest
            assert page(client, 0) + page(client, 2) + page(client, 4) == ranking[start : start + 6]
    with client_of(shop, placements=site, keep_answers=1000) as client:  # from the store, and a page that is reloaded
        assert page(client, 2) == page(client, 2) == ranking[8:10]


NEW = [f"new{n}" for n in range(12)]
FOUND = [*(f"i{n}" for n in range(40)), *NEW]


@pytest.mark.parametrize(
    ("route", "asked"),
    [
        ("/placements/novel", {"user_id": "u1"}),
        ("/placements/novel", {}),
        ("/recommend", {"user_id": "u1", "k": 4, "explore": 0.5}),
        ("/groups", {"user_id": "u1", "by": "shelf", "k": 1, "per_group": 4, "explore": 0.5}),
        ("/rerank", {"user_id": "u1", "found": FOUND, "k": 4, "explore": 0.5}),
    ],
)
def test_pages_share_no_item_while_exploration_learns(route, asked, site, tmp_path, monkeypatch):
    def page(offset, liked):
        counts = Exposure(dict.fromkeys(NEW, 500), dict.fromkeys(liked, 200))
        with client_of(folder, placements=site, keep_answers=1000) as client:  # as another worker would answer
            client.app.state.service.log.exposure = counts
            reply = client.post(route, json=asked | {"offset": offset}).json()
        return [item["item_id"] for item in (reply["slots"]["novel"] if "slots" in reply else reply["items"])]

    monkeypatch.setattr(answer_log, "COUNTING", float("inf"))
    site.write_text('[slots.novel]\nquestion = "for_you"\nk = 4\nexplore = 0.5')
    RecPFN("markov").fit(ring(), pl.DataFrame({"item_id": FOUND, "shelf": "top"})).save(folder := tmp_path / "new")
    first, second = page(0, NEW[:2]), page(4, NEW[:4])
    listed = [*first, *second, *page(8, NEW[:8])]
    assert set(NEW[:2]) < set(first) and len(set(listed)) == len(listed) == 12
    assert page(4, NEW[:4]) == second


def test_answers_go_when_they_are_too_old_and_arms_need_their_log(shop, site):
    with pytest.raises(DataError, match="--log-answers"):
        client_of(shop, placements=site)
    with client_of(shop, keep_answers=1.5) as client:
        answer, journal = client.post("/recommend", json={"user_id": "u1"}).json(), Journal(shop)
        wait_until(lambda: read_logs(journal)[0]["answer_id"].to_list() == [answer["answer_id"]])
        wait_until(lambda: read_logs(journal)[0].is_empty())


def test_pictures_are_off_unless_their_column_is_named(tmp_path):
    urls = pl.DataFrame({"item_id": ["i1", "i2"], "image": ["https://example.com/a.png, https://b", "javascript:x"]})
    RecPFN("popular").fit(ring(), urls.with_columns(title=pl.lit("Thing"))).save(tmp_path)
    for column, expected in ((None, [None, None]), ("image", ["https://example.com/a.png", None])):
        with client_of(tmp_path, pictures=column) as client:
            found = [item for item in client.get("/console/trends?k=40").json() if item["title"]]
            assert [item.get("picture") for item in sorted(found, key=lambda item: item["item_id"])] == expected
            assert ("img-src" in client.get("/").headers["Content-Security-Policy"]) == bool(column)
