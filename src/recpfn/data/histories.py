"""The queries of a call, in whichever form they come: histories, and lists of items to allow or deny."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recpfn.data.arrivals import Arrivals
from recpfn.data.cleaning import OTHER
from recpfn.data.details import last_events, rows_or_nulls
from recpfn.data.events import events_of
from recpfn.data.ids import ID_TYPES, as_series, id_text, id_type, in_type
from recpfn.data.later import meanings_for
from recpfn.data.names import candidates, find_column
from recpfn.data.numbering import IdMap
from recpfn.data.options import EventOptions
from recpfn.data.sequences import Sequences, offsets_of
from recpfn.data.tables import load_table
from recpfn.errors import DataError
from recpfn.io import limits
from recpfn.io.frames import is_frame
from recpfn.io.names import listing
from recpfn.io.tables import Table, as_text, empty_rows

ONLY_KEY = pl.Series(["0"]), pl.Series([0])


class Reading(NamedTuple):
    """What a frame of histories shares with the fitted log."""

    types: tuple[str, ...] = ()
    options: EventOptions = EventOptions()


PLAINLY = Reading()


class Keyed(NamedTuple):
    """Sequences of known items, each under the caller's id for it."""

    keys: pl.Series  # as text
    typed_keys: pl.Series
    sequences: Sequences
    unknown: list[str]  # the items that were left out
    from_pandas: bool = False
    latest: pl.DataFrame | None = None  # for each key, the columns with no role of its last row
    segments: np.ndarray | None = None
    carts: Sequences | None = None  # items that are not recorded yet, and are not offered


def read_keyed(data: Any, items: IdMap, what: str, reading: Reading = PLAINLY) -> Keyed:
    """A bare list of items (its key is 0), {key: list of items}, or a frame of query_id and a log's columns."""
    if (numbers := items.plainly_known(data)) is not None:
        return Keyed(*ONLY_KEY, Sequences(np.array([0, len(numbers)]), numbers), [])
    if is_frame(data):
        return _from_frame(data, items, what, reading)
    lists = data if isinstance(data, Mapping) else {0: data}
    values = [_bounded(value, what) for value in lists.values()]
    names = id_text(as_series([item for value in values for item in value], what), what)
    sequences = Sequences(offsets_of(np.array([len(value) for value in values])), items.numbers(names))
    keys, typed = distinct_keys(list(lists), f"the keys of {what}")
    if len(keys) < len(lists):
        raise DataError(f"Two keys of {what} are the same id, as 7 and '7' are.")
    return _known(keys, typed, sequences, names, items)


def read_users(known: IdMap, users: Any) -> tuple[pl.Series, pl.Series, np.ndarray]:
    """The users, or with None all: each once as text, in the log's type, and as a number or -1."""
    if users is None:
        rows = known.typed.arg_sort().to_numpy().astype(np.int32)
        return known.text.gather(rows), known.typed.gather(rows), rows
    if (numbers := known.plainly_known(users)) is not None and len(set(numbers.tolist())) == len(numbers):
        keys = pl.Series([str(user) for user in users])
        return keys, keys.cast(ID_TYPES[known.type_name]), numbers
    keys = distinct_keys(users, "the users")[0]
    return keys, in_type(keys, known.type_name), known.numbers(keys)


def distinct_keys(ids: Any, what: str) -> tuple[pl.Series, pl.Series]:
    """As text and in the caller's type, each once, in the order given."""
    given = as_series(_column_of(ids, what) if type(ids) is not list and is_frame(ids) else ids, what)
    text = id_text(given, what).unique(maintain_order=True)
    if text.has_nulls():
        raise DataError(f"One of {what} is empty.")
    return text, in_type(text, id_type(given))


def renaming(users: Any) -> dict[str, str]:
    """{guest: account} as text. An account that is itself merged hands on what it gets."""
    if not isinstance(users, Mapping):
        raise DataError(f"merge_users takes {{guest: account}}, not {users!r:.60}.")
    guests, accounts = (id_text(as_series(list(ids), "the users"), "merge_users") for ids in (users, users.values()))
    if guests.has_nulls() or accounts.has_nulls():
        raise DataError("One of the users is empty.")
    found = {guest: account for guest, account in zip(guests, accounts, strict=True) if guest != account}
    for guest, account in list(found.items()):
        passed = {guest}
        while account in found:
            if account in passed:
                raise DataError(f"The merges go round in a circle, through {account!r}.")
            passed.add(account)
            account = found[account]
        found[guest] = account
    return found


def _column_of(frame: Any, what: str) -> pl.Series:
    """A frame's only column, or else the one that holds `what`."""
    table, role = load_table(frame, what.removeprefix("the ")), "user" if "user" in what else "item"
    names = table.frame.columns
    names = names if len(names) == 1 else next(candidates(names, role), [])
    if len(names) != 1:
        raise DataError(f"{table.source} must have one column of ids, but has {listing(table.frame.columns)}.")
    return table.frame[names[0]]


def read_item_list(path: str, what: str) -> pl.Series | pl.DataFrame:
    """A file with an item column: its ids, or a list for each query if it also has a user or query column."""
    table = load_table(path, what)
    if (item := next(candidates(table.frame.columns, "catalogue_item"), [None])[0]) is None:
        raise DataError(f"{table.source} has no item column among {listing(table.frame.columns)}. Call it item_id.")
    key = key_column(table)
    return table.frame.select(query_id=key, item_id=item).drop_nulls() if key else table.frame[item].drop_nulls()


def is_per_query(data: Any) -> bool:
    if data is None or type(data) is list:  # asking whether it is a frame takes a tenth of a query's time
        return False
    return isinstance(data, Mapping) or (is_frame(data) and key_column(load_table(data, "list")) is not None)


def _from_frame(data: Any, items: IdMap, what: str, reading: Reading) -> Keyed:
    table = load_table(data, what)
    key = key_column(table)
    if key is not None and as_text(table.frame[key]).has_nulls():
        table = replace(table, frame=table.frame.filter(~empty_rows(table.frame)))
    if key is None:
        table, key = replace(table, frame=table.frame.with_columns(query_id=pl.lit(0, pl.Int64))), "query_id"
    keys, typed = distinct_keys(table.frame[key], f"the query ids of {what}")
    events = events_of(table, meanings_for(table, reading.options).model_copy(update={"user": key, "text": ()})).frame
    owners = events["user_id"].replace_strict(keys, np.arange(len(keys)), return_dtype=pl.Int32)
    numbers = owners.cast(pl.Int32).to_numpy(writable=True), items.numbers(events["item_id"])
    sequences, order = Arrivals.from_frame(events, *numbers, reading.types).sorted(len(keys))
    others = events.select(name for name in events.columns if name.startswith(OTHER))
    latest = rows_or_nulls(others, np.append(order, -1)[last_events(sequences)]) if others.width else None
    _check_length(sequences.lengths.max(initial=0), what)
    return _known(keys, typed, sequences, events["item_id"], items)._replace(
        from_pandas=table.from_pandas, latest=latest
    )


def key_column(table: Table) -> str | None:
    columns = table.frame.columns
    return find_column(columns, "query", None, table.source) or find_column(columns, "user", None, table.source)


def _known(keys: pl.Series, typed: pl.Series, sequences: Sequences, names: pl.Series, items: IdMap) -> Keyed:
    known = sequences.items >= 0
    if known.all():
        return Keyed(keys, typed, sequences, [])
    names = names.unique(maintain_order=True)
    return Keyed(keys, typed, sequences.keep(known), names.filter(items.numbers(names) < 0).to_list())


def _bounded(value: Any, what: str) -> Any:
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return [value]
    value = value.to_pylist() if hasattr(value, "to_pylist") else value if hasattr(value, "__len__") else list(value)
    _check_length(len(value), what)
    return value


def _check_length(length: int, what: str) -> None:
    if length > limits.HISTORY_EVENTS and what == "histories":
        raise DataError(f"A history of {length:,} events is past the limit of {limits.HISTORY_EVENTS:,}. Cut it short.")
