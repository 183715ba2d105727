"""Which ops of the program each handle of a script stands for, and when a handle goes stale."""

from collections.abc import Iterator
from contextlib import contextmanager

from xdsl.dialects import transform
from xdsl.dialects.builtin import FileLineColLoc, ModuleOp
from xdsl.ir import Operation, SSAValue

from iree_lite.passes.optional.transform.step import DoesNotApply, Payload, described
from iree_lite.support.diagnostics import CompileError, warning
from iree_lite.support.walking import all_ops


def is_parameter(handle: SSAValue) -> bool:
    return isinstance(handle.type, transform.ParamType | transform.AnyParamType)


def _named(handle: SSAValue) -> str:
    return f"the handle %{handle.name_hint}" if handle.name_hint else "a handle"


class Handles:
    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._payloads: dict[SSAValue, Payload] = {}
        self._consumers: dict[SSAValue, Operation] = {}
        """For each stale handle, the op of the script that made it so."""

    def bind(self, handle: SSAValue, payload: Payload) -> None:
        for item in payload:
            if isinstance(item, Operation) == is_parameter(handle):
                raise DoesNotApply(f"handles to ops and parameters do not mix, as in this {handle.type}")
            if isinstance(handle.type, transform.OperationType) and item.name != handle.type.operation.data:
                raise DoesNotApply(f"it does not suit a handle of type {handle.type}", item)
        self._payloads[handle] = list(payload)
        self._consumers.pop(handle, None)

    def read(self, handle: SSAValue, user: Operation) -> Payload:
        """A handle's payload. As in MLIR, an op that was erased because nothing needed it is left out."""
        if consumer := self._consumers.get(handle):
            raise CompileError(user, f"{_named(handle)} is stale: {described(consumer)} consumed its ops")
        payload = self._payloads[handle]
        for op in [] if is_parameter(handle) else list(payload):
            if not self._module.is_ancestor(op):
                warning(user, f"{_named(handle)} has lost {described(op)}, which an earlier step removed")
                payload.remove(op)
        return list(payload)

    def consume(self, payload: Payload, consumer: Operation) -> None:
        """Make every handle stale that has one of these ops, or an op inside one."""
        if len(set(payload)) < len(payload):
            raise DoesNotApply("its handle has the same op twice")
        gone = {inner for op in payload for inner in all_ops(op)}
        for handle, ops in list(self._payloads.items()):
            if not is_parameter(handle) and not gone.isdisjoint(ops):
                self._consumers[handle] = consumer
                del self._payloads[handle]

    @contextmanager
    def following_replacements(self) -> Iterator[None]:
        """Move handles from the ops that a rewrite replaces to the new ops of the same name.

        A new op takes the location of the one that it replaces. So each op first gets a location object of
        its own, by which its replacement is then known.
        """
        payloads = [ops for handle, ops in self._payloads.items() if not is_parameter(handle)]
        for op in {op for ops in payloads for op in ops}:
            if isinstance(op.location, FileLineColLoc):
                op.location = FileLineColLoc(op.location.filename, op.location.line, op.location.column)
        yield
        present = all_ops(self._module)
        kept = set(present)
        heirs = {(id(op.location), op.name): op for op in present if isinstance(op.location, FileLineColLoc)}
        for ops in payloads:
            ops[:] = [op if op in kept else heirs.get((id(op.location), op.name), op) for op in ops]
