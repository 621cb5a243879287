"""Parquet and Arrow files. Their size is known before they are read."""

import glob
import json
from pathlib import Path

import polars as pl

from recpfn.errors import DataError
from recpfn.io import limits
from recpfn.io.frames import INDEX
from recpfn.io.packing import check_cells, check_unpacked
from recpfn.io.records import OFFLINE

SIZE = "SELECT coalesce(sum(num_values), 0), coalesce(sum(total_uncompressed_size), 0) FROM parquet_metadata(?)"


def read_parquet(path: Path, name: str) -> pl.DataFrame:
    import duckdb

    with path.open("rb") as file:
        about, size = pl.read_parquet_metadata(file), path.stat().st_size
    try:
        with duckdb.connect(config=OFFLINE) as database:
            [(cells, unpacked)] = database.execute(SIZE, [glob.escape(str(path.resolve()))]).fetchall()
    except duckdb.Error as error:
        raise DataError(f"{name} cannot be read: {error}") from error
    check_cells(name, cells, size)
    if unpacked > limits.WORKBOOK_BYTES:
        check_unpacked(name, unpacked, size, unpacked)
    frame = pl.read_parquet(path, glob=False)
    index = json.loads(about.get("pandas", "{}")).get("index_columns", ())
    return frame.rename({own: INDEX + own for own in index if isinstance(own, str) and own in frame.columns})


def read_arrow(path: Path, name: str, is_stream: bool) -> pl.DataFrame:
    with path.open("rb") as file:
        if is_stream:
            return pl.read_ipc_stream(file)
        lazy = pl.scan_ipc(file)
        check_cells(name, lazy.select(pl.len()).collect().item() * len(lazy.collect_schema()), path.stat().st_size)
        return lazy.collect()
