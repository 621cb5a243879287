"""Rules on the columns of a catalogue, or of users, which are held as text. A repeated rule is worked out once."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import polars as pl

from recpfn._native.threads import Memo, Recent
from recpfn.data.catalogue import LISTED, TAG_JOINT, TEXT
from recpfn.data.conditions import Column, Condition, conditions_of, nearest_name
from recpfn.errors import DataError
from recpfn.io.names import listing, plain


class Attributes:
    def __init__(self, frame: pl.DataFrame, source: str) -> None:
        self.frame, self.source, self._columns, self._masks = frame, source, Memo(), Recent()

    def column(self, name: str) -> Column:
        def find() -> Column:
            names = [own for own in self.frame.columns if own != TEXT and not own.startswith(LISTED)]
            matches = [name] if name in names else [own for own in names if plain(own) == plain(name)]
            if len(matches) != 1:
                near = nearest_name(name, names)
                raise DataError(
                    f"{self.source} has no column {name!r}. Did you mean {near!r}? It has {listing(names)}."
                )
            text, tags = self.frame[matches[0]], self.frame.get_column(LISTED + matches[0], default=None)
            return Column(text, None if tags is None else tags.fill_null(text).str.split(TAG_JOINT), self.source)

        if not isinstance(name, str):
            raise DataError(f"A column is named by text, not {name!r:.60}.")
        return self._columns.made(name, find)

    def matching(self, where: Any, name: str = "where") -> tuple[np.ndarray, bool]:
        """For each row, whether it meets the filter; and whether any does. A repeated filter gives the same array."""
        if isinstance(where, pl.Expr):
            try:
                key: Hashable = where.meta.serialize(format="json")
            except (pl.exceptions.PolarsError, ImportError, TypeError):  # it holds a Python function
                key = object()
            return self._masks.made(key, lambda: _with_any(self._by_expression(where, name)))
        if not isinstance(where, Mapping):
            raise DataError(f"{name} must be {{column: value}} or a Polars expression, not {where!r:.60}.")
        conditions = conditions_of(where)
        return self._masks.made(conditions, lambda: _with_any(self._by_conditions(conditions)))

    def _by_conditions(self, conditions: tuple[Condition, ...]) -> np.ndarray:
        meets = np.ones(self.frame.height, bool)
        for condition in conditions:
            meets &= self.column(condition.column).meets(condition)
        return meets

    def _by_expression(self, where: pl.Expr, name: str) -> np.ndarray:
        try:
            return self.frame.with_columns(where.alias(TEXT))[TEXT].cast(pl.Boolean).fill_null(False).to_numpy().copy()
        except pl.exceptions.PolarsError as error:
            raise DataError(
                f"{name} cannot be applied to {self.source.lower()}, whose columns are text: {error}"
            ) from error


def _with_any(mask: np.ndarray) -> tuple[np.ndarray, bool]:
    return mask, bool(mask.any())
