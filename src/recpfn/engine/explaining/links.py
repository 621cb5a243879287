"""What a log says for one suggestion: counts with each item of the history, and the sequences that show it."""

import math
from typing import NamedTuple

import numpy as np

from recpfn.dataset.dataset import Dataset
from recpfn.dataset.sequences import Sequences
from recpfn.scorer import Scorer
from recpfn.signals.cooccurrence.table import REACH
from recpfn.text.vectors import unit

MOST_LINKS = 30  # of the history's latest distinct items are looked at
MOST_SHOWN = 8  # sequences
MOST_EXAMINED = 2000  # of the item's events compete to be shown
AFTER_ITEM = 3  # events after the suggestion belong to a stretch
LATER_WEIGHT = 0.3  # of a history's item that stands after the suggestion, against one before it
ALIKE = 0.5  # the cosine from which an explanation mentions it


class PairCounts(NamedTuple):
    """How the suggestion stands to one item of the history."""

    item: int
    directly_after: int  # the times that the suggestion came right after it
    soon_after: int  # the times that it came within REACH steps, those included
    shared_histories: int  # the sequences that hold both
    likeness: float | None  # the cosine of their vectors


def likeness_of(vectors: np.ndarray | None, item: int, other: int) -> float | None:
    """Return the cosine of two items' vectors, or None if either has none."""
    if vectors is None or not vectors[item].any() or not vectors[other].any():
        return None
    return float(unit(vectors[item]) @ unit(vectors[other]))


def events_with(log: Sequences, item: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of an item's events, and the sequence that each belongs to."""
    positions = np.flatnonzero(log.items == item)
    return positions, np.searchsorted(log.offsets, positions, side="right") - 1


def lead_ups(log: Sequences, item: int) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each of an item's events, its sequence and the REACH items before it: latest first, and then -1."""
    positions, owners = events_with(log, item)
    before = positions[:, None] - np.arange(1, REACH + 1)
    return owners, np.where(before >= log.offsets[owners, None], log.items[np.maximum(before, 0)], -1)


def latest_distinct(history: np.ndarray) -> list[int]:
    return list(dict.fromkeys(history[::-1].tolist()))


def find_links(log: Sequences, vectors: np.ndarray | None, history: np.ndarray, item: int) -> list[PairCounts]:
    """Count how an item stands to each of the history's latest distinct items, latest first."""
    owners, earlier = lead_ups(log, item)
    with_item = log.take(np.unique(owners))
    owners_of_events = with_item.owners
    links = []
    for other in latest_distinct(history)[:MOST_LINKS]:
        is_other = earlier == other
        links.append(
            PairCounts(
                item=other,
                directly_after=int(is_other[:, 0].sum()),
                soon_after=int(is_other.any(1).sum()),
                shared_histories=len(np.unique(owners_of_events[with_item.items == other])),
                likeness=likeness_of(vectors, item, other),
            )
        )
    return links


def supporting_sequences(data: Dataset, scorer: Scorer, history: np.ndarray, item: int) -> list[list[int]]:
    """Return the supports that the transformer read, or for any other model the most telling stretches of the log."""
    if not hasattr(scorer, "supports_of"):
        return find_sequences(data.log, history, item)
    supports = scorer.supports_of(Sequences.from_lists([history.tolist()]))[0]
    return [row[row >= 0].tolist() for row in supports if row[0] >= 0]


def find_sequences(log: Sequences, history: np.ndarray, item: int) -> list[list[int]]:
    """Return stretches in which an item stands near the history's items, best first by the paper's Eq. 16."""
    weights: dict[int, float] = {}
    for age, other in enumerate(history[::-1][:MOST_LINKS].tolist()):
        weights.setdefault(other, math.exp(-age))
    positions, owners = events_with(log, item)
    starts = np.maximum(positions - REACH, log.offsets[owners])
    stretches = log.spans(starts, np.minimum(positions + 1 + AFTER_ITEM, log.offsets[owners + 1]))
    n_matches = np.bincount(stretches.owners, np.isin(stretches.items, list(weights)), len(positions))
    n_trivial = 1 if item in weights else 0

    scores: dict[tuple[int, ...], float] = {}
    for n in np.flatnonzero(n_matches > n_trivial)[:MOST_EXAMINED]:
        stretch = stretches[n].tolist()
        centre = positions[n] - starts[n]
        matches = [place for place, other in enumerate(stretch) if other in weights and place != centre]
        trimmed = tuple(stretch[min(matches[0], centre) : max(matches[-1], centre) + 1])
        scores[trimmed] = sum(
            weights[stretch[place]] / abs(centre - place) ** 0.5 * (1 if place < centre else LATER_WEIGHT)
            for place in matches
        )
    return [list(stretch) for stretch in sorted(scores, key=lambda stretch: -scores[stretch])[:MOST_SHOWN]]
