"""A dataset's side information, in the form that models read."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from recpfn.dataset.sequences import Sequences
from recpfn.ingest.schema import ITEM_TEXT

if TYPE_CHECKING:  # saved tables are stamped with this file's imports, and how a dataset is held does not affect them
    from recpfn.dataset.dataset import Dataset

from recpfn.dataset.item_columns import item_columns, title_words
from recpfn.dataset.segments import segment_codes


@dataclass(frozen=True)
class DatasetSide:
    """Derives each part of `Side` when a table asks for it."""

    data: "Dataset"

    @property
    def vectors(self) -> np.ndarray | None:
        return self.data.item_info.vectors

    @property
    def item_columns(self) -> list[Sequences]:
        return item_columns(self.data.item_info.frame) if self.data.descriptions.catalogue.width > 1 else []

    @property
    def words(self) -> Sequences | None:
        descriptions = self.data.descriptions
        has_titles = ITEM_TEXT in descriptions.catalogue.columns or descriptions.logged_titles.height > 0
        return title_words(self.data.item_info.titles) if has_titles else None

    @cached_property
    def segments(self) -> np.ndarray | None:
        data = self.data
        if not data.segment_columns:
            return None
        frames = data.user_info.frames_of(np.arange(len(data.users)))
        codes = segment_codes(data.segment_columns, *frames, count=len(data.users))
        return codes[self._users_at(data.log.offsets[:-1])]

    def segments_after(self, sequences: np.ndarray, n_events: np.ndarray) -> np.ndarray | None:
        data = self.data
        if not data.segment_columns:
            return None
        starts = data.log.offsets[sequences]
        frames = data.user_info.frames_at(self._users_at(starts), np.where(n_events > 0, starts + n_events - 1, -1))
        return segment_codes(data.segment_columns, *frames, count=len(sequences))

    def _users_at(self, positions: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.data.events.histories.offsets, positions, side="right") - 1
