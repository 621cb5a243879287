"""What a model is fitted to, all in integers. Real logs and synthetic worlds both take this form."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from recpfn.dataset.parts import IN_MEMORY, Partitioning
from recpfn.dataset.sequences import Sequences


class Side(Protocol):
    """The side information beside a log. Each part may be costly, so it is read only when a table needs it."""

    @property
    def vectors(self) -> np.ndarray | None:
        """The items' (items, width) embeddings. A zero row is an item with none."""

    @property
    def item_columns(self) -> Sequence[Sequences]:
        """For each column of the catalogue, each item's values, numbered from 0."""

    @property
    def words(self) -> Sequences | None:
        """The words of each item's title, numbered from 0."""

    @property
    def segments(self) -> np.ndarray | None:
        """A (sequences, columns) matrix with a code for each value of the user's columns, or 0 for none."""

    def segments_after(self, sequences: np.ndarray, n_events: np.ndarray) -> np.ndarray | None:
        """Return these sequences' codes as they were after so many events each. A later event may show its answer."""


@dataclass(frozen=True)
class PlainSide:
    """Side information that is at hand already, as a synthetic world's is."""

    vectors: np.ndarray | None = None
    item_columns: Sequence[Sequences] = ()
    segments: np.ndarray | None = None
    words: Sequences | None = None

    def segments_after(self, sequences: np.ndarray, n_events: np.ndarray) -> np.ndarray | None:
        return None if self.segments is None else self.segments[sequences]


@dataclass(frozen=True)
class Source:
    """A log with its side information."""

    log: Sequences
    n_items: int
    side: Side = PlainSide()
    reads_columns: bool = True  # whether the model takes the catalogue's columns as evidence
    reads_segments: bool = True  # and the users' columns
    partitioning: Partitioning = IN_MEMORY

    def segments_after(self, sequences: np.ndarray, n_events: np.ndarray) -> np.ndarray | None:
        """Do as `Side.segments_after`, if the model reads the users' columns."""
        return self.side.segments_after(sequences, n_events) if self.reads_segments else None
