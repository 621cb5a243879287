"""A feature group: its names, the tables that it needs, and its kernel."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from recpfn._native.stages import Stage
from recpfn.retrieval.retriever import Retriever, always
from recpfn.tables.table import Table, Tables


@dataclass(frozen=True)
class FeatureGroup:
    """`describe(query, tables, out)` fills `out.candidates[n]` for each of `query.candidates`, and `out.query[0]`.

    Both start as zeros, and stay so for a log to which the group does not apply. `tables` has each table under its
    name, and `tables.NAME_tallies[query.slots[item]]` is what the retriever NAME found for an item. A name stands for
    one meaning for ever, since checkpoints list it: give a changed feature a new name.
    """

    name: str
    describe: Stage
    counts: Mapping[str, int] = field(default_factory=dict)  # name: size. The network sees log(1 + count) / 2
    levels: Mapping[str, int] = field(default_factory=dict)  # it sees these as they are, so keep them near ±1
    of_query: Sequence[str] = ()
    tables: Sequence[Table] = ()
    retrievers: Sequence[Retriever] = ()
    applies: Callable[[Tables], bool] = always
    room: Callable[[Tables], int] | int = 0  # floats in `out.room`, which start as zeros and last between queries

    @property
    def sizes(self) -> dict[str, int]:
        return {**self.counts, **self.levels}
