"""The rewrites on generated programs, judged by the interpreter."""

import itertools
import random

import numpy as np
import pytest

import iree_lite
from iree_lite.passes.syntax import parse_steps
from iree_lite.pipeline import Driver, find_pass
from iree_lite.support.printing import print_module
from iree_lite.target.machines import Options, target_for


def rewritten(text, passes):
    driver = Driver(verify_each=True)
    module = driver.read(text, "<test>")
    driver.run(parse_steps(passes, find_pass), module, Options(target_for("znver4")))
    return print_module(module)


def assert_same_bits(before, after, input_sets):
    expected, actual = iree_lite.interpret(before).only, iree_lite.interpret(after).only
    for inputs in input_sets:
        for want, got in zip(expected.results(*inputs), actual.results(*inputs), strict=True):
            assert (got.shape, got.tobytes()) == (want.shape, want.tobytes()), (inputs, want, got, after)


def function(arguments, lines, results):
    """`results` maps each returned value to its type."""
    types = ", ".join(results.values())
    body = "\n".join([*lines, f"return {', '.join(results)} : {types}"])
    return f"func.func @f({arguments}) -> ({types}) {{\n{body}\n}}"


def random_graph(rng, size):
    """Generics on 4x4 tensors, with every kind of map, second results, reductions and reshapes."""
    type, flat = f"tensor<{size}x{size}xi32>", f"tensor<{size}x{size}x{size}xi32>"
    values, lines = ["%x", "%y"], []
    for n in range(rng.randint(2, 6)):
        inputs = rng.choices(values[-3:], k=rng.randint(1, 3))
        outputs = rng.choices(values, k=rng.choice([1, 1, 2]))
        reduces = rng.random() < 0.2
        reads = ["i, j"] * 6 + ["j, i"] * 2 + ["i, i", "3 - i, j", "i, 0", "i floordiv 2, j"]
        maps = [rng.choice(reads) for _ in inputs] + [rng.choice(["i, j", "j, i"]) for _ in outputs]
        if reduces:
            maps[0] = "i, k"
        names = [f"%a{k}" for k in range(len(maps))]
        body = ["%i = linalg.index 0 : index", "%t0 = arith.index_cast %i : index to i32"]
        for k in range(1, 4):
            operands = ", ".join(rng.choices([*names, *names[: len(inputs)], f"%t{k - 1}"], k=2))
            body.append(f"%t{k} = arith.{rng.choice(['addi', 'subi', 'muli'])} {operands} : i32")
        yields = rng.choices(["%t3", "%t2", "%a0"], k=len(outputs))
        spelled = ", ".join(f"affine_map<(i, j{', k' * reduces}) -> ({m})>" for m in maps)
        kinds = '"parallel", "parallel"' + ', "reduction"' * reduces
        results = [f"%r{n}_{k}" for k in range(len(outputs))]
        lines.append(f"""
            {", ".join(results)} = linalg.generic {{indexing_maps = [{spelled}], iterator_types = [{kinds}]}}
                ins({", ".join(inputs)} : {", ".join([type] * len(inputs))})
                outs({", ".join(outputs)} : {", ".join([type] * len(outputs))}) {{
            ^bb0({", ".join(f"{name}: i32" for name in names)}):
              {" ".join(body)} linalg.yield {", ".join(yields)} : {", ".join(["i32"] * len(yields))}
            }} -> ({", ".join([type] * len(outputs))})""")
        values += results
        if rng.random() < 0.3:
            out = rng.choice(["[0, 1], [2]", "[0], [1, 2]"])
            shape = [2, 2, 4] if out.startswith("[0, 1") else [4, 2, 2]
            wide = flat if size == "?" else f"tensor<{'x'.join(map(str, shape))}xi32>"
            sizes = ", ".join(f"%c{s}" if size == "?" else str(s) for s in shape)
            lines.append(f"""
                %w{n} = tensor.expand_shape {results[0]} [{out}] output_shape [{sizes}] : {type} into {wide}
                %m{n} = linalg.map {{arith.muli}} ins(%w{n}, %w{n} : {wide}, {wide}) outs(%w{n} : {wide})
                %c{n}_ = tensor.collapse_shape %m{n} [{out}] : {wide} into {type}""")
            values.append(f"%c{n}_")
    constants = [f"%c{n} = arith.constant {n} : index" for n in (2, 4)]
    returned = dict.fromkeys([values[-1], *rng.sample(values, rng.randint(0, 2))], type)
    return function(f"%x: {type}, %y: {type}", constants + lines, returned)


GRAPH_PASSES = [
    "fuse-elementwise",
    "fuse-elementwise{recompute}",
    "fold-reshapes-by-expansion",
    "fold-reshapes-by-expansion{for-fusion},fuse-elementwise",
    "canonicalize,cse",
]


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs(seed):
    rng = random.Random(seed)
    text = random_graph(rng, rng.choice([4, "?"]))
    inputs = np.random.default_rng(seed).integers(-99, 99, (2, 4, 4), np.int32)
    assert_same_bits(text, rewritten(text, GRAPH_PASSES[seed % len(GRAPH_PASSES)]), [inputs])


def chain(length, operand):
    type = "tensor<?xi32>"
    lines = [
        f"%v{n + 1} = linalg.map {{arith.subi}} ins({operand(n)}, %v{n} : {type}, {type}) "
        f"outs(%v{n} : {type})"
        for n in range(length)
    ]
    arguments = ", ".join(f"{name}: {type}" for name in dict.fromkeys(["%v0", *map(operand, range(length))]))
    return function(arguments, lines, {f"%v{length}": type})


def test_a_long_chain_becomes_one_op():
    after = rewritten(chain(1000, lambda n: "%x"), "fuse-elementwise")
    assert (after.count("linalg.generic"), after.count("arith.subi")) == (1, 1000)


def test_fused_ops_have_a_bounded_number_of_operands():
    text = chain(60, lambda n: f"%x{n}")
    after = rewritten(text, "fuse-elementwise")
    assert after.count("linalg.generic") == 3
    assert_same_bits(text, after, [np.arange(122, dtype=np.int32).reshape(61, 2) ** 2])


@pytest.mark.parametrize("passes", ["swap-slice-of-pad", "swap-slice-of-pad{guard=false}", "vectorize-pad"])
def test_every_slice_of_a_pad(passes):
    type = "tensor<?xindex>"
    lines = [
        "%p = tensor.pad %x low[%low] high[2] { ^bb0(%i: index): tensor.yield %i : index }",
        f"    : {type} to {type}",
        f"%r = tensor.extract_slice %p[%at] [%size] [1] : {type} to {type}",
    ]
    text = function(f"%x: {type}, %low: index, %at: index, %size: index", lines, {"%r": type})
    cases = itertools.product([0, 2], [0, 2], range(7), range(7))
    inputs = [(np.arange(n) + 50, low, at, size) for n, low, at, size in cases if at + size <= low + n + 2]
    assert_same_bits(text, rewritten(text, passes), inputs)


def test_peeling_with_any_bounds():
    lines = [
        "%r = scf.for %i = %lb to %ub step %step iter_args(%sum = %step) -> index {",
        "  %n = affine.min affine_map<(i, ub, step) -> (step, ub - i)>(%i, %ub, %step)",
        "  %next = affine.apply affine_map<(sum, n, i) -> (sum * 3 + n * 7 + i)>(%sum, %n, %i)",
        "  scf.yield %next : index }",
    ]
    text = function("%lb: index, %ub: index, %step: index", lines, {"%r": "index"})
    after = rewritten(text, "peel-loops,canonicalize")
    assert "affine.min" not in after
    assert_same_bits(text, after, itertools.product([-3, 0, 5], range(-4, 8), [1, 2, 5]))


INTEGERS = ["-128", "-7", "-1", "0", "2", "127"]
FLOATS = {
    "f32": ["0x80000000", "0.0", "0.1", "-3.0", "0x00000003", "0x7F7FFFFF", "0xFF800000"],
    "bf16": ["0x8000", "0x3F81", "0x3B80", "0x0003", "0x7F7F", "0x7F80"],
    "f16": ["0x0001", "0x3C01", "0x1000", "0x7BFF", "0x4C00"],
    "f64": ["0.1", "1.0e308", "0x0000000000000003", "-2.0"],
}


def assert_folds(type, numbers, templates):
    """Each template is tried on all pairs, and whatever is folded must be what the interpreter gives."""
    lines, results = [f"%k{n} = arith.constant {number} : {type}" for n, number in enumerate(numbers)], {}
    for template, result in templates:
        pairs = itertools.product(range(len(numbers)), repeat=2)
        for spelled in dict.fromkeys(template.format(f"%k{a}", f"%k{b}") for a, b in pairs):
            lines.append(f"%r{len(results)} = arith.{spelled}")
            results[f"%r{len(results)}"] = result
    unfolded = rewritten(function("", lines, results), "canonicalize")
    folded = {
        name: type
        for name, type in results.items()
        if f"{name} = arith." not in unfolded.replace("= arith.constant", "")
    }
    assert len(folded) > len(results) / 2
    text = function("", [line for line in lines if line[1] == "k" or line.split()[0] in folded], folded)
    assert_same_bits(text, rewritten(text, "canonicalize"), [()])


def test_integers_fold_exactly():
    names = (
        "addi subi muli divsi divui remsi remui floordivsi ceildivsi ceildivui shli shrsi shrui minui maxsi"
    )
    templates = [(f"{name} {{}}, {{}} : i8", "i8") for name in names.split()]
    templates += [(f"cmpi {predicate}, {{}}, {{}} : i8", "i1") for predicate in ("ne", "slt", "uge")]
    casts = {"extsi": "i32", "extui": "i32", "index_castui": "index", "trunci": "i1", "uitofp": "bf16"}
    assert_folds(
        "i8", INTEGERS, templates + [(f"{name} {{}} : i8 to {to}", to) for name, to in casts.items()]
    )


def test_wide_integers_round_once():
    numbers = [2**60 + 2**36 + 1, 2**60 + 2**36, -(2**63), 2**24 + 1]
    assert_folds("i64", numbers, [(f"{name} {{}} : i64 to f32", "f32") for name in ("sitofp", "uitofp")])


@pytest.mark.parametrize("type", FLOATS)
def test_floats_fold_exactly(type):
    names = ("addf", "subf", "mulf", "divf", "remf", "maximumf", "minimumf")
    templates = [(f"{name} {{}}, {{}} : {type}", type) for name in names]
    templates += [(f"cmpf {predicate}, {{}}, {{}} : {type}", "i1") for predicate in ("oeq", "ult", "ord")]
    casts = {"fptosi": "i8", "fptoui": "i8", "bitcast": f"i{type.lstrip('bf')}"}
    casts |= {"extf": "f32"} if "16" in type else {"truncf": "bf16"}
    templates += [(f"{name} {{}} : {type} to {to}", to) for name, to in casts.items()]
    assert_folds(type, FLOATS[type], templates)


def test_a_long_chain_of_tensor_arithmetic_becomes_one_generic():
    type = "tensor<5x7xi32>"
    lines = [
        f"%t{n + 1} = arith.{('muli', 'addi', 'xori')[n % 3]} %t{n}, %{'xy'[n % 2]} : {type}"
        for n in range(90)
    ]
    header = f"func.func @f(%t0: {type}, %x: {type}, %y: {type}) -> {type} {{"
    text = "\n".join([header, *lines, f"return %t90 : {type} }}"])
    merged = rewritten(text, "generalize")
    inputs = np.random.default_rng(0).integers(-99, 99, (3, 5, 7), np.int32)
    assert merged.count("linalg.generic") == 1
    assert np.array_equal(iree_lite.compile(merged)(*inputs), iree_lite.interpret(text)(*inputs))
