"""What every prior produces."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recpfn.dataset.sequences import Sequences


@dataclass(frozen=True)
class World:
    log: Sequences
    n_items: int
    vectors: np.ndarray | None  # (items, width); a zero row is an item with no text
    repeats: bool  # whether a user may choose an item twice
    item_columns: Sequence[Sequences] = ()  # for each column of the catalogue, each item's values, numbered from 0
    segments: np.ndarray | None = None  # (sequences, columns), int64: codes that no two columns share, or 0 for none
    target: tuple[int, ...] = ()  # the event types to predict; with none, all
    words: Sequences | None = None  # of each item's title, numbered from 0
    kinds: np.ndarray | None = None  # a number for each item. Items of one kind are substitutes


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
