"""The two databases that a journal can live in. Each store is one connection, for one thread at a time."""

import contextlib
import sqlite3
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import sqlalchemy as sa
from filelock import FileLock, Timeout

from recpfn.errors import DataError, needing_extra
from recpfn.io.files import PRIVATE_FILE, set_access
from recpfn.io.urls import failure_message, scheme_of
from recpfn.persistence.storage import file_mode

NAME = "journal.sqlite"
CONNECTING = 3  # seconds that a connection may take
STATEMENT = 30  # and that a statement may take
REFRESHING = 0x7265_6370_666E_0001  # PostgreSQL's advisory locks
MIGRATING = 0x7265_6370_666E_0002
WAL_RESET_FIXED = (3, 51, 3)
# Without fullfsync, a commit on macOS stays in the drive's cache.
SQLITE_SETTINGS = ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON", "secure_delete = ON")


class StoreError(OSError):
    """The database is down or full."""


class Store(Protocol):
    """What differs between the databases."""

    n_outages: int  # after each, another server may have taken over
    can_fail_over: bool

    def transaction(self, writes: bool) -> contextlib.AbstractContextManager[sa.Connection]:
        """Run a transaction. One that writes is on disk when the block ends, and one that reads sees one moment."""

    def version(self, connection: sa.Connection) -> int:
        """Return the version of the tables, or 0 if there are none. Other callers wait until the transaction ends."""

    def set_version(self, connection: sa.Connection, version: int) -> None:
        """Record the version of tables that have just been created or migrated."""

    def hidden_journal(self, connection: sa.Connection) -> str | None:
        """Return the name of a journal that new tables would hide, if there is one."""

    def lead(self) -> bool:
        """Try to become the one process that refreshes the folder. Its death ends that."""

    def resign(self) -> None:
        """Let another process refresh the folder."""

    def scrub(self) -> None:
        """Take deleted rows out of the folder's files."""

    def close(self) -> None:
        """Close the connection."""


def open_store(folder: Path, url: str | None) -> Store:
    """Return the PostgreSQL store at a URL, or else the folder's own."""
    if url is None:
        return Sqlite(folder)
    if scheme_of(url) not in ("postgresql", "postgres"):
        raise DataError("--store takes a PostgreSQL URL, as postgresql://user@host/database.")
    return Postgres(url)


class Sqlite:
    """A file in the served folder."""

    n_outages = 0
    can_fail_over = False

    def __init__(self, folder: Path) -> None:
        self._refreshing = FileLock(folder / ".refreshing", thread_local=False)
        self._writing = FileLock(folder / ".opening", thread_local=False)
        try:
            _close_to_others(folder)
            self._db = sqlite3.connect(folder / NAME, STATEMENT, isolation_level=None, check_same_thread=False)
            with self._writing:  # a change of mode does not wait for other connections
                for setting in SQLITE_SETTINGS:
                    self._db.execute(f"PRAGMA {setting}").fetchall()
        except sqlite3.DatabaseError as error:
            raise DataError(f"{folder / NAME} cannot be opened: {error}") from error
        self._connection = sa.create_engine("sqlite://", creator=lambda: self._db, poolclass=sa.NullPool).connect()

    @contextlib.contextmanager
    def transaction(self, writes: bool) -> Iterator[sa.Connection]:
        try:
            with self._alone() if writes else contextlib.nullcontext(), self._connection.begin():
                self._db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield self._connection
        except (sa.exc.DBAPIError, sqlite3.DatabaseError, Timeout) as error:
            self._db.rollback()
            raise StoreError(f"The journal failed: {getattr(error, 'orig', error)}") from None

    def version(self, connection: sa.Connection) -> int:
        return connection.exec_driver_sql("PRAGMA user_version").scalar_one()

    def set_version(self, connection: sa.Connection, version: int) -> None:
        connection.exec_driver_sql(f"PRAGMA user_version = {version:d}")

    def hidden_journal(self, connection: sa.Connection) -> None:
        return None

    def lead(self) -> bool:
        with contextlib.suppress(Timeout):
            return bool(self._refreshing.acquire(blocking=False))
        return False

    def resign(self) -> None:
        self._refreshing.release()

    def scrub(self) -> None:
        try:
            with self._alone():
                [(is_busy, *_)] = self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        except (sqlite3.DatabaseError, Timeout) as error:
            raise StoreError(f"The journal failed: {error}") from error
        if is_busy:
            raise StoreError("The journal is held open by another program.")

    def close(self) -> None:
        self._connection.close()

    def _alone(self) -> contextlib.AbstractContextManager:
        """Keep other connections from writing or checkpointing.

        Older releases of SQLite can lose a commit if one connection writes while another checkpoints. That is the
        WAL-reset bug of SQLite's documentation, and workers and refreshes are such connections.
        """
        if sqlite3.sqlite_version_info >= WAL_RESET_FIXED:
            return contextlib.nullcontext()
        return self._writing.acquire(STATEMENT, poll_interval=0.001)


def _close_to_others(folder: Path) -> None:
    """Make the journal's file if need be. It is no more open than the saved files, and never open to every account."""
    allowed = file_mode(folder) & ~stat.S_IRWXO
    with contextlib.suppress(FileExistsError):
        (folder / NAME).touch(PRIVATE_FILE, exist_ok=False)
        set_access(folder / NAME, allowed)
    for path in folder.glob(f"{NAME}*"):  # with SQLite's own files, which take the journal's mode when they are made
        with contextlib.suppress(FileNotFoundError):
            set_access(path, stat.S_IMODE(path.stat().st_mode) & allowed)


class Postgres:
    """Tables in the first schema of the search path.

    It connects again after a failure, but not more than once a second, so that waiting calls fail at once.
    """

    can_fail_over = True
    VERSION_TABLE = sa.Table("recpfn_version", sa.MetaData(), sa.Column("version", sa.Integer))

    def __init__(self, url: str) -> None:
        with needing_extra("sql"):
            import psycopg

        self._psycopg = psycopg
        self._url = url
        self._engine = sa.create_engine("postgresql+psycopg://", creator=self._connect, poolclass=sa.NullPool)
        self._connection: sa.Connection | None = None
        self._failed_at = 0.0
        self.n_outages = 0

    @contextlib.contextmanager
    def transaction(self, writes: bool) -> Iterator[sa.Connection]:
        if self._connection is None and time.monotonic() < self._failed_at + 1:
            raise StoreError("PostgreSQL cannot be reached.")
        try:
            connection = self._connection = self._connection or self._in_own_schema()
            with connection.execution_options(
                isolation_level="READ COMMITTED" if writes else "REPEATABLE READ"
            ).begin():
                yield connection
        except (sa.exc.SQLAlchemyError, self._psycopg.Error) as error:
            self.close()
            self._failed_at = time.monotonic()
            self.n_outages += 1
            raise StoreError(failure_message(self._url, "used", error)) from None

    def version(self, connection: sa.Connection) -> int:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATING)))
        if not sa.inspect(connection).has_table(self.VERSION_TABLE.name, self._schema):
            return 0
        return connection.execute(self.VERSION_TABLE.select()).scalar_one()

    def set_version(self, connection: sa.Connection, version: int) -> None:
        self.VERSION_TABLE.create(connection, checkfirst=True)
        connection.execute(self.VERSION_TABLE.delete())
        connection.execute(self.VERSION_TABLE.insert().values(version=version))

    def hidden_journal(self, connection: sa.Connection) -> str | None:
        if connection.scalar(sa.text("SELECT to_regclass('recpfn_state')")) is None:
            return None
        return connection.scalar(sa.text("SELECT name FROM recpfn_state"))

    def lead(self) -> bool:
        lock = sa.text("SELECT pg_try_advisory_lock(:key # hashtext(current_schema()))")
        with self.transaction(writes=False) as connection:
            return connection.execute(lock, {"key": REFRESHING}).scalar_one()

    def resign(self) -> None:
        with contextlib.suppress(StoreError), self.transaction(writes=False) as connection:
            connection.execute(sa.select(sa.func.pg_advisory_unlock_all()))

    def scrub(self) -> None:
        """Do nothing, since it has no files in the folder."""

    def close(self) -> None:
        if self._connection is not None:
            self._connection.invalidate()
        self._connection = None

    def _connect(self) -> Any:
        """Connect with libpq's own reading of the URL. Without an encoding, SQL_ASCII's text would come as bytes."""
        db = self._psycopg.connect(
            self._url,
            client_encoding="utf8",
            connect_timeout=CONNECTING,
            tcp_user_timeout=1000 * CONNECTING,
            keepalives_idle=CONNECTING,
        )
        for name in ("statement_timeout", "idle_in_transaction_session_timeout", "tcp_keepalives_idle"):
            db.execute("SELECT set_config(%s, %s, false)", [name, f"{STATEMENT}s"])
        db.execute("SET synchronous_commit = on")
        db.commit()
        return db

    def _in_own_schema(self) -> sa.Connection:
        """Connect, and name the schema in every statement, so that another shop's tables are never found instead."""
        connection = self._engine.connect()
        with connection.begin():
            self._schema = connection.scalar(sa.select(sa.func.current_schema()))
        return connection.execution_options(schema_translate_map={None: self._schema})
