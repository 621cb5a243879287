"""From scores to lists, the same for every model: filters, the tie rule, caps, and best-sellers to fill up."""

from typing import NamedTuple

import numpy as np

from recpfn._native.kernels import kernel, lesser, span, step
from recpfn._native.simd import aligned_zeros
from recpfn.data.inputs import Horizon
from recpfn.data.sequences import Sequences
from recpfn.io.progress import progress
from recpfn.models.scorer import Indexed, Queries, Scored, Scorer
from recpfn.retrieval.eligible import Eligible

BATCH = 2048
CAPPED_DEPTH = 1000  # how much deeper a scorer looks when a cap may pass over its best items
KINDS = np.int64, np.int64, np.int32, np.float64, bool  # of Ranked's columns
CLOSED, LISTED = 1, 2  # marks on an item


class Request(NamedTuple):
    histories: Sequences
    k: int
    exclude_seen: bool
    barred: Sequences  # for each query: denied items, and seen ones if they are excluded
    allowed: np.ndarray | None = None  # (items,) bool, for all queries
    only: Sequences | None = None  # for each query, a list of its own, if `has_only` says so
    has_only: np.ndarray | None = None
    cap: tuple[np.ndarray, int] | None = None  # each item's category (or -1), and the most of one in a list
    asked_at: np.ndarray | None = None
    masked: Sequences | None = None  # if any items are denied, the rest of `barred`
    listed: bool = False  # whether `allowed` comes from a list
    horizon: Horizon | None = None
    target: tuple[int, ...] = ()
    segments: np.ndarray | None = None


class Ranked(NamedTuple):
    """One entry for each row of the result, by query and rank."""

    queries: np.ndarray
    ranks: np.ndarray
    items: np.ndarray
    scores: np.ndarray
    from_model: np.ndarray


class Ranker:
    """Equal scores go to the more popular item, then to the lower number, which is a fixed shuffle of the ids."""

    def __init__(self, scorer: Scorer, popularity: np.ndarray) -> None:
        self.scorer = scorer
        self.best_sellers = np.argsort(-popularity, kind="stable").astype(np.int32)
        self.standing = np.empty_like(self.best_sellers)
        self.standing[self.best_sellers] = np.arange(len(popularity), dtype=np.int32)
        self.everything = np.ones(len(popularity), bool)
        self._idle: list[np.ndarray] = []

    def rank(self, request: Request) -> Ranked:
        count, allowed = len(request.histories), self.everything if request.allowed is None else request.allowed
        pool = self.best_sellers if request.allowed is None else self.best_sellers[allowed[self.best_sellers]]
        whole = Eligible(allowed, pool, request.barred, None, request.masked, request.listed)
        if request.only is None and 0 < count <= BATCH and request.histories.lengths.all():  # it is one batch already
            return self._rank_batch(request, whole)
        has_only = np.zeros(count, bool) if request.has_only is None else request.has_only
        only = None if request.only is None else self._in_tie_order(request.only.keep(allowed[request.only.items]))
        kinds = 2 * has_only + (request.histories.lengths > 0)  # a batch holds one kind of query
        groups = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
        batches = [rows[start : start + BATCH] for rows in groups for start in range(0, len(rows), BATCH)]
        parts = [Ranked(*(np.empty(0, kind) for kind in KINDS))]
        for rows in progress(batches, "Recommending", at_least=4):
            asked_at, segments = (None if x is None else x[rows] for x in (request.asked_at, request.segments))
            asked = request._replace(histories=request.histories.take(rows), asked_at=asked_at, segments=segments)
            part = self._rank_batch(asked, whole._replace(only=only if has_only[rows[0]] else None).take(rows))
            parts.append(part._replace(queries=rows[part.queries]))
        ranked = Ranked(*map(np.concatenate, zip(*parts, strict=True)))
        order = np.argsort(ranked.queries, kind="stable")
        return Ranked(*(column[order] for column in ranked))

    def _rank_batch(self, request: Request, eligible: Eligible) -> Ranked:
        k, own = min(request.k, len(self.standing)), eligible.barred if eligible.only is None else eligible.only
        histories, depth, scored = request.histories, k + CAPPED_DEPTH * (request.cap is not None), None
        queries = Queries(
            histories,
            eligible,
            depth,
            request.exclude_seen,
            request.asked_at,
            request.horizon,
            request.target,
            request.segments,
        )
        if len(histories.items):
            scored = self.scorer.score(queries)
        elif self.scorer.reads_everything and isinstance(self.scorer, Indexed):
            scored = self.scorer.welcome(queries)
        scored = scored or Scored.of(histories.lengths, np.empty(0), np.empty(0))
        ranked = Ranked(*(np.empty(len(histories) * k, kind) for kind in KINDS))
        try:
            marks = self._idle.pop()
        except IndexError:
            marks = aligned_zeros((2, len(self.standing) + 1), np.int32)
        size = _fill(
            (*scored, np.empty(len(scored.items), np.int64), len(histories.items) > 0),
            (eligible.allowed, eligible.best_sellers, eligible.barred.offsets, eligible.barred.items),
            (eligible.only is not None, own.offsets, own.items),
            (self.standing, marks, np.empty(k, np.int32), *(request.cap or (np.empty(0, np.int32), 0))),
            tuple(ranked),
        )
        self._idle.append(marks)
        return Ranked(*(column[:size] for column in ranked))

    def _in_tie_order(self, lists: Sequences) -> Sequences:
        n_items = len(self.standing)
        cells = np.unique(lists.owners.astype(np.int64) * n_items + self.standing[lists.items])
        return Sequences(
            np.searchsorted(cells // n_items, np.arange(len(lists) + 1)), self.best_sellers[cells % n_items]
        )


@kernel
def _fill(scored: tuple, eligible: tuple, own_lists: tuple, rules: tuple, ranked: tuple) -> int:
    """Returns the number of rows. No query takes a pass over the catalogue, and each leaves the marks clean."""
    offsets, found, values, heaps, is_model = scored
    allowed, best_sellers, barred_offsets, barred_items = eligible
    has_own, own_offsets, own_items = own_lists
    standing, both, taken, categories, most = rules
    queries, ranks, items, scores, from_model = ranked
    marks, counts, size = both[0], both[1], 0
    for n in range(len(offsets) - 1):
        barred, heap = (
            span(barred_items, barred_offsets[n], barred_offsets[n + 1]),
            span(heaps, offsets[n], offsets[n + 1]),
        )
        listed = span(own_items, own_offsets[n], own_offsets[n + 1] if has_own else own_offsets[n])
        pool, left, place, rank = listed if has_own else best_sellers, len(heap), 0, 0
        for item in listed:
            marks[item] = LISTED
        for item in barred:
            marks[item] = CLOSED
        for at in range(left - 1, -1, -1):
            _sink(heap, at, left, offsets[n] + at, found, values, standing)
        while rank < len(taken) and (left or place < len(pool)):
            from_model[size] = is_model and left > 0
            if left:
                item, scores[size], left = found[heap[0]], values[heap[0]], left - 1
                _sink(heap, 0, left, heap[left], found, values, standing)
            else:
                item, place = pool[place], place + 1
            if not from_model[size]:  # the score of a fallback row only keeps the order
                scores[size] = (scores[size - 1] if rank and scores[size - 1] < 0 else 0) - 1
            if not allowed[item] or marks[item] != LISTED * has_own:
                continue
            if most and categories[item] >= 0:
                if counts[categories[item]] == most:
                    continue
                counts[categories[item]] += 1
            marks[item], taken[rank] = CLOSED, item
            queries[size], ranks[size], items[size] = n, rank + 1, item
            rank, size = rank + 1, size + 1
        for marked in (listed, barred, span(taken, 0, rank)):
            for item in marked:
                marks[item] = counts[categories[item] if most else 0] = 0
    return size


@step
def _sink(
    heap: np.ndarray, at: int, size: int, entry: int, items: np.ndarray, scores: np.ndarray, standing: np.ndarray
) -> None:
    """Put the entry at its place from `at` down, in a heap whose best comes first."""
    while at < size:
        best, best_at = entry, size
        for child in range(2 * at + 1, lesser(2 * at + 3, size)):
            other = heap[child]
            if scores[other] > scores[best] or (
                scores[other] == scores[best] and standing[items[other]] < standing[items[best]]
            ):
                best, best_at = other, child
        heap[at], at = best, best_at
