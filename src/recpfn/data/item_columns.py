"""A catalogue's columns as sets of values: a brand, each of several tags, the bands that a price lies in."""

import numpy as np
import polars as pl

from recpfn.data.catalogue import ID, LISTED, TAG_JOINT, TEXT
from recpfn.data.sequences import Sequences, offsets_of

SEPARATORS = r"\s*[|,;>]\s*"
MOST_WORDS = 40  # on average. A longer column is prose
BANDS = (4, 12, 36)  # a number lies in one band at each of these resolutions
TITLE_CHARACTERS = 300  # whose words count
FEWEST_NUMBERS = 8  # distinct ones, or they are taken as codes alone


def item_columns(attributes: pl.DataFrame) -> list[Sequences]:
    """`attributes` has a row for each item. Values that only one item has are left out, and so is the title."""
    titles = attributes[TEXT] if TEXT in attributes.columns else None
    columns = [column for column in attributes.drop(ID, TEXT, strict=False) if not column.name.startswith(LISTED)]
    columns = [attributes.get_column(LISTED + column.name, default=column).fill_null(column) for column in columns]
    found = [_values_of(column) for column in columns if not _is_text(column, titles)]
    return [values for values in found if len(values.items)]


def title_words(titles: pl.Series) -> Sequences:
    words = (
        titles.str.slice(0, TITLE_CHARACTERS)
        .str.to_lowercase()
        .str.extract_all(r"[\p{Han}]|[\p{L}\p{N}\p{M}--\p{Han}]+")
    )
    rows = words.alias("value").to_frame().with_row_index("item").filter(pl.col("value").list.len() > 0)
    return _numbered(rows.explode("value"), len(titles))


def _is_text(column: pl.Series, titles: pl.Series | None) -> bool:
    if titles is not None and 2 * (column == titles).sum() > column.count():
        return True
    return column.str.count_matches(" ", literal=True).sum() > MOST_WORDS * column.count()


def _values_of(column: pl.Series) -> Sequences:
    text = column.str.to_lowercase().alias("value")
    rows = text.to_frame().with_row_index("item").drop_nulls()
    value, parts = pl.col("value"), [rows]
    is_date = rows["value"].str.contains(r"^\d{4}-\d\d-\d\d").all()
    numbers = rows["value"].str.replace_all(r"[\s$€£]", "").str.replace(r",(\d\d?)$", ".${1}").cast(float, strict=False)
    if is_date or numbers.null_count() <= rows.height // 20:
        if rows["value"].n_unique() >= FEWEST_NUMBERS:
            places = ((rows["value"] if is_date else numbers).rank("min") - 1) / rows.height
            parts += [rows.with_columns(value=f"\0{n}:" + (places * n).floor().cast(str)) for n in BANDS]
    else:  # an old folder's lists are words
        separator = SEPARATORS if 20 * rows["value"].str.contains(SEPARATORS).sum() > rows.height else " "
        separator = TAG_JOINT if column.name.startswith(LISTED) else separator
        pieces = rows.with_columns(value.str.replace_all(separator, "\0").str.split("\0"))
        parts.append(pieces.explode("value"))
    return _numbered(pl.concat(parts), len(column))


def _numbered(pairs: pl.DataFrame, n_items: int) -> Sequences:
    value = pl.col("value")
    pairs = pairs.filter(value != "").unique().filter(pl.len().over("value") > 1)
    pairs = pairs.with_columns(value.rank("dense").cast(pl.Int32) - 1).sort("item", "value")
    lengths = np.bincount(pairs["item"].to_numpy(), minlength=n_items)
    return Sequences(offsets_of(lengths), pairs["value"].to_numpy(writable=True))
