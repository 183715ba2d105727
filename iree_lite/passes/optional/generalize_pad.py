"""Write a pad as its border and a copy.

    %p = tensor.pad %x low[1] high[2] {yield %c}    =>    %f = linalg.fill ins(%c) outs(tensor.empty)
                                                          %p = tensor.insert_slice %x into %f[1] [size]

A border that depends on its position is made by tensor.generate instead.
"""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from iree_lite.analysis.index import Index
from iree_lite.analysis.values import Slice, element_of
from iree_lite.dialects.upstream import linalg, tensor
from iree_lite.passes.base import Pass
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find, replace
from iree_lite.rewrite.pads import border_at, generate, is_uniform, may_run_anywhere
from iree_lite.target.machines import Options


def background(b: Builder, op: tensor.PadOp) -> SSAValue:
    """A tensor of the pad's shape that is right in the border."""
    sizes, element = b.facts.shape(op.result), element_of(op.result.type)
    if is_uniform(op):
        return b.insert(linalg.FillOp([border_at(b, op, [])], [shaped.empty(b, sizes, element)])).results[0]

    def border(position: list[Index]) -> SSAValue:
        if may_run_anywhere(op):
            return border_at(b, op, position)
        # Such as a reflection, whose region would read out of bounds at a position in the interior.
        inner = [index - low for index, low in zip(position, b.facts.padding(op)[0])]
        room = [size - 1 - index for index, size in zip(inner, b.facts.shape(op.source))]
        is_interior = b.all_nonnegative(inner + room)
        return b.branch(
            is_interior, lambda: [shaped.load(b, op.source, inner)], lambda: [border_at(b, op, position)]
        )[0]

    return generate(b, sizes, element, border)


def generalize_pad(op: tensor.PadOp) -> None:
    b = Builder(op)
    whole, box = background(b, op), Slice.dense(b.facts.padding(op)[0], b.facts.shape(op.source))
    replace(op, [whole if 0 in box.sizes else shaped.insert_slice(b, op.source, whole, box)])


@dataclass(frozen=True)
class GeneralizePad(Pass):
    """Rewrite tensor.pad as a fill, or a tensor.generate, and an insert_slice."""

    name = "generalize-pad"

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in reversed(list(find(module, tensor.PadOp))):
            generalize_pad(op)
