"""From ids to integers, and back."""

import bisect
import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from recpfn.data.ids import ID_TYPES, in_type

FEW = 500  # ids, which are looked up one by one. That needs no hash table of all the others
REMEMBERED = 100_000  # of those lookups


class IdMap:
    """Numbers a set of ids in a fixed shuffle of their sorted order: neither row order nor id order can leak.

    Ids that are added later take the next numbers, so that the earlier ones hold.
    """

    def __init__(self, ordered: pl.Series, type_name: str, shuffle: np.ndarray) -> None:
        """`ordered` is sorted text that fits the type. `shuffle` is each number's place in it, and the reverse."""
        self.ordered, self.type_name, self.shuffle = ordered, type_name, shuffle
        self.added: dict[str, int] = {}
        self._found: dict[str, int] = {}

    @classmethod
    def of(cls, text: pl.Series, type_name: str) -> Self:
        ordered = text.unique().sort()
        shuffle = np.empty((2, len(ordered)), np.int32)
        shuffle[0] = np.random.RandomState(0).permutation(len(ordered))  # a frozen stream
        shuffle[1, shuffle[0]] = np.arange(len(ordered))
        return cls(ordered, str(in_type(ordered, type_name).dtype), shuffle)

    def __len__(self) -> int:
        return len(self.ordered) + len(self.added)

    @cached_property
    def text(self) -> pl.Series:
        return self.ordered.gather(self.shuffle[0]).append(pl.Series(list(self.added), dtype=pl.String)).rechunk()

    @cached_property
    def typed(self) -> pl.Series:
        return self.text.cast(ID_TYPES[self.type_name])

    @property
    def settled(self) -> Self:
        """Without the added ids."""
        return type(self)(self.ordered, self.type_name, self.shuffle) if self.added else self

    def extended(self, text: pl.Series) -> Self:
        text = text.unique(maintain_order=True)
        if not len(new := text.filter(self.numbers(text) < 0)):
            return self
        larger = copy.copy(self)
        larger.added = self.added | {key: n for n, key in enumerate(new, len(self))}
        larger.type_name = str(in_type(new, self.type_name).dtype)
        for stale in ("text", "typed"):
            vars(larger).pop(stale, None)
        return larger

    def number(self, key: str | None) -> int:
        """-1 for an id that is not in the set."""
        if key is None:
            return -1
        if (number := self._found.get(key, self.added.get(key))) is not None:
            return number
        place = bisect.bisect_left(self.ordered, key)  # type: ignore[call-overload]
        if place == len(self.ordered) or self.ordered[place] != key:
            return -1
        if len(self._found) >= REMEMBERED:
            self._found.clear()
        number = self._found[key] = int(self.shuffle[1, place])
        return number

    def numbers(self, text: pl.Series) -> np.ndarray:
        if len(text) <= max(FEW, len(self) // 200):
            return np.array([self.number(key) for key in text], np.int32)
        codes = text.cast(pl.Enum(self.text), strict=False).to_physical()
        return codes.cast(pl.Int32).fill_null(-1).to_numpy(writable=True)

    def plainly_known(self, ids: Any) -> np.ndarray | None:
        """The numbers of a short list of ids that all stand here as they are, which spares it the cleaning."""
        if type(ids) is not list or not 0 < len(ids) <= FEW or not set(map(type, ids)) <= {str, int}:
            return None
        numbers = [self.number(str(key)) for key in ids]
        return None if -1 in numbers else np.array(numbers, np.int32)
