"""Which columns of a log say when an event happened."""

import re
import warnings
from collections.abc import Sequence
from itertools import chain

import polars as pl

from recpfn.data.names import candidates, only_one, words_of
from recpfn.data.times import parse_times
from recpfn.errors import DataError, DataWarning
from recpfn.io.names import listing, option, plain
from recpfn.io.tables import as_text

SAMPLE = 200  # values that show what a column holds
TIME_WORD = re.compile(r"time|stamp|date|epoch|\b(ts|dt|ds|at|on|day|when|datum|zeit\w*|fecha|data)\b")
CLOCK = r"^(1899-12-3\d )?\d\d?:\d\d(:\d\d([.,]\d+)?)? ?(?i:[ap]m)?$"
EPOCH, AN_ID = r"^1\d{9}(\d{3})?$", re.compile(r"(id|no|number|code|phone|ean|upc|gtin|isbn)$")
LOADED = re.compile(
    r"\b(etl|load\w*|ingest\w*|insert\w*|sync\w*|export\w*|extract\w*|batch|fivetran|airbyte|sdc|dbt)\b"
)
OF_SOMETHING_ELSE = re.compile(
    r"\b(updated?|modified|birth\w*|dob|signup|sign up|regist\w+|join\w*|first|last|releas\w+|publish\w*|launch\w*|"
    r"ship\w*|deliver\w*|fulfil\w*|cancel\w*|refund\w*|expir\w+|due|previous|deleted|closed|"
    r"(user|customer|account|product|item)s? (created|creation|since))\b"
)
NEAREST = (  # to the event, of the several times that a tracker or a shop records
    {"derivedtstamp", "eventts", "eventat", "eventdatetime"},
    {"originaltimestamp", "dvcecreatedtstamp", "placedat", "datecreated"},
    {"collectortstamp", "paidat", "sentat", "processedat"},
)
WITHIN_DAY = {"hour": 3600.0, "hourofday": 3600.0, "timeframe": 0.001}  # seconds a unit
CALENDAR = ["year", "month", "day"]


def time_columns(
    sample: pl.DataFrame, free: list[str], item: str, preferred: Sequence[str], source: str
) -> tuple[list[str], list[str]]:
    """Those to use: a time, or a date and its time of day. And the other columns of times, which go unused."""
    values = {name: as_text(sample[name].drop_nulls().head(SAMPLE)).drop_nulls() for name in free}
    clocks = [name for name in free if 2 * values[name].str.contains(CLOCK).sum() > len(values[name])]
    timed = [name for name in free if name not in clocks and _holds_times(name, sample[name].dtype, values[name])]
    own = [name for name in timed if not _is_of(LOADED, name) and not _is_of(OF_SOMETHING_ELSE, name)]
    own = [name for name in own if not _describes(sample, name, item)]
    named = [name for name in free if name not in clocks and not _is_of(LOADED, name)]
    named = [name for name in named if not _is_of(OF_SOMETHING_ELSE, name)]
    usual = list(candidates(named, "time"))
    tiers = [[name for name in preferred if name in timed][:1], *usual]
    tiers += [*([name for name in own if plain(name.rpartition(".")[2]) in tier] for tier in NEAREST), own]
    varying = ([name for name in tier if sample[name].drop_nulls().n_unique() > 1] for tier in tiers)
    best = next((tier for tier in chain(tiers[:1], varying, tiers) if tier), [])
    if best and len(exact := [name for name in best if not _are_bare_dates(values[name])]) == 1:
        best = exact if all(_same_days(sample, exact[0], name) for name in best) else best
    chosen = [only_one(best, source, "time")] if best else []
    parts = {plain(name): name for name in free}
    if not chosen and set(CALENDAR) <= parts.keys():
        chosen = [parts[name] for name in CALENDAR]
    if chosen and (len(chosen) > 1 or _are_bare_dates(values[chosen[0]])):
        finer = [name for name in own if not _are_bare_dates(values[name]) and _same_days(sample, chosen[0], name)]
        within = [name for name in clocks if re.search("time|hour|zeit|heure|hora", plain(name))]
        within = within or [name for name in free if plain(name) in WITHIN_DAY and _are_whole(name, values[name])]
        chosen = finer if len(finer) == 1 else chosen + within * (len(within) == 1)
    unused = [name for name in (*timed, *clocks) if name not in chosen]
    if not chosen:  # these may be epochs, or just long numbers
        numbers = [name for name in free if name not in unused and not AN_ID.search(plain(name))]
        unused += [name for name in numbers if len(values[name]) and values[name].str.contains(EPOCH).all()]
    is_sure = chosen and any(chosen[0] in tier for tier in tiers[: 1 + len(usual)])
    is_coarse = len(chosen) == 1 and _are_bare_dates(values[chosen[0]])
    if doubtful := [name for name in unused if not chosen or ((is_coarse or not is_sure) and name in own + clocks)]:
        now = f"The time is taken from {listing(chosen)}" if chosen else "Events keep file order"
        warnings.warn(f"{source}: {now}, not {listing(doubtful)}. Choose with {option('time')}.", DataWarning, 6)
    return chosen, unused


def _is_of(kind: re.Pattern, name: str) -> bool:
    return bool(kind.search(" ".join(words_of(name))))


def _holds_times(name: str, kind: pl.DataType, values: pl.Series) -> bool:
    """Written dates under any name, and epochs or 20240331 under a name that speaks of time."""
    if kind.is_nested() or not len(values):
        return False
    if kind in (pl.Date, pl.Datetime):
        return True
    if not values.cast(pl.Float64, strict=False).has_nulls():
        digits = values.str.contains(r"^((19|20)\d{6}|[1-9]\d{8,9}(\d{3}){0,3})(\.\d+)?$")
        return _is_of(TIME_WORD, name) and not plain(name).endswith("id") and digits.all()
    written = values.filter(values.str.contains(r"(19|20)\d\d|^\d\d?[./]\d\d?[./]\d\d\b"))
    return 2 * len(written) > len(values) and _seconds(written.head(5)) is not None


def _seconds(values: pl.Series) -> pl.Series | None:
    for day_first in (True, False):
        try:
            return parse_times(values, "", day_first).seconds
        except DataError:
            continue
    return None


def _are_bare_dates(values: pl.Series) -> bool:
    return not values.str.contains(r":(0[1-9]|[1-9])|[1-9]0?:|^\d{9,}|^\d+\.\d*[1-9]$").any()


def _are_whole(name: str, values: pl.Series) -> bool:
    numbers = values.cast(pl.UInt64, strict=False)
    return not numbers.has_nulls() and (plain(name) == "timeframe" or (numbers < 24).all())


def _same_days(sample: pl.DataFrame, one: str, other: str) -> bool:
    first, second = (_seconds(sample[name].head(SAMPLE)) for name in (one, other))
    return first is not None and second is not None and ((first - second).abs() < 2 * 86_400).all()


def _describes(sample: pl.DataFrame, name: str, item: str) -> bool:
    """Whether it goes with the item, as a release date does, and not with the event."""
    pairs = sample.select(as_text(sample[item]), name).drop_nulls()
    items = pairs[item].n_unique()
    return pairs.height >= items + 5 and pairs.n_unique() == items and pairs[name].n_unique() > 1
