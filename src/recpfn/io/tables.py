"""Whatever the caller brings (a path, a glob, a folder, a URL, a list of them, or a frame) as a Polars table."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import narwhals as nw
import polars as pl

from recpfn.errors import DataError
from recpfn.io.columnar import frames_of
from recpfn.io.formats import has_optional_keys, read_file
from recpfn.io.frames import INDEX, from_pandas, is_frame, stack_frames, tidy
from recpfn.io.lakes import lake_format, read_lake
from recpfn.io.names import listing, option, plain
from recpfn.io.options import FileOptions
from recpfn.io.parts import parts_of
from recpfn.io.urls import file_system, is_database, redact, report_errors, scheme_of

FILE_NUMBER = "file number: "  # a column that no export has
SHARD_NUMBER = re.compile(r"(?<=/part-)\d+")  # in the names of the files that Spark writes at one time


class _Piece(NamedTuple):
    """Some rows of a file."""

    name: str
    frame: pl.DataFrame
    is_only_file: bool


@dataclass(frozen=True)
class LoadedTable:
    frame: pl.DataFrame
    source: str  # what messages call it
    from_pandas: bool = False
    index: tuple[str, ...] = ()  # the columns that were a pandas index


def read_table(data: Any, what: str, options: FileOptions) -> LoadedTable:
    """Read a whole table into memory."""
    [table] = read_in_parts(data, what, replace(options, part_bytes=None))
    return table


def read_in_parts(data: Any, what: str, options: FileOptions) -> Iterator[LoadedTable]:
    """Yield a table's rows in parts of about `options.part_bytes`, or in one if that is None."""
    if not is_path(data) and not is_frame(data):
        raise DataError(
            f"The {what} must be a path, a glob, or a pandas, Polars or Arrow frame, not {type(data).__name__}."
        )
    patterns = data if isinstance(data, list | tuple) else [data]
    source = ", ".join(map(redact, patterns)) if is_path(data) else f"The {what} frame"
    is_pandas = nw.dependencies.is_pandas_dataframe(data)
    try:
        if is_path(data):
            pieces = _align_columns(piece for pattern in patterns for piece in _pieces_at(pattern, options))
            frames = _gather_into_parts(_with_file_numbers(pieces, options, has_one_source=len(patterns) == 1), options)
        else:
            frames = map(tidy, _frames_in(data, options))
        for frame in frames:
            index = {name: name.removeprefix(INDEX) for name in frame.columns if name.startswith(INDEX)}
            yield LoadedTable(frame.rename(index) if index else frame, source, is_pandas, tuple(index.values()))
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DataError(f"{source} cannot be read: {error}") from error
    except MemoryError:
        raise DataError(f"{source} does not fit in memory. Fit it with {option('memory_limit')}.") from None


def is_path(data: Any) -> bool:
    """Tell whether this is a path, a glob or a URL, or a list of them."""
    listed = data if isinstance(data, list | tuple) else [data]
    return bool(listed) and all(isinstance(path, str | os.PathLike) for path in listed)


def as_text(column: pl.Series) -> pl.Series:
    """Return a column as trimmed text, with null where it is empty. A list becomes its words."""
    if isinstance(column.dtype, pl.List) and not column.dtype.inner.is_nested():
        column = column.cast(pl.List(pl.String)).list.join(" ")
    elif isinstance(column.dtype, pl.List) and column.dtype.inner == pl.List(pl.String):
        column = column.list.eval(pl.element().list.join(" ")).list.join(" ")
    elif column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        column = pl.Series(
            column.name, [None if value is None else str(value) for value in column.to_list()], pl.String
        )
    elif column.dtype.is_float():
        column = column.fill_nan(None)
    return column.cast(pl.String).str.strip_chars().replace("", None)


def empty_rows(frame: pl.DataFrame) -> pl.Series:
    """Mark the rows in which every cell is empty or blank."""
    is_empty = [column.is_null() if column.dtype.is_nested() else as_text(column).is_null() for column in frame]
    return pl.DataFrame(is_empty).select(pl.all_horizontal(pl.all())).to_series()


def _frames_in(data: Any, options: FileOptions) -> Iterable[pl.DataFrame]:
    if isinstance(data, pl.LazyFrame):
        return frames_of(data, options)
    frame = from_pandas(data, INDEX) if nw.dependencies.is_pandas_dataframe(data) else nw.from_native(data).to_polars()
    size = options.rows_per_part(frame.width)
    return [frame] if size is None or frame.height <= size else frame.iter_slices(size)


def _pieces_at(pattern: Any, options: FileOptions) -> Iterator[_Piece]:
    """Yield the frames at one path or URL."""
    if (frames := _frames_of_one_table(pattern, options)) is not None:
        yield from (_Piece(redact(pattern), tidy(frame), True) for frame in frames)
        return
    parts = parts_of(pattern)
    for part in parts:
        with part.on_disk() as path:
            for name, frame in read_file(path, part.name, options):
                added = {key: value for key, value in part.partitions.items() if frame.width and key not in frame}
                frame = tidy(frame).with_columns(pl.lit(value, pl.String).alias(key) for key, value in added.items())
                yield _Piece(name, frame, is_only_file=len(parts) == 1 and name == part.name)


def _with_file_numbers(pieces: Iterable[_Piece], options: FileOptions, has_one_source: bool) -> Iterator[pl.DataFrame]:
    """Yield the frames, each with its file's number if that is wanted. The shards of one write count as one file."""
    numbers: dict[str, int] = {}
    for name, frame, is_only_file in pieces:
        if options.numbers_files and not (is_only_file and has_one_source):
            number = numbers.setdefault(SHARD_NUMBER.sub("", name), len(numbers))
            frame = frame.with_columns(pl.lit(number, pl.UInt32).alias(FILE_NUMBER))
        yield frame


def _frames_of_one_table(pattern: Any, options: FileOptions) -> Iterator[pl.DataFrame] | None:
    """Read a database or a table in a lake. For plain files, return None."""
    if is_database(pattern):
        from recpfn.io.databases import read_database

        return read_database(pattern, options)
    address = pattern if scheme_of(pattern) else os.path.abspath(os.path.expanduser(pattern))
    if scheme_of(pattern) in ("http", "https") or (not scheme_of(pattern) and not os.path.isdir(address)):
        return None
    with report_errors(address, "read"):
        system, folder = file_system(address)
        kind = None if Path(folder).suffix and system.isfile(folder) else lake_format(system, folder)
    return None if kind is None else read_lake(kind, system, folder, address)


def _align_columns(pieces: Iterable[_Piece]) -> Iterator[_Piece]:
    """Yield the frames with their columns spelt as the first one's. Files with other columns are refused."""
    first_name = ""
    first_columns: list[str] = []
    for name, frame, is_only_file in pieces:
        if not frame.width:
            continue
        if not first_columns:
            first_name = name
            first_columns = frame.columns
        if name != first_name:
            _check_columns(name, frame.columns, first_name, first_columns)
        spelling = {plain(column): column for column in first_columns}
        respelt = {
            column: spelling.get(plain(column), column) for column in frame.columns if column not in first_columns
        }
        yield _Piece(name, frame.rename(respelt), is_only_file)


def _check_columns(name: str, columns: list[str], first_name: str, first_columns: list[str]) -> None:
    ours = sorted(map(plain, columns))
    theirs = sorted(map(plain, first_columns))
    may_differ = has_optional_keys(name) and has_optional_keys(first_name) and len({*ours} & {*theirs}) > 1
    if ours != theirs and not may_differ:
        remedy = f" Choose one of an archive with {option('table')}." if ".zip/" in name.lower() else ""
        raise DataError(
            f"{name} has the columns {listing(columns)}, but {first_name} has {listing(first_columns)}. "
            f"Files that are read together need the same columns.{remedy}"
        )


def _gather_into_parts(frames: Iterable[pl.DataFrame], options: FileOptions) -> Iterator[pl.DataFrame]:
    """Stack consecutive frames until they make a part. At least one frame is yielded."""
    held: list[pl.DataFrame] = []
    has_yielded = False
    for frame in frames:
        held.append(frame)
        size = options.rows_per_part(frame.width)
        if size is not None and 2 * sum(part.height for part in held) >= size:
            yield stack_frames(held)
            held = []
            has_yielded = True
    if held or not has_yielded:
        yield stack_frames(held or [pl.DataFrame()])
