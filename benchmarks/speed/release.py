"""Beside an earlier release, whose source is taken from the project's history. The two take turns."""

import io
import json
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.peers.environments import ROOT, run
from benchmarks.speed.bench import THREADS, Bench
from benchmarks.tables import Row

RELEASE = "71e4671"
TURNS = 2
EVENTS = 5_000_000  # of the large fit


def release(bench: Bench) -> Iterator[Row]:
    """The better of two turns: this tree / the release / this tree with that release's network."""
    sides = [(ROOT / "src", "evidence"), (released_source(bench), "evidence"), (ROOT / "src", "evidence-2")]
    shop, beauty = bench.work / "release.parquet", bench.data / "amazon14_beauty"
    bench.ours("write_shop", shop, EVENTS, EVENTS // 50)
    turns = [[measure(source, "beside", model, beauty, shop) for source, model in sides] for _ in range(TURNS)]
    for name in turns[0][0]:
        ours, theirs, first = (min(turn[side][name] for turn in turns) for side in range(3))
        yield {
            "cost": name,
            "default": ours,
            RELEASE: theirs,
            "ratio": f"{ours / theirs:.2f}",
            "evidence-2": f"{first / theirs:.2f}",
        }


def first_run(bench: Bench) -> Iterator[Row]:
    """Seconds to the first lists from an empty cache of kernels, as the better of two turns."""

    def seconds(source: Path) -> float:
        with tempfile.TemporaryDirectory() as empty:
            return measure(source, "first_run", "evidence", NUMBA_CACHE_DIR=empty)

    turns = [[seconds(source) for source in (ROOT / "src", released_source(bench))] for _ in range(TURNS)]
    ours, theirs = map(min, zip(*turns, strict=True))
    yield {"default": ours, RELEASE: theirs, "ratio": f"{ours / theirs:.2f}"}


def titles(bench: Bench) -> Iterator[Row]:
    """Beauty: seconds from the files to ten items for every user, with titles that were never encoded and with none."""
    turns = [bench.ours("with_and_without_titles", bench.data / "amazon14_beauty") for _ in range(TURNS)]
    titled, plain = map(min, zip(*turns, strict=True))
    yield {"with titles": titled, "without": plain, "ratio": f"{titled / plain:.2f}"}


def rules(bench: Bench) -> Iterator[Row]:
    """On a synthetic log of a million users and a million items: median milliseconds."""
    yield bench.ours("rules")


def released_source(bench: Bench) -> Path:
    archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(bench.work / RELEASE, filter="data")
    return bench.work / RELEASE / "src"


def measure(source: Path, *arguments: object, **settings: str) -> Any:
    command = sys.executable, "-m", "benchmarks.speed.stopwatch", *arguments
    return json.loads(run(*command, threads=THREADS, PYTHONPATH=str(source), **settings))
