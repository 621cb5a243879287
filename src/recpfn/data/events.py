"""Reading an event log."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import polars as pl

from recpfn.data.cleaning import UNASKED, Cleaner, warn_of_absent
from recpfn.data.columns import choose_columns
from recpfn.data.ids import id_type, in_type
from recpfn.data.inputs import TableLike
from recpfn.data.options import EventKeywords, EventOptions
from recpfn.data.tables import load_table
from recpfn.data.unnesting import one_event_a_row
from recpfn.errors import DataError, DataWarning
from recpfn.io.names import listing, option
from recpfn.io.tables import Table


@dataclass(frozen=True)
class ReadingReport:
    source: str
    columns: dict[str, str]  # role: the column that plays it
    unused_columns: list[str]
    rows: int
    dropped: dict[str, int]  # reason: rows
    unused_times: list[str] = field(default_factory=list)  # the unused columns that hold times

    @property
    def events(self) -> int:
        return self.rows - sum(self.dropped.values())

    @property
    def lost_rows(self) -> bool:
        """Whether any were dropped that no option asked to drop."""
        return any(reason in self.dropped for reason in UNASKED)

    def __str__(self) -> str:
        reasons = ", ".join(f"{reason} ({count:,})" for reason, count in self.dropped.items())
        counts = f"{self.source}: {self.events:,} events from {self.rows:,} rows"
        times = f" Unused times: {listing(self.unused_times)}." if self.unused_times else ""
        return counts + (f"; dropped: {reasons}." if reasons else ".") + times


@dataclass(frozen=True)
class EventLog:
    """`frame` is in file order. It has user_id and item_id as text and, where they are known, timestamp (seconds),
    weight, title, event_type, order_id, quantity, price, rating and disliked. All other columns follow as text, with
    "log column: " before their names.
    """

    frame: pl.DataFrame = field(repr=False)
    report: ReadingReport
    options: EventOptions = field(repr=False)  # with the date order and the columns that the data showed
    user_type: str = "String"
    item_type: str = "String"
    from_pandas: bool = False
    bots: pl.DataFrame | None = field(default=None, repr=False)  # the events that `max_user_events` dropped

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
        events: A file, a folder, a glob, a URL of these or of a database, a list of them, or a pandas, Polars or
            Arrow frame.
        **options: Columns with usual names are recognised; `user`, `item`, `time`, `text`, `event`, `order`,
            `quantity`, `price` and `rating` name others. `dislikes`, `liked_from` and `returns` say which events speak
            against their item. `keep_events`, `event_weights`, `minimum`, `drop_duplicates`, `max_user_events`,
            `drop_items`, `guests`, `missing`, `keep_last` and `session_gap` clean the log. `encoding`, `separator`,
            `columns`, `sheet`, `day_first` and `counters` describe the file. `table` or `query` reads a database.

    Returns:
        The log, whose `report` counts the rows that were dropped.

    Example:
        >>> len(read_events("events.csv", drop_items="POSTAGE", guests=True)) > 300
        True
    """
    if isinstance(events, EventLog) and not options:
        return events
    settings = EventOptions.parse(options, "read_events")
    log = events_of(load_events(events, settings), settings)
    if not len(log):
        raise DataError(f"There are no events to read. {log.report}")
    if settings.dislikes:
        warn_of_absent(list(settings.dislikes), log.frame["event_type"], log.report.source)
    return log


def load_events(events: Any, options: EventOptions, since: tuple[str, float] | None = None) -> Table:
    file_options = options.for_files(options.user, options.event, options.order, *(options.time or ()))
    return load_table(events, "events", replace(file_options, since=since))


def events_of(table: Table, options: EventOptions) -> EventLog:
    if not table.frame.width:
        raise DataError(f"{table.source} is empty: it has no columns and no events.")
    table = one_event_a_row(table, options)
    columns = choose_columns(table, options)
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
        unused_times=columns.unused_times,
    )
    if report.lost_rows:
        warnings.warn(str(report), DataWarning, stacklevel=4)
    types = id_type(table.frame[columns.user]), id_type(table.frame[columns.item])
    preferred = options.preferred or (columns.user, columns.item, *columns.time[:1], *columns.text[:1])
    options = options.model_copy(update={"day_first": cleaner.day_first, "preferred": preferred})
    return EventLog(frame, report, options, *types, table.from_pandas, cleaner.bots)
