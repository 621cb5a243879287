"""A table or a query of any database that SQLAlchemy has a dialect for. It quotes every name."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import polars as pl

from recpfn.errors import DataError, needing_extra
from recpfn.io.names import listing
from recpfn.io.options import FileOptions
from recpfn.io.rows import BATCH, chosen_table, frame_of
from recpfn.io.urls import reported, shown

with needing_extra("sql"):
    import sqlalchemy as sa

CONNECT_SECONDS = 10
MARGIN = 2 * 86_400  # seconds before `since` that are fetched too, whatever the column's time zone


def split_address(address: str, table: str | None) -> tuple[str, str | None]:
    """A table may follow the address, after #."""
    url, own = found.groups() if (found := re.fullmatch(r"(.*?)#([^@]*)", address)) else (address, None)
    if url.partition("?")[0].count("@") > 1:
        raise DataError(f"{shown(url)} has more than one @. In a name or a password, write it as %40.")
    return re.sub(r"^postgres(ql)?://", "postgresql+psycopg://", url), own or table


def read_database(address: str, options: FileOptions) -> pl.DataFrame:
    """The transaction is never committed, and in PostgreSQL it may not write."""
    url, table = split_address(address, options.table)
    with _connected(url, address, "read") as connection:
        connection.execution_options(postgresql_readonly=True)
        source: Any
        if options.query and table == options.table:
            query = options.query.strip().rstrip(";")
            if options.since is None:
                result = connection.exec_driver_sql(query, execution_options={"no_parameters": True})
                return frame_of(result, list(result.keys()))
            source = sa.text(query.replace(":", r"\:") + "\n").columns().subquery("given")
        else:
            if table is None:
                table = chosen_table(sa.inspect(connection).get_table_names(), None, shown(address))
            schema, name = _schema_and_name(table)
            source = sa.table(name, schema=schema)
        statement = sa.select(sa.text("*")).select_from(source)
        if options.since is not None:
            statement = statement.where(_since(connection, source, *options.since))
        result = connection.execute(statement, execution_options={"stream_results": True})
        return frame_of(result, list(result.keys()))


def check_database(address: str, table: str | None) -> None:
    """Before the work, so that a slip costs nothing."""
    url, table = split_address(address, table)
    if table is None:
        raise DataError(f"Name the table to write after the address, as {shown(address)}#recommendations.")
    with _connected(url, address, "written"):
        pass


def write_database(frame: pl.DataFrame, address: str, table: str | None) -> None:
    """Replaces the table's rows in one transaction. Its grants, indexes and views stay."""
    check_database(address, table)
    url, table = split_address(address, table)
    schema, name = _schema_and_name(str(table))
    columns = [
        sa.Column(own, sa.BigInteger if kind.is_integer() else sa.Double if kind.is_float() else sa.Text)
        for own, kind in frame.schema.items()
    ]
    target = sa.Table(name, sa.MetaData(), *columns, schema=schema)
    with _connected(url, address, "written") as connection, connection.begin():
        if connection.dialect.name == "postgresql":  # two runs at once would each miss the other's rows
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(f"recpfn {name}"))))
        target.create(connection, checkfirst=True)
        present = [column["name"] for column in sa.inspect(connection).get_columns(name, schema)]
        if not set(frame.columns) <= set(present):
            raise DataError(
                f"The table {table} has the columns {listing(present)}, where these lists need "
                f"{listing(frame.columns)}. It is left as it is. Name another, or drop it."
            )
        connection.execute(target.delete())
        for rows in frame.iter_slices(BATCH):
            connection.execute(target.insert(), rows.to_dicts())


@contextmanager
def _connected(url: str, address: str, action: str) -> Iterator[Any]:
    with reported(address, action):
        parsed = sa.make_url(url)
        kind = parsed.get_backend_name()
        if kind == "sqlite" and action == "read" and not Path(parsed.database or "").is_file():
            raise DataError(f"There is no file {parsed.database}.")
        if kind == "postgresql" and "connect_timeout" not in parsed.query:
            parsed = parsed.update_query_dict({"connect_timeout": str(CONNECT_SECONDS)})
        try:
            engine = sa.create_engine(parsed, poolclass=sa.NullPool)
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            raise DataError(
                f"{shown(address)} needs SQLAlchemy's dialect for {kind}, and its driver: {error}"
            ) from None
        with engine.connect() as connection:
            yield connection


def _schema_and_name(table: str) -> tuple[str | None, str]:
    schema, _, name = table.rpartition(".")
    return schema or None, name


def _since(connection: Any, source: Any, name: str, seconds: float) -> Any:
    """A condition that holds for every row from then on, and if the column's spelling allows it for few others."""
    if name not in connection.execute(sa.select(sa.text("*")).select_from(source).where(sa.false())).keys():  # noqa: SIM118
        return sa.true()
    column: Any = sa.column(name)
    latest, start = connection.scalar(sa.select(sa.func.max(column)).select_from(source)), seconds - MARGIN
    bound: Any
    if not 1e8 < seconds < 1e10:
        return sa.true()
    if isinstance(latest, date):
        bound = datetime.fromtimestamp(start, UTC).date()
    elif isinstance(latest, str) and re.match(r"\d{4}-\d\d-\d\d", latest):
        bound = datetime.fromtimestamp(start, UTC).date().isoformat()
    elif isinstance(latest, int | float | Decimal):
        units = [unit for unit in (1, 10**3, 10**6, 10**9) if 1 <= float(latest) / unit / start < 2]
        if not units:
            return sa.true()
        bound = int(start) * units[0]
    else:
        return sa.true()
    return (column >= bound) | column.is_(None)
