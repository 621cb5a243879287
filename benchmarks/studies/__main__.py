"""Run studies and print their tables: python -m benchmarks.studies DATA [PART ...].

A study that has finished is not run again; delete its .json file to repeat it.
"""

from benchmarks.parts import parser_for, run_parts
from benchmarks.studies.accuracy import last, ties
from benchmarks.studies.context import ablation, amount, lag, swap
from benchmarks.studies.items import cold, titles, vectors

STUDIES = (last, ties, swap, amount, ablation, lag, cold, titles, vectors)

if __name__ == "__main__":
    options = parser_for(__doc__, STUDIES, "studies").parse_args()
    run_parts(STUDIES, options, options.data)
