"""A table is derived from a log once, and read by kernels. Its size must be linear in events and items."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from recpfn._native.cache import source_digest
from recpfn._native.structs import Struct
from recpfn._native.threads import Memo, each_in_parallel, fixed_rounding
from recpfn.data.sequences import Sequences
from recpfn.data.source import Source


@dataclass(frozen=True)
class Table:
    """`build` may read the source and other tables. `patch` takes a few new events into what `build` gave.

    With no `patch`, the table waits for the next build, and must end in a blank row for items that come until then.
    `scope` says how often it is built: once for the "catalogue", for each "log" and each part of one that examples are
    held out of, or also for each "target" of a question.
    """

    name: str
    build: Callable[["Tables"], Struct]
    patch: Callable[[Struct, "Tables"], Struct] | None = None
    scope: Literal["catalogue", "log", "target"] = "log"

    @property
    def stamp(self) -> str:
        """Changes with the code that builds it, which makes saved copies stale."""
        return f"{self.name}-{source_digest(self.build)}"


@dataclass(frozen=True)
class Tables:
    """The tables of one log, each built when it is first needed."""

    source: Source
    target: tuple[int, ...] = ()  # the event types to predict; with none, all
    change: Sequences | None = None  # stretches to count in since the build; those to count out have negative weights
    added_items: int = 0
    stored: Mapping[str, Struct] = field(default_factory=dict)  # by stamp, from a saved folder
    _whole: "Tables | None" = None  # if these are of a part of its log
    _built: Memo = field(default_factory=Memo)
    _patched: Memo = field(default_factory=Memo)
    _used: dict[str, Table] = field(default_factory=dict)

    @property
    def log(self) -> Sequences:
        return self.source.log

    @property
    def n_items(self) -> int:
        return self.source.n_items + self.added_items

    def __getitem__(self, table: Table) -> Struct:
        built, patch = self.built(table), table.patch
        if self.change is None or patch is None:
            return built
        return self._patched.made(self._key(table), lambda: patch(built, self))

    def built(self, table: Table) -> Struct:
        """Before any patch."""

        if table.scope == "catalogue" and self._whole is not None:
            return self._whole.built(table)

        def build() -> Struct:
            self._used[table.name] = table
            if self.stored and not self._key(table)[1] and table.stamp in self.stored:
                return self.stored[table.stamp]
            with fixed_rounding:
                return table.build(replace(self, change=None, added_items=0))

        return self._built.made(self._key(table), build)

    def build(self, tables: Iterable[Table]) -> None:
        each_in_parallel(self.__getitem__, [table for table in tables if self._key(table) not in self._built])

    def on(self, log: Sequences) -> Self:
        """For a part of the log, with the same sequences. What depends on the catalogue alone is shared."""
        return type(self)(replace(self.source, log=log), self.target, _whole=self)

    def aimed_at(self, target: tuple[int, ...]) -> Self:
        return replace(self, target=target)

    def patched(self, change: Sequences, n_items: int) -> Self:
        """Replaces an earlier patch."""
        return replace(self, change=change, added_items=n_items - self.source.n_items, _patched=Memo())

    def grown(self, array: np.ndarray, filling: object = None) -> np.ndarray:
        """With an entry for each added item: `filling`, or else the last one again."""
        return np.append(array, np.full(self.added_items, array[-1] if filling is None else filling, array.dtype))

    def _key(self, table: Table) -> tuple[str, tuple[int, ...]]:
        return table.name, self.target if table.scope == "target" else ()


def arrays_of(tables: Tables, needed: Iterable[Table]) -> dict[str, np.ndarray]:
    """For a saved folder: those, and all that are in use. They are as built: a patch is made again on loading."""
    wanted = {*needed, *(table for name, table in list(tables._used.items()) if (name, ()) in tables._built)}
    return {f"{t.stamp}.{name}": np.asarray(value) for t in wanted for name, value in tables.built(t).fields.items()}


def structs_of(arrays: Mapping[str, np.ndarray]) -> dict[str, Struct]:
    fields: dict[str, dict[str, object]] = {}
    for key, array in arrays.items():
        stamp, _, name = key.partition(".")
        fields.setdefault(stamp, {})[name] = array if array.ndim else array.item()
    return {stamp: Struct(**own) for stamp, own in fields.items()}
