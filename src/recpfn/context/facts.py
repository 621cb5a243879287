"""A few numbers about each item."""

import numpy as np

from recpfn.context.profiles import SCALE, Text
from recpfn.kernels import kernel, quick_log
from recpfn.sequences import Sequences
from recpfn.threads import blocks_of

FACTS = np.dtype(
    [
        ("popularity", "f4"),
        ("log_popularity", "f4"),  # log(1 + popularity)
        ("lean", "f4"),  # (1 + popularity) ** (1 / 8)
        ("built_popularity", "f4"),  # before any events were patched in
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
HABITS = ("repeat_rate", "again_rate", "closing_rate", "depth")


def item_facts(log: Sequences, popularity: np.ndarray, text: Text | None) -> np.ndarray:
    facts = np.zeros(len(popularity), FACTS)
    facts["built_popularity"] = popularity
    set_popularity(facts, popularity)
    events, sums = _sum_habits(log.offsets, log.items, len(facts))
    for name, values in zip(HABITS, sums.T, strict=True):
        # Shrunk towards the whole log's mean, which is all that a rare item can go by.
        facts[name] = (values + 3 * values.sum() / max(len(log.items), 1)) / (events + 3)
    facts["shelf"] = _shelf_order(_basket_offsets(log), log.items, len(facts))
    if text is not None:
        facts["has_text"] = text.vectors.any(1)
        for rows in blocks_of(len(facts), 1 << 16):
            tenth, kin = text.neighbours[rows, 9], text.neighbours[rows, :5]
            cosines = np.einsum("nd,nd->n", text.vectors[rows] * SCALE, text.vectors[tenth] * SCALE)
            facts["crowding"][rows] = cosines * (tenth >= 0)
            facts["kin_popularity"][rows] = np.expm1((facts["log_popularity"][kin] * (kin >= 0)).mean(1))
    return facts


def set_popularity(facts: np.ndarray, popularity: np.ndarray) -> None:
    facts["popularity"], facts["log_popularity"] = popularity, np.log1p(popularity)
    facts["lean"] = (popularity + 1) ** 0.125


def _basket_offsets(log: Sequences) -> np.ndarray:
    """Of the runs of events with one time. Without a clock, a sequence is one basket."""
    if log.times is None:
        return log.offsets
    opens = np.r_[True, log.times[1:] != log.times[:-1], True][: len(log.items) + 1]
    opens[log.offsets] = True
    return np.flatnonzero(opens)


@kernel
def _sum_habits(offsets: np.ndarray, items: np.ndarray, n_items: int) -> tuple[np.ndarray, np.ndarray]:
    events, sums, latest = np.zeros(n_items), np.zeros((n_items, 4)), np.full(n_items, -1, np.int32)
    for n in range(len(offsets) - 1):
        for event in range(offsets[n], offsets[n + 1]):
            item, place = items[event], event - offsets[n]
            events[item] += 1
            sums[item, 0] += latest[item] == n
            sums[item, 1] += place > 0 and item == items[event - 1]
            sums[item, 2] += event == offsets[n + 1] - 1
            sums[item, 3] += quick_log(1 + place)
            latest[item] = n
    return events, sums


@kernel
def _shelf_order(baskets: np.ndarray, items: np.ndarray, n_items: int) -> np.ndarray:
    """Tills and exports often list a basket in one fixed order. Estimate it, allowing for each item's company."""
    shelf = np.zeros(n_items)
    for _ in range(4):
        sums, weights = np.zeros(n_items), np.ones(n_items)
        for n in range(len(baskets) - 1):
            start, size, company = baskets[n], baskets[n + 1] - baskets[n], 0.0
            if size > 1:
                for place in range(size):
                    company += shelf[items[start + place]]
                for place in range(size):
                    sums[items[start + place]] += (place + 0.5 + company) / size - 0.5
                    weights[items[start + place]] += 1
        shelf = sums / weights
    return shelf
