"""What all databases share: choosing a table, and turning a cursor's rows into frames."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import polars as pl

from recpfn.errors import DataError
from recpfn.io.headers import distinct_names
from recpfn.io.names import listing, option

BATCH = 50_000  # rows


def chosen_table(tables: Sequence[str], given: str | None, name: str) -> str:
    """Return the table that was named, in any case, or else the only one."""
    matches = [table for table in tables if given is None or table.lower() == given.lower()]
    if given in tables:
        return str(given)
    if len(matches) != 1:
        lack = "" if given is None else f"no table {given!r}, but "
        raise DataError(
            f"{name} has {lack}the tables {listing(tables)}. Choose with {option('table')}, or give {option('query')}."
        )
    return matches[0]


def frames_of_cursor(cursor: Any, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Yield a cursor's rows in batches. An empty result gives one empty frame."""
    names = distinct_names(list(columns))
    rows = cursor.fetchmany(BATCH)
    if not rows:
        yield pl.DataFrame(schema=dict.fromkeys(names, pl.String))
    while rows:
        yield pl.DataFrame(list(map(_column, names, zip(*rows, strict=True))))
        rows = cursor.fetchmany(BATCH)


def _column(name: str, values: Sequence[Any]) -> pl.Series:
    """Return one column. Values of several types meet as text, since a float would round ids."""
    types = set(map(type, values)) - {type(None)}
    if types == {datetime}:
        values = [value.astimezone(UTC).replace(tzinfo=None) if value and value.tzinfo else value for value in values]
    if len(types) <= 1 and types <= {int, float, str, bool, bytes, date, datetime, time, timedelta}:
        return pl.Series(name, values)
    if types == {list} and not any(isinstance(entry, dict | list) for value in values for entry in value or ()):
        return pl.Series(name, [value and list(map(_text, value)) for value in values], pl.List(pl.String))
    return pl.Series(name, list(map(_text, values)), pl.String)


def _text(value: object) -> str | None:
    if isinstance(value, dict | list):
        return json.dumps(value, default=str)
    if isinstance(value, Decimal):
        text = f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    return None if value is None else str(value)
