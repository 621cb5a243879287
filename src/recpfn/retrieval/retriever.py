"""A retriever walks tables from a query's history, and tallies the items that turn up."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from recpfn._native.stages import Stage
from recpfn.tables.table import Table, Tables


def always(_: Tables) -> bool:
    return True


def records_of(sizes: Mapping[str, int]) -> np.dtype:
    return np.dtype([(name, "f4", (size,) if size > 1 else ()) for name, size in sizes.items()])


@dataclass(frozen=True)
class Retriever:
    """`retrieve(query, tables, out)` adds to `out.tallies[row_of(query, item)]`.

    `tallies` gives each tally's weight in the retrieval score, or a list of weights for a row of them.
    """

    name: str
    retrieve: Stage
    tallies: Mapping[str, float | Sequence[float]]
    tables: Sequence[Table] = ()
    applies: Callable[[Tables], bool] = always

    @property
    def record(self) -> np.dtype:
        return records_of({name: np.size(weights) for name, weights in self.tallies.items()})
