"""A news site: items live for hours, and readers come for a few clicks at a time."""

from dataclasses import replace

import numpy as np

from recpfn.dataset.sequences import Sequences, offsets_of
from recpfn.io.time_units import DAY
from recpfn.prior.sequences.behaviour import AGAIN, EDGE, FRESH, Habits, choose_items, sample_habits
from recpfn.prior.sequences.catalogue import ERA, SyntheticCatalogue, sample_catalogue
from recpfn.prior.world import log_uniform

SESSION_GAP = 1800  # seconds
MOST_CLICKS = 12  # in a visit


def sample_news(n_items: int, most_events: int, rng: np.random.Generator) -> tuple[SyntheticCatalogue, Sequences, bool]:
    """Return the catalogue, the log with times from 0, and whether an item may be read twice."""
    n_eras = log_uniform(rng, 10, 80)
    duration = DAY * log_uniform(rng, 2, 14)
    catalogue = sample_catalogue(n_items, rng, n_eras)
    habits = sample_habits(rng)
    lifetimes = rng.lognormal(np.log(log_uniform(rng, 0.5, 3) / n_eras), 0.7, n_items)
    catalogue = catalogue._replace(lifetime=lifetimes, residue=1e-3)
    habits = _as_readers(habits, rng)

    log = _sample_clicks(n_items, most_events, duration, rng)
    times = log.column("times")
    opens = np.diff(times, prepend=-np.inf) > SESSION_GAP
    items = choose_items(catalogue, habits, log.offsets, times / duration, opens, int(rng.integers(2**31)))
    return catalogue, replace(log, items=items, times=times.round()), habits.repeats


def _as_readers(habits: Habits, rng: np.random.Generator) -> Habits:
    """Return habits in which most clicks go to what is fresh, and few repeat."""
    moves = habits.moves.copy()
    moves[:, AGAIN:] *= 0.1
    moves /= moves.sum(1, keepdims=True) / log_uniform(rng, 0.05, 0.6)
    moves[:, FRESH] += 1
    moves[0, ERA] += rng.uniform(0, 0.4)
    moves[0, EDGE] += rng.uniform(0, 1)
    return habits._replace(moves=moves, choices=int(rng.integers(3, 12)), pickiness=log_uniform(rng, 0.5, 5))


def _sample_clicks(n_items: int, most_events: int, duration: float, rng: np.random.Generator) -> Sequences:
    """Return a log that has its times, and no items yet."""
    mean_clicks = log_uniform(rng, 1.5, 5)
    mean_visits = log_uniform(rng, 1.1, 4)
    n_events = min(n_items * log_uniform(rng, 20, 150), most_events)
    n_users = int(n_events / mean_clicks / mean_visits) + 8
    visits_of_user = rng.geometric(1 / mean_visits, n_users)
    visit_starts = rng.random(visits_of_user.sum())
    visit_starts = visit_starts[np.lexsort((visit_starts, np.repeat(np.arange(n_users), visits_of_user)))]
    clicks_of_visit = np.minimum(rng.geometric(1 / mean_clicks, len(visit_starts)), MOST_CLICKS)

    visit_offsets = offsets_of(clicks_of_visit)
    time_read = np.cumsum(rng.lognormal(np.log(log_uniform(rng, 20, 200)), 1, visit_offsets[-1]))
    times = np.repeat(visit_starts * duration - time_read[visit_offsets[:-1]], clicks_of_visit) + time_read
    log = Sequences(visit_offsets[offsets_of(visits_of_user)], np.zeros(len(times), np.int32), times)
    place_in_history = np.arange(len(times)) - log.offsets[log.owners]
    return log.reorder(np.lexsort((times, log.owners))).keep(place_in_history < n_items // 3)
