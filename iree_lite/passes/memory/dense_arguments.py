"""Let a function's loops see its tensor arguments as dense, whatever strides a caller gives them.

    %t = to_tensor %m : memref<?x?xf32, strided>   =>   %d = scf.if %is_dense { %m } else { copy of %m }
                                                        %t = to_tensor (%d as a memref<?x?xf32>)

With unknown strides, each vector access would need a version that gathers, and no two loops could merge.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.index import Index, product
from iree_lite.analysis.values import Slice, element_of, static_shape
from iree_lite.dialects.upstream import arith, bufferization, func, memref, tensor
from iree_lite.rewrite import shaped, views
from iree_lite.rewrite.builder import INDEX, Builder
from iree_lite.rewrite.editing import find, users


@dataclass(frozen=True)
class DenseArgument:
    buffer: SSAValue
    is_callers: SSAValue
    """Whether the buffer is the argument itself. Otherwise it is a copy, which the function has to free."""


def _dense_strides(sizes: Sequence[Index]) -> list[Index]:
    return [product(sizes[axis + 1 :]) for axis in range(len(sizes))]


def _is_dense(b: Builder, view: SSAValue) -> SSAValue:
    sizes = b.facts.shape(view)
    types = [MemRefType(element_of(view.type), []), *[INDEX] * (1 + 2 * len(sizes))]
    _, offset, *fields = b.create(memref.ExtractStridedMetaDataOp, [view], types).results
    condition = b.cmpi("eq", offset, b.constant(0))
    for size, stride, wanted in zip(sizes, fields[len(sizes) :], _dense_strides(sizes)):
        if size.high > 1:  # Along a shorter axis, the stride is never used.
            fits = b.cmpi("eq", stride, b.index(wanted))
            if size.terms:
                fits = b.binary(arith.OrIOp, fits, b.cmpi("sle", b.index(size), b.constant(1)))
            condition = b.binary(arith.AndIOp, condition, fits)
    return condition


def _densify(reader: Operation) -> DenseArgument:
    b, view = Builder(reader), reader.operands[0]

    def copy() -> list[SSAValue]:
        buffer = views.allocate(b, b.facts.shape(view), element_of(view.type))
        b.create(memref.CopyOp, [view, buffer])
        return [shaped.cast(b, buffer, view.type)]

    condition, sizes = _is_dense(b, view), b.facts.shape(view)
    [buffer] = b.branch(condition, lambda: [view], copy)
    layout = Slice((Index(),), sizes, tuple(_dense_strides(sizes)))
    dense = shaped.slice_op(b, memref.ReinterpretCastOp, [buffer], layout, [views.dense_type(view.type)])
    reader.operands[0] = dense.results[0]
    return DenseArgument(buffer, condition)


def _is_looped_over(value: SSAValue) -> bool:
    """Whether more is wanted of a tensor than its sizes, and single elements outside any loop."""
    block = value.owner.parent
    return any(
        not isinstance(op, tensor.DimOp | tensor.ExtractOp) or op.parent is not block for op in users(value)
    )


def densify_arguments(function: func.FuncOp) -> list[DenseArgument]:
    """Do so for each argument of any layout that is only read, as a tensor."""
    entry, readers = function.body.first_block, []
    for argument in entry.args if entry else ():
        reader = argument.get_user_of_unique_use()
        if not isinstance(reader, bufferization.ToTensorOp) or reader.parent is not entry:
            continue
        is_only_read = "restrict" in reader.properties and "writable" not in reader.properties
        if is_only_read and static_shape(argument) and argument.type == views.any_layout_type(argument.type):
            readers.append(reader)
    return [_densify(reader) for reader in readers if _is_looped_over(reader.results[0])]


def free_copies(function: func.FuncOp, arguments: list[DenseArgument]) -> None:
    """Once the function is bufferized, nothing reads an argument after the point of return."""
    for end in find(function, func.ReturnOp):
        b = Builder(end)
        for each in arguments:
            b.branch(
                each.is_callers,
                list,
                lambda b=b, each=each: b.create(memref.DeallocOp, [each.buffer]).results,
            )
