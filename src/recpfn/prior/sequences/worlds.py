"""A whole world of the wide prior: its size, catalogue, clock, users and text."""

from dataclasses import replace

import numpy as np

from recpfn.dataset.sequences import Sequences, offsets_of
from recpfn.io.time_units import DAY
from recpfn.prior.bank import Bank
from recpfn.prior.sequences.behaviour import choose_items, sample_habits
from recpfn.prior.sequences.catalogue import SyntheticCatalogue, sample_catalogue
from recpfn.prior.sequences.text import sample_text
from recpfn.prior.world import World, log_uniform

START = 1_600_000_000  # of the clock, in seconds
DURATION = 2 * 365 * DAY

# The shares of the worlds that have each of these.
TIMES = 0.7
NO_RARE_ITEMS = 0.4
BASKETS_IN_SHELF_ORDER = 0.4  # and not in the order of choosing


def wide_world(n_items: int, most_events: int, bank: Bank, rng: np.random.Generator) -> World:
    """Sample a world with a log of items and perhaps times, and a vector for each item."""
    catalogue = sample_catalogue(n_items, rng)
    log, repeats = sample_log(catalogue, most_events, rng)
    log = replace(log, times=np.round(START + log.column("times") * DURATION) if rng.random() < TIMES else None)
    world = World(log, n_items, sample_text(catalogue, bank, rng), repeats)
    return without_rare_items(world, int(rng.integers(2, 6))) if rng.random() < NO_RARE_ITEMS else world


def sample_log(
    catalogue: SyntheticCatalogue, most_events: int, rng: np.random.Generator, density: float = 1
) -> tuple[Sequences, bool]:
    """Return a log with times from 0 to 1, and whether a user may choose an item twice."""
    habits = sample_habits(rng)
    offsets = offsets_of(_sample_lengths(len(catalogue.traits), most_events, rng, density))
    times, opens = _sample_times(offsets, rng)
    items = choose_items(catalogue, habits, offsets, times, opens, int(rng.integers(2**31)))
    if rng.random() < BASKETS_IN_SHELF_ORDER:
        new_basket = opens | (np.diff(times, prepend=-1) != 0)
        shelf = catalogue.shelf[items] + rng.normal(0, log_uniform(rng, 0.01, 1), len(items))
        items = items[np.lexsort((shelf, np.cumsum(new_basket)))]
    return Sequences(offsets, items, times), habits.repeats


def without_rare_items(world: World, fewest: int) -> World:
    """Drop the items with fewer than `fewest` events, since logs are often cut so before anyone sees them."""
    kept = world.log.popularity(world.n_items) >= fewest
    if kept.sum() < 30 or world.vectors is None:
        return world
    log = world.log.keep(kept[world.log.items])
    return replace(
        world,
        log=replace(log, items=(np.cumsum(kept) - 1).astype(np.int32)[log.items]).take(log.lengths > 0),
        n_items=int(kept.sum()),
        vectors=world.vectors[kept],
        kinds=None if world.kinds is None else world.kinds[kept],
        item_columns=[column.take(kept) for column in world.item_columns],
        words=None if world.words is None else world.words.take(kept),
        segments=None if world.segments is None else world.segments[log.lengths > 0],
    )


def _sample_lengths(n_items: int, most_events: int, rng: np.random.Generator, density: float) -> np.ndarray:
    """Return the length of each user's history."""
    longest = max(n_items // 3, 2)
    typical = min(log_uniform(rng, 2.5, 12) if rng.random() < 0.65 else log_uniform(rng, 12, 200), longest / 2)
    n_events = min(density * n_items * log_uniform(rng, 3, 40) * (typical / 6) ** 0.75, most_events)
    shortest = rng.choice([1, 2, int(typical * 0.6) + 1])
    spread = rng.uniform(0.4, 1.1)
    extra = rng.lognormal(np.log(max(typical - shortest, 1)) - spread**2 / 2, spread, int(n_events / typical) + 8)
    return np.minimum(shortest + extra.round(), longest).astype(np.int64)


def _sample_times(offsets: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return each event's time, between 0 and 1, and whether it opens a session."""
    lengths = np.diff(offsets)
    starts = offsets[:-1]
    n_events = offsets[-1]

    session_length = log_uniform(rng, 1.1, max(3, 1.5 * lengths.mean()))
    pace = np.exp(rng.normal(0, rng.uniform(0.2, 1), len(lengths)))
    opens = rng.random(n_events) < np.repeat(pace / session_length, lengths)
    opens[starts] = True

    tied_share = rng.choice([0, 1, rng.random()], p=[0.3, 0.5, 0.2])
    gaps_within = 1e-6 * rng.lognormal(0, 1, n_events)
    gaps_within[rng.random(n_events) < tied_share] = 0
    gaps_between = rng.lognormal(0, rng.uniform(0.8, 2), n_events)
    returns_a_user = max(opens.sum() / len(lengths) - 1, 1)
    gaps_between *= log_uniform(rng, 0.02, 0.6) / gaps_between.mean() / returns_a_user
    gaps = np.where(opens, gaps_between, gaps_within)
    gaps[starts] = 0

    elapsed = np.cumsum(gaps)
    elapsed -= np.repeat(elapsed[starts], lengths)
    spans = elapsed[offsets[1:] - 1]
    shrinkage = 1 / np.maximum(spans, 1)  # so that a long history fits on the clock
    arrivals = rng.random(len(lengths)) ** log_uniform(rng, 0.3, 1.5) * (1 - spans * shrinkage)
    return np.repeat(arrivals, lengths) + elapsed * np.repeat(shrinkage, lengths), opens
