"""Substitutes and complements of an item, from the same evidence as what follows it."""

import numpy as np

from recpfn.features.gathering import Evidence, Gatherer
from recpfn.retrieval.cart import TOGETHER, has_orders
from recpfn.retrieval.lately import RISING
from recpfn.tables.table import Tables

# A substitute reads alike, has the same attributes, draws the same people, and is reached in the same ways. Each
# feature comes with its weight, and the value at which it counts in full.
ALIKE = {"by_text": (3, 3), "matched_values": (1.5, 1), "by_taste": (1, 2), "by_same_way_in": (1, 2)}
COMPARED = 3  # the weight of standing near each other in histories, less that of being ordered together
IN_FULL = 1.2  # those cosines, on the network's scale
LEAST_EXCESS = 0.01  # of its chance is left to an item that goes with this one no more than with any


def likeness(found: Evidence, gatherer: Gatherer) -> np.ndarray:
    """(queries, candidates), from 0 to 1."""
    places = {gatherer.plan.features[column][1:]: n for n, column in enumerate(gatherer.columns)}

    def feature(name: str) -> np.ndarray | float:
        return found.candidates[..., places[name, 0]] if (name, 0) in places else 0.0

    near = np.maximum(feature("near_cosine"), feature("next_cosine"))
    total, weights = COMPARED * np.clip((near - 1.5 * feature("cart_cosine")) / IN_FULL, -0.5, 1), float(COMPARED)
    for name, (weight, full) in ALIKE.items():
        total, weights = total + weight * np.maximum(feature(name), 0) / full, weights + weight * ((name, 0) in places)
    return np.clip(total / weights, 0, 1)


def excess(chances: np.ndarray, items: np.ndarray, asked: np.ndarray, tables: Tables) -> np.ndarray:
    """The chance that an order with the `asked` item has each other one, less the chance that any order has it.

    So best-sellers do not fill the list. With no orders, it is the next event against any event.
    """
    if has_orders(tables):
        orders, blank = tables[TOGETHER], len(tables[TOGETHER].totals) - 1
        other_lines = np.maximum(np.expm1(orders.usual_size[np.minimum(asked, blank), None]) - 1, 1)
        chances = -np.expm1(other_lines * np.log1p(-np.minimum(chances, np.float32(0.999))))
        usual = orders.totals[np.minimum(items, blank), 0] / np.float32(orders.whole)
    else:
        usual = tables[RISING].shares[items] / 1000
    return np.maximum(chances - usual, LEAST_EXCESS * chances)
