"""Delta and Iceberg tables, which their own libraries read.

Their folders also hold files that are no longer part of them.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

import polars as pl

from recpfn.errors import DataError, needing_extra
from recpfn.io.names import listing
from recpfn.io.options import FileOptions
from recpfn.io.urls import reported, shown

ICEBERG_METADATA = "metadata/*.metadata.json"


def lake_format(system: Any, folder: str) -> str | None:
    """Return "Delta", "Iceberg" or "Hudi" if a folder of an fsspec file system is such a table."""
    folder = folder.rstrip("/")
    if system.isdir(f"{folder}/_delta_log"):
        return "Delta"
    if system.isdir(f"{folder}/metadata") and _metadata_files(system, folder):
        return "Iceberg"
    return "Hudi" if system.isdir(f"{folder}/.hoodie") else None


def refuse_files_of_lakes(system: Any, files: Iterable[str]) -> None:
    """Refuse to read a lake's files one by one, since they may hold deleted rows."""
    folders = {
        str(folder) for file in {PurePosixPath(file).parent for file in files} for folder in (file, *file.parents)
    }
    for folder in sorted(folders - {"/", "."}):
        with suppress(OSError):  # a folder above the data may be closed to us
            if kind := lake_format(system, folder):
                remedy = "Export it first." if kind == "Hudi" else "Give that folder itself, with no wildcard."
                raise DataError(f"{folder} is a {kind} table, whose files may hold deleted rows. {remedy}")


def read_lake(kind: str, system: Any, folder: str, address: str, options: FileOptions) -> Iterator[pl.DataFrame]:
    """Yield the rows of a table's current version."""
    if kind == "Hudi":
        raise DataError(f"{shown(address)} is a Hudi table, whose files may hold deleted rows. Export it first.")
    with reported(address, f"read as a {kind} table, which leaves out its deleted rows"):
        if kind == "Delta":
            with needing_extra("delta"):
                from deltalake import DeltaTable, QueryBuilder
            batches = QueryBuilder().register("log", DeltaTable(address)).execute("SELECT * FROM log")
        else:
            with needing_extra("iceberg"):
                from pyiceberg.table import StaticTable
            metadata = system.unstrip_protocol(_current_metadata(system, folder))
            batches = StaticTable.from_metadata(metadata).scan().to_arrow_batch_reader()
        yield pl.DataFrame(schema=pl.Schema(batches.schema))
        yield from map(pl.DataFrame, batches)


def _metadata_files(system: Any, folder: str) -> list[str]:
    return [name for name in system.ls(f"{folder}/metadata", detail=False) if name.endswith(".metadata.json")]


def _current_metadata(system: Any, folder: str) -> str:
    """Return the metadata file that the version hint names, or else the one with the highest version."""
    by_version: dict[int, list[str]] = {}
    for name in _metadata_files(system, folder):
        version = re.match(r"v?(\d+)", PurePosixPath(name).name)
        by_version.setdefault(int(version[1]) if version else 0, []).append(name)
    hint = f"{folder}/metadata/version-hint.text"
    hinted = system.cat_file(hint).decode().strip() if system.isfile(hint) else ""
    names = by_version.get(int(hinted) if hinted.isdecimal() else -1) or by_version[max(by_version)]
    if len(names) > 1:
        raise DataError(f"Only the catalog of {folder} knows whether {listing(names, ' or ')} is current. Export it.")
    return names[0]
