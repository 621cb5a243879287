"""Race recpfn against RecTools' SASRec and EASE: python -m benchmarks.race DATA.

Each contender runs in a process of its own on one thread. One that has finished is not run again, so the same command
resumes; delete its .json file to repeat it.
"""

import argparse
import sys
from pathlib import Path

from benchmarks.peers.environments import ROOT, peers_python, run
from benchmarks.race.course import BASELINES, OURS, PEERS, RACES, lay_out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the logs")
    parser.add_argument("--work", type=Path, default=ROOT / "runs" / "race", help="where the results are kept")
    parser.add_argument("--races", nargs="+", choices=RACES, default=list(RACES))
    parser.add_argument("--only", nargs="+", choices=[*OURS, *BASELINES, *PEERS], help="run these, and do not report")
    parser.add_argument("--network", default="evidence", help="the one that races; give each a --work of its own")
    options = parser.parse_args()
    work = options.work.resolve()
    python = peers_python(work, "rectools")
    for race in options.races:
        folder = work / race
        if not (folder / "course.json").exists():
            lay_out(options.data, race, folder)
        for name in options.only or (*OURS, *BASELINES, *PEERS):
            if (folder / f"{name}.json").exists() or (name == "embknn" and not (folder / "items.parquet").exists()):
                continue
            print(f"{race}: {name}", file=sys.stderr, flush=True)
            if name in PEERS:
                run(python, "-m", f"benchmarks.peers.{name}", folder)
            else:
                run(sys.executable, "-m", "benchmarks.race.ours", folder, name, options.network)
    if not options.only:
        from benchmarks.race.results import report

        run(python, "-m", "benchmarks.peers.metrics", *(work / race for race in options.races))
        report(work, options.races)


if __name__ == "__main__":
    main()
