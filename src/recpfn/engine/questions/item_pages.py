"""What the questions of an item's page share: a stand-in for a model without relations, and a visitor's taste."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise

import numpy as np

from recpfn.arguments import Relation
from recpfn.dataset.sequences import Sequences, find_in
from recpfn.engine.lists import make_lists, ranker_for
from recpfn.engine.questions.support import score_supported
from recpfn.engine.ranking.ranked import Ranked
from recpfn.engine.ranking.ranker import Ranker, ScoredBatch, Taste
from recpfn.engine.request import Request
from recpfn.engine.resolving import DEFAULT_MODEL_CAN, Resolved, resolve
from recpfn.engine.snapshot import Snapshot
from recpfn.engine.subjects import Subjects
from recpfn.errors import DataError, warn
from recpfn.io.names import option
from recpfn.model.scorer import EvidenceScorer
from recpfn.scorer import Scorer
from recpfn.signals.core.queries import Queries, Scored

TASTE_POWER = 0.4  # of how much likelier the visitor is to choose an item than anyone is
LIFTS = (0.2, 30)  # the bounds of that
REWEIGHED = 48  # of each page's best candidates. The others count as being of no special interest


def related_lists(snapshot: Snapshot, request: Request, subjects: Subjects, relation: Relation) -> Ranked:
    """Return the items that stand in a relation to each subject's last item."""
    resolved = resolve(snapshot, request, subjects)
    if isinstance(snapshot.scorer, EvidenceScorer):
        resolved = resolved._replace(queries=resolved.queries._replace(relation=relation))
    else:
        snapshot.warn_once(
            f"This model cannot tell {relation} items from the next ones, and gives those. {DEFAULT_MODEL_CAN}"
        )
    return page_lists(snapshot, request, resolved, subjects.visitor)


def page_lists(snapshot: Snapshot, request: Request, resolved: Resolved, visitor: Subjects | None) -> Ranked:
    """Return the lists of items' pages. They lean to what a visitor likes, and leave out what they dislike."""
    request.refuse_options("An item's page", "exclude_seen", "only_seen", "horizon", "context", "within")
    scorer = snapshot.scorer
    score_page = partial(score_supported, snapshot, request.question)
    if visitor is None or not len(visitor.sequences.items):
        return make_lists(snapshot, resolved, request.k, score_page)
    if not isinstance(scorer, EvidenceScorer):
        warn(f"This model cannot use {option('user')}, and answers without. {DEFAULT_MODEL_CAN}")
        return make_lists(snapshot, resolved, request.k, score_page)

    if isinstance(request.at, Mapping):
        raise DataError(f"With {option('user')}, {option('at')} is the one moment of their visit.")
    about_visitor = Request(at=request.at, exclude_seen=False, horizon="auto", target=request.target)
    asked, visitor_constraints, *_ = resolve(snapshot, about_visitor, visitor)
    if not len(asked.histories.items):  # all their events are later than the time of asking
        return make_lists(snapshot, resolved, request.k, score_page)
    ranker = ranker_for(snapshot, asked.target)
    everyone = np.zeros(len(resolved.queries.histories), int)
    if len(asked.eligible.barred.items):
        resolved.constraints.deny(snapshot.variants_of(asked.eligible.barred).take(everyone))

    def score_batch(queries: Queries, rows: np.ndarray) -> ScoredBatch:
        batch = score_page(queries, rows)
        scored = batch.scored
        best_first = np.lexsort((-scored.scores, ~queries.eligible.allowed[scored.items], scored.owners))
        is_best = np.arange(len(best_first)) - scored.offsets[scored.owners] < REWEIGHED
        best = Sequences(scored.offsets, scored.items[best_first]).keep(is_best)
        lifts = _lifts(scorer, ranker, asked.take_with_repeats(everyone[: len(rows)]), best)
        weights = np.full(len(scored.items), LIFTS[0] ** TASTE_POWER)
        weights[best_first[is_best]] = np.clip(lifts, *LIFTS) ** TASTE_POWER
        return batch._replace(weights=weights)

    taste = Taste(visitor_constraints.histories.take(everyone).append_each(resolved.constraints.histories))
    return make_lists(snapshot, resolved, request.k, score_batch, taste=taste)


def probabilities_of(scorer: Scorer, ranker: Ranker, queries: Queries, lists: Sequences) -> np.ndarray:
    """Return the model's score for each item of each query's list, or 0 where it gives none.

    Either all the queries have a history, or none has.
    """
    n_items = len(ranker.popularity)
    eligible = ranker.everything(queries.eligible.barred)._replace(only=ranker.order.sort_lists(lists))
    queries = queries._replace(eligible=eligible, depth=int(lists.lengths.max(initial=1)))
    if len(queries.histories.items):
        scored = scorer.score(queries)
    else:
        scored = scorer.score_cold_users(queries) or Scored.nothing(len(lists))
    return np.append(scored.scores, 0)[find_in(scored.owners * n_items + scored.items, lists.cells(n_items))]


def _lifts(scorer: Scorer, ranker: Ranker, visitor: Queries, lists: Sequences) -> np.ndarray:
    """Return the visitor's probability of each listed item over its share of demand, relative to the median."""
    lifts = probabilities_of(scorer, ranker, visitor, lists) / ranker.smoothed_popularity(lists.items)
    medians = np.array([np.median(lifts[start:end]) if end > start else 1 for start, end in pairwise(lists.offsets)])
    return lifts / np.maximum(medians[lists.owners], 1e-30)
