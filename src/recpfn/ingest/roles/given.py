"""What of a log's layout needs no weighing: what options name, what a fit found, and what names settle."""

import polars as pl

from recpfn.errors import DataError
from recpfn.ingest.options import EventOptions
from recpfn.ingest.roles.lookup import named_column, none_among, only_one
from recpfn.ingest.roles.names import has_name, place_of, usual_columns
from recpfn.ingest.roles.profiles import Sample
from recpfn.ingest.roles.vocabulary import meaning_of
from recpfn.ingest.schema import ITEM_ID, USER_ID
from recpfn.ingest.shapes.layout import EACH_ROW, Layout
from recpfn.io.names import plain


def settle_layout(sample: Sample, source: str, options: EventOptions, catalogue: pl.Series | None) -> Layout:
    """Return the layout with None for each role that is still open."""
    user = _find_given(sample, source, options, "user")
    item = _find_given(sample, source, options, "item")
    if user is not None and user == item:
        raise DataError(f"{source}: {user!r} cannot be both the user and the item column.")
    earlier = [name for name in options.fitted.get("basket columns", ()) if name in sample.names]
    if earlier or (options.basket_start and not options.is_for_later_events):
        item = earlier[0] if earlier else named_column(sample.names, str(options.basket_start), source)
        before = sample.names[: sample.names.index(item)]
        return Layout([*before, EACH_ROW][0] if user is None else user, item, is_baskets=True)
    if options.is_for_later_events or not sample.is_telling:
        must_find = options.is_for_later_events or not len(sample)
        item = _find_usual(sample, source, "item", user, must_find) if item is None else item
        user = _find_usual(sample, source, "user", item, must_find) if user is None else user
    else:
        item = _find_standard_item(sample, user, catalogue) if item is None else item
        sessions = usual_columns(sample.names, "session")
        people = [name for name in usual_columns(sample.names, "user") if name not in (*sessions, item)]
        is_alone = list(map(plain, people)) == ["userid"] and not has_other_people(sample, people[0])
        user = people[0] if user is None and is_alone and sample[people[0]].filled else user
    return Layout(user, item, options.item_separator or "")


def has_other_people(sample: Sample, user: str) -> bool:
    """Tell whether another column has the ids of more and other people than this one, as customers beside clerks."""
    people = [sample[name] for name in sample.flat(user) if meaning_of(name).is_key_of("person")]
    people = [one for one in people if one.meaning.form in ("", "id") and one.filled > 0.5]
    return any(one.n_distinct > sample[user].n_distinct and not one.determines(sample[user]) for one in people)


def _find_given(sample: Sample, source: str, options: EventOptions, role: str) -> str | None:
    """Return the column that an option names, or that had the role in an earlier fit."""
    if name := getattr(options, role):
        return named_column(sample.names, name, source)
    usual = usual_columns(sample.names, role) + (usual_columns(sample.names, "order") if role == "user" else [])
    earlier = [name for name in options.fitted.get(role, ()) if name in sample.names]
    earlier += [name for name in usual if name in options.preferred]
    if role == "user" and EACH_ROW in (options.user, *options.fitted.get(role, ())):
        earlier += [*usual, EACH_ROW] if options.is_for_later_events else [EACH_ROW]
    return next(iter(earlier), None)


def _find_usual(sample: Sample, source: str, role: str, taken: str | None, must_find: bool) -> str | None:
    """Find a role by names alone. With `must_find`, an order or a column's place will do, and a lack is an error."""
    free = [name for name in sample.names if name != taken]
    best = sample.best_usual(free, role)
    if must_find and not best:
        place = "column_1" if role == "user" else "column_2"
        best = (sample.best_usual(free, "order") if role == "user" else []) or [name for name in free if name == place]
        if not best:
            raise none_among(sample.names, source, role)
    if f"{role}_id" in best and (must_find or {USER_ID, ITEM_ID} <= {*sample.names}):
        return f"{role}_id"
    # A second choice, such as a session or a barcode, may stand beside a better column with a foreign name.
    subjects = ("person",) if role == "user" else ("item", "thing")
    has_rival = any(meaning_of(name).is_key_of(*subjects) and not has_name(name, role) for name in free)
    is_first_choice = bool(best) and place_of(best[0], role) == (0, False, 0) and not sample.is_blank(best[0])
    is_open = not best or plain(best[0]) == "appid" or (has_rival and not is_first_choice)
    return None if is_open and not must_find else only_one(best, source, role)


def _find_standard_item(sample: Sample, user: str | None, catalogue: pl.Series | None) -> str | None:
    """Return item_id, unless another column has a usual name too, or its values speak for another."""
    items = [sample[name] for name in usual_columns(sample.names, "item") if name != user]
    if [plain(item.name) for item in items] != ["itemid"]:
        return None
    [item] = items
    is_suspect = not item.filled or item.counts_lines or (catalogue is not None and item.overlap(catalogue) < 0.5)
    return None if is_suspect and len(sample.names) > 3 else item.name
