"""Making lists for a resolved call with a snapshot's ranker. Every question about items ends here."""

from functools import partial

import numpy as np

from recpfn.dataset.dataset import Dataset
from recpfn.engine.co_buyers import without_lone_links
from recpfn.engine.ranking.diversity import Vectors
from recpfn.engine.ranking.exploring import Unproven, launch_times, new_items, thompson_weights
from recpfn.engine.ranking.pools import BOOSTED, FAVOURED
from recpfn.engine.ranking.ranked import FALLBACK, Ranked
from recpfn.engine.ranking.ranker import Ranker, Ranking, ScoredBatch, ScoreFunction, Taste
from recpfn.engine.ranking.variant_preferences import VariantPreferences
from recpfn.engine.ranking.variants import VariantRanker
from recpfn.engine.request import NO_EXPOSURE, Exposure
from recpfn.engine.resolving import Resolved
from recpfn.engine.snapshot import Snapshot
from recpfn.model.scorer import EvidenceScorer
from recpfn.scorer import Scorer
from recpfn.signals.core.queries import Queries, Scored
from recpfn.signals.demand.popularity import robust_counts


def make_lists(
    snapshot: Snapshot,
    resolved: Resolved,
    k: int,
    score_batch: ScoreFunction | None = None,
    ranker: Ranker | None = None,
    taste: Taste | None = None,
) -> Ranked:
    """Score, rank and fill each query's list.

    Args:
        snapshot: What answers.
        resolved: The queries and their constraints.
        k: The length of a list.
        score_batch: Scores a batch. By default the model does.
        ranker: By default the snapshot's, whose best-sellers are those of the queries' target.
        taste: What variants are chosen by. By default it is the queries' own histories.
    """
    constraints = resolved.constraints
    products = snapshot.products
    by_model = partial(_score_in_public, snapshot) if resolved.is_public else partial(score_by_model, snapshot.scorer)
    ranking = Ranking(
        queries=resolved.queries,
        constraints=constraints,
        k=k,
        score_batch=score_batch or by_model,
        unproven=_unproven(snapshot, resolved.exposure) if constraints.explored_share else None,
        names=resolved.names,
        seed=snapshot.model.settings.seed,
        taste=taste or Taste(constraints.histories),
    )
    of_products = ranker or ranker_for(snapshot, resolved.queries.target)
    if products is None:
        return of_products.rank(ranking)
    of_variants = of_products.cache.get_or_compute_from(
        "variants",
        [products],
        lambda: VariantRanker(of_products, products, VariantPreferences(snapshot.data, products)),
    )
    return of_variants.rank(ranking)


def score_by_model(scorer: Scorer, queries: Queries, _: np.ndarray) -> ScoredBatch:
    """Let the model score a batch. Queries with no history get what it offers to cold users, as fallback rows."""
    if len(queries.histories.items):
        return ScoredBatch(scorer.score_with_favoured(queries))
    return ScoredBatch(scorer.score_cold_users(queries) or Scored.nothing(len(queries.histories)), FALLBACK)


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


def _score_in_public(snapshot: Snapshot, queries: Queries, rows: np.ndarray) -> ScoredBatch:
    batch = score_by_model(snapshot.scorer, queries, rows)
    if batch.source == FALLBACK or not snapshot.scorer.links_items:
        return batch
    n_items = len(snapshot.model_data.items)
    return ScoredBatch(without_lone_links(snapshot.co_buyers, queries.histories, batch.scored, n_items))


def _unproven(snapshot: Snapshot, exposure: Exposure | None) -> Unproven:
    """Return the items to explore, weighted by what the service has seen of them."""
    data = snapshot.data
    counts = exposure or NO_EXPOSURE

    def find() -> Unproven:
        items = data.cache.get_or_compute("new items", lambda: _new_items(snapshot))
        n_shown = np.zeros(len(snapshot.model_data.items))
        n_taken = np.zeros_like(n_shown)
        for item_id, count in counts.shown.items():
            if (item := snapshot.item_ids.number(item_id)) >= 0:
                item = item if snapshot.products is None else snapshot.products.of_item[item]
                n_shown[item] += count
                n_taken[item] += counts.taken.get(item_id, 0)
        return Unproven(items, thompson_weights(n_shown[items], n_taken[items]))

    return data.cache.get_or_compute_from("unproven", [counts.shown], find)


def _new_items(snapshot: Snapshot) -> np.ndarray:
    data = snapshot.model_data
    launched = launch_times(snapshot.data)
    if snapshot.products is not None:
        variants = snapshot.products.variants
        launched = np.fmin.reduceat(launched[variants.items], variants.offsets[:-1])
    events = data.events
    first_sold = np.full(len(data.items), np.inf)
    if events.settled.times is not None:
        np.minimum.at(first_sold, events.settled.items, events.settled.times)
        if events.recent is not None:
            np.minimum.at(first_sold, events.recent.items, events.recent.columns["times"])
    start = min(float(first_sold.min()), events.end)
    first_sold[np.isinf(first_sold)] = np.nan
    return new_items(launched, first_sold, events.popularity(len(data.items)), start, events.end)
