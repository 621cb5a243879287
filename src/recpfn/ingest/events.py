"""Reading an event log."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import polars as pl

from recpfn.arguments import TableLike
from recpfn.errors import DataError, warn
from recpfn.ingest.catalogue import Catalogue
from recpfn.ingest.cleaning import UNASKED, Cleaner, warn_of_absent
from recpfn.ingest.ids import id_type, in_type
from recpfn.ingest.loading import load_table, refuse_data_as_header
from recpfn.ingest.options import EventKeywords, EventOptions
from recpfn.ingest.overlaps import without_copies
from recpfn.ingest.roles.log import Roles, find_roles
from recpfn.ingest.roles.model import RoleChoice
from recpfn.ingest.roles.readings import choose_reading, warn_of_odd_roles
from recpfn.ingest.schema import ITEM_ID, USER_ID
from recpfn.ingest.shapes.layout import EACH_ROW
from recpfn.ingest.shapes.nested import with_objects_opened
from recpfn.io.names import listing, option
from recpfn.io.options import FileOptions
from recpfn.io.tables import LoadedTable


@dataclass(frozen=True)
class ReadingReport:
    """What became of a log's columns and rows.

    Attributes:
        source: What messages call the log.
        columns: For each role, the column that plays it.
        unused_columns: Those with no role. They are kept as text.
        rows: The rows that were read.
        dropped: For each reason, the rows that were dropped for it.
        unused_times: The unused columns that hold times.
        choices: For the user, the item and the time: why that column was chosen, and which came second.
    """

    source: str
    columns: dict[str, str]
    unused_columns: list[str]
    rows: int
    dropped: dict[str, int]
    unused_times: list[str] = field(default_factory=list)
    choices: dict[str, RoleChoice] = field(default_factory=dict)

    @property
    def events(self) -> int:
        return self.rows - sum(self.dropped.values())

    @property
    def lost_rows(self) -> bool:
        """Whether any rows were dropped that no option asked to drop."""
        return any(reason in self.dropped for reason in UNASKED)

    def __str__(self) -> str:
        text = f"{self.source}: {self.events:,} events from {self.rows:,} rows"
        if self.dropped:
            text += "; dropped: " + ", ".join(f"{reason} ({count:,})" for reason, count in self.dropped.items())
        return f"{text}. Unused times: {listing(self.unused_times)}." if self.unused_times else f"{text}."


@dataclass(frozen=True)
class EventLog:
    """A log that has been read and cleaned.

    Attributes:
        frame: The events in file order. It has user_id and item_id as text and, where they are known, timestamp (in
            seconds), weight, title, event_type, order_id, quantity, price, rating and disliked. All other columns
            follow as text, with "log column: " before their names.
        report: What became of the columns and the rows.
        options: Those that were given, with what the data showed. Later events are read with them.
    """

    frame: pl.DataFrame = field(repr=False)
    report: ReadingReport
    options: EventOptions = field(repr=False)
    user_type: str = "String"
    item_type: str = "String"
    from_pandas: bool = False
    bots: pl.DataFrame | None = field(default=None, repr=False)  # the events that `max_user_events` dropped
    cancelled: pl.DataFrame | None = field(default=None, repr=False)  # the dropped lines of cancelled orders

    def __len__(self) -> int:
        return self.frame.height

    def sequences(self) -> dict[Any, list[Any]]:
        """Return {user id: [item ids in order]}. With a session gap, the keys are "user#1", "user#2" and so on."""
        frame = in_time_order(self.frame)
        users = in_type(frame[USER_ID], self.user_type)
        if self.options.session_gap:
            starts_session = (pl.col("timestamp").diff() > self.options.session_gap).fill_null(True)
            users = frame.select(pl.format("{}#{}", USER_ID, starts_session.cum_sum().over(USER_ID))).to_series()
        pairs = pl.DataFrame({"user": users, "item": in_type(frame[ITEM_ID], self.item_type)})
        return dict(pairs.group_by("user", maintain_order=True).agg("item").iter_rows())


def empty_log(options: Mapping[str, Any]) -> EventLog:
    """Return the log of a site that has no events yet. It has a clock, as events that are posted do."""
    frame = pl.DataFrame(schema={USER_ID: pl.String, ITEM_ID: pl.String, "timestamp": pl.Float64})
    report = ReadingReport("The empty log", columns={}, unused_columns=[], rows=0, dropped={})
    return EventLog(frame, report, EventOptions.parse(options, "read_events"))


def in_time_order(events: pl.DataFrame) -> pl.DataFrame:
    return events.sort("timestamp", maintain_order=True) if "timestamp" in events.columns else events


def check_clocks(earlier: bool, new: bool) -> None:
    """Refuse to join events that have times with events that have none."""
    if earlier != new:
        has, lacks = ("new", "earlier") if new else ("earlier", "new")
        raise DataError(f"The {has} events have a time column and the {lacks} ones have none. Give both alike.")


def read_events(
    events: "TableLike | EventLog", *, catalogue: Catalogue | None = None, **options: Unpack[EventKeywords]
) -> EventLog:
    """Read and clean an event log. `RecPFN.fit` does this itself where no option is needed.

    Args:
        events: A file, a folder, a glob, a URL of these or of a database, a list of them, or a pandas, Polars or
            Arrow frame.
        catalogue: What `read_items` gave. Its ids help to find the item column.
        **options: Each column's role is worked out from its values and its name. `user`, `item`, `time`, `text`,
            `event`, `order`, `quantity`, `price`, `rating`, `status` and `chosen` name a column instead.
            `dislikes`, `liked_from`, `unrated` and `returns` say which events speak against their item, and `fees`
            which lines are no products. `strength` and `full_strength` weigh events. `keep_events`, `event_weights`,
            `minimum`, `drop_duplicates`, `max_user_events`, `drop_items`, `guests`, `no_user`, `missing`, `keep_last`
            and `session_gap` clean the log. `encoding`, `separator`, `columns`, `sheet`, `item_separator`,
            `basket_start`, `day_first` and `counters` describe the file. `table` or `query` reads a database.

    Returns:
        The log, whose `report` gives the roles and counts the rows that were dropped.

    Examples:
        >>> len(read_events("events.csv")) > 300
        True
    """
    if isinstance(events, EventLog) and not options:
        return events
    settings = EventOptions.parse(options, "read_events")
    return checked(events_of(load_events(events, settings), settings, catalogue))


def checked(log: EventLog) -> EventLog:
    """Return a whole log, unless it has no events."""
    if not len(log):
        raise DataError(f"There are no events to read. {log.report}")
    if log.options.dislikes:
        warn_of_absent(list(log.options.dislikes), log.frame["event_type"], log.report.source)
    return log


def file_options_of(options: EventOptions) -> FileOptions:
    named = [options.user, options.event, options.order, *(options.time or ())]
    named += [name for role in ("user", "item", "time") for name in options.fitted.get(role, ())]
    is_numbered = all(
        not name or name.startswith("column_") for name in (options.user, options.item, options.basket_start)
    )
    return replace(options.for_files(*named), may_lack_header=is_numbered, numbers_files=True)


def load_events(events: Any, options: EventOptions, since: tuple[str, float] | None = None) -> LoadedTable:
    return load_table(events, "events", replace(file_options_of(options), since=since))


def events_of(table: LoadedTable, options: EventOptions, catalogue: Catalogue | None = None) -> EventLog:
    """Reshape a table to one event a row, find its columns' roles, and clean it."""
    table, roles, options = interpreted(table, options, catalogue)
    log = cleaned(table, roles, options)
    if log.report.lost_rows:
        warn(str(log.report))
    return log


def interpreted(
    table: LoadedTable, options: EventOptions, catalogue: Catalogue | None = None, first_row: int = 1
) -> tuple[LoadedTable, Roles, EventOptions]:
    """Return the table with one event a row, its roles, and the options with a note of the shape that it had."""
    if not table.frame.width:
        raise DataError(f"{table.source} is empty: it has no columns and no events.")
    refuse_data_as_header(table, options)
    table = with_objects_opened(table, "item", options.item)
    reading = choose_reading(table, options, None if catalogue is None else catalogue.all_ids, first_row)
    roles = find_roles(reading, options)

    layout = reading.layout.value
    shape: dict[str, Any] = {"counters": options.counters or roles.has_counter}
    if layout.separator:
        shape["item_separator"] = layout.separator
    if options.columns is None and table.frame.columns[0] == "column_1":
        shape["columns"] = ()
    if not options.is_for_later_events:
        warn_of_odd_roles(reading, options, roles.order)
        found = {"basket columns": (layout.item,)} if layout.is_baskets else {}
        shape["fitted"] = found | ({"user": (EACH_ROW,)} if layout.user == EACH_ROW else {}) | options.fitted
    return reading.table, roles, options.model_copy(update=shape)


def cleaned(table: LoadedTable, roles: Roles, options: EventOptions) -> EventLog:
    """Clean a table that has one event a row."""
    n_rows = table.frame.height
    table = without_copies(table, roles)
    copies = {"also in another file": n_rows - table.frame.height} if table.frame.height < n_rows else {}
    cleaner = Cleaner(table, roles, options)
    frame = cleaner.clean()
    if options.session_gap and frame.height and "timestamp" not in frame.columns:
        raise DataError(f"{table.source} has no time column, which {option('session_gap')} needs.")
    used = {name for names in roles.roles.values() for name in names}
    used |= {name for role in ("status", "strength") for name in cleaner.options.fitted.get(role, ())}
    report = ReadingReport(
        table.source,
        columns={role: " + ".join(names) for role, names in roles.roles.items()},
        unused_columns=[name for name in table.frame.columns if name not in used],
        rows=n_rows,
        dropped=copies | cleaner.dropped,
        unused_times=roles.unused_times,
        choices=roles.choices,
    )
    return EventLog(
        frame,
        report,
        _with_findings(cleaner.options, roles).model_copy(update={"day_first": cleaner.day_first}),
        user_type=id_type(table.frame[roles.user]),
        item_type=id_type(table.frame[roles.item]),
        from_pandas=table.from_pandas,
        bots=cleaner.bots,
        cancelled=cleaner.cancelled,
    )


def _with_findings(options: EventOptions, roles: Roles) -> EventOptions:
    """Return the options with what a first reading found, so that later events are read in the same way."""
    if options.is_for_later_events:
        return options
    fitted = {role: tuple(names) for role, names in roles.roles.items() if role != "minimum"}
    fitted.setdefault("guests", ())
    fitted |= {"no user": tuple(roles.no_user), "shown types": tuple(roles.shown_types), **options.fitted}
    preferred = options.preferred or (roles.user, roles.item, *roles.time[:1], *roles.text[:1])
    return options.model_copy(update={"fitted": fitted, "preferred": preferred})
