"""One's own passes inside the real pipeline, written for our classes or for xDSL's."""

import numpy as np
import pytest
from test_commands import PLUGIN, invoke
from test_dispatches import perceptron
from test_dropin import source as executable
from xdsl.dialects import arith
from xdsl.pattern_rewriter import RewritePattern, op_type_rewrite_pattern

import iree_lite
from iree_lite.cli import compile, opt, run

KERNEL = """func.func @f(%x: tensor<19xf32>) -> tensor<19xf32> {
  %y = arith.addf %x, %x : tensor<19xf32>
  return %y : tensor<19xf32>
}"""
X = np.arange(19, dtype=np.float32)
SCALE = '''
from __future__ import annotations
from dataclasses import dataclass
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, f32
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.dialects.linalg.ops import GenericOp, YieldOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern
from xdsl.pattern_rewriter import op_type_rewrite_pattern

class ScaleResult(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: GenericOp, rewriter: PatternRewriter):
        from factor import FACTOR
        if any(kind != IteratorTypeAttr.parallel() for kind in op.get_iterator_types()):
            return
        body = op.body.clone()
        end = body.block.last_op
        assert isinstance(end, YieldOp)
        factor = arith.ConstantOp(FloatAttr(FACTOR, f32))
        product = arith.MulfOp(end.operands[0], factor)
        body.block.erase_op(end)
        body.block.add_ops([factor, product, YieldOp(product)])
        new = GenericOp(op.inputs, op.outputs, body, op.indexing_maps, op.iterator_types, op.result_types)
        rewriter.replace(op, new)

@dataclass(frozen=True)
class Scale(ModulePass):
    """Scale the result of each elementwise op. No pass is like it, since it changes the meaning."""
    name = "scale"
    times: int = 1
    def apply(self, ctx, op):
        for _ in range(self.times):
            PatternRewriteWalker(ScaleResult(), apply_recursively=False).rewrite_module(op)
        op.verify()
'''


@pytest.fixture
def scale(tmp_path):
    (folder := tmp_path / "my passes").mkdir()
    (folder / "factor.py").write_text("FACTOR = 3.0")
    (folder / "scale.py").write_text(SCALE)
    return folder / "scale.py"


def code(*flags, text=KERNEL):
    result = invoke(compile, "--emit=obj", *flags, text=text)
    assert result.exit_code == 0, result.stderr
    return result.stdout_bytes


@pytest.mark.parametrize("stage", ["normalize", "graph", "schedule", "tile"])
def test_an_xdsl_pass_matches_and_builds_xdsls_classes(scale, stage):
    program = iree_lite.compile(KERNEL, plugins=[scale], passes_after={stage: "scale{times=2},cse"})
    np.testing.assert_array_equal(program(X), X * 18)


def test_a_class_is_a_plugin_too(tmp_path):
    class AddToMul(RewritePattern):
        @op_type_rewrite_pattern
        def match_and_rewrite(self, op: arith.AddfOp, rewriter):
            rewriter.replace(op, arith.MulfOp(op.lhs, op.rhs))

    passes = ["vector=repeat{max=3}(add-to-mul)"]
    program = iree_lite.compile(KERNEL, plugins=[AddToMul], passes_after=passes, cache=tmp_path / "cache")
    np.testing.assert_array_equal(program(X), X * X)
    assert not (tmp_path / "cache").exists()
    with pytest.raises(iree_lite.CompileError, match="no pass is called 'add-to-mul'"):
        iree_lite.compile(KERNEL, passes_after=passes)


def test_ops_come_back_as_they_were(tmp_path):
    (plugin := tmp_path / "names.py").write_text(
        "from xdsl.passes import ModulePass\n"
        "class Names(ModulePass):\n name = 'names'\n def apply(self, ctx, module): module.verify()"
    )
    stages = [f"--passes-after={stage}=names" for stage in compile.STAGES]
    text = perceptron([40, 16])
    assert code(f"--load-pass-plugin={plugin}", *stages, text=text) == code(text=text)
    assert (
        invoke(opt, f"--load-pass-plugin={plugin}", "--names", text=text).stdout
        == invoke(opt, text=text).stdout
    )


def test_what_cannot_match_gets_a_warning(tmp_path):
    (plugin := tmp_path / "look.py").write_text(
        "from xdsl.dialects.linalg import ops\n"
        "from iree_lite.passes.base import Pass\n"
        "from iree_lite.support.diagnostics import remark\n"
        "class Look(Pass):\n name = 'look'\n def run(self, module, options):\n"
        "  [remark(op, 'seen') for op in module.walk() if isinstance(op, (ops.AddOp, ops.CopyOp))]"
    )
    copy = "linalg.copy {} ins(%x : memref<4xi8>) outs(%y : memref<4xi32>)\n".format
    body = copy("") + copy("{cast = #linalg.type_fn<cast_unsigned>}")
    text = f"func.func @f(%x: memref<4xi8>, %y: memref<4xi32>) {{\n{body}return }}"
    messages = invoke(opt, f"--load-pass-plugin={plugin}", "--look", "--remarks", text=text).stderr
    assert "look.py:7:66: warning: xDSL's AddOp will match no op: 'linalg.add' is read as" in messages
    assert "<stdin>:3:1: warning: --look does not see this op as xDSL's CopyOp: it has no 'cast'" in messages
    assert "<stdin>:2:1: remark: seen [--remarks=look]" in messages and messages.count("seen") == 1


@pytest.mark.parametrize("per_function", [False, True])
def test_jobs_and_the_cache_follow_the_plugin(scale, tmp_path, per_function):
    adding = SCALE.replace("MulfOp", "AddfOp")  # The sums start at zero.
    scale.write_text(adding.replace("    times:", f"    per_function = {per_function}\n    times:"))
    text, cache = perceptron([40, 16]), tmp_path / "cache"
    flags = [f"--load-pass-plugin={scale}", "--passes-after=graph=scale"]
    whole = code(*flags, "--verify-each", text=text)
    assert code(*flags, "-j2", f"--cache={cache}", text=text) == whole
    assert len(list(cache.iterdir())) == 1 + per_function
    assert code(*flags, f"--cache={cache}", text=text) == whole
    scale.with_name("factor.py").write_text("FACTOR = 5.0")
    assert code(*flags, f"--cache={cache}", text=text) != whole
    assert code(flags[0], f"--cache={cache}", text=text) != whole


@pytest.mark.parametrize("stage", ["normalize", "graph", "vector"])
def test_compile_to_runs_each_pipeline_once(scale, stage):
    flags = [f"--load-pass-plugin={scale}", "--passes-after=graph=scale"]
    text = invoke(compile, *flags, f"--compile-to={stage}", text=KERNEL).stdout
    assert code(*flags, text=text) == code(flags[0], text=text) == code(*flags) != code()
    without_plugin = invoke(compile, text=text)
    assert without_plugin.exit_code == (stage == "normalize")
    assert ("need their plugins" in without_plugin.stderr) == (stage == "normalize")


def test_a_pipeline_runs_on_text_that_just_left_its_stage(scale):
    flags = [f"--load-pass-plugin={scale}", "--passes-after=graph=scale"]
    assert code(*flags, text=invoke(compile, "--compile-to=graph", text=KERNEL).stdout) == code(*flags)


def test_checks_and_dumps_see_the_pass(scale, tmp_path):
    flags = [f"--load-pass-plugin={scale}", "--passes-after=tile=scale", "--mlir-print-ir-after=scale"]
    result = invoke(compile, *flags, "--check-semantics", f"--reproducer={tmp_path}", text=KERNEL)
    assert "IR Dump After scale" in result.stderr and "--scale changed the meaning of @f" in result.stderr
    assert f"--load-pass-plugin={scale}" in (tmp_path / "before.mlir").read_text()


def test_stubs_and_their_cache_follow_the_plugin(scale, tmp_path):
    def stub(*flags):
        flags = "--emit=iree", f"--cache={tmp_path / 'cache'}", f"--load-pass-plugin={scale}", *flags
        return invoke(compile, *flags, text=executable())

    plain, scaled = stub().stdout, stub("--passes-after=graph=scale").stdout
    scale.with_name("factor.py").write_text("FACTOR = 5.0")
    assert len({plain, scaled, stub("--passes-after=graph=scale").stdout}) == 3
    scale.with_name("factor.py").write_text("FACTOR = 1 / 0")
    result = stub("--passes-after=graph=scale")
    assert result.exit_code == 1 and "--scale: ZeroDivisionError" in result.stderr
    assert "factor.py:1)" in result.stderr


@pytest.mark.parametrize(
    ("command", "pipeline", "status", "message"),
    [
        (compile, "tiles=cse", 2, "with a stage among normalize, graph"),
        (run, "tile=devide", 2, "Did you mean divide"),
        (run, "tile=divide{bye=1}", 2, "divide has no option 'bye'"),
        (compile, "graph=divide{by=0}", 1, "passes.py:27)"),
        (compile, "graph=corrupt", 1, "--corrupt: the IR is no longer valid"),
    ],
)
def test_faults_are_named(command, pipeline, status, message):
    text = "func.func @f(%x: i32) -> i32 {\n%c = arith.constant 8 : i32\n%y = arith.addi %x, %c : i32\nreturn %y : i32 }"  # noqa: E501
    result = invoke(command, PLUGIN, f"--passes-after={pipeline}", text=text)
    assert result.exit_code == status and message in result.stderr


def test_one_command_times_a_kernel_with_and_without_a_pass(scale, monkeypatch):
    monkeypatch.setattr("iree_lite.cli.benchmark._SECONDS", 0.01)
    flags = [f"--load-pass-plugin={scale}", "--passes-after=graph=scale", "--input=19xf32=1"]
    lines = invoke(run, *flags, "--benchmark", "--expected_output=19xf32=6", text=KERNEL).stdout
    for start in ("benchmark: ", "without --passes-after: ", "speed-up from the passes: ", "[SUCCESS]"):
        assert f"\n{start}" in lines
