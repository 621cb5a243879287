"""Holding events out of a log, so that they can serve as labelled examples."""

from typing import NamedTuple

import numpy as np

from recpfn.dataset.sequences import Sequences, offsets_of
from recpfn.retrieval.query import HISTORY

ANSWERS_A_BASKET = 8


class HeldOut(NamedTuple):
    """Answer n is event `positions[n]` of the log, and its history stops before event `ends[n]`."""

    log: Sequences
    kept: np.ndarray  # for each event, whether it stays in the tables
    positions: np.ndarray
    ends: np.ndarray
    ahead: bool  # whether the answers are of a later visit
    asked_at: np.ndarray | None = None
    starts: np.ndarray | None = None  # where each history starts, if not with its sequence

    @property
    def rest(self) -> Sequences:
        return self.log.keep(self.kept)

    @property
    def owners(self) -> np.ndarray:
        return np.searchsorted(self.log.offsets, self.positions, side="right") - 1

    def questions(self, rows: np.ndarray | slice) -> tuple[Sequences, np.ndarray, np.ndarray | None]:
        """Return the histories, the answers and the times of asking of some of the examples."""
        ends = self.ends[rows]
        starts = self.log.offsets[self.owners[rows]] if self.starts is None else self.starts[rows]
        histories = self.log.spans(np.maximum(starts, ends - HISTORY), ends)
        return histories, self.log.items[self.positions[rows]], None if self.asked_at is None else self.asked_at[rows]


def hold_out_last(log: Sequences, most: int, rng: np.random.Generator) -> HeldOut:
    """Hold out users' last events: at most `most`, and an eighth of the log. With few users, each gives several."""
    spare = np.where(log.lengths > 1, np.maximum(log.lengths // 8, 1), 0)
    wanted = min(most, len(log.items) // 8)
    per_user = 1
    while np.minimum(spare, per_user).sum() < min(wanted, spare.sum()):
        per_user += 1 + per_user // 8
    taken = np.minimum(spare, per_user)
    order = rng.permutation(len(log))
    taken[order] = np.diff(np.minimum(offsets_of(taken[order]), wanted))
    users = np.repeat(np.arange(len(log)), taken)
    from_end = np.arange(len(users)) - offsets_of(taken)[users]
    positions = log.last_positions[users] - from_end
    kept = np.ones(len(log.items), bool)
    kept[positions] = False
    return HeldOut(log, kept, positions, positions, ahead=False)


def by_turns(positions: np.ndarray, basket: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Pick one random event from every basket, then a second from every basket, and so on."""
    positions = rng.permutation(positions)
    positions = positions[np.argsort(basket[positions], kind="stable")]
    turns = np.arange(len(positions)) - np.searchsorted(basket[positions], basket[positions])
    order = np.argsort(turns + rng.random(len(turns)))
    return positions[order[turns[order] < ANSWERS_A_BASKET][:most]]
