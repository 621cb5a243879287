"""One query as the kernels see it, with a row of tallies for every item that a retriever turns up."""

import numpy as np

from recpfn._native.kernels import f4, greater, inline, u8
from recpfn._native.structs import Slice, Struct

HISTORY = 2000  # the latest events of a history that give evidence
VIEWED = 100  # and the latest that count in its views
# Five views of a history: its last item, the one before, the recent ones, the present session, and all.
LAST, SECOND, RECENT, SESSION, WHOLE = range(5)
VIEWS = 5
HEAD = 32  # the best-retrieved candidates, which all others are judged against
MASKED = -1  # the slot of an item that is no candidate


def new_query(n_items: int) -> Struct:
    """Working memory for one thread. It is left clean after each query, so none pays for a large catalogue."""
    return Struct(
        history=Slice(np.int32),  # items, oldest first; and for each of them:
        times=Slice(np.float64),  # all 0 without a clock
        types=Slice(np.uint8),
        orders=Slice(np.int64),
        disliked=Slice(np.bool_),
        segments=Slice(np.int64),  # codes of the user's attributes
        tick=0,  # of the time of asking
        wait=0.0,  # from the last event to the time of asking. It is 0 for the next step
        is_visit=0,  # whether the question is about a later visit
        weights=np.zeros((VIEWED, VIEWS), np.float32),  # how much the item of each age counts in each view
        freshness=np.zeros(n_items, np.float32),  # 1 / √(1 + age) for the history's items
        slots=np.zeros(n_items, np.int32),  # an item's row of the tallies, 0 if it has none, or MASKED
        items=np.zeros(n_items + 1, np.int32),  # of each row. Row 0 is a bin for masked items
        used=0,  # the last row in use
        count=0,  # of the candidates that are wanted
        best_sellers=Slice(np.int32),
        only_best_sellers=0,  # whether no other item may be a candidate
        candidates=Slice(np.int32),  # once they are chosen, best first
        retrieval_scores=Slice(np.float32),  # of each candidate
        unfiltered=0,  # how many of them were chosen with no filter. Those stand first
    )


@inline
def row_of(query: Struct, item: int) -> int:
    """The item's row of the tallies. It has no branch, since whether an item is new cannot be predicted."""
    slot = query.slots[u8(item)]
    used = query.used + (slot == 0)
    slot += used * (slot == 0)
    row = u8(greater(slot, 0))
    query.used, query.slots[u8(item)], query.items[row] = used, slot, item
    return row


@inline
def is_latest(query: Struct, age: int) -> bool:
    """Whether the event of this age is the history's latest with its item."""
    freshness = query.freshness[query.history[-1 - age]]
    return freshness * freshness * (f4(age) + f4(0.5)) < 1
