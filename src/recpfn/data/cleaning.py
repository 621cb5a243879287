"""From a log's raw rows to its events. Each row that is dropped is counted under one reason."""

import warnings
from typing import cast

import polars as pl

from recpfn.data.catalogue import join_text
from recpfn.data.columns import Columns
from recpfn.data.future import window_start
from recpfn.data.ids import NO_USER, NO_VALUE, id_text
from recpfn.data.numbers import parse_numbers
from recpfn.data.options import EventOptions
from recpfn.data.order_lines import with_orders_filled
from recpfn.data.time_columns import CALENDAR, WITHIN_DAY
from recpfn.data.times import parse_times
from recpfn.errors import DataError, DataWarning
from recpfn.io.names import listing, option, plain
from recpfn.io.tables import Table, as_text, empty_rows

GUEST = "guest:"
OTHER = "log column: "  # before the name of a column that has no role
UNASKED = ("no user", "no item", "no time")  # reasons that no option chose, and that lose something


class Cleaner:
    def __init__(self, table: Table, columns: Columns, options: EventOptions) -> None:
        self.source, self.columns, self.options = table.source, columns, options
        self.raw, self.bots = with_orders_filled(table.frame, columns), cast(pl.DataFrame | None, None)
        self.day_first = options.day_first
        self.dropped: dict[str, int] = {}
        self.events = pl.DataFrame({"user_id": self._ids(columns.user), "item_id": self._ids(columns.item)})

    def clean(self) -> pl.DataFrame:
        """As an EventLog's frame."""
        self._drop_incomplete()
        self._apply_choices()
        self._read_times()
        if self.columns.order:
            self.events = self.events.with_columns(order_id=self._labels(self.columns.order))
        if self.options.drop_duplicates:
            keys = self.events if "timestamp" in self.events.columns else self.raw
            self._drop("duplicate", ~keys.select(pl.struct(pl.all()).is_first_distinct()).to_series())
        if self.options.keep_last and self.events.height:
            if "timestamp" not in self.events.columns:
                raise DataError(f"{self.source} has no time column, which {option('keep_last')} needs.")
            start = window_start(self.events["timestamp"].to_numpy(), self.options.keep_last)
            self._drop("too old", pl.col("timestamp") < start)
        if self.columns.text:
            self.events = self.events.with_columns(title=join_text(self.raw, self.columns.text, self.source))
        self._read_values()
        used = {
            name for role, names in self.columns.roles.items() for name in names if role not in ("guests", "minimum")
        }
        others = [
            as_text(column).alias(OTHER + column.name.removeprefix(OTHER))
            for column in self.raw
            if column.name not in used | ({"disliked"} & set(self.events.columns)) and not _holds_objects(column)
        ]
        self.events = self.events.with_columns({column.name: column for column in others}.values())
        if self.options.max_user_events:
            is_bot = pl.len().over("user_id") > self.options.max_user_events
            self.bots = bots if (bots := self.events.filter(is_bot)).height else None
            self._drop("user with too many events", is_bot)
        return self.events

    def _read_values(self) -> None:
        """Quantity, price and rating, and which events speak against their item."""
        options, against = self.options, []
        needed = {"quantity": options.returns, "price": False, "rating": options.liked_from is not None}
        for role, name in list(self.columns.values.items()):
            try:
                self.events = self.events.with_columns(parse_numbers(self.raw[name], self.source).alias(role))
            except DataError:
                if needed[role] or getattr(options, role):
                    raise
                del self.columns.values[role]  # it only has the name, and is kept as text
        if options.dislikes:
            against.append(pl.col("event_type").is_in([kind.lower() for kind in options.dislikes]))
        if options.liked_from is not None:
            against.append(pl.col("rating") < options.liked_from)
        if options.returns:
            against.append(pl.col("quantity") < 0)
        if self.raw.schema.get("disliked") == pl.Boolean:  # as an EventLog's own frame has it
            against.append(pl.lit(self.raw["disliked"]))
        if against:
            self.events = self.events.with_columns(disliked=pl.any_horizontal(against).fill_null(False))

    def _drop_incomplete(self) -> None:
        user, item, columns = pl.col("user_id"), pl.col("item_id"), self.columns
        if self.events["user_id"].has_nulls() and self.events["item_id"].has_nulls():
            self._drop("empty row", empty_rows(self.raw))
        self._drop("repeated header", (user == columns.user.strip()) & (item == columns.item.strip()))
        if columns.guest:
            self.events = self.events.with_columns(
                user.replace(dict.fromkeys(NO_USER)).fill_null(GUEST + self._ids(columns.guest))
            )
        self._drop("no user", user.is_null())
        self._drop("no item", item.is_null())

    def _apply_choices(self) -> None:
        options = self.options
        if self.columns.event:
            kinds = self._labels(self.columns.event).str.to_lowercase()
            if not options.preferred:  # a later batch need not have every type
                warn_of_absent([*options.keep_events, *options.event_weights], kinds, self.source)
            self.events = self.events.with_columns(event_type=kinds)
            if options.keep_events:
                kept = pl.col("event_type").is_in([kind.lower() for kind in (*options.keep_events, *options.dislikes)])
                self._drop("other event type", ~kept.fill_null(False))
            if options.event_weights:
                weights = {kind.lower(): weight for kind, weight in options.event_weights.items()}
                weight = pl.col("event_type").replace_strict(weights, default=1, return_dtype=pl.Float32)
                self.events = self.events.with_columns(weight=weight)
        for name, least in self.columns.minimum.items():
            self._drop(f"{name} below {least:g}", parse_numbers(self.raw[name], self.source) < least)
        left_out = id_text(pl.Series("drop_items", options.drop_items, pl.String), "drop_items")
        self._drop("item left out", pl.col("item_id").is_in(left_out.to_list()))

    def _read_times(self) -> None:
        names = self.columns.time
        if not names or self.raw.is_empty():
            return
        values, rest, later = self.raw[names[0]], list(names[1:]), cast(pl.Series | int, 0)
        if list(map(plain, names[:3])) == CALENDAR:
            values, rest = (
                as_text(values) + "-" + as_text(self.raw[names[1]]) + "-" + as_text(self.raw[names[2]]),
                rest[2:],
            )
        if rest and plain(rest[-1]) in WITHIN_DAY and not as_text(self.raw[rest[-1]]).str.contains(":").any():
            later = parse_numbers(self.raw[rest[-1]], self.source).fill_null(0) * WITHIN_DAY[plain(rest.pop())]
        if rest:  # a workbook gives a date a midnight, and a time of day the date of its day 0
            date = (
                as_text(values)
                .str.replace(r"[ T]00:00:00(\.0+)?$", "")
                .str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3")
            )
            clocks = [as_text(self.raw[name]).str.replace(r"^1899-12-3\d ", "") for name in rest]
            values = pl.select(pl.concat_str(date, *(" " + clock.fill_null("") for clock in clocks))).to_series()
        values = self._without_missing(values.alias(names[0]))
        seconds, proved = parse_times(values, self.source, self.day_first, self.options.counters)
        self.day_first = self.day_first if proved is None else proved
        if seconds.null_count() == len(seconds):
            warnings.warn(f"{self.source}: {names[0]!r} is empty, so events keep file order.", DataWarning, 4)
            return
        self.events = self.events.with_columns(timestamp=seconds + later)
        self._drop("no time", pl.col("timestamp").is_null())

    def _ids(self, name: str) -> pl.Series:
        return self._without_missing(id_text(self.raw[name], self.source))

    def _labels(self, name: str) -> pl.Series:
        """Like ids, but a rounded one does no harm."""
        if (text := as_text(self.raw[name])).str.ends_with(".0").any():
            text = text.str.replace(r"^(-?\d+)\.0$", "${1}")
        return self._without_missing(text)

    def _without_missing(self, values: pl.Series) -> pl.Series:
        if values.dtype != pl.String or not (absent := values.is_in([*NO_VALUE, *self.options.missing])).any():
            return values
        return values.set(absent.fill_null(False), None)  # type: ignore[arg-type]

    def _drop(self, reason: str, rows: pl.Expr | pl.Series) -> None:
        marked = (self.events.select(rows).to_series() if isinstance(rows, pl.Expr) else rows).fill_null(False)
        if count := int(marked.sum()):
            self.dropped[reason] = count
            self.raw, self.events = self.raw.filter(~marked), self.events.filter(~marked)


def _holds_objects(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.List) and column.dtype.inner == pl.Struct


def warn_of_absent(named: list[str], kinds: pl.Series, source: str) -> None:
    present = kinds.drop_nulls().unique().sort().to_list() if named else []
    if absent := [kind for kind in named if kind.lower() not in present]:
        warnings.warn(
            f"{source} has no event of the type {listing(absent)}. Its types are {listing(present)}.", DataWarning, 4
        )
