"""Threads. The compiled kernels release the interpreter lock, so plain ones put them on all cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager

import torch
from threadpoolctl import threadpool_limits


def fixed_rounding() -> AbstractContextManager:
    """NumPy's linear algebra on one thread. Its rounding varies with their number, and would reorder neighbours."""
    return threadpool_limits(1, "blas")


def in_parallel(kernel: Callable[[int, int], object], count: int, least_per_thread: int = 16) -> None:
    """Call `kernel(first, step)` so that the calls share range(count). PyTorch's thread count is ours too."""
    threads = min(torch.get_num_threads(), count // least_per_thread)
    if threads <= 1:
        kernel(0, 1)
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(kernel, range(threads), [threads] * threads))
