"""Many shops in one service."""

import asyncio
import gc
import shutil
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families
from served import ORIGIN, Browser, authorization_for, signed_customer

from benchmarks.servers import free_port, wait_until
from recpfn import RecPFN
from recpfn.serving.http import answers, service
from recpfn.serving.journal import refreshing
from recpfn.serving.journal.refresh import is_preparation_saved
from recpfn.serving.options import ServiceOptions
from recpfn.serving.shops import creating, memory, pool, shop
from recpfn.serving.shops.app import create_shops_app

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
OPERATOR = "o" * 16
pytestmark = pytest.mark.filterwarnings("ignore::recpfn.DataWarning")


@pytest.fixture
def root(quick_original, tmp_path, monkeypatch):
    monkeypatch.setattr(shop, "CHECKING", 0)
    for name in "abc":
        shutil.copytree(quick_original, tmp_path / "shops" / name)
    return tmp_path / "shops"


def operator_of(root, **defaults):
    app = create_shops_app(ServiceOptions(root, **defaults), OPERATOR, "64GiB")
    return TestClient(app, headers=bearer(OPERATOR))


@pytest.fixture
def client(root):
    with operator_of(root) as client:
        yield client


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def ask(client, name, user="new", **how):
    return client.post(f"/shops/{name}/recommend", json={"user_id": user, "k": 1}, **how)


def first_item(client, name):
    return ask(client, name).json()["items"][0]["item_id"]


def send(client, name, item, **how):
    return client.post(
        f"/shops/{name}/events", json={"events": [{"id": item, "user_id": "new", "item_id": item}]}, **how
    )


def loaded(client):
    return [state["name"] for state in client.get("/shops").json() if state["loaded"]]


def test_each_shop_has_its_own_events_tokens_and_metrics(client, root):
    of_a, of_b = authorization_for(root / "a"), authorization_for(root / "b")
    assert ask(client, "b", headers=of_a).status_code == 401 and loaded(client) == []
    assert send(client, "a", "i7", headers=of_a).is_success and ask(client, "b", headers=of_b).json()["unknown"]
    assert first_item(client, "a") == "i8" and ask(client, "b", headers=of_a).status_code == 401
    for method, path in (("GET", "/shops"), ("GET", "/shops/a"), ("DELETE", "/shops/b"), ("GET", "/metrics")):
        assert client.request(method, path, headers=of_a).status_code == 401
    only_asking = bearer(client.get("/shops/a").json()["tokens"]["ask"])
    assert ask(client, "a", headers=only_asking).is_success
    assert send(client, "a", "i1", headers=only_asking).status_code == 403

    def events_by_shop(text):
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        return {sample.labels["shop"]: sample.value for sample in samples if sample.name == "recpfn_events_total"}

    assert events_by_shop(client.get("/metrics").text) == {"a": 1, "b": 0}
    assert events_by_shop(client.get("/shops/b/metrics", headers=of_b).text) == {"b": 0}
    assert "console" in client.get("/shops/a/", headers={"Authorization": ""}).text


def test_no_name_is_read_as_a_path(client, root, quick_original):
    shutil.copytree(quick_original, root.parent / "outside")
    for name in ("%2e%2e", "..%2foutside", "a%2f..%2fb", "A", "a%00", "x" * 300, "%2e", "token"):
        assert ask(client, name).status_code == 404, name
        assert client.delete(f"/shops/{name}").status_code in (404, 405)
    for name in ("%2e%2e", ".hidden", "Big", "a%20b", "-o", "x" * 64):
        assert client.put(f"/shops/{name}", files={"events": b""}).status_code == 422, name
    assert [state["name"] for state in client.get("/shops").json()] == ["a", "b", "c"]


def test_a_copied_folder_opens_to_neither_the_token_nor_the_visitors_of_its_original(root):
    (root / "b" / "shop.toml").write_text(f'allow_origins = ["{ORIGIN}"]')
    with operator_of(root) as client:
        of_b, customer = authorization_for(root / "b"), signed_customer(root / "b", "u1")
        shutil.copytree(root / "b", root / "a copy")
        shutil.copytree(root / "b", root / "a plain copy", ignore=shutil.ignore_patterns(".shop"))
        assert ask(client, "a copy", headers=of_b).status_code == 401
    with operator_of(root) as client:
        for name, status in (("a copy", 401), ("a plain copy", 401), ("b", 200)):
            assert ask(client, name, headers=of_b).status_code == status
            assert Browser(client, customer, prefix=f"/shops/{name}").place("for_you").status_code == status
        assert Browser(client, prefix="/shops/a").place("for_you").status_code == 403


def test_settings_placements_tokens_and_saves_count_without_a_restart(client, root, monkeypatch):
    monkeypatch.setattr(service, "AWAKE", 0)
    assert client.post("/shops/a/placements/top", json={}).status_code == 404
    (root / "a" / "placements.toml").write_text('[slots]\ntop = { question = "trending", k = 2 }')
    (root / "a" / "shop.toml").write_text('log_answers = "1d"')
    assert list(client.post("/shops/a/placements/top", json={}).json()["answer_ids"]) == ["top"]
    earlier = authorization_for(root / "a")
    (root / "a" / "token").unlink()
    assert ask(client, "a", headers=earlier).status_code == 401
    assert not ask(client, "a", "u1", headers=authorization_for(root / "a")).json()["unknown"]
    RecPFN.load(root / "a").remove_users(["u1"]).save(root / "a")
    assert ask(client, "a", "u1").json()["unknown"] == ["u1"]


def test_the_least_recently_used_shop_makes_room_and_loses_nothing(root, monkeypatch, request):
    gc.disable()  # so that a cycle which keeps an unloaded shop's tables always shows
    request.addfinalizer(gc.enable)
    with operator_of(root, origins=(ORIGIN,)) as client:
        shops = client.app.state.pool
        size = memory.estimate_size(root / "a")
        monkeypatch.setattr(memory, "resident_bytes", lambda: size * len(shops.loaded))
        shops.budget = shops.budget._replace(service=2.5 * size)
        guest = Browser(client, prefix="/shops/b").as_guest()
        assert (
            send(client, "a", "i7").is_success and send(client, "b", "i20").is_success and guest.send("i30").is_success
        )
        tables_of_b = weakref.ref(shops.shops["b"].loaded.service.live.snapshot)
        assert ask(client, "a").is_success and ask(client, "c").is_success
        assert loaded(client) == ["a", "c"] and tables_of_b() is None
        assert first_item(client, "b") == "i21" and guest.items("for_you")[0] == "i31"
        assert send(client, "b", "i20").json()["repeated"] == 1 and loaded(client) == ["b", "c"]


def test_no_request_fails_while_shops_push_each_other_out(client):
    client.app.state.pool.most_loaded = 1

    def visit(number):
        return send(client, "abc"[number % 3], f"i{number}").status_code

    with ThreadPoolExecutor(3) as threads:
        assert set(threads.map(visit, [0, 1, 3, 2, 4, 6, 5, 8, 7])) == {200}
    counts = [
        client.post(f"/shops/{name}/console/customer", json={"user_id": "new"}).json()["events"] for name in "abc"
    ]
    assert counts == [3, 3, 3]


def test_an_unloaded_shops_journal_is_taken_in_without_a_request(root):
    with operator_of(root) as client:
        send(client, "b", "i7")
    assert "new" not in RecPFN.load(root / "b").users
    with operator_of(root) as client:
        wait_until(lambda: 'recpfn_refreshes_total{shop="b"} 1' in client.get("/metrics").text)
    assert RecPFN.load(root / "b").history("new") == ["i7"]


def test_a_damaged_shop_fails_alone_and_recovers(client, root, monkeypatch):
    assert ask(client, "c").is_success
    for file in (*root.glob("a/data-*/*.npy"), *root.glob("c/data-*/*.npy")):
        file.write_bytes(b"")
    (root / "b" / "shop.toml").write_text("log_answer = 1")
    refusal = ask(client, "a")
    assert refusal.status_code == ask(client, "b").status_code == 503 and str(root) not in refusal.text
    assert client.get("/shops/a/health").json()["problems"] == ["folder"] and ask(client, "c", "u1").is_success
    damaged, misspelt, fine = (state["problem"] for state in client.get("/shops").json())
    assert "damaged" in damaged and "did you mean 'log_answers'" in misspelt and fine is None
    (root / "b" / "shop.toml").unlink()
    assert ask(client, "b").is_success and client.delete("/shops/a").status_code == 204


def test_a_flooded_or_refreshing_shop_holds_no_other_up_and_can_be_deleted(client, root, monkeypatch):
    release, stuck, refreshes = threading.Event(), [], []
    trending = answers.trending

    def stall_if_flooded(snapshot, asked):
        if asked.k == 1:
            stuck.append(release)
            release.wait(60)
        return trending(snapshot, asked)

    async def endless_refresh(*_):
        refreshes.append(asyncio.current_task())
        await asyncio.Event().wait()

    monkeypatch.setattr(answers, "trending", stall_if_flooded)
    monkeypatch.setattr(refreshing, "run_refresh", endless_refresh)
    monkeypatch.setattr(pool, "OPEN_REQUESTS", 0)
    with ThreadPoolExecutor(41) as threads:
        try:
            refresh = threads.submit(client.post, "/shops/b/refresh")
            flood = [threads.submit(client.post, "/shops/a/trending", json={"k": 1}) for _ in range(40)]
            wait_until(lambda: refreshes and stuck and client.app.state.pool.shops["a"].n_requests == 40)
            assert send(client, "c", "i7").is_success and client.post("/shops/c/trending", json={}).is_success
            assert client.delete("/shops/b").status_code == 204 and not any(reply.done() for reply in flood)
        finally:
            release.set()
        assert refresh.result().status_code == 503 and refreshes[0].cancelled()
        assert all(reply.result().is_success for reply in flood)
    assert ask(client, "b").status_code == 404 and sorted(path.name for path in root.glob("*/")) == ["a", "c"]


def test_a_faulty_upload_is_refused_with_its_cause_and_leaves_nothing(root, monkeypatch):
    async def fit_by_copying(arguments, folder):
        assert arguments[0] == "events-0-.._.._x.csv"
        shutil.copytree(root / "a", folder / "shop")
        return 0, ""

    monkeypatch.setattr(creating, "run_fit", fit_by_copying)
    monkeypatch.setattr(creating, "UPLOAD_BYTES", 2000)
    events = {"events": ("../../x.csv", b"")}
    slot = '[slots]\ntop = { question = "trending", columns = ["shelv"] }'
    with operator_of(root) as client:
        before = set(root.iterdir())
        for parts, status, cause in (
            ({"events": b"x" * 3000}, 413, "limit of 2,000 bytes"),
            ({"users": b""}, 422, "the part events"),
            (events | {"item": b""}, 422, "no part 'item'"),
            (events | {"settings": b'allow_origins = ["*"]'}, 422, "An origin is"),
            (events | {"placements": slot.encode()}, 422, "Did you mean 'shelf'"),
        ):
            reply = client.put("/shops/new", files=parts)
            assert (reply.status_code, set(root.iterdir())) == (status, before) and cause in reply.json()["detail"]
        assert client.put("/shops/a", files=events).status_code == 409


def test_shops_share_their_weights_and_save_what_their_placements_need(original, tmp_path):
    for name in "ab":
        shutil.copytree(original, tmp_path / name)
    (tmp_path / "a" / "placements.toml").write_text('[slots]\nsoon = { question = "for_you", within = "3d" }')
    with operator_of(tmp_path) as client:
        assert ask(client, "a").is_success and ask(client, "b").is_success
        a, b = (own.loaded.service.live for own in client.app.state.pool.shops.values())
        assert a.snapshot.model is b.snapshot.model
        wait_until(
            lambda: (
                a.stats.own("refreshes") and not client.app.state.pool.shops["a"].loaded.service.refresher.is_running
            )
        )
        assert is_preparation_saved(a.folder, a.snapshot) and not b.stats.own("refreshes")


def test_the_command_takes_an_upload_and_keeps_events_through_a_kill(serve, root):
    process, client = serve(served=f"--shops={root}")
    client.headers.update(authorization_for(root))
    refused = client.put("/shops/tea", files={"events": ("orders.csv", b"just,a,header\n")})
    assert refused.status_code == 422 and "orders.csv" in refused.json()["detail"]
    files = {name: (f"{name}.csv", (EXAMPLES / f"{name}.csv").read_bytes()) for name in ("events", "items")}
    created = client.put("/shops/tea", files=files, timeout=600)
    assert created.status_code == 201, created.text
    assert not ask(client, "tea", 17, headers=bearer(created.json()["tokens"]["ask"])).json()["unknown"]
    assert send(client, "a", "i7").is_success
    process.send_signal(signal.SIGKILL)
    process.wait()
    with operator_of(root) as again:
        assert first_item(again, "a") == "i8" and ask(again, "tea", 17).is_success


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--workers", 2], "Drop --workers"),
        (["a"], "either a saved folder"),
        (["--memory-limit", "600MiB"], "1GiB or more"),
    ],
)
def test_flags_that_do_not_go_with_many_shops_are_refused(command, root, flags, cause):
    status, _, errors = command("serve", "--shops", root, "--port", free_port(), *flags)
    assert status == 2 and cause in errors
