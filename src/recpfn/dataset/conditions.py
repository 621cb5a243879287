"""The conditions of a filter, which is written as {column: value, values or {operator: value}}."""

import difflib
import operator
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recpfn.errors import DataError
from recpfn.ingest.ids import as_series
from recpfn.ingest.times import parse_moment
from recpfn.io.names import listing
from recpfn.io.time_units import DAY, SECONDS_PER_UNIT

RANGES = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
MATCHES = {"=": True, "==": True, "in": True, "!=": False, "not in": False}  # whether a match meets the condition
OPERATORS = (*RANGES, *MATCHES)
SLIPS = {"=>": ">=", "=<": "<=", "<>": "!=", "gt": ">", "gte": ">=", "lt": "<", "lte": "<=", "ne": "!=", "eq": "="}
SYNONYMS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
SYNONYMS |= {"in stock": "in_stock", "out of stock": "out_of_stock"}  # Google Merchant takes both spellings
RELATIVE_TIME = re.compile(r"now *(?:([+-]) *(\d+(?:\.\d+)?) *(s|m|min|h|d|w))?")
END_OF_DAY = {"<=": "<", ">": ">="}  # with a bare date, these compare so with the next midnight
DECIMAL_COMMA = r"^(-?\d+),(\d\d?)$"
TRAILING_ZEROS = r"^(-?\d+)(?:\.0+|(\.\d*[1-9])0+)$"

REMEMBERED = 4096  # parsed conditions


class Condition(NamedTuple):
    """One test of one column: the values to match, or the bound of a range."""

    column: str
    operator: str
    value: tuple[str | None, ...] | float
    is_time: bool = False


def conditions_of(where: Mapping[str, Any]) -> tuple[Condition, ...]:
    """Parse a filter."""
    conditions = []
    for column, test in where.items():
        if isinstance(test, str | int):
            conditions.append(_equality(column, test))
            continue
        operations = test if isinstance(test, Mapping) else {"=": test}
        for name, value in operations.items():
            check_operator(name, column)
            if name in MATCHES:
                conditions.append(Condition(column, name, tuple(map(comparable_value, _as_list(value, column)))))
            else:
                conditions.append(_range_condition(column, name, value))
    return tuple(conditions)


def check_operator(name: object, column: str) -> None:
    """Refuse an operator that filters do not have, and suggest the nearest."""
    if name not in OPERATORS:
        near = SLIPS.get(str(name).lstrip("$").lower()) or nearest_name(str(name), OPERATORS)
        raise DataError(f"{column} has no operator {name!r}. Did you mean {near!r}? It has {listing(OPERATORS)}.")


def nearest_name(name: str, known: Sequence[str]) -> str:
    """Return the known name that is spelt most like this one."""
    return max(known, key=lambda other: difflib.SequenceMatcher(None, name.lower(), other.lower()).ratio())


def comparable_values(values: pl.Series) -> pl.Series:
    """Return text in which case does not matter, 2.50 is 2.5, and 1, 1.0, true and yes are one value."""
    text = values.cast(pl.String).str.strip_chars().str.to_lowercase()
    return text.str.replace(TRAILING_ZEROS, "${1}${2}").replace(SYNONYMS)


def comparable_value(value: object) -> str | None:
    """Do as `comparable_values` for one value. A number may have a decimal comma."""
    if value is None or value != value:
        return None
    text = re.sub(DECIMAL_COMMA, r"\1.\2", str(value).strip().lower())
    text = re.sub(TRAILING_ZEROS, r"\1\2", text)
    return SYNONYMS.get(text, text)


@lru_cache(REMEMBERED, typed=True)
def _equality(column: str, value: str | int) -> Condition:
    """Parse the commonest condition, of which a request may repeat hundreds."""
    return Condition(column, "=", (comparable_value(value),))


def _as_list(value: Any, column: str) -> list[Any]:
    if isinstance(value, str | int | float | None):
        return [value]
    return as_series(value if isinstance(value, Iterable) else [value], column).to_list()


def _is_whole_day(bound: Any, seconds: float) -> bool:
    """Tell whether a time was given as a date alone, and not as that date's midnight."""
    return seconds % DAY == 0 and not re.search(r"\d:\d|\dT\d", str(bound), re.IGNORECASE)


def _range_condition(column: str, name: str, bound: Any) -> Condition:
    if isinstance(bound, str) and (relative := RELATIVE_TIME.fullmatch(bound.strip().lower())):
        sign, amount, unit_name = relative.groups()
        shift = float(sign + amount) * SECONDS_PER_UNIT[unit_name] if sign else 0
        now = time.time() // 60 * 60  # whole minutes, so that a repeated filter is the same one
        return Condition(column, name, now + shift, is_time=True)
    try:
        number = float(re.sub(DECIMAL_COMMA, r"\1.\2", str(bound).strip()))
    except ValueError:
        number = None
    if number is None or isinstance(bound, date | np.datetime64):
        with suppress(DataError):
            seconds = parse_moment(bound)
            if name in END_OF_DAY and _is_whole_day(bound, seconds):
                return Condition(column, END_OF_DAY[name], seconds + DAY, is_time=True)
            return Condition(column, name, seconds, is_time=True)
    elif not np.isnan(number):
        return Condition(column, name, number)
    raise DataError(
        f"{column} {name} needs a number, a date such as 2024-03-31, or a time such as now-48h, not {bound!r:.60}."
    )
