"""A prior of one's own: people play through albums, and now and then skip to the start of another."""

import numpy as np

from recpfn.prior import Bank, Sequences, World


def albums(n_items: int, events: int, bank: Bank, rng: np.random.Generator) -> World:
    tracks, patience = rng.integers(3, 10), rng.uniform(0.5, 0.95)  # hidden rules, which differ between worlds
    starts = np.arange(0, n_items, tracks)
    histories = []
    for length in rng.integers(3, 20, events // 11):
        history = [rng.choice(starts)]
        while len(history) < length:
            following = history[-1] + 1
            stays = following % tracks and following < n_items and rng.random() < patience
            history.append(following if stays else rng.choice(starts))
        histories.append(history)
    vectors = bank.draw(len(starts), rng)[np.arange(n_items) // tracks] + 0.5 * bank.draw(n_items, rng)
    return World(Sequences.from_lists(histories), n_items, vectors, repeats=True)
