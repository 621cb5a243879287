"""A cache of arrays with an entry for each item, such as masks, that are patched when a few entries of an input change.

No array is ever written to. A patch makes a copy, and the copy has the *lineage* of the array that it replaces. The
cache's keys hold the inputs' lineages. So it finds what was derived from an input's earlier version, and computes only
the rows in which the two versions differ.
"""

import operator
import sys
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

MOST_BYTES = 64 << 20
FEWEST_ENTRIES = 32  # are kept, however large they are
MOST_ENTRIES = 1024
FEWEST_PATCHED = 8  # rows are patched even in a short array
PATCHED_SHARE = 0.001  # of an array's rows. If more differ, computing all of them is quicker

Value = TypeVar("Value")
Inputs = Sequence[Any]  # arrays, or None

# These are by the id of a living array.
_lineages: dict[int, int] = {}
_patches: dict[int, tuple[weakref.ref, np.ndarray]] = {}  # the array that it is a patched copy of, and the rows


class _Derivation(NamedTuple):
    inputs: Inputs  # which also keeps their ids from being used again
    value: Any


class DerivedArrays:
    """The values that were last asked for, up to a number of bytes. Two threads may both compute the same one."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()  # each value with its size
        self._n_bytes = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple:
        return DerivedArrays, ()  # a copy starts empty, since keys may be identities

    def get(self, key: Hashable) -> Any:
        """Return the key's value, or None."""
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: Hashable, value: Any) -> None:
        size = _size_of(value)
        with self._lock:
            _, earlier_size = self._entries.pop(key, (None, 0))
            self._entries[key] = value, size
            self._n_bytes += size - earlier_size
            while len(self._entries) > (FEWEST_ENTRIES if self._n_bytes > MOST_BYTES else MOST_ENTRIES):
                _, (_, evicted_size) = self._entries.popitem(last=False)
                self._n_bytes -= evicted_size

    def get_or_compute(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return a value that depends on its key alone."""
        if (value := self.get(key)) is None:
            value = set_lineage(compute(), key)
            self.put(key, value)
        return value

    def derive(
        self,
        name: Hashable,
        inputs: Inputs,
        compute: Callable[[], Value],
        patch: Callable[[Value, Inputs, np.ndarray], Value] | None = None,
    ) -> Value:
        """Return a value that depends on some arrays.

        `patch` makes it from an earlier value, that value's inputs, and the rows in which those differ from these.
        """
        key = (name, *[_lineages.get(id(array)) or id(array) for array in inputs])
        held: _Derivation | None = self.get(key)
        if held is not None and all(map(operator.is_, held.inputs, inputs)):
            return held.value
        if held is None or patch is None or (rows := _few_differing_rows(held.inputs, inputs)) is None:
            value = compute()
        else:
            value = patch(held.value, held.inputs, rows)
        self.put(key, _Derivation(inputs, set_lineage(value, key)))
        return value

    def map(self, name: Hashable, function: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
        """Return `function(*arrays)`, for a function that works on each row by itself."""

        def patch(earlier: np.ndarray, _: Inputs, rows: np.ndarray) -> np.ndarray:
            return with_rows(earlier, rows, function(*[array[rows] for array in arrays]))

        return self.derive(name, arrays, lambda: function(*arrays), patch)

    def all_of(self, masks: Sequence[np.ndarray]) -> np.ndarray:
        """Mark the rows that all of one or more masks mark."""
        return masks[0] if len(masks) == 1 else self.map("all", lambda *own: reduce(operator.and_, own), *masks)

    def any_of(self, masks: Sequence[np.ndarray]) -> np.ndarray:
        """Mark the rows that any of one or more masks marks."""
        return masks[0] if len(masks) == 1 else self.map("any", lambda *own: reduce(operator.or_, own), *masks)

    def complement(self, mask: np.ndarray) -> np.ndarray:
        return self.map("not", operator.invert, mask)


def set_lineage(value: Value, key: Hashable) -> Value:
    """Give an array the lineage of all arrays with this key, unless it has one. Other values have none."""
    if isinstance(value, np.ndarray) and id(value) not in _lineages:
        _lineages[id(value)] = hash(key)
        weakref.finalize(value, _lineages.pop, id(value))
    return value


def with_rows(array: np.ndarray, rows: Any, values: Any) -> np.ndarray:
    """Return an array with other values in some rows. It is the very same array if it has those already."""
    if array[rows].tobytes() == np.asarray(values, array.dtype).tobytes():
        return array
    patched = array.copy()
    patched[rows] = values
    _patches[id(patched)] = weakref.ref(array), np.asarray(rows)
    weakref.finalize(patched, _patches.pop, id(patched))
    return patched


def _few_differing_rows(earlier: Inputs, later: Inputs) -> np.ndarray | None:
    """Return the rows in which any pair of arrays differs, or None if they are too many to patch."""
    pairs = [(old, new) for old, new in zip(earlier, later, strict=True) if old is not new]
    found = [_differing_rows(old, new) for old, new in pairs]
    if sum(map(len, found)) > max(FEWEST_PATCHED, PATCHED_SHARE * len(pairs[0][0])):
        return None
    return np.array(list({row for rows in found for row in rows.tolist()}), np.int64)


def _differing_rows(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    if (patch := _patches.get(id(new))) is not None and patch[0]() is old:
        return patch[1]
    bits = f"u{old.itemsize}"  # which are equal for NaN too
    return np.flatnonzero(old.view(bits) != new.view(bits))


def _size_of(value: Any) -> int:
    if isinstance(value, _Derivation):  # its inputs are counted in their own entries
        return _size_of(value.value)
    if isinstance(value, tuple):
        return sum(map(_size_of, value))
    return value.nbytes if isinstance(value, np.ndarray) else sys.getsizeof(value)
