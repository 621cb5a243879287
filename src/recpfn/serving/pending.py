"""What the journal holds beyond the folder, by user and by item. Answers and folds both read it."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from recpfn.data.changes import Changes, Person
from recpfn.persistence.served import digest_of
from recpfn.serving.journal import Entry


class Pending:
    def __init__(self, position: int, forgotten: Mapping[str, float]) -> None:
        """`forgotten` says when users were removed outside the service. Their earlier entries do not count."""
        self.position, self.count, self._forgotten = position, 0, forgotten
        self.people: dict[str, Person] = {}
        self.items: dict[str, dict[str, Any]] = {}
        self.delisted: set[str] = set()
        self.removals: dict[str, float] = {}  # user: when
        self.first_received = self.first_new_item = math.inf

    def person(self, user: str) -> Person:
        return self.people.get(user) or Person((user,))

    def take(self, entries: Iterable[Entry]) -> None:
        for number, received, (kind, key, values) in entries:
            self.position, self.count = number, self.count + 1
            self.first_received = min(self.first_received, received)
            if kind == "item":
                self.items[key] = self.items.get(key, {}) | values
            elif kind == "remove item":
                self.delisted.add(key)
            elif kind == "remove user":
                self.people[key], self.removals[key] = Person(()), received
            elif self._forgotten and received <= self._forgotten.get(digest_of(key), -1):
                self.removals.setdefault(key, received)
                if kind == "merge":
                    self.people[values["guest"]] = Person(())
            elif kind == "merge":
                self.people[key] = self.person(key).joined(self.person(values["guest"]))
                self.people[values["guest"]] = Person(())
            elif kind == "user":
                self.people[key] = (own := self.person(key))._replace(columns=own.columns | values)
            else:
                self.people[key] = self.person(key).with_event(number, values)

    @property
    def leaving(self) -> set[str]:
        """The users whose history in the tables is theirs no longer."""
        return {user for user, person in self.people.items() if user not in person.sources}

    def changes(self) -> Changes:
        return Changes(self.people, self.items, pl.Series(sorted(self.delisted), dtype=pl.String))
