"""Race recpfn against tuned rivals: python -m benchmarks.race DATA.

Each contender runs in a process of its own on one thread. One that has finished is not run again, so the same command
resumes; delete its .json file to repeat it.
"""

import argparse
import sys
from pathlib import Path

from benchmarks.logs import ORDERS
from benchmarks.peers.environments import ROOT, peers_python, run
from benchmarks.race.course import BASELINES, QUICK_RIVALS, RACES, RIVALS, TRANSFORMERS, lay_out

CONTENDERS = ("evidence", *BASELINES, *RIVALS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the logs")
    parser.add_argument("--work", type=Path, default=ROOT / "runs" / "race", help="where the results are kept")
    parser.add_argument("--races", nargs="+", choices=RACES, default=list(RACES))
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, help="run these, and do not report")
    parser.add_argument("--report", action="store_true", help="run nothing, and report those that have finished")
    options = parser.parse_args()
    work = options.work.resolve()
    for race in () if options.report else options.races:
        if not (work / race / "course.json").exists():
            lay_out(options.data, race, work / race)
        for name in options.only or CONTENDERS:
            is_possible = name != "boosted" or race in ORDERS
            if is_possible and not (work / race / f"{name}.json").exists():
                print(f"{race}: {name}", file=sys.stderr, flush=True)
                command = command_of(name, work / race)
                # The trees ask for two threads. OMP_NUM_THREADS is only a default, so it does not stop them.
                run(*command, OMP_THREAD_LIMIT="1")
    if not options.only:
        from benchmarks.race.results import report

        python = peers_python(work, "rectools")
        run(python, "-m", "benchmarks.peers.metrics", *(work / race for race in options.races))
        report(work, options.races)


def command_of(name: str, folder: Path) -> list[object]:
    if name in TRANSFORMERS:
        return [peers_python(folder.parent, "rectools"), "-m", "benchmarks.peers.transformers", folder, name]
    if name in QUICK_RIVALS:
        return [sys.executable, "-m", "benchmarks.race.quick_rivals", folder, name]
    if name == "ease":
        return [peers_python(folder.parent, "rectools"), "-m", "benchmarks.peers.ease", folder]
    return [sys.executable, "-m", "benchmarks.race.ours", folder, name]


if __name__ == "__main__":
    main()
