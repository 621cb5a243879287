"""Which column of a log plays which role."""

import re
from dataclasses import dataclass

import polars as pl

from recpfn.data.ids import id_text
from recpfn.data.names import USUAL, find_column, named_column, plain, require_column
from recpfn.data.options import EventOptions
from recpfn.data.tables import Table, as_text

AGREEMENT = 0.9  # of an item's rows must carry the same text for a column to be taken, unasked, as its title


@dataclass(frozen=True)
class Columns:
    user: str
    item: str
    time: list[str]
    event: str | None
    guest: str | None
    text: list[str]
    minimum: dict[str, float]


def choose_columns(table: Table, options: EventOptions) -> Columns:
    names, source = table.frame.columns, table.source
    item = require_column(names, "item", options.item, source)
    user = require_column(names, "user", options.user, source)
    event = guest = None
    if options.event or options.keep_events or options.event_weights:
        event = require_column(names, "event", options.event, source)
    if options.guests:
        named = options.guests if isinstance(options.guests, str) else None
        guest = require_column([name for name in names if name != user], "session", named, source, "guests")
    if isinstance(options.minimum, float):
        minimum = {require_column(names, "value", None, source, "minimum"): options.minimum}
    else:
        minimum = {named_column(names, name, source): least for name, least in (options.minimum or {}).items()}
    time = _time_columns(table) if options.time is None else [named_column(names, n, source) for n in options.time]
    text = (
        _title_column(table, item) if options.text is None else [named_column(names, n, source) for n in options.text]
    )
    return Columns(user, item, time, event, guest, text, minimum)


def _time_columns(table: Table) -> list[str]:
    """One column, or a date and the time of day that goes with it."""
    frame = table.frame
    clocks = [
        name
        for name in frame.columns
        if re.search("time|hour", plain(name))
        and as_text(frame[name].head(200)).str.contains(r"^\d\d?:\d\d(:\d\d([.,]\d+)?)? ?(?i:[ap]m)?$").mode().any()
    ]
    found = find_column([name for name in frame.columns if name not in clocks], "time", None, table.source)
    if found is None:
        return []
    bare_dates = not as_text(frame[found].head(200)).str.contains(r":(0[1-9]|[1-9])|[1-9]0?:|^\d{9,}").any()
    return [found, clocks[0]] if len(clocks) == 1 and bare_dates else [found]


def _title_column(table: Table, item: str) -> list[str]:
    """`title` may be a review's and `name` a customer's, so the text must be seen to belong to the item."""
    sample = table.frame.head(200_000)
    for name in [name for tier in USUAL["text"] for name in sample.columns if plain(name) in tier and name != item]:
        pairs = pl.DataFrame({"item": id_text(sample[item], table.source), "text": as_text(sample[name])}).drop_nulls()
        again = pairs.height - pairs["item"].n_unique()
        if again and pairs.height - pairs.n_unique() >= AGREEMENT * again and pairs["text"].n_unique() > 1:
            return [name]
    return []
