"""The conditions of a filter, from {column: value, values or {operator: value}}, and each one's test of a column."""

import difflib
import operator
import re
import time
from collections.abc import Iterable, Mapping
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recpfn.data.ids import as_series
from recpfn.data.numbers import parse_numbers
from recpfn.data.sequences import Sequences, offsets_of
from recpfn.data.times import parse_moment, parse_times
from recpfn.errors import DataError
from recpfn.io.names import listing

RANGES = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
MATCHES = {"=": True, "==": True, "in": True, "!=": False, "not in": False}
SLIPS = {"=>": ">=", "=<": "<=", "<>": "!=", "gt": ">", "gte": ">=", "lt": "<", "lte": "<=", "ne": "!=", "eq": "="}
SAME = {"true": "1", "yes": "1", "false": "0", "no": "0"}
RELATIVE = re.compile(r"now *(?:([+-]) *(\d+(?:\.\d+)?) *(s|m|min|h|d|w))?")
SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
TAG_NAMES = re.compile(r"tags?|genres?|labels|keywords|categories", re.IGNORECASE)


class Condition(NamedTuple):
    column: str
    operator: str
    value: tuple[str | None, ...] | float
    is_time: bool = False


def conditions_of(where: Mapping[str, Any]) -> tuple[Condition, ...]:
    found = []
    for column, asked in where.items():
        for name, value in asked.items() if isinstance(asked, Mapping) else [("=", asked)]:
            if name in MATCHES:
                found.append(Condition(column, name, tuple(map(_comparable_one, _listed(value, column)))))
            elif name in RANGES:
                found.append(Condition(column, name, *_bound(value, f"{column} {name}")))
            else:
                near = SLIPS.get(str(name).lstrip("$").lower()) or nearest_name(str(name), [*RANGES, *MATCHES])
                raise DataError(
                    f"{column} has no operator {name!r}. Did you mean {near!r}? It has {listing([*RANGES, *MATCHES])}."
                )
    return tuple(found)


def nearest_name(name: str, known: list[str]) -> str:
    return max(known, key=lambda other: difflib.SequenceMatcher(None, name.lower(), other.lower()).ratio())


class Column:
    """Text, with the other forms that conditions need, each made once. `tags` are its values if they came as lists."""

    def __init__(self, text: pl.Series, tags: pl.Series | None, source: str) -> None:
        self.text, self.tags, self.source = text, tags, source

    def meets(self, condition: Condition) -> np.ndarray:
        """An empty cell is in no range, and differs from every value."""
        if not isinstance(condition.value, tuple):
            return RANGES[condition.operator](self.times if condition.is_time else self.numbers, condition.value)
        wanted = list(condition.value)
        found = self.comparable.is_in(wanted, nulls_equal=True).to_numpy().copy()
        if self.pieces is not None:
            found[self.pieces.filter(pl.col("value").is_in(wanted))["row"].to_numpy()] = True
        return found == MATCHES[condition.operator]

    @cached_property
    def comparable(self) -> pl.Series:
        text = self.text
        if text.str.contains(r"^-?\d+(,\d\d?)?$").all():  # a decimal comma. Numbers may be written either way
            return _comparable(text.str.replace(",", "."))
        return _comparable(text)

    @cached_property
    def numbers(self) -> np.ndarray:
        return parse_numbers(self.text, self.source).to_numpy()

    @cached_property
    def times(self) -> np.ndarray:
        return parse_times(self.text, self.source).seconds.to_numpy()

    @cached_property
    def pieces(self) -> pl.DataFrame | None:
        """A row and a value for each tag, if it is a column of several. A comma in a name does not make it one."""
        lists, text, is_named = self.tags, self.text, bool(TAG_NAMES.fullmatch(self.text.name))
        if lists is None:
            joined = text.str.contains(r"[|;]|\D,|,\D")
            if 5 * joined.sum() > text.count() or (is_named and joined.any()):
                lists = text.str.replace_all(r"^\[|\]$|[\"']\s*,\s*[\"']|[|;,]", "\0").str.split("\0")
            elif is_named:  # as old folders and JSON Lines hold a list
                lists = text.str.split(" ")
            else:
                return None
        rows = (
            lists.alias("value")
            .to_frame()
            .with_row_index("row")
            .filter(pl.col("value").list.len() > 0)
            .explode("value")
        )
        return rows.with_columns(_comparable(rows["value"].str.strip_chars(" \"'"))).filter(pl.col("value") != "")

    @cached_property
    def categories(self) -> np.ndarray:
        """A number for each row's whole value, or -1."""
        return (self.comparable.rank("dense").fill_null(0).cast(pl.Int32) - 1).to_numpy(writable=True)

    @cached_property
    def families(self) -> tuple[Sequences, Sequences]:
        """Each row's values, and each value's rows."""
        rows, values = np.flatnonzero(self.categories >= 0), self.categories[self.categories >= 0]
        if self.pieces is not None:
            rows, values = (
                self.pieces["row"].to_numpy(),
                self.pieces["value"].rank("dense").to_numpy().astype(np.int32) - 1,
            )
        members = rows[np.argsort(values, kind="stable")].astype(np.int32)
        own = Sequences(offsets_of(np.bincount(rows, minlength=len(self.text))), values)
        return own, Sequences(offsets_of(np.bincount(values)), members)


def _listed(value: Any, column: str) -> list[Any]:
    if isinstance(value, str | int | float | None):
        return [value]
    return as_series(value if isinstance(value, Iterable) else [value], column).to_list()


def _bound(value: Any, what: str) -> tuple[float, bool]:
    """And whether it is a time. The present counts in whole minutes, so that a repeated filter is the same one."""
    if isinstance(value, str) and (found := RELATIVE.fullmatch(value.strip().lower())):
        shift = float(found[1] + found[2]) * SECONDS[found[3]] if found[1] else 0
        return time.time() // 60 * 60 + shift, True
    try:
        if isinstance(value, date | np.datetime64):
            return parse_moment(value), True
        if not np.isnan(number := float(re.sub(r"^(-?\d+),(\d\d?)$", r"\1.\2", str(value).strip()))):
            return number, False
    except ValueError:
        try:
            return parse_moment(value), True
        except DataError:
            pass
    raise DataError(f"{what} needs a number, a date such as 2024-03-31, or a time such as now-48h, not {value!r:.60}.")


def _comparable(values: pl.Series) -> pl.Series:
    """Case does not matter; 2.50 is 2.5; and 1, 1.0, true and yes are one value."""
    text = values.cast(pl.String).str.strip_chars().str.to_lowercase()
    return text.str.replace(r"^(-?\d+)(?:\.0+|(\.\d*[1-9])0+)$", "${1}${2}").replace(SAME)


def _comparable_one(value: object) -> str | None:
    """The same, with no frame. A number may have a decimal comma."""
    if value is None or value != value:
        return None
    text = re.sub(r"^(-?\d+),(\d\d?)$", r"\1.\2", str(value).strip().lower())
    text = re.sub(r"^(-?\d+)(?:\.0+|(\.\d*[1-9])0+)$", r"\1\2", text)
    return SAME.get(text, text)
