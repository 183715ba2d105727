"""--reproducer: keep what each pass is given, and save it as a lit test if that pass fails."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from iree_lite.cli.files import write_outputs
from iree_lite.passes.base import Pass
from iree_lite.passes.syntax import spelling
from iree_lite.pipeline import BACKEND, InternalError
from iree_lite.support.printing import print_module
from iree_lite.target.machines import Options


@dataclass
class Reproducer:
    folder: Path | None
    options: Options
    opt_flags: Sequence[str]
    """What else iree-lite-opt needs in order to read the IR and find the pass."""
    _step: Pass | None = None
    _text: str = ""

    def remember(self, step: Pass, module: ModuleOp) -> None:
        self._step, self._text = step, print_module(module) if self.folder else ""

    def offer(self, error: Exception, more: Sequence[str] = (), files: Mapping[str, bytes] = {}) -> None:
        """Add a note to the error: where the reproducer is, or how to get one."""
        if self._step is None:
            return
        options = self.options
        target = [f"--cpu={options.target.cpu}", *["--strict-fp"] * options.strict_fp]
        target += [f"--cpu-features={options.target.cpu_features}"] * bool(options.target.switches)
        target += [f"--threads={options.threads}"] * bool(options.threads)
        flags = [*self.opt_flags, f"--pass-pipeline={spelling(self._step)}", *target, "--verify-each", *more]
        command = f"iree-lite-opt %s {shlex.join(flags)}"
        if isinstance(error, InternalError) and error.stage == BACKEND:
            command += f" | iree-lite-compile {shlex.join(target)} --emit=obj -o /dev/null"
        text = f"// RUN: {' '.join(command.splitlines())}\n{self._text}"
        error.add_note(self._save({"before.mlir": text.encode(errors="replace"), **files}))

    def _save(self, files: dict[str, bytes]) -> str:
        if not self.folder:
            return "--reproducer=DIR saves a test that repeats this"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            return f"cannot make {self.folder}: {error.strerror}"
        write_outputs({str(self.folder / name): data for name, data in files.items()})
        return f"saved {', '.join(files)} in {self.folder}"
