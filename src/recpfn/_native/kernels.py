"""How the hot loops are compiled. None allocates, so none counts references: callers bring the room that it needs."""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from recpfn._native.cache import KernelCache
from recpfn._native.structs import WORD

# No fast math: it lets the optimiser reorder sums, which it does differently in fresh and in cached code.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
njit: Any = numba.njit  # its stubs lack some options
intrinsic: Any = extending.intrinsic  # writes its own instructions. Callers leave out its first argument

f4: Any = np.float32  # a plain literal would make the sum around it double precision
u8: Any = np.uint64  # an unsigned index needs no check for wrapping, so its loop can be vectorised
ROOT_OF_HALF = 0x3F3504F3  # its bits


def step(function: Callable[..., Any], *, forceinline: bool = False) -> Any:
    """Called from kernels alone. It is compiled once, and not again for each constant that a caller starts from."""
    compiled = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=forceinline, **OPTIONS)(function)
    typing = compiled.get_call_template
    compiled.get_call_template = lambda arguments, named: typing(tuple(map(types.unliteral, arguments)), named)
    return compiled


def inline(function: Callable[..., Any]) -> Any:
    return step(function, forceinline=True)


def kernel(function: Callable[..., Any], *, allocates: bool = False) -> Any:
    """Called from Python, without the interpreter lock."""
    compiled = njit(nogil=True, no_cfunc_wrapper=True, **OPTIONS | {"_nrt": allocates})(function)
    compiled._cache = KernelCache(function)
    return compiled


def allocating_kernel(function: Callable[..., Any]) -> Any:
    return kernel(function, allocates=True)


@intrinsic
def run(_: Any, bound: Any) -> Any:
    """Call a stage, from a row that `bind` gave."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        words = context.make_array(bound)(context, builder, values[0]).data
        code, *structs = (builder.load(builder.gep(words, [WORD(n)])) for n in range(4))
        kind = ir.FunctionType(ir.VoidType(), [WORD.as_pointer()] * 3)
        builder.call(builder.inttoptr(code, kind.as_pointer()), [builder.inttoptr(s, kind.args[0]) for s in structs])

    return types.none(bound), write


@intrinsic
def bits_of(_: Any, number: Any) -> Any:
    return types.int32(types.float32), lambda _, builder, __, values: builder.bitcast(values[0], ir.IntType(32))


def _choosing(comparison: str) -> Any:
    def typed(context: Any, a: Any, b: Any) -> Any:
        kind = context.unify_types(types.unliteral(a), types.unliteral(b))

        def write(_: Any, builder: Any, __: Any, values: Any) -> Any:
            compare = builder.fcmp_ordered if isinstance(kind, types.Float) else builder.icmp_signed
            return builder.select(compare(comparison, *values), *values)

        return kind(kind, kind), write

    return intrinsic(typed)


# For two signed numbers. Numba compiles a function for each use of min and max, and these cost it nothing.
lesser, greater = _choosing("<"), _choosing(">")


@intrinsic
def row_or_blank(_: Any, table: Any, item: Any) -> Any:
    """table[item], or its last row for an item that came after it was built."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        last = builder.sub(
            builder.extract_value(context.make_array(table)(context, builder, values[0]).shape, 0), WORD(1)
        )
        row = builder.select(builder.icmp_signed("<", values[1], last), values[1], last)
        return context.get_function(operator.getitem, signature)(builder, [values[0], row])

    return (table.dtype if table.ndim == 1 else table.copy(ndim=table.ndim - 1))(table, types.intp), write


@intrinsic
def span(_: Any, array: Any, start: Any, end: Any) -> Any:
    """array[start:end], unchecked. It compiles far sooner than a slice does, and a step may return it."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole, part = (context.make_array(array)(context, builder, value) for value in (values[0], None))
        shape, strides = (cgutils.unpack_tuple(builder, lengths) for lengths in (whole.shape, whole.strides))
        data = cgutils.pointer_add(builder, whole.data, builder.mul(values[1], strides[0]))
        populate_array(part, data, [builder.sub(values[2], values[1]), *shape[1:]], strides, whole.itemsize, None)
        return part._getvalue()

    return array(array, types.intp, types.intp), write


@intrinsic
def rows_in(_: Any, room: Any, start: Any, count: Any, width: Any) -> Any:
    """room[start:start + count * width], as `count` rows."""
    kind = room.copy(ndim=2)

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole, rows = context.make_array(room)(context, builder, values[0]), context.make_array(kind)(context, builder)
        size = WORD(context.get_abi_sizeof(context.get_data_type(room.dtype)))
        strides = [builder.mul(values[3], size), size]
        populate_array(rows, builder.gep(whole.data, [values[1]]), list(values[2:]), strides, size, None)
        return rows._getvalue()

    return kind(room, types.intp, types.intp, types.intp), write
