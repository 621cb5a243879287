"""Events that several files of one log hold, as exports of overlapping periods do. They count once.

The parts that a warehouse writes may hold equal rows too, and those are real repeats. What tells the two apart is that
overlapping exports share most of their rows within the period that both cover.
"""

import tempfile
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from recpfn.ingest.roles.log import Roles
from recpfn.ingest.shapes.order_lines import with_orders_filled
from recpfn.ingest.times import seconds_or_none
from recpfn.io.tables import FILE_NUMBER, LoadedTable, as_text

SHARED = 0.5  # of a file's rows within the common period must be in the other file too


class _Keys(NamedTuple):
    """Some rows' keys, sorted, with the file of each."""

    keys: np.ndarray
    files: np.ndarray
    start: float
    end: float


class Overlaps:
    """Finds the rows that another file has too, in a whole log or in its parts in turn."""

    def __init__(self, comes_in_parts: bool = False) -> None:
        self._comes_in_parts = comes_in_parts
        self._earlier: list[_Keys] = []  # of earlier parts, in anonymous temporary files
        self._periods: dict[int, tuple[float, float]] = {}  # of each file

    def find_copies(self, raw: pl.DataFrame, roles: Roles) -> np.ndarray:
        """Mark the rows to leave out. The newer export's row stays, since an order's status may have changed.

        With neither times nor orders, nothing tells a copy from a repeat, and all rows stay.
        """
        is_copy = np.zeros(raw.height, bool)
        if raw.is_empty() or not (roles.time or roles.order not in (None, roles.user)):
            return is_copy
        rows = _compute_keys(with_orders_filled(raw, roles), roles)
        for file, start, end in rows.group_by("file").agg(start=pl.min("time"), end=pl.max("time")).iter_rows():
            known_start, known_end = self._periods.get(file, (start, end))
            self._periods[file] = min(start, known_start), max(end, known_end)

        shared = rows.with_columns(end=pl.max("time").over("file")).filter(pl.col("key").is_duplicated())
        shared = shared.sort("end", "file").drop("end")
        pairs = [shared.with_columns(other=pl.col("file").shift(-1).over("key")).drop_nulls("other")]
        pairs += [_find_in_part(earlier, rows) for earlier in self._earlier]
        times = {file: np.sort(own["time"].to_numpy()) for (file,), own in rows.group_by("file")}
        for (file, other), copies in pl.concat(pairs).group_by("file", "other"):
            start, end = self._periods[other]
            n_in_period = np.searchsorted(times[file], end, "right") - np.searchsorted(times[file], start, "left")
            if copies.height > SHARED * n_in_period or not roles.time or roles.has_counter:
                is_copy[copies["row"].to_numpy()] = True
        if self._comes_in_parts:
            self._earlier.append(_store_keys(rows))
        return is_copy


@dataclass(frozen=True)
class LogPart(LoadedTable):
    """One of the parts in which a large log is read. They share what is known of the earlier ones."""

    overlaps: Overlaps = field(default_factory=Overlaps)


def without_copies(table: LoadedTable, roles: Roles) -> LoadedTable:
    """Return a table without the rows that another of its files has too, and without its files' numbers."""
    if FILE_NUMBER not in table.frame.columns:
        return table
    overlaps = table.overlaps if isinstance(table, LogPart) else Overlaps()
    is_copy = overlaps.find_copies(table.frame, roles)
    return replace(table, frame=table.frame.drop(FILE_NUMBER).filter(~is_copy))


def _compute_keys(raw: pl.DataFrame, roles: Roles) -> pl.DataFrame:
    """Return each row's file, time and key. The second of two equal rows in a file has another key than the first."""
    seconds = seconds_or_none(raw[roles.time[0]]) if roles.time else None
    # The time counts as seconds, since a spreadsheet may have spelt it anew.
    written_times = roles.time if seconds is None else roles.time[1:]
    names = filter(None, (roles.user, roles.item, roles.event, roles.order, roles.guest, *written_times))
    identity = pl.DataFrame([as_text(raw[name]).alias(str(n)) for n, name in enumerate(names)])
    identity = identity.with_columns(time=pl.lit(0.0) if seconds is None else seconds.fill_null(strategy="min"))
    rows = identity.select(pl.col("time").fill_null(0), key=identity.hash_rows(), file=raw[FILE_NUMBER])
    occurrence = pl.int_range(pl.len(), dtype=pl.UInt64).over("file", "key")
    return rows.with_columns(key=pl.col("key").xor(occurrence)).with_row_index("row")


def _find_in_part(earlier: _Keys, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the rows that an earlier part has from another file, with that file as `other`."""
    rows = rows.filter(pl.col("time").is_between(earlier.start, earlier.end)).sort("key")
    places = np.searchsorted(earlier.keys, rows["key"].to_numpy()).clip(max=len(earlier.keys) - 1)
    rows = rows.with_columns(other=pl.Series(earlier.files[places], dtype=rows["file"].dtype))
    return rows.filter(pl.col("key") == pl.Series(earlier.keys[places]), pl.col("file") != pl.col("other"))


def _store_keys(rows: pl.DataFrame) -> _Keys:
    times = rows["time"].to_numpy()
    with tempfile.TemporaryFile() as file:
        stored = np.memmap(file, np.uint64, "w+", shape=(2, rows.height))
    stored[:] = rows.sort("key").select("key", pl.col("file").cast(pl.UInt64)).to_numpy().T
    return _Keys(stored[0], stored[1], times.min(), times.max())
