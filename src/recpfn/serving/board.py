"""A few numbers in memory that all workers of one service share. Each writes its own row alone."""

import mmap

import numpy as np

FIELDS = np.dtype([(name, np.float64) for name in ("pid", "head", "refreshes", "refreshed_at", "failed_at")])


class Board:
    """Made before the workers are forked."""

    def __init__(self, workers: int = 1) -> None:
        self.rows, self.worker = np.frombuffer(mmap.mmap(-1, workers * FIELDS.itemsize), FIELDS), 0
        self._heads = self.rows["head"]

    def note(self, name: str, value: float) -> None:
        self.rows[name][self.worker] = value

    def own(self, name: str) -> float:
        return float(self.rows[name][self.worker])

    def latest(self, name: str) -> float:
        return float(self.rows[name].max())

    @property
    def head(self) -> float:
        """The last entry that any of them has acknowledged."""
        return max(self._heads.tolist())
