"""Let the tensors that are loaded from a global of the state, or stored to it, live in the global itself.

    %old = to_tensor @cache                        %row = memref.subview @cache[%i]
    %new = tensor.insert_slice %x into %old  =>    memref.copy %x, %row
    materialize_in_destination %new in @cache

A load is then no copy. The global may be written early wherever the next thing to happen to it is certainly
a store. A tensor that is in it, and is still needed, is copied out before a store, or a loop, branch or call
that stores.
"""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.context import STATE, field_of
from iree_lite.analysis.timeline import Timeline, ancestors, runs_once
from iree_lite.dialects.upstream import bufferization, func, memref
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find, users
from iree_lite.support.recursion import reachable
from iree_lite.support.walking import all_ops

_Load, _Store = bufferization.ToTensorOp, bufferization.MaterializeInDestinationOp


def _name(reference: Any) -> str:
    return reference.root_reference.data


@dataclass(frozen=True)
class Accesses:
    """What one function does with one global."""

    buffer: SSAValue
    ops: list[Operation]
    """The loads, the stores and the calls that may do either, in order."""
    writers: set[Operation]
    """The calls that may store, and the ops with regions around any store."""

    def is_overwritten_after(self, op: Operation, timeline: Timeline) -> bool:
        """Whether, from the start of `op` on, a store is certain to come before any other access."""
        following = bisect_left(self.ops, timeline.start[op], key=timeline.start.__getitem__)
        if following == len(self.ops) or not isinstance(store := self.ops[following], _Store):
            return False
        outer = store.parent.find_ancestor_op_in_block(op) if store.parent else None
        if outer is None:
            return False
        # In a loop, an earlier access would come again.
        return following == 0 or timeline.start[self.ops[following - 1]] < timeline.start[outer]


class StateAnalysis:
    """Knows the globals that are only ever loaded and stored whole, as tensors."""

    def __init__(self, module: ModuleOp) -> None:
        self._names = {op.sym_name.data for op in module.ops if field_of(op) == STATE}  # pyright: ignore
        self._functions = {op.sym_name.data: op for op in module.ops if isinstance(op, func.FuncOp)}
        self._callees: dict[str, list[str]] = {}
        self._stores: dict[str, dict[str, bool]] = {}
        """For each function, the globals that it accesses itself, and whether it stores to them."""
        for name, function in self._functions.items() if self._names else ():
            self._callees[name] = [_name(call.callee) for call in find(function, func.CallOp)]
            self._stores[name] = {}
            for op in find(function, memref.GetGlobalOp):
                self._note(self._stores[name], _name(op.name_), users(op.memref))

    def _note(self, stores: dict[str, bool], name: str, accesses: list[Operation]) -> None:
        if not all(isinstance(op, _Load | _Store) for op in accesses):
            self._names.discard(name)
        stores[name] = stores.get(name, False) or any(isinstance(op, _Store) for op in accesses)

    def _accessed_by(self, call: func.CallOp) -> dict[str, bool]:
        stores: dict[str, bool] = {}
        for function in reachable([_name(call.callee)], lambda name: self._callees.get(name, ())):
            for name, is_stored in self._stores.get(function, {}).items():
                stores[name] = stores.get(name, False) or is_stored
        return stores

    def _hoist_buffers(self, function: func.FuncOp) -> dict[str, SSAValue]:
        """Leave one memref for each global, at the start of the function, so that all accesses share it."""
        buffers: dict[str, SSAValue] = {}
        entry = function.body.blocks[0]
        for op in find(function, memref.GetGlobalOp):
            if (name := _name(op.name_)) not in self._names:
                continue
            op.detach()
            if name in buffers:
                op.memref.replace_all_uses_with(buffers[name])
                continue
            assert entry.first_op is not None
            entry.insert_op_before(op, entry.first_op)
            buffers[name] = op.memref
        return buffers

    def _stores_to(self, op: Operation, name: str, buffer: SSAValue) -> bool:
        if isinstance(op, func.CallOp):
            return self._accessed_by(op).get(name, False)
        return isinstance(op, _Store) and op.dest is buffer

    def _load_again_in_branch(self, load: bufferization.ToTensorOp, name: str) -> None:
        """If the next store is in a branch, give that its own load, so that `load` need not be saved."""
        if all(user.parent is load.parent for user in users(load.tensor)):
            return
        op = load.next_op
        while op is not None and not any(self._stores_to(each, name, load.memref) for each in all_ops(op)):
            op = op.next_op
        for region in op.regions if op is not None and runs_once(op) else ():
            uses = [use for use in load.tensor.uses if region.is_ancestor(use.operation)]
            if uses and (first := region.blocks[0].first_op):
                again = Builder(first).clone(load, {})
                for use in uses:
                    use.operation.operands[use.index] = again.tensor
                self._load_again_in_branch(again, name)

    def prepare(self, function: func.FuncOp) -> list[Accesses]:
        """Mark a function's loads and stores as the only users of their globals, and list them."""
        if not self._names or function.is_declaration or function not in self._functions.values():
            return []
        found = {name: Accesses(buffer, [], set()) for name, buffer in self._hoist_buffers(function).items()}
        for name, accesses in found.items():
            for load in (op for op in users(accesses.buffer) if isinstance(op, _Load)):
                self._load_again_in_branch(load, name)
        by_buffer = {accesses.buffer: accesses for accesses in found.values()}
        for op in all_ops(function):
            if isinstance(op, _Load | _Store) and (accesses := by_buffer.get(op.operands[-1])):
                op.properties.update(restrict=UnitAttr(), writable=UnitAttr())
                accesses.ops.append(op)
                accesses.writers.update(ancestors(op) if isinstance(op, _Store) else ())
            elif isinstance(op, func.CallOp):
                for name, is_stored in self._accessed_by(op).items():
                    if accesses := found.get(name):
                        accesses.ops.append(op)
                        accesses.writers.update((op, *ancestors(op)) if is_stored else ())
        return list(found.values())
