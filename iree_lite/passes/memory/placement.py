"""Chooses the place of each new tensor, and makes the allocations and copies that follow from it."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from xdsl.ir import Attribute, Block, Operation, SSAValue, Use

from iree_lite.analysis.index import Index
from iree_lite.analysis.values import (
    Slice,
    destination_of,
    element_of,
    groups_of,
    is_static,
    is_tensor,
    kept_axes,
    static_shape,
)
from iree_lite.dialects.upstream import bufferization, memref, scf, tensor
from iree_lite.passes.memory.places import INSERTIONS, Buffer, Place, Places, is_read
from iree_lite.rewrite import shaped, views
from iree_lite.rewrite.builder import Builder
from iree_lite.support.diagnostics import remark

RESHAPES = tensor.ExpandShapeOp | tensor.CollapseShapeOp | tensor.CastOp
_SMALL_BOUND = 1 << 18
"""A dynamic buffer that is known to need at most so many elements gets a static one."""


def keeps_shape(result: SSAValue) -> bool:
    """Whether a loop's carried tensor can stay in one place."""
    return is_static(result) or destination_of(result) is not None


def _statement(use: Use) -> Operation:
    op = use.operation
    return (op.parent_op() or op) if isinstance(op, tensor.ParallelInsertSliceOp) else op


class Placer(Places):
    def __init__(self, function: Operation) -> None:
        super().__init__(function)
        self.reserved: dict[Operation, Place] = {}
        """For an insertion into an empty tensor, the place that its source was already built in."""
        self.owned: dict[Block | None, list[SSAValue]] = {}
        """What each block has to free at its end."""

    def at(self, op: Operation) -> Builder:
        return Builder(op, self.facts)

    def allocate(
        self, op: Operation, sizes: Sequence[Index], element: Attribute, dense: bool = False
    ) -> Place:
        b, bounds = self.at(op), [max(size.high, 0) for size in sizes]
        is_bounded = (
            not dense and any(size.terms for size in sizes) and prod(filter(None, bounds)) <= _SMALL_BOUND
        )
        view = views.allocate(b, list(map(Index, bounds)) if is_bounded else sizes, element)
        self.owned.setdefault(op.parent, []).append(view)
        return Place(
            views.subview(b, view, Slice.whole(sizes), range(len(sizes))) if is_bounded else view, Buffer()
        )

    def copy(self, op: Operation, source: Place, target: Place) -> None:
        if source != target:
            self.at(op).create(memref.CopyOp, [source.view, target.view])

    def duplicate(self, op: Operation, source: Place) -> Place:
        """A dense copy, made before `op`."""
        place = self.allocate(op, self.facts.shape(source.view), element_of(source.view.type), dense=True)
        self.copy(op, source, place)
        return place

    def move_all(self, op: Operation, moves: Sequence[tuple[Place, Place]]) -> None:
        """Copy each source to its target as if all at once."""
        moves = [(source, target) for source, target in moves if source != target]
        written = [target.buffer for _, target in moves]
        for source, target in [(self.duplicate(op, s) if s.buffer in written else s, t) for s, t in moves]:
            self.copy(op, source, target)

    def place(self, value: SSAValue, op: Operation) -> Place:
        """Where `op` finds an operand. An empty tensor has no place until something needs one."""
        return self.of.get(value) or self.allocate(op, self.facts.shape(value), element_of(value.type))

    def external(self, view: SSAValue) -> Place:
        return self.of.setdefault(view, Place(view, Buffer()))

    def box_of(self, op: Operation, base: Place, slicer: Operation, part: SSAValue) -> Place:
        b, box = self.at(op), self.facts.slice(slicer)
        view = views.subview(b, base.view, shaped.spellable(b, box, base.view), kept_axes(slicer, part))
        return Place(view, base.buffer, (*base.path, (self.facts.shape(base.view), box)))

    def reshaped(self, op: Operation, base: Place, reshape: Operation, to: SSAValue) -> Place | None:
        """A place in the shape of a reshape's operand or result, unless that takes a copy."""
        b, shape = self.at(op), static_shape(to)
        if isinstance(reshape, tensor.CastOp):
            view = views.with_shape(b, base.view, list(map(max, shape, static_shape(base.view))))
        elif len(shape) > len(static_shape(base.view)):
            view = views.expand(b, base.view, groups_of(reshape), self.facts.shape(to))
        else:
            view = views.collapse(b, base.view, groups_of(reshape))
        return None if view is None else replace(base, view=view)

    def update(self, op: Operation, number: int, result: SSAValue) -> Place:
        """The place in which `op` turns an operand into a result."""
        value = op.operands[number]
        place = old = self.reserved.get(op) or self.of.get(value)
        if place is None or not self._is_available(place, op, number):
            place = self.fresh(result, op, self.facts.shape(value))
            if old is not None and is_read(Use(op, number)):
                remark(op, "its destination is copied first, since it is read-only or is still needed")
                self.copy(op, old, place)
        self.settle(result, place)
        return place

    def fresh(self, result: SSAValue, op: Operation, sizes: Sequence[Index]) -> Place:
        """A place for a value that `op` is about to write: where it is wanted, if that is free."""
        wanted = self._wanted(result, op)
        if wanted is not None and self._is_available(wanted, op):
            return wanted
        return self.allocate(op, sizes, element_of(result.type))

    def _is_available(self, place: Place, op: Operation, number: int | None = None) -> bool:
        is_taken = any(self.of[result].buffer is place.buffer for result in op.results if result in self.of)
        return not is_taken and self.is_free(place, op, number)

    def _wanted(self, value: SSAValue | None, op: Operation) -> Place | None:
        """The place that a value, or a later version of it, is going to be copied to."""
        while value is not None:
            uses = [use for use in value.uses if _statement(use).parent is op.parent]
            for use in uses:
                if (place := self._target(value, use, op)) is not None:
                    return place
            later = (result for use in uses for result in use.operation.results if is_tensor(result))
            value = next((result for result in later if destination_of(result) is value), None)
        return None

    def _target(self, value: SSAValue, use: Use, op: Operation) -> Place | None:
        user, parent = use.operation, use.operation.parent_op()
        if isinstance(user, bufferization.MaterializeInDestinationOp) and not user.results:
            is_early = "restrict" in user.properties and self.is_known(user.operands[1], op)
            return self.external(user.operands[1]) if is_early else None
        if isinstance(user, scf.YieldOp) and isinstance(parent, scf.ForOp):
            return (
                self.of[parent.body.block.args[use.index + 1]]
                if keeps_shape(parent.results[use.index])
                else None
            )
        if isinstance(user, INSERTIONS) and use.index == 0:
            whole = user.operands[1]
            if not all(self.is_known(operand, op) for operand in user.operands[2:]):
                return None
            if isinstance(whole.owner, tensor.EmptyOp) and is_static(whole) and user not in self.reserved:
                self.reserved[user] = self.fresh(user.results[0], op, self.facts.shape(whole))
            base = self.reserved.get(user) or self.of.get(whole)
            return self.box_of(op, base, user, value) if base and base.buffer.writable else None
        if isinstance(user, RESHAPES) and is_static(value) and (place := self._wanted(user.results[0], op)):
            return self.reshaped(op, place, user, value)
        return None

    def give(self, op: Operation, value: SSAValue, copy: Place | None = None) -> SSAValue:
        """A heap buffer with the value in it, for `op` to hand to someone else, who frees it."""
        owned, place = self.owned.setdefault(op.parent, []), copy or self.place(value, op)
        if op.next_op is not None or place.view not in owned:
            place = self.duplicate(op, place)
        owned.remove(place.view)
        return shaped.cast(self.at(op), place.view, views.dense_type(value.type))

    def take(self, value: SSAValue, view: SSAValue, block: Block | None) -> None:
        """The other side of `give`."""
        self.owned.setdefault(block, []).append(view)
        self.settle(value, Place(view, Buffer()))
