"""The two databases that a journal can live in. Each is for one thread at a time, and takes SQL with ? for values."""

import contextlib
import sqlite3
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from filelock import FileLock, Timeout

from recpfn.errors import DataError, needing_extra
from recpfn.io.urls import reported, scheme_of

NAME = "journal.sqlite"
PATIENCE = 3  # seconds for a connection, and ten times that for a statement
REFRESHING, MIGRATING = 0x7265_6370_666E_0001, 0x7265_6370_666E_0002  # advisory locks


class StoreError(OSError):
    """The database is down or full."""


class Cursor:
    def __init__(self, cursor: Any, placeholder: str) -> None:
        self._cursor, self._placeholder = cursor, placeholder

    def run(self, sql: str, *values: object) -> list[tuple]:
        self._cursor.execute(sql.replace("?", self._placeholder), values)
        return self._cursor.fetchall() if self._cursor.description else []

    def run_each(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            self._cursor.executemany(sql.replace("?", self._placeholder), rows)


class Store(Protocol):
    blob: str  # the type's name

    def transaction(self, writes: bool) -> contextlib.AbstractContextManager[Cursor]:
        """One that writes is on disk when the block ends. One that reads sees a single moment."""

    def version(self, cursor: Cursor) -> int:
        """Of the tables, or 0 with none. Others wait until the transaction ends."""

    def set_version(self, cursor: Cursor, version: int) -> None: ...

    def lead(self) -> bool:
        """Try to become the one process that refreshes the folder. Its death ends that."""

    def resign(self) -> None: ...

    def scrub(self) -> None:
        """Take deleted rows out of the folder's files."""

    def close(self) -> None: ...


def open_store(folder: Path, url: str | None) -> Store:
    if url is not None and scheme_of(url) not in ("postgresql", "postgres"):
        raise DataError("--store takes a PostgreSQL URL, as postgresql://user@host/database.")
    return Sqlite(folder) if url is None else Postgres(url)


class Sqlite:
    """It uses neither RETURNING nor upserts, so SQLite 3.8.2 will do, and Python needs a later one."""

    blob = "BLOB"

    def __init__(self, folder: Path) -> None:
        self._lock = FileLock(folder / ".refreshing", thread_local=False)
        try:
            self._db = sqlite3.connect(folder / NAME, 10 * PATIENCE, isolation_level=None, check_same_thread=False)
            with FileLock(folder / ".opening"):  # the change of mode does not wait for others
                self._db.executescript(
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON"
                )
        except sqlite3.DatabaseError as error:
            raise DataError(f"{folder / NAME} cannot be opened: {error}") from error

    @contextlib.contextmanager
    def transaction(self, writes: bool) -> Iterator[Cursor]:
        try:
            with self._db:
                yield Cursor(self._db.execute("BEGIN IMMEDIATE" if writes else "BEGIN"), "?")
        except sqlite3.DatabaseError as error:
            raise StoreError(f"The journal failed: {error}") from error

    def version(self, cursor: Cursor) -> int:
        return cursor.run("PRAGMA user_version")[0][0]

    def set_version(self, cursor: Cursor, version: int) -> None:
        cursor.run(f"PRAGMA user_version = {version:d}")

    def lead(self) -> bool:
        with contextlib.suppress(Timeout):
            return bool(self._lock.acquire(blocking=False))
        return False

    def resign(self) -> None:
        self._lock.release()

    def scrub(self) -> None:
        try:
            [(is_busy, *_)] = self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.DatabaseError as error:
            raise StoreError(f"The journal failed: {error}") from error
        if is_busy:
            raise StoreError("The journal is held open by another program.")

    def close(self) -> None:
        self._db.close()


class Postgres:
    """It connects again after a failure, but not more than once a second, so that waiting calls fail at once."""

    blob = "BYTEA"

    def __init__(self, url: str) -> None:
        with needing_extra("sql"):
            import psycopg

        self._psycopg, self._url, self._failed_at = psycopg, url, 0.0
        self._db: Any = None

    @contextlib.contextmanager
    def transaction(self, writes: bool) -> Iterator[Cursor]:
        if self._db is None and time.monotonic() < self._failed_at + 1:
            raise StoreError("PostgreSQL cannot be reached.")
        try:
            self._db, levels = self._db or self._connected(), self._psycopg.IsolationLevel
            self._db.isolation_level = levels.READ_COMMITTED if writes else levels.REPEATABLE_READ
            with self._db.transaction():
                yield Cursor(self._db.cursor(), "%s")
        except self._psycopg.Error as error:
            self.close()
            self._failed_at = time.monotonic()
            try:
                with reported(self._url, "used"):
                    raise error
            except DataError as scrubbed:
                raise StoreError(str(scrubbed)) from None

    def _connected(self) -> Any:
        waits = {"connect_timeout": PATIENCE, "tcp_user_timeout": 1000 * PATIENCE, "keepalives_idle": PATIENCE}
        db = self._psycopg.connect(self._url, autocommit=True, **waits)  # type: ignore[arg-type]
        for name in ("statement_timeout", "idle_in_transaction_session_timeout", "tcp_keepalives_idle"):
            db.execute("SELECT set_config(%s, %s, false)", [name, f"{10 * PATIENCE}s"])
        db.execute("SET synchronous_commit = on")
        return db

    def version(self, cursor: Cursor) -> int:
        cursor.run("SELECT pg_advisory_xact_lock(?)", MIGRATING)
        if cursor.run("SELECT to_regclass('recpfn_version')") == [(None,)]:
            return 0
        return cursor.run("SELECT version FROM recpfn_version")[0][0]

    def set_version(self, cursor: Cursor, version: int) -> None:
        cursor.run(f"CREATE TABLE recpfn_version AS SELECT {version:d} AS version")

    def lead(self) -> bool:
        with self.transaction(writes=False) as cursor:
            return cursor.run("SELECT pg_try_advisory_lock(? # hashtext(current_schema()))", REFRESHING)[0][0]

    def resign(self) -> None:
        with contextlib.suppress(StoreError), self.transaction(writes=False) as cursor:
            cursor.run("SELECT pg_advisory_unlock_all()")

    def scrub(self) -> None:
        """It has no files in the folder."""

    def close(self) -> None:
        if self._db is not None:
            self._db.close()
        self._db = None
