"""Which column of a log plays which role, by its name and by what it holds."""

import re
import warnings
from dataclasses import dataclass, field

import polars as pl

from recpfn.data.ids import NO_VALUE, id_text
from recpfn.data.names import (
    ALL_USUAL,
    GROUPS,
    candidates,
    named_column,
    none_among,
    only_one,
    require_column,
    words_of,
)
from recpfn.data.options import EventOptions
from recpfn.data.time_columns import time_columns
from recpfn.errors import DataError, DataWarning
from recpfn.io.names import known_names, listing, option, plain
from recpfn.io.tables import Table, as_text

AGREEMENT = 0.9  # of an item's rows must carry the same text for a column to be taken, unasked, as its title
SAMPLE = 20_000  # rows, spread over the log
FEWEST_CONSTANT = 5  # rows, from which one value throughout says that a column is no item
EMAIL = r"^[^@\s]+@[^@\s]+\.\w+$"
A_PERSONS = re.compile(r"\b(customer|buyer|client|member|shopper|user)( (name|ref\w*|code|nr|login|hash|[ug]uid))?$")
A_MOMENT = re.compile(r"^\d{4}-\d\d-\d\d[T ]\d\d:|^1\d{9}(\d{3})?$")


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
    unused_times: list[str] = field(default_factory=list)

    @property
    def roles(self) -> dict[str, list[str]]:
        single = {"event": self.event, "order": self.order, **self.values, "guests": self.guest}
        roles = {"user": [self.user], "item": [self.item], "time": self.time, "text": self.text}
        roles |= {role: [name] for role, name in single.items() if name} | {"minimum": list(self.minimum)}
        return {role: names for role, names in roles.items() if names}


def choose_columns(table: Table, options: EventOptions) -> Columns:
    names, source = table.frame.columns, table.source
    _refuse_data_as_header(table, options)
    item = item_column(table, options)
    user = _user_column(table, options, [name for name in names if name != item])
    if user == item:
        raise DataError(f"{source}: {user!r} cannot be both the user and the item column.")
    others = [name for name in names if name not in (user, item)]
    uses_types = options.keep_events or options.event_weights or options.dislikes
    event = _optional(table, others, "event", options.event, uses_types, item)
    order = _optional(table, [name for name in names if name != item], "order", options.order, False, item)
    if options.order is None and order is None:
        order = _numbered_order(table, others)
    needed = {"quantity": options.returns, "price": False, "rating": options.liked_from is not None}
    found = {role: _optional(table, others, role, getattr(options, role), own, item) for role, own in needed.items()}
    values = {role: name for role, name in found.items() if name}
    if isinstance(options.minimum, float):
        minimum = {require_column(names, "value", None, source, "minimum"): options.minimum}
    else:
        minimum = {named_column(names, name, source): least for name, least in (options.minimum or {}).items()}
    free = [name for name in others if name not in (event, order, *values.values())]
    if options.time is None:
        flat = [name for name in free if not table.frame[name].dtype.is_nested()]
        sample = table.frame.select(item, *flat).gather_every(table.frame.height // SAMPLE + 1)
        time, unused = time_columns(sample, flat, item, options.preferred, source) if flat else ([], [])
    else:
        time, unused = [named_column(names, name, source) for name in options.time], []
    if options.text is None:
        text = _title_column(table, item, [name for name in free if name not in time], options)
    else:
        text = [named_column(names, name, source) for name in options.text]
    guest = _guest_column(table, options, user, order)
    return Columns(user, item, time, event, guest, text, minimum, order, values, unused)


def item_column(table: Table, options: EventOptions) -> str:
    frame, source = table.frame, table.source
    if options.item is not None:
        return named_column(frame.columns, options.item, source)
    tiers = _tiers(table, frame.columns, "item", options)
    if tiers and tiers[0][0] in options.preferred:
        return tiers[0][0]
    varying = [[name for name in tier if not _is_constant(frame[name])] for tier in tiers]
    if not (best := next(filter(None, varying), None)):
        if not tiers and options.columns is not None and "column_2" in frame.columns:
            return "column_2"
        if not tiers:
            raise none_among(frame.columns, source, "item")
        if frame.height >= FEWEST_CONSTANT and plain(tiers[0][0]) == "appid":
            raise DataError(
                f"{source}: {tiers[0][0]!r} has one value throughout, so it is not the item. "
                f"Name that with {option('item')}, among {listing(frame.columns)}."
            )
        best = tiers[0]
    if "parentasin" in map(plain, best) and len(best) > 1:  # Amazon's catalogues are keyed by it, and not by asin
        dropped = "asin" if set(map(plain, best)) == {"asin", "parentasin"} else "parentasin"
        best = [name for name in best if plain(name) != dropped]
    return only_one(best, source, "item")


def _user_column(table: Table, options: EventOptions, names: list[str]) -> str:
    frame, source = table.frame, table.source
    if options.user is not None:
        return named_column(frame.columns, options.user, source)
    tiers = _tiers(table, names, "user", options)
    if tiers and (tiers[0][0] in options.preferred or tiers[0] not in list(candidates(tiers[0], "order"))):
        varying = [name for name in tiers[0] if len(tiers[0]) == 1 or not _is_constant(frame[name])]
        return only_one(varying or tiers[0], source, "user")
    texts = {name: frame[name].drop_nulls().head(200) for name in names if frame[name].dtype == pl.String}
    if emails := [name for name, own in texts.items() if own.n_unique() > 1 and own.str.contains(EMAIL).mode().all()]:
        return only_one(emails, source, "user")
    if not tiers:
        if options.columns is not None and "column_1" in names:
            return "column_1"
        raise none_among(frame.columns, source, "user")
    people = [name for name in names if A_PERSONS.search(" ".join(words_of(name)))]
    order = only_one([*people, *tiers[0]], source, "user")
    message = f"{source} names no customer, so each {order!r} counts as a user. If it does, use {option('user')}."
    warnings.warn(message, DataWarning, stacklevel=6)
    return order


def _guest_column(table: Table, options: EventOptions, user: str, order: str | None) -> str | None:
    others = [name for name in table.frame.columns if name != user]
    if options.guests is None:
        is_person = plain(user) not in set().union(*GROUPS["user"][1], *GROUPS["user"][2])
        return next((tier[0] for tier in _tiers(table, others, "session", options) if is_person), None)
    if options.guests is True and order not in (None, user) and not any(candidates(others, "guests")):
        return order
    named = options.guests if isinstance(options.guests, str) else None
    return require_column(others, "guests", named, table.source) if options.guests else None


def _tiers(table: Table, names: list[str], role: str, options: EventOptions | None = None) -> list[list[str]]:
    """A column that the fitted log had in this role comes first, and an empty one counts only if all are."""
    tiers = list(candidates(names, role))
    filled = [own for tier in tiers if (own := [name for name in tier if not _is_blank(table.frame[name])])]
    earlier = [name for tier in tiers for name in tier if options and name in options.preferred]
    return [earlier[:1]] * bool(earlier) + (filled or tiers)


def _optional(table: Table, names: list[str], role: str, given: str | None, needed: object, item: str) -> str | None:
    """Doubt about a role that no option needs leaves it unset."""
    frame, source = table.frame, table.source
    if given:
        return named_column(frame.columns, given, source)
    tiers = _tiers(table, [name for name in names if not frame[name].dtype.is_nested()], role)
    if not tiers and needed:
        raise none_among(frame.columns, source, role)
    if not tiers or (given == "" and not needed):
        return None
    try:
        return only_one(_beside(tiers[0], item), source, role)
    except DataError as error:
        if needed:
            raise
        warnings.warn(f"{error} Until then none is used.", DataWarning, stacklevel=6)
        return None


def _beside(names: list[str], item: str) -> list[str]:
    """Those in the same nested object as the item, if any are."""
    return [name for name in names if name.rpartition(".")[0] == item.rpartition(".")[0]] or names


def _numbered_order(table: Table, names: list[str]) -> str | None:
    """Shopify calls it Name."""
    has_lines = any(plain(name).startswith("lineitem") for name in table.frame.columns)
    return next((name for name in names if plain(name) == "name" and has_lines), None)


def _title_column(table: Table, item: str, names: list[str], options: EventOptions) -> list[str]:
    """`title` may be a review's and `name` a customer's, so the text must be seen to belong to the item."""
    sample = table.frame.head(200_000)
    for name in (name for tier in candidates(names, "text") for name in tier):
        if name in options.preferred:
            return [name]
        text = as_text(sample[name]).str.replace_all(r"\s+", " ")
        pairs = pl.DataFrame({"item": id_text(sample[item], table.source), "text": text}).drop_nulls()
        again = pairs.height - pairs["item"].n_unique()
        if again and pairs.height - pairs.n_unique() >= AGREEMENT * again and pairs["text"].n_unique() > 1:
            return [name]
    return []


def _refuse_data_as_header(table: Table, options: EventOptions) -> None:
    names = table.frame.columns
    if not options.user or not options.item or known_names(names, ALL_USUAL):
        return
    are_ids = (options.user + options.item).isdecimal() and names[0] not in ("0", "1")  # pandas numbers its columns
    if data := [*filter(A_MOMENT.match, names), *[options.user] * are_ids]:
        raise DataError(
            f"{table.source} seems to have no header: its first row has {data[0]!r}. "
            f"Name its columns in order with {option('columns')}, so that this row is kept."
        )


def _is_blank(column: pl.Series) -> bool:
    values = column.drop_nulls()
    if values.dtype != pl.String or not len(values):
        return not len(values)
    return values[0].strip() in ("", *NO_VALUE) and values.str.strip_chars().is_in(["", *NO_VALUE]).all()


def _is_constant(column: pl.Series) -> bool:
    values = column.drop_nulls()
    return len(values) > 1 and not values.dtype.is_nested() and values[0] == values[-1] and (values == values[0]).all()
