"""Threads. The compiled kernels release the interpreter lock, so plain ones put them on all cores."""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

Job = TypeVar("Job")
Result = TypeVar("Result")


def thread_count() -> int:
    """PyTorch's, if it is loaded. Otherwise OMP_NUM_THREADS, or the cores that this process may use."""
    if count_of_torch := getattr(sys.modules.get("torch"), "get_num_threads", None):
        return count_of_torch()
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return max(int(asked), 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def fixed_rounding() -> AbstractContextManager:
    """NumPy's linear algebra on one thread. Its rounding varies with their number, and would reorder neighbours."""
    return threadpool_limits(1, "blas")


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
