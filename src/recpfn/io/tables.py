"""Whatever the caller brings (a path, a glob, a list of them, or a frame) as one Polars table."""

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import narwhals as nw
import polars as pl

from recpfn.errors import DataError
from recpfn.io.formats import FileOptions, read_file
from recpfn.io.names import listing, plain


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    source: str  # what messages call it
    from_pandas: bool = False


def read_table(data: Any, what: str, options: FileOptions) -> Table:
    if is_path(data):
        return _load_files(list(data) if isinstance(data, list | tuple) else [data], options)
    if not is_frame(data):
        raise DataError(
            f"The {what} must be a path, a glob, or a pandas, Polars or Arrow frame, not {type(data).__name__}."
        )
    if is_pandas := nw.dependencies.is_pandas_dataframe(data):
        frame = from_pandas(data)
    else:
        frame = data.collect() if isinstance(data, pl.LazyFrame) else nw.from_native(data, eager_only=True).to_polars()
    return Table(frame, f"The {what} frame", is_pandas)


def is_path(data: Any) -> bool:
    """A path or glob, or a list of them."""
    listed = data if isinstance(data, list | tuple) else [data]
    return bool(listed) and all(isinstance(path, str | os.PathLike) for path in listed)


def as_text(column: pl.Series) -> pl.Series:
    """Trimmed, and null where empty. A list becomes its words."""
    if isinstance(column.dtype, pl.List) and not column.dtype.inner.is_nested():
        column = column.cast(pl.List(pl.String)).list.join(" ")
    elif column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        column = pl.Series(column.name, [None if v is None else str(v) for v in column.to_list()], pl.String)
    elif column.dtype.is_float():
        column = column.fill_nan(None)
    return column.cast(pl.String).str.strip_chars().replace("", None)


def empty_rows(frame: pl.DataFrame) -> pl.Series:
    """True where every cell is empty or blank."""
    cells = pl.DataFrame([as_text(column).is_null() for column in frame])
    return cells.select(pl.all_horizontal(pl.all())).to_series()


def is_frame(data: Any) -> bool:
    return isinstance(data, pl.LazyFrame) or nw.dependencies.is_into_dataframe(data)


def from_pandas(data: Any) -> pl.DataFrame:
    if any(name is not None and name not in data.columns for name in data.index.names):
        data = data.reset_index()
    if data.columns.has_duplicates:
        raise DataError(f"The frame repeats a column name: {listing(data.columns[data.columns.duplicated()])}.")
    columns: dict[str, Any] = {}
    for name, column in data.items():
        try:
            columns[str(name)] = pl.from_pandas(column)
        except ImportError:
            columns[str(name)] = _without_arrow(column)
        except (ValueError, TypeError, OverflowError):  # mixed types, as pandas reads ids like 71053 and 85123A
            columns[str(name)] = pl.Series(
                column.astype("string").to_numpy(object, na_value=None).tolist(), dtype=pl.String
            )
    return pl.DataFrame(columns)


def _without_arrow(column: Any) -> pl.Series:
    """Polars needs PyArrow, which the slim package lacks, for all but NumPy's own types."""
    if getattr(column.dtype, "tz", None) is not None:
        return pl.Series(column.dt.tz_convert(None).to_numpy())
    values = column.astype(object).where(column.notna(), None).tolist()
    return pl.Series([value.tolist() if hasattr(value, "tolist") else value for value in values], strict=False)


def to_pandas(frame: pl.DataFrame) -> Any:
    try:
        return frame.to_pandas()
    except ImportError:
        import pandas as pd

        return pd.DataFrame({column.name: column.to_numpy() for column in frame})


def _load_files(patterns: list[Any], options: FileOptions) -> Table:
    paths = expand_paths(patterns)
    frames = [read_file(path, options) for path in paths]
    parts = [(path, frame) for path, frame in zip(paths, frames, strict=True) if frame.width] or [(paths[0], frames[0])]
    first_path, first = parts[0]
    spelling = {plain(name): name for name in first.columns}
    aligned = [first]
    for path, frame in parts[1:]:
        if sorted(map(plain, frame.columns)) != sorted(map(plain, first.columns)):
            raise DataError(
                f"{path} has the columns {listing(frame.columns)}, but {first_path} has {listing(first.columns)}. "
                "Files that are read together need the same columns."
            )
        aligned.append(frame if frame.columns == first.columns else frame.rename(lambda name: spelling[plain(name)]))
    mixed = {name for frame in aligned for name in frame.columns if frame[name].dtype != first[name].dtype}
    # Columns whose types differ meet as text, since a float would round ids.
    as_text = {name: pl.String for name in mixed if not first[name].dtype.is_nested()}
    joined = pl.concat([frame.cast(pl.Schema(as_text)) for frame in aligned], how="diagonal_relaxed")
    return Table(joined, ", ".join(map(str, patterns)))


def expand_paths(patterns: list[Any]) -> list[Path]:
    return [path for pattern in patterns for path in _expand(os.path.expanduser(pattern))]


def _expand(pattern: str) -> list[Path]:
    """Matches come in natural order (day2 before day10), which is the events' order where they have no time."""
    if Path(pattern).is_dir():
        raise DataError(
            f"{pattern} is a folder. Name a file in it, or give a glob such as '{Path(pattern) / '*.csv'}'."
        )
    if Path(pattern).exists():
        return [Path(pattern)]
    matches = [name for name in glob.glob(pattern, recursive=True) if Path(name).is_file()]
    if not matches:
        raise DataError(f"There is no file {pattern}.")
    return [Path(name) for name in sorted(matches, key=lambda name: re.sub(r"\d+", lambda run: run[0].zfill(20), name))]
