"""A shop whose log is its orders: sets of things that go together, some bought again when they are due."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recpfn._native.kernels import allocating_kernel
from recpfn.dataset.sequences import Sequences, offsets_of
from recpfn.io.time_units import DAY
from recpfn.prior.sequences.behaviour import AGAIN, COMPLEMENT, REORDER, Habits, choose_items, sample_habits
from recpfn.prior.sequences.catalogue import EVERYTHING, FAMILY, LINE, SyntheticCatalogue, sample_catalogue
from recpfn.prior.world import log_uniform

REMEMBERED = 150  # of a user's latest lines may be bought again
LONGEST_HISTORY = 2000


class Rebuying(NamedTuple):
    """How the users of one world buy items again."""

    stickiness: np.ndarray  # of each item
    intervals: np.ndarray  # after which each item is due
    loyalty: np.ndarray  # of each user: the most that a line's probability of being a repeat can be
    sharpness: float  # of falling due
    fading: float  # of the memory of an item
    habit: float  # the power of the number of earlier purchases


def sample_orders(
    n_items: int, most_events: int, rng: np.random.Generator
) -> tuple[SyntheticCatalogue, Sequences, bool]:
    """Return the catalogue, the log with times from 0, and whether an item may be bought twice."""
    catalogue = sample_catalogue(n_items, rng)
    habits = _as_buyers(sample_habits(rng), rng)
    log = _sample_lines(n_items, most_events, rng)
    n_users = len(log)
    place_in_history = np.arange(len(log.items)) - log.offsets[log.owners]
    log = log.keep(place_in_history < (LONGEST_HISTORY if habits.repeats else n_items // 3))

    times = log.column("times")
    orders = log.column("orders")
    opens = np.diff(orders, prepend=0) != 0
    items = choose_items(catalogue, habits, log.offsets, times, opens, int(rng.integers(2**31)))
    if habits.repeats:
        rebuying = Rebuying(
            stickiness=catalogue.stickiness,
            intervals=rng.lognormal(np.log(log_uniform(rng, 0.02, 0.3)), rng.uniform(0.2, 1), n_items),
            loyalty=np.clip(log_uniform(rng, 0.05, 0.7) * rng.lognormal(0, 0.4, n_users), 0, 0.9),
            sharpness=rng.uniform(0, 4),
            fading=log_uniform(rng, 0.3, 8),
            habit=rng.uniform(0.3, 1.1),
        )
        _buy_again(log.offsets, items, times, rebuying, int(rng.integers(2**31)))

    is_first_in_order = np.zeros(len(items), bool)
    is_first_in_order[np.unique(orders * n_items + items, return_index=True)[1]] = True
    log = replace(log, items=items, times=np.round(times * DAY * log_uniform(rng, 90, 900)))
    return catalogue, log.keep(is_first_in_order), habits.repeats


def _as_buyers(habits: Habits, rng: np.random.Generator) -> Habits:
    """Return habits in which an order's lines go together. Most repeats are left to `_buy_again`."""
    repeats = bool(rng.random() < 0.85)
    moves = habits.moves.copy()
    moves[:, AGAIN:] = 0
    moves[0, [COMPLEMENT, FAMILY, LINE]] += moves[0].sum() * rng.gamma(0.7, 0.3, 3)
    totals = moves.sum(1)
    moves[:, EVERYTHING] += totals * log_uniform(rng, 0.05, 2)
    if repeats:
        moves[:, REORDER] += totals * 0.05
    return habits._replace(moves=moves, repeats=repeats, memory=rng.uniform(0.3, 0.9))


def _sample_lines(n_items: int, most_events: int, rng: np.random.Generator) -> Sequences:
    """Return a log that has its orders and times from 0 to 1, and no items yet."""
    mean_lines = min(log_uniform(rng, 1.5, 25), n_items / 30)
    mean_orders = log_uniform(rng, 1.5, 20)
    n_events = min(n_items * log_uniform(rng, 15, 120), most_events)
    n_users = int(n_events / mean_lines / mean_orders) + 12
    orders_of_user = np.ceil(rng.lognormal(np.log(mean_orders) - 0.3, 0.8, n_users)).astype(int)
    buyers = np.repeat(np.arange(n_users), orders_of_user)
    appetites = rng.normal(0, 0.5, n_users)
    lines_of_order = np.ceil(rng.lognormal(np.log(mean_lines) - 0.3 + appetites[buyers], 0.6)).astype(int)

    gaps = rng.gamma(log_uniform(rng, 0.8, 8), size=len(buyers))
    first_orders = offsets_of(orders_of_user)[:-1]
    before_user = np.cumsum(gaps)[first_orders] - gaps[first_orders]
    elapsed = np.cumsum(gaps) - before_user[buyers]
    spans = rng.random(n_users) ** log_uniform(rng, 0.1, 1)  # the share of the clock in which each user is a customer
    lifetimes = np.bincount(buyers, gaps) + gaps.mean() * rng.random(n_users)
    arrivals = rng.random(n_users) * (1 - spans)
    order_times = arrivals[buyers] + elapsed * (spans / lifetimes)[buyers]

    orders = np.repeat(np.arange(len(buyers)), lines_of_order)
    offsets = offsets_of(lines_of_order)[offsets_of(orders_of_user)]
    return Sequences(offsets, np.zeros(len(orders), np.int32), order_times[orders], orders=orders + 1)


@allocating_kernel
def _buy_again(offsets: np.ndarray, items: np.ndarray, times: np.ndarray, rebuying: Rebuying, seed: int) -> None:
    """Replace some lines by an item of an earlier order of that user, the more likely the more it is due."""
    np.random.seed(seed)
    n_items = len(rebuying.intervals)
    cumulative_weights = np.zeros(REMEMBERED)  # of the lines before the present order, latest first
    times_bought = np.zeros(n_items)
    weighed_at = np.full(n_items, -1)  # so that only an item's latest line has a weight
    for user in range(len(offsets) - 1):
        start = offsets[user]
        order_start = start
        total = 0.0
        for event in range(start, offsets[user + 1]):
            if times[event] > times[order_start]:
                order_start = event
                total = 0.0
                for age in range(min(event - start, REMEMBERED)):
                    item = items[event - 1 - age]
                    if weighed_at[item] != event:
                        since = times[event] - times[event - 1 - age]
                        due = min(since / rebuying.intervals[item], 1.0) ** rebuying.sharpness
                        memory = np.exp(-rebuying.fading * since)
                        total += rebuying.stickiness[item] * due * memory * times_bought[item] ** rebuying.habit
                    cumulative_weights[age] = total
                    weighed_at[item] = event
            if total > 0 and np.random.random() < rebuying.loyalty[user] * total / (total + 1):
                point = np.random.random() * total
                age = 0
                while cumulative_weights[age] < point:
                    age += 1
                items[event] = items[order_start - 1 - age]
            times_bought[items[event]] += 1
        times_bought[items[start : offsets[user + 1]]] = 0
