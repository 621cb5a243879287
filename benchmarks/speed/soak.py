"""Two replicas of two workers behind nginx, under mixed load, while their parts are killed, restarted and replaced."""

import itertools
import os
import random
import statistics
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

import httpx
import psutil

from benchmarks import servers
from benchmarks.speed.bench import Bench
from benchmarks.speed.service import AUTHORIZATION, Replica, fresh_beauty, start_replica
from benchmarks.tables import Row
from recpfn import RecPFN

MINUTES = int(os.environ.get("SOAK_MINUTES", 10))
N_CLIENTS = 4
NEW_USERS = 400  # of each client
PAUSE_SECONDS = 0.02  # between a client's requests
OUTAGE_SECONDS = 10
LAG_SECONDS = 5  # of the standby that takes over
SHARES = {"question": 0.8, "event": 0.19, "stock": 0.009, "removal": 0.001}


class Sent(NamedTuple):
    item: str
    standby_lagged: bool  # it was acknowledged after the standby's copy was taken, so replicas must write it back


class Client:
    """Sends mixed requests. It has users of its own, so that it knows what each must have in the end."""

    def __init__(self, number: int, users: list[Any], items: list[Any], standby_lags: threading.Event) -> None:
        self.number = number
        self.users = users
        self.items = items
        self.standby_lags = standby_lags
        self.rng = random.Random(number)
        self.keys = itertools.count()
        self.histories: dict[str, list[Sent]] = defaultdict(list)
        self.removed: set[str] = set()
        self.outcomes: Counter[tuple[str, bool]] = Counter()

    def run(self, address: str, end: float) -> None:
        with httpx.Client(base_url=address, headers=AUTHORIZATION, trust_env=False, timeout=60) as self.http:
            while time.monotonic() < end:
                self._act()

    def _act(self) -> None:
        [kind] = self.rng.choices(list(SHARES), list(SHARES.values()))
        new_user = f"new-{self.number}-{self.rng.randrange(NEW_USERS)}"
        any_user = self.rng.choice([new_user, self.rng.choice(self.users)])
        item = self.rng.choice(self.items)
        if kind == "question" or new_user in self.removed:
            self._call("question", "POST", "/recommend", {"user_id": any_user})
        elif kind == "event":
            event = {"id": next(self.keys), "user_id": new_user, "item_id": item}
            standby_lagged = self._change(kind, "POST", "/events", {"events": [event]})
            self.histories[new_user].append(Sent(item, standby_lagged))
        elif kind == "stock":
            row = {"item_id": item, "columns": {"stock": self.rng.randrange(9)}}
            self._change(kind, "POST", "/items", {"items": [row]})
        else:
            self.removed.add(any_user)
            self.histories.pop(any_user, None)
            self._change(kind, "DELETE", f"/users/{any_user}")

    def _change(self, kind: str, method: str, path: str, body: object = None) -> bool:
        """Send a change until it is acknowledged, and return whether the standby lagged meanwhile."""
        while True:
            lagged_before = self.standby_lags.is_set()
            if self._call(kind, method, path, body):
                return lagged_before or self.standby_lags.is_set()

    def _call(self, kind: str, method: str, path: str, body: object) -> bool:
        try:
            is_done = self.http.request(method, path, json=body).is_success
        except httpx.TransportError:
            is_done = False
        self.outcomes[kind, is_done] += 1
        time.sleep(PAUSE_SECONDS if is_done else 0.3)
        return is_done


def soak(bench: Bench) -> Iterator[Row]:
    """Ten minutes with kills, a failover and a rolling restart. Changes are sent until they are acknowledged."""
    folder = fresh_beauty(bench)
    before = RecPFN.load(folder)
    users = before.users.to_list()
    standby_lags = threading.Event()
    clients = [Client(n, users[n::N_CLIENTS], list(before.titles), standby_lags) for n in range(N_CLIENTS)]
    del before  # or the service would keep its files for it
    with servers.postgres() as postgres:
        flags = "--workers", 2, "--store", postgres.url, "--refresh-every", 60
        with (
            start_replica(folder, *flags) as one,
            start_replica(folder, *flags) as two,
            servers.nginx([one.port, two.port]) as address,
            ThreadPoolExecutor(N_CLIENTS + 1) as pool,
        ):
            start = time.monotonic()
            tasks = [pool.submit(client.run, address, start + 60 * MINUTES) for client in clients]
            tasks.append(pool.submit(_disturb, one, two, postgres, standby_lags, start))
            memory = [_median_mib([one, two], until=start + 60 * minute) for minute in range(1, MINUTES + 1)]
            for task in tasks:
                task.result()
            httpx.post(f"{address}/refresh", headers=AUTHORIZATION, timeout=600, trust_env=False).raise_for_status()
    figures = _figures(clients, RecPFN.load(folder))
    figures["MiB of both replicas, each minute's median"] = " ".join(f"{mib:.0f}" for mib in memory)
    yield from ({"what": name, "count": value} for name, value in figures.items())


def _disturb(one: Replica, two: Replica, postgres: servers.Postgres, lags: threading.Event, start: float) -> None:
    def wait_for(share: float) -> None:
        time.sleep(max(start + share * 60 * MINUTES - time.monotonic(), 0))

    wait_for(0.1)
    one.processes()[1].kill()  # a worker

    wait_for(0.25)
    one.kill()
    time.sleep(OUTAGE_SECONDS)
    one.start()

    wait_for(0.4)
    postgres.crash()
    time.sleep(OUTAGE_SECONDS)
    postgres.start()

    wait_for(0.55)
    lags.set()
    postgres.copy()
    time.sleep(LAG_SECONDS)
    postgres.fail_over()
    lags.clear()

    wait_for(0.7)
    for replica in (one, two):
        replica.stop()
        replica.start()

    wait_for(0.9)
    two.processes()[1].kill()


def _median_mib(replicas: list[Replica], until: float) -> float:
    samples = []
    while time.monotonic() < until:
        with suppress(psutil.Error):
            samples.append(sum(replica.mib() for replica in replicas))
        time.sleep(2)
    return statistics.median(samples)


def _figures(clients: list[Client], after: RecPFN) -> Row:
    outcomes = sum((client.outcomes for client in clients), Counter())
    sent = {user: events for client in clients for user, events in client.histories.items()}
    removed = set().union(*(client.removed for client in clients))
    users = set(after.users)
    held = {user: after.history(user) if user in users else [] for user in sent}
    return {
        "questions answered / failed": [outcomes["question", True], outcomes["question", False]],
        "changes refused, and sent again": sum(outcomes[kind, False] for kind in SHARES if kind != "question"),
        "events acknowledged": outcomes["event", True],
        "of those, while the standby lagged": sum(event.standby_lagged for events in sent.values() for event in events),
        "events missing": sum(len(sent[user]) - len(held[user]) for user in sent),
        "users whose history differs": sum([event.item for event in sent[user]] != held[user] for user in sent),
        "users removed / back": [len(removed), len(removed & users)],
    }
