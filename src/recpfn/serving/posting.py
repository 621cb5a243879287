"""From posted events to the journal's, cleaned as the fit's log was."""

import time
from collections.abc import Sequence
from typing import Any

import polars as pl

from recpfn.data.cleaning import OTHER
from recpfn.data.events import events_of
from recpfn.data.later import options_for
from recpfn.data.options import EventOptions
from recpfn.io.tables import Table
from recpfn.serving.journal import Change, Posted
from recpfn.serving.messages import Event, as_cell, seconds_of
from recpfn.snapshot import Snapshot

VALUES = ("event_type", "order_id", "quantity", "price", "rating")
OF_ONE_ROW = ("keep_events", "event_weights", "dislikes", "liked_from", "returns", "minimum", "drop_items", "missing")
PLACE = "recpfn place"


def posted(snapshot: Snapshot, events: Sequence[Event], logs_outcomes: bool) -> list[Posted]:
    """One that an option drops has no values. An option whose column an event lacks does not apply to it."""
    now, latest, options = time.time(), snapshot.latest_plausible, snapshot.event_options
    rows: list[dict[str, Any]] = []
    for event in events:
        row = {OTHER + name: as_cell(value) for name, value in (event.columns or {}).items()}
        row |= {name: value for name in VALUES if (value := getattr(event, name)) is not None}
        if event.event_type is not None:
            row["event_type"] = event.event_type.strip().lower()
        moment = now if event.timestamp is None else seconds_of(event.timestamp, options.counters)
        rows.append(row | {"item_id": event.item_id, "timestamp": now if moment > latest else moment})
    kept = (
        _cleaned(rows, options)
        if any(getattr(options, name) not in (None, False, (), {}) for name in OF_ONE_ROW)
        else rows
    )
    return [
        Posted(str(event.id), Change("event", str(event.user_id), own), _outcome(event, row) if logs_outcomes else None)
        for event, row, own in zip(events, rows, kept, strict=True)
    ]


def _cleaned(rows: list[dict[str, Any]], fitted: EventOptions) -> list[dict[str, Any]]:
    given = {name: getattr(fitted, name) for name in OF_ONE_ROW}
    options = EventOptions.model_construct(**given, user="user_id", item="item_id", time=(), text=(), preferred=("",))
    groups: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for place, row in enumerate(rows):
        own = {name.removeprefix(OTHER): value for name, value in row.items() if name != "timestamp"}
        groups.setdefault(tuple(own), []).append(own | {"user_id": "anyone", PLACE: place})
    kept: list[dict[str, Any]] = [{} for _ in rows]
    for group in groups.values():
        table = Table(pl.DataFrame(group), "The events")
        for row in events_of(table, options_for(table, options)).frame.iter_rows(named=True):
            place = int(row[OTHER + PLACE])
            kept[place] = rows[place] | {name: row[name] for name in ("weight", "disliked") if name in row}
    return kept


def _outcome(event: Event, row: dict[str, Any]) -> tuple:
    revenue = None if event.price is None else event.price * (1 if event.quantity is None else event.quantity)
    return event.item_id, row.get("event_type"), event.order_id, revenue, event.answer_id
