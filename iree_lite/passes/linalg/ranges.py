"""Turn linalg.range and linalg.slice into a subview.

    %r = linalg.range %min:%max:%step       =>   %n = ceil(max(min(%max, size) - %min, 0) / %step)
    %v = linalg.slice %m[%r, %i]                 %v = memref.subview %m[%min, %i] [%n, 1] [%step, 1]

A range that passes through a call, a branch or a loop travels as a vector of its three numbers.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    DenseArrayBase,
    FunctionType,
    MemRefType,
    StridedLayoutAttr,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import Rewriter

from iree_lite.analysis.index import Index, maximum, minimum
from iree_lite.analysis.values import Slice
from iree_lite.dialects.upstream import layouts, linalg, memref, slices, vector
from iree_lite.dialects.upstream.common import may_be_equal
from iree_lite.passes import shaped
from iree_lite.passes.builder import INDEX, Builder, vector_type
from iree_lite.passes.editing import erase, find, replace
from iree_lite.passes.linalg.sizes import ShallowFacts
from iree_lite.support.diagnostics import CompileError

_TRIPLE = vector_type(INDEX, 3)


def _subview_type(op: linalg.SliceOp, box: Slice, kept: Sequence[int]) -> MemRefType:
    source, declared = op.source.type, op.result.type
    assert isinstance(source, MemRefType)
    offsets, sizes, strides = map(shaped.static_sizes, (box.offsets, box.sizes, box.strides))
    strides, offset = layouts.sliced(source, slices.Slice([*offsets], [*sizes], [*strides]))
    shape, steps = [sizes[axis] for axis in kept], [strides[axis] for axis in kept]
    actual = MemRefType(source.element_type, shape, StridedLayoutAttr(steps, offset), source.memory_space)
    layout = layouts.layout_of(declared)
    agrees = may_be_equal([*shape, *steps, offset], [*declared.get_shape(), *layout.strides, layout.offset])
    if not agrees or source.memory_space != declared.memory_space:
        raise CompileError(op, f"this linalg.slice makes a {actual}, not a {declared}")
    return actual


def _numbers(b: Builder, value: SSAValue) -> Sequence[SSAValue]:
    if isinstance(value.owner, linalg.RangeOp):
        return value.owner.operands
    positions = (DenseArrayBase.from_list(i64, [number]) for number in range(3))
    return [b.pure(vector.ExtractOp, [value], INDEX, static_position=position) for position in positions]


def lower_slice(op: linalg.SliceOp) -> None:
    b, axes, kept = Builder(op, ShallowFacts()), [], []
    for axis, (indexing, extent) in enumerate(zip(op.indexings, b.facts.shape(op.source))):
        if indexing.type == INDEX:
            axes.append((b.facts.of(indexing), Index(1), Index(1)))
            continue
        start, stop, step = map(b.facts.of, _numbers(b, indexing))
        if step.high <= 0 or start.high < 0:
            raise CompileError(op, "a range needs a positive step, and a min that is not negative")
        length = (maximum(minimum(stop, extent) - start, 0) - 1) // step + 1
        axes.append((Index() if length == 0 else start, length, step))
        kept.append(axis)
    box = Slice(*(tuple(axis[column] for axis in axes) for column in range(3)))
    type = _subview_type(op, box, kept)
    replace(op, shaped.slice_op(b, memref.SubviewOp, [op.source], box, [type]).results)


def _retyped(types: Sequence[Attribute]) -> list[Attribute]:
    return [_TRIPLE if isinstance(type, linalg.RangeType) else type for type in types]


def lower_ranges(root: Operation) -> None:
    for op in find(root, linalg.SliceOp):
        lower_slice(op)
    for op in find(root, linalg.RangeOp):
        if op.result.first_use:
            op.result.replace_all_uses_with(Builder(op).pure(vector.FromElementsOp, op.operands, _TRIPLE))
        erase(op)
    for op in root.walk():
        arguments = (arg for region in op.regions for block in region.blocks for arg in block.args)
        for value in (*op.results, *arguments):
            if isinstance(value.type, linalg.RangeType):
                Rewriter.replace_value_with_new_type(value, _TRIPLE)
        if isinstance(type := op.properties.get("function_type"), FunctionType):
            lists = _retyped(type.inputs.data), _retyped(type.outputs.data)
            op.properties["function_type"] = FunctionType.from_lists(*lists)
