"""Delta and Iceberg tables, which their own libraries read.

Their folders also hold files that are no longer part of them.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl

from recpfn.errors import DataError, needing_extra
from recpfn.io.names import listing
from recpfn.io.urls import redact, report_errors

PHYSICAL_NAME = "delta.columnMapping.physicalName"


def lake_format(system: Any, folder: str) -> str | None:
    """Return "Delta", "Iceberg" or "Hudi" if a folder of an fsspec file system is such a table."""
    folder = folder.rstrip("/")
    if system.isdir(f"{folder}/_delta_log"):
        return "Delta"
    if system.isdir(f"{folder}/metadata") and _metadata_files(system, folder):
        return "Iceberg"
    return "Hudi" if system.isdir(f"{folder}/.hoodie") else None


def folders_above(files: Iterable[str]) -> list[str]:
    """Return every folder that holds one of the files, at any depth."""
    parents = {PurePosixPath(file).parent for file in files}
    return sorted({str(folder) for parent in parents for folder in (parent, *parent.parents)} - {"/", "."})


def refuse_files_of_lakes(system: Any, files: Iterable[str]) -> None:
    """Refuse to read a lake's files one by one, since they may hold deleted rows."""
    for folder in folders_above(files):
        with suppress(OSError):  # a folder above the data may be closed to us
            if kind := lake_format(system, folder):
                remedy = "Export it first." if kind == "Hudi" else "Give that folder itself, with no wildcard."
                raise DataError(f"{folder} is a {kind} table, whose files may hold deleted rows. {remedy}")


def read_lake(kind: str, system: Any, folder: str, address: str) -> Iterator[pl.DataFrame]:
    """Yield the rows of a table's current version, in the order in which they were appended."""
    if kind == "Hudi":
        raise DataError(f"{redact(address)} is a Hudi table, whose files may hold deleted rows. Export it first.")
    with report_errors(address, f"read as a {kind} table, which leaves out its deleted rows"):
        yield from _read_delta(system, address) if kind == "Delta" else _read_iceberg(system, folder)


def _read_delta(system: Any, address: str) -> Iterator[pl.DataFrame]:
    """Read the table's files one by one, oldest first, since the library's own scan gives rows in no fixed order."""
    with needing_extra("delta"):
        from deltalake import DeltaTable, QueryBuilder
        from pyarrow.parquet import ParquetFile
    table = DeltaTable(address)
    scan = QueryBuilder().register("log", table)
    empty = pl.DataFrame(schema=pl.Schema(scan.execute("SELECT * FROM log LIMIT 0").schema))
    yield empty
    stored_names = {field.name: field.metadata.get(PHYSICAL_NAME, field.name) for field in table.schema().fields}
    if any(stored_names[column.name] != column.name and column.dtype.is_nested() for column in empty):
        yield from map(pl.DataFrame, scan.execute("SELECT * FROM log"))  # only the scan renames the inner fields
        return

    has_vectors = "deletionVectors" in (table.protocol().reader_features or ())
    vectors = pl.DataFrame(table.deletion_vectors().read_all()).iter_rows() if has_vectors else ()
    deleted = {_file_name(uri): np.flatnonzero(np.logical_not(is_kept)) for uri, is_kept in vectors}
    uris = {_file_name(uri): uri for uri in table.file_uris()}
    files = pl.DataFrame(table.get_add_actions(flatten=True)).reverse() if uris else None  # the newest are listed first
    for file in () if files is None else files.sort("modification_time", maintain_order=True).iter_rows(named=True):
        name = _file_name(file["path"])
        with system.open(uris[name]) as content:
            n_rows = 0
            for batch in ParquetFile(content).iter_batches():
                is_kept = ~np.isin(np.arange(n_rows, n_rows + len(batch)), deleted.get(name, ()))
                n_rows += len(batch)
                rows = pl.DataFrame(batch).filter(is_kept)
                yield rows.with_columns(
                    (pl.col(stored) if stored in rows else pl.lit(file.get(f"partition.{column}"))).alias(column)
                    for column, stored in stored_names.items()
                )[empty.columns]


def _file_name(uri: str) -> str:
    return unquote(unquote(PurePosixPath(uri).name))


def _read_iceberg(system: Any, folder: str) -> Iterator[pl.DataFrame]:
    with needing_extra("iceberg"):
        from pyiceberg.io.pyarrow import ArrowScan
        from pyiceberg.table import StaticTable
    table = StaticTable.from_metadata(system.unstrip_protocol(_current_metadata(system, folder)))
    yield pl.DataFrame(table.schema().as_arrow().empty_table())
    snapshot = table.current_snapshot()
    written = {snapshot.snapshot_id: snapshot.timestamp_ms for snapshot in table.snapshots()}
    ages = {  # tables of format 1 have no sequence numbers
        entry.data_file.file_path: (entry.sequence_number or 0, written.get(entry.snapshot_id or 0, 0))
        for manifest in (snapshot.manifests(table.io) if snapshot else ())
        for entry in manifest.fetch_manifest_entry(table.io)
    }
    scan = table.scan()
    reader = ArrowScan(table.metadata, table.io, scan.projection(), scan.row_filter)
    for task in sorted(scan.plan_files(), key=lambda task: ages[task.file.file_path]):
        yield from map(pl.DataFrame, reader.to_record_batches([task]))


def _metadata_files(system: Any, folder: str) -> list[str]:
    return [name for name in system.ls(f"{folder}/metadata", detail=False) if name.endswith(".metadata.json")]


def _current_metadata(system: Any, folder: str) -> str:
    """Return the metadata file with the highest version. The version hint may lag behind, so it is not used.

    A table that was dropped leaves its files, and the next one in the folder numbers its own from the start.
    """
    by_version: dict[int, list[str]] = {}
    for name in _metadata_files(system, folder):
        version = re.match(r"v?(\d+)", PurePosixPath(name).name)
        by_version.setdefault(int(version[1]) if version else 0, []).append(name)
    latest = by_version[max(by_version)]
    # Each table of the folder has a lowest version. So two of them meet at a version, or leave a gap between them.
    starts = [name for number, names in by_version.items() for name in names if number - 1 not in by_version]
    rivals = [name for names in by_version.values() if len(names) > 1 for name in names]
    tables = {_table_uuid(system, name): name for name in {*starts, *rivals, *latest}}
    if len(tables) > 1:
        raise DataError(
            f"{folder} holds the files of several Iceberg tables, of which some were dropped. "
            "Only its catalog knows which is current. Export it."
        )
    if len(latest) > 1:
        raise DataError(f"Only the catalog of {folder} knows whether {listing(latest, ' or ')} is current. Export it.")
    return latest[0]


def _table_uuid(system: Any, name: str) -> str | None:
    with system.open(name, compression="gzip" if name.endswith(".gz.metadata.json") else None) as file:
        return json.load(file).get("table-uuid")
