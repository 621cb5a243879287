"""Print the simulations' tables: python -m benchmarks.simulations."""

from benchmarks.simulations import experiments, exploration
from benchmarks.tables import print_table

if __name__ == "__main__":
    print_table("Experiments, with a look on each of 28 days", list(experiments.table()))
    print_table("Exploration", list(exploration.table()))
