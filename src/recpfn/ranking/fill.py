"""The kernel that makes lists: pins, scored items from the best down, and then best-sellers, all under the filters."""

from typing import NamedTuple

import numpy as np

from recpfn._native.kernels import kernel, lesser, span, step
from recpfn.models.scorer import Scored
from recpfn.ranking.rules import Applied
from recpfn.retrieval.eligible import Eligible

FALLBACK, MODEL, PINNED = range(3)
SOURCES = ("fallback", "model", "pinned")
OPEN, LISTED, CLOSED, WAITING = range(4)  # marks on an item. One that waits is pinned further down
KINDS = np.int64, np.int64, np.int32, np.float64, np.uint8  # of Ranked's columns
_NO_CAP = np.empty(0, np.int32), 0


class Ranked(NamedTuple):
    """One entry for each row of the result, by query and rank."""

    queries: np.ndarray
    ranks: np.ndarray
    items: np.ndarray
    scores: np.ndarray
    sources: np.ndarray


def fill(
    scored: Scored,
    keys: np.ndarray,
    source: int,
    eligible: Eligible,
    rules: Applied,
    k: int,
    standing: np.ndarray,
    marks: np.ndarray,
) -> Ranked:
    """The scored items go by their `keys`. `marks` are zeros, (2, items + 1), and are left so."""
    own = eligible.barred if eligible.only is None else eligible.only
    ranked = Ranked(*(np.empty(len(eligible.barred) * k, kind) for kind in KINDS))
    size = _fill(
        (*scored, keys, np.empty(len(keys), np.int64), source),
        (eligible.allowed, eligible.best_sellers, eligible.barred.offsets, eligible.barred.items),
        (eligible.only is not None, own.offsets, own.items),
        (standing, marks, k, *(rules.cap or _NO_CAP), rules.pins[rules.pins[:, 0] <= k]),
        tuple(ranked),
    )
    return Ranked(*(column[:size] for column in ranked))


@kernel
def _fill(scored: tuple, eligible: tuple, own_lists: tuple, rules: tuple, ranked: tuple) -> int:
    """Returns the number of rows. No query takes a pass over the catalogue."""
    offsets, found, values, keys, heaps, scored_source = scored
    allowed, best_sellers, barred_offsets, barred_items = eligible
    has_own, own_offsets, own_items = own_lists
    standing, both, k, categories, most, pins = rules
    queries, ranks, items, scores, sources = ranked
    marks, counts, size, free = both[0], both[1], 0, LISTED * has_own
    for n in range(len(offsets) - 1):
        barred, heap = (
            span(barred_items, barred_offsets[n], barred_offsets[n + 1]),
            span(heaps, offsets[n], offsets[n + 1]),
        )
        listed = span(own_items, own_offsets[n], own_offsets[n + has_own])
        pool, left, place, pin, first, lowest = listed if has_own else best_sellers, len(heap), 0, 0, size, 0.0
        _mark(marks, listed, LISTED)
        _mark(marks, barred, CLOSED)
        for at in range(len(pins)):
            if allowed[pins[at, 1]] and marks[pins[at, 1]] == free:
                marks[pins[at, 1]] = WAITING
                counts[categories[pins[at, 1]] if most else -1] += 1
        for at in range(left - 1, -1, -1):
            _sink(heap, at, left, offsets[n] + at, found, keys, standing)
        while size - first < k and (left or place < len(pool) or pin < len(pins)):
            if pin < len(pins) and (pins[pin, 0] <= size - first + 1 or (not left and place == len(pool))):
                item, score, source, pin = pins[pin, 1], 0.0, PINNED, pin + 1
                for at in range(offsets[n], offsets[n + 1]):
                    score = values[at] if found[at] == item and scored_source == MODEL else score
            elif left:
                item, score, source, left = found[heap[0]], values[heap[0]], scored_source, left - 1
                _sink(heap, 0, left, heap[left], found, keys, standing)
            else:
                item, score, source, place = pool[place], 0.0, FALLBACK, place + 1
            category = categories[item] if most and source != PINNED else -1
            if (
                allowed[item]
                and marks[item] == (WAITING if source == PINNED else free)
                and (category < 0 or counts[category] < most)
            ):
                score = lowest - 1 if source == FALLBACK else score  # which only keeps the order
                marks[item], counts[category], lowest = CLOSED, counts[category] + 1, lesser(lowest, score)
                queries[size], ranks[size], items[size], scores[size], sources[size] = (
                    n,
                    size - first + 1,
                    item,
                    score,
                    source,
                )
                size += 1
        for marked in (listed, barred, span(items, first, size)):
            for item in marked:
                marks[item] = counts[categories[item] if most else -1] = counts[-1] = 0
        for at in range(len(pins)):
            marks[pins[at, 1]] = counts[categories[pins[at, 1]] if most else -1] = 0
    return size


@step
def _mark(marks: np.ndarray, items: np.ndarray, mark: int) -> None:
    for item in items:
        marks[item] = mark


@step
def _sink(
    heap: np.ndarray, at: int, size: int, entry: int, items: np.ndarray, keys: np.ndarray, standing: np.ndarray
) -> None:
    """Put the entry at its place from `at` down, in a heap whose best comes first."""
    while at < size:
        best, best_at = entry, size
        for child in range(2 * at + 1, lesser(2 * at + 3, size)):
            other = heap[child]
            if keys[other] > keys[best] or (
                keys[other] == keys[best] and standing[items[other]] < standing[items[best]]
            ):
                best, best_at = other, child
        heap[at], at = best, best_at
