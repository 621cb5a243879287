"""How the hot loops are compiled. A cached kernel misses a change to a step in another file: delete __pycache__."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, njit, types

_FAST: dict[str, Any] = {"fastmath": True, "error_model": "numpy"}
kernel = njit(cache=True, nogil=True, **_FAST)  # called from Python
# Called from kernels alone. A step cannot allocate, and so spends nothing on counting references to its arrays.
_BARE: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True} | _FAST
step, inline = njit(**_BARE), njit(forceinline=True, **_BARE)
viewing = njit(inline="always")  # returns part of an array, which a step cannot
intrinsic: Any = extending.intrinsic  # writes its own instructions. Callers leave out its first argument

f4: Any = np.float32  # a plain literal would make the sum around it double precision
u8: Any = np.uint64  # an unsigned index needs no check for wrapping, so its loop can be vectorised
ROOT_OF_HALF = 0x3F3504F3  # its bits


@intrinsic
def _bits_of(_: Any, number: Any) -> Any:
    return types.int32(types.float32), lambda _, builder, __, values: builder.bitcast(values[0], ir.IntType(32))


@intrinsic
def _float_of(_: Any, bits: Any) -> Any:
    return types.float32(types.int32), lambda _, builder, __, values: builder.bitcast(values[0], ir.FloatType())


@inline
def quick_log(x: Any) -> Any:
    """To single precision, for x > 0. Unlike the system's, it needs no call."""
    bits = _bits_of(x)
    exponent = np.int32(np.int32(bits - ROOT_OF_HALF) >> 23)  # leaves a mantissa between 1/√2 and √2
    mantissa = _float_of(bits - (exponent << 23))
    s = (mantissa - f4(1)) / (mantissa + f4(1))
    return f4(exponent) * f4(0.69314718) + s * (f4(2) + s * s * (f4(2 / 3) + s * s * (f4(0.4) + s * s * f4(2 / 7))))


BINS = 1024


@step
def largest(values: np.ndarray, count: int, places: np.ndarray, starts: np.ndarray) -> int:
    """Fill `places`, as long as `values`, with those of the `count` largest: largest first, and ties in order.

    No value is negative, so their bits sort as they do. `starts` is room for BINS numbers. Returns how many there are.
    """
    starts[:] = 0
    highest = lowest = total = 0
    for value in values:
        starts[_bin(value)] += 1
        highest = max(highest, _bin(value))
    for level in range(highest, -1, -1):
        size = starts[level]
        starts[level], lowest = total, level
        total += size
        if total >= min(count, len(values)):
            break
    for n, value in enumerate(values):
        if _bin(value) >= lowest:
            places[starts[_bin(value)]] = n
            starts[_bin(value)] += 1
    for n in range(1, total):  # they are nearly in order now
        place, at = places[n], min(n, count)
        while at > 0 and values[places[at - 1]] < values[place]:
            places[at] = places[at - 1]
            at -= 1
        places[at] = place
    return min(total, count)


@inline
def _bin(value: Any) -> int:
    """32 to an octave, from a thousandth up."""
    return min(max((_bits_of(value) >> 18) - 117 * 32, 0), BINS - 1)
