"""IREE's dumps of a dispatch: running them, and finding the pass at fault. The real IREE makes them."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import iree_lite
from iree_lite.cli import compile, run
from iree_lite.runtime.history import histories
from iree_lite.support.diagnostics import CompileError

TOOLS = Path(sys.executable).parent
TARGET = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
MANUAL = (Path(__file__).parents[2] / "docs" / "iree-dumps.md").read_text()
ROTATE = re.findall(r"```mlir\n(.*?)```", MANUAL, re.DOTALL)[0]
COLUMN_WALK = """
func.func @walk(%x: tensor<21x47xf32>) -> tensor<21x1xf32> {
  %c5 = arith.constant 5 : index
  %empty = tensor.empty() : tensor<21x1xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]} outs(%empty : tensor<21x1xf32>) {
  ^bb0(%out: f32):
    %i = linalg.index 0 : index
    %twice = arith.addi %i, %i : index
    %v = tensor.extract %x[%c5, %twice] : tensor<21x47xf32>
    linalg.yield %v : f32
  } -> tensor<21x1xf32>
  return %r : tensor<21x1xf32>
}"""
TRANSPOSE = """
func.func @transpose(%x: tensor<16x24xf32>) -> tensor<24x16xf32> {
  %empty = tensor.empty() : tensor<24x16xf32>
  %r = linalg.transpose ins(%x : tensor<16x24xf32>) outs(%empty : tensor<24x16xf32>) permutation = [1, 0]
  return %r : tensor<24x16xf32>
}"""
PRODUCTS = """
!x = tensor<19x7xf32>
!w = tensor<7x32xf32>
!y = tensor<19x32xf32>
!v = tensor<32x7xf32>
func.func @products(%x: !x, %w: !w, %y: !y, %v: !v) -> !x {
  %p = linalg.matmul ins(%x, %w : !x, !w) outs(%y : !y) -> !y
  %q = linalg.matmul ins(%p, %v : !y, !v) outs(%x : !x) -> !x
  return %q : !x
}"""
LONE = """
#layout = #hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer>]>
func.func @lone() {{
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %out = hal.interface.binding.subspan layout(#layout) binding(0) : memref<4xindex>
  %x = hal.interface.workgroup.id[0] : index
  %count = hal.interface.workgroup.count[0] : index
  {}
  return
}}"""
STORE = "memref.store %{0}, %out[%{0}] : memref<4xindex>"


def iree_compile(text, *flags):
    command = [TOOLS / "iree-compile", "-", *TARGET, "--mlir-disable-threading", *flags]
    done = subprocess.run(command, input=text.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-2000:]
    return done.stderr.decode()


def dumps_of(text, cpu="znver4"):
    flags = f"--iree-llvmcpu-target-cpu={cpu}", "--compile-to=executable-targets"
    return iree_compile(text, *flags, "--mlir-print-ir-after-all")


def bisect(text, *flags):
    return CliRunner().invoke(run.main, ["-", "--bisect", *flags], input=text, catch_exceptions=False)


@pytest.fixture(scope="module")
def transposed():
    return dumps_of(TRANSPOSE, "znver3")


@pytest.mark.parametrize("text, element", [(ROTATE, "[3]"), (COLUMN_WALK, "[1]")], ids=["rotate", "walk"])
def test_generic_vectorization_is_at_fault(text, element):
    result = bisect(dumps_of(text))
    assert result.exit_code == 1
    assert "0 could not run, then GenericVectorizationPass changes the result" in result.stdout
    assert re.search(r"\d+:1: error: GenericVectorizationPass changed the meaning of @", result.stderr)
    assert f"result 0 at {element}" in result.stderr


def test_every_dump_of_a_right_compilation_agrees(transposed):
    assert "vblendps" in transposed and "hal.interface.workgroup.id" in transposed
    result = bisect(transposed)
    assert result.exit_code == 0
    assert int(re.findall(r"(\d+) of \1 dumps agree, 0 could not run", result.stdout)[0]) > 80


def test_dumps_that_cannot_run_are_listed_and_widen_the_blame(transposed):
    first, second, third = (dump.text for dump in histories(transposed, "")[0].dumps[2:5])
    unreadable = second.replace("tensor.empty", "tensor.unheard_of")
    result = bisect(f"{first}\n{unreadable}\n")
    assert result.exit_code == 0
    assert "1 of 2 dumps agree, 1 could not run" in result.stdout and "tensor.unheard_of" in result.stdout

    without_store = re.sub(r".*dispatch\.tensor\.store.*", "", third)
    result = bisect(f"{first}\n{unreadable}\n{without_store}\n")
    assert result.exit_code == 1
    assert "one of the passes from CreateDispatchConfigPass to TypePropagationPass" in result.stderr
    assert bisect(unreadable).exit_code == 1
    assert "has no dump of a dispatch" in bisect(TRANSPOSE).stderr


def test_dumps_compile(transposed):
    dumps = histories(transposed, "")[0].dumps
    count = re.findall(r"workgroup_count_hint\((\d+)\)", transposed)[0]
    x = np.arange(16 * 24, dtype=np.float32).reshape(16, 24)
    for dump in [*dumps[::17], dumps[-1]]:
        function = iree_lite.compile(dump.text, workgroup_count=[int(count), 1, 1]).only
        [shape, _] = (parameter.shape for parameter in function.interface.parameters())
        assert np.array_equal(function(x.reshape(shape)), x.T), dump.pass_name


@pytest.mark.parametrize("load", [iree_lite.interpret, iree_lite.compile])
@pytest.mark.parametrize(
    "body",
    [
        STORE.format("x"),
        f"scf.for %i = %x to %c4 step %c1 {{ {STORE.format('i')} }}",
        f"scf.for %i = %x to %c4 step %count {{ {STORE.format('x')} }}",
    ],
)
def test_a_lone_function_asks_for_its_count(load, body):
    with pytest.raises(CompileError, match=r":7:8: error: .* give --workgroup-count=X,Y,Z"):
        load(LONE.format(body))()
    assert list(load(LONE.format(body), workgroup_count=[4, 1, 1])()) == [0, 1, 2, 3]


@pytest.mark.parametrize("load", [iree_lite.interpret, iree_lite.compile])
def test_branches_that_step_by_the_count_need_none(load):
    body = f"""cf.br ^test(%x : index)
    ^test(%i: index):
      %more = arith.cmpi slt, %i, %c4 : index
      cf.cond_br %more, ^trip, ^end
    ^trip:
      {STORE.format("i")}
      %next = arith.addi %i, %count : index
      cf.br ^test(%next : index)
    ^end:"""
    assert list(load(LONE.format(body))()) == [0, 1, 2, 3]


@pytest.mark.parametrize("load", [iree_lite.interpret, iree_lite.compile])
def test_ukernels_are_refused_by_name(load):
    generic = LONE.format('iree_codegen.ukernel.generic "iree_uk_mmt4d" outs(%out : memref<4xindex>)')
    call = LONE.format("func.call @iree_uk_mmt4d() : () -> ()")
    call += "\nfunc.func private @iree_uk_mmt4d() attributes {hal.import.bitcode = true}"
    for text in (generic, call):
        with pytest.raises(CompileError, match='ukernel "iree_uk_mmt4d" is not supported'):
            load(text)()


def test_stubs_under_data_tiling(tmp_path):
    """IREE's own kernels pack the operands, and ours multiply them. Then the other way round."""
    flags = "--iree-llvmcpu-target-cpu=host", "--iree-opt-data-tiling"
    sources, stubs = tmp_path / "sources", tmp_path / "stubs"
    iree_compile(PRODUCTS, *flags, f"--iree-hal-dump-executable-sources-to={sources}", "-o", tmp_path / "own")
    assert "iree_encoding.layout" in (sources / "module_products_dispatch_0.mlir").read_text()

    random = np.random.default_rng(0)
    x, w, y, v = arrays = [
        random.standard_normal(s, np.float32) for s in [(19, 7), (7, 32), (19, 32), (32, 7)]
    ]
    for number, array in enumerate(arrays):
        np.save(tmp_path / f"{number}.npy", array)
    for ours in ("dispatch", "encoding"):
        (folder := stubs / ours).mkdir(parents=True)
        for source in sources.glob(f"*{ours}*"):
            result = CliRunner().invoke(
                compile.main, [str(source), "--emit=iree", "--strict", "-o", str(folder)]
            )
            assert result.exit_code == 0, result.stderr
        substitute = f"--iree-hal-substitute-executable-sources-from={folder}"
        assert "substituted" in iree_compile(PRODUCTS, *flags, substitute, "-o", tmp_path / "mixed")
        command = [TOOLS / "iree-run-module", "--module=mixed", "--function=products", "--output=@r.npy"]
        subprocess.run([*command, *(f"--input=@{n}.npy" for n in range(4))], cwd=tmp_path, check=True)
        np.testing.assert_allclose(np.load(tmp_path / "r.npy"), (x @ w + y) @ v + x, atol=1e-4)
