"""Loading an object into this process."""

import ctypes
import os
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from iree_lite.backend.emit import OPENMP_LIBRARY, llvm_binding
from iree_lite.support.diagnostics import CompileError

_SOFT_PAUSE = 1


@dataclass(frozen=True)
class Library:
    """Loaded code, which stays valid for as long as this object lives."""

    _tracker: Any
    _engine: Any

    def address(self, symbol: str) -> int:
        return self._tracker[symbol]

    def __post_init__(self) -> None:
        weakref.finalize(self, self._tracker.close)  # Before its engine, and before Python unloads llvmlite.


@cache
def load_openmp() -> None:
    """Make the system's OpenMP runtime a part of this process."""
    try:
        runtime = ctypes.CDLL(OPENMP_LIBRARY, ctypes.RTLD_GLOBAL)
    except OSError as error:
        raise CompileError(None, f"OpenMP threads need {OPENMP_LIBRARY}: {error}") from None
    # A forked child would wait for ever for pool threads that it does not have, so end them first.
    os.register_at_fork(before=lambda: runtime.omp_pause_resource_all(_SOFT_PAUSE))


def load(object_code: bytes, symbols: Iterable[str], imports: Mapping[str, int] | None = None) -> Library:
    """Link an object against `imports` and this process, and look up `symbols` in it."""
    binding = llvm_binding()
    # JITLink keeps all sections together. The older linker aborts if large data lands out of reach.
    engine = binding.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
    builder = binding.JITLibraryBuilder().add_object_img(object_code).add_current_process()
    for symbol, address in (imports or {}).items():
        builder.import_symbol(symbol, address)
    for symbol in symbols:
        builder.export_symbol(symbol)
    try:
        return Library(builder.link(engine, "kernel"), engine)
    except RuntimeError:
        raise CompileError(None, "cannot load the code: it calls a function that is only declared") from None
