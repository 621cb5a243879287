"""Filters on the columns of a catalogue, or of a table of users. A repeated filter is worked out once."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recpfn._native.memos import Memo
from recpfn.dataset.conditions import Condition, conditions_of, nearest_name
from recpfn.dataset.derived_arrays import DerivedArrays
from recpfn.dataset.filter_columns import FilterColumn
from recpfn.errors import DataError
from recpfn.ingest.schema import ITEM_TEXT, TAGS_PREFIX
from recpfn.io.names import listing, plain

RowFunction = Callable[["ColumnFilters"], np.ndarray]  # gives a value for each row, from that row's cells alone


class Matches(NamedTuple):
    """The rows that meet a filter."""

    mask: np.ndarray
    has_any: bool


class ColumnFilters:
    """Evaluates filters on a frame whose columns are text. `source` names the frame in messages.

    `derived` has further columns, by their plain names. Each is computed only if it is named and the frame lacks it.
    """

    def __init__(self, frame: pl.DataFrame, source: str, derived: Mapping[str, Callable[[], pl.Series]] = {}) -> None:
        self._derived = derived
        self.frame = frame
        self.source = source
        self.arrays = DerivedArrays()
        self._columns = Memo()

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The columns that users gave."""
        return tuple(name for name in self.frame.columns if name != ITEM_TEXT and not name.startswith(TAGS_PREFIX))

    def column(self, name: str) -> FilterColumn:
        """Return a column by its name, in which case and punctuation do not matter."""
        if not isinstance(name, str):
            raise DataError(f"A column is named by text, not {name!r:.60}.")
        return self._columns.get_or_compute(name, lambda: self._find_column(name))

    def evaluate(self, key: Hashable, columns: Iterable[str], function: RowFunction) -> np.ndarray:
        """Return each row's value under a function of these columns. A repeated key gives the very same array."""
        return self.arrays.get_or_compute(key, lambda: function(self))

    def match_filter(self, where: Any, option_name: str = "where") -> Matches:
        """Return the rows that meet a filter. A repeated filter gives the very same array."""
        if isinstance(where, pl.Expr):
            mask = self._by_expression(where, option_name)
        elif not isinstance(where, Mapping):
            raise DataError(f"{option_name} must be {{column: value}} or a Polars expression, not {where!r:.60}.")
        elif conditions := conditions_of(where):
            mask = self.arrays.all_of([self._by_condition(condition) for condition in conditions])
        else:
            mask = self.arrays.get_or_compute("every row", lambda: np.ones(self.frame.height, bool))
        return Matches(mask, bool(mask.any()))

    def mark(self, where: Any, option_name: str) -> np.ndarray:
        """Return the mask of a filter that is needed only once, and that should push nothing out of the cache."""
        if not isinstance(where, Mapping):
            return self.match_filter(where, option_name).mask
        mask = np.ones(self.frame.height, bool)
        for condition in conditions_of(where):
            mask &= self.column(condition.column).meets(condition)
        return mask

    def _find_column(self, name: str) -> FilterColumn:
        names = self.names
        found = [known for known in names if known.strip() == name.strip()]
        found = found or [known for known in names if plain(known) == plain(name)]
        if not found and plain(name) in self._derived:
            return FilterColumn(self._derived[plain(name)](), None, self.source)
        if len(found) != 1:
            near = nearest_name(name, names)
            raise DataError(f"{self.source} has no column {name!r}. Did you mean {near!r}? It has {listing(names)}.")
        joined_tags = self.frame.get_column(TAGS_PREFIX + found[0], default=None)
        return FilterColumn(self.frame[found[0]], joined_tags, self.source)

    def _by_condition(self, condition: Condition) -> np.ndarray:
        return self.evaluate(condition, [condition.column], lambda rows: rows.column(condition.column).meets(condition))

    def _by_expression(self, where: pl.Expr, option_name: str) -> np.ndarray:
        def mark() -> np.ndarray:
            try:
                meets = self.frame.with_columns(where.alias(ITEM_TEXT))[ITEM_TEXT].cast(pl.Boolean)
            except pl.exceptions.PolarsError as error:
                raise DataError(
                    f"{option_name} cannot be applied to {self.source.lower()}, whose columns are text: {error}"
                ) from error
            return meets.fill_null(False).to_numpy(writable=True)

        return self.arrays.get_or_compute(key_of_filter(where), mark)


def key_of_filter(where: Any) -> Hashable:
    """Return a value that is equal for filters which select the same rows."""
    if not isinstance(where, pl.Expr):
        return conditions_of(where)
    try:
        return where.meta.serialize(format="json")
    except (pl.exceptions.PolarsError, ImportError, TypeError):  # it holds a Python function
        return object()


def columns_of_filter(where: Any) -> Iterable[str]:
    return where.meta.root_names() if isinstance(where, pl.Expr) else map(str, where)
