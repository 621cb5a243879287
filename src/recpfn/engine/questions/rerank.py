"""Reranking a search: its results in an order between the search engine's and this user's.

Each item gets a cost from its place in the engine's order, or from the engine's score, and another from its place in
ours. `personal` weighs the two. The engine's cost rises faster, so a poor match does not leap to the top.
"""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recpfn.dataset.sequences import Sequences
from recpfn.engine.keys import distinct_keys
from recpfn.engine.lists import make_lists, ranker_for
from recpfn.engine.questions.item_pages import probabilities_of
from recpfn.engine.ranking.ranked import MODEL, SEARCH, Ranked
from recpfn.engine.ranking.ranker import ScoredBatch, Taste
from recpfn.engine.request import Request
from recpfn.engine.resolving import resolve
from recpfn.engine.snapshot import Snapshot
from recpfn.engine.subjects import Subjects, is_per_query
from recpfn.errors import DataError
from recpfn.ingest.ids import as_series, id_text
from recpfn.signals.core.queries import Queries, Scored

ENGINE_STEEPNESS = 2.0  # the cost of the engine's rank n is this times log n
SCORE_RANGE = 8.0  # the cost of an engine's score of 0, against 0 for its best
OUR_SLACK = 2.0  # the cost of our rank n is log(n + this), so our first few count as nearly equal
TIE_WEIGHT = 1e-9  # of the user's taste, which then only chooses among variants that the engine ranks alike


class Reranked(NamedTuple):
    ranked: Ranked  # an item of -1 is one that is not known
    unknown: pl.Series  # the ids of those, in order


def answer(snapshot: Snapshot, request: Request, subjects: Subjects) -> Reranked:
    """Rerank the results for one subject."""
    ids, engine_costs = _results(request.found)
    named = snapshot.item_ids.all_named_by(ids)
    resolved = resolve(snapshot, request, subjects)
    resolved.constraints.restrict(Sequences(np.array([0, len(named.items)]), named.items))
    items = snapshot.as_products(named).items
    known, first_places = np.unique(items, return_index=True)
    costs = engine_costs[named.owners[first_places]] + 1e-9 * first_places  # which settles ties by the engine's order

    def score_batch(queries: Queries, _: np.ndarray) -> ScoredBatch:
        lists = Sequences(np.array([0, len(known)]), known)
        is_personal = request.personal > 0 and len(queries.histories.items) > 0 and len(known) > 0
        scores = np.zeros(len(known))
        blended = costs
        if is_personal:
            scores = probabilities_of(snapshot.scorer, ranker_for(snapshot, queries.target), queries, lists)
            our_ranks = np.argsort(np.lexsort((costs, -scores))) + 1
            blended = (1 - request.personal) * costs + request.personal * np.log(our_ranks + OUR_SLACK)
        return ScoredBatch(
            Scored(lists.offsets, known, scores), MODEL if is_personal else SEARCH, keys=np.exp(-blended)
        )

    is_unknown = named.lengths == 0
    is_unknown &= _passes_lists(request, ids)
    constraints = resolved.constraints
    personal = request.personal if len(resolved.queries.histories.items) else 0
    variant_costs = np.zeros(len(snapshot.data.items))
    variant_costs[named.items] = (1 - personal) * engine_costs[named.owners]
    taste = Taste(constraints.histories, max(personal, TIE_WEIGHT), variant_costs)

    def make_page(offset: int, size: int) -> Ranked:
        of_page = resolved._replace(constraints=constraints.for_page(offset))
        return make_lists(snapshot, of_page, size, score_batch, taste=taste)

    if constraints.explored_share:  # each page has a draw of its own
        ranked = Ranked.merge([make_page(*page) for page in constraints.page_bounds(request.k)])
    else:
        ranked = make_page(0, constraints.offset + request.k)
    return _with_unknown(ranked, ids.filter(is_unknown), np.flatnonzero(is_unknown), constraints.offset, request.k)


def _results(found: Any) -> tuple[pl.Series, np.ndarray]:
    """Return the distinct ids of a search's results, best first, and their costs."""
    if not isinstance(found, Mapping):
        ids, _ = distinct_keys(found, "the results")
        return ids, ENGINE_STEEPNESS * np.log1p(np.arange(len(ids)))
    ids, _ = distinct_keys(list(found), "the results")
    if len(ids) < len(found):
        raise DataError("Two of the results are the same id, as 7 and '7' are.")
    if faulty := [score for score in found.values() if not isinstance(score, Real) or not math.isfinite(score)]:
        raise DataError(f"The search's scores must be numbers, and {faulty[0]!r:.60} is none.")
    scores = np.array(list(found.values()), float)
    order = np.argsort(-scores, kind="stable")
    best = scores.max(initial=-np.inf)
    return ids.gather(order), SCORE_RANGE * (best - scores[order]) / max(best - scores.min(initial=0), 1e-30)


def _passes_lists(request: Request, ids: pl.Series) -> np.ndarray:
    """Mark the ids that `allow` and `deny` let through. Those are the only rules that apply to an unknown item."""
    passes = np.ones(len(ids), bool)
    for name, wanted in (("allow", True), ("deny", False)):
        if (listed := request.rules.get(name)) is not None and not is_per_query(listed):
            passes &= ids.is_in(id_text(as_series(listed, name), name).implode()).to_numpy() == wanted
    return passes


def _with_unknown(ranked: Ranked, unknown: pl.Series, places: np.ndarray, offset: int, k: int) -> Reranked:
    """Put the unknown ids back at their places, or as near as a shortened list allows, and cut out the page."""
    places = np.minimum(places, len(ranked.items) + np.arange(len(places)))
    before = places - np.arange(len(places))
    filling = Ranked(queries=0, ranks=0, items=-1, scores=0.0, sources=SEARCH, propensities=1.0)  # type: ignore[arg-type]
    whole = Ranked(*(np.insert(column, before, value) for column, value in zip(ranked, filling, strict=True)))
    whole = whole._replace(ranks=np.arange(len(whole.ranks)) + 1)
    return Reranked(whole.take(slice(offset, offset + k)), unknown.filter((places >= offset) & (places < offset + k)))
