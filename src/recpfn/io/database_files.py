"""SQLite and DuckDB files, which are opened for reading only.

A view is read only if it is named, since it may never end.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import polars as pl

from recpfn.errors import DataError
from recpfn.io.columnar import OFFLINE
from recpfn.io.options import FileOptions
from recpfn.io.packing import check_cells
from recpfn.io.rows import chosen_table, frames_of_cursor

SQLITE_TABLES = r"SELECT name FROM sqlite_master WHERE type IN ('table', ?) AND name NOT LIKE 'sqlite\_%' ESCAPE '\'"
DUCKDB_TABLES = """
    SELECT schema_name, table_name, estimated_size * column_count FROM duckdb_tables()
    UNION ALL SELECT schema_name, view_name, 0 FROM duckdb_views() WHERE NOT internal AND ?
"""


def read_sqlite(path: Path, name: str, options: FileOptions) -> Iterator[pl.DataFrame]:
    try:
        with closing(sqlite3.connect(path.resolve().as_uri() + "?mode=ro", uri=True)) as database:
            query = options.query
            if not query:
                tables = [table for [table] in database.execute(SQLITE_TABLES, ["view" if options.table else "table"])]
                query = f"SELECT * FROM {_quote(chosen_table(tables, options.table, name))}"
            cursor = database.execute(query)
            yield from frames_of_cursor(cursor, [column[0] for column in cursor.description or ()])
    except sqlite3.Error as error:
        raise DataError(f"{name} cannot be read: {error}") from error


def read_duckdb(path: Path, name: str, options: FileOptions) -> Iterator[pl.DataFrame]:
    import duckdb

    try:
        with duckdb.connect(path, read_only=True, config=OFFLINE | {"enable_external_access": False}) as database:
            relation = database.sql(options.query or _query_for_table(database, path, name, options.table))
            if options.part_bytes is None:
                yield pl.DataFrame(relation)
            else:  # it may write no file, so the parts come through its cursor
                yield from frames_of_cursor(relation, relation.columns)
    except duckdb.Error as error:
        raise DataError(f"{name} cannot be read: {error}") from error


def _query_for_table(database: Any, path: Path, name: str, given: str | None) -> str:
    listed = database.execute(DUCKDB_TABLES, [given is not None]).fetchall()
    tables = {f"{schema}.{table}".removeprefix("main."): (schema, table, n_cells) for schema, table, n_cells in listed}
    schema, table, n_cells = tables[chosen_table(list(tables), given, name)]
    check_cells(name, n_cells, path.stat().st_size)
    return f"FROM {_quote(schema)}.{_quote(table)}"


def _quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
