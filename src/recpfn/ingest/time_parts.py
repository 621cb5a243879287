"""Times that are spread over several columns: a year, a month and a day, or a date and a time of day."""

import re
from collections.abc import Sequence

import polars as pl

from recpfn.ingest.numbers import parse_numbers
from recpfn.io.names import plain
from recpfn.io.tables import as_text
from recpfn.io.time_units import HOUR

WITHIN_DAY = {"hour": HOUR, "hourofday": HOUR, "timeframe": 0.001}  # seconds a unit, by a column's plain name
DOTTED_CLOCK = r"([01]?\d|2[0-3])[.h]([0-5]\d)"  # as in 14.35 or 14h35
CALENDAR_PARTS = (  # the plain names of a year, a month and a day
    "year|yr|jahr|ann[eé]e|a[nñ]o|anno|jaar|[aå]r|vuosi|rok|y[iı]l|tahun|год|年|년",
    "month|monat|mois|m[eê]s|mese|maand|m[aå]n[ae]d|kuukausi|miesi[aą]c|ay|bulan|месяц|月|월",
    "day|tag|jour|d[ií]a|giorno|dag|p[aä]iv[aä]|dzie[nń]|g[uü]n|hari|день|日|일",
)


def find_calendar(names: Sequence[str]) -> tuple[str, ...]:
    """Return the columns of a year, a month and a day, if there is exactly one of each."""
    parts = [[name for name in names if re.fullmatch(part, plain(name))] for part in CALENDAR_PARTS]
    return tuple(own[0] for own in parts) if all(len(own) == 1 for own in parts) else ()


def join_time_parts(raw: pl.DataFrame, names: Sequence[str], source: str) -> tuple[pl.Series, pl.Series | None]:
    """Return the parts of a time as one column, and the seconds that a numbered part of the day adds to it."""
    written = raw[names[0]]
    rest = list(names[1:])
    if calendar := find_calendar(names[: len(CALENDAR_PARTS)]):
        year, month, day = (as_text(raw[name]) for name in calendar)
        written = year + "-" + month + "-" + day
        rest = list(names[len(calendar) :])
    seconds_into_day = None
    if rest and plain(rest[-1]) in WITHIN_DAY and not as_text(raw[rest[-1]]).str.contains(":").any():
        name = rest.pop()
        seconds_into_day = parse_numbers(raw[name], source).fill_null(0) * WITHIN_DAY[plain(name)]
    if rest:  # a workbook gives a date a midnight, and a time of day the date of its day 0
        date = as_text(written).str.replace(r"[ T]00:00:00(\.0+)?$", "")
        date = date.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3")
        clocks = [as_text(raw[name]).str.replace(r"^1899-12-3\d ", "").fill_null("") for name in rest]
        clocks = [clock.str.replace(f"^{DOTTED_CLOCK}$", "${1}:${2}") for clock in clocks]
        written = pl.select(pl.concat_str(date, *(" " + clock for clock in clocks))).to_series()
    return written, seconds_into_day
