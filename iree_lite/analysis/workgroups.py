"""How a bufferized dispatch runs as IREE's workgroups, which have no heap and cannot wait for each other.

Every workgroup runs the whole function, but only its share of one scf.forall. That is right if nothing
outside that loop touches a binding that the dispatch writes. Otherwise there is a single workgroup.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Block, Operation, SSAValue

from iree_lite.analysis.values import Facts, bytes_of, is_static, static_shape
from iree_lite.dialects import hal
from iree_lite.dialects.upstream import memref, scf
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.integers import ceil_div
from iree_lite.target.machines import LINE_BYTES

STACK_BYTES = 64 << 10
"""Half of a worker's stack. The rest is for spills, and for the runtime's own frames."""
_MAX_COUNT = 192
"""Two for each core of the largest machines, whose workers take them as they become free."""
_UNKNOWN_TRIPS = 16
_REPEATED_SHARE = 8
"""What all workgroups repeat may add an eighth to the work."""
_READERS = ("memref.load", "vector.transfer_read", "vector.gather", "vector.load", "vector.maskedload")


class NoRoom(CompileError):
    """The dispatch needs scratch that a workgroup does not have."""


@dataclass(frozen=True)
class Workgroups:
    count: int
    loop: Operation | None
    """The scf.forall whose trips they share."""
    offsets: Mapping[Operation, int]
    """Where in a workgroup's memory each buffer is, after the first cache line boundary."""
    memory: int


def _origin(view: SSAValue) -> object:
    """The slot of the binding that a memref views, or else the op or block that it comes from."""
    while isinstance(op := view.owner, Operation) and not op.regions:
        if isinstance(op, hal.BindingSubspanOp):
            return op.slot
        if len(sources := [each for each in op.operands if isinstance(each.type, MemRefType)]) != 1:
            break
        [view] = sources
    return view.owner


def _accesses(function: Operation) -> Iterator[tuple[Operation, object, bool]]:
    """Each op that may touch a binding, with the binding's origin and whether it only reads."""
    for op in function.walk():
        is_view = not op.regions and any(isinstance(type, MemRefType) for type in op.result_types)
        for number, operand in enumerate(() if is_view else op.operands):
            if isinstance(operand.type, MemRefType) and op.name not in ("memref.dim", "memref.prefetch"):
                origin = _origin(operand)
                if not isinstance(origin, memref.AllocOp | memref.AllocaOp):
                    yield op, origin, op.name in _READERS or (op.name, number) == ("memref.copy", 0)


def _trips(op: Operation, facts: Facts) -> int:
    if isinstance(op, scf.ForallOp):
        bounds = list(zip(*facts.forall_bounds(op)))
    else:
        bounds = [map(facts.of, op.operands[:3])] if isinstance(op, scf.ForOp) else []
    counts = (max((stop - start).ceildiv(max(step.low, 1)).high, 1) for start, stop, step in bounds)
    return prod(count if count < 1 << 24 else _UNKNOWN_TRIPS for count in counts)


def _count(loop: Operation, facts: Facts) -> int:
    """How many workgroups share a loop. If it has too many trips, each gets about as many of them."""
    trips = _trips(loop, facts)
    return ceil_div(trips, ceil_div(trips, _MAX_COUNT))


def _work(op: Operation, facts: Facts) -> int:
    """Roughly how many ops run."""
    inside = (inner for region in op.regions for block in region.blocks for inner in block.ops)
    return _trips(op, facts) * sum(_work(inner, facts) for inner in inside) if op.regions else 1


def _shared_loop(function: Operation, facts: Facts) -> Operation | None:
    accesses, body = list(_accesses(function)), function.regions[0].blocks[0]
    written = {origin for _, origin, only_reads in accesses if not only_reads}
    statements = {body.find_ancestor_op_in_block(op) for op, origin, _ in accesses if origin in written}
    is_traced = all(isinstance(origin, tuple | memref.GetGlobalOp) for _, origin, _ in accesses)
    if not is_traced or len(statements) != 1 or not isinstance(loop := statements.pop(), scf.ForallOp):
        return None
    repeated = sum(_work(op, facts) for op in body.ops if op is not loop and op.regions)
    is_cheap = repeated * _count(loop, facts) * _REPEATED_SHARE <= _work(loop, facts)
    return loop if is_cheap else None


def _size(op: Operation) -> int:
    if not is_static(buffer := op.results[0]):
        raise NoRoom(op, "it needs scratch whose size is only known at run time")
    return -(-prod(static_shape(buffer)) * bytes_of(buffer.type) // LINE_BYTES) * LINE_BYTES


def _place(block: Block, start: int, offsets: dict[Operation, int]) -> int:
    """Give each heap buffer its bytes until its block ends, and return the end of the last."""
    end = start
    for op in block.ops:
        if isinstance(op, memref.AllocOp):
            offsets[op], start = start, start + _size(op)
            if not any(
                isinstance(use.operation, memref.DeallocOp) and use.operation.parent is block
                for use in op.memref.uses
            ):
                raise NoRoom(op, "it needs a heap buffer that outlives its block")
        inner = (_place(each, start, offsets) for region in op.regions for each in region.blocks)
        end = max([end, start, *inner])
    return end


def workgroups_of(function: Operation) -> Workgroups:
    if len(function.regions[0].blocks) > 1:
        raise CompileError(function, "a dispatch of several blocks cannot be split into workgroups")
    facts, offsets, stack, start = Facts(), dict[Operation, int](), 0, 0
    for op in sorted((op for op in function.walk() if isinstance(op, memref.AllocaOp)), key=_size):
        if (stack := stack + _size(op)) > STACK_BYTES:
            offsets[op], start = start, start + _size(op)
    end = _place(function.regions[0].block, start, offsets)
    loop = _shared_loop(function, facts)
    count = _count(loop, facts) if loop else 1
    return Workgroups(count, loop, offsets, end + LINE_BYTES if offsets else 0)
