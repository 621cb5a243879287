"""Threads. The compiled kernels release the interpreter lock, so plain ones put them on all cores."""

import os
import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Job = TypeVar("Job")
Result = TypeVar("Result")


def thread_count() -> int:
    """PyTorch's, if it is loaded. Otherwise OMP_NUM_THREADS, or the cores that this process may use."""
    if count_of_torch := getattr(sys.modules.get("torch"), "get_num_threads", None):
        return count_of_torch()
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return max(int(asked), 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Lock:
    """Re-entrant. A copy of its owner gets a lock of its own."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple:
        return Lock, ()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


class Memo(dict):
    """Values that are each made once, however many threads ask at the same time."""

    def __init__(self, *known: Any) -> None:
        super().__init__(*known)
        self._locks: dict[Hashable, Lock] = {}

    def made(self, key: Hashable, make: Callable[[], Result]) -> Result:
        if key not in self:
            with self._locks.setdefault(key, Lock()):
                if key not in self:
                    self[key] = make()
        return self[key]


class Recent:
    """The values that were last asked for. Two threads may both make one."""

    def __init__(self, most: int = 32) -> None:
        self._values: dict[Hashable, Any] = {}
        self._most, self._lock = most, Lock()

    def __reduce__(self) -> tuple:
        return Recent, (self._most,)  # its keys may be identities

    def made(self, key: Hashable, make: Callable[[], Result]) -> Result:
        value = self._values.get(key)
        value = make() if value is None else value
        with self._lock:
            self._values.pop(key, None)
            self._values[key] = value
            if len(self._values) > self._most:
                del self._values[next(iter(self._values))]
        return value


class _FixedRounding:
    """Linear algebra on one thread: its rounding varies with their number, and ours already fill the cores.

    The setting is the whole process's, so the first to enter sets it and the last to leave restores it.
    """

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0
        self._libraries: list[Any] | None = None
        self._before: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if self._libraries is None:
                import scipy.linalg  # noqa: F401 (it brings a BLAS of its own)

                self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
            if not self._inside:
                self._before = [library.get_num_threads() for library in self._libraries]
                self._set([1] * len(self._before))
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._set(self._before)

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(self._libraries or (), counts, strict=True):
            # From threadpoolctl 3.8, OpenBLAS heeds only the thread that last set it, until that is cleared.
            clear = getattr(library, "clear_controlling_thread", lambda force: None)
            clear(force=True)
            library.set_num_threads(count)
            clear(force=True)


fixed_rounding = _FixedRounding()


def each_in_parallel(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    if len(jobs) <= 1 or (threads := thread_count()) == 1:
        return [work(job) for job in jobs]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, jobs))


def side_by_side(*tasks: Callable[[], Any]) -> list[Any]:
    return each_in_parallel(lambda task: task(), tasks)


def in_parallel(kernel: Callable[[int, int], object], count: int, least_per_thread: int = 16) -> None:
    """Call `kernel(first, step)` so that the calls share range(count)."""
    threads = max(min(thread_count(), count // least_per_thread), 1)
    each_in_parallel(lambda first: kernel(first, threads), range(threads))


def blocks_of(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
