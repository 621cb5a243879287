"""The layouts that a log could have, with the clues for each column as the user, as the item, and for both together."""

import numpy as np
import polars as pl

from recpfn.ingest.roles.clues import describe_naming, name_clues, relation_clues, value_clues
from recpfn.ingest.roles.model import Alternative, Clues, band, qualify
from recpfn.ingest.roles.profiles import MOST_COLUMNS, Profile, Sample
from recpfn.ingest.shapes.baskets import basket_clues
from recpfn.ingest.shapes.cells import has_counted_items, is_list, list_clues
from recpfn.ingest.shapes.layout import EACH_ROW, Layout

LARGE_ROWS = 4000  # from which a store or a counter has far fewer values than the users have
MOSTLY_FILLED = 0.9


def list_layouts(sample: Sample, given: Layout, may_split: bool, catalogue: pl.Series | None) -> list[Alternative]:
    """Return each layout that agrees with what is given, and its clues. Incomplete ones stand for "this is no log"."""
    if given.is_complete and not list_clues(sample[str(given.item)], [], may_split):
        return [Alternative(given, {})]
    weighed = sorted(sample.names, key=lambda name: not sample[name].meaning.subject)[:MOST_COLUMNS]
    profiles = [sample[name] for name in sample.names if name in given[:2] or (name in weighed and sample[name].filled)]
    names = [profile.name for profile in profiles]
    ids = [one for one in profiles if one.name in given[:2] or _could_be_id(one)]
    baskets = basket_clues(sample) if given.item is None else {}
    basket_columns = sample.names[max(map(sample.names.index, baskets)) :] if baskets else []

    n_understood = sum(bool(one.meaning.subject or one.meaning.property) for one in profiles)
    header = "the header is understood" if 3 * n_understood > len(profiles) else "the header says little"
    table_conditions = [header, f"there are {band(len(sample), 40, LARGE_ROWS)} rows"]
    table = _table_clues(profiles, ids)
    users: dict[str | None, Clues] = {None: qualify(table, table_conditions, "no user: ")}
    items = {Layout(): qualify(table, table_conditions, "no item: ")}
    has_item_ids = any(one.meaning.is_key_of("item") and one.filled > MOSTLY_FILLED for one in ids)
    for name, profile in zip(names, profiles, strict=True):
        is_remark = has_item_ids and profile.meaning.form == "text" and not profile.meaning.subject
        if (is_remark or name in basket_columns[2:]) and name not in given[:2]:
            continue
        conditions = [describe_naming(profile), *table_conditions]
        as_item = qualify(name_clues(name, "item", names), topic="item: ")
        if profile in ids and not is_list(profile) and not (may_split and has_counted_items(profile)):
            clues = value_clues(profile) | relation_clues(profile, ids, profiles)
            if catalogue is not None:
                clues[f"its match with the catalogue is {band(profile.overlap(catalogue), 0.2, 0.6, 0.9)}"] = 1
            as_user = qualify(name_clues(name, "user", names), topic="user: ")
            users[name] = as_user | qualify(clues, conditions, "user: ")
            items[Layout(item=name)] = as_item | qualify(clues, conditions, "item: ")
        for separator, clues in list_clues(profile, profiles, may_split).items():
            items[Layout(None, name, separator)] = as_item | qualify(clues, conditions, "list: ")
        if name in baskets:
            items[Layout(item=name, is_baskets=True)] = as_item | qualify(baskets[name], topic="baskets: ")

    alternatives = []
    for layout, item_clues in items.items():
        taken = sample.names[sample.names.index(str(layout.item)) :] if layout.is_baskets else [layout.item]
        has_several = any(clue.startswith(("list", "baskets")) for clue in item_clues)
        choices = dict(users)
        if has_several:  # a row of several items needs no user, unless it has an id of its own
            del choices[None]
            if not any(one.is_unique and one.is_visit for one in ids if one.name not in taken):
                choices[EACH_ROW] = {"each row is a user": 1}
        for user, user_clues in (choices if given.user is None else {given.user: {}}).items():
            if given.item in (None, layout.item) and (user is None or user not in taken):
                pair = _pair_clues(sample[user], sample[layout.item], ids, has_several) if user and layout.item else {}
                pair = qualify(pair, table_conditions)
                alternatives.append(Alternative(layout._replace(user=user), pair, (user_clues, item_clues)))
    return alternatives or [Alternative(given, {})]


def _table_clues(profiles: list[Profile], ids: list[Profile]) -> Clues:
    """Return what tells a log from a table of orders, customers or products."""
    keys = [one for one in ids if one.is_unique and one.filled > MOSTLY_FILLED]
    return {
        "the role is lacking": 1,
        f"there are {band(len(profiles), 3, 4, 7)} columns": 1,
        "there is a time": any(one.is_time for one in profiles),
        **{f"a name says {one.meaning.property}": 1 for one in profiles if one.meaning.property},
        **{f"a name says {one.meaning.subject}": 1 for one in profiles if one.meaning.subject},
        **{f"a possible id repeats, and {describe_naming(one)}": 1 for one in ids if not one.is_unique},
        **{f"each row has its own {one.meaning.subject or 'value'}": 1 for one in keys},
    }


def _could_be_id(profile: Profile) -> bool:
    _, subject, said, form, _ = profile.meaning
    if profile.is_flag or profile.kind in ("dates", "months", "times of day", "amounts", "prose"):
        return bool(subject) and not said and form == "id" and profile.kind != "dates"  # Google's look like amounts
    return profile.n_distinct > 1 or (bool(subject) and not said) or form in ("name", "email")


def _pair_clues(user: Profile, item: Profile, ids: list[Profile], has_several: bool) -> Clues:
    if has_several:
        return {"each list has a user of its own": user.is_unique}
    return {
        "the user stands before the item": item not in ids[: ids.index(user)],
        "they are the first two that could be ids": ids[:2] == [user, item],
        "they are the first two columns, with no header": (user.name, item.name) == ("column_1", "column_2"),
        f"of the user {describe_naming(user)}, and of the item {describe_naming(item)}": 1,
        "the user determines the item": user.determines(item),
        "the item determines the user": item.determines(user),
        "users repeat their items": item.agreement(*user.pairs),
        "users are more than items": np.tanh(np.log((user.n_distinct + 1) / (item.n_distinct + 1)) / 3),
    }
