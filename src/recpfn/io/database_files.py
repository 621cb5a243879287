"""SQLite and DuckDB files, which are opened to be read only."""

import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl

from recpfn.errors import DataError
from recpfn.io.options import FileOptions
from recpfn.io.packing import check_cells
from recpfn.io.records import OFFLINE
from recpfn.io.rows import chosen_table, frame_of

SQLITE_TABLES = r"SELECT name FROM sqlite_master WHERE type IN ('table', ?) AND name NOT LIKE 'sqlite\_%' ESCAPE '\'"


def read_sqlite(path: Path, name: str, options: FileOptions) -> pl.DataFrame:
    """A view is read only when it is named, here and below: it may never end."""
    try:
        with closing(sqlite3.connect(path.resolve().as_uri() + "?mode=ro", uri=True)) as database:
            tables = [own for [own] in database.execute(SQLITE_TABLES, ["view" if options.table else "table"])]
            cursor = database.execute(
                options.query or f"SELECT * FROM {_quoted(chosen_table(tables, options.table, name))}"
            )
            return frame_of(cursor, [column[0] for column in cursor.description or ()])
    except sqlite3.Error as error:
        raise DataError(f"{name} cannot be read: {error}") from error


def read_duckdb(path: Path, name: str, options: FileOptions) -> pl.DataFrame:
    import duckdb

    try:
        with duckdb.connect(path, read_only=True, config=OFFLINE | {"enable_external_access": False}) as database:
            if options.query:
                return pl.DataFrame(database.sql(options.query))
            listed = database.execute(
                """SELECT schema_name, table_name, estimated_size * column_count FROM duckdb_tables()
                UNION ALL SELECT schema_name, view_name, 0 FROM duckdb_views() WHERE NOT internal AND ?""",
                [options.table is not None],
            ).fetchall()
            tables = {f"{row[0]}.{row[1]}".removeprefix("main."): row for row in listed}
            schema, table, cells = tables[chosen_table(list(tables), options.table, name)]
            check_cells(name, cells, path.stat().st_size)
            return pl.DataFrame(database.sql(f"FROM {_quoted(schema)}.{_quoted(table)}"))
    except duckdb.Error as error:
        raise DataError(f"{name} cannot be read: {error}") from error


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
