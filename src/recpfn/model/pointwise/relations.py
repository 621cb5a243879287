"""The relation network: whether one item can take another's place, and whether it is ordered together with it."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from recpfn._native.threads import blocks_of, each_in_parallel
from recpfn.dataset.sequences import Sequences, positions_in
from recpfn.dataset.visits import starts_order, starts_visit
from recpfn.model.adaptation_cache import name_for
from recpfn.model.batches import score_in_batches
from recpfn.model.pointwise.cuts import STEP_UNITS, Cut, cut_times, cuts_of
from recpfn.model.pointwise.fitting import Rows, adapted_readout
from recpfn.model.pointwise.head import PointwiseModel, pointwise_groups
from recpfn.signals.core.calendar import CALENDAR, visit_pause
from recpfn.signals.core.chosen import chosen_matrix
from recpfn.signals.core.queries import Eligible, Queries, Scored
from recpfn.signals.core.table import Tables
from recpfn.signals.demand.popularity import popularity_of
from recpfn.signals.gathering.gatherer import Gatherer
from recpfn.signals.orders.table import has_orders
from recpfn.signals.text.table import TEXT, has_text
from recpfn.signals.vectors.profiles import SCALE

N_CUTS = 2
CANDIDATE_FACTOR = 1.5  # a list scores so many times the option `candidates`
ITEMS_AN_EXAMPLE = 0.2  # so many items are labelled, over all cuts, for each of the option `examples`
MOST_ORDERS = 40  # that one item's examples count as
LARGEST_BASKET = 200  # lines
UNRETRIEVED_KEPT = 0.4  # the share of the pairs that were never ordered together which are kept
SUBSTITUTE_PENALTY = 0.3  # the share of its "together" score that a sure substitute loses
BLOCK = 64  # items


class RelationModel(PointwiseModel):
    """No log shows which items are substitutes, so that read-out stays as it was pretrained."""

    name = "relations"

    def score(self, queries: Queries) -> Scored:
        """Return the probability that each candidate is a substitute, or that it is in the same order.

        Each of the two counts against the other.
        """
        gatherer = self.gatherer(queries.target)
        is_of_orders = has_orders(gatherer.tables)
        network = self.network(queries.target)
        readouts = [network.weights["similar_readout"]]
        if queries.relation == "together" or is_of_orders:
            readouts.append(self.readout(queries.target))
        narrowed = np.column_stack(readouts)[network.basis]
        last = queries.histories.tails(1)
        queries = queries._replace(histories=Sequences(last.offsets, last.items), asked_at=None)

        def score_batch(batch: Queries, key: tuple[int, int]) -> Scored:
            evidence = gatherer.gather(batch, *key)
            probabilities = expit(network.logits(evidence.candidates, evidence.queries[:, None], narrowed))
            is_substitute = probabilities[..., 0]
            if queries.relation == "together":
                scores = probabilities[..., 1] * (1 - SUBSTITUTE_PENALTY * is_substitute)
            else:  # with no orders, "together" is within one visit, which is where people compare substitutes
                scores = is_substitute * (1 - probabilities[..., 1]) if is_of_orders else is_substitute
            return Scored.from_matrix(evidence.items, scores)

        usual = int(CANDIDATE_FACTOR * self.setup.options.candidates)
        scored = score_in_batches(queries, pointwise_groups(queries, usual), score_batch)
        if queries.relation == "similar" and has_text(gatherer.tables) and "text" not in self.setup.options.without:
            return scored.append_each(_cold_neighbours(gatherer.tables, last.items))
        return scored

    def readout(self, target: tuple[int, ...]) -> np.ndarray:
        """Return the adapted read-out for being in the same order."""
        return self.adaptations.get_or_compute(name_for("relations.together", target), lambda: self._adapt(target))

    def _adapt(self, target: tuple[int, ...]) -> np.ndarray:
        tables = self.adaptations.tables(target)
        window = STEP_UNITS * tables[CALENDAR].unit
        n_items = int(ITEMS_AN_EXAMPLE * self.setup.options.examples)
        times = cut_times(tables[CALENDAR], window, N_CUTS if n_items else 0)
        count = int(CANDIDATE_FACTOR * self.setup.options.candidates)
        rng = np.random.default_rng(self.setup.seed)
        columns = self.gatherer(target).columns
        parts = []
        for cut in cuts_of(tables, times):
            gatherer = self.gatherer_on(cut.tables)
            if np.array_equal(gatherer.columns, columns):
                parts += together_examples(gatherer, cut, window, n_items // len(times) + 1, count, rng)
        rows = Rows.join(parts, tables.partitioning) if parts else None
        return adapted_readout(self.network_on(columns), "together", rows, tables.partitioning)


def _cold_neighbours(tables: Tables, pages: np.ndarray) -> Scored:
    """Return the pages' neighbours by title where either item has no events, each with its squared cosine.

    Retrieval and the network mostly weigh shared buyers, and a new item has none yet.
    """
    text = tables[TEXT]
    is_cold = popularity_of(tables) == 0
    neighbours = text.neighbours[np.minimum(pages, len(text.neighbours) - 1)]
    rows, places = np.nonzero((neighbours >= 0) & (is_cold[pages, None] | is_cold[neighbours]))
    items = neighbours[rows, places]
    cosines = np.einsum("ij,ij->i", text.vectors[pages[rows]], text.vectors[items], dtype=np.float32) * SCALE**2
    return Scored.of(np.bincount(rows, minlength=len(pages)), items, cosines.clip(0, 1) ** 2)


def item_queries(gatherer: Gatherer, items: np.ndarray) -> Queries:
    """Return a query about each of these items, which may not be its own candidate."""
    histories = Sequences.from_matrix(items[:, None])
    return Queries(histories, Eligible(np.ones(gatherer.tables.n_items, bool), gatherer.best_sellers, histories))


def together_examples(
    gatherer: Gatherer, cut: Cut, window: float, n_items: int, count: int, rng: np.random.Generator
) -> list[Rows]:
    """Label items' candidates by how many of the item's baskets after the cut also had them."""
    baskets = _baskets_after(cut, window)
    by_item = baskets.T.tocsr()
    n_baskets = np.diff(by_item.indptr)
    known = np.flatnonzero((n_baskets > 0) & (popularity_of(cut.tables) > 0))
    # Items are drawn as often as they are ordered, up to a limit, and so need no weights beside their trials.
    items = known[np.argsort(rng.exponential(size=len(known)) / np.sqrt(n_baskets[known]))[:n_items]].astype(np.int32)
    draws = rng.random((len(items), count), np.float32)

    def label(block: slice) -> Rows:
        asked = items[block]
        evidence = gatherer.gather(item_queries(gatherer, asked), count)
        rows, places = np.nonzero(evidence.items >= 0)
        together = (by_item[asked] @ baskets)[rows, evidence.items[rows, places]] if len(rows) else np.empty(0)
        is_kept = (together > 0) | (draws[block][rows, places] < UNRETRIEVED_KEPT)
        rows = rows[is_kept]
        together = together[is_kept]
        trials = n_baskets[asked][rows]
        weights = np.minimum(MOST_ORDERS / trials, 1) / np.where(together > 0, 1, UNRETRIEVED_KEPT)
        return Rows(
            candidates=evidence.candidates[rows, places[is_kept]].astype(np.float16),
            queries=evidence.queries[rows].astype(np.float16),
            offsets=np.zeros(len(rows), np.float32),
            successes=(weights * together).astype(np.float32),
            failures=(weights * (trials - together)).astype(np.float32),
        )

    return each_in_parallel(label, blocks_of(len(items), BLOCK))


def _baskets_after(cut: Cut, window: float) -> sp.csr_array:
    """Return a (baskets, items) matrix of the window after a cut.

    A basket is an order. In a log with none it is a visit, or with no clock two events that follow each other.
    """
    calendar = cut.tables[CALENDAR]
    later = cut.after(np.flatnonzero(cut.ends < cut.log.offsets[1:]), window)
    if later.orders is not None and later.orders.any():
        later = later.keep(later.orders != 0)
        starts = np.flatnonzero(starts_order(later))
    elif calendar.is_real:
        starts = np.flatnonzero(starts_visit(later, visit_pause(calendar)))
    else:
        starts = np.flatnonzero(cut.ends < cut.log.offsets[1:])
        seconds = positions_in(cut.ends[starts], cut.ends[starts] + later.lengths)
        seconds = seconds[~np.isin(seconds, cut.log.offsets)]
        return chosen_matrix(cut.log.spans(seconds - 1, seconds + 1), cut.tables.n_items)
    baskets = replace(later, offsets=np.append(starts, len(later.items)))
    return chosen_matrix(baskets.take(baskets.lengths <= LARGEST_BASKET), cut.tables.n_items)
