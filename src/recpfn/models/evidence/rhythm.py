"""The pace of a log, and from it the horizon of each query: the next step, or the next visit."""

import numpy as np

from recpfn._native.structs import Struct
from recpfn.data.sequences import Sequences
from recpfn.data.visits import SESSION, has_calendar, opens_history, opens_visit
from recpfn.models.scorer import Queries
from recpfn.tables.table import Table, Tables
from recpfn.tables.timeline import TIMELINE

# A STEP is asked from within the log's span, and the LATEST step from its end, where the tables know nothing later.
STEP, LATEST, VISIT = range(3)
FEWEST_VISITS = 30  # later visits, without which a log cannot show what they bring
FEWEST_EVENTS = 4000  # of a log whose last eighth gives enough examples of the latest step
FLEETING = 2 * 86_400  # seconds within which an item gets the middle four fifths of its events, on a news site
SAMPLE = 200_000  # sequences that the pace is taken from


def _build(tables: Tables) -> Struct:
    log = tables.log.take(np.flatnonzero(tables.log.lengths[:SAMPLE] > 0))
    returns = np.flatnonzero(opens_visit(log) & ~opens_history(log))
    rhythm = Struct(
        end=0.0, is_shared=0, visit_gap=0.0, has_visits=int(len(returns) >= FEWEST_VISITS), closings=np.empty(0)
    )
    if log.times is None or not len(log):
        return rhythm
    times = tables[TIMELINE].sorted_times
    is_shared = has_calendar(log)
    gap = float(np.median(log.times[returns] - log.times[returns - 1])) if len(returns) else 0.0
    is_fleeting = (
        is_shared and times[0] > 1e8 and _lifetime(tables[TIMELINE]) < min(FLEETING, (times[-1] - times[0]) / 3)
    )
    closings = np.sort(_closings(tables.log)) if is_fleeting else np.empty(0)
    return rhythm.replace(end=float(times[-1]), is_shared=int(is_shared), visit_gap=gap, closings=closings)


def _patch(rhythm: Struct, tables: Tables) -> Struct:
    change = tables.change
    if change is None or change.times is None:
        return rhythm
    closings = np.union1d(rhythm.closings, _closings(change)) if len(rhythm.closings) else rhythm.closings
    return rhythm.replace(end=float(change.times.max(initial=rhythm.end)), closings=closings)


RHYTHM = Table("rhythm", _build, _patch)


def horizons(tables: Tables, queries: Queries) -> tuple[np.ndarray, np.ndarray | None]:
    """For each query: STEP, LATEST or VISIT, and the time of asking."""
    rhythm, histories, asked_at, horizon = tables[RHYTHM], queries.histories, queries.asked_at, queries.horizon
    ends, count = histories.offsets[1:] - 1, len(histories)
    ordered = np.zeros(count, bool) if histories.orders is None else histories.orders[ends] != 0
    is_visit = ordered & (horizon == "auto") | (horizon == "visit")
    if tables.log.times is None:
        return VISIT * (is_visit & bool(rhythm.has_visits)), None
    last = np.full(count, rhythm.end) if histories.times is None else histories.times[ends]
    if not rhythm.is_shared:
        is_visit |= horizon in ("auto", None) and asked_at is not None and asked_at > last
        is_visit &= bool(rhythm.has_visits)
        return VISIT * is_visit, last + rhythm.visit_gap * is_visit if asked_at is None else asked_at
    if asked_at is None:
        is_now = horizon in ("auto", "visit")
        if horizon is None and len(rhythm.closings) and histories.times is not None:
            # The log knows that nothing followed this history, and the items of its time are gone.
            own = _closings(histories)
            is_now = rhythm.closings[np.minimum(np.searchsorted(rhythm.closings, own), len(rhythm.closings) - 1)] == own
        asked_at = np.where(is_now, np.maximum(last, rhythm.end), last)
    if horizon != "step" and histories.times is not None:
        is_visit |= asked_at - last > SESSION
    is_latest = (asked_at >= tables.built(RHYTHM).end) & (len(tables.log.items) >= FEWEST_EVENTS)
    return np.where(is_visit & bool(rhythm.has_visits), VISIT, LATEST * is_latest), asked_at


def _lifetime(timeline: Struct) -> float:
    """Of the item that the median event is of."""
    starts, events = timeline.item_offsets[:-1], np.diff(timeline.item_offsets)
    starts, events = starts[events >= 10], events[events >= 10]
    if 2 * events.sum() < len(timeline.items):
        return np.inf
    first, last = (timeline.sorted_times[timeline.position_ticks[starts + events * n // 10]] for n in (1, 9))
    order = np.argsort(last - first)
    return (last - first)[order[np.searchsorted(events[order].cumsum(), events.sum() / 2)]]


def _closings(log: Sequences) -> np.ndarray:
    """A number for each sequence's last event, from its time and its item."""
    ends = log.offsets[1:][log.lengths > 0] - 1
    return log.column("times")[ends] + log.items[ends] * 0.6180339887 % 1
