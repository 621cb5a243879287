"""recpfn's side, each in a process of its own: python -m benchmarks.speed.stopwatch FUNCTION ARGUMENT ..."""

from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
import polars as pl

from benchmarks.peers.record import peak_mib, run_named, seconds_of
from benchmarks.speed.shops import START, YEAR, shaped, shop
from recpfn import RecPFN, evaluate, read_events


def warm_up(model: str = "evidence") -> None:
    """Load the compiled kernels, which stands to recpfn as importing PyTorch does to SASRec. Neither is timed."""
    log = shop(2000, 100)
    RecPFN(model).fit(log, {n: f"Thing {n % 7}" for n in range(100)}, dict(enumerate(np.eye(100)))).update(
        log.head(1)
    ).recommend()


def write_shop(path: str, events: str, items: str, number: str = "0") -> None:
    """Write a synthetic log. Those with other numbers have other users."""
    log = shop(int(events), int(items), int(number))
    log.with_columns(pl.col("user_id") + int(number) * int(events)).write_parquet(path)


def fit(log: str, folder: str) -> dict[str, float]:
    """Fit and first answer; then updates of 1,000 events, some by new users on new items."""
    warm_up()
    recommender = RecPFN()
    seconds = seconds_of(lambda: recommender.fit(log).recommend_next([1, 2, 3]))
    peak = peak_mib()
    recommender.save(folder)
    tops = pl.scan_parquet(log).select(pl.max("user_id", "item_id")).collect().row(0, named=True)
    rng = np.random.default_rng(0)
    updates = []
    for n in range(5):
        new = pl.DataFrame({name: rng.integers(1.01 * top, size=1000) for name, top in tops.items()})
        updates.append(seconds_of(recommender.update, new.with_columns(timestamp=START + 2 * YEAR + n)))
    return {"fit": seconds, "peak": peak, "update": median(updates)}


def costs(real: str, large: str) -> dict[str, float]:
    warm_up()
    recommender = RecPFN().fit(Path(real, "events.parquet"))
    users = recommender.users.sample(10_000, seed=0)
    lists = [recommender.history(user) for user in users]
    asked = pl.DataFrame({"query_id": users, "item_id": lists}).explode("item_id")
    recommender.recommend_next(lists[0])
    costs = {"10,000 queries, s": min(seconds_of(recommender.recommend_next, asked) for _ in range(2))}
    costs["one query, ms"] = 1000 * median(seconds_of(recommender.recommend_next, own) for own in lists[:2000])
    costs["large fit, s"] = seconds_of(lambda: RecPFN().fit(large).recommend_next([1, 2, 3]))
    return costs | {"its peak, GiB": peak_mib() / 1024}


def with_and_without_titles(folder: str) -> list[float]:
    warm_up()
    events = Path(folder, "events.parquet")
    return [
        seconds_of(lambda own: RecPFN().fit(events, own).recommend(), x) for x in (Path(folder, "items.parquet"), None)
    ]


def rules() -> dict[str, float]:
    size = 1_000_000
    log = shop(11 * size, size)
    n = pl.int_range(size)
    recommender = RecPFN().fit(log, pl.select(item_id=n, price=n * 7919 % 100, in_stock=n % 3 > 0))
    users = recommender.users.sample(300, seed=0).to_list()
    where = {"price": {"<": 50}, "in_stock": True}
    items = log["item_id"].sample(9, seed=0).to_list()
    calls = {
        "no filter": (users, lambda user: recommender.recommend([user])),
        "a repeated filter": (users, lambda user: recommender.recommend([user], where=where)),
        "an audience of 1,000": (items, lambda item: recommender.recommend_users([item])),
    }
    for _ in range(2):  # the first turn brings the tables into the processor's cache, for all alike
        found = {name: 1000 * median(seconds_of(call, x) for x in own) for name, (own, call) in calls.items()}
    return {"users": len(recommender.users)} | found


def read(path: str) -> list[float]:
    return [seconds_of(read_events, path), peak_mib() / 1024]


def duckdb_alone(path: str, sample: str) -> list[float]:
    """A row for each line of each order, in the structure that it finds in so many records, or with -1 in all."""
    import duckdb

    query = f"""SELECT order_id, customer.*, created_at, unnest(lines, recursive := true)
        FROM read_json($path, sample_size = {int(sample)})"""
    return [seconds_of(lambda: pl.DataFrame(duckdb.sql(query, params={"path": path}))), peak_mib() / 1024]


def duckdb_csv(path: str) -> list[float]:
    import duckdb

    return [seconds_of(lambda: pl.DataFrame(duckdb.read_csv(path))), peak_mib() / 1024]


def folds(log: str) -> list[float]:
    warm_up()
    return [seconds_of(lambda count: evaluate(log, folds=count), count) for count in (1, 1, 4)][1:]


def shape(name: str, events: str) -> dict[str, float]:
    log, embeddings = shaped(name, int(events))
    warm_up()
    started = perf_counter()
    recommender = RecPFN().fit(log, embeddings=embeddings)
    recommender.recommend(recommender.users.head(1000))
    return {"seconds": perf_counter() - started}


if __name__ == "__main__":
    run_named(globals())
