"""The catalogue as rules and replies see it: a dataset's, with the cells that have been posted since laid over it.

An edit costs its own rows. What was derived from an earlier version is patched in those rows, when it is next needed.
"""

import copy
import itertools
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from recpfn.dataset.attributes import ColumnFilters, RowFunction
from recpfn.dataset.changes import Change
from recpfn.dataset.conditions import MATCHES, RANGES
from recpfn.dataset.derived_arrays import set_lineage, with_rows
from recpfn.dataset.filter_columns import EditedCells, FilterColumn
from recpfn.dataset.items import ItemInfo
from recpfn.errors import DataError
from recpfn.ingest.catalogue import join_text, text_columns_of
from recpfn.ingest.options import ItemOptions
from recpfn.ingest.schema import ITEM_ID, ITEM_TEXT, TAGS_PREFIX
from recpfn.io.names import plain

# An edited cell is read as the rest of its column is, as with a decimal comma. That holds while at most this share of a
# column's values is edited. Past it, the edits go into the dataset, and the column is read anew.
EDITED_SHARE = 0.05
MOST_REMEMBERED = 1000  # combinations of cells whose value is kept, for each derived array

Cells = Mapping[str, str | None]  # by the name of the frame's column

_serials = itertools.count(1)


class RowEdit(NamedTuple):
    serial: int  # which rises with every edit
    cells: Cells  # all that have been edited in this row


Edits = dict[int, RowEdit]  # by item number, in the order of their serials
UNEDITED = RowEdit(0, {})


class _Patched(NamedTuple):
    """A derived array, as of one version of the edits."""

    edits: Edits
    values: np.ndarray
    by_cells: dict[tuple, Any]  # the values of the combinations of cells that have been met


class LiveCatalogue(ColumnFilters):
    """One version of the catalogue. It never changes, and shares its cache of arrays with the other versions."""

    def __init__(self, info: ItemInfo, options: ItemOptions) -> None:
        self._info = info
        self._options = options
        self._unedited = info.filters
        self._edits: Edits = {}
        self._n_edited: Counter[str] = Counter()  # cells of each column
        self._stored = {column.name: column for column in info.frame}
        self.frame = info.frame  # without the edits
        self.source = info.filters.source
        self.arrays = info.filters.arrays
        self.names = info.filters.names
        self.is_offered = set_lineage(info.is_offered, "offered")  # marks the items that have not been removed

    # Reading

    def unedited_column(self, name: str) -> FilterColumn:
        return self._unedited.column(name)

    def column(self, name: str) -> FilterColumn:
        """Return a whole column. After an edit of it, that takes a pass over it, which `evaluate` and `text` do not."""
        column = self._unedited.column(name)
        stored_names = [part.name for part in column.stored]
        if not any(self._n_edited[stored] for stored in stored_names):
            return column
        key = "edited column", column.text.name
        edits, edited = self.arrays.get(key) or ({}, column)
        if self._rows_edited_since(edits, stored_names):
            text, *joined_tags = map(self._with_edits, column.stored)
            edited = FilterColumn(text, joined_tags[0] if joined_tags else None, self.source)
        self.arrays.put(key, (self._edits, edited))
        return edited

    def evaluate(self, key: Hashable, columns: Iterable[str], function: RowFunction) -> np.ndarray:
        if not self._edits:
            return self._unedited.evaluate(key, columns, function)
        held = self.arrays.get(("edited", key)) or _Patched({}, self._unedited.evaluate(key, (), function), {})
        if held.edits is self._edits:
            return held.values
        stored = {part.name: part for name in set(columns) for part in self._unedited.column(name).stored}
        values = held.values
        by_cells = held.by_cells if len(held.by_cells) < MOST_REMEMBERED else {}
        if rows := self._rows_edited_since(held.edits, list(stored)):
            in_order = [stored[name] for name in sorted(stored)]
            cells = [tuple(self._cell(part, row) for part in in_order) for row in rows]
            if new := list(set(cells).difference(by_cells)):
                frame = pl.DataFrame(new, {part.name: part.dtype for part in in_order}, orient="row")
                by_cells.update(zip(new, function(_EditedRows(frame, self._unedited)), strict=True))
            values = set_lineage(with_rows(values, rows, [by_cells[own] for own in cells]), key)
        self.arrays.put(("edited", key), _Patched(self._edits, values, by_cells))
        return values

    def compare(self, name: str, operator_name: str, item: int) -> np.ndarray:
        """Mark the items that compare so with one item. Nothing compares with an empty cell, or with the item -1."""
        if self.text(name, [item]) == [None]:
            return self.arrays.get_or_compute("no row", lambda: np.zeros(self.frame.height, bool))
        if operator_name in RANGES:
            values = self.evaluate(("ordered", name), [name], lambda rows: rows.column(name).ordered_values)
            bound = values[item]
            return self.arrays.map((operator_name, bound), lambda own: RANGES[operator_name](own, bound), values)
        column = self.column(name)
        key = "shares a value", column.index.values_of_row[item].tobytes()
        shares_a_value = self.arrays.derive(key, [column], lambda: column.shares_a_value(item))
        return shares_a_value if MATCHES[operator_name] else self.arrays.complement(shares_a_value)

    def text(self, name: str, items: Sequence[int]) -> list[str | None]:
        """Return these items' cells in a column. The item -1 has none."""
        column = self._unedited.column(name).text
        return [None if item < 0 else self._cell(column, item) for item in items]

    def titles(self, items: Sequence[int]) -> list[str | None]:
        """Return these items' titles. The item -1 has none."""
        titles = self._info.titles
        return [None if item < 0 else self._edited_cells(item).get(ITEM_TEXT) or titles[item] for item in items]

    @property
    def all_titles(self) -> pl.Series:
        return self._with_edits(self._info.titles.alias(ITEM_TEXT)) if self.has_edited_titles else self._info.titles

    @property
    def has_edited_titles(self) -> bool:
        return self._n_edited[ITEM_TEXT] > 0

    # Editing

    def find_changed_cells(self, item: int, posted: Cells) -> Cells | None:
        """Return the posted cells that differ from an item's, with its new title. The item -1 is a new one.

        The result is None if they name a column that this catalogue lacks.
        """
        given: dict[str, str | None] = {}
        for written, value in posted.items():
            if (name := written if written in self._stored else self._by_plain_name.get(plain(written))) is None:
                return None
            given[name] = value
            if TAGS_PREFIX + name in self._stored:  # a text takes the place of a list
                given.setdefault(TAGS_PREFIX + name, None)
        cells = {name: value for name, value in given.items() if value != self._cell(self._stored[name], item)}
        if not cells.keys().isdisjoint(self._text_columns):
            cells[ITEM_TEXT] = self._join_title(item, cells)
        return cells

    def with_cells(self, changes: Mapping[int, Cells]) -> Self | None:
        """Return the version with these cells of known items, or None if they must go into the dataset instead."""
        edited = copy.copy(self)
        edited._edits = self._edits.copy()
        edited._n_edited = self._n_edited.copy()
        for item, cells in changes.items():
            if cells.get(ITEM_TEXT, "") is None:  # the log's own title may then stand in
                return None
            if cells:
                earlier = edited._edits.pop(item, UNEDITED).cells
                edited._edits[item] = RowEdit(next(_serials), {**earlier, **cells})
                edited._n_edited.update(cells.keys() - earlier.keys())
        for name, count in edited._n_edited.items():
            read_as = self._stored.get(name.removeprefix(TAGS_PREFIX))
            if read_as is None or count > EDITED_SHARE * (len(read_as) - read_as.null_count()):
                return None
        return edited

    def without_items(self, items: np.ndarray) -> Self:
        """Return the version in which these items are never offered."""
        edited = copy.copy(self)
        edited.is_offered = set_lineage(with_rows(self.is_offered, items, np.zeros(len(items), bool)), "offered")
        return edited

    def as_change(self) -> Change:
        """Return the change that puts all the edits into the dataset."""
        ids = self._info.items.text
        frames = []
        for name in self.names:
            stored = [self._stored[own] for own in (name, TAGS_PREFIX + name) if own in self._stored]
            if items := self._rows_edited_since({}, [part.name for part in stored]):
                cells = [
                    pl.Series(part.name, [self._cell(part, item) for item in items], part.dtype) for part in stored
                ]
                frames.append(pl.DataFrame([ids.gather(items).alias(ITEM_ID), *cells]))
        removed = ids.filter(self._info.is_offered & ~self.is_offered).to_list()
        return Change(item_columns=frames, removed_items=removed)

    @cached_property
    def _by_plain_name(self) -> dict[str, str]:
        return {plain(name): name for name in self._stored if name != ITEM_TEXT}

    @cached_property
    def _text_columns(self) -> list[str]:
        return text_columns_of(self._info.descriptions.catalogue, self._options)

    def _join_title(self, item: int, cells: Cells) -> str | None:
        parts = {name: [cells.get(name, self._cell(self._stored[name], item))] for name in self._text_columns}
        return join_text(pl.DataFrame(parts, dict.fromkeys(parts, pl.String)), self._text_columns, self.source)[0]

    def _edited_cells(self, item: int) -> Cells:
        return self._edits.get(item, UNEDITED).cells

    def _cell(self, stored: pl.Series, item: int) -> Any:
        cells = self._edited_cells(item)
        if stored.name in cells:
            return cells[stored.name]
        return stored[item] if item >= 0 else None

    def _with_edits(self, stored: pl.Series) -> pl.Series:
        items = sorted(item for item, edit in self._edits.items() if stored.name in edit.cells)
        cells = pl.Series([self._edited_cells(item)[stored.name] for item in items], dtype=pl.String)
        return stored.clone().scatter(items, cells) if items else stored

    def _rows_edited_since(self, other: Edits, names: Sequence[str]) -> list[int]:
        """Return the items whose cells in these columns are edited otherwise in another version."""

        def cells_in(edits: Edits, item: int) -> list[Any]:
            cells = edits.get(item, UNEDITED).cells
            return [cells.get(name, UNEDITED) for name in names]

        return [
            item
            for item in _diverging_items(other, self._edits)
            if cells_in(other, item) != cells_in(self._edits, item)
        ]

    def _by_expression(self, where: pl.Expr, option_name: str) -> np.ndarray:
        if self._edits:  # only the service edits, and its messages hold no expressions
            raise DataError(f"{option_name} must be {{column: value}} here.")
        return super()._by_expression(where, option_name)


class _EditedRows(ColumnFilters):
    """A few rows of a catalogue, whose cells are read as the rest of their columns are."""

    def __init__(self, frame: pl.DataFrame, catalogue: ColumnFilters) -> None:
        super().__init__(frame, catalogue.source)
        self._catalogue = catalogue

    def _find_column(self, name: str) -> FilterColumn:
        return EditedCells(self.frame, self._catalogue.column(name))


def _diverging_items(one: Edits, other: Edits) -> set[int]:
    """Return the items that either version has edited since the last edit that both have."""
    walks = [((edit.serial, item) for item, edit in reversed(edits.items())) for edits in (one, other)]
    latest = [next(walk, (0, -1)) for walk in walks]
    items = set()
    while latest[0] != latest[1]:
        later = latest[1] > latest[0]
        items.add(latest[later][1])
        latest[later] = next(walks[later], (0, -1))
    return items
