"""Which columns of a log say when an event happened."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from recpfn.errors import warn
from recpfn.ingest.options import EventOptions
from recpfn.ingest.roles.evidence import MEASURE
from recpfn.ingest.roles.lookup import only_one
from recpfn.ingest.roles.names import candidates, is_usual, words_of
from recpfn.ingest.roles.profiles import Profile, Sample, seconds_or_none
from recpfn.io.names import listing, option, plain
from recpfn.io.tables import as_text

TIME_WORD = re.compile(r"time|stamp|date|epoch|\b(ts|tms|dt|ds|at|on|day|when|datum|zeit\w*|fecha|data)\b")
AN_ID = re.compile(r"(id|no|number|code|phone|ean|upc|gtin|isbn)$")
LOADED = re.compile(
    r"\b(etl|load\w*|ingest\w*|insert\w*|sync\w*|export\w*|extract\w*|batch|fivetran|airbyte|sdc|dbt)\b"
)
OF_SOMETHING_ELSE = re.compile(
    r"\b(updated?|modified|birth\w*|dob|signup|sign up|regist\w+|join\w*|first|last|releas\w+|publish\w*|launch\w*|"
    r"ship\w*|deliver\w*|fulfil\w*|cancel\w*|refund\w*|expir\w+|due|previous|deleted|closed|approved|"
    r"(user|customer|account|product|item)s? (created|creation|since))\b"
)
NEAREST = (  # to the event, of the several times that a tracker or a shop records
    "derivedtstamp|event(ts|at|datetime)",
    "originaltimestamp|dvcecreatedtstamp|placedat|date(created|added)",
    "collectortstamp|(paid|sent|processed)at",
)
WITHIN_DAY = {"hour": 3600.0, "hourofday": 3600.0, "timeframe": 0.001}  # seconds a unit
CALENDAR_PARTS = ["year", "month", "day"]
COUNTER_WORD = re.compile(r"seq|step|\b(number|no|nr|num|index|day|week|t)\b")
COUNTER_ROWS = 200_000  # from the start of the log, among which a counter is looked for
COUNTER_USERS = 200


class TimeChoice(NamedTuple):
    columns: list[str]  # a time, or a date and its time of day, or none for file order
    reason: str
    unused: list[str]  # the other columns that hold times
    is_counter: bool = False


def columns_of_times(sample: Sample, names: list[str]) -> list[str]:
    """Return the columns that hold times: written dates under any name, and numbers under a name of a time."""
    return [name for name in names if _holds_times(sample[name])]


def bare_epochs(sample: Sample, names: list[str]) -> list[str]:
    """Return the columns of numbers that could be times since 1970, although their names do not say so."""
    unnamed = [name for name in names if not AN_ID.search(plain(name)) and not is_usual(plain(name))]
    return [name for name in unnamed if sample[name].is_epoch and not sample[name].is_constant]


def choose_time(sample: Sample, names: list[str], item: str, source: str, options: EventOptions) -> TimeChoice:
    """Choose among the columns that have no other role, and warn if one that goes unused might be the right one."""
    earlier = options.fitted.get("time", ())
    if earlier and set(earlier) <= set(names):
        return TimeChoice(list(earlier), "the fit had it", [])
    names = [name for name in names if not sample[name].dtype.is_nested()]
    clocks = [name for name in names if sample[name].is_clock]
    timed = columns_of_times(sample, [name for name in names if name not in clocks])
    of_events = [name for name in names if name not in clocks and not _is_of_something_else(name)]
    plausible = [name for name in timed if name in of_events and not _describes_item(sample[name], sample[item])]

    sure_tiers = [[name for name in options.preferred if name in timed][:1], *candidates(of_events, "time")]
    nearest_tiers = [
        [name for name in plausible if re.fullmatch(tier, plain(name.rpartition(".")[2]))] for tier in NEAREST
    ]
    chosen = _best_of(sample, [*sure_tiers, *nearest_tiers, plausible], source)
    is_sure = bool(chosen) and any(chosen[0] in tier for tier in sure_tiers)
    by_plain_name = {plain(name): name for name in names}
    if not chosen and set(CALENDAR_PARTS) <= by_plain_name.keys():
        chosen = [by_plain_name[part] for part in CALENDAR_PARTS]
    if chosen and (len(chosen) > 1 or _are_bare_dates(sample[chosen[0]])):
        chosen = _with_time_of_day(sample, chosen, plausible, clocks, names)

    unused = [name for name in (*timed, *clocks) if name not in chosen]
    if not chosen:
        epochs = bare_epochs(sample, [name for name in names if name not in unused])
        if len(epochs) == 1 and epochs[0] in of_events and sample.is_telling and not options.is_for_later_events:
            warn(f"{source}: {epochs[0]!r} is taken as the time, since it holds epochs. Choose with {option('time')}.")
            return TimeChoice(epochs, "it holds times since 1970", unused)
        unused += epochs
    is_coarse = len(chosen) == 1 and _are_bare_dates(sample[chosen[0]])
    doubtful = [name for name in unused if not chosen or ((is_coarse or not is_sure) and name in plausible + clocks)]
    if doubtful:
        outcome = f"The time is taken from {listing(chosen)}" if chosen else "Events keep file order"
        warn(f"{source}: {outcome}, not {listing(doubtful)}. Choose with {option('time')}.")
    return TimeChoice(chosen, "it has a usual name" if is_sure else "it holds times", unused)


def find_counter(sample: Sample, names: list[str], user: str, order: str | None) -> tuple[str, bool] | None:
    """Return a column that counts each user's orders or events, and whether the rows stand in its order already."""
    numbered = [name for name in names if sample[name].whole_numbers is not None and sample[name].n_distinct > 1]
    numbered = [name for name in numbered if not sample[name].is_flag and not MEASURE.search(name.lower())]
    if not numbered:
        return None
    rows = sample.whole.head(COUNTER_ROWS)
    users = rows[user].drop_nulls().unique(maintain_order=True).head(COUNTER_USERS)
    rows = rows.filter(rows[user].is_in(users.implode()))
    found = []
    for name in numbered:
        steps = pl.DataFrame(
            {
                "user": rows[user],
                "step": as_text(rows[name]).cast(pl.Float64, strict=False),
                "order": pl.int_range(rows.height, eager=True) if order is None else rows[order],
            }
        ).drop_nulls()
        is_named_so = bool(COUNTER_WORD.search(" ".join(words_of(name))))
        if _counts_steps(steps, has_orders=order is not None, is_named_so=is_named_so):
            is_sorted = not steps.select((pl.col("step").diff().over("user") < 0).any()).item()
            found.append((not is_named_so, -sample[name].n_distinct, name, is_sorted))
    return min(found)[2:] if found else None


def _counts_steps(steps: pl.DataFrame, has_orders: bool, is_named_so: bool) -> bool:
    """Tell whether most users' steps run 1, 2, 3 with no gap, with one step for each order."""
    step = pl.col("step")
    if has_orders and (steps.group_by("order").agg(step.n_unique())["step"] > 1).any():
        return False
    users = steps.group_by("user").agg(
        first=step.min(),
        span=step.max() - step.min() + 1,
        n_steps=step.n_unique(),
        n_orders=pl.col("order").n_unique(),
        is_rising=(step.diff() >= 0).all(),
    )
    users = users.filter(pl.col("n_orders") > 1)
    if users.height < 2 or (users["n_steps"] == 1).all():
        return False
    has_one_each = users["n_steps"] == users["n_orders"]
    runs_on = (users["span"] == users["n_steps"]) & (users["first"] <= 1)
    if is_named_so:
        return bool((has_one_each if has_orders else has_one_each | runs_on).sum() >= 0.9 * users.height)
    return bool((runs_on & (has_one_each | users["is_rising"])).sum() >= 0.9 * users.height)


def _best_of(sample: Sample, tiers: list[list[str]], source: str) -> list[str]:
    """Return the one column of the likeliest tier. One that varies counts before one that does not."""
    varying = [[name for name in tier if sample[name].n_distinct > 1] for tier in tiers]
    best = next(filter(None, [*tiers[:1], *varying, *tiers]), [])
    exact = [name for name in best if not _are_bare_dates(sample[name])]
    if len(exact) == 1 and all(_have_same_days(sample[exact[0]], sample[name]) for name in best):
        best = exact
    if sample.is_telling and len(best) > 1:
        fullest = max(sample[name].filled for name in best)
        best = [name for name in best if sample[name].filled > 0.9 * fullest]
    return [only_one(best, source, "time")] if best else []


def _with_time_of_day(
    sample: Sample, dates: list[str], plausible: list[str], clocks: list[str], names: list[str]
) -> list[str]:
    """Return a finer column for the same days, or else the date with the one column that gives its time of day."""
    finer = [
        name
        for name in plausible
        if not _are_bare_dates(sample[name]) and _have_same_days(sample[dates[0]], sample[name])
    ]
    if len(finer) == 1:
        return finer
    of_day = [name for name in clocks if re.search("time|hour|zeit|heure|hora|ora|tijd|^column", plain(name))]
    of_day = of_day or [name for name in names if plain(name) in WITHIN_DAY and _counts_within_day(sample[name])]
    return dates + of_day if len(of_day) == 1 else dates


def _is_of_something_else(name: str) -> bool:
    words = " ".join(words_of(name))
    return bool(LOADED.search(words) or OF_SOMETHING_ELSE.search(words))


def _holds_times(profile: Profile) -> bool:
    if profile.dtype.is_nested() or not len(profile.values):
        return False
    if profile.numbers is None:
        return profile.is_date
    speaks_of_time = TIME_WORD.search(" ".join(words_of(profile.name))) and not plain(profile.name).endswith("id")
    return bool(speaks_of_time) and profile.share_like(r"^((19|20)\d{6}|[1-9]\d{8,9}(\d{3}){0,3})(\.\d+)?$") == 1


def _are_bare_dates(profile: Profile) -> bool:
    return profile.share_like(r":(0[1-9]|[1-9])|[1-9]0?:|^\d{9,}|^\d+\.\d*[1-9]$| \d\d\.\d\d\.") == 0


def _counts_within_day(profile: Profile) -> bool:
    numbers = profile.whole_numbers
    return numbers is not None and (plain(profile.name) == "timeframe" or np.nanmax(numbers) < 24)


def _have_same_days(one: Profile, other: Profile) -> bool:
    first = seconds_or_none(one.text.head(200))
    second = seconds_or_none(other.text.head(200))
    return first is not None and second is not None and bool(((first - second).abs() < 2 * 86_400).all())


def _describes_item(time: Profile, item: Profile) -> bool:
    """Tell whether a column of times goes with the item, as a release date does, and not with the event."""
    return len(item.pairs[0]) >= 5 and time.agreement(*item.pairs) == 1
