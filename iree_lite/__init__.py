"""iree-lite compiles IREE dispatches and linalg-on-tensors MLIR for CPUs. See docs/python-api.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from iree_lite.runtime.program import CompileError, Function, Program, compile, interpret

__all__ = ["CompileError", "Function", "Program", "compile", "interpret"]


def __getattr__(name: str) -> Any:
    """Imports the API on first use, so that the commands start without NumPy."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("iree_lite.runtime.program"), name)
