"""Applying journal entries to a snapshot, through the library's own `Change`."""

import bisect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import TypeVar

import polars as pl

from recpfn.dataset.changes import Change, check_id_types, update_dataset
from recpfn.dataset.overlap import mark_held
from recpfn.dataset.products import with_products_as_variants
from recpfn.engine.changing import apply_change, record_departures
from recpfn.engine.editing import edit_items, rewrite_items
from recpfn.engine.snapshot import Snapshot
from recpfn.errors import DataError
from recpfn.ingest.schema import USER_ID
from recpfn.serving.journal.entries import Entry, News, Operation
from recpfn.serving.journal.pending import Pending, event_frame

GROWTH = 0.1  # the share by which the log may grow before a refresh adapts the networks to it anew
SMALL_EDIT = 10  # items

Result = TypeVar("Result")
OnFault = Callable[[int, Exception], None]


def check_operations(snapshot: Snapshot, operations: Sequence[Operation], text_ids: bool) -> None:
    """Refuse, before they are acknowledged, operations that `update` would refuse."""
    pending = _sum_of(operations)
    change = pending.change(snapshot.data)
    if not text_ids:
        check_id_types(snapshot.data, change)
    changed_cells = [  # finding them checks the titles
        snapshot.catalogue.find_changed_cells(snapshot.data.items.number(item), cells)
        for item, cells in pending.item_cells.items()
    ]
    if None in changed_cells or change.user_columns:
        update_dataset(snapshot.data, change, snapshot.origin.reading_options)


def with_small_edit(snapshot: Snapshot, operations: Sequence[Operation]) -> Snapshot | None:
    """Check and apply a few changes of known items' columns. Return None for any others, or if that would be slow."""
    if len(operations) > SMALL_EDIT or any(
        kind != "item" or key not in snapshot.data.items for kind, key, _ in operations
    ):
        return None
    return edit_items(snapshot, _sum_of(operations).item_cells)


def check_belonging(folder: Path, position: int, news: News) -> None:
    """Refuse a folder that lacks entries which its journal no longer has."""
    if position < news.dropped:
        raise DataError(
            f"{folder} lacks events or removals that its journal has handed over, so it is another folder or an older "
            "copy. Put the right one back, or give this one a new journal."
        )


def with_stock_of(snapshot: Snapshot, entries: Sequence[Entry], on_fault: OnFault) -> Snapshot:
    """Return the snapshot with the entries' changes to known items. New items wait for a refresh."""

    def apply(usable: Sequence[Entry]) -> Snapshot:
        if not usable:
            return snapshot
        pending = Pending().take(usable)
        edited = edit_items(snapshot, pending.item_cells, pending.removed_items)
        return edited or rewrite_items(snapshot, pending.change(snapshot.data))

    def counts_at_once(operation: Operation) -> bool:
        return operation.kind == "remove item" or (operation.kind == "item" and operation.key in snapshot.data.items)

    return without_faulty(apply, [entry for entry in entries if counts_at_once(entry.change)], on_fault)


def without_held_values(snapshot: Snapshot, entries: Sequence[Entry]) -> list[Entry]:
    """Return the entries, in which an event that the folder holds already, as from an export, has no values."""
    data = snapshot.data
    entries = list(entries)
    places = [n for n, entry in enumerate(entries) if entry.change.kind == "event" and entry.change.key in data.users]
    if places:
        rows = [entries[place].change.values | {USER_ID: entries[place].change.key} for place in places]
        with suppress(pl.exceptions.PolarsError, TypeError):  # the refresh sets a faulty entry aside
            events = with_products_as_variants(data, event_frame(rows, data.events.has_clock))
            for place in compress(places, mark_held(data, events)):
                entries[place] = entries[place]._replace(change=entries[place].change._replace(values={}))
    return entries


def with_entries(snapshot: Snapshot, journal: str, news: News, readapts: bool, on_fault: OnFault) -> Snapshot:
    """Return the snapshot with all the entries in its tables, and a note of the last one's number."""
    origin = snapshot.origin

    def sum_and_check(usable: Sequence[Entry]) -> tuple[Pending, Change]:
        pending = Pending(tombstones=origin.tombstones).take(usable)
        change = pending.change(snapshot.data)
        update_dataset(snapshot.data, replace(change, removed_users=(), merged_users={}), origin.reading_options)
        return pending, change

    pending, change = without_faulty(sum_and_check, news.entries, on_fault)
    n_unread = origin.unread + (0 if change.events is None else change.events.height)
    has_grown = n_unread > GROWTH * len(snapshot.data.events.settled.items)
    snapshot = replace(snapshot, origin=replace(origin, journal=origin.journal | {journal: news.head}))
    return apply_change(record_departures(snapshot, pending.departures), change, readapts or has_grown)


def without_faulty(apply: Callable[[Sequence[Entry]], Result], entries: Sequence[Entry], on_fault: OnFault) -> Result:
    """Return `apply(entries)`. Each entry that makes it fail is found by bisection, reported and left out."""

    def fault_of(some: Sequence[Entry]) -> Exception | None:
        try:
            apply(some)
        except (OSError, MemoryError):  # these are no fault of an entry
            raise
        except Exception as error:
            return error
        return None

    usable = list(entries)
    while True:
        try:
            return apply(usable)
        except Exception:
            count = bisect.bisect_left(range(len(usable) + 1), True, key=lambda n: fault_of(usable[:n]) is not None)
            if not 0 < count <= len(usable) or (fault := fault_of(usable[:count])) is None:
                raise
        on_fault(usable.pop(count - 1).number, fault)


def _sum_of(operations: Sequence[Operation]) -> Pending:
    return Pending().take(Entry(number, 0, operation) for number, operation in enumerate(operations))
