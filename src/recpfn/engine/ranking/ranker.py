"""From scores to lists, in the same way for every model.

Filters come first, then boosts and a goal, then diversity, and last the pins, shares and caps.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recpfn._native.memos import RecentValues
from recpfn._native.threads import blocks_of
from recpfn.dataset.sequences import Sequences, find_in
from recpfn.engine.constraints import Constraints
from recpfn.engine.ranking.diversity import Vectors, diversify
from recpfn.engine.ranking.exploring import Unproven, draws_of, fill_with_explored
from recpfn.engine.ranking.fill import (
    NO_PROMOTIONS,
    NONE_RESERVED,
    Candidates,
    Filling,
    Marks,
    Pages,
    Reserved,
    fill,
    new_marks,
)
from recpfn.engine.ranking.pools import BOOSTED, Order, Pools, pools_for
from recpfn.engine.ranking.ranked import FALLBACK, MODEL, PINNED, Ranked
from recpfn.io.progress import progress
from recpfn.model.batches import group_rows
from recpfn.signals.core.queries import Eligible, Queries, Scored

BATCH = 2048
MOST_DENIED = 1 << 24  # items of a batch that share a value with its histories
RARE = 0.2  # of the mean popularity, under which an item gains no more for being rare
DEEPER = 1000  # how much further a scorer looks when a rule may pass over its best items


class ScoredBatch(NamedTuple):
    """A batch's candidates."""

    scored: Scored
    source: int = MODEL
    weights: np.ndarray | None = None  # factors on the scores that only the order heeds
    keys: np.ndarray | None = None  # what the order goes by in place of the scores


# Scores a batch, given with its queries' numbers in the whole call.
ScoreFunction = Callable[[Queries, np.ndarray], ScoredBatch]


class Taste(NamedTuple):
    """What a product's variant is chosen by: `weight` times its log odds for the history, less its cost."""

    histories: Sequences
    weight: float = 1.0
    costs: np.ndarray | None = None  # for each variant


class Ranking(NamedTuple):
    """One call of the ranker."""

    queries: Queries
    constraints: Constraints
    k: int
    score_batch: ScoreFunction
    unproven: Unproven | None = None
    names: Sequence[str] | pl.Series = ()  # of the queries, if they explore
    seed: int = 0
    taste: Taste | None = None  # where items are variants


class Ranker:
    """Equal scores go to the more popular item, and then to the lower number, which is a fixed shuffle of the ids."""

    def __init__(self, popularity: np.ndarray, vectors_of: Vectors, n_boosted: int = BOOSTED) -> None:
        self.popularity = popularity
        self._mean_popularity = popularity.mean()
        self.vectors_of = vectors_of
        self.n_boosted = n_boosted
        self.order = Order.by(popularity)
        self.products = np.arange(len(popularity), dtype=np.int32)  # of each item, where items are variants
        self._unconstrained = Pools(self.order, np.ones(len(popularity), bool), self.order.best_sellers)
        self.cache = RecentValues()
        self._idle: list[Marks] = []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": []}

    def smoothed_popularity(self, items: np.ndarray) -> np.ndarray:
        """Return these items' popularity, with a floor that makes it safe to divide by."""
        return self.popularity[items] + RARE * self._mean_popularity + 1e-9

    def everything(self, masked: Sequences) -> Eligible:
        """Return what queries may have that have no rules but their masked items."""
        return Eligible(self._unconstrained.allowed, self.order.best_sellers, masked)

    def rank(self, ranking: Ranking) -> Ranked:
        batches = self._batches(ranking)
        if len(batches) == 1:
            return self._rank_batch(ranking, batches[0])
        return Ranked.merge([self._rank_batch(ranking, rows) for rows in progress(batches, "Recommending", at_least=4)])

    def _batches(self, ranking: Ranking) -> list[np.ndarray]:
        """Cut a call into batches of queries that are alike in having a history, a list of their own, and a filter."""
        constraints = ranking.constraints
        lengths = ranking.queries.histories.lengths
        if len(lengths) == 1:
            return [np.zeros(1, np.int64)]
        has_history = (lengths > 0).tolist()
        has_list = repeat(False) if constraints.has_only is None else constraints.has_only.tolist()
        filter_keys = repeat(0) if constraints.query_masks is None else constraints.query_masks.keys.tolist()
        size = BATCH
        if constraints.denied_values is not None:
            values, holders = constraints.denied_values
            size = int(
                np.clip(
                    MOST_DENIED / np.bincount(values.owners, holders.lengths[values.items]).max(initial=1), 1, BATCH
                )
            )
        groups = group_rows(zip(has_history, has_list, filter_keys, strict=False))
        return [rows[block] for rows in groups.values() for block in blocks_of(len(rows), size)]

    def _rank_batch(self, ranking: Ranking, rows: np.ndarray) -> Ranked:
        constraints = ranking.constraints
        pools = self._pools_for(ranking, int(rows[0]))
        k = min(ranking.k, len(self.popularity))
        queries = ranking.queries.take(rows)
        looks_deeper = (
            constraints.most_of_a_category
            or constraints.diversity
            or pools.favoured is not None
            or constraints.factors is not None
        )
        queries = queries._replace(
            eligible=_eligible(self._masked_items(queries), constraints, pools, rows),
            depth=constraints.offset + k + (DEEPER if looks_deeper else 0),
            length=k,
        )
        try:
            marks = self._idle.pop()
        except IndexError:
            marks = new_marks(self.products)
        candidates = self._candidates(self._score(ranking, queries, rows), constraints, pools)
        if constraints.diversity and len(candidates.items):
            candidates = self._diversify(candidates, queries.eligible, k, constraints.diversity, marks)
        ranked = self._fill_pages(ranking, rows, k, candidates, queries, pools, marks)
        self._idle.append(marks)
        ranked = self._finish(ranking, queries.eligible, rows, ranked)
        return ranked if len(rows) == len(ranking.queries.histories) else ranked._replace(queries=rows[ranked.queries])

    def _masked_items(self, queries: Queries) -> Sequences:
        return queries.eligible.barred

    def _score(self, ranking: Ranking, queries: Queries, rows: np.ndarray) -> ScoredBatch:
        return ranking.score_batch(queries, rows)

    def _finish(self, ranking: Ranking, eligible: Eligible, rows: np.ndarray, ranked: Ranked) -> Ranked:
        return ranked

    def _pools_for(self, ranking: Ranking, query: int) -> Pools:
        return pools_for(
            ranking.constraints, query, self._unconstrained, self.popularity, ranking.unproven, self.n_boosted
        )

    def _candidates(self, batch: ScoredBatch, constraints: Constraints, pools: Pools) -> Candidates:
        """Apply the boosts, the least score and the goal to a batch's scores."""
        scored, source, weights, keys = batch
        if constraints.factors is not None:
            factors = constraints.factors[scored.items]
            scored = scored._replace(scores=_apply_factors(scored.scores, factors))
            keys = None if keys is None else _apply_factors(keys, factors)
        keys = scored.scores if keys is None else keys
        if weights is not None:
            keys = _apply_factors(keys, weights)
        if constraints.worth is not None:
            keys = _apply_factors(keys, constraints.worth[scored.items])
        if constraints.min_score is not None:
            is_kept = (scored.scores >= constraints.min_score) & (source != FALLBACK)
            scored = scored.keep(is_kept)
            keys = keys[is_kept]
        return Candidates(scored.offsets, scored.items, scored.scores, keys, source, pools.order.standing)

    def _diversify(
        self, candidates: Candidates, eligible: Eligible, k: int, diversity: float, marks: Marks
    ) -> Candidates:
        """Return the eligible candidates, with keys that put them in a more varied order."""
        n_queries = len(eligible.barred)
        one_page = Pages(np.array([0, np.diff(candidates.offsets).max()]), fills_up=False)
        by_keys = candidates._replace(scores=candidates.keys, source=MODEL)
        ordered = fill(Filling.of(by_keys, eligible, one_page, NO_PROMOTIONS), NONE_RESERVED, marks)
        best = Scored(ordered.lists(n_queries).offsets, ordered.items, ordered.scores)
        places = diversify(best, k, diversity, self.smoothed_popularity(best.items), self.vectors_of)

        # A product's other variants follow the one that was placed, in the order that they had.
        scored = Scored(candidates.offsets, candidates.items, candidates.scores)
        n_items = len(self.products)
        found = find_in(
            best.owners * n_items + self.products[best.items], scored.owners * n_items + self.products[scored.items]
        )
        earlier_order = np.argsort(np.lexsort((-candidates.standing[scored.items], candidates.keys)))
        keys = places[found[found >= 0]] + earlier_order[found >= 0] / len(earlier_order)
        kept = scored.keep(found >= 0)
        return candidates._replace(offsets=kept.offsets, items=kept.items, scores=kept.scores, keys=keys)

    def _fill_pages(
        self,
        ranking: Ranking,
        rows: np.ndarray,
        k: int,
        candidates: Candidates,
        queries: Queries,
        pools: Pools,
        marks: Marks,
    ) -> Ranked:
        """Fill the pages up to the one that is asked for, and return that one.

        A pin counts from its own page on, so that it cannot come again after it has stood on an earlier page.
        """
        constraints = ranking.constraints
        has_reserved = bool(constraints.pins) or pools.unproven is not None
        offset = min(constraints.offset, len(self.popularity))
        starts = range(offset, 0, -k if has_reserved else -max(offset, 1))
        pages = Pages(np.array([0, *reversed(starts), offset + k]), fills_up=constraints.min_score is None)
        if constraints.categories is not None:
            pages = pages._replace(categories=constraints.categories, most_of_a_category=constraints.most_of_a_category)
        filling = Filling.of(candidates, queries.eligible, pages, pools.promotions)
        pins = _reserve_pins(constraints.pins)
        if pools.unproven is None:
            return fill(filling, pins, marks)
        draws = draws_of([ranking.names[row] for row in rows.tolist()], queries.histories, ranking.seed, pages)
        share = constraints.explored_share
        return fill_with_explored(filling, pins, marks, pools.unproven, share, draws, constraints.on_earlier_pages)


def _apply_factors(scores: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Multiply scores by factors. A negative score is divided, so that a factor over 1 still lifts it."""
    return np.where(scores < 0, scores / factors, scores * factors)


def _eligible(masked: Sequences, constraints: Constraints, pools: Pools, rows: np.ndarray) -> Eligible:
    """Return what a batch may be recommended."""

    def of_batch(lists: Sequences) -> Sequences:
        return lists if len(lists) == len(rows) else lists.take(rows)

    barred = masked
    if constraints.denied is not None:
        barred = barred.append_each(of_batch(constraints.denied))
    if constraints.denied_values is not None:
        barred = barred.append_each(
            of_batch(constraints.denied_values.of_queries).expand(constraints.denied_values.holders)
        )
    only = None
    if constraints.only is not None and constraints.has_only is not None and constraints.has_only[rows[0]]:
        only = of_batch(constraints.only)
        only = pools.order.sort_lists(only.keep(pools.allowed[only.items]))
    favoured = pools.favoured if only is None else None  # a query's own list is scored whole
    return Eligible(
        pools.allowed,
        pools.best_sellers,
        barred,
        only,
        None if barred is masked else masked,
        constraints.is_listed,
        favoured,
    )


def _reserve_pins(pins: Mapping[int, int]) -> Reserved:
    if not (ranks := sorted(pins)):
        return NONE_RESERVED
    return Reserved(
        ranks=np.array(ranks),
        items=np.array([pins[rank] for rank in ranks], np.int32),
        sources=np.full(len(ranks), PINNED, np.uint8),
        propensities=np.ones(len(ranks), np.float32),
    )
