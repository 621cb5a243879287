"""Cells that hold several items, as a list or between separators, as a row for each item."""

import re
from dataclasses import replace

import polars as pl

from recpfn.ingest.options import EventOptions
from recpfn.ingest.roles.names import PLURAL, candidates, is_usual, speaks_of
from recpfn.ingest.roles.profiles import FEWEST_ROWS
from recpfn.ingest.shapes.nested import exploded, holds_objects, starts_like
from recpfn.io.frames import tidy
from recpfn.io.names import plain
from recpfn.io.records import decoded
from recpfn.io.tables import LoadedTable

A_LIST = r"""^\s*\[\s*(["'{\]]|\d+\s*[,\]])"""
AN_SQL_ARRAY = r"^\{[^:]*,[^:]*\}$"
ITEM_SEPARATORS = ("|", ";", ",", " ")
N_CELLS = 2000  # that are looked at


def with_one_item_a_row(table: LoadedTable, options: EventOptions) -> tuple[LoadedTable, str]:
    """Return the table with a row for each item of a cell, and the separator that the values showed, or "".

    Lists of the same length in the same row, such as each item's time or quantity, go along.
    """
    frame = table.frame
    separator = ""
    for name in _possible_items(frame, options):
        column = _as_lists(frame[name], table.source, is_plural=options.item is None and _is_plural(name))
        if column.dtype == pl.String and (separator := _separator_in(column, options)):
            column = _split(column, separator)
        if column.dtype == pl.List:
            break
    else:
        return table, ""
    frame = frame.with_columns(column)
    lengths = column.list.len().fill_null(0)
    if separator:
        others = [other for other in frame if other.dtype == pl.String and starts_like(other, re.escape(separator))]
        split = [_split(other, separator) for other in others]
        frame = frame.with_columns(other for other in split if other.list.len().fill_null(0).equals(lengths))
    parallel = [
        other.name for other in frame if other.dtype == pl.List and (other.list.len().fill_null(0) == lengths).all()
    ]
    frame = frame.with_columns(pl.when(lengths > 0).then(name).alias(name) for name in parallel)
    return replace(table, frame=tidy(exploded(frame, parallel))), separator


def _possible_items(frame: pl.DataFrame, options: EventOptions) -> list[str]:
    """Return the columns that are the likeliest item by their names, or else all that could hold lists of items."""
    names = [name for name in frame.columns if not holds_objects(frame[name].dtype)]
    if options.item is not None:
        return [name for name in names if plain(name) == plain(options.item)]
    if earlier := [name for name in options.fitted.get("item", ()) if name in names]:
        return earlier
    usual = [name for name in next(candidates(names, "item"), []) if frame[name].count()]
    if usual or options.is_for_later_events or frame.height < FEWEST_ROWS // 2:
        return usual
    spoken_of = [name for name in names if speaks_of(name, "item")]
    return spoken_of or [
        name for name in names if not is_usual(plain(name)) and not re.search("tag|genre|categor", name.lower())
    ]


def _is_plural(name: str) -> bool:
    return re.fullmatch(PLURAL, plain(name)) is not None


def _as_lists(column: pl.Series, source: str, is_plural: bool) -> pl.Series:
    """Turn text into lists where it is JSON's, Python's or PostgreSQL's, or where the column's name says so."""
    if column.dtype == pl.Array:
        return column.arr.to_list()
    if column.dtype != pl.String:
        return column
    if column.str.starts_with("[").any() and (is_list := column.str.contains(A_LIST)).any():
        cell = pl.col(column.name)
        as_json = pl.when(cell.str.contains('"')).then(cell).otherwise(cell.str.replace_all("'", '"'))
        wrapped = '["' + cell.str.replace_all(r'["\\]', r"\$0") + '"]'
        return decoded(column.to_frame().select(pl.when(is_list).then(as_json).otherwise(wrapped)).to_series(), source)
    if is_plural or (starts_like(column, AN_SQL_ARRAY) and column.str.starts_with("{").all()):
        has_marks = column.str.contains("[,;|]").any()
        if has_marks or column.str.contains(r"^(\S*\d\S*\s*)*$").all():
            bare = column.str.strip_chars("{} ").str.replace_all('"', "")
            return bare.str.replace_all("[,;|]" if has_marks else r"\s+", "\0").str.split("\0")
    return column


def _separator_in(column: pl.Series, options: EventOptions) -> str:
    """Return what stands between a cell's items, or "".

    An id may hold a bar, and a title a comma. So the pieces must also be seen alone, or at other places of other cells.
    """
    if options.item_separator is not None or options.is_for_later_events:
        return options.item_separator or ""
    cells = column.gather_every(len(column) // N_CELLS + 1).drop_nulls().str.strip_chars()
    for separator in ITEM_SEPARATORS:
        if cells.str.contains(separator, literal=True).sum() < max(3, len(cells) / 20):
            continue
        lists = _split(cells.unique(), separator).alias("piece").to_frame()
        pieces = lists.with_columns(size=pl.col("piece").list.len(), place=pl.int_ranges(pl.col("piece").list.len()))
        pieces = pieces.explode("piece", "place").with_columns(pl.col("piece").str.strip_chars())
        if pieces["size"].n_unique() == 1 or (separator == " " and not pieces["piece"].str.contains(r"\d").all()):
            continue
        moves = (pl.col("place").n_unique() > 1) | (pl.col("size").min() == 1)
        recurring = pieces.group_by("piece").agg(moves=moves, count=pl.len()).filter(pl.col("count") > 1)
        if recurring.height >= 3 and recurring["moves"].sum() >= 0.7 * recurring.height:
            return separator
    return ""


def _split(column: pl.Series, separator: str) -> pl.Series:
    return column.str.strip_chars(f"{separator} ").str.replace_all(f" *{re.escape(separator)} *", "\0").str.split("\0")
