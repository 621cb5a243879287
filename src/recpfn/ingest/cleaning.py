"""From a log's raw rows to its events. Each row that is dropped is counted under one reason."""

import polars as pl

from recpfn.errors import DataError, warn
from recpfn.ingest.catalogue import join_text
from recpfn.ingest.dislikes import mark_dislikes, rating_weights, with_rating_scale
from recpfn.ingest.event_types import is_return
from recpfn.ingest.future import window_start
from recpfn.ingest.ids import NO_USER, NO_VALUE, id_text
from recpfn.ingest.numbers import parse_numbers
from recpfn.ingest.options import EventOptions
from recpfn.ingest.roles.log import Roles
from recpfn.ingest.schema import GUEST_PREFIX, ITEM_ID, ORDER_GUEST_PREFIX, OTHER_PREFIX, USER_ID
from recpfn.ingest.shapes.nested import holds_objects
from recpfn.ingest.shapes.order_lines import with_orders_filled
from recpfn.ingest.statuses import find_status_columns, mark_cancelled
from recpfn.ingest.strengths import read_strengths
from recpfn.ingest.time_parts import join_time_parts
from recpfn.ingest.times import parse_times
from recpfn.io.names import listing, option
from recpfn.io.tables import LoadedTable, as_text, empty_rows

CANCELLED = "cancelled order"
NOT_CHOSEN = "shown and not chosen"
UNASKED = ("no user", "no item", "no time", NOT_CHOSEN)  # the reasons that no option chose, and that lose something
NO = r"^(?i:0(\.0)?|false|no|[nf])$"


class Cleaner:
    """Builds the frame of events beside the raw rows, and drops rows from both alike."""

    def __init__(self, table: LoadedTable, roles: Roles, options: EventOptions) -> None:
        self.source = table.source
        self.roles = roles
        self.options = options
        self.raw = with_orders_filled(table.frame, roles)
        self.events = pl.DataFrame({USER_ID: self._ids(roles.user), ITEM_ID: self._ids(roles.item)})
        self.dropped: dict[str, int] = {}
        self.day_first = options.day_first  # as given, or as the dates proved
        self.bots: pl.DataFrame | None = None
        self.cancelled: pl.DataFrame | None = None

    def clean(self) -> pl.DataFrame:
        """Return a frame like an EventLog's."""
        self._drop_incomplete()
        self._read_types()
        self._drop_unwanted()
        self._read_times()
        if self.roles.order:
            self._add(order_id=self._labels(self.roles.order))
        self._drop_cancelled()
        self._drop_duplicates_and_old()
        if self.roles.text:
            self._add(title=join_text(self.raw, self.roles.text, self.source))
        self._read_values()
        self._read_strengths()
        self._read_dislikes()
        self._keep_other_columns()
        self._drop_bots()
        return self.events

    def _drop_incomplete(self) -> None:
        roles = self.roles
        user = pl.col(USER_ID)
        item = pl.col(ITEM_ID)
        if self.events[USER_ID].has_nulls() and self.events[ITEM_ID].has_nulls():
            self._drop("empty row", empty_rows(self.raw))
        self._drop("repeated header", (user == roles.user.strip()) & (item == roles.item.strip()))
        if placeholders := [*roles.no_user, *(NO_USER if roles.guest else ())]:
            self._add(user_id=pl.when(~user.is_in(placeholders)).then(user))
        if roles.guest and self.events[USER_ID].has_nulls():
            self._add(user_id=user.fill_null(GUEST_PREFIX + self._ids(roles.guest)))
        if roles.order and self.options.guests is None and self.events[USER_ID].has_nulls():
            self._add(user_id=user.fill_null(ORDER_GUEST_PREFIX + self._labels(roles.order)))
        self._drop("no user", user.is_null())
        self._drop("no item", item.is_null())

    def _read_types(self) -> None:
        options = self.options
        if not self.roles.event:
            return
        self._add(event_type=self._labels(self.roles.event).str.to_lowercase())
        event_type = pl.col("event_type")
        if not options.is_for_later_events:  # a later batch need not have every type
            warn_of_absent([*options.keep_events, *options.event_weights], self.events["event_type"], self.source)
        if options.keep_events:
            kept = [name.lower() for name in (*options.keep_events, *options.dislikes)]
            if options.returns is not False:
                kept += filter(is_return, self.events["event_type"].drop_nulls().unique())
            self._drop("other event type", ~event_type.is_in(kept).fill_null(False))
        if self.roles.shown_types:
            self._drop(NOT_CHOSEN, event_type.is_in(list(self.roles.shown_types)))
        if options.event_weights:
            weights = {name.lower(): weight for name, weight in options.event_weights.items()}
            self._add(weight=event_type.replace_strict(weights, default=1, return_dtype=pl.Float32))

    def _drop_unwanted(self) -> None:
        if self.roles.chosen:
            reason = NOT_CHOSEN if self.options.chosen is None else "not chosen"
            self._drop(reason, as_text(self.raw[self.roles.chosen]).str.contains(NO))
        for name, least in self.roles.minimum.items():
            self._drop(f"{name} below {least:g}", parse_numbers(self.raw[name], self.source) < least)
        if self.options.drop_items:
            left_out = id_text(pl.Series("drop_items", self.options.drop_items, pl.String), "drop_items")
            self._drop("item left out", pl.col(ITEM_ID).is_in(left_out.to_list()))

    def _read_times(self) -> None:
        names = self.roles.time
        if not names or self.raw.is_empty():
            return
        written, seconds_into_day = join_time_parts(self.raw, names, self.source)
        written = self._without_missing(written.alias(names[0]))
        seconds, proved = parse_times(written, self.source, self.day_first, self.options.counters)
        if proved is not None:
            self.day_first = proved
        if seconds.null_count() == len(seconds):
            warn(f"{self.source}: {names[0]!r} is empty, so events keep file order.")
            return
        self._add(timestamp=seconds if seconds_into_day is None else seconds + seconds_into_day)
        self._drop("no time", pl.col("timestamp").is_null())

    def _drop_cancelled(self) -> None:
        names = find_status_columns(self.raw, self._columns_without_role(), self.options.status, self.source)
        if not names:
            return
        if not self.options.is_for_later_events:
            self.options = self.options.model_copy(update={"fitted": self.options.fitted | {"status": tuple(names)}})
        orders = self.events.get_column("order_id", default=None)
        is_cancelled = mark_cancelled([self.raw[name] for name in names], orders)
        if orders is not None and is_cancelled.any():
            self.cancelled = self.events.filter(is_cancelled)
        self._drop(CANCELLED, is_cancelled)

    def _drop_duplicates_and_old(self) -> None:
        has_times = "timestamp" in self.events.columns
        if self.options.drop_duplicates:
            keys = self.events if has_times else self.raw
            self._drop("duplicate", ~keys.select(pl.struct(pl.all()).is_first_distinct()).to_series())
        if self.options.keep_last and self.events.height:
            if not has_times:
                raise DataError(f"{self.source} has no time column, which {option('keep_last')} needs.")
            start = window_start(self.events["timestamp"].to_numpy(), self.options.keep_last)
            self._drop("too old", pl.col("timestamp") < start)

    def _read_values(self) -> None:
        """Read the quantity, the price and the rating. A column that only has such a name is kept as text."""
        options = self.options
        for role, name in list(self.roles.values.items()):
            try:
                self._add(**{role: parse_numbers(self.raw[name], self.source)})
            except DataError:
                if getattr(options, role) or (role == "rating" and options.liked_from is not None):
                    raise
                del self.roles.values[role]

    def _read_strengths(self) -> None:
        unused = self._columns_without_role()
        weights, self.options = read_strengths(self.raw, self.events, unused, self.options, self.source)
        if weights is not None:
            self._add(weight=weights * self.events.get_column("weight", default=1))

    def _columns_without_role(self) -> list[str]:
        used = {name for names in self.roles.roles.values() for name in names}
        return [name for name in self.raw.columns if name not in used]

    def _read_dislikes(self) -> None:
        if self.raw.schema.get("disliked") == pl.Boolean:  # as an EventLog's own frame has it
            self._add(disliked=self.raw["disliked"])
        if not self.options.is_for_later_events:  # a few later events cannot show a scale
            ratings = self.events.get_column("rating", default=None)
            self.options = with_rating_scale(self.options, ratings, self.events[ITEM_ID])
        self.events = mark_dislikes(self.events, self.options)
        if (weights := rating_weights(self.events, self.options)) is not None:
            self._add(weight=weights * self.events.get_column("weight", default=1))

    def _keep_other_columns(self) -> None:
        used = {name for role, names in self.roles.roles.items() if role not in ("guests", "minimum") for name in names}
        used |= {"disliked"} & set(self.events.columns)
        others = [column for column in self.raw if column.name not in used and not holds_objects(column.dtype)]
        self._add(**{OTHER_PREFIX + column.name.removeprefix(OTHER_PREFIX): as_text(column) for column in others})

    def _drop_bots(self) -> None:
        if self.options.max_user_events:
            is_bot = pl.len().over(USER_ID) > self.options.max_user_events
            bots = self.events.filter(is_bot)
            self.bots = bots if bots.height else None
            self._drop("user with too many events", is_bot)

    def _ids(self, name: str) -> pl.Series:
        return self._without_missing(id_text(self.raw[name], self.source))

    def _labels(self, name: str) -> pl.Series:
        """Read a column as ids are read, except that a rounded one does no harm."""
        text = as_text(self.raw[name])
        if text.str.ends_with(".0").any():
            text = text.str.replace(r"^(-?\d+)\.0$", "${1}")
        return self._without_missing(text)

    def _without_missing(self, values: pl.Series) -> pl.Series:
        if values.dtype != pl.String:
            return values
        is_missing = values.is_in([*NO_VALUE, *self.options.missing])
        return values.set(is_missing.fill_null(False), None) if is_missing.any() else values  # type: ignore[arg-type]

    def _add(self, /, **columns: pl.Series | pl.Expr) -> None:
        self.events = self.events.with_columns(column.alias(name) for name, column in columns.items())

    def _drop(self, reason: str, rows: pl.Expr | pl.Series) -> None:
        is_dropped = (self.events.select(rows).to_series() if isinstance(rows, pl.Expr) else rows).fill_null(False)
        if count := int(is_dropped.sum()):
            self.dropped[reason] = self.dropped.get(reason, 0) + count
            self.raw = self.raw.filter(~is_dropped)
            self.events = self.events.filter(~is_dropped)


def warn_of_absent(named: list[str], types: pl.Series, source: str) -> None:
    """Warn if an option names an event type that the log does not have."""
    present = types.drop_nulls().unique().sort().to_list() if named else []
    if absent := [name for name in named if name.lower() not in present]:
        warn(f"{source} has no event of the type {listing(absent)}. Its types are {listing(present)}.")
