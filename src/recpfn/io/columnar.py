"""Parquet and Arrow files. Their size is known before they are read."""

import glob
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from recpfn.errors import DataError
from recpfn.io import limits
from recpfn.io.frames import INDEX
from recpfn.io.options import FileOptions
from recpfn.io.packing import check_cells, check_unpacked

OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}  # for DuckDB
SIZE = "SELECT coalesce(sum(num_values), 0), coalesce(sum(total_uncompressed_size), 0) FROM parquet_metadata(?)"


def read_parquet(path: Path, name: str, options: FileOptions) -> Iterator[pl.DataFrame]:
    """Yield a Parquet file's rows. The columns that were a pandas index are marked."""
    import duckdb

    with path.open("rb") as file:
        metadata = pl.read_parquet_metadata(file)
    try:
        with duckdb.connect(config=OFFLINE) as database:
            [(n_cells, unpacked_size)] = database.execute(SIZE, [glob.escape(str(path.resolve()))]).fetchall()
    except duckdb.Error as error:
        raise DataError(f"{name} cannot be read: {error}") from error
    check_cells(name, n_cells, path.stat().st_size)
    if unpacked_size > limits.WORKBOOK_BYTES:
        check_unpacked(name, unpacked_size, path.stat().st_size, unpacked_size)
    index = json.loads(metadata.get("pandas", "{}")).get("index_columns", ())
    for frame in frames_of(pl.scan_parquet(path, glob=False), options):
        yield frame.rename({column: INDEX + column for column in frame.columns if column in index})


def read_arrow(path: Path, name: str, options: FileOptions, is_stream: bool) -> Iterator[pl.DataFrame]:
    with path.open("rb") as file:
        if is_stream:
            yield pl.read_ipc_stream(file)
            return
        table = pl.scan_ipc(file)
        check_cells(name, table.select(pl.len()).collect().item() * len(table.collect_schema()), path.stat().st_size)
        yield from frames_of(table, options)


def frames_of(table: pl.LazyFrame, options: FileOptions) -> Iterator[pl.DataFrame]:
    """Yield a table whole, or in parts of the size that the options ask for."""
    size = options.rows_per_part(len(table.collect_schema()))
    if size is None:
        yield table.collect()
        return
    for start in range(0, max(table.select(pl.len()).collect().item(), 1), size):
        yield table.slice(start, size).collect()


def mapped_frame(path: Path) -> pl.DataFrame:
    """Map an uncompressed Arrow file that recpfn wrote into memory. Its pages are read as they are used."""
    with path.open("rb") as file:
        return pl.read_ipc(file, memory_map=True)
