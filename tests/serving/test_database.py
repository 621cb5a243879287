"""The journal in a real PostgreSQL, as operators set it up and as it fails."""

import threading
import time
from contextlib import closing

import pytest
from served import client_of, execute, items, new_database, send

from benchmarks.servers import wait_until
from recpfn import RecPFN
from recpfn.experiments import analyse, analyse_parts
from recpfn.serving.journal import answer_tables, schema
from recpfn.serving.journal.entries import Operation, Posted
from recpfn.serving.journal.journal import Journal, insert_rows
from recpfn.serving.journal.stores import StoreError


@pytest.mark.parametrize("refreshes", [False, True])
def test_a_failover_loses_nothing_that_a_replica_holds_and_a_retry_counts_once(shop, postgres, refreshes):
    url = new_database(postgres)
    with client_of(shop, store=url, keep_answers=1000) as one, client_of(shop, store=url) as other:
        send(one, "early", "i1")
        postgres.copy()
        for n in range(5):
            send(one, "lagging", f"i{n}", key=n)
        one.delete("/items/i30")
        one.post("/items", json={"items": [{"item_id": "i31", "columns": {"shelf": "old"}}]})
        wait_until(lambda: other.get("/health").json()["pending"] == 8)
        if refreshes:
            one.delete("/users/early?wait=true")
        postgres.fail_over()
        wait_until(lambda: "accepted" in send(other, "lagging", "i4", key=4))
        other.post("/items", json={"items": [{"item_id": "i31", "columns": {"shelf": "new"}}]})
        send(other, "lagging", "i5", key=5)
        wait_until(lambda: one.post("/console/customer", json={"user_id": "lagging"}).json()["events"] == 6)
        wait_until(lambda: one.post("/refresh").status_code == 204)
        assert items(one, user_id="lagging", where={"shelf": "new"}) == ["i31"]
        if not refreshes:
            with closing(Journal(shop, url)) as journal:
                assert answer_tables.read_logs(journal)[1].height == 6
    saved = RecPFN.load(shop)
    assert saved.history("lagging") == [f"i{n}" for n in range(6)] and ("early" in saved.users) != refreshes
    assert "i30" not in saved.trending(40)["item_id"]


def test_a_replica_that_returns_after_another_has_refreshed_still_writes_back(shop, postgres):
    url = new_database(postgres)

    def post(journal, user, item):
        journal.add_events([Posted(item, Operation("event", user, {"item_id": item, "timestamp": time.time()}))])

    with closing(Journal(shop, url)) as away:
        postgres.copy()
        post(away, "ann", "i1")
        post(away, "bob", "i1")
        away.add([Operation("remove user", "u7", {})])
        postgres.fail_over()
        with client_of(shop, store=url) as client:
            send(client, "ann", "i2")
            client.delete("/users/bob?wait=true")
            with pytest.raises(StoreError):
                away.after(0)
            time.sleep(1)  # before which it does not connect again
            away.after(0)
    saved = RecPFN.load(shop)
    assert saved.history("ann") == ["i1", "i2"] and not {"bob", "u7"} & set(saved.users)


def test_tables_of_version_2_are_migrated(shop, postgres):
    url = new_database(postgres)
    with closing(Journal(shop, url)) as journal:
        journal.add([Operation("remove user", "u7", {})])
    for column in (column for columns in schema.ADDED_COLUMNS.values() for column in columns):
        execute(url, f"ALTER TABLE {column.table.name} DROP COLUMN {column.name}")
    execute(url, "UPDATE recpfn_version SET version = 2")
    with client_of(shop, store=url) as client:
        assert send(client, "ann", "i1")["accepted"] == 1
    assert {"ann", "u7"} & set(RecPFN.load(shop).users) == {"ann"}


@pytest.mark.parametrize("is_shared", [False, True])
def test_the_logs_read_in_parts_give_the_report_of_the_whole(shop, postgres, is_shared, monkeypatch):
    monkeypatch.setattr(answer_tables, "READ_AT_ONCE", 40)
    monkeypatch.setattr(answer_tables, "PRUNED_AT_ONCE", 40)
    users = [None, *(f"{'aB_é'[n % 4]}{n}" for n in range(60))]
    arms = [("home", "home", "control", 0.5), ("home", "home", "ours", 0.5), ("mail", None, None, None)]
    answers = [answer_tables.Answered(f"a{n}", n, users[n % 61], *arms[n % 3], "[]") for n in range(300)]
    types = ["view", "purchase", "purchase", "return"]
    events = [
        (n + 0.5, users[1 + n % 47], "i1", types[n % 4], None, n, f"a{n}" if n % 3 else None, None) for n in range(400)
    ]
    with closing(Journal(shop, new_database(postgres) if is_shared else None)) as journal:
        answer_tables.write(journal.store, [(answer, []) for answer in answers])
        with journal.store.transaction(writes=True) as connection:
            insert_rows(connection, schema.OUTCOMES, events)
        parts = list(answer_tables.read_log_parts(journal))
        in_parts = analyse_parts(parts, answer_tables.read_starts(journal))
        whole = analyse(*answer_tables.read_logs(journal))
        start = 0.0
        while (start := answer_tables.prune(journal.store, start, 1000, ["home"])) < 1000:
            pass
        pruned = analyse_parts(answer_tables.read_log_parts(journal), answer_tables.read_starts(journal))
        assert len(answer_tables.read_logs(journal)[0]) < 200 and not any(slot["shown"] for slot in pruned.slots)
    assert [arm["revenue"] for arm in pruned.outcomes[0].arms] == [
        pytest.approx(arm["revenue"]) for arm in whole.outcomes[0].arms
    ]
    assert (
        max(events.height for _, events in parts) < 60 and in_parts.slots[0]["bought"] and str(in_parts) == str(whole)
    )


def test_in_sql_ascii_an_event_counts_once(shop, postgres):
    with client_of(shop, store=new_database(postgres, "ENCODING 'SQL_ASCII' TEMPLATE template0")) as client:
        send(client, "Zoë", "i1")
        for _ in range(2):
            assert client.post("/refresh").status_code == 204
    assert RecPFN.load(shop).history("Zoë") == ["i1"]


def test_a_shop_in_another_schema_has_a_journal_of_its_own(shop, original, postgres, tmp_path):
    url = new_database(postgres)
    execute(url, "CREATE SCHEMA shop_b")
    other = tmp_path / "other"
    RecPFN.load(original).save(other)
    with (
        client_of(shop, store=url) as one,
        client_of(other, store=f"{url}?options=-csearch_path%3Dshop_b,public") as two,
    ):
        send(one, "of_a", "i1")
        send(two, "of_b", "i1")
        assert one.post("/refresh").status_code == two.post("/refresh").status_code == 204
    assert [{"of_a", "of_b"} & set(RecPFN.load(folder).users) for folder in (shop, other)] == [{"of_a"}, {"of_b"}]


def test_events_are_taken_while_the_deletion_of_old_answers_is_stuck(shop, postgres, monkeypatch):
    def stuck(*arguments):
        has_started.set()
        may_end.wait(60)
        return prune(*arguments)

    has_started, may_end, prune = threading.Event(), threading.Event(), answer_tables.prune
    monkeypatch.setattr(answer_tables, "prune", stuck)
    with client_of(shop, store=new_database(postgres), keep_answers=3600) as client:
        try:
            assert has_started.wait(30)
            started = time.monotonic()
            assert send(client, "new", "i1")["accepted"] == 1
            assert time.monotonic() < started + 50  # that is, before the deletion gave up
        finally:
            may_end.set()


def test_old_answers_are_deleted_a_few_at_a_time(shop, postgres, monkeypatch):
    monkeypatch.setattr(answer_tables, "PRUNED_AT_ONCE", 10)
    rows = [(answer_tables.Answered(f"a{n}", n, None, "home", None, None, None, "[]"), []) for n in range(40)]
    with closing(Journal(shop, new_database(postgres))) as journal:
        answer_tables.write(journal.store, rows)
        assert [answer_tables.prune(journal.store, start, 30, []) for start in (0, 11, 22)] == [11, 22, 30]
        assert answer_tables.read_logs(journal)[0]["logged"].to_list() == list(range(30, 40))
