"""Scores for given pairs of a user and an item, on the scale of that user's lists."""

from typing import NamedTuple

import numpy as np

from recpfn._native.threads import blocks_of
from recpfn.dataset.sequences import Sequences, find_in, offsets_of, positions_in
from recpfn.engine.lists import ranker_for
from recpfn.engine.questions.item_pages import probabilities_of
from recpfn.engine.request import Request
from recpfn.engine.resolving import resolve
from recpfn.engine.snapshot import Snapshot
from recpfn.engine.subjects import Subjects
from recpfn.model.batches import ALL_SCORED
from recpfn.signals.core.queries import Queries

QUERIES_AT_ONCE = 2048


class PairScores(NamedTuple):
    scores: np.ndarray  # for each of the subjects' pairs


def answer(snapshot: Snapshot, request: Request, subjects: Subjects) -> PairScores:
    """Score each pair as a list would. An item that is unknown or disliked gets 0.

    Where lists leave out the user's own items, those get the scores that they have in a list which includes them.
    """
    assert subjects.pairs is not None
    owners, items = subjects.pairs
    is_known = items >= 0
    if snapshot.products is not None:
        items = snapshot.products.of_item[items]
    n_items = len(snapshot.model_data.items)
    cells, cell_of_pair = np.unique((owners.astype(np.int64) * n_items + items)[is_known], return_inverse=True)
    cell_scores = np.zeros(len(cells))
    waiting = np.arange(len(cells))
    for asked in (request, request.replace(exclude_seen=False)):
        if len(waiting):
            queries = resolve(snapshot, asked, subjects).queries
            is_barred = find_in(queries.eligible.barred.cells(n_items), cells[waiting]) >= 0
            eligible = waiting[~is_barred]
            cell_scores[eligible] = _score_cells(snapshot, queries, *np.divmod(cells[eligible], n_items))
            waiting = waiting[is_barred]
    scores = np.zeros(len(items))
    scores[is_known] = cell_scores[cell_of_pair]
    return PairScores(scores)


def _score_cells(snapshot: Snapshot, queries: Queries, owners: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Score pairs that are sorted by query. A query with more items than a model scores at once is asked again."""
    place_in_query = np.arange(len(owners)) - np.searchsorted(owners, owners)
    starts = np.flatnonzero(place_in_query % ALL_SCORED == 0)
    lists = Sequences(offsets_of(np.diff(starts, append=len(owners))), items.astype(np.int32))
    ranker = ranker_for(snapshot, queries.target)
    has_history = queries.histories.lengths[owners[starts]] > 0
    scores = np.zeros(len(items))
    for rows in (np.flatnonzero(has_history), np.flatnonzero(~has_history)):
        for block in blocks_of(len(rows), QUERIES_AT_ONCE):
            taken = rows[block]
            batch = queries.take_with_repeats(owners[starts[taken]])
            places = positions_in(lists.offsets[taken], lists.offsets[taken + 1])
            scores[places] = probabilities_of(snapshot.scorer, ranker, batch, lists.take(taken))
    return scores
