"""Writing results: as CSV, TSV, Parquet or JSON Lines, atomically, with the users' text kept as text."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from recpfn.errors import DataError
from recpfn.io.files import atomic_path

FORMATS = {".csv": "csv", ".tsv": "tsv", ".parquet": "parquet", ".jsonl": "jsonl", ".ndjson": "jsonl"}
FORMULA = r"^(\s*[=+\-@]|[\t\r])"
# Ids must join with the user's tables, so one is changed only if a spreadsheet would run it. -5 and @ann stay.
FORMULA_ID = r"^(\s*=|\s*[+\-@].*[(|!])"


def check_destination(path: Path, inputs: Sequence[str | None] = ()) -> str:
    """The format that the name asks for. Called before the work, so that a slip costs nothing."""
    if path.suffix.lower() not in FORMATS:
        raise DataError(f"{path} must end in one of {', '.join(FORMATS)}.")
    check_place(path, inputs)
    return FORMATS[path.suffix.lower()]


def check_place(path: Path, inputs: Sequence[str | None]) -> None:
    if not path.parent.is_dir() or path.is_dir():
        raise DataError(f"{path} cannot be written: it must be a file in a folder that exists.")
    if path.exists() and any(name and Path(name).exists() and path.samefile(name) for name in inputs):
        raise DataError(f"{path} is one of the inputs, and would be overwritten. Name another file.")


def with_titles(lists: pl.DataFrame, titles: Mapping[Any, str]) -> pl.DataFrame:
    return lists.with_columns(title=pl.Series([titles.get(item) for item in lists["item_id"]], dtype=pl.String))


def write_table(frame: pl.DataFrame, path: Path) -> None:
    kind = check_destination(path)
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        write_stream(frame, file, kind)


def write_stream(frame: pl.DataFrame, file: BinaryIO, kind: str = "csv") -> None:
    if kind == "parquet":
        frame.write_parquet(file)
    elif kind == "jsonl":
        frame.write_ndjson(file)
    else:
        texts = [name for name, dtype in frame.schema.items() if dtype == pl.String]
        quoted = [pl.col(name).str.replace(FORMULA_ID if name.endswith("_id") else FORMULA, "'${1}") for name in texts]
        frame.with_columns(quoted).write_csv(file, separator="\t" if kind == "tsv" else ",")
