"""Ids are the user's. They are matched as text, and go back out in the type that they came in."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from recpfn.errors import DataError

# Types that an id column keeps. Any other comes back as text.
ID_TYPES: dict[str, Any] = {
    str(dtype): dtype
    for dtype in (pl.String, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)
}
NO_VALUE = ["\\N", "NULL", "null", "#N/A", "(not set)", "undefined"]  # as exports spell a missing value
NO_USER = ["NA", "N/A", "NaN", "nan", "None"]  # and these, which may also be ids


def id_text(ids: pl.Series, source: str) -> pl.Series:
    """Return ids as trimmed text, with null where one is empty.

    A whole number loses the `.0` that spreadsheets and pandas give it, and accents take their composed form (NFC).
    """
    if ids.dtype.is_nested() or ids.dtype in (pl.Object, pl.Binary):
        raise DataError(
            f"{source}: the column {ids.name!r} holds {ids.dtype} values, not ids. Give one text or number a row."
        )
    if ids.dtype.is_integer():
        return ids.cast(pl.String)
    if ids.dtype.is_float():
        ids = ids.fill_nan(None)
        rounded = ids.filter(ids.abs() >= (2**24 if ids.dtype == pl.Float32 else 2**53))
        if len(rounded):
            raise DataError(
                f"{source}: the column {ids.name!r} holds floats such as {rounded[0]!r}, too large to be exact. "
                "Load the ids as text or integers."
            )
    text = ids.cast(pl.String).str.strip_chars()
    if text.str.ends_with(".0").any():  # which is ten times as quick as the replacing
        text = text.str.replace(r"^(-?(?:0|[1-9]\d*))\.0$", "${1}")
    if text.str.len_bytes().sum() != text.str.len_chars().sum():
        text = text.str.normalize("NFC")
    mangled = text.filter(text.str.contains(r"^\d[.,]\d+E\+\d\d$"))
    if len(mangled):
        raise DataError(
            f"{source}: the column {ids.name!r} holds {mangled[0]!r}, a long id that a spreadsheet has rounded. "
            "Export it again with that column formatted as text."
        )
    return text.replace("", None)


def id_type(ids: pl.Series) -> str:
    """Return the name of the type that ids go back out in. Whole floats were integers until one was missing."""
    if ids.dtype.is_float() and (ids.fill_nan(None) % 1 == 0).all():
        return "Int64"
    return str(ids.dtype) if str(ids.dtype) in ID_TYPES else "String"


def in_type(text: pl.Series, type_name: str) -> pl.Series:
    """Return ids in the caller's type if every one survives the trip (007 would not), and otherwise as text."""
    for kind in dict.fromkeys([type_name, "String" if type_name == "String" else "Int64"]):
        if (typed := text.cast(ID_TYPES[kind], strict=False)).cast(pl.String).equals(text):
            return typed
    return text


def as_series(values: Any, name: str) -> pl.Series:
    """Return one id, or any collection of them, as a series."""
    if isinstance(values, pl.Series):
        return values.alias(name)
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        values = [values]
    listed = values.to_pylist() if hasattr(values, "to_pylist") else values
    plain = [value.item() if isinstance(value, np.generic) else value for value in listed]
    if odd := [
        value for value in plain if not isinstance(value, str | int | float | None) and isinstance(value, Iterable)
    ]:
        raise DataError(f"{name} must be ids, but holds {odd[0]!r:.60}.")
    kinds = {type(value) for value in plain}
    if kinds == {float} or (kinds == {int} and all(abs(value) < 2**63 for value in plain)):
        return pl.Series(name, plain)
    return pl.Series(name, [None if value is None or value != value else str(value) for value in plain], pl.String)
