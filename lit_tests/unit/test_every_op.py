"""Each op in docs/ops.md is in an example that compiles, runs, and agrees with the interpreter."""

import re
import runpy
from pathlib import Path

import pytest

import iree_lite
from iree_lite.dialects.upstream import linalg
from iree_lite.pipeline import Driver
from iree_lite.runtime.generation import generated, informative_share

TESTS = Path(__file__).parents[1]
PAGE = (TESTS.parent / "docs/ops.md").read_text()
FILES = [
    *sorted((TESTS / "unit/Inputs/every_op").glob("*.mlir")),
    TESTS / "unit/Inputs/composites.mlir",
    TESTS / "passes/normalize/flow_to_tensor.mlir",
    TESTS / "dialects/upstream/affine_and_parallel.mlir",
    TESTS / "dialects/upstream/Inputs/vector_folds.mlir",
    TESTS / "dialects/upstream/Inputs/relayouts.mlir",
]


def function(name, arguments, result, line):
    """A function of one op, which may use the arguments as %a, %b and so on."""
    parameters = ", ".join(f"%{letter}: {type}" for letter, type in zip("abcde", arguments))
    return f"func.func @{name}({parameters}) -> {result} {{\n%r = {line}\nreturn %r : {result}\n}}\n"


def on_scalars(dialect, names, arity, type, result=None, spelled=None):
    operands = ", ".join(f"%{letter}" for letter in "abc"[:arity])
    return "".join(
        function(name, [type] * arity, result or type, f"{dialect}.{name} {operands} : {spelled or type}")
        for name in names.split()
    )


def casts(dialect, *rows):
    return "".join(
        on_scalars(dialect, names, 1, source, result, f"{source} to {result}")
        for names, source, result in rows
    )


def named(name, types, clause=""):
    """A linalg op whose last operand is its output."""
    types = [type if type == "i32" else f"tensor<{type}>" for type in types]
    *inputs, output = (f"%{letter}" for letter in "abcde"[: len(types)])
    operands = f"ins({', '.join(inputs)} : {', '.join(types[:-1])}) outs({output} : {types[-1]})"
    return function(name, types, types[-1], f"linalg.{name} {clause} {operands} -> {types[-1]}")


def from_signature(op):
    """Every loop has 2 trips, so an axis that a window slides along has 3 elements."""
    loops, *operands = op.SIGNATURE.replace(":", "").split(" ")
    types = ["2x" * len(axes) + "i32" for axes in operands]
    types[0] = "".join("3x" if axis.upper() in loops else "2x" for axis in operands[0]) + "i32"
    types[-1] = f"{types[-1]} "  # An output of rank 0 is a tensor all the same.
    return named(op.name.removeprefix("linalg."), types)


def elementwise(names, *types):
    return "".join(named(name, [f"5x{type}" for type in types]) for name in names.split())


COMPLEX = "complex<f32>"
GENERATED = {
    "arith": on_scalars("arith", "addf subf mulf divf remf maximumf minimumf maxnumf minnumf", 2, "f32")
    + on_scalars("arith", "maximumnumf minimumnumf", 2, "f32")
    + on_scalars("arith", "addi subi muli andi ori xori maxsi maxui minsi minui shli shrsi shrui", 2, "i32")
    + on_scalars("arith", "divsi divui ceildivsi ceildivui floordivsi remsi remui", 2, "i32")
    + on_scalars("arith", "negf", 1, "f32")
    + casts("arith", ("extf", "f32", "f64"), ("truncf", "f32", "f16"), ("convertf", "bf16", "f16"))
    + casts("arith", ("extsi extui", "i8", "i32"), ("trunci", "i32", "i8"), ("sitofp uitofp", "i32", "f32"))
    + casts("arith", ("fptosi fptoui bitcast", "f32", "i32"), ("index_cast index_castui", "i32", "index")),
    "math": on_scalars("math", "absf ceil floor round roundeven trunc sqrt rsqrt cbrt erf erfc", 1, "f32")
    + on_scalars("math", "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh", 1, "f32")
    + on_scalars("math", "asin acos atan asinh acosh atanh", 1, "tensor<16xf32>")
    + on_scalars("math", "isnan isinf isfinite", 1, "f32", "i1")
    + on_scalars("math", "copysign powf atan2", 2, "f32")
    + on_scalars("math", "fma", 3, "f32")
    + on_scalars("math", "absi ctlz cttz ctpop", 1, "i32")
    + on_scalars("math", "ipowi", 2, "i32"),
    "complex": on_scalars(
        "complex", "conj neg sign sqrt rsqrt exp expm1 log log1p sin cos tan tanh", 1, COMPLEX
    )
    + on_scalars("complex", "add sub mul div pow atan2", 2, COMPLEX)
    + on_scalars("complex", "abs angle re im", 1, COMPLEX, "f32")
    + on_scalars("complex", "eq neq", 2, COMPLEX, "i1")
    + on_scalars("complex", "create", 2, "f32", COMPLEX, COMPLEX)
    + casts("complex", ("bitcast", COMPLEX, "i64")),
    "linalg elementwise": elementwise("add sub mul div max min powf", "f32", "f32", "f32")
    + elementwise(
        "abs negf ceil floor round reciprocal square sqrt rsqrt exp log tanh erf copy", "f32", "f32"
    )
    + elementwise("div_unsigned", "i32", "i32", "i32")
    + elementwise("select", "i1", "f32", "f32", "f32"),
    "linalg products": "".join(
        from_signature(op) for op in linalg.Linalg.operations if getattr(op, "SIGNATURE", "")
    )
    + "".join(named(f"matmul_transpose_{side}", ["2x2xi32"] * 3) for side in "ab")
    + "".join(named(f"batch_matmul_transpose_{side}", ["2x2x2xi32"] * 3) for side in "ab"),
}
EXAMPLES = GENERATED | {path.stem: path.read_text() for path in FILES}


def test_the_page_is_current():
    """To update it, send the output of tools/op_reference.py there."""
    lines = runpy.run_path(str(TESTS.parent / "tools/op_reference.py"))["lines"]
    assert "\n".join(lines()) + "\n" == PAGE


def test_every_listed_op_has_an_example():
    rows = re.findall(r"^\| (\w+) \| (`.*) \|$", PAGE, re.MULTILINE)
    listed = {f"{dialect}.{name}" for dialect, names in rows for name in re.findall(r"`(.*?)`", names)}
    assert len(listed) > 400
    for name, text in EXAMPLES.items():
        # The parser adds implicit terminators, and replaces ops that MLIR has dropped.
        listed -= {op.name for op in Driver().read(text, name).walk()}
        listed -= set(re.findall(r"\w+\.[\w.]+", re.sub(r"//.*", "", text)))
    assert sorted(listed) == []


@pytest.mark.parametrize("name", EXAMPLES)
def test_compiled_code_agrees_with_the_interpreter(name):
    program = iree_lite.compile(EXAMPLES[name], filename=name)
    assert program
    for function in program.values():
        reference = generated(function.interface)
        assert informative_share(reference.outcome, function.interface.parameters(reference.constants)) > 0
        assert reference.mismatch(function.runner) is None, function.name
