"""Compute on scalars what an importer computes on tiny tensors of sizes, so that index forms can follow it.

%t = tensor.insert %n into %e[0]
%u = linalg.generic ins(%t) { addi %x, %c1 }     =>     %m = arith.addi %n, %c1
%m = tensor.extract %u[0]
"""

from math import prod

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Block, SSAValue

from iree_lite.analysis.access import Position, source_element
from iree_lite.analysis.index import Index, apply_map, linearize
from iree_lite.analysis.lanewise import is_lanewise
from iree_lite.analysis.structured import axis_loops, is_elementwise, is_read
from iree_lite.analysis.values import (
    RESHAPES,
    Facts,
    element_of,
    is_integer,
    is_static,
    is_tensor,
    kept_axes,
    static_shape,
)
from iree_lite.dialects.upstream import arith, linalg, tensor
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import replace
from iree_lite.rewrite.generics import inline_body

_MAX_ELEMENTS = 16
"""A shape has one element for each axis, and pads have two."""
_MAX_CHAIN = 32
"""The most ops to look through for one element."""


def _is_shape_tensor(value: SSAValue) -> bool:
    is_small = is_tensor(value) and is_static(value) and prod(static_shape(value)) <= _MAX_ELEMENTS
    return is_small and is_integer(element_of(value.type))


def _is_inside(value: SSAValue, position: Position) -> bool:
    return all(not at.terms and 0 <= at.offset < size for at, size in zip(position, static_shape(value)))


def _is_scalar_formula(op: object) -> bool:
    if not isinstance(op, linalg.StructuredOp) or not is_elementwise(op) or len(op.results) != 1:
        return False
    *body, _ = op.body.block.ops
    return all(is_lanewise(inner) or isinstance(inner, linalg.IndexOp) for inner in body)


def _inserted_element(
    facts: Facts, op: tensor.InsertSliceOp, at: Position
) -> tuple[SSAValue, Position] | None:
    """The operand and the position that an element of the result comes from, if the slice is constant."""
    box = facts.slice(op)
    if any(form.terms for form in (*box.offsets, *box.sizes)) or any(step != 1 for step in box.strides):
        return None
    inner = [index - offset for index, offset in zip(at, box.offsets)]
    if all(0 <= index.offset < size.offset for index, size in zip(inner, box.sizes)):
        return op.source, tuple(inner[axis] for axis in kept_axes(op, op.source))
    return op.dest, at


def _element(b: Builder, value: SSAValue, at: Position, chain: int = 0) -> SSAValue:
    """An element of a tensor or a scalar, from as far back as it can be followed."""
    if not is_tensor(value):
        return value
    if chain == _MAX_CHAIN or not _is_shape_tensor(value) or not _is_inside(value, at):
        return shaped.load(b, value, at)
    return b.shared((value, at), lambda: _computed(b, value, at, chain + 1) or shaped.load(b, value, at))


def _computed(b: Builder, value: SSAValue, at: Position, chain: int) -> SSAValue | None:
    op, source = value.owner, None
    if isinstance(op, arith.ConstantOp) and isinstance(op.value, DenseIntOrFPElementsAttr):
        numbers = list(op.value.iter_values())
        offset = linearize(at, b.facts.shape(value)).offset
        return b.constant(numbers[offset % len(numbers)], element_of(value.type))
    if isinstance(op, linalg.StructuredOp) and _is_scalar_formula(op):
        loops = dict(zip(axis_loops(op, len(op.inputs)) or (), at))
        point = [loops[dim] for dim in range(len(op.iterators))]
        elements = {
            number: _element(b, operand, tuple(apply_map(op.maps[number], point)), chain)
            for number, operand in enumerate(op.operands)
            if is_read(op, number)
        }
        return inline_body(b, op, elements, point)[0]
    if isinstance(op, tensor.InsertOp):
        written = tuple(map(b.facts.of, op.indices))
        source = (op.scalar if written == at else op.dest, at) if _is_inside(value, written) else None
    elif isinstance(op, tensor.InsertSliceOp):
        source = _inserted_element(b.facts, op, at)
    elif isinstance(op, tensor.ExtractSliceOp | tensor.CastOp | RESHAPES):
        source = source_element(op, at, b.facts)
    return None if source is None else _element(b, *source, chain)


def _fold_single_size(op: tensor.ExtractSliceOp) -> None:
    """Make a constant of a slice that picks a static size from a shape, so that its users fold in turn."""
    result, b = op.results[0], Builder(op)
    if not _is_shape_tensor(result) or prod(static_shape(result)) != 1 or not _is_shape_tensor(op.source):
        return
    element = _element(b, result, (Index(),) * len(static_shape(result)))
    if (size := b.facts.of(element).constant) is not None:
        literal = DenseIntOrFPElementsAttr.from_list(result.type, [size])  # pyright: ignore
        replace(op, b.create(arith.ConstantOp, [], [result.type], value=literal).results)


def scalarize_shape_tensors(block: Block) -> None:
    """Replace each of a block's reads of a tiny integer tensor by the scalar ops that give the element."""
    for op in [op for op in block.ops if isinstance(op, tensor.ExtractOp)]:
        if op.parent is None or not _is_shape_tensor(source := op.operands[0]):
            continue
        b = Builder(op)
        at: tuple[Index, ...] = tuple(map(b.facts.of, op.operands[1:]))
        if _is_inside(source, at) and (element := _computed(b, source, at, 0)):
            replace(op, [element])
    for op in [op for op in block.ops if isinstance(op, tensor.ExtractSliceOp)]:
        if op.parent is not None:
            _fold_single_size(op)
