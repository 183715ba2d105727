"""Building an scf.forall."""

from collections.abc import Callable, Sequence

from xdsl.ir import Block, Region, SSAValue

from iree_lite.analysis.index import Index
from iree_lite.analysis.values import Slice
from iree_lite.dialects.upstream import scf, tensor
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import INDEX, Builder

Body = Callable[[list[Index], list[SSAValue]], Sequence[tuple[SSAValue, Slice]]]
"""From the induction variables and the outputs: what a trip writes to each output, and where."""


def forall(
    b: Builder, sizes: Sequence[Index], steps: Sequence[int], inits: Sequence[SSAValue], body: Body
) -> list[SSAValue]:
    stops = [b.index(size) if size.terms else size.offset for size in sizes]
    block = Block(arg_types=[*[INDEX] * len(sizes), *(init.type for init in inits)])
    outputs: list[SSAValue] = list(block.args[len(sizes) :])
    counters = [b.facts.counter(at, Index(), size, Index(n)) for at, size, n in zip(block.args, sizes, steps)]
    for output, init in zip(outputs, inits):
        b.facts.same_shape(output, init)

    with b.inside(block):
        parts = body(counters, outputs)
        for _, box in parts:
            shaped.dynamic_values(b, [*box.offsets, *box.sizes])
        with b.inside(insertions := Block()):
            for (value, box), output in zip(parts, outputs):
                shaped.slice_op(b, tensor.ParallelInsertSliceOp, [value, output], box, [])
        b.create(scf.InParallelOp, [], [], [Region(insertions)])
    return list(b.insert(scf.ForallOp([0] * len(sizes), stops, steps, inits, Region(block))).results)
