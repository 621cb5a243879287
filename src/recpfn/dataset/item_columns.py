"""A catalogue's columns as sets of values: a brand, each of several tags, or the bands that a price lies in."""

import numpy as np
import polars as pl

from recpfn.dataset.sequences import Sequences, offsets_of
from recpfn.ingest.schema import ITEM_ID, ITEM_TEXT, TAG_SEPARATOR, TAGS_PREFIX

SEPARATORS = r"\s*[|,;>]\s*"
MOST_WORDS = 40  # of a cell, on average. A longer column is prose
BANDS = (4, 12, 36)  # a number lies in one band at each of these resolutions
TITLE_CHARACTERS = 300  # whose words count
FEWEST_NUMBERS = 8  # distinct ones. A column with fewer is taken as codes alone
WORD = r"[\p{Han}]|[\p{L}\p{N}\p{M}--\p{Han}]+"  # each Chinese character counts as one
VALUE = pl.col("value")


def item_columns(attributes: pl.DataFrame) -> list[Sequences]:
    """Return each item's numbered values for each column of a frame that has a row for each item.

    The title is left out, and so is any value that only one item has.
    """
    titles = attributes.get_column(ITEM_TEXT, default=None)
    found = []
    for column in attributes:
        if column.name in (ITEM_ID, ITEM_TEXT) or column.name.startswith(TAGS_PREFIX):
            continue
        exact = attributes.get_column(TAGS_PREFIX + column.name, default=column).fill_null(column)
        if not _is_prose(exact, titles):
            found.append(_values_of(exact))
    return [values for values in found if len(values.items)]


def title_words(titles: pl.Series) -> Sequences:
    """Return the numbered words of each title, less those that only one title has."""
    words = titles.str.slice(0, TITLE_CHARACTERS).str.to_lowercase().str.extract_all(WORD)
    rows = words.alias("value").to_frame().with_row_index("item").filter(VALUE.list.len() > 0)
    return _number_values(rows.explode("value", empty_as_null=True), len(titles))


def _is_prose(column: pl.Series, titles: pl.Series | None) -> bool:
    if titles is not None and (column == titles).sum() > column.count() / 2:
        return True
    return column.str.count_matches(" ", literal=True).sum() > MOST_WORDS * column.count()


def _values_of(column: pl.Series) -> Sequences:
    """Return each item's whole value, with the bands of a number or a date, or else the pieces of a text."""
    rows = column.str.to_lowercase().alias("value").to_frame().with_row_index("item").drop_nulls()
    values = rows["value"]
    is_date = values.str.contains(r"^\d{4}-\d\d-\d\d").all()
    numbers = values.str.replace_all(r"[\s$€£]", "").str.replace(r",(\d\d?)$", ".${1}").cast(float, strict=False)
    parts = [rows]
    if not is_date and numbers.null_count() > rows.height // 20:
        pieces = VALUE.str.replace_all(_separator_of(column.name, values), "\0").str.split("\0")
        parts.append(rows.with_columns(pieces).explode("value", empty_as_null=True))
    elif values.n_unique() >= FEWEST_NUMBERS:
        quantiles = ((values if is_date else numbers).rank("min") - 1) / rows.height
        parts += [rows.with_columns(value=f"\0{n}:" + (quantiles * n).floor().cast(str)) for n in BANDS]
    return _number_values(pl.concat(parts), len(column))


def _separator_of(name: str, values: pl.Series) -> str:
    if name.startswith(TAGS_PREFIX):
        return TAG_SEPARATOR
    if values.str.contains(SEPARATORS).sum() > len(values) / 20:
        return SEPARATORS
    return " "  # an old folder holds its lists as words


def _number_values(pairs: pl.DataFrame, n_items: int) -> Sequences:
    shared = pairs.filter(VALUE != "").unique().filter(pl.len().over("value") > 1)
    numbered = shared.with_columns(VALUE.rank("dense").cast(pl.Int32) - 1).sort("item", "value")
    lengths = np.bincount(numbered["item"].to_numpy(), minlength=n_items)
    return Sequences(offsets_of(lengths), numbered["value"].to_numpy(writable=True))
