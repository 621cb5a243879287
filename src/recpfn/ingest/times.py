"""A column of times in any usual spelling, as seconds since 1970 in UTC."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple
from zoneinfo import available_timezones

import numpy as np
import polars as pl

from recpfn.errors import DataError
from recpfn.ingest.numbers import parse_numbers
from recpfn.io.names import option
from recpfn.io.time_units import DAY, HOUR, is_date

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_OTHER_MONTHS = (
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "januari februari maart april mei juni juli augustus september oktober november december",
)
_MONTH_NUMBERS = {
    name[:length]: str(n)
    for names in (MONTHS, *map(str.split, _OTHER_MONTHS))
    for n, name in enumerate(names, 1)
    for length in (3, 4, 5, 10)
    if name[:length] != "jui"  # which starts both juin and juillet
}
BUDDHIST_YEARS = (2500, 2650)  # as Thailand counts them
BUDDHIST_OFFSET = 543
_CLOCK = (
    r"(?:(?:t|,? +(?:at )?|[:_])(?P<hour>\d{1,2})[:.]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?:z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_FIELD = r"(?P<{}>\d{{1,4}}|\p{{Latin}}{{3,10}})(?:st|nd|rd|th)?"
_WRITTEN = "^" + _WEEKDAY + r"[-/., ]{1,2}".join(map(_FIELD.format, "abc")) + r"\.?" + _CLOCK + "$"
# As ctime, Twitter and Goodreads write it: Tue Jun 06 21:52:35 -0700 2017.
YEAR_LAST = r"^(?P<date>(?:\w{3} )?[A-Za-z]{3} +\d\d?) (?P<clock>\d\d?:\d\d\S*(?: \S+)?) (?P<year>\d{4})$"
ISO = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(?:\.\d+)?(Z| UTC)?")
OPEN_ORDER = r"^\d\d?[-/.]\d\d?[-/.](19|20)?\d\d\b"  # either the day or the month is first
# Each pattern rewrites a part of a time, in lower case, as `_WRITTEN` has it. They apply in this order.
RESPELLINGS = {
    r"^(\d{4})(\d\d)(\d\d)t": "${1}-${2}-${3}t",
    r"日(\d)": "日 ${1}",
    r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일]": "${1}-${2}-${3}",
    r"(\d)[時时시] ?(\d\d)[分분] ?(\d\d)[秒초]": "${1}:${2}:${3}",
    r"(\d)[時时시] ?(\d\d)[分분]": "${1}:${2}",
    r" ?(?:오전|上午|午前) ?([\d:]+)$": " ${1} am",
    r" ?(?:오후|下午|午後) ?([\d:]+)$": " ${1} pm",
    r"([ap])\. m\.": "${1}m",  # as in Spanish
    r"(\d{4}) ?[гр]\.": "${1}",  # "year", in Russian, Bulgarian and Ukrainian
}
EXCEL_DAYS = (25_569, 73_050)  # 1970 to 2100, counted from Excel's day 0
# Hours ahead of UTC. BST, CST and IST each stand for several zones, so they are not here.
ZONE_ABBREVIATIONS = {
    **{"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3, "SGT": 8},
    **{"HKT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "HST": -10, "AKST": -9},
    **{"AKDT": -8, "PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CDT": -5, "EST": -5, "EDT": -4, "BRT": -3},
}
NAMED_ZONE = r" ?\[?\b([A-Z][a-z]+(?:/[A-Za-z_+\d-]+)+|[A-Z]{2,3}T|ME[S]?Z|MSK)\]?$"
AFTER_AN_OFFSET = r"(:\d\d(?:\.\d+)? ?(?:GMT)?(?:Z|[+-]\d\d:?\d\d)) ?(?:\[.*\]|\(.*\)|[A-Z]{3,4})$"


class Times(NamedTuple):
    seconds: pl.Series  # null where the value is empty
    day_first: bool | None = None  # as given, or as the values proved


def parse_times(values: pl.Series, source: str, day_first: bool | None = None, counters: bool = False) -> Times:
    """Return a column of times as seconds.

    One with no offset is taken as UTC. With `counters`, numbers stay as they are.
    """
    where = f"{source}: the time column {values.name!r}"
    if values.dtype in (pl.Date, pl.Datetime):
        return Times(values.dt.epoch("us") / 1e6)
    if values.dtype in (pl.Duration, pl.Time):
        return Times(values.cast(pl.Duration("us")).dt.total_microseconds() / 1e6)
    if values.dtype.is_numeric():
        return Times(_from_numbers(values.cast(pl.Float64).fill_nan(None), where, counters))
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary):
        raise DataError(f"{where} holds {values.dtype} values, not times. Name another with {option('time')}.")
    text = values.cast(pl.String).str.strip_chars().replace("", None)
    if (quickly := _in_one_plain_form(text, where, counters)) is not None:
        return Times(quickly, day_first)
    distinct = text.drop_nulls().unique(maintain_order=True)
    if not len(distinct):
        return Times(text.cast(pl.Float64))
    numeric = distinct.str.contains(
        r"^[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?$|^\d{1,3}([, ]\d{3})+(\.\d+)?$|^\d{1,3}(\.\d{3}){2,}(,\d+)?$"
    )
    if 2 * numeric.sum() > len(distinct):
        if len(rounded := distinct.filter(distinct.str.contains(r"^\d[.,]\d{1,5}E\+\d\d$"))):
            raise DataError(
                f"{where} holds {rounded[0]!r}, which a spreadsheet has rounded. Export it with all its digits."
            )
        return Times(_from_numbers(parse_numbers(text, source), where, counters))
    seconds, day_first = _from_text(distinct, where, day_first)
    return Times(text.replace_strict(distinct, seconds, return_dtype=pl.Float64), day_first)


def seconds_or_none(values: pl.Series) -> pl.Series | None:
    """Return the values as seconds if they are times, whichever of day and month comes first."""
    for day_first in (None, True):
        with suppress(DataError):
            return parse_times(values, "", day_first).seconds
    return None


def parse_moment(moment: object, counters: bool = False) -> float:
    """Return one time of asking as seconds.

    It is a date, a datetime, an epoch, any spelling that a log may have, or "now".
    """
    if isinstance(moment, str) and moment.strip().lower() == "now":
        return time.time()
    if isinstance(moment, float) and is_date(moment):  # seconds already
        return moment
    values = pl.Series("at", [moment if isinstance(moment, int | float) else str(moment)])
    seconds = parse_times(values, "at", counters=counters).seconds
    if seconds[0] is None:
        raise DataError(f"at={moment!r} is not a time. Write it as 2024-03-31 14:05.")
    return seconds[0]


def with_year_first(text: pl.Series, day_first: bool) -> pl.Series:
    """Rewrite a column of dates such as 03/04/2024 as 2024-04-03. Any other column is returned as it is."""
    if not text.str.contains(OPEN_ORDER).all() or not text.count():
        return text
    try:
        seconds = parse_times(text, "", day_first).seconds
    except DataError:
        return text
    layout = "%Y-%m-%d" if (seconds % DAY == 0).all() else "%Y-%m-%d %H:%M:%S"
    return pl.from_epoch(seconds.cast(pl.Int64), "s").dt.strftime(layout).alias(text.name)


def describe_moment(seconds: float) -> str:
    """Write a time for a message. A number that is too small or large to be a date is a counter."""
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC" if is_date(seconds) else f"{seconds:,.0f}"


def _in_one_plain_form(text: pl.Series, where: str, counters: bool) -> pl.Series | None:
    """Read whole numbers or ISO times as machines write them, which is quick. For anything else, return None."""
    first = text.drop_nulls().head(1)
    if first.str.contains(r"^\d+$").any():
        numbers = text.cast(pl.Int64, strict=False)
        return _from_numbers(numbers.cast(float), where, counters) if numbers.count() == text.count() else None
    if not (form := ISO.fullmatch(first[0]) if len(first) else None):
        return None
    fraction = "%.f" if text.str.contains(".", literal=True).any() else ""  # which takes ten times as long
    layout = f"%Y-%m-%d{form[1]}%H:%M:%S{fraction}{form[2] or ''}"
    times = text.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
    return times.dt.epoch("us") / 1e6 if times.count() == text.count() and (times.dt.year() > 999).all() else None


def _from_numbers(numbers: pl.Series, where: str, counters: bool) -> pl.Series:
    known = numbers.drop_nulls()
    if not len(known):
        return numbers
    if not known.is_finite().all():
        raise DataError(f"{where} holds an infinite value. Correct or empty it.")
    if counters:
        return numbers
    if (known % 1 == 0).all():
        for digits, form in ((8, "%Y%m%d"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
            if known.is_between(19 * 10 ** (digits - 2), 21 * 10 ** (digits - 2)).all():
                dates = numbers.cast(pl.Int64).cast(pl.String).str.to_datetime(form, strict=False)
                if dates.null_count() == numbers.null_count():
                    return dates.dt.epoch("us") / 1e6
    if known.is_between(*EXCEL_DAYS).all():
        return ((numbers - EXCEL_DAYS[0]) * DAY).round(3)
    # Epochs in milli-, micro- or nanoseconds. Files that are read together may differ, so each value is judged alone,
    # unless the values run through a boundary, as a counter's do.
    size = numbers.abs()
    if size.is_between(1e10, 1e11).any() and (size >= 1e11).any():
        size = pl.repeat(size.max(), len(size), eager=True)
    return numbers / 1000.0 ** np.digitize(size.fill_null(0).to_numpy(), [1e11, 1e14, 1e17])


def _from_text(text: pl.Series, where: str, day_first: bool | None) -> Times:
    local, zones = _split_zones(text.str.replace(YEAR_LAST, "${date} ${year} ${clock}"))
    tidy = local.str.to_lowercase().str.replace_all(r"\s+(de |['’])?", " ")
    for pattern, respelling in RESPELLINGS.items():
        tidy = tidy.str.replace(pattern, respelling)
    parts = tidy.str.extract_groups(_WRITTEN).struct.unnest()
    # a, b and c are the date's three fields, in the order in which they are written.
    a, b, c = (pl.col(name).replace(_MONTH_NUMBERS).cast(pl.Int32, strict=False) for name in "abc")
    a_word = pl.col("a").str.contains("^[a-z]")
    b_word = pl.col("b").str.contains("^[a-z]")
    year_first = (pl.col("a").str.len_chars() == 4) & ~a_word
    open_order = ~(year_first | a_word | b_word)
    if day_first is None:
        undecided = parts.with_columns(text=text).filter(open_order)
        day_first = _prove_order(undecided.select("text", first=a, second=b), where)
    month_first = a_word | (open_order & (not day_first))
    year = pl.when(year_first).then(a).when(c >= 100).then(c).when(c < 70).then(c + 2000).otherwise(c + 1900)
    year = pl.when(year.is_between(*BUDDHIST_YEARS)).then(year - BUDDHIST_OFFSET).otherwise(year)
    month = pl.when(month_first).then(a).otherwise(b)
    day = pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    half = pl.col("half")
    written_hour = number("hour")
    hour = (
        pl.when(half.is_null())
        .then(written_hour)
        .when(half == "p")
        .then(written_hour % 12 + 12)
        .otherwise(written_hour % 12)
    )
    zone = HOUR * number("zone_hours") + 60 * number("zone_minutes")
    zone = pl.when(pl.col("sign") == "-").then(-zone).otherwise(zone)
    midnight = pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False).dt.epoch("s")
    valid = (written_hour <= 24) & (number("minute") < 60) & (number("second") < 61)
    total = midnight + HOUR * hour + 60 * number("minute") + number("second") - zone
    seconds = parts.select(pl.when(valid).then(total)).to_series()
    if seconds.null_count():
        raise DataError(
            f"{where} holds {text.filter(seconds.is_null())[0][:60]!r}, which is not a time. "
            f"Correct or empty it (2024-03-31 14:05 is safe), or name another column with {option('time')}. "
            "To keep the file's order instead, pass time=[] (--time '')."
        )
    return Times(_convert_to_utc(seconds, zones, where), day_first)


def _prove_order(dates: pl.DataFrame, where: str) -> bool | None:
    """Tell whether the day comes first, since a number above 12 cannot be a month. Refuse dates that leave it open."""
    by_day, by_month = (dates.filter(pl.col(name) > 12)["text"] for name in ("first", "second"))
    remedy = "Settle it with day_first=True (--day-first) or day_first=False (--month-first)."
    if len(by_day) and len(by_month):
        raise DataError(
            f"{where} has the day first in {by_day[0]!r} but second in {by_month[0]!r}. Write all dates one way."
        )
    unclear = dates.filter(pl.col("first") != pl.col("second"))["text"]
    if len(unclear) and not len(by_day) and not len(by_month):
        raise DataError(f"{where} is ambiguous: {unclear[0]!r} may have the day or the month first. {remedy}")
    return bool(len(by_day)) if len(by_day) or len(by_month) else None


def _split_zones(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the times without their zones' names, and those names. A name after an offset adds nothing."""
    text = text.str.replace(AFTER_AN_OFFSET, "${1}")
    return text.str.replace(NAMED_ZONE, ""), text.str.extract(NAMED_ZONE).replace("GMT", None)


def _convert_to_utc(seconds: pl.Series, zones: pl.Series, where: str) -> pl.Series:
    """Turn local seconds into UTC.

    An hour that a clock change repeats is its first, and one that it skips stays as it is.
    """
    for zone in zones.drop_nulls().unique():
        if zone in ZONE_ABBREVIATIONS:
            moved = seconds - HOUR * ZONE_ABBREVIATIONS[zone]
        elif "/" in zone and zone in available_timezones():
            local = (seconds * 1e6).cast(pl.Int64).cast(pl.Datetime("us"))
            moved = local.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null").dt.epoch("us") / 1e6
        else:
            raise DataError(
                f"{where} has the zone {zone!r}, which is unknown or ambiguous. Write an offset such as +05:30, or a "
                "name such as Asia/Kolkata."
            )
        seconds = moved.zip_with(zones.eq_missing(zone) & moved.is_not_null(), seconds)
    return seconds
