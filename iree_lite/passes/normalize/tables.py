"""Evaluate the tables that an initializer generates, such as the sines of a rotary embedding.

The rest of an initializer is copied into each function, where --fold-constants finds what it does to weights.
That pass lets no constant grow, so it would leave such a table to be computed in every call.
"""

from collections.abc import Collection
from math import prod

from xdsl.dialects.builtin import BytesAttr, DenseIntOrFPElementsAttr, ModuleOp, TensorType
from xdsl.ir import Block, Operation, Region, SSAValue

from iree_lite.analysis.values import bits_of, bytes_of, is_static, static_shape
from iree_lite.dialects.upstream import arith, func
from iree_lite.dialects.upstream.common import signless
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.walking import all_ops

MIN_BYTES, MAX_BYTES = 1 << 12, 1 << 26
"""A smaller table costs little to compute, and a larger one too much of the object."""
MAX_SOURCE_BYTES = 1 << 16
"""What comes from more data than this is a form of a weight."""


def _is_generated(value: SSAValue, makers: Collection[Operation]) -> bool:
    type = value.type
    if not isinstance(type, TensorType) or not is_static(value) or signless(type) is not type:
        return False
    size = prod(static_shape(value)) * bytes_of(type)
    if bits_of(type) not in (8, 16, 32, 64) or not MIN_BYTES < size <= MAX_BYTES:
        return False
    literals = [op.value for op in makers if isinstance(op, arith.ConstantOp)]
    if sum(len(x.data.data) for x in literals if isinstance(x, DenseIntOrFPElementsAttr)) > MAX_SOURCE_BYTES:
        return False
    names = {inner.name for op in makers for inner in all_ops(op)}
    return "linalg.index" in names or any(name.startswith("math.") for name in names)


def generated_table(value: SSAValue, makers: list[Operation]) -> DenseIntOrFPElementsAttr | None:
    """The elements of a value, if it is such a table. `makers` are the ops that compute it, in order."""
    if not _is_generated(value, makers):
        return None
    from iree_lite.interpreter.machine import Machine

    mapping: dict[SSAValue, SSAValue] = {}
    block = Block([op.clone(mapping) for op in makers])
    block.add_op(func.ReturnOp(mapping[value]))
    function = func.FuncOp("table", ((), [value.type]), Region(block))
    try:
        [table] = Machine(ModuleOp([function])).call(function, [])
    except CompileError:
        return None
    if table.poison is not None and table.poison.any():
        return None
    return DenseIntOrFPElementsAttr(value.type, BytesAttr(table.data.tobytes()))  # pyright: ignore
