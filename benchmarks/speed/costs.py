"""What the common jobs cost: queries, a large fit, titles and rules."""

from collections.abc import Iterator

from benchmarks.logs import log_folder
from benchmarks.speed.bench import Bench
from benchmarks.tables import Row

TURNS = 2
EVENTS = 5_000_000  # of the large fit


def costs(bench: Bench) -> Iterator[Row]:
    """Queries on Beauty and a synthetic fit, as the better of two turns."""
    shop = bench.work / "costs.parquet"
    bench.ours("write_shop", shop, EVENTS, EVENTS // 50)
    turns = [bench.ours("costs", log_folder(bench.data, "amazon14_beauty"), shop) for _ in range(TURNS)]
    yield {name: min(turn[name] for turn in turns) for name in turns[0]}


def titles(bench: Bench) -> Iterator[Row]:
    """Beauty: seconds from the files to ten items for every user, with titles that were never encoded and with none."""
    turns = [bench.ours("with_and_without_titles", log_folder(bench.data, "amazon14_beauty")) for _ in range(TURNS)]
    titled, plain = map(min, zip(*turns, strict=True))
    yield {"with titles": titled, "without": plain, "ratio": f"{titled / plain:.2f}"}


def rules(bench: Bench) -> Iterator[Row]:
    """On a synthetic log of a million users and a million items: median milliseconds."""
    yield bench.ours("rules")
