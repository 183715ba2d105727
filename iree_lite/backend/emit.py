"""From the LLVM dialect to LLVM IR, assembly, an object or a shared library."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

from xdsl.dialects.builtin import ModuleOp

from iree_lite.backend.data import DeferredData
from iree_lite.backend.translate import translate
from iree_lite.dialects.upstream import llvm
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.signals import uninterrupted
from iree_lite.target.machines import Options, Target

Kind = Literal["llvm", "asm", "obj", "shared"]
OPENMP_LIBRARY = "libgomp.so.1"


def uses_openmp(module: ModuleOp) -> bool:
    return any(llvm.is_declaration(op) and llvm.symbol_name(op) == "GOMP_parallel" for op in module.ops)


@cache
def llvm_binding() -> Any:
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    # The passes order a loop's body to fit in the registers. LLVM's schedulers would make it spill.
    binding.set_option("iree-lite", "-enable-misched=false")
    binding.set_option("iree-lite", "-pre-RA-sched=source")
    # Our loops hold no idiom that pays, and the search for CRC loops never ends on some reductions.
    # (-opt-disable could skip more passes, but llvmlite then leaks a table of pass names with each module.)
    binding.set_option("iree-lite", "-disable-loop-idiom-all")
    return binding


def _optimized(text: str, target: Target) -> tuple[Any, Any]:
    """The LLVM module after scalar clean-up, and the machine that it is for."""
    binding = llvm_binding()
    machine = binding.Target.from_triple(target.triple).create_target_machine(
        cpu=target.llvm_cpu, features=target.cpu_features, opt=2, reloc="pic", codemodel="small"
    )
    try:
        module = binding.parse_assembly(
            f'target datalayout = "{machine.target_data}"\n{text}', binding.create_context()
        )
        module.verify()
    except RuntimeError as error:
        problem = (
            str(error).removeprefix("LLVM IR parsing error\n").partition("\n")[0].rpartition("error: ")[2]
        )
        raise CompileError(None, f"the LLVM dialect in this module is not valid: {problem}") from None
    module.name = ""
    tuning = binding.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = tuning.loop_interleaving = False
    tuning.loop_vectorization = tuning.slp_vectorization = False
    builder = binding.create_pass_builder(machine, tuning)
    passes = builder.getModulePassManager()
    passes.run(module, builder)
    # Closing the pass manager would not free it: llvmlite's class inherits an empty `_dispose` first.
    binding.NewPassManager._dispose(passes)
    passes.detach()
    return module, machine


def _link(object_code: bytes, libraries: Sequence[str]) -> bytes:
    import subprocess
    import tempfile
    from pathlib import Path

    with uninterrupted(), tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.o").write_bytes(object_code)
        command = ["cc", "-shared", "kernel.o", "-Wl,--as-needed", "-lm", *libraries, "-o", "kernel.so"]
        try:
            subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
        except OSError as error:
            raise CompileError(
                None, f"a shared library needs cc, which did not run: {error.strerror}"
            ) from None
        except subprocess.CalledProcessError as error:
            raise CompileError(None, f"cc could not link the library: {error.stderr.strip()}") from None
        return Path(folder, "kernel.so").read_bytes()


def emit(module: ModuleOp, options: Options, kind: Kind, prefix: str = "") -> bytes:
    """Translate a module in the LLVM dialect, with `prefix` before the names that it exports."""
    deferred = DeferredData()
    text = translate(module, options.target, prefix, None if kind in ("llvm", "asm") else deferred)
    optimized, machine = _optimized(text, options.target)
    if kind == "llvm":
        return str(optimized).encode()
    if kind == "asm":
        return machine.emit_assembly(optimized).encode()
    object_code = deferred.fill(machine.emit_object(optimized))
    libraries = [f"-l:{OPENMP_LIBRARY}"] * uses_openmp(module)
    return _link(object_code, libraries) if kind == "shared" else object_code
