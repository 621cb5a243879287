"""What a newcomer waits for: python -m benchmarks.first_run [SOURCE].

It installs SOURCE, by default this repository's last commit, into a new environment with an empty cache. It then runs
`recpfn recommend` on the manual's example several times. The processor times include every child process.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.tables import print_table

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "docs" / "examples"
LATER_RUNS = 7
NOT_A_NEWCOMERS = ("PYTHON", "NUMBA_", "OMP_", "OPENBLAS_", "POLARS_")  # prefixes of settings that are left out


class Cost(NamedTuple):
    processor_seconds: float
    elapsed_seconds: float


def measure(command: list[str | Path], environment: dict[str, str]) -> Cost:
    before = os.times()
    started = time.perf_counter()
    subprocess.run(command, env=environment, check=True)
    after = os.times()
    used = after.children_user + after.children_system - before.children_user - before.children_system
    return Cost(used, time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", default=f"git+{ROOT.as_uri()}", help="what pip is given")
    source = parser.parse_args().source
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        environment = {key: value for key, value in os.environ.items() if not key.startswith(NOT_A_NEWCOMERS)}
        environment["RECPFN_CACHE"] = str(folder / "cache")
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        programs = folder / "venv" / "bin"
        run: list[str | Path] = [programs / "recpfn", "recommend", EXAMPLES / "events.csv"]
        run += ["--items", EXAMPLES / "items.csv", "-o", folder / "lists.csv"]

        costs = {"install": measure([programs / "pip", "install", "--quiet", "--no-cache-dir", source], environment)}
        costs["first run"] = measure(run, environment)
        later = [measure(run, environment) for _ in range(LATER_RUNS)]
        costs["later run, median"] = Cost(*map(statistics.median, zip(*later, strict=True)))
    rows = [
        {"step": step, "processor s": f"{cost.processor_seconds:.2f}", "elapsed s": f"{cost.elapsed_seconds:.2f}"}
        for step, cost in costs.items()
    ]
    print_table("From an install to lists", rows)


if __name__ == "__main__":
    main()
