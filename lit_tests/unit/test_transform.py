"""Transform scripts: the loops that iree-opt makes, the results of before, and code that compiles."""

import random
import re
import shutil
import subprocess

import numpy as np
import pytest

import iree_lite
from iree_lite.analysis.values import Facts
from iree_lite.dialects.upstream import linalg, scf, tensor
from iree_lite.passes.syntax import parse_steps
from iree_lite.pipeline import Driver, find_pass
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.printing import print_module
from iree_lite.target.machines import Options, target_for

H = "!transform.any_op"
FOR = '!transform.op<"scf.for">'


def layer(m="14", n="8", k="12"):
    """A fill, a matmul, and a generic that reads the product, a second input and its own indices."""
    a, b, c = f"tensor<{m}x{k}xi32>", f"tensor<{k}x{n}xi32>", f"tensor<{m}x{n}xi32>"
    return f"""
    func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %one = arith.constant 1 : i32
      %f = linalg.fill ins(%one : i32) outs(%c : {c}) -> {c}
      %m = linalg.matmul ins(%a, %b : {a}, {b}) outs(%f : {c}) -> {c}
      %r = linalg.generic {{iterator_types = ["parallel", "parallel"], indexing_maps = [
          affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>]}} ins(%m : {c}) outs(%c : {c}) {{
      ^bb0(%x: i32, %y: i32):
        %i = linalg.index 0 : index
        %w = arith.index_cast %i : index to i32
        %p = arith.muli %x, %w : i32
        %s = arith.subi %p, %y : i32
        linalg.yield %s : i32
      }} -> {c}
      return %r : {c}
    }}"""


CONVOLUTION = """
func.func @f(%x: tensor<1x9x9x2xi32>, %w: tensor<3x3x2x4xi32>, %o: tensor<1x5x5x4xi32>)
    -> tensor<1x5x5x4xi32> {
  %zero = arith.constant 0 : i32
  %p = tensor.pad %x low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%a: index, %b: index, %c: index, %d: index):
    tensor.yield %zero : i32
  } : tensor<1x9x9x2xi32> to tensor<1x11x11x2xi32>
  %f = linalg.fill ins(%zero : i32) outs(%o : tensor<1x5x5x4xi32>) -> tensor<1x5x5x4xi32>
  %r = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
    ins(%p, %w : tensor<1x11x11x2xi32>, tensor<3x3x2x4xi32>)
    outs(%f : tensor<1x5x5x4xi32>) -> tensor<1x5x5x4xi32>
  return %r : tensor<1x5x5x4xi32>
}"""
ON_MEMREFS = """
func.func @f(%a: memref<14x12xi32>, %b: memref<12x8xi32>, %c: memref<14x8xi32>) {
  linalg.matmul ins(%a, %b : memref<14x12xi32>, memref<12x8xi32>) outs(%c : memref<14x8xi32>)
  return
}"""
SHAPES = {
    layer(): [(14, 12), (12, 8), (14, 8)],
    layer("?", "?", "?"): [(7, 9), (9, 5), (7, 5)],
    CONVOLUTION: [(1, 9, 9, 2), (3, 3, 2, 4), (1, 5, 5, 4)],
    ON_MEMREFS: [(14, 12), (12, 8), (14, 8)],
}
STATIC, DYNAMIC = list(SHAPES)[:2]
MATCHES = {"mm": "linalg.matmul", "fill": "linalg.fill", "gen": "linalg.generic", "func": "func.func"}
MATCHES["conv"] = "linalg.conv_2d_nhwc_hwcf"


def script(program, steps):
    """A file in which each step, one between semicolons, has its `transform.` and its types filled in."""
    lines = [f'%{name} = structured.match ops{{["{op}"]}} in %root' for name, op in MATCHES.items()]
    body = []
    for line in [*lines, *steps.split(";")]:
        results, op = re.fullmatch(r"\s*((?:%\w+,? )+= )?(.*?)\s*", line).groups("")
        types = [", ".join([H] * part.count("%")) for part in (op, results)]
        if "!transform" not in op:
            op += f" : ({types[0]}) -> ({types[1]})" if results else f" : {types[0]}"
        body.append(f"{results}transform.{op}")
    return "\n".join(
        [
            f"{program}\nmodule attributes {{transform.with_named_sequence}} {{",
            f"transform.named_sequence @__transform_main(%root: {H} {{transform.consumed}}) {{",
            *body,
            "transform.yield\n}}",
        ]
    )


def transformed(text, passes="transform-interpreter", **options):
    driver = Driver(verify_each=True)
    module = driver.read(text, "<test>")
    driver.run(parse_steps(passes, find_pass), module, Options(target_for("host"), **options))
    return module


def results_of(load, text, program):
    rng = np.random.default_rng(0)
    inputs = [rng.integers(-9, 9, shape, dtype=np.int32) for shape in SHAPES[program]]
    results = load(text).only.results(*inputs)
    return [np.asarray(result).tolist() for result in (inputs[2:] if program == ON_MEMREFS else results)]


def peel(loop, settings=""):
    return f"%c = cast {loop} : {H} to {FOR}; %main, %rest = loop.peel %c {settings} : ({FOR}) -> ({H}, {H})"


def tile(op, sizes, name="t", more=""):
    loops = "".join(f", %{name}{n}" for n in range(sum(map(bool, sizes))))
    return f"%{name}{loops} = structured.tile_using_for {op} tile_sizes {list(sizes)} {more}"


CANONICALIZE = "apply_patterns to %func { transform.apply_patterns.canonicalization } apply_cse"
MARK = 'annotate %main "test.main"; annotate %rest "test.rest"'
SAME_AS_MLIR = {
    "tile": (STATIC, tile("%mm", [4, 4, 5])),
    "tile one trip": (STATIC, tile("%mm", [14, 0, 12])),
    "tile interchanged": (STATIC, tile("%mm", [4, 2, 3], more="interchange = [2, 0, 1]")),
    "tile twice": (STATIC, f"{tile('%mm', [8, 4])}; {tile('%t', [2, 0, 1], 'u')}"),
    "tile dynamic": (DYNAMIC, f"{tile('%mm', [4, 0, 2])}; {tile('%gen', [3, 2], 'u')}"),
    "tile memrefs": (ON_MEMREFS, tile("%mm", [4, 4, 5])),
    "tile convolution": (CONVOLUTION, tile("%conv", [0, 2, 0, 2, 1])),
    "forall sizes": (STATIC, "%t, %l = structured.tile_using_forall %mm tile_sizes [4, 2]"),
    "forall threads": (STATIC, "%t, %l = structured.tile_using_forall %mm num_threads [3, 2]"),
    "forall idle threads": (STATIC, "%t, %l = structured.tile_using_forall %gen num_threads [10]"),
    "forall dynamic": (DYNAMIC, "%t, %l = structured.tile_using_forall %mm num_threads [6, 2]"),
    "fuse": (STATIC, "%t, %i, %j = structured.fuse %gen tile_sizes [4, 2] interchange [1, 0]"),
    "fuse forall": (STATIC, "%t, %l = structured.fuse %gen tile_sizes [4, 2] use_forall"),
    "fuse output": (DYNAMIC, "%t, %i, %j = structured.fuse %mm tile_sizes [4, 2]"),
    "fuse into forall": (
        STATIC,
        """%t, %l = structured.tile_using_forall %gen tile_sizes [4, 4];
        %m, %l1 = structured.fuse_into_containing_op %mm into %l;
        %f, %l2 = structured.fuse_into_containing_op %fill into %l1;"""
        + tile("%m", [0, 0, 4], "k"),
    ),
    "fuse into output": (
        DYNAMIC,
        """%t, %l = structured.tile_using_forall %mm tile_sizes [4, 4];
        %f, %l2 = structured.fuse_into_containing_op %fill into %l""",
    ),
    "interchange": (
        STATIC,
        """%g = structured.generalize %mm; %i = structured.interchange %g iterator_interchange = [2, 0, 1];
        %j = structured.interchange %gen iterator_interchange = [1, 0];"""
        + tile("%i", [3, 7]),
    ),
    "pad": (
        STATIC,
        tile("%mm", [4, 0, 5])
        + """; %p, %pads, %copy = structured.pad %t <padding_values = [0 : i32, 0 : i32, 0 : i32],
        padding_dimensions = [0, 1, 2]>""".replace("\n", ""),
    ),
    "pad to multiples": (
        STATIC,
        "%p, %pads, %copy = structured.pad %mm pad_to_multiple_of [4, 8] "
        '<padding_dimensions = [0, 2], nofold_flags = [1, 1, 1], copy_back_op = "linalg.copy">',
    ),
    "pad no dimensions": (
        STATIC,
        tile("%mm", [4]) + '; %p, %q, %r = structured.pad %t <copy_back_op = "none">',
    ),
    "split": (
        STATIC,
        "%e, %f, %s, %j = structured.split_reduction %mm <split_factor = 4, insert_split_dimension = 1>",
    ),
    "split inner": (
        STATIC,
        "%e, %f, %s, %j = structured.split_reduction %mm <split_factor = 3, inner_parallel>",
    ),
    "peel": (STATIC, f"{tile('%mm', [4])}; {peel('%t0')}; {MARK}"),
    "peel front": (STATIC, f"{tile('%mm', [4])}; {peel('%t0', 'peel_front = true')}; {MARK}"),
    "peel dynamic": (DYNAMIC, f"{tile('%mm', [4])}; {peel('%t0')}"),
    "peel and canonicalize": (STATIC, f"{tile('%mm', [4])}; {peel('%t0')}; {CANONICALIZE}"),
    "unroll": (STATIC, f"{tile('%mm', [0, 0, 1])}; loop.unroll %t0 factor = 5"),
    "unroll one left": (STATIC, f"{tile('%mm', [2])}; loop.unroll %t0 factor = 3"),
    "unroll wholly": (STATIC, f"{tile('%mm', [7, 2])}; loop.unroll %t1 factor = 4"),
    "unroll dynamic": (DYNAMIC, f"{tile('%mm', [0, 0, 2])}; loop.unroll %t0 factor = 2"),
    "filters": (
        STATIC,
        f"""%all = structured.match interface{{LinalgOp}} in %root;
        %first, %others = split_handle %all overflow_result = 1; {tile("%first", [7])};
        %g = structured.match interface{{LinalgOp}} filter_operand_types = [tensor<14x8xi32>] in %root;
        {tile("%g", [0, 4], "u")}""",
    ),
    "handles": (
        STATIC,
        f"""%p = get_producer_of_operand %mm[2]; %c = get_consumers_of_result %mm[0];
        %both = merge_handles deduplicate %p, %c, %fill : {H}; %x, %y = split_handle %both;
        {tile("%x", [2])}; {tile("%y", [0, 4], "u")}; %l = get_parent_op %u <op_name = "scf.for">;
        loop.unroll %l factor = 2""",
    ),
}
OUR_OWN = {
    "vectorize": (STATIC, f"{tile('%mm', [2, 8, 4])}; structured.vectorize %t; structured.vectorize %gen"),
    "vector sizes": (DYNAMIC, f"{tile('%mm', [2, 8, 1])}; structured.vectorize %t vector_sizes [2, 8, 1]"),
    "vectorize children": (
        CONVOLUTION,
        "%t, %l = structured.fuse %conv tile_sizes [0, 2];"
        "%v = structured.vectorize_children_and_apply_patterns %func <vectorize_padding>",
    ),
    "older spellings": (
        STATIC,
        "%g, %l = structured.fuse %gen {tile_sizes = [4, 0], tile_interchange = [0, 1]};"
        '%m = structured.match ops{["linalg.matmul"]} in %l; %t, %k = structured.tile_using_for %m [0, 0, 5];'
        "%p, %q, %r = structured.pad %t {padding_dimensions = [2], pack_paddings = [1, 1, 0]};"
        "loop.unroll %k {factor = 2}",
    ),
    "fuse and reduce": (STATIC, "%t, %i, %k = structured.fuse %mm tile_sizes [4, 0, 5]"),
    "handle outlives canonicalization": (
        STATIC,
        f"{tile('%mm', [4])}; {peel('%t0')}; %m = structured.match interface{{LinalgOp}} in %main;"
        f"{CANONICALIZE}; {tile('%m', [2], 'u')}; %parent = get_parent_op %u0; %one = split_handle %parent "
        "pass_through_empty_handle = false",
    ),
    "pass": (
        STATIC,
        '%g = apply_registered_pass "tile" with options = {sizes = [3, 5], fuse = true} to %func',
    ),
    "bufferize": (
        ON_MEMREFS,
        "%b = bufferization.one_shot_bufferize layout{IdentityLayoutMap} %root "
        "<bufferize_function_boundaries = true>",
    ),
}
CASES = SAME_AS_MLIR | OUR_OWN


def outline(module):
    """The loops with their bounds and steps, the ops in each, and those ops' sizes. None is dynamic."""
    facts = Facts()

    def visit(op):
        inside = [item for region in op.regions for inner in region.ops for item in visit(inner)]
        if isinstance(op, scf.ForOp):
            return [
                ("for", [facts.of(value).constant for value in op.operands[:3]], [*op.attributes], inside)
            ]
        if isinstance(op, scf.ForallOp):
            return [
                ("forall", [[form.constant for form in part] for part in facts.forall_bounds(op)], inside)
            ]
        if isinstance(op, linalg.StructuredOp):
            return [(op.name, op.iterators, [max(size, -1) for size in op.loop_sizes], op.maps)]
        return [(op.name, str(op.result.type))] if isinstance(op, tensor.PadOp) else inside

    return visit(next(op for op in module.ops if op.name == "func.func"))


@pytest.mark.skipif(not shutil.which("iree-opt"), reason="IREE is not installed")
def test_the_loops_are_those_of_iree_opt():
    """IREE is given the scripts as we print them. What it prints is read back, scripts and all."""
    texts = [print_module(transformed(script(*case), "")) for case in CASES.values()]
    runs = [("--transform-interpreter", texts[: len(SAME_AS_MLIR)]), ("--cse", texts[len(SAME_AS_MLIR) :])]
    printed = []
    for flag, inputs in runs:
        command = ["iree-opt", flag, "--split-input-file"]
        run = subprocess.run(command, input="// -----\n".join(inputs), text=True, capture_output=True)
        assert run.returncode == 0, run.stderr
        printed += run.stdout.split("// -----\n")
    modules = [transformed(text, "") for text in printed]
    # MLIR leaves dead ops behind.
    theirs = {
        name: outline(transformed(print_module(m), "drop-transform-scripts,cse"))
        for name, m in zip(SAME_AS_MLIR, modules)
    }
    ours = {
        name: outline(transformed(text, "transform-interpreter,drop-transform-scripts,cse"))
        for name, text in zip(SAME_AS_MLIR, texts)
    }
    assert ours == theirs


@pytest.mark.parametrize("name", CASES)
def test_results_stay_the_same(name):
    program, steps = CASES[name]
    after = print_module(transformed(script(program, steps)))
    assert results_of(iree_lite.interpret, after, program) == results_of(
        iree_lite.interpret, program, program
    )


@pytest.mark.parametrize(
    "name", ["fuse into forall", "fuse output", "forall dynamic", "pad", "vector sizes", "vectorize children"]
)
def test_the_compiler_finishes_the_result(name):
    program, steps = CASES[name]
    after = print_module(transformed(script(program, steps)))
    assert "transform.named_sequence" in after
    assert results_of(iree_lite.compile, after, program) == results_of(iree_lite.interpret, program, program)


REFUSED = {
    "the handle %mm is stale: 'transform.structured.tile_using_for' at <test>": (
        f"{tile('%mm', [4])}; {tile('%mm', [2], 'u')}"
    ),
    "the handle %t is stale: 'transform.loop.unroll'": (
        f"{tile('%mm', [4])}; loop.unroll %t0 factor = 2; structured.vectorize %t"
    ),
    "it has 3 loops, but 4 sizes": tile("%mm", [1, 1, 1, 1]),
    "sizes cannot be negative": tile("%mm", [-1]),
    "is not a permutation": tile("%mm", [2], more="interchange = [1, 1]"),
    "needs 3 results": "%t, %l = structured.tile_using_for %mm tile_sizes [2, 2]",
    "it cannot be tiled": tile("%func", [2]),
    "scalable sizes are not supported": "%t, %l = structured.tile_using_for %mm tile_sizes [[4]]",
    "its loop 2 is a reduction": "%t, %l = structured.tile_using_forall %mm tile_sizes [2, 0, 2]",
    "the trips may not take each part once": (
        f"{tile('%mm', [2, 0, 4])}; %f, %l = structured.fuse_into_containing_op %fill into %t0"
    ),
    "the containing op does not use it": (
        f"{tile('%mm', [2])}; %f, %l = structured.fuse_into_containing_op %gen into %t0"
    ),
    "generalize it first": "%i = structured.interchange %mm iterator_interchange = [1, 0, 2]",
    "not a known multiple of 5": "%e, %f, %s, %j = structured.split_reduction %mm {split_factor = 5}",
    "does not support 'use_alloc'": "%e, %f, %s, %j = structured.split_reduction %mm <use_alloc>",
    "does not support 'apply_cleanup'": "%t, %l = structured.fuse %gen tile_sizes [2] apply_cleanup",
    "needs an integer for 'factor'": f'{tile("%mm", [4])}; loop.unroll %t0 {{factor = "2"}}',
    "is not a number of type i32": "%p, %q, %r = structured.pad %mm {padding_values = [0.0, 0.0, 0.0]}",
    "a positive vector size for each of its 3 loops": "structured.vectorize %mm vector_sizes [4]",
    "it is not a structured linalg op or a pad": "structured.vectorize %func",
    "both a whole step and a partial one": f"{tile('%mm', [7])}; {peel('%t0')}",
    "does not suit a handle of type": f"%c = cast %mm : {H} to {FOR}",
    "it expects 2 ops, but the handle has 1": "%x, %y = split_handle %mm",
    "it has no such parent": '%p = get_parent_op %mm <op_name = "scf.for">',
    "no op produces its operand 0": "%p = get_producer_of_operand %mm[0]",
    "the same op twice": f"%two = merge_handles %mm, %mm : {H}; %g = structured.generalize %two",
    "no pass is called 'lower-affine'": '%g = apply_registered_pass "lower-affine" to %func',
    "cse has no option 'fast'": '%g = apply_registered_pass "cse" with options = {fast} to %func',
    "only bufferize_function_boundaries = true": "%b = bufferization.one_shot_bufferize %root",
    "no named sequence @absent": f"include @absent failures(propagate) (%mm) : ({H}) -> ()",
    "'transform.structured.promote' is unknown or not supported": "%p = structured.promote %mm",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_is_at_the_line_of_the_script(message):
    text = script(STATIC, REFUSED[message])
    with pytest.raises(CompileError, match=re.escape(message)) as caught:
        transformed(text)
    assert caught.value.diagnostic.position.line == text.split("\n").index("transform.yield")


def test_strict_fp_keeps_the_order_of_a_sum():
    program = CONVOLUTION.replace("i32", "f32").replace("constant 0", "constant 0.0")
    transformed(script(program, tile("%conv", [0, 2, 0, 0, 1, 2])), strict_fp=True)
    reordering = script(program, tile("%conv", [0, 2, 0, 0, 0, 2]))
    transformed(reordering)
    with pytest.raises(CompileError, match="would reorder a reduction"):
        transformed(reordering, strict_fp=True)
    with pytest.raises(CompileError, match="vector sizes cannot be used: they would reorder"):
        transformed(
            script(program, "structured.vectorize %conv vector_sizes [1, 1, 1, 4, 3, 3, 2]"), strict_fp=True
        )


def test_a_linalg_ext_op_is_tiled_along_its_parallel_loops_only():
    program = """
    func.func @f(%x: tensor<5x6xi32>) -> tensor<5x6xi32> {
      %r = iree_linalg_ext.sort dimension(1) outs(%x : tensor<5x6xi32>) {
      ^bb0(%a: i32, %b: i32):
        %less = arith.cmpi slt, %a, %b : i32
        iree_linalg_ext.yield %less : i1
      } -> tensor<5x6xi32>
      return %r : tensor<5x6xi32>
    }"""
    find = "%sort = structured.match interface{TilingInterface} in %func;"
    after = print_module(transformed(script(program, find + tile("%sort", [2]))))
    rows = np.random.default_rng(0).integers(-99, 99, (5, 6), dtype=np.int32)
    assert "scf.for" in after
    assert np.array_equal(iree_lite.interpret(after).only(rows), np.sort(rows))
    with pytest.raises(CompileError, match="does not apply"):
        transformed(script(program, find + tile("%sort", [0, 2])))


def random_steps(rng):
    """Tile the last op with its producers, and then rewrite the matmul's tile or its loop in some way."""
    sizes = [rng.choice([1, 2, 3, 5, 16]) for _ in range(2)]
    inner = [rng.choice([0, 1, 3]), rng.choice([0, 2]), rng.choice([1, 4, 5])]
    outer = rng.choice(["tile_sizes", "num_threads"])
    first = [
        f"%g, %l, %l1 = structured.fuse %gen tile_sizes {sizes}",
        f"%g, %l = structured.tile_using_forall %gen {outer} {sizes};"
        "%fused, %l1 = structured.fuse_into_containing_op %mm into %l",
    ]
    last = [
        f"loop.unroll %t0 factor = {rng.randint(1, 4)}",
        "structured.vectorize %t",
        "%p, %q, %r = structured.pad %t pad_to_multiple_of [2, 4] <padding_dimensions = [0, 2]>",
        "%x = structured.generalize %t; %y = structured.interchange %x iterator_interchange = [1, 2, 0]",
        CANONICALIZE,
    ]
    find = '%m = structured.match ops{["linalg.matmul"]} in %l'
    return "; ".join([rng.choice(first), find, tile("%m", inner), rng.choice(last)])


def test_random_scripts_keep_the_results():
    rng = random.Random(0)
    for _ in range(10):
        program, steps = rng.choice([STATIC, DYNAMIC]), random_steps(rng)
        after = print_module(transformed(script(program, steps)))
        expected = results_of(iree_lite.interpret, program, program)
        assert results_of(iree_lite.interpret, after, program) == expected, steps
