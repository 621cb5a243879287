"""Opening a query, and choosing its candidates from the retrievers' tallies by a fixed score."""

import numpy as np

from recpfn._native.kernels import f32, greater, helper, lesser, select, span, unsigned
from recpfn._native.selection import BINS, largest
from recpfn._native.simd import aligned_zeros, clear, dot
from recpfn._native.structs import Struct, empty_slice
from recpfn.signals.core.feature_group import FeatureGroup, Features
from recpfn.signals.core.query import HEAD, LAST, MASKED, RECENT, SECOND, THIS_SESSION, VIEWED, WHOLE, Query, row_of
from recpfn.signals.core.timeline import closeness
from recpfn.signals.demand.popularity import Popularity

TAIL = 28  # a labelled example keeps its HEAD and at most so many of the other candidates, evenly spaced
RECENT_FADING = 0.7  # of an event's weight in the RECENT view, for each later event
SESSION_FADING = 0.92  # likewise in the view of THIS_SESSION
ACROSS_SESSIONS = 0.3  # the share of that weight which outlasts a long pause


class Selection(Struct):
    """One thread's memory for choosing candidates.

    Candidates are chosen without the filter, so that it changes no score. Then those of the best items that
    pass it are added, and likewise the best of each favoured set.
    """

    weights: np.ndarray  # turn a row of all the retrievers' tallies into the retrieval score
    popularity: Popularity

    # For each row of the query:
    tallies: np.ndarray
    is_pooled: np.ndarray
    is_denied: np.ndarray
    is_chosen: np.ndarray

    # The items that are ruled out, and those that pass the filter.
    masked: np.ndarray
    denied: np.ndarray
    allowed: np.ndarray
    pool: np.ndarray  # most popular first
    only_pool: int  # whether an allowed item passes only if it is in the pool

    # The result, and scratch space for sorting.
    candidates: np.ndarray
    retrieval_scores: np.ndarray
    rows: np.ndarray
    scores: np.ndarray
    order: np.ndarray
    bins: np.ndarray


def new_selection(n_items: int, weights: np.ndarray, popularity: Popularity) -> Selection:
    n_rows = n_items + 1
    return Selection(
        weights=weights,
        popularity=popularity,
        tallies=aligned_zeros((n_rows, len(weights))),
        is_pooled=np.zeros(n_rows, bool),
        is_denied=np.zeros(n_rows, bool),
        is_chosen=np.zeros(n_rows, bool),
        masked=empty_slice(np.int32),
        denied=empty_slice(np.int32),
        allowed=empty_slice(np.bool_),
        pool=empty_slice(np.int32),
        only_pool=0,
        candidates=np.zeros(n_rows, np.int32),
        retrieval_scores=np.zeros(n_rows, np.float32),
        rows=np.zeros(n_rows, np.int32),
        scores=np.zeros(n_rows, np.float32),
        order=np.zeros(n_rows, np.int32),
        bins=np.zeros(BINS, np.int32),
    )


@helper
def open_query(query: Query, selection: Selection) -> None:
    """Mask the items that may not be candidates, and work out the history's freshness and views."""
    history = query.history
    times = query.times
    for item in selection.masked:
        query.slots[item] = MASKED
    for n in range(len(history)):
        query.freshness[history[n]] = f32(1) / np.sqrt(f32(len(history) - n))
    recent = session = 1.0
    for age in range(lesser(len(times), VIEWED)):
        weights = query.weights[age]
        weights[LAST] = age == 0
        weights[SECOND] = age == 1
        weights[RECENT] = recent
        weights[THIS_SESSION] = session
        weights[WHOLE] = 1
        pause = times[-1 - age] - times[greater(len(times) - 2 - age, 0)]
        recent = RECENT_FADING * recent
        session = session * SESSION_FADING * (ACROSS_SESSIONS + (1 - ACROSS_SESSIONS) * closeness(pause))


@helper
def choose_unfiltered(query: Query, selection: Selection) -> int:
    """Choose the best-retrieved items as the first candidates, and return how many they are."""
    for row in range(1, query.used + 1 if query.count else 0):
        selection.rows[row - 1] = row
    return _add_best(query, selection, query.used, query.count, 0) if query.count else 0


@helper
def add_passing(query: Query, selection: Selection, wanted: int, size: int) -> int:
    """Add to the `size` candidates those of the best items that pass the filter, and return their new number.

    The pool's `wanted` most popular items compete even if no retriever turned them up.
    """
    n_pooled = 0
    for item in selection.pool:
        is_popular = n_pooled < wanted + len(selection.denied)
        if not is_popular and not selection.only_pool:
            break
        if is_popular or query.slots[item] > 0:
            row = row_of(query, item)
            selection.is_pooled[row] = True
            n_pooled += 1 if row > 0 else 0
    for item in selection.denied:
        selection.is_denied[greater(query.slots[item], 0)] = True
    n_passing = 0
    for row in range(1, query.used + 1):
        is_allowed = selection.allowed[unsigned(query.items[row])] & (
            selection.is_pooled[row] | (selection.only_pool == 0)
        )
        selection.rows[n_passing] = row
        n_passing = select(is_allowed & ~selection.is_denied[row], n_passing + 1, n_passing)
    return _add_best(query, selection, n_passing, wanted, size)


@helper
def _add_best(query: Query, selection: Selection, n_rows: int, wanted: int, size: int) -> int:
    """Add those of the best of `selection.rows` that are not candidates yet, and return the candidates' new number."""
    for n in range(n_rows):
        row = unsigned(selection.rows[n])
        lean = selection.popularity.items[unsigned(query.items[row])].lean
        selection.scores[n] = dot(selection.weights, selection.tallies[row]) * lean
    for place in range(largest(span(selection.scores, 0, n_rows), wanted, selection.order, selection.bins)):
        row = selection.rows[selection.order[place]]
        if not selection.is_chosen[row]:
            selection.is_chosen[row] = True
            selection.candidates[size] = query.items[row]
            selection.retrieval_scores[size] = selection.scores[selection.order[place]]
            size += 1
    return size


@helper
def subsample(selection: Selection, size: int, answer: int, draw: int) -> tuple[int, int]:
    """Keep the head, and every n-th of the other candidates in such a way that the answer is kept.

    Return how many are kept, which is none if the answer is no candidate, and n. `draw` is any varying number.
    """
    stride = greater(-(-(size - HEAD) // TAIL), 1)
    for place in range(size):
        if selection.candidates[place] == answer:
            n_kept = lesser(HEAD, size)
            phase = (place - HEAD if place >= HEAD else place + draw) % stride
            for later in range(HEAD + phase, size, stride):
                selection.candidates[n_kept] = selection.candidates[later]
                selection.retrieval_scores[n_kept] = selection.retrieval_scores[later]
                n_kept += 1
            return n_kept, stride
    return 0, stride


@helper
def close_query(query: Query, selection: Selection) -> None:
    """Clean all that the query wrote."""
    for row in range(query.used + 1):
        query.slots[query.items[row]] = 0
        selection.is_pooled[row] = selection.is_denied[row] = selection.is_chosen[row] = False
        clear(selection.tallies[row])
    for item in selection.masked:
        query.slots[item] = 0
    for item in query.history:
        query.freshness[item] = 0
    query.used = 0


def describe(query: Query, _: Struct, out: Features) -> None:
    for n in range(len(query.candidates)):
        out.candidates[n].retrieval_score = query.retrieval_scores[n]


GROUP = FeatureGroup("retrieval", describe, counts={"retrieval_score": 1})
