"""Cells that hold several items, as a list or between separators, as a row for each item."""

import re

import polars as pl

from recpfn.ingest.roles.model import Clues, band
from recpfn.ingest.roles.names import PLURAL
from recpfn.ingest.roles.profiles import Profile
from recpfn.ingest.shapes.nested import holds_objects, starts_like
from recpfn.io.frames import tidy
from recpfn.io.names import plain
from recpfn.io.records import decode_json_cells

# A list, whole or cut short. Text after the closing bracket, as in "[22423] Cakestand", makes it a title.
A_LIST = r"""^\s*\[\s*(\{|\d*\s*\]\s*$|(["']|\d+\s*,)(?s:.*\]\s*|[^\]]*)$)"""
AN_SQL_ARRAY = r"^\{[^:]*,[^:]*\}$"
ITEM_SEPARATORS = ("|", ";", ",", " ")
# As in "2 x Tea", "2× Tea" or "Tea x 2".
COUNTED = (r"^(?P<quantity>\d+) ?[x×] (?P<item>.+)$", r"^(?P<item>.+) [x×] ?(?P<quantity>\d+)$")
ADOBE_PRODUCTS = "post_product_list"  # Adobe Analytics writes "category;product;quantity;price" between commas
N_CELLS = 300  # that are looked at


def split_cells(frame: pl.DataFrame, item: str, separator: str, source: str, trusts_name: bool) -> pl.DataFrame:
    """Return the frame with a row for each item of a cell. A frame that has one item a row is returned as it is.

    Lists of the same length in the same row, such as each item's time or quantity, go along.
    """
    column = _as_lists(frame[item], source, trusts_name)
    if column.dtype == pl.String and separator:
        column = _split(column, separator)
    if column.dtype != pl.List or holds_objects(column.dtype):
        return frame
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
    frame = tidy(frame.explode(parallel, empty_as_null=True))
    return _with_quantities_apart(frame, item) if separator else frame


def _with_quantities_apart(frame: pl.DataFrame, item: str) -> pl.DataFrame:
    """Move the counts out of items such as "2 x Tea", if most have one. In a few, it may be a size."""
    for pattern in COUNTED if frame[item].dtype == pl.String else ():
        if frame[item].str.contains(pattern).sum() > frame[item].count() / 2:
            parts = frame[item].str.extract_groups(pattern).struct.unnest()
            return frame.with_columns(
                parts["item"].fill_null(frame[item]).alias(item), parts["quantity"].fill_null("1")
            )
    return frame


def is_list(column: Profile) -> bool:
    """Tell whether a column holds lists by its type or its brackets, so that there is no doubt."""
    return column.dtype.is_nested() or column.share_like(f"(?s)({A_LIST}|{AN_SQL_ARRAY}).*") > 0.1


def has_counted_items(column: Profile) -> bool:
    """Tell whether cells are as "2 x Tea, 1 x Mug", which is never one item's title."""
    return column.share_like(r"\d+ ?[x×] .*") > 0.9 and column.share_like(r".*[,;|] ?\d+ ?[x×] .*") > 0.1


def list_clues(column: Profile, profiles: list[Profile], may_split: bool) -> dict[str, Clues]:
    """Return each separator at which a column's cells might be split, with its clues. For true lists it is "".

    An id may hold a bar, and a title a comma. But items are also seen alone, and at other places of other cells.
    """
    if holds_objects(column.dtype) or (column.kind in ("dates", "times of day") and not is_list(column)):
        return {}
    cells = column.spread_values(N_CELLS)
    if is_list(column):
        pieces = [piece for cell in cells for piece in re.findall(r"""[^\[\]{}"',;|\s]+""", cell)]
        return {"": {"it is written as a list": 1} | _piece_clues(pieces)}
    found = {}
    for separator in ITEM_SEPARATORS if may_split else ():
        joined = [cell for cell in cells if separator in cell]
        if len(set(joined)) < 2 or len(joined) < len(cells) / 20:
            continue
        lists = [[piece.strip() for piece in cell.split(separator) if piece.strip()] for cell in dict.fromkeys(cells)]
        pieces = [piece for own in lists for piece in own]
        if separator == " " and not all(re.fullmatch(r"[^,;|]*\d[^,;|]*", piece) for piece in pieces):
            continue
        places: dict[str, list[int]] = {}
        for own in lists:
            for place, piece in enumerate(own):
                places.setdefault(piece, []).append(place)
        recurring = [own for own in places.values() if len(own) > 1]
        alone = {own[0] for own in lists if len(own) == 1}
        others = [other for other in profiles if other is not column]
        found[separator] = _piece_clues(pieces) | {
            f"it has {separator!r} between pieces": 1,
            f"its cells have {band(len(set(map(len, lists))), 2, 3, 5)} lengths": 1,
            "pieces move from place to place": sum(len(set(own)) > 1 for own in recurring) / (len(recurring) + 2),
            "pieces are also seen alone": sum(len(places[piece]) > 1 for piece in alone) / (len(alone) + 1),
            "no piece is also seen alone": all(len(places[piece]) == 1 for piece in alone),
            "first pieces never come again": len({own[0] for own in lists if own}) == len(lists) > 8,
            "long cells come again whole": _repeat_share([cell for cell in cells if cell.count(separator) > 1]),
            "cells with several pieces come again": _repeat_share(joined),
            "another column says the same": any(one.determines(column) and column.determines(one) for one in others),
            "its name is a plural": bool(re.search("(s|list)$", plain(column.name))),
            "it has a usual plural name": bool(re.fullmatch(PLURAL, plain(column.name))),
            "the table has prices or quantities": any(one.meaning.property in ("price", "quantity") for one in others),
            "pieces come again in other cells": 1 - len(places) / max(len(pieces), 1),
            "a cell has a piece twice": any(len(set(own)) < len(own) for own in lists),
            "the table's orders have several rows": any(
                one.meaning.is_key_of("order") and not one.is_unique for one in others
            ),
        }
    return found


def _piece_clues(pieces: list[str]) -> Clues:
    profile = Profile(pl.Series(pieces, dtype=pl.String))
    return {f"its pieces are {profile.kind}": 1, f"it has {band(profile.n_distinct, 6, 25)} different pieces": 1}


def _repeat_share(cells: list[str]) -> float:
    return (len(cells) - len(set(cells))) / (len(cells) + 2)


def _is_plural_of_ids(column: pl.Series) -> bool:
    """Tell whether a column such as `skus` has marks between its ids, or only ids with digits between spaces."""
    if not re.fullmatch(PLURAL, plain(column.name)):
        return False
    return column.str.contains("[,;|]").any() or column.str.contains(r"^(\S*\d\S*\s*)*$").all()


def _as_lists(column: pl.Series, source: str, trusts_name: bool) -> pl.Series:
    """Turn text into lists where it is JSON's, Python's or PostgreSQL's, or where the column's name says so."""
    if column.dtype == pl.Array:
        return column.arr.to_list()
    if column.dtype != pl.String:
        return column
    if column.name == ADOBE_PRODUCTS and column.str.contains(";").any():
        products = pl.element().str.extract("^[^;]*;([^;]+)")
        return column.str.split(",").list.eval(products).list.drop_nulls()
    if column.str.starts_with("[").any() and (is_json := column.str.contains(A_LIST)).any():
        cell = pl.col(column.name)
        as_json = pl.when(cell.str.contains('"')).then(cell).otherwise(cell.str.replace_all("'", '"'))
        wrapped = '["' + cell.str.replace_all(r'["\\]', r"\$0") + '"]'
        cells = column.to_frame().select(pl.when(is_json).then(as_json).otherwise(wrapped)).to_series()
        return decode_json_cells(cells, source)
    is_sql = starts_like(column, AN_SQL_ARRAY) and column.str.starts_with("{").all()
    if is_sql or (trusts_name and _is_plural_of_ids(column)):
        bare = column.str.strip_chars("{} ").str.replace_all('"', "")
        mark = next((mark for mark in ITEM_SEPARATORS if bare.str.contains(mark, literal=True).any()), " ")
        return _split(bare, mark)
    return column


def _split(column: pl.Series, separator: str) -> pl.Series:
    return column.str.strip_chars(f"{separator} ").str.replace_all(f" *{re.escape(separator)} *", "\0").str.split("\0")
