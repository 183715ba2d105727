"""Pieces of a tensor.pad: its border value, and the part of it that lies in a box."""

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from iree_lite.analysis.index import Index, clamp, maximum, minimum
from iree_lite.analysis.values import Slice
from iree_lite.dialects.upstream import tensor
from iree_lite.passes import shaped
from iree_lite.passes.builder import Builder
from iree_lite.passes.editing import inline


def depends_on_position(op: tensor.PadOp) -> bool:
    return any(argument.first_use for argument in op.region.block.args)


def border_at(b: Builder, op: tensor.PadOp | tensor.GenerateOp, position: Sequence[Index]) -> SSAValue:
    """The value of the op's region at a position, which may be left out if the region ignores it."""
    block = op.regions[0].block
    return inline(
        b, block, {arg: b.index(index) for arg, index in zip(block.args, position) if arg.first_use}
    )[0]


def clip(b: Builder, op: tensor.PadOp, box: Slice) -> tuple[Slice, list[Index]]:
    """The part of the source that a dense box of the result covers, and where in the box that part starts."""
    starts, lengths, shifts = [], [], []
    for low, high, extent, offset, size in zip(
        *b.facts.padding(op), b.facts.shape(op.source), box.offsets, box.sizes
    ):
        shift = Index() if low == 0 else clamp(low - offset, 0, size)
        start = offset if low == 0 else maximum(offset - low, 0)
        length = size - shift
        if high != 0:
            start = minimum(start, extent)
            length = minimum(length, extent - start)
        starts.append(Index() if length == 0 else start)
        lengths.append(length)
        shifts.append(shift)
    return Slice.dense(starts, lengths), shifts


def slice_of_pad(
    b: Builder, op: tensor.PadOp, box: Slice, fetch: Callable[[SSAValue, Slice], SSAValue]
) -> SSAValue:
    """A dense box of a pad, as a pad of `fetch(source, part)`. The part may be empty, but is within the source."""
    part, shifts = clip(b, op, box)

    def border(position: list[Index]) -> SSAValue:
        return border_at(b, op, [index + offset for index, offset in zip(position, box.offsets)])

    return shaped.pad(b, fetch(op.source, part), shifts, box.sizes, border)
