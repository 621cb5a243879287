"""A news site: items live for hours, and readers come for a few clicks at a time."""

import numpy as np

from recpfn.dataset.sequences import Sequences, offsets_of
from recpfn.prior.wide.behaviour import AGAIN, EDGE, FRESH, choose_items, sample_habits
from recpfn.prior.wide.catalogue import ERA, SyntheticCatalogue, sample_catalogue
from recpfn.prior.world import log_uniform

DAY = 86_400


def sample_news(n_items: int, most_events: int, rng: np.random.Generator) -> tuple[SyntheticCatalogue, Sequences, bool]:
    """The catalogue, the log with times from 0, and whether an item may be read twice."""
    eras, duration = log_uniform(rng, 10, 80), DAY * log_uniform(rng, 2, 14)
    catalogue, habits = sample_catalogue(n_items, rng, eras), sample_habits(rng)
    catalogue = catalogue._replace(
        lifetime=rng.lognormal(np.log(log_uniform(rng, 0.5, 3) / eras), 0.7, n_items), residue=1e-3
    )
    moves = habits.moves * np.where(np.arange(habits.moves.shape[1]) >= AGAIN, 0.1, 1)
    moves /= moves.sum(1, keepdims=True) / log_uniform(rng, 0.05, 0.6)
    moves[:, [FRESH, ERA, EDGE]] += [[1, rng.uniform(0, 0.4), rng.uniform(0, 1)], [1, 0, 0]]
    habits = habits._replace(moves=moves, choices=int(rng.integers(3, 12)), pickiness=log_uniform(rng, 0.5, 5))

    clicks, visits = log_uniform(rng, 1.5, 5), log_uniform(rng, 1.1, 4)
    counts = rng.geometric(1 / visits, int(min(n_items * log_uniform(rng, 20, 150), most_events) / clicks / visits) + 8)
    starts = rng.random(counts.sum())
    starts = starts[np.lexsort((starts, np.repeat(np.arange(len(counts)), counts)))]
    sizes = np.minimum(rng.geometric(1 / clicks, len(starts)), 12)
    offsets, opens = offsets_of(sizes)[offsets_of(counts)], np.zeros(sizes.sum(), bool)
    opens[offsets_of(sizes)[:-1]] = True
    reading = np.cumsum(rng.lognormal(np.log(log_uniform(rng, 20, 200)), 1, len(opens)))
    times = np.repeat(starts * duration - reading[opens], sizes) + reading
    log = Sequences(offsets, np.zeros(len(times), np.int32), times)
    order = np.lexsort((times, log.owners))
    log = log.reordered(order).keep(np.arange(len(times)) - offsets[log.owners] < n_items // 3)
    assert log.times is not None
    opens = np.diff(log.times, prepend=-np.inf) > 1800
    items = choose_items(catalogue, habits, log.offsets, log.times / duration, opens, int(rng.integers(2**31)))
    return catalogue, Sequences(log.offsets, items, log.times.round()), habits.repeats
