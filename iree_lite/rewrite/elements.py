"""Changing the elements of a tensor beneath the ops that only move them."""

from collections.abc import Callable

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis.values import element_of, static_shape
from iree_lite.dialects.upstream import linalg, tensor
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder


def map_elements(
    b: Builder, source: SSAValue, element: Attribute, function: Callable[[SSAValue], SSAValue]
) -> SSAValue:
    """A tensor of the same shape, with `function` of each element."""
    same = AffineMap.identity(len(static_shape(source)))
    output = shaped.empty_like(b, source, element), same
    return shaped.generic(b, [(source, same)], [output], lambda xs: [function(xs[0])]).results[0]


def moved_alike(
    b: Builder, result: SSAValue, number: int, value: SSAValue, border: SSAValue | None = None
) -> SSAValue:
    """Move the elements of `value` as the op that makes `result` moves those of its operand `number`.

    That op is a reshape, a slice, a cast, an elementwise op, or a pad, whose new `border` is given.
    """
    op, element = result.owner, element_of(value.type)
    assert isinstance(op, Operation)
    type = TensorType(element, static_shape(result))
    if isinstance(op, tensor.PadOp):
        assert border is not None
        value = shaped.pad(b, value, b.facts.padding(op)[0], b.facts.shape(result), lambda _: border)
    elif isinstance(op, linalg.StructuredOp):
        read, written = op.maps[number], op.maps[len(op.inputs) + op.results.index(result)]
        if read != written:
            output = shaped.empty_like(b, result, element), written
            value = shaped.generic(b, [(value, read)], [output], lambda xs: xs[:1]).results[0]
    else:
        value = b.create(op.__class__, [value, *op.operands[1:]], [type], (), **op.properties).results[0]
    return shaped.cast(b, value, type)
