"""A column of numbers, with a decimal point or a decimal comma."""

import polars as pl

from recpfn.errors import DataError
from recpfn.io.names import listing

CURRENCY = r"(^[A-Z]{3} | [A-Z]{3}$)"  # as in 7.25 USD
_WITH_POINT = r"^[-+]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?$"
_WITH_COMMA = r"^[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?$"


def parse_numbers(values: pl.Series, source: str) -> pl.Series:
    """Return floats, with null for an empty value. A column that reads either way, such as 1.234 alone, has a point."""
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        return values.cast(pl.Float64).fill_nan(None)
    where = f"{source}: the column {values.name!r}"
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary):
        raise DataError(f"{where} holds {values.dtype} values, not numbers.")
    written = values.cast(pl.String)
    if (quickly := written.cast(pl.Float64, strict=False)).is_finite().sum() == written.count():
        return quickly
    currencies = written.str.extract(CURRENCY).drop_nulls().str.strip_chars().unique().sort()
    if len(currencies) > 1:
        raise DataError(f"{where} holds amounts in {listing(currencies)}, which are not numbers of one kind.")
    text = (
        (written.str.replace(currencies[0], "", literal=True) if len(currencies) else written)
        .str.replace_all(r"[\s'$€£]", "")
        .str.replace("−", "-")
        .str.replace(r"^\((.+)\)$|^(.+)-$", "-${1}${2}")
        .replace("", None)
    )
    with_point = text.str.contains(_WITH_POINT)
    with_comma = text.str.contains(_WITH_COMMA)
    if with_point.all() and with_comma.all() and len(either := written.filter(text.str.contains(","))):
        raise DataError(
            f"{where} is ambiguous: the comma in {either[0]!r} may mark thousands or decimals. Write it without."
        )
    if with_comma.sum() > with_point.sum():
        fits = with_comma
        plain = text.str.replace_all(".", "", literal=True).str.replace(",", ".")
    else:
        fits = with_point
        plain = text.str.replace_all(",", "")
    numbers = plain.cast(pl.Float64, strict=False)
    if len(faulty := written.filter(text.is_not_null() & (~fits | numbers.is_null()))):
        raise DataError(
            f"{where} holds {faulty[0][:60]!r}, which is not a number like the others. Correct or empty it."
        )
    return numbers
