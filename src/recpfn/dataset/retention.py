"""The options that look at a whole log, and not at one row. They must hold across updates as they do in one fit.

They are `drop_duplicates`, `keep_last` and `max_user_events`. A user with too many events is called a bot here.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from recpfn.dataset.compaction import compact, count_kept_events
from recpfn.dataset.dataset import Dataset
from recpfn.dataset.items import logged_titles_of
from recpfn.dataset.overlap import events_of_users, without_overlap
from recpfn.dataset.parts import IN_MEMORY, Partitioning
from recpfn.dataset.weighting import weigh_later_events, weigh_settled_events
from recpfn.ingest.events import check_clocks
from recpfn.ingest.future import window_start
from recpfn.ingest.options import EventOptions
from recpfn.ingest.schema import EVENT_IDENTITY, EVENT_KEY, ITEM_ID, USER_ID
from recpfn.ingest.strengths import strength_scale

USER = pl.col(USER_ID)


def with_events(data: Dataset, events: pl.DataFrame, bots: pl.DataFrame | None, options: EventOptions) -> Dataset:
    """Add the events that a dataset lacks. `bots` are those of users who passed `max_user_events` in this batch."""
    known_bots = [frame[USER_ID] for frame in (bots, data.set_aside) if frame is not None]
    events = _stack(events, bots)
    if options.drop_duplicates and events.height:
        if data.events.has_clock:
            identity = [name for name in EVENT_IDENTITY if name in events.columns]
            events = events.unique(identity, keep="first", maintain_order=True)
        events = _without_duplicates_of_held(data, events)
    events = weigh_later_events(data, events, options)
    events = without_overlap(data, events, has_strengths=strength_scale(options) is not None)
    if not known_bots:
        return append_events(data, events)
    is_bot = USER.is_in(pl.concat(known_bots).unique().implode())
    return _set_aside(append_events(data, events.filter(~is_bot)), options, data.set_aside, events.filter(is_bot))


def _without_duplicates_of_held(data: Dataset, events: pl.DataFrame) -> pl.DataFrame:
    """Drop every event that equals a held one, as `drop_duplicates` asks."""
    held = _stack(events_of_users(data, events[USER_ID].unique()), data.set_aside)
    all_columns = list(dict.fromkeys([*events.columns, *held.columns]))
    if data.events.has_clock:
        keys = [name for name in EVENT_IDENTITY if name in all_columns]
    else:
        keys = [name for name in all_columns if name not in ("title", EVENT_KEY)]
    new_keys = _stack(events, held.clear()).select(keys)
    held_keys = _stack(held, events.clear()).select(keys)
    unmatched = new_keys.with_row_index().join(held_keys, keys, "anti", nulls_equal=True)
    return events[unmatched["index"].sort()]


def apply_retention(data: Dataset, options: EventOptions, partitioning: Partitioning = IN_MEMORY) -> Dataset:
    """Compact the dataset, without the events that have grown too old and the users who have come to have too many."""
    start = -np.inf
    set_aside = data.set_aside
    if options.keep_last and data.events.has_clock:
        start = window_start(_latest_times(data), options.keep_last)
        set_aside = None if set_aside is None else set_aside.filter(pl.col("timestamp") >= start)
    if not options.max_user_events:
        return weigh_settled_events(compact(data, start=start, partitioning=partitioning), options, partitioning)

    counts = _event_counts(data, start, partitioning)
    if set_aside is not None:
        counts = pl.concat([counts, set_aside.group_by(USER_ID).len()]).group_by(USER_ID).sum()
    bots = counts.filter(pl.col("len") > options.max_user_events)[USER_ID]
    new_bots_events = events_of_users(data, bots)
    if set_aside is not None:  # with their old events gone, some may be under the limit again
        is_bot = USER.is_in(bots.implode())
        data = append_events(data, set_aside.filter(~is_bot))
        set_aside = set_aside.filter(is_bot)
    leaving = new_bots_events[USER_ID].unique() if new_bots_events.height else None
    data = weigh_settled_events(compact(data, leaving, start, partitioning=partitioning), options, partitioning)
    return _set_aside(data, options, new_bots_events, set_aside)


def append_events(data: Dataset, frame: pl.DataFrame) -> Dataset:
    """Append events. All numbers stay as they are, so the cost does not grow with the log."""
    if not frame.height:
        return data
    check_clocks(data.events.has_clock, "timestamp" in frame.columns)
    users = data.users.extend(frame[USER_ID])
    items = data.items.extend(frame[ITEM_ID])
    events = data.events.append(frame, users.numbers(frame[USER_ID]), items.numbers(frame[ITEM_ID]))
    descriptions = data.descriptions
    if (titles := logged_titles_of(frame)).height:
        descriptions = replace(descriptions, logged_titles=_stack(descriptions.logged_titles, titles))
    return replace(data, users=users, items=items, events=events, descriptions=descriptions)


def _latest_times(data: Dataset) -> np.ndarray:
    """Return times among which the log's latest is sure to be."""
    settled = data.events.settled
    times = [settled.column("times")[settled.last_positions]]
    if data.events.recent is not None:
        times.append(data.events.recent.columns["times"])
    if data.set_aside is not None:
        times.append(data.set_aside["timestamp"].to_numpy())
    return np.concatenate(times)


def _event_counts(data: Dataset, start: float, partitioning: Partitioning) -> pl.DataFrame:
    """Count each user's events from `start` on."""
    counts = count_kept_events(data, np.ones(len(data.users), bool), start, partitioning).by_user
    return pl.DataFrame({USER_ID: data.users.text, "len": counts.astype(np.uint32)})


def _set_aside(data: Dataset, options: EventOptions, *bots_events: pl.DataFrame | None) -> Dataset:
    """Keep just enough of each bot's latest events to show that it still is one."""
    events = _stack(*bots_events)
    if "timestamp" in events.columns:
        events = events.sort("timestamp", maintain_order=True)
    n_later_events = pl.int_range(pl.len()).reverse().over(USER)
    events = events.filter(n_later_events <= (options.max_user_events or np.inf))
    return replace(data, set_aside=events if events.height else None)


def _stack(*frames: pl.DataFrame | None) -> pl.DataFrame:
    return pl.concat([frame for frame in frames if frame is not None], how="diagonal")
