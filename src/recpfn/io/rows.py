"""What all databases share: choosing a table, and a cursor's rows as a frame."""

import json
from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

import polars as pl

from recpfn.errors import DataError
from recpfn.io.delimited import distinct_names
from recpfn.io.frames import stacked
from recpfn.io.names import listing, option

BATCH = 100_000  # rows


def chosen_table(tables: Sequence[str], given: str | None, name: str) -> str:
    matches = [given] if given in tables else [own for own in tables if given is None or own.lower() == given.lower()]
    if len(matches) != 1:
        lack = "" if given is None else f"no table {given!r}, but "
        raise DataError(
            f"{name} has {lack}the tables {listing(tables)}. Choose with {option('table')}, or give {option('query')}."
        )
    return str(matches[0])


def frame_of(cursor: Any, columns: Sequence[str]) -> pl.DataFrame:
    names, frames = distinct_names(list(columns)), []
    while rows := cursor.fetchmany(BATCH):
        frames.append(pl.DataFrame(list(map(_column, names, zip(*rows, strict=True)))))
    return stacked(frames) if frames else pl.DataFrame(schema=dict.fromkeys(names, pl.String))


def _column(name: str, values: Sequence[Any]) -> pl.Series:
    """Values of several types meet as text, since a float would round ids."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {datetime}:
        values = [value.astimezone(UTC).replace(tzinfo=None) if value and value.tzinfo else value for value in values]
    if len(kinds) <= 1 and kinds <= {int, float, str, bool, bytes, date, datetime, time}:
        return pl.Series(name, values)
    if kinds == {list} and not any(isinstance(one, dict | list) for value in values for one in value or ()):
        return pl.Series(name, [value and list(map(_text, value)) for value in values], pl.List(pl.String))
    return pl.Series(name, list(map(_text, values)), pl.String)


def _text(value: object) -> str | None:
    if isinstance(value, dict | list):
        return json.dumps(value, default=str)
    if isinstance(value, Decimal):
        text = f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    return None if value is None else str(value)
