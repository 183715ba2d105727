"""Located messages: errors are raised, warnings and remarks go to whoever is listening."""

import difflib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

from xdsl.dialects.builtin import FileLineColLoc, LocationAttr, NameLoc, StringAttr
from xdsl.ir import Operation

Severity = Literal["error", "warning", "remark"]
_OURS = "iree_lite: "
"""Starts the name in the location of an op that the compiler added."""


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


def did_you_mean(word: str, known: Collection[str]) -> str:
    near = difflib.get_close_matches(word, known)
    return f" Did you mean {' or '.join(near)}?" if near else ""


def _unwrapped(location: LocationAttr) -> tuple[str | None, LocationAttr]:
    if isinstance(location, NameLoc) and location.desc.data.startswith(_OURS):
        return location.desc.data.removeprefix(_OURS), location.location  # pyright: ignore[reportReturnType]
    return None, location


def added_for(op: Operation, what: str) -> LocationAttr:
    """The location for ops that the compiler adds on behalf of `op`. Remarks call them "our `what`"."""
    return NameLoc(StringAttr(_OURS + what), _unwrapped(op.location)[1])


def added_as(op: Operation) -> str | None:
    """What an op is, if the compiler added it."""
    return _unwrapped(op.location)[0]


def position_of(op: Operation | None) -> Position | None:
    """Where the op was written, or else the nearest op around it that has a position."""
    while op is not None:
        location = op.location
        while isinstance(location, NameLoc):
            location = location.location
        if isinstance(location, FileLineColLoc):
            return Position(location.filename.data, location.line.data, location.column.data)
        op = op.parent_op()
    return None


@dataclass(frozen=True)
class Diagnostic:
    severity: Severity
    message: str
    position: Position | None
    origin: str | None = None
    """The pass that made a remark."""

    def __str__(self) -> str:
        prefix = f"{self.position}: " if self.position else ""
        suffix = f" [--remarks={self.origin}]" if self.origin else ""
        return f"{prefix}{self.severity}: {self.message}{suffix}"


class CompileError(Exception):
    """A fault in the user's input. Commands print it and exit with status 1."""

    def __init__(self, at: Operation | Position | None, message: str) -> None:
        position = position_of(at) if isinstance(at, Operation) else at
        self.diagnostic = Diagnostic("error", message, position)
        super().__init__(str(self.diagnostic))


_listener: ContextVar[Callable[[Diagnostic], None] | None] = ContextVar("listener", default=None)
_origin: ContextVar[str | None] = ContextVar("origin", default=None)


@contextmanager
def remarking_as(origin: str) -> Iterator[None]:
    """Name the pass that makes the remarks inside the `with` block."""
    token = _origin.set(origin)
    try:
        yield
    finally:
        _origin.reset(token)


@contextmanager
def listening(listener: Callable[[Diagnostic], None]) -> Iterator[None]:
    """Send the warnings and remarks made inside the `with` block to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def is_heard() -> bool:
    """Whether anyone is listening."""
    return _listener.get() is not None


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


def warning(at: Operation | Position | None, message: str) -> None:
    if listener := _listener.get():
        listener(Diagnostic("warning", message, position_of(at) if isinstance(at, Operation) else at))


def remark(at: Operation | Position | None, message: str) -> None:
    """Say what a pass did to an op."""
    if listener := _listener.get():
        if isinstance(at, Operation):
            message = f"our {what}: {message}" if (what := added_as(at)) else message
            at = position_of(at)
        listener(Diagnostic("remark", message, at, _origin.get()))


def missed(op: Operation, reason: str) -> None:
    """Say why a pass left a candidate as it was."""
    remark(op, f"left unchanged: {reason}")
