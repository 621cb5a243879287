"""Tables: what is derived from a log once, and then read by the kernels. Each is linear in events and items."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, Self, TypeVar, cast

import numpy as np

from recpfn._native.digests import source_digest
from recpfn._native.memos import Memo
from recpfn._native.structs import Struct
from recpfn._native.threads import fixed_rounding
from recpfn.dataset.parts import Partitioning
from recpfn.dataset.sequences import Sequences
from recpfn.dataset.side import DatasetSide
from recpfn.dataset.source import Source

Record = TypeVar("Record", bound=Struct)


@dataclass(frozen=True)
class Table(Generic[Record]):
    """Says how one table is built.

    Attributes:
        name: The name under which kernels find it.
        build: Makes the table. It may read the source and other tables.
        patch: Takes a few new events into what `build` gave. Without it the table waits for the next build, and must
            end in a blank row for the items that come until then.
        scope: "catalogue" if one copy serves every part of the log that examples are held out of, "log" if each part
            needs its own, and "target" if it also depends on the event types that are predicted.
        forget: Takes whole sequences out of a table that is too costly to build again for that. See `arrays_without`.
    """

    name: str
    build: Callable[["Tables"], Record]
    patch: Callable[[Record, "Tables"], Record] | None = None
    scope: Literal["catalogue", "log", "target"] = "log"
    forget: Callable[[Record, "Tables", Sequences], Record] | None = None

    @property
    def stamp(self) -> str:
        """The name with a digest of the code that builds it. A saved copy with another stamp is stale."""
        return f"{self.name}-{source_digest(self.build, DatasetSide)}"


@dataclass(frozen=True)
class Tables:
    """The tables of one log. Each is built when it is first needed."""

    source: Source
    target: tuple[int, ...] = ()  # the event types to predict; with none, all
    change: Sequences | None = None  # stretches to count in since the build; those to count out have negative weights
    added_items: int = 0
    stored: Mapping[str, Struct] = field(default_factory=dict)  # from a saved folder, by their stored names
    cut: float | None = None  # for the part of a log before a cut in time, that time
    _whole: "Tables | None" = None  # if these are of a part of its log
    _built: Memo = field(default_factory=Memo)
    _patched: Memo = field(default_factory=Memo)

    @property
    def log(self) -> Sequences:
        return self.source.log

    @property
    def n_items(self) -> int:
        return self.source.n_items + self.added_items

    @property
    def partitioning(self) -> Partitioning:
        return self.source.partitioning

    def __getitem__(self, table: Table[Record]) -> Record:
        """Return the table, with the events that were added since it was built."""
        built = self.built(table)
        patch = table.patch
        if self.change is None or patch is None:
            return built
        return self._patched.get_or_compute(self._key(table), lambda: patch(built, self))

    def built(self, table: Table[Record]) -> Record:
        """Return the table as it was built, without the events that were added since."""
        if table.scope == "catalogue" and self._whole is not None:
            return self._whole.built(table)
        return self._built.get_or_compute(self._key(table), lambda: self._load_or_build(table))

    def build(self, tables: Iterable[Table]) -> None:
        """Build those of these tables that are missing, side by side where memory allows it."""
        missing = [table for table in tables if self._key(table) not in self._built]
        self.partitioning.each_table(self.__getitem__, missing)

    def total(self, work: Callable[..., Any], *shared: Any) -> Any:
        """Return the sum of `work(part, *shared)` over the parts of the log."""
        return self.partitioning.total(self.log, work, *shared)

    def on(self, log: Sequences, cut: float | None = None) -> Self:
        """Return the tables of a part of this log. Those that depend on the catalogue alone are shared."""
        return type(self)(replace(self.source, log=log), self.target, cut=cut, _whole=self)

    def for_target(self, target: tuple[int, ...]) -> Self:
        """Return the same tables for predicting these event types."""
        return self if target == self.target else replace(self, target=target)

    def patch(self, change: Sequences, n_items: int) -> Self:
        """Return the tables with this change, which replaces an earlier one."""
        return replace(self, change=change, added_items=n_items - self.source.n_items, _patched=Memo())

    def pad_for_new_items(self, array: np.ndarray, filling: object = None) -> np.ndarray:
        """Return the array with an entry for each added item: `filling`, or else its last entry again."""
        if not self.added_items:
            return array
        return np.append(array, np.full(self.added_items, array[-1] if filling is None else filling, array.dtype))

    def in_use(self) -> dict[str, Struct]:
        """Return the tables that have been built or loaded, without patches, by the names to store them under."""
        return {_stored_name(*key): record for key, record in self.items_in_use()}

    def items_in_use(self) -> list[tuple[tuple[Table, tuple[int, ...]], Struct]]:
        """Return the same tables, each with its definition and its target."""
        return list(self._built.items())

    def _key(self, table: Table) -> tuple[Table, tuple[int, ...]]:
        return table, self.target if table.scope == "target" else ()

    def _load_or_build(self, table: Table[Record]) -> Record:
        if self.stored and (name := _stored_name(*self._key(table))) in self.stored:
            return cast(Record, self.stored[name])
        unpatched = replace(self, change=None, added_items=0)
        with fixed_rounding:
            return self.partitioning.build_record(
                table.name, lambda: table.build(unpatched), self._resumable_name(table)
            )

    def _resumable_name(self, table: Table) -> str | None:
        """Return a name that tells this table from all others of one fit, or None if it is of a part of the log."""
        if self._whole is not None or self.cut is not None:
            return None
        return f"{_stored_name(*self._key(table))}-{len(self.log.items)}-{self.source.n_items}"


def _stored_name(table: Table, target: tuple[int, ...]) -> str:
    return "-".join([table.stamp, *map(str, target)])


def arrays_of(tables: Tables) -> dict[str, np.ndarray]:
    """Return the arrays to save: those of the tables that are in use."""
    return {
        f"{name}.{field_name}": np.asarray(value)
        for name, record in tables.in_use().items()
        for field_name, value in record.as_dict().items()
    }


def arrays_without(tables: Tables, leaving: Sequences) -> dict[str, np.ndarray]:
    """Return the arrays of the tables that need not be built again once these sequences have left the log."""
    unpatched = replace(tables, change=None, added_items=0)
    arrays: dict[str, np.ndarray] = {}
    for (table, target), record in tables.items_in_use():
        if table.forget is not None:
            record = table.forget(record, unpatched.for_target(target), leaving)
        if table.forget is not None or (table.scope == "catalogue" and table.patch is None):
            arrays |= {f"{_stored_name(table, target)}.{name}": np.asarray(x) for name, x in record.as_dict().items()}
    return arrays


def keep_until_refit(record: Record, _: Tables, __: Sequences) -> Record:
    """Keep a table in which any one user is only a faint trace, such as a low-rank sketch, until the next build."""
    return record


def structs_of(arrays: Mapping[str, np.ndarray]) -> dict[str, Struct]:
    """Turn saved arrays back into tables, by their stored names."""
    fields: dict[str, dict[str, object]] = {}
    for key, array in arrays.items():
        name, _, field_name = key.partition(".")
        fields.setdefault(name, {})[field_name] = array if array.ndim else array.item()
    return {name: Struct(**values) for name, values in fields.items()}
