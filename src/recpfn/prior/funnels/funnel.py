"""Event types: a log of views gains carts, purchases and a fourth kind, at rates that differ from world to world."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recpfn.dataset.event_batch import EventBatch
from recpfn.dataset.sequences import Sequences
from recpfn.dataset.visits import latest_start, starts_visit
from recpfn.io.time_units import DAY
from recpfn.prior.world import log_uniform

VIEW, CART, PURCHASE, OTHER = range(1, 5)


class _Derived(NamedTuple):
    """Events of one type that follow from the views."""

    event_type: int
    happens: np.ndarray  # for each view
    times: np.ndarray  # likewise


def with_funnel(log: Sequences, n_items: int, rng: np.random.Generator) -> Sequences:
    """Return a log with event types, from one of timed views."""
    derived = _derive_events(log, n_items, rng)
    views = np.concatenate([np.flatnonzero(part.happens) for part in derived])
    times = np.concatenate([part.times[part.happens] for part in derived]).round()
    types = np.concatenate([np.full(part.happens.sum(), part.event_type, np.uint8) for part in derived])
    events = EventBatch(log.owners[views], log.items[views], {"times": times, "types": types})
    typed = events.take(times <= log.column("times").max()).sequences(len(log))
    if rng.random() < 0.3:
        typed = _first_of_each_type(typed, n_items)
    if rng.random() < 0.2:
        typed = _with_orders(typed)
    return typed


def _derive_events(log: Sequences, n_items: int, rng: np.random.Generator) -> list[_Derived]:
    times = log.column("times")
    size = len(times)
    user_and_item = log.owners.astype(np.int64) * n_items + log.items
    _, pair, views_of_pair = np.unique(user_and_item, return_inverse=True, return_counts=True)
    opens = starts_visit(log)
    last_of_visit = np.append(np.flatnonzero(opens)[1:], size) - 1
    visit_ends = times[last_of_visit[opens.cumsum() - 1]]

    propensity = rng.lognormal(0, rng.uniform(0.2, 1.2), n_items)[log.items]
    propensity *= rng.lognormal(0, 0.6, len(log))[log.owners]
    propensity *= views_of_pair[pair] ** rng.uniform(-0.5, 0.7)
    propensity *= np.where(times == visit_ends, log_uniform(rng, 1, 4), 1)  # the last thing looked at
    is_wanted = rng.random(size) < log_uniform(rng, 0.04, 0.35) * propensity / propensity.mean()

    def draw_later_times(moments: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Return times soon after these, soon after the visit's end, or days later, with these three probabilities."""
        choice = rng.choice(3, size, p=probabilities)
        seconds = rng.lognormal(4, 0.8, size)
        days_later = moments + DAY * rng.lognormal(0.3, 1.2, size)
        return seconds + np.choose(choice, [moments, np.maximum(visit_ends, moments), days_later])

    is_carted = is_wanted & (rng.random(size) < rng.choice([0.03, rng.random(), 0.95]))
    cart_times = draw_later_times(times, rng.dirichlet([6, 1, 1]))
    buy_times = draw_later_times(np.where(is_carted, cart_times, times), rng.dirichlet([1.5, 1.5, 1]))
    is_bought = is_wanted & (rng.random(size) < np.where(is_carted, rng.uniform(0.3, 0.9), rng.uniform(0.2, 0.9)))
    is_bought_again = is_bought & (rng.random(size) < log_uniform(rng, 0.01, 0.4))
    is_marked = rng.random(size) < log_uniform(rng, 0.002, 0.1) * np.where(is_wanted, log_uniform(rng, 0.3, 8), 1)

    # Some purchases have no view in the log, and some users stop looking at what they have bought.
    is_logged = ~is_wanted | (rng.random(size) >= log_uniform(rng, 0.02, 0.8))
    first_bought = np.full(len(views_of_pair), np.inf)
    np.minimum.at(first_bought, pair[is_bought], buy_times[is_bought])
    is_logged &= (times < first_bought[pair]) | (rng.random(size) < rng.random())
    is_viewed_again = is_wanted & (rng.random(size) < rng.uniform(0, 0.8))
    return [
        _Derived(VIEW, is_logged, times),
        _Derived(VIEW, is_viewed_again, times + (buy_times - times) * rng.random(size)),
        _Derived(CART, is_carted, cart_times),
        _Derived(PURCHASE, is_bought, buy_times),
        _Derived(PURCHASE, is_bought_again, buy_times + DAY * rng.lognormal(2.5, 0.8, size)),
        _Derived(OTHER, is_marked, times + 5),
    ]


def _first_of_each_type(log: Sequences, n_items: int) -> Sequences:
    """Keep one event of each type for a user and an item, as some exports do."""
    keys = np.ravel_multi_index((log.owners, log.items, log.column("types")), (len(log), n_items, OTHER + 1))
    is_first = np.zeros(len(log.items), bool)
    is_first[np.unique(keys, return_index=True)[1]] = True
    return log.keep(is_first)


def _with_orders(log: Sequences) -> Sequences:
    """Make one order of the purchases that follow each other in a visit."""
    is_purchase = log.column("types") == PURCHASE
    first_lines = latest_start(starts_visit(log) | ~is_purchase | ~np.roll(is_purchase, 1))
    return replace(log, times=log.column("times")[first_lines], orders=np.where(is_purchase, first_lines + 1, 0))
