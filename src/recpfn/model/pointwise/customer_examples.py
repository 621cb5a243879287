"""Examples for the customer network: pairs of a user and an item at a cut, with what happened in a window after it.

Every pair with an event is kept. The others are sampled: many of those that were retrieved, and a few of the rest.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from recpfn._native.threads import blocks_of, each_in_parallel
from recpfn.dataset.parts import IN_MEMORY, Partitioning
from recpfn.dataset.sequences import Sequences
from recpfn.dataset.visits import are_targets, starts_visit
from recpfn.model.pointwise.cuts import STEP_UNITS, Cut
from recpfn.model.pointwise.fitting import Rows
from recpfn.signals.core.calendar import CALENDAR, visit_pause
from recpfn.signals.core.queries import Eligible, Queries
from recpfn.signals.demand.sales import MIDDLING_SALES, SALES
from recpfn.signals.gathering.gatherer import Gatherer

RETRIEVED = 320  # candidates of each user
RETRIEVED_KEPT = 0.12  # the share of those that are sampled
N_RANDOM = 24  # items that are drawn for each user, the more popular the likelier
MOST_EVENTS = 1500  # of one user's window. One who has more is no ordinary customer
OLDER_CUT = 0.8  # the weight of a cut against the one after it
WINDOW_GROWTH = 0.85  # the odds of a purchase grow with the window to this power
BLOCK = 64  # users


class CustomerExamples(NamedTuple):
    candidates: np.ndarray
    queries: np.ndarray
    log_propensities: np.ndarray  # of the pair's being sampled, whatever happened
    is_sampled: np.ndarray
    weights: np.ndarray  # how many users its user stands for
    ages: np.ndarray  # of its cut: 0 for the latest
    delays: np.ndarray  # from the cut to the pair's first target event, in the calendar's units, or infinity
    visit_sizes: np.ndarray  # the target events of the user's first visit in the window that had any, or 0
    in_visit: np.ndarray  # whether the item had one of those

    @classmethod
    def join(cls, parts: Sequence[Self], partitioning: Partitioning = IN_MEMORY) -> Self:
        return cls(*partitioning.join_arrays(parts))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(part[rows] for part in self))

    def for_visit(self, partitioning: Partitioning = IN_MEMORY) -> Rows:
        """Return rows that ask whether the item is in the user's next visit."""
        return self._rows(self.in_visit, self.visit_sizes > 0, 0.0, partitioning)

    def for_window(self, units: float, partitioning: Partitioning = IN_MEMORY) -> Rows:
        """Return rows that ask whether the user takes the item within so many units of the calendar."""
        return self._rows(self.delays <= units, np.ones_like(self.in_visit), window_offset(units), partitioning)

    def _rows(self, is_success: np.ndarray, is_asked: np.ndarray, offset: float, partitioning: Partitioning) -> Rows:
        rows = np.flatnonzero(is_asked & (is_success | self.is_sampled))
        successes = np.where(is_success[rows], self.weights[rows], np.float32(0))
        offsets = np.float32(offset) - self.log_propensities[rows]
        features = partitioning.take(self.candidates, rows), partitioning.take(self.queries, rows)
        return Rows(*features, offsets, successes, self.weights[rows] - successes)


def window_offset(units: float) -> float:
    """Return how much higher the logits are expected to be for this window than for one step between cuts."""
    return WINDOW_GROWTH * math.log(units / STEP_UNITS)


def customer_examples(
    gatherer: Gatherer, cut: Cut, window: float, n_users: int, age: int, rng: np.random.Generator
) -> CustomerExamples:
    """Label about `n_users` of those who were known at the cut. `age` is the number of later cuts."""
    tables = cut.tables
    users, weights = _sample_users(cut, window, n_users, rng)
    segments = tables.source.segments_after(users, tables.log.lengths[users])
    propensities = np.sqrt(tables[SALES].sums[:-1, MIDDLING_SALES] + 0.2).astype(float)
    propensities /= propensities.sum()
    random_items = rng.choice(tables.n_items, (len(users), N_RANDOM), p=propensities).astype(np.int32)
    random_propensities = -np.expm1(N_RANDOM * np.log1p(-np.minimum(propensities, 0.999)))
    draws = rng.random((len(users), RETRIEVED), np.float32)
    everything = np.ones(tables.n_items, bool)

    def label(block: slice) -> CustomerExamples:
        outcomes = _outcomes(cut, users[block], window)
        drawn = Sequences.from_matrix(random_items[block])
        listed = outcomes.items.append_each(drawn).distinct()
        queries = Queries(
            tables.log.take(users[block]),
            Eligible(everything, gatherer.best_sellers, Sequences.empty(len(listed)), only=listed),
            asked_at=np.full(len(listed), cut.time),
            horizon="visit",
            segments=None if segments is None else segments[block],
        )
        evidence = gatherer.gather(queries, RETRIEVED, int(listed.lengths.max()))
        rows, places = np.nonzero(evidence.items >= 0)
        items = evidence.items[rows, places]
        cells = rows.astype(np.int64) * tables.n_items + items
        is_retrieved = places < RETRIEVED
        is_drawn = np.isin(cells, drawn.cells(tables.n_items))
        is_sampled = np.where(
            is_retrieved, draws[block][rows, np.minimum(places, RETRIEVED - 1)] < RETRIEVED_KEPT, is_drawn
        )
        delays, in_visit = outcomes.of(cells, tables.n_items)
        kept = np.flatnonzero(is_sampled | np.isfinite(delays))
        return CustomerExamples(
            candidates=evidence.candidates[rows[kept], places[kept]].astype(np.float16),
            queries=evidence.queries[rows[kept]].astype(np.float16),
            log_propensities=np.log(np.where(is_retrieved, RETRIEVED_KEPT, random_propensities[items])[kept]).astype(
                np.float32
            ),
            is_sampled=is_sampled[kept],
            weights=(OLDER_CUT**age * weights[block])[rows[kept]].astype(np.float32),
            ages=np.full(len(kept), age, np.uint8),
            delays=delays[kept],
            visit_sizes=outcomes.items.keep(outcomes.in_visit).lengths[rows[kept]].astype(np.float32),
            in_visit=in_visit[kept],
        )

    return CustomerExamples.join(each_in_parallel(label, blocks_of(len(users), BLOCK)), tables.partitioning)


class _Outcomes(NamedTuple):
    """Some users' target events in a window."""

    items: Sequences
    delays: np.ndarray
    in_visit: np.ndarray

    def of(self, cells: np.ndarray, n_items: int) -> tuple[np.ndarray, np.ndarray]:
        """Return, for cells of a (users, items) matrix, the first event's delay and if it is of the first visit."""
        known, firsts = np.unique(self.items.cells(n_items), return_index=True)
        places = np.searchsorted(known, cells)
        places[np.append(known, -1)[places] != cells] = len(known)
        delays = np.append(self.delays[firsts], np.float32(np.inf))
        in_visit = np.append(self.in_visit[firsts], False)
        return delays[places], in_visit[places]


def _outcomes(cut: Cut, users: np.ndarray, window: float) -> _Outcomes:
    calendar = cut.tables[CALENDAR]
    later = cut.after(users, window)
    visits = starts_visit(later, visit_pause(calendar)).cumsum()
    is_kept = are_targets(later, cut.tables.target)
    is_kept &= np.arange(len(is_kept)) - later.offsets[later.owners] < MOST_EVENTS
    targets = later.keep(is_kept)
    visits = visits[is_kept]
    delays = ((targets.column("times") - cut.time) / calendar.unit).astype(np.float32)
    return _Outcomes(targets, delays, visits == visits[targets.offsets[targets.owners]])


def _sample_users(cut: Cut, window: float, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return some known users and their weights. Those who come back in the window are the likelier to be taken."""
    known = np.flatnonzero(cut.tables.log.lengths > 0)
    has_later_events = cut.ends[known] < cut.log.offsets[known + 1]
    next_times = cut.log.column("times")[np.minimum(cut.ends[known], len(cut.log.items) - 1)]
    comes_back = has_later_events & (next_times <= cut.time + window)
    returning = rng.permutation(known[comes_back])[: 2 * count // 3]
    absent = rng.permutation(known[~comes_back])[: max(count - len(returning), 1) // 2 + count // 6]
    weight_of_returning = max(comes_back.sum(), 1) / max(len(returning), 1)
    weight_of_absent = (~comes_back).sum() / max(len(absent), 1) / weight_of_returning
    return np.concatenate([returning, absent]), np.repeat([1.0, weight_of_absent], [len(returning), len(absent)])
