"""Running work on several threads. The compiled kernels release the interpreter lock, so plain threads serve."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from recpfn._native.resources import usable_cores

Job = TypeVar("Job")
Result = TypeVar("Result")
_most_threads = ContextVar("most_threads", default=sys.maxsize)


def thread_count() -> int:
    """Return the number of threads to work on.

    That is OMP_NUM_THREADS or the usable cores. If PyTorch is loaded, its setting counts instead, but its default does
    not override a container's CPU quota.
    """
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if get_torch_threads := getattr(sys.modules.get("torch"), "get_num_threads", None):
        return get_torch_threads() if asked else min(get_torch_threads(), usable_cores())
    return max(int(asked), 1) if asked.isdecimal() else usable_cores()


class _FixedRounding:
    """A context that holds linear algebra to one thread.

    Its rounding varies with the number of threads, and ours already fill the cores. The setting belongs to the whole
    process, so the first thread to enter sets it and the last to leave restores it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_inside = 0
        self._libraries: list[Any] | None = None
        self._counts_before: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if self._libraries is None:
                import scipy.linalg  # noqa: F401 (it brings a BLAS of its own)

                self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
            if not self._n_inside:
                self._counts_before = [library.get_num_threads() for library in self._libraries]
                self._set_counts([1] * len(self._libraries))
            self._n_inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_inside -= 1
            if not self._n_inside:
                self._set_counts(self._counts_before)

    def _set_counts(self, counts: list[int]) -> None:
        for library, count in zip(self._libraries or (), counts, strict=True):
            # From threadpoolctl 3.8, OpenBLAS heeds only the thread that last set it, until that is cleared.
            clear = getattr(library, "clear_controlling_thread", lambda force: None)
            clear(force=True)
            library.set_num_threads(count)
            clear(force=True)


fixed_rounding = _FixedRounding()


def each_in_parallel(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """Return `work(job)` for each job, in order."""
    n_threads = min(thread_count(), _most_threads.get())
    if len(jobs) <= 1 or n_threads == 1:
        return [work(job) for job in jobs]
    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(work, jobs))


@contextmanager
def at_most_threads(count: int) -> Iterator[None]:
    """Within the block, this thread runs no more jobs at once, since each takes memory."""
    token = _most_threads.set(count)
    try:
        yield
    finally:
        _most_threads.reset(token)


def in_parallel(work: Callable[[int, int], object], count: int, least_per_thread: int = 16) -> None:
    """Call `work(first, stride)` on each thread, so that the calls share range(count) between them."""
    n_threads = max(min(thread_count(), count // least_per_thread), 1)
    each_in_parallel(lambda first: work(first, n_threads), range(n_threads))


def blocks_of(count: int, size: int) -> list[slice]:
    """Cut range(count) into slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
