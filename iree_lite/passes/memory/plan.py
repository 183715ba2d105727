"""Move static scratch buffers out of loops and off the heap.

    scf.for ... {                          %small = memref.alloca()
      %small = memref.alloc()              %workspace = memref.alloc() : memref<Nxi8>
      %large = memref.alloc()        =>    scf.for ... {
      ...                                    %large = memref.view %workspace[offset]
      memref.dealloc %small, %large

Large buffers whose live ranges do not overlap share bytes of one workspace. Each iteration of an scf.forall
has its own. A dispatch gets its workspace from its caller, which plans it along with its own buffers.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import MemRefType, ModuleOp, i8
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from iree_lite.analysis.index import Index
from iree_lite.analysis.network import calls_by_callee, is_dispatch, is_internal
from iree_lite.analysis.signature import takes_workspace
from iree_lite.analysis.timeline import Timeline, ancestors
from iree_lite.analysis.values import bytes_of, is_static, static_shape
from iree_lite.dialects.upstream import func, memref, scf
from iree_lite.passes.base import Pass
from iree_lite.passes.memory.boundary import PLAIN
from iree_lite.passes.memory.workspace import add_entry_point, pass_workspace, reserved_workspace
from iree_lite.rewrite import shaped, views
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find, users
from iree_lite.target.machines import Options

STACK_BUFFER_BYTES = 32 << 10
"""The largest buffer that goes on the stack."""
STACK_BYTES = 64 << 10
"""The most that a function's buffers take of the stack."""


@dataclass
class Scratch:
    """A static buffer that its own block frees."""

    alloc: memref.AllocOp
    dealloc: Operation
    size: int
    """In bytes, rounded up to the alignment."""
    live_from: int
    live_to: int
    """The live range, as numbers of the function's `Timeline`. Both ends are in it."""
    offset: int = 0
    """Where it starts in the workspace."""


def _users_of_aliases(buffer: SSAValue) -> Iterator[Operation]:
    """The ops that use a buffer, or any memref that may be a view of it."""
    pending, seen = [buffer], {buffer}
    while pending:
        for user in users(pending.pop()):
            yield user
            results = list(user.results)
            if user.next_op is None and (parent := user.parent_op()):  # A terminator passes it outwards.
                results += parent.results
            for result in results:
                if isinstance(result.type, MemRefType) and result not in seen:
                    seen.add(result)
                    pending.append(result)


def _as_scratch(alloc: memref.AllocOp, timeline: Timeline) -> Scratch | None:
    """The size and live range of an allocation, or None if it has to stay on the heap."""
    block = alloc.parent
    assert block is not None
    deallocs = [user for user in users(alloc.memref) if isinstance(user, memref.DeallocOp)]
    if not is_static(alloc.memref) or len(deallocs) != 1 or deallocs[0].parent is not block:
        return None
    if alloc.alignment and alloc.alignment.value.data > views.ALIGNMENT:
        return None

    [dealloc] = deallocs
    live_to = timeline.end[alloc]
    for user in _users_of_aliases(alloc.memref):
        if user is dealloc:
            continue
        # A use in a loop lasts until the loop ends.
        live_to = max(live_to, timeline.end[block.find_ancestor_op_in_block(user) or dealloc])
        if user.name == "memref.extract_aligned_pointer_as_index":  # The pointer's uses cannot be followed.
            live_to = max(live_to, timeline.end[dealloc])

    size = prod(static_shape(alloc.memref)) * bytes_of(alloc.memref.type)
    size += -size % views.ALIGNMENT
    return Scratch(alloc, dealloc, size, timeline.start[alloc], live_to)


def _scratch_by_scope(function: func.FuncOp) -> dict[Operation, list[Scratch]]:
    """The scratch buffers in order, under the innermost scf.forall around them, or else the function."""
    timeline = Timeline(function)
    scopes: dict[Operation, list[Scratch]] = {}
    for alloc in find(function, memref.AllocOp):
        if buffer := _as_scratch(alloc, timeline):
            scope = next((op for op in ancestors(alloc) if isinstance(op, scf.ForallOp)), function)
            scopes.setdefault(scope, []).append(buffer)
    return scopes


def _assign_offsets(buffers: list[Scratch]) -> int:
    """Give each buffer in turn the lowest offset that is free for its live range. Return the total size."""
    live: list[Scratch] = []
    for buffer in buffers:
        live = [other for other in live if other.live_to >= buffer.live_from]
        live.sort(key=lambda other: other.offset)
        for other in live:
            if other.offset < buffer.offset + buffer.size:
                buffer.offset = max(buffer.offset, other.offset + other.size)
        live.append(buffer)
    return max((buffer.offset + buffer.size for buffer in buffers), default=0)


def _move_to_stack_or_workspace(scope: Operation, buffers: list[Scratch]) -> SSAValue | None:
    """Move the smallest buffers to the stack and the rest to a workspace, and return the workspace, if any.

    In a region of several blocks, the large buffers stay on the heap.
    """
    region = scope.regions[0]
    block = region.blocks[0]
    assert block.first_op is not None and block.last_op is not None
    entry = Builder(block.first_op)
    replacements: dict[Operation, SSAValue] = {}

    stack_bytes = 0
    for buffer in sorted(buffers, key=lambda buffer: buffer.size):
        stack_bytes += buffer.size
        if buffer.size > STACK_BUFFER_BYTES or stack_bytes > STACK_BYTES:
            break
        type = buffer.alloc.memref.type
        alloca = entry.create(memref.AllocaOp, [], [type], operandSegmentSizes=shaped.segments(0, 0))
        alloca.location = buffer.alloc.location
        replacements[buffer.alloc] = alloca.memref

    workspace = None
    large = [buffer for buffer in buffers if buffer.alloc not in replacements]
    if large and len(region.blocks) == 1:
        workspace = views.allocate(entry, [Index(_assign_offsets(large))], i8)
        Builder(block.last_op).create(memref.DeallocOp, [workspace])
        for buffer in large:
            b = Builder(buffer.alloc)
            view = b.create(memref.ViewOp, [workspace, b.constant(buffer.offset)], [buffer.alloc.memref.type])
            replacements[buffer.alloc] = view.results[0]

    for buffer in buffers:
        if buffer.alloc in replacements:
            Rewriter.erase_op(buffer.dealloc)
            Rewriter.replace_op(buffer.alloc, [], [replacements[buffer.alloc]])
    return workspace


def _needs_entry_point(function: func.FuncOp) -> bool:
    """Whether a function is one for C to call, and has no form yet that takes a workspace."""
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
        callees_first = sorted(find(module, func.FuncOp), key=lambda function: function not in calls)
        for function in callees_first:
            if is_dispatch(function) and (workspace := reserved_workspace(function)):
                pass_workspace(function, workspace, calls.get(function, []))
            for scope, buffers in _scratch_by_scope(function).items():
                workspace = _move_to_stack_or_workspace(scope, buffers)
                if workspace is None or scope is not function or PLAIN not in function.attributes:
                    continue
                if is_dispatch(function):
                    pass_workspace(function, workspace, calls.get(function, []))
                elif self.entry_points and _needs_entry_point(function):
                    add_entry_point(function, workspace)
