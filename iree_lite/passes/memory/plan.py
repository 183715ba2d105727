"""Move scratch buffers out of loops and off the heap.

    scf.for ... {                          %small = memref.alloca()
      %small = memref.alloc()              %workspace = memref.alloc() : memref<Nxi8>
      %large = memref.alloc()        =>    scf.for ... {
      ...                                    %large = memref.view %workspace[offset]
      memref.dealloc %small, %large

Large buffers whose live ranges do not overlap share bytes of one workspace. Each iteration of an scf.forall
has its own. A dispatch gets its workspace from its caller, which plans it along with its own buffers.

Dynamic sizes and offsets are polynomials in the sizes that are known before the first buffer is needed. A
size that depends on anything else, such as a loop's counter, counts with its upper bound.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import prod

from xdsl.dialects.builtin import AffineMapAttr, MemRefType, ModuleOp, NoneAttr
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from iree_lite.analysis.index import Index, Symbol, product
from iree_lite.analysis.network import calls_by_callee, is_dispatch, is_internal
from iree_lite.analysis.polynomials import (
    IsKnown,
    covering,
    largest_coefficient,
    rounded_up,
    typical_value,
    upper_bound,
)
from iree_lite.analysis.signature import signature_of, takes_workspace
from iree_lite.analysis.size_map import has_size_map, size_arguments
from iree_lite.analysis.timeline import Timeline, ancestors
from iree_lite.analysis.values import Facts, bytes_of, is_static, static_shape, value_of
from iree_lite.dialects.upstream import func, memref, scf
from iree_lite.passes.base import Pass
from iree_lite.passes.memory.boundary import PLAIN
from iree_lite.passes.memory.workspace import (
    WORKSPACE_BYTES,
    add_entry_point,
    allocate_workspace,
    bytes_map,
    take_callers_workspace,
)
from iree_lite.rewrite import shaped, views
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find, users
from iree_lite.target.machines import Options

STACK_BUFFER_BYTES = 32 << 10
"""The largest buffer that goes on the stack."""
STACK_BYTES = 64 << 10
"""The most that a function's buffers take of the stack."""
MAX_BOUND_BYTES = 1 << 28
"""A dynamic buffer whose bound has a larger coefficient stays on the heap: the bound may be far too high."""


@dataclass(eq=False)
class Scratch:
    """A buffer that its own block frees."""

    alloc: memref.AllocOp
    dealloc: Operation
    size: Index
    """In bytes, rounded up to the alignment. That of a dynamic buffer is a bound, which is found later."""
    live_from: int
    live_to: int
    """The live range, as numbers of the function's `Timeline`. Both ends are in it."""
    offset: Index = field(default_factory=Index)
    """Where it starts in the workspace."""
    replacement: SSAValue | None = None

    @property
    def memref(self) -> SSAValue:
        return self.alloc.memref

    @property
    def end(self) -> Index:
        return self.offset + self.size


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
    if len(deallocs) != 1 or deallocs[0].parent is not block:
        return None
    if not is_static(alloc.memref) and not isinstance(alloc.memref.type.layout, NoneAttr):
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

    size = prod(static_shape(alloc.memref)) * bytes_of(alloc.memref.type) if is_static(alloc.memref) else 0
    return Scratch(alloc, dealloc, rounded_up(Index(size), views.ALIGNMENT), timeline.start[alloc], live_to)


def _assign_offsets(buffers: list[Scratch]) -> Index:
    """Give each buffer in turn the lowest offset that is free for its live range. Return the total size.

    With dynamic sizes, a buffer goes above each other one that it is not below for all sizes.
    """
    live: list[Scratch] = []
    total = Index()
    for buffer in buffers:
        live = [other for other in live if other.live_to >= buffer.live_from]
        above = sorted(live, key=lambda other: typical_value(other.offset))
        while clash := next((other for other in above if (other.offset - buffer.end).low < 0), None):
            buffer.offset = covering(buffer.offset, clash.end)
            above.remove(clash)
        live.append(buffer)
        total = covering(total, buffer.end)
    return total


def _move_to_stack(entry: Builder, buffers: list[Scratch]) -> list[Scratch]:
    """Move the smallest static buffers to the stack, and return the others."""
    stack_bytes, moved = 0, set[Scratch]()
    for buffer in sorted(
        (each for each in buffers if is_static(each.memref)), key=lambda each: each.size.low
    ):
        stack_bytes += buffer.size.low
        if buffer.size.low > STACK_BUFFER_BYTES or stack_bytes > STACK_BYTES:
            break
        segments = shaped.segments(0, 0)
        alloca = entry.create(memref.AllocaOp, [], [buffer.memref.type], operandSegmentSizes=segments)
        alloca.location = buffer.alloc.location
        buffer.replacement = alloca.memref
        moved.add(buffer)
    return [buffer for buffer in buffers if buffer not in moved]


class _Planner:
    """Plans the scratch of one function."""

    def __init__(self, function: func.FuncOp, calls: Sequence[func.CallOp]) -> None:
        self.function, self.calls = function, calls
        self.timeline, self.facts = Timeline(function), Facts()
        self.takes_callers = is_dispatch(function) and PLAIN in function.attributes

    def scratch_by_scope(self) -> dict[Operation, list[Scratch]]:
        """The scratch buffers in order, under the innermost scf.forall around them, or else the function."""
        scopes: dict[Operation, list[Scratch]] = {}
        for alloc in find(self.function, memref.AllocOp):
            if buffer := _as_scratch(alloc, self.timeline):
                scope = next((op for op in ancestors(alloc) if isinstance(op, scf.ForallOp)), self.function)
                scopes.setdefault(scope, []).append(buffer)
        return scopes

    def _bound_size(self, buffer: Scratch, scope: Operation, start: Operation) -> bool:
        """Give a dynamic buffer a size that is known before the op `start`. Return whether there is one."""
        sizes = self.facts.shape(buffer.memref)

        def is_known(symbol: Symbol) -> bool:
            if scope is self.function and self.takes_callers:
                return has_size_map(scope) and symbol.key in size_arguments(scope)
            return self.timeline.defined_at(value_of(symbol)) <= self.timeline.start[start]

        def bound(is_known: IsKnown) -> Index:
            return product(upper_bound(size, is_known) for size in sizes) * bytes_of(buffer.memref.type)

        # In a loop or a branch nothing has checked a size, and a negative one is to fail as it would have.
        is_checked = buffer.alloc.parent is start.parent or is_dispatch(self.function)
        if not is_checked and any(size.low < 0 and all(map(is_known, size.symbols())) for size in sizes):
            return False
        size = bound(lambda symbol: False)
        has_static_signature = PLAIN in self.function.attributes and not has_size_map(self.function)
        if not has_static_signature or size.offset > MAX_BOUND_BYTES:
            size = bound(is_known)
        buffer.size = rounded_up(size, views.ALIGNMENT)
        return largest_coefficient(size) <= MAX_BOUND_BYTES

    def _move_to_workspace(
        self, scope: Operation, buffers: list[Scratch], first: Operation
    ) -> SSAValue | None:
        """A static workspace is allocated before the op `first`, and a dynamic one when it is needed."""
        block = scope.regions[0].block
        start = block.find_ancestor_op_in_block(buffers[0].alloc)
        assert start is not None and block.last_op is not None
        buffers = [each for each in buffers if is_static(each.memref) or self._bound_size(each, scope, start)]
        if not buffers:
            return None

        size = _assign_offsets(buffers)
        entry = Builder(start if size.terms else first, self.facts)
        if scope is self.function and self.takes_callers:
            workspace = take_callers_workspace(self.function, bytes_map(self.function, size), self.calls)
        else:
            workspace = allocate_workspace(entry, size)
            Builder(block.last_op).create(memref.DeallocOp, [workspace])
        for buffer in buffers:
            b = Builder(buffer.alloc)
            operands = [workspace, (entry if buffer.offset.terms else b).index(buffer.offset)]
            view = b.create(memref.ViewOp, [*operands, *buffer.alloc.dynamic_sizes], [buffer.memref.type])
            buffer.replacement = view.results[0]
        return workspace

    def plan(self) -> SSAValue | None:
        """Return the function's own workspace, if any. In a region of several blocks there is none."""
        scopes, workspaces = self.scratch_by_scope(), dict[Operation, SSAValue | None]()
        for scope, buffers in scopes.items():
            first = scope.regions[0].blocks[0].first_op
            assert first is not None
            large = _move_to_stack(Builder(first), buffers)
            if large and len(scope.regions[0].blocks) == 1:
                workspaces[scope] = self._move_to_workspace(scope, large, first)
        for buffer in (buffer for buffers in scopes.values() for buffer in buffers if buffer.replacement):
            Rewriter.erase_op(buffer.dealloc)
            Rewriter.replace_op(buffer.alloc, [], [buffer.replacement])
        return workspaces.get(self.function)


def _needs_entry_point(function: func.FuncOp) -> bool:
    """Whether a function is one for C to call, and has no form yet that takes a workspace."""
    if is_internal(function) or takes_workspace(function):
        return False
    if PLAIN in function.attributes:
        return not function.function_type.outputs.data
    return signature_of(function).kind == "ciface"


@dataclass(frozen=True)
class PlanMemory(Pass):
    """Put small scratch buffers on the stack, and pack the others into one heap workspace.

    With `entry-points`, a public function gets a twin that takes the caller's workspace.
    """

    name = "plan-memory"
    entry_points: bool = False

    def run(self, module: ModuleOp, options: Options) -> None:
        calls = calls_by_callee(module)
        callees_first = sorted(find(module, func.FuncOp), key=lambda function: function not in calls)
        for function in callees_first:
            size = function.attributes.pop(WORKSPACE_BYTES, None)
            if is_dispatch(function) and isinstance(size, AffineMapAttr):
                take_callers_workspace(function, size.data, calls.get(function, []))
            workspace = _Planner(function, calls.get(function, [])).plan()
            if workspace is not None and self.entry_points and _needs_entry_point(function):
                add_entry_point(function, workspace, with_size_function=PLAIN not in function.attributes)
