"""The largest of many numbers, without sorting them all."""

from typing import Any

import numpy as np

from recpfn._native.kernels import bits_of, greater, inline, lesser, step

BINS = 1024


@step
def largest(values: np.ndarray, count: int, places: np.ndarray, starts: np.ndarray) -> int:
    """Fill `places`, as long as `values`, with those of the `count` largest: largest first, and ties in order.

    No value is negative, so their bits sort as they do. `starts` is room for BINS numbers. Returns how many there are.
    """
    for level in range(BINS):
        starts[level] = 0
    level = total = 0
    for value in values:
        starts[_bin(value)] += 1
        level = greater(level, _bin(value) + 1)
    while total < lesser(count, len(values)):
        level -= 1
        starts[level], total = total, total + starts[level]
    for n in range(len(values)):
        own = _bin(values[n])
        if own >= level:
            places[starts[own]] = n
            starts[own] += 1
    for n in range(1, total):  # they are nearly in order now
        place, at = places[n], lesser(n, count)
        while at > 0 and values[places[at - 1]] < values[place]:
            places[at] = places[at - 1]
            at -= 1
        places[at] = place
    return lesser(total, count)


@inline
def _bin(value: Any) -> int:
    """32 to an octave, from a thousandth up."""
    return lesser(greater((bits_of(value) >> 18) - 117 * 32, 0), BINS - 1)
