"""Compiles the kernels that a wheel ships, into a new folder: python compile_kernels.py FOLDER [PACKAGE ...]

Numba compiles a kernel when it is first called. So this asks every question of small logs, with and without each kind
of input, and no list of kernels has to be kept. It fails if it needs one of the packages, which a build lacks.
"""

import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from recpfn import DataWarning, RecPFN, read_events
from recpfn._native.cache import files_in_use

EVENTS, USERS, ITEMS, DAYS = 3000, 200, 60, 120
START, DAY = 1_700_000_000, 86_400


def sample_inputs() -> Iterator[tuple[Any, pl.DataFrame | None, pl.DataFrame | None]]:
    """Yield logs with their items and users, from bare pairs to a shop's typed events with variants."""
    rng, row = np.random.default_rng(0), pl.int_range(EVENTS)
    owners = np.sort(rng.integers(USERS, size=EVENTS))
    pairs = pl.DataFrame({"user_id": owners, "item_id": (owners + rng.integers(12, size=EVENTS)) % ITEMS})
    timed = pairs.with_columns(timestamp=START + pl.Series(rng.integers(DAYS, size=EVENTS)) * DAY + row)
    orders = timed.with_columns(order_id=pl.col("user_id") * EVENTS + row // 3)
    orders = orders.with_columns(pl.col("timestamp").first().over("order_id"))
    event_types = pl.Series(rng.choice(["view", "purchase", "return"], EVENTS, p=[0.6, 0.35, 0.05]))
    typed = orders.with_columns(event_type=event_types, region=pl.col("user_id") // 10 % 6)

    item, user = pl.int_range(ITEMS), pl.int_range(USERS)
    items = pl.select(item_id=item, title=pl.format("Thing {} of {}", item, item // 6), category=item // 6)
    sizes = pl.Series(["S", "M", "L"] * (ITEMS // 3))
    variants = items.with_columns(item_group_id=pl.format("p{}", item // 3), size=sizes)
    users = pl.select(user_id=user, country=pl.format("c{}", user % 4))

    yield pairs, None, None
    yield timed, items, None
    yield orders, items, None
    yield read_events(typed, dislikes="return"), variants, users


def ask_every_question(recommender: RecPFN) -> None:
    recommender.recommend()
    recommender.recommend([0], k=3, diversity=0.3)
    recommender.recommend([0], k=3, explore=0.3)
    recommender.recommend([0], allow=[1, 2])
    recommender.recommend([0], after=[1, 2])
    recommender.recommend([0], only_seen=True)
    recommender.recommend_next([1, 2])
    for relation in ("next", "similar", "together"):
        recommender.recommend_to_items([1], relation=relation)
    recommender.rerank(0, [1, 2, 3])
    recommender.score(pl.DataFrame({"user_id": [0], "item_id": [1]}))
    recommender.recommend_users([1], k=5)
    recommender.trending()
    recommender.explain([1, 2], 3)


def main(destination: Path, absent_packages: list[str]) -> None:
    warnings.simplefilter("ignore", DataWarning)
    for events, items, users in sample_inputs():
        recommender = RecPFN().fit(events, items, users=users)
        ask_every_question(recommender)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # Windows keeps mapped files
            recommender.save(folder)
            recommender = RecPFN.load(folder)
            ask_every_question(recommender)
            if isinstance(events, pl.DataFrame):
                recommender.update(events.head(1).with_columns(user_id=USERS)).recommend([USERS])
    if imported := [name for name in absent_packages if name in sys.modules]:
        sys.exit(f"A fit now imports {', '.join(imported)}, so take that out of NOT_FOR_KERNELS in backend.py.")
    destination.mkdir()
    for file in files_in_use:
        shutil.copy(file, destination)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
