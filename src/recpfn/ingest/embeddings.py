"""Reading the caller's own item vectors."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recpfn.errors import DataError
from recpfn.ingest.catalogue import Catalogue
from recpfn.ingest.ids import as_series, id_text
from recpfn.ingest.loading import load_table
from recpfn.ingest.numbers import parse_numbers
from recpfn.ingest.roles.lookup import find_column
from recpfn.ingest.roles.names import ROW_NUMBERS
from recpfn.io.frames import is_frame
from recpfn.io.names import listing
from recpfn.io.tables import is_path


class Embeddings(NamedTuple):
    ids: pl.Series  # text; where an id repeats, its last row counts
    vectors: np.ndarray  # (ids, width), float32


def read_embeddings(data: Any, catalogue: Catalogue | None) -> Embeddings:
    """Read {item id: vector}; a table of ids and vectors; or an array or .npy file with a row for each item."""
    if isinstance(data, str | Path) and Path(data).suffix == ".npy":
        try:
            data = np.load(data, allow_pickle=False)
        except (OSError, ValueError, EOFError) as error:
            raise DataError(f"{data} cannot be read as an array: {error}") from error
    if isinstance(data, Mapping):
        ids = id_text(as_series(list(data), "item_id"), "embeddings")
        rows = list(data.values())
    elif is_frame(data) or is_path(data):
        ids, rows = _from_table(data)
    elif catalogue is None:
        raise DataError("An array of embeddings needs `items` to say whose rows they are. Or pass {item id: vector}.")
    else:
        ids = catalogue.row_ids
        rows = data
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


def merge_embeddings(old: Embeddings | None, given: Embeddings, old_from_titles: bool) -> Embeddings:
    """Return one row for each id, in which the given vectors replace the old."""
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
    """Return the ids and the vectors of a table with one column of lists, or a column for each dimension."""
    table = load_table(data, "embeddings")
    if (item := find_column(table.frame.columns, "catalogue_item", None, table.source, "item")) is None:
        raise DataError(f"{table.source} has no item column among {listing(table.frame.columns)}. Call it item_id.")
    index = [name for name in table.frame.columns if name in table.index or ROW_NUMBERS.fullmatch(name)]
    ids = id_text(table.frame[item], table.source)
    rest = table.frame.drop({item, *index})
    lists = [vectors for vectors in map(_as_vectors, rest) if vectors is not None]
    if len(lists) > 1:
        raise DataError(
            f"{table.source} has vectors in {listing(column.name for column in lists)}. Give one such column."
        )
    if lists:
        return ids, list(lists[0].fill_null([]).to_numpy())
    return ids, pl.DataFrame([parse_numbers(column, table.source) for column in rest]).to_numpy()


def _as_vectors(column: pl.Series) -> pl.Series | None:
    """Return a column as lists of numbers, also where they are written as text: [1, 2], {1,2}, or NumPy's [1 2]."""
    if column.dtype == pl.String and column.str.contains(r"^\s*[\[{(].*\d|\d[\s;]+[-.\d]").any():
        column = column.str.extract_all(r"[^\s,;\[\]{}()]+")
    if column.dtype not in (pl.List, pl.Array):
        return None
    try:
        return column.cast(pl.List(pl.Float32))
    except pl.exceptions.PolarsError:
        return None
