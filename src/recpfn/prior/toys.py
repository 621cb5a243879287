"""Tiny worlds for the start of a curriculum. In them nothing but copying from the supports gives the answer."""

import numpy as np

from recpfn.dataset.sequences import Sequences
from recpfn.prior.bank import Bank
from recpfn.prior.world import World
from recpfn.text.vectors import unit

CHAIN_LENGTH = 6  # events of a sequence
CLUSTER_LENGTH = 8


def chain_world(n_items: int, n_users: int, bank: Bank, rng: np.random.Generator) -> World:
    """Sample a world whose items stand in a ring, so that each has one successor."""
    walks = (rng.integers(n_items, size=(n_users, 1)) + np.arange(CHAIN_LENGTH)) % n_items
    return World(_as_log(walks), n_items, bank.draw(n_items, rng), repeats=False)


def cluster_world(n_items: int, n_users: int, bank: Bank, rng: np.random.Generator) -> World:
    """Sample a world of clusters whose items have like vectors.

    A step goes to a successor of the last item or of the one before, repeats the last item, or takes a favourite.
    """
    clusters = rng.integers(max(n_items // 8, 1), size=n_items)
    nearness = rng.random((n_items, n_items))
    nearness[clusters[:, None] == clusters] += rng.uniform(0, 0.6)
    successors = np.argsort(-nearness, 1)[:, : rng.integers(1, 4)]
    move_shares = rng.dirichlet([8, 2, 1, 1])
    moves = rng.choice(len(move_shares), (n_users, CLUSTER_LENGTH), p=move_shares)
    favourites = (n_items * rng.random(moves.shape) ** 3).astype(int)

    walks = np.empty_like(favourites)
    walks[:, 0] = rng.integers(n_items, size=n_users)
    picks = rng.integers(successors.shape[1], size=moves.shape)
    for step in range(1, CLUSTER_LENGTH):
        last = walks[:, step - 1]
        before_last = walks[:, max(step - 2, 0)]
        pick = picks[:, step]
        outcomes = [successors[last, pick], successors[before_last, pick], last, favourites[:, step]]
        walks[:, step] = np.choose(moves[:, step], outcomes)
    vectors = bank.draw(n_items, rng) + rng.uniform(0, 1) * bank.draw(clusters.max() + 1, rng)[clusters]
    return World(_as_log(walks), n_items, unit(vectors), repeats=True)


def _as_log(walks: np.ndarray) -> Sequences:
    return Sequences(np.arange(len(walks) + 1) * walks.shape[1], walks.astype(np.int32).ravel())
