"""What changes while the service runs, and what may write its folder."""

import gc
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from samples import START, catalogue, log_of, ring
from served import client_of, items, send

from benchmarks.servers import wait_until
from recpfn import DataError, RecPFN, read_events
from recpfn.dataset.dataset import Dataset
from recpfn.engine import changing
from recpfn.engine.subjects import of_users
from recpfn.serving.http import batching
from recpfn.serving.journal import journal, refreshing, stores
from recpfn.serving.journal.answer_tables import read_logs

LATER = START + 90 * 86_400


def test_an_answer_is_given_again_only_until_its_user_or_the_catalogue_changes(client, monkeypatch):
    computed, recommend = [], batching.recommend
    monkeypatch.setattr(batching, "recommend", lambda *arguments: computed.append(1) or recommend(*arguments))
    question = {"user_id": "new", "k": 1, "where": {"shelf": {"!=": "gone"}}}
    send(client, "new", "i20")
    assert items(client, **question) == items(client, **question) == ["i21"] and len(computed) == 1
    send(client, "new", "i30", key="2")
    assert items(client, **question) == ["i31"]
    client.post("/items", json={"items": [{"item_id": "i31", "columns": {"shelf": "gone"}}]})
    assert items(client, **question) != ["i31"]
    for _ in range(2):
        items(client, **question, at="now")
    assert len(computed) == 5


def test_a_save_that_lacks_what_the_service_saved_is_refused(client, shop, command):
    stale = RecPFN.load(shop)
    send(client, "new", "i20")
    client.delete("/users/u7?wait=true")
    with pytest.raises(DataError, match="--discard-live"):
        stale.save(shop)
    ring().write_csv("log.csv")
    assert command("fit", "log.csv", "--model", "markov", "-o", shop)[0] == 2
    assert RecPFN.load(shop).history("new") == ["i20"] and "u7" not in RecPFN.load(shop).users
    assert command("fit", "log.csv", "--model", "markov", "-o", shop, "--discard-live")[0] == 0
    send(client, "later", "i20")
    assert client.post("/refresh").status_code == 204
    assert {"later", "u7", "new"} & set(RecPFN.load(shop).users) == {"later"}


def test_a_user_who_is_removed_outside_does_not_come_back_from_the_journal(shop, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(refreshing, "LAST_REFRESH", 0)
        with client_of(shop) as client:
            send(client, "u7", "i30")
    RecPFN.load(shop).remove_users(["u7"]).save(shop)
    with client_of(shop) as client:
        assert client.post("/recommend", json={"user_id": "u7"}).json()["unknown"] == ["u7"]
    assert "u7" not in RecPFN.load(shop).users


def files_holding(text, folder):
    def content_of(path):
        return pl.read_parquet(path).write_json().encode() if path.suffix == ".parquet" else path.read_bytes()

    return [path.name for path in folder.rglob("*") if path.is_file() and text.encode() in content_of(path).lower()]


def test_a_user_who_is_removed_outside_leaves_the_journal_and_its_logs(shop, command, monkeypatch):
    monkeypatch.setattr(refreshing, "LAST_REFRESH", 0)
    with client_of(shop, keep_answers=1000) as client:
        for user in ("secret", "private"):
            send(client, user, "i20")
            items(client, user_id=user)
        RecPFN.load(shop).remove_users(["secret"], on_unknown="ignore").save(shop)
        with closing(journal.Journal(shop)) as own:
            wait_until(lambda: read_logs(own)[0]["user_id"].to_list() == ["private"])
        wait_until(lambda: "private" in RecPFN.load(shop).users)
        send(client, "private", "i21", key="2")
    assert any(stores.NAME in name for name in files_holding("private", shop))
    assert command("update", shop, "--remove-user", "private")[0] == 0
    assert not [name for user in ("private", "secret") for name in files_holding(user, shop) if stores.NAME in name]


def test_a_removed_user_stays_out_of_exports_and_late_posts_and_may_start_anew(client, shop):
    client.post("/users/merge", json={"guest_id": "u6", "user_id": "u7"})
    client.delete("/users/u7")
    for key in "ab":  # before and after the folder has the removal
        send(client, "u7", "i1", key=key, timestamp=LATER)
        send(client, "u6", "i1", key=key, timestamp=LATER)
        assert client.post("/console/customer", json={"user_id": "u7"}).json()["events"] == 0
        client.post("/refresh")
    send(client, "u7", "i2")
    client.post("/refresh")
    saved = RecPFN.load(shop).update(ring())
    assert saved.history("u7") == ["i2"] and "u6" not in saved.users


def test_the_service_refreshes_by_itself_when_a_removed_users_trace_is_due(shop, monkeypatch):
    monkeypatch.setattr(changing, "LARGE_LOG", 100)
    with client_of(shop) as client:
        client.delete("/users/u7?wait=true")
        assert RecPFN.load(shop).snapshot.origin.trace_since
        monkeypatch.setattr(changing, "TRACE_SECONDS", 0)
        wait_until(lambda: RecPFN.load(shop).snapshot.origin.trace_since is None)


@pytest.mark.parametrize("steps", ["post refresh export", "post export", "export refresh post"])
def test_an_order_that_is_posted_and_exported_counts_once_in_any_sequence(steps, client, shop):
    line = pl.DataFrame({"user_id": ["ann"], "item_id": "i1", "order_id": "A", "timestamp": LATER})
    actions = {
        "post": lambda: send(client, "ann", "i1", order_id="A", event_type="purchase"),
        "refresh": lambda: client.post("/refresh"),
        "export": lambda: RecPFN.load(shop).update(line).save(shop),
    }
    for step in steps.split():
        actions[step]()
    saved_at = RecPFN.load(shop).snapshot.origin.saved_at
    wait_until(lambda: client.get("/console/overview").json()["refreshed"] == saved_at)
    assert client.post("/console/customer", json={"user_id": "ann"}).json()["events"] == 1
    client.post("/refresh")
    assert RecPFN.load(shop).history("ann") == ["i1"]


def test_equal_events_under_two_ids_both_count(client, shop):
    for key in "ab":
        send(client, "ann", "i1", key=key, order_id="A", timestamp=LATER)
        client.post("/refresh")
    assert RecPFN.load(shop).history("ann") == ["i1", "i1"]


def test_a_reply_names_what_the_folder_does_not_know(tmp_path):
    log = ring().with_columns(event_type=pl.lit("view"), device=pl.lit("phone"))
    RecPFN("popular").fit(read_events(log, drop_items="FEE"), catalogue()).save(tmp_path)
    with client_of(tmp_path) as client:
        assert send(client, "ann", "i1", event_type="View", columns={"Device": "pc"}) == {"accepted": 1, "repeated": 0}
        assert send(client, "ann", "FEE", key="2")["dropped"] == 1
        unknown = send(client, "ann", "i99", key="3", event_type="veiw", columns={"devise": "pc"})["unknown"]
        assert unknown == {"items": ["i99"], "event_types": ["veiw"], "columns": ["devise"]}
        known, novel = {"item_id": "i1", "columns": {"In Stock": 0}}, {"item_id": "i98", "columns": {"stock": 0}}
        assert client.post("/items", json={"items": [known]}).status_code == 204
        assert client.post("/items", json={"items": [novel]}).json()["unknown"] == {
            "items": ["i98"],
            "columns": ["stock"],
        }
        assert client.delete("/items/i97").json()["unknown"] == {"items": ["i97"]}
        user = {"user_id": "ann", "columns": {"city": "Graz"}}
        assert client.post("/users", json={"users": [user]}).json()["unknown"] == {"columns": ["city"]}


def test_a_removal_that_is_waited_for_has_left_every_file(shop):
    with client_of(shop, keep_answers=1000) as client:
        send(client, "guest-private", "i20")
        client.post("/users/merge", json={"guest_id": "guest-private", "user_id": "private"})
        client.post("/users?wait=true", json={"users": [{"user_id": "private", "columns": {"city": "Privateville"}}]})
        items(client, user_id="private")
        send(client, "private", "i21")
        assert client.delete("/users/private?wait=true").status_code == 202
        assert not files_holding("private", shop)


def test_a_folder_that_is_swapped_or_put_back_older_is_reported(client, shop, original):
    send(client, "new", "i20")
    shutil.copytree(original, shop.rename(shop.with_name("old")).with_name("shop"))
    assert "moved or replaced" in send(client, "new", "i21", key="2")["detail"]
    assert client.post("/refresh").status_code == client.get("/ready").status_code == 503
    assert "folder" in client.get("/health").json()["problems"] and items(client, user_id="new", k=1) == ["i21"]
    shutil.rmtree(shop)
    shop.with_name("old").rename(shop)
    assert client.post("/refresh").status_code == client.get("/ready").status_code == 204
    shutil.copytree(original, shop, dirs_exist_ok=True)
    assert "older copy" in client.post("/refresh").json()["detail"] and items(client, user_id="new", k=1) == ["i21"]


def test_a_full_journal_refuses_events_and_says_so(shop, monkeypatch):
    opened, connect = [], sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: opened.append(connect(*a, **k)) or opened[-1])
    with client_of(shop) as client:
        opened[0].execute("PRAGMA max_page_count = 1")
        events = [{"id": n, "user_id": "new", "item_id": "i1"} for n in range(1000)]
        assert client.post("/events", json={"events": events}).status_code == 503
        assert client.get("/health").json()["problems"] == ["journal"]
        opened[0].execute("PRAGMA max_page_count = 100000")
        assert client.post("/events", json={"events": events}).json()["accepted"] == 1000
        assert client.get("/health").json()["status"] == "ok"


def test_live_events_equal_those_of_an_update_under_the_fits_options(tmp_path):
    log = ring().with_columns(action=pl.Series(["view", "buy"]).extend_constant("view", len(ring()) - 2), Qty=1)
    options = {"drop_items": "FEE", "drop_duplicates": True, "dislikes": "return", "keep_events": ["view", "buy"]}
    options |= {"minimum": {"Qty": 1}, "event": "action", "event_weights": {"buy": 2}}
    library = RecPFN().fit(read_events(log, **options))
    library.save(tmp_path)
    rows = [("i5", "View", 1, None), ("FEE", "buy", 1, "o"), ("i7", "return", 1, None), ("i9", "hover", 1, None)]
    rows += [("i11", "buy", 0, "o"), ("i6", "buy", 2, "o")]
    new = pl.DataFrame(rows, ["item_id", "event_type", "quantity", "order_id"], orient="row")
    new = new.with_columns(user_id=pl.lit("ann"), timestamp=LATER + pl.int_range(pl.len()))
    with client_of(tmp_path) as client:
        for key in "ab":
            client.post("/events", json={"events": [row | {"id": f"{key}{n}"} for n, row in enumerate(new.to_dicts())]})
        offered = items(client, user_id="ann", k=40, exclude_seen="buy")
        assert "i5" in offered and not {"i6", "i7"} & set(offered)
        send(client, "bob", "i1")  # with no type
    saved, expected = RecPFN.load(tmp_path), library.update(new)
    assert saved.history("ann") == expected.history("ann") == ["i5", "i7", "i6"] and saved.history("bob") == ["i1"]
    columns = [of_users(own.snapshot, ["ann"]).sequences.columns for own in (saved, expected)]
    assert all((columns[0][name] == values).all() for name, values in columns[1].items())


def test_the_timed_refresh_reads_a_log_anew_that_has_grown(tmp_path):
    log = ring().sort("timestamp")
    RecPFN().fit(log[:300]).save(tmp_path)
    with client_of(tmp_path, refresh_seconds=0.1) as client:
        client.post("/events", json={"events": [row | {"id": n} for n, row in enumerate(log[300:].to_dicts())]})
        wait_until(lambda: not client.get("/health").json()["pending"])
    assert_frame_equal(RecPFN.load(tmp_path).recommend(), RecPFN().fit(log).recommend(), check_exact=True)


def test_stock_counts_at_once_and_a_new_item_after_a_refresh_that_it_starts(tmp_path, monkeypatch):
    monkeypatch.setattr(refreshing, "NEW_ITEMS", 0)
    RecPFN().fit(ring(), catalogue().with_columns(title="Thing " + pl.col("item_id"))).save(tmp_path)
    sold = {"item_id": "i2", "columns": {"In Stock": False, "price": 2.5, "tags": ["on sale", "tea"], "title": "Café"}}
    with client_of(tmp_path) as client:
        assert items(client, history=["i1"], k=1) == ["i2"]
        client.post("/items", json={"items": [sold]})
        assert "i2" not in items(client, history=["i1"], k=40)
        assert items(client, history=["i1"], where={"price": {"<": 3}, "tags": "on sale", "in_stock": False}) == ["i2"]
        assert client.get("/items?q=cafe").json() == [{"item_id": "i2", "title": "Café"}]
        client.delete("/items/i4")
        assert "i4" not in items(client, history=["i3"], k=40)
        client.post("/items", json={"items": [{"item_id": "novel", "columns": {"title": "Thing i9"}}]})
        wait_until(lambda: "novel" in items(client, history=["i3"], k=50))
    saved = RecPFN.load(tmp_path)
    assert saved.titles["i2"] == "Café" and "i4" not in saved.trending(50)["item_id"]
    assert saved.recommend_next(["i1"], where={"tags": "tea", "in_stock": False})["item_id"].to_list() == ["i2"]


def test_a_users_columns_count_in_their_next_answer(tmp_path):
    histories = {f"{land}{n}": own for land, own in (("de", "ab"), ("fr", "xy")) for n in range(60)}
    users = pl.DataFrame({"user_id": list(histories), "land": [user[:2] for user in histories]})
    RecPFN().fit(log_of(histories), users=users).save(tmp_path)
    with client_of(tmp_path) as client:
        for land, own in (("fr", "xy"), ("de", "ab")):
            client.post("/users", json={"users": [{"user_id": "new", "columns": {"Land": land}}]})
            assert set(items(client, user_id="new", k=2)) == set(own)
    assert set(RecPFN.load(tmp_path).recommend(["new"], k=2, on_unknown="ignore")["item_id"]) == set("ab")


def test_a_merge_equals_the_librarys_before_and_after_the_refresh(client, shop):
    library = RecPFN.load(shop)
    both = library.history("u1") + library.history("u2")
    send(client, "u1", "i20", timestamp=LATER)
    client.post("/users/merge", json={"guest_id": "u1", "user_id": "u2"})
    library.update(pl.DataFrame({"user": ["u1"], "item": "i20", "time": LATER})).merge_users({"u1": "u2"})
    assert sorted(library.history("u2")) == sorted([*both, "i20"]) and "u1" not in library.users
    for _ in range(2):
        offered = items(client, user_id="u2", k=40)
        assert set(offered) == {f"i{n}" for n in range(40)} - {*both, "i20"}
        assert client.post("/recommend", json={"user_id": "u1"}).json()["unknown"] == ["u1"]
        client.post("/refresh")
    assert RecPFN.load(shop).history("u2") == library.history("u2")
    with pytest.raises(DataError, match="circle"):
        library.merge_users({"a": "b", "b": "c", "c": "b"})


def test_a_batch_equals_its_questions(client):
    questions = [{"user_id": "u1"}, {"history": ["i1"], "k": 2}, {"item_id": "i5", "deny": ["i6"]}]
    singly = [client.post("/recommend", json=question).json() for question in questions]
    assert client.post("/batch", json={"questions": questions}).json() == {"answers": singly}
    faulty = client.post("/batch", json={"questions": [*questions, {"user_id": "u1", "where": {"colour": 1}}]})
    assert faulty.status_code == 422 and "questions.3" in faulty.text


def test_placements_reload_and_a_bad_file_leaves_the_old_rules(shop, tmp_path):
    def length():
        return len(client.post("/placements/top", json={}).json()["slots"]["top"])

    (site := tmp_path / "site.toml").write_text(slot := '[slots.top]\nquestion = "trending"\n')
    with client_of(shop, placements=site) as client:
        site.write_text(slot + "k = 2")
        wait_until(lambda: length() == 2)
        site.write_text(slot + "k = 3\nwhere.colour = 1")
        wait_until(lambda: client.get("/health").json()["problems"] == ["placements"])
        assert length() == 2
        site.write_text(slot + "k = 4")
        wait_until(lambda: length() == 4 and client.get("/health").json()["status"] == "ok")


def test_refreshes_that_wait_together_share_one(client):
    with ThreadPoolExecutor(6) as pool:
        assert {own.status_code for own in pool.map(client.post, ["/refresh"] * 6)} == {204}
    assert any(f"recpfn_refreshes_total {n}.0" in client.get("/metrics").text for n in (1, 2))


def test_not_all_users_can_be_removed_at_once(tmp_path):
    RecPFN("markov").fit(ring(users=4)).save(tmp_path)
    with client_of(tmp_path) as client, ThreadPoolExecutor(4) as pool:
        statuses = sorted(own.status_code for own in pool.map(client.delete, [f"/users/u{n}" for n in range(4)]))
        assert statuses == [202, 202, 202, 409] and client.post("/refresh").status_code == 204


def test_each_token_has_its_rights(shop):
    tokens = {right: right.ljust(16, "x") for right in ("ask", "events", "manage")}
    calls = [("POST", "/recommend"), ("POST", "/events"), ("DELETE", "/users/who"), ("POST", "/audience")]
    calls += [("POST", "/items"), ("POST", "/users/merge"), ("GET", "/metrics")]
    with client_of(shop, tokens=tokens, token="a" * 16) as client:
        passed = {
            right: "".join(
                "-+"[client.request(*call, headers={"Authorization": f"Bearer {token}"}).status_code != 403]
                for call in calls
            )
            for right, token in (tokens | {"all": "a" * 16}).items()
        }
    assert passed == {"ask": "+------", "events": "-+-----", "manage": "+-+++++", "all": "+++++++"}


@pytest.mark.parametrize("version", [2, 3, 4, 5, 6, 7, 8])
def test_a_journal_of_each_format_is_taken_in(shop, version):
    shutil.copy(Path(__file__).parents[1] / "fixtures" / f"journal-{version}.sqlite", shop / stores.NAME)
    with client_of(shop) as client:
        assert len(offered := items(client, user_id="account", k=40)) == 38 and not {"i20", "i21"} & set(offered)
    assert (saved := RecPFN.load(shop)).history("account") == ["i20"] and "u1" not in saved.users


def test_a_refresh_frees_the_old_tables_without_a_collection(client, shop):
    def held():
        return sum(isinstance(own, Dataset) for own in gc.get_objects())

    def use(number):
        send(client, "new", "i20", key=str(number))
        client.post("/items", json={"items": [{"item_id": "i31", "columns": {"shelf": str(number)}}]})
        items(client, user_id="new", where={"in_stock": True})
        assert client.post("/recommend", json={"user_id": "u1", "where": {"nothing": 1}}).is_client_error
        assert client.post("/refresh").is_success

    use(0)
    gc.collect()
    gc.disable()
    try:
        before = held()
        for number in range(1, 4):
            use(number)
        assert held() <= before + 1
    finally:
        gc.enable()
