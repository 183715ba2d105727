"""Choose the buffer of each new tensor, and emit the allocations and copies that follow from it.

In order of preference, an op writes its result

1. in place, over its destination operand;
2. into the buffer that a later op would copy the result to (MLIR calls this empty tensor elimination);
3. into a new allocation, which is freed at the end of the block.
"""

from bisect import bisect_right
from collections.abc import Sequence
from math import prod

from xdsl.ir import Attribute, Block, Operation, SSAValue, Use

from iree_lite.analysis.index import Index
from iree_lite.analysis.values import (
    Slice,
    destination_of,
    element_of,
    groups_of,
    is_tensor,
    kept_axes,
    static_shape,
    typical_size,
    value_of,
)
from iree_lite.dialects.own import ComplexView, ViewAsWordsOp
from iree_lite.dialects.upstream import bufferization, memref, scf, tensor
from iree_lite.passes.memory.aliasing import INSERT_SLICES, AliasAnalysis, View, reads_elements
from iree_lite.rewrite import shaped, views
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.complex_views import as_complex, as_real
from iree_lite.support.diagnostics import remark

RESHAPES = tensor.ExpandShapeOp | tensor.CollapseShapeOp | tensor.CastOp | ComplexView | ViewAsWordsOp
_COPYING_OPS = bufferization.MaterializeInDestinationOp | scf.YieldOp | INSERT_SLICES | RESHAPES

_MAX_PADDED_ELEMENTS = 1 << 18
"""A dynamic buffer that is known to need at most so many elements gets a static one."""
_MAX_LOOKAHEAD = 24
"""How many reshapes and slices to follow in search of a tensor's final buffer. Giving up costs one copy."""


def _uses_in(block: Block | None, value: SSAValue) -> list[Use]:
    """The uses by ops directly in `block`. A parallel_insert_slice counts as the terminator around it."""
    found = []
    for use in value.uses:
        user = use.operation
        if isinstance(user, tensor.ParallelInsertSliceOp):
            user = user.parent_op() or user
        if user.parent is block:
            found.append(use)
    return found


def _next_version(value: SSAValue, block: Block | None) -> SSAValue | None:
    """The result of an op in `block` that has `value` as its destination."""
    for use in _uses_in(block, value):
        for result in use.operation.results:
            if is_tensor(result) and destination_of(result) is value:
                return result
    return None


def _may_copy(use: Use) -> bool:
    """Whether a use may lead to a copy of the tensor, and not just to an update of it."""
    is_destination = isinstance(use.operation, INSERT_SLICES) and use.index != 0
    return isinstance(use.operation, _COPYING_OPS) and not is_destination


def _before_reshapes(buffer: SSAValue) -> SSAValue:
    """The memref that a dense one shows in another shape, or else itself."""
    while views.is_dense(buffer) and isinstance(buffer.owner, memref.ExpandShapeOp | memref.CollapseShapeOp):
        buffer = buffer.owner.operands[0]
    return buffer


class Placer(AliasAnalysis):
    """Each method emits its ops just before the `op` that it is given."""

    def __init__(self, function: Operation) -> None:
        super().__init__(function)
        self.early_destinations: dict[Operation, View] = {}
        """For an insert_slice into a tensor.empty, the buffer that was chosen when its source was built."""
        self.owned: dict[Block | None, list[SSAValue]] = {}
        """The allocations that each block frees at its end."""
        self._assertions = [number for op, number in self.timeline.start.items() if op.name == "cf.assert"]
        self._copied_versions: dict[SSAValue, SSAValue | None] = {}

    def before(self, op: Operation) -> Builder:
        return Builder(op, self.facts)

    # Allocations and copies

    def allocate(
        self, op: Operation, sizes: Sequence[Index], element: Attribute, dense: bool = False
    ) -> View:
        """A new buffer. Unless it must be `dense`, a small dynamic one is a corner of a static one."""
        b = self.before(op)
        bounds = [max(size.high, 0) for size in sizes]
        is_dynamic = any(size.terms for size in sizes)
        is_padded = is_dynamic and not dense and prod(filter(None, bounds)) <= _MAX_PADDED_ELEMENTS

        buffer = views.allocate(b, list(map(Index, bounds)) if is_padded else sizes, element)
        self.owned.setdefault(op.parent, []).append(buffer)
        if is_padded:
            buffer = views.subview(b, buffer, Slice.whole(sizes), range(len(sizes)))
        return View.of_new_buffer(buffer)

    def allocate_like(self, op: Operation, value: SSAValue) -> View:
        return self.allocate(op, self.facts.shape(value), element_of(value.type))

    def copy(self, op: Operation, source: View, target: View) -> None:
        if source != target:
            self.before(op).create(memref.CopyOp, [source.memref, target.memref])

    def duplicate(self, op: Operation, source: View) -> View:
        """A copy in a new, dense buffer."""
        view = self.allocate(op, self.facts.shape(source.memref), element_of(source.memref.type), dense=True)
        self.copy(op, source, view)
        return view

    def vacate(self, op: Operation, view: View) -> None:
        """Move the tensors that `op` would change by writing to `view` into buffers of their own."""
        for alias in list(self.conflicts(view, op)):
            self.bind(alias, self.duplicate(op, self.views[alias]))

    def parallel_copy(self, op: Operation, pairs: Sequence[tuple[View, View]]) -> None:
        """Copy each (source, target) as if all at once: a source that would be overwritten is saved first."""
        pairs = [(source, target) for source, target in pairs if source != target]
        written = {target.buffer for _, target in pairs}
        sources = [self.duplicate(op, source) if source.buffer in written else source for source, _ in pairs]
        for source, (_, target) in zip(sources, pairs):
            self.copy(op, source, target)

    def release(self, op: Operation, value: SSAValue, view: View | None = None) -> SSAValue:
        """A heap buffer that holds `value`, for `op` to pass to a new owner. `view` may already hold it."""
        owned = self.owned.setdefault(op.parent, [])
        view = view or self.view_of(op, value)
        if op.next_op is not None or _before_reshapes(view.memref) not in owned:
            view = self.duplicate(op, view)
        owned.remove(_before_reshapes(view.memref))
        return shaped.cast(self.before(op), view.memref, views.dense_type(value.type))

    def acquire(self, value: SSAValue, buffer: SSAValue, owner: Block | None) -> None:
        """Make a block the owner of a buffer that was released to it, and that holds `value`."""
        self.owned.setdefault(owner, []).append(buffer)
        self.bind(value, View.of_new_buffer(buffer))

    # Views

    def view_of(self, op: Operation, value: SSAValue) -> View:
        """Where `op` finds a tensor. A tensor.empty has no buffer until an op needs one."""
        return self.views.get(value) or self.allocate_like(op, value)

    def view_of_memref(self, buffer: SSAValue) -> View:
        """The view for a memref that was in the input."""
        return self.views.setdefault(buffer, View.of_new_buffer(buffer))

    def subview(self, op: Operation, base: View, slice_op: Operation, part: SSAValue) -> View:
        """The part of `base` that an extract_slice or insert_slice names, in the shape of `part`."""
        b = self.before(op)
        box = self.facts.slice(slice_op)
        if box == Slice.whole(self.facts.shape(base.memref)) and static_shape(part) == static_shape(
            base.memref
        ):
            return base
        sliced = views.subview(
            b, base.memref, shaped.spellable(b, box, base.memref), kept_axes(slice_op, part)
        )
        return View(sliced, base.subset.slice(self.facts.shape(base.memref), box))

    def reshape(self, op: Operation, base: View, reshape_op: Operation, like: SSAValue) -> View | None:
        """`base` in the shape of `like`, the operand or result of a reshape. None if that needs a copy."""
        b = self.before(op)
        shape, base_shape = static_shape(like), static_shape(base.memref)
        if isinstance(reshape_op, tensor.CastOp):
            reshaped = views.with_shape(b, base.memref, list(map(max, shape, base_shape)))
        elif isinstance(reshape_op, ComplexView) and len(shape) > len(base_shape):
            reshaped = as_real(b, base.memref)
        elif isinstance(reshape_op, ComplexView):
            reshaped = as_complex(b, base.memref) if views.is_dense(base.memref) else None
        elif isinstance(reshape_op, ViewAsWordsOp):
            is_possible = like is reshape_op.result and views.is_dense(base.memref)
            reshaped = views.as_words(b, base.memref, like) if is_possible else None
        elif len(shape) > len(base_shape):
            reshaped = views.expand(b, base.memref, groups_of(reshape_op), self.facts.shape(like))
        else:
            reshaped = views.collapse(b, base.memref, groups_of(reshape_op))
        return None if reshaped is None else View(reshaped, base.subset)

    # Where results go

    def bind_result(self, op: Operation, destination: int, result: SSAValue) -> View:
        """Choose where `op` updates its operand number `destination` to `result`: in place, or in a copy.

        This may move the op's other operands, so their views are to be looked up afterwards.
        """
        operand = op.operands[destination]
        original = self.early_destinations.get(op) or self.views.get(operand)
        if original is not None and reads_elements(Use(op, destination)):
            self._save_slices(op, destination, original)
        if original is not None and self._can_hold_result(original, op, destination):
            view = original
        else:
            view = self.out_of_place(op, result, self.facts.shape(operand))
            if original is not None and reads_elements(Use(op, destination)):
                remark(op, "its destination is copied first, since it is read-only or is still needed")
                self.copy(op, original, view)
        self.bind(result, view)
        return view

    def _save_slices(self, op: Operation, destination: int, view: View) -> None:
        """If only small slices of `view` keep `op` from updating it in place, copy those and not all of it.

        They must come from the block of `op`, so that each later read comes after the copy.
        """
        if not view.buffer.writable:
            return
        slices = list(dict.fromkeys(self.conflicts(view, op, destination)))
        are_local = all(
            isinstance(each.owner, Operation) and each.owner.parent is op.parent for each in slices
        )
        if not are_local or any(view.subset.is_within(self.views[each].subset) for each in slices):
            return
        if sum(map(self._typical_elements, slices)) < self._typical_elements(op.operands[destination]):
            for each in slices:
                remark(op, "a slice that it could overwrite is copied first, since that is still needed")
                self.bind(each, self.duplicate(op, self.views[each]))

    def _typical_elements(self, value: SSAValue) -> int:
        return prod(map(typical_size, self.facts.shape(value)))

    def out_of_place(
        self,
        op: Operation,
        result: SSAValue,
        sizes: Sequence[Index],
        lookahead: int = _MAX_LOOKAHEAD,
        dense: bool = False,
    ) -> View:
        """Memory for a tensor that `op` starts to write: its final buffer if that is free, else a new one."""
        final = self._final_view(op, result, lookahead)
        if (
            final is not None
            and (not dense or views.is_dense(final.memref))
            and self._can_hold_result(final, op)
        ):
            return final
        return self.allocate(op, sizes, element_of(result.type), dense)

    def _can_hold_result(self, view: View, op: Operation, destination: int | None = None) -> bool:
        other_results = (self.views[result] for result in op.results if result in self.views)
        if any(other.buffer is view.buffer for other in other_results):
            return False
        return self.can_write(view, op, destination)

    def _final_view(self, op: Operation, value: SSAValue, lookahead: int) -> View | None:
        """The view that an op of the same block will copy `value` to, perhaps after in-place updates."""
        version: SSAValue | None = value
        for remaining in reversed(range(lookahead)):
            version = self._first_copied_version(version, op.parent)
            if version is None:
                break
            for use in _uses_in(op.parent, version):
                if view := self._copy_target(op, version, use, remaining):
                    return view
            version = _next_version(version, op.parent)
        return None

    def _first_copied_version(self, value: SSAValue | None, block: Block | None) -> SSAValue | None:
        """Follow in-place updates from `value` to a tensor that may be copied. Each chain is walked once."""
        skipped = []
        while value is not None and not any(map(_may_copy, _uses_in(block, value))):
            skipped.append(value)
            if value in self._copied_versions:
                value = self._copied_versions[value]
                break
            value = _next_version(value, block)
        self._copied_versions.update(dict.fromkeys(skipped, value))
        return value

    def has_sizes_before(self, value: SSAValue, op: Operation) -> bool:
        """Whether the sizes of a later tensor can be worked out as early as `op`."""
        values = (value_of(symbol) for size in self.facts.shape(value) for symbol in size.symbols())
        return all(not is_tensor(each) and self.is_defined_before(each, op) for each in values)

    def _is_guarded(self, later: Operation, op: Operation) -> bool:
        """Whether an assertion lies between two ops. If that fails, nothing of the later one may be done."""
        following = bisect_right(self._assertions, self.timeline.end[op])
        return following < bisect_right(self._assertions, self.timeline.start[later])

    def _copy_target(self, op: Operation, value: SSAValue, use: Use, lookahead: int) -> View | None:
        """The view that `use` would copy `value` to, if it can be made as early as `op`, the producer.

        This may build the view there. A memref needs `restrict`, or an early write could be seen too soon.
        """
        user = use.operation
        if isinstance(user, bufferization.MaterializeInDestinationOp) and not user.results:
            target = user.operands[1]
            if "restrict" in user.properties and self.is_defined_before(target, op):
                view = self.view_of_memref(target)
                return None if view.buffer.is_free_at and self._is_guarded(user, op) else view
        elif isinstance(user, scf.YieldOp):
            loop = user.parent_op()
            if isinstance(loop, scf.ForOp) and self.facts.keeps_sizes(loop, use.index):
                return self.views[loop.body.block.args[use.index + 1]]
        elif isinstance(user, INSERT_SLICES) and use.index == 0:
            return self._insertion_target(op, user, lookahead)
        elif isinstance(user, RESHAPES) and (
            not isinstance(user, tensor.CollapseShapeOp) or self.has_sizes_before(value, op)
        ):
            final = self._final_view(op, user.results[0], lookahead)
            return final and self.reshape(op, final, user, value)
        return None

    def _insertion_target(self, op: Operation, insert: Operation, lookahead: int) -> View | None:
        """The subview that a later insert_slice writes to. An empty destination gets its buffer now."""
        source, destination, *bounds = insert.operands
        if not all(self.is_defined_before(bound, op) for bound in bounds):
            return None
        is_lasting = destination in self.views and self.views[destination].buffer.is_free_at
        if (bounds or is_lasting) and self._is_guarded(insert, op):
            return None
        is_empty = isinstance(destination.owner, tensor.EmptyOp) and self.has_sizes_before(destination, op)
        if is_empty and destination not in self.views and insert not in self.early_destinations:
            sizes = self.facts.shape(destination)
            self.early_destinations[insert] = self.out_of_place(op, insert.results[0], sizes, lookahead)
        base = self.early_destinations.get(insert) or self.views.get(destination)
        if base is None or not base.buffer.writable:
            return None
        return self.subview(op, base, insert, source)
