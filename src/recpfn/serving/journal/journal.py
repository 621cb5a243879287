"""The service's journal: what it has acknowledged, in one order for all, until the saved folder holds it too."""

import hashlib
import json
import logging
import math
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from recpfn.errors import DataError
from recpfn.persistence.served import journals_in
from recpfn.serving.journal.entries import Entry, News, Operation, Posted
from recpfn.serving.journal.schema import (
    ENTRIES,
    LOGS,
    METADATA,
    OUTCOMES,
    RECEIPTS,
    SET_ASIDE,
    STATE,
    VERSION,
    take_in_version_1,
)
from recpfn.serving.journal.stores import open_store

RETRY_SECONDS = 7 * 86_400  # for so long an event's id is remembered
VALUES_AT_ONCE = 500  # older releases of SQLite take 999 in a statement
LOOK = sa.select(STATE.c.head, STATE.c.dropped, sa.select(sa.func.count()).select_from(SET_ASIDE).scalar_subquery())


class Journal:
    """One connection to a journal, for one thread at a time.

    Writers take turns on the row of its state, so entries commit in the order of their numbers. A number is at least
    the time in microseconds. So a database that takes over without the last rows still gives out higher ones.
    """

    def __init__(self, folder: Path, url: str | None = None) -> None:
        self.store = open_store(folder, url)
        with self.store.transaction(writes=True) as connection:
            version = self.store.version(connection)
            if version > VERSION:
                raise DataError("The journal was written by a newer recpfn. Upgrade.")
            if version == 0 and self.store.hidden_journal(connection) in journals_in(folder):
                raise DataError(
                    f"The journal of {folder} is in a later schema of the search path. Put that schema first."
                )
            METADATA.create_all(connection)
            if version < VERSION:
                connection.execute(STATE.insert().values(name=uuid.uuid4().hex, head=0, dropped=0))
                if version == 1:
                    take_in_version_1(connection)
                self.store.set_version(connection, VERSION)
            self.name: str = connection.execute(sa.select(STATE.c.name)).scalar_one()
        self._highest_seen = 0

    def add_events(self, events: Sequence[Posted]) -> tuple[int, int]:
        """Add the events that were not sent before. Return how many those are, and the last entry's number."""
        now = time.time()
        by_digest: dict[bytes, Posted] = {}
        for event in events:
            digest = hashlib.sha256(json.dumps([event.change.key, event.id]).encode()).digest()[:16]
            by_digest.setdefault(digest, event)
        with self.store.transaction(writes=True) as connection:
            head = _take_turn(connection)
            for digest in _with_receipts(connection, list(by_digest)):
                del by_digest[digest]
            new = by_digest.values()
            insert_rows(connection, RECEIPTS, [(digest, now) for digest in by_digest])
            insert_rows(
                connection, OUTCOMES, [(now, event.change.key, *event.outcome) for event in new if event.outcome]
            )
            return len(new), self._append(connection, head, [event.change for event in new if event.change.values])

    def add(self, changes: Sequence[Operation]) -> int:
        """Add changes, and return the last one's number. A merge or a removal also applies to the log of answers."""
        with self.store.transaction(writes=True) as connection:
            head = self._append(connection, _take_turn(connection), changes)
            for kind, user, values in changes:
                if kind == "merge":
                    for table in LOGS:
                        connection.execute(
                            table.update().where(table.c.user_id == values["guest"]).values(user_id=user)
                        )
                elif kind == "remove user":
                    _forget(connection, user, math.inf)
            return head

    def after(self, number: int) -> News:
        """Return the entries after this number. One that cannot be read is set aside."""
        with self.store.transaction(writes=False) as connection:
            head, dropped, n_set_aside = connection.execute(LOOK).one()
            later = ENTRIES.select().where(ENTRIES.c.number > number).order_by(ENTRIES.c.number)
            rows = connection.execute(later).all() if head > number else []
        self._highest_seen = max(self._highest_seen, head, number)
        if head < number:
            self._move_head_to(number)
        entries = []
        for entry_number, received, text in rows:
            try:
                entries.append(Entry(entry_number, received, Operation.parse(text)))
            except ValueError as error:
                self.set_aside(entry_number, error)
                n_set_aside += 1
        return News(entries, max(head, number), dropped, n_set_aside)

    def set_aside(self, number: int, error: BaseException) -> None:
        """Move an entry that cannot be applied out of the way of the others."""
        reason = f"{type(error).__name__}: {error}"[:1000]
        logging.getLogger(__name__).error("The journal's entry %d is set aside. %s", number, reason)
        with self.store.transaction(writes=True) as connection:
            _take_turn(connection)
            rows = connection.execute(ENTRIES.select().where(ENTRIES.c.number == number))
            insert_rows(connection, SET_ASIDE, [(*row, reason) for row in rows])
            connection.execute(ENTRIES.delete().where(ENTRIES.c.number == number))

    def entries_set_aside(self) -> list[dict[str, Any]]:
        with self.store.transaction(writes=False) as connection:
            return list(map(dict, connection.execute(SET_ASIDE.select().order_by(SET_ASIDE.c.number)).mappings()))

    def clear_set_aside(self) -> None:
        with self.store.transaction(writes=True) as connection:
            connection.execute(SET_ASIDE.delete())

    def drop_until(self, number: int) -> None:
        """Delete the entries that the folder holds. They are overwritten, since a removed user's may be among them."""
        is_held = ENTRIES.c.number <= number
        removals = ENTRIES.select().where(is_held, ENTRIES.c.change.startswith('["remove user"'))
        with self.store.transaction(writes=True) as connection:
            connection.execute(STATE.update().where(STATE.c.dropped < number).values(dropped=number))
            for _, received, text in connection.execute(removals).all():
                _forget(connection, Operation.parse(text).key, received)  # another worker may have logged since
            connection.execute(ENTRIES.delete().where(is_held))
            connection.execute(RECEIPTS.delete().where(RECEIPTS.c.received < time.time() - RETRY_SECONDS))
        self.store.scrub()

    def close(self) -> None:
        self.store.close()

    def _append(self, connection: sa.Connection, head: int, changes: Sequence[Operation]) -> int:
        if not changes:
            return head
        now = time.time()
        first = max(head, self._highest_seen, int(now * 1e6)) + 1
        rows = [(number, now, json.dumps(change)) for number, change in enumerate(changes, first)]
        insert_rows(connection, ENTRIES, rows)
        connection.execute(STATE.update().values(head=rows[-1][0]))
        return rows[-1][0]

    def _move_head_to(self, number: int) -> None:
        logging.getLogger(__name__).warning("The journal lacks its last entries, as after a failover. It goes on.")
        with self.store.transaction(writes=True) as connection:
            connection.execute(STATE.update().where(STATE.c.head < number).values(head=number))


def insert_rows(connection: sa.Connection, table: sa.Table, rows: Sequence[Sequence[object]]) -> None:
    """Insert rows whose values stand in the order of the table's columns."""
    if rows:
        names = table.columns.keys()
        connection.execute(table.insert(), [dict(zip(names, row, strict=True)) for row in rows])


def _take_turn(connection: sa.Connection) -> int:
    """Lock the row of the journal's state until the transaction ends, and return the head."""
    return connection.execute(sa.select(STATE.c.head).with_for_update()).scalar_one()


def _with_receipts(connection: sa.Connection, digests: list[bytes]) -> list[bytes]:
    known: list[bytes] = []
    for start in range(0, len(digests), VALUES_AT_ONCE):
        is_asked = RECEIPTS.c.digest.in_(digests[start : start + VALUES_AT_ONCE])
        known += connection.scalars(sa.select(RECEIPTS.c.digest).where(is_asked))
    return known


def _forget(connection: sa.Connection, user: str, until: float) -> None:
    """Delete what was logged of a user up to a time, and their entries that were set aside."""
    for table in LOGS:
        connection.execute(table.delete().where(table.c.user_id == user, table.c.logged <= until))
    is_theirs = SET_ASIDE.c.change.contains(f", {json.dumps(user)}, ", autoescape=True)
    connection.execute(SET_ASIDE.delete().where(is_theirs, SET_ASIDE.c.received <= until))
