"""What IREE prints after each of its phases up to flow is the same function as what it was given."""

import subprocess
import sys
from pathlib import Path

import pytest

import iree_lite
from iree_lite.analysis.targets import choose_target
from iree_lite.passes.normalize.unwrap import unwrap_entry_points
from iree_lite.pipeline import Driver
from iree_lite.runtime.generation import generated
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.printing import print_module

MODEL = (Path(__file__).parent / "Inputs/phases.mlir").read_text()
FOR_CPU = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=haswell",
)
TILING = "--iree-opt-data-tiling"


def tool(name, *flags, text):
    command = [Path(sys.executable).with_name(name), "-", "--mlir-disable-threading", *flags]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def after(phase, *flags):
    return tool("iree-compile", f"--compile-to={phase}", *FOR_CPU, *flags, text=MODEL)


@pytest.fixture(scope="module")
def references():
    return {name: generated(function.interface) for name, function in iree_lite.interpret(MODEL).items()}


@pytest.mark.parametrize(
    ("phase", "flags", "landmark"),
    [
        ("input", [], "util.func"),
        ("abi", [], "iree.abi.declaration"),
        ("preprocessing", [], "hal.device.target"),
        ("global-optimization", ["--iree-opt-const-eval=false"], "util.initializer"),
        ("dispatch-creation", [TILING], "flow.dispatch.workgroups"),
        ("flow", [], "flow.executable"),
        ("flow", [TILING], "flow.tensor.encode"),
    ],
)
def test_each_phase_is_the_same_function(references, phase, flags, landmark):
    text = after(phase, *flags)
    assert landmark in text
    for build in (iree_lite.interpret, iree_lite.compile):
        program = build(text)
        assert list(program) == list(references)
        for name, reference in references.items():
            assert (
                program[name].interface.function.function_type == reference.interface.function.function_type
            )
            assert reference.mismatch(program[name].runner) is None


def test_iree_reads_host_code_as_we_print_it():
    text = after("dispatch-creation", TILING)
    ours = print_module(Driver().read(text, "model.mlir"))
    assert tool("iree-opt", text=ours) == tool("iree-opt", text=text)


def test_the_cpu_is_that_of_the_device():
    module = Driver().read(after("flow"), "model.mlir")
    assert choose_target(module, None).cpu == "haswell"
    unwrap_entry_points(module)
    assert choose_target(Driver().read(print_module(module), "model.mlir"), None).cpu == "haswell"


@pytest.mark.parametrize("phase", ["stream", "hal", "vm"])
def test_later_phases_say_which_to_use(phase):
    with pytest.raises(CompileError, match=rf"<text>:\d+:\d+: error: .* {phase} phase .*--compile-to=flow"):
        iree_lite.compile(after(phase))


def test_an_argument_whose_type_is_lost_takes_any_input():
    text = """util.func public @f(%lost: !hal.buffer_view, %x: i32) -> i32 { util.return %x : i32 }"""
    assert iree_lite.compile(text)([1.5, 2.5], 7) == 7


def test_a_module_keeps_attributes_of_unknown_dialects():
    attribute = '#tosa.target_env<specification_version = "1.0", level = none, profiles = [pro_int]>'
    assert attribute in print_module(Driver().read(f"module attributes {{tosa.env = {attribute}}} {{}}", "m"))
    with pytest.raises(CompileError, match="tosa is not supported"):
        Driver().read(f"module {{ func.func private @f() attributes {{tosa.env = {attribute}}} }}", "m")


def test_passes_are_checked_while_the_model_is_still_wrapped():
    tool_of_ours = Path(sys.executable).with_name("iree-lite-opt")
    passes = ["--drop-encodings", "--convert-flow-to-tensor", "--unwrap-entry-points"]
    command = [tool_of_ours, *passes, "--verify-each", "--check-semantics=strict"]
    result = subprocess.run(command, input=after("flow", TILING), capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert "flow." not in result.stdout
