"""Changes of known items that only rules and names see, such as a stock feed's. No table is rebuilt for them.

A service answers from the snapshots that these functions return. It neither saves nor refits them.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

import polars as pl

from recpfn.dataset.changes import Change, update_dataset
from recpfn.dataset.decisions import mark_catalogued
from recpfn.dataset.live_catalogue import Cells
from recpfn.engine.ranking.exploring import holds_launch_dates
from recpfn.engine.snapshot import Snapshot


def edit_items(snapshot: Snapshot, posted: Mapping[str, Cells], removed: Collection[str] = ()) -> Snapshot | None:
    """Lay cells over the catalogue, at the cost of their items alone. Return None if the dataset itself must change."""
    catalogue = snapshot.catalogue
    changes = {}
    for item_id, cells in posted.items():
        item = snapshot.data.items.number(item_id)
        if (changed := catalogue.find_changed_cells(item, cells)) is None:
            return None
        changes[item] = changed
    if _changes_more_than_cells(snapshot, changes) or (edited := catalogue.with_cells(changes)) is None:
        return None
    if removed:
        edited = edited.without_items(snapshot.item_ids.all_named_by(pl.Series(list(removed))).items)
    return replace(snapshot, edited_catalogue=edited)


def rewrite_items(snapshot: Snapshot, change: Change) -> Snapshot:
    """Put all edits so far and a further change into the dataset, which takes a pass over the catalogue."""
    options = snapshot.origin.reading_options
    data = update_dataset(snapshot.data, snapshot.catalogue.as_change(), options)
    return replace(snapshot, data=update_dataset(data, change, options), edited_catalogue=None)


def _changes_more_than_cells(snapshot: Snapshot, changes: Mapping[int, Cells]) -> bool:
    """Tell whether edits add an item to a complete catalogue, or change which items are new."""
    data = snapshot.data
    if snapshot.origin.decisions.is_catalogue_complete:
        is_catalogued = data.cache.get_or_compute("catalogued", lambda: mark_catalogued(data))
        if not all(is_catalogued[item] for item in changes):
            return True
    return any(holds_launch_dates(data, name) for name in {name for cells in changes.values() for name in cells})
