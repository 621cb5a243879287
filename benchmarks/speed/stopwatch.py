"""recpfn's side, each in a process of its own: python -m benchmarks.speed.stopwatch FUNCTION ARGUMENT ..."""

import json
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
import polars as pl

from benchmarks.peers.record import peak_mib, run_named, seconds_of
from benchmarks.speed.shops import START, YEAR, shaped, shop
from recpfn import RecPFN


def _warm_up() -> None:
    """Loads the compiled kernels, which stands to recpfn as importing PyTorch does to SASRec. Neither is timed."""
    log = shop(2000, 100)
    RecPFN().fit(log, embeddings=dict(enumerate(np.eye(100)))).update(log.head(1)).recommend()


def whole_job(race: str) -> dict[str, float]:
    """From the files to a list for every user, for the kind of question that the race asks."""
    folder, course = Path(race), json.loads(Path(race, "course.json").read_bytes())
    items = folder / "items.parquet" if (folder / "items.parquet").exists() else None
    options = {"exclude_seen": course["exclude_seen"], "at": course["asked_at"] and max(course["asked_at"].values())}
    _warm_up()
    return {"seconds": seconds_of(lambda: RecPFN().fit(folder / "context.parquet", items).recommend(**options))}


def write_shop(path: str, events: str, items: str) -> None:
    shop(int(events), int(items)).write_parquet(path)


def fit(log: str, folder: str) -> dict[str, float]:
    """Fit and first answer; then updates of 1,000 events, some by new users on new items."""
    _warm_up()
    recommender = RecPFN()
    seconds, peak = seconds_of(lambda: recommender.fit(log).recommend_next([1, 2, 3])), peak_mib()
    recommender.save(folder)
    tops = pl.scan_parquet(log).select(pl.max("user_id", "item_id")).collect().row(0, named=True)
    rng, updates = np.random.default_rng(0), []
    for n in range(5):
        new = pl.DataFrame({name: rng.integers(1.01 * top, size=1000) for name, top in tops.items()})
        updates.append(seconds_of(recommender.update, new.with_columns(timestamp=START + 2 * YEAR + n)))
    return {"fit": seconds, "peak": peak, "update": median(updates)}


def queries(folder: str, histories: str) -> dict[str, float]:
    """The batch comes first, and brings mapped tables into memory. The single queries are other histories."""
    recommender = RecPFN.load(folder)
    users = recommender.users.sample(10_500, seed=0)
    lists = [recommender.history(user) for user in users]
    asked = pl.DataFrame({"query_id": users[500:], "item_id": lists[500:]}).explode("item_id")
    asked.write_parquet(histories)
    recommender.recommend(recommender.users.sample(10_000, seed=1))
    rate = 10_000 / seconds_of(recommender.recommend_next, asked)
    return {"rate": rate, "one": median(seconds_of(recommender.recommend_next, history) for history in lists[:500])}


def shape(name: str, events: str) -> dict[str, float]:
    log, embeddings = shaped(name, int(events))
    _warm_up()
    started, recommender = perf_counter(), RecPFN().fit(log, embeddings=embeddings)
    recommender.recommend(recommender.users.head(1000))
    return {"seconds": perf_counter() - started}


if __name__ == "__main__":
    run_named(globals())
