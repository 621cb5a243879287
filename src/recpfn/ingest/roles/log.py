"""The roles of a log's columns: those of its reading, and the plain ones that a log may lack."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from recpfn.errors import DataError, warn
from recpfn.ingest.event_types import find_shown_types
from recpfn.ingest.options import EventOptions
from recpfn.ingest.roles.lookup import named_column, none_among, only_one, require_column
from recpfn.ingest.roles.model import RoleChoice
from recpfn.ingest.roles.names import candidates, has_name, place_of, usual_columns
from recpfn.ingest.roles.profiles import CODES, DETERMINED, Profile, Sample
from recpfn.ingest.roles.readings import Reading
from recpfn.ingest.roles.times import find_counter
from recpfn.ingest.roles.vocabulary import LABELS, UNKNOWN
from recpfn.ingest.shapes.layout import EACH_ROW
from recpfn.io.names import plain

WORDS = ("words", "phrases")  # how the kinds of values end that may be titles
EVENT_WORDS = r"(?i:view|click|pv|detail|(add_?to_?)?cart|add|fav|buy|purchase|transaction|order|play)s?"


def _is_value_of(concept: str, column: Profile) -> bool:
    """Tell whether a column holds numbers under a name for this, as `OrderQty` does and `UnitsInStock` does not."""
    is_named = column.meaning.property == concept and not column.meaning.form
    return is_named and column.kind in ("whole numbers", "amounts")


def _is_rating(column: Profile, user: Profile, item: Profile) -> bool:
    is_of_event = not item.determines(column) and not user.determines(column)
    return _is_value_of("rating", column) and 1 < column.n_distinct <= 21 and is_of_event


def _is_order(column: Profile, user: Profile, _: Profile) -> bool:
    is_named = column.meaning.is_key_of("order") and column.kind in CODES
    is_id = column.meaning.form == "id" or column.kind != "whole numbers" or column.determines(user)
    return is_named and is_id and (column.is_unique or column.determines(user) or len(column.pairs[0]) < 3)


def _is_event_type(column: Profile, user: Profile, item: Profile) -> bool:
    is_named = column.meaning.subject == "event" and column.meaning.concepts <= {"event", "kind", "name"}
    return column.n_distinct <= 20 and (column.share_like(EVENT_WORDS) > 0.5 or (is_named and "words" in column.kind))


# The roles that a log may lack. Each has an option of its name, usual names in `names.GROUPS`, and here a test for a
# column with another name, which is given that column, the user and the item.
PLAIN_ROLES: dict[str, Callable[[Profile, Profile, Profile], bool]] = {
    "event": _is_event_type,
    "order": _is_order,
    "quantity": lambda column, *_: _is_value_of("quantity", column),
    "price": lambda column, *_: _is_value_of("price", column),
    "rating": _is_rating,
}
NEEDED_BY = {"event": ("keep_events", "event_weights", "dislikes"), "quantity": ("returns",)}  # by these options


@dataclass(frozen=True)
class Roles:
    """Which column plays which role, and what was found out about their values."""

    user: str
    item: str
    time: list[str]
    event: str | None
    guest: str | None
    text: list[str]
    minimum: dict[str, float]
    order: str | None
    values: dict[str, str]  # the columns of the other plain roles, such as quantity, price and rating
    unused_times: list[str] = field(default_factory=list)
    chosen: str | None = None  # says whether an item that was shown was chosen
    shown_types: Sequence[str] = ()  # event types that only say that an item was shown
    no_user: Sequence[str] = ()  # values that stand for everyone who is not known
    has_counter: bool = False  # whether the time only counts orders or steps
    choices: dict[str, RoleChoice] = field(default_factory=dict)  # by role

    @property
    def roles(self) -> dict[str, list[str]]:
        """The columns of each role that any column has."""
        single = {"event": self.event, "order": self.order, **self.values, "guests": self.guest, "chosen": self.chosen}
        roles = {"user": [self.user], "item": [self.item], "time": self.time, "text": self.text}
        roles |= {role: [name] for role, name in single.items() if name}
        return {role: names for role, names in (roles | {"minimum": list(self.minimum)}).items() if names}


def find_roles(reading: Reading, options: EventOptions) -> Roles:
    """Add to a reading the roles that a log may lack. After a fit, only its columns and usual names count."""
    sample, source = reading.sample, reading.table.source
    user, item = reading.layout.value.columns
    may_infer = sample.is_telling and not options.is_for_later_events
    time = list(reading.time.value)
    free = sample.flat(user, item, *time, *reading.chosen.value)
    found: dict[str, str] = {}
    for role in PLAIN_ROLES:
        names = [name for name in free if name not in found.values()] + [user] * (role == "order")
        if column := _find_plain_role(reading, names, role, options, may_infer):
            found[role] = column
    free = [name for name in free if name not in found.values()]
    event = found.pop("event", None)
    order = found.pop("order", None)
    if order is None and options.order is None:
        order = _find_unnamed_order(reading, free, may_infer)

    choices = reading.choices
    counter = None
    if may_infer and options.time is None and not time:
        # A column of orders whose values many users share only numbers each user's orders.
        shared = [order] if order and not _is_order(sample[order], sample[user], sample[item]) and order != user else []
        if counter := find_counter(sample, shared or free, user, None if order == user else order):
            time = [counter]
            order = None if shared else order
            choices["time"] = RoleChoice(counter, "the log has no dates, and it counts each user's orders or steps")
    free = [name for name in free if name not in (order, *time)]
    return Roles(
        user=user,
        item=item,
        time=time,
        event=event,
        guest=_find_guest_column(sample, options, source, user, order),
        text=_find_text(sample, free, item, options, source),
        minimum=_find_minimums(sample.names, options, source),
        order=order,
        values=found,
        unused_times=[name for name in free if not options.is_for_later_events and sample[name].kind == "dates"],
        chosen=next(iter(reading.chosen.value), None),
        shown_types=find_shown_types(sample[event].distinct if event and sample.is_telling else (), options),
        no_user=reading.guests.value,
        has_counter=counter is not None,
        choices=choices,
    )


def _find_plain_role(reading: Reading, names: list[str], role: str, options: EventOptions, infers: bool) -> str | None:
    """Return the column of a role that a log may lack. Doubt about one that no option needs leaves it unset."""
    sample, source = reading.sample, reading.table.source
    user, item = reading.layout.value.columns
    given = getattr(options, role)
    is_needed = any(getattr(options, name) for name in NEEDED_BY.get(role, ()))
    is_needed |= role == "rating" and options.liked_from is not None
    if given or (given == "" and not is_needed):
        return given and named_column(sample.names, given, source)
    if earlier := [name for name in options.fitted.get(role, ()) if name in names]:
        return earlier[0]
    best = sample.best_usual(names, role)
    if infers and (role == "order" or not best):
        fitting = [name for name in names if PLAIN_ROLES[role](sample[name], sample[user], sample[item])]
        fitting.sort(key=lambda name: UNKNOWN in sample[name].meaning.concepts)
        best = sample.best_usual(fitting, role) or best or fitting[:1]
    if not best and is_needed:
        raise none_among(sample.names, source, role)
    beside_item = [name for name in best if name.rpartition(".")[0] == item.rpartition(".")[0]]  # in nested objects
    try:
        return only_one(beside_item or best, source, role) if best else None
    except DataError as error:
        if is_needed:
            raise
        if role != "order" or not _find_unnamed_order(reading, names, infers):
            warn(f"{error}. Until then none is used.")
        return None


def _find_unnamed_order(reading: Reading, names: list[str], may_infer: bool) -> str | None:
    """Return the one column each of whose values has one user and one time, but several items."""
    sample = reading.sample
    user, item = (sample[name] for name in reading.layout.value.columns)
    time = reading.time.value
    if any(plain(name).startswith("lineitem") for name in sample.names) and "Name" in names:  # as Shopify calls it
        return "Name"
    if user.meaning.is_key_of("order") or reading.layout.value.user == EACH_ROW:
        return user.name
    found = []
    for column in (sample[name] for name in names) if may_infer and time else ():
        is_id = column.kind in CODES and not column.meaning.property
        is_finer = is_id and column.n_distinct > user.n_distinct and not column.meaning.is_key_of("session")
        is_one_visit = is_finer and column.determines(user) and column.determines(sample[time[0]])
        if is_one_visit and item.agreement(*column.pairs) < 0.5:
            found.append(column.name)
    return found[0] if len(found) == 1 else None


def _find_guest_column(sample: Sample, options: EventOptions, source: str, user: str, order: str | None) -> str | None:
    """Return the column under whose values the rows with no user are kept."""
    others = [name for name in sample.names if name != user]
    if options.guests is None:
        is_person = not has_name(user, "order") and (place_of(user, "user") or (0,))[0] == 0
        earlier = [name for name in (*options.fitted.get("guests", ()), *options.preferred) if name in others]
        usual = [name for name in usual_columns(others, "session") if not sample.is_blank(name)]
        if "guests" in options.fitted and not options.fitted["guests"]:  # the fit found that its devices are tills
            usual = [name for name in usual if "device" not in plain(name)]
        elif sample.is_telling and not options.is_for_later_events:
            usual = [name for name in usual if not _is_till(sample[name], sample[order or user])]
        usual.sort(key=lambda name: name not in earlier)
        return usual[0] if usual and is_person else None
    if options.guests is True and order not in (None, user) and not any(candidates(others, "guests")):
        return order
    named = options.guests if isinstance(options.guests, str) else None
    return require_column(others, "guests", named, source) if options.guests else None


def _is_till(device: Profile, orders_or_users: Profile) -> bool:
    """Tell whether a column of devices names a shop's few tills, each of which serves many."""
    n_served = len(np.unique(orders_or_users.codes[(device.codes >= 0) & (orders_or_users.codes >= 0)]))
    has_few = device.n_distinct <= 3 or device.collision_rate > 0.1 or device.share_like(r"\D*\d\d?") == 1
    return "device" in plain(device.name) and has_few and n_served >= 3 * device.n_distinct


def _find_text(sample: Sample, names: list[str], item: str, options: EventOptions, source: str) -> list[str]:
    """Return the column of the items' titles. `title` may be a review's, so it must be seen to go with the item."""
    if options.text is not None:
        return [named_column(sample.names, name, source) for name in options.text]
    usual = usual_columns(names, "text")
    earlier = {*options.fitted.get("text", ()), *(set(usual) & set(options.preferred))}
    if known := [name for name in names if name in earlier]:
        return known[:1]
    labels = [] if options.is_for_later_events or not sample.is_telling else [sample[name] for name in names]
    labels = [one for one in labels if one.meaning.is_key_of("", "item", "thing") and one.kind.endswith(WORDS)]
    first, second = sample[item].pairs
    for name in usual + [one.name for one in labels if one.meaning.subject or one.meaning.form in LABELS]:
        texts = np.array([*(" ".join(text.split()) for text in sample[name].distinct), ""], object)[sample[name].codes]
        agrees = (texts[first] == texts[second])[(texts[first] != "") & (texts[second] != "")]
        if len(agrees) and agrees.mean() >= DETERMINED and sample[name].n_distinct > 1:
            return [name]
    return []


def _find_minimums(names: list[str], options: EventOptions, source: str) -> dict[str, float]:
    if isinstance(options.minimum, float):
        return {require_column(names, "value", None, source, "minimum"): options.minimum}
    return {named_column(names, name, source): least for name, least in (options.minimum or {}).items()}
