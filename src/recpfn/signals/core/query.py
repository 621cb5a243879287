"""One query as the kernels see it, with a row of tallies for every item that a retriever turns up."""

import numpy as np

from recpfn._native.kernels import f32, greater, inline, select, unsigned
from recpfn._native.structs import Struct, empty_slice

HISTORY = 2000  # the latest events of a history that give evidence
VIEWED = 100  # and the latest that count in its views

# A view weighs a history's events: its last one, the one before, the recent ones, the present session, or all.
LAST, SECOND, RECENT, THIS_SESSION, WHOLE = range(5)
VIEWS = 5
HEAD = 32  # the best-retrieved candidates, which all others are compared with
MASKED = -1  # the slot of an item that may not be a candidate


class Query(Struct):
    """One thread's working memory. It is left clean after each query, so that none pays for a large catalogue."""

    # The history's events, oldest first.
    history: np.ndarray
    times: np.ndarray  # all 0 without a clock
    types: np.ndarray
    orders: np.ndarray
    disliked: np.ndarray
    strengths: np.ndarray  # from 0 to 1
    weights: np.ndarray  # (VIEWED, VIEWS): how much the event of each age counts in each view
    freshness: np.ndarray  # for each item, 1 / √(1 + age) of its latest event in the history, or else 0

    # What is asked.
    segments: np.ndarray  # the codes of the user's attributes
    tick: int  # of the time of asking
    wait: float  # from the last event to the time of asking. It is 0 for the next step
    is_visit: int  # whether the question is about a later visit
    count: int  # of the candidates that are wanted
    best_sellers: np.ndarray

    # The items that retrievers have turned up.
    slots: np.ndarray  # each item's row of the tallies, 0 if it has none, or MASKED
    items: np.ndarray  # each row's item. Row 0 takes what is tallied for masked items
    used: int  # the last row in use

    # The candidates, once they are chosen. Those that were chosen with no filter stand first, best first.
    candidates: np.ndarray
    retrieval_scores: np.ndarray
    unfiltered: int


def new_query(n_items: int) -> Query:
    return Query(
        history=empty_slice(np.int32),
        times=empty_slice(np.float64),
        types=empty_slice(np.uint8),
        orders=empty_slice(np.int64),
        disliked=empty_slice(np.bool_),
        strengths=empty_slice(np.float32),
        weights=np.zeros((VIEWED, VIEWS), np.float32),
        freshness=np.zeros(n_items, np.float32),
        segments=empty_slice(np.int64),
        tick=0,
        wait=0.0,
        is_visit=0,
        count=0,
        best_sellers=empty_slice(np.int32),
        slots=np.zeros(n_items, np.int32),
        items=np.zeros(n_items + 1, np.int32),
        used=0,
        candidates=empty_slice(np.int32),
        retrieval_scores=empty_slice(np.float32),
        unfiltered=0,
    )


@inline
def row_of(query: Query, item: int) -> int:
    """Return the item's row of the tallies, and give it one if it has none yet."""
    is_new = query.slots[unsigned(item)] == 0
    used = select(is_new, query.used + 1, query.used)
    slot = select(is_new, used, query.slots[unsigned(item)])
    row = unsigned(greater(slot, 0))
    query.used = used
    query.slots[unsigned(item)] = slot
    query.items[row] = item
    return row


@inline
def is_latest(query: Query, age: int) -> bool:
    """Tell whether the event of this age is the history's latest with its item."""
    freshness = query.freshness[query.history[-1 - age]]
    return freshness * freshness * (f32(age) + f32(0.5)) < 1
