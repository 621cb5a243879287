"""Repeat the paper's experiments and print their tables: python -m benchmarks.paper DATA [PART ...].

Every measurement is kept, so the same command resumes. Delete a file of the work folder to repeat it.
"""

import warnings
from pathlib import Path

from benchmarks.paper.ablations import recipes
from benchmarks.paper.case_study import case
from benchmarks.paper.comparisons import fractions, little_compute, little_data, supervised, zero_shot
from benchmarks.paper.depth import depth
from benchmarks.paper.inference import context, run_times
from benchmarks.paper.lab import TINY_LOG, Lab
from benchmarks.paper.sensitivity import sensitivity
from benchmarks.paper.step_cost import step_cost
from benchmarks.parts import parser_for, run_parts
from recpfn import DataWarning
from recpfn.prior.export import Simulation, simulate

PARTS = (
    *(zero_shot, supervised, little_data, fractions, little_compute),
    *(context, depth, recipes, run_times, sensitivity, case, step_cost),
)


def write_tiny_log(data: Path) -> None:
    prior = {"shares": {"graph": 1}, "items": (40, 40), "events": 4000}
    world = simulate(Simulation.parse({"prior": prior, "width": 1, "seed": 4}, "the tiny log"))
    (data / TINY_LOG).mkdir(parents=True, exist_ok=True)
    world.events.with_row_index("timestamp").write_parquet(data / TINY_LOG / "events.parquet")
    world.items.select("item_id", text="title").write_parquet(data / TINY_LOG / "items.parquet")


def main(arguments: list[str] | None = None) -> None:
    parser = parser_for(__doc__, PARTS, "paper")
    parser.add_argument("--tiny", action="store_true", help="in seconds, on a synthetic log, without the peers or DATA")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--jobs", type=int, default=1, help="processes for context, depth, recipes and sensitivity")
    options = parser.parse_args(arguments)
    if options.tiny:
        options.data = options.work = options.work / "tiny"
        write_tiny_log(options.data)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # Pantry has no titles
        run_parts(PARTS, options, Lab(options.data, options.work.resolve(), options.tiny, options.device, options.jobs))


if __name__ == "__main__":
    main()
