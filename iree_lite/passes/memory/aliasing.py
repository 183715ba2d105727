"""Which tensors share a buffer, and whether a write to it conflicts with a later read.

    %s = tensor.extract_slice %t[0] [4] [1]      %s and %t alias: they are views of one buffer
    %u = linalg.fill outs(%t)                    in place only if no later op reads %s or %t

One rule keeps bufferization right: memory may be written only if no tensor in it can be read afterwards.
Every write asks `can_write`, whether it updates its destination in place or builds a new tensor directly
in the buffer that it would be copied to.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from xdsl.ir import Operation, SSAValue, Use

from iree_lite.analysis import structured
from iree_lite.analysis.index import Index
from iree_lite.analysis.timeline import Timeline, ancestors
from iree_lite.analysis.values import Facts, Slice, constant_of
from iree_lite.dialects.upstream import linalg, scf, tensor

INSERT_SLICES = tensor.InsertSliceOp | tensor.ParallelInsertSliceOp


@dataclass(eq=False)
class Buffer:
    """One allocation, argument or constant."""

    writable: bool = True
    aliases: list[SSAValue] = field(default_factory=list)
    """The tensors in it that may still be read."""
    is_free_at: Callable[[Operation], bool] | None = None
    """For a buffer whose contents matter even if no tensor is in it: whether they are dead at an op."""


@dataclass(eq=False)
class Subset:
    """Some elements of a buffer, in order: all of them, or a slice of the `parent` subset.

    Equal slices of one subset are the same object. A reshape keeps the order, and so keeps the subset.
    """

    buffer: Buffer
    parent: "Subset | None" = None
    _slices: dict[tuple[tuple[Index, ...], Slice], "Subset"] = field(default_factory=dict)

    def slice(self, shape: tuple[Index, ...], box: Slice) -> "Subset":
        """The elements in `box`, when these are arranged as `shape`."""
        if box == Slice.whole(shape):
            return self
        return self._slices.setdefault((shape, box), Subset(self.buffer, self))

    def is_within(self, other: "Subset") -> bool:
        subset = self
        while subset is not None and subset is not other:
            subset = subset.parent
        return subset is other


@dataclass(frozen=True)
class View:
    """A memref and the elements that it shows. Views are equal if those are certain to be the same."""

    memref: SSAValue = field(compare=False)
    subset: Subset

    @staticmethod
    def of_new_buffer(memref: SSAValue, writable: bool = True) -> "View":
        """All of a buffer that aliases no other."""
        return View(memref, Subset(Buffer(writable)))

    @property
    def buffer(self) -> Buffer:
        return self.subset.buffer


def reads_elements(use: Use) -> bool:
    """Whether an op needs the elements of a tensor operand. One that is only overwritten is not read."""
    op = use.operation
    if not isinstance(op, linalg.StructuredOp):
        return not isinstance(op, tensor.DimOp)
    is_output = use.index >= len(op.inputs)
    return structured.is_read(op, use.index) or (is_output and not structured.is_elementwise(op))


def _is_shared_by_threads(value: SSAValue, user: Operation) -> bool:
    """Whether `user` is in an scf.forall that `value` is defined outside of."""
    return any(isinstance(op, scf.ForallOp) and not op.is_ancestor(value.owner) for op in ancestors(user))


class AliasAnalysis:
    """Tracks the view of each tensor during a forward walk over one function."""

    def __init__(self, function: Operation) -> None:
        self.timeline = Timeline(function)
        self.facts = Facts()
        self.views: dict[SSAValue, View] = {}

    def bind(self, value: SSAValue, view: View) -> None:
        """Record that the elements of a tensor are in `view`."""
        self.views[value] = view
        self.facts.same_shape(value, view.memref)
        if view.buffer.writable:
            view.buffer.aliases.append(value)

    def is_defined_before(self, value: SSAValue, op: Operation) -> bool:
        """Whether `op` could use a value that a later op of its block uses. A constant can be made anew."""
        return self.timeline.defined_at(value) <= self.timeline.start[op] or constant_of(value) is not None

    def can_write(self, view: View, writer: Operation, destination: int | None = None) -> bool:
        """Whether `writer` may write to `view`. `destination` numbers the operand that it would update."""
        if view.buffer.is_free_at and not view.buffer.is_free_at(writer):
            return False
        return view.buffer.writable and next(self.conflicts(view, writer, destination), None) is None

    def conflicts(self, view: View, writer: Operation, destination: int | None = None) -> Iterator[SSAValue]:
        """The tensors that the write would change while they are live.

        It also removes dead aliases from the buffer, so it has to be called in program order.
        """
        timeline, aliases = self.timeline, view.buffer.aliases
        for alias in list(aliases):
            if timeline.defined_at(alias) > timeline.start[writer]:
                continue
            # In a loop, a use before the writer follows it too, in the next iteration.
            loop = timeline.outermost_loop(writer, outside=alias)
            first_reachable = timeline.start[writer] if loop is None else timeline.start[loop] + 1

            is_live = any(self._uses_from(alias, first_reachable))
            if not is_live or self.views[alias].buffer is not view.buffer:
                aliases.remove(alias)
                continue

            is_destination = destination is not None and alias is writer.operands[destination]
            if is_destination and _is_shared_by_threads(alias, writer):
                yield alias
                continue
            for read in filter(reads_elements, self._uses_from(alias, first_reachable)):
                is_in_loop = loop is not None and timeline.start[read.operation] <= timeline.end[loop]
                if is_in_loop or self._would_see_write(read, view, writer, destination):
                    yield alias
                    break

    def _uses_from(self, value: SSAValue, first: int) -> Iterator[Use]:
        """The uses by the op numbered `first` and by later ones."""
        return (use for use in value.uses if self.timeline.start.get(use.operation, -1) >= first)

    def _would_see_write(self, read: Use, view: View, writer: Operation, destination: int | None) -> bool:
        """Whether a read by `writer` itself, or by a later op, could get what `writer` puts in `view`."""
        reader = read.operation
        if reader is writer and isinstance(reader, tensor.InsertSliceOp) and read.index == 0:
            return destination is None or not self._moves_row(reader, view)
        if reader is writer:
            return read.index != destination and not self._is_elementwise_update(read, view, destination)
        if isinstance(reader, INSERT_SLICES) and read.index == 1:
            overwritten = self._overwritten_by(reader, known_before=writer)
            if overwritten is not None and view.subset.is_within(overwritten):
                return False
        return not self.timeline.are_mutually_exclusive(writer, reader)

    def _moves_row(self, insert: tensor.InsertSliceOp, view: View) -> bool:
        """Whether an insert_slice copies a slice of `view` either onto itself or clear of itself.

        It does if the two boxes differ only in where they lie on axes of size 1, as two rows do.
        """
        extract = insert.source.owner
        if not isinstance(extract, tensor.ExtractSliceOp) or self.views.get(extract.source) != view:
            return False
        if self.facts.shape(extract.source) != self.facts.shape(insert.dest):
            return False
        old, new = self.facts.slice(extract), self.facts.slice(insert)
        offsets_agree = all(size == 1 or x == y for size, x, y in zip(old.sizes, old.offsets, new.offsets))
        return offsets_agree and (old.sizes, old.strides) == (new.sizes, new.strides)

    def _overwritten_by(self, insert: Operation, known_before: Operation) -> Subset | None:
        """The elements of its destination that an insert_slice replaces, if they are known that early."""
        destination, *bounds = insert.operands[1:]
        if destination not in self.views:
            return None
        if not all(self.is_defined_before(bound, known_before) for bound in bounds):
            return None
        return self.views[destination].subset.slice(self.facts.shape(destination), self.facts.slice(insert))

    def _is_elementwise_update(self, read: Use, view: View, destination: int | None) -> bool:
        """Whether a linalg op reads each element of an input just before it writes that same element."""
        op = read.operation
        if destination is None or not isinstance(op, linalg.StructuredOp) or read.index >= len(op.inputs):
            return False
        source = self.views[op.operands[read.index]]
        if source != view or self.facts.shape(source.memref) != self.facts.shape(view.memref):
            return False
        return op.maps[read.index] == op.maps[destination] and structured.is_elementwise(op)
