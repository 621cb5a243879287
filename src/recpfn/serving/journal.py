"""The service's journal: what it has acknowledged, until the saved folder holds it too. It is a SQLite file."""

import hashlib
import json
import sqlite3
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from recpfn.errors import DataError

NAME, VERSION = "journal.sqlite", 1
RETRY_SECONDS = 7 * 86_400  # for so long an event's id is remembered
SCHEMA = f"""
    CREATE TABLE entries (number INTEGER PRIMARY KEY AUTOINCREMENT, user TEXT NOT NULL, item TEXT, time REAL);
    CREATE INDEX entries_by_user ON entries (user);
    CREATE TABLE receipts (digest BLOB PRIMARY KEY, received REAL NOT NULL) WITHOUT ROWID;
    CREATE TABLE identity (name TEXT NOT NULL);
    PRAGMA user_version = {VERSION};
"""


class Entry(NamedTuple):
    number: int
    user: str
    item: str | None  # None removes the user
    time: float | None


class Journal:
    """For one thread at a time. A call that returns has reached the disk."""

    def __init__(self, folder: Path) -> None:
        try:
            self.db = sqlite3.connect(folder / NAME, check_same_thread=False)
            [version] = self.db.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise DataError(f"{folder / NAME} was written by a newer recpfn. Upgrade.")
            self.db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;")
            if not version:
                self.db.executescript(f"BEGIN; {SCHEMA} INSERT INTO identity VALUES ('{uuid.uuid4().hex}'); COMMIT;")
            [self.name] = self.db.execute("SELECT name FROM identity").fetchone()
        except sqlite3.DatabaseError as error:
            raise DataError(f"{folder / NAME} cannot be opened: {error}") from error

    def add(self, events: Sequence[tuple[str, str, str, float | None]]) -> list[Entry]:
        """From each event's id, user, item and time: the entries of those that are new."""
        entries, now = [], time.time()
        with self.db:
            for key, user, item, moment in events:
                digest = hashlib.sha256(json.dumps([user, key]).encode()).digest()[:16]
                if self.db.execute("INSERT OR IGNORE INTO receipts VALUES (?, ?)", (digest, now)).rowcount:
                    entries.append(self._insert(user, item, moment))
        return entries

    def remove_user(self, user: str) -> Entry:
        with self.db:
            self.db.execute("DELETE FROM entries WHERE user = ?", (user,))
            return self._insert(user, None, None)

    def after(self, number: int) -> list[Entry]:
        rows = self.db.execute("SELECT * FROM entries WHERE number > ? ORDER BY number", (number,))
        return list(map(Entry._make, rows))

    def drop_until(self, number: int) -> None:
        """Overwritten, not just unlinked, since a removed user's events may be among them."""
        with self.db:
            self.db.execute("DELETE FROM entries WHERE number <= ?", (number,))
            self.db.execute("DELETE FROM receipts WHERE received < ?", (time.time() - RETRY_SECONDS,))
        self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self.db.close()

    def _insert(self, *row: object) -> Entry:
        return Entry._make(self.db.execute("INSERT INTO entries VALUES (NULL, ?, ?, ?) RETURNING *", row).fetchone())
