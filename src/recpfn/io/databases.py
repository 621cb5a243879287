"""A table or a query of any database that SQLAlchemy has a dialect for. It quotes every name."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import polars as pl

from recpfn.errors import DataError, needing_extra
from recpfn.io.names import listing
from recpfn.io.options import FileOptions
from recpfn.io.rows import BATCH, chosen_table, frames_of_cursor
from recpfn.io.time_units import DAY, is_date
from recpfn.io.urls import redact, report_errors

with needing_extra("sql"):
    import sqlalchemy as sa

CONNECT_SECONDS = 10
MARGIN = 2 * DAY  # seconds before `since` that are fetched too, whatever the column's time zone


def split_address(address: str, table: str | None) -> tuple[str, str | None]:
    """Return the URL for SQLAlchemy, and the table, which may follow the address after #."""
    found = re.fullmatch(r"(.*?)#([^@]*)", address)
    url = found[1] if found else address
    if url.partition("?")[0].count("@") > 1:
        raise DataError(f"{redact(url)} has more than one @. In a name or a password, write it as %40.")
    return re.sub(r"^postgres(ql)?://", "postgresql+psycopg://", url), (found and found[2]) or table


def read_database(address: str, options: FileOptions) -> Iterator[pl.DataFrame]:
    """Yield the rows as the server sends them.

    The transaction is never committed, and in PostgreSQL it may not write.
    """
    url, table = split_address(address, options.table)
    with _connect(url, address, "read") as connection:
        connection.execution_options(postgresql_readonly=True)
        if connection.dialect.driver == "psycopg":
            _read_endless_times_as_null(connection.connection.driver_connection)
        streaming = {"stream_results": True}
        query = options.query.strip().rstrip(";") if options.query and table == options.table else None
        if query and options.since is None:
            result = connection.exec_driver_sql(query, execution_options=streaming | {"no_parameters": True})
        else:
            source = _subquery(query) if query else _table(connection, table, address)
            statement = sa.select(sa.text("*")).select_from(source)
            if options.since is not None:
                statement = statement.where(_since(connection, source, *options.since))
            result = connection.execute(statement, execution_options=streaming)
        with result:
            yield from frames_of_cursor(result, list(result.keys()))


def _subquery(query: str) -> Any:
    return sa.text(query.replace(":", r"\:") + "\n").columns().subquery("given")


def _table(connection: Any, table: str | None, address: str) -> Any:
    schema, name = _schema_and_name(
        table or chosen_table(sa.inspect(connection).get_table_names(), None, redact(address))
    )
    return sa.table(name, schema=schema)


def _read_endless_times_as_null(connection: Any) -> None:
    """Have psycopg give None for `infinity`, which Python has no time for, and give intervals as their text."""
    from psycopg.adapt import Loader
    from psycopg.pq import Format
    from psycopg.types.string import TextLoader

    def make_lenient(usual_class: Any) -> type[Loader]:
        class Forgiving(Loader):
            def __init__(self, oid: int, context: Any = None) -> None:
                super().__init__(oid, context)
                self.usual = usual_class(oid, context)

            def load(self, data: Any) -> Any:
                return None if bytes(data).endswith(b"infinity") else self.usual.load(data)

        return Forgiving

    adapters = connection.adapters
    for name in ("date", "timestamp", "timestamptz"):
        adapters.register_loader(name, make_lenient(adapters.get_loader(adapters.types[name].oid, Format.TEXT)))
    adapters.register_loader("interval", TextLoader)


def check_database(address: str, table: str | None) -> None:
    """Refuse an address that cannot be written to. It is called before the work, so that a slip costs nothing."""
    url, table = split_address(address, table)
    if table is None:
        raise DataError(f"Name the table to write after the address, as {redact(address)}#recommendations.")
    with _connect(url, address, "written"):
        pass


def write_database(frames: Iterable[pl.DataFrame], address: str, table: str | None) -> None:
    """Replace the table's rows in one transaction. Its grants, indexes and views stay."""
    check_database(address, table)
    url, table = split_address(address, table)
    schema, name = _schema_and_name(str(table))
    with _connect(url, address, "written") as connection, connection.begin():
        if connection.dialect.name == "postgresql":  # two runs at once would each miss the other's rows
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(f"recpfn {name}"))))
        target = None
        for frame in frames:
            if target is None:
                target = sa.Table(name, sa.MetaData(), *columns_for(frame.schema), schema=schema)
                _create_or_empty(connection, target)
            for rows in frame.iter_slices(BATCH):
                connection.execute(target.insert(), rows.to_dicts())


def columns_for(schema: pl.Schema) -> list[Any]:
    """Return columns of types that the warehouses all accept.

    BigQuery has no DOUBLE, and SQL Server's TEXT can be neither compared nor hold every character.
    """
    number: Any = sa.Double().with_variant(sa.Float(), "bigquery")
    text = sa.Text().with_variant(sa.String(), "bigquery").with_variant(sa.Unicode(), "mssql")
    text = text.with_variant(sa.Unicode(2000), "oracle")
    return [
        sa.Column(name, sa.BigInteger() if kind.is_integer() else number if kind.is_float() else text)
        for name, kind in schema.items()
    ]


def _create_or_empty(connection: Any, target: Any) -> None:
    target.create(connection, checkfirst=True)
    present = [column["name"] for column in sa.inspect(connection).get_columns(target.name, target.schema)]
    needed = list(target.columns.keys())
    if not set(needed) <= set(present):
        raise DataError(
            f"The table {target.fullname} has the columns {listing(present)}, where these lists need "
            f"{listing(needed)}. It is left as it is. Name another, or drop it."
        )
    connection.execute(target.delete().where(sa.true()))  # BigQuery takes no DELETE without a WHERE


@contextmanager
def _connect(url: str, address: str, action: str) -> Iterator[Any]:
    with report_errors(address, action):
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
                f"{redact(address)} needs SQLAlchemy's dialect for {kind}, and its driver: {error}"
            ) from None
        with engine.connect() as connection:
            yield connection


def _schema_and_name(table: str) -> tuple[str | None, str]:
    schema, _, name = table.rpartition(".")
    return schema or None, name


def _since(connection: Any, source: Any, name: str, seconds: float) -> Any:
    """Return a condition that holds for every row from then on, and if possible for few others."""
    if name not in connection.execute(sa.select(sa.text("*")).select_from(source).where(sa.false())).keys():  # noqa: SIM118
        return sa.true()
    column: Any = sa.column(name)
    latest = connection.scalar(sa.select(sa.func.max(column)).select_from(source))
    start = seconds - MARGIN
    bound: Any
    if not is_date(seconds):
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
