"""Where the parts of the benchmark find their files, and how they start a contender."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.logs import load_log
from benchmarks.peers.environments import run
from recpfn import RecPFN

THREADS = 2


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path

    def ours(self, *arguments: object) -> Any:
        command = sys.executable, "-m", "benchmarks.speed.stopwatch", *arguments
        return json.loads(run(*command, threads=THREADS))

    def beauty(self) -> Path:
        """A saved recommender for a real log of 12,000 items, with titles, and made-up columns for rules."""
        folder = self.work / "beauty"
        if not folder.exists():
            events, items = load_log(self.data, "amazon14_beauty")
            assert items is not None
            row = pl.int_range(pl.len())
            items = items.with_columns(price=row * 7919 % 100, in_stock=row % 5 > 0, brand=pl.format("b{}", row % 40))
            RecPFN().fit(events, items).save(folder)
        return folder
