"""Turn large splat constants into fills, so that they take no room in the object.

    %c = arith.constant dense<0.25> : tensor<32768x32768xf32>
    %x = tensor.extract %c[%i, %j]                                =>   %x = arith.constant 0.25 : f32

A fill fuses with the ops that read it. It is only stored, at run time, for one that needs a buffer.
"""

from xdsl.dialects.builtin import AnyFloat, DenseIntOrFPElementsAttr, IndexType, IntegerType
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.values import RESHAPES, element_of
from iree_lite.dialects.upstream import arith, tensor
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find, replace, users
from iree_lite.support.constants import float_from_bits
from iree_lite.support.splats import is_large, repeated_element


def _scalar(b: Builder, op: arith.ConstantOp) -> SSAValue | None:
    """The element of a large splat, with the same bits even if it is a NaN."""
    if not isinstance(op.value, DenseIntOrFPElementsAttr) or not is_large(op.result.type):
        return None
    element, data = element_of(op.result.type), repeated_element(op.value)
    if data is None or not isinstance(element, IntegerType | IndexType | AnyFloat):
        return None
    bits = int.from_bytes(data, "little")
    if isinstance(element, AnyFloat):
        return b.create(arith.ConstantOp, [], [element], value=float_from_bits(bits, element)).result
    return b.constant(bits, element)


def _fill(op: Operation, scalar: SSAValue) -> None:
    """Replace an op whose result has `scalar` in every element, and the ops that take a part of it."""
    pending = [op]
    while pending:
        op = pending.pop()
        if op.parent is None:
            continue
        b = Builder(op)
        filled = shaped.fill(b, scalar, shaped.empty_like(b, op.results[0]))
        replace(op, [filled])
        for user in users(filled):
            if isinstance(user, tensor.ExtractOp):
                replace(user, [scalar])
            elif isinstance(user, tensor.ExtractSliceOp | RESHAPES):
                pending.append(user)


def splats_to_fills(root: Operation) -> None:
    for op in find(root, arith.ConstantOp):
        if op.result.first_use and (scalar := _scalar(Builder(op), op)) is not None:
            _fill(op, scalar)
