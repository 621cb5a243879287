"""What a model is fitted to, all in integers. Real logs and synthetic worlds both take this form."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from recpfn.data.sequences import Sequences


class Side(Protocol):
    """What is known beside the log. Each part may be dear, so it is read only when a table is built from it."""

    @property
    def vectors(self) -> np.ndarray | None:
        """(items, width); a zero row is an item with none."""

    @property
    def item_columns(self) -> Sequence[Sequences]:
        """For each column of the catalogue, each item's values, numbered from 0."""

    @property
    def words(self) -> Sequences | None:
        """The words of each item's title, likewise."""

    @property
    def segments(self) -> np.ndarray | None:
        """(sequences, columns), int64: a code for each value of the user's columns, or 0 for none."""


@dataclass(frozen=True)
class PlainSide:
    vectors: np.ndarray | None = None
    item_columns: Sequence[Sequences] = ()
    segments: np.ndarray | None = None
    words: Sequences | None = None


@dataclass(frozen=True)
class Source:
    log: Sequences
    n_items: int
    side: Side = PlainSide()
    reads_columns: bool = True  # whether the model takes the catalogue's columns as evidence
    reads_segments: bool = True  # and the users'
