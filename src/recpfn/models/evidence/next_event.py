"""Answers "what comes next?": retrieve each query's candidates, and let the adapted network weigh their evidence."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from recpfn._native.memos import Memo
from recpfn.features.gathering import Evidence, Gatherer
from recpfn.models.evidence.adapter import Adapter, Kind
from recpfn.models.evidence.batches import extra_candidates, group_rows, score_in_batches
from recpfn.models.evidence.cold_items import ColdItems
from recpfn.models.evidence.coverage import coverage, signs_of
from recpfn.models.evidence.examples import LONG_HISTORY, padding_offsets
from recpfn.models.evidence.horizons import VISIT
from recpfn.models.evidence.network import Adaptation, Network
from recpfn.retrieval.queries import Eligible, Queries, Scored
from recpfn.tables.table import Tables


class BatchKey(NamedTuple):
    """Queries with the same key get the same numbers of candidates, so they can be scored together."""

    horizon: int
    n_candidates: int
    n_extra: int


class Adapted(NamedTuple):
    """The network, ready for one kind of question on one log."""

    gatherer: Gatherer
    network: Network
    adaptation: Adaptation
    coverage_weights: np.ndarray


class NextEventModel:
    """Gives each candidate the chance that it is the next event, or any one event of the next visit."""

    default_novelty = 0.0

    def __init__(self, adapter: Adapter, tables: Tables) -> None:
        self.adapter = adapter
        self.tables = tables
        self.options = adapter.setup.options
        self._gatherers = Memo()
        self._adapted = Memo()

    def score(self, queries: Queries, horizons: np.ndarray) -> Scored:
        """Score queries whose horizons and times of asking have been decided."""
        groups = self.group_by_batch_key(queries, horizons)
        adapted = {key: self.adapted(Kind(key.horizon, queries.exclude_seen, queries.target)) for key in groups}

        def score_batch(batch: Queries, key: BatchKey) -> Scored:
            evidence = self.gather(adapted[key].gatherer, batch, key)
            chances = self.chances(adapted[key], evidence, batch, key)
            self.cold_items.lift(chances, batch.histories, evidence.items)
            return Scored.from_matrix(evidence.items, chances)

        return score_in_batches(queries, groups, score_batch)

    def group_by_batch_key(self, queries: Queries, horizons: np.ndarray) -> dict[BatchKey, np.ndarray]:
        usual = self.options.candidates
        n_candidates = np.where(queries.histories.lengths >= LONG_HISTORY, 2 * usual, usual)
        n_extra = self.count_extra(queries.eligible, n_candidates)
        return group_rows(map(BatchKey, horizons.tolist(), n_candidates.tolist(), n_extra.tolist()))

    def count_extra(self, eligible: Eligible, n_candidates: np.ndarray) -> np.ndarray:
        return extra_candidates(eligible, n_candidates)

    def gather(self, gatherer: Gatherer, batch: Queries, key: BatchKey) -> Evidence:
        batch = batch._replace(horizon="visit" if key.horizon == VISIT else "step")
        return gatherer.gather(batch, key.n_candidates, key.n_extra)

    def chances(self, adapted: Adapted, evidence: Evidence, batch: Queries, key: BatchKey) -> np.ndarray:
        """Return the candidates' chances. Those that a filter or a rule added take no share of it from the others."""
        logits = self.cold_items.restrain(self.logits(adapted, evidence), evidence.items, key.n_candidates)
        unfiltered = slice(0, key.n_candidates)
        powers = np.exp(np.minimum(logits - logits[:, unfiltered].max(1, keepdims=True), 30))
        chances = np.minimum(powers / powers[:, unfiltered].sum(1, keepdims=True), 1)
        return chances * coverage(signs_of(evidence.strengths, batch.histories.lengths), adapted.coverage_weights)

    def logits(self, adapted: Adapted, evidence: Evidence) -> np.ndarray:
        offsets = padding_offsets(evidence.items)
        return adapted.network.logits(evidence.candidates, evidence.queries, offsets, adapted.adaptation)

    @cached_property
    def cold_items(self) -> ColdItems:
        floor = self.default_novelty if self.options.novelty is None else self.options.novelty
        return ColdItems(self.tables, 0 if "text" in self.options.without else floor)

    def gatherer(self, target: tuple[int, ...]) -> Gatherer:
        plan = self.adapter.setup.config.plan
        return self._gatherers.made(target, lambda: Gatherer(plan, self.tables.aimed_at(target), self.options.without))

    def adapted(self, kind: Kind) -> Adapted:
        def make() -> Adapted:
            gatherer = self.gatherer(kind.target)
            network = self.adapter.network_for(gatherer)
            adaptation, coverage_weights = self.adapter.adaptation(kind)
            narrowed = adaptation._replace(readout=adaptation.readout[network.basis])
            return Adapted(gatherer, network, narrowed, coverage_weights)

        return self._adapted.made(kind, make)
