"""What the definitions of upstream ops share: small checks, effects and registration."""

from collections.abc import Mapping, Sequence, Sized
from functools import cache, lru_cache
from inspect import getattr_static
from typing import Any, TypeVar

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    IntegerAttr,
    IntegerType,
    MemRefType,
    NoneAttr,
    Signedness,
    TensorType,
    UnitAttr,
    VectorType,
    i64,
)
from xdsl.ir import Attribute, Dialect, Operation
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, MemoryEffect, MemoryReadEffect, MemoryWriteEffect
from xdsl.utils.exceptions import VerifyException

_Op = TypeVar("_Op", bound=IRDLOperation)
_CONTAINERS = {TensorType, MemRefType, VectorType}
"""They have no subclasses, and `isinstance` is slow on xDSL's classes."""
_NO_LAYOUT = NoneAttr()
# A program repeats its types, and xDSL takes long to check a new one.
_tensor_type, _memref_type = lru_cache(1024)(TensorType), lru_cache(1024)(MemRefType)
ALIGNMENT_FORMAT = "(`alignment` `=` $alignment^)?"
FASTMATH_FORMAT = "(`fastmath` `` $fastmath^)?"


def dialect_of(name: str, namespace: Mapping[str, Any], *attributes: type[Attribute]) -> Dialect:
    """The dialect of all the op classes that a module defines or imports under that prefix."""
    # For an abstract class such as Operation, issubclass would search all of its subclasses.
    classes = (item for item in namespace.values() if isinstance(item, type) and Operation in item.__mro__)
    ops = [op for op in classes if getattr(op, "name", "").startswith(f"{name}.")]
    return Dialect(name, ops, list(attributes))


def require(condition: object, message: str, *values: object) -> None:
    """Fail verification unless `condition` holds. The message is only formatted on failure."""
    if not condition:
        raise VerifyException(message.format(*map(_shown, values)))


def _shown(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_shown, value))}]"
    return "?" if value is None or value == DYNAMIC_INDEX else str(value)


def parse_properties(parser: Parser) -> dict[str, Attribute]:
    """`<name = value, flag, ...>`, or nothing."""

    def entry() -> tuple[str, Attribute]:
        name = parser.parse_identifier()
        return name, parser.parse_attribute() if parser.parse_optional_punctuation("=") else UnitAttr()

    return dict(parser.parse_optional_comma_separated_list(parser.Delimiter.ANGLE, entry) or ())


def print_properties(printer: Printer, op: Operation, names: Sequence[str]) -> None:
    def entry(name: str) -> None:
        value = op.properties[name]
        printer.print_string(name)
        if isinstance(value, IntegerAttr) and value.type == i64:
            printer.print_string(f" = {value.value.data}")
        elif not isinstance(value, UnitAttr):
            printer.print_string(" = ")
            printer.print_attribute(value)

    if present := [name for name in names if name in op.properties]:
        printer.print_string(" ")
        with printer.in_angle_brackets():
            printer.print_list(present, entry)


def verify_fields(op: IRDLOperation) -> None:
    """Check the declared fields alone, for a subclass that replaces xDSL's further checks."""
    op.get_irdl_definition().verify(op)


def with_own_fields(subclass: type[_Op]) -> type[_Op]:
    """Let a subclass use a format that says `operands` or `results`: xDSL does not look in its bases."""
    definition = subclass.get_irdl_definition()
    for name, _ in (*definition.operands, *definition.results):
        setattr(subclass, name, getattr_static(subclass, name))
    return subclass


def parse_result_types(parser: Parser) -> Sequence[Attribute]:
    if not parser.parse_optional_punctuation("->"):
        return []
    types = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
    return [parser.parse_type()] if types is None else types


def shape_of(type: Any) -> tuple[int, ...]:
    """The shape of a tensor, memref or vector; a scalar's is empty."""
    if type.__class__ in _CONTAINERS:
        return tuple([size.data for size in type.shape.data])
    return type.get_shape() if hasattr(type, "get_shape") else ()


def element_of(type: Any) -> Attribute:
    """The element type of a tensor, memref or vector; a scalar is its own."""
    return type.element_type if type.__class__ in _CONTAINERS else type


@cache
def vector_type(element: Attribute, lanes: int) -> VectorType:
    return VectorType(element, [lanes])  # pyright: ignore[reportArgumentType]


def tensor_type(element: Attribute, shape: Sequence[int]) -> TensorType[Any]:
    return _tensor_type(element, tuple(shape))


def memref_type(element: Attribute, shape: Sequence[int], layout: Any = _NO_LAYOUT) -> MemRefType[Any]:
    return _memref_type(element, tuple(shape), layout)


def with_element(type: Attribute, element: Attribute) -> Attribute:
    """The scalar, vector or tensor type of the same shape with another element type."""
    if isinstance(type, VectorType):
        shape = type.get_shape()
        return vector_type(element, shape[0]) if len(shape) == 1 else VectorType(element, shape)
    if isinstance(type, TensorType):
        return TensorType(element, type.shape, type.encoding)
    return element


def integers(array: ArrayAttr[IntegerAttr[Any]]) -> list[int]:
    return [item.value.data for item in array]


def may_be_equal(first: Sequence[int | None], second: Sequence[int | None]) -> bool:
    """Whether two lists of sizes or strides agree wherever both are static."""
    unknown = (None, DYNAMIC_INDEX)
    return len(first) == len(second) and all(
        a == b or a in unknown or b in unknown for a, b in zip(first, second)
    )


def verify_same_element(first: Attribute, second: Attribute) -> None:
    require(element_of(first) == element_of(second), "element types of {} and {} differ", first, second)


def verify_compatible(first: Attribute, second: Attribute) -> None:
    verify_same_element(first, second)
    require(may_be_equal(shape_of(first), shape_of(second)), "shapes of {} and {} differ", first, second)


def verify_indices(type: Attribute, indices: Sized) -> None:
    rank = len(shape_of(type))
    require(len(indices) == rank, "needs {} indices for {}, but has {}", rank, type, len(indices))


def verify_dynamic_sizes(type: Attribute, sizes: Sized) -> None:
    count = shape_of(type).count(DYNAMIC_INDEX)
    require(len(sizes) == count, "needs {} dynamic sizes for {}, but has {}", count, type, len(sizes))


def verify_types(what: str, actual: Sequence[Attribute], expected: Sequence[Attribute]) -> None:
    require(tuple(actual) == tuple(expected), "{} have types {}, but must have {}", what, actual, expected)


def verify_alignment(alignment: IntegerAttr[Any] | None) -> None:
    value = 1 if alignment is None else alignment.value.data
    require(value > 0 and value.bit_count() == 1, "alignment {} is not a power of 2", value)


def has_memref_operand(op: Operation) -> bool:
    return any(type(operand.type) is MemRefType for operand in op.operands)


class ReadsIfMemRef(MemoryEffect):
    """The op reads memory when given a memref, and has no effect when given a tensor."""

    @classmethod
    def get_effects(cls, op: Operation) -> frozenset[EffectInstance]:
        return frozenset(MemoryReadEffect.get_effects(op) if has_memref_operand(op) else ())


class WritesIfMemRef(MemoryEffect):
    """The op writes memory when given a memref, and has no effect when given a tensor."""

    @classmethod
    def get_effects(cls, op: Operation) -> frozenset[EffectInstance]:
        return frozenset(MemoryWriteEffect.get_effects(op) if has_memref_operand(op) else ())


def signless(type: Attribute) -> Attribute:
    """The type with signless integers for signed or unsigned ones. Any other is returned as it is."""
    element = element_of(type)
    if not isinstance(element, IntegerType) or element.signedness.data == Signedness.SIGNLESS:
        return type
    return with_element(type, IntegerType(element.bitwidth))


def is_sign_cast(op: Operation) -> bool:
    """Whether an op only changes integers between signless, signed and unsigned, as from i8 to ui8."""
    if op.name != "builtin.unrealized_conversion_cast" or len(op.operands) != 1 or len(op.results) != 1:
        return False
    source, result = op.operands[0].type, op.results[0].type
    old, new = element_of(source), element_of(result)
    if isinstance(source, MemRefType) or not (isinstance(old, IntegerType) and isinstance(new, IntegerType)):
        return False
    return old.bitwidth == new.bitwidth and with_element(source, new) == result
