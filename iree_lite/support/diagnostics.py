"""Located messages: errors are raised, warnings and remarks go to whoever is listening."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Operation

Severity = Literal["error", "warning", "remark"]


@dataclass(frozen=True)
class Position:
    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


def printable(text: str) -> str:
    """A user's text, fit for one line of a terminal: control characters are written as escapes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def position_of(op: Operation | None) -> Position | None:
    """Where the op was written, or else the nearest op around it that has a position."""
    while op is not None:
        if isinstance(location := op.location, FileLineColLoc):
            return Position(location.filename.data, location.line.data, location.column.data)
        op = op.parent_op()
    return None


@dataclass(frozen=True)
class Diagnostic:
    severity: Severity
    message: str
    position: Position | None

    def __str__(self) -> str:
        prefix = f"{self.position}: " if self.position else ""
        return f"{prefix}{self.severity}: {self.message}"


class CompileError(Exception):
    """A fault in the user's input. Commands print it and exit with status 1."""

    def __init__(self, at: Operation | Position | None, message: str) -> None:
        position = position_of(at) if isinstance(at, Operation) else at
        self.diagnostic = Diagnostic("error", message, position)
        super().__init__(str(self.diagnostic))


_listener: ContextVar[Callable[[Diagnostic], None] | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Callable[[Diagnostic], None]) -> Iterator[None]:
    """Send the warnings and remarks made inside the `with` block to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def overhearing(listener: Callable[[Diagnostic], None]) -> Iterator[None]:
    """Like `listening`, but whoever was listening goes on hearing too."""
    outer = _listener.get()

    def both(diagnostic: Diagnostic) -> None:
        listener(diagnostic)
        if outer:
            outer(diagnostic)

    with listening(both):
        yield


def _report(severity: Severity, op: Operation, message: str) -> None:
    if listener := _listener.get():
        listener(Diagnostic(severity, message, position_of(op)))


def warning(op: Operation, message: str) -> None:
    _report("warning", op, message)


def remark(op: Operation, message: str) -> None:
    """Say what a pass did to an op."""
    _report("remark", op, message)


def missed(op: Operation, reason: str) -> None:
    """Say why a pass left a candidate as it was."""
    _report("remark", op, f"left unchanged: {reason}")
