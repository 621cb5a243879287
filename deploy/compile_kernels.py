"""Fills the cache of kernels, by asking every question of small logs with and without each kind of input."""

import tempfile
import warnings

import numpy as np
import polars as pl

from recpfn import RecPFN, read_events

EVENTS, USERS, ITEMS = 3000, 200, 60


def main() -> None:
    rng, row = np.random.default_rng(0), pl.int_range(EVENTS)
    users = np.sort(rng.integers(USERS, size=EVENTS))
    plain = pl.DataFrame({"user_id": users, "item_id": (users + rng.integers(12, size=EVENTS)) % ITEMS})
    timed = plain.with_columns(timestamp=1_700_000_000 + pl.Series(rng.integers(60, size=EVENTS)) * 86_400 + row)
    kinds = pl.Series(rng.choice(["view", "purchase", "return"], EVENTS, p=[0.6, 0.35, 0.05]))
    rich = timed.with_columns(event_type=kinds, order_id=row // 3, region=pl.col("user_id") // 10 % 6)
    number = pl.int_range(ITEMS)
    items = pl.select(item_id=number, title=pl.format("Thing {} of {}", number, number // 6), shelf=number // 6)
    for log, catalogue in ((plain, None), (timed, items), (read_events(rich, dislikes="return"), items)):
        with tempfile.TemporaryDirectory() as folder:
            RecPFN().fit(log, catalogue).save(folder)
            recommender = RecPFN.load(folder)
            recommender.recommend(diversity=0.3)
            recommender.update((plain if log is plain else timed).head(1)).recommend([0], allow=[1, 2])
            recommender.recommend_to_items([1], relation="similar")
            recommender.recommend_users([1], k=5)
            recommender.trending()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
