"""Move updates of the state down to where they are needed, so that they do not cut a dispatch in two.

    %k = rotate(%heads)                      %k = rotate(%heads)
    store (insert %k into %keys)     =>      %q = rotate(%heads)
    %q = rotate(%heads)                      store (insert %k into %keys)
    attention(%q, ...)                       attention(%q, ...)

An update runs in place, and so stays in the caller. The ops after it could not join a dispatch before it.
"""

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import is_side_effect_free

from iree_lite.analysis.access import is_view
from iree_lite.analysis.network import is_heavy
from iree_lite.analysis.updates import is_lasting_update, reads_global
from iree_lite.analysis.values import RESHAPES
from iree_lite.dialects.upstream import bufferization, memref, tensor
from iree_lite.extensions import role_of
from iree_lite.extensions.base import Role
from iree_lite.rewrite.editing import needed_values


def _global_of(buffer: SSAValue) -> object:
    return buffer.owner.properties["name"] if isinstance(buffer.owner, memref.GetGlobalOp) else None


class _Waiting:
    """The updates so far that can still move down, with their stores and the views of their results."""

    def __init__(self) -> None:
        self.ops: list[Operation] = []
        self.values: set[SSAValue] = set()
        self.stored: set[object] = set()

    def takes(self, op: Operation) -> bool:
        """Add an op, if it is one of those."""
        follows = bool(self.ops) and not self.values.isdisjoint(op.operands)
        if isinstance(op, bufferization.MaterializeInDestinationOp):
            if not follows or (name := _global_of(op.operands[1])) is None:
                return False
            self.stored.add(name)
        elif is_lasting_update(op):
            if not is_side_effect_free(op):
                return False
        elif not (follows and (is_view(op) or isinstance(op, tensor.ExtractSliceOp | RESHAPES))):
            return False
        self.ops.append(op)
        self.values.update(op.results)
        return True

    def may_pass(self, op: Operation) -> bool:
        """Whether they may run after an op. There is no gain in passing one that starts a dispatch."""
        if reads_global(op):
            return not op.operands or _global_of(op.operands[0]) not in self.stored
        if op.next_op is None or is_heavy(op) or role_of(op) is not Role.OTHER:
            return False
        needed = needed_values(op)
        has_buffers = any(isinstance(value.type, MemRefType) for value in needed)
        return is_side_effect_free(op) and not has_buffers and self.values.isdisjoint(needed)


def sink_updates(block: Block) -> None:
    waiting = _Waiting()
    for op in list(block.ops):
        if waiting.takes(op) or not waiting.ops or waiting.may_pass(op):
            continue
        for each in waiting.ops:
            each.detach()
            block.insert_op_before(each, op)
        waiting = _Waiting()
