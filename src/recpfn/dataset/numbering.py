"""From ids to integers, and back."""

import bisect
import unicodedata
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from recpfn.ingest.ids import ID_TYPES, in_type
from recpfn.ingest.schema import ORDER_GUEST_PREFIX

FEW = 500  # ids are looked up one by one, which needs no hash table of all the others
REMEMBERED = 100_000  # of those lookups
BLOCK = 32  # sorted ids, of which the first is also held as a Python string, since those are far quicker to bisect


class IdMap:
    """Numbers a set of ids in a fixed shuffle of their sorted order, so that neither row order nor id order can leak.

    Ids that are added later take the next numbers, so that the earlier numbers hold.
    """

    def __init__(self, ordered: pl.Series, type_name: str, shuffle: np.ndarray) -> None:
        self.ordered = ordered  # the ids as sorted text
        self.type_name = type_name  # the type in which they are given back
        self.shuffle = shuffle  # row 0 is each number's place in `ordered`, and row 1 is each place's number
        self.added: dict[str, int] = {}
        self._found: dict[str, int] = {}
        self._block_starts: list[str] = []  # filled by the first lookup

    @classmethod
    def of(cls, text: pl.Series, type_name: str) -> Self:
        """Number these ids, which may repeat. They keep the type if all of them fit it."""
        return cls.of_sorted(text.unique().sort(), type_name)

    @classmethod
    def of_sorted(cls, ordered: pl.Series, type_name: str) -> Self:
        """Number ids that are distinct and sorted already."""
        shuffle = np.empty((2, len(ordered)), np.int32)
        shuffle[0] = np.random.RandomState(0).permutation(len(ordered))  # this stream is the same in every NumPy
        shuffle[1, shuffle[0]] = np.arange(len(ordered))
        return cls(ordered, _type_of(ordered, type_name), shuffle)

    def __len__(self) -> int:
        return len(self.ordered) + len(self.added)

    def __contains__(self, key: str) -> bool:
        return self.number(key) >= 0

    @cached_property
    def text(self) -> pl.Series:
        """Each number's id, as text."""
        return self.ordered.gather(self.shuffle[0]).append(pl.Series(list(self.added), dtype=pl.String)).rechunk()

    @cached_property
    def typed(self) -> pl.Series:
        """Each number's id, in the type that the ids came in. It is null for a guest who is known by an order alone."""
        is_guest = self.text.str.starts_with(ORDER_GUEST_PREFIX)
        return self.text.set(is_guest, None).cast(ID_TYPES[self.type_name])  # type: ignore[arg-type]

    @property
    def settled(self) -> Self:
        """The same numbering without the ids that were added later."""
        return type(self)(self.ordered, self.type_name, self.shuffle) if self.added else self

    def extend(self, text: pl.Series) -> Self:
        """Return a numbering that also has these ids."""
        text = text.unique(maintain_order=True)
        new = text.filter(self.numbers(text) < 0)
        if not len(new):
            return self
        larger = type(self)(self.ordered, _type_of(new, self.type_name), self.shuffle)
        larger.added = self.added | {key: number for number, key in enumerate(new, len(self))}
        larger._found = self._found
        larger._block_starts = self._block_starts
        return larger

    def only(self, is_kept: np.ndarray) -> Self:
        """Return a numbering of the marked numbers' ids alone, in which they keep their order."""
        is_kept_place = is_kept[self.shuffle[1]]
        places = (is_kept_place.cumsum() - 1)[self.shuffle[0][is_kept[: len(self.ordered)]]]
        shuffle = np.empty((2, len(places)), np.int32)
        shuffle[0] = places
        shuffle[1, places] = np.arange(len(places))
        added = pl.Series([key for key, number in self.added.items() if is_kept[number]], dtype=pl.String)
        return type(self)(self.ordered.filter(is_kept_place), self.type_name, shuffle).extend(added)

    def number(self, key: str | None) -> int:
        """Return an id's number, or -1 if it is not in the set."""
        if key is None:
            return -1
        number = self._found.get(key, self.added.get(key))
        if number is not None:
            return number
        if not self._block_starts:
            self._block_starts[:] = self.ordered.gather_every(BLOCK).to_list()
        start = BLOCK * max(bisect.bisect_right(self._block_starts, key) - 1, 0)
        block = self.ordered.slice(start, BLOCK).to_list()
        if key not in block:
            # A folder of an earlier release may hold an id's accents as separate marks.
            return -1 if unicodedata.is_normalized("NFD", key) else self.number(unicodedata.normalize("NFD", key))
        if len(self._found) >= REMEMBERED:
            self._found.clear()
        number = self._found[key] = int(self.shuffle[1, start + block.index(key)])
        return number

    def numbers(self, text: pl.Series) -> np.ndarray:
        """Return each id's number, or -1."""
        if len(text) <= max(FEW, len(self) // 200):
            return np.array([self.number(key) for key in text], np.int32)
        codes = text.cast(pl.Enum(self.text), strict=False).to_physical()
        numbers = codes.cast(pl.Int32).fill_null(-1).to_numpy(writable=True)
        if codes.null_count() > text.null_count():
            unknown = np.flatnonzero(numbers < 0)
            keys = text.gather(unknown)
            accented = unknown[(keys.str.len_bytes() > keys.str.len_chars()).fill_null(False).to_numpy()]
            numbers[accented] = [self.number(key) for key in text.gather(accented)]
        return numbers

    def plainly_known(self, ids: Any) -> np.ndarray | None:
        """Return the numbers of a short list of ids, if all are known just as they are written and need no cleaning."""
        if type(ids) is not list or not 0 < len(ids) <= FEW or not set(map(type, ids)) <= {str, int}:
            return None
        numbers = [self.number(str(key)) for key in ids]
        return None if -1 in numbers else np.array(numbers, np.int32)


def _type_of(text: pl.Series, type_name: str) -> str:
    """Return the type if all ids that are ever given back fit it, and otherwise that of text."""
    return str(in_type(text.filter(~text.str.starts_with(ORDER_GUEST_PREFIX)), type_name).dtype)
