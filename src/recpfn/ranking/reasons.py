"""What a log says for one suggestion: counts with each item of the history, and the sequences that show it."""

import math
from typing import NamedTuple

import numpy as np

from recpfn.data.sequences import Sequences
from recpfn.data.vectors import unit
from recpfn.tables.pairs import REACH

LINKED, SHOWN, EXAMINED = 30, 8, 2000  # latest items of the history; sequences; visits to the item that compete
ALIKE = 0.5  # the cosine from which an explanation mentions it


class Link(NamedTuple):
    item: int  # of the history
    directly_after: int  # times that the suggestion came right after it
    soon_after: int  # times that it came within REACH steps, those included
    shared_histories: int  # sequences that hold both
    likeness: float | None  # the cosine of their vectors


def likeness_of(vectors: np.ndarray | None, item: int, other: int) -> float | None:
    if vectors is None or not vectors[item].any() or not vectors[other].any():
        return None
    return float(unit(vectors[item]) @ unit(vectors[other]))


def visits_to(log: Sequences, item: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the item's events, and the sequence that each belongs to."""
    visits = np.flatnonzero(log.items == item)
    return visits, np.searchsorted(log.offsets, visits, side="right") - 1


def lead_ups(log: Sequences, item: int) -> tuple[np.ndarray, np.ndarray]:
    """For each visit to the item: its sequence, and the REACH items before it, latest first, then -1."""
    visits, owners = visits_to(log, item)
    before = visits[:, None] - np.arange(1, REACH + 1)
    return owners, np.where(before >= log.offsets[owners, None], log.items[np.maximum(before, 0)], -1)


def find_links(log: Sequences, vectors: np.ndarray | None, history: np.ndarray, item: int) -> list[Link]:
    """One for each of the history's latest distinct items, latest first."""
    owners, earlier = lead_ups(log, item)
    company = log.take(np.unique(owners))
    company_owners, links = company.owners, []
    for other in list(dict.fromkeys(history[::-1].tolist()))[:LINKED]:
        met, shared = earlier == other, len(np.unique(company_owners[company.items == other]))
        links.append(
            Link(other, int(met[:, 0].sum()), int(met.any(1).sum()), shared, likeness_of(vectors, item, other))
        )
    return links


def find_sequences(log: Sequences, history: np.ndarray, item: int) -> list[list[int]]:
    """Stretches in which the item stands near the history's items, best first by the weights of the paper's Eq. 16."""
    weights = {other: math.exp(-age) for age, other in reversed(list(enumerate(history[::-1][:LINKED].tolist())))}
    visits, owners = visits_to(log, item)
    stretches = log.spans(
        np.maximum(visits - REACH, log.offsets[owners]), np.minimum(visits + 4, log.offsets[owners + 1])
    )
    near = np.bincount(stretches.owners, np.isin(stretches.items, list(weights)), len(visits)) > (item in weights)
    scored: dict[tuple[int, ...], float] = {}
    for n in np.flatnonzero(near)[:EXAMINED]:
        stretch, centre = stretches[n].tolist(), min(visits[n] - log.offsets[owners[n]], REACH)
        met = [place for place, other in enumerate(stretch) if other in weights and place != centre]
        score = sum(weights[stretch[p]] / abs(centre - p) ** 0.5 * (1 if p < centre else 0.3) for p in met)
        scored[tuple(stretch[min(met[0], centre) : max(met[-1], centre) + 1])] = score
    return [list(stretch) for stretch in sorted(scored, key=lambda stretch: -scored[stretch])[:SHOWN]]
