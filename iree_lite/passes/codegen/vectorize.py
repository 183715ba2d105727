"""Turn structured ops into loops over 1-D vectors. `nest.py` builds the loops, `reader.py` the accesses.

%r = linalg.generic outs(%e : tensor<3xf32>) {      %v = vector.transfer_read %x[-1], mask [0, 1, 1, 1]
  %i = linalg.index 0                          =>   %s = vector.shuffle %v, %v [3, 2, 1, 0]
  yield (tensor.extract %x[2 - %i])                 %r = vector.transfer_write %s, %e[0], mask [1, 1, 1, 0]
"""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from iree_lite.analysis.access import is_view
from iree_lite.analysis.schedule import Schedule, schedule_of, set_schedule
from iree_lite.analysis.values import element_of
from iree_lite.dialects.upstream import linalg, tensor
from iree_lite.passes.base import Pass
from iree_lite.passes.codegen.body import is_harmless
from iree_lite.passes.codegen.nest import Nest
from iree_lite.passes.schedule.registers import completed, scalar_schedule, why_scalar
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase, erase_dead, find, is_dead, replace
from iree_lite.support.diagnostics import missed, remark
from iree_lite.target.machines import Options


def vectorize(op: linalg.StructuredOp, options: Options) -> None:
    schedule = completed(op, schedule_of(op, len(op.iterators)) or Schedule(), options)
    nest, before, made = Nest(Builder(op), op, schedule, options.target), op.prev_op, []
    results = nest.build()
    if schedule.lane is not None:
        tile = "x".join(map(str, schedule.vector))
        remark(
            op,
            f"vectorized along loop {schedule.lane} with {schedule.lanes} lanes, in register tiles of {tile}",
        )
        for at, note in nest.notes:
            remark(at, note)
    new = op.prev_op
    while new is not None and new is not before:
        made.append(new)
        new = new.prev_op
    replace(op, results)
    erase_dead(each for each in reversed(made) if each.parent is not None)


def store_pad(op: tensor.PadOp, options: Options) -> None:
    """Make a pad's users read a vectorized copy of it, which needs no pad in memory."""
    b = Builder(op.next_op or op)
    b.location = op.location
    copy = shaped.copy(b, op.result, shaped.empty(b, b.facts.shape(op.result), element_of(op.result.type)))
    op.result.replace_uses_with_if(
        shaped.cast(b, copy.results[0], op.result.type), lambda use: use.operation is not copy
    )
    if not is_harmless(op.region.block):
        set_schedule(copy, scalar_schedule(copy))
    vectorize(copy, options)


def store_views(root: Operation, options: Options, classes: tuple[type[Operation], ...]) -> None:
    """Last to first, so that a pad or fill that only later ones read is never stored."""
    for op in find(root, classes, reverse=True):
        if is_dead(op):
            erase(op)
        elif isinstance(op, tensor.PadOp):
            store_pad(op, options)
        elif isinstance(op, linalg.StructuredOp):
            vectorize(op, options)


@dataclass(frozen=True)
class Vectorize(Pass):
    """Turn every linalg op and pad into loops over vectors, or over scalars where that is the only safe way.

    The lanes and the unrolling come from the op's lowering_config, or else from the target's registers.
    """

    name = "vectorize"

    def run(self, module: ModuleOp, options: Options) -> None:
        while ops := [op for op in find(module, linalg.StructuredOp) if not is_view(op)]:
            for op in ops:  # A second round is for ops that were in another's body.
                if module.is_ancestor(op):
                    vectorize(op, options)
        store_views(module, options, (tensor.PadOp, linalg.StructuredOp))


@dataclass(frozen=True)
class VectorizeExtract(Pass):
    """Vectorize the linalg ops that hold a tensor.extract.

    By its stride along the lanes, each becomes a broadcast, a contiguous load, a reversed one or a gather.
    """

    name = "vectorize-extract"

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in find(module, linalg.StructuredOp):
            if any(isinstance(inner, tensor.ExtractOp) for inner in op.body.block.ops):
                if reason := why_scalar(op):
                    missed(op, reason)
                else:
                    vectorize(op, options)
