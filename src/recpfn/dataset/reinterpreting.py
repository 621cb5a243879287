"""Working out again, from the details that a dataset holds, which of its events count and which are dislikes."""

from dataclasses import replace

import numpy as np
import polars as pl

from recpfn.dataset.dataset import Dataset
from recpfn.dataset.event_batch import event_columns
from recpfn.dataset.sequences import Sequences
from recpfn.ingest.dislikes import mark_dislikes, rating_weights, with_rating_scale
from recpfn.ingest.options import EventOptions
from recpfn.ingest.schema import OTHER_PREFIX
from recpfn.ingest.statuses import find_status_columns, mark_cancelled


def reinterpret_events(data: Dataset, options: EventOptions) -> tuple[Dataset, EventOptions]:
    """Return the dataset as today's reader would take it, and the options with the scale of its ratings.

    Its events must not have been weighed by their ratings yet. No event is dropped, and the lines of a cancelled order
    become void.
    """
    events = data.events
    if events.details is not None:
        ratings = events.details.get_column("rating", default=None)
        options = with_rating_scale(options, ratings, pl.Series(events.settled.items))
        details, columns = _reinterpret(events.details, events.settled.columns, events.types, options)
        settled = Sequences(events.settled.offsets, events.settled.items, **columns)
        popularity = settled.popularity(len(events.settled_popularity))
        events = replace(events, settled=settled, settled_popularity=popularity, details=details)
    if events.recent is not None and events.recent_details is not None:
        details, columns = _reinterpret(events.recent_details, events.recent.columns, events.types, options)
        events = replace(events, recent=events.recent._replace(columns=columns), recent_details=details)
    return replace(data, events=events), options


def _reinterpret(
    details: pl.DataFrame, columns: dict[str, np.ndarray], types: tuple[str, ...], options: EventOptions
) -> tuple[pl.DataFrame, dict[str, np.ndarray]]:
    details = mark_dislikes(details, options)
    columns = columns | event_columns(details.drop("order_id", strict=False), types)
    if (of_rating := rating_weights(details, options)) is not None:
        columns["weights"] = of_rating.to_numpy() * columns.get("weights", np.float32(1))
    kept_as_text = [column for column in details if column.name.startswith(OTHER_PREFIX)]
    others = pl.DataFrame([column.alias(column.name.removeprefix(OTHER_PREFIX)) for column in kept_as_text])
    if options.status is None and (names := find_status_columns(others, others.columns, None, "The log")):
        orders = details.get_column("order_id", default=None)
        is_cancelled = mark_cancelled([others[name] for name in names], orders).to_numpy()
        if is_cancelled.any():
            columns["weights"] = np.where(is_cancelled, np.float32(0), columns.get("weights", np.float32(1)))
    return details, columns
