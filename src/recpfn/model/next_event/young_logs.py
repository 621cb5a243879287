"""A young log's probabilities lean on title similarity and on the best-sellers, and less so as its events grow.

While most items have no events, few examples can be held out, and those show little of how often the next item is one
that the log has not had. The adapted network then ranks such items far too low. So its probabilities are mixed with a
simple model's, whose weight grows with the Good-Turing estimate of that share: the events on items that have only one.
"""

from typing import NamedTuple

import numpy as np

from recpfn._native.kernels import allocating_kernel, f32, greater, inline, lesser, row_or_blank, span
from recpfn._native.simd import dot
from recpfn.dataset.sequences import Sequences
from recpfn.signals.core.table import Tables
from recpfn.signals.demand.popularity import popularity_of
from recpfn.signals.text.table import TEXT, has_text
from recpfn.signals.vectors.profiles import SCALE

MATURE_EVENTS = 50_000  # from which the network answers alone
MATURE_UNSEEN_SHARE = 0.1  # and likewise under this share of events on items that the log has not had
MAX_WEIGHT = 0.95  # of the simple model
TITLE_SHARE = 1 / 3  # of the simple model's probability. The best-sellers have the rest
PRIOR_EVENTS = 300  # at which the best-sellers get half of their share
INVERSE_TEMPERATURE = 5.0  # of the softmax over cosines
LOOK_BACK = 5  # items of a history whose titles count
DECAY = 0.5  # of an item's weight with each step back


class SimpleModel(NamedTuple):
    """A mixture of the items whose titles are like the latest ones', and of the best-sellers."""

    weight: float  # beside the network
    vectors: np.ndarray
    neighbours: np.ndarray
    demand: np.ndarray  # each item's probability as a best-seller


def fit_simple_model(tables: Tables) -> SimpleModel | None:
    """Return the simple model of a young log with titles, or None if the network should answer alone."""
    n_events = len(tables.log.items)
    if n_events >= MATURE_EVENTS or not has_text(tables):
        return None
    n_singletons = np.count_nonzero(tables.log.event_counts(tables.n_items) == 1)
    unseen_share = (n_singletons + 1) / (n_events + 1)
    if unseen_share <= MATURE_UNSEEN_SHARE:
        return None
    youth = np.sqrt((unseen_share - MATURE_UNSEEN_SHARE) / (1 - MATURE_UNSEEN_SHARE))
    popularity = popularity_of(tables)
    return SimpleModel(
        weight=float(MAX_WEIGHT * youth * (1 - n_events / MATURE_EVENTS)),
        vectors=tables[TEXT].vectors,
        neighbours=tables[TEXT].neighbours,
        demand=popularity / np.float32(popularity.sum() + PRIOR_EVENTS),
    )


def simple_probabilities(model: SimpleModel, histories: Sequences, candidates: np.ndarray) -> np.ndarray:
    """Return the (queries, candidates) probabilities. None depends on the query's other candidates."""
    by_title = _title_probabilities(model, histories.offsets, histories.items, histories.event_weights, candidates)
    return TITLE_SHARE * by_title + (1 - TITLE_SHARE) * model.demand[candidates]


@allocating_kernel
def _title_probabilities(
    model: SimpleModel, offsets: np.ndarray, items: np.ndarray, event_weights: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """Average, over each history's latest items, a softmax of cosines that is normalised over the item's neighbours."""
    probabilities = np.zeros(candidates.shape)
    for query in range(len(candidates)):
        end = offsets[query + 1]
        latest = span(items, greater(offsets[query], end - LOOK_BACK), end)
        total_decay = (1 - DECAY ** len(latest)) / (1 - DECAY)
        for age in range(len(latest)):
            item = items[end - 1 - age]
            normaliser = 0.0
            for neighbour in row_or_blank(model.neighbours, item):
                normaliser += _similarity(model.vectors, item, neighbour) if neighbour >= 0 else 1.0
            weight = lesser(event_weights[end - 1 - age], f32(1)) * DECAY**age / total_decay / normaliser
            for place, candidate in enumerate(candidates[query]):
                if candidate >= 0:  # an unrelated title has the similarity 1, and gets nothing
                    probabilities[query, place] += weight * (_similarity(model.vectors, item, candidate) - 1)
        for item in latest:  # that an item is like itself is no reason to repeat it
            for place, candidate in enumerate(candidates[query]):
                if candidate == item:
                    probabilities[query, place] = 0
    return probabilities


@inline
def _similarity(vectors: np.ndarray, item: int, other: int) -> float:
    cosine = dot(row_or_blank(vectors, item), row_or_blank(vectors, other)) * SCALE * SCALE
    return np.exp(f32(INVERSE_TEMPERATURE) * greater(cosine, f32(0)))
