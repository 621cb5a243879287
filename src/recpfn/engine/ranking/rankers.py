"""A snapshot's rankers, which know its best-sellers and how alike its items are."""

from functools import partial

import numpy as np

from recpfn.dataset.dataset import Dataset
from recpfn.engine.ranking.diversity import Vectors
from recpfn.engine.ranking.pools import BOOSTED, FAVOURED
from recpfn.engine.ranking.ranker import Ranker
from recpfn.engine.snapshot import Snapshot
from recpfn.model.scorer import EvidenceScorer
from recpfn.signals.demand.popularity import robust_counts


def ranker_for(snapshot: Snapshot, target: tuple[int, ...] = ()) -> Ranker:
    """Return the ranker whose best-sellers are those of these event types."""
    return snapshot.cache.get_or_compute(("ranker", target), lambda: _build_ranker(snapshot, target))


def item_vectors(snapshot: Snapshot) -> Vectors:
    """Return what gives items' vectors. It must not refer to the snapshot, as a cycle keeps old tables alive."""
    if isinstance(snapshot.scorer, EvidenceScorer):
        return snapshot.scorer.vectors_of
    return partial(_vectors_in, snapshot.model_data)


def _build_ranker(snapshot: Snapshot, target: tuple[int, ...]) -> Ranker:
    scorer = snapshot.scorer
    data = snapshot.model_data
    popularity = scorer.demand(target)
    if popularity is None:
        popularity = robust_counts(scorer.usable_events(data.events.histories), len(data.items), snapshot.partitioning)
    return Ranker(popularity, item_vectors(snapshot), FAVOURED if isinstance(scorer, EvidenceScorer) else BOOSTED)


def _vectors_in(data: Dataset, items: np.ndarray) -> np.ndarray | None:
    vectors = data.item_info.vectors
    return None if vectors is None else vectors[items]
