"""Events dated far ahead, which would stay their users' latest for ever."""

import time
import warnings

import numpy as np
import polars as pl

from recpfn.data.times import describe_moment
from recpfn.errors import DataWarning

GRACE = 2 * 86_400  # seconds that a clock or a time zone may be ahead


def latest_plausible(times: np.ndarray) -> float:
    """For a log with these times. If they are counters, or mostly lie ahead themselves, any time will do."""
    sample = times[:: len(times) // 1000 + 1]
    return time.time() + GRACE if 1e8 < np.median(sample) < time.time() else np.inf


def window_start(times: np.ndarray, seconds: float) -> float:
    """So long before the log's end, which an event dated far ahead does not move."""
    return times[times <= latest_plausible(times)].max() - seconds


def dated_plausibly(events: pl.DataFrame, earlier: np.ndarray | None = None) -> pl.DataFrame:
    """Those far ahead of today count as having happened now. `earlier` are the times of the log that they join."""
    if "timestamp" not in events.columns or events.is_empty():
        return events
    times = events["timestamp"]
    ahead = times > latest_plausible(times.to_numpy() if earlier is None else earlier)
    if not ahead.any():
        return events
    first = describe_moment(times.filter(ahead)[0])
    warnings.warn(f"{ahead.sum():,} events are dated in the future, as {first}. They count as now.", DataWarning, 3)
    return events.with_columns(timestamp=pl.when(ahead).then(time.time()).otherwise("timestamp"))
