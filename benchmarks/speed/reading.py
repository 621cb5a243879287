"""Reading large exports, and backtests."""

from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from benchmarks.logs import log_folder
from benchmarks.speed.bench import Bench
from benchmarks.speed.shops import shop
from benchmarks.tables import Row

CSV_EVENTS = 10_000_000
JSON_EVENTS = 2_000_000
TURNS = 3  # of which the quickest counts, since a virtual machine is slow to hand out memory for the first time
SAMPLES = {"DuckDB, from all records": -1, "DuckDB, from a sample": 20_480}  # in which it looks for keys


def exports(bench: Bench) -> Iterator[Row]:
    """Seconds and peak GiB to read a log: flat CSV and nested JSON, each beside DuckDB alone."""
    for kind, most in (("csv", CSV_EVENTS), ("jsonl", JSON_EVENTS)):
        for events in (most // 10, most):
            _write(events, path := bench.work / f"export.{kind}")
            ours = _quickest(bench.ours, "read", path)
            if kind == "csv":
                rivals = {"DuckDB": _quickest(bench.ours, "duckdb_csv", path)}
            else:
                rivals = {name: _quickest(bench.ours, "duckdb_alone", path, sample) for name, sample in SAMPLES.items()}
            path.unlink()
            for rival, theirs in rivals.items():
                row = {"file": kind, "events": f"{events:,}", "recpfn": ours, "beside": rival, "its own": theirs}
                yield row | {"ratio of seconds": f"{ours[0] / theirs[0]:.2f}"}


def backtest(bench: Bench) -> Iterator[Row]:
    """Seconds of `evaluate` on steam, with the default model and the baselines that need no titles."""
    one, four = bench.ours("folds", log_folder(bench.data, "steam") / "events.parquet")
    yield {"one fold": one, "four": four, "ratio": f"{four / one:.2f}"}


def _quickest(measurement: Callable[..., list[float]], *arguments: object) -> list[float]:
    """Repeat a measurement, and return the seconds and the peak GiB of its quickest turn."""
    return min(measurement(*arguments) for _ in range(TURNS))


def _write(events: int, path: Path) -> None:
    """The JSON has orders of two lines, with an object for the customer and a list for the lines."""
    log = shop(events, events // 50).with_columns(pl.from_epoch("timestamp").dt.strftime("%Y-%m-%d %H:%M:%S"))
    if path.suffix == ".csv":
        return log.write_csv(path)
    line = pl.struct(sku=pl.format("SKU-{}", "item_id"), quantity=1, price=pl.col("item_id") % 50 + 0.5)
    orders = log.group_by(order_id=pl.int_range(pl.len()) // 2, maintain_order=True).agg(
        customer=pl.struct(id=pl.first("user_id"), country=pl.lit("DE")), created_at=pl.first("timestamp"), lines=line
    )
    orders.write_ndjson(path)
