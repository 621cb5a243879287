"""Reading the caller's own item vectors."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recpfn.data.catalogue import Catalogue
from recpfn.data.ids import as_series, id_text
from recpfn.data.names import find_column
from recpfn.data.numbers import parse_numbers
from recpfn.data.tables import load_table
from recpfn.errors import DataError
from recpfn.io.frames import is_frame
from recpfn.io.names import listing
from recpfn.io.tables import is_path

ROW_NUMBERS = re.compile(r"|index|Unnamed: \d+|__index_level_\d+__|level_\d+")  # a pandas index, once written


class Embeddings(NamedTuple):
    ids: pl.Series  # text; where an id repeats, its last row counts
    vectors: np.ndarray  # (ids, width), float32


def read_embeddings(data: Any, catalogue: Catalogue | None) -> Embeddings:
    """{item id: vector}; a table of ids and vectors; or an array (or .npy file) with a row for each row of items."""
    if isinstance(data, str | Path) and Path(data).suffix == ".npy":
        try:
            data = np.load(data, allow_pickle=False)
        except (OSError, ValueError, EOFError) as error:
            raise DataError(f"{data} cannot be read as an array: {error}") from error
    if isinstance(data, Mapping):
        ids, rows = id_text(as_series(list(data), "item_id"), "embeddings"), list(data.values())
    elif is_frame(data) or is_path(data):
        ids, rows = _from_table(data)
    elif catalogue is None:
        raise DataError("An array of embeddings needs `items` to say whose rows they are. Or pass {item id: vector}.")
    else:
        ids, rows = catalogue.row_ids, data
    try:
        vectors = np.asarray(rows, np.float32)
    except (ValueError, TypeError) as error:
        raise DataError(f"The embeddings must be vectors of numbers, all of one width: {error}") from error
    if vectors.ndim != 2 or len(vectors) != len(ids) or not vectors.size:
        raise DataError(f"The embeddings have the shape {vectors.shape}, but {len(ids):,} items need one row each.")
    if len(faulty := np.flatnonzero(~np.isfinite(vectors).all(1))):
        raise DataError(
            f"The embedding of {ids[int(faulty[0])]!r} holds a missing or infinite value. Use zeros for no vector."
        )
    return Embeddings(ids.drop_nulls(), vectors[ids.is_not_null().to_numpy()])


def joined(old: Embeddings | None, given: Embeddings, old_from_titles: bool) -> Embeddings:
    """One row for each id. The given ones replace the old."""
    if old is not None and not old.ids.is_in(given.ids.implode()).all():
        if old_from_titles:
            raise DataError("This recommender's vectors come from titles. Give titles, or embeddings for all items.")
        if old.vectors.shape[1] != given.vectors.shape[1]:
            widths = given.vectors.shape[1], old.vectors.shape[1]
            raise DataError("The new embeddings have the width {}, but the earlier ones have {}.".format(*widths))
        given = Embeddings(pl.concat([old.ids, given.ids]), np.concatenate([old.vectors, given.vectors]))
    latest = given.ids.is_last_distinct()
    return Embeddings(given.ids.filter(latest), given.vectors[latest.to_numpy()])


def _from_table(data: Any) -> tuple[pl.Series, Any]:
    """One column of lists, or a column for each dimension."""
    table = load_table(data, "embeddings")
    if (item := find_column(table.frame.columns, "catalogue_item", None, table.source, "item")) is None:
        raise DataError(f"{table.source} has no item column among {listing(table.frame.columns)}. Call it item_id.")
    index = [name for name in table.frame.columns if name in table.index or ROW_NUMBERS.fullmatch(name)]
    ids, rest = id_text(table.frame[item], table.source), table.frame.drop({item, *index})
    lists = [own for column in rest if (own := _as_vectors(column)) is not None]
    if len(lists) > 1:
        raise DataError(f"{table.source} has vectors in {listing(own.name for own in lists)}. Give one such column.")
    if lists:
        return ids, list(lists[0].fill_null([]).to_numpy())
    return ids, pl.DataFrame([parse_numbers(column, table.source) for column in rest]).to_numpy()


def _as_vectors(column: pl.Series) -> pl.Series | None:
    """Lists of numbers, also where they are written as text: [1, 2], {1,2}, or NumPy's [1 2]."""
    if column.dtype == pl.String and column.str.contains(r"^\s*[\[{(].*\d|\d[\s;]+[-.\d]").any():
        column = column.str.extract_all(r"[^\s,;\[\]{}()]+")
    if column.dtype not in (pl.List, pl.Array):
        return None
    try:
        return column.cast(pl.List(pl.Float32))
    except pl.exceptions.PolarsError:
        return None
