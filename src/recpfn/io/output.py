"""Writing results: to a file, a URL or a database, atomically, with the users' text kept as text."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl
from narwhals.typing import IntoDataFrame

from recpfn.errors import DataError
from recpfn.io.files import atomic_path, naming_write_errors
from recpfn.io.frames import from_pandas
from recpfn.io.urls import file_system, is_database, redact, report_errors, scheme_of

FORMATS = {".csv": "csv", ".tsv": "tsv", ".parquet": "parquet", ".jsonl": "jsonl", ".ndjson": "jsonl"}
FORMULA = r"^(\s*[=+\-@]|[\t\r])"
# Ids must join with the user's tables, so one is changed only if a spreadsheet would run it. -5 and @ann stay.
FORMULA_ID = r"^(\s*=|\s*[+\-@].*[(|!])"


def check_destination(path: Path | str, inputs: Sequence[str | None] = ()) -> str:
    """Return the format that a name asks for, or refuse it.

    It is called before the work, so that a slip costs nothing.
    """
    if is_database(path):
        from recpfn.io.databases import check_database

        check_database(str(path), None)
        return "table"
    if (suffix := Path(path).suffix.lower()) not in FORMATS:
        raise DataError(f"{redact(path)} must end in one of {', '.join(FORMATS)}.")
    if not scheme_of(path):
        check_place(Path(path), inputs)
    elif path in inputs:
        raise DataError(f"{redact(path)} is one of the inputs, and would be overwritten. Name another file.")
    return FORMATS[suffix]


def check_place(path: Path, inputs: Sequence[str | None]) -> None:
    """Refuse a local path that cannot be written, or that is one of the inputs."""
    if not path.parent.is_dir() or path.is_dir():
        raise DataError(f"{path} cannot be written: it must be a file in a folder that exists.")
    if path.exists() and any(name and os.path.exists(name) and path.samefile(name) for name in inputs):
        raise DataError(f"{path} is one of the inputs, and would be overwritten. Name another file.")


def with_titles(lists: pl.DataFrame, titles: Mapping[Any, str]) -> pl.DataFrame:
    return lists.with_columns(title=pl.Series([titles.get(item) for item in lists["item_id"]], dtype=pl.String))


def write_lists(lists: IntoDataFrame, destination: str | os.PathLike[str], *, table: str | None = None) -> None:
    """Write lists where a site can read them. They replace the last run's all at once, or not at all.

    Lists with no rows replace nothing, and give a `DataError`.

    Args:
        lists: What a recommender gave, or any other frame.
        destination: A .csv, .tsv, .parquet or .jsonl file, here or at a URL such as s3://, or a database's URL.
        table: The database's table, as name or schema.name. It is made if need be.

    Examples:
        >>> write_lists(rec.recommend(), "lists.parquet")
    """
    frame = lists if isinstance(lists, pl.DataFrame) else from_pandas(lists)
    if table is not None and not is_database(destination):
        raise DataError(
            f"table= goes with a database's URL, such as sqlite:///shop.db, not with {redact(destination)}."
        )
    write_list_parts([frame], os.fspath(destination), table)


def write_list_parts(frames: Iterable[pl.DataFrame], path: Path | str, table: str | None = None) -> None:
    """Do as `write_parts`, unless there are no rows and the destination may hold earlier lists."""
    is_new_file = not is_database(path) and not scheme_of(path) and not os.path.exists(path)
    frames = frames if is_new_file else unless_empty(frames, f"so {redact(path)} is left as it was")
    write_parts(frames, path, table)


def unless_empty(frames: Iterable[pl.DataFrame], outcome: str) -> Iterator[pl.DataFrame]:
    """Return the frames from the first that has a row, or refuse if none has."""
    frames = iter(frames)
    first = next((frame for frame in frames if frame.height), None)
    if first is None:
        raise DataError(f"The lists have no rows, {outcome}. Check the filters and the other rules.")
    return chain([first], frames)


def write_table(frame: pl.DataFrame, path: Path | str) -> None:
    write_parts([frame], path)


def write_parts(frames: Iterable[pl.DataFrame], path: Path | str, table: str | None = None) -> None:
    """Write one frame or more, which have the same columns, as one table. Only one need be in memory at a time."""
    if is_database(path):
        from recpfn.io.databases import write_database

        write_database(frames, str(path), table)
        return
    file_format = check_destination(path)
    with naming_write_errors(redact(path)), tempfile.TemporaryDirectory(prefix="recpfn-") as folder:
        local = Path(folder, "lists") if scheme_of(path) else Path(path)
        with atomic_path(local) as temporary, temporary.open("wb") as file:
            if file_format == "parquet":
                _write_parquet(frames, file, Path(folder))
            else:
                write_text_parts(frames, file, file_format)
        if scheme_of(path):  # an object store shows a file only when it is whole
            with report_errors(str(path), "written"):
                system, remote = file_system(str(path))
                system.put_file(str(local), remote)


def write_text_parts(frames: Iterable[pl.DataFrame], file: BinaryIO, file_format: str = "csv") -> None:
    """Write CSV, TSV or JSON Lines. In the first two, text that a spreadsheet would run gets a leading apostrophe."""
    for n, frame in enumerate(frames):
        if file_format == "jsonl":
            frame.write_ndjson(file)
            continue
        texts = [name for name, dtype in frame.schema.items() if dtype == pl.String]
        quoted = [pl.col(name).str.replace(FORMULA_ID if name.endswith("_id") else FORMULA, "'${1}") for name in texts]
        frame.with_columns(quoted).write_csv(
            file, separator="\t" if file_format == "tsv" else ",", include_header=n == 0
        )


def _write_parquet(frames: Iterable[pl.DataFrame], file: BinaryIO, folder: Path) -> None:
    parts = []
    for n, frame in enumerate(frames):
        frame.write_parquet(folder / f"{n}.parquet")
        parts.append(folder / f"{n}.parquet")
    pl.scan_parquet(parts, glob=False).sink_parquet(file)
