"""The options that look at a whole log, and not at one row: they must hold across updates as they do in one fit."""

from dataclasses import replace

import numpy as np
import polars as pl

from recpfn.data.dataset import Dataset
from recpfn.data.details import stacked
from recpfn.data.future import window_start
from recpfn.data.options import EventOptions

IDENTITY = ("user_id", "item_id", "timestamp", "event_type", "order_id")
USER = pl.col("user_id")


def with_events(data: Dataset, events: pl.DataFrame, bots: pl.DataFrame | None, options: EventOptions) -> Dataset:
    """`bots` are the events of those who passed `max_user_events` within this batch."""
    known = [own["user_id"] for own in (bots, data.set_aside) if own is not None]
    events = events if bots is None else pl.concat([events, bots], how="diagonal")
    if options.drop_duplicates and events.height:
        events = unheld(data, events)
    if not known:
        return data.extended(events)
    is_bot = USER.is_in(pl.concat(known).unique().implode())
    return _setting_aside(data.extended(events.filter(~is_bot)), options, data.set_aside, events.filter(is_bot))


def unheld(data: Dataset, events: pl.DataFrame, counted: bool = False) -> pl.DataFrame:
    """Less those that the log holds. If `counted`, two equal ones of which it holds one leave one."""
    held = _joined(events_of_users(data, events["user_id"].unique()), data.set_aside)
    names = IDENTITY if data.has_clock else [*events.columns, *held.columns]
    keys = [name for name in dict.fromkeys(names) if name in events.columns + held.columns and name != "title"]
    ours, theirs = (own.select(keys) for own in (_joined(events, held.clear()), _joined(held, events.clear())))
    if counted:
        ours, theirs = (own.with_columns(nth=pl.int_range(pl.len()).over(keys)) for own in (ours, theirs))
    new = ours.with_row_index().join(theirs, theirs.columns, "anti", nulls_equal=True)
    return events[new["index"].sort()]


def retained(data: Dataset, options: EventOptions, without_users: pl.Series | None = None) -> Dataset:
    """Settled, without the events that have grown too old and the users who have come to have too many."""
    start, aside = -np.inf, data.set_aside
    if aside is not None and without_users is not None:
        aside = aside.filter(~USER.is_in(without_users.implode()))
        data = replace(data, set_aside=aside)
    if options.keep_last and data.has_clock:
        times = [data.histories.column("times"), *([] if aside is None else [aside["timestamp"].to_numpy()])]
        start = window_start(np.concatenate(times), options.keep_last)
        aside = None if aside is None else aside.filter(pl.col("timestamp") >= start)
    if not options.max_user_events:
        return data.settled(without_users, start)
    histories, none = data.histories, pl.Series("user_id", [], pl.String)
    lengths = (histories.keep(histories.column("times") >= start) if options.keep_last else histories).lengths
    counts = pl.DataFrame({"user_id": data.users.text, "len": lengths.astype(np.uint32)})
    counts = counts if aside is None else pl.concat([counts, aside.group_by("user_id").len()])
    leaving = none if without_users is None else without_users
    bots = counts.group_by("user_id").sum().filter(pl.col("len") > options.max_user_events)["user_id"]
    bots = bots.filter(~bots.is_in(leaving.implode()))
    theirs, is_bot = events_of_users(data, bots), USER.is_in(bots.implode())
    if aside is not None:  # with their old events gone, some may be under the limit again
        data, aside = data.extended(aside.filter(~is_bot)), aside.filter(is_bot)
    leaving = pl.concat([leaving, theirs["user_id"].unique()])
    return _setting_aside(data.settled(leaving if len(leaving) else None, start), options, theirs, aside)


def events_of_users(data: Dataset, users: pl.Series) -> pl.DataFrame:
    """As an EventLog's frame, but for titles."""
    numbers = data.users.numbers(users)
    numbers, settled = numbers[numbers >= 0], data.settled_histories
    known = numbers[numbers < len(settled)]
    lengths = settled.lengths[known]
    rows = np.repeat(settled.offsets[known] - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
    parts = [(np.repeat(known, lengths), settled.items, settled.columns, data.details, rows)]
    if data.recent is not None:
        rows = np.flatnonzero(np.isin(data.recent.owners, numbers))
        parts.append((data.recent.owners[rows], data.recent.items, data.recent.columns, data.recent_details, rows))
    frames = []
    for owners, items, columns, _, rows in parts:
        own = {
            name: columns[key][rows] for name, key in (("timestamp", "times"), ("weight", "weights")) if key in columns
        }
        frames.append(
            pl.DataFrame(
                {"user_id": data.users.text.gather(owners), "item_id": data.items.text.gather(items[rows])} | own
            )
        )
    details = stacked(*((None if own is None else own[rows], len(rows)) for *_, own, rows in parts))
    return _joined(*frames).with_columns(() if details is None else details)


def _setting_aside(data: Dataset, options: EventOptions, *parts: pl.DataFrame | None) -> Dataset:
    """Of each bot, the latest events are kept that prove it one."""
    events = _joined(*parts)
    if "timestamp" in events.columns:
        events = events.sort("timestamp", maintain_order=True)
    events = events.filter(pl.int_range(pl.len()).reverse().over(USER) <= (options.max_user_events or np.inf))
    return replace(data, set_aside=events if events.height else None)


def _joined(*frames: pl.DataFrame | None) -> pl.DataFrame:
    return pl.concat([frame for frame in frames if frame is not None], how="diagonal")
