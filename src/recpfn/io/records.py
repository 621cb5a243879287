"""JSON, as lines or as an array, read by DuckDB. Values stay text: a column may mix 7 and "007"."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from recpfn.errors import DataError
from recpfn.io import limits

OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
MOST_KEYS = 1000  # of a nested object. With more it is a map, and stays JSON text
# Without ignore_errors it refuses the keys id and ID in one object. The second pass finds the real errors.
STRUCTURE = f"""records = 'auto', sample_size = -1, ignore_errors = true, maximum_depth = {limits.NESTING + 2},
    field_appearance_threshold = 0, map_inference_threshold = {MOST_KEYS}"""


def read_json(text: Iterable[str], name: str) -> pl.DataFrame:
    """One pass finds the structure of all records, and a second reads their values as they were written."""
    import duckdb

    with tempfile.TemporaryDirectory(prefix="recpfn-") as folder:
        with (path := Path(folder, "records.json")).open("w", encoding="utf-8") as file:
            file.writelines(text)
        if not (size := path.stat().st_size):
            return pl.DataFrame()
        source = f"FROM read_json($path, format = 'auto', maximum_object_size = {min(size + 9, limits.RECORD_BYTES)},"
        try:
            with duckdb.connect(config=OFFLINE | {"temp_directory": folder}) as database:
                database.execute("SET enable_progress_bar = false")
                found = database.execute(f"DESCRIBE {source} {STRUCTURE})", {"path": str(path)}).fetchall()
                columns = {column: _as_text(database.sqltype(kind), name, 1) for column, kind, *_ in found}
                if columns == {"json": "VARCHAR"}:
                    return _refuse_unless_empty(database, path, name)
                asked = {"path": str(path), "columns": columns}
                return pl.DataFrame(database.sql(f"{source} records = true, columns = $columns)", params=asked))
        except (duckdb.Error, pl.exceptions.ComputeError) as error:
            cause = str(error).replace(f' in file "{path}"', "").replace(str(path), name).split("\n")[0]
            if "recursion depth" in cause:
                raise DataError(f"{name} is nested past the limit of {limits.NESTING} levels.") from None
            if "maximum_object_size" in cause:
                cause = f"a record is past the limit of {limits.RECORD_BYTES:,} bytes. Give one object a line."
            raise DataError(f"{name} cannot be read as JSON: {cause.partition('Error: ')[2] or cause}") from None


def decoded(cells: pl.Series, source: str) -> pl.Series:
    """A column whose cells hold JSON."""
    lines = '{"value":' + cells.fill_null("null").str.replace_all(r"[\r\n]", " ") + "}\n"
    frame = read_json(lines, f"{source}: the list or object in the column {cells.name!r}")
    if frame.shape != (len(cells), 1):
        raise DataError(f"{source}: the column {cells.name!r} holds a list or an object that is not JSON.")
    return frame.to_series().alias(cells.name)


def _as_text(kind: Any, name: str, depth: int) -> str:
    """The same structure, with text for each value."""
    if kind.id in ("struct", "list") and depth >= limits.NESTING:
        raise DataError(f"{name} is nested past the limit of {limits.NESTING} levels.")
    if kind.id == "list":
        return _as_text(kind.child, name, depth + 1) + "[]"
    if kind.id != "struct" or not (fields := [(key, own) for key, own in kind.children if key]):
        return "VARCHAR"
    quoted = ('"' + key.replace('"', '""') + '" ' + _as_text(own, name, depth + 1) for key, own in fields)
    return f"STRUCT({', '.join(quoted)})"


def _refuse_unless_empty(database: Any, path: Path, name: str) -> pl.DataFrame:
    odd = database.execute(
        """FROM (SELECT row_number() OVER (), json[:60] AS start FROM read_json_objects($path, format = 'auto'))
        WHERE start[1] != '{' LIMIT 1""",
        {"path": str(path)},
    ).fetchone()
    if odd is None:
        return pl.DataFrame()
    raise DataError(f"{name}, line {odd[0]}: {odd[1]!r} is not a JSON object. Give one a line, or an array of them.")
