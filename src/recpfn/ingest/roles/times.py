"""Which columns of a log say when an event happened."""

import numpy as np
import polars as pl

from recpfn.ingest.options import EventOptions
from recpfn.ingest.roles.lookup import named_column
from recpfn.ingest.roles.model import Alternative, Clues, band, certain, pool, weigh
from recpfn.ingest.roles.names import has_name, usual_columns
from recpfn.ingest.roles.profiles import COMPACT_DATE, Profile, Sample
from recpfn.ingest.schema import ITEM_ID, USER_ID
from recpfn.ingest.time_parts import DOTTED_CLOCK, WITHIN_DAY, find_calendar
from recpfn.io.names import plain
from recpfn.io.tables import as_text
from recpfn.io.time_units import DAY

TELLING = ("first", "joining", "unrelated", "amount", "id", "phone")  # concepts in the name of a time
THREE_FIELDS = r"(?=.*\d\d)\w+[-/., ']{1,2}\w+[-/., ']{1,2}\d\d(\d\d)?([ T].*)?"  # as a date in any calendar has
CLOCK_NUMBER = r"([01]?\d|2[0-3])[0-5]\d"
NEAR = 90 * DAY  # within which two times may be steps of one order
COUNTER_ROWS = 200_000  # from the start of the log, among which a counter is looked for
COUNTER_USERS = 200


def weigh_times(sample: Sample, source: str, options: EventOptions, user: str, item: str) -> list[Alternative]:
    """Return the choices of time columns with their probabilities. Those that give the same histories count as one."""
    if options.time is not None:
        return certain(tuple(named_column(sample.names, name, source) for name in options.time))
    if (earlier := options.fitted.get("time", ())) and set(earlier) <= set(sample.names):
        return certain(earlier)
    names = sample.flat(user, item)
    settled = [name for name in options.preferred if name in names and sample[name].is_time]
    dated = [name for name in names if sample[name].is_time]
    if "timestamp" in names and sample["timestamp"].kind != "times of day":
        is_standard = (user, item) == (USER_ID, ITEM_ID) and sample["timestamp"].n_distinct > 1
        settled += ["timestamp"] if is_standard or dated in ([], ["timestamp"]) else []
    if len(dated) == 1 and sample[dated[0]].n_distinct == 1 and has_name(dated[0], "time"):  # later events will need it
        settled += dated
    if settled:
        lacks_clock = sample[settled[0]].kind == "dates" and _are_bare_dates(sample[settled[0]])
        return certain(_with_time_of_day(sample, (settled[0],)) if lacks_clock else (settled[0],))
    weighed = weigh("time", list_times(sample, user, item))
    best = weighed[0].value
    if not best and (calendar := find_calendar(names)):
        return certain(_with_time_of_day(sample, calendar))
    if options.is_for_later_events:  # a log that was fitted with no time takes none that is not plainly named
        has_none = "user" in options.fitted and "time" not in options.fitted
        return certain(() if has_none and not usual_columns(best, "time") else best)
    return pool(weighed, lambda first, second: _gives_same_order(sample, user, first, second))


def list_times(sample: Sample, user: str, item: str) -> list[Alternative]:
    """Return each column that could be the time, and file order, with their clues. A value is a tuple of columns."""
    kinds = {sample[name]: kind for name in sample.flat(user, item) if (kind := _time_kind(sample[name]))}
    dated = [time for time, kind in kinds.items() if kind != "plain numbers"]
    seconds = {time: own for time in dated if len(dated) > 1 and (own := sample.seconds(time.name)) is not None}
    alternatives = [Alternative((), {"the log has no time": 1})]
    for time, kind in kinds.items():
        leads = {other: seconds[time] - own for other, own in seconds.items() if time in seconds and other is not time}
        leads = {other: lead[~np.isnan(lead)] for other, lead in leads.items() if not np.isnan(lead).all()}
        # Another column may have the same days with their times of day, which a zone can shift.
        same_days = [other for other, lead in leads.items() if np.abs(lead + DAY / 2).max() < 1.1 * DAY]
        is_bare = _are_bare_dates(time)
        if is_bare and any(not _are_bare_dates(other) and other.filled >= time.filled for other in same_days):
            continue
        columns = _with_time_of_day(sample, (time.name,)) if is_bare else (time.name,)
        concepts, numbers = time.meaning.concepts, time.numbers
        has_plainer = any(not other.meaning.concepts & {"later", "joining", "unrelated"} for other in dated)
        follows_another = any(own.min() >= 0 < own.max() < NEAR for own in leads.values())
        repeats_an_end = follows_another and any("later" in other.meaning.concepts for other in same_days)
        clues: Clues = {
            f"it holds {kind}": 1,
            f"it holds {kind} under a name of a time": "time" in concepts and "id" not in concepts,
            f"it holds {kind} under a usual name": has_name(time.name, "time"),
            f"its name says {time.meaning.subject}": bool(time.meaning.subject),
            **{f"its name says {said}": said in concepts for said in TELLING},
            "it is an end, or repeats one, by its name": "later" in concepts or repeats_an_end,
            "its name says later, and another's does not": "later" in concepts and has_plainer,
            "it has one value": all(sample[name].n_distinct == 1 < time.n_filled for name in columns),
            "its numbers read as times of day, as 1435 does": time.share_like(CLOCK_NUMBER) > 0.9,
            "it has times of day": not is_bare,
            "it goes with the user": sample[user].determines(time) and not all(map(sample[user].determines, dated)),
            "it goes with the item": sample[item].determines(time),
            "another time is always earlier": follows_another,
            f"it fills {band(time.filled / max(sample[user].filled, 0.01), 0.5, 0.8)} of the rows": 1,
            "it is the first such column": time is next(iter(kinds)),
            "its numbers are of one size": numbers is not None and np.nanmin(numbers) > 0.8 * np.nanmax(numbers),
        }
        alternatives.append(Alternative(columns, clues))
    return alternatives


def find_counter(sample: Sample, names: list[str], user: str, order: str | None) -> str | None:
    """Return a column that counts each user's orders or events, unless the rows stand in its order already."""
    profiles = [sample[name] for name in names if sample[name].meaning.property in ("", "period", "time")]
    profiles = [one for one in profiles if one.whole_numbers is not None and one.n_distinct > 1 and not one.is_flag]
    rows = sample.whole.head(COUNTER_ROWS if profiles else 0)
    rows = rows.filter(rows[user].is_in(rows[user].drop_nulls().unique(maintain_order=True)[:COUNTER_USERS].implode()))
    orders = pl.int_range(rows.height, eager=True) if order is None else rows[order]
    step = pl.col("step")
    runs_on = (step.max() - step.min() + 1 == step.n_unique()) & (step.min() <= 1)
    for profile in sorted(profiles, key=lambda one: -one.n_distinct):
        numbers = as_text(rows[profile.name]).cast(pl.Float64, strict=False)
        steps = pl.DataFrame({"user": rows[user], "step": numbers, "order": orders}).drop_nulls()
        counts = (step.n_unique() == pl.n_unique("order")) & (step.n_unique() == pl.struct("order", step).n_unique())
        counts &= runs_on | ("line" in profile.meaning.concepts)
        users = steps.group_by("user").agg(pl.n_unique("order"), counts=counts, is_sorted=(step.diff() >= 0).all())
        users = users.filter(pl.col("order") > 1)
        if users.height > 1 and users["counts"].sum() >= 0.9 * users.height:
            return None if users["is_sorted"].all() else profile.name
    return None


def _time_kind(profile: Profile) -> str:
    """Return how a column would give times, or "" if it cannot."""
    if profile.is_time:
        return "dates" if profile.kind == "dates" else "epochs"
    if profile.share_like(COMPACT_DATE) > 0.9:
        return "dates as numbers"
    if profile.numbers is not None:
        is_named = "time" in profile.meaning.concepts and plain(profile.name) not in WITHIN_DAY
        is_named |= plain(profile.name) == "day" and np.nanmax(profile.numbers) > 31  # since the log began
        return "plain numbers" if is_named and not profile.is_flag else ""
    # The parser will refuse an unknown spelling. To pass over it would leave the events in file order without a word.
    is_meant = has_name(profile.name, "time") and profile.kind != "times of day"
    if "time" in profile.meaning.concepts and profile.share_like(THREE_FIELDS) > 0.9:
        return "dates"
    return "dates" if is_meant and profile.share_like(r".*\d.*") > 0.2 else ""


def _gives_same_order(sample: Sample, user: str, first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    """Tell whether the first time orders each user's events as the second does, in all rows that have the second."""
    one, other = (sample.seconds(time[0]) if time else np.zeros(len(sample)) for time in (first, second))
    if one is None or other is None or np.isnan(one[rows := ~np.isnan(other)]).any():
        return False
    users = sample[user].codes * (len(sample[user].pairs[0]) >= 5)  # if few users have several events, all count
    keys = [[*(sample[name].codes for name in time[1:]), own, users] for time, own in ((first, one), (second, other))]
    by_first, by_second = (np.lexsort(np.array(key)[:, rows]) for key in keys)
    return np.array_equal(by_first, by_second)


def _with_time_of_day(sample: Sample, dates: tuple[str, ...]) -> tuple[str, ...]:
    """Return the date with the column that gives its time of day, if there is one."""
    others = [sample[name] for name in sample.flat(*dates)]
    clocks = [one for one in others if _is_clock(one) and not one.meaning.concepts & {"amount", "later"}]
    clocks = [one for one in clocks if "time" in one.meaning.concepts or len(clocks) == 1]
    numbered = [one for one in others if plain(one.name) in WITHIN_DAY and one.whole_numbers is not None]
    clocks += [one for one in numbered if plain(one.name) == "timeframe" or one.share_like(r"[01]?\d|2[0-3]") == 1]
    return (*dates, clocks[0].name) if clocks else dates


def _is_clock(profile: Profile) -> bool:
    """Tell whether a column holds times of day. 14.35 needs a time's name, and mostly two digits, unlike a duration."""
    is_dotted = "time" in profile.meaning.concepts and profile.share_like(DOTTED_CLOCK) == 1
    return profile.kind == "times of day" or (is_dotted and profile.share_like(r"\d\d.\d\d") > 0.5)


def _are_bare_dates(profile: Profile) -> bool:
    return profile.share_like(r".*(:0?[1-9]|[1-9]0?:| \d\d\.\d\d\.).*|\d{9,}.*|\d+\.\d*[1-9]") == 0
