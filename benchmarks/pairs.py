"""What `score` costs for a pair, beside what a list costs for a candidate: python -m benchmarks.pairs DATA [LOG].

A million pairs are shared out among so many users, each with distinct random items, and shuffled. The same users
are asked for ordinary lists, and for lists with as many rows as there are pairs. Each cost is the least processor time
of three turns.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.logs import load_log
from benchmarks.tables import Row, print_table
from recpfn import RecPFN
from recpfn.model.next_event.examples import CANDIDATES, LONG_HISTORY

N_PAIRS = 1_000_000
PAIRS_PER_USER = (100, 1000)
TURNS = 3


def random_pairs(users: pl.Series, items: pl.Series, per_user: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    chosen = np.concatenate([rng.choice(len(items), per_user, replace=False) for _ in users])
    pairs = pl.DataFrame([users.gather(np.arange(len(chosen)) // per_user), items.gather(chosen)])
    return pairs.sample(fraction=1, shuffle=True, seed=0)


def least_seconds(*jobs: Callable[[], object]) -> np.ndarray:
    """Run the jobs by turns, so that a busy machine slows them alike."""
    seconds = np.empty((TURNS, len(jobs)))
    for turn, n in np.ndindex(seconds.shape):
        start = time.process_time()
        jobs[n]()
        seconds[turn, n] = time.process_time() - start
    return seconds.min(0)


def measure_costs(recommender: RecPFN, events: pl.DataFrame, per_user: int) -> Row:
    histories = events.group_by("user_id", maintain_order=True).len().sample(N_PAIRS // per_user, seed=0)
    users = histories["user_id"]
    pairs = random_pairs(users, events["item_id"].unique(maintain_order=True), per_user)
    n_candidates = CANDIDATES * (len(users) + (histories["len"] >= LONG_HISTORY).sum())
    seconds = least_seconds(
        lambda: recommender.score(pairs),
        lambda: recommender.recommend(users),
        lambda: recommender.recommend(users, k=per_user),
    )
    pair, candidate, row = (1e9 * seconds / [N_PAIRS, n_candidates, N_PAIRS]).tolist()
    return {
        "pairs a user": per_user,
        "a pair, ns": pair,
        "a candidate of a top 10, ns": candidate,
        "pair / candidate": f"{pair / candidate:.2f}",
        "a row of a list as long, ns": row,
        "pair / row": f"{pair / row:.2f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("log", nargs="?", default="steam")
    arguments = parser.parse_args()
    events, items = load_log(arguments.data, arguments.log)
    recommender = RecPFN().fit(events, items)
    print_table(arguments.log, [measure_costs(recommender, events, per_user) for per_user in PAIRS_PER_USER])


if __name__ == "__main__":
    main()
