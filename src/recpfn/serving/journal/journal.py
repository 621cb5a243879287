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
from recpfn.ingest.schema import EVENT_KEY
from recpfn.io.time_units import WEEK
from recpfn.persistence.overwriting import journals_in
from recpfn.serving.journal.entries import Appended, Entry, News, Operation, Outcome, Posted
from recpfn.serving.journal.schema import (
    ENTRIES,
    GUEST_EVENTS,
    LOGS,
    METADATA,
    OUTCOMES,
    RECEIPTS,
    SET_ASIDE,
    STATE,
    VERSION,
    create_or_migrate,
)
from recpfn.serving.journal.stores import open_store

RETRY_SECONDS = WEEK  # for so long an event's id is remembered
VALUES_AT_ONCE = 500  # older releases of SQLite take 999 in a statement

# Building a statement takes longer than running it, so those that every change needs are built once.
TAKE_TURN = sa.select(STATE.c.head).with_for_update()
SET_HEAD = STATE.update().values(head=sa.bindparam("number"))
LATER_ENTRIES = ENTRIES.select().where(ENTRIES.c.number > sa.bindparam("number"))
HELD_RECEIPTS = sa.select(RECEIPTS.c.digest).where(RECEIPTS.c.digest.in_(sa.bindparam("digests", expanding=True)))
INSERTS = {table: table.insert() for table in METADATA.tables.values()}
LOOK = sa.select(STATE.c.head, STATE.c.dropped, sa.select(sa.func.count()).select_from(SET_ASIDE).scalar_subquery())


class Journal:
    """One connection to a journal, for one thread at a time.

    Writers take turns on the row of its state, so entries commit in the order of their numbers. A number is at least
    the time in microseconds. So a database that takes over without the last rows still gives out higher ones.

    It keeps each entry that it reads or writes until the folder has it. An entry commits together with its receipt.
    So after an outage, those whose receipts are missing were lost in a failover, and it writes them back first.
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
            if version < VERSION:
                create_or_migrate(connection, version)
                self.store.set_version(connection, VERSION)
            self.name: str = connection.execute(sa.select(STATE.c.name)).scalar_one()
        self._highest_seen = 0
        self._kept: dict[bytes, Entry] = {}  # by receipt
        self._n_outages_checked = 0
        self._follows_loss = False

    def add_events(self, events: Sequence[Posted]) -> Appended:
        """Add the events that were not sent before."""
        now = time.time()
        entries = []
        for event_id, (kind, user, values), outcome in events:
            receipt = hashlib.sha256(json.dumps([user, event_id]).encode()).digest()[:16]
            keyed = values and values | {EVENT_KEY: int.from_bytes(receipt[:4], signed=True)}
            entries.append(Entry(0, now, Operation(kind, user, keyed), receipt, outcome))
        self._write_back()
        return self._append(entries)

    def add(self, changes: Sequence[Operation]) -> Appended:
        self._write_back()
        entries = [Entry(0, time.time(), change, uuid.uuid4().bytes) for change in changes]
        return self._append(entries, may_repeat=False)

    def after(self, number: int) -> News:
        """Return the entries after this number. One that cannot be read is set aside."""
        self._highest_seen = max(self._highest_seen, number)
        self._write_back()
        with self.store.transaction(writes=False) as connection:
            head, dropped, n_set_aside = connection.execute(LOOK).one()
            rows = connection.execute(LATER_ENTRIES, {"number": number}).all() if head > number else []
        self._highest_seen = max(self._highest_seen, head)
        if head < number:
            self._move_head_to(number)
        entries = []
        for row in rows:
            try:
                entries.append(_entry_of(row))
            except (ValueError, TypeError) as error:
                self.set_aside(row.number, error)
                n_set_aside += 1
        entries.sort(key=lambda entry: entry.order)
        self._keep(entries)
        follows_loss = self._follows_loss or any(entry.first_number for entry in entries)
        self._follows_loss = False
        return News(entries, max(head, number), dropped, n_set_aside, follows_loss)

    def release_until(self, number: int) -> None:
        """Stop keeping the entries that the folder holds."""
        self._kept = {receipt: entry for receipt, entry in self._kept.items() if entry.number > number}

    def set_aside(self, number: int, error: BaseException) -> None:
        """Move an entry that cannot be applied out of the way of the others."""
        reason = f"{type(error).__name__}: {error}"[:1000]
        logging.getLogger(__name__).error("The journal's entry %d is set aside. %s", number, reason)
        with self.store.transaction(writes=True) as connection:
            _take_turn(connection)
            columns = sa.select(ENTRIES.c.number, ENTRIES.c.received, ENTRIES.c.change)
            rows = connection.execute(columns.where(ENTRIES.c.number == number))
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
        removals = sa.select(ENTRIES.c.received, ENTRIES.c.change).where(
            is_held, ENTRIES.c.change.startswith('["remove user"')
        )
        with self.store.transaction(writes=True) as connection:
            connection.execute(STATE.update().where(STATE.c.dropped < number).values(dropped=number))
            for received, text in connection.execute(removals).all():
                forget_user(connection, Operation.parse(text).key, received)  # another worker may have logged since
            connection.execute(ENTRIES.delete().where(is_held))
            connection.execute(RECEIPTS.delete().where(RECEIPTS.c.received < time.time() - RETRY_SECONDS))
        self.store.scrub()

    def close(self) -> None:
        self.store.close()

    def _append(self, entries: Sequence[Entry], may_repeat: bool = True) -> Appended:
        """Number and write the entries that have no receipt yet."""
        with self.store.transaction(writes=True) as connection:
            head = earlier_head = _take_turn(connection)
            new = _without_receipts(connection, entries) if may_repeat else entries
            if may_repeat or self.store.can_fail_over:  # otherwise nothing would ever ask for the receipts
                insert_rows(connection, RECEIPTS, [(entry.receipt, entry.received) for entry in new])
            _apply_to_logs(connection, new)
            _apply_to_guest_events(connection, new)
            first = max(head, self._highest_seen, int(time.time() * 1e6)) + 1
            changes = (entry for entry in new if entry.change.is_for_the_folder)
            numbered = [entry._replace(number=number) for number, entry in enumerate(changes, first)]
            if numbered:
                head = numbered[-1].number
                insert_rows(connection, ENTRIES, list(map(_row_of, numbered)))
                connection.execute(SET_HEAD, {"number": head})
        self._highest_seen = max(self._highest_seen, head)
        self._keep(numbered)
        return Appended(len(new), numbered, earlier_head, head)

    def _keep(self, entries: Sequence[Entry]) -> None:
        self._kept.update((entry.receipt, entry) for entry in entries if entry.receipt is not None)

    def _write_back(self) -> None:
        """After an outage, append the kept entries that the store has lost. They keep their order among the others."""
        n_outages = self.store.n_outages
        if n_outages == self._n_outages_checked:
            return
        start = time.time() - RETRY_SECONDS  # an older entry's receipt may have expired
        with self.store.transaction(writes=False) as connection:
            lost = _without_receipts(connection, [entry for entry in self._kept.values() if entry.received > start])
        self._follows_loss = True
        if lost:
            lost.sort(key=lambda entry: entry.order)
            n_written = self._append([entry._replace(first_number=entry.order) for entry in lost]).n_new
            with self.store.transaction(writes=True) as connection:
                connection.execute(STATE.update().values(n_forgotten=None))  # their users may have been removed since
            logging.getLogger(__name__).warning("After a failover, %d changes were written back.", n_written)
        self._n_outages_checked = n_outages

    def _move_head_to(self, number: int) -> None:
        logging.getLogger(__name__).warning("The journal lacks its last entries, as after a failover. It goes on.")
        with self.store.transaction(writes=True) as connection:
            connection.execute(STATE.update().where(STATE.c.head < number).values(head=number))


def insert_rows(connection: sa.Connection, table: sa.Table, rows: Sequence[Sequence[object]]) -> None:
    """Insert rows whose values stand in the order of the table's columns."""
    if rows:
        names = table.columns.keys()
        connection.execute(INSERTS[table], [dict(zip(names, row, strict=True)) for row in rows])


def _take_turn(connection: sa.Connection) -> int:
    """Lock the row of the journal's state until the transaction ends, and return the head."""
    return connection.execute(TAKE_TURN).scalar_one()


def _row_of(entry: Entry) -> tuple:
    outcome = entry.outcome and json.dumps(entry.outcome)
    return entry.number, entry.received, json.dumps(entry.change), entry.receipt, outcome, entry.first_number


def _entry_of(row: sa.Row) -> Entry:
    outcome = row.outcome and Outcome(*json.loads(row.outcome))
    return Entry(row.number, row.received, Operation.parse(row.change), row.receipt, outcome, row.first_number)


def _without_receipts(connection: sa.Connection, entries: Sequence[Entry]) -> list[Entry]:
    """Return the entries whose receipts the store lacks. Of several with one receipt, the first counts."""
    by_receipt: dict[bytes | None, Entry] = {}
    for entry in entries:
        by_receipt.setdefault(entry.receipt, entry)
    receipts = list(by_receipt)
    for start in range(0, len(receipts), VALUES_AT_ONCE):
        for receipt in connection.scalars(HELD_RECEIPTS, {"digests": receipts[start : start + VALUES_AT_ONCE]}):
            del by_receipt[receipt]
    return list(by_receipt.values())


def _apply_to_guest_events(connection: sa.Connection, entries: Sequence[Entry]) -> None:
    """Add guests' events, and delete those of merged guests, which their accounts have been given."""
    events = [entry for entry in entries if entry.change.kind == "guest event"]
    rows = [(entry.received, place, entry.change.key, json.dumps(entry.change)) for place, entry in enumerate(events)]
    insert_rows(connection, GUEST_EVENTS, rows)
    if merged := [entry.change.values["guest"] for entry in entries if entry.change.kind == "merge"]:
        connection.execute(GUEST_EVENTS.delete().where(GUEST_EVENTS.c.user_id.in_(merged)))


def _apply_to_logs(connection: sa.Connection, entries: Sequence[Entry]) -> None:
    """Log the events' outcomes, give merged guests' rows to their accounts, and delete removed users' rows."""
    outcomes = [(entry.received, entry.change.key, *entry.outcome) for entry in entries if entry.outcome]
    insert_rows(connection, OUTCOMES, outcomes)
    for entry in entries:
        kind, user, values = entry.change
        if kind == "merge":
            merge_guest(connection, values["guest"], user)
        elif kind == "remove user":
            forget_user(connection, user, entry.received if entry.first_number else math.inf)


def merge_guest(connection: sa.Connection, guest: str, account: str, until: float = math.inf) -> None:
    """Give what was logged of a guest up to a time to their account."""
    for table in LOGS:
        is_theirs = (table.c.user_id == guest) & (table.c.logged <= until)
        connection.execute(table.update().where(is_theirs).values(user_id=account))


def forget_user(connection: sa.Connection, user: str, until: float) -> None:
    """Delete what was logged of a user up to a time, and their entries that were set aside."""
    for table in (*LOGS, GUEST_EVENTS):
        connection.execute(table.delete().where(table.c.user_id == user, table.c.logged <= until))
    is_theirs = SET_ASIDE.c.change.contains(f", {json.dumps(user)}, ", autoescape=True)
    connection.execute(SET_ASIDE.delete().where(is_theirs, SET_ASIDE.c.received <= until))
