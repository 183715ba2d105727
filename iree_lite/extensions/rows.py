"""What the ops that work along rows share: scan, sort, topk and arg_compare."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

from xdsl.ir import SSAValue

from iree_lite.analysis.access import contiguous_axis
from iree_lite.analysis.index import Index
from iree_lite.analysis.lanewise import is_speculatable, why_not_lanewise
from iree_lite.analysis.schedule import MAX_LANES, Schedule
from iree_lite.analysis.values import AFFINE_OPS, CMPF, CMPI, Facts, bytes_of, static_shape
from iree_lite.dialects.linalg_ext import RowOp
from iree_lite.dialects.upstream import arith
from iree_lite.dialects.upstream.common import signless
from iree_lite.extensions.base import AxisExtension
from iree_lite.rewrite.builder import Builder, vector_type
from iree_lite.rewrite.editing import inline
from iree_lite.support.diagnostics import missed
from iree_lite.support.integers import power_of_two
from iree_lite.target.machines import Target

Values = list[SSAValue]
AnyRowOp = TypeVar("AnyRowOp", bound=RowOp)

_COLUMN_VECTORS = 8
"""Where rows lie across memory, a tile takes so many vectors of them, to use whole cache lines."""
_POSITION_BYTES = 4
"""An element that is being sorted carries its position, so a register holds no more of them than of these."""


class RowExtension(AxisExtension[AnyRowOp]):
    """The loops are the axes of the first input, and all but that along the rows are parallel."""

    def __init__(self, op: AnyRowOp, facts: Facts) -> None:
        every = range(len(static_shape(op.operands[0])))
        parallel = [dim for dim in every if dim != op.dimension]
        whole_rows = [dim if dim in parallel else None for dim in every]
        others = [whole_rows if len(static_shape(x)) == len(every) else parallel for x in op.operands[1:]]
        super().__init__(op, facts, [every, *others], parallel)

    def equally_long(self) -> Sequence[Sequence[SSAValue]]:
        """Groups of operands whose rows, if they have any, are of one length."""
        return [self.op.operands]

    def equal_sizes(self) -> Iterator[tuple[Index, Index]]:
        yield from super().equal_sizes()
        for group in self.equally_long():
            shapes = (shape for shape in map(self.facts.shape, group) if len(shape) == len(self.sizes))
            yield from pairwise(shape[self.op.dimension] for shape in shapes)

    def contiguous_rows_per_tile(self, lanes: int) -> int:
        """How many rows a tile takes if each lies along memory."""
        return 1

    def tile_hint(self, target: Target) -> Schedule:
        lanes = target.vector_bytes // 4
        is_contiguous = contiguous_axis(self.op.operands[0]) == self.op.dimension
        rows = self.contiguous_rows_per_tile(lanes) if is_contiguous else _COLUMN_VECTORS * lanes
        return Schedule(tiles=(self.tile_sizes(self.parallel, rows),), static_tiles=True)


def comparison_lanes(op: RowOp, target: Target) -> int:
    """How many of the elements that the body compares fill a register."""
    sizes = [bytes_of(argument.type) for argument in op.body.block.args if argument.first_use]
    return target.vector_bytes // max([_POSITION_BYTES, *sizes])


def scheduled_lanes(op: RowOp, schedule: Schedule) -> int:
    """How many elements to compare at a time: the schedule's `block`, or 1 if the body has to be scalar."""
    block = op.body.block
    is_plain = not any(isinstance(inner, AFFINE_OPS) for inner in block.ops)
    is_plain &= all(signless(argument.type) is argument.type for argument in block.args)
    if why_not_lanewise(block) or not is_speculatable(block) or not is_plain:
        missed(op, "it compares one pair at a time: its body cannot run on vectors")
        return 1
    return min(power_of_two(schedule.block or 1), MAX_LANES)


def call_body(b: Builder, op: RowOp, *arguments: SSAValue) -> SSAValue:
    """Run the body on scalars, or on each lane of vectors."""
    block = op.body.block
    mapping: dict[SSAValue, SSAValue] = dict(zip(block.args, arguments))
    if not (shape := static_shape(arguments[0])):
        return inline(b, block, mapping)[0]

    def vector(value: SSAValue) -> SSAValue:
        return b.splat(mapping.get(value, value), shape[0])

    *ops, end = block.ops
    for inner in ops:
        if not inner.operands:
            b.clone(inner, mapping)
            continue
        types = [vector_type(type, shape[0]) for type in inner.result_types]
        made = b.create(type(inner), [*map(vector, inner.operands)], types, (), **inner.properties)
        mapping.update(zip(inner.results, made.results))
    return vector(end.operands[0])


def with_axis(others: Sequence[Index], axis: int, index: Index | int) -> list[Index]:
    return [*others[:axis], Index.of(index), *others[axis:]]


def without_axis(sizes: Sequence[Index], axis: int) -> list[Index]:
    return [*sizes[:axis], *sizes[axis + 1 :]]


def negated(b: Builder, condition: SSAValue) -> SSAValue:
    return b.binary(arith.XOrIOp, condition, b.constant(1, condition.type))


def simple_order(op: RowOp) -> str | None:
    """If the body only compares the first two arguments, the strict predicate for `precedes`, as "olt"."""
    *ops, end = op.body.block.ops
    pair = list(op.body.block.args[:2])
    if len(ops) != 1 or not isinstance(test := ops[0], arith.CmpfOp | arith.CmpiOp):
        return None
    name = (CMPI if isinstance(test, arith.CmpiOp) else CMPF)[test.predicate.value.data]
    if end.operands[0] is not test.result or name[1:] not in ("lt", "le", "gt", "ge"):
        return None
    if list(test.operands) not in (pair, pair[::-1]):
        return None
    is_rising = (name[1] == "l") == (list(test.operands) == pair)
    kind = (
        name[0] if isinstance(test, arith.CmpiOp) else "o"
    )  # A NaN makes the body true both ways, or neither.
    return kind + ("lt" if is_rising else "gt")


def precedes(b: Builder, op: RowOp, first: Sequence[SSAValue], second: Sequence[SSAValue]) -> SSAValue:
    """Whether `first` comes strictly before `second`, even if the body is also true of equal elements."""
    if predicate := simple_order(op):
        return (b.cmpf if predicate[0] == "o" else b.cmpi)(predicate, first[0], second[0])
    forward, backward = (
        call_body(b, op, *(x for pair in zip(*sides) for x in pair))
        for sides in ((first, second), (second, first))
    )
    return b.binary(arith.AndIOp, forward, negated(b, backward))


def are_swapped(b: Builder, op: RowOp, early: Values, late: Values, ranks_say: SSAValue) -> SSAValue:
    """Whether `late` belongs before `early`. If the body does not tell them apart, `ranks_say` does."""
    by_rank = b.binary(arith.AndIOp, ranks_say, negated(b, precedes(b, op, early, late)))
    return b.binary(arith.OrIOp, precedes(b, op, late, early), by_rank)
