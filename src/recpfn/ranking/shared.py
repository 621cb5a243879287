"""What a log says for one suggestion, as far as enough users share it for it to be shown to anyone."""

from typing import NamedTuple

import numpy as np

from recpfn.data.sequences import Sequences
from recpfn.ranking.reasons import ALIKE, LINKED, SHOWN, lead_ups, likeness_of

FEWEST_USERS = 5
LONGEST_PATTERN = 4


class SharedLink(NamedTuple):
    """Each number counts users, however often one did it, and is None under FEWEST_USERS."""

    item: int  # of the history
    directly_after: int | None
    soon_after: int | None
    both: int | None
    likeness: float | None  # of their vectors, which say nothing of anyone

    @property
    def is_alike(self) -> bool:
        return (self.likeness or 0) >= ALIKE


class Shared(NamedTuple):
    users: int
    links: list[SharedLink]  # strongest first
    patterns: list[
        tuple[list[int], int]
    ]  # unbroken runs from an item of the history to the suggestion, and their users


def find_shared(histories: Sequences, vectors: np.ndarray | None, history: np.ndarray, item: int) -> Shared:
    """`histories` has one sequence for each user."""
    owners, earlier = lead_ups(histories, item)
    company = histories.take(np.unique(owners))
    recent, company_owners = [n for n in dict.fromkeys(history[::-1].tolist()) if n != item][:LINKED], company.owners

    def users(found: np.ndarray) -> int | None:
        return count if (count := len(np.unique(found))) >= FEWEST_USERS else None

    links = []
    for other in recent:
        met, likeness = earlier == other, likeness_of(vectors, item, other)
        counts = users(owners[met[:, 0]]), users(owners[met.any(1)]), users(company_owners[company.items == other])
        if any(counts) or (likeness or 0) >= ALIKE:
            links.append(SharedLink(other, *counts, likeness))
    patterns = []
    for steps in range(1, LONGEST_PATTERN):
        rows = np.isin(earlier[:, steps - 1], recent)
        walked = np.unique(np.column_stack([owners[rows], earlier[rows, :steps][:, ::-1]]), axis=0)[:, 1:]
        for run, count in zip(*np.unique(walked, axis=0, return_counts=True), strict=True):
            if count >= FEWEST_USERS:
                patterns.append(([*run.tolist(), item], int(count)))
    links.sort(key=lambda link: (-(link.soon_after or 0), -(link.both or 0)))
    return Shared(len(company), links, sorted(patterns, key=lambda pattern: -pattern[1])[:SHOWN])
