"""Event types: a log of views gains carts, purchases and a fourth kind, at rates that differ from world to world."""

from dataclasses import replace

import numpy as np

from recpfn.dataset.arrivals import Arrivals
from recpfn.dataset.sequences import Sequences
from recpfn.dataset.visits import latest_start, starts_visit
from recpfn.prior.world import log_uniform

VIEW, CART, PURCHASE, OTHER = range(1, 5)
DAY = 86_400


def with_funnel(log: Sequences, n_items: int, rng: np.random.Generator) -> Sequences:
    """`log` has times."""
    owners, times, size = log.owners, log.column("times"), len(log.items)
    pairs = owners.astype(np.int64) * n_items + log.items
    _, same, views = np.unique(pairs, return_inverse=True, return_counts=True)
    keenness = rng.lognormal(0, rng.uniform(0.2, 1.2), n_items)[log.items] * rng.lognormal(0, 0.6, len(log))[owners]
    keenness *= views[same] ** rng.uniform(-0.5, 0.7)
    opens = starts_visit(log)
    visit_ends = times[np.append(np.flatnonzero(opens)[1:], size)[opens.cumsum() - 1] - 1]
    keenness *= np.where(times == visit_ends, log_uniform(rng, 1, 4), 1)  # the last thing looked at
    wanted = rng.random(size) < log_uniform(rng, 0.04, 0.35) * keenness / keenness.mean()

    def delayed(moments: np.ndarray, chances: np.ndarray) -> np.ndarray:
        """At once, at the visit's end, or days later."""
        when, soon = rng.choice(3, size, p=chances), rng.lognormal(4, 0.8, size)
        return soon + np.choose(
            when, [moments, np.maximum(visit_ends, moments), moments + DAY * rng.lognormal(0.3, 1.2, size)]
        )

    carted = wanted & (rng.random(size) < rng.choice([0.03, rng.random(), 0.95]))
    cart_times = delayed(times, rng.dirichlet([6, 1, 1]))
    buy_times = delayed(np.where(carted, cart_times, times), rng.dirichlet([1.5, 1.5, 1]))
    bought = wanted & (rng.random(size) < np.where(carted, rng.uniform(0.3, 0.9), rng.uniform(0.2, 0.9)))
    again = bought & (rng.random(size) < log_uniform(rng, 0.01, 0.4))
    marked = rng.random(size) < log_uniform(rng, 0.002, 0.1) * np.where(wanted, log_uniform(rng, 0.3, 8), 1)
    seen = ~wanted | (rng.random(size) >= log_uniform(rng, 0.02, 0.8))  # the rest is bought with no look that is logged
    first_bought = np.full(len(views), np.inf)
    np.minimum.at(first_bought, same[bought], buy_times[bought])
    seen &= (times < first_bought[same]) | (rng.random(size) < rng.random())
    looked_again = wanted & (rng.random(size) < rng.uniform(0, 0.8))
    parts = [
        (VIEW, seen, times),
        (VIEW, looked_again, times + (buy_times - times) * rng.random(size)),
        (CART, carted, cart_times),
        (PURCHASE, bought, buy_times),
        (PURCHASE, again, buy_times + DAY * rng.lognormal(2.5, 0.8, size)),
        (OTHER, marked, times + 5),
    ]
    columns = {"times": np.concatenate([moments[rows] for _, rows, moments in parts]).round()}
    columns["types"] = np.concatenate([np.full(rows.sum(), kind, np.uint8) for kind, rows, _ in parts])
    rows = np.concatenate([np.flatnonzero(rows) for _, rows, _ in parts])
    typed = Arrivals(owners[rows], log.items[rows], columns).take(columns["times"] <= times.max()).sequences(len(log))
    if rng.random() < 0.3:  # as exports that keep one event of each type for a user and an item
        keys, firsts = (
            (typed.owners.astype(np.int64) * n_items + typed.items) * 5 + typed.column("types"),
            np.zeros(len(typed.items), bool),
        )
        firsts[np.unique(keys, return_index=True)[1]] = True
        typed = typed.keep(firsts)
    if rng.random() < 0.2:  # purchases that follow each other are one order
        is_purchase = typed.column("types") == PURCHASE
        firsts = latest_start(starts_visit(typed) | ~is_purchase | ~np.roll(is_purchase, 1))
        typed = replace(typed, times=typed.column("times")[firsts], orders=(firsts + 1) * is_purchase)
    return typed
