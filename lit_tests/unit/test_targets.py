"""A target is a triple, a CPU and features. All three are honoured, or refused at their line."""

import ctypes
import gc
import re
import shutil
import subprocess

import numpy as np
import pytest
from click.testing import CliRunner
from test_dispatches import perceptron

import iree_lite
from iree_lite.analysis.targets import choose_target
from iree_lite.backend.emit import emit, llvm_binding
from iree_lite.cli import compile, opt, run
from iree_lite.pipeline import Driver, compile_steps
from iree_lite.support.diagnostics import CompileError
from iree_lite.target import machines
from iree_lite.target.cpus import CORES
from iree_lite.target.dots import dot_group
from iree_lite.target.features import AARCH64_FEATURES, X86_FEATURES
from iree_lite.target.machines import Options, host_can_run, target_for, within_host

MATMUL = """
func.func @matmul(%a: tensor<9x21xf32>, %b: tensor<21x19xf32>, %c: tensor<9x19xf32>) -> tensor<9x19xf32> {
  %0 = linalg.matmul ins(%a, %b : tensor<9x21xf32>, tensor<21x19xf32>) outs(%c : tensor<9x19xf32>)
    -> tensor<9x19xf32>
  return %0 : tensor<9x19xf32>
}"""
SHIFT = """func.func @shift(%a: tensor<64xf32>, %x: i64, %n: i64) -> (tensor<64xf32>, i64) {
  %0 = arith.addf %a, %a : tensor<64xf32>
  %1 = arith.shli %x, %n : i64
  return %0, %1 : tensor<64xf32>, i64
}"""


def executable(*targets):
    """An executable with a variant on each line from the second on. The first holds a function."""
    bodies = [f"builtin.module {{ {' '.join(SHIFT.split())} }}", *[""] * len(targets)]
    variants = (
        f"hal.executable.variant @v{number} target(<{target}>) {{ {body} }}"
        for number, (target, body) in enumerate(zip(targets, bodies))
    )
    return "\n".join(["hal.executable @e {", *variants, "}"])


def x86(settings):
    return f'"llvm-cpu", "embedded-elf-x86_64", {{{settings}}}'


def arm(settings):
    return f'"llvm-cpu", "embedded-elf-arm_64", {{{settings}}}'


def invoke(command, text, *flags):
    return CliRunner().invoke(command.main, list(flags), input=text)


def assembly(text, *flags):
    result = invoke(compile, text, "--emit=asm", *flags)
    assert result.exit_code == 0, result.output
    return result.output


def lowered(text, target):
    driver = Driver()
    module = driver.read(text, "test.mlir")
    driver.run(compile_steps(), module, Options(target))
    return module


def test_names():
    assert (target_for("znver4").vector_bytes, target_for("x86-64-v3").vector_bytes) == (64, 32)
    assert target_for("neoverse-v2").triple.startswith("aarch64")
    assert host_can_run(target_for("host"))
    assert not (host_can_run(target_for("x86-64")) and host_can_run(target_for("cortex-a53")))
    with pytest.raises(CompileError, match=r"unknown CPU 'zenver4'; did you mean znver4"):
        target_for("zenver4")


def test_a_kernel_compiles_for_every_cpu(capfd):
    modules = {}
    for cpu, core in CORES.items():
        if core.features not in modules:
            modules[core.features] = lowered(MATMUL, target_for(cpu))
        assert emit(modules[core.features], Options(target_for(cpu)), "obj").startswith(b"\x7fELF")
    assert capfd.readouterr().err == ""


def test_llvm_knows_every_feature(capfd):
    for triple, names in ("x86_64", X86_FEATURES), ("aarch64", AARCH64_FEATURES):
        features = ",".join(f"+{name}" for name in names)
        llvm_binding().Target.from_triple(triple).create_target_machine(features=features)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("settings", "present", "absent"),
    [
        ('cpu = "", cpu_features = "+avx512f"', "zmm", "shlx"),
        ('cpu = "generic", cpu_features = "+avx512vbmi2,+bmi2"', "zmm.*shlx", "ymm"),
        ('cpu = "generic", cpu_features = "+xop"', "ymm", "zmm"),
        ('cpu = "znver4", cpu_features = "+avx512f,-avx512f"', "ymm", "zmm"),
        ('cpu = "znver4", cpu_features = "-fma"', "ymm", "zmm"),
        ('cpu = "znver4", cpu_features = "-evex512"', "ymm", "zmm"),
        ('cpu = "znver4", cpu_features = "-ssse3"', r"\taddps", "vaddps"),
        ('cpu = "znver4", cpu_features = "-avx,+avx2,-avx512bmm"', "ymm", "zmm"),
        ('cpu = "znver4", cpu_features = "-bmi2"', "zmm", "shlx"),
    ],
)
def test_the_features_in_a_file_decide_the_instructions(settings, present, absent):
    text = assembly(executable(x86(settings)))
    assert re.search(present, text, re.DOTALL)
    assert absent not in text


def test_dot_instructions_need_the_narrow_forms_too():
    assert dot_group(target_for("znver4"), "bf16", "bf16") == 2
    assert not target_for("znver4", "-avx512vl").features & {"avx512bf16", "avx512vnni"}


def test_flags_outrank_the_file():
    source = executable(x86('cpu = "znver4", cpu_features = "-bmi2"'))
    assert "shlx" in assembly(source, "--cpu=znver3")
    adjusted = assembly(source, "--cpu-features=-avx512f")
    assert "ymm" in adjusted and "zmm" not in adjusted and "shlx" not in adjusted
    assert "zmm" not in assembly(executable('"vmvx", "vmvx-bytecode-fb"'), "--cpu=znver3")
    assert "unknown x86-64 feature 'avx3'" in invoke(run, SHIFT, "--cpu-features=+avx3").output
    with pytest.raises(CompileError, match="needs a \\+ or a -"):
        iree_lite.compile(SHIFT, cpu_features="avx2")


@pytest.mark.parametrize(
    "settings", ['cpu = "generic", target_triple = "aarch64-unknown-unknown-eabi-elf"', 'cpu = ""', ""]
)
def test_a_generic_aarch64_file_stays_aarch64(settings):
    source = executable(arm(settings))
    assert re.search(r"fadd\sv\d+\.4s", assembly(source))
    passes = "--pass-pipeline=generalize,vectorize,bufferize,convert-to-llvm"
    assert re.search(r"\tlsl\sx", assembly(invoke(opt, source, passes).output))


def test_a_device_names_a_target():
    device = f'#hal.device.target<"local", [#hal.executable.target<{arm("")}>]> : !hal.device'
    for text in f"util.global @d = {device}", f"module attributes {{hal.device.targets = [{device}]}} {{}}":
        assert choose_target(Driver().read(text, "test.mlir"), None).cpu == "aarch64"


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ([x86('cpu = "pentium9"')], "unknown CPU"),
        ([x86("cpu = 4")], "cpu must be a string"),
        ([x86('cpu = "neoverse-n1"')], "not a CPU of the target"),
        ([x86('cpu_features = "+avx3"')], "unknown x86-64 feature"),
        ([x86('cpu_features = "+neon"')], "unknown x86-64 feature"),
        ([x86('cpu_features = "-sse2"')], "cannot be turned off"),
        ([arm('cpu_features = "-neon"')], "cannot be turned off"),
        ([x86('target_triple = "aarch64-linux-gnu"')], "its triple is not"),
        ([x86('target_triple = "x86_64-pc-windows-msvc"')], "not supported"),
        ([x86('target_triple = "x86_64-linux-gnux32"')], "not supported"),
        ([arm('target_triple = "arm64-apple-macosx"')], "not supported"),
        (['"llvm-cpu", "embedded-elf-riscv_64", {cpu = "generic"}'], "not x86-64 or AArch64"),
        (['"cuda", "cuda-nvptx-fb"'], "not x86-64 or AArch64"),
        ([x86('cpu = "znver4"'), x86('cpu = "znver3"')], "differs from an earlier one"),
    ],
)
def test_refused_at_the_line(targets, message):
    result = invoke(compile, executable(*targets))
    assert result.exit_code == 1
    assert re.match(rf"<stdin>:{len(targets) + 1}:1: error: .*{message}", result.output)
    assert invoke(opt, executable(*targets), "--cse").exit_code == 0


@pytest.mark.skipif(not target_for("host").is_x86, reason="it imitates an x86 machine")
def test_features_that_a_virtual_machine_hides(monkeypatch):
    found = {"sse2": True, "avx2": True, "avx512f": False, "bmi2": False, "sse4a": False}
    monkeypatch.setattr(llvm_binding(), "get_host_cpu_name", lambda: "znver4")
    monkeypatch.setattr(llvm_binding(), "get_host_cpu_features", lambda: found)
    monkeypatch.setattr(machines, "_host", machines._host.__wrapped__)
    text = assembly(SHIFT, "--cpu=host")
    assert "ymm" in text and "zmm" not in text and "shlx" not in text
    assert not host_can_run(target_for("znver4"))
    assert "-sse4a" in within_host(target_for("znver3")).switches


def run_on_aarch64(folder, text, cpu, inputs, like):
    """The results of the function @f, whose shapes and types are those of the arrays `like`."""
    (folder / "k.mlir").write_text(text)
    assert invoke(compile, "", f"{folder}/k.mlir", f"--cpu={cpu}", f"-o{folder}/k.o").exit_code == 0
    names = [f"a{number}" for number in range(len(inputs) + len(like))]
    buffers = [f"_Alignas(8) char {name}[{array.nbytes}];" for name, array in zip(names, [*inputs, *like])]
    reads = [f"fread({name}, sizeof {name}, 1, stdin);" for name in names[: len(inputs)]]
    writes = [f"fwrite({name}, sizeof {name}, 1, stdout);" for name in names[len(inputs) :]]
    call = f"if (f({', '.join(names)})) return 1;"
    lines = ["#include <stdio.h>", "int f();", *buffers, "int main(void) {", *reads, call, *writes, "}"]
    (folder / "main.c").write_text("\n".join(lines))
    command = ["aarch64-linux-gnu-gcc", "-std=c11", "-static", "main.c", "k.o"]
    subprocess.run(command, cwd=folder, check=True)
    given = b"".join(array.tobytes() for array in inputs)
    data = subprocess.run(["qemu-aarch64", folder / "a.out"], input=given, capture_output=True, check=True)
    starts = np.cumsum([0, *(array.nbytes for array in like)])
    return [np.frombuffer(data.stdout, a.dtype, a.size, at).reshape(a.shape) for a, at in zip(like, starts)]


needs_qemu = pytest.mark.skipif(
    not (shutil.which("qemu-aarch64") and shutil.which("aarch64-linux-gnu-gcc")),
    reason="needs qemu-user and a cross compiler",
)


@needs_qemu
@pytest.mark.parametrize("cpu", ["aarch64", "neoverse-v2", "oryon-1"])
def test_aarch64_objects_run(tmp_path, cpu):
    random = np.random.default_rng(0)
    a, b, c = (random.integers(-9, 9, shape).astype(np.float32) for shape in [(9, 21), (21, 19), (9, 19)])
    [result] = run_on_aarch64(tmp_path, MATMUL.replace("@matmul", "@f"), cpu, [a, b, c], [c])
    np.testing.assert_array_equal(result, a @ b + c)


@needs_qemu
def test_an_aarch64_network_runs(tmp_path):
    """Its object is joined from several, with large and small constants."""
    text = perceptron([40, 40, 16]).replace("@network", "@f")
    x = np.random.default_rng(0).normal(size=(4, 24)).astype(np.float32)
    want = iree_lite.interpret(text)(x)
    np.testing.assert_allclose(run_on_aarch64(tmp_path, text, "neoverse-n1", [x], [want])[0], want, atol=1e-5)


@pytest.mark.parametrize("cpu", ["host", pytest.param("neoverse-n1", marks=needs_qemu)])
@pytest.mark.parametrize(
    ("element", "dtype"), [("f16", np.float16), ("f32", np.float32), ("f64", np.float64)]
)
@pytest.mark.parametrize("size", [1, 19])
def test_maxnumf_ignores_a_signalling_nan(tmp_path, cpu, element, dtype, size):
    type = f"tensor<{size}x{element}>"
    text = f"""func.func @f(%x: {type}, %y: {type}) -> ({", ".join([type] * 6)}) {{
      %two = arith.constant dense<2.0> : {type}
      %0 = arith.maxnumf %x, %y : {type}
      %1 = arith.minnumf %y, %x : {type}
      %2 = arith.maxnumf %x, %two : {type}
      %3 = arith.minnumf %two, %x : {type}
      %is_less = arith.cmpf olt, %x, %two : {type}
      %4 = arith.select %is_less, %x, %two : tensor<{size}xi1>, {type}
      %5 = arith.minnumf %x, %x : {type}
      return %0, %1, %2, %3, %4, %5 : {", ".join([type] * 6)}
    }}"""
    bits = np.full(size, np.inf, dtype).view(f"u{np.dtype(dtype).itemsize}")
    x, y = (bits + 1).view(dtype), np.full(size, 2, dtype)
    if cpu == "host":
        *numbers, nan = iree_lite.compile(text)(x, y)
    else:
        *numbers, nan = run_on_aarch64(tmp_path, text, cpu, [x, y], [y] * 6)
    np.testing.assert_array_equal(numbers, [y] * 5)
    assert np.isnan(nan).all()


def test_a_long_chain_of_selects_in_a_loop_compiles():
    """LLVM's search for CRC loops would follow every path through the chain."""
    text = """func.func @f(%x: tensor<24x16x16xf32>, %start: tensor<16xf32>) -> tensor<16xf32> {
      %0 = linalg.reduce { arith.maximumf } ins(%x : tensor<24x16x16xf32>) outs(%start : tensor<16xf32>)
        dimensions = [0, 1]
      return %0 : tensor<16xf32>
    }"""
    command = ["iree-lite-compile", "--cpu=znver4", "--emit=asm"]
    assert "vmaxps" in subprocess.run(command, input=text, capture_output=True, text=True, timeout=120).stdout


def test_compiling_frees_what_llvm_allocated():
    class Usage(ctypes.Structure):
        _fields_ = [
            ("before", ctypes.c_size_t * 7),
            ("in_use", ctypes.c_size_t),
            ("after", ctypes.c_size_t * 2),
        ]

    mallinfo2 = ctypes.CFUNCTYPE(Usage)(("mallinfo2", ctypes.CDLL(None)))

    def bytes_after(calls):
        for _ in range(calls):
            iree_lite.compile(SHIFT)
        gc.collect()
        return mallinfo2().in_use

    before = bytes_after(3)
    assert (bytes_after(20) - before) / 20 < 8000
