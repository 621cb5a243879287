"""Records of named arrays and numbers that compiled code reaches through one pointer.

Every kernel that takes such records therefore has the same machine signature, and is compiled and cached by itself.
"""

import hashlib
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, dataclass_transform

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
    """The starting value of a field that kernels point at an array of this type. It is empty."""

    dtype: Any


def empty_slice(dtype: Any) -> Any:
    """Return a `Slice`, typed so that a field can declare the array that kernels see."""
    return Slice(dtype)


@dataclass_transform(kw_only_default=True)
class Struct:
    """A record for kernels. A subclass declares its fields as a dataclass does, and takes exactly those.

    A field is an array, a number, a slice or another record. An array is C-contiguous, or one column of NumPy records.
    Kernels may write an array's elements. They may also set numbers and slices, but Python does not see that.
    """

    _declared: ClassVar[frozenset[str] | None] = None  # this class itself takes any fields

    def __init_subclass__(cls) -> None:
        cls._declared = frozenset(cls.__annotations__) | (cls._declared or frozenset())

    if not TYPE_CHECKING:

        def __init__(self, **fields: Any) -> None:
            if self._declared is not None and fields.keys() != self._declared:
                raise TypeError(f"{type(self).__name__} differs in the fields {sorted(fields.keys() ^ self._declared)}")
            vars(self).update(fields, fields=fields)

    def __reduce__(self) -> tuple:
        return _rebuild, (type(self), self.as_dict())  # an address would be wrong in a copy

    def as_dict(self) -> dict[str, Any]:
        return vars(self)["fields"]

    def replace(self, **fields: Any) -> Self:
        """Return a copy with these fields changed."""
        return _rebuild(type(self), self.as_dict() | fields)

    @property
    def address(self) -> int:
        return self._packed.address

    @property
    def _numba_type_(self) -> "StructType":
        return self._packed.numba_type

    @cached_property
    def _packed(self) -> "_Packed":
        fields = []
        words: list[int] = []
        for name, value in sorted(self.as_dict().items()):
            numba_type, value_words = _as_words(name, value)
            fields.append(_Field(name, numba_type, len(words), is_fixed=isinstance(value, np.ndarray | Struct)))
            words += value_words
        memory = np.array([*words, 0], np.int64)
        packed = _Packed(StructType(tuple(fields)), memory, memory.ctypes.data)
        return vars(self).setdefault("_first_packed", packed)  # two threads may pack at once, and one address must win


def _rebuild(record_class: Any, fields: dict[str, Any]) -> Any:
    return record_class(**fields)


class _Packed(NamedTuple):
    numba_type: "StructType"
    memory: np.ndarray
    address: int


class _Field(NamedTuple):
    name: str
    numba_type: Any
    first_word: int
    is_fixed: bool  # whether kernels cannot set it


class StructType(types.Type):
    """Numba's type for all records with the same fields."""

    def __init__(self, fields: tuple[_Field, ...]) -> None:
        self.fields = {field.name: field for field in fields}
        described = repr([(field.name, str(field.numba_type), field.is_fixed) for field in fields])
        super().__init__(f"Struct{hashlib.sha256(described.encode()).hexdigest()[:12]}")


def _as_words(name: str, value: Any) -> tuple[Any, list[int]]:
    """Return a field's Numba type and its 64-bit words.

    An array is its address and its shape. If it holds NumPy records, its stride follows.
    """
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
    def __init__(self, manager: Any, struct_type: StructType) -> None:
        super().__init__(manager, struct_type, WORD.as_pointer())


@infer_getattr
class _Attributes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct_type: StructType, name: str) -> Any:  # type: ignore[override]
        return struct_type.fields[name].numba_type if name in struct_type.fields else None


@unbox(StructType)
def _unbox(_: StructType, value: Any, c: Any) -> NativeValue:
    address = c.pyapi.object_getattr_string(value, "address")
    pointer = c.builder.bitcast(c.pyapi.long_as_voidptr(address), WORD.as_pointer())
    c.pyapi.decref(address)
    return NativeValue(pointer)


@lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, struct_type: StructType, pointer: Any, name: str) -> Any:
    field = struct_type.fields[name]
    field_type = field.numba_type

    def load_word(offset: int, value_type: Any = WORD) -> Any:
        loaded = builder.load(_word_pointer(builder, pointer, field.first_word + offset, value_type))
        if field.is_fixed:  # so that a loop need not load it again after each store
            loaded.set_metadata("invariant.load", builder.module.add_metadata([]))
        return loaded

    if not isinstance(field_type, types.Array):
        return load_word(0, context.get_value_type(field_type))
    array = context.make_array(field_type)(context, builder)
    element_type = context.get_data_type(field_type.dtype)
    element_size = WORD(context.get_abi_sizeof(element_type))
    shape = [load_word(1 + axis) for axis in range(field_type.ndim)]
    strides = [element_size if field_type.layout == "C" else load_word(2)]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    populate_array(array, load_word(0, element_type.as_pointer()), shape, strides, element_size, None)
    return impl_ret_untracked(context, builder, field_type, array._getvalue())


@lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    struct_type, given_type = signature.args
    pointer, value = values
    field = struct_type.fields[name]
    if field.is_fixed:
        raise TypeError(f"The field {name} is neither a number nor a slice, so it cannot be set.")
    words = [context.cast(builder, value, given_type, field.numba_type)]
    if isinstance(field.numba_type, types.Array):
        array = context.make_array(field.numba_type)(context, builder, words[0])
        words = [array.data, array.nitems]
    for offset, word in enumerate(words):
        builder.store(word, _word_pointer(builder, pointer, field.first_word + offset, word.type))


def _word_pointer(builder: Any, pointer: Any, word: int, value_type: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [WORD(word)]), value_type.as_pointer())
