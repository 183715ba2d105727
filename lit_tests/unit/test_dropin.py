"""--emit=iree: a small model through the real IREE, and each reason to leave an executable to it."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from iree_lite.analysis.signature import signatures
from iree_lite.analysis.workgroups import STACK_BYTES, NoRoom, workgroups_of
from iree_lite.backend.emit import emit
from iree_lite.backend.stub import MARK
from iree_lite.cli import compile, run
from iree_lite.dropin import Settings, executable_in
from iree_lite.pipeline import Driver

TOOLS = Path(sys.executable).parent
MODEL = Path(__file__).parent / "Inputs" / "dropin_model.mlir"
FLAGS = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
FLAGS += ["--iree-llvmcpu-target-cpu=host", "--mlir-disable-threading"]


def iree(tool, *arguments):
    done = subprocess.run([TOOLS / tool, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def invoke(command, *arguments):
    return CliRunner().invoke(command.main, list(map(str, arguments)), catch_exceptions=False)


def expected(x, w, a, total, b, c):
    image = x[0].astype(np.float64)
    for _ in range(3):
        padded = np.pad(image, [(0, 0), (1, 1), (1, 1)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
        image = np.maximum(np.einsum("chwyx,fcyx->fhw", windows, w), 0)
    return total + image.reshape(96, 80) @ a, c + b @ b


def test_three_commands(tmp_path):
    sources, stubs, after = (tmp_path / name for name in ("sources", "stubs", "after.vmfb"))
    dump = f"--iree-hal-dump-executable-sources-to={sources}", "--compile-to=executable-configurations"
    iree("iree-compile", MODEL, *FLAGS, *dump, "-o", tmp_path / "before.mlir")
    count, dumped = len(list(sources.iterdir())), "".join(path.read_text() for path in sources.iterdir())
    assert all(
        feature in dumped for feature in ("util.assume.int", "readwrite", "offsets = [0, 1, 1]", "?x?")
    )
    result = invoke(compile, sources, "--emit=iree", "--strict", "-o", stubs)
    assert result.stderr == f"{count} of {count} executable(s) compiled, 0 left to IREE\n"
    written = "".join(path.read_text() for path in stubs.iterdir())
    assert len(set(re.findall(r"llvm.call (@\w+)", written))) == count
    assert (
        "workgroup_local_memory" in written and max(map(int, re.findall(r"%count = \S+ (\d+)", written))) > 1
    )
    log = iree(
        "iree-compile", MODEL, *FLAGS, f"--iree-hal-substitute-executable-sources-from={stubs}", "-o", after
    )
    assert len(re.findall("NOTE: .* substituted", log)) == count

    shapes = (1, 16, 24, 20), (16, 16, 3, 3), (80, 2000), (96, 2000), (141, 141), (141, 141)
    random = np.random.default_rng(0)
    inputs = [random.standard_normal(shape, np.float32) for shape in shapes]
    for number, array in enumerate(inputs):
        np.save(tmp_path / f"{number}.npy", array)
    files = [f"--input=@{tmp_path}/{n}.npy" for n in range(6)]
    files += [f"--output=@{tmp_path}/out{n}.npy" for n in range(2)]
    for device in ("local-sync", "local-task"):
        iree("iree-run-module", f"--module={after}", "--function=main", f"--device={device}", *files)
        for number, want in enumerate(expected(*inputs)):
            np.testing.assert_allclose(
                np.load(tmp_path / f"out{number}.npy"), want, atol=1e-5 * abs(want).max()
            )


LAYOUT = "<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer, ReadOnly>, #hal.pipeline.binding<storage_buffer>]>"  # noqa: E501
COUNT = "%x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice()"


def source(body="%r = arith.addf %in, %in : !t", type="3x5xf32", name="e", target='cpu = "x86-64"'):
    """`body` makes %r from %in. The input's offset is a push constant."""
    sizes = type.split("x")[:-1]
    box = f"offsets = {[0] * len(sizes)}, sizes = [{', '.join(sizes)}], strides = {[1] * len(sizes)}"
    readonly, writeonly = (
        f"!iree_tensor_ext.dispatch.tensor<{access}only:!t>" for access in ("read", "write")
    )
    return f"""!t = tensor<{type}>
hal.executable public @"{name}" {{
  hal.executable.variant public @v target(<"llvm-cpu", "embedded-elf-x86_64", {{{target}}}>) {{
    hal.executable.export public @"{name}_f" ordinal(0) layout(#hal.pipeline.layout{LAYOUT})
        count(%device: !hal.device) -> (index, index, index) {{
      {COUNT}
      hal.return %x, %y, %z : index, index, index
    }}
    builtin.module {{
      func.func @"{name}_f"() {{
        %word = hal.interface.constant.load layout({LAYOUT}) ordinal(0) : i32
        %wide = arith.index_castui %word : i32 to index
        %at = util.assume.int %wide[<umin = 640, umax = 640, udiv = 640>, <umin = 0, umax = 0>] : index
        %a = hal.interface.binding.subspan layout({LAYOUT}) binding(0) offset(%at) flags(ReadOnly)
          : {readonly}
        %b = hal.interface.binding.subspan layout({LAYOUT}) binding(1) : {writeonly}
        %in = iree_tensor_ext.dispatch.tensor.load %a, {box} : {readonly} -> !t
        {body}
        iree_tensor_ext.dispatch.tensor.store %r, %b, {box} : !t -> {writeonly}
        return
      }}
    }}
  }}
}}
"""


def variant_of(text):
    return executable_in(Driver().read(text, "test.mlir")).body.block.first_op


PERMUTED_GATHER = """%i = arith.constant dense<[[0, 1, 2], [2, 0, 0]]> : tensor<2x3xi32>
  %t = tensor.expand_shape %in [[0, 1, 2], [3]] output_shape [3, 3, 3, 2] : !t into tensor<3x3x3x2xf32>
  %e = tensor.empty() : tensor<2x2xf32>
  %g = iree_linalg_ext.gather dimension_map = [1, 2, 0] ins(%t, %i : tensor<3x3x3x2xf32>, tensor<2x3xi32>)
    outs(%e : tensor<2x2xf32>) -> tensor<2x2xf32>
  %r = tensor.insert_slice %g into %in[0, 0] [2, 2] [1, 1] : tensor<2x2xf32> into !t"""
CAPPED_ATTENTION = """%scale = arith.constant 1.0 : f32
  %r = iree_linalg_ext.attention <indexing_maps = [affine_map<(m, k, n, o) -> (m, k)>,
      affine_map<(m, k, n, o) -> (n, k)>, affine_map<(m, k, n, o) -> (n, o)>,
      affine_map<(m, k, n, o) -> ()>, affine_map<(m, k, n, o) -> (m, o)>]>
      ins(%in, %in, %in, %scale : !t, !t, !t, f32) outs(%in : !t) {
  ^bb0(%score: f32):
    %capped = math.tanh %score : f32
    iree_linalg_ext.yield %capped : f32
  } -> !t"""
UNSTABLE_SORT = """
  %keys, %r = iree_linalg_ext.sort dimension(1) ins(%in, %in : !t, !t) outs(%in, %in : !t, !t) {
  ^bb0(%x: f32, %y: f32, %p: f32, %q: f32):
    %first = arith.cmpf ogt, %x, %y : f32
    iree_linalg_ext.yield %first : i1
  } -> !t, !t"""
NARROWED = """%n = arith.truncf %in : !t to tensor<3x5x{0}>
  %r = arith.extf %n : tensor<3x5x{0}> to !t"""
WIDENED = """%n = arith.bitcast %in : !t to tensor<8x{0}>
  %w = arith.extf %n : tensor<8x{0}> to tensor<8xf32>
  %r = arith.fptosi %w : tensor<8xf32> to !t"""
LEFT = {
    "truncates to f8E8M0FNU": source(NARROWED.format("f8E8M0FNU")),
    "just below the least normal f4E2M1FN": source(NARROWED.format("f4E2M1FN")),
    "negative NaN of f8E4M3FN": source(WIDENED.format("f8E4M3FN"), "8xi8"),
    "low bit of each byte": source("%r = arith.andi %in, %in : !t", "8xi1"),
    "inverse of a gather's dimension_map": source(PERMUTED_GATHER, "27x2xf32"),
    "the body of an attention": source(CAPPED_ATTENTION),
    "orders ties in its own way": source(UNSTABLE_SORT),
    "iree_gpu": source("%r = iree_gpu.value_barrier %in : !t"),
    "it would call fma, which": source("%r = math.fma %in, %in, %in : !t", "8xf64"),
    "its format is 'vulkan-spirv-fb'": source().replace("embedded-elf-x86_64", "vulkan-spirv-fb"),
    "its own number of workgroups": source().replace(
        COUNT, "\n".join(f"%{axis} = arith.constant 2 : index" for axis in "xyz")
    ),
    "unknown CPU": source(target='cpu = "pentium9"'),
}


@pytest.mark.parametrize("reason", LEFT)
def test_left_to_iree(tmp_path, reason):
    (sources := tmp_path / "sources").mkdir()
    (stubs := tmp_path / "stubs").mkdir()
    (sources / "2.mlir").write_text(source())
    (sources / "10.mlir").write_text(LEFT[reason])
    (stubs / "10.mlir").write_text(f"{MARK} An earlier run wrote this.")
    strict = invoke(compile, sources, "--emit=iree", "--strict", "-o", stubs)
    assert strict.exit_code == 1 and re.match(rf".*error: .*{reason}", strict.stderr)
    assert [path.name for path in stubs.iterdir()] == ["10.mlir"]
    result = invoke(compile, sources, "--emit=iree", "-o", stubs)
    line, summary = result.stderr.splitlines()
    assert result.exit_code == 0 and re.match(rf".*10.mlir:\d+:\d+: warning: left to IREE: .*{reason}", line)
    assert summary == "1 of 2 executable(s) compiled, 1 left to IREE"
    assert [path.name for path in stubs.iterdir()] == ["2.mlir"]
    assert invoke(compile, sources / "10.mlir", "--emit=iree").stdout == LEFT[reason]


def test_bad_input_and_usage(tmp_path):
    (whole := tmp_path / "whole.mlir").write_text(source())
    (cut := tmp_path / "cut.mlir").write_text(source()[:-9])
    (empty := tmp_path / "empty").mkdir()
    for status, message, *arguments in [
        (1, "cut.mlir:1:1: error: expected one whole hal.executable", tmp_path, "-o", tmp_path / "stubs"),
        (1, "has no .mlir file", empty, "-o", tmp_path / "stubs"),
        (1, "unknown CPU", whole, "--cpu=pentium9"),
        (1, "cannot write", whole, "-o", cut / "stub.mlir"),
        (2, "-o FOLDER", tmp_path),
        (2, "overwrite their sources", tmp_path, "-o", tmp_path),
        (2, "overwrite their sources", whole, "-o", whole),
        (2, "do not go with --emit=iree", whole, "--threads=openmp"),
    ]:
        result = invoke(compile, *arguments, "--emit=iree")
        assert (result.exit_code, message in result.stderr) == (status, True), result.stderr
    assert not (tmp_path / "stubs").exists() and whole.read_text() == source()
    assert invoke(compile, whole, "--strict").exit_code == invoke(run, tmp_path, "--input=1").exit_code == 2


def test_names_stay_text_and_symbols_stay_apart(tmp_path):
    symbols = set()
    stub = tmp_path / "stub.mlir"
    for name in ("a$b", "a_b", r"a\22) {b"):
        (path := tmp_path / "source.mlir").write_text(source(name=name))
        assert invoke(compile, path, "--emit=iree", "--strict", "-o", stub).exit_code == 0
        symbols.update(re.findall(r"llvm.call @(\w+)", stub.read_text()))
    iree("iree-opt", stub)
    assert len(symbols) == 3


SQUARE = """%zero = arith.constant 0.0 : f32
%e = tensor.empty() : !t
%z = linalg.fill ins(%zero : f32) outs(%e : !t) -> !t
%r = linalg.matmul ins(%in, %in : !t, !t) outs(%z : !t) -> !t"""


def test_scratch_shrinks_to_the_limit():
    variant = variant_of(source(SQUARE, "512x512xf32"))
    module, options = Settings("znver4").lowered(variant)
    [roomy], [tight] = signatures(module), signatures(Settings("znver4", memory=0).lowered(variant)[0])
    assert tight.memory == 0 < roomy.memory <= 1 << 20 and min(tight.workgroups, roomy.workgroups) > 1
    frames = re.findall(r"subq\s+\$(\d+), %r(?:sp|11)", emit(module, options, "asm").decode())
    assert sum(map(int, frames)) < 100 << 10


def test_a_large_copy_has_workgroups():
    text = source("", "700x900xf32").replace("store %r", "store %in")
    [kernel] = signatures(Settings().lowered(variant_of(text))[0])
    assert kernel.workgroups > 1 and kernel.memory == 0


def plan(body):
    text = f"""func.func @f(%n: index) {{
      %c0 = arith.constant 0 : index
      %x = arith.constant 1.0 : f32
      %in = hal.interface.binding.subspan set(0) binding(0) type(storage_buffer) : memref<8xf32>
      %out = hal.interface.binding.subspan set(0) binding(1) type(storage_buffer) : memref<8xf32>
      {body}
      return
    }}"""
    return workgroups_of(Driver().read(text, "test.mlir").body.block.first_op)


LOOP = "scf.forall (%i) in (8) { memref.store %x, %out[%i] : memref<8xf32> }\n"


@pytest.mark.parametrize(
    ("body", "count"),
    [
        (LOOP, 8),
        ("%y = memref.load %in[%c0] : memref<8xf32>\n" + LOOP, 8),
        ("%y = memref.load %out[%c0] : memref<8xf32>\n" + LOOP, 1),
        (LOOP + "memref.copy %in, %out : memref<8xf32> to memref<8xf32>", 1),
        (
            LOOP
            + "%v = memref.cast %out : memref<8xf32> to memref<?xf32>\n"
            + "memref.store %x, %v[%c0] : memref<?xf32>",
            1,
        ),
        (LOOP + LOOP, 1),
        ("scf.forall (%j) in (8) { %y = memref.load %in[%j] : memref<8xf32> }\n" + LOOP, 1),
    ],
)
def test_workgroups_share_a_loop_only_if_nothing_else_touches_the_results(body, count):
    assert plan(body).count == count


def test_buffers_that_are_alive_together_do_not_overlap():
    def buffer(name, size, inside=""):
        type = f"memref<{size}xi8>"
        return f"%{name} = memref.alloc() : {type}\n{inside}\nmemref.dealloc %{name} : {type}\n"

    stack = f"%small = memref.alloca() : memref<64xi8>\n%large = memref.alloca() : memref<{STACK_BYTES}xi8>\n"
    loops = (f"scf.forall (%i) in (2) {{ {buffer('inner', size)} }}" for size in (1000, 64))
    found = plan(stack + buffer("outer", 100, "\n".join(loops)))
    assert [offset - STACK_BYTES for offset in found.offsets.values()] == [-STACK_BYTES, 0, 128, 128]
    assert found.memory == STACK_BYTES + 128 + 1024 + 64
    with pytest.raises(NoRoom, match="only known at run time"):
        plan("%m = memref.alloc(%n) : memref<?xi8>\nmemref.dealloc %m : memref<?xi8>")


def test_table(tmp_path):
    (tmp_path / "1.mlir").write_text(source(SQUARE, "160x160xf32", "square"))
    (tmp_path / "2.mlir").write_text(LEFT["iree_gpu"])
    (tmp_path / "3.mlir").write_text(source())
    result = invoke(run, tmp_path)
    header, square, double, summary = (line.split() for line in result.stdout.splitlines())
    assert result.exit_code == 0 and "left to IREE" in result.stderr and header[:2] == ["us", "GFLOP/s"]
    assert (square[-2:], double[-2:]) == (["ok", "square_f"], ["ok", "e_f"]) and int(square[3]) > 1
    assert " ".join(summary).startswith("2 of 2 kernel(s) agree")
    assert invoke(run, tmp_path / "3.mlir").stdout.splitlines()[1].split()[-2:] == ["ok", "e_f"]


def test_table_shows_a_wrong_kernel(tmp_path, monkeypatch):
    (path := tmp_path / "1.mlir").write_text(source())
    other, lowered = variant_of(source("%r = arith.mulf %in, %in : !t")), Settings.lowered
    monkeypatch.setattr(Settings, "lowered", lambda self, _: lowered(self, other))
    result = invoke(run, path)
    assert (
        result.exit_code == 1 and "WRONG" in result.stdout and "differs from the interpreter" in result.stderr
    )


def test_jobs_and_a_cache_leave_the_stubs_as_they_are(tmp_path):
    (sources := tmp_path / "sources").mkdir()
    for name, target in ("a", 'cpu = "znver3"'), ("b", 'cpu = "haswell"'), ("c", 'cpu = "pentium9"'):
        (sources / f"{name}.mlir").write_text(source(name=name, target=target))

    def stubs(folder, *flags):
        result = invoke(compile, sources, "--emit=iree", "-o", tmp_path / folder, *flags)
        return result.output, {path.name: path.read_text() for path in (tmp_path / folder).iterdir()}

    cache = f"--cache={tmp_path / 'cache'}"
    assert stubs("plain") == stubs("cold", "-j2", cache) == stubs("warm", cache)
    assert len(list((tmp_path / "cache").iterdir())) == 2
    assert stubs("plain")[1] != stubs("other", cache, "--cpu=znver4")[1]


def test_a_kernel_on_packed_elements_runs_in_iree(tmp_path):
    (model := tmp_path / "model.mlir").write_text("""func.func @f(%x: tensor<64x96xi8>) -> tensor<64x96xi8> {
      %n = flow.tensor.bitcast %x : tensor<64x96xi8> -> tensor<64x192xi4>
      %s = arith.muli %n, %n : tensor<64x192xi4>
      %r = flow.tensor.bitcast %s : tensor<64x192xi4> -> tensor<64x96xi8>
      return %r : tensor<64x96xi8>
    }""")
    sources, stubs, after = (tmp_path / name for name in ("sources", "stubs", "after.vmfb"))
    dump = f"--iree-hal-dump-executable-sources-to={sources}", "--compile-to=executable-configurations"
    iree("iree-compile", model, *FLAGS, *dump, "-o", tmp_path / "before.mlir")
    assert "xi4>" in "".join(path.read_text() for path in sources.iterdir())
    assert invoke(compile, sources, "--emit=iree", "--strict", "-o", stubs).exit_code == 0
    iree("iree-compile", model, *FLAGS, f"--iree-hal-substitute-executable-sources-from={stubs}", "-o", after)
    np.save(
        tmp_path / "x.npy", x := np.random.default_rng(0).integers(0, 256, (64, 96), np.uint8).view(np.int8)
    )
    files = f"--input=@{tmp_path / 'x.npy'}", f"--output=@{tmp_path / 'y.npy'}"
    iree("iree-run-module", f"--module={after}", "--device=local-task", "--function=f", *files)
    low, high = x.view(np.uint8) & 15, x.view(np.uint8) >> 4
    assert (np.load(tmp_path / "y.npy").view(np.uint8) == low * low & 15 | high * high << 4).all()


def test_booleans_and_small_floats_are_read_as_iree_reads_them(tmp_path):
    (model := tmp_path / "model.mlir").write_text("""
    func.func @f(%c: tensor<256xi1>, %x: tensor<256xi8>) -> tensor<256xf32> {
      %a = arith.bitcast %x : tensor<256xi8> to tensor<256xf8E5M2>
      %b = arith.bitcast %x : tensor<256xi8> to tensor<256xf8E4M3FNUZ>
      %wide_a = arith.extf %a : tensor<256xf8E5M2> to tensor<256xf32>
      %wide_b = arith.extf %b : tensor<256xf8E4M3FNUZ> to tensor<256xf32>
      %r = arith.select %c, %wide_a, %wide_b : tensor<256xi1>, tensor<256xf32>
      return %r : tensor<256xf32>
    }""")
    sources, stubs, before, after = (tmp_path / name for name in ("sources", "stubs", "before", "after"))
    iree("iree-compile", model, *FLAGS, f"--iree-hal-dump-executable-sources-to={sources}", "-o", before)
    assert invoke(compile, sources, "--emit=iree", "--strict", "-o", stubs).exit_code == 0
    iree("iree-compile", model, *FLAGS, f"--iree-hal-substitute-executable-sources-from={stubs}", "-o", after)
    np.arange(256, dtype=np.uint8).tofile(every_byte := tmp_path / "bytes.bin")
    inputs = f"--input=256xi1=@{every_byte}", f"--input=256xi8=@{every_byte}"
    for module in before, after:
        iree("iree-run-module", f"--module={module}", "--function=f", *inputs, f"--output=@{module}.npy")
    np.testing.assert_array_equal(np.load(f"{after}.npy"), np.load(f"{before}.npy"))
