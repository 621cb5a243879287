"""From scores to lists, the same for every model. Filters come first, then boosts, diversity, and caps with pins."""

from typing import NamedTuple

import numpy as np

from recpfn._native.simd import aligned_zeros
from recpfn._native.threads import Recent, blocks_of
from recpfn.data.inputs import Horizon, Relation
from recpfn.data.sequences import Sequences
from recpfn.io.progress import progress
from recpfn.models.scorer import Indexed, Queries, Scored, Scorer
from recpfn.ranking.diversity import Vectors, depth_for, diversified
from recpfn.ranking.fill import FALLBACK, KINDS, MODEL, Ranked, fill
from recpfn.ranking.rules import Applied
from recpfn.retrieval.eligible import Eligible

BATCH = 2048
MOST_DENIED = 1 << 24  # items of a batch that share a value with its histories
DEEPER = 1000  # how much further a scorer looks when a rule may pass over its best items


class Request(NamedTuple):
    histories: Sequences
    k: int
    exclude_seen: bool
    masked: Sequences  # for each query: seen items if they are excluded, and disliked ones
    rules: Applied = Applied()
    asked_at: np.ndarray | None = None
    horizon: Horizon | None = None
    target: tuple[int, ...] = ()
    segments: np.ndarray | None = None
    relation: Relation = "next"


class Order(NamedTuple):
    best_sellers: np.ndarray
    standing: np.ndarray  # each item's place among them

    @classmethod
    def by(cls, popularity: np.ndarray) -> "Order":
        best_sellers = np.argsort(-popularity, kind="stable").astype(np.int32)
        standing = np.empty_like(best_sellers)
        standing[best_sellers] = np.arange(len(popularity), dtype=np.int32)
        return cls(best_sellers, standing)

    def sorted(self, lists: Sequences) -> Sequences:
        places = Sequences(lists.offsets, self.standing[lists.items]).distinct()
        return Sequences(places.offsets, self.best_sellers[places.items])


def no_vectors(_: np.ndarray) -> None:
    return None


class Ranker:
    """Equal scores go to the more popular item, then to the lower number, which is a fixed shuffle of the ids.

    With `for_anyone`, the scorer is also asked about empty histories.
    """

    def __init__(
        self, scorer: Scorer, popularity: np.ndarray, vectors_of: Vectors = no_vectors, for_anyone: bool = False
    ) -> None:
        self.scorer, self.popularity, self.vectors_of, self.for_anyone = scorer, popularity, vectors_of, for_anyone
        self.order, self.everything = Order.by(popularity), np.ones(len(popularity), bool)
        self._pools, self._idle = Recent(), list[np.ndarray]()

    def rank(self, request: Request) -> Ranked:
        rules, count = request.rules, len(request.histories)
        order, allowed, pool, _ = self._pool(rules.allowed, rules.factors)
        barred = request.masked if rules.denied is None else request.masked.joined(rules.denied)
        masked = None if rules.denied is None and rules.families is None else request.masked
        whole = Eligible(allowed, pool, barred, None, masked, rules.listed)
        if rules.only is None and rules.families is None and 0 < count <= BATCH and request.histories.lengths.all():
            return self._rank_batch(request, whole, order)  # it is one batch as it stands
        has_only = np.zeros(count, bool) if rules.has_only is None else rules.has_only
        only = None if rules.only is None else order.sorted(rules.only.keep(allowed[rules.only.items]))
        kinds, size = 2 * has_only + (request.histories.lengths > 0), BATCH  # a batch holds one kind of query
        if rules.families is not None:
            values, members = rules.families
            size = int(
                np.clip(
                    MOST_DENIED / np.bincount(values.owners, members.lengths[values.items]).max(initial=1), 1, BATCH
                )
            )
        groups = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
        batches = [rows[block] for rows in groups for block in blocks_of(len(rows), size)]
        parts = [Ranked(*(np.empty(0, kind) for kind in KINDS))]
        for rows in progress(batches, "Recommending", at_least=4):
            asked_at, segments = (None if x is None else x[rows] for x in (request.asked_at, request.segments))
            asked = request._replace(histories=request.histories.take(rows), asked_at=asked_at, segments=segments)
            eligible = whole._replace(only=only if has_only[rows[0]] else None).take(rows)
            if rules.families is not None:
                alike = members.take((own := values.take(rows)).items)
                eligible = eligible._replace(
                    barred=eligible.barred.joined(Sequences(alike.offsets[own.offsets], alike.items))
                )
            part = self._rank_batch(asked, eligible, order)
            parts.append(part._replace(queries=rows[part.queries]))
        ranked = Ranked(*map(np.concatenate, zip(*parts, strict=True)))
        by_query = np.argsort(ranked.queries, kind="stable")
        return Ranked(*(column[by_query] for column in ranked))

    def _pool(self, allowed: np.ndarray | None, factors: np.ndarray | None) -> tuple:
        """The order under the boosts; the allowed items as a mask and in that order; and both for the boosted."""
        if allowed is None and factors is None:
            return self.order, self.everything, self.order.best_sellers, None

        def make() -> tuple:
            order, mask, lifted = self.order, self.everything if allowed is None else allowed, None
            if factors is not None:
                order = self._pools.made(id(factors), lambda: (Order.by((self.popularity + 1e-6) * factors), factors))[
                    0
                ]
                lifted = (up := mask & (factors > 1)), order.best_sellers[up[order.best_sellers]]
            return (order, mask, order.best_sellers[mask[order.best_sellers]], lifted), allowed, factors

        return self._pools.made((id(allowed), id(factors)), make)[0]

    def _rank_batch(self, request: Request, eligible: Eligible, order: Order) -> Ranked:
        rules, k = request.rules, min(request.k, len(order.standing))
        scored, source = self._score(request, eligible, k)
        keys = scored.scores
        try:
            marks = self._idle.pop()
        except IndexError:
            marks = aligned_zeros((2, len(order.standing) + 1), np.int32)
        if rules.diversity and len(keys):
            best = fill(scored, keys, MODEL, eligible, Applied(), depth_for(k), order.standing, marks)
            best = Ranked(*(column[best.sources == MODEL] for column in best))
            scored = Scored.of(np.bincount(best.queries, minlength=len(request.histories)), best.items, best.scores)
            keys = diversified(scored, k, rules.diversity, self.popularity, self.vectors_of)
        ranked = fill(scored, keys, source, eligible, rules, k, order.standing, marks)
        self._idle.append(marks)
        return ranked

    def _score(self, request: Request, eligible: Eligible, k: int) -> tuple[Scored, int]:
        """With the boosts; and the source of these rows."""
        rules, histories, scorer = request.rules, request.histories, self.scorer
        depth = k + DEEPER * (rules.cap is not None or rules.factors is not None or rules.diversity > 0)
        queries = Queries(histories, eligible, depth, request.exclude_seen, *request[5:])
        is_known, indexed = self.for_anyone or len(histories.items) > 0, isinstance(scorer, Indexed)
        if is_known:
            scored = scorer.score(queries)
        elif not scorer.reads_everything or not isinstance(scorer, Indexed) or not (welcome := scorer.welcome(queries)):
            return Scored.of(histories.lengths, np.empty(0), np.empty(0)), FALLBACK
        else:
            scored = welcome
        if rules.factors is not None:
            # Boosted items get a retrieval of their own, where that gives them the scores that they would have had.
            mask, pool = self._pool(rules.allowed, rules.factors)[3]
            if is_known and len(pool) and eligible.only is None and (scorer.reads_everything or not indexed):
                scored = scored.joined(
                    scorer.score(queries._replace(eligible=eligible._replace(allowed=mask, best_sellers=pool)))
                )
            scored = scored._replace(scores=scored.scores * rules.factors[scored.items] ** np.sign(scored.scores))
        return scored, MODEL if is_known else FALLBACK
