"""Opening a query, and choosing its candidates from the retrievers' tallies by a fixed score."""

import numpy as np

from recpfn._native.kernels import f4, greater, lesser, span, step, u8
from recpfn._native.selection import BINS, largest
from recpfn._native.simd import aligned_zeros, clear, dot
from recpfn._native.structs import Slice, Struct
from recpfn.retrieval.query import HEAD, LAST, MASKED, RECENT, SECOND, SESSION, VIEWED, WHOLE, row_of
from recpfn.tables.timeline import closeness

TAIL = 28  # a labelled example keeps its HEAD and, of the other candidates, every n-th: at most so many
LISTED, DENIED, CHOSEN = 1, 2, 4  # marks on a row


def new_choice(n_items: int, weights: np.ndarray, popularity: Struct) -> Struct:
    """`weights` turn a row of all the retrievers' tallies into the retrieval score."""
    rows = n_items + 1
    return Struct(
        weights=weights,
        popularity=popularity,
        tallies=aligned_zeros((rows, len(weights))),
        marks=np.zeros(rows, np.uint8),
        **{name: np.zeros(rows, np.int32) for name in ("rows", "order", "candidates")},
        **{name: np.zeros(rows, np.float32) for name in ("scores", "retrieval_scores")},
        bins=np.zeros(BINS, np.int32),
        masked=Slice(np.int32),
        # The filter. With `extra` of -1 it narrows the candidates. Otherwise they are chosen without it, so that it
        # changes no score, and of the best `extra` items that pass it, those that they lack are added.
        allowed=Slice(np.bool_),
        denied=Slice(np.int32),
        pool=Slice(np.int32),  # the items that pass, most popular first
        only_pool=0,
        extra=0,
    )


@step
def open_query(query: Struct, choice: Struct) -> None:
    history, times, weights = query.history, query.times, query.weights
    for item in choice.masked:
        query.slots[item] = MASKED
    for n in range(len(history)):
        query.freshness[history[n]] = f4(1) / np.sqrt(f4(len(history) - n))
    recent = session = 1.0
    for age in range(lesser(len(times), VIEWED)):
        weights[age, LAST], weights[age, SECOND] = age == 0, age == 1
        weights[age, RECENT], weights[age, SESSION], weights[age, WHOLE] = recent, session, 1
        pause = times[-1 - age] - times[greater(len(times) - 2 - age, 0)]
        recent, session = 0.7 * recent, session * 0.92 * (0.3 + 0.7 * closeness(pause))


@step
def choose(query: Struct, choice: Struct) -> tuple[int, int]:
    """Fills the choice's `candidates`. Returns how many were chosen in the first pass, and how many in all."""
    first = size = 0
    for wanted, is_second in ((query.count, False), (choice.extra, True)):
        if wanted > 0:
            filtered = is_second or choice.extra < 0
            if filtered:
                _mark(query, choice)
            size = _add_best(query, choice, wanted, filtered, size)
        first = first if is_second else size
    return first, size


@step
def _mark(query: Struct, choice: Struct) -> None:
    place = 0
    for item in choice.pool:
        if place >= choice.extra + len(choice.denied) and not choice.only_pool:
            break
        if place < choice.extra + len(choice.denied) or query.slots[item] > 0:
            row = row_of(query, item)
            choice.marks[row] |= LISTED
            place += row > 0
    for item in choice.denied:
        choice.marks[greater(query.slots[item], 0)] |= DENIED


@step
def _add_best(query: Struct, choice: Struct, wanted: int, filtered: bool, size: int) -> int:
    marks, found, required = choice.marks, 0, LISTED * choice.only_pool
    for row in range(1, query.used + 1):
        item = u8(query.items[row])
        choice.rows[found] = row
        choice.scores[found] = dot(choice.weights, choice.tallies[row]) * choice.popularity.items[item].lean
        found += not filtered or (choice.allowed[item] & (marks[row] & (required | DENIED) == required))
    for place in range(largest(span(choice.scores, 0, found), wanted, choice.order, choice.bins)):
        row = choice.rows[choice.order[place]]
        if not marks[row] & CHOSEN:
            marks[row] |= CHOSEN
            choice.candidates[size], choice.retrieval_scores[size] = (
                query.items[row],
                choice.scores[choice.order[place]],
            )
            size += 1
    return size


@step
def thin(choice: Struct, size: int, answer: int, chance: int) -> tuple[int, int]:
    """Keep the head and a stride through the tail that meets the answer: how many are kept, and the stride."""
    items, scores, stride = choice.candidates, choice.retrieval_scores, greater(-(-(size - HEAD) // TAIL), 1)
    for place in range(size):
        if items[place] == answer:
            kept, phase = lesser(HEAD, size), (place - HEAD if place >= HEAD else place + chance) % stride
            for later in range(HEAD + phase, size, stride):
                items[kept], scores[kept] = items[later], scores[later]
                kept += 1
            return kept, stride
    return 0, stride


@step
def close_query(query: Struct, choice: Struct) -> None:
    for row in range(query.used + 1):
        query.slots[query.items[row]], choice.marks[row] = 0, 0
        clear(choice.tallies[row])
    for item in choice.masked:
        query.slots[item] = 0
    for item in query.history:
        query.freshness[item] = 0
    query.used = 0
