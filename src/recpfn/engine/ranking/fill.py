"""The kernel that fills each list, page by page, and returns its last page.

Reserved items take their ranks, promotions get their shares, scored items follow from the best down, and best-sellers
fill what is left. No query takes a pass over the catalogue.
"""

from typing import NamedTuple

import numpy as np

from recpfn._native.kernels import f32, helper, inline, kernel, lesser, span
from recpfn._native.simd import aligned_zeros
from recpfn._native.structs import Struct, empty_slice
from recpfn.engine.ranking.ranked import FALLBACK, PINNED, PROMOTED, Ranked
from recpfn.io import limits
from recpfn.signals.core.queries import Eligible

# The states of an item. A LISTED one is on the query's own list, and a WAITING one is reserved for a later rank.
OPEN, LISTED, CLOSED, WAITING = range(4)
NO_ITEM = -1
LEAST_LAG = 0.5 - 1e-9  # places behind its share, from which a promotion gets the next one
RUN_OUT = 2**30  # the count of a promotion that has no items left, so that it never lags again
NO_CATEGORIES = np.empty(0, np.int32)


class Candidates(NamedTuple):
    """Each query's scored items. They go by their keys, and of two equal ones the more popular is first."""

    offsets: np.ndarray
    items: np.ndarray
    scores: np.ndarray
    keys: np.ndarray
    source: int
    standing: np.ndarray  # each item's place among the best-sellers


class Reserved(NamedTuple):
    """Items that are to stand at given ranks, in order of rank."""

    ranks: np.ndarray
    items: np.ndarray
    sources: np.ndarray
    propensities: np.ndarray


class Promotions(NamedTuple):
    shares: np.ndarray
    masks: np.ndarray  # (promotions, items)
    offsets: np.ndarray
    best_sellers: np.ndarray  # of each promotion's items


class Pages(NamedTuple):
    """Which pages are filled, and under which rules. Only the last one is returned."""

    bounds: np.ndarray  # the number of places before each page, and then up to the end of the last
    fills_up: bool  # whether best-sellers follow the scored items
    categories: np.ndarray = NO_CATEGORIES
    most_of_a_category: int = 0  # or no cap


class Filling(NamedTuple):
    """All that the kernels read while they fill a batch's lists. Lists are cut by the offsets that precede them."""

    candidates: Candidates
    heaps: np.ndarray  # space for each query's heap of candidates
    allowed: np.ndarray
    best_sellers: np.ndarray
    barred_offsets: np.ndarray
    barred: np.ndarray
    has_lists: bool
    list_offsets: np.ndarray
    lists: np.ndarray
    pages: Pages
    promotions: Promotions

    @classmethod
    def of(cls, candidates: Candidates, eligible: Eligible, pages: Pages, promotions: Promotions) -> "Filling":
        lists = eligible.barred if eligible.only is None else eligible.only
        return cls(
            candidates=candidates,
            heaps=np.empty(len(candidates.items), np.int64),
            allowed=eligible.allowed,
            best_sellers=eligible.best_sellers,
            barred_offsets=eligible.barred.offsets,
            barred=eligible.barred.items,
            has_lists=eligible.only is not None,
            list_offsets=lists.offsets,
            lists=lists.items,
            pages=pages,
            promotions=promotions,
        )

    def empty_rows(self) -> Ranked:
        """Return space for each query's last page, and for one query's earlier pages."""
        offset, end = self.pages.bounds[-2:].tolist()
        return Ranked.empty((len(self.barred_offsets) - 1) * (end - offset) + offset)


class Marks(Struct):
    """One thread's working memory. It is left clean."""

    products: np.ndarray  # each item's. A list has one variant of a product at most
    is_shown: np.ndarray  # for each product
    states: np.ndarray  # of each item
    counts: np.ndarray  # of each category's items in the list
    n_promoted: np.ndarray  # for each promotion, its items in the list
    free: int  # the state of an item that may be listed

    # Of the query whose list is being filled:
    own_list: np.ndarray  # the items that alone it may have, if it has such a list
    barred: np.ndarray
    heap: np.ndarray  # the entries of its candidates
    n_in_heap: int  # those that have not been tried yet
    n_fillers_tried: int


def new_marks(products: np.ndarray) -> Marks:
    n_items = len(products)
    return Marks(
        products=products,
        is_shown=np.zeros(n_items, bool),
        states=aligned_zeros((n_items,), np.uint8),
        counts=aligned_zeros((n_items + 1,), np.int32),
        n_promoted=np.zeros(limits.PROMOTIONS, np.int32),
        free=OPEN,
        own_list=empty_slice(np.int32),
        barred=empty_slice(np.int32),
        heap=empty_slice(np.int64),
        n_in_heap=0,
        n_fillers_tried=0,
    )


NONE_RESERVED = Reserved(np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.uint8), np.empty(0, np.float32))
NO_PROMOTIONS = Promotions(np.empty(0), np.empty((0, 0), bool), np.zeros(1, np.int64), np.empty(0, np.int32))


def fill(filling: Filling, pins: Reserved, marks: Marks) -> Ranked:
    """Return the last page of each query's list."""
    ranked = filling.empty_rows()
    size = _fill(filling, pins, marks, ranked)
    return ranked if size == len(ranked.items) else ranked.take(slice(size))


@kernel
def _fill(filling: Filling, pins: Reserved, marks: Marks, ranked: Ranked) -> int:
    """Fill `ranked`, and return the number of its rows."""
    bounds = filling.pages.bounds
    size = 0
    for query in range(len(filling.barred_offsets) - 1):
        open_list(query, filling, marks)
        n_listed = n_earlier = first_pin = 0
        for page in range(len(bounds) - 1):
            end_pin = end_of_pins(pins, first_pin, bounds[page + 1])
            n_earlier = n_listed
            n_listed = fill_page(query, page, filling, pins, first_pin, end_pin, marks, ranked, size, n_earlier)
            first_pin = end_pin
        size = close_list(query, filling, marks, ranked, size, n_earlier, n_listed)
    return size


@inline
def end_of_pins(pins: Reserved, pin: int, last_rank: int) -> int:
    """Return the first pin from `pin` on that stands after a rank."""
    while pin < len(pins.ranks) and pins.ranks[pin] <= last_rank:
        pin += 1
    return pin


@inline
def open_list(query: int, filling: Filling, marks: Marks) -> None:
    """Mark which items a query may have, and put its candidates into a heap."""
    marks.free = LISTED if filling.has_lists else OPEN
    list_end = filling.list_offsets[query + 1 if filling.has_lists else query]
    marks.own_list = span(filling.lists, filling.list_offsets[query], list_end)
    marks.barred = span(filling.barred, filling.barred_offsets[query], filling.barred_offsets[query + 1])
    set_states(marks, marks.own_list, LISTED)
    set_states(marks, marks.barred, CLOSED)
    heap = marks.heap = span(filling.heaps, filling.candidates.offsets[query], filling.candidates.offsets[query + 1])
    for at in range(len(heap) - 1, -1, -1):
        _sink(heap, at, len(heap), filling.candidates.offsets[query] + at, filling.candidates)
    marks.n_in_heap = len(heap)
    marks.n_fillers_tried = 0


@helper
def fill_page(
    query: int,
    page: int,
    filling: Filling,
    reserved: Reserved,
    entry: int,
    end_entry: int,
    marks: Marks,
    ranked: Ranked,
    first_row: int,
    n_earlier: int,
) -> int:
    """Add a page to a list, whose `n_earlier` items stand in `ranked` from `first_row` on. Return its new length.

    The page's reserved items are those from `entry` up to `end_entry`.
    """
    candidates = filling.candidates
    for n in range(entry, end_entry):
        item = reserved.items[n]
        if _is_free(item, filling, marks) and (reserved.sources[n] == PINNED or _fits(item, filling.pages, marks)):
            _count(item, filling, marks, WAITING)

    heap = marks.heap
    fillers = marks.own_list if filling.has_lists else filling.best_sellers
    n_fillers = len(fillers) if filling.pages.fills_up else 0
    lowest_score = -float(n_earlier)  # so that fallback rows stand under those of the earlier pages
    rank = n_earlier + 1
    last_rank = n_earlier + filling.pages.bounds[page + 1] - filling.pages.bounds[page]
    while rank <= last_rank:
        has_run_out = not marks.n_in_heap and marks.n_fillers_tried == n_fillers
        propensity = f32(1)
        if entry < end_entry and (reserved.ranks[entry] <= rank or has_run_out):
            item = reserved.items[entry]
            source = reserved.sources[entry]
            propensity = reserved.propensities[entry]
            entry += 1
            if marks.states[item] != WAITING:
                continue
            marks.states[item] = CLOSED
            score = _score_of(item, candidates, query)
        elif has_run_out:
            break
        else:
            item = _next_promoted(rank, query, filling, marks)
            if item != NO_ITEM:
                source = PROMOTED
                score = _score_of(item, candidates, query)
            elif marks.n_in_heap:
                item = candidates.items[heap[0]]
                source = candidates.source
                score = candidates.scores[heap[0]]
                marks.n_in_heap -= 1
                _sink(heap, 0, marks.n_in_heap, heap[marks.n_in_heap], candidates)
            else:
                item = fillers[marks.n_fillers_tried]
                source = FALLBACK
                score = 0.0
                marks.n_fillers_tried += 1
            if not _is_free(item, filling, marks) or not _fits(item, filling.pages, marks):
                continue
            _count(item, filling, marks, CLOSED)
        if source == FALLBACK:
            score = lowest_score - 1  # which only keeps the order
        lowest_score = lesser(lowest_score, score)
        row = first_row + rank - 1
        ranked.ranks[row] = rank
        ranked.items[row] = item
        ranked.scores[row] = score
        ranked.sources[row] = source
        ranked.propensities[row] = propensity
        rank += 1
    return rank - 1


@inline
def close_list(
    query: int, filling: Filling, marks: Marks, ranked: Ranked, first_row: int, n_earlier: int, n_listed: int
) -> int:
    """Clean the marks, and move the list's last page to `first_row`. Return the row after it."""
    set_states(marks, marks.own_list, OPEN)
    set_states(marks, marks.barred, OPEN)
    for item in span(ranked.items, first_row, first_row + n_listed):
        marks.states[item] = OPEN
        marks.is_shown[marks.products[item]] = False
        marks.counts[_category_of(item, filling.pages)] = 0
    for promotion in range(len(filling.promotions.shares)):
        marks.n_promoted[promotion] = 0
    end_row = first_row + n_listed - n_earlier
    for row in range(first_row, end_row):
        ranked.queries[row] = query
        ranked.ranks[row] = ranked.ranks[row + n_earlier]
        ranked.items[row] = ranked.items[row + n_earlier]
        ranked.scores[row] = ranked.scores[row + n_earlier]
        ranked.sources[row] = ranked.sources[row + n_earlier]
        ranked.propensities[row] = ranked.propensities[row + n_earlier]
    return end_row


@helper
def set_states(marks: Marks, items: np.ndarray, state: int) -> None:
    for item in items:
        marks.states[item] = state


@inline
def _is_free(item: int, filling: Filling, marks: Marks) -> bool:
    return filling.allowed[item] and marks.states[item] == marks.free and not marks.is_shown[marks.products[item]]


@inline
def _category_of(item: int, pages: Pages) -> int:
    return pages.categories[item] if pages.most_of_a_category else -1


@inline
def _fits(item: int, pages: Pages, marks: Marks) -> bool:
    """Tell whether the cap leaves space for the item."""
    category = _category_of(item, pages)
    return category < 0 or marks.counts[category] < pages.most_of_a_category


@helper
def _count(item: int, filling: Filling, marks: Marks, state: int) -> None:
    """Count an item as part of the list, for the cap and for the promotions."""
    marks.states[item] = state
    marks.is_shown[marks.products[item]] = True
    marks.counts[_category_of(item, filling.pages)] += 1
    for promotion in range(len(filling.promotions.shares)):
        if filling.promotions.masks[promotion, item]:
            marks.n_promoted[promotion] += 1


@helper
def _score_of(item: int, candidates: Candidates, query: int) -> float:
    """Return the model's score for an item, or 0 if it gave none."""
    score = 0.0
    for n in range(candidates.offsets[query], candidates.offsets[query + 1]):
        if candidates.items[n] == item and candidates.source != FALLBACK:
            score = candidates.scores[n]
    return score


@helper
def _next_promoted(rank: int, query: int, filling: Filling, marks: Marks) -> int:
    """Return the best item of the promotion that lags most behind its share at this rank, or NO_ITEM if none lags."""
    candidates = filling.candidates
    promotions = filling.promotions
    pages = filling.pages
    while True:
        lagging = -1
        most_lag = LEAST_LAG
        for promotion, share in enumerate(promotions.shares):
            if share * rank - marks.n_promoted[promotion] > most_lag:
                lagging = promotion
                most_lag = share * rank - marks.n_promoted[promotion]
        if lagging < 0:
            return NO_ITEM
        best = -1
        for n in range(candidates.offsets[query], candidates.offsets[query + 1]):
            item = candidates.items[n]
            is_eligible = (
                promotions.masks[lagging, item] and _is_free(item, filling, marks) and _fits(item, pages, marks)
            )
            if is_eligible and (best < 0 or _is_before(n, best, candidates)):
                best = n
        if best >= 0:
            return candidates.items[best]
        for item in span(promotions.best_sellers, promotions.offsets[lagging], promotions.offsets[lagging + 1]):
            if pages.fills_up and _is_free(item, filling, marks) and _fits(item, pages, marks):
                return item
        marks.n_promoted[lagging] = RUN_OUT


@inline
def _is_before(one: int, other: int, candidates: Candidates) -> bool:
    keys = candidates.keys
    if keys[one] == keys[other]:
        return candidates.standing[candidates.items[one]] < candidates.standing[candidates.items[other]]
    return keys[one] > keys[other]


@helper
def _sink(heap: np.ndarray, at: int, size: int, entry: int, candidates: Candidates) -> None:
    """Put an entry at its place from `at` down, in a heap whose best entry comes first."""
    while at < size:
        best = entry
        best_at = size
        for child in range(2 * at + 1, lesser(2 * at + 3, size)):
            if _is_before(heap[child], best, candidates):
                best = heap[child]
                best_at = child
        heap[at] = best
        at = best_at
