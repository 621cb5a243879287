"""What is known of users: a table of their own, and columns of the log such as device or region."""

import hashlib
import math
from collections.abc import Mapping

import numpy as np
import polars as pl

from recpfn.data.cleaning import OTHER
from recpfn.data.ids import id_text
from recpfn.data.inputs import TableLike
from recpfn.data.names import USUAL, require_column
from recpfn.data.sequences import Sequences
from recpfn.data.tables import load_table
from recpfn.errors import DataError
from recpfn.io.names import plain
from recpfn.io.tables import as_text

USER = "user_id"
MOST_VALUES = 1000  # of a column that sorts users into segments
BANDED_FROM = 60  # distinct numbers, from which they are taken in bands of a third of an octave
STEADY = 0.8  # of a user's steps keep the value, in a column of the log that describes the user
SAMPLE = 500_000  # events that decide it


def read_user_table(users: TableLike, named: str | None) -> pl.DataFrame:
    """A row for each user, all as text. The id column has a usual name, or the one that the log's has."""
    table = load_table(users, "users")
    names = table.frame.columns
    usual = any(plain(name) in tier for name in names for tier in USUAL["user"])
    own = next((name for name in names if plain(name) in (plain(named or ""), "" if usual else "id")), None)
    key = require_column(names, "user", own, table.source)
    columns = [as_text(table.frame[name]) for name in names if name not in (key, USER)]
    frame = pl.DataFrame([id_text(table.frame[key], table.source).alias(USER), *columns]).drop_nulls(USER)
    if frame.width == 1:
        raise DataError(f"{table.source} has no column beside {key!r}, so it says nothing of the users.")
    return frame.unique(USER, keep="last", maintain_order=True)


def segment_columns(table: pl.DataFrame | None, details: pl.DataFrame | None, histories: Sequences) -> dict[str, bool]:
    """{plain name: whether its values are banded}, for the columns that could sort users into segments."""
    columns = [] if table is None else table.drop(USER).get_columns()
    if details is not None and (others := [name for name in details.columns if name.startswith(OTHER)]):
        steps = pl.Series(np.diff(histories.owners[:SAMPLE], prepend=-1) == 0)
        for column in details.select(others).head(SAMPLE):
            if column.eq_missing(column.shift()).filter(steps).sum() >= STEADY * int(steps.sum()):
                columns.append(column)
    found = {}
    for column in columns:
        distinct = column.drop_nulls().unique()
        banded = len(distinct) >= BANDED_FROM and not distinct.cast(pl.Float64, strict=False).has_nulls()
        if banded or 1 < len(distinct) <= MOST_VALUES:
            found[plain(column.name.removeprefix(OTHER))] = banded
    return dict(sorted(found.items()))


def segment_codes(columns: Mapping[str, bool], *frames: pl.DataFrame | None, count: int) -> np.ndarray:
    """(count, columns), from frames with so many rows. A later frame's value wins. 0 stands for none."""
    codes, places = np.zeros((count, len(columns)), np.int64), list(columns)
    for column in (column for frame in frames if frame is not None for column in frame):
        if (name := plain(column.name.removeprefix(OTHER))) in columns and column.count():
            distinct = column.drop_nulls().unique()
            own = column.replace_strict(distinct, [code_of(name, value, columns[name]) for value in distinct])
            known = own.is_not_null().to_numpy()
            codes[known, places.index(name)] = own.drop_nulls().to_numpy()
    return codes


def code_of(name: str, value: object, banded: bool) -> int:
    """The same in every release and process, since tables hold these."""
    text = str(value).strip().lower().removesuffix(".0")
    if banded:
        try:
            text = f"band {math.copysign(math.floor(3 * math.log2(1 + abs(float(text)))), float(text))}"
        except (ValueError, OverflowError):
            return 0
    return int.from_bytes(hashlib.sha256(f"{name}\0{text}".encode(errors="replace")).digest()[:7]) + 1
