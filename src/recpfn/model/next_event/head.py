"""Answers "what comes next?": retrieve each query's candidates, and let the adapted network weigh their evidence."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from recpfn._native.memos import Memo
from recpfn.model.batches import extra_candidates, group_rows, score_in_batches
from recpfn.model.horizons import VISIT
from recpfn.model.next_event.adapter import Adapter, Kind
from recpfn.model.next_event.compiled import Layers, gather_and_score, layers_of
from recpfn.model.next_event.coverage import coverages_of
from recpfn.model.next_event.examples import LONG_HISTORY
from recpfn.model.next_event.probabilities import ColdItems, probabilities_of
from recpfn.signals.core.queries import Queries, Scored
from recpfn.signals.core.table import Tables
from recpfn.signals.gathering.gatherer import Gatherer


class BatchKey(NamedTuple):
    """Queries with the same key get the same numbers of candidates, so they can be scored together."""

    horizon: int
    n_candidates: int
    n_extra: int


class Adapted(NamedTuple):
    """The network, ready for one kind of question on one log."""

    gatherer: Gatherer
    layers: Layers
    coverage_weights: np.ndarray


class NextEventModel:
    """Gives each candidate the probability that it is the next event, or any one event of the next visit."""

    def __init__(self, adapter: Adapter, tables: Tables, voided_items: np.ndarray) -> None:
        self._voided_items = voided_items
        self.adapter = adapter
        self.tables = tables
        self.options = adapter.setup.options
        self._gatherers = Memo()
        self._adapted = Memo()

    def score(self, queries: Queries, horizons: np.ndarray) -> Scored:
        """Score queries whose horizons and times of asking have been decided."""
        groups = self.group_by_batch_key(queries, horizons)
        adapted = {key: self.adapt_for(Kind(key.horizon, queries.exclude_seen, queries.target)) for key in groups}

        def score_batch(batch: Queries, key: BatchKey) -> Scored:
            return self._score_batch(adapted[key], batch, key)

        return score_in_batches(queries, groups, score_batch, is_streamed=True)

    def group_by_batch_key(self, queries: Queries, horizons: np.ndarray) -> dict[BatchKey, np.ndarray]:
        usual = self.options.candidates
        n_candidates = np.array([2 * usual if n >= LONG_HISTORY else usual for n in queries.histories.lengths.tolist()])
        n_extra = extra_candidates(queries, n_candidates)
        return group_rows(map(BatchKey, horizons.tolist(), n_candidates.tolist(), n_extra.tolist()))

    def _score_batch(self, adapted: Adapted, batch: Queries, key: BatchKey) -> Scored:
        batch = batch._replace(horizon="visit" if key.horizon == VISIT else "step")
        evidence = adapted.gatherer.blank_evidence(batch, key.n_candidates, key.n_extra, n_slots=1)
        with adapted.gatherer.kernel_arguments(batch, key.n_candidates, key.n_extra) as arguments:
            logits = gather_and_score(*arguments, evidence, adapted.layers)
        self.cold_items.demote_rejected(logits, evidence.items)
        coverages = coverages_of(evidence.retrieval_stats, batch.histories.offsets, adapted.coverage_weights)
        probabilities = probabilities_of(logits, evidence.items, key.n_candidates, self.cold_items.is_cold, coverages)
        self.cold_items.lift(probabilities, batch.histories, evidence.items)
        return Scored.from_matrix(evidence.items, probabilities)

    @cached_property
    def cold_items(self) -> ColdItems:
        return ColdItems(self.tables, self.options, self._voided_items)

    def gatherer(self, target: tuple[int, ...]) -> Gatherer:
        plan = self.adapter.setup.config.plan
        return self._gatherers.get_or_compute(
            target, lambda: Gatherer(plan, self.tables.for_target(target), self.options.without)
        )

    def adapt_for(self, kind: Kind) -> Adapted:
        def make() -> Adapted:
            gatherer = self.gatherer(kind.target)
            network = self.adapter.network_for(gatherer)
            adaptation, coverage_weights = self.adapter.adaptation(kind)
            narrowed = adaptation._replace(readout=adaptation.readout[network.basis])
            return Adapted(gatherer, layers_of(network, narrowed), coverage_weights)

        return self._adapted.get_or_compute(kind, make)
