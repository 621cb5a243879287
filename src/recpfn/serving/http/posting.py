"""Posted changes: cleaning events as those of `update` are, and finding what the folder does not know."""

import math
import time
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from recpfn.dataset.weighting import weigh_later_events
from recpfn.engine.snapshot import Snapshot
from recpfn.errors import DataError
from recpfn.ingest.dislikes import RATING_RANGE
from recpfn.ingest.event_types import is_return
from recpfn.ingest.events import events_of
from recpfn.ingest.future import latest_plausible
from recpfn.ingest.incremental import options_for
from recpfn.ingest.options import EventOptions
from recpfn.ingest.schema import ITEM_ID, OTHER_PREFIX, USER_ID
from recpfn.ingest.strengths import strength_scale
from recpfn.io.names import literal_name, plain
from recpfn.io.tables import LoadedTable
from recpfn.io.time_units import SMALLEST_DATE
from recpfn.serving.http.messages import Event, as_cell, seconds_of
from recpfn.serving.http.replies import Unknown
from recpfn.serving.journal.entries import Operation, Outcome, Posted

VALUES = ("event_type", "order_id", "quantity", "price", "rating")
# The options that look at one row. Those that look at the whole log apply when the events enter the folder.
ROW_OPTIONS = (
    *("keep_events", "event_weights", "dislikes", "liked_from", "unrated", "returns"),
    *("minimum", "drop_items", "missing", "no_user", "chosen"),
)
CLEANED = (USER_ID, ITEM_ID, "event_type", "order_id", "weight", "disliked")
PLACE = "recpfn place"


def clean_events(snapshot: Snapshot, events: Sequence[Event], logs_outcomes: bool) -> list[Posted]:
    """Clean events with the options of the fit. An option whose column an event lacks does not apply to it."""
    options = snapshot.event_options
    times = snapshot.data.events.settled.times
    latest = math.inf if times is None else latest_plausible(times)
    rows = [_row_of(event, latest, options.counters) for event in events]
    if times is not None and not options.counters and min(row["timestamp"] for row in rows) < SMALLEST_DATE:
        raise DataError("A timestamp is too small to be a date, and the log has dates. Leave it out to mean now.")
    found = []
    for event, row, kept in zip(events, rows, _weigh(snapshot, _clean(rows, options)), strict=True):
        user = kept.pop(USER_ID, row[USER_ID])
        outcome = _outcome(event, row, kept) if logs_outcomes else None
        found.append(Posted(str(event.id), Operation("event", user, kept), outcome))
    return found


def unknown_in_events(snapshot: Snapshot, events: Sequence[Event], cleaned: Sequence[Posted]) -> Unknown:
    """Return the items of the kept events, and the types and columns of all, that the log has never had."""
    held = snapshot.data.events
    options = snapshot.event_options
    types = {name.lower() for name in (*held.types, *options.keep_events, *options.dislikes, *options.event_weights)}
    columns = [name for frame in (held.details, held.recent_details) if frame is not None for name in frame.columns]
    columns += [name for names in options.fitted.values() for name in names]
    given_types = (event.event_type.strip() for event in events if event.event_type is not None)
    return Unknown(
        items=unknown_items(snapshot, (event.change.values[ITEM_ID] for event in cleaned if event.change.values)),
        event_types=[
            name for name in dict.fromkeys(given_types) if name.lower() not in types and not is_return(name.lower())
        ],
        columns=unknown_columns(
            (name for event in events for name in event.columns or ()),
            [*snapshot.data.segment_columns, *(name.removeprefix(OTHER_PREFIX) for name in columns)],
        ),
    )


def unknown_items(snapshot: Snapshot, items: Iterable[object]) -> list[str]:
    return [item for item in dict.fromkeys(map(str, items)) if snapshot.item_ids.number(item) < 0]


def unknown_columns(names: Iterable[str], known: Iterable[str]) -> list[str]:
    known = set(known)
    spelt_otherwise = [name for name in dict.fromkeys(names) if name not in known]
    plain_names = set(map(plain, known)) if spelt_otherwise else set()
    return [name for name in spelt_otherwise if plain(name) not in plain_names]


def _row_of(event: Event, latest: float, counters: bool) -> dict[str, Any]:
    row = {OTHER_PREFIX + name: as_cell(value) for name, value in (event.columns or {}).items()}
    row |= {name: value for name in VALUES if (value := getattr(event, name)) is not None}
    moment = math.inf if event.timestamp is None else seconds_of(event.timestamp, counters)
    if moment >= latest:
        moment = time.time()
    return row | {USER_ID: event.user_id, ITEM_ID: event.item_id, "timestamp": moment}


def _clean(rows: list[dict[str, Any]], fitted: EventOptions) -> list[dict[str, Any]]:
    """Return each row as cleaning leaves it, or an empty one if it is dropped."""
    found = {name: fitted.fitted[name] for name in ("no user", "shown types", RATING_RANGE) if name in fitted.fitted}
    options = EventOptions.model_construct(
        **{name: getattr(fitted, name) for name in ROW_OPTIONS},
        user=USER_ID,
        item=ITEM_ID,
        event="event_type",
        order="order_id",
        quantity="quantity",
        rating="rating",
        time=(),
        text=(),
        guests="order_id" if fitted.fitted.get("guests") else None if fitted.guests is None else False,
        fitted={"item": (ITEM_ID,), **found},
    )
    with_same_columns: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for place, row in enumerate(rows):
        cells = {literal_name(name.removeprefix(OTHER_PREFIX)): row[name] for name in row if name != "timestamp"}
        with_same_columns.setdefault(tuple(cells), []).append(cells | {PLACE: place})
    kept: list[dict[str, Any]] = [{} for _ in rows]
    for group in with_same_columns.values():
        table = LoadedTable(pl.DataFrame(group), "The events")
        for clean in events_of(table, options_for(table, options)).frame.iter_rows(named=True):
            place = int(clean[OTHER_PREFIX + PLACE])
            row = rows[place] | {name: clean[name] for name in CLEANED if name in clean}
            kept[place] = {name: value for name, value in row.items() if value is not None}
    return kept


def _weigh(snapshot: Snapshot, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return cleaned rows with the weights that their strengths will have in the folder."""
    kept = [row for row in rows if row]
    if not kept or strength_scale(snapshot.event_options) is None:
        return rows
    frame = pl.DataFrame(kept, infer_schema_length=None).with_columns(pl.col(ITEM_ID).cast(pl.String))
    weighed = weigh_later_events(snapshot.data, frame, snapshot.event_options)
    if "weight" not in weighed.columns:
        return rows
    weights = iter(weighed["weight"].fill_null(1))
    return [row | {"weight": next(weights)} if row else row for row in rows]


def _outcome(event: Event, row: dict[str, Any], kept: dict[str, Any]) -> Outcome:
    """Return what experiments count. An event with a negative quantity is a return, whatever its type says."""
    quantity = 1 if event.quantity is None else event.quantity
    event_type = None if event.event_type is None else event.event_type.strip().lower()
    return Outcome(
        item_id=kept.get(ITEM_ID, row[ITEM_ID]),
        event_type="return" if quantity < 0 else event_type,
        order_id=row.get("order_id"),
        revenue=None if event.price is None else event.price * quantity,
        answer_id=event.answer_id,
        dated=row["timestamp"] if event.timestamp is not None and row["timestamp"] >= SMALLEST_DATE else None,
    )
