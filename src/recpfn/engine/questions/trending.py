"""What is trending: the items that will have the most events in the coming period, overall or among some users."""

import numpy as np

from recpfn.baselines import best_by
from recpfn.dataset.source import Source
from recpfn.dataset.visits import as_evidence
from recpfn.engine.lists import item_vectors, make_lists
from recpfn.engine.ranking.ranked import FALLBACK, MODEL, Ranked
from recpfn.engine.ranking.ranker import Ranker, ScoredBatch
from recpfn.engine.request import Request
from recpfn.engine.resolving import resolve, target_numbers, users_among
from recpfn.engine.snapshot import Snapshot
from recpfn.engine.subjects import Subjects
from recpfn.model.scorer import EvidenceScorer
from recpfn.signals.core.queries import Queries
from recpfn.signals.core.table import Tables


def answer(snapshot: Snapshot, request: Request, subjects: Subjects) -> Ranked:
    """Return the same list for each subject. Only items with events are in it, unless a rule puts others there."""
    target = target_numbers(snapshot.data, request.target)
    users = users_among(snapshot.data, request.among)
    ranker = snapshot.trend_rankers.get_or_compute_from(target, [users], lambda: _ranker(snapshot, target, users))
    trends = ranker.popularity

    def score_batch(queries: Queries, _: np.ndarray) -> ScoredBatch:
        scored = best_by(trends, queries)
        favoured = queries.eligible.favoured
        for n in range(0 if favoured is None else len(favoured.masks)):
            assert favoured is not None
            scored = scored.append_each(
                best_by(trends, queries._replace(eligible=queries.eligible._replace(best_sellers=favoured.pools[n])))
            )
        return ScoredBatch(scored)

    resolved = resolve(snapshot, request.replace(target=None, exclude_seen=False), subjects)
    ranked = make_lists(snapshot, resolved, request.k, score_batch, ranker)
    is_dropped = np.isin(ranked.sources, (MODEL, FALLBACK)) & (ranked.scores <= 0)
    if not is_dropped.any():
        return ranked
    n_dropped = is_dropped.cumsum() - np.append(0, is_dropped.cumsum())[np.searchsorted(ranked.queries, ranked.queries)]
    return ranked._replace(ranks=ranked.ranks - n_dropped).take(~is_dropped)


def _ranker(snapshot: Snapshot, target: tuple[int, ...], users: np.ndarray | None) -> Ranker:
    scorer = snapshot.scorer
    data = snapshot.model_data
    if users is None and isinstance(scorer, EvidenceScorer):
        tables = scorer.tables.for_target(target)
    else:
        histories = data.events.histories if users is None else data.events.histories.take(users)
        tables = Tables(Source(as_evidence(histories), len(data.items)), target)
    return Ranker(scorer.trends(tables), item_vectors(snapshot))
