"""Lists for people with no history: what sells now, leaning to what their segments prefer."""

import numpy as np

from recpfn.models.scorer import Queries, Scored
from recpfn.tables.demand import DEMAND
from recpfn.tables.segments import SEGMENTS, has_segments, lifts_of
from recpfn.tables.table import Tables


def welcome(tables: Tables, queries: Queries) -> Scored | None:
    if queries.segments is None or not has_segments(tables):
        return None
    table, eligible = tables[SEGMENTS], queries.eligible
    codes, kinds = np.unique(queries.segments * np.isin(queries.segments, table.codes), axis=0, return_inverse=True)
    lists: list[np.ndarray] = [np.empty(0)] * len(kinds)
    scores, depth = list(lists), queries.depth + eligible.barred.lengths.max()
    for kind, own in enumerate(codes):
        chances = tables[DEMAND].scores * np.exp(lifts_of(table, own, tables.n_items))
        shared = eligible.best_sellers[np.argsort(-chances[eligible.best_sellers], kind="stable")[:depth]]
        for n in np.flatnonzero(kinds.ravel() == kind).tolist():
            lists[n] = shared if eligible.only is None else eligible.only[n]
            scores[n] = chances[lists[n]]
    return Scored.of(np.array([len(items) for items in lists]), np.concatenate(lists), np.concatenate(scores))
