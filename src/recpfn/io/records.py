"""JSON, as lines or as an array, read by DuckDB. Values stay text, since a column may mix 7 and "007"."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from recpfn.errors import DataError
from recpfn.io import limits
from recpfn.io.columnar import OFFLINE, frames_of
from recpfn.io.options import FileOptions

MOST_KEYS = 1000  # of a nested object. With more it is a map, and stays JSON text
# Without ignore_errors, DuckDB refuses the keys id and ID in one object. The second pass finds the real errors.
STRUCTURE = f"""records = 'auto', sample_size = -1, ignore_errors = true, maximum_depth = {limits.NESTING + 2},
    field_appearance_threshold = 0, map_inference_threshold = {MOST_KEYS}"""
FIRST_NON_OBJECT = """
    FROM (SELECT row_number() OVER (), json[:60] AS start FROM read_json_objects($path, format = 'auto'))
    WHERE start[1] != '{' LIMIT 1
"""


def read_json(text: Iterable[str], name: str, options: FileOptions) -> Iterator[pl.DataFrame]:
    """Yield the records. One pass finds the structure of all of them, and a second reads their values as written."""
    import duckdb

    with tempfile.TemporaryDirectory(prefix="recpfn-") as folder:
        path = Path(folder, "records.json")
        with path.open("w", encoding="utf-8") as file:
            file.writelines(text)
        size = path.stat().st_size
        if not size:
            yield pl.DataFrame()
            return
        reader = f"FROM read_json($path, format = 'auto', maximum_object_size = {min(size + 9, limits.RECORD_BYTES)},"
        settings = OFFLINE | {"temp_directory": folder}
        if options.part_bytes is not None:
            settings["threads"] = 1  # each has buffers of twice the largest record
        try:
            with duckdb.connect(config=settings) as database:
                database.execute("SET enable_progress_bar = false")
                described = database.execute(f"DESCRIBE {reader} {STRUCTURE})", {"path": str(path)}).fetchall()
                columns = {column: _with_text_values(database.sqltype(kind), name, 1) for column, kind, *_ in described}
                if columns == {"json": "VARCHAR"}:
                    _refuse_unless_empty(database, path, name)
                    yield pl.DataFrame()
                else:
                    yield from _records(database, reader, path, columns, options)
        except (duckdb.Error, pl.exceptions.ComputeError) as error:
            raise _explain_error(error, path, name) from None


def decode_json_cells(cells: pl.Series, source: str) -> pl.Series:
    """Return a column whose cells hold JSON as lists or objects."""
    lines = '{"value":' + cells.fill_null("null").str.replace_all(r"[\r\n]", " ") + "}\n"
    [frame] = read_json(lines, f"{source}: the list or object in the column {cells.name!r}", FileOptions())
    if frame.shape != (len(cells), 1):
        raise DataError(f"{source}: the column {cells.name!r} holds a list or an object that is not JSON.")
    return frame.to_series().alias(cells.name)


def _records(
    database: Any, reader: str, path: Path, columns: dict[str, str], options: FileOptions
) -> Iterator[pl.DataFrame]:
    """Yield the records whole, or in parts by way of a Parquet file."""
    query = f"{reader} records = true, columns = $columns)"
    parameters = {"path": str(path), "columns": columns}
    if options.part_bytes is None:
        yield pl.DataFrame(database.sql(query, params=parameters))
        return
    copy = path.with_suffix(".parquet")
    database.execute(f"COPY ({query}) TO $copy", parameters | {"copy": str(copy)})
    yield from frames_of(pl.scan_parquet(copy, glob=False), options)


def _with_text_values(kind: Any, name: str, depth: int) -> str:
    """Return a DuckDB type of the same structure, with text for each value."""
    if kind.id in ("struct", "list") and depth >= limits.NESTING:
        raise DataError(f"{name} is nested past the limit of {limits.NESTING} levels.")
    if kind.id == "list":
        return _with_text_values(kind.child, name, depth + 1) + "[]"
    children = {key.replace('"', '""'): child for key, child in kind.children if key} if kind.id == "struct" else {}
    fields = [f'"{key}" {_with_text_values(child, name, depth + 1)}' for key, child in children.items()]
    return f"STRUCT({', '.join(fields)})" if fields else "VARCHAR"


def _refuse_unless_empty(database: Any, path: Path, name: str) -> None:
    if row := database.execute(FIRST_NON_OBJECT, {"path": str(path)}).fetchone():
        line, start = row
        raise DataError(f"{name}, line {line}: {start!r} is not a JSON object. Give one a line, or an array of them.")


def _explain_error(error: Exception, path: Path, name: str) -> DataError:
    cause = str(error).replace(f' in file "{path}"', "").replace(str(path), name).split("\n")[0]
    if "recursion depth" in cause:
        return DataError(f"{name} is nested past the limit of {limits.NESTING} levels.")
    if "maximum_object_size" in cause:
        cause = f"a record is past the limit of {limits.RECORD_BYTES:,} bytes. Give one object a line."
    return DataError(f"{name} cannot be read as JSON: {cause.partition('Error: ')[2] or cause}")
