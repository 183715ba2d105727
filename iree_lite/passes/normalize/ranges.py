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
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

from iree_lite.analysis.index import Index, maximum, minimum
from iree_lite.analysis.values import Slice
from iree_lite.dialects.upstream import linalg, vector
from iree_lite.dialects.upstream.common import may_be_equal
from iree_lite.rewrite.builder import INDEX, Builder, vector_type
from iree_lite.rewrite.editing import erase, find, replace
from iree_lite.rewrite.sizes import ShallowFacts, static_parts
from iree_lite.rewrite.views import subview
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.walking import all_ops

_TRIPLE = vector_type(INDEX, 3)


def _may_be_cast(actual: Attribute, declared: Attribute) -> bool:
    assert isinstance(actual, MemRefType) and isinstance(declared, MemRefType)
    return actual.memory_space == declared.memory_space and may_be_equal(
        *map(static_parts, (actual, declared))
    )


def _numbers(b: Builder, value: SSAValue) -> Sequence[SSAValue]:
    """The min, max and step of a range."""
    if isinstance(value.owner, linalg.RangeOp):
        return value.owner.operands
    positions = (DenseArrayBase.from_list(i64, [number]) for number in range(3))
    return [b.pure(vector.ExtractOp, [value], INDEX, static_position=position) for position in positions]


def lower_slice(op: linalg.SliceOp) -> None:
    b = Builder(op, ShallowFacts())
    axes: list[tuple[Index, Index, Index]] = []  # The offset, size and stride of each.
    kept = []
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
    view = subview(b, op.source, box, kept)
    if not _may_be_cast(view.type, op.result.type):
        raise CompileError(op, f"this linalg.slice makes a {view.type}, not a {op.result.type}")
    try:
        view.owner.verify()
    except VerifyException as error:
        raise CompileError(op, "this linalg.slice is out of bounds") from error
    replace(op, [view])


def _retyped(types: Sequence[Attribute]) -> list[Attribute]:
    return [_TRIPLE if isinstance(type, linalg.RangeType) else type for type in types]


def lower_ranges(root: Operation) -> None:
    for op in find(root, linalg.SliceOp):
        lower_slice(op)
    for op in find(root, linalg.RangeOp):
        if op.result.first_use:
            op.result.replace_all_uses_with(Builder(op).pure(vector.FromElementsOp, op.operands, _TRIPLE))
        erase(op)
    for op in all_ops(root):
        arguments = (arg for region in op.regions for block in region.blocks for arg in block.args)
        for value in (*op.results, *arguments):
            if isinstance(value.type, linalg.RangeType):
                Rewriter.replace_value_with_new_type(value, _TRIPLE)
        if isinstance(type := op.properties.get("function_type"), FunctionType):
            lists = _retyped(type.inputs.data), _retyped(type.outputs.data)
            op.properties["function_type"] = FunctionType.from_lists(*lists)
