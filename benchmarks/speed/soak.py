"""Two replicas of two workers behind nginx, under mixed load, while their parts are killed."""

import itertools
import random
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import httpx
import psutil

from benchmarks import servers
from benchmarks.speed.bench import Bench
from benchmarks.speed.service import Replica, fresh_beauty, running
from benchmarks.tables import Row
from recpfn import RecPFN

MINUTES, CLIENTS, PAUSE = 10, 4, 0.02  # the last in seconds, between a client's requests
SHARES = {"question": 0.8, "event": 0.19, "stock": 0.009, "removal": 0.001}
KILLS = {0.15: "worker", 0.35: "replica", 0.55: "PostgreSQL", 0.75: "worker"}  # by the share of the time


@dataclass
class Ledger:
    """What one client sent. It has users of its own, so that it knows what each must have in the end."""

    histories: dict[str, list[str]] = field(default_factory=dict)
    removed: set[str] = field(default_factory=set)
    statuses: Counter = field(default_factory=Counter)


def soak(bench: Bench) -> Iterator[Row]:
    """Ten minutes, in which two workers, a replica and PostgreSQL are killed. Changes are sent until acknowledged."""
    folder = fresh_beauty(bench)
    before = RecPFN.load(folder)
    users, items = before.users.to_list(), list(before.titles)
    with servers.postgres() as postgres:
        flags = "--workers", 2, "--store", postgres.url, "--refresh-every", 60, "--trust-proxy"
        with (
            running(folder, *flags) as one,
            running(folder, *flags) as two,
            servers.nginx([one.port, two.port]) as address,
            ThreadPoolExecutor(CLIENTS + 1) as pool,
        ):
            end = time.monotonic() + 60 * MINUTES
            clients = [pool.submit(_client, address, n, users[n::CLIENTS], items, end) for n in range(CLIENTS)]
            killer, memory = pool.submit(_kill, one, two, postgres, end), list[list[float]]()
            while (left := end - time.monotonic()) > 0:
                memory += [[]] * (len(memory) < MINUTES - left // 60)
                with suppress(psutil.Error):
                    memory[-1].append(one.mib() + two.mib())
                time.sleep(2)
            ledgers = [client.result() for client in clients]
            killer.result()
            httpx.post(f"{address}/refresh", timeout=600, trust_env=False).raise_for_status()
    after, statuses = RecPFN.load(folder), sum((own.statuses for own in ledgers), Counter())
    held, sent = set(after.users), {user: own for ledger in ledgers for user, own in ledger.histories.items()}
    removed = set().union(*(ledger.removed for ledger in ledgers))
    figures = {
        "questions answered / failed": [statuses["question", True], statuses["question", False]],
        "changes refused, and sent again": sum(statuses[kind, False] for kind in SHARES if kind != "question"),
        "events acknowledged": statuses["event", True],
        "users whose history differs from what was sent": sum(
            user not in held or after.history(user) != own for user, own in sent.items()
        ),
        "users removed / back": [len(removed), len(removed & held)],
        "MiB of both replicas, each minute's median": " ".join(f"{statistics.median(own):.0f}" for own in memory),
    }
    yield from ({"what": name, "count": value} for name, value in figures.items())


def _client(address: str, number: int, users: list[Any], items: list[Any], end: float) -> Ledger:
    ledger, rng, keys = Ledger(), random.Random(number), itertools.count()

    def call(kind: str, method: str, path: str, body: object = None) -> bool:
        try:
            is_done = client.request(method, path, json=body).is_success
        except httpx.TransportError:
            is_done = False
        ledger.statuses[kind, is_done] += 1
        time.sleep(PAUSE if is_done else 0.3)
        return is_done

    with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
        while time.monotonic() < end:
            [kind], user, item = (
                rng.choices(list(SHARES), list(SHARES.values())),
                f"new-{number}-{rng.randrange(400)}",
                rng.choice(items),
            )
            request: tuple
            if kind == "question" or user in ledger.removed:
                call("question", "POST", "/recommend", {"user_id": rng.choice([user, rng.choice(users)])})
                continue
            if kind == "event":
                request = "POST", "/events", {"events": [{"id": next(keys), "user_id": user, "item_id": item}]}
                ledger.histories.setdefault(user, []).append(item)
            elif kind == "stock":
                request = "POST", "/items", {"items": [{"item_id": item, "columns": {"stock": rng.randrange(9)}}]}
            else:
                ledger.removed.add(user := rng.choice([user, rng.choice(users)]))
                ledger.histories.pop(user, None)
                request = "DELETE", f"/users/{user}"
            while not call(kind, *request):
                pass
    return ledger


def _kill(one: Replica, two: Replica, postgres: servers.Postgres, end: float) -> None:
    for share, victim in KILLS.items():
        time.sleep(max(end - (1 - share) * 60 * MINUTES - time.monotonic(), 0))
        if victim == "worker":
            (one if share < 0.5 else two).processes()[1].kill()
        else:
            stop, start = (one.kill, one.start) if victim == "replica" else (postgres.crash, postgres.start)
            stop()
            time.sleep(10)
            start()
