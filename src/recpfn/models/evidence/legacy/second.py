"""Generation 2. It has the next-event network alone, and answers the other questions by formulae on top of that."""

import numpy as np

from recpfn.features.gathering import Evidence, Gatherer
from recpfn.models.evidence.adapter import Adapter
from recpfn.models.evidence.base import NextEventScorer
from recpfn.models.evidence.batches import score_in_batches
from recpfn.models.evidence.next_event import BatchKey
from recpfn.models.evidence.strangers import score_strangers
from recpfn.models.scorer import Ability
from recpfn.retrieval.queries import Queries, Scored
from recpfn.tables.demand import DEMAND
from recpfn.tables.lately import RISING
from recpfn.tables.orders import ALL_TIME, ORDER_PAIRS, has_orders
from recpfn.tables.segments import has_segments
from recpfn.tables.table import Tables

# A substitute reads alike, has the same attributes, draws the same people, and is reached in the same ways. Each
# feature comes with its weight, and with the value at which it counts in full.
ALIKE = {"by_text": (3, 3), "matched_values": (1.5, 1), "by_taste": (1, 2), "by_same_way_in": (1, 2)}
COMPARED = 3.0  # the weight of standing near each other in histories, less that of being ordered together
IN_FULL = 1.2  # the value at which those cosines count in full
LEAST_EXCESS = 0.01  # of its chance is left to an item that goes with this one no more than with any


class SecondAdapter(Adapter):
    spares_targets = False


class SecondScorer(NextEventScorer):
    adapter_class: type[Adapter] = SecondAdapter
    abilities = frozenset({Ability.CONTEXT, Ability.CHANCES, Ability.RELATIONS, Ability.PATCHES})

    def score(self, queries: Queries) -> Scored:
        queries, horizons = self.decided(queries)
        if queries.relation == "similar":
            return self._score_similar(queries, horizons)
        scored = self.next_event.score(queries, horizons)
        if queries.relation == "together":
            asked = queries.histories.items[queries.histories.last_positions][scored.owners]
            chances = scored.scores.astype(np.float32)
            return scored._replace(
                scores=excess(chances, scored.items, asked, self.tables.aimed_at(queries.target)).astype(float)
            )
        return scored

    def score_strangers(self, queries: Queries) -> Scored | None:
        tables = self.tables.aimed_at(queries.target)
        if queries.segments is None or not has_segments(tables):
            return None
        return score_strangers(tables, queries, tables[DEMAND].scores)

    def _score_similar(self, queries: Queries, horizons: np.ndarray) -> Scored:
        gatherer = self.next_event.gatherer(())

        def score_batch(batch: Queries, key: BatchKey) -> Scored:
            evidence = self.next_event.gather(gatherer, batch, key)
            return Scored.from_matrix(evidence.items, likeness(evidence, gatherer))

        return score_in_batches(queries, self.next_event.group_by_batch_key(queries, horizons), score_batch)


def likeness(evidence: Evidence, gatherer: Gatherer) -> np.ndarray:
    """Return how well each candidate could take the last item's place, from 0 to 1."""
    inputs = [gatherer.plan.features[column] for column in gatherer.columns]
    column_of = {feature.name: n for n, feature in enumerate(inputs) if feature.place == 0}

    def feature(name: str) -> np.ndarray | float:
        return evidence.candidates[..., column_of[name]] if name in column_of else 0.0

    nearness = np.maximum(feature("near_cosine"), feature("next_cosine"))
    total = COMPARED * np.clip((nearness - 1.5 * feature("cart_cosine")) / IN_FULL, -0.5, 1)
    total_weight = COMPARED
    for name, (weight, in_full) in ALIKE.items():
        if name in column_of:
            total = total + weight * np.maximum(feature(name), 0) / in_full
            total_weight += weight
    return np.clip(total / total_weight, 0, 1)


def excess(chances: np.ndarray, items: np.ndarray, asked: np.ndarray, tables: Tables) -> np.ndarray:
    """Return the chance that an order with the `asked` item has each other one, less the chance that any order has it.

    So best-sellers do not fill the list. With no orders, it is the next event against any event.
    """
    if has_orders(tables):
        orders = tables[ORDER_PAIRS]
        blank = len(orders.totals) - 1
        n_other_lines = np.maximum(np.expm1(orders.usual_size[np.minimum(asked, blank)]) - 1, 1)
        chances = -np.expm1(n_other_lines * np.log1p(-np.minimum(chances, np.float32(0.999))))
        usual = orders.totals[np.minimum(items, blank), ALL_TIME] / np.float32(orders.whole)
    else:
        usual = tables[RISING].shares[items] / 1000
    return np.maximum(chances - usual, LEAST_EXCESS * chances)


def chance_within_period(chances: np.ndarray, n_expected: np.ndarray) -> np.ndarray:
    """Return the chance that one of a user's expected events is of an item, from the chance for a single event."""
    return -np.expm1(-chances * n_expected)
