"""What a log says for one suggestion, as far as enough users share it for it to be shown to anyone."""

from typing import NamedTuple

import numpy as np

from recpfn.dataset.sequences import Sequences
from recpfn.engine.explaining.links import ALIKE, MOST_LINKS, MOST_SHOWN, latest_distinct, lead_ups, likeness_of

FEWEST_USERS = 5
LONGEST_PATTERN = 4  # items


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


class Pattern(NamedTuple):
    """An unbroken run from an item of the history to the suggestion."""

    items: list[int]
    users: int


class Shared(NamedTuple):
    users: int  # who had the suggestion
    links: list[SharedLink]  # strongest first
    patterns: list[Pattern]


def find_shared(histories: Sequences, vectors: np.ndarray | None, history: np.ndarray, item: int) -> Shared:
    """Find what speaks for an item in `histories`, which has one sequence for each user."""
    owners, earlier = lead_ups(histories, item)
    with_item = histories.take(np.unique(owners))
    owners_of_events = with_item.owners
    recent = [other for other in latest_distinct(history) if other != item][:MOST_LINKS]
    links = []
    for other in recent:
        is_other = earlier == other
        link = SharedLink(
            item=other,
            directly_after=_count_if_enough(owners[is_other[:, 0]]),
            soon_after=_count_if_enough(owners[is_other.any(1)]),
            both=_count_if_enough(owners_of_events[with_item.items == other]),
            likeness=likeness_of(vectors, item, other),
        )
        if link.soon_after or link.both or link.is_alike:
            links.append(link)
    links.sort(key=lambda link: (-(link.soon_after or 0), -(link.both or 0)))
    return Shared(len(with_item), links, _patterns(owners, earlier, recent, item))


def _count_if_enough(users: np.ndarray) -> int | None:
    count = len(np.unique(users))
    return count if count >= FEWEST_USERS else None


def _patterns(owners: np.ndarray, earlier: np.ndarray, recent: list[int], item: int) -> list[Pattern]:
    patterns = []
    for n_steps in range(1, LONGEST_PATTERN):
        starts_in_history = np.isin(earlier[:, n_steps - 1], recent)
        runs = earlier[starts_in_history, :n_steps][:, ::-1]
        once_a_user = np.unique(np.column_stack([owners[starts_in_history], runs]), axis=0)[:, 1:]
        for run, count in zip(*np.unique(once_a_user, axis=0, return_counts=True), strict=True):
            if count >= FEWEST_USERS:
                patterns.append(Pattern([*run.tolist(), item], int(count)))
    return sorted(patterns, key=lambda pattern: -pattern.users)[:MOST_SHOWN]
