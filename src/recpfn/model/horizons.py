"""The pace of a log, and from it the horizon of each query: the next step, or the next visit."""

from typing import NamedTuple

import numpy as np

from recpfn._native.structs import Struct
from recpfn.dataset.events import SMALLEST_DATE
from recpfn.dataset.sequences import Sequences
from recpfn.dataset.visits import SESSION, has_calendar, starts_history, starts_visit
from recpfn.io.time_units import DAY
from recpfn.signals.core.calendar import GOLDEN_RATIO
from recpfn.signals.core.queries import Queries
from recpfn.signals.core.table import Table, Tables
from recpfn.signals.core.timeline import TIMELINE, Timeline

# STEP is the next event at a past time, LATEST the next event at the log's end, and VISIT any event of the next visit.
STEP, LATEST, VISIT = range(3)
HORIZON_NAMES = ("step", "latest", "visit")
FEWEST_VISITS = 30  # later visits, without which a log cannot show what they bring
FEWEST_EVENTS = 4000  # of a log whose last eighth gives enough examples of the latest step
FLEETING = 2 * DAY  # seconds within which an item gets the middle four fifths of its events, on a news site
SAMPLE = 200_000  # sequences that the pace is taken from


class Timing(Struct):
    end: float  # the time of the latest event
    is_shared: int  # whether users share one clock
    has_visits: int  # whether enough of them come back
    visit_gap: float  # the median pause before they do
    last_events: np.ndarray  # where items live for hours: a fingerprint of each sequence's last event, sorted


class Horizons(NamedTuple):
    horizons: np.ndarray  # STEP, LATEST or VISIT for each query
    asked_at: np.ndarray | None


def _build(tables: Tables) -> Timing:
    log = tables.log
    gaps = np.concatenate(list(tables.partitioning.each_part(log.rows(slice(0, SAMPLE)), _pauses_before_visits)))
    timing = Timing(
        end=0.0, is_shared=0, visit_gap=0.0, has_visits=int(len(gaps) >= FEWEST_VISITS), last_events=np.empty(0)
    )
    if log.times is None or not len(log.items):
        return timing
    times = tables[TIMELINE].sorted_times
    is_shared = has_calendar(log.rows(slice(0, SAMPLE)))
    is_dated = is_shared and times[0] > SMALLEST_DATE
    is_fleeting = is_dated and _lifetime(tables[TIMELINE]) < min(FLEETING, (times[-1] - times[0]) / 3)
    return timing.replace(
        end=float(times[-1]),
        is_shared=int(is_shared),
        visit_gap=float(np.median(gaps)) if len(gaps) else 0.0,
        last_events=np.sort(_last_event_keys(log)) if is_fleeting else np.empty(0),
    )


def _patch(timing: Timing, tables: Tables) -> Timing:
    change = tables.change
    if change is None or change.times is None:
        return timing
    last_events = (
        np.union1d(timing.last_events, _last_event_keys(change)) if len(timing.last_events) else timing.last_events
    )
    return timing.replace(end=float(change.times.max(initial=timing.end)), last_events=last_events)


TIMING = Table("timing", _build, _patch)


def horizons_of(tables: Tables, queries: Queries) -> Horizons:
    """Decide each query's horizon and time of asking."""
    timing = tables[TIMING]
    histories = queries.histories
    asked_at = queries.asked_at
    is_visit = np.full(len(histories), queries.horizon == "visit")
    if queries.horizon == "auto" and histories.orders is not None:
        is_visit = histories.orders[histories.last_positions] != 0  # a finished order ends its visit
    later = VISIT if timing.has_visits else STEP
    if tables.log.times is None:
        return Horizons(np.where(is_visit, later, STEP), None)

    has_times = histories.times is not None
    last_times = (
        histories.column("times")[histories.last_positions] if has_times else np.full(len(histories), timing.end)
    )
    if not timing.is_shared:
        if asked_at is None:
            asked_at = np.where(is_visit & (later == VISIT), last_times + timing.visit_gap, last_times)
        elif queries.horizon in ("auto", None):
            is_visit |= asked_at > last_times
        return Horizons(np.where(is_visit, later, STEP), asked_at)

    if asked_at is None:
        asked_at = np.where(_is_about_now(timing, queries), np.maximum(last_times, timing.end), last_times)
    if queries.horizon != "step" and has_times:
        is_visit |= asked_at - last_times > SESSION
    is_latest = (asked_at >= tables.built(TIMING).end) & (len(tables.log.items) >= FEWEST_EVENTS)
    return Horizons(np.where(is_visit & (later == VISIT), VISIT, np.where(is_latest, LATEST, STEP)), asked_at)


def _is_about_now(timing: Timing, queries: Queries) -> np.ndarray | bool:
    """Tell whether queries with no time of asking are asked at the log's end, and not at their history's."""
    if queries.horizon is None and len(timing.last_events) and queries.histories.times is not None:
        # The log knows that nothing followed such a history, and the items of its time are gone.
        last_events = _last_event_keys(queries.histories)
        places = np.minimum(np.searchsorted(timing.last_events, last_events), len(timing.last_events) - 1)
        return timing.last_events[places] == last_events
    return queries.horizon in ("auto", "visit")


def _pauses_before_visits(log: Sequences) -> np.ndarray:
    returns = np.flatnonzero(starts_visit(log) & ~starts_history(log))
    return np.zeros(len(returns)) if log.times is None else log.times[returns] - log.times[returns - 1]


def _lifetime(timeline: Timeline) -> float:
    """Return the time in which an item gets the middle four fifths of its events, for the item of the median event."""
    n_events = np.diff(timeline.item_offsets)
    starts = timeline.item_offsets[:-1][n_events >= 10]
    n_events = n_events[n_events >= 10]
    if 2 * n_events.sum() < len(timeline.items):
        return np.inf
    first = timeline.sorted_times[timeline.position_ticks[starts + n_events // 10]]
    last = timeline.sorted_times[timeline.position_ticks[starts + n_events * 9 // 10]]
    order = np.argsort(last - first)
    return (last - first)[order[np.searchsorted(n_events[order].cumsum(), n_events.sum() / 2)]]


def _last_event_keys(log: Sequences) -> np.ndarray:
    """Return a number for each sequence's last event, made from its time and its item."""
    ends = log.last_positions[log.lengths > 0]
    return log.column("times")[ends] + log.items[ends] * GOLDEN_RATIO % 1
