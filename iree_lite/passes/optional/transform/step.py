"""What a rule is given: one op of a script, with the program's ops that its handles stand for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from iree_lite.dialects.transform_syntax import ScriptOp
from iree_lite.passes.scripted import Host
from iree_lite.support.diagnostics import position_of
from iree_lite.target.machines import Options

Op = TypeVar("Op", bound=Operation)
Payload = list[Any]
"""What a handle stands for: ops of the program, or the attributes of a parameter."""


class DoesNotApply(Exception):
    """A rule cannot do what it is asked. `failures(suppress)` goes on after this, so the IR must be valid."""

    def __init__(self, reason: str, target: Operation | None = None) -> None:
        super().__init__(reason if target is None else f"{described(target)}: {reason}")


def described(op: Operation) -> str:
    position = position_of(op)
    return f"'{op.name}' at {position}" if position else f"'{op.name}'"


def expect(op: Operation, cls: type[Op], what: str) -> Op:
    if not isinstance(op, cls):
        raise DoesNotApply(f"it is not {what}", op)
    return op


@dataclass(frozen=True)
class Step:
    op: ScriptOp
    operands: Sequence[Payload]
    module: ModuleOp
    options: Options
    host: Host

    def setting(self, name: str, default: Any = None) -> Any:
        return self.op.setting(name, default)

    def for_each(self, rule: Callable[[Operation], Sequence[Payload]]) -> list[Payload]:
        """Apply a rule to each op of the first handle, and join what it gives for each result."""
        results: list[Payload] = [[] for _ in self.op.results]
        for target in self.operands[0]:
            if not self.module.is_ancestor(target):
                raise DoesNotApply("it was erased along with an earlier op of the same handle", target)
            for result, part in zip(results, rule(target), strict=True):
                result += part
        return results


Rule = Callable[[Step], Sequence[Payload]]
"""Does what an op of a script says, and returns the payload of each of its results."""
