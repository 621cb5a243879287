"""The service's journal: what it has acknowledged, in one order for all, until the saved folder holds it too."""

import hashlib
import json
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from recpfn.errors import DataError
from recpfn.serving.stores import NAME, Cursor, open_store

__all__ = ["NAME", "Change", "Entry", "Journal"]

VERSION = 2
RETRY_SECONDS = 7 * 86_400  # for so long an event's id is remembered
VALUES_AT_ONCE = 500  # older releases of SQLite take 999
SCHEMA = """
    CREATE TABLE recpfn_state (name TEXT NOT NULL, head BIGINT NOT NULL, dropped BIGINT NOT NULL);
    CREATE TABLE recpfn_entries (number BIGINT PRIMARY KEY, received DOUBLE PRECISION NOT NULL, change TEXT NOT NULL);
    CREATE TABLE recpfn_receipts (digest {blob} PRIMARY KEY, received DOUBLE PRECISION NOT NULL);
    CREATE INDEX recpfn_receipts_by_time ON recpfn_receipts (received);
    CREATE TABLE recpfn_answers (
        answer_id TEXT PRIMARY KEY, logged DOUBLE PRECISION NOT NULL, user_id TEXT, slot TEXT NOT NULL,
        experiment TEXT, arm TEXT, share DOUBLE PRECISION, items TEXT NOT NULL);
    CREATE INDEX recpfn_answers_by_user ON recpfn_answers (user_id);
    CREATE INDEX recpfn_answers_by_time ON recpfn_answers (logged);
    CREATE TABLE recpfn_outcomes (
        logged DOUBLE PRECISION NOT NULL, user_id TEXT NOT NULL, item_id TEXT NOT NULL, event_type TEXT,
        order_id TEXT, revenue DOUBLE PRECISION, answer_id TEXT);
    CREATE INDEX recpfn_outcomes_by_user ON recpfn_outcomes (user_id);
    CREATE INDEX recpfn_outcomes_by_time ON recpfn_outcomes (logged)
"""
LOGS = ("recpfn_answers", "recpfn_outcomes")  # see answer_log.py

Kind = Literal["event", "user", "merge", "remove user", "item", "remove item"]


class Change(NamedTuple):
    kind: Kind
    key: str  # a user or an item. For a merge, the account
    values: dict[str, Any]  # an event's row of an EventLog; columns of the user or item; or the guest


class Entry(NamedTuple):
    number: int
    received: float
    change: Change


class Posted(NamedTuple):
    """An event under its sender's id."""

    id: str
    change: Change
    outcome: tuple | None = None  # its item, type, order, revenue and answer, if answers are logged


class News(NamedTuple):
    entries: list[Entry]
    head: int
    dropped: int  # up to this number, entries are in the folder alone


class Journal:
    """For one thread at a time. Writers take turns on the row of its state, so entries commit in their order."""

    def __init__(self, folder: Path, url: str | None = None) -> None:
        self.store = store = open_store(folder, url)
        with store.transaction(writes=True) as cursor:
            if (version := store.version(cursor)) > VERSION:
                raise DataError("The journal was written by a newer recpfn. Upgrade.")
            if version < VERSION:
                for statement in SCHEMA.format(blob=store.blob).split(";"):
                    cursor.run(statement)
                cursor.run("INSERT INTO recpfn_state VALUES (?, 0, 0)", uuid.uuid4().hex)
                if version == 1:
                    _take_in_version_1(cursor)
                store.set_version(cursor, VERSION)
            [(self.name,)] = cursor.run("SELECT name FROM recpfn_state")

    def add_events(self, events: Sequence[Posted]) -> tuple[int, int]:
        """How many were new, and the last entry's number."""
        by_digest, now = dict[bytes, Posted](), time.time()
        for event in events:
            by_digest.setdefault(hashlib.sha256(json.dumps([event.change.key, event.id]).encode()).digest()[:16], event)
        with self.store.transaction(writes=True) as cursor:
            head, digests = _claim(cursor), list(by_digest)
            for start in range(0, len(digests), VALUES_AT_ONCE):
                part = digests[start : start + VALUES_AT_ONCE]
                marks = ", ".join("?" * len(part))
                for [known] in cursor.run(f"SELECT digest FROM recpfn_receipts WHERE digest IN ({marks})", *part):
                    del by_digest[bytes(known)]
            cursor.run_each("INSERT INTO recpfn_receipts VALUES (?, ?)", [(digest, now) for digest in by_digest])
            outcomes = [(now, event.change.key, *event.outcome) for event in by_digest.values() if event.outcome]
            cursor.run_each("INSERT INTO recpfn_outcomes VALUES (?, ?, ?, ?, ?, ?, ?)", outcomes)
            return len(by_digest), _append(cursor, head, [e.change for e in by_digest.values() if e.change.values], now)

    def add(self, changes: Sequence[Change]) -> int:
        """The last entry's number."""
        with self.store.transaction(writes=True) as cursor:
            head = _append(cursor, _claim(cursor), changes, time.time())
            for table, (kind, user, values) in ((table, change) for table in LOGS for change in changes):
                if kind == "merge":
                    cursor.run(f"UPDATE {table} SET user_id = ? WHERE user_id = ?", user, values["guest"])
                elif kind == "remove user":
                    cursor.run(f"DELETE FROM {table} WHERE user_id = ?", user)
            return head

    def after(self, number: int) -> News:
        with self.store.transaction(writes=False) as cursor:
            [(head, dropped)] = cursor.run("SELECT head, dropped FROM recpfn_state")
            rows = cursor.run("SELECT * FROM recpfn_entries WHERE number > ? ORDER BY number", number) * (head > number)
        return News([Entry(own, at, Change(*json.loads(change))) for own, at, change in rows], head, dropped)

    def drop_until(self, number: int) -> None:
        """Overwritten, not just unlinked, since a removed user's events may be among them."""
        with self.store.transaction(writes=True) as cursor:
            cursor.run("UPDATE recpfn_state SET dropped = ? WHERE dropped < ?", number, number)
            removals = """SELECT received, change FROM recpfn_entries WHERE number <= ? AND change LIKE ?"""
            gone = [(json.loads(change)[1], at) for at, change in cursor.run(removals, number, '["remove user"%')]
            for table in LOGS:  # another worker may have logged an answer since
                cursor.run_each(f"DELETE FROM {table} WHERE user_id = ? AND logged <= ?", gone)
            cursor.run("DELETE FROM recpfn_entries WHERE number <= ?", number)
            cursor.run("DELETE FROM recpfn_receipts WHERE received < ?", time.time() - RETRY_SECONDS)
        self.store.scrub()

    def close(self) -> None:
        self.store.close()


def _claim(cursor: Cursor) -> int:
    cursor.run("UPDATE recpfn_state SET head = head")
    return cursor.run("SELECT head FROM recpfn_state")[0][0]


def _append(cursor: Cursor, head: int, changes: Sequence[Change], now: float) -> int:
    rows = [(number, now, json.dumps(change)) for number, change in enumerate(changes, head + 1)]
    cursor.run_each("INSERT INTO recpfn_entries VALUES (?, ?, ?)", rows)
    cursor.run("UPDATE recpfn_state SET head = ?", head + len(rows))
    return head + len(rows)


def _take_in_version_1(cursor: Cursor) -> None:
    """It was always SQLite, and an entry with no item removed its user."""
    for number, user, item, moment in cursor.run("SELECT * FROM entries"):
        change = ("remove user", user, {}) if item is None else ("event", user, {"item_id": item, "timestamp": moment})
        cursor.run("INSERT INTO recpfn_entries VALUES (?, 0, ?)", number, json.dumps(change))
    cursor.run("INSERT INTO recpfn_receipts SELECT * FROM receipts")
    cursor.run(
        """UPDATE recpfn_state SET name = (SELECT name FROM identity),
        head = coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'entries'), 0)"""
    )
    for table in ("entries", "receipts", "identity"):
        cursor.run(f"DROP TABLE {table}")
