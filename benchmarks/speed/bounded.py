"""Fits in parts: their memory, their time, and how far they agree with a fit in memory."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import polars as pl
import psutil

from benchmarks.logs import load_log, with_order_ids
from benchmarks.speed.bench import Bench
from benchmarks.tables import Row
from recpfn import RecPFN, read_events
from recpfn.evaluation.metrics import per_query
from recpfn.evaluation.splits import make_split

FILE_EVENTS = 20_000_000
N_FILES = 10
N_ITEMS = 1_000_000
WAYS = {"in memory": [], "1500MiB": ["--memory-limit", "1500MiB"], "Ray": ["--engine", "ray", "--memory-limit", "4GiB"]}


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    peak_gib: float  # of anonymous memory, summed over all processes


def bounded(bench: Bench) -> Iterator[Row]:
    """`recpfn fit` on 20 million synthetic events in memory, and on 200 million under a limit of 4 GiB."""
    logs = bench.work / "large"
    logs.mkdir(exist_ok=True)
    for n in range(N_FILES):
        if not (logs / f"{n}.parquet").exists():
            bench.ours("write_shop", logs / f"{n}.parquet", FILE_EVENTS, N_ITEMS, n)
    runs: dict[int, list[object]] = {
        FILE_EVENTS: [logs / "0.parquet"],
        N_FILES * FILE_EVENTS: [logs, "--memory-limit", "4GiB"],
    }
    for n_events, arguments in runs.items():
        cost = cost_of_fit(bench.work / "large-folder", *arguments)
        shutil.rmtree(bench.work / "large-folder")
        yield {
            "events": f"{n_events:,}",
            "seconds": cost.seconds,
            "µs an event": f"{1e6 * cost.seconds / n_events:.2f}",
            "processor µs an event": f"{1e6 * cost.processor_seconds / n_events:.2f}",
            "peak GiB": f"{cost.peak_gib:.2f}",
        }


def agreement(bench: Bench) -> Iterator[Row]:
    """On mtg_decks: each way's cost, its NDCG@10, and the share of its top tens that the fit in memory has too."""
    split = make_split(read_events(with_order_ids(load_log(bench.data, "mtg_decks")[0])), "time", queries=3000)
    split.write(bench.work / "mtg")
    histories = split.histories
    targets = split.targets
    asked_at = split.asked_at
    del split
    lists: dict[str, pl.DataFrame] = {}
    for way, flags in WAYS.items():
        folder = bench.work / "mtg" / "folder"
        cost = cost_of_fit(folder, bench.work / "mtg" / "context.parquet", *flags)
        lists[way] = RecPFN.load(folder).recommend_next(histories, exclude_seen=False, at=asked_at, on_unknown="ignore")
        shared = lists[way].join(lists["in memory"], ["query_id", "item_id"], "semi").height / lists[way].height
        ndcg = per_query(targets, lists[way], [10])["ndcg@10"].mean()
        yield {
            "fit": way,
            "seconds": cost.seconds,
            "peak GiB": f"{cost.peak_gib:.2f}",
            "NDCG@10": ndcg,
            "shared": f"{shared:.2%}",
        }


def cost_of_fit(folder: Path, *arguments: object) -> Cost:
    """Run `recpfn fit`, and look at its memory five times a second."""
    started = time.perf_counter()
    used_before = _processor_seconds_of_children()
    peak = 0
    with subprocess.Popen([sys.executable, "-m", "recpfn", "fit", *map(str, arguments), "-o", folder]) as process:
        while process.poll() is None:
            peak = max(peak, _anonymous_bytes(process.pid))
            time.sleep(0.2)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Cost(time.perf_counter() - started, _processor_seconds_of_children() - used_before, peak / 2**30)


def _processor_seconds_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _anonymous_bytes(pid: int) -> int:
    total = 0
    with suppress(psutil.Error):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with suppress(OSError, IndexError):
                total += 1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("RssAnon:")[1].split()[0])
    return total
