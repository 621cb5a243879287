"""Which column of a log plays which role."""

import re
import warnings
from dataclasses import dataclass

import polars as pl

from recpfn.data.ids import id_text
from recpfn.data.names import USUAL, find_column, named_column, require_column
from recpfn.data.options import EventOptions
from recpfn.errors import DataError, DataWarning
from recpfn.io.names import plain
from recpfn.io.tables import Table, as_text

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
    order: str | None
    values: dict[str, str]  # quantity, price and rating: the column

    @property
    def roles(self) -> dict[str, list[str]]:
        single = {"event": self.event, "order": self.order, **self.values, "guests": self.guest}
        roles = {"user": [self.user], "item": [self.item], "time": self.time, "text": self.text}
        roles |= {role: [name] for role, name in single.items() if name} | {"minimum": list(self.minimum)}
        return {role: names for role, names in roles.items() if names}


def choose_columns(table: Table, options: EventOptions) -> Columns:
    names, source = table.frame.columns, table.source
    item = require_column(names, "item", options.item, source)
    user = require_column(names, "user", options.user, source)
    guest, others = None, [name for name in names if name not in (user, item)]
    event = _optional(
        table, others, "event", options.event, options.keep_events or options.event_weights or options.dislikes
    )
    order = _optional(table, [name for name in names if name != item], "order", options.order, False)
    needed = {"quantity": options.returns, "price": False, "rating": options.liked_from is not None}
    found = {role: _optional(table, others, role, getattr(options, role), needs) for role, needs in needed.items()}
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
    return Columns(
        user, item, time, event, guest, text, minimum, order, {role: name for role, name in found.items() if name}
    )


def _optional(table: Table, names: list[str], role: str, given: str | None, needed: object) -> str | None:
    """Doubt about a role that no option needs leaves it unset."""
    if given or needed:
        return require_column(table.frame.columns, role, given or None, table.source)
    if given == "":
        return None
    try:
        found = find_column(names, role, None, table.source)
    except DataError as error:
        warnings.warn(f"{error} Until then none is used.", DataWarning, stacklevel=6)
        return None
    return None if found is None or table.frame[found].dtype.is_nested() else found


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
