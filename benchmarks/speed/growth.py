"""Cost against the size and the shape of a log."""

import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.peers.environments import run
from benchmarks.peers.record import seconds_of
from benchmarks.plots import new_figure, save_figure
from benchmarks.speed.bench import THREADS, Bench
from benchmarks.speed.shops import SHAPES
from benchmarks.tables import Row

SIZES = (50_000, 500_000, 5_000_000, 50_000_000)  # events, with an item for every fifty
FIRST_ANSWER = "import sys, recpfn; recpfn.RecPFN.load(sys.argv[1]).recommend([7])"
PLOTTED = ("fit, s", "peak GiB", "update, s", "new process, s")


def saved_shop(bench: Bench, events: int) -> Path:
    if not (folder := bench.work / f"shop-{events}").exists():
        _fit(bench, events)
    return folder


def scale(bench: Bench) -> Iterator[Row]:
    """A fit up to its first answer; an update of 1,000 events; and a new process's answer from the saved folder."""
    rows = []
    for events in SIZES:
        cost = _fit(bench, events)
        folder = saved_shop(bench, events)
        starts = [
            seconds_of(lambda f: run(sys.executable, "-c", FIRST_ANSWER, f, threads=THREADS), folder) for _ in range(3)
        ]
        rows.append(dict(zip(PLOTTED, (cost["fit"], cost["peak"] / 1024, cost["update"], median(starts)), strict=True)))
        size = sum(path.stat().st_size for path in folder.rglob("*")) / 2**30
        figures = {name: f"{value:.2f}" for name, value in (rows[-1] | {"folder GiB": size}).items()}
        yield {"events": f"{events:,}", "items": f"{events // 50:,}"} | figures
    figure, panels = new_figure(PLOTTED, columns=4, across="Events, with an item for every fifty")
    for panel, name in zip(panels, PLOTTED, strict=True):
        panel.loglog(SIZES, [row[name] for row in rows], marker="o")
        panel.set_ylim(min(row[name] for row in rows) / 3, 3 * max(row[name] for row in rows))
    save_figure(figure, bench.work / "scale.svg")


def shapes(bench: Bench) -> Iterator[Row]:
    """Seconds for a fit and up to 1,000 lists. There is an item for every ten events."""
    for name in SHAPES:
        small, large = (bench.ours("shape", name, events)["seconds"] for events in (250_000, 1_000_000))
        yield {"shape": name, "250,000 events": small, "1,000,000 events": large, "ratio": large / small}


def _fit(bench: Bench, events: int) -> Row:
    log = bench.work / f"shop-{events}.parquet"
    bench.ours("write_shop", log, events, events // 50)
    return bench.ours("fit", log, log.with_suffix(""))
