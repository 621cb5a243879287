"""Beside SASRec."""

from collections.abc import Iterator

from benchmarks.logs import geometric_mean
from benchmarks.race.course import RACES
from benchmarks.speed.bench import Bench
from benchmarks.speed.growth import saved_shop
from benchmarks.tables import Row


def jobs(bench: Bench) -> Iterator[Row]:
    """Seconds from the log to ten items for every user. Run the races first: they find SASRec's best epoch."""
    ratios = []
    for race in RACES:
        ours, theirs = (side("whole_job", bench.races / race)["seconds"] for side in (bench.ours, bench.sasrec))
        ratios.append(theirs / ours)
        yield {"log": race, "recpfn": f"{ours:.2f}", "SASRec": theirs, "ratio": round(ratios[-1])}
    yield {"log": "geometric mean", "ratio": round(geometric_mean(ratios))}


def queries(bench: Bench) -> Iterator[Row]:
    """A batch of 10,000 histories, and the median call for one: recpfn / SASRec."""
    shops = [(f"synthetic, {n:,} items", saved_shop(bench, 50 * n), n) for n in (10_000, 1_000_000)]
    for name, folder, n_items in [("amazon14_beauty, 12,086 items", bench.beauty(), 12_086), *shops]:
        histories = bench.work / "histories.parquet"
        ours, theirs = bench.ours("queries", folder, histories), bench.sasrec("queries", histories, n_items)
        yield {
            "log": name,
            "queries a second": [ours["rate"], theirs["rate"]],
            "ratio": f"{ours['rate'] / theirs['rate']:.1f}",
            "one query, ms": [f"{1000 * side['one']:.2f}" for side in (ours, theirs)],
            "its ratio": f"{theirs['one'] / ours['one']:.0f}",
        }
