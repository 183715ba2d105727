"""Takes a module through all the stages, with each dispatch by itself where it has several."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from iree_lite.backend.emit import Kind, emit, emit_object, link_shared
from iree_lite.backend.header import c_header
from iree_lite.compiler.network import Dispatches, compile_apart, separable_dispatches
from iree_lite.compiler.settings import Settings
from iree_lite.compiler.weights_file import ExportWeights
from iree_lite.passes.syntax import Step
from iree_lite.pipeline import BACKEND, LAST_WHOLE_PROGRAM_PASS, Driver
from iree_lite.support.cache import Cache, digest
from iree_lite.support.mapped import Data
from iree_lite.support.pool import Pool


@dataclass(frozen=True)
class Compilation:
    module: ModuleOp
    settings: Settings
    driver: Driver
    run: Callable[[Sequence[Step]], object]
    """Runs passes on the module."""
    pool: Pool | None
    """None keeps the module whole, for whoever looks at it after each pass. The code is the same."""
    weights: ExportWeights | None = None
    """Takes the constants out of the object, and keeps them for a file."""

    @property
    def _may_divide(self) -> bool:
        return self.pool is not None and not self.settings.added.needs_whole_module

    def _run_whole_program_passes(self) -> list[Step]:
        """Returns the remaining passes, which look at one function at a time."""
        steps = self.settings.steps()
        names = [step.name for step in steps]
        # Schedules from a file go into the IR first, so that the cache's keys cover them.
        last = "apply-schedules" if "apply-schedules" in names else LAST_WHOLE_PROGRAM_PASS
        if not self._may_divide or last not in names:
            return steps
        count = len(names) - names[::-1].index(last)
        self.run(steps[:count])
        return steps[count:]

    def _finish(self, steps: Sequence[Step], dispatches: Dispatches) -> dict[str, bytes]:
        compiled: dict[str, bytes] = {}
        if self.pool and dispatches:
            compiled = compile_apart(dispatches, steps, self.settings, self.driver, self.pool)
        if self.weights:
            names = [step.name for step in steps]
            at = names.index("convert-to-llvm") if "convert-to-llvm" in names else len(steps)
            steps = [*steps[:at], self.weights, *steps[at:]]
        self.run(steps)
        return compiled

    def lower(self) -> dict[str, bytes]:
        """Take the module to the LLVM dialect. Returns the object for each placeholder in it, by name."""
        steps = self._run_whole_program_passes()
        return self._finish(steps, separable_dispatches(self.module) if self._may_divide else {})

    def outputs(self, kind: Kind, prefix: str, with_header: bool) -> tuple[Data, bytes]:
        """The code, and the C header if it is wanted."""
        steps = self._run_whole_program_passes()
        dispatches = separable_dispatches(self.module) if self._may_divide else {}
        unlinked: Kind = "obj" if kind == "shared" else kind

        def build() -> tuple[Data, bytes]:
            compiled = self._finish(steps, dispatches if unlinked == "obj" else {})
            with self.driver.stage(BACKEND):
                header = c_header(self.module, prefix).encode() if with_header else b""
                if unlinked == "obj":
                    return emit_object(self.module, self.settings.options, prefix, compiled), header
                return emit(self.module, self.settings.options, unlinked, prefix), header

        # Without dispatches, the whole module counts as one.
        if self.pool and self.pool.cache and not dispatches and not self.weights:
            with self.driver.stage("the cache"):
                wanted = (unlinked, prefix, str(with_header))
                text = self.settings.cache_text(self.module)
                key = digest([self.settings.fingerprint(steps), *wanted, text])
            code, header = _cached(self.pool.cache, key, build)
        else:
            code, header = build()
        with self.driver.stage(BACKEND):
            return link_shared(code) if kind == "shared" else code, header


def _cached(cache: Cache, key: bytes, build: Callable[[], tuple[Data, bytes]]) -> tuple[Data, bytes]:
    """Code and its header. The entry is the header, a zero byte, and the code."""
    if entry := cache.load(key):
        header, _, code = entry.partition(b"\0")
        return code, header
    code, header = build()
    cache.store(key, b"\0".join([header, code]))
    return code, header
