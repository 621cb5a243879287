"""Events that come after a fit, read as that fit's were."""

import warnings
from dataclasses import replace
from typing import Any

import polars as pl

from recpfn.data.cleaning import GUEST
from recpfn.data.dataset import Dataset
from recpfn.data.events import EventLog, events_of, load_events
from recpfn.data.ids import in_type
from recpfn.data.names import candidates
from recpfn.data.numbering import IdMap
from recpfn.data.options import EventOptions
from recpfn.data.unnesting import with_objects_opened
from recpfn.errors import DataError, DataWarning
from recpfn.io.names import option, plain
from recpfn.io.tables import Table, is_path

NEEDING = {  # the options that rest on each role
    "event": ("keep_events", "event_weights", "dislikes"),
    "rating": ("liked_from",),
    "quantity": ("returns",),
}
MEANINGS = ("event", "order", "rating", "quantity", "dislikes", "liked_from", "returns", "counters")


def read_later(events: Any, fitted: EventOptions, since: tuple[str, float] | None = None) -> EventLog:
    """A file must have the columns that the options name. A frame need not."""
    table = load_events(events, fitted, since)
    return events_of(table, fitted if is_path(events) else options_for(table, fitted))


def options_for(table: Table, fitted: EventOptions) -> EventOptions:
    """Those whose columns the frame has, by their given names or by usual ones."""
    columns = with_objects_opened(table, "item", fitted.item).frame.columns
    names, lacking = set(map(plain, columns)), list[str]()
    for role in ("user", "item", "time", "text", "event", "order", "quantity", "price", "rating", "guests"):
        given = getattr(fitted, role)
        named = given if isinstance(given, tuple) else [given] if given and isinstance(given, str) else []
        if not set(map(plain, named)) <= names:
            lacking.append(role)
        if (role in lacking or not given or given is True) and not any(candidates(columns, role)):
            lacking += NEEDING.get(role, [role] * (role == "guests"))
    changes = {name: EventOptions.model_fields[name].default for name in lacking}
    if isinstance(fitted.minimum, dict):
        own = {name if plain(name) in names else _role_of(name): least for name, least in fitted.minimum.items()}
        changes["minimum"] = {name: least for name, least in own.items() if plain(name) in names}
    elif not any(candidates(columns, "value")):
        changes["minimum"] = None
    return fitted.model_copy(update=changes)


def _role_of(name: str) -> str:
    return next((role for role in ("quantity", "price", "rating") if any(candidates([name], role))), name)


def meanings_for(table: Table, fitted: EventOptions) -> EventOptions:
    """For a frame of histories: what an event means, without the cleaning."""
    own = options_for(table, EventOptions.model_construct(**{name: getattr(fitted, name) for name in MEANINGS}))
    return own.model_copy(update={"guests": False})


def warn_of_other_times(log: EventLog, data: Dataset) -> None:
    times = log.frame.get_column("timestamp", default=pl.Series(dtype=pl.Float64))
    if data.has_clock and not data.has_counters and len(times) and (times < 1e8).all():
        message = f"{log.report.source} has times such as {times[0]:g}, where the log has dates."
        warnings.warn(message, DataWarning, stacklevel=5)


def refuse_text_ids(known: IdMap, new: pl.Series, kind: str) -> None:
    """Guests were asked for, and their ids are text."""

    def fits(ids: pl.Series) -> bool:
        return in_type(ids, known.type_name).dtype != pl.String

    if known.type_name == "String" or fits(new := new.filter(~new.str.starts_with(GUEST))):
        return
    odd = next(key for key in new.unique(maintain_order=True) if not fits(pl.Series([key])))
    raise DataError(
        f"The {kind} ids are integers, but a new one is {odd[:60]!r}. Correct it, or pass {option('text_ids')} to "
        "have all of them as text from now on."
    )


def from_time(log: EventLog, start: float) -> EventLog:
    def kept(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.filter(pl.col("timestamp") >= start) if "timestamp" in frame.columns else frame

    return replace(log, frame=kept(log.frame), bots=None if log.bots is None else kept(log.bots))
