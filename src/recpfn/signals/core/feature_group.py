"""A feature group: the names of some features, the tables that they need, and the kernel that computes them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from recpfn._native.stages import Stage
from recpfn._native.structs import Struct
from recpfn.signals.core.retriever import Retriever, always
from recpfn.signals.core.table import Table, Tables


class Features(Struct):
    """What a group writes to. The records start as zeros, and stay so for a log to which the group does not apply."""

    candidates: np.ndarray  # a record of the group's features for each of the query's candidates
    query: np.ndarray  # one record of its features of the query
    scratch: np.ndarray  # floats that start as zeros and last between queries


@dataclass(frozen=True)
class FeatureGroup:
    """Features that are computed together. Checkpoints list their names, so a changed feature needs a new name.

    A bare factor or divisor on a feature, as in `row.due = 3 * rate`, only brings it near the range of ±1. A small
    number that is added under a logarithm or a fraction is a pseudo-count. The networks were pretrained with these, so
    they are part of the feature, and are not settings.

    Attributes:
        name: The group's name.
        describe: A function of (query, tables, out) that fills `out.candidates[n]` and `out.query[0]`.
        counts: The names and sizes of features that the network sees as log(1 + count) / 2.
        levels: Those that it sees as they are, which should stay near ±1.
        of_query: The names of features of the query as a whole.
        tables: The tables that `describe` reads, which it finds under their names.
        retrievers: Those whose tallies it reads, as `tables.NAME_tallies[query.slots[item]]`.
        applies: Tells whether a log has what it needs.
        scratch: The number of floats in `out.scratch`.
    """

    name: str
    describe: Stage
    counts: Mapping[str, int] = field(default_factory=dict)
    levels: Mapping[str, int] = field(default_factory=dict)
    of_query: Sequence[str] = ()
    tables: Sequence[Table] = ()
    retrievers: Sequence[Retriever] = ()
    applies: Callable[[Tables], bool] = always
    scratch: Callable[[Tables], int] | int = 0

    @property
    def sizes(self) -> dict[str, int]:
        return {**self.counts, **self.levels}

    def scratch_size(self, tables: Tables) -> int:
        return self.scratch if isinstance(self.scratch, int) else self.scratch(tables)
