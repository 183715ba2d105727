"""Keeps track of the heap buffers that a function owns, so that it can free them all when it fails.

A table on the stack has a slot for each value that may be the only name of a live buffer: the result of
an allocation or of a call, and a memref that a loop carries. A slot holds the pointer to free, or null.
"""

from collections.abc import Callable, Iterator, Sequence

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.index import Index
from iree_lite.passes.llvm.builder import Builder
from iree_lite.passes.llvm.values import PTR, Value
from iree_lite.support.walking import all_ops


def _memrefs(values: Sequence[SSAValue]) -> Iterator[SSAValue]:
    return (value for value in values if isinstance(value.type, MemRefType))


def _owners(code: Operation) -> list[SSAValue]:
    """The values inside an op that need a slot."""
    ops = all_ops(code)
    sources = [op for op in ops if op.name in ("memref.alloc", "func.call")]
    made = [value for op in sources for value in _memrefs(op.results)]
    loops = [op for op in ops if op.name in ("scf.for", "scf.while")]
    blocks = [region.block for op in loops for region in op.regions]
    blocks += dict.fromkeys(target for op in ops for target in op.successors)
    carried = [value for block in blocks for value in _memrefs(block.args)]
    return made + carried if made else []


class Heap:
    def __init__(self, b: Builder, code: Operation | None = None) -> None:
        """The table for the ops in `code`. Without that it is empty, and nothing is emitted."""
        self.b = b
        self.slots = {value: number for number, value in enumerate(_owners(code) if code else ())}
        self._has_duplicates = any(getattr(v.owner, "name", None) != "memref.alloc" for v in self.slots)
        self._table = b.stack(len(self.slots) * PTR.bytes) if self.slots else None
        self._null = b.constant(0, PTR)

    def _slot(self, owner: SSAValue) -> Value:
        assert self._table is not None
        return self.b.advance(self._table, self.slots[owner], PTR)

    def _each_slot(self, visit: Callable[[Value], object]) -> None:
        if (table := self._table) is not None:
            self.b.nest([(0, len(self.slots), 1)], lambda at: visit(self.b.advance(table, at[0], PTR)))

    def clear(self) -> None:
        self._each_slot(lambda slot: self.b.store(self._null, slot))

    def own(self, value: SSAValue, pointer: Value, lent: Sequence[Value] = ()) -> None:
        """Record a new buffer, unless it is one of those that were `lent` to the call that returned it."""
        if value not in self.slots:
            return
        for other in lent:
            pointer = self.b.select(self.b.compare("eq", pointer, other), self._null, pointer)
        self.b.store(pointer, self._slot(value))

    def carry(self, pointers: dict[SSAValue, Value]) -> None:
        """Let a block's arguments hold on to the owned buffers that they receive, for this trip."""
        b, table = self.b, self._table

        def if_owned(pointer: Value) -> Value:
            def search(at: Index, found: list[Value]) -> list[Value]:
                assert table is not None
                held = b.load(b.advance(table, at, PTR), PTR)
                return [b.select(b.compare("eq", held, pointer), held, found[0])]

            return b.loop(0, len(self.slots), 1, search, [self._null])[0]

        # All are looked up before any is stored, since a loop may swap its buffers.
        owned = {value: if_owned(pointer) for value, pointer in pointers.items()}
        for value, pointer in owned.items():
            b.store(pointer, self._slot(value))

    def forget(self, pointer: Value, value: SSAValue | None = None) -> None:
        """Empty the slots that hold a buffer which is about to be freed. `value` is its memref."""

        def empty(slot: Value) -> None:
            held = self.b.load(slot, PTR)
            self.b.store(self.b.select(self.b.compare("eq", held, pointer), self._null, held), slot)

        if value is not None and value in self.slots and not self._has_duplicates:
            empty(self._slot(value))
        else:
            self._each_slot(empty)

    def release(self, free: Callable[[Value], object]) -> None:
        """Call `free` once on each buffer in the table, and perhaps on null."""

        def release_slot(slot: Value) -> None:
            pointer = self.b.load(slot, PTR)
            if self._has_duplicates:
                self.forget(pointer)
            free(pointer)

        self._each_slot(release_slot)
