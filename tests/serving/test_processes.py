"""Workers, replicas, PostgreSQL and nginx, as real processes."""

import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import threading
import uuid
from itertools import islice
from pathlib import Path

import httpx
import psutil
import psycopg
import pytest
from served import authorization_for, client_of, items, send

from benchmarks import servers
from benchmarks.servers import wait_until
from recpfn import DataError, RecPFN
from recpfn.serving import server
from recpfn.serving.http.app import create_app

ROOT = Path(__file__).parents[2]
ANEW = {"Connection": "close"}  # so that any worker may get the next request


@pytest.fixture
def store(postgres):
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE d{(name := uuid.uuid4().hex)}")
    return postgres.url.removesuffix("postgres") + f"d{name}"


def test_workers_share_events_and_metrics_and_a_dead_one_is_replaced(serve, shop):
    process, client = serve("--workers", 2)
    client.headers.update(ANEW)
    first, second = psutil.Process(process.pid).children()

    def answers_without(asleep):
        """Not yet while either is starting, and may hold the journal."""
        asleep.suspend()
        try:
            return client.get("/ready", timeout=2).is_success
        except httpx.TimeoutException:
            return False
        finally:
            asleep.resume()

    wait_until(lambda: answers_without(first) and answers_without(second))
    for asleep, step in ((first, lambda: send(client, "new", "i20")), (second, lambda: items(client, user_id="new"))):
        asleep.suspend()
        found = step()
        asleep.resume()
    assert found[0] == "i21"
    first.kill()
    wait_until(lambda: len([own for own in psutil.Process(process.pid).children() if own.pid != first.pid]) == 2)
    text = client.get("/metrics").text
    assert all(f'_count{{route="/{route}",status="200"}} 1.0' in text for route in ("events", "recommend"))
    assert "recpfn_events_total 1.0" in text
    process.terminate()
    assert process.wait() == 0 and RecPFN.load(shop).history("new") == ["i20"]


def test_replicas_share_all_changes_and_outlive_postgresql(shop, postgres, store):
    with client_of(shop, store=store) as one, client_of(shop, store=store) as other:
        assert send(one, "new", "i20")["accepted"] == send(other, "new", "i20")["repeated"] == 1
        one.delete("/items/i21")
        wait_until(lambda: not {"i20", "i21"} & set(items(other, user_id="new", k=40)))
        other.delete("/users/u7?wait=true")
        wait_until(lambda: one.get("/health").json()["pending"] == 0)
        assert "recpfn_refreshes_total 0.0" in one.get("/metrics").text + other.get("/metrics").text
        send(one, "later", "i30")
        postgres.crash()
        try:
            refused = one.post("/events", json={"events": [{"id": 2, "user_id": "new", "item_id": "i5"}]})
            assert refused.status_code == 503 and postgres.password not in refused.text
            assert items(one, user_id="later", k=1) == ["i31"] and one.get("/ready").status_code == 204
            wait_until(lambda: "store" in other.get("/health").json()["problems"])
        finally:
            postgres.start()
        wait_until(lambda: "accepted" in send(other, "new", "i5", key=2))
        wait_until(lambda: one.get("/health").json()["status"] == "ok")
    saved = RecPFN.load(shop)
    assert (saved.history("new"), saved.history("later")) == (["i20", "i5"], ["i30"]) and "u7" not in saved.users
    assert not any(postgres.password.encode() in path.read_bytes() for path in shop.rglob("*") if path.is_file())


def test_a_store_refuses_another_folder(shop, original, store, tmp_path):
    with client_of(shop, store=store) as client:
        client.delete("/users/u7?wait=true")
    with pytest.raises(DataError, match="another folder"):
        client_of(shutil.copytree(original, tmp_path / "other"), store=store)


@pytest.mark.parametrize(
    "sent",
    [b"", b"POST /events HTTP/1.1\r\nHo", b"POST /events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"],
)
def test_a_stalled_client_is_cut_off(sent, shop, monkeypatch):
    monkeypatch.setattr(server, "STALLED", 0.2)
    monkeypatch.setattr(server.gc, "freeze", lambda: None)
    with server.listen(servers.HOST, port := servers.free_port()) as listener:
        monkeypatch.setattr(server.os, "getppid", lambda: 1)
        (thread := threading.Thread(target=server.run, args=[create_app(shop, trust_proxy=True), listener, 1])).start()
        try:
            wait_until(lambda: servers.is_listening(port))
            with socket.create_connection((servers.HOST, port), 15) as client:
                client.sendall(sent)
                assert client.recv(1) == b""
        finally:
            monkeypatch.setattr(server.os, "getppid", lambda: 2)  # which stops it
            thread.join()


@pytest.mark.skipif(not servers.program("nginx"), reason="nginx is not installed")
def test_the_printed_token_is_needed_behind_nginx_too_unless_the_proxy_is_trusted(serve, shop):
    process, direct = serve(stderr=subprocess.PIPE, text=True)
    link, curl = islice((line.strip() for line in process.stderr if line.startswith("    ")), 2)
    assert link == f"{direct.base_url}/#token={(shop / 'token').read_text().strip()}"
    assert len(json.loads(subprocess.check_output([*shlex.split(curl), "--silent", "--noproxy", "*"]))) == 10
    for example in (True, False):  # the project's, and nginx's own defaults
        with servers.nginx([direct.base_url.port], example) as address:
            assert httpx.delete(f"{address}/users/u1", trust_env=False).status_code == 401
    with socket.create_connection((servers.HOST, direct.base_url.port)) as stalled:
        stalled.sendall(b"POST /events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        process.send_signal(signal.SIGTERM)
        process.wait(60)
    with servers.nginx([serve("--trust-proxy")[1].base_url.port]) as address:
        for origin, status in ((address, 200), ("http://other.example", 403)):
            assert httpx.get(f"{address}/items", headers={"Origin": origin}, trust_env=False).status_code == status


def test_the_dockerfiles_steps_give_a_service_that_compiles_nothing(tmp_path):
    """With no container engine: in a folder that stands for /app, on this environment's copies of the dependencies."""
    steps = re.findall(r"^([A-Z]+) (.*)", (ROOT / "deploy" / "Dockerfile").read_text().replace("\\\n", ""), re.M)
    settings, port = dict(os.environ), servers.free_port()
    settings.pop("PYTHONPATH", None)  # the installed package must run, and not the checkout
    for verb, rest in ((verb, rest.replace("/app", str(tmp_path))) for verb, rest in steps):
        if verb == "ENV":
            settings |= {
                k: os.path.expandvars(v) for k, v in (pair.split("=") for pair in rest.split()) if "NUMBA" not in k
            }
        elif verb == "COPY":
            source, target = ROOT / rest.split()[0], tmp_path / rest.split()[1]
            shutil.copytree(source, target, symlinks=True) if source.is_dir() else shutil.copy(source, target)
        elif verb == "RUN" and not rest.startswith("useradd"):
            offline = rest.replace("install", "install --no-deps --no-build-isolation")
            offline = re.sub(r"PIP_BUILD_CONSTRAINT=\S+", "", offline)  # which pip refuses without isolation
            subprocess.run(
                offline.replace("python -m venv", f"{sys.executable} -m venv"),
                shell=True,
                check=True,
                cwd=tmp_path,
                env=settings,
            )
            for packages in tmp_path.glob("venv/lib/*/site-packages"):
                (packages / "borrowed.pth").write_text(str(Path(httpx.__file__).parents[1]))
    [entry] = [shlex.split(re.sub(r"[\[\],]", "", rest)) for verb, rest in steps if verb == "ENTRYPOINT"]
    fit = [*entry, "fit", ROOT / "docs/examples/events.csv", "--items", ROOT / "docs/examples/items.csv", "-o", "shop"]
    del settings["NUMBA_CACHE_DIR"]  # only the build had the tests' kernels, which spared it a minute
    subprocess.run([*entry, "recommend", *fit[2:-1], "lists.csv"], check=True, cwd=tmp_path, env=settings)
    subprocess.run(fit, check=True, cwd=tmp_path, env=settings)
    with subprocess.Popen([*entry, "serve", "shop", "--port", str(port)], cwd=tmp_path, env=settings) as process:
        try:
            wait_until(lambda: servers.is_listening(port))
            assert str(tmp_path) in " ".join(psutil.Process(process.pid).cmdline())
            with httpx.Client(base_url=f"http://{servers.HOST}:{port}", trust_env=False) as client:
                client.headers.update(authorization_for(tmp_path / "shop"))
                assert set(items(client, history=["BA1", "BA2"], k=3)) == {"BA3", "BA4", "BA5"}
        finally:
            process.kill()
    assert not list(tmp_path.glob("cache/kernels/*"))
