"""Filters and caps on the catalogue's own columns, which are held as text."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from recpfn.data.catalogue import TEXT
from recpfn.data.ids import as_series
from recpfn.data.names import named_column
from recpfn.errors import DataError

SAME = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def matching(attributes: pl.DataFrame, where: Any) -> np.ndarray:
    """For each item, whether it meets {column: a value or a list of them}, or a Polars expression."""
    if isinstance(where, pl.Expr):
        try:
            return attributes.with_columns(where.alias(TEXT))[TEXT].cast(pl.Boolean).fill_null(False).to_numpy().copy()
        except pl.exceptions.PolarsError as error:
            raise DataError(f"where cannot be applied to the catalogue, whose columns are text: {error}") from error
    if not isinstance(where, Mapping):
        raise DataError(f"where must be {{column: value}} or a Polars expression, not {where!r:.60}.")
    meets = np.ones(attributes.height, bool)
    for name, values in where.items():
        wanted = _comparable(as_series(values, name)).to_list()
        meets &= _comparable(_column(attributes, name)).is_in(wanted, nulls_equal=True).to_numpy()
    return meets


def categories_of(attributes: pl.DataFrame, cap: Any) -> tuple[np.ndarray, int]:
    """From {column: most}: each item's category, or -1 if it has none, and that number."""
    if not isinstance(cap, Mapping) or len(cap) != 1 or not all(isinstance(n, int) and n > 0 for n in cap.values()):
        raise DataError(f"cap must be one column and a whole number, as in {{'category': 2}}, not {cap!r:.60}.")
    [(name, most)] = cap.items()
    numbers = _comparable(_column(attributes, name)).rank("dense").fill_null(0).cast(pl.Int32) - 1
    return numbers.to_numpy(writable=True), most


def _column(attributes: pl.DataFrame, name: str) -> pl.Series:
    return attributes[named_column([column for column in attributes.columns if column != TEXT], name, "The catalogue")]


def _comparable(values: pl.Series) -> pl.Series:
    """Case does not matter, and 1, 1.0, true and yes are one value."""
    text = values.cast(pl.String).str.strip_chars().str.to_lowercase()
    return text.str.replace(r"^(-?\d+)\.0+$", "${1}").replace(SAME)
