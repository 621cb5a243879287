"""Frames of other libraries, and the tidying that every table gets, wherever it came from."""

import os
from collections.abc import Sequence
from typing import Any

import narwhals as nw
import polars as pl

from recpfn.errors import DataError
from recpfn.io import limits
from recpfn.io.names import listing, literal_name

INDEX = "pandas index: "  # marks such a column between a reader and its LoadedTable
UUID = r"^(.{8})(.{4})(.{4})(.{4})(.{12})$"

# Polars panics at a zone such as +05:30. The instants are right whatever the zone, and `tidy` drops it.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def is_frame(data: Any) -> bool:
    return isinstance(data, pl.LazyFrame) or nw.dependencies.is_into_dataframe(data)


def tidy(frame: pl.DataFrame, depth: int = 0) -> pl.DataFrame:
    """Flatten objects into columns named a.b, turn UUIDs and decimals into text, and take the zones off times."""
    if any(literal_name(name) != name for name in frame.columns):
        frame = pl.DataFrame([column.alias(literal_name(column.name)) for column in frame.get_columns()])
    if not any(kind in (pl.Struct, pl.Binary, pl.Decimal, pl.Datetime) or _is_extension(kind) for kind in frame.dtypes):
        return frame
    if depth > limits.NESTING:
        raise DataError(f"The column {frame.columns[0][:60]!r} is nested past the limit of {limits.NESTING} levels.")
    columns: dict[str, pl.Series] = {}
    for column in frame:
        column = column.ext.storage() if _is_extension(column.dtype) else column
        while column.dtype == pl.Struct and [name[:1] for name in column.struct.fields] == ["$"]:  # MongoDB's types
            column = column.struct[0].alias(column.name)
        if column.dtype == pl.Struct:
            fields = column.struct.unnest().rename(lambda field, outer=column.name: f"{outer}.{field}")  # type: ignore[misc]
            columns |= {inner.name: inner for inner in tidy(fields, depth + 1) if inner.name not in frame.columns}
        else:
            columns[column.name] = _simplify_type(column)
    return pl.DataFrame(columns)


def stack_frames(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Stack frames. Columns whose types differ meet as text, since a float would round ids. An empty one has no say."""
    if len(frames) == 1:
        return frames[0]
    if all(frame.schema == frames[0].schema for frame in frames):
        return pl.concat(frames)
    kinds: dict[str, set[Any]] = {name: set() for frame in frames for name in frame.columns}
    filled = [frame.select(column.name for column in frame if not _is_empty(column)) for frame in frames]
    for name, kind in (pair for frame in filled for pair in frame.schema.items()):
        kinds[name].add(kind)
    text = {name for name, seen in kinds.items() if len(seen) > 1 and not any(kind.is_nested() for kind in seen)}
    alike = [frame.cast({name: pl.String for name in frame.columns if name in text}) for frame in filled]
    joined = pl.concat([frame for frame in alike if frame.width] or frames, how="diagonal_relaxed")
    return joined.select(name if name in joined.columns else pl.lit(None, pl.String).alias(name) for name in kinds)


def from_pandas(data: Any, index_mark: str = "") -> pl.DataFrame:
    index = [name for name in data.index.names if name is not None and name not in data.columns]
    data = data.reset_index() if index else data
    if data.columns.has_duplicates:
        raise DataError(f"The frame repeats a column name: {listing(data.columns[data.columns.duplicated()])}.")
    columns: dict[str, Any] = {}
    for given, column in data.items():
        name = f"{index_mark}{given}" if given in index else str(given)
        if getattr(column.dtype, "tz", None) is not None:
            column = column.dt.tz_convert(None)
        try:
            columns[name] = pl.from_pandas(column)
        except ImportError:
            columns[name] = _without_arrow(column)
        except (ValueError, TypeError, OverflowError):  # mixed types, as pandas reads ids like 71053 and 85123A
            columns[name] = pl.Series(column.astype("string").to_numpy(object, na_value=None).tolist(), dtype=pl.String)
    return pl.DataFrame(columns)


def to_pandas(frame: pl.DataFrame) -> Any:
    try:
        return frame.to_pandas()
    except ImportError:
        import pandas as pd

        return pd.DataFrame({column.name: column.to_numpy() for column in frame})


def _without_arrow(column: Any) -> pl.Series:
    """Convert a pandas column through a list. Polars would need PyArrow, which may not be installed."""
    values = column.astype(object).where(column.notna(), None).tolist()
    return pl.Series([value.tolist() if hasattr(value, "tolist") else value for value in values], strict=False)


def _simplify_type(column: pl.Series) -> pl.Series:
    kind = column.dtype
    if isinstance(kind, pl.Datetime) and kind.time_zone:
        return column.to_physical().cast(pl.Datetime(kind.time_unit))
    if kind == pl.Decimal:
        return column.cast(pl.String).str.replace(r"(\.\d*[1-9])0+$|\.0*$", "${1}")
    if kind != pl.Binary:
        return column
    try:
        return column.cast(pl.String)
    except pl.exceptions.PolarsError:
        digits = column.bin.encode("hex")
        return digits.str.replace(UUID, "$1-$2-$3-$4-$5") if (column.bin.size() == 16).all() else digits


def _is_empty(column: pl.Series) -> bool:
    return not (column.list.len().sum() if column.dtype == pl.List else column.count())


def _is_extension(kind: Any) -> bool:
    return type(kind).__name__ == "Extension"
