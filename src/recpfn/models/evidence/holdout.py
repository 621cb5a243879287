"""Holding events out of a log, so that they can serve as labelled examples of its own ways."""

from typing import NamedTuple

import numpy as np

from recpfn.data.sequences import Sequences, offsets_of
from recpfn.data.visits import opens_history, starts_of
from recpfn.retrieval.query import HISTORY

ANSWERS_A_BASKET = 8


class HeldOut(NamedTuple):
    """Answer n is event `positions[n]` of the log, and its history stops before event `ends[n]`."""

    log: Sequences
    kept: np.ndarray  # for each event, whether it stays in the tables
    positions: np.ndarray
    ends: np.ndarray
    ahead: bool  # whether they are about a later visit
    asked_at: np.ndarray | None = None
    starts: np.ndarray | None = None  # where each history starts, if not with its sequence

    @property
    def rest(self) -> Sequences:
        return self.log.keep(self.kept)

    @property
    def owners(self) -> np.ndarray:
        return np.searchsorted(self.log.offsets, self.positions, side="right") - 1

    def questions(self, rows: np.ndarray | slice) -> tuple[Sequences, np.ndarray, np.ndarray | None]:
        """The histories, the answers, and the times of asking."""
        log, positions, ends = self.log, self.positions[rows], self.ends[rows]
        starts = log.offsets[self.owners[rows]] if self.starts is None else self.starts[rows]
        asked_at = None if self.asked_at is None else self.asked_at[rows]
        return log.spans(np.maximum(starts, ends - HISTORY), ends), log.items[positions], asked_at


def hold_out_last(log: Sequences, most: int, rng: np.random.Generator) -> HeldOut:
    """Users' last events: up to `most`, and an eighth of the log. With few users, each gives up to an eighth."""
    lengths = log.lengths
    able = np.where(lengths > 1, np.maximum(lengths // 8, 1), 0)
    wanted = min(most, len(log.items) // 8)
    each = 1
    while np.minimum(able, each).sum() < min(wanted, able.sum()):
        each += 1 + each // 8
    taken, order = np.minimum(able, each), rng.permutation(len(log))
    taken[order] = np.diff(np.minimum(offsets_of(taken[order]), wanted))
    users = np.repeat(np.arange(len(log)), taken)
    positions = log.offsets[users + 1] - 1 - (np.arange(len(users)) - offsets_of(taken)[users])
    kept = np.ones(len(log.items), bool)
    kept[positions] = False
    return HeldOut(log, kept, positions, positions, ahead=False)


def hold_out_latest(log: Sequences, most: int, rng: np.random.Generator) -> HeldOut:
    """All that follows one cut in time, up to an eighth of the log. An answer's basket is not in its history."""
    assert log.times is not None
    times, place, first = log.times, np.arange(len(log.items)), opens_history(log)
    basket = starts_of(first | (times != np.roll(times, 1)))
    answerable = ~first[basket]
    basket_times = np.sort(times[answerable & (basket == place)])
    cut = np.sort(times)[-1 - len(times) // 8]
    kept = times <= (max(cut, basket_times[-most - 1]) if len(basket_times) > most else cut)

    positions = by_turns(np.flatnonzero(answerable & ~kept), basket, most, rng)
    return HeldOut(log, kept, positions, basket[positions], ahead=True, asked_at=times[positions])


def by_turns(positions: np.ndarray, basket: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """One random event from every basket, then a second from every basket, and so on."""
    positions = rng.permutation(positions)
    positions = positions[np.argsort(basket[positions], kind="stable")]
    turn = np.arange(len(positions)) - np.searchsorted(basket[positions], basket[positions])
    order = np.argsort(turn + rng.random(len(turn)))
    return positions[order[turn[order] < ANSWERS_A_BASKET][:most]]
