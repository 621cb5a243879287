"""Whatever the caller brings (a path, a glob, a folder, a URL, a list of them, or a frame) as one Polars table."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import polars as pl

from recpfn.errors import DataError
from recpfn.io.formats import has_optional_keys, read_file
from recpfn.io.frames import INDEX, from_pandas, is_frame, stacked, tidy
from recpfn.io.names import listing, option, plain
from recpfn.io.options import FileOptions
from recpfn.io.parts import parts_of
from recpfn.io.urls import is_database, shown


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    source: str  # what messages call it
    from_pandas: bool = False
    index: tuple[str, ...] = ()  # the columns that were a pandas index


def read_table(data: Any, what: str, options: FileOptions) -> Table:
    if not is_path(data) and not is_frame(data):
        raise DataError(
            f"The {what} must be a path, a glob, or a pandas, Polars or Arrow frame, not {type(data).__name__}."
        )
    listed, is_pandas = data if isinstance(data, list | tuple) else [data], nw.dependencies.is_pandas_dataframe(data)
    source = ", ".join(map(shown, listed)) if is_path(data) else f"The {what} frame"
    try:
        if is_path(data):
            frame = _joined([pair for pattern in listed for pair in _frames_at(pattern, options)])
        elif is_pandas:
            frame = tidy(from_pandas(data, INDEX))
        else:
            frame = tidy(data.collect() if isinstance(data, pl.LazyFrame) else nw.from_native(data).to_polars())
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DataError(f"{source} cannot be read: {error}") from error
    except MemoryError:
        raise DataError(f"{source} does not fit in memory. Give fewer rows or columns.") from None
    index = {name: name.removeprefix(INDEX) for name in frame.columns if name.startswith(INDEX)}
    return Table(frame.rename(index) if index else frame, source, is_pandas, tuple(index.values()))


def is_path(data: Any) -> bool:
    """A path, glob or URL, or a list of them."""
    listed = data if isinstance(data, list | tuple) else [data]
    return bool(listed) and all(isinstance(path, str | os.PathLike) for path in listed)


def as_text(column: pl.Series) -> pl.Series:
    """Trimmed, and null where empty. A list becomes its words."""
    if isinstance(column.dtype, pl.List) and not column.dtype.inner.is_nested():
        column = column.cast(pl.List(pl.String)).list.join(" ")
    elif isinstance(column.dtype, pl.List) and column.dtype.inner == pl.List(pl.String):
        column = column.list.eval(pl.element().list.join(" ")).list.join(" ")
    elif column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        column = pl.Series(column.name, [None if v is None else str(v) for v in column.to_list()], pl.String)
    elif column.dtype.is_float():
        column = column.fill_nan(None)
    return column.cast(pl.String).str.strip_chars().replace("", None)


def empty_rows(frame: pl.DataFrame) -> pl.Series:
    """True where every cell is empty or blank."""
    cells = pl.DataFrame([own.is_null() if own.dtype.is_nested() else as_text(own).is_null() for own in frame])
    return cells.select(pl.all_horizontal(pl.all())).to_series()


def _frames_at(pattern: Any, options: FileOptions) -> Iterator[tuple[str, pl.DataFrame]]:
    if is_database(pattern):
        from recpfn.io.databases import read_database

        yield shown(pattern), tidy(read_database(pattern, options))
        return
    for part in parts_of(pattern):
        with part.on_disk() as path:
            for name, frame in read_file(path, part.name, options):
                added = {key: value for key, value in part.partitions.items() if frame.width and key not in frame}
                yield name, tidy(frame).with_columns(pl.lit(v, pl.String).alias(key) for key, v in added.items())


def _joined(frames: list[tuple[str, pl.DataFrame]]) -> pl.DataFrame:
    parts = [(name, frame) for name, frame in frames if frame.width] or frames[:1]
    first_name, first = parts[0]
    spelling, aligned = {plain(name): name for name in first.columns}, [first]
    for name, frame in parts[1:]:
        ours, theirs = sorted(map(plain, frame.columns)), sorted(map(plain, first.columns))
        is_loose = has_optional_keys(name) and has_optional_keys(first_name) and len({*ours} & {*theirs}) > 1
        if ours != theirs and not is_loose:
            remedy = f" Choose one of an archive with {option('table')}." if ".zip/" in name.lower() else ""
            raise DataError(
                f"{name} has the columns {listing(frame.columns)}, but {first_name} has {listing(first.columns)}. "
                f"Files that are read together need the same columns.{remedy}"
            )
        aligned.append(frame.rename(lambda own: own if own in first.columns else spelling.get(plain(own), own)))
    return stacked(aligned)
