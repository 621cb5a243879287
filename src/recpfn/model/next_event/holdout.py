"""Holding events out of a log as labelled examples, to match one kind of question: its horizon, types and carts."""

from typing import NamedTuple, Self

import numpy as np

from recpfn.dataset.sequences import Sequences, offsets_of, positions_in
from recpfn.dataset.visits import are_targets, latest_start, starts_history, starts_order, starts_visit
from recpfn.model.horizons import LATEST, STEP, TIMING, VISIT
from recpfn.signals.core.query import HISTORY
from recpfn.signals.core.table import Tables
from recpfn.signals.strengths import has_strengths

ANSWERS_A_BASKET = 8
SEQUENCES_AN_EXAMPLE = 10  # at most so many are looked at, which bounds the work on a large log
MOST_EVENTS = 2_000_000  # and at most so many events
GUEST_SHARE = 0.5  # the share of the examples of carts that omit the user's earlier events
HELD_OUT_ONE_IN = 8  # at most one in so many events leaves the tables
TARGETS_ONE_IN = 4  # likewise for a target, whose examples are scarcer
GROUPS_ONE_IN = 4  # likewise of one user's visits or orders
CART_SIZE_SKEW = 1.5  # the greater it is, the likelier a small cart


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
    def owners(self) -> np.ndarray:
        return np.searchsorted(self.log.offsets, self.positions, side="right") - 1

    def with_answers(self, rows: np.ndarray) -> Self:
        """Return only these examples. The other held-out events stay out of the tables."""
        return self._replace(
            positions=self.positions[rows],
            ends=self.ends[rows],
            asked_at=None if self.asked_at is None else self.asked_at[rows],
            starts=None if self.starts is None else self.starts[rows],
        )

    def questions(self, rows: np.ndarray | slice) -> tuple[Sequences, np.ndarray, np.ndarray | None]:
        """Return the histories, the answers and the times of asking of some of the examples."""
        ends = self.ends[rows]
        starts = self.log.offsets[self.owners[rows]] if self.starts is None else self.starts[rows]
        histories = self.log.spans(np.maximum(starts, ends - HISTORY), ends)
        return histories, self.log.items[self.positions[rows]], None if self.asked_at is None else self.asked_at[rows]


def hold_out_last(log: Sequences, most: int, rng: np.random.Generator) -> HeldOut:
    """Hold out users' last events: at most `most`, and an eighth of the log. With few users, each gives several."""
    spare = np.where(log.lengths > 1, np.maximum(log.lengths // HELD_OUT_ONE_IN, 1), 0)
    wanted = min(most, len(log.items) // HELD_OUT_ONE_IN)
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


def sample_round_robin(positions: np.ndarray, basket: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Pick one random event from every basket, then a second from every basket, and so on."""
    positions = rng.permutation(positions)
    positions = positions[np.argsort(basket[positions], kind="stable")]
    turns = np.arange(len(positions)) - np.searchsorted(basket[positions], basket[positions])
    order = np.argsort(turns + rng.random(len(turns)))
    return positions[order[turns[order] < ANSWERS_A_BASKET][:most]]


class _Answers(NamedTuple):
    """What each event of a log would be like as an answer."""

    is_eligible: np.ndarray  # whether it can be one
    group: np.ndarray  # the first of the events that leave the tables with it: its visit, or its order
    starts: np.ndarray  # of its history
    ends: np.ndarray

    def eligible_groups(self) -> np.ndarray:
        """Return the groups that have an answer, in rising order."""
        groups = self.group[self.is_eligible]
        return groups[np.diff(groups, prepend=-1) > 0]


def hold_out_for(
    tables: Tables, horizon: int, most: int, rng: np.random.Generator, spares_targets: bool = False
) -> HeldOut:
    """Hold out examples for a horizon and the tables' target.

    LATEST and VISIT share one cut in time, and so their tables. For a STEP, or if users share no clock, it is users'
    last events that are held out. With `spares_targets`, at least half of the target's events stay in the tables.
    Where each user buys once, the examples would otherwise see a log with no purchase in it.

    Weak events are subsampled as answers, so that lists aim at strong ones. The probability of keeping an answer is its
    strength divided by that of its user's strongest event.
    """
    held = _hold_out(tables, horizon, most, rng, spares_targets)
    if not has_strengths(tables):
        return held
    strengths = tables.log.strengths
    strongest = np.zeros(len(tables.log), np.float32)  # of each user's events
    np.maximum.at(strongest, tables.log.owners, strengths)
    thresholds = rng.random(len(held.positions)) * strongest[held.owners]
    return held.with_answers(strengths[held.positions] > thresholds)


def _hold_out(tables: Tables, horizon: int, most: int, rng: np.random.Generator, spares_targets: bool) -> HeldOut:
    log = tables.log
    if horizon == STEP and not tables.target and log.orders is None and log.disliked is None:
        return hold_out_last(log, most, rng)
    by_time = bool(tables[TIMING].is_shared) and horizon != STEP
    users = _sample_users(log, by_time, most, rng)
    sample = log.take(users)
    positions = positions_in(log.offsets[users], log.offsets[users + 1])  # in the log, of the sample's events
    is_target = are_targets(sample, tables.target)
    budget = len(log.items) // (TARGETS_ONE_IN if tables.target else HELD_OUT_ONE_IN)  # of events that may leave
    most_groups = most
    if spares_targets and tables.target:
        n_target_orders = int(np.count_nonzero(is_target & starts_order(sample)))
        most_groups = min(most, n_target_orders // 2)

    if by_time:
        steps = _steps(sample, is_target, rng)
        visits = _visits(sample, is_target)
        answers = visits if horizon == VISIT else steps
        times = sample.column("times")
        earliest = np.partition(log.column("times"), -1 - budget)[-1 - budget]
        cut = max(earliest, min(_cut(times, steps, most_groups, earliest), _cut(times, visits, most_groups, earliest)))
        is_held = times > cut
        kept = log.column("times") <= cut
    else:
        answers = _visits(sample, is_target) if horizon == VISIT else _steps(sample, is_target, rng)
        is_held = _last_groups(sample, answers, most_groups, budget, rng)
        kept = np.ones(len(log.items), bool)
        kept[positions[is_held]] = False

    is_answer = answers.is_eligible & is_held[answers.group]
    if horizon == LATEST:  # the latest step follows an event that the tables lack too
        is_answer &= is_held[answers.ends - 1]
    chosen = np.flatnonzero(is_answer)
    if by_time and len(groups := answers._replace(is_eligible=is_answer).eligible_groups()) > most:
        chosen = chosen[times[answers.group[chosen]] <= np.sort(times[groups])[most]]
    chosen = sample_round_robin(chosen, answers.group, most, rng)
    return HeldOut(
        log,
        kept,
        positions=positions[chosen],
        ends=positions[answers.ends[chosen]],
        ahead=horizon == VISIT,
        asked_at=None if horizon == STEP or sample.times is None else sample.times[answers.group[chosen]],
        starts=positions[answers.starts[chosen]],
    )


def _sample_users(log: Sequences, latest_first: bool, most: int, rng: np.random.Generator) -> np.ndarray:
    """Return the users among whom examples are sought: those who were active last, or random ones."""
    users = np.flatnonzero(log.lengths > 1)
    if len(users) <= SEQUENCES_AN_EXAMPLE * most and len(log.items) <= MOST_EVENTS:
        return users
    priorities = -log.column("times")[log.last_positions[users]] if latest_first else rng.random(len(users))
    users = users[np.argsort(priorities, kind="stable")[: SEQUENCES_AN_EXAMPLE * most]]
    users = users[log.lengths[users] <= MOST_EVENTS // 4]
    return np.sort(users[log.lengths[users].cumsum() <= MOST_EVENTS])


def _visits(log: Sequences, is_target: np.ndarray) -> _Answers:
    """Any event of a later visit answers the history before that visit."""
    visit = latest_start(starts_visit(log))
    return _Answers(is_target & ~starts_history(log)[visit], visit, log.offsets[log.owners], visit)


def _steps(log: Sequences, is_target: np.ndarray, rng: np.random.Generator) -> _Answers:
    """An order's first few lines make a cart, and its other lines answer that. Small carts are the likeliest."""
    is_first_line = starts_order(log)
    first_lines = np.flatnonzero(is_first_line)
    sizes = np.diff(first_lines, append=len(is_first_line))
    cart_sizes = np.minimum(np.floor(sizes ** rng.random(len(sizes)) ** CART_SIZE_SKEW), sizes - 1).astype(int)
    follows_browsing = (log.column("orders")[first_lines - 1] == 0) & ~starts_history(log)[first_lines]
    cart_sizes[follows_browsing & (rng.random(len(sizes)) < 0.5)] = 0  # so its first line is a step too
    is_guest = (cart_sizes > 0) & (rng.random(len(sizes)) < GUEST_SHARE)

    order_number = is_first_line.cumsum() - 1
    order_start = first_lines[order_number]
    starts = np.where(is_guest[order_number], order_start, log.offsets[log.owners])
    ends = order_start + cart_sizes[order_number]
    return _Answers(is_target & (np.arange(len(ends)) >= ends) & (ends > starts), order_start, starts, ends)


def _cut(times: np.ndarray, answers: _Answers, most: int, earliest: float) -> float:
    """Return the time that `most` groups follow. A kind of answer that the log lacks does not move the cut."""
    moments = np.sort(times[answers.eligible_groups()])
    if len(moments) > most:
        return moments[-most - 1]
    return earliest if len(moments) else np.inf


def _last_groups(log: Sequences, answers: _Answers, most: int, budget: int, rng: np.random.Generator) -> np.ndarray:
    """Mark users' last groups, and all that follows those. With few users, each gives up to a quarter of theirs."""
    groups = answers.eligible_groups()
    owners = log.owners[groups]
    counts = np.bincount(owners, minlength=len(log))
    from_end = offsets_of(counts)[owners + 1] - 1 - np.arange(len(groups))
    costs = np.where(from_end == 0, log.offsets[owners + 1], np.roll(groups, -1)) - groups
    order = np.argsort(from_end + rng.random(len(log))[owners])
    order = order[from_end[order] <= counts[owners[order]] // GROUPS_ONE_IN][:most]
    taken = groups[order[costs[order].cumsum() <= budget]]
    first_held = log.offsets[1:].copy()
    np.minimum.at(first_held, log.owners[taken], taken)
    return np.arange(len(log.items)) >= first_held[log.owners]
