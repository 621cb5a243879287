"""Working through a log in parts, so that memory is bounded by a part and not by the log.

This module is the case of one part, held in memory. `recpfn.batch` has the cases that spill to disk and run on Ray.
"""

import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from recpfn._native.simd import aligned_zeros
from recpfn._native.threads import blocks_of, each_in_parallel
from recpfn.dataset.sequences import EVENT_COLUMNS, Sequences

if TYPE_CHECKING:
    import polars as pl

Result = TypeVar("Result")


class Partitioning:
    """Says how large a part is, where work on the parts runs, and where arrays as long as the log are kept."""

    events_per_part: int = sys.maxsize
    most_threads: int = sys.maxsize  # that adapt the networks

    def map(self, work: Callable[..., Result], jobs: Sequence[Any], *shared: Any) -> Iterator[Result]:
        """Yield `work(job, *shared)` for each job, in order. `work` may run elsewhere, so it must change nothing."""
        return (work(job, *shared) for job in jobs)

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """Return a new array that may be too large for memory."""
        return aligned_zeros(shape, dtype)

    def spill(self, arrays: Result) -> Result:
        """Return an array, or a named tuple of them, in the form in which many such can be held."""
        return arrays

    def take(self, array: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return some rows of an array, which may be too many for memory."""
        taken = self.zeros((len(rows), *array.shape[1:]), array.dtype)
        return np.take(array, rows, 0, taken, "clip")  # the default mode would make a copy first

    def each_table(self, build: Callable[[Any], object], tables: Sequence[Any]) -> None:
        """Call `build` on each of some tables. With memory to spare, they are built side by side."""
        each_in_parallel(build, tables)

    def build_record(self, name: str, build: Callable[[], Result], key: str | None = None) -> Result:
        """Build a record of arrays, in the form in which it is to be held. A resumed fit finds it by its `key`."""
        return build()

    def join_arrays(self, parts: Iterable[Sequence[np.ndarray]]) -> list[np.ndarray]:
        """Concatenate the parts' first arrays, their second arrays, and so on."""
        return [arrays[0] if len(arrays) == 1 else np.concatenate(arrays) for arrays in zip(*parts, strict=True)]

    def join_sequences(self, parts: Iterable[Sequences]) -> Sequences:
        """Return the sequences of all the parts as one log."""
        return Sequences.concatenate(list(parts))

    def join_frames(self, parts: Iterable["pl.DataFrame"]) -> "pl.DataFrame":
        """Return the rows of all the parts, which have the same columns, as one frame."""
        import polars as pl  # a pretraining kit runs without it

        return pl.concat(parts)

    def column(self, log: Sequences, name: str) -> np.ndarray:
        """Return one of a log's columns, or zeros if it lacks that one."""
        return log.columns[name] if name in log.columns else self.zeros(log.items.shape, EVENT_COLUMNS[name].dtype)

    def blocks(self, count: int) -> list[slice]:
        """Cut range(count) into parts, of which there is at least one."""
        return blocks_of(count, self.events_per_part) or [slice(0, 0)]

    def ranges(self, offsets: np.ndarray) -> list[slice]:
        """Group consecutive runs of events, given by their offsets, into parts. A run is never cut."""
        n_runs = len(offsets) - 1
        if offsets[-1] <= self.events_per_part:
            return [slice(0, n_runs)]
        cuts = np.searchsorted(offsets, np.arange(self.events_per_part, offsets[-1], self.events_per_part))
        return [slice(start, end) for start, end in pairwise(np.unique([0, *cuts, n_runs]).tolist())]

    def positions(self, log: Sequences) -> list[slice]:
        """Cut a log's events into parts. Only a sequence that is longer than a part is cut."""
        if len(log.items) <= self.events_per_part:
            return [slice(0, len(log.items))]
        ends = {int(log.offsets[rows.stop]) for rows in self.ranges(log.offsets)}
        for row in np.flatnonzero(log.lengths > self.events_per_part):
            ends |= set(range(log.offsets[row], log.offsets[row + 1], self.events_per_part))
        return [slice(start, end) for start, end in pairwise(sorted({0, *ends}))]

    def each_part(self, log: Sequences, work: Callable[..., Result], *shared: Any) -> Iterator[Result]:
        """Yield `work(part, *shared)` for each part of the log."""
        positions = self.positions(log)
        if len(positions) == 1:
            return iter([work(log, *shared)])
        return self.map(_on_part, positions, log, work, shared)

    def total(self, log: Sequences, work: Callable[..., Any], *shared: Any) -> Any:
        """Return the sum of `work(part, *shared)` over the parts of the log. Tuples are summed place by place."""
        return reduce(_add, self.each_part(log, work, *shared))

    def total_by_users(self, log: Sequences, work: Callable[..., Any], *shared: Any) -> Any:
        """Do as `total`, for work that must see each sequence whole, even one that is longer than a part."""
        parts = [slice(int(log.offsets[rows.start]), int(log.offsets[rows.stop])) for rows in self.ranges(log.offsets)]
        return work(log, *shared) if len(parts) == 1 else reduce(_add, self.map(_on_part, parts, log, work, shared))

    def keep(self, log: Sequences, is_kept: np.ndarray) -> Sequences:
        """Return the log with only the events that are marked True."""
        parts = self.ranges(log.offsets)
        return self.join_sequences(
            log.rows(rows).keep(is_kept[log.offsets[rows.start] : log.offsets[rows.stop]]) for rows in parts
        )

    def derive(self, log: Sequences, change: Callable[[Sequences], Sequences]) -> Sequences:
        """Do as `transform`, for a change that leaves a log alone unless it has orders, weights or feedback."""
        return log if log.columns.keys() <= {"times", "types"} else self.transform(log, change)

    def transform(self, log: Sequences, change: Callable[[Sequences], Sequences]) -> Sequences:
        """Return the log with `change` applied to each part. It must keep the number of sequences."""
        positions = self.positions(log)
        if len(positions) == 1:
            return change(log)
        changed = self.join_sequences(self.each_part(log, change))
        # A long sequence was cut into several, and empty ones at the edge of a part were lost. Both are undone here.
        old_starts = np.concatenate([part.start + log.view(part.start, part.stop).offsets[:-1] for part in positions])
        return replace(changed, offsets=changed.offsets[np.searchsorted(old_starts, log.offsets)])


def _add(total: Any, part: Any) -> Any:
    return tuple(map(operator.iadd, total, part)) if isinstance(total, tuple) else operator.iadd(total, part)


def _on_part(positions: slice, log: Sequences, work: Callable[..., Result], shared: tuple) -> Result:
    return work(log.view(positions.start, positions.stop), *shared)


IN_MEMORY = Partitioning()
