"""Events that come after a fit, read as that fit's were."""

from dataclasses import replace
from typing import Any

import polars as pl

from recpfn.ingest.dislikes import RATING_RANGE
from recpfn.ingest.events import EventLog, events_of, load_events
from recpfn.ingest.options import EventOptions
from recpfn.ingest.roles.names import candidates, has_name
from recpfn.ingest.shapes.nested import with_objects_opened
from recpfn.io.names import plain
from recpfn.io.tables import LoadedTable, is_path

NAMING = ("user", "item", "time", "text", "event", "order", "quantity", "price", "rating", "guests", "chosen", "status")
RESTING_ON = {  # the options that need each role
    "event": ("keep_events", "event_weights", "dislikes"),
    "rating": ("liked_from",),
    "guests": ("guests",),
}
MEANINGS = ("event", "order", "rating", "quantity", "dislikes", "liked_from", "unrated", "returns", "counters")


def read_increment(events: Any, fitted: EventOptions, since: tuple[str, float] | None = None) -> EventLog:
    """Read events with a fit's options. A file must have the columns that those name, and a frame need not."""
    table = load_events(events, fitted, since)
    return events_of(table, fitted if is_path(events) else options_for(table, fitted))


def options_for(table: LoadedTable, fitted: EventOptions) -> EventOptions:
    """Return the options whose columns a frame has, by their given names or by usual ones."""
    columns = with_objects_opened(table, "item", fitted.item).frame.columns
    names = set(map(plain, columns))
    lacking: list[str] = []
    for role in NAMING:
        given = getattr(fitted, role)
        named = [given] if given and isinstance(given, str) else given if isinstance(given, tuple) else []
        has_named = set(map(plain, named)) <= names
        if not has_named:
            lacking.append(role)
        has_found = any(name in columns for name in fitted.fitted.get(role, ()))
        if role in RESTING_ON and not (named and has_named) and not has_found and not any(candidates(columns, role)):
            lacking += RESTING_ON[role]
    if fitted.returns and not any(candidates(columns, "quantity")):
        lacking.append("returns")  # which by default needs no such column
    changes = {name: EventOptions.model_fields[name].default for name in lacking}
    if isinstance(fitted.minimum, dict):
        least = {name if plain(name) in names else _role_of(name): value for name, value in fitted.minimum.items()}
        changes["minimum"] = {name: value for name, value in least.items() if plain(name) in names}
    elif not any(candidates(columns, "value")):
        changes["minimum"] = None
    return fitted.model_copy(update=changes)


def meanings_for(table: LoadedTable, fitted: EventOptions) -> EventOptions:
    """Return the options for a frame of histories: those that say what an event means, and none that clean."""
    meanings = EventOptions.model_construct(**{name: getattr(fitted, name) for name in MEANINGS})
    scale = {name: values for name, values in fitted.fitted.items() if name == RATING_RANGE}
    return options_for(table, meanings).model_copy(update={"guests": False, "fitted": {"item": (), **scale}})


def from_time(log: EventLog, start: float) -> EventLog:
    """Return the log without its events before a time."""

    def keep(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.filter(pl.col("timestamp") >= start) if "timestamp" in frame.columns else frame

    return replace(log, frame=keep(log.frame), bots=None if log.bots is None else keep(log.bots))


def _role_of(name: str) -> str:
    return next((role for role in ("quantity", "price", "rating") if has_name(name, role)), name)
