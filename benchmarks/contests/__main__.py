"""Run the contests and print their tables: python -m benchmarks.contests DATA [PART ...].

A part that has finished is not run again; delete its .json file to repeat it.
"""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.contests.inputs import dislikes, segments
from benchmarks.contests.jobs import JOBS
from benchmarks.parts import parser_for, run_parts
from benchmarks.tables import Row
from recpfn import RecPFN


def _fit(*tables: Any, **options: Any) -> RecPFN:
    return RecPFN(**options).fit(*tables)


def _contests(data: Path, **options: Any) -> Iterator[Row]:
    for job, logs in JOBS.items():
        for log in logs:
            run: Any = job
            yield {"job": job.__name__, "log": log, "figures": run(data / log, partial(_fit, **options))}


def default(data: Path) -> Iterator[Row]:
    """Recall@10 / NDCG@10, but for sessions."""
    return _contests(data)


def uncalibrated(data: Path) -> Iterator[Row]:
    """The same with calibrate=False."""
    return _contests(data, calibrate=False)


PARTS = (default, uncalibrated, dislikes, segments)

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    options = parser_for(__doc__, PARTS, "contests").parse_args()
    run_parts(PARTS, options, options.data)
