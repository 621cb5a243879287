"""From what a caller hands to `fit` and `update` to a dataset, or to a change of one."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from recpfn.arguments import EmbeddingsLike, TableLike
from recpfn.dataset.changes import Change
from recpfn.dataset.dataset import Dataset
from recpfn.dataset.mismatches import check_kind_of_times, warn_of_unusable_items, warn_of_unusable_users
from recpfn.dataset.overlap import renumber_baskets
from recpfn.dataset.products import with_products_as_variants
from recpfn.dataset.retention import with_events
from recpfn.dataset.revisions import with_cancellations
from recpfn.dataset.weighting import weigh_settled_events
from recpfn.engine.origin import Origin, Removals
from recpfn.engine.snapshot import Snapshot
from recpfn.errors import DataError
from recpfn.ingest.catalogue import Catalogue, ItemsLike, read_items
from recpfn.ingest.embeddings import Embeddings, read_embeddings
from recpfn.ingest.events import EventLog
from recpfn.ingest.future import GRACE, clamp_future_times, watermark_of
from recpfn.ingest.incremental import from_time, read_increment
from recpfn.ingest.options import EventOptions, ItemOptions
from recpfn.ingest.shapes.layout import EACH_ROW, ROW_USER
from recpfn.ingest.users import read_user_table
from recpfn.io.names import option
from recpfn.io.tables import is_path
from recpfn.model.scorer import EvidenceScorer
from recpfn.zoo.model import Model


def dataset_of(
    log: EventLog, catalogue: Catalogue | None, embeddings: Embeddings | None, users: TableLike | None
) -> tuple[Dataset, Origin]:
    """Return a log that is in memory, with its catalogue, as a settled dataset."""
    data = Dataset.of(
        with_catalogued_ids(clamp_future_times(log.frame), catalogue),
        None if catalogue is None else catalogue.frame,
        embeddings,
        user_table=None
        if users is None
        else read_user_table(
            users, log.options.fitted["user"][0] if "user" in log.options.fitted else log.options.user
        ),
        user_type=log.user_type,
        item_type=log.item_type,
        session_gap=log.options.session_gap,
        product_column=None if catalogue is None else catalogue.product_column,
    )
    data = weigh_settled_events(data, log.options)
    if log.cancelled is not None:
        data = with_cancellations(data, with_catalogued_ids(log.cancelled, catalogue), data.events.end)
    origin = first_origin(data, log.options, catalogue, log.from_pandas)
    if log.bots is not None:
        data = with_events(data, log.frame.clear(), log.bots, log.options)
    return data, origin


def first_origin(data: Dataset, options: EventOptions, catalogue: Catalogue | None, from_pandas: bool) -> Origin:
    item_options = ItemOptions() if catalogue is None else catalogue.options
    times = data.events.settled.times
    read_until = watermark_of(times) if times is not None and len(times) else None
    return Origin(options, item_options, from_pandas, read_until=read_until, began_empty=not len(data.events))


def with_catalogued_ids(events: pl.DataFrame, catalogue: Catalogue | None) -> pl.DataFrame:
    """Give each event that names a product, and not an item, the first of that product's variants."""
    if catalogue is None or catalogue.product_column is None:
        return events
    only_catalogue = Dataset.of(events.clear(), catalogue.frame, product_column=catalogue.product_column)
    return with_products_as_variants(only_catalogue, events)


def warn_of_unusable_inputs(
    model: Model, data: Dataset, logged: pl.Series, catalogue: Catalogue | None, embeddings: Embeddings | None
) -> None:
    """Warn of side information that cannot help. `logged` are the log's distinct items."""
    scorer = model.new_scorer()
    warn_of_unusable_items(logged, catalogue, embeddings, scorer.uses_vectors)
    warn_of_unusable_users(data, isinstance(scorer, EvidenceScorer))


def read_later_events(
    snapshot: Snapshot, events: TableLike, options: EventOptions | None = None, only_new: bool = False
) -> EventLog:
    """Read events as the fit's were read. With `only_new`, a database need not send the rows that were read before."""
    options = options or snapshot.event_options
    time_column = options.time[0] if options.time else next(iter(options.preferred[2:]), "")
    return read_increment(events, options, (time_column, _start_of_new(snapshot)) if only_new else None)


def expect_first_log(snapshot: Snapshot, log: EventLog) -> Snapshot:
    """Return a snapshot that has no events, with the options, the type of ids and the clock of this log."""
    blank = Dataset.of(log.frame.clear(), user_type=log.user_type)
    events = replace(blank.events, settled_popularity=snapshot.data.events.settled_popularity)
    data = replace(
        snapshot.data, users=blank.users, events=events, user_type=log.user_type, session_gap=log.options.session_gap
    )
    return replace(
        snapshot, data=data, origin=replace(snapshot.origin, events=log.options, from_pandas=log.from_pandas)
    )


def advance_watermark(snapshot: Snapshot, change: Change) -> Snapshot:
    """Return the snapshot with a note of how far an update has read."""
    if change.events is None or not snapshot.data.events.has_clock or "timestamp" not in change.events.columns:
        return snapshot
    times = change.events["timestamp"].to_numpy()
    latest = max(_watermark(snapshot), watermark_of(times) if len(times) else -math.inf)
    return replace(snapshot, origin=replace(snapshot.origin, read_until=latest))


def read_change(
    snapshot: Snapshot,
    events: TableLike | EventLog | None = None,
    items: ItemsLike | None = None,
    embeddings: EmbeddingsLike | None = None,
    users: TableLike | None = None,
    only_new: bool = False,
) -> Change:
    """Read and clean the arguments of an update."""
    origin = snapshot.origin
    change = Change()
    if events is not None:
        log = events if isinstance(events, EventLog) else read_later_events(snapshot, events, only_new=only_new)
        if only_new:
            log = from_time(log, _start_of_new(snapshot))
        check_kind_of_times(log, snapshot.data)
        frame = clamp_future_times(log.frame, snapshot.data.events.settled.times)
        if EACH_ROW in log.options.fitted.get("user", ()) and log.report.columns["user"] == ROW_USER:
            frame = renumber_baskets(snapshot.data, frame)
        bots = None if log.bots is None else origin.tombstones.reassign(log.bots)
        cancelled = None if log.cancelled is None else origin.tombstones.reassign(log.cancelled)
        change = Change(
            events=origin.tombstones.reassign(frame),
            bots=bots,
            cancelled=cancelled,
            drop_duplicates=log.options.drop_duplicates,
        )
    catalogue = None
    if items is not None:
        options: dict[str, Any] = dict(origin.items) if is_path(items) else {}
        options |= {"product": "", "fitted": origin.items.fitted}  # the dataset knows its product column already
        catalogue = items if isinstance(items, Catalogue) else read_items(items, **options)
    if users is not None:
        table = origin.tombstones.without_departed(
            read_user_table(users, origin.events.user), snapshot.data, change.events
        )
        change = replace(change, user_columns=[table])
    return replace(
        change,
        item_columns=() if catalogue is None else [catalogue.frame],
        embeddings=None if embeddings is None else read_embeddings(embeddings, catalogue),
    )


def _watermark(snapshot: Snapshot) -> float:
    return snapshot.data.events.end if snapshot.origin.read_until is None else snapshot.origin.read_until


def _start_of_new(snapshot: Snapshot) -> float:
    """Return the time from which `only_new` reads. It allows for late rows, since held ones are cancelled anyway."""
    if not snapshot.data.events.has_clock:
        raise DataError(f"{option('only_new')} needs a log with a time column.")
    return _watermark(snapshot) - (0 if snapshot.data.events.has_counters else GRACE)


class FitInputs(NamedTuple):
    """The arguments of `RecPFN.fit` that bring data."""

    events: Any
    items: Any
    embeddings: Any
    users: Any
    read_options: Mapping[str, Any]
    removals: Removals = Removals()  # of the recommender that this fit replaces
