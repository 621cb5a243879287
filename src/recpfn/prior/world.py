"""What every prior produces."""

from dataclasses import dataclass

import numpy as np

from recpfn.sequences import Sequences


@dataclass(frozen=True)
class World:
    log: Sequences
    n_items: int
    vectors: np.ndarray | None  # (items, width); a zero row is an item with no text
    repeats: bool  # whether a user may choose an item twice


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
