"""Running a fit's parts on Ray Data. Workers map the log from the scratch folder, which all of them must see."""

import io
import os
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import ray
import ray.data
from ray import cloudpickle

from recpfn._native.threads import fixed_rounding
from recpfn.batch.cluster import ray_cluster
from recpfn.batch.on_disk import OnDisk, file_behind
from recpfn.batch.progress import Progress
from recpfn.batch.scratch import Scratch
from recpfn.dataset.parts import Result


class OnRay(OnDisk):
    """Runs the parts of a fit as Ray's tasks, which Ray repeats if a worker is lost. Later work runs locally."""

    @contextmanager
    def track_fit(self, scratch: Scratch, progress: Progress) -> Iterator[None]:
        with ray_cluster(os.environ.get("RAY_ADDRESS")), super().track_fit(scratch, progress):
            yield

    def _results(self, work: Callable[..., Result], jobs: Sequence[Any], shared: tuple) -> Iterator[Result]:
        if self.scratch is None or len(jobs) == 1:
            yield from super()._results(work, jobs, shared)
            return
        packed = io.BytesIO()
        _FilesByName(packed, pickle.HIGHEST_PROTOCOL).dump((work, jobs, shared))
        numbers = ray.data.range(len(jobs), override_num_blocks=len(jobs))
        numbers.context.execution_options.preserve_order = True  # sums are then the same as in a loop
        for row in numbers.map(
            partial(_run_part, packed=ray.put(packed.getvalue()), folder=self.scratch.unfinished)
        ).iter_rows():
            path = Path(row["result"])
            result = pickle.loads(path.read_bytes())
            path.unlink()
            yield result

    def _new_file(self) -> IO[bytes]:
        if self.scratch is None:
            return super()._new_file()
        descriptor, name = tempfile.mkstemp(dir=self.scratch.unfinished)
        os.close(descriptor)
        return open(name, "r+b")

    def _map_file(self, file: IO[bytes], shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        array = super()._map_file(file, shape, dtype)
        whole = file_behind(array)
        if whole is not None and whole.filename is not None:
            weakref.finalize(whole, _remove, whole.filename)
        return array


class _FilesByName(cloudpickle.CloudPickler):
    """Pickles an array that lies in a file as its place there."""

    def reducer_override(self, value: Any) -> Any:
        whole = file_behind(value) if isinstance(value, np.ndarray) and value.flags.c_contiguous else None
        if whole is None or whole.filename is None or not value.size:
            return super().reducer_override(value)
        whole.flush()
        offset = whole.offset + value.ctypes.data - whole.ctypes.data
        return _map_array, (whole.filename, value.dtype, offset, value.shape)


def _map_array(path: str, dtype: np.dtype, offset: int, shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray(np.memmap(path, dtype, "c", offset, shape))


def _run_part(row: dict[str, int], packed: Any, folder: Path) -> dict[str, str]:
    """Do one job. The result goes through a file, so that results which are not yet needed take no memory."""
    work, jobs, shared = pickle.loads(ray.get(packed))
    with fixed_rounding:
        result = work(jobs[row["id"]], *shared)
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        pickle.dump(result, file, pickle.HIGHEST_PROTOCOL)
    return {"result": file.name}


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)
