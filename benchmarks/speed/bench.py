"""Where the parts of the benchmark find their files, and how they start a contender."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.logs import load_log
from benchmarks.peers.environments import run
from recpfn import RecPFN

THREADS = 2


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path

    def ours(self, *arguments: object) -> Any:
        return json.loads(run(sys.executable, "-m", "benchmarks.speed.stopwatch", *arguments, threads=THREADS))

    def beauty(self) -> Path:
        """A saved recommender for a real log of 12,000 items, with titles."""
        if not (folder := self.work / "beauty").exists():
            RecPFN().fit(*load_log(self.data, "amazon14_beauty")).save(folder)
        return folder
