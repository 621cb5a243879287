"""Named arrays and numbers that compiled code reaches through one pointer.

So every kernel that takes structs has the same machine signature, and can be compiled and cached by itself.
"""

import hashlib
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.imputils import impl_ret_untracked
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)
from numba.np.arrayobj import populate_array

WORD = ir.IntType(64)


class Slice(NamedTuple):
    """A field that kernels point at a row of this type. It starts empty."""

    dtype: Any


class Struct:
    """Its fields are arrays, numbers, slices and other structs. Python only reads them.

    An array is C-contiguous, or one column of records. Kernels may write its elements, and may set numbers and slices,
    which Python does not see.
    """

    def __init__(self, **fields: Any) -> None:
        self.fields = fields

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["fields"][name]
        except KeyError:
            raise AttributeError(name) from None

    if TYPE_CHECKING:  # for kernels

        def __setattr__(self, name: str, value: Any) -> None: ...

    def __reduce__(self) -> tuple:
        return Struct, (), {"fields": self.fields}  # an address would be wrong in a copy

    def replace(self, **fields: Any) -> "Struct":
        return Struct(**self.fields | fields)

    @property
    def address(self) -> int:
        return self._packed[2]

    @property
    def _numba_type_(self) -> "StructType":
        return self._packed[0]

    @cached_property
    def _packed(self) -> tuple["StructType", np.ndarray, int]:
        fields, words = [], list[int]()
        for name, value in sorted(self.fields.items()):
            kind, own = _words_of(name, value)
            fields.append(_Field(name, kind, len(words), isinstance(value, np.ndarray | Struct)))
            words += own
        packed = np.array([*words, 0], np.int64)
        return self.__dict__.setdefault("_kept", (StructType(tuple(fields)), packed, packed.ctypes.data))


class _Field(NamedTuple):
    name: str
    kind: Any
    word: int
    is_fixed: bool


class StructType(types.Type):
    def __init__(self, fields: tuple[_Field, ...]) -> None:
        self.fields = {field.name: field for field in fields}
        described = repr([(field.name, str(field.kind), field.is_fixed) for field in fields])
        super().__init__(f"Struct{hashlib.sha256(described.encode()).hexdigest()[:12]}")


def _words_of(name: str, value: Any) -> tuple[Any, list[int]]:
    """An array is its address and its shape, and then its stride if it holds records."""
    if isinstance(value, Struct):
        return value._numba_type_, [value.address]
    if isinstance(value, Slice):
        return types.Array(from_dtype(np.dtype(value.dtype)), 1, "C"), [0, 0]
    if isinstance(value, float | np.floating):
        return types.float64, [int(np.float64(value).view(np.int64))]
    if not isinstance(value, np.ndarray):
        return types.int64, [int(value)]
    if value.dtype.names is not None and value.ndim == 1:
        return types.Array(from_dtype(value.dtype), 1, "A"), [value.ctypes.data, len(value), value.strides[0]]
    if not value.flags.c_contiguous:
        raise TypeError(f"The field {name} must be a contiguous array.")
    return types.Array(from_dtype(value.dtype), value.ndim, "C"), [value.ctypes.data, *value.shape]


@register_model(StructType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: StructType) -> None:
        super().__init__(manager, kind, WORD.as_pointer())


@infer_getattr
class _Attributes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:  # type: ignore[override]
        return kind.fields[name].kind if name in kind.fields else None


@unbox(StructType)
def _unbox(_: StructType, value: Any, c: Any) -> NativeValue:
    address = c.pyapi.object_getattr_string(value, "address")
    pointer = c.builder.bitcast(c.pyapi.long_as_voidptr(address), WORD.as_pointer())
    c.pyapi.decref(address)
    return NativeValue(pointer)


@lower_getattr_generic(StructType)
def _get(context: Any, builder: Any, struct: StructType, pointer: Any, name: str) -> Any:
    _, kind, word, is_fixed = struct.fields[name]

    def load(offset: int, value_type: Any = WORD) -> Any:
        loaded = builder.load(_place(builder, pointer, word + offset, value_type))
        if is_fixed:  # so that a loop need not load it again after each store
            loaded.set_metadata("invariant.load", builder.module.add_metadata([]))
        return loaded

    if not isinstance(kind, types.Array):
        return load(0, context.get_value_type(kind))
    array, element = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
    shape, size = [load(1 + axis) for axis in range(kind.ndim)], WORD(context.get_abi_sizeof(element))
    strides = [size if kind.layout == "C" else load(2)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    populate_array(array, load(0, element.as_pointer()), shape, strides, size, None)
    return impl_ret_untracked(context, builder, kind, array._getvalue())


@lower_setattr_generic(StructType)
def _set(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    (struct, given), (pointer, value) = signature.args, values
    _, kind, word, is_fixed = struct.fields[name]
    if is_fixed:
        raise TypeError(f"The field {name} is neither a number nor a slice, so it cannot be set.")
    parts = [context.cast(builder, value, given, kind)]
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, parts[0])
        parts = [array.data, array.nitems]
    for offset, part in enumerate(parts):
        builder.store(part, _place(builder, pointer, word + offset, part.type))


def _place(builder: Any, pointer: Any, word: int, value_type: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [WORD(word)]), value_type.as_pointer())
