"""How the hot loops are compiled, and the few operations that they need beyond Numba's own.

A kernel allocates nothing, so it counts no references. Its caller brings the scratch arrays that it needs.
"""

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

if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise ImportError("recpfn's kernels hold machine instructions, so they must be compiled. Unset NUMBA_DISABLE_JIT.")

# Fast math stays off: it lets the optimiser reorder sums, which it does differently in fresh and in cached code.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
njit: Any = numba.njit  # its stubs lack some options
intrinsic: Any = extending.intrinsic  # such a function writes its own instructions; callers omit its first argument

f32: Any = np.float32  # a plain literal would make the sum around it double precision
unsigned: Any = np.uint64  # an unsigned index needs no check for wrapping, so its loop can be vectorised


def helper(function: Callable[..., Any], *, forceinline: bool = False) -> Any:
    """Compile a function that only kernels call. It is compiled once, and not again for each constant argument."""
    compiled = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=forceinline, **OPTIONS)(function)
    typing = compiled.get_call_template
    compiled.get_call_template = lambda arguments, named: typing(tuple(map(types.unliteral, arguments)), named)
    return compiled


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper that is always inlined."""
    return helper(function, forceinline=True)


def kernel(function: Callable[..., Any], *, allocates: bool = False) -> Any:
    """Compile a function that Python calls. It runs without the interpreter lock, and is cached on disk."""
    compiled = njit(nogil=True, no_cfunc_wrapper=True, **OPTIONS | {"_nrt": allocates})(function)
    compiled._cache = KernelCache(function)
    return compiled


def allocating_kernel(function: Callable[..., Any]) -> Any:
    """Compile a kernel that may make arrays of its own."""
    return kernel(function, allocates=True)


@intrinsic
def run_stage(_: Any, bound: Any) -> Any:
    """Call a stage, given the row of addresses that `bind` made for it."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        words = context.make_array(bound)(context, builder, values[0]).data
        code, *structs = (builder.load(builder.gep(words, [WORD(n)])) for n in range(4))
        kind = ir.FunctionType(ir.VoidType(), [WORD.as_pointer()] * 3)
        builder.call(builder.inttoptr(code, kind.as_pointer()), [builder.inttoptr(s, kind.args[0]) for s in structs])

    return types.none(bound), write


@intrinsic
def bits_of(_: Any, number: Any) -> Any:
    """Return a float32's bits as an integer."""
    return types.int32(types.float32), lambda _, builder, __, values: builder.bitcast(values[0], ir.IntType(32))


@intrinsic
def select(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return one of two numbers without a branch, for conditions that the processor could not predict."""
    result = typing.unify_types(types.unliteral(if_true), types.unliteral(if_false))

    def write(_: Any, builder: Any, __: Any, values: Any) -> Any:
        chosen = builder.select(*values)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return result(types.boolean, result, result), write


def _make_chooser(comparison: str) -> Any:
    def choose(context: Any, a: Any, b: Any) -> Any:
        kind = context.unify_types(types.unliteral(a), types.unliteral(b))

        def write(_: Any, builder: Any, __: Any, values: Any) -> Any:
            compare = builder.fcmp_ordered if isinstance(kind, types.Float) else builder.icmp_signed
            return builder.select(compare(comparison, *values), *values)

        return kind(kind, kind), write

    return intrinsic(choose)


# The minimum and the maximum of two signed numbers. Numba compiles a function for each use of its own min and max.
lesser = _make_chooser("<")
greater = _make_chooser(">")


@intrinsic
def row_or_blank(_: Any, table: Any, item: Any) -> Any:
    """Return table[item], or the table's last row for an item that came after it was built."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        last = builder.sub(
            builder.extract_value(context.make_array(table)(context, builder, values[0]).shape, 0), WORD(1)
        )
        row = builder.select(builder.icmp_signed("<", values[1], last), values[1], last)
        return context.get_function(operator.getitem, signature)(builder, [values[0], row])

    row_type = table.dtype if table.ndim == 1 else table.copy(ndim=table.ndim - 1)
    return row_type(table, types.intp), write


@intrinsic
def span(_: Any, array: Any, start: Any, end: Any) -> Any:
    """Return array[start:end], unchecked. It compiles far sooner than a slice does, and a helper may return it."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = context.make_array(array)(context, builder, values[0])
        part = context.make_array(array)(context, builder)
        shape = cgutils.unpack_tuple(builder, whole.shape)
        strides = cgutils.unpack_tuple(builder, whole.strides)
        data = cgutils.pointer_add(builder, whole.data, builder.mul(values[1], strides[0]))
        populate_array(part, data, [builder.sub(values[2], values[1]), *shape[1:]], strides, whole.itemsize, None)
        return part._getvalue()

    return array(array, types.intp, types.intp), write


@intrinsic
def rows_in(_: Any, scratch: Any, start: Any, count: Any, width: Any) -> Any:
    """Return scratch[start:start + count * width] as a matrix of `count` rows."""
    kind = scratch.copy(ndim=2)

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = context.make_array(scratch)(context, builder, values[0])
        rows = context.make_array(kind)(context, builder)
        size = WORD(context.get_abi_sizeof(context.get_data_type(scratch.dtype)))
        strides = [builder.mul(values[3], size), size]
        populate_array(rows, builder.gep(whole.data, [values[1]]), list(values[2:]), strides, size, None)
        return rows._getvalue()

    return kind(scratch, types.intp, types.intp, types.intp), write
