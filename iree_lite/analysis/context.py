"""Globals that live in a call's context, so that each caller can bring its own.

    memref.global "private" @keys : memref<8x4xf32> = uninitialized {iree_lite.context = "state"}

Such a global has no storage in the object. It is at a fixed offset from a pointer of the C struct
`iree_lite_context`. One private function, the initializer, gives all of the state its first values.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import MemRefType, StringAttr
from xdsl.ir import Operation

from iree_lite.dialects.upstream import func, memref
from iree_lite.support.diagnostics import CompileError
from iree_lite.target.elements import bytes_of

CONTEXT = "iree_lite.context"
FIELDS = WEIGHTS, STATE, WORKSPACE = "weights", "state", "workspace"
"""The pointers of the struct, in order."""
INITIALIZER = "iree_lite.initializer"
"""Marks the initializer."""
INITIALIZER_NAME = "initialize_state"
WEIGHTS_BYTES = "iree_lite.weights_bytes"
"""On a module whose weights are in a file: the size of that file. Its first global is the file's header."""
ALIGNMENT = 64


@dataclass(frozen=True)
class Slot:
    """Where a global is."""

    name: str
    type: MemRefType
    offset: int

    @property
    def size(self) -> int:
        return self.type.element_count() * bytes_of(self.type)


@dataclass(frozen=True)
class Layout:
    slots: dict[Operation, Slot]
    size: int
    """In bytes, and a multiple of the alignment."""


def field_of(op: Operation) -> str | None:
    """The pointer of the context that a global is found through, if any."""
    if not isinstance(op, memref.GlobalOp) or (field := op.attributes.get(CONTEXT)) is None:
        return None
    if not isinstance(field, StringAttr) or field.data not in (WEIGHTS, STATE):
        raise CompileError(op, f'\'{CONTEXT}\' must be "{WEIGHTS}" or "{STATE}"')
    return field.data


def layout(ops: Iterable[Operation], field: str) -> Layout:
    """The globals of one field follow each other in the order of the module."""
    slots: dict[Operation, Slot] = {}
    size = 0
    members: list[Any] = [op for op in ops if field_of(op) == field]
    for op in members:
        slots[op] = Slot(op.sym_name.data, op.type, size)
        size += -(-slots[op].size // ALIGNMENT) * ALIGNMENT
    return Layout(slots, size)


def initializer_in(ops: Iterable[Operation]) -> func.FuncOp | None:
    found = [op for op in ops if isinstance(op, func.FuncOp) and INITIALIZER in op.attributes]
    for function in found:
        type = function.function_type
        is_private = function.sym_visibility == StringAttr("private") and not function.is_declaration
        if function is not found[0] or type.inputs.data or type.outputs.data or not is_private:
            problem = "is for one private function with a body, which takes and returns nothing"
            raise CompileError(function, f"'{INITIALIZER}' {problem}")
    return found[0] if found else None
