"""Reading what an op holds. Meanings know an op only by its generic form, not by its class."""

import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    FloatAttr,
    IntegerAttr,
)
from xdsl.ir import Attribute, Operation
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)

from iree_lite.interpreter.numbers import wrapper
from iree_lite.interpreter.values import Fault, Unsupported, dtype_of
from iree_lite.support.constants import missing_blob
from iree_lite.support.raw_data import has_spare_bits


def held(op: Operation, name: str) -> Any:
    """The property or attribute of that name, or None."""
    return op.properties.get(name, op.attributes.get(name))


def integers(attribute: Any) -> list[int]:
    """The integers in any kind of array attribute."""
    if isinstance(attribute, DenseArrayBase | DenseIntOrFPElementsAttr):
        return [int(value) for value in attribute.get_values()]
    return [element.value.data for element in attribute or ()]


def segments(op: Operation, operands: Iterable[Any]) -> list[list[Any]]:
    remaining = iter(operands)
    return [list(islice(remaining, size)) for size in integers(held(op, "operandSegmentSizes"))]


def filled(static: Iterable[int], dynamic: Iterable[Any]) -> list[Any]:
    """The static entries, with the next dynamic value in the place of each `?`."""
    remaining = iter(dynamic)
    return [next(remaining) if entry == DYNAMIC_INDEX else entry for entry in static]


def shape_of(type: Any) -> tuple[int, ...]:
    return type.get_shape() if hasattr(type, "get_shape") else ()


def constant(attribute: Attribute) -> Any:
    if isinstance(attribute, IntegerAttr):
        return wrapper(attribute.type)(np.uint64(attribute.value.data % 2**64))
    if isinstance(attribute, FloatAttr):
        return dtype_of(attribute.type).type(attribute.value.data)
    if isinstance(attribute, DenseResourceAttr):
        raise Unsupported(missing_blob(attribute))
    if not isinstance(attribute, DenseIntOrFPElementsAttr):
        raise Unsupported(f"a constant of the kind '{attribute.name}' cannot be interpreted")
    dtype, shape = dtype_of(attribute.type), attribute.get_shape()
    data = np.frombuffer(attribute.data.data, np.uint8 if dtype.kind == "b" else dtype)
    if dtype.kind in "bi" and has_spare_bits(attribute.get_element_type()):
        data = wrapper(attribute.type)(data)
    return np.broadcast_to(data[0], shape) if data.size == 1 else data.reshape(shape)


def _by_positive(divide: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def checked(dividend: Any, divisor: Any) -> Any:
        if np.count_nonzero(divisor <= 0):
            raise Fault("an affine division by a number that is not positive")
        return divide(dividend, divisor)

    return checked


_AFFINE = {
    AffineBinaryOpKind.Add: operator.add,
    AffineBinaryOpKind.Mul: operator.mul,
    AffineBinaryOpKind.Mod: _by_positive(operator.mod),
    AffineBinaryOpKind.FloorDiv: _by_positive(operator.floordiv),
    AffineBinaryOpKind.CeilDiv: _by_positive(lambda a, b: -(-a // b)),
}


def affine_function(expr: AffineExpr, dims: int) -> Callable[[Sequence[Any]], Any]:
    """The expression as a function of a list of its dimensions and then its symbols, which may be arrays."""
    if isinstance(expr, AffineBinaryOpExpr):
        combine, lhs, rhs = (
            _AFFINE[expr.kind],
            affine_function(expr.lhs, dims),
            affine_function(expr.rhs, dims),
        )
        return lambda point: combine(lhs(point), rhs(point))
    if isinstance(expr, AffineConstantExpr):
        value = np.int64(expr.value)
        return lambda _: value
    assert isinstance(expr, AffineDimExpr | AffineSymExpr)
    return operator.itemgetter(expr.position + dims * isinstance(expr, AffineSymExpr))
