"""The working memory of one thread's queries. It is lent and returned clean, so no query pays for a large catalogue."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from recpfn.context.core import CORE
from recpfn.context.layout import VIEWS
from recpfn.context.pairs import CHANNELS
from recpfn.context.profiles import BEFORE
from recpfn.kernels import BINS
from recpfn.lanes import aligned_zeros

ROOM = 20_000  # more rows than a query can fill: from the tables, from its history, and from the best-sellers
PROFILED = 100  # the latest events of a history whose profiles are summed
TALLY = np.dtype(  # three runs of 16 lanes
    [
        ("shares", "f4", (3 * CHANNELS,)),  # the pairs of the recent, sitting and whole views
        *((name, "f4") for name in ("votes", "matched_next", "matched_later", "matched_near", "lately_next")),
        *((name, "f4") for name in ("lately_near", "two_steps", "via_factors", "via_text", "after_like_text")),
        *((name, "f4") for name in ("times_seen", "own_next", "own_near", "in_sitting", "lately_seen")),
        *((name, "f4") for name in ("time_unseen", "favour")),
        ("direct", "f4", (2 * CHANNELS,)),  # the pairs of the last two items
        ("listed", "f4"),
        ("padding", "f4", (5,)),
    ]
)


class Scratch(NamedTuple):
    slots: np.ndarray  # (items,): an item's row of the tallies, 0 if it has none, or BARRED
    freshness: np.ndarray  # (items,): 1 / √(1 + age) for the history's items
    used: np.ndarray  # (1,): the last row in use. Row 0 is a bin for barred items
    items: np.ndarray  # of each row
    tallies: np.ndarray
    words: np.ndarray  # the tallies as plain floats
    promise: np.ndarray
    eligible: np.ndarray
    order: np.ndarray
    bins: np.ndarray
    weights: np.ndarray  # (PROFILED, VIEWS): how much the item of each age counts in each view
    views: np.ndarray
    probes: np.ndarray
    links: np.ndarray
    scales: np.ndarray


_idle: list[Scratch] = []


@contextmanager
def borrowed_scratch(n_items: int) -> Iterator[Scratch]:
    try:
        scratch = _idle.pop()
    except IndexError:
        scratch = _new_scratch()
    if len(scratch.slots) < n_items:
        scratch = scratch._replace(slots=np.zeros(n_items, np.int32), freshness=np.zeros(n_items, np.float32))
    yield scratch
    _idle.append(scratch)


def _new_scratch() -> Scratch:
    words = aligned_zeros((ROOM, TALLY.itemsize // 4))
    integers = {"slots": 0, "used": 1, "items": ROOM, "eligible": ROOM, "order": ROOM, "bins": BINS}
    floats = {"freshness": (0,), "promise": (ROOM,), "weights": (PROFILED, VIEWS), "links": (3, CORE), "scales": (16,)}
    floats |= {"views": (VIEWS, sum(BEFORE)), "probes": (10, sum(BEFORE))}
    return Scratch(
        **{name: np.zeros(size, np.int32) for name, size in integers.items()},
        **{name: aligned_zeros(shape) for name, shape in floats.items()},
        tallies=words.view(TALLY)[:, 0],
        words=words,
    )
