"""What the journal holds beyond the folder, by user and by item, and the `Change` that this amounts to."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import polars as pl

from recpfn.dataset.changes import Change
from recpfn.dataset.dataset import Dataset
from recpfn.dataset.live_catalogue import Cells
from recpfn.dataset.tombstones import Tombstone, Tombstones
from recpfn.ingest.schema import EVENT_KEY, ITEM_ID, TAG_SEPARATOR, TAGS_PREFIX, USER_ID
from recpfn.io.names import literal_name, plain
from recpfn.serving.journal.entries import Entry

NUMBERS = dict.fromkeys(("timestamp", "quantity", "price", "rating"), pl.Float64)
# The types of an event's values. Others are text.
EVENT_TYPES = {"disliked": pl.Boolean, "weight": pl.Float32, EVENT_KEY: pl.Int32, **NUMBERS}


class Person(NamedTuple):
    """A user as the service sees them."""

    sources: tuple[str, ...]  # the users of the saved folder whose histories are now this one's
    events: tuple[tuple[int, dict[str, Any]], ...] = ()  # since then, each with its entry's order
    columns: Mapping[str, str | None] = {}

    def with_event(self, number: int, row: dict[str, Any]) -> Self:
        return self._replace(events=(*self.events, (number, row)))

    def merge(self, guest: Self) -> Self:
        """Return this account with a guest's history. The account's columns win."""
        events = tuple(sorted(self.events + guest.events, key=lambda event: event[0]))
        return type(self)(self.sources + guest.sources, events, _update_columns(guest.columns, self.columns))


NOBODY = Person(())
NO_TOMBSTONES = Tombstones()


class Pending:
    """The sum of some journal entries.

    Args:
        position: The number after which the entries start.
        tombstones: The folder's. What is from before a removal does not count, and a guest's goes to the account.
    """

    def __init__(self, position: int = 0, tombstones: Tombstones = NO_TOMBSTONES) -> None:
        self.position = position
        self.count = 0
        self.people: dict[str, Person] = {}
        self.items: dict[str, dict[str, Any]] = {}
        self.removed_items: set[str] = set()
        self.removals: set[str] = set()  # the removed users whom the folder or the journal still holds
        self.first_received = math.inf
        self.first_new_item = math.inf
        self._tombstones = tombstones
        self._new_tombstones: dict[str, list[Tombstone]] = {}

    def person(self, user: str) -> Person:
        return self.people.get(user) or Person((user,))

    def take(self, entries: Iterable[Entry]) -> Self:
        """Add entries, which must come in their order."""
        for entry in entries:
            self.position = max(self.position, entry.number)
            self.count += 1
            self.first_received = min(self.first_received, entry.received)
            kind, key, values = entry.change
            if kind == "item":
                self.items[key] = _update_columns(self.items.get(key, {}), values)
            elif kind == "remove item":
                self.removed_items.add(key)
            else:
                self._take_for_user(entry)
        return self

    @property
    def departures(self) -> list[tuple[str, Tombstone]]:
        """The tombstones that the entries add."""
        return [(user, tombstone) for user, own in self._new_tombstones.items() for tombstone in own]

    @property
    def item_cells(self) -> dict[str, Cells]:
        """Each item's posted columns, as a catalogue holds them."""
        return {item: _as_cells(columns) for item, columns in self.items.items()}

    def change(self, data: Dataset) -> Change:
        """Return the one change to a dataset that has the effect of all the entries."""
        owners = {source: user for user, person in self.people.items() for source in person.sources}
        user_columns = {user: person.columns for user, person in self.people.items() if person.columns}
        return Change(
            removed_users=[user for user in self.people if user not in owners],
            merged_users={source: user for source, user in owners.items() if source != user},
            user_columns=_frames_of(user_columns, USER_ID),
            item_columns=_frames_of(self.item_cells, ITEM_ID),
            events=self._events(data.events.has_clock),
            removed_items=sorted(self.removed_items),
        )

    def _take_for_user(self, entry: Entry) -> None:
        kind, user, values = entry.change
        if kind == "remove user":
            self.removals.add(user)
            self._end(user, Tombstone(entry.moment))
            return
        owner = self._owner_of(user, entry.moment, values.get("timestamp", math.inf) if kind == "event" else math.inf)
        if owner is None:
            self.removals.add(user)
        if kind == "merge":
            if owner != values["guest"]:
                self._end(values["guest"], Tombstone(entry.moment, account=owner))
        elif owner is not None and values:
            person = self.person(owner)
            if kind == "user":
                self.people[owner] = person._replace(columns=_update_columns(person.columns, values))
            else:
                self.people[owner] = person.with_event(entry.order, values)

    def _end(self, user: str, tombstone: Tombstone) -> None:
        """Remove or merge a user, unless the folder has done just that: a failover may bring an entry twice."""
        if any(earlier.at == tombstone.at for earlier in self._tombstones.of_user(user)):
            return
        person = self.person(user)
        if tombstone.account is not None:
            self.people[tombstone.account] = self.person(tombstone.account).merge(person)
        self.people[user] = NOBODY
        latest = max((row.get("timestamp", -math.inf) for _, row in person.events), default=-math.inf)
        self._new_tombstones.setdefault(user, []).append(tombstone._replace(until=latest))

    def _owner_of(self, user: str, moment: float, timestamp: float) -> str | None:
        """Return whose a change is that was acknowledged at this moment, or None if its user has been removed."""
        for tombstone in (*self._tombstones.of_user(user), *self._new_tombstones.get(user, ())):
            if moment <= tombstone.at or tombstone.covers(timestamp):
                just_after = math.nextafter(tombstone.account_since, math.inf)
                return tombstone.account and self._owner_of(tombstone.account, just_after, math.inf)
        return user

    def _events(self, has_clock: bool) -> pl.DataFrame | None:
        by_order = {n: row | {USER_ID: user} for user, person in self.people.items() for n, row in person.events}
        return event_frame([by_order[order] for order in sorted(by_order)], has_clock) if by_order else None


def event_frame(rows: Sequence[dict[str, Any]], has_clock: bool) -> pl.DataFrame:
    """Return events' values, with their users, as a frame like an EventLog's."""
    frame = pl.DataFrame(rows, {name: EVENT_TYPES.get(name, pl.String) for row in rows for name in row})
    return frame if has_clock else frame.drop("timestamp", strict=False)


def _update_columns(columns: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """Return the columns with new values. Names that differ only in case and punctuation are one column."""
    by_plain_name = {plain(name): (name, value) for name, value in (*columns.items(), *new.items())}
    return dict(by_plain_name.values())


def _as_cells(columns: Mapping[str, Any]) -> Cells:
    """Return an item's columns with each list as its words, and in a second column as its exact tags."""
    cells = dict(columns)
    for name, value in columns.items():
        if isinstance(value, list):
            cells[name] = " ".join(value)
            cells[TAGS_PREFIX + literal_name(name)] = TAG_SEPARATOR.join(value)
    return cells


def _frames_of(rows: Mapping[str, Mapping[str, Any]], key: str) -> list[pl.DataFrame]:
    """Return a frame for each set of columns, since a column that a row does not name must stay as it is."""
    groups: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for row_id, row in rows.items():
        cells = {literal_name(name): value for name, value in row.items()}
        groups.setdefault(tuple(sorted(cells)), []).append({**cells, key: row_id})
    return [pl.DataFrame(group, dict.fromkeys([key, *names], pl.String)) for names, group in groups.items()]
