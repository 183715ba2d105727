"""Compiling bufferized IR with the last three passes alone."""

from iree_lite.pipeline import Driver, find_pass
from iree_lite.runtime import native
from iree_lite.runtime.guards import guarded
from iree_lite.runtime.interface import Interface, entry_points, name_of
from iree_lite.runtime.program import Function, Program
from iree_lite.target.machines import Options, target_for

LOWERING = ("expand-narrow-floats", "expand-math", "convert-to-llvm")


def lowered(text, cpu="host", strict_fp=False):
    """The module in the LLVM dialect, verified after each pass, and its options."""
    driver, options = Driver(verify_each=True), Options(target_for(cpu), strict_fp)
    module = driver.read(text, "test.mlir")
    driver.run([find_pass(name)() for name in LOWERING], module, options)
    return module, options


def load(text, cpu="host", strict_fp=False, guard_pages=False):
    """Lower for `cpu`, and run with the instructions of this machine unless `cpu` is the baseline."""
    module, options = lowered(text, cpu, strict_fp)
    runners = native.load(module, options if cpu == "x86-64" else Options(target_for("host")))
    original, wrap = Driver().read(text, "test.mlir"), guarded if guard_pages else lambda runner: runner
    return Program(
        [Function(Interface(original, f), wrap(runners[name_of(f)])) for f in entry_points(original)]
    )
