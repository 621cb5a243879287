"""One column of text, in the forms that filters and rules compare: numbers, times, categories and tags."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from recpfn.dataset.conditions import DECIMAL_COMMA, MATCHES, RANGES, Condition, comparable_values
from recpfn.dataset.sequences import Sequences, offsets_of
from recpfn.errors import DataError, warn
from recpfn.ingest.numbers import parse_numbers
from recpfn.ingest.schema import TAG_SEPARATOR
from recpfn.ingest.times import parse_times
from recpfn.io.names import listing

TAG_NAMES = re.compile(r"tags?|genres?|labels|keywords|categories", re.IGNORECASE)
FLAG_LETTERS = {"y": "1", "t": "1", "n": "0", "f": "0"}  # they are yes and no only in a column of such values
STRAY_SHARE = 0.2  # of a column's values may be spelt otherwise than the rest, and then count as empty
FEWEST_WITH_DIGITS = 0.1  # the share under which a column holds words, and no numbers or times
MOST_SPELLINGS = 100  # of numbers or times in one column
LARGEST_NUMBER = 1e30  # sums and ratios of numbers must stay finite
FEW_VALUES = 5  # in a column with no more, a value that no row has was probably misspelt
N_EXAMPLES = 100  # of a column's numbers or times, which show how an edited cell is to be read
SEVERAL_VALUES = r"[|;]|\D,|,\D"

Parser = Callable[[pl.Series], pl.Series]


class ValueIndex(NamedTuple):
    """A column's numbered values, looked up in both directions."""

    values_of_row: Sequences
    rows_of_value: Sequences


class FilterColumn:
    """A column of text. `joined_tags` holds the cells that came as lists. Other forms are made when first needed."""

    def __init__(self, text: pl.Series, joined_tags: pl.Series | None, source: str) -> None:
        self.text = text
        self.joined_tags = joined_tags
        self.source = source
        self._examples: dict[str, pl.Series] = {}

    @property
    def stored(self) -> list[pl.Series]:
        """The columns of the frame that hold it."""
        return [self.text] if self.joined_tags is None else [self.text, self.joined_tags]

    def meets(self, condition: Condition) -> np.ndarray:
        """Mark the rows that meet a condition. An empty cell is in no range, and differs from every value."""
        if not isinstance(condition.value, tuple):
            return RANGES[condition.operator](self.times if condition.is_time else self.numbers, condition.value)
        wanted = list(condition.value)
        if self.is_flag:
            wanted = [FLAG_LETTERS.get(value, value) if value else value for value in wanted]
        is_match = self.comparable.is_in(wanted, nulls_equal=True).to_numpy(writable=True)
        if self.tags is not None:
            is_match[self.tags.filter(pl.col("value").is_in(wanted))["row"].to_numpy()] = True
        if MATCHES[condition.operator]:
            return is_match
        if not is_match.any():
            self._warn_of_idle_exclusion(condition, wanted)
        return ~is_match

    def shares_a_value(self, row: int) -> np.ndarray:
        """Mark the rows that have one of this row's values or tags."""
        is_marked = np.zeros(len(self.text), bool)
        is_marked[self.index.rows_of_value.take(self.index.values_of_row[row]).items] = True
        return is_marked

    @cached_property
    def ordered_values(self) -> np.ndarray:
        """The values as numbers, or else as times."""
        try:
            return self.numbers
        except DataError as error:
            with suppress(DataError):
                return self.times
            raise error from None

    @cached_property
    def is_flag(self) -> bool:
        """Whether the values are ways of saying yes or no."""
        counts = self.text.drop_nulls().alias("value").value_counts()
        is_stray = ~comparable_values(counts["value"]).is_in(["0", "1", *FLAG_LETTERS])
        return self._are_few(int(counts["count"].filter(is_stray).sum()))

    @cached_property
    def has_decimal_commas(self) -> bool:
        return self._are_few(int((~self.text.str.contains(r"^-?\d+(,\d\d?)?$")).sum()))

    @cached_property
    def has_separators(self) -> bool:
        """Whether the cells hold several values each. A comma within a name does not make it so."""
        is_joined = self.text.str.contains(SEVERAL_VALUES)
        return is_joined.sum() > self.text.count() / 5 or (self._is_named_as_tags and is_joined.any())

    @cached_property
    def comparable(self) -> pl.Series:
        """The values in the form that conditions compare."""
        text = self.text.str.replace(DECIMAL_COMMA, "${1}.${2}") if self.has_decimal_commas else self.text
        values = comparable_values(text)
        return values.replace(FLAG_LETTERS) if self.is_flag else values

    @cached_property
    def numbers(self) -> np.ndarray:
        """The values as numbers, with NaN for an empty cell or a stray value."""
        numbers = self._parse_all_but_strays(lambda text: parse_numbers(text, self.source), "numbers")
        return np.where(np.abs(numbers) < LARGEST_NUMBER, numbers, np.nan)

    @cached_property
    def times(self) -> np.ndarray:
        """The values as seconds since 1970, with NaN for an empty cell or a stray value."""
        return self._parse_all_but_strays(lambda text: parse_times(text, self.source).seconds, "times")

    @cached_property
    def tags(self) -> pl.DataFrame | None:
        """A frame of row and value with a row for each tag, or None if the cells hold single values."""
        if (lists := self._split_cells()) is None:
            return None
        rows = lists.alias("value").to_frame().with_row_index("row")
        rows = rows.filter(pl.col("value").list.len() > 0).explode("value", empty_as_null=True)
        values = comparable_values(rows["value"].str.strip_chars(" \"'"))
        return rows.with_columns(values).filter(pl.col("value") != "")

    @cached_property
    def categories(self) -> np.ndarray:
        """A number for each row's whole value, or -1 for an empty cell."""
        return (self.comparable.rank("dense").fill_null(0).cast(pl.Int32) - 1).to_numpy(writable=True)

    @cached_property
    def index(self) -> ValueIndex:
        """Each row's values or tags, and each value's rows."""
        if self.tags is None:
            rows = np.flatnonzero(self.categories >= 0)
            values = self.categories[rows]
        else:
            rows = self.tags["row"].to_numpy()
            values = self.tags["value"].rank("dense").to_numpy().astype(np.int32) - 1
        rows_by_value = rows[np.argsort(values, kind="stable")].astype(np.int32)
        return ValueIndex(
            Sequences(offsets_of(np.bincount(rows, minlength=len(self.text))), values),
            Sequences(offsets_of(np.bincount(values)), rows_by_value),
        )

    @cached_property
    def value_names(self) -> pl.Series:
        """The name of each value of `index`. A whole value is spelt as in its first row."""
        if self.tags is not None:
            return self.tags["value"].unique().sort()
        rows = self.index.rows_of_value
        return self.text.gather(rows.items[rows.offsets[:-1]])

    def examples_of(self, kind: str) -> pl.Series:
        """Return some of the values that are read as "numbers" or as "times"."""
        if kind not in self._examples:
            rows = np.flatnonzero(~np.isnan(self.numbers if kind == "numbers" else self.times))
            self._examples[kind] = self.text.gather(rows[:: len(rows) // N_EXAMPLES + 1])
        return self._examples[kind]

    @property
    def _is_named_as_tags(self) -> bool:
        return bool(TAG_NAMES.fullmatch(self.text.name))

    def _are_few(self, count: int) -> bool:
        return count <= STRAY_SHARE * self.text.count()

    def _parse_all_but_strays(self, parse: Parser, kind: str) -> np.ndarray:
        """Parse the column, in which a bad value affects its own row alone. One of another kind is an error."""
        try:
            return parse(self.text).to_numpy()
        except DataError:
            with_digits = self.text.filter(self.text.str.contains(r"\d"))
            if len(with_digits) < FEWEST_WITH_DIGITS * self.text.count():
                raise
            is_readable = self.text.is_in(_readable_values(with_digits, parse).implode())
            n_unreadable = len(with_digits) - int(is_readable.sum())
            if not is_readable.any() or (n_unreadable > 1 and not self._are_few(n_unreadable)):
                raise
        strays = self.text.filter(~is_readable).unique(maintain_order=True)
        warn(f"{self.source}: {listing(strays, most=3)} among the {kind} of {self.text.name!r} count as empty.")
        return parse(self.text.set(~is_readable.fill_null(True), None)).to_numpy()  # type: ignore[arg-type]

    def _split_cells(self) -> pl.Series | None:
        """Return each cell's list of values, or None if the cells hold single values."""
        if self.joined_tags is not None:
            return self.joined_tags.fill_null(self.text).str.split(TAG_SEPARATOR)
        if self.has_separators:
            return self.text.str.replace_all(r"^\[|\]$|[\"']\s*,\s*[\"']|[|;,]", "\0").str.split("\0")
        return self.text.str.split(" ") if self._is_named_as_tags else None  # as old folders and JSON Lines hold a list

    def _warn_of_idle_exclusion(self, condition: Condition, wanted: list[str | None]) -> None:
        values = self.text.drop_nulls().unique().sort()
        expected = {None, "0", "1"} if self.is_flag else {None}
        if 1 < len(values) <= FEW_VALUES and not expected.issuperset(wanted):
            warn(f"The filter on {condition.column} leaves nothing out, since its values are {listing(values)}.")


class EditedCells(FilterColumn):
    """A few new cells of a column, which are read as its other cells are."""

    def __init__(self, rows: pl.DataFrame, column: FilterColumn) -> None:
        joined_tags = None if column.joined_tags is None else rows[column.joined_tags.name]
        super().__init__(rows[column.text.name], joined_tags, column.source)
        self._column = column

    @cached_property
    def is_flag(self) -> bool:
        return self._column.is_flag

    @cached_property
    def has_decimal_commas(self) -> bool:
        return self._column.has_decimal_commas

    @cached_property
    def has_separators(self) -> bool:
        return self._column.has_separators or (self._is_named_as_tags and self.text.str.contains(SEVERAL_VALUES).any())

    def _parse_all_but_strays(self, parse: Parser, kind: str) -> np.ndarray:
        examples = self._column.examples_of(kind)

        def parse_beside_examples(text: pl.Series) -> np.ndarray:
            try:
                return parse(pl.concat([examples, text])).to_numpy()[len(examples) :]
            except DataError:
                if len(text) == 1:
                    return np.full(1, np.nan)
            middle = len(text) // 2
            return np.concatenate([parse_beside_examples(text[:middle]), parse_beside_examples(text[middle:])])

        return parse_beside_examples(self.text)

    def _warn_of_idle_exclusion(self, condition: Condition, wanted: list[str | None]) -> None:
        """Say nothing, since a few cells do not show that."""


def _readable_values(text: pl.Series, parse: Parser) -> pl.Series:
    """Return the distinct values that can be parsed together. Where spellings clash, the commoner one wins."""
    readable = text.clear()
    examples = text.clear()  # some of those, which stand for all

    def parses(values: pl.Series) -> bool:
        with suppress(DataError):
            parse(pl.concat([examples, values]))
            return True
        return False

    spelling = text.str.replace_all(r"\d+", "0").alias("spelling")
    groups = text.alias("value").to_frame().group_by(spelling).agg(pl.col("value").unique().sort(), pl.len())
    commonest = groups.sort("len", "spelling", descending=True).head(MOST_SPELLINGS)
    waiting = [values.alias(text.name) for values in commonest["value"].reverse()]
    while waiting:
        values = waiting.pop()
        if parses(values):
            readable = pl.concat([readable, values])
            examples = pl.concat([examples, values.gather_every(len(values) // 20 + 1)])
        elif len(values) > 1 and any(parses(values[n : n + 1]) for n in {0, len(values) // 2, len(values) - 1}):
            waiting += [values[len(values) // 2 :], values[: len(values) // 2]]
    return readable
