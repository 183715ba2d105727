"""MLIR's dialects. Those that a run may not need are only loaded when something in them is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any


class _OnFirstUse:
    """Stands for a module. Defining a dialect's ops takes longer than most passes."""

    def __init__(self, name: str) -> None:
        self._name = f"{__name__}.{name}"

    def __getattr__(self, member: str) -> Any:
        value = self.__dict__[member] = getattr(import_module(self._name), member)
        return value


if not TYPE_CHECKING:
    bufferization, cf, complex, math, memref, vector = map(
        _OnFirstUse, ("bufferization", "cf", "complex", "math", "memref", "vector")
    )
