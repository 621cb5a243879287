"""From a frame to every user's ten items, beside `implicit`'s ALS: python -m benchmarks.all_lists DATA [LOG ...].

Both run on one thread at their defaults, with 64 factors for ALS. Each user's last event is held out to score the
lists. The processor time is the better of two turns.
"""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from time import process_time

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}  # read at import

import polars as pl

from benchmarks.logs import load_log
from benchmarks.race.quick_rivals import QuickRival
from benchmarks.tables import Row, print_table
from recpfn import RecPFN
from recpfn.evaluation.metrics import per_query

LOGS = ["ml1m", "amazon18_games"]
TURNS = 2  # the first also loads the kernels
CONTENDERS: dict[str, Callable[[pl.DataFrame], pl.DataFrame]] = {
    "recpfn": lambda events: RecPFN().fit(events).recommend(k=10).rename({"user_id": "query_id"}),
    "ALS": lambda events: QuickRival("als", events).recommend(),
}


def measure(data: Path, name: str) -> Row:
    events = load_log(data, name)[0].sort("timestamp", maintain_order=True)
    is_last = pl.int_range(pl.len()).over("user_id") == pl.len().over("user_id") - 1
    past = events.filter(~is_last)
    targets = events.filter(is_last).select("item_id", query_id="user_id")
    seconds = dict.fromkeys(CONTENDERS, float("inf"))
    hit_rates = {}
    for _ in range(TURNS):
        for contender, lists_of in CONTENDERS.items():
            started = process_time()
            lists = lists_of(past)
            seconds[contender] = min(seconds[contender], process_time() - started)
            hit_rates[contender] = per_query(targets, lists, [10])["hr@10"].mean()
    return {
        "log": name,
        **{f"{contender}, s": value for contender, value in seconds.items()},
        "ratio": f"{seconds['recpfn'] / seconds['ALS']:.2f}",
        **{f"{contender}, HR@10": value for contender, value in hit_rates.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the logs")
    parser.add_argument("logs", nargs="*", default=LOGS)
    options = parser.parse_args()
    print_table("From a frame to every user's list", [measure(options.data, name) for name in options.logs])


if __name__ == "__main__":
    main()
