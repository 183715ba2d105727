"""Pad a slice rather than slice a pad, so that only the part that is wanted is ever built.

    %p = tensor.pad %x low[2] high[2]                %s = tensor.extract_slice %x[start] [length]
    %r = tensor.extract_slice %p[%i] [4]      =>     %r = tensor.pad %s low[shift] high[4 - shift - length]

A slice that lies wholly in the border has length 0. The guard is an scf.if that makes such a result with
tensor.generate instead, for the sake of targets that cannot take an empty tensor.
"""

from dataclasses import dataclass
from itertools import pairwise

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from iree_lite.analysis.index import Index
from iree_lite.analysis.values import Slice, element_of, kept_axes
from iree_lite.dialects.upstream import tensor
from iree_lite.passes.base import Pass
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find, replace
from iree_lite.rewrite.pads import border_at, clip, generate, slice_of_pad
from iree_lite.support.diagnostics import missed
from iree_lite.target.machines import Options


def why_not_swappable(pad: tensor.PadOp, box: Slice) -> str | None:
    if pad.nofold is not None:
        return "nofold asks for the padded copy to be kept"
    if any(stride != 1 and size != 1 for stride, size in zip(box.strides, box.sizes)):
        return "the slice has a stride other than 1"
    return None


def swap_slice_of_pad(op: tensor.ExtractSliceOp, pad: tensor.PadOp, guard: bool = True) -> None:
    b, element = Builder(op), element_of(op.result.type)
    box = b.facts.slice(op)
    if reason := why_not_swappable(pad, box):
        return missed(op, reason)
    box = Slice.dense(box.offsets, box.sizes)

    def padded() -> list[SSAValue]:
        return [slice_of_pad(b, pad, box, lambda source, part: shaped.extract_slice(b, source, part))]

    def border() -> list[SSAValue]:
        return [
            generate(
                b, box.sizes, element, lambda at: border_at(b, pad, [*map(Index.__add__, at, box.offsets)])
            )
        ]

    lengths = clip(b, pad, box)[0].sizes
    if any(length.high <= 0 for length in lengths):
        (result,) = border()
    else:
        clipped = [length - 1 for length, size in zip(lengths, box.sizes) if guard and length != size]
        (result,) = b.branch(b.all_nonnegative(clipped), padded, border)
    kept = kept_axes(op, op.result)
    if len(kept) < len(box.sizes):
        starts = [0, *kept[1:], len(box.sizes)] if kept else []
        result = shaped.collapse_shape(b, result, [range(*ends) for ends in pairwise(starts)])
    replace(op, [result])


@dataclass(frozen=True)
class SwapSliceOfPad(Pass):
    """Rewrite extract_slice(pad(x)) as pad(extract_slice(x)). With `guard`, no new slice is empty."""

    name = "swap-slice-of-pad"
    guard: bool = True

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in find(module, tensor.ExtractSliceOp):
            if isinstance(pad := op.source.owner, tensor.PadOp):
                swap_slice_of_pad(op, pad, self.guard)
