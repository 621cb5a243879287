"""Everything that the evidence is read from, built once for a log. Its size is linear in events and items."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from recpfn.context.core import Core, link_core
from recpfn.context.pairs import Pairs, count_pairs
from recpfn.context.profiles import Text, build_profiles, factor_neighbours
from recpfn.context.timeline import Timeline, build_timeline
from recpfn.sequences import Sequences
from recpfn.threads import fixed_rounding

FACTS = np.dtype(
    [
        ("popularity", "f4"),
        ("repeat_rate", "f4"),  # of its events, the share by users who had it before
        ("again_rate", "f4"),  # and the share that it directly follows itself
        ("closing_rate", "f4"),  # and the share that end a history
        ("depth", "f4"),  # the mean log position at which it stands in histories
        ("shelf", "f4"),  # how late it stands among events of the same time, from -0.5 to 0.5
        ("has_text", "f4"),
        ("crowding", "f4"),  # the cosine to its tenth-nearest title
        ("kin_popularity", "f4"),  # of the items with the nearest titles
    ]
)


class Tables(NamedTuple):
    timeline: Timeline
    sorted_times: np.ndarray
    pairs: Pairs
    core: Core
    facts: np.ndarray  # (items,) of FACTS
    profiles: np.ndarray
    text_neighbours: np.ndarray
    factor_neighbours: np.ndarray
    has_clock: bool


def build_tables(log: Sequences, n_items: int, text: Text | None) -> Tables:
    popularity = log.popularity(n_items)
    timeline, sorted_times = build_timeline(log, n_items)
    pairs = count_pairs(timeline, popularity)
    chosen = sp.csr_array((np.ones(len(log.items), np.float32), (log.owners, log.items)), (len(log), n_items))
    chosen.data[:] = 1
    with fixed_rounding():
        profiles = build_profiles(chosen, pairs, popularity, text)
    core = link_core(chosen)
    facts = _item_facts(log, timeline, popularity, text)
    by_text = np.empty((n_items, 0), np.int32) if text is None else text.neighbours
    by_factors = factor_neighbours(profiles, popularity)
    return Tables(timeline, sorted_times, pairs, core, facts, profiles, by_text, by_factors, log.times is not None)


def _item_facts(log: Sequences, timeline: Timeline, popularity: np.ndarray, text: Text | None) -> np.ndarray:
    n_items, items, owners = len(popularity), timeline.items, timeline.owners
    events = np.diff(timeline.item_offsets)
    place = np.arange(len(items)) - log.offsets[owners]

    def mean_by_item(values: np.ndarray) -> np.ndarray:
        """Shrunk towards the whole log's mean, which is all that a rare item can go by."""
        return (np.bincount(items, values, n_items) + 3 * values.mean()) / (events + 3)

    first_time = np.zeros(len(items), bool)
    first_time[np.unique(owners.astype(np.int64) * n_items + items, return_index=True)[1]] = True
    facts = np.zeros(n_items, FACTS)
    facts["popularity"] = popularity
    facts["repeat_rate"] = mean_by_item(~first_time)
    facts["again_rate"] = mean_by_item((place > 0) & (items == np.roll(items, 1)))
    facts["closing_rate"] = mean_by_item(place == log.lengths[owners] - 1)
    facts["depth"] = mean_by_item(np.log1p(place))
    facts["shelf"] = _shelf_order(items, (place == 0) | (timeline.times != np.roll(timeline.times, 1)), n_items)
    if text is not None:
        facts["has_text"] = text.vectors.any(1)
        tenth, kin = text.neighbours[:, 9], text.neighbours[:, :5]
        facts["crowding"] = np.einsum("nd,nd->n", text.vectors, text.vectors[tenth]) * (tenth >= 0)
        facts["kin_popularity"] = np.expm1((np.log1p(popularity)[kin] * (kin >= 0)).mean(1))
    return facts


def _shelf_order(items: np.ndarray, opens_basket: np.ndarray, n_items: int) -> np.ndarray:
    """Tills and exports often list a basket in one fixed order. Estimate it, allowing for each item's company."""
    basket = np.cumsum(opens_basket) - 1
    size = np.bincount(basket)[basket]
    standing = (np.arange(len(items)) - np.flatnonzero(opens_basket)[basket] + 0.5) / size - 0.5
    shared = size > 1
    shelf, weight = np.zeros(n_items), np.bincount(items, shared, n_items) + 1
    for _ in range(4):
        company = np.bincount(basket, shelf[items])[basket] / size
        shelf = np.bincount(items, (standing + company) * shared, n_items) / weight
    return shelf
