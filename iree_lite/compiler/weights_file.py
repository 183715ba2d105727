"""Move an object's constants to a file that the caller maps, and passes as the context's `weights`.

    memref.global @w = dense<...>   =>   memref.global @header = dense<...> {iree_lite.context = "weights"}
                                         memref.global @w = dense<...> {iree_lite.context = "weights"}

The file is those globals at their offsets. Each entry point compares its header with the one written here.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Any

from xdsl.dialects.builtin import (
    BytesAttr,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    MemRefType,
    ModuleOp,
    StringAttr,
    TensorType,
    UnitAttr,
    i8,
    i64,
)
from xdsl.rewriter import InsertPoint, Rewriter

from iree_lite.analysis.context import ALIGNMENT, CONTEXT, WEIGHTS, WEIGHTS_BYTES, field_of, layout
from iree_lite.analysis.network import is_dispatch
from iree_lite.analysis.signature import unique_names
from iree_lite.dialects.upstream import func, memref
from iree_lite.passes.base import Pass
from iree_lite.passes.graph.annotate_dispatches import uses_bindings
from iree_lite.passes.llvm.memrefs import alignment_of
from iree_lite.rewrite.editing import find
from iree_lite.support.mapped import Data, in_pieces
from iree_lite.support.splats import dense_bytes
from iree_lite.target.elements import bits_of
from iree_lite.target.machines import Options

MAGIC, VERSION = b"iree-lite weight", 1
HEADER = struct.Struct("<16sQQ32s")
"""The magic, the version, the size of the file, and a SHA-256 of the types and data that follow."""


def _movable(module: ModuleOp) -> Iterator[Any]:
    """The constants with whole data. Dispatches have no context, so those that one names stay."""
    kernels = (op for op in find(module, func.FuncOp) if is_dispatch(op) or uses_bindings(op))
    named = {use.name_.root_reference for op in kernels for use in find(op, memref.GetGlobalOp)}
    for op in module.ops:
        value = op.properties.get("initial_value")
        if not isinstance(op, memref.GlobalOp) or not isinstance(value, DenseIntOrFPElementsAttr):
            continue
        is_whole = len(value.data.data) == dense_bytes(value) and bits_of(value.type) > 1
        is_free = "constant" in op.properties and op.sym_name not in named and not field_of(op)
        if is_whole and is_free and alignment_of(op) <= ALIGNMENT:
            yield op


def _header_global(module: ModuleOp, data: bytes) -> memref.GlobalOp:
    taken = (op.get_attr_or_prop("sym_name") for op in module.ops)
    [name] = unique_names(["weights_header"], [each.data for each in taken if isinstance(each, StringAttr)])
    properties = {
        "sym_name": StringAttr(name),
        "sym_visibility": StringAttr("private"),
        "type": MemRefType(i8, [len(data)]),
        "initial_value": DenseIntOrFPElementsAttr(TensorType(i8, [len(data)]), BytesAttr(data)),
        "constant": UnitAttr(),
    }
    return memref.GlobalOp.create(properties=properties, attributes={CONTEXT: StringAttr(WEIGHTS)})


def _contents(constants: Sequence[Any]) -> Iterator[Data]:
    slots = layout(constants, WEIGHTS).slots
    for op in constants:
        yield op.initial_value.data.data
        yield bytes(-slots[op].size % ALIGNMENT)


@dataclass(frozen=True)
class ExportWeights(Pass):
    """Mark a bufferized module's constants as the weights, unless they take fewer than `least` bytes."""

    name = "weights"
    least: int = 0

    @cached_property
    def parts(self) -> list[Data]:
        """After the pass has run, the contents of the file."""
        return []

    def run(self, module: ModuleOp, options: Options) -> None:
        constants = list(_movable(module))
        if sum(dense_bytes(op.initial_value) for op in constants) < self.least:
            return
        for op in constants:
            op.attributes[CONTEXT] = StringAttr(WEIGHTS)
        parts, fingerprint = list(_contents(constants)), sha256()
        for op in constants:
            fingerprint.update(f"{op.type}\n".encode())
        for piece in in_pieces(parts):
            fingerprint.update(piece)
        size = HEADER.size + sum(map(len, parts))
        header = HEADER.pack(MAGIC, VERSION, size, fingerprint.digest())
        self.parts[:] = header, *parts

        block, first = module.body.block, _header_global(module, header)
        Rewriter.insert_op(first, InsertPoint.at_start(block))
        module.attributes[WEIGHTS_BYTES] = IntegerAttr(size, i64)
