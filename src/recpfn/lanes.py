"""Sixteen floats at a time, for compiled kernels. LLVM maps them to whatever vector registers the processor has.

Numba vectorises a simple loop by itself, but will not keep a tile of sums in registers. Nothing here checks bounds, and
an array must be one row of adjacent numbers.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from recpfn.kernels import ROOT_OF_HALF, inline, intrinsic

LANES = 16
_FLOATS, _INDEX = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


_LANES = LanesType()


def padded_width(width: int, multiple: int = LANES) -> int:
    return -(-width // multiple) * multiple


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    """Starting on a cache line, so that no load of lanes straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    room = np.zeros(size + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


@intrinsic
def load(_: Any, row: Any, at: Any) -> Any:
    """row[at:at + LANES], of floats or signed integers."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = builder.load(_address(context, builder, row, values[0], values[1], LANES), align=1)
        return loaded if row.dtype == types.float32 else builder.sitofp(loaded, _FLOATS)

    return _LANES(row, types.intp), write


@intrinsic
def load_five_thrice(_: Any, row: Any) -> Any:
    """row[:5] three times over, and then a one."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        five = builder.load(_address(context, builder, row, values[0], _INDEX(0), 5), align=1)
        return _shuffle(builder, five, [*range(5)] * 3 + [5], ir.Constant(five.type, [1.0] * 5))

    return _LANES(row), write


@intrinsic
def store(_: Any, row: Any, at: Any, lanes: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, row, values[0], values[1], LANES), align=1)

    return types.none(row, types.intp, _LANES), write


@intrinsic
def prefetch(_: Any, row: Any, at: Any) -> Any:
    """A hint that row[at] will soon be read. It may lie outside the array."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, row, values[0], values[1], 1), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INDEX(0), _INDEX(3), _INDEX(1))

    return types.none(row, types.intp), write


@intrinsic
def spread(_: Any, number: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _shuffle(builder, builder.insert_element(_FLOATS(None), values[0], _INDEX(0)), [0] * LANES)

    return _LANES(types.float32), write


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    return _LANES(a, b, c), lambda _, builder, __, values: _call(builder, "llvm.fmuladd.v16f32", _FLOATS, *values)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _LANES(a, b), lambda _, builder, __, values: builder.select(builder.fcmp_ordered(">", *values), *values)


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        [sums] = values
        for half in (8, 4, 2, 1):
            sums = builder.fadd(_shuffle(builder, sums, range(half)), _shuffle(builder, sums, range(half, 2 * half)))
        return builder.extract_element(sums, _INDEX(0))

    return types.float32(lanes), write


@intrinsic
def logarithm(_: Any, lanes: Any) -> Any:
    """As `quick_log`."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integers = ir.VectorType(_INDEX, LANES)
        bits, shift, one = builder.bitcast(values[0], integers), integers(23), _FLOATS(1.0)
        exponent = builder.ashr(builder.sub(bits, integers(ROOT_OF_HALF)), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), _FLOATS)
        s, series = builder.fdiv(builder.fsub(mantissa, one), builder.fadd(mantissa, one)), _FLOATS(2 / 7)
        for term in (2 / 5, 2 / 3, 2.0):
            series = builder.fadd(builder.fmul(builder.fmul(s, s), series), _FLOATS(term))
        return builder.fadd(
            builder.fmul(builder.sitofp(exponent, _FLOATS), _FLOATS(math.log(2))), builder.fmul(s, series)
        )

    return _LANES(lanes), write


@inline
def add_row(sums: np.ndarray, weight: float, row: np.ndarray) -> None:
    """sums[:len(row)] += weight * row, for a row of whole lanes."""
    for at in range(0, len(row), LANES):
        store(sums, at, multiply_add(spread(weight), load(row, at), load(sums, at)))


def _address(context: Any, builder: Any, kind: Any, row: Any, at: Any, count: int) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, row).data, [at])
    return builder.bitcast(first, ir.VectorType(context.get_data_type(kind.dtype), count).as_pointer())


def _shuffle(builder: Any, vector: Any, places: Any, other: Any = None) -> Any:
    return builder.shuffle_vector(vector, other or vector, ir.Constant(ir.VectorType(_INDEX, len(places)), [*places]))


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)
