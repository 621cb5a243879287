"""Logged answers, arms and resting, through the service."""

import json

import polars as pl
import pytest
from samples import ring
from served import client_of, send

from benchmarks.servers import wait_until
from recpfn import DataError, Placements, RecPFN
from recpfn.serving.journal.answer_tables import read_logs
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
    best, clicks = RecPFN("bestsellers").fit(ring()), {"control": 0, "none": 0, "short": 0}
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


def test_an_item_rests_after_it_was_ignored_twice(shop, site):
    with client_of(shop, placements=site, keep_answers=1000) as client:
        first, second = shown(client, "fresh", "ann")[0]
        send(client, "ann", first)
        assert shown(client, "fresh", "ann")[0] == shown(client, "fresh", "bob")[0] == [first, second]
        assert (later := shown(client, "fresh", "ann")[0])[0] == first and second not in later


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
            found = client.post("/console/preview", json={"where": {"title": "Thing"}}).json()
            assert [item.get("picture") for item in sorted(found, key=lambda item: item["item_id"])] == expected
            assert ("img-src" in client.get("/").headers["Content-Security-Policy"]) == bool(column)
