"""From scores to lists, the same for every model: filters, the tie rule, caps, and best-sellers to fill up."""

import heapq
from typing import NamedTuple

import numpy as np

from recpfn.context.candidates import Eligible
from recpfn.kernels import kernel
from recpfn.progress import progress
from recpfn.ranking.scorer import Queries, Scored, Scorer
from recpfn.sequences import Sequences

BATCH = 2048
CAPPED_DEPTH = 1000  # how much deeper a scorer looks when a cap may pass over its best items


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

    def rank(self, request: Request) -> Ranked:
        count, allowed = len(request.histories), self.everything if request.allowed is None else request.allowed
        pool = self.best_sellers if request.allowed is None else self.best_sellers[allowed[self.best_sellers]]
        if (
            request.only is None and 0 < count <= BATCH and request.histories.lengths.all()
        ):  # it is one batch as it stands
            return self._rank_batch(
                request, request.histories, request.asked_at, Eligible(allowed, pool, request.barred)
            )
        has_only = np.zeros(count, bool) if request.has_only is None else request.has_only
        only = None if request.only is None else self._in_tie_order(request.only.keep(allowed[request.only.items]))
        kinds = 2 * has_only + (request.histories.lengths > 0)  # a batch holds one kind of query
        groups = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
        batches = [rows[start : start + BATCH] for rows in groups for start in range(0, len(rows), BATCH)]
        parts = [Ranked(*(np.empty(0, kind) for kind in (np.int64, np.int64, np.int32, np.float64, bool)))]
        for rows in progress(batches, "Recommending", at_least=4):
            eligible = Eligible(allowed, pool, request.barred, only if has_only[rows[0]] else None).take(rows)
            asked_at = None if request.asked_at is None else request.asked_at[rows]
            part = self._rank_batch(request, request.histories.take(rows), asked_at, eligible)
            parts.append(part._replace(queries=rows[part.queries]))
        ranked = Ranked(*map(np.concatenate, zip(*parts, strict=True)))
        order = np.argsort(ranked.queries, kind="stable")
        return Ranked(*(column[order] for column in ranked))

    def _rank_batch(
        self, request: Request, histories: Sequences, asked_at: np.ndarray | None, eligible: Eligible
    ) -> Ranked:
        k, own = min(request.k, len(self.standing)), eligible.barred if eligible.only is None else eligible.only
        if len(histories.items):
            depth = k + CAPPED_DEPTH * (request.cap is not None)
            scored = self.scorer.score(Queries(histories, eligible, depth, request.exclude_seen, asked_at))
        else:
            scored = Scored.of(histories.lengths, np.empty(0), np.empty(0))
        columns = _fill(
            tuple(scored),
            (eligible.allowed, eligible.best_sellers, eligible.barred.offsets, eligible.barred.items),
            (eligible.only is not None, own.offsets, own.items),
            self.standing,
            request.cap or (np.empty(0, np.int32), 0),
            k,
        )
        return Ranked(*columns)

    def _in_tie_order(self, lists: Sequences) -> Sequences:
        n_items = len(self.standing)
        cells = np.unique(lists.owners.astype(np.int64) * n_items + self.standing[lists.items])
        return Sequences(
            np.searchsorted(cells // n_items, np.arange(len(lists) + 1)), self.best_sellers[cells % n_items]
        )


@kernel
def _fill(scored: tuple, eligible: tuple, own_lists: tuple, standing: np.ndarray, cap: tuple, k: int) -> tuple:
    """Ranked's columns. Nothing here is as large as the catalogue."""
    offsets, found, values = scored
    allowed, best_sellers, barred_offsets, barred_items = eligible
    has_own, own_offsets, own_items = own_lists
    categories, most = cap
    room = (len(offsets) - 1) * k
    queries, ranks, items = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room, np.int32)
    scores, from_model, size = np.empty(room), np.empty(room, np.bool_), 0
    for n in range(len(offsets) - 1):
        closed, counts, rank = set(barred_items[barred_offsets[n] : barred_offsets[n + 1]]), {np.int32(-1): 0}, 0
        pool = own_items[own_offsets[n] : own_offsets[n + 1]] if has_own else best_sellers
        listed = set(pool if has_own else pool[:0])
        heap = [(-values[at], standing[found[at]], found[at]) for at in range(offsets[n], offsets[n + 1])]
        heapq.heapify(heap)
        place = 0
        while rank < k and (len(heap) or place < len(pool)):
            from_model[size] = len(heap) > 0
            if len(heap):
                loss, _, item = heapq.heappop(heap)
                scores[size] = -loss
            else:  # the score of a fallback row only keeps the order
                item, scores[size] = pool[place], min(scores[size - 1], 0) - 1 if rank else -1
                place += 1
            if not allowed[item] or item in closed or (has_own and item not in listed):
                continue
            closed.add(item)
            if most and categories[item] >= 0:
                counts[categories[item]] = counts.get(categories[item], 0) + 1
                if counts[categories[item]] > most:
                    continue
            rank += 1
            queries[size], ranks[size], items[size] = n, rank, item
            size += 1
    return queries[:size], ranks[:size], items[:size], scores[:size], from_model[:size]
