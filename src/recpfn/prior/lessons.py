"""Tiny worlds for the start of a curriculum. In them nothing but copying from the supports gives the answer."""

import numpy as np

from recpfn.dataset.sequences import Sequences
from recpfn.prior.bank import Bank
from recpfn.prior.world import World
from recpfn.text.vectors import unit

CHAIN_LENGTH, CLUSTER_LENGTH = 6, 8  # events of a sequence


def chain_world(n_items: int, n_users: int, bank: Bank, rng: np.random.Generator) -> World:
    """The items stand in a ring, so each has one successor."""
    walks = (rng.integers(n_items, size=(n_users, 1)) + np.arange(CHAIN_LENGTH)) % n_items
    return World(_as_log(walks), n_items, bank.draw(n_items, rng), repeats=False)


def cluster_world(n_items: int, n_users: int, bank: Bank, rng: np.random.Generator) -> World:
    """Items of a cluster read alike. A step goes to one of a few successors, or skips, repeats or takes a favourite."""
    clusters = rng.integers(max(n_items // 8, 1), size=n_items)
    nearness = rng.random((n_items, n_items)) + rng.uniform(0, 0.6) * (clusters[:, None] == clusters)
    successors = np.argsort(-nearness, 1)[:, : rng.integers(1, 4)]
    shares = rng.dirichlet([8, 2, 1, 1])
    kinds = rng.choice(len(shares), (n_users, CLUSTER_LENGTH), p=shares)
    walks = (n_items * rng.random(kinds.shape) ** 3).astype(int)  # favourites, unless a step is of another kind
    walks[:, 0], picks = rng.integers(n_items, size=n_users), rng.integers(successors.shape[1], size=kinds.shape)
    for t in range(1, CLUSTER_LENGTH):
        last, earlier = walks[:, t - 1], walks[:, max(t - 2, 0)]
        choices = successors[last, picks[:, t]], successors[earlier, picks[:, t]], last, walks[:, t]
        walks[:, t] = np.choose(kinds[:, t], choices)
    vectors = bank.draw(n_items, rng) + rng.uniform(0, 1) * bank.draw(clusters.max() + 1, rng)[clusters]
    return World(_as_log(walks), n_items, unit(vectors), repeats=True)


def _as_log(walks: np.ndarray) -> Sequences:
    return Sequences(np.arange(len(walks) + 1) * walks.shape[1], walks.astype(np.int32).ravel())
