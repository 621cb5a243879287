"""How well column roles are found with no names to go by: python -m benchmarks.roles DATA.

Each real log gets decoy columns, a shuffled column order and the header c1, c2, and so on.
"""

import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.peers.record import seconds_of
from benchmarks.speed.shops import shop
from benchmarks.tables import Row, print_table
from recpfn import DataError, read_events, read_items
from recpfn.ingest.loading import load_table
from recpfn.ingest.options import EventOptions
from recpfn.ingest.roles.log import infer_roles

SHUFFLES = 3
ROLES = {"user": "user_id", "item": "item_id", "time": "timestamp"}


def disguised(events: pl.DataFrame, seed: int) -> tuple[pl.DataFrame, dict[str, str]]:
    """Return the log with decoys and plain names, and each original column's new name."""
    rng = np.random.default_rng(seed)
    frame = events.select(ROLES.values()).with_columns(
        row=pl.int_range(1, pl.len() + 1),
        line=pl.int_range(1, pl.len() + 1).over("user_id", "timestamp"),
        price=(pl.col("item_id").hash(seed) % 4000) / 100 + 0.49,
        store=pl.col("user_id").hash(seed) % 12 + 1,
    )
    order = [frame.columns[n] for n in rng.permutation(frame.width)]
    names = {name: f"c{n}" for n, name in enumerate(order, 1)}
    return frame.select(order).rename(names), names


def outcome(events: pl.DataFrame, seed: int) -> str:
    frame, names = disguised(events, seed)
    catalogue = read_items(events.select(pl.col("item_id").unique()))
    try:
        found = read_events(frame, catalogue=catalogue).report.columns
    except DataError:
        return "refused"
    if any(found.get(role) != names[ROLES[role]] for role in ("user", "item")):
        return "wrong"
    if "time" not in found:  # it does no harm if the times are mere positions, since the file's order is then theirs
        return "right" if events["timestamp"].to_numpy().max() < 1e8 else "wrong"
    return "right" if found["time"] == names["timestamp"] else "wrong"


def accuracy(data: Path) -> Iterator[Row]:
    total: Counter[str] = Counter()
    for file in sorted(data.glob("*/events.parquet")):
        events = pl.read_parquet(file)
        counts = Counter(outcome(events, seed) for seed in range(SHUFFLES))
        total += counts
        yield {"log": file.parent.name} | {name: counts[name] for name in ("right", "refused", "wrong")}
    yield {"log": "all"} | {name: total[name] for name in ("right", "refused", "wrong")}


def cost(folder: Path) -> Iterator[Row]:
    for n_rows in (1_000_000, 4_000_000):
        log = shop(n_rows, n_rows // 50).with_columns(pl.from_epoch("timestamp").dt.strftime("%Y-%m-%d %H:%M:%S"))
        log.write_csv(folder / "log.csv")
        table = load_table(folder / "log.csv", "events")
        profiling = min(seconds_of(infer_roles, table, EventOptions(), None) for _ in range(3))
        reading = min(seconds_of(read_events, folder / "log.csv") for _ in range(3))
        yield {
            "rows": f"{n_rows:,}",
            "reading, s": reading,
            "profiling, s": profiling,
            "share": f"{profiling / reading:.0%}",
        }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_table("Readings of each log", list(accuracy(Path(sys.argv[1]))))
    with tempfile.TemporaryDirectory() as scratch:
        print_table("The cost of finding the roles in a CSV file", list(cost(Path(scratch))))
