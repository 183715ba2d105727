"""Where an element of a tensor really comes from, looking through ops that only re-index or surround it.

%p = tensor.pad %x low[1] high[2]
%s = tensor.extract_slice %p[3] [n] [2]       element i of %s   =>   %x[2 * i + 2],
                                              if that is within %x, else the border of %p
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.ir import BlockArgument, Operation, SSAValue

from iree_lite.analysis.index import Index, apply_map, delinearize, linearize
from iree_lite.analysis.structured import axis_loops, spread_value
from iree_lite.analysis.values import (
    RESHAPES,
    Facts,
    constant_of,
    groups_of,
    is_array,
    kept_axes,
    static_shape,
)
from iree_lite.dialects.upstream import linalg, memref, tensor

Position = tuple[Index, ...]

_MAX_BORDERS = 8
"""Each border costs a read one more select or nested branch. A pad beyond these is stored."""


@dataclass(frozen=True)
class Border:
    """A pad that an access goes through, whose padding may supply the element."""

    pad: tensor.PadOp
    position: Position
    """In the pad's result."""
    bounds: tuple[Index, ...]
    """The element is on the border where one of these is negative."""


@dataclass(frozen=True)
class Access:
    """One element of `source`, unless it falls on one of the borders."""

    source: SSAValue
    """A tensor or memref, or a scalar that stands for every element."""
    position: Position
    borders: tuple[Border, ...]
    """The pads on the way, outermost first."""

    @property
    def bounds(self) -> list[Index]:
        return [bound for border in self.borders for bound in border.bounds]


def is_view(op: object) -> bool:
    """Whether an op is a pad, fill or broadcast, whose readers can go straight to its source."""
    return isinstance(op, tensor.PadOp) or (isinstance(op, Operation) and spread_value(op) is not None)


def resolve(
    source: SSAValue,
    position: Sequence[Index],
    facts: Facts,
    may_enter: Callable[[Operation, Position], bool],
) -> Access:
    """Follow an element back as far as `may_enter(op, position in its source)` allows."""
    position, borders = tuple(position), ()
    access = Access(source, position, borders)
    reshaped = False
    while isinstance(op := source.owner, Operation) and is_array(source):
        step = source_element(op, position, facts)
        if step is None or not may_enter(op, step[1]):
            break
        if isinstance(op, tensor.PadOp) and len(borders) == _MAX_BORDERS:
            break
        if isinstance(op, tensor.PadOp) and (bounds := _pad_bounds(op, step[1], facts)):
            borders += (Border(op, position, bounds),)
        source, position = step
        # A reshape costs nothing in memory, so it is only worth entering for a view beneath it.
        reshaped = not is_view(op) and (reshaped or isinstance(op, RESHAPES))
        if not reshaped and not _makes_sizes_static(op):
            access = Access(source, position, borders)
    return access


def _makes_sizes_static(op: Operation) -> bool:
    """Whether an op is a cast whose result has strides that are known, where its operand's are not."""
    if not isinstance(op, tensor.CastOp):
        return False
    return any(old < 0 <= new for old, new in zip(static_shape(op.source)[1:], static_shape(op.dest)[1:]))


def _pad_bounds(pad: tensor.PadOp, position: Position, facts: Facts) -> tuple[Index, ...]:
    """The distances from a position in a pad's source to its padded edges, for those it may be beyond."""
    distances = []
    for index, size, low, high in zip(position, facts.shape(pad.source), *facts.padding(pad)):
        if low != 0:
            distances.append(index)
        if high != 0:
            distances.append(size - 1 - index)
    return tuple(distance for distance in distances if distance.low < 0)


def source_element(op: Operation, position: Position, facts: Facts) -> tuple[SSAValue, Position] | None:
    """The value and the position in it that an element of the op's result comes from."""
    if isinstance(op, tensor.ExtractSliceOp | memref.SubviewOp):
        box, inner = facts.slice(op), dict(zip(kept_axes(op, op.results[0]), position))
        steps = enumerate(zip(box.offsets, box.strides))
        return op.operands[0], tuple(start + inner.get(axis, Index()) * step for axis, (start, step) in steps)
    if isinstance(op, tensor.CastOp) and len(static_shape(op.operands[0])) == len(position):
        return op.operands[0], position
    if isinstance(op, tensor.PadOp):
        return op.source, tuple(at - low for at, low in zip(position, facts.padding(op)[0]))
    if isinstance(op, tensor.ExpandShapeOp):
        sizes = facts.shape(op.results[0])
        parts = [
            ([position[axis] for axis in group], [sizes[axis] for axis in group]) for group in groups_of(op)
        ]
        return op.operands[0], tuple(linearize(*part) for part in parts)
    if isinstance(op, tensor.CollapseShapeOp):
        sizes = facts.shape(op.operands[0])
        parts = [
            delinearize(at, [sizes[axis] for axis in group]) for at, group in zip(position, groups_of(op))
        ]
        return op.operands[0], tuple(at for part in parts for at in part) or (Index(),) * len(sizes)
    if isinstance(op, linalg.StructuredOp) and (value := spread_value(op)) is not None:
        if not isinstance(value, BlockArgument) or value.block is not op.body.block:
            is_nan = (known := constant_of(value)) != known
            return None if is_nan and value.owner.parent is op.body.block else (value, ())
        loops = dict(zip(axis_loops(op, len(op.inputs)) or (), position))
        point = [loops[dim] for dim in range(len(op.iterators))]
        return op.operands[value.index], tuple(apply_map(op.maps[value.index], point))
    return None


def contiguous_axis(value: SSAValue) -> int | None:
    """The axis along which a dense value's elements are neighbours: the last that is not of size 1."""
    return max((axis for axis, size in enumerate(static_shape(value)) if size != 1), default=None)
