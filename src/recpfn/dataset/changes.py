"""A change to a dataset, and the one function that applies it. The library and the service both come through here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from recpfn.dataset.availability import with_unstated_trackers
from recpfn.dataset.compaction import compact
from recpfn.dataset.dataset import Dataset
from recpfn.dataset.numbering import FEW, IdMap
from recpfn.dataset.parts import IN_MEMORY, Partitioning
from recpfn.dataset.products import rows_for_variants, with_products_as_variants, with_variants_of
from recpfn.dataset.retention import with_events
from recpfn.dataset.revisions import revise_orders
from recpfn.errors import DataError
from recpfn.ingest.catalogue import join_text, merge_catalogues, text_columns_of
from recpfn.ingest.embeddings import Embeddings, merge_embeddings
from recpfn.ingest.ids import in_type
from recpfn.ingest.options import ItemOptions, ReadingOptions
from recpfn.ingest.schema import GUEST_PREFIX, ITEM_ID, ITEM_TEXT, USER_ID
from recpfn.io.names import option, plain


@dataclass(frozen=True)
class Change:
    """Everything that one update does. Its parts take effect in the order in which they stand here."""

    removed_users: Sequence[str] = ()
    merged_users: Mapping[str, str] = field(default_factory=dict)  # {guest: account}, all merged at once
    user_columns: Sequence[pl.DataFrame] = ()  # each frame's columns replace those of its users
    item_columns: Sequence[pl.DataFrame] = ()  # and likewise, in frames like a Catalogue's
    events: pl.DataFrame | None = None  # cleaned, like an EventLog's frame
    bots: pl.DataFrame | None = None  # the events that `max_user_events` took out of those
    cancelled: pl.DataFrame | None = None  # the lines of cancelled orders, which may be held from an earlier export
    drop_duplicates: bool = False  # even if the fit did not
    embeddings: Embeddings | None = None
    removed_items: Sequence[str] = ()


def check_id_types(data: Dataset, change: Change) -> None:
    """Refuse a change that would turn the dataset's integer ids into text."""
    if change.merged_users:
        _refuse_text_ids(data.users, pl.Series(list(change.merged_users.values()), dtype=pl.String), "user")
    if change.events is not None:
        _refuse_text_ids(data.users, change.events[USER_ID], "user")
        _refuse_text_ids(data.items, change.events[ITEM_ID].filter(~_are_products(data, change.events)), "item")
    for frame in change.item_columns:
        _refuse_text_ids(data.items, rows_for_variants(data, frame.select(ITEM_ID))[ITEM_ID], "item")


def update_dataset(
    data: Dataset, change: Change, options: ReadingOptions, partitioning: Partitioning = IN_MEMORY
) -> Dataset:
    """Return the dataset after the change. `options` are those that the dataset was first read with."""
    if change.removed_users or change.merged_users:
        leaving = pl.Series(change.removed_users, dtype=pl.String) if change.removed_users else None
        data = compact(data, leaving, renamed=change.merged_users, partitioning=partitioning)
    for frame in change.user_columns:
        table = frame if data.user_table is None else merge_catalogues(data.user_table, frame, USER_ID)
        data = replace(data, user_table=table)
    for frame in change.item_columns:
        data = _with_item_columns(data, rows_for_variants(data, frame), options.items)
    if change.events is not None:
        drop_duplicates = options.events.drop_duplicates or change.drop_duplicates
        event_options = options.events.model_copy(update={"drop_duplicates": drop_duplicates})
        events = with_products_as_variants(data, change.events)
        cancelled = None if change.cancelled is None else with_products_as_variants(data, change.cancelled)
        data, events = revise_orders(data, events, cancelled, partitioning)
        data = with_events(data, events, change.bots, event_options)
    if change.embeddings is not None:
        data = _with_embeddings(data, change.embeddings)
    if change.removed_items:
        data = _without_items(data, pl.Series(change.removed_items, dtype=pl.String))
    return data


def _with_item_columns(data: Dataset, frame: pl.DataFrame, options: ItemOptions) -> Dataset:
    """Replace some items' columns. If that changes a part of their text and the frame brings none, it is made anew."""
    catalogue = merge_catalogues(data.descriptions.catalogue, frame)
    catalogue = with_unstated_trackers(catalogue, data.descriptions.catalogue, frame)
    text_columns = text_columns_of(catalogue, options)
    changed_names = set(map(plain, frame.columns))
    if ITEM_TEXT not in frame.columns and any(plain(name) in changed_names for name in text_columns):
        changed = catalogue.join(frame, ITEM_ID, "semi")
        text = join_text(changed, text_columns, "The catalogue").alias(ITEM_TEXT)
        catalogue = merge_catalogues(catalogue, changed.select(ITEM_ID).with_columns(text))
    first_seen = data.descriptions.first_seen
    if len(new_ids := frame[ITEM_ID].filter(data.items.numbers(frame[ITEM_ID]) < 0)):
        arrived = new_ids.to_frame().with_columns(time=data.events.end)
        first_seen = arrived if first_seen is None else pl.concat([first_seen, arrived])
    descriptions = replace(data.descriptions, catalogue=catalogue, first_seen=first_seen)
    return replace(data, items=data.items.extend(frame[ITEM_ID]), descriptions=descriptions)


def _with_embeddings(data: Dataset, given: Embeddings) -> Dataset:
    rows = rows_for_variants(data, given.ids.to_frame(ITEM_ID).with_row_index("row"))
    if not rows[ITEM_ID].equals(given.ids):
        given = Embeddings(rows[ITEM_ID], given.vectors[rows["row"].to_numpy()])
    old = data.descriptions
    embeddings = merge_embeddings(old.embeddings, given, old.are_encoded)
    descriptions = replace(old, embeddings=embeddings, are_encoded=False)
    return replace(data, items=data.items.extend(given.ids), descriptions=descriptions)


def _without_items(data: Dataset, ids: pl.Series) -> Dataset:
    ids = with_variants_of(data, ids)
    if data.descriptions.removed is not None:
        ids = pl.concat([data.descriptions.removed[ITEM_ID], ids])
    return replace(data, descriptions=replace(data.descriptions, removed=ids.unique().sort().to_frame(ITEM_ID)))


def _are_products(data: Dataset, events: pl.DataFrame) -> pl.Series:
    """Mark the events that name a product. Its id need not have the type of its variants' ids."""
    return events[ITEM_ID] != with_products_as_variants(data, events)[ITEM_ID]


def _refuse_text_ids(known: IdMap, new: pl.Series, kind: str) -> None:
    def all_fit(ids: pl.Series) -> bool:
        return in_type(ids, known.type_name).dtype != pl.String

    if known.type_name == "String" or (len(new) <= FEW and all(key in known for key in new)):
        return
    new = new.filter(~new.str.starts_with(GUEST_PREFIX))  # guests were asked for, and their ids are text
    if not all_fit(new):
        odd = next(key for key in new.unique(maintain_order=True) if not all_fit(pl.Series([key])))
        raise DataError(
            f"The {kind} ids are integers, but a new one is {odd[:60]!r}. Correct it, or pass {option('text_ids')} to "
            "have all of them as text from now on."
        )
