"""Sixteen floats at a time, for compiled kernels. LLVM maps them to whatever SIMD registers the processor has.

Numba vectorises a simple loop by itself, but will not keep a tile of sums in registers. Nothing here checks bounds, and
an array must be one row of adjacent numbers.
"""

import math
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from recpfn._native.kernels import intrinsic

SIMD = 16
_FLOATS = ir.VectorType(ir.FloatType(), SIMD)
_INDEX = ir.IntType(32)
MANTISSA_BITS = 23  # of a float32
ROOT_OF_HALF = 0x3F3504F3  # the bits of that float32
CACHE_LINE = 64  # bytes


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


_VECTOR = VectorType()


def padded_width(width: int) -> int:
    """Round a width up to a whole number of vectors."""
    return -(-width // SIMD) * SIMD


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    """Return zeros that start on a cache line, so that no load straddles two. Untouched pages take no memory."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


@intrinsic
def load(_: Any, row: Any, at: Any) -> Any:
    """Load row[at:at + SIMD] as a vector. The row holds floats or signed integers."""
    return _VECTOR(row, types.intp), lambda context, builder, _, values: _load(context, builder, row, *values)


@intrinsic
def load_five_thrice(_: Any, row: Any) -> Any:
    """Load a vector that holds row[:5] three times over, and then a one."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        five = builder.load(_address(context, builder, row, values[0], _INDEX(0), 5), align=1)
        return _shuffle(builder, five, [*range(5)] * 3 + [5], ir.Constant(five.type, [1.0] * 5))

    return _VECTOR(row), write


@intrinsic
def store(_: Any, row: Any, at: Any, vector: Any) -> Any:
    """Write a vector to row[at:at + SIMD]."""
    return types.none(row, types.intp, _VECTOR), lambda context, builder, _, v: _store(context, builder, row, *v)


@intrinsic
def prefetch(_: Any, row: Any, at: Any) -> Any:
    """Tell the processor that row[at] will soon be read. It may lie outside the array."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, row, values[0], values[1], 1), cgutils.voidptr_t)
        for_reading, into_every_cache, of_data = map(_INDEX, (0, 3, 1))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, into_every_cache, of_data)

    return types.none(row, types.intp), write


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """Return a vector that holds this number throughout."""
    return _VECTOR(types.float32), lambda _, builder, __, values: _spread(builder, values[0])


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return the vector a × b + c."""
    return _VECTOR(a, b, c), lambda _, builder, __, values: _multiply_add(builder, *values)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of a vector's numbers."""
    return types.float32(vector), lambda _, builder, __, values: _total(builder, values[0])


@intrinsic
def quick_log(_: Any, x: Any) -> Any:
    """Return the logarithm of a positive number or vector, to single precision, without calling the system's."""
    kind = x if x == _VECTOR else types.float32

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats = values[0].type
        integers = ir.VectorType(_INDEX, SIMD) if x == _VECTOR else _INDEX
        bits = builder.bitcast(values[0], integers)
        shift = integers(MANTISSA_BITS)
        one = floats(1.0)
        exponent = builder.ashr(builder.sub(bits, integers(ROOT_OF_HALF)), shift)  # leaves a mantissa of 1/√2 to √2
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), floats)
        s = builder.fdiv(builder.fsub(mantissa, one), builder.fadd(mantissa, one))  # log(mantissa) = 2 artanh(s)
        series = floats(2 / 7)
        for term in (2 / 5, 2 / 3, 2.0):
            series = builder.fadd(builder.fmul(builder.fmul(s, s), series), floats(term))
        whole = builder.fmul(builder.sitofp(exponent, floats), floats(math.log(2)))
        return builder.fadd(whole, builder.fmul(s, series))

    return kind(kind), write


# The rest loop over rows whose length is a multiple of SIMD.


@intrinsic
def clear(_: Any, row: Any) -> Any:
    """Set a row to zero."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        with _over(context, builder, row, values[0]) as (at, _):
            _store(context, builder, row, values[0], at, _FLOATS(0.0))

    return types.none(row), write


@intrinsic
def add_row(_: Any, sums: Any, weight: Any, row: Any) -> Any:
    """Add weight × row to the start of `sums`."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        factor = _spread(builder, values[1])
        with _over(context, builder, row, values[2]) as (at, _):
            terms = _load(context, builder, row, values[2], at), _load(context, builder, sums, values[0], at)
            _store(context, builder, sums, values[0], at, _multiply_add(builder, factor, *terms))

    return types.none(sums, types.float32, row), write


def sparse_product(width: int) -> Any:
    """Return a function that multiplies a row by `width` columns of a matrix, with the sums held in registers.

    It is called as `multiply(row, matrix, bias, out, start)`. For the columns from `start` on, it sets `out` to
    `row @ matrix + bias`. The row may have any length, and its zeros cost nothing.
    """

    def multiply(_: Any, row: Any, matrix: Any, bias: Any, out: Any, start: Any) -> Any:
        def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
            row_value, matrix_value, bias_value, out_value, first = values
            columns = [builder.add(first, cgutils.intp_t(at)) for at in range(0, width, SIMD)]
            sums = [cgutils.alloca_once_value(builder, _load(context, builder, bias, bias_value, at)) for at in columns]
            n_columns = builder.extract_value(context.make_array(matrix)(context, builder, matrix_value).shape, 1)
            with _over_non_zeros(builder, context.make_array(row)(context, builder, row_value)) as (place, number):
                factor = _spread(builder, number)
                row_start = builder.mul(place, n_columns)
                for at, running in zip(columns, sums, strict=True):
                    terms = _load(context, builder, matrix, matrix_value, builder.add(row_start, at))
                    builder.store(_multiply_add(builder, factor, terms, builder.load(running)), running)
            for at, running in zip(columns, sums, strict=True):
                _store(context, builder, out, out_value, at, builder.load(running))

        return types.none(row, matrix, bias, out, types.intp), write

    return intrinsic(multiply)


@intrinsic
def dot(_: Any, a: Any, b: Any) -> Any:
    """Return the dot product of two rows, over the length of `b`."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _products(context, builder, a, [values[0]], b, values[1])[0]

    return types.float32(a, b), write


@intrinsic
def five_dots(_: Any, probes: Any, row: Any) -> Any:
    """Return the dot products of the first five probes with the row, which is loaded only once."""
    result = types.UniTuple(types.float32, 5)

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        probe = probes.copy(ndim=1)
        pick = context.get_function(operator.getitem, probe(probes, types.intp))
        rows = [pick(builder, [values[0], cgutils.intp_t(n)]) for n in range(5)]
        return context.make_tuple(builder, result, _products(context, builder, probe, rows, row, values[1]))

    return result(probes, row), write


def _products(context: Any, builder: Any, kind: Any, probes: list[Any], row_kind: Any, row: Any) -> list[Any]:
    sums = [cgutils.alloca_once_value(builder, _FLOATS(0.0)) for _ in probes]
    with _over(context, builder, row_kind, row) as (at, _):
        values = _load(context, builder, row_kind, row, at)
        for probe, running in zip(probes, sums, strict=True):
            builder.store(
                _multiply_add(builder, _load(context, builder, kind, probe, at), values, builder.load(running)), running
            )
    return [_total(builder, builder.load(running)) for running in sums]


def _over(context: Any, builder: Any, kind: Any, row: Any) -> Any:
    length = context.make_array(kind)(context, builder, row).nitems
    return cgutils.for_range_slice(builder, cgutils.intp_t(0), length, cgutils.intp_t(SIMD))


@contextmanager
def _over_non_zeros(builder: Any, row: Any) -> Iterator[tuple[Any, Any]]:
    """Write a loop over the places and the values of a row's non-zero numbers.

    It compares 64 numbers with zero at once, and then takes the set bits of the result in turn.
    """
    word = cgutils.intp_t
    floats = ir.VectorType(ir.FloatType(), word.width)
    with cgutils.for_range_slice(builder, word(0), row.nitems, word(word.width)) as (start, _):
        n_left = builder.trunc(builder.sub(row.nitems, start), _INDEX)
        lanes = ir.Constant(ir.VectorType(_INDEX, word.width), [*range(word.width)])
        limits = _shuffle(builder, builder.insert_element(lanes, n_left, _INDEX(0)), [0] * word.width)
        is_inside = builder.icmp_signed("<", lanes, limits)
        address = builder.bitcast(builder.gep(row.data, [start]), floats.as_pointer())
        name = f"llvm.masked.load.v{word.width}f32.p0"
        numbers = _call(builder, name, floats, address, _INDEX(4), is_inside, floats(0.0))
        is_non_zero = builder.bitcast(builder.fcmp_unordered("!=", numbers, floats(0.0)), word)
        remaining = cgutils.alloca_once_value(builder, is_non_zero)

        test, body, end = (builder.append_basic_block(name) for name in ("test", "body", "end"))
        builder.branch(test)
        builder.position_at_end(test)
        bits = builder.load(remaining)
        builder.cbranch(builder.icmp_unsigned("!=", bits, word(0)), body, end)
        builder.position_at_end(body)
        place = builder.add(start, builder.cttz(bits, cgutils.true_bit))
        yield place, builder.load(builder.gep(row.data, [place]))
        builder.store(builder.and_(bits, builder.sub(bits, word(1))), remaining)
        builder.branch(test)
        builder.position_at_end(end)


def _load(context: Any, builder: Any, kind: Any, row: Any, at: Any) -> Any:
    loaded = builder.load(_address(context, builder, kind, row, at, SIMD), align=1)
    return loaded if kind.dtype == types.float32 else builder.sitofp(loaded, _FLOATS)


def _store(context: Any, builder: Any, kind: Any, row: Any, at: Any, vector: Any) -> None:
    builder.store(vector, _address(context, builder, kind, row, at, SIMD), align=1)


def _spread(builder: Any, number: Any) -> Any:
    return _shuffle(builder, builder.insert_element(_FLOATS(None), number, _INDEX(0)), [0] * SIMD)


def _multiply_add(builder: Any, *vectors: Any) -> Any:
    return _call(builder, "llvm.fmuladd.v16f32", _FLOATS, *vectors)


def _total(builder: Any, sums: Any) -> Any:
    for half in (8, 4, 2, 1):
        sums = builder.fadd(_shuffle(builder, sums, range(half)), _shuffle(builder, sums, range(half, 2 * half)))
    return builder.extract_element(sums, _INDEX(0))


def _address(context: Any, builder: Any, kind: Any, row: Any, at: Any, count: int) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, row).data, [at])
    return builder.bitcast(first, ir.VectorType(context.get_data_type(kind.dtype), count).as_pointer())


def _shuffle(builder: Any, vector: Any, places: Any, other: Any = None) -> Any:
    return builder.shuffle_vector(vector, other or vector, ir.Constant(ir.VectorType(_INDEX, len(places)), [*places]))


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)
