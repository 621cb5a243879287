"""Ranking where items are variants. The model scores products, and the rules look at the variant that is shown.

Each scored product becomes a candidate for each of its variants that pass the filters. The variant that the user
prefers leads, and the others stand in for it where a cap or a promotion asks for another.
"""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from recpfn.dataset.derived_arrays import DerivedArrays, Inputs, with_rows
from recpfn.dataset.products import Products
from recpfn.dataset.sequences import Sequences
from recpfn.engine.constraints import Constraints
from recpfn.engine.ranking.pools import Order, Pools, move_members, sort_key
from recpfn.engine.ranking.ranked import PINNED, Ranked
from recpfn.engine.ranking.ranker import Ranker, Ranking, ScoredBatch
from recpfn.engine.ranking.variant_preferences import VariantPreferences
from recpfn.signals.core.queries import Eligible, Favoured, Queries, Scored

SIBLING_STEP = 1e-9  # by so much of its key does each variant follow the sibling that is preferred to it


class ProductPool(NamedTuple):
    """The products that have a variant in some set."""

    mask: np.ndarray
    best_sellers: np.ndarray  # in the order of their first such variants


class VariantRanker(Ranker):
    """It is given queries that name products, as the ranker of products is, and constraints that name variants."""

    def __init__(self, of_products: Ranker, products: Products, preferences: VariantPreferences) -> None:
        of_item = products.of_item
        vectors_of = of_products.vectors_of
        super().__init__(
            of_products.popularity[of_item], lambda items: vectors_of(of_item[items]), of_products.n_boosted
        )
        self.products = of_item.astype(np.int32)
        self.variants = products.variants
        self.preferences = preferences
        self.product_order = of_products.order
        self.order = Order.of(products.variants.take(of_products.order.best_sellers).items)
        self._unconstrained = self._unconstrained._replace(order=self.order, best_sellers=self.order.best_sellers)

    def rank(self, ranking: Ranking) -> Ranked:
        constraints = ranking.constraints
        pins = {rank: self._allowed_variant(item, constraints.allowed) for rank, item in constraints.pins.items()}
        unproven = ranking.unproven
        if unproven is not None:
            unproven = unproven._replace(items=self._leading_variants(unproven.items, constraints))
        return super().rank(ranking._replace(constraints=constraints.replace(pins=pins), unproven=unproven))

    def _masked_items(self, queries: Queries) -> Sequences:
        return queries.eligible.barred.distinct().expand(self.variants)

    def _score(self, ranking: Ranking, queries: Queries, rows: np.ndarray) -> ScoredBatch:
        masked_products = ranking.queries.eligible.barred.take(rows)
        pools = self._pools_for(ranking, int(rows[0]))
        eligible = self._of_products(queries.eligible, masked_products, pools, ranking.constraints.arrays)
        batch = ranking.score_batch(queries._replace(eligible=eligible), rows)
        scored = batch.scored

        options = self.variants.take(scored.items)
        options = options.keep(self._passes(queries.eligible, scored.owners[options.owners], options.items))
        entries = options.owners  # for each variant, its product's place among the scored ones
        weights = None if batch.weights is None else batch.weights[entries]
        if _values_of_rules(ranking.constraints):
            sibling_weights = self._sibling_weights(ranking, rows[scored.owners[entries]], options)
            weights = sibling_weights if weights is None else weights * sibling_weights
        return batch._replace(
            scored=Scored(options.offsets[scored.offsets], options.items, scored.scores[entries]),
            weights=weights,
            keys=None if batch.keys is None else batch.keys[entries],
        )

    def _finish(self, ranking: Ranking, eligible: Eligible, rows: np.ndarray, ranked: Ranked) -> Ranked:
        """Show each product as the preferred one of those variants that every rule treats as it does the placed one."""
        constraints = ranking.constraints
        options = self.variants.take(self.products[ranked.items])
        placed = ranked.items[options.owners]
        queries = ranked.queries[options.owners]

        can_stand_in = self._passes(eligible, queries, options.items)
        for values in _values_of_rules(constraints):
            can_stand_in &= values[options.items] == values[placed]
        is_pinned = (ranked.sources == PINNED) & np.isin(ranked.items, constraints.pinned_variants)
        can_stand_in &= ~is_pinned[options.owners]
        can_stand_in |= options.items == placed

        appeal = self._appeal(ranking, rows[queries], options.items)
        best_first = np.lexsort((-appeal, ~can_stand_in, options.owners))
        return ranked._replace(items=options.items[best_first[options.offsets[:-1]]])

    def _appeal(self, ranking: Ranking, queries: np.ndarray, variants: np.ndarray) -> np.ndarray:
        assert ranking.taste is not None
        histories, weight, costs = ranking.taste
        appeal = weight * self.preferences.log_odds(histories, queries, variants)
        return appeal if costs is None else appeal - costs[variants]

    def _sibling_weights(self, ranking: Ranking, queries: np.ndarray, options: Sequences) -> np.ndarray:
        """Return factors on the keys under which no variant passes a sibling that is preferred to it."""
        constraints = ranking.constraints
        lifts = np.ones(len(options.items))
        for factors in (constraints.factors, constraints.worth):
            if factors is not None:
                lifts *= factors[options.items]
        appeal = self._appeal(ranking, queries, options.items) + np.log(lifts)
        best_first = np.lexsort((-appeal, options.owners))
        places = np.arange(len(lifts)) - options.offsets[options.owners]

        ceilings = lifts[best_first]
        by_place = np.argsort(places, kind="stable")
        for start, end in pairwise(np.bincount(places).cumsum().tolist()):
            later = by_place[start:end]
            ceilings[later] = np.minimum(ceilings[later], ceilings[later - 1])
        weights = np.empty(len(lifts))
        weights[best_first] = ceilings / lifts[best_first] * (1 - SIBLING_STEP * places)
        return weights

    def _passes(self, eligible: Eligible, queries: np.ndarray, variants: np.ndarray) -> np.ndarray:
        """Mark the pairs of a query of the batch and a variant that pass the filters."""
        n_items = len(self.products)
        cells = queries.astype(np.int64) * n_items + variants
        passes = eligible.allowed[variants]
        if eligible.only is not None:
            passes &= np.isin(cells, eligible.only.cells(n_items))
        if eligible.masked is not None:
            passes &= ~np.isin(cells, eligible.barred.cells(n_items))
        return passes

    def _of_products(self, eligible: Eligible, masked: Sequences, pools: Pools, arrays: DerivedArrays) -> Eligible:
        """Return what a batch may be recommended, by product. A product passes a filter if any variant does."""
        allowed, best_sellers = self._product_pool(pools.allowed, pools.order, arrays)
        barred = masked if eligible.masked is None else masked.append_each(self._denied_products(eligible))
        only = eligible.only
        if only is not None:
            only = self.product_order.sort_lists(Sequences(only.offsets, self.products[only.items]))
        favoured = None if eligible.favoured is None else self._favoured_products(eligible.favoured, pools, arrays)
        return Eligible(
            allowed, best_sellers, barred, only, None if barred is masked else masked, eligible.listed, favoured
        )

    def _denied_products(self, eligible: Eligible) -> Sequences:
        """Return each query's products of which it is denied every allowed variant."""
        denied = eligible.barred.distinct()
        denied = denied.keep(eligible.allowed[denied.items])
        denied = Sequences(denied.offsets, self.products[denied.items])
        cells, pairs, n_denied = np.unique(denied.cells(len(self.variants)), return_inverse=True, return_counts=True)
        siblings = self.variants.take(cells % len(self.variants))
        n_allowed = siblings.keep(eligible.allowed[siblings.items]).lengths
        return denied.keep((n_denied == n_allowed)[pairs]).distinct()

    def _favoured_products(self, favoured: Favoured, pools: Pools, arrays: DerivedArrays) -> Favoured:
        def compute() -> Favoured:
            masks, lists = zip(
                *(self._product_pool(own, pools.order, arrays) for own in pools.favoured_masks), strict=True
            )
            return Favoured(np.stack(masks), Sequences.from_arrays(lists), favoured.depths)

        key = "favoured products", favoured.depths.tobytes()
        return arrays.derive(key, [pools.order.priorities, *pools.favoured_masks], compute)

    def _product_pool(self, mask: np.ndarray, order: Order, arrays: DerivedArrays) -> ProductPool:
        """Return the products of the marked variants."""

        def compute() -> ProductPool:
            products = self.products[order.pool_of(mask, arrays)]
            best_sellers = products[np.sort(np.unique(products, return_index=True)[1])]
            return ProductPool(np.bincount(best_sellers, minlength=len(self.variants)) > 0, best_sellers)

        def patch(earlier: ProductPool, earlier_inputs: Inputs, changed: np.ndarray) -> ProductPool:
            products = list(set(self.products[changed].tolist()))
            old_key = partial(self._product_key, *earlier_inputs)
            new_key = partial(self._product_key, mask, order.priorities)
            return ProductPool(
                with_rows(earlier.mask, products, [mask[self.variants[product]].any() for product in products]),
                move_members(earlier.best_sellers, products, old_key, new_key),
            )

        return arrays.derive("product pool", [mask, order.priorities], compute, patch)

    def _product_key(self, mask: np.ndarray, priorities: np.ndarray, product: int) -> tuple[float, int] | None:
        """Return the sort key of a product's first marked variant, or None if it has none."""
        variants = self.variants[product]
        marked = np.sort(variants[mask[variants]])
        return sort_key(None, priorities, marked[priorities[marked].argmax()]) if len(marked) else None

    def _allowed_variant(self, variant: int, allowed: np.ndarray | None) -> int:
        """Return a variant, or if a filter leaves it out the most popular of its siblings that passes."""
        if allowed is None or allowed[variant]:
            return variant
        siblings = self.variants[self.products[variant]]
        return int(siblings[allowed[siblings].argmax()])

    def _leading_variants(self, products: np.ndarray, constraints: Constraints) -> np.ndarray:
        """Return each of these products' most popular variant that is allowed, or else its most popular one."""
        allowed = self._unconstrained.allowed if constraints.allowed is None else constraints.allowed

        def leaders_of(some: np.ndarray) -> np.ndarray:
            options = self.variants.take(some)
            allowed_first = np.lexsort((~allowed[options.items], options.owners))
            return options.items[allowed_first[options.offsets[:-1]]]

        def patch(earlier: np.ndarray, _: Inputs, changed: np.ndarray) -> np.ndarray:
            return with_rows(earlier, self.products[changed], leaders_of(self.products[changed]))

        arrays = constraints.arrays
        inputs = [allowed, self.order.priorities]
        leaders = arrays.derive("leading variants", inputs, lambda: leaders_of(np.arange(len(self.variants))), patch)
        return arrays.derive("explored variants", [leaders, products], lambda: leaders[products])


def _values_of_rules(constraints: Constraints) -> list[np.ndarray]:
    """Return, for each rule that weighs or arranges, what it knows of each variant."""
    given = constraints.categories, constraints.factors, constraints.worth
    return [values for values in given if values is not None] + [promoted.mask for promoted in constraints.promoted]
