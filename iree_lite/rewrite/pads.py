"""Pieces of a tensor.pad: its border value, and the part of it that lies in a box."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.traits import is_side_effect_free, is_speculatable

from iree_lite.analysis.index import Index, clamp, maximum, minimum
from iree_lite.analysis.values import Slice
from iree_lite.dialects.upstream import tensor
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import INDEX, Builder
from iree_lite.rewrite.editing import inline


def may_run_anywhere(op: tensor.PadOp) -> bool:
    """Whether it is harmless to compute the border's value where there is no border."""
    return all(
        is_speculatable(inner) and is_side_effect_free(inner) for inner in list(op.region.block.ops)[:-1]
    )


def is_uniform(op: tensor.PadOp) -> bool:
    """Whether the border is one value, which may be computed ahead."""
    return not any(argument.first_use for argument in op.region.block.args) and may_run_anywhere(op)


def uniform_pad(value: SSAValue) -> tensor.PadOp | None:
    """The op that makes a value, if it is a pad whose border is one value."""
    return value.owner if isinstance(value.owner, tensor.PadOp) and is_uniform(value.owner) else None


def generate(
    b: Builder, sizes: Sequence[Index], element: Attribute, value: Callable[[list[Index]], SSAValue]
) -> SSAValue:
    """A tensor.generate with `value(position)` for its elements."""
    operands, block = shaped.dynamic_values(b, sizes), Block(arg_types=[INDEX] * len(sizes))
    with b.inside(block):
        b.create(tensor.YieldOp, [value([b.facts.of(argument) for argument in block.args])])
    type = TensorType(element, shaped.static_sizes(sizes))
    return b.create(tensor.GenerateOp, operands, [type], [Region(block)]).results[0]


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
    """A dense box of a pad, as a pad of `fetch(source, part)`. Even an empty part is within the source."""
    part, shifts = clip(b, op, box)

    def border(position: list[Index]) -> SSAValue:
        return border_at(b, op, [index + offset for index, offset in zip(position, box.offsets)])

    return shaped.pad(b, fetch(op.source, part), shifts, box.sizes, border)
