"""Move static scratch buffers out of loops and off the heap.

    scf.for ... {                          %small = memref.alloca()
      %small = memref.alloc()              %workspace = memref.alloc() : memref<Nxi8>
      %large = memref.alloc()        =>    scf.for ... {
      ...                                    %large = memref.view %workspace[offset]
      memref.dealloc %small, %large

Large buffers whose lives do not overlap share bytes of one workspace. Each trip of an scf.forall has its own.
A formed dispatch gets its workspace from its caller, which plans it along with the tensors between them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import MemRefType, ModuleOp, i8
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from iree_lite.analysis.index import Index
from iree_lite.analysis.network import calls_by_callee, is_internal
from iree_lite.analysis.signature import takes_workspace
from iree_lite.analysis.timeline import Timeline, ancestors
from iree_lite.analysis.values import bytes_of, is_static, static_shape
from iree_lite.dialects.upstream import func, memref, scf
from iree_lite.passes.base import Pass
from iree_lite.passes.memory.boundary import PLAIN
from iree_lite.passes.memory.workspace import add_entry_point, pass_workspace
from iree_lite.rewrite import shaped, views
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find, users
from iree_lite.target.machines import Options

ALIGNMENT = 64
STACK_BUFFER_BYTES = 32 << 10
STACK_BYTES = 64 << 10
"""The most that a function's buffers take of the stack."""


@dataclass
class Scratch:
    alloc: memref.AllocOp
    dealloc: Operation
    size: int
    first: int
    last: int
    offset: int = 0


def _touches(view: SSAValue) -> Iterator[Operation]:
    """The ops that use a buffer, or any memref that may be a view of it."""
    pending, seen = [view], {view}
    while pending:
        for user in users(pending.pop()):
            yield user
            outer = user.parent_op() if user.next_op is None else None
            for result in (*user.results, *(outer.results if outer else ())):
                if isinstance(result.type, MemRefType) and result not in seen:
                    seen.add(result)
                    pending.append(result)


def _scratch(op: memref.AllocOp, timeline: Timeline) -> Scratch | None:
    """The buffer, if its size is static and its own block frees it."""
    frees = [user for user in users(op.memref) if isinstance(user, memref.DeallocOp)]
    alignment = op.alignment.value.data if op.alignment else 1
    if (
        not is_static(op.memref)
        or len(frees) != 1
        or frees[0].parent is not op.parent
        or alignment > ALIGNMENT
    ):
        return None
    assert op.parent is not None
    statements = [
        op.parent.find_ancestor_op_in_block(user) or frees[0]
        for user in _touches(op.memref)
        if user is not frees[0]
    ]
    if any(user.name == "memref.extract_aligned_pointer_as_index" for user in _touches(op.memref)):
        statements.append(frees[0])
    size = -(-prod(static_shape(op.memref)) * bytes_of(op.memref.type) // ALIGNMENT) * ALIGNMENT
    return Scratch(
        op, frees[0], size, timeline.start[op], max(timeline.end[each] for each in (op, *statements))
    )


def _pack(buffers: list[Scratch]) -> int:
    """Give each buffer, in order of birth, the lowest offset that is free for its life. Returns the total."""
    live: list[Scratch] = []
    for buffer in buffers:
        live = sorted((other for other in live if other.last >= buffer.first), key=lambda other: other.offset)
        for other in live:
            if other.offset < buffer.offset + buffer.size:
                buffer.offset = max(buffer.offset, other.offset + other.size)
        live.append(buffer)
    return max((buffer.offset + buffer.size for buffer in buffers), default=0)


def _plan(scope: Operation, buffers: list[Scratch]) -> SSAValue | None:
    """Place the buffers, and return the workspace if there is one."""
    block = scope.regions[0].blocks[0]
    assert block.first_op is not None and block.last_op is not None
    entry, stack, placed, workspace = Builder(block.first_op), 0, {}, None
    for buffer in sorted(buffers, key=lambda buffer: buffer.size):
        if buffer.size <= STACK_BUFFER_BYTES and (stack := stack + buffer.size) <= STACK_BYTES:
            op = entry.create(
                memref.AllocaOp, [], [buffer.alloc.memref.type], operandSegmentSizes=shaped.segments(0, 0)
            )
            op.location, placed[buffer.alloc] = buffer.alloc.location, op.memref
    if shared := [
        buffer for buffer in buffers if buffer.alloc not in placed and len(scope.regions[0].blocks) == 1
    ]:
        workspace = views.allocate(entry, [Index(_pack(shared))], i8)
        Builder(block.last_op).create(memref.DeallocOp, [workspace])
        for buffer in shared:
            b = Builder(buffer.alloc)
            view = b.create(memref.ViewOp, [workspace, b.constant(buffer.offset)], [buffer.alloc.memref.type])
            placed[buffer.alloc] = view.results[0]
    for buffer in buffers:
        if buffer.alloc in placed:
            Rewriter.erase_op(buffer.dealloc)
            Rewriter.replace_op(buffer.alloc, [], [placed[buffer.alloc]])
    return workspace


def _may_have_twin(function: func.FuncOp) -> bool:
    return not (is_internal(function) or takes_workspace(function) or function.function_type.outputs.data)


@dataclass(frozen=True)
class PlanMemory(Pass):
    """Put small scratch buffers on the stack, and pack the other static ones into one heap workspace.

    With `entry-points`, a public function of static tensors gets a twin that takes the caller's workspace.
    """

    name = "plan-memory"
    entry_points: bool = False

    def run(self, module: ModuleOp, options: Options) -> None:
        calls = calls_by_callee(module)
        for function in sorted(find(module, func.FuncOp), key=lambda function: function not in calls):
            timeline, scopes = Timeline(function), dict[Operation, list[Scratch]]()
            for op in find(function, memref.AllocOp):
                if buffer := _scratch(op, timeline):
                    scope = next(
                        outer
                        for outer in ancestors(op)
                        if outer is function or isinstance(outer, scf.ForallOp)
                    )
                    scopes.setdefault(scope, []).append(buffer)
            for scope, buffers in scopes.items():
                if (
                    (workspace := _plan(scope, buffers))
                    and scope is function
                    and PLAIN in function.attributes
                ):
                    if function in calls:
                        pass_workspace(function, workspace, calls[function])
                    elif self.entry_points and _may_have_twin(function):
                        add_entry_point(function, workspace)
