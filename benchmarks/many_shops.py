"""Serve many shops within a memory limit, and print the table of docs/shops.md: python -m benchmarks.many_shops.

Times are the service's processor time, which other work on the machine changes little, with the clock's beside it.
"""

import argparse
import contextlib
import os
import shutil
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import polars as pl
import psutil

from benchmarks import servers
from benchmarks.speed.shops import shop
from benchmarks.tables import Row, print_table
from recpfn import RecPFN

TOKEN = "benchmark-operator"
EVENTS = 20_000
ITEMS = 1000
ROUNDS = 10  # in which the two services take turns
QUESTIONS = 150  # of a round. Each is about another user, so that no answer comes from the cache
CLIENTS = 4
WITH_EVENTS = 25  # shops that are sent an event, which must outlive their unloading and a kill
TIMED_LOADS = 50  # of each kind
NEW_USER = 10**9


class Cost(NamedTuple):
    """Seconds."""

    processor: float
    clock: float


class Running:
    """A `recpfn serve` process, its peak memory with that of its children, and the requests that it has refused."""

    def __init__(self, process: psutil.Popen, client: httpx.Client) -> None:
        self.process = process
        self.client = client
        self.peak_bytes = 0
        self.statuses: list[int] = []

    def post(self, path: str, body: Any = None) -> httpx.Response:
        reply = self.client.post(path, json=body)
        self.statuses.append(reply.status_code)
        return reply

    def time_questions(self, questions: list[tuple[str, int]]) -> Cost:
        """Ask for some users, each under a prefix. Return the mean processor time, and the median on the clock."""
        before = sum(self.process.cpu_times()[:2])
        waits = []
        for prefix, user in questions:
            started = time.perf_counter()
            self.post(f"{prefix}/recommend", {"user_id": user})
            waits.append(time.perf_counter() - started)
        return Cost((sum(self.process.cpu_times()[:2]) - before) / len(questions), statistics.median(waits))

    def watch_memory(self) -> None:
        while self.process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [self.process, *self.process.children(recursive=True)]
                # Between fork and exec, a child is reported with all of its parent's memory.
                own = [one for one in family if one is self.process or one.cmdline() != self.process.cmdline()]
                self.peak_bytes = max(self.peak_bytes, sum(one.memory_info().rss for one in own))
            time.sleep(0.1)


@contextlib.contextmanager
def serve(*arguments: object) -> Iterator[Running]:
    """Run a service, and kill it at the end."""
    port = servers.free_port()
    command = [sys.executable, "-m", "recpfn", "serve", "--port", str(port), *map(str, arguments)]
    process = psutil.Popen(command, env=os.environ | {"RECPFN_TOKEN": TOKEN})
    how: dict[str, Any] = {"headers": {"Authorization": f"Bearer {TOKEN}"}, "timeout": 600, "trust_env": False}
    try:
        servers.wait_until(lambda: servers.is_listening(port), 600)
        with httpx.Client(base_url=f"http://{servers.HOST}:{port}", **how) as client:
            running = Running(process, client)
            threading.Thread(target=running.watch_memory, daemon=True).start()
            yield running
    finally:
        process.kill()
        process.wait()


def fit_shop(seed: int, folder: Path) -> tuple[Cost, Cost]:
    """Fit a shop, and return the cost up to its first answer, and up to the end of its save.

    A fit adapts to each kind of history when it first meets one, and a save adapts to the rest, as a service needs.
    """
    number = pl.int_range(ITEMS)
    title = pl.format("Article {} of range {}", number, number % 37)
    items = pl.select(item_id=number, title=title, price=5 + number % 90, category=pl.format("c{}", number % 20))
    events = shop(EVENTS, ITEMS, seed)
    started = Cost(time.process_time(), time.perf_counter())

    def cost_so_far() -> Cost:
        return Cost(time.process_time() - started.processor, time.perf_counter() - started.clock)

    recommender = RecPFN().fit(events, items)
    recommender.recommend([0])
    to_first_answer = cost_so_far()
    recommender.save(folder)
    return to_first_answer, cost_so_far()


def measure(work: Path, n_shops: int, n_fitted: int, limit: str) -> Iterator[Row]:
    fits = [fit_shop(seed, work / f"fitted-{seed}") for seed in range(n_fitted)]
    partial_fit, fit = map(min, zip(*fits, strict=True))  # the quickest, since the first also loads the kernels
    for number in range(n_shops):  # hard links spare the disk, and the service reads each shop into its own memory
        shutil.copytree(work / f"fitted-{number % n_fitted}", work / "shops" / f"s{number}", copy_function=os.link)
    prefixes = [f"/shops/s{number}" for number in range(n_shops)]
    n_timed = min(TIMED_LOADS, n_shops // 4)
    with_events = prefixes[1 : -n_timed : max(n_shops // WITH_EVENTS, 1)]

    with serve("--shops", work / "shops", "--memory-limit", limit, "--refresh-every", 3600) as many:

        def visit(prefix: str) -> None:
            if prefix in with_events:
                many.post(f"{prefix}/events", {"events": [{"id": 1, "user_id": NEW_USER, "item_id": 1}]})
            many.post(f"{prefix}/recommend", {"user_id": 0})

        first_of_all = many.time_questions([(prefixes[0], 0)])
        with ThreadPoolExecutor(CLIENTS) as clients:
            list(clients.map(visit, prefixes[:-n_timed]))
        # The memory is full by now, so each of these loads also pays for an unloading.
        never_served = many.time_questions([(prefix, 0) for prefix in prefixes[-n_timed:]])
        unloaded = [f"/shops/{state['name']}" for state in many.client.get("/shops").json() if not state["loaded"]]
        served_before = many.time_questions([(prefix, 0) for prefix in unloaded[:n_timed]])
        many.post(f"{prefixes[-1]}/refresh")  # beside as many shops as fit
        n_loaded = sum(state["loaded"] for state in many.client.get("/shops").json())

        with serve(work / "fitted-0") as alone:
            for service, prefix in ((alone, ""), (many, prefixes[0])):
                service.time_questions([(prefix, ROUNDS * QUESTIONS + user) for user in range(QUESTIONS)])
            rounds = [range(turn * QUESTIONS, (turn + 1) * QUESTIONS) for turn in range(ROUNDS)]
            pairs = [
                (
                    alone.time_questions([("", user) for user in users]),
                    many.time_questions([(prefixes[0], user) for user in users]),
                )
                for users in rounds
            ]
    with serve("--shops", work / "shops", "--memory-limit", limit) as restarted:
        replies = [restarted.post(f"{prefix}/console/customer", {"user_id": NEW_USER}) for prefix in with_events]

    by_itself, among_many = (Cost(*map(statistics.mean, zip(*own, strict=True))) for own in zip(*pairs, strict=True))
    n_refused = sum(status >= 400 for status in many.statuses)
    yield {"figure": "shops, and those loaded at the end", "value": f"{n_shops:,} and {n_loaded}"}
    yield {"figure": "peak memory, with the refresh's process", "value": f"{many.peak_bytes >> 20:,} MiB"}
    yield {"figure": "requests refused", "value": f"{n_refused} of {len(many.statuses):,}"}
    n_kept = sum(reply.json().get("events") == 1 for reply in replies)
    yield {"figure": "shops that have their event after a kill", "value": f"{n_kept} of {len(with_events)}"}
    yield _cost_row("a fit with all its adaptation", fit)
    yield _cost_row("the first answer of an unloaded shop", served_before, fit)
    yield _cost_row("the same, if it has no journal yet", never_served, fit)
    yield _cost_row("the same, if it is the process's first", first_of_all, fit)
    yield _cost_row("a fit that adapts for one answer alone", partial_fit)
    yield _cost_row("the first answer of an unloaded shop, against that", served_before, partial_fit)
    yield _cost_row("an answer of a shop that is served alone", by_itself)
    yield _cost_row("an answer of that shop among the others", among_many, by_itself)


def _cost_row(figure: str, cost: Cost, reference: Cost | None = None) -> Row:
    row = {"figure": figure, "value": f"{1000 * cost.processor:,.2f} ms", "clock": f"{1000 * cost.clock:,.2f} ms"}
    if reference is not None:
        row["ratio"] = f"{cost.processor / reference.processor:.3f}"
        row["ratio by the clock"] = f"{cost.clock / reference.clock:.3f}"
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shops", type=int, default=1000)
    parser.add_argument("--fitted", type=int, default=2, help="shops that are fitted. The others are their copies")
    parser.add_argument("--memory-limit", default="2GiB")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print_table("Many shops", list(measure(Path(folder), options.shops, options.fitted, options.memory_limit)))
