"""The items that a set of rules allows and favours, in order of popularity.

They are cached for rules that repeat. After a change of stock or of another column, only the changed items move.
"""

import bisect
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from recpfn.dataset.derived_arrays import DerivedArrays, Inputs
from recpfn.dataset.sequences import Sequences
from recpfn.engine.constraints import Constraints
from recpfn.engine.ranking.exploring import Unproven, newest_allowed
from recpfn.engine.ranking.fill import NO_PROMOTIONS, Promotions
from recpfn.signals.core.queries import Favoured

BOOSTED = 160  # boosted items that are scored for each query, by a model that scores each favoured set apart
FAVOURED = 24  # items of each favoured set that are scored, by a model that retrieves them all at once
VALUABLE = 0.1  # the share of the items with the highest values that `maximise` favours
LEAST_POPULARITY = 1e-6  # so that weights also order the items that never sold

SortKey = Callable[[int], Any]  # of a member of a sorted list, or None for one that is not in it


class Order(NamedTuple):
    """All items by falling priority. Of two equal ones, the lower number is first."""

    best_sellers: np.ndarray
    standing: np.ndarray  # each item's place among them
    priorities: np.ndarray

    @classmethod
    def by(cls, priorities: np.ndarray) -> "Order":
        best_sellers = np.argsort(-priorities, kind="stable").astype(np.int32)
        return cls(best_sellers, _places_in(best_sellers), priorities)

    @classmethod
    def of(cls, best_sellers: np.ndarray) -> "Order":
        standing = _places_in(best_sellers)
        return cls(best_sellers, standing, -standing)

    def with_priorities(self, priorities: np.ndarray, changed: np.ndarray) -> "Order":
        """Return the order under priorities that differ from these for a few items."""
        keys = partial(sort_key, None, self.priorities), partial(sort_key, None, priorities)
        best_sellers = move_members(self.best_sellers, changed.tolist(), *keys)
        shifted = np.flatnonzero(best_sellers != self.best_sellers)
        standing = self.standing.copy()
        standing[best_sellers[shifted]] = shifted
        return Order(best_sellers, standing, priorities)

    def among(self, mask: np.ndarray) -> np.ndarray:
        """Return the marked items, most popular first."""
        return self.best_sellers[mask[self.best_sellers]]

    def pool_of(self, mask: np.ndarray, arrays: DerivedArrays) -> np.ndarray:
        """Do as `among` through a cache, in which the pool of a mask's earlier version is patched."""

        def patch(earlier: np.ndarray, earlier_inputs: Inputs, changed: np.ndarray) -> np.ndarray:
            keys = partial(sort_key, *earlier_inputs), partial(sort_key, mask, self.priorities)
            return move_members(earlier, changed.tolist(), *keys)

        return arrays.derive("pool", [mask, self.priorities], lambda: self.among(mask), patch)

    def sort_lists(self, lists: Sequences) -> Sequences:
        """Return the distinct items of each list, most popular first."""
        places = Sequences(lists.offsets, self.standing[lists.items]).distinct()
        return Sequences(places.offsets, self.best_sellers[places.items])


class Pools(NamedTuple):
    order: Order  # under the boosts
    allowed: np.ndarray
    best_sellers: np.ndarray  # the allowed items, in that order
    favoured: Favoured | None = None
    promotions: Promotions = NO_PROMOTIONS
    unproven: Unproven | None = None
    favoured_masks: Sequence[np.ndarray] = ()  # the rows of `favoured.masks`, each with its lineage


def pools_for(
    constraints: Constraints,
    query: int,
    unconstrained: Pools,
    popularity: np.ndarray,
    unproven: Unproven | None,
    n_boosted: int,
) -> Pools:
    """Return the pools under the rules of one of a call's queries."""
    masks = [] if constraints.allowed is None else [constraints.allowed]
    if constraints.query_masks is not None:
        masks.append(constraints.query_masks.mask_for(int(constraints.query_masks.keys[query])))
    weights = [array for array in (constraints.factors, constraints.worth) if array is not None]
    if not masks and not weights and not constraints.promoted and unproven is None:
        return unconstrained
    arrays = constraints.arrays
    allowed = arrays.all_of(masks) if masks else unconstrained.allowed

    def compute() -> Pools:
        order = unconstrained.order
        if weights:
            order = _order_by(arrays.map("weighted popularity", _weigh, popularity, *weights), arrays)
        return _compute_pools(constraints, order, allowed, unproven, n_boosted)

    shares = tuple(promoted.share for promoted in constraints.promoted)
    inputs = [unconstrained.order.priorities, allowed, constraints.factors, constraints.worth, *(unproven or ())]
    return arrays.derive(("pools", shares), [*inputs, *(promoted.mask for promoted in constraints.promoted)], compute)


def sort_key(mask: np.ndarray | None, priorities: np.ndarray, item: int) -> tuple[float, int] | None:
    """Return what an `Order` sorts an item by, or None if the mask leaves it out."""
    return (-priorities.item(item), int(item)) if mask is None or mask[item] else None


def move_members(ordered: np.ndarray, members: Iterable[int], old_key: SortKey, new_key: SortKey) -> np.ndarray:
    """Return a sorted list after the keys of some members have changed. They may also have entered it or left it."""
    moves = []  # each is a place in the old list, whether a member leaves there or enters, its key, and the member
    for member in members:
        old, new = old_key(member), new_key(member)
        for key, leaves in ((old, True), (new, False)):
            if key is not None and old != new:
                moves.append((bisect.bisect_left(ordered, key, key=old_key), leaves, key, member))  # type: ignore[call-overload]
    if not moves:
        return ordered
    pieces = []
    start = 0
    for place, leaves, _, member in sorted(moves):
        pieces.append(ordered[start:place])
        start = place + 1 if leaves else place
        if not leaves:
            pieces.append(np.array([member], ordered.dtype))
    return np.concatenate([*pieces, ordered[start:]])


def _compute_pools(
    constraints: Constraints, order: Order, allowed: np.ndarray, unproven: Unproven | None, n_boosted: int
) -> Pools:
    """Work out the pools for the items that are `allowed`, and for the rules that favour some of them."""
    arrays = constraints.arrays

    def lists_of(masks: Sequence[np.ndarray]) -> Sequences:
        return Sequences.from_arrays([order.pool_of(mask, arrays) for mask in masks])

    masks = [arrays.all_of([allowed, promoted.mask]) for promoted in constraints.promoted]
    depths = [FAVOURED] * len(masks)
    promotions = NO_PROMOTIONS
    if masks:
        lists = lists_of(masks)
        shares = np.array([promoted.share for promoted in constraints.promoted])
        promotions = Promotions(shares, np.stack(masks), lists.offsets, lists.items)
    if constraints.factors is not None:
        masks.append(arrays.all_of([allowed, arrays.map("lifted", lambda factors: factors > 1, constraints.factors)]))
        depths.append(n_boosted)
    if constraints.worth is not None:
        masks.append(_mark_valuable(constraints.worth, allowed, arrays))
        depths.append(FAVOURED)
    if unproven is not None:
        inputs = [*unproven, allowed]
        unproven = newest_allowed(unproven, allowed)
        masks.append(arrays.derive("explored", inputs, partial(_mark, unproven.items, len(allowed))))
        depths.append(FAVOURED)
    filled = [n for n, mask in enumerate(masks) if mask.any()]
    masks = [masks[n] for n in filled]
    favoured = Favoured(np.stack(masks), lists_of(masks), np.array(depths)[filled]) if masks else None
    return Pools(order, allowed, order.pool_of(allowed, arrays), favoured, promotions, unproven, masks)


def _mark_valuable(worth: np.ndarray, allowed: np.ndarray, arrays: DerivedArrays) -> np.ndarray:
    """Mark the allowed items whose worth is above the quantile that leaves the VALUABLE share."""
    least_first = _order_by(worth, arrays).pool_of(allowed, arrays)[::-1]
    quantile = worth[least_first[int((len(least_first) - 1) * (1 - VALUABLE))]] if len(least_first) else np.inf
    return arrays.derive("valuable", [worth, allowed], lambda: allowed & (worth > quantile))


def _order_by(priorities: np.ndarray, arrays: DerivedArrays) -> Order:
    def patch(earlier: Order, _: Inputs, changed: np.ndarray) -> Order:
        return earlier.with_priorities(priorities, changed)

    return arrays.derive("order", [priorities], lambda: Order.by(priorities), patch)


def _weigh(popularity: np.ndarray, *weights: np.ndarray) -> np.ndarray:
    return (popularity + LEAST_POPULARITY) * math.prod(weights)


def _mark(items: np.ndarray, n_items: int) -> np.ndarray:
    mask = np.zeros(n_items, bool)
    mask[items] = True
    return mask


def _places_in(ordered: np.ndarray) -> np.ndarray:
    places = np.empty_like(ordered)
    places[ordered] = np.arange(len(ordered), dtype=np.int32)
    return places
