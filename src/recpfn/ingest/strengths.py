"""How much an event says, from a watch time, a share that was read or a play count."""

import re
from typing import NamedTuple

import polars as pl

from recpfn.errors import DataError
from recpfn.ingest.event_types import is_cart_step, is_purchase, is_return
from recpfn.ingest.numbers import parse_numbers
from recpfn.ingest.options import EventOptions
from recpfn.ingest.roles.lookup import require_column
from recpfn.ingest.schema import ITEM_ID
from recpfn.io.names import plain
from recpfn.io.tables import as_text
from recpfn.io.time_units import HOUR, SMALLEST_DATE

# The names of columns, without case or punctuation. A bare "duration" may be the item's own length, and is not taken.
CONSUMED = r"(watch|play|listen|read|view|stream)(ed|ing)?"
UNIT = r"(time|duration|ms|millis|milliseconds|sec|secs|seconds|min|mins|minutes|hours)"
PART = r"(percent|percentage|pct|share|ratio|fraction)"
SHARE = re.compile(rf"{PART}(of)?({CONSUMED}|completed?)|({CONSUMED}|completion){PART}|scrolldepth")
DURATION = re.compile(rf"(total)?({UNIT}{CONSUMED}|{CONSUMED}(time|duration)?(in)?{UNIT}s?|playtimeforever)")
COUNT = re.compile(r"(n|num|total)?(plays|listens|streams|scrobbles)|(play|listen|stream)count")
CLOCK = re.compile(r"view(ed)?time|timeviewed")  # which are moments more often than lengths
QUANTITY = re.compile(r"quantity|qty|count")  # which are strengths only when the option names them
TIME_UNITS = {r"^(total)?(ms|milli)|(ms|millis|milliseconds)$": 0.001, r"^(total)?min|min(ute)?s?$": 60, "hours": HOUR}
CLOCK_READING = r"^(\d+:)?\d+:\d\d(\.\d+)?$"

TYPICAL = "typical strength"  # the entry of `EventOptions.fitted` that holds the first reading's scale
FULL_QUANTILE = 0.75  # of the strengths, from which an event counts in full
ABANDONED = 0.02  # a watch under this share of the full strength gets the weight 0. Play counts are exempt
FEWEST_VALUES = 20
LONGEST_TYPICAL = 12 * HOUR  # seconds. Larger watch times with no unit in their name are milliseconds

# Watches that reach an item's end pile up at its length, while those that give up are scattered.
END_TOLERANCE = 0.05  # of the length, within which a watch has reached the end
FINISHED_SHARE = 0.25  # of an item's watches must have done so
FEWEST_FINISHED = 2  # and so many more, which rules out chance among a few
SHORTEST_ITEM = 10  # seconds. Watches that pile up at this or less were all abandoned at once


class StrengthScale(NamedTuple):
    """How a log's strengths become weights."""

    column: str
    full: float  # the strength from which an event counts in full, unless its item has a length
    is_given: bool  # by an option, and so for every item

    @property
    def is_count(self) -> bool:
        return any(kind.fullmatch(plain(self.column)) for kind in (COUNT, QUANTITY))

    @property
    def uses_lengths(self) -> bool:
        """Whether the strengths are times, which are weighed against their own item's length."""
        name = plain(self.column)
        is_time = re.search(f"{UNIT}|{CONSUMED}", name) and not SHARE.fullmatch(name) and not self.is_count
        return bool(is_time) and not self.is_given

    @property
    def unit(self) -> float:
        """The seconds that a time of 1 stands for."""
        named = (seconds for pattern, seconds in TIME_UNITS.items() if re.search(pattern, plain(self.column)))
        return next(named, 0.001 if self.full > LONGEST_TYPICAL else 1)


def strength_scale(options: EventOptions) -> StrengthScale | None:
    """Return the scale that a log's first reading noted, or None if the log has no strengths."""
    if "strength" not in options.fitted:
        return None
    full = options.full_strength or float(options.fitted[TYPICAL][0])
    return StrengthScale(options.fitted["strength"][0], full, is_given=options.full_strength is not None)


def read_strengths(
    raw: pl.DataFrame, events: pl.DataFrame, unused: list[str], options: EventOptions, source: str
) -> tuple[pl.Series | None, EventOptions]:
    """Return the events' weights, and the options with the column and its scale. Later events keep those two.

    `raw` has the row that each event came from, and `unused` are its columns that have no role.
    """
    if options.is_for_later_events:
        held = list(map(plain, options.fitted.get("strength", ())))
        name = next((column for column in raw.columns if plain(column) in held), None)
    else:
        name = _find_column(raw, unused, options.strength, source)
    if name is None:
        return None, options
    try:
        strengths = parse_strengths(raw[name], source)
    except DataError:
        if options.strength or options.is_for_later_events:
            raise
        return None, options
    if not options.is_for_later_events:
        options = with_scale(options, strengths)
    if (scale := strength_scale(options)) is None:
        return None, options
    lengths = None
    if scale.uses_lengths:
        found = estimate_lengths(events[ITEM_ID], strengths, scale)
        lengths = events.select(item=ITEM_ID).join(found, "item", "left", maintain_order="left")["length"]
    return strength_weights(events, strengths, scale, lengths), options


def parse_strengths(values: pl.Series, source: str) -> pl.Series:
    """Read numbers, percentages such as 16%, or lengths of time such as 1:08:15, which become seconds."""
    if values.dtype == pl.Duration:
        return values.dt.total_milliseconds() / 1000
    if values.dtype.is_numeric() or values.dtype.is_nested():
        return parse_numbers(values, source)
    text = as_text(values).str.strip_suffix("%")
    is_reading = text.str.contains(CLOCK_READING).fill_null(False)
    if not is_reading.any():
        return parse_numbers(text, source)
    parts = text.set(~is_reading, None).str.split(":").cast(pl.List(pl.Float64)).list.reverse()
    seconds, minutes, hours = (parts.list.get(n, null_on_oob=True) for n in range(3))
    readings = seconds + 60 * minutes + 3600 * hours.fill_null(0)
    return readings.fill_null(parse_numbers(text.set(is_reading, None), source))


def estimate_lengths(items: pl.Series, times: pl.Series, scale: StrengthScale) -> pl.DataFrame:
    """Return a frame of item and length, for the items whose watch times show where they end."""
    time = pl.col("time")
    length = time.quantile(FULL_QUANTILE, "higher")
    n_finished = ((time / length - 1).abs() <= END_TOLERANCE).sum()
    watches = pl.DataFrame({"item": items, "time": times}).filter(time > 0)
    by_item = watches.group_by("item").agg(
        length=length, shows_end=n_finished >= FEWEST_FINISHED + FINISHED_SHARE * pl.len()
    )
    return by_item.filter("shows_end", pl.col("length") * scale.unit > SHORTEST_ITEM).drop("shows_end")


def strength_weights(
    events: pl.DataFrame, strengths: pl.Series, scale: StrengthScale, lengths: pl.Series | None
) -> pl.Series:
    """Return each event's weight, from 0 to 1. A blank strength counts in full, as does a step of a purchase.

    `lengths` has the length of each event's item, or null where that is unknown.
    """
    share = (strengths / (scale.full if lengths is None else lengths.fill_null(scale.full))).clip(0, 1)
    weights = share.sqrt()
    if not scale.is_count:
        weights = weights * (share >= ABANDONED)
    is_exempt = strengths.is_null() | (strengths < 0)
    if "event_type" in events.columns:
        types = events["event_type"].drop_nulls().unique()
        buying = [name for name in types if is_purchase(name) or is_cart_step(name) or is_return(name)]
        is_exempt |= events["event_type"].is_in(buying).fill_null(False)
    return pl.select(pl.when(is_exempt).then(1).otherwise(weights).cast(pl.Float32)).to_series()


def find_strength_name(names: list[str], given: str | None) -> str | None:
    """Return the one of these columns that holds a strength. A share is preferred, as it needs no item's length."""
    if given is not None:
        return next((name for name in names if given and plain(name) == plain(given)), None)
    usable = [name for name in names if not CLOCK.fullmatch(plain(name))]
    found = (name for kind in (SHARE, DURATION, COUNT) for name in usable if kind.fullmatch(plain(name)))
    return next(found, None)


def _find_column(frame: pl.DataFrame, names: list[str], given: str | None, source: str) -> str | None:
    if given:
        return require_column(frame.columns, "strength", given, source)
    return find_strength_name([name for name in names if not frame[name].dtype.is_nested()], given)


def with_scale(options: EventOptions, strengths: pl.Series) -> EventOptions:
    """Return the options with a note of this column and its scale, unless its values show none."""
    found = {"strength": (strengths.name,)}
    if options.full_strength is None:
        positive = strengths.filter(strengths > 0)
        typical = positive.quantile(FULL_QUANTILE)
        if typical is None or (not options.strength and (len(positive) < FEWEST_VALUES or typical > SMALLEST_DATE)):
            return options
        found[TYPICAL] = (str(typical),)
    return options.model_copy(update={"fitted": options.fitted | found})
