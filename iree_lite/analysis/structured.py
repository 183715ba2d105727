"""Questions about linalg's structured ops, answered from their maps and bodies."""

from dataclasses import dataclass
from math import inf, nan

from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineExpr

from iree_lite.analysis.index import Index
from iree_lite.analysis.values import Facts, bits_of, is_integer, is_tensor, static_shape
from iree_lite.dialects.own import DotProduct
from iree_lite.dialects.upstream import arith, linalg
from iree_lite.target.elements import is_small_float


def plain_dim(expr: AffineExpr) -> int | None:
    """The loop, if an index is just that loop, as `d1` is and `2 * d1` is not."""
    return expr.position if isinstance(expr, AffineDimExpr) else None


def domain(op: linalg.StructuredOp, facts: Facts) -> list[Index]:
    """The number of trips of each loop, as a constant if any operand has it so."""
    sizes: dict[int, Index] = {}
    for operand, indexing in zip(op.operands, op.maps):
        for expr, size in zip(indexing.results, facts.shape(operand)):
            if (dim := plain_dim(expr)) is not None:
                known = sizes.get(dim)
                if known is None or size.high - size.low < known.high - known.low:
                    sizes[dim] = size
    return [sizes[dim] for dim in range(len(op.iterators))]


def on_tensors(op: linalg.StructuredOp) -> bool:
    return all(map(is_tensor, op.outputs)) and all(operand.type.name != "memref" for operand in op.inputs)


def yielded(op: linalg.StructuredOp) -> list[SSAValue]:
    end = op.body.block.last_op
    assert end is not None
    return list(end.operands)


def is_read(op: linalg.StructuredOp, number: int) -> bool:
    """Whether the body looks at the elements of an operand."""
    return op.body.block.args[number].first_use is not None


def axis_loops(op: linalg.StructuredOp, number: int) -> list[int | None] | None:
    """The loop on each axis of an operand (None on a unit axis), if its map only permutes and drops loops."""
    loops: list[int | None] = []
    for axis, expr in enumerate(op.maps[number].results):
        if (dim := plain_dim(expr)) is None:
            if expr != AffineConstantExpr(0) or static_shape(op.operands[number])[axis] != 1:
                return None
        elif dim in loops:
            return None
        loops.append(dim)
    return loops


def independent_loops(op: linalg.StructuredOp) -> list[int] | None:
    """The loops that index the outputs, in the first output's order. The others are reductions.

    None if the outputs disagree or are indexed in some other way. Then only the written order is safe.
    """
    count = len(op.operands)
    per_output = [axis_loops(op, number) for number in range(count - op.output_count, count)]
    chosen = [[dim for dim in loops if dim is not None] for loops in per_output if loops is not None]
    if not chosen or len(chosen) < len(per_output) or any(set(dims) != set(chosen[0]) for dims in chosen):
        return None
    return chosen[0]


def is_elementwise(op: linalg.StructuredOp) -> bool:
    """Whether each trip computes an element of its own in every output."""
    loops = independent_loops(op)
    return loops is not None and len(loops) == len(op.iterators)


def overwrites(op: linalg.StructuredOp, number: int) -> bool:
    """Whether nothing of an output operand's old contents matters."""
    return not is_read(op, number) and is_elementwise(op)


def spread_value(op: object) -> SSAValue | None:
    """The operand or outer scalar that a fill or a broadcast repeats, if the op is one."""
    if not isinstance(op, linalg.StructuredOp) or len(op.results) != 1 or not on_tensors(op):
        return None
    block, value = op.body.block, yielded(op)[0]
    if not overwrites(op, len(op.inputs)) or not all(
        isinstance(inner, arith.ConstantOp | linalg.YieldOp) for inner in block.ops
    ):
        return None
    if value.owner is not block:
        return value
    number = block.args.index(value)
    loops = axis_loops(op, number)
    if loops is None or (loops and len(set(loops) - {None}) == len(op.iterators)):
        return None
    return value


@dataclass(frozen=True)
class Combiner:
    """How a reduction combines values into one output, when the order does not matter in exact arithmetic."""

    op: Operation
    """The op in the body that updates the accumulator."""
    merge: type[Operation]
    """The op that joins two partial results."""

    @property
    def identity(self) -> int | float:
        type: Attribute = self.op.results[0].type
        half = 1 << (bits_of(type) - 1)
        return {arith.MaxSIOp: -half, arith.MinSIOp: half - 1}.get(self.merge, _IDENTITIES[self.merge])

    @property
    def rounds(self) -> bool:
        """Whether another order can change the result's last bits."""
        return self.merge in (arith.AddfOp, arith.MulfOp)


_IDENTITIES: dict[type[Operation], int | float] = {
    arith.AddfOp: -0.0,
    arith.MulfOp: 1.0,
    arith.MaximumfOp: -inf,
    arith.MinimumfOp: inf,
    arith.MaxnumfOp: nan,
    arith.MinnumfOp: nan,
    arith.AddiOp: 0,
    arith.MuliOp: 1,
    arith.AndIOp: -1,
    arith.OrIOp: 0,
    arith.XOrIOp: 0,
    arith.MaxUIOp: 0,
    arith.MinUIOp: -1,
    arith.MaxSIOp: 0,
    arith.MinSIOp: 0,
}
_MERGES = {cls.name: cls for cls in _IDENTITIES}


def combiners(op: linalg.StructuredOp) -> list[Combiner] | None:
    """One for each output, if every output is `acc = combine(acc, x)` and nothing else sees `acc`."""
    found = []
    for accumulator, value in zip(op.body.block.args[len(op.inputs) :], yielded(op)):
        update = value.owner
        if not (accumulator.has_one_use() and value.has_one_use() and isinstance(update, Operation)):
            return None
        merge = _MERGES.get(update.name) if accumulator in update.operands else None
        if isinstance(update, arith.SubfOp | arith.SubiOp) and update.operands[0] is accumulator:
            merge = arith.AddiOp if is_integer(value.type) else arith.AddfOp
        if isinstance(update, DotProduct) and update.operands[0] is accumulator:
            merge = arith.AddiOp if is_integer(value.type) else arith.AddfOp
        if merge is None or is_small_float(value.type):
            return None
        found.append(Combiner(update, merge))
    return found


def factors(op: linalg.StructuredOp) -> list[SSAValue] | None:
    """If the body is just `acc + a * b`, with each input perhaps widened first: `a` and `b`."""
    block, found = op.body.block, combiners(op)
    if len(op.inputs) != 2 or len(op.outputs) != 1 or not found or found[0].op.name[:-1] != "arith.add":
        return None
    [product] = [operand.owner for operand in found[0].op.operands if operand is not block.args[2]]
    if not isinstance(product, arith.MulfOp | arith.MuliOp):
        return None
    widenings = [
        inner for inner in block.ops if isinstance(inner, arith.ExtFOp | arith.ExtSIOp | arith.ExtUIOp)
    ]
    by_input = {x.owner.operands[0] if x.owner in widenings else x: x for x in product.operands}  # pyright: ignore
    is_all = len(block.ops) == 3 + sum(x.owner in widenings for x in product.operands)
    return [by_input[x] for x in block.args[:2]] if is_all and set(by_input) == set(block.args[:2]) else None


def contracted_axes(op: linalg.StructuredOp, dim: int) -> list[int] | None:
    """For a reduction loop, the axis that it indexes in each of the first two inputs.

    None if it indexes no axis or several in one of them, or is part of a sum, as a window's loop is.
    """
    parallel = independent_loops(op)
    if parallel is None or dim in parallel:
        return None
    axes = []
    for indexing in op.maps[:2]:
        using = [axis for axis, expr in enumerate(indexing.results) if dim in expr.used_dims()]
        if len(using) != 1 or plain_dim(indexing.results[using[0]]) != dim:
            return None
        axes += using
    return axes


def contracted_loops(op: linalg.StructuredOp) -> list[int]:
    """The loops along which a dot instruction could sum."""
    return [dim for dim, size in enumerate(op.loop_sizes) if size != 1 and contracted_axes(op, dim)]


def has_whole_words(value: SSAValue, axis: int, group: int) -> bool:
    """Whether each `group` neighbours along an axis of a tensor are neighbouring bytes in memory."""
    *outer, length = static_shape(value)
    return axis == len(outer) and length > 0 and length % group == 0 and bits_of(value.type) in (8, 16)


def may_reorder(op: linalg.StructuredOp, strict_fp: bool) -> bool:
    """Whether the arithmetic contract lets the op's reduction run in any order."""
    found = combiners(op)
    return found is not None and not any(c.rounds and (strict_fp or c.merge is arith.MulfOp) for c in found)
