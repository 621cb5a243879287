"""Cutting a call's queries into small batches that can be scored together, and scoring those on several threads."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import nullcontext
from typing import TypeVar

import numpy as np

from recpfn._native.threads import blocks_of, each_in_parallel, fixed_rounding, thread_count
from recpfn.signals.core.queries import Queries, Scored
from recpfn.signals.core.query import HEAD

BATCH = 32  # queries: enough to outweigh the Python around them, and few enough to stay in cache
STREAMED_FACTOR = 8  # a batch is so many times larger if its features are never held together
MOST_CANDIDATES = 1 << 15  # of all a batch's queries, which bounds its memory
ALL_SCORED = 2048  # the longest `allow` list of which every item is scored
CANDIDATES_A_PLACE = 2  # of a long list

Key = TypeVar("Key", bound=Hashable)
BatchKey = TypeVar("BatchKey", bound=tuple[int, ...])  # it ends with the numbers of usual and of extra candidates


def group_rows(keys: Iterable[Key]) -> dict[Key, np.ndarray]:
    """Return the numbers of the queries that have each key."""
    groups = defaultdict(list)
    for row, key in enumerate(keys):
        groups[key].append(row)
    return {key: np.array(rows) for key, rows in groups.items()}


def extra_candidates(queries: Queries, usual: np.ndarray, longest: int = ALL_SCORED) -> np.ndarray:
    """Return how many candidates each query needs from among its eligible items, beside its `usual` number.

    That is none for a short list with no filter. A filter needs as many as usual, and a long list a multiple of its
    length. A list of items that the caller gave gets enough for all of them, if it is no longer than `longest`.
    """
    eligible = queries.eligible
    counts = np.zeros(len(usual), np.int64)
    is_deep = CANDIDATES_A_PLACE * queries.length > usual
    if is_deep.any():
        counts[is_deep] = _round_up(min(CANDIDATES_A_PLACE * queries.length, len(eligible.best_sellers)))
    if eligible.is_unfiltered():
        return counts
    counts = np.maximum(counts, np.where(eligible.is_filtered(), usual, 0))
    if eligible.only is None and not eligible.listed:
        return counts
    lengths = len(eligible.best_sellers) if eligible.only is None else eligible.only.lengths
    for_list = np.where(lengths <= longest, _round_up(lengths), np.maximum(counts, ALL_SCORED))
    return np.where(counts > 0, for_list, 0)


def _round_up(counts: np.ndarray | int) -> np.ndarray:
    """Round up to a power of two, so that queries with similar needs share a batch."""
    return 2 ** np.ceil(np.log2(np.maximum(counts, HEAD))).astype(int)


def score_in_batches(
    queries: Queries,
    groups: Mapping[BatchKey, np.ndarray],
    score: Callable[[Queries, BatchKey], Scored],
    is_streamed: bool = False,
) -> Scored:
    """Call `score(batch, key)` on batches of each group's queries, and put the results back in order.

    A score function that `is_streamed` takes one query at a time in a kernel, and uses no BLAS.
    """
    n_queries = len(queries.histories)
    factor = STREAMED_FACTOR if is_streamed and n_queries > STREAMED_FACTOR * BATCH * thread_count() else 1
    jobs = [
        (key, rows[block]) for key, rows in groups.items() for block in blocks_of(len(rows), factor * _batch_size(key))
    ]

    def run(job: tuple[BatchKey, np.ndarray]) -> tuple[np.ndarray, Scored]:
        key, rows = job
        return rows, score(queries.take(rows), key)

    with nullcontext() if is_streamed else fixed_rounding:
        return Scored.merge(each_in_parallel(run, jobs) if n_queries > BATCH else list(map(run, jobs)), n_queries)


def _batch_size(key: tuple[int, ...]) -> int:
    *_, n_usual, n_extra = key
    return min(BATCH, max(MOST_CANDIDATES // max(n_usual + n_extra, 1), 1))
