"""Whole readings of a log with their probabilities. One that is very probable is taken, or else the log is refused.

A reading is a layout and, given that, a time, a column of choices and the placeholders for guests. Its probability is
the product of theirs. What an option names, or an earlier fit found, has the probability 1.
"""

import math
from dataclasses import dataclass, replace
from itertools import product

import polars as pl

from recpfn.errors import DataError, warn
from recpfn.ingest.options import EventOptions
from recpfn.ingest.roles.clues import stands_for
from recpfn.ingest.roles.given import has_other_people, settle_layout
from recpfn.ingest.roles.layouts import list_layouts
from recpfn.ingest.roles.lookup import header_hint, named_column
from recpfn.ingest.roles.model import (
    BEYOND_DOUBT,
    PLAUSIBLE,
    SURE,
    Alternative,
    RoleChoice,
    certain,
    explain,
    pool,
    weigh,
)
from recpfn.ingest.roles.placeholders import WEAK_SIGNS, list_choice_flags, list_guests
from recpfn.ingest.roles.profiles import FEWEST_ROWS, Sample
from recpfn.ingest.roles.times import weigh_times
from recpfn.ingest.roles.vocabulary import meaning_of
from recpfn.ingest.schema import ITEM_ID, USER_ID
from recpfn.ingest.shapes.layout import Layout
from recpfn.io.names import flag, listing, option, plain
from recpfn.io.tables import LoadedTable

MOST_OFFERED = 5
FEW_USERS = 25
MANY_ROWS = 1000  # over which so few users may well be stores
HEAVY_SHARE = 1 / 3  # of the log, from which one user is probably many people
FEWEST_USERS = 6  # in a table of under a hundred rows. Of fewer, one may well have that share
FEWEST_CHECKED_ROWS = 20


@dataclass(frozen=True)
class Reading:
    table: LoadedTable  # with one event a row
    sample: Sample  # of that table
    layout: Alternative
    time: Alternative
    chosen: Alternative
    guests: Alternative

    @property
    def probability(self) -> float:
        return math.prod(part.probability for part in (self.layout, self.time, self.chosen, self.guests))

    @property
    def choices(self) -> dict[str, RoleChoice]:
        choices = {role: explain("layout", self.layout, role) for role in ("user", "item")}
        return choices | ({"time": explain("time", self.time)} if self.time.value else {})

    @property
    def flags(self) -> str:
        """The flags that choose this reading."""
        user, item, separator, is_baskets = self.layout.value
        flags = [flag("user", user), flag("basket-start" if is_baskets else "item", item)]
        if separator or any(one.value.item == item and one.value.separator for one in self.layout.rivals):
            flags.append(flag("item-separator", separator))
        for name, part in (("time", self.time), ("chosen", self.chosen), ("no-user", self.guests)):
            flags += [flag(name, value) for value in part.value or [""] if part.probability < BEYOND_DOUBT]
        return " ".join(flags)


def choose_reading(table: LoadedTable, options: EventOptions, catalogue: pl.Series | None, first_row: int) -> Reading:
    """Return the one very probable reading. `first_row` is the number of the table's first row in the whole log."""
    sample = Sample(table.frame, options.missing)
    layouts = _weigh_layouts(sample, table.source, options, catalogue)
    complete = [one for one in layouts if one.value.is_complete][:MOST_OFFERED]
    trusts_name = options.item_separator is None and (options.is_for_later_events or not sample.is_telling)
    readings = []
    for layout in [one for one in complete if one.probability >= PLAUSIBLE] or complete[:1]:
        frame = layout.value.reshape(table.frame, table.source, first_row, trusts_name)
        reshaped = sample if frame is table.frame else Sample(frame, options.missing)
        decisions = _weigh_rest(reshaped, table.source, options, *layout.value.columns)
        plausible = ([one for one in decision if one.probability >= PLAUSIBLE] for decision in decisions)
        readings += [Reading(replace(table, frame=frame), reshaped, layout, *parts) for parts in product(*plausible)]
    readings.sort(key=lambda reading: -reading.probability)
    if readings and readings[0].probability >= SURE and not _has_too_few_users(readings[0], options):
        return readings[0]
    raise _refusal(table.source, sample.names, layouts[0].value, readings[:MOST_OFFERED])


def _has_too_few_users(reading: Reading, options: EventOptions) -> bool:
    """Tell whether a large log's users are as few as stores, with no name to vouch for them. No value tells which."""
    user = reading.sample[reading.layout.value.columns[0]]
    is_vouched_for = options.user or options.is_for_later_events or user.meaning.subject
    return not is_vouched_for and user.n_distinct < FEW_USERS and user.n_filled > MANY_ROWS


def _weigh_layouts(sample: Sample, source: str, options: EventOptions, ids: pl.Series | None) -> list[Alternative]:
    given = settle_layout(sample, source, options, ids)
    may_split = options.item_separator is None and not options.is_for_later_events and len(sample) >= FEWEST_ROWS / 2
    if given.is_baskets or (given.is_complete and not may_split):
        return certain(given)
    layouts = weigh("layout", list_layouts(sample, given, may_split, ids))
    likeliest = layouts[0].value.user
    is_customer = likeliest != USER_ID and meaning_of(likeliest or "").is_key_of("person")
    if is_customer and USER_ID in sample.names and has_other_people(sample, USER_ID):
        layouts = weigh("layout", [one for one in layouts if one.value.user != USER_ID])  # it is then a clerk's
    layouts = pool(layouts, lambda first, second: _gives_same_histories(sample, first, second))
    if given.separator:
        return [one._replace(value=one.value._replace(separator=given.separator)) for one in layouts]
    is_standard = layouts[0].value[:2] == (USER_ID, ITEM_ID) and (given.user or not has_other_people(sample, USER_ID))
    return [layouts[0]._replace(probability=1)] if is_standard else layouts


def _gives_same_histories(sample: Sample, first: Layout, second: Layout) -> bool:
    """Tell whether two layouts differ only in how they name the same users and items."""
    differing = [(one, other) for one, other in zip(first[:2], second[:2], strict=True) if one != other]
    has_one_shape = first[2:] == second[2:] and (first.item == second.item or not any(first[2:]))
    return has_one_shape and all(one and other and stands_for(sample[one], sample[other]) for one, other in differing)


def _weigh_rest(sample: Sample, source: str, options: EventOptions, user: str, item: str) -> list[list[Alternative]]:
    """Return the alternatives for the time, the column of choices and the guests. Each value is a tuple."""
    if options.chosen is not None:
        chosen = certain((named_column(sample.names, options.chosen, source),) if options.chosen else ())
    elif options.is_for_later_events:
        chosen = certain(tuple(name for name in options.fitted.get("chosen", ()) if name in sample.names))
    else:
        limited = options.minimum if isinstance(options.minimum, dict) else ()
        named = [plain(name) for name in (options.event, options.rating, options.quantity, *limited) if name]
        names = [name for name in sample.flat(user, item) if plain(name) not in named]
        chosen = weigh("chosen", list_choice_flags(sample, names, user))

    if options.no_user is not None or options.is_for_later_events or (user == USER_ID and not sample.is_telling):
        guests = certain(options.fitted.get("no user", ()) if options.no_user is None else options.no_user)
    else:
        guests = weigh("guests", list_guests(sample, user))
    if (user, item) == (USER_ID, ITEM_ID):  # a table with the standard names is always read
        guests = [one for one in guests if one.probability >= SURE or not any(map(one.clues.get, WEAK_SIGNS))]
        chosen, guests = certain(chosen[0].value), certain(guests[0].value)
    return [weigh_times(sample, source, options, user, item), chosen, guests]


def _refusal(source: str, names: list[str], likeliest: Layout, readings: list[Reading]) -> DataError:
    if likeliest.is_complete:
        cause = "has no certain reading. Choose one with its flags, or with the options of the same names."
    else:
        role = "item" if likeliest.item is None else "user"
        cause = f"seems to have no {role} column among {listing(names)}. If it has, name it with {option(role)}."
    offers = "".join(f"\n  {reading.probability:4.0%}  {reading.flags}" for reading in readings)
    return DataError(f"{source} {cause}{header_hint(names)}{offers}")


def warn_of_odd_roles(reading: Reading, options: EventOptions, order: str | None) -> None:
    """Warn of columns that do not behave as users and items do, whoever chose them."""
    source = reading.table.source
    user, item = (reading.sample[name] for name in reading.layout.value.columns)
    no_user = reading.guests.value
    if options.user is None and user.meaning.is_key_of("order"):
        warn(f"{source} names no customer, so each {user.name!r} counts as a user. If it does, use {option('user')}.")
    if no_user and options.no_user is None:
        verb, objection = ("stands", "it is one user") if len(no_user) == 1 else ("stand", "they are users")
        remedy = f"If {objection}, pass {option('no_user')} with no value."
        warn(f"{source}: {listing(no_user)} in {user.name!r} {verb} for every guest. {remedy}")
    if item.counts_lines:
        warn(f"{source}: the item {item.name!r} counts 1, 2, 3 as the lines of orders do. Check {option('item')}.")
    if len(reading.sample) < FEWEST_CHECKED_ROWS:
        return
    counts = {value: count for value, count in zip(user.distinct, user.counts, strict=True) if value not in no_user}
    heaviest = max(counts, key=counts.__getitem__, default="")
    n_rows = sum(counts.values())
    if (len(counts) >= FEWEST_USERS or n_rows >= 100) and counts[heaviest] >= HEAVY_SHARE * n_rows:
        remedy = f"If it means no user, pass it to {option('no_user')}. Otherwise check {option('user')}."
        warn(f"{source}: {heaviest[:60]!r} in {user.name!r} has {counts[heaviest] / n_rows:.0%} of the rows. {remedy}")
    # An order's lines take its customer, so it is enough that most orders have one.
    user_share = user.filled
    if order is not None and (orders := reading.sample[order]).n_distinct and (user.codes[orders.codes < 0] < 0).all():
        user_share = max(user_share, len(set(orders.codes[user.codes >= 0])) / orders.n_distinct)
    for role, column, share in (("user", user, user_share), ("item", item, item.filled)):
        if share < 0.5:
            warn(f"{source}: only {share:.0%} of rows have the {role} {column.name!r}. Check {option(role)}.")
