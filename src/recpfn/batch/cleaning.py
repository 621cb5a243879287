"""The first stage of a fit in parts: cleaning the log a part at a time, with the roles that its first part showed."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from recpfn.batch.progress import Progress
from recpfn.engine.inputs import with_catalogued_ids
from recpfn.ingest.catalogue import Catalogue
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
from recpfn.ingest.schema import ITEM_ID, USER_ID
from recpfn.ingest.shapes.order_lines import start_of_last_order
from recpfn.io.frames import stack_frames
from recpfn.io.tables import LoadedTable

WHOLE_LOG_OPTIONS = ("keep_last", "max_user_events")  # which no part can apply by itself
PART_BYTES_PER_EVENT = 20  # of raw text. With short cells, a part takes fifty times its size while it is cleaned
ROW = "row"  # an event's place in the whole log
CANCELLED = "cancelled"  # the subfolder that holds the lines of cancelled orders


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
        first = next(self._later)
        whole_log_options = {name: getattr(settings, name) for name in WHOLE_LOG_OPTIONS}
        self.first = replace(first, options=first.options.model_copy(update=whole_log_options))

    def __iter__(self) -> Iterator[EventLog]:
        return chain([self.first], self._later)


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
        paths = sorted((self.folder / CANCELLED).glob("*.parquet"))
        return pl.concat([pl.read_parquet(path, glob=False) for path in paths], how="diagonal") if paths else None

    def with_names(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return some of the files' columns under their real names."""
        return frame.rename({f"c{n}": name for n, name in enumerate(self.names)}, strict=False)


def write_cleaned(
    parts: LogParts, catalogue: Catalogue | None, n_rows_expected: int | None, progress: Progress, folder: Path
) -> None:
    """Write the files that `CleanedFiles` reads."""
    progress.start("reading the log")
    names = [USER_ID, ITEM_ID]
    types: Counter[str] = Counter()
    dropped: Counter[str] = Counter()
    n_rows = 0
    n_events = 0
    (folder / CANCELLED).mkdir()
    for number, log in enumerate(parts):
        n_rows += log.report.rows
        dropped.update(log.report.dropped)
        progress.advance(n_rows, n_rows_expected)
        if log.cancelled is not None:
            with_catalogued_ids(log.cancelled, catalogue).write_parquet(folder / CANCELLED / f"{number:06}.parquet")
        if not len(log):
            continue
        if n_events:
            check_clocks("timestamp" in names, "timestamp" in log.frame.columns)
        frame = with_catalogued_ids(clamp_future_times(log.frame), catalogue)
        names += [name for name in frame.columns if name not in names]
        if "event_type" in frame.columns:
            types.update(dict(frame["event_type"].drop_nulls().value_counts().rows()))
        frame = frame.rename({name: f"c{names.index(name)}" for name in frame.columns})
        frame = frame.with_columns(pl.Series(ROW, np.arange(n_events, n_events + frame.height)))
        frame.write_parquet(folder / f"{number:06}.parquet", compression="lz4")
        n_events += frame.height
    summary = {"source": parts.first.report.source, "names": names, "types": types, "rows": n_rows, "dropped": dropped}
    (folder / "summary.json").write_text(json.dumps(summary), "utf-8")


def _for_a_part(options: EventOptions) -> EventOptions:
    return options.model_copy(update=dict.fromkeys(WHOLE_LOG_OPTIONS))


def _clean_parts(
    first: LoadedTable, later: Iterator[LoadedTable], options: EventOptions, catalogue: Catalogue | None
) -> Iterator[EventLog]:
    """Clean each part. Its last order waits for the next, since only its first line may have a customer or a status."""
    table, roles, options = interpreted(first, options, catalogue)
    n_rows = table.frame.height
    for following in later:
        cut = start_of_last_order(table.frame, roles) or table.frame.height
        last_order = table.frame.slice(cut)
        log = cleaned(replace(table, frame=table.frame.head(cut)), roles, options)
        yield log
        table, roles, options = interpreted(following, log.options, first_row=n_rows + 1)
        n_rows += table.frame.height
        if last_order.height:
            table = replace(table, frame=stack_frames([last_order, table.frame]))
    yield cleaned(table, roles, options)


def _slices_of(log: EventLog, size: int) -> Iterator[EventLog]:
    """Yield the parts after the first of a log that has been cleaned, and so has been reported on, already."""
    for frame in log.frame.slice(size).iter_slices(size):
        yield replace(log, frame=frame, cancelled=None, report=replace(log.report, rows=0, dropped={}))
