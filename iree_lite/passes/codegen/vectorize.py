"""Turn structured ops into loops over 1-D vectors. `nest.py` builds the loops, `reader.py` the accesses.

%r = linalg.generic outs(%e : tensor<3xf32>) {      %v = vector.transfer_read %x[-1], mask [0, 1, 1, 1]
  %i = linalg.index 0                          =>   %s = vector.shuffle %v, %v [3, 2, 1, 0]
  yield (tensor.extract %x[2 - %i])                 %r = vector.transfer_write %s, %e[0], mask [1, 1, 1, 0]
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.ir import Operation

from iree_lite.analysis.access import is_view
from iree_lite.analysis.lanewise import is_speculatable
from iree_lite.analysis.schedule import PREFETCH, set_schedule
from iree_lite.dialects.upstream import linalg, memref, tensor, vector
from iree_lite.extensions import is_view_extension
from iree_lite.passes.base import Pass
from iree_lite.passes.codegen.nest import VectorNest
from iree_lite.passes.schedule import tuning
from iree_lite.passes.schedule.registers import legal_registers, scalar_schedule, why_scalar
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase, erase_dead, find, is_dead, replace
from iree_lite.support.diagnostics import added_for, missed, remark
from iree_lite.target.machines import Options


def _ops_between(before: Operation | None, after: Operation) -> list[Operation]:
    """The ops between two ops of a block, in order. `before` is None for the block's start."""
    ops: list[Operation] = []
    op = after.prev_op
    while op is not None and op is not before:
        ops.append(op)
        op = op.prev_op
    return ops[::-1]


def _mark_prefetch_distance(ops: Sequence[Operation], lines: int) -> None:
    """Leave a schedule's distance on the reads and writes that were made for it, for the prefetch pass."""
    for inner in (inner for op in ops for inner in op.walk()):
        if isinstance(
            inner, vector.TransferReadOp | vector.TransferWriteOp | tensor.ExtractOp | memref.LoadOp
        ):
            inner.attributes[PREFETCH] = IntegerAttr(lines, i64)


def vectorize(op: linalg.StructuredOp, options: Options) -> None:
    schedule, before = legal_registers(op, options), op.prev_op
    nest = VectorNest(Builder(op), op, schedule, options.target)
    results = nest.build()
    made = _ops_between(before, op)
    if schedule.prefetch is not None and schedule.prefetch != tuning.PREFETCH_LINES:
        _mark_prefetch_distance(made, schedule.prefetch)
    if schedule.lane is not None:
        tile = "x".join(map(str, schedule.vector))
        remark(
            op,
            f"vectorized along loop {schedule.lane} with {schedule.lanes} lanes, in register tiles of {tile}",
        )
        for at, note in nest.notes:
            remark(at, note)
    replace(op, results)
    erase_dead(each for each in made if each.parent is not None)


def _store_pad(op: Operation, options: Options) -> None:
    """Make a pad's users read a vectorized copy of it, which needs no pad in memory."""
    b, [padded] = Builder(op.next_op or op), op.results
    b.location = added_for(op, "copy of the pad")
    copy = shaped.copy(b, padded, shaped.empty_like(b, padded))
    padded.replace_uses_with_if(
        shaped.cast(b, copy.results[0], padded.type), lambda use: use.operation is not copy
    )
    if not is_speculatable(op.regions[0].block):
        set_schedule(copy, scalar_schedule(copy))
    vectorize(copy, options)


def store_views(root: Operation, options: Options, is_wanted: Callable[[Operation], bool]) -> None:
    """Compute the pads, fills and broadcasts that some op cannot look through.

    It goes from last to first, so that one that only later ones read is never stored.
    """
    for op in filter(is_wanted, find(root, Operation, reverse=True)):
        if is_dead(op):
            erase(op)
        elif isinstance(op, linalg.StructuredOp):
            vectorize(op, options)
        else:
            _store_pad(op, options)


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
        store_views(module, options, lambda op: isinstance(op, linalg.StructuredOp) or is_view_extension(op))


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
