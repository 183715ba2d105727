"""Loading an object into this process."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from iree_lite.backend.emit import llvm_binding
from iree_lite.support.diagnostics import CompileError


@dataclass(frozen=True)
class Library:
    """Loaded code, which stays valid for as long as this object lives."""

    _tracker: Any
    _engine: Any

    def address(self, symbol: str) -> int:
        return self._tracker[symbol]

    def __del__(self) -> None:
        self._tracker.close()  # Before the engine that it belongs to.


def load(object_code: bytes, symbols: Iterable[str], imports: Mapping[str, int] | None = None) -> Library:
    """Link an object against `imports` and this process, and look up `symbols` in it."""
    binding = llvm_binding()
    engine = binding.create_lljit_compiler(suppress_errors=True)
    builder = binding.JITLibraryBuilder().add_object_img(object_code).add_current_process()
    for symbol, address in (imports or {}).items():
        builder.import_symbol(symbol, address)
    for symbol in symbols:
        builder.export_symbol(symbol)
    try:
        return Library(builder.link(engine, "kernel"), engine)
    except RuntimeError:
        raise CompileError(None, "cannot load the code: it calls a function that is only declared") from None
