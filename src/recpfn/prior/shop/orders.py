"""A shop whose log is its orders: sets of things that go together, some bought again when they are due."""

import numpy as np

from recpfn._native.kernels import allocating_kernel
from recpfn.dataset.sequences import Sequences, offsets_of
from recpfn.prior.wide.behaviour import AGAIN, COMPLEMENT, REORDER, choose_items, sample_habits
from recpfn.prior.wide.catalogue import EVERYTHING, FAMILY, LINE, SyntheticCatalogue, sample_catalogue
from recpfn.prior.world import log_uniform

REMEMBERED = 150  # of a user's latest lines may be bought again


def sample_orders(
    n_items: int, most_events: int, rng: np.random.Generator
) -> tuple[SyntheticCatalogue, Sequences, bool]:
    """The catalogue, the log with times from 0, and whether an item may be bought twice."""
    catalogue, habits = sample_catalogue(n_items, rng), sample_habits(rng)
    moves, repeats = habits.moves.copy(), bool(rng.random() < 0.85)
    moves[:, AGAIN:] = 0
    moves[0, [COMPLEMENT, FAMILY, LINE]] += moves[0].sum() * rng.gamma(0.7, 0.3, 3)
    moves[:, [EVERYTHING, REORDER]] += moves.sum(1, keepdims=True) * [log_uniform(rng, 0.05, 2), 0.05 * repeats]
    habits = habits._replace(moves=moves, repeats=repeats, memory=rng.uniform(0.3, 0.9))

    lines, orders = min(log_uniform(rng, 1.5, 25), n_items / 30), log_uniform(rng, 1.5, 20)
    users = int(min(n_items * log_uniform(rng, 15, 120), most_events) / lines / orders) + 12
    counts = np.ceil(rng.lognormal(np.log(orders) - 0.3, 0.8, users)).astype(int)
    owners = np.repeat(np.arange(users), counts)
    sizes = np.ceil(rng.lognormal(np.log(lines) - 0.3 + rng.normal(0, 0.5, users)[owners], 0.6)).astype(int)
    gaps = rng.gamma(log_uniform(rng, 0.8, 8), size=len(owners))
    elapsed = np.cumsum(gaps) - np.repeat(
        np.cumsum(gaps)[offsets_of(counts)[:-1]] - gaps[offsets_of(counts)[:-1]], counts
    )
    spans = rng.random(users) ** log_uniform(rng, 0.1, 1)
    whole = np.bincount(owners, gaps) + gaps.mean() * rng.random(users)
    moments = (rng.random(users) * (1 - spans))[owners] + elapsed * (spans / whole)[owners]
    numbers = np.repeat(np.arange(len(sizes)) + 1, sizes)
    log = Sequences(
        offsets_of(sizes)[offsets_of(counts)], np.zeros(len(numbers), np.int32), moments[numbers - 1], orders=numbers
    )
    log = log.keep(np.arange(len(numbers)) - log.offsets[log.owners] < (2000 if repeats else n_items // 3))
    times, numbers = log.column("times"), log.column("orders")
    items = choose_items(
        catalogue, habits, log.offsets, times, np.diff(numbers, prepend=0) != 0, int(rng.integers(2**31))
    )
    if repeats:
        intervals = rng.lognormal(np.log(log_uniform(rng, 0.02, 0.3)), rng.uniform(0.2, 1), n_items)
        loyalty = np.clip(log_uniform(rng, 0.05, 0.7) * rng.lognormal(0, 0.4, users), 0, 0.9)
        shape = np.array([rng.uniform(0, 4), log_uniform(rng, 0.3, 8), rng.uniform(0.3, 1.1)])
        _buy_again(log.offsets, items, times, catalogue.stickiness, intervals, loyalty, shape, int(rng.integers(2**31)))
    firsts = np.zeros(len(items), bool)
    firsts[np.unique(numbers * n_items + items, return_index=True)[1]] = True
    log = Sequences(log.offsets, items, np.round(times * 86_400 * log_uniform(rng, 90, 900)), orders=numbers)
    return catalogue, log.keep(firsts), repeats


@allocating_kernel
def _buy_again(
    offsets: np.ndarray,
    items: np.ndarray,
    times: np.ndarray,
    stickiness: np.ndarray,
    intervals: np.ndarray,
    loyalty: np.ndarray,
    shape: np.ndarray,
    seed: int,
) -> None:
    """Some lines become an item of an earlier order. `shape`: how sharply it falls due, fades, and becomes a habit."""
    np.random.seed(seed)
    weights, had, met = np.zeros(REMEMBERED), np.zeros(len(intervals)), np.full(len(intervals), -1)
    for user in range(len(offsets) - 1):
        start, order, total = offsets[user], offsets[user], 0.0
        for event in range(start, offsets[user + 1]):
            if times[event] > times[order]:
                order, total = event, 0.0
                for age in range(min(event - start, REMEMBERED)):
                    item, since = items[event - 1 - age], times[event] - times[event - 1 - age]
                    if met[item] != event:
                        due = min(since / intervals[item], 1.0) ** shape[0]
                        total += stickiness[item] * due * np.exp(-shape[1] * since) * had[item] ** shape[2]
                    weights[age], met[item] = total, event
            if total > 0 and np.random.random() < loyalty[user] * total / (total + 1):
                point, age = np.random.random() * total, 0
                while weights[age] < point:
                    age += 1
                items[event] = items[order - 1 - age]
            had[items[event]] += 1
        for event in range(start, offsets[user + 1]):
            had[items[event]] = 0
