"""What synthetic users think of what they chose: dislikes, ratings, watch times and play counts."""

from dataclasses import replace

import numpy as np

from recpfn.dataset.sequences import Sequences
from recpfn.dataset.visits import latest_start
from recpfn.prior.sequences.catalogue import FAMILY, GROUP, LINE, MAKER, SyntheticCatalogue
from recpfn.prior.world import log_uniform


def with_dislikes(log: Sequences, catalogue: SyntheticCatalogue, rng: np.random.Generator) -> Sequences:
    """Mark the events with the worst opinions as dislikes. A user then takes fewer items of a disliked one's kind."""
    opinions = _sample_opinions(log, catalogue.traits, rng)
    disliked = opinions < np.quantile(opinions, log_uniform(rng, 0.03, 0.55))

    order, starts_group = _group_by_user_and_kind(log, catalogue, rng)
    dislikes_before = disliked[order].cumsum() - disliked[order]
    first_of_kind = latest_start(starts_group)
    follows_a_dislike = np.zeros(len(log.items), bool)
    follows_a_dislike[order] = dislikes_before > dislikes_before[first_of_kind]
    is_taken_anyway = rng.random(len(log.items)) > rng.uniform(0, 0.9)
    return replace(log, disliked=disliked).keep(~follows_a_dislike | is_taken_anyway)


def with_strengths(log: Sequences, catalogue: SyntheticCatalogue, rng: np.random.Generator) -> Sequences:
    """Weigh the events by ratings, watch times or play counts. After a weak event, a user takes less of its kind."""
    opinions = _standardise(_sample_opinions(log, catalogue.traits, rng))
    traits = catalogue.traits[log.items]
    mean_traits = np.add.reduceat(traits, log.offsets[:-1]) / log.lengths[:, None]
    typicality = _standardise(np.einsum("nd,nd->n", mean_traits[log.owners], traits))
    opinions = _standardise(opinions + rng.uniform(0, 0.7) * typicality)
    weigh = (_as_ratings, _as_watches, _as_play_counts)[rng.integers(3)]
    log = weigh(log, opinions, rng)

    order, starts_group = _group_by_user_and_kind(log, catalogue, rng)
    last_strengths = np.ones(len(log.items))  # of the user's previous event of each event's kind
    last_strengths[order] = np.where(starts_group, 1, np.roll(log.strengths[order], 1))
    is_deterred = rng.random(len(log.items)) < rng.uniform(0, 0.7) * (1 - last_strengths)
    return log.keep(~is_deterred)


def _group_by_user_and_kind(
    log: Sequences, catalogue: SyntheticCatalogue, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the order that groups events by user and by a random class of items, and a mark at each group's start."""
    kinds = catalogue.segment[rng.choice([FAMILY, GROUP, MAKER, LINE]), log.items]
    user_and_kind = log.owners.astype(np.int64) * len(catalogue.traits) + kinds
    order = np.argsort(user_and_kind, kind="stable")
    return order, np.diff(user_and_kind[order], prepend=-1) != 0


def _as_ratings(log: Sequences, opinions: np.ndarray, rng: np.random.Generator) -> Sequences:
    """Give each event a dislike or one of three grades of liking, as five stars do."""
    shares = rng.dirichlet([3, 4, 6, 7])
    grades = np.searchsorted(np.quantile(opinions, shares.cumsum()[:-1]), opinions)
    return replace(log, weights=np.sqrt(grades / 3, dtype=np.float32), disliked=grades == 0)


def _as_watches(log: Sequences, opinions: np.ndarray, rng: np.random.Generator) -> Sequences:
    """Weigh each event by the share of its item that was watched. Some are abandoned, and many are finished."""
    shares = (rng.uniform(0.3, 1) + log_uniform(rng, 0.15, 1) * opinions).clip(0, 1)
    return replace(log, weights=np.sqrt(shares, dtype=np.float32))


def _as_play_counts(log: Sequences, opinions: np.ndarray, rng: np.random.Generator) -> Sequences:
    """Weigh each event by a long-tailed count, whose level differs widely between users."""
    levels = rng.normal(0, rng.uniform(0, 1.5), len(log))
    counts = np.exp(rng.uniform(0.5, 1.5) * opinions + levels[log.owners])
    shares = np.minimum(counts / np.quantile(counts, 0.75), 1)
    return replace(log, weights=np.sqrt(shares, dtype=np.float32))


def _standardise(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std()


def _sample_opinions(log: Sequences, traits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return an opinion for each event, from the item's quality and from a taste that choices show only in part."""
    n_items = len(traits)
    first_items = log.items[log.offsets[:-1]]
    tastes = rng.standard_normal((len(log), traits.shape[1])) + traits[first_items] * rng.uniform(0, 3)
    quality = rng.standard_normal(n_items) + rng.uniform(0, 0.6) * np.log1p(log.popularity(n_items))
    opinions = np.einsum("nd,nd->n", tastes[log.owners], traits[log.items]) * log_uniform(rng, 0.3, 2)
    opinions += quality[log.items] * log_uniform(rng, 0.3, 1.5) + rng.normal(0, 0.6, len(log))[log.owners]
    return opinions + rng.normal(0, log_uniform(rng, 0.3, 1.5), len(log.items))
