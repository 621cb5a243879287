"""Run studies and print their tables: python -m benchmarks.studies DATA [STUDY ...].

A study that has finished is not run again; delete its .json file to repeat it.
"""

import argparse
import json
from pathlib import Path

from benchmarks.studies.accuracy import last, ties, users
from benchmarks.studies.context import ablation, amount, lag, supports, swap
from benchmarks.studies.items import cold, vectors
from benchmarks.tables import print_table

STUDIES = {study.__name__: study for study in (last, users, ties, supports, swap, amount, ablation, lag, cold, vectors)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the logs")
    parser.add_argument("studies", nargs="*", metavar="study", help=f"by default all: {', '.join(STUDIES)}")
    parser.add_argument("--work", type=Path, default=Path("runs/studies"), help="where the results are kept")
    options = parser.parse_args()
    if unknown := set(options.studies) - set(STUDIES):
        parser.error(f"there is no study {unknown.pop()}")
    options.work.mkdir(parents=True, exist_ok=True)
    for name in options.studies or STUDIES:
        path = options.work / f"{name}.json"
        if not path.exists():
            path.write_text(json.dumps(list(STUDIES[name](options.data))), encoding="utf-8")
        print_table(f"{name}: {str(STUDIES[name].__doc__).splitlines()[0]}", json.loads(path.read_bytes()))


if __name__ == "__main__":
    main()
