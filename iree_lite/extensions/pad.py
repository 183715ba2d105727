"""tensor.pad. A tile of it is a pad of a slice, and its readers look through it with masks."""

from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.values import Facts, Slice
from iree_lite.dialects.upstream import tensor
from iree_lite.extensions.base import Extension, Role
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.pads import clip, slice_of_pad
from iree_lite.rewrite.tiling import Fetch


class Pad(Extension[tensor.PadOp]):
    is_view = True
    is_pointwise = True
    role = Role.PREPARES_WEIGHTS

    def __init__(self, op: tensor.PadOp, facts: Facts) -> None:
        sizes = facts.shape(op.result)
        super().__init__(op, facts, sizes, range(len(sizes)))

    @classmethod
    def is_tileable(cls, op: Operation) -> bool:
        return "nofold" not in op.properties

    def needs(self, box: Slice) -> dict[int, Slice]:
        part, _ = clip(Builder(self.op, self.facts), self.op, box)
        return {0: part}

    def tile(self, b: Builder, box: Slice, fetch: Fetch) -> SSAValue:
        return slice_of_pad(b, self.op, box, lambda _, part: fetch(0, part))

    def work(self, sizes: object, lanes: int) -> int:
        return 0
