"""A stub fails, and does not crash, where IREE's runtime gives it no workgroup memory."""

import subprocess

from test_dropin import FLAGS, TOOLS, invoke, iree

from iree_lite.cli import compile

MODEL = """!t = tensor<2x40000xf32>
func.func @main(%x: !t) -> !t {
  %e = tensor.empty() : !t
  %r = iree_linalg_ext.sort dimension(1) ins(%x : !t) outs(%e : !t) {
  ^bb0(%a: f32, %b: f32):
    %first = arith.cmpf ole, %a, %b : f32
    iree_linalg_ext.yield %first : i1
  } -> !t
  return %r : !t
}"""


def test_the_inline_runtime_gets_a_failure(tmp_path):
    model, sources, stubs, built = (tmp_path / name for name in ("m.mlir", "sources", "stubs", "m.vmfb"))
    model.write_text(MODEL)
    flags = [*FLAGS, "--iree-execution-model=inline-dynamic", "-o", built]
    dump = f"--iree-hal-dump-executable-sources-to={sources}", "--compile-to=executable-configurations"
    iree("iree-compile", model, *flags, *dump)
    invoke(compile, sources, "--emit=iree", "--strict", "--workgroup-memory=1000000", "-o", stubs)
    assert "workgroup_local_memory" in "".join(path.read_text() for path in stubs.iterdir())
    iree("iree-compile", model, *flags, f"--iree-hal-substitute-executable-sources-from={stubs}")
    command = [TOOLS / "iree-run-module", f"--module={built}", "--function=main", "--input=2x40000xf32=1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode > 0 and "executable entry point returned catastrophic error 2" in done.stderr
