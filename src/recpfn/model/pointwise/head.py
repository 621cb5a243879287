"""What the customer and the relation network share: a gatherer and a network for each target, made when first asked."""

import numpy as np

from recpfn._native.memos import Memo
from recpfn.model.adaptation_cache import AdaptationCache
from recpfn.model.batches import extra_candidates, group_rows
from recpfn.model.options import Setup
from recpfn.model.pointwise.network import PointwiseNetwork
from recpfn.signals.core.queries import Queries
from recpfn.signals.core.table import Tables
from recpfn.signals.gathering.gatherer import Gatherer

ALL_LISTED = 16_000  # the longest list of which every item is scored


class PointwiseModel:
    """Scores each candidate by itself, from its gathered evidence."""

    name: str  # of its network in a checkpoint

    def __init__(self, setup: Setup, adaptations: AdaptationCache, tables: Tables) -> None:
        self.setup = setup
        self.config = setup.config.pointwise[self.name]
        self.adaptations = adaptations
        self.tables = tables
        self._gatherers = Memo()
        self._networks = Memo()

    def gatherer(self, target: tuple[int, ...]) -> Gatherer:
        return self._gatherers.get_or_compute(target, lambda: self.gatherer_on(self.tables.for_target(target)))

    def network(self, target: tuple[int, ...]) -> PointwiseNetwork:
        return self._networks.get_or_compute(target, lambda: self.network_on(self.gatherer(target).columns))

    def gatherer_on(self, tables: Tables) -> Gatherer:
        return Gatherer(self.config.plan, tables, self.setup.options.without)

    def network_on(self, columns: np.ndarray) -> PointwiseNetwork:
        return PointwiseNetwork(self.name, self.setup.weights, columns, self.config.n_features)


def pointwise_groups(queries: Queries, usual: int) -> dict[tuple[int, int], np.ndarray]:
    """Group queries by their numbers of unfiltered and of extra candidates.

    No candidate's score depends on the others, so a query with extra candidates needs only those.
    """
    n_extra = extra_candidates(queries, np.full(len(queries.histories), usual), ALL_LISTED)
    return group_rows(zip(np.where(n_extra > 0, 0, usual).tolist(), n_extra.tolist(), strict=True))
