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

RELEASE, TURNS = "f165ce4", 2
EVENTS = 5_000_000  # of the large fit


def release(bench: Bench) -> Iterator[Row]:
    """The better of two turns: this tree / the release / this tree with that release's network."""
    archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(bench.work / RELEASE, filter="data")
    sides = [(ROOT / "src", "evidence"), (bench.work / RELEASE / "src", "evidence"), (ROOT / "src", "evidence-1")]
    shop, beauty = bench.work / "release.parquet", bench.data / "amazon14_beauty"
    bench.ours("write_shop", shop, EVENTS, EVENTS // 50)
    turns = [[_measure(source, "beside", model, beauty, shop) for source, model in sides] for _ in range(TURNS)]
    for name in turns[0][0]:
        ours, theirs, first = (min(turn[side][name] for turn in turns) for side in range(3))
        yield {
            "cost": name,
            "default": ours,
            RELEASE: theirs,
            "ratio": f"{ours / theirs:.2f}",
            "evidence-1": f"{first / theirs:.2f}",
        }
    seconds = []
    for source, model in sides[:2]:
        with tempfile.TemporaryDirectory() as empty:
            seconds.append(_measure(source, "first_run", model, NUMBA_CACHE_DIR=empty))
    yield {
        "cost": "first run, s",
        "default": seconds[0],
        RELEASE: seconds[1],
        "ratio": f"{seconds[0] / seconds[1]:.2f}",
    }


def titles(bench: Bench) -> Iterator[Row]:
    """Beauty: seconds from the files to ten items for every user, with titles that were never encoded and with none."""
    turns = [bench.ours("with_and_without_titles", bench.data / "amazon14_beauty") for _ in range(TURNS)]
    titled, plain = map(min, zip(*turns, strict=True))
    yield {"with titles": titled, "without": plain, "ratio": f"{titled / plain:.2f}"}


def rules(bench: Bench) -> Iterator[Row]:
    """On a synthetic log of a million users and a million items: median milliseconds."""
    yield bench.ours("rules")


def _measure(source: Path, *arguments: object, **settings: str) -> Any:
    command = sys.executable, "-m", "benchmarks.speed.stopwatch", *arguments
    return json.loads(run(*command, threads=THREADS, PYTHONPATH=str(source), **settings))
