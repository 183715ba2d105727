"""From the LLVM dialect to LLVM IR, assembly, an object or a shared library."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, Literal

from xdsl.dialects.builtin import ModuleOp, StringAttr

from iree_lite.analysis.network import DISPATCH
from iree_lite.backend import elf
from iree_lite.backend.join import Constant, join, localize, with_constants
from iree_lite.backend.translate import translate
from iree_lite.backend.units import DISPATCH_SYMBOL, Division, Unit, whole_unit
from iree_lite.dialects.upstream import llvm
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.mapped import Data, in_pieces, whole_file
from iree_lite.support.signals import uninterrupted
from iree_lite.target.machines import Options, Target

Kind = Literal["llvm", "asm", "obj", "shared"]
OPENMP_LIBRARY = "libgomp.so.1"


def uses_openmp(object_code: Data) -> bool:
    return "GOMP_parallel" in elf.read(object_code).undefined()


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
    # This pass seldom finds anything in our code, and aborts on a shuffle of selects with scalar conditions.
    binding.set_option("iree-lite", "-disable-vector-combine")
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


def link_shared(object_code: Data) -> Data:
    """An object as a shared library. Only this needs a tool from outside."""
    import subprocess
    import tempfile
    from pathlib import Path

    libraries = [f"-l:{OPENMP_LIBRARY}"] * uses_openmp(object_code)
    with uninterrupted(), tempfile.TemporaryDirectory() as folder:
        with Path(folder, "kernel.o").open("wb") as file:
            file.writelines(in_pieces([object_code]))
        command = ["cc", "-shared", "kernel.o", "-Wl,--as-needed", "-lm", *libraries, "-o", "kernel.so"]
        try:
            subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
        except OSError as error:
            raise CompileError(
                None, f"a shared library needs cc, which did not run: {error.strerror}"
            ) from None
        except subprocess.CalledProcessError as error:
            raise CompileError(None, f"cc could not link the library: {error.stderr.strip()}") from None
        return whole_file(Path(folder, "kernel.so"))


def compile_llvm_ir(text: str, target: Target) -> bytes:
    optimized, machine = _optimized(text, target)
    return machine.emit_object(optimized)


def compile_unit(unit: Unit, options: Options) -> elf.Object:
    """The object of one unit. Large constants go around LLVM, which would take long over them."""
    large: list[Constant] = []
    object_code = compile_llvm_ir(translate(unit, options, large), options.target)
    return with_constants(elf.read(object_code), large)


def emit_object(module: ModuleOp, options: Options, prefix: str, compiled: Mapping[str, bytes]) -> Data:
    """As `emit`, but an object with mapped constants stays in a file."""
    division = Division(whole_unit(module, prefix))
    main = division.main_unit()
    parts = [compile_unit(main, options)]
    for dispatch in main.callees:
        name = dispatch.attributes[DISPATCH]
        code = compiled.get(name.data) if isinstance(name, StringAttr) else None
        parts.append(elf.read(code or elf.write(compile_unit(division.dispatch_unit(dispatch), options))))
        for symbol in parts[-1].symbols:
            symbol.name = symbol.name.replace(DISPATCH_SYMBOL, main.names[llvm.symbol_name(dispatch)])
    joined = join(parts)
    localize(joined)
    return elf.write(joined)


def commented_assembly(module: ModuleOp, options: Options) -> Iterator[str]:
    """The assembly of each unit of a module's object, with LLVM's comments on loops and spills."""
    division = Division(whole_unit(module))
    main = division.main_unit()
    for unit in (main, *map(division.dispatch_unit, main.callees)):
        optimized, machine = _optimized(translate(unit, options, []), options.target)
        machine.set_asm_verbosity(True)
        yield machine.emit_assembly(optimized)


def emit(
    module: ModuleOp, options: Options, kind: Kind, prefix: str = "", compiled: Mapping[str, bytes] = {}
) -> bytes:
    """Translate a module in the LLVM dialect, with `prefix` before the names that it exports.

    `compiled` has the objects of the dispatches, by name, that the module holds only placeholders for.
    """
    if kind in ("obj", "shared"):
        object_code = emit_object(module, options, prefix, compiled)
        return bytes(link_shared(object_code) if kind == "shared" else object_code)
    assert not compiled, "text is made from a whole module"
    optimized, machine = _optimized(translate(whole_unit(module, prefix), options), options.target)
    return (str(optimized) if kind == "llvm" else machine.emit_assembly(optimized)).encode()
