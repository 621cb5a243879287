"""All that a log says of its events beyond user, item and time, kept as it was given: a frame with a row for each."""

import numpy as np
import polars as pl

from recpfn.data.sequences import Sequences

HELD_ELSEWHERE = ("user_id", "item_id", "timestamp", "weight", "title")


def details_of(events: pl.DataFrame) -> pl.DataFrame | None:
    details = events.drop(HELD_ELSEWHERE, strict=False)
    return details if details.width else None


def stacked(*parts: tuple[pl.DataFrame | None, int]) -> pl.DataFrame | None:
    """Each part comes with its number of events. Those that lack a column have nulls in it."""
    known = next((frame for frame, _ in parts if frame is not None), None)
    if known is None:
        return None
    return pl.concat([known.clear(count) if frame is None else frame for frame, count in parts], how="diagonal")


def rows_or_nulls(frame: pl.DataFrame, rows: np.ndarray) -> pl.DataFrame:
    """A row of -1 gives nulls."""
    return frame.select(pl.all().gather(pl.Series(rows, dtype=pl.Int64).replace(-1, None)))


def last_events(sequences: Sequences) -> np.ndarray:
    """-1 for an empty sequence."""
    return np.where(sequences.lengths > 0, sequences.offsets[1:] - 1, -1)
