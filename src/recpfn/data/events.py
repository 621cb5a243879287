"""Reading an event log."""

import warnings
from dataclasses import dataclass, field
from typing import Any, Unpack

import polars as pl

from recpfn.data.cleaning import UNASKED, Cleaner, warn_of_absent
from recpfn.data.columns import choose_columns
from recpfn.data.ids import id_type, in_type
from recpfn.data.inputs import TableLike
from recpfn.data.names import USUAL
from recpfn.data.options import EventKeywords, EventOptions
from recpfn.data.tables import load_table
from recpfn.errors import DataError, DataWarning
from recpfn.io.names import option, plain
from recpfn.io.tables import Table, is_path


@dataclass(frozen=True)
class ReadingReport:
    source: str
    columns: dict[str, str]  # role: the column that plays it
    unused_columns: list[str]
    rows: int
    dropped: dict[str, int]  # reason: rows

    @property
    def events(self) -> int:
        return self.rows - sum(self.dropped.values())

    @property
    def lost_rows(self) -> bool:
        """Whether any were dropped that no option asked to drop."""
        return any(reason in self.dropped for reason in UNASKED)

    def __str__(self) -> str:
        reasons = ", ".join(f"{reason} ({count:,})" for reason, count in self.dropped.items())
        return f"{self.source}: {self.events:,} events from {self.rows:,} rows" + (
            f"; dropped: {reasons}." if reasons else "."
        )


@dataclass(frozen=True)
class EventLog:
    """`frame` is in file order. It has user_id and item_id as text and, where they are known, timestamp (seconds),
    weight, title, event_type, order_id, quantity, price, rating and disliked. All other columns follow as text, with
    "log column: " before their names.
    """

    frame: pl.DataFrame = field(repr=False)
    report: ReadingReport
    options: EventOptions = field(repr=False)  # with the date order that the data proved
    user_type: str = "String"
    item_type: str = "String"
    from_pandas: bool = False

    def __len__(self) -> int:
        return self.frame.height

    def sequences(self) -> dict[Any, list[Any]]:
        """{user id: [item ids in order]}. With a session gap, the keys are "user#1", "user#2" and so on."""
        frame = in_time_order(self.frame)
        users = in_type(frame["user_id"], self.user_type)
        if self.options.session_gap:
            session = (pl.col("timestamp").diff() > self.options.session_gap).fill_null(True).cum_sum().over("user_id")
            users = frame.select(pl.format("{}#{}", "user_id", session)).to_series()
        pairs = pl.DataFrame({"user": users, "item": in_type(frame["item_id"], self.item_type)})
        return dict(pairs.group_by("user", maintain_order=True).agg("item").iter_rows())


def in_time_order(events: pl.DataFrame) -> pl.DataFrame:
    return events.sort("timestamp", maintain_order=True) if "timestamp" in events.columns else events


def check_clocks(earlier: bool, new: bool) -> None:
    if earlier != new:
        has, lacks = ("new", "earlier") if new else ("earlier", "new")
        raise DataError(f"The {has} events have a time column and the {lacks} ones have none. Give both alike.")


def read_events(events: "TableLike | EventLog", **options: Unpack[EventKeywords]) -> EventLog:
    """Read and clean an event log. `RecPFN.fit` does this itself where no option is needed.

    Args:
        events: A path, a glob, a list of them, or a pandas, Polars or Arrow frame.
        **options: Columns with usual names are recognised; `user`, `item`, `time`, `text`, `event`, `order`,
            `quantity`, `price` and `rating` name others. `dislikes`, `liked_from` and `returns` say which events speak
            against their item. `keep_events`, `event_weights`, `minimum`, `drop_duplicates`, `max_user_events`,
            `drop_items`, `guests`, `missing` and `session_gap` clean the log. `encoding`, `separator`, `sheet` and
            `day_first` describe the file.

    Returns:
        The log, whose `report` counts the rows that were dropped.

    Example:
        >>> len(read_events("events.csv", drop_items="POSTAGE", guests=True)) > 300
        True
    """
    if isinstance(events, EventLog) and not options:
        return events
    settings = EventOptions.parse(options, "read_events")
    log = read_possibly_empty(events, settings)
    if not len(log):
        raise DataError(f"There are no events to read. {log.report}")
    if settings.dislikes:
        warn_of_absent(list(settings.dislikes), log.frame["event_type"], log.report.source)
    return log


def read_possibly_empty(events: Any, options: EventOptions) -> EventLog:
    table = load_table(
        events, "events", options.for_files(options.user, options.event, options.order, *(options.time or ()))
    )
    return events_of(table, options)


def read_later(events: Any, fitted: EventOptions) -> EventLog:
    """Files are read as the fitted log's were, and frames as they are."""
    if is_path(events):
        return read_possibly_empty(events, fitted)
    return events_of(table := load_table(events, "events"), meanings_for(table, fitted))


def events_of(table: Table, options: EventOptions) -> EventLog:
    if not table.frame.width:
        raise DataError(f"{table.source} is empty: it has no columns and no events.")
    columns = choose_columns(table, options)
    if columns.user == columns.item:
        raise DataError(f"{table.source}: {columns.user!r} cannot be both the user and the item column.")
    cleaner = Cleaner(table, columns, options)
    frame = cleaner.clean()
    if options.session_gap and frame.height and "timestamp" not in frame.columns:
        raise DataError(f"{table.source} has no time column, which {option('session_gap')} needs.")
    roles = columns.roles
    report = ReadingReport(
        table.source,
        columns={role: " + ".join(names) for role, names in roles.items()},
        unused_columns=[name for name in table.frame.columns if not any(name in names for names in roles.values())],
        rows=table.frame.height,
        dropped=cleaner.dropped,
    )
    if report.lost_rows:
        warnings.warn(str(report), DataWarning, stacklevel=4)
    types = id_type(table.frame[columns.user]), id_type(table.frame[columns.item])
    return EventLog(
        frame, report, options.model_copy(update={"day_first": cleaner.day_first}), *types, table.from_pandas
    )


def meanings_for(table: Table, fitted: EventOptions) -> EventOptions:
    """The fitted log's options on what an event means, for a later frame, as far as it has their columns."""
    names, kept = {plain(name) for name in table.frame.columns}, dict[str, Any]()
    for role, meaning in (("event", "dislikes"), ("rating", "liked_from"), ("quantity", "returns"), ("order", "")):
        named = getattr(fitted, role)
        if named == "" or (named and plain(named) in names):
            kept[role] = named
        if meaning and (kept.get(role) or any(names & tier for tier in USUAL[role])):
            kept[meaning] = getattr(fitted, meaning)
    return EventOptions(**kept)
