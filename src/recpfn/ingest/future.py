"""Events dated far ahead, which would stay their users' latest for ever."""

import time

import numpy as np
import polars as pl

from recpfn.errors import warn
from recpfn.ingest.schema import EVENT_KEY
from recpfn.ingest.times import describe_moment
from recpfn.io.time_units import DAY, SMALLEST_DATE

GRACE = 2 * DAY  # seconds that a clock or a time zone may be ahead
WATERMARK_QUANTILE = 0.99
WATERMARK_SAMPLE = 100_000  # events


def latest_plausible(times: np.ndarray) -> float:
    """Return the latest time that an event of this log may have.

    If they are counters, or mostly lie ahead, any will do.
    """
    sample = times[:: len(times) // 1000 + 1]
    return time.time() + GRACE if not len(sample) or SMALLEST_DATE < np.median(sample) < time.time() else np.inf


def window_start(times: np.ndarray, seconds: float) -> float:
    """Return the time so long before the log's end, which an event dated far ahead does not move."""
    return times[times <= latest_plausible(times)].max() - seconds


def watermark_of(times: np.ndarray) -> float:
    """Return the time up to which a log with these times has been read. A few fast clocks do not move it."""
    sample = times[:: len(times) // WATERMARK_SAMPLE + 1]
    latest = float(np.quantile(sample, WATERMARK_QUANTILE, method="lower"))
    return min(latest, time.time())


def clamp_future_times(events: pl.DataFrame, earlier: np.ndarray | None = None) -> pl.DataFrame:
    """Move the events that lie far ahead of today to the log's end. `earlier` are the times of the log they join.

    Each keeps its written time as its key, by which it is recognised when a later export holds it again.
    """
    if "timestamp" not in events.columns or events.is_empty():
        return events
    times = events["timestamp"]
    ahead = times > latest_plausible(times.to_numpy() if earlier is None else earlier)
    if not ahead.any():
        return events
    first = describe_moment(times.filter(ahead)[0])
    warn(f"{ahead.sum():,} events are dated in the future, as {first}. They count as the latest.")
    known = (times.filter(~ahead).to_numpy(), np.empty(0) if earlier is None else earlier)
    end = min(max(own.max(initial=0) for own in known), time.time())
    return events.with_columns(
        pl.when(ahead).then((pl.col("timestamp") % 2**31).cast(pl.Int32, strict=False)).alias(EVENT_KEY),
        timestamp=pl.when(ahead).then(end).otherwise("timestamp"),
    )
