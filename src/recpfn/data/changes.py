"""Changes that come one by one, as a service gets them, and the dataset that they lead to."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from recpfn.data.arrivals import merged, order_codes
from recpfn.data.catalogue import ID, LISTED, TAG_JOINT, TEXT
from recpfn.data.cleaning import OTHER
from recpfn.data.dataset import Dataset
from recpfn.data.names import candidates
from recpfn.data.options import EventOptions, TableOptions
from recpfn.data.retention import IDENTITY, with_events
from recpfn.data.sequences import Sequences
from recpfn.data.users import USER, code_of
from recpfn.io.names import plain

KINDS = {"disliked": pl.Boolean, "weight": pl.Float32} | dict.fromkeys(
    ("timestamp", "quantity", "price", "rating"), pl.Float64
)


class Person(NamedTuple):
    sources: tuple[str, ...]  # the dataset's users whose histories are this one's
    events: tuple[tuple[int, dict[str, Any]], ...] = ()  # since then, each with its place among all
    columns: dict[str, str | None] = {}  # noqa: RUF012 (never changed in place)

    def with_event(self, number: int, row: dict[str, Any]) -> Self:
        return self._replace(events=(*self.events, (number, row)))

    def joined(self, guest: Self) -> Self:
        events = tuple(sorted(self.events + guest.events, key=lambda event: event[0]))
        return type(self)(self.sources + guest.sources, events, guest.columns | self.columns)


class Changes(NamedTuple):
    people: Mapping[str, Person]
    items: Mapping[str, Mapping[str, Any]]
    delisted: pl.Series


def applied(data: Dataset, changes: Changes, events: EventOptions, items: TableOptions) -> Dataset:
    owners = {source: user for user, person in changes.people.items() for source in person.sources}
    leaving = pl.Series([user for user in changes.people if user not in owners], dtype=pl.String)
    renamed = {source: user for source, user in owners.items() if source != user}
    if len(leaving) or renamed:
        data = data.settled(leaving, renamed=renamed)
    rows = sorted((n, row | {USER: user}) for user, person in changes.people.items() for n, row in person.events)
    if rows:
        schema = {name: KINDS.get(name, pl.String) for _, row in rows for name in row}
        frame = pl.DataFrame([row for _, row in rows], schema).drop([] if data.has_clock else "timestamp", strict=False)
        if events.drop_duplicates and data.has_clock:
            frame = frame.unique([name for name in IDENTITY if name in schema], keep="first", maintain_order=True)
        data = with_events(data, frame, None, events)
    for frame in _by_columns({user: own.columns for user, own in changes.people.items() if own.columns}, USER):
        data = data.extended(None, user_table=frame)
    return with_items(data, changes.items, changes.delisted, items)


def with_items(
    data: Dataset, items: Mapping[str, Mapping[str, Any]], delisted: pl.Series, options: TableOptions
) -> Dataset:
    """The columns that an item's change names replace its own. A list is its tags."""
    known, rows = list(data.catalogue.columns), dict[str, dict[str, Any]]()
    for item, columns in items.items():
        spelling = {plain(name): name for name in known}
        row = rows.setdefault(item, {})
        for given, value in columns.items():
            name, is_list = spelling.get(plain(given), given), isinstance(value, list)
            row |= {name: " ".join(value), LISTED + name: TAG_JOINT.join(value)} if is_list else {name: value}
        known += [name for name in row if name not in known]
    usual = next(candidates([name for name in known if name != TEXT], "text"), [])[:1]
    text = usual if options.text is None else [name for name in known if plain(name) in map(plain, options.text)]
    for frame in _by_columns(rows, ID):
        data = data.extended(None, frame)
        if set(text) & set(frame.columns):
            parts = [name for name in text if name in data.catalogue.columns]
            title = pl.concat_str(parts, separator=". ", ignore_nulls=True).replace("", None).alias(TEXT)
            data = data.extended(None, data.catalogue.join(frame, ID, "semi").select(ID, title))
    return data.without_items(delisted) if len(delisted) else data


def histories_of(data: Dataset, people: Sequence[Person]) -> Sequences:
    """Items that the dataset does not know are left out."""

    def sources(nth: int) -> Sequences:
        users = [own.sources[nth] if nth < len(own.sources) else None for own in people]
        return data.histories_of(np.array([data.users.number(user) for user in users]))

    histories = sources(0)
    for nth in range(1, max(len(person.sources) for person in people)):
        histories = merged(histories, sources(nth))
    if not (rows := [row for person in people for _, row in person.events]):
        return histories
    new = Sequences.from_lists([[data.items.number(row["item_id"]) for _, row in own.events] for own in people])
    given, types = {name for row in rows for name in row}, {name: n for n, name in enumerate(data.event_types, 1)}
    columns: dict[str, Any] = {"times": np.array([row["timestamp"] for row in rows], float)} if data.has_clock else {}
    if "event_type" in given and types:
        columns["types"] = np.array([types.get(row.get("event_type", ""), 0) for row in rows], np.uint8)
    if "order_id" in given:
        columns["orders"] = order_codes(pl.Series([row.get("order_id") for row in rows], dtype=pl.String))
    if "disliked" in given:
        columns["disliked"] = np.array([row.get("disliked", False) for row in rows])
    if "weight" in given:
        columns["weights"] = np.array([row.get("weight", 1) for row in rows], np.float32)
    new = replace(new, **columns)
    return merged(histories, new.keep(new.items >= 0))


def segments_of(data: Dataset, people: Sequence[Person]) -> np.ndarray | None:
    users = [person.sources[0] if person.sources else None for person in people]
    if (
        not data.segment_columns
        or (codes := data.segments_of(np.array([data.users.number(user) for user in users]), users)) is None
    ):
        return None
    places = {name: n for n, name in enumerate(data.segment_columns)}
    for own, person in zip(codes, people, strict=True):
        logged = {name: v for _, row in person.events[-1:] for name, v in row.items() if name.startswith(OTHER)}
        for written, value in (person.columns | logged).items():
            if (name := plain(written.removeprefix(OTHER))) in places:
                own[places[name]] = 0 if value is None else code_of(name, value, data.segment_columns[name])
    return codes


def _by_columns(rows: Mapping[str, Mapping[str, Any]], key: str) -> list[pl.DataFrame]:
    """A frame for each set of columns, since one that a row does not name must stay as it is."""
    groups: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for name, row in rows.items():
        groups.setdefault(tuple(sorted(row)), []).append({**row, key: name})
    return [pl.DataFrame(own, dict.fromkeys([key, *names], pl.String)) for names, own in groups.items()]
