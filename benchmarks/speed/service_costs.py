"""What an answer and a posted item cost the service in its own processor time, which other work disturbs little."""

import contextlib
import itertools
import json
import shutil
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import httpx

from benchmarks.speed.bench import Bench
from benchmarks.speed.service import SCRIPT, Replica, fresh_beauty, run_wrk, start_replica, write_users
from benchmarks.speed.shops import variants_shop
from benchmarks.tables import Row
from recpfn import RecPFN, read_items

TURNS = 3  # of each load that is compared, so that a slow spell of the machine falls on all alike
SECONDS = 4  # of a turn
CHANGES_A_SECOND = 50
SENDERS = 8  # threads of the feed, so that it does not wait for one post after another
EVENTS = 100_000
SIZES = 20  # of each product
CALLS = 300  # that are made one after another
NEVER = ("--refresh-every", 3600)
FOR_YOU = '[slots.home]\nquestion = "for_you"\n'

Load = Callable[[], int]  # it returns the number of requests that it made


def answer_cost(bench: Bench) -> Iterator[Row]:
    """On Beauty, with 32 connections: requests for each processor second of the service."""
    folder = fresh_beauty(bench)
    users = write_users(folder, bench.work / "users.txt")
    with start_replica(folder) as replica:
        loads = {"/ping": lambda: _load(f"{replica.address}/ping"), "/recommend": _questions(replica, users)}
        rates = _rates(replica, loads)
    yield rates | {"ratio": rates["/recommend"] / rates["/ping"]}


def stock_feed(bench: Bench) -> Iterator[Row]:
    """With 200,000 variants: answers for each processor second, alone and with 50 posts of stock in each."""
    folder = _fresh_variants(bench, 200_000)
    users = write_users(folder, bench.work / "variant_users.txt")
    with start_replica(folder, *NEVER) as replica:
        ask = _questions(replica, users)
        changes = _stock_changes(200_000)

        def ask_under_feed() -> int:
            with _feed_changes(replica, changes):
                return ask()

        rates = _rates(replica, {"alone": ask, "under the feed": ask_under_feed})
    yield rates | {"ratio": rates["under the feed"] / rates["alone"]}


def tenfold(bench: Bench) -> Iterator[Row]:
    """Processor milliseconds of one request at a time, before and after something grows tenfold."""
    costs = [_catalogue_costs(bench, size) for size in (20_000, 200_000)]
    for name in costs[0]:
        yield _compare(f"{name}, with 20,000 variants", costs[0][name], costs[1][name])
    few, more, many = _boost_costs(bench, (4, 40, 400))
    yield _compare("an answer, with 4 boosts", few, more)
    yield _compare("an answer, with 40 boosts", more, many)
    yield _compare("an answer, with 100,000 logged", *(_log_cost(bench, size) for size in (100_000, 1_000_000)))


def _compare(name: str, before: float, after: float) -> Row:
    return {"request": name, "ms": f"{before:.2f}", "tenfold, ms": f"{after:.2f}", "ratio": f"{after / before:.2f}"}


def _catalogue_costs(bench: Bench, size: int) -> dict[str, float]:
    changes = _stock_changes(size)
    with start_replica(_fresh_variants(bench, size), *NEVER) as replica, replica.client() as client:
        users = itertools.count()

        def ask() -> None:
            _post(client, "/recommend", {"user_id": next(users), "where": {"in_stock": True}})

        def post() -> None:
            _post(client, "/items", next(changes))

        def post_and_ask() -> None:
            post()
            ask()

        calls = {"an answer": ask, "a post": post, "a post and the next answer": post_and_ask}
        return {name: _milliseconds(replica, call) for name, call in calls.items()}


def _boost_costs(bench: Bench, counts: tuple[int, ...]) -> list[float]:
    site = bench.work / "boosts.toml"
    boosts = [f'{{ where = {{ brand = "b{n}" }}, factor = 1.5 }}' for n in range(max(counts))]
    site.write_text("".join(f"{FOR_YOU.replace('home', f's{n}')}boost = [{', '.join(boosts[:n])}]\n" for n in counts))
    with start_replica(_fresh_variants(bench, 20_000), "--placements", site) as replica, replica.client() as client:
        return [_milliseconds(replica, _slot_request(client, f"s{count}")) for count in counts]


def _log_cost(bench: Bench, size: int) -> float:
    """The slot explores and rests items. The background tasks' time counts too, after the first count of the log."""
    site = bench.work / "resting.toml"
    site.write_text(f"{FOR_YOU}explore = 0.2\nrest_after = 3\n")
    folder = _fresh_variants(bench, 20_000)
    flags = "--placements", site, "--log-answers", "30d"
    with start_replica(folder, *flags):  # which makes the journal
        pass
    _log_answers(folder, size)
    with start_replica(folder, *flags) as replica, replica.client() as client:
        _wait_until_idle(replica)
        return _milliseconds(replica, _slot_request(client, "home"), least_seconds=12)


def _log_answers(folder: Path, count: int) -> None:
    """Log ten answers for each of some other users. Each has an explored item, and every second one an event."""
    numbers = f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})"
    answer = f"printf('%032d', n), {time.time() - 5 * 86_400} + n / 10.0, 'other ' || (n / 10)"
    inserts = (
        f"answers (answer_id, logged, user_id, slot, items) SELECT {answer}, 'home', '{json.dumps([])}' FROM numbers",
        f"explored (answer_id, logged, user_id, item_id, propensity) SELECT {answer}, n % 40, 0.1 FROM numbers",
        f"outcomes (answer_id, logged, user_id, item_id) SELECT {answer}, n % 37 FROM numbers WHERE n % 2",
    )
    with contextlib.closing(sqlite3.connect(folder / "journal.sqlite")) as journal, journal:
        for insert in inserts:
            journal.execute(f"{numbers} INSERT INTO recpfn_{insert}")


def _wait_until_idle(replica: Replica) -> None:
    earlier = -1.0
    while (now := replica.processor_seconds()) > earlier + 0.05:
        earlier = now
        time.sleep(2)


def _fresh_variants(bench: Bench, size: int) -> Path:
    if not (fitted := bench.work / f"variants-{size}").exists():
        events, catalogue = variants_shop(EVENTS, size // SIZES, SIZES)
        RecPFN().fit(events, read_items(catalogue, text=[])).save(fitted)
    shutil.rmtree(folder := bench.work / "served", ignore_errors=True)
    return shutil.copytree(fitted, folder)


def _stock_changes(size: int) -> Iterator[dict]:
    """Each post turns another item's stock into the opposite of what `variants_shop` gave it."""
    items = (n * 6007 % size for n in itertools.count())
    return ({"items": [{"item_id": item, "columns": {"in_stock": item * 7919 % 97 <= 19}}]} for item in items)


@contextlib.contextmanager
def _feed_changes(replica: Replica, changes: Iterator[dict]) -> Iterator[None]:
    """Post at a rate that goes by the service's processor time, which is the clock's if it has a core to itself."""

    def feed() -> None:
        while not is_done.wait(0.005):
            while len(posts) < CHANGES_A_SECOND * (replica.processor_seconds() - start):
                posts.append(senders.submit(_post, client, "/items", next(changes)))

    start = replica.processor_seconds()
    posts: list[Future] = []
    is_done = threading.Event()
    with replica.client() as client, ThreadPoolExecutor(SENDERS) as senders:
        feeding = senders.submit(feed)
        try:
            yield
        finally:
            is_done.set()
        for job in (feeding, *posts):
            job.result()


def _questions(replica: Replica, users: Path) -> Load:
    """All users ask in turn, and a turn goes on where the last one ended, so that the cache never has an answer."""

    def ask() -> int:
        count = _load("-s", str(SCRIPT), replica.address, "--", "/recommend", str(users))
        listed = users.read_text().split()
        users.write_text("\n".join(listed[count % len(listed) :] + listed[: count % len(listed)]))
        return count

    return ask


def _load(*arguments: str) -> int:
    result = run_wrk(SECONDS, "--timeout", "30s", *arguments)
    if result["errors"]:
        raise RuntimeError(f"{result['errors']} requests failed.")
    return result["requests"]


def _rates(replica: Replica, loads: dict[str, Load]) -> dict[str, float]:
    for load in loads.values():  # to warm up
        load()
    counts: Counter[str] = Counter()
    seconds = dict.fromkeys(loads, 0.0)
    for _, (name, load) in itertools.product(range(TURNS), loads.items()):
        start = replica.processor_seconds()
        counts[name] += load()
        seconds[name] += replica.processor_seconds() - start
    return {name: counts[name] / seconds[name] for name in loads}


def _milliseconds(replica: Replica, call: Callable[[], object], least_seconds: float = 0) -> float:
    """Return a call's mean cost. The calls are spread over `least_seconds`."""
    for _ in range(10):
        call()
    start = replica.processor_seconds()
    for _ in range(CALLS):
        call()
        time.sleep(least_seconds / CALLS)
    return 1000 * (replica.processor_seconds() - start) / CALLS


def _slot_request(client: httpx.Client, slot: str) -> Callable[[], None]:
    users = itertools.count()
    return lambda: _post(client, f"/placements/{slot}", {"user_id": next(users)})


def _post(client: httpx.Client, route: str, body: dict) -> None:
    client.post(route, json=body).raise_for_status()
