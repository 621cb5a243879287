"""From scores to lists, the same for every model: filters, the tie rule, caps, and best-sellers to fill up."""

from typing import NamedTuple

import numpy as np
from numba import njit

from recpfn.context.candidates import Eligible
from recpfn.progress import progress
from recpfn.ranking.scorer import Queries, Scored, Scorer
from recpfn.sequences import Sequences

BATCH = 1024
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
        self.standing = np.argsort(self.best_sellers).astype(np.int32)
        self.everything = np.ones(len(popularity), bool)

    def rank(self, request: Request) -> Ranked:
        count, allowed = len(request.histories), self.everything if request.allowed is None else request.allowed
        pool = self.best_sellers if request.allowed is None else self.best_sellers[allowed[self.best_sellers]]
        has_only = np.zeros(count, bool) if request.has_only is None else request.has_only
        only = None if request.only is None else self._in_tie_order(request.only.keep(allowed[request.only.items]))
        kinds = 2 * has_only + (request.histories.lengths > 0)  # a batch holds one kind of query
        groups = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
        batches = [rows[start : start + BATCH] for rows in groups for start in range(0, len(rows), BATCH)]
        parts = [Ranked(*(np.empty(0, kind) for kind in (np.int64, np.int64, np.int32, np.float64, bool)))]
        for rows in progress(batches, "Recommending", at_least=4):
            eligible = Eligible(allowed, pool, request.barred, only if has_only[rows[0]] else None).take(rows)
            parts.append(self._rank_batch(request, rows, eligible))
        ranked = Ranked(*map(np.concatenate, zip(*parts, strict=True)))
        order = np.argsort(ranked.queries, kind="stable")
        return Ranked(*(column[order] for column in ranked))

    def _rank_batch(self, request: Request, rows: np.ndarray, eligible: Eligible) -> Ranked:
        histories, k = request.histories.take(rows), min(request.k, len(self.standing))
        scored = Scored.of(np.zeros(len(rows), np.int64), np.empty(0), np.empty(0))
        if len(histories.items):
            asked_at = None if request.asked_at is None else request.asked_at[rows]
            depth = k + CAPPED_DEPTH * (request.cap is not None)
            scored = self.scorer.score(Queries(histories, eligible, depth, request.exclude_seen, asked_at))
        items, scores = np.full((len(rows), k), -1, np.int32), np.zeros((len(rows), k))
        from_model, own = np.zeros(len(rows), np.int64), eligible.barred if eligible.only is None else eligible.only
        _fill(
            scored,
            (eligible.allowed, eligible.best_sellers, eligible.barred.offsets, eligible.barred.items),
            (eligible.only is not None, own.offsets, own.items),
            self.standing,
            request.cap or (np.empty(0, np.int32), 0),
            (items, scores, from_model),
        )
        query, place = np.nonzero(items >= 0)
        return Ranked(rows[query], place + 1, items[query, place], scores[query, place], place < from_model[query])

    def _in_tie_order(self, lists: Sequences) -> Sequences:
        n_items = len(self.standing)
        cells = np.unique(lists.owners.astype(np.int64) * n_items + self.standing[lists.items])
        return Sequences(
            np.searchsorted(cells // n_items, np.arange(len(lists) + 1)), self.best_sellers[cells % n_items]
        )


@njit(cache=True, nogil=True)
def _fill(scored: Scored, eligible: tuple, own_lists: tuple, standing: np.ndarray, cap: tuple, out: tuple) -> None:
    allowed, best_sellers, barred_offsets, barred_items = eligible
    has_own, own_offsets, own_items = own_lists
    categories, most = cap
    items, scores, from_model = out
    k = items.shape[1]
    # These hold the number of the last query, plus one, for which the item was closed, listed, or counted.
    closed, listed = np.zeros(len(allowed), np.int32), np.zeros(len(allowed), np.int32)
    counted, counts = np.zeros(len(categories), np.int32), np.zeros(len(categories), np.int32)

    def admit(item: int, mark: int) -> bool:
        if closed[item] == mark:
            return False
        closed[item] = mark
        if most == 0 or categories[item] < 0:
            return True
        category = categories[item]
        counts[category] = counts[category] + 1 if counted[category] == mark else 1
        counted[category] = mark
        return counts[category] <= most

    for n in range(len(items)):
        mark, size = n + 1, 0
        closed[barred_items[barred_offsets[n] : barred_offsets[n + 1]]] = mark
        pool = own_items[own_offsets[n] : own_offsets[n + 1]] if has_own else best_sellers
        low, high = scored.offsets[n], scored.offsets[n + 1]
        found, values = scored.items[low:high], scored.scores[low:high]
        usable = allowed[found] & (closed[found] != mark)
        if has_own:
            listed[pool] = mark
            usable &= listed[found] == mark
        if most == 0 and usable.sum() > k:
            usable &= values >= np.partition(values[usable], usable.sum() - k)[-k]
        places = np.flatnonzero(usable)
        places = places[np.argsort(standing[found[places]])]
        for place in places[np.argsort(-values[places], kind="mergesort")]:
            if size < k and admit(found[place], mark):
                items[n, size], scores[n, size] = found[place], values[place]
                size += 1
        from_model[n] = size
        for item in pool:
            if size == k:
                break
            if admit(item, mark):  # the score of a fallback row only keeps the order
                items[n, size], scores[n, size] = item, min(scores[n, size - 1], 0) - 1 if size else -1
                size += 1
