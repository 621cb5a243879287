"""The log's calendar: the unit in which ages and windows are measured. It is a week wherever the log's span allows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from recpfn._native.kernels import f32, inline
from recpfn._native.structs import Struct
from recpfn.dataset.sequences import Sequences
from recpfn.dataset.visits import SESSION, has_calendar, starts_order
from recpfn.io.time_units import DAY
from recpfn.signals.core.table import Table, Tables

WEEK = 7.0 * DAY  # a float, as the calendar's fields are
FEWEST_UNITS = 20  # in a log's span. A shorter log gets a half or a quarter of a week, and so on
MOST_UNITS = 200
LONGEST_UNIT = 4 * WEEK
IMPLIED_SPAN = 48 * WEEK  # over which each history is spread if users share no clock
SAMPLE = 100_000  # events from which the log's start is taken
STRAY_SHARE = 0.005  # of those may lie before the start
LONGEST_VISIT_PAUSE = 1 / 64  # in units
GOLDEN_RATIO = 0.6180339887  # less one. Its multiples spread evenly between 0 and 1


class Calendar(Struct):
    is_real: int  # whether users share a clock. If not, see `on_calendar`
    start: float  # a few stray events may lie before it
    end: float
    unit: float  # a week times a power of two


def _build(tables: Tables) -> Calendar:
    log = tables.log
    if log.times is not None and has_calendar(log):
        start = float(np.quantile(log.times[:: len(log.times) // SAMPLE + 1], STRAY_SHARE))
        end = float(log.times[log.last_positions[log.lengths > 0]].max())
        if end > start:
            unit = min(np.clip(WEEK, (end - start) / MOST_UNITS, (end - start) / FEWEST_UNITS), LONGEST_UNIT)
            return Calendar(is_real=1, start=start, end=end, unit=WEEK * 2.0 ** round(math.log2(unit / WEEK)))
    return Calendar(is_real=0, start=0.0, end=IMPLIED_SPAN, unit=WEEK)


def _patch(calendar: Calendar, tables: Tables) -> Calendar:
    change = tables.change
    if change is None or change.times is None or not calendar.is_real:
        return calendar
    return calendar.replace(end=float(change.times.max(initial=calendar.end)))


CALENDAR = Table("calendar", _build, _patch, scope="catalogue")


def present(tables: Tables) -> float:
    """Return the time from which these tables look back: their cut, or else the log's end."""
    return tables[CALENDAR].end if tables.cut is None else tables.cut


def on_calendar(log: Sequences, calendar: Calendar) -> Sequences:
    """Return histories with times on the calendar.

    If users share no clock, each history's events or orders are spread evenly over the implied span. A history that
    came with no times is taken to have happened at the log's end.
    """
    if calendar.is_real:
        return log if log.times is not None else replace(log, times=np.full(len(log.items), calendar.end))
    if not len(log.items):
        return replace(log, times=np.empty(0))
    owners = log.owners
    first = log.offsets[owners]
    steps = starts_order(log).cumsum()
    n_steps = steps[log.last_positions[owners]] - steps[first] + 1
    # Each history gets a phase, so that short ones do not all stand at the same times.
    phase = (log.items[first] + n_steps) * GOLDEN_RATIO % 1
    return replace(log, times=IMPLIED_SPAN * (steps - steps[first] + phase) / n_steps)


def to_calendar_times(log: Sequences, calendar: Calendar, is_cut: bool) -> Sequences:
    """Do as `on_calendar`, for a part of some tables' log. One that was cut in time is on the calendar already."""
    return log if is_cut else on_calendar(log, calendar)


@inline
def decay(age: Any, half_life: Any) -> float:
    """Return the weight of an event of this age."""
    return np.exp(f32(-math.log(2)) * f32(age) / f32(half_life))


def visit_pause(calendar: Calendar) -> float:
    """Return the pause that ends a visit. Where times only count days or steps, that is less than a session."""
    return min(SESSION, LONGEST_VISIT_PAUSE * calendar.unit) if calendar.is_real else 0.0
