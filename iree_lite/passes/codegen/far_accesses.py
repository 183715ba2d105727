"""The accesses to buffers that are not likely to be in the L2 cache, and how their loops move them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import MemRefType, ModuleOp, VectorType
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.access import Position, resolve
from iree_lite.analysis.index import Index, Symbol, linearize
from iree_lite.analysis.network import calls_by_callee, is_weight
from iree_lite.analysis.timeline import ancestors
from iree_lite.analysis.values import Facts, bytes_of, is_static, static_shape
from iree_lite.dialects.upstream import memref, scf, vector
from iree_lite.passes.codegen.nest import STREAM
from iree_lite.rewrite import views
from iree_lite.rewrite.editing import find
from iree_lite.target.machines import Target


@dataclass(frozen=True)
class Loop:
    op: scf.ForOp
    counter: Symbol
    start: Index
    step: int
    trips: int

    @property
    def reduces(self) -> bool:
        return any(isinstance(type, VectorType) for type in self.op.result_types)


@dataclass(frozen=True)
class Far:
    op: Operation
    buffer: SSAValue
    position: Position
    offset: Index
    """In elements from the start of the buffer, as are the length and the strides."""
    length: int
    loops: Sequence[Loop]
    """Innermost first."""

    def stride(self, loop: Loop) -> int:
        """How far the first trip of a loop moves the access."""
        first = {each.counter: Index(each.start.low) for each in self.loops}
        second = first | {loop.counter: first[loop.counter] + loop.step}
        return (self.offset.substitute(second) - self.offset.substitute(first)).constant or 0


def _loops_around(op: Operation, facts: Facts) -> Iterator[Loop]:
    for loop in (outer for outer in ancestors(op) if isinstance(outer, scf.ForOp)):
        if (step := facts.of(loop.step).constant or 0) < 1:
            return
        start = facts.of(loop.lb)
        trips = (facts.of(loop.ub) - start).ceildiv(step).high
        yield Loop(loop, Symbol(loop.body.block.args[0]), start, step, max(trips, 1))


def _size(buffer: SSAValue) -> int:
    return prod(static_shape(buffer)) * bytes_of(buffer.type)


def far_accesses(module: ModuleOp, facts: Facts, target: Target) -> Iterator[Far]:
    """A network's weights count together, since each call goes through them all."""
    calls = calls_by_callee(module).items()
    weights = sum(
        _size(x) * len(sites) for function, sites in calls for x in filter(is_weight, function.args)
    )
    for op in find(module, (vector.TransferReadOp, vector.TransferWriteOp, memref.LoadOp)):
        source, *others = op.operands if op.results else op.operands[1:]
        if not isinstance(source.type, MemRefType) or STREAM in op.attributes:
            continue
        indices = [facts.of(index) for index in others[: len(static_shape(source))]]
        access = resolve(source, indices, facts, lambda *_: True)
        buffer = access.source
        is_large = is_static(buffer) and max(_size(buffer), weights * is_weight(buffer)) > target.l2_bytes
        if is_large and views.is_dense(buffer) and (loops := list(_loops_around(op, facts))):
            offset, moved = linearize(access.position, facts.shape(buffer)), (*op.results, *op.operands)[0]
            yield Far(op, buffer, access.position, offset, prod(static_shape(moved)), loops)
