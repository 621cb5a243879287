"""Sorting users into segments by their columns, such as device or region."""

import hashlib
import math
from collections.abc import Mapping

import numpy as np
import polars as pl

from recpfn.dataset.sequences import Sequences
from recpfn.dataset.visits import starts_history
from recpfn.ingest.schema import OTHER_PREFIX, USER_ID
from recpfn.io.names import plain

MOST_VALUES = 1000  # of a column that sorts users into segments
BANDED_FROM = 60  # distinct numbers, from which a column is taken in bands
BANDS_PER_OCTAVE = 3
STEADY = 0.8  # a column of the log describes the user if this share of their steps keep its value
SAMPLE = 500_000  # events that decide that


def segment_columns(table: pl.DataFrame | None, details: pl.DataFrame | None, histories: Sequences) -> dict[str, bool]:
    """Return {plain name: whether its values are banded}, for the columns that could sort users into segments."""
    columns = [] if table is None else table.drop(USER_ID).get_columns()
    if details is not None:
        columns += _steady_columns(details, histories)
    found = {}
    for column in columns:
        distinct = column.drop_nulls().unique()
        is_banded = len(distinct) >= BANDED_FROM and not distinct.cast(pl.Float64, strict=False).has_nulls()
        if is_banded or 1 < len(distinct) <= MOST_VALUES:
            found[plain(column.name.removeprefix(OTHER_PREFIX))] = is_banded
    return dict(sorted(found.items()))


def _steady_columns(details: pl.DataFrame, histories: Sequences) -> list[pl.Series]:
    """Return the log's columns with no role that mostly keep their value within a history."""
    others = [column for column in details.head(SAMPLE) if column.name.startswith(OTHER_PREFIX)]
    if not others:
        return []
    is_step = pl.Series(~starts_history(histories.view(0, len(others[0]))))
    least = STEADY * int(is_step.sum())
    return [column for column in others if column.eq_missing(column.shift()).filter(is_step).sum() >= least]


def segment_codes(columns: Mapping[str, bool], *frames: pl.DataFrame | None, count: int) -> np.ndarray:
    """Return (count, columns) codes from frames of `count` rows. A later frame's value wins, and 0 stands for none."""
    codes = np.zeros((count, len(columns)), np.int64)
    for frame in frames:
        for column in () if frame is None else frame:
            name = plain(column.name.removeprefix(OTHER_PREFIX))
            if name in columns and column.count():
                values = column.drop_nulls()
                distinct = values.unique()
                found = values.replace_strict(
                    distinct, [segment_code(name, value, columns[name]) for value in distinct]
                )
                codes[column.is_not_null().to_numpy(), list(columns).index(name)] = found.to_numpy()
    return codes


def segment_code(name: str, value: object, banded: bool) -> int:
    """Hash one value of a column. The code is the same in every release and process, since tables hold it."""
    if value is None:
        return 0
    text = str(value).strip().lower().removesuffix(".0")
    if banded:
        try:
            band = math.floor(BANDS_PER_OCTAVE * math.log2(1 + abs(float(text))))
        except (ValueError, OverflowError):
            return 0
        text = f"band {math.copysign(band, float(text))}"
    return int.from_bytes(hashlib.sha256(f"{name}\0{text}".encode(errors="replace")).digest()[:7]) + 1
