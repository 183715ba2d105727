"""Where each tensor lives, and whether a write may go there.

One rule keeps bufferization right: memory may be written only if no tensor that lives in it can be
read afterwards. Every write asks `is_free`, whether it updates an operand in place or builds a new
value directly where it will be wanted.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from xdsl.ir import Operation, SSAValue, Use

from iree_lite.analysis import structured
from iree_lite.analysis.index import Index
from iree_lite.analysis.timeline import Timeline, ancestors
from iree_lite.analysis.values import Facts, Slice, constant_of
from iree_lite.dialects.upstream import linalg, scf, tensor

Step = tuple[tuple[Index, ...], Slice]
"""A shape that memory is seen as, and a box in it. A reshape keeps the elements' order, and is no step."""

INSERTIONS = tensor.InsertSliceOp | tensor.ParallelInsertSliceOp


@dataclass(eq=False)
class Buffer:
    writable: bool = True
    tenants: list[SSAValue] = field(default_factory=list)
    """The tensors in it that may still be read."""


@dataclass(frozen=True)
class Place:
    """Places are equal if they are certain to be the same elements in the same order."""

    view: SSAValue = field(compare=False)
    buffer: Buffer
    path: tuple[Step, ...] = ()


def is_read(use: Use) -> bool:
    op = use.operation
    if isinstance(op, linalg.StructuredOp):
        return structured.is_read(op, use.index) or (
            use.index >= len(op.inputs) and not structured.is_elementwise(op)
        )
    return not isinstance(op, tensor.DimOp)


def _is_shared(value: SSAValue, user: Operation) -> bool:
    """Whether trips of an scf.forall, which may run at the same time, all find the same value at a user."""
    return any(isinstance(op, scf.ForallOp) and not op.is_ancestor(value.owner) for op in ancestors(user))


class Places:
    def __init__(self, function: Operation) -> None:
        self.timeline, self.facts = Timeline(function), Facts()
        self.of: dict[SSAValue, Place] = {}

    def settle(self, value: SSAValue, place: Place) -> None:
        self.of[value] = place
        self.facts.same_shape(value, place.view)
        if place.buffer.writable:
            place.buffer.tenants.append(value)

    def is_known(self, value: SSAValue, at: Operation) -> bool:
        """Whether a value that a later op in the same or an outer block uses is there before `at`."""
        return self.timeline.defined_at(value) <= self.timeline.start[at] or constant_of(value) is not None

    def path_into(self, insertion: Operation, at: Operation) -> tuple[Step, ...] | None:
        """The box that an insertion overwrites, if it is known before `at`."""
        destination, *numbers = insertion.operands[1:]
        if destination not in self.of or not all(self.is_known(number, at) for number in numbers):
            return None
        return (*self.of[destination].path, (self.facts.shape(destination), self.facts.slice(insertion)))

    def is_free(self, place: Place, writer: Operation, operand: int | None = None) -> bool:
        """Whether `writer` may write to a place. `operand` is the one that it would be updating."""
        return place.buffer.writable and next(self.endangered(place, writer, operand), None) is None

    def endangered(self, place: Place, writer: Operation, operand: int | None = None) -> Iterator[SSAValue]:
        """The tensors that a write would change while they can still be read."""
        timeline, tenants = self.timeline, place.buffer.tenants
        for value in list(tenants):
            if timeline.defined_at(value) > timeline.start[writer]:
                continue
            loop = timeline.repeater(writer, value)
            horizon = timeline.start[writer] if loop is None else timeline.start[loop] + 1
            uses = [use for use in value.uses if timeline.start.get(use.operation, -1) >= horizon]
            if not uses or self.of[value].buffer is not place.buffer:
                tenants.remove(value)
                continue
            if operand is not None and value is writer.operands[operand] and _is_shared(value, writer):
                yield value
                continue
            for use in filter(is_read, uses):
                comes_round = loop is not None and timeline.start[use.operation] <= timeline.end[loop]
                if comes_round or self._sees(use, place, writer, operand):
                    yield value
                    break

    def _sees(self, use: Use, place: Place, writer: Operation, operand: int | None) -> bool:
        """Whether a read that is not before the write could see it, with no loop to bring it round again."""
        reader = use.operation
        if reader is writer:
            return use.index != operand and not self._reads_in_step(use, place, operand)
        if isinstance(reader, INSERTIONS) and use.index == 1:
            overwritten = self.path_into(reader, writer)
            if overwritten is not None and place.path[: len(overwritten)] == overwritten:
                return False
        return not self.timeline.excludes(writer, reader)

    def _reads_in_step(self, use: Use, place: Place, operand: int | None) -> bool:
        """Whether an op reads each element of an input just before it writes that same element."""
        op = use.operation
        if operand is None or not isinstance(op, linalg.StructuredOp) or use.index >= len(op.inputs):
            return False
        view = self.of[op.operands[use.index]]
        is_same = view == place and self.facts.shape(view.view) == self.facts.shape(place.view)
        return is_same and op.maps[use.index] == op.maps[operand] and structured.is_elementwise(op)
