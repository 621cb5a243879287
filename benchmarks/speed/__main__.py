"""Measure speed and scale on two threads, and print the tables: python -m benchmarks.speed DATA [PART ...].

Leave the machine idle. A part that has finished is not run again; delete its .json file to repeat it.
"""

from benchmarks.parts import parser_for, run_parts
from benchmarks.speed.bench import Bench
from benchmarks.speed.bounded import agreement, bounded
from benchmarks.speed.costs import costs, rules, titles
from benchmarks.speed.growth import scale, shapes
from benchmarks.speed.reading import backtest, exports
from benchmarks.speed.service import service
from benchmarks.speed.service_costs import answer_cost, stock_feed, tenfold
from benchmarks.speed.soak import soak
from benchmarks.speed.text import encoder, neighbours, transformer

PARTS = (
    *(costs, titles, rules, exports, backtest, service, answer_cost, stock_feed, tenfold, soak),
    *(scale, bounded, agreement, shapes, neighbours, encoder, transformer),
)

if __name__ == "__main__":
    options = parser_for(__doc__, PARTS, "speed").parse_args()
    run_parts(PARTS, options, Bench(options.data, options.work.resolve()))
