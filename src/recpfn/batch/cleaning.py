"""The first stage of a fit in parts: cleaning the log a part at a time, with the roles that its first part showed."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recpfn.batch.progress import Progress
from recpfn.engine.inputs import with_catalogued_ids
from recpfn.ingest.catalogue import Catalogue
from recpfn.ingest.cleaning import CANCELLED
from recpfn.ingest.events import (
    EventLog,
    ReadingReport,
    check_clocks,
    checked,
    cleaned,
    events_of,
    file_options_of,
    interpreted,
)
from recpfn.ingest.future import clamp_future_times
from recpfn.ingest.loading import load_in_parts
from recpfn.ingest.options import EventOptions
from recpfn.ingest.roles.log import Roles
from recpfn.ingest.schema import ITEM_ID, USER_ID
from recpfn.ingest.shapes.order_lines import start_of_last_order
from recpfn.io.frames import stack_frames
from recpfn.io.tables import FILE_NUMBER, LoadedTable

WHOLE_LOG_OPTIONS = ("keep_last", "max_user_events")  # which no part can apply by itself
PART_BYTES_PER_EVENT = 20  # of raw text. With short cells, a part takes fifty times its size while it is cleaned
COPIES = "also in another file"  # the reason under which a report counts them
ROW = "row"  # an event's place in the whole log
CANCELLED_FOLDER = "cancelled"  # which holds the lines of cancelled orders


class Part(NamedTuple):
    """A cleaned part of a log."""

    log: EventLog
    # Where exports overlap, an earlier part's row stays and its copy is dropped, although that may say "cancelled".
    cancelled_with_copies: pl.DataFrame | None = None


class LogParts:
    """A log's cleaned parts, which can be gone through once. `first` stands for the whole in its roles and options."""

    def __init__(
        self, events: Any, options: Mapping[str, Any], catalogue: Catalogue | None, events_per_part: int
    ) -> None:
        if isinstance(events, EventLog):
            self.first = replace(events, frame=events.frame.head(events_per_part))
            self._later = _slices_of(events, events_per_part)
            self.is_whole = len(events) <= events_per_part
            return
        settings = EventOptions.parse(options, "read_events")
        file_options = replace(file_options_of(settings), part_bytes=events_per_part * PART_BYTES_PER_EVENT)
        tables = load_in_parts(events, "events", file_options)
        first_table = next(tables)
        second_table = next(tables, None)
        self.is_whole = second_table is None
        if second_table is None:
            self.first = checked(events_of(first_table, settings, catalogue))
            self._later = iter(())
            return
        self._later = _clean_parts(first_table, chain([second_table], tables), _for_a_part(settings), catalogue)
        first = next(self._later).log
        whole_log_options = {name: getattr(settings, name) for name in WHOLE_LOG_OPTIONS}
        self.first = replace(first, options=first.options.model_copy(update=whole_log_options))

    def __iter__(self) -> Iterator[EventLog]:
        return (part.log for part in self.with_copies())

    def with_copies(self) -> Iterator[Part]:
        """Go through the parts with the cancelled lines among their copies."""
        return chain([Part(self.first)], self._later)


class CleanedFiles:
    """Cleaned parts as Parquet files. Their columns are c0, c1 and so on, so no user's text gets into a query."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        summary = json.loads((folder / "summary.json").read_text("utf-8"))
        self.names: list[str] = summary["names"]
        self.type_counts: dict[str, int] = summary["types"]
        self.report = ReadingReport(summary["source"], {}, [], summary["rows"], summary["dropped"])

    @property
    def paths(self) -> list[Path]:
        return sorted(self.folder.glob("*.parquet"))

    def read_cancelled(self) -> pl.DataFrame | None:
        """Return the lines of all parts' cancelled orders."""
        paths = sorted((self.folder / CANCELLED_FOLDER).glob("*.parquet"))
        return pl.concat([pl.read_parquet(path, glob=False) for path in paths], how="diagonal") if paths else None

    def with_names(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return some of the files' columns under their real names."""
        return _with_names(frame, self.names)


def write_cleaned(
    parts: LogParts, catalogue: Catalogue | None, n_rows_expected: int | None, progress: Progress, folder: Path
) -> None:
    """Write the files that `CleanedFiles` reads."""
    progress.start("reading the log")
    writer = _Writer(folder)
    dropped: Counter[str] = Counter()
    n_rows = 0
    cancelled_copies: dict[int, pl.DataFrame] = {}
    for number, (log, cancelled_with_copies) in enumerate(parts.with_copies()):
        n_rows += log.report.rows
        dropped.update(log.report.dropped)
        progress.advance(n_rows, n_rows_expected)
        if log.cancelled is not None:
            writer.add_cancelled(with_catalogued_ids(log.cancelled, catalogue))
        if cancelled_with_copies is not None:
            cancelled_copies[number] = with_catalogued_ids(cancelled_with_copies, catalogue)
        if len(log):
            writer.add_part(number, with_catalogued_ids(clamp_future_times(log.frame), catalogue))
    for number in writer.numbers:
        if later := [lines for other, lines in cancelled_copies.items() if other > number]:
            dropped += Counter({CANCELLED: writer.cancel_lines(number, pl.concat(later, how="diagonal"))})
    summary = {"names": writer.names, "types": +writer.types, "rows": n_rows, "dropped": dropped}
    (folder / "summary.json").write_text(json.dumps(summary | {"source": parts.first.report.source}), "utf-8")


class _Writer:
    """Writes the parts' files, and notes their columns and their event types."""

    def __init__(self, folder: Path) -> None:
        self.numbers: list[int] = []  # of the parts that have a file
        self.names = [USER_ID, ITEM_ID]
        self.types: Counter[str] = Counter()
        self._folder = folder
        self._n_events = 0
        self._n_cancelled_files = 0
        (folder / CANCELLED_FOLDER).mkdir()

    def add_part(self, number: int, events: pl.DataFrame) -> None:
        if self.numbers:
            check_clocks("timestamp" in self.names, "timestamp" in events.columns)
        self.numbers.append(number)
        self.names += [name for name in events.columns if name not in self.names]
        self.types.update(_count_types(events))
        frame = events.rename({name: f"c{self.names.index(name)}" for name in events.columns})
        frame = frame.with_columns(pl.Series(ROW, np.arange(self._n_events, self._n_events + frame.height)))
        frame.write_parquet(self._path_of(number), compression="lz4")
        self._n_events += frame.height

    def add_cancelled(self, lines: pl.DataFrame) -> None:
        lines.write_parquet(self._folder / CANCELLED_FOLDER / f"{self._n_cancelled_files:06}.parquet")
        self._n_cancelled_files += 1

    def cancel_lines(self, number: int, lines: pl.DataFrame) -> int:
        """Move these lines from a part's file to the cancelled ones, and return how many of them it had."""
        frame = pl.read_parquet(self._path_of(number), glob=False)
        keys = [name for name in (USER_ID, ITEM_ID, "order_id", "timestamp") if name in self.names]
        found = _with_names(frame, self.names).join(lines, keys, "semi")
        if found.height:
            kept = frame.join(found, ROW, "anti", maintain_order="left")
            kept.write_parquet(self._path_of(number), compression="lz4")
            self.add_cancelled(found.select(keys))
            self.types.subtract(_count_types(found))
        return found.height

    def _path_of(self, number: int) -> Path:
        return self._folder / f"{number:06}.parquet"


def _with_names(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    return frame.rename({f"c{n}": name for n, name in enumerate(names)}, strict=False)


def _count_types(events: pl.DataFrame) -> dict[str, int]:
    return dict(events["event_type"].drop_nulls().value_counts().rows()) if "event_type" in events.columns else {}


def _for_a_part(options: EventOptions) -> EventOptions:
    return options.model_copy(update=dict.fromkeys(WHOLE_LOG_OPTIONS))


def _clean_parts(
    first: LoadedTable, later: Iterator[LoadedTable], options: EventOptions, catalogue: Catalogue | None
) -> Iterator[Part]:
    """Clean each part. Its last order waits for the next, since only its first line may have a customer or a status."""
    table, roles, options = interpreted(first, options, catalogue)
    n_rows = table.frame.height
    for following in later:
        cut = start_of_last_order(table.frame, roles) or table.frame.height
        last_order = table.frame.slice(cut)
        part = _clean_part(replace(table, frame=table.frame.head(cut)), roles, options)
        yield part
        table, roles, options = interpreted(following, part.log.options, first_row=n_rows + 1)
        n_rows += table.frame.height
        if last_order.height:
            table = replace(table, frame=stack_frames([last_order, table.frame]))
    yield _clean_part(table, roles, options)


def _clean_part(table: LoadedTable, roles: Roles, options: EventOptions) -> Part:
    log = cleaned(table, roles, options)
    has_copies = FILE_NUMBER in table.frame.columns and COPIES in log.report.dropped
    if not has_copies or not log.options.fitted.get("status"):
        return Part(log)
    return Part(log, cleaned(replace(table, frame=table.frame.drop(FILE_NUMBER)), roles, options).cancelled)


def _slices_of(log: EventLog, size: int) -> Iterator[Part]:
    """Yield the parts after the first of a log that has been cleaned, and so has been reported on, already."""
    for frame in log.frame.slice(size).iter_slices(size):
        yield Part(replace(log, frame=frame, cancelled=None, report=replace(log.report, rows=0, dropped={})))
