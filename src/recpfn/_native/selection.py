"""Finding the largest of many numbers, without sorting them all."""

from typing import Any

import numpy as np

from recpfn._native.kernels import bits_of, greater, helper, inline, lesser
from recpfn._native.simd import MANTISSA_BITS

BINS = 1024
BINNED_BITS = 5  # the first of a value's mantissa
BINS_PER_OCTAVE = 2**BINNED_BITS
LOWEST_EXPONENT = 117  # of a float32 near a thousandth. Smaller values share the first bin


@helper
def largest(values: np.ndarray, count: int, places: np.ndarray, bin_starts: np.ndarray) -> int:
    """Write the places of the `count` largest values into `places`, largest first, and return how many there are.

    Equal values keep their order. No value may be negative. `places` must be as long as `values`, and `bin_starts` is
    scratch space for BINS numbers. A counting sort by bins leaves little for the insertion sort that follows it.
    """
    for n in range(BINS):
        bin_starts[n] = 0
    lowest_bin = 0
    for value in values:
        bin_starts[_bin_of(value)] += 1
        lowest_bin = greater(lowest_bin, _bin_of(value) + 1)

    n_kept = 0
    while n_kept < lesser(count, len(values)):
        lowest_bin -= 1
        size = bin_starts[lowest_bin]
        bin_starts[lowest_bin] = n_kept
        n_kept += size
    for place in range(len(values)):
        value_bin = _bin_of(values[place])
        if value_bin >= lowest_bin:
            places[bin_starts[value_bin]] = place
            bin_starts[value_bin] += 1

    for n in range(1, n_kept):
        place = places[n]
        at = lesser(n, count)
        while at > 0 and values[places[at - 1]] < values[place]:
            places[at] = places[at - 1]
            at -= 1
        places[at] = place
    return lesser(n_kept, count)


@inline
def _bin_of(value: Any) -> int:
    """Return the bin of a float32, from its exponent and the first bits of its mantissa."""
    leading_bits = bits_of(value) >> (MANTISSA_BITS - BINNED_BITS)
    return lesser(greater(leading_bits - LOWEST_EXPONENT * BINS_PER_OCTAVE, 0), BINS - 1)
