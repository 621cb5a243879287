"""Whom a request is about: users, histories or items, in whichever form they come."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recpfn.arguments import Ids, ItemLists, Moments, TableLike
from recpfn.dataset.dataset import Dataset
from recpfn.dataset.details import last_events, rows_or_nulls
from recpfn.dataset.event_batch import EventBatch
from recpfn.dataset.segments import segment_codes
from recpfn.dataset.sequences import Sequences, offsets_of
from recpfn.dataset.weighting import weigh_later_events
from recpfn.engine.keys import ItemIds, distinct_keys, read_users
from recpfn.engine.snapshot import Snapshot
from recpfn.errors import DataError, warn
from recpfn.ingest.events import events_of
from recpfn.ingest.ids import as_series, id_text, in_type
from recpfn.ingest.incremental import meanings_for
from recpfn.ingest.loading import load_table
from recpfn.ingest.options import EventOptions
from recpfn.ingest.roles.lookup import find_column
from recpfn.ingest.roles.names import candidates
from recpfn.ingest.schema import ITEM_ID, OTHER_PREFIX, USER_ID
from recpfn.ingest.times import parse_moment
from recpfn.io import limits
from recpfn.io.frames import is_frame
from recpfn.io.names import listing
from recpfn.io.tables import LoadedTable, as_text, empty_rows

ONLY_KEY = pl.Series(["0"])
ONLY_TYPED_KEY = pl.Series([0])


class Subjects(NamedTuple):
    """Sequences of known items, each under the caller's id for it."""

    keys: pl.Series  # as text
    typed_keys: pl.Series
    sequences: Sequences
    unknown: list[str]  # the users who have no history, or the items that were left out
    from_pandas: bool = False
    latest: pl.DataFrame | None = None  # for each key, the columns with no role of its last row
    segments: np.ndarray | None = None
    carts: Sequences | None = None  # items that are not recorded yet, and are not offered
    visitor: "Subjects | None" = None  # the one user who is looking at these items' pages
    active_users: "Subjects | None" = None  # for an audience: those with events that the tables lack
    pairs: tuple[np.ndarray, np.ndarray] | None = None  # to be scored: each one's subject, and its item or -1
    are_pages: bool = False  # whether each is the page of its one item, which anyone may see
    names: Sequence[str] | None = None  # what tells the subjects apart in random draws, if their keys do not


def anonymous() -> Subjects:
    """Return one subject with no history."""
    return Subjects(ONLY_KEY, ONLY_TYPED_KEY, Sequences.empty(1), [])


def of_anonymous(snapshot: Snapshot) -> Subjects:
    """Return one subject whose empty history has the log's columns, so that a cart can follow it."""
    return anonymous()._replace(sequences=snapshot.data.events.histories_of(np.array([-1])))


def of_users(snapshot: Snapshot, users: Ids | None) -> Subjects:
    """Return these users with their histories, or with None all users."""
    data = snapshot.data
    keys, typed_keys, numbers = read_users(data.users, users)
    unknown = [keys[int(n)] for n in np.flatnonzero(numbers < 0)]
    if unknown and data.user_table is not None:  # their columns steer their lists
        is_listed = keys.is_in(data.user_table[USER_ID].implode())
        unknown = keys.filter(~is_listed & pl.Series(numbers < 0)).to_list()
    return Subjects(
        keys, typed_keys, data.events.histories_of(numbers), unknown, segments=data.user_info.segments_of(numbers, keys)
    )


def of_histories(snapshot: Snapshot, histories: ItemLists) -> Subjects:
    """Return a bare list of items (its key is 0), {key: list of items}, or a frame of query_id and a log's columns."""
    data = snapshot.data
    if not is_plain_list(histories) and is_frame(histories):
        subjects = _from_frame(histories, snapshot.item_ids, "histories", snapshot.event_options, data)
    else:
        subjects = _from_lists(histories, snapshot.item_ids, "histories")
    if subjects.latest is None or not data.segment_columns:
        return subjects
    return subjects._replace(segments=segment_codes(data.segment_columns, subjects.latest, count=len(subjects.keys)))


def of_items(snapshot: Snapshot, items: Ids) -> Subjects:
    """Return each item as a history of its own."""
    keys, _ = distinct_keys(items, "the items")
    numbers = snapshot.item_ids.numbers(keys)
    histories = Sequences(offsets_of(numbers >= 0), numbers[numbers >= 0])
    typed_keys = in_type(keys, snapshot.data.items.type_name)
    return Subjects(keys, typed_keys, histories, keys.filter(numbers < 0).to_list(), are_pages=True)


def with_pairs(snapshot: Snapshot, subjects: Subjects, users: pl.Series, items: pl.Series) -> Subjects:
    """Return the subjects with pairs of one of their keys and an item's id."""
    owners = users.replace_strict(subjects.keys, np.arange(len(subjects.keys)), return_dtype=pl.Int64)
    return subjects._replace(pairs=(owners.cast(pl.Int64).to_numpy(), snapshot.item_ids.numbers(items)))


def read_pairs(pairs: TableLike) -> tuple[LoadedTable, pl.Series, pl.Series]:
    """Return a table of pairs, and its users' and its items' ids as text."""
    table = load_table(pairs, "pairs")
    columns = []
    for role in ("user", "item"):
        if (name := find_column(table.frame.columns, role, None, table.source)) is None:
            names = listing(table.frame.columns)
            raise DataError(f"{table.source} has no {role} column among {names}. Call it {role}_id.")
        ids = id_text(table.frame[name], table.source)
        if ids.has_nulls():
            raise DataError(f"{table.source} has no {role} in row {ids.is_null().arg_true()[0] + 1} of its pairs.")
        columns.append(ids)
    return table, columns[0], columns[1]


def of_sequences(sequences: Sequences, **fields: Any) -> Subjects:
    """Return histories that are numbers already, under the keys 0, 1 and so on."""
    keys = _serial_keys(len(sequences))
    return Subjects(keys, keys, sequences, [], **fields)


def times_of_asking(data: Dataset, at: Moments | None, keys: pl.Series) -> np.ndarray | None:
    """Return each query's time of asking in seconds, from one moment or {key: moment}."""
    if at is None:
        return None
    if not data.events.has_clock:
        raise DataError("at= (--at) needs a log with a time column.")
    if not isinstance(at, Mapping):
        return np.full(len(keys), parse_moment(at, data.events.has_counters))
    moments = dict(zip(distinct_keys(list(at), "the keys of at")[0], at.values(), strict=False))
    if lacking := [key for key in keys if key not in moments]:
        raise DataError(f"at= has no time for {listing(lacking, most=5)}.")
    seconds = {moment: parse_moment(moment, data.events.has_counters) for moment in set(moments.values())}
    return np.array([seconds[moments[key]] for key in keys], np.float64)


def read_lists(lists: Any, item_ids: ItemIds, what: str) -> Subjects:
    """Read a rule's list of items, or its list for each query. A product's id stands for all its variants."""
    if is_plain_list(lists) or not is_frame(lists):
        return _from_lists(lists, item_ids, what, whole_products=True)
    subjects = _from_frame(lists, item_ids, what, EventOptions())
    if item_ids.products is None:
        return subjects
    events = _events_in(lists, what, EventOptions())[2]
    return _from_lists(dict(events.group_by(USER_ID, maintain_order=True).agg(ITEM_ID).rows()), item_ids, what, True)


def lists_for(lists: Subjects, keys: pl.Series, what: str) -> tuple[Sequences, np.ndarray]:
    """Return a list for each of these keys, and whether it was given one."""
    places = {key: n for n, key in enumerate(lists.keys)}
    rows = np.array([places.get(key, -1) for key in keys], np.int64)
    if len(lists.keys) and len(keys) and (rows < 0).all():
        warn(f"{what} has lists for {listing(lists.keys, most=5)}, but for none of this call's queries.")
    return lists.sequences.take_or_empty(rows), rows >= 0


def read_item_list(path: str, what: str) -> pl.Series | pl.DataFrame:
    """Read a file with an item column: its ids, or a list for each query if it also has a user or query column."""
    table = load_table(path, what)
    if (item := next(candidates(table.frame.columns, "catalogue_item"), [None])[0]) is None:
        raise DataError(f"{table.source} has no item column among {listing(table.frame.columns)}. Call it item_id.")
    key = key_column(table)
    return table.frame.select(query_id=key, item_id=item).drop_nulls() if key else table.frame[item].drop_nulls()


def is_plain_list(data: Any) -> bool:
    """Tell whether this is a list. Asking whether it is a frame would take a tenth of a query's time."""
    return type(data) is list


def is_per_query(data: Any) -> bool:
    if data is None or is_plain_list(data):
        return False
    return isinstance(data, Mapping) or (is_frame(data) and key_column(load_table(data, "list")) is not None)


def key_column(table: LoadedTable) -> str | None:
    columns = table.frame.columns
    return find_column(columns, "query", None, table.source) or find_column(columns, "user", None, table.source)


def _from_lists(data: Any, item_ids: ItemIds, what: str, whole_products: bool = False) -> Subjects:
    if (numbers := item_ids.items.plainly_known(data)) is not None:
        return Subjects(ONLY_KEY, ONLY_TYPED_KEY, Sequences(np.array([0, len(numbers)]), numbers), [])
    lists = data if isinstance(data, Mapping) else {0: data}
    values = [_as_bounded_list(value, what) for value in lists.values()]
    names = id_text(as_series([item for value in values for item in value], what), what)
    offsets = offsets_of(np.array([len(value) for value in values]))
    keys, typed_keys = distinct_keys(list(lists), f"the keys of {what}")
    if len(keys) < len(lists):
        raise DataError(f"Two keys of {what} are the same id, as 7 and '7' are.")
    subjects = _keep_known(keys, typed_keys, Sequences(offsets, item_ids.numbers(names)), names, item_ids)
    if whole_products and item_ids.products is not None:
        return subjects._replace(
            sequences=Sequences(offsets, np.arange(len(names))).expand(item_ids.all_named_by(names))
        )
    return subjects


def _events_in(frame: Any, what: str, options: EventOptions) -> tuple[LoadedTable, str, pl.DataFrame]:
    """Return a frame of histories as a table, its key column, and its events, whose user_id is that key."""
    table = load_table(frame, what)
    key = key_column(table)
    if key is None:
        key = "query_id"
        table = replace(table, frame=table.frame.with_columns(query_id=pl.lit(0, pl.Int64)))
    elif as_text(table.frame[key]).has_nulls():
        table = replace(table, frame=table.frame.filter(~empty_rows(table.frame)))
    distinct_keys(table.frame[key], f"the query ids of {what}")  # which refuses an empty one
    return table, key, events_of(table, meanings_for(table, options).model_copy(update={"user": key, "text": ()})).frame


def _from_frame(
    frame: Any, item_ids: ItemIds, what: str, options: EventOptions, data: Dataset | None = None
) -> Subjects:
    """Read a frame of lists. With a dataset, they are histories whose types and strengths mean what its own do."""
    table, key, events = _events_in(frame, what, options)
    types = () if data is None else data.events.types
    if data is not None:
        events = weigh_later_events(data, events, options)
    keys, typed_keys = distinct_keys(table.frame[key], f"the query ids of {what}")
    owners = events[USER_ID].replace_strict(keys, np.arange(len(keys)), return_dtype=pl.Int32).cast(pl.Int32)
    arrivals = EventBatch.from_frame(events, owners.to_numpy(writable=True), item_ids.numbers(events[ITEM_ID]), types)
    sequences, order = arrivals.sort(len(keys))
    _check_length(sequences.lengths.max(initial=0), what)
    others = events.select(name for name in events.columns if name.startswith(OTHER_PREFIX))
    latest = rows_or_nulls(others, np.append(order, -1)[last_events(sequences)]) if others.width else None
    subjects = _keep_known(keys, typed_keys, sequences, events[ITEM_ID], item_ids)
    return subjects._replace(from_pandas=table.from_pandas, latest=latest)


def _keep_known(
    keys: pl.Series, typed_keys: pl.Series, sequences: Sequences, names: pl.Series, item_ids: ItemIds
) -> Subjects:
    is_known = sequences.items >= 0
    if is_known.all():
        return Subjects(keys, typed_keys, sequences, [])
    names = names.unique(maintain_order=True)
    return Subjects(keys, typed_keys, sequences.keep(is_known), names.filter(item_ids.numbers(names) < 0).to_list())


def _as_bounded_list(value: Any, what: str) -> Any:
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return [value]
    if hasattr(value, "to_pylist"):
        value = value.to_pylist()
    elif not hasattr(value, "__len__"):
        value = list(value)
    _check_length(len(value), what)
    return value


def _check_length(length: int, what: str) -> None:
    if length > limits.HISTORY_EVENTS and what == "histories":
        raise DataError(f"A history of {length:,} events is past the limit of {limits.HISTORY_EVENTS:,}. Cut it short.")


@lru_cache(64)
def _serial_keys(count: int) -> pl.Series:
    return pl.Series(list(map(str, range(count))), dtype=pl.String)
