"""One set of loops for several ops, whatever reshapes, transposes and broadcasts lie between them.

    %s = batch_matmul : tensor<8x24x24>        at [(b, h), (q), (k)]     b x h is one loop of the matmul,
    %e = expand_shape %s : tensor<2x4x24x24>   at [(b), (h), (q), (k)]   split when the reshape is met

A *position* says which loops run through each axis of a tensor, outermost first. An axis of size 1 has none.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.index import Index
from iree_lite.analysis.structured import axis_loops
from iree_lite.analysis.values import Facts, groups_of
from iree_lite.dialects.upstream import linalg, tensor
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder


@dataclass(eq=False)
class Loop:
    size: Index
    parts: tuple["Loop", ...] = ()
    """The nest that has taken its place, if it has been split."""

    def split(self, sizes: Iterable[Index]) -> tuple["Loop", ...]:
        self.parts = tuple(map(Loop, sizes))
        return self.parts


Axis = tuple[Loop, ...] | None
"""None if the tensor is a broadcast along the axis, so that any loop may run through it."""
Position = tuple[Axis, ...]
MaySplit = Callable[[Loop], bool]


def leaves(loops: Iterable[Loop] | None) -> tuple[Loop, ...]:
    """The loops, with each one that has been split replaced by its parts."""
    return tuple(leaf for loop in loops or () for leaf in (leaves(loop.parts) if loop.parts else [loop]))


class Placed(NamedTuple):
    """A tensor and its position."""

    value: SSAValue
    position: Position

    @property
    def loops(self) -> tuple[Loop, ...]:
        return tuple(loop for axis in self.position for loop in leaves(axis))


def _regrouped(axis: Axis, sizes: Sequence[Index], may_split: MaySplit) -> list[Axis] | None:
    """Deal out the loops of one axis to the axes that it expands into, from the innermost."""
    if axis is None:
        return [() if size == 1 else None for size in sizes]
    loops = list(leaves(axis))
    dealt: list[Axis] = [()] * len(sizes)
    missing = [(number, size) for number, size in enumerate(sizes) if size != 1]
    while len(missing) > 1 and loops:
        loop, (number, size) = loops.pop(), missing[-1]
        both_known = (loop.size.constant or 0) > 0 and (size.constant or 0) > 0
        if loop.size == size or (both_known and size.offset % loop.size.offset == 0):
            dealt[number] = loop, *leaves(dealt[number])
            missing[-1:] = [] if loop.size == size else [(number, size // loop.size)]
        elif not may_split(loop):
            return None
        elif not loops:
            loops += loop.split(size for _, size in missing)
        elif both_known and loop.size.offset % size.offset == 0:
            loops += loop.split([loop.size // size, size])
        else:
            return None
    if bool(missing) != bool(loops):
        return None
    for number, _ in missing:
        dealt[number] = *loops, *leaves(dealt[number])
    return dealt


def _merged(axes: Sequence[Axis]) -> list[Axis] | None:
    if None not in axes:
        return [tuple(loop for axis in axes for loop in leaves(axis))]
    return None if any(axes) else [None]


def across_reshape(op: Operation, known: Placed, facts: Facts, may_split: MaySplit) -> Placed | None:
    """The other side of a reshape or a cast. None if its axes do not line up with the loops."""
    other = op.results[0] if known.value is op.operands[0] else op.operands[0]
    sizes = facts.shape(other)
    if isinstance(op, tensor.CastOp):
        return Placed(other, known.position) if len(sizes) == len(known.position) else None
    if not known.position or not sizes:
        return None if known.loops else Placed(other, ((),) * len(sizes))
    if len(sizes) > len(known.position):
        groups = zip(known.position, groups_of(op))
        parts = [_regrouped(axis, [sizes[n] for n in group], may_split) for axis, group in groups]
    else:
        parts = [_merged([known.position[n] for n in group]) for group in groups_of(op)]
    return None if None in parts else Placed(other, tuple(axis for part in parts for axis in part or ()))


def loops_within(op: linalg.StructuredOp, known: Iterable[tuple[int, Position]]) -> list[Axis] | None:
    """The shared loops in each loop of an op, from the positions of some operands, given by their numbers.

    None if these disagree, as for `x + transpose(x)`, or if a map does more than permute and drop loops.
    """
    if any(axis_loops(op, number) is None for number in range(len(op.operands))):
        return None
    found: dict[int, Axis] = {}
    for number, position in known:
        for dim, axis in zip(axis_loops(op, number) or (), position):
            if axis is None or (dim is None and not axis):
                continue
            if dim is None or found.setdefault(dim, leaves(axis)) != leaves(axis):
                return None
    loops = [loop for axis in found.values() for loop in leaves(axis)]
    if len(set(loops)) < len(loops):
        return None
    return [found.get(dim, () if size == 1 else None) for dim, size in enumerate(op.loop_sizes)]


def operand_at(op: linalg.StructuredOp, number: int, loops: Sequence[Axis]) -> Placed:
    position = tuple(() if dim is None else loops[dim] for dim in axis_loops(op, number) or ())
    return Placed(op.operands[number], position)


def _groups(lengths: Iterable[int]) -> list[list[int]]:
    groups, start = [], 0
    for length in lengths:
        groups.append(list(range(start, start := start + length)))
    return groups


def _around_unit_axes(position: Position) -> list[list[int]]:
    """The reassociation that drops the axes without loops."""
    starts = [number for number, axis in enumerate(position) if axis]
    ends = [*starts[1:], len(position)]
    return [list(range(start if n else 0, end)) for n, (start, end) in enumerate(zip(starts, ends))]


def with_axis_per_loop(b: Builder, placed: Placed) -> SSAValue:
    """The tensor, reshaped so that its axes are `placed.loops`."""
    axes = [leaves(axis) for axis in placed.position if axis]
    dense = shaped.collapse_shape(b, placed.value, _around_unit_axes(placed.position))
    sizes = [
        size if len(axis) == 1 else loop.size
        for axis, size in zip(axes, b.facts.shape(dense))
        for loop in axis
    ]
    return shaped.expand_shape(b, dense, _groups(map(len, axes)), sizes)


def in_shape_of(b: Builder, value: SSAValue, placed: Placed) -> SSAValue:
    """The inverse of `with_axis_per_loop`."""
    dense = shaped.collapse_shape(b, value, _groups(len(leaves(axis)) for axis in placed.position if axis))
    sizes = iter(b.facts.shape(dense))
    shape = [next(sizes) if axis else Index(1) for axis in placed.position]
    return shaped.expand_shape(b, dense, _around_unit_axes(placed.position), shape)
