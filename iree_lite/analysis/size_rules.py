"""What each op needs of its sizes, if it is to stay within its operands."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import MemRefType, TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis.equal_sizes import Relation
from iree_lite.analysis.index import Call, Index, Symbol, apply_map, maximum, minimum, product
from iree_lite.analysis.structured import domain, plain_dim
from iree_lite.analysis.values import MAX_SIZE, Facts, groups_of, is_array, kept_axes
from iree_lite.dialects.upstream import linalg, memref, tensor

_UNEQUAL = "sizes that must be equal differ"
_OUTSIDE = "it reaches outside its operand"


@dataclass(frozen=True)
class Rule:
    relation: Relation
    problem: str | None
    """What is wrong if it does not hold. None for a size that no tensor can have."""
    unless_empty: Sequence[Index] = ()
    """If one of these is 0, nothing is accessed and the rule does not apply."""


def equal(first: Index, second: Index) -> Rule:
    return Rule(Relation(first - second, is_equation=True), _UNEQUAL)


def _within(first: Index, last: Index, size: Index, counts: Sequence[Index]) -> Iterator[Rule]:
    """Indices from `first` to `last` lie in an axis."""
    yield Rule(Relation(first), _OUTSIDE, counts)
    if first != last and first.high > MAX_SIZE:  # Or `last` could have wrapped around.
        yield Rule(Relation(size - 1 - first), _OUTSIDE, counts)
    yield Rule(Relation(size - 1 - last), _OUTSIDE, counts)


def _valid(sizes: Sequence[Index]) -> Iterator[Rule]:
    for size in sizes:
        yield Rule(Relation(size), None)
        if any(symbol.high > MAX_SIZE for symbol in size.symbols()):
            yield Rule(Relation(MAX_SIZE - size), None)


def _loop_rules(op: linalg.StructuredOp, facts: Facts) -> Iterator[Rule]:
    sizes = domain(op, facts)
    shapes = [*map(facts.shape, op.operands)]
    axes = [axis for indexing, shape in zip(op.maps, shapes) for axis in zip(indexing.results, shape)]
    for expr, extent in axes:
        if (dim := plain_dim(expr)) is not None and extent != sizes[dim]:
            yield equal(extent, sizes[dim])
    if not (compound := [(expr, extent) for expr, extent in axes if plain_dim(expr) is None]):
        return

    loops = [Symbol(dim, 0, max(size.high - 1, 1)) for dim, size in enumerate(sizes)]
    last_trips = {loop: size - 1 for loop, size in zip(loops, sizes)}
    for expr, extent in compound:
        [index] = apply_map(AffineMap(len(loops), 0, (expr,)), [*map(Index.of, loops)])
        if ends := _ends(index, last_trips):
            yield from _within(*ends, extent, sizes)


def _ends(index: Index, last_trips: dict[Symbol, Index]) -> tuple[Index, Index] | None:
    """Values that an index takes, which are its least and greatest unless it has a `mod`. Else None."""
    least = greatest = Index(index.offset)
    for atom, factor in index.terms.items():
        if isinstance(atom, Symbol):
            ends = Index(), last_trips[atom]
        elif atom.kind == "floordiv" and (inner := _ends(atom.arguments[0], last_trips)):
            ends = inner[0] // atom.arguments[1], inner[1] // atom.arguments[1]
        else:
            return None
        least += ends[factor < 0] * factor
        greatest += ends[factor > 0] * factor
    uses = [symbol for atom in index.terms for symbol in Index(0, {atom: 1}).symbols()]
    has_calls = any(isinstance(atom, Call) for atom in index.terms)
    return None if has_calls and len(set(uses)) < len(uses) else (least, greatest)


def _slice_rules(op: Operation, whole: SSAValue, facts: Facts) -> Iterator[Rule]:
    box = facts.slice(op)
    yield from _valid(box.sizes)
    for offset, size, stride, extent in zip(box.offsets, box.sizes, box.strides, facts.shape(whole)):
        others = [other for other in box.sizes if other != size]
        end = offset + (size - 1) * stride
        first, last = (offset, end) if stride.low >= 0 else (minimum(offset, end), maximum(offset, end))
        if offset == 0 and stride == 1:  # This much holds of a size of 0 too.
            yield Rule(Relation(extent - size), _OUTSIDE, others)
        else:
            yield from _within(first, last, extent, box.sizes)


def _same_shapes(first: SSAValue, second: SSAValue, facts: Facts) -> Iterator[Rule]:
    if all(isinstance(value.type, TensorType | MemRefType) for value in (first, second)):
        yield from map(equal, facts.shape(first), facts.shape(second))


def size_rules(op: Operation, facts: Facts) -> Iterator[Rule]:
    """The rules of a core op on tensors or memrefs."""
    if not any(map(is_array, (*op.operands, *op.results))):
        return
    if isinstance(op, linalg.StructuredOp):
        yield from _loop_rules(op, facts)
    elif isinstance(op, tensor.EmptyOp | memref.AllocOp):
        yield from _valid(facts.shape(op.results[0]))
    elif isinstance(op, tensor.PadOp):
        sizes = facts.shape(op.results[0])
        yield from _valid(sizes)
        for low, high, inner, outer in zip(*facts.padding(op), facts.shape(op.source), sizes):
            yield equal(low + inner + high, outer)
    elif isinstance(op, tensor.ExtractSliceOp):
        yield from _slice_rules(op, op.source, facts)
    elif isinstance(op, tensor.InsertSliceOp):
        sizes = facts.slice(op).sizes
        yield from map(equal, facts.shape(op.source), (sizes[axis] for axis in kept_axes(op, op.source)))
        yield from _slice_rules(op, op.dest, facts)
    elif isinstance(op, tensor.ExpandShapeOp):
        sizes = facts.shape(op.results[0])
        yield from _valid(sizes)
        for group, total in zip(groups_of(op), facts.shape(op.operands[0])):
            yield equal(product(sizes[axis] for axis in group), total)
    elif isinstance(op, tensor.CollapseShapeOp) and not groups_of(op):
        yield from (equal(size, Index(1)) for size in facts.shape(op.operands[0]))
    elif isinstance(op, tensor.CastOp | memref.CastOp):
        yield from _same_shapes(op.operands[0], op.results[0], facts)
    elif isinstance(op, memref.CopyOp):
        yield from _same_shapes(op.operands[0], op.operands[1], facts)
