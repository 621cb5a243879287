"""Working in parts with every array that is as long as the log in a file, which the system pages in and out."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from recpfn._native.memos import Lock
from recpfn._native.structs import Struct
from recpfn.batch.progress import Progress
from recpfn.batch.scratch import Scratch, folder_for_unnamed_files
from recpfn.dataset.parts import Partitioning, Result
from recpfn.dataset.sequences import Sequences
from recpfn.io.columnar import mapped_frame

SPILLED_FROM = 1 << 20  # bytes. A smaller array stays in memory
SLAB = 128 << 20  # bytes of a file that several arrays share
ALIGNMENT = 64


class OnDisk(Partitioning):
    """Runs the parts in a loop. Its files have no names, so they go when their arrays do, even after a kill."""

    def __init__(self, events_per_part: int, most_threads: int = Partitioning.most_threads) -> None:
        self.events_per_part = events_per_part
        self.most_threads = most_threads
        self._slab = np.empty(0, np.uint8)  # what is left of the file that `spill` fills
        self._slab_lock = Lock()
        self.scratch: Scratch | None = None
        self.progress: Progress | None = None

    @contextmanager
    def track_fit(self, scratch: Scratch, progress: Progress) -> Iterator[None]:
        """Within the block, progress is reported and finished tables are kept for a fit that resumes."""
        self.scratch = scratch
        self.progress = progress
        try:
            with progress.heartbeat():
                yield
        finally:
            self.scratch = None
            self.progress = None

    def map(self, work: Callable[..., Result], jobs: Sequence[Any], *shared: Any) -> Iterator[Result]:
        for n_done, result in enumerate(self._results(work, jobs, shared), 1):
            if self.progress is not None:
                self.progress.advance(n_done, len(jobs))
            yield result

    def each_table(self, build: Callable[[Any], object], tables: Sequence[Any]) -> None:
        for table in tables:
            build(table)

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if size < SPILLED_FROM:
            return super().zeros(shape, dtype)
        with self._new_file() as file:
            if hasattr(os, "posix_fallocate"):  # a full disk is then an error here, and no crash at a later write
                os.posix_fallocate(file.fileno(), 0, size)
            return self._map_file(file, shape, dtype)

    def spill(self, arrays: Any) -> Any:
        if isinstance(arrays, tuple):
            return type(arrays)(*map(self.spill, arrays))
        if not _is_large_and_in_memory(arrays):
            return arrays
        with self._slab_lock:  # they share files, since each mapped file holds a descriptor
            if len(self._slab) < arrays.nbytes:
                self._slab = self.zeros((max(SLAB, arrays.nbytes),), np.uint8)
            spilled = self._slab[: arrays.nbytes].view(arrays.dtype).reshape(arrays.shape)
            self._slab = self._slab[arrays.nbytes + -arrays.nbytes % ALIGNMENT :]
        spilled[...] = arrays
        return spilled

    def build_record(self, name: str, build: Callable[[], Result], key: str | None = None) -> Result:
        reporting = self.progress.inner_stage(f"building the table {name}") if self.progress else nullcontext()
        with reporting:
            if self.scratch is None or key is None:
                return self._with_arrays_spilled(build())
            folder = self.scratch.stage(key, lambda folder: _write_record(build(), folder))
            return _read_record(folder)

    def join_arrays(self, parts: Iterable[Sequence[np.ndarray]]) -> list[np.ndarray]:
        with ExitStack() as stack:
            files: list[IO[bytes]] = []
            last_arrays: Sequence[np.ndarray] = []
            lengths: Any = 0
            for last_arrays in parts:
                files = files or [stack.enter_context(self._new_file()) for _ in last_arrays]
                lengths += np.array([len(array) for array in last_arrays])
                for file, array in zip(files, last_arrays, strict=True):
                    file.write(np.ascontiguousarray(array).data)
            return [
                self._map_file(file, (int(length), *array.shape[1:]), array.dtype)
                for file, length, array in zip(files, lengths, last_arrays, strict=True)
            ]

    def join_sequences(self, parts: Iterable[Sequences]) -> Sequences:
        names: list[str] = []

        def arrays_of(part: Sequences) -> list[np.ndarray]:
            names[:] = part.columns
            return [part.lengths, part.items, *part.columns.values()]

        lengths, items, *columns = self.join_arrays(map(arrays_of, parts))
        offsets = self.zeros((len(lengths) + 1,), np.int64)
        np.cumsum(lengths, out=offsets[1:])
        return Sequences(offsets, items, **dict(zip(names, columns, strict=True)))

    def join_frames(self, parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat(map(_spill_frame, parts), how="diagonal", rechunk=False)

    def _results(self, work: Callable[..., Result], jobs: Sequence[Any], shared: tuple) -> Iterator[Result]:
        return super().map(work, jobs, *shared)

    def _new_file(self) -> IO[bytes]:
        return tempfile.TemporaryFile(dir=folder_for_unnamed_files())

    def _map_file(self, file: IO[bytes], shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        if not np.prod(shape):
            return np.zeros(shape, dtype)
        file.flush()
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))

    def _with_arrays_spilled(self, record: Any) -> Any:
        fields = record.as_dict()
        large = [name for name, value in fields.items() if _is_large_and_in_memory(value)]
        return record.replace(**{name: self.join_arrays([[fields[name]]])[0] for name in large})


def file_behind(array: np.ndarray) -> np.memmap | None:
    """Return the whole mapped file of which an array is a view, if there is one."""
    base: Any = array
    while isinstance(base.base, np.ndarray):
        base = base.base
    return base if isinstance(base, np.memmap) else None


def _is_large_and_in_memory(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.nbytes >= SPILLED_FROM and file_behind(value) is None


def _write_record(record: Any, folder: Path) -> None:
    for name, value in record.as_dict().items():
        np.save(folder / f"{name}.npy", value, allow_pickle=False)


def _read_record(folder: Path) -> Any:
    arrays = {file.stem: np.asarray(np.load(file, mmap_mode="c")) for file in folder.iterdir()}
    return Struct(**{name: array if array.ndim else array.item() for name, array in arrays.items()})


def _spill_frame(frame: pl.DataFrame) -> pl.DataFrame:
    if frame.estimated_size() < SPILLED_FROM:
        return frame
    with tempfile.TemporaryDirectory(dir=folder_for_unnamed_files(), ignore_cleanup_errors=True) as folder:
        frame.write_ipc(Path(folder, "part.arrow"))
        return mapped_frame(Path(folder, "part.arrow"))
