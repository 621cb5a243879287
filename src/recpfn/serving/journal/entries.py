"""What the journal holds."""

import json
from typing import Any, Literal, NamedTuple, Self, get_args

Kind = Literal["event", "user", "merge", "remove user", "item", "remove item", "guest event"]


class Operation(NamedTuple):
    """One acknowledged change. It is stored as a JSON list of these three fields."""

    kind: Kind
    key: str  # a user or an item. For a merge, it is the account
    values: dict[str, Any]  # an event's row of an EventLog, the user's or item's columns, or a merge's guest

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a stored operation. One of another shape is a ValueError."""
        match json.loads(text):
            case [kind, str(key), dict(values)] if kind in get_args(Kind):
                needed = {"event": "item_id", "merge": "guest"}.get(kind)
                if needed is None or isinstance(values.get(needed), str):
                    return cls(kind, key, values)
        raise ValueError("The entry does not have the shape of a change.")

    @property
    def is_for_the_folder(self) -> bool:
        """Whether it becomes an entry. A dropped event leaves only its outcome, and a guest's has its own table."""
        return bool(self.values) if self.kind == "event" else self.kind != "guest event"

    @property
    def is_about_an_item(self) -> bool:
        return self.kind in ("item", "remove item")


class Outcome(NamedTuple):
    """What the log of answers keeps of an event."""

    item_id: str
    event_type: str | None
    order_id: str | None
    revenue: float | None
    answer_id: str | None
    dated: float | None = None  # the event's own time, if that is a date


class Entry(NamedTuple):
    """An operation with its place in the journal. The numbers rise, but not by one."""

    number: int
    received: float
    change: Operation
    receipt: bytes | None = None
    outcome: Outcome | None = None
    first_number: int | None = None  # before a failover lost it, if it has been written back

    @property
    def order(self) -> int:
        """Its place among the changes as they were acknowledged."""
        return self.first_number or self.number

    @property
    def moment(self) -> float:
        """When it was acknowledged. This rises with the order, even if the replicas' clocks differ."""
        return max(self.received, self.order / 1e6)


class Posted(NamedTuple):
    """An event under its sender's id. If cleaning dropped it, its operation has no values."""

    id: str
    change: Operation
    outcome: Outcome | None = None


class Appended(NamedTuple):
    """What one transaction added to the journal."""

    n_new: int  # changes that had not been sent before
    entries: list[Entry]  # those of them that are for the folder
    earlier_head: int
    head: int


class News(NamedTuple):
    """The journal from some number on."""

    entries: list[Entry]  # by their `order`
    head: int  # the last number that was given out
    dropped: int  # up to this number, entries are in the folder alone
    n_set_aside: int = 0
    follows_loss: bool = False  # whether entries that were read earlier may now have other numbers
