"""Text goes in and comes back the same, however it arrives; bad text gets one located line."""

import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from xdsl.traits import is_side_effect_free

from iree_lite.dialects import new_context
from iree_lite.support import limits
from iree_lite.support.diagnostics import CompileError, position_of
from iree_lite.support.parsing import parse_module
from iree_lite.support.printing import print_module
from iree_lite.support.verification import verify

SAMPLES = sorted((Path(__file__).parents[1] / "dialects/upstream/Inputs").glob("*.mlir"))
PLAIN = "func.func @f(%x: f32) -> f32 {\n  %y = arith.negf %x : f32\n  return %y : f32\n}\n"


def read(text, **options):
    module = parse_module(new_context(), text, "in.mlir", **options)
    verify(module)
    return module


def iree_opt(text, *flags):
    command = [Path(sys.executable).with_name("iree-opt"), *flags]
    return subprocess.run(command, input=text, text=True, stdout=subprocess.PIPE, check=True).stdout


def constant(literal):
    return read(f"%c = arith.constant {literal}").body.block.first_op.value


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_prints_as_written_and_survives_generic_form(sample):
    module = read(sample.read_text())
    text = print_module(module)
    inside = re.sub(r"(?m)^(module \{|\})$", "", text, count=2)
    assert inside.split() == sample.read_text().split()
    assert print_module(read(print_module(module, generic=True, locations=True))) == text


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_means_the_same_to_iree_opt(sample):
    theirs = iree_opt(sample.read_text())
    generic = iree_opt(sample.read_text(), "--mlir-print-op-generic", "--mlir-print-debuginfo")
    assert iree_opt(print_module(read(theirs), generic=True)) == theirs
    assert iree_opt(print_module(read(generic), locations=True)) == theirs


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace("\n", "\r\n"),
        "// a comment ends at a carriage return\r" + PLAIN,
        "\ufeff// größe {-# \n" + PLAIN,
        "// -----// IR Dump After CSE (cse) //----- //\n" + PLAIN,
        PLAIN.replace("%x : f32", '%x : f32 loc(fused<"why">[#a, "b.py":1:2 to 3:4])') + '#a = loc("a":1:1)',
        PLAIN + '{-# external_resources: {mlir_reproducer: {pipeline: "cse", verify_each: true}} #-}',
    ],
)
def test_reads_like_a_clean_file(text):
    assert print_module(read(text)) == print_module(read(PLAIN))


@pytest.mark.parametrize("text", ["", "// nothing"])
def test_empty_file_is_an_empty_module(text):
    assert print_module(read(text)) == "module {\n}\n"


def test_no_inline_is_read_as_a_property_too():
    properties = 'function_type = () -> (), no_inline, sym_name = "f", sym_visibility = "private"'
    assert "attributes {no_inline}" in print_module(
        read(f'"func.func"() <{{{properties}}}> ({{}}) : () -> ()')
    )


def test_ops_know_their_position():
    positions = [str(position_of(op)) for op in read(PLAIN, first_line=11).walk()]
    assert positions[1:] == ["in.mlir:11:1", "in.mlir:12:8", "in.mlir:13:3"]


def test_similar_names_stay_distinct():
    text = print_module(read("func.func @f(%x: f32, %x_7: f32, %x_1_2: f32) { return }"))
    assert len(set(re.findall(r"%\w+", text))) == 3


@pytest.mark.parametrize(
    ("literal", "data"),
    [
        ("dense<0xFF800000> : vector<2xf32>", "000080ff000080ff"),
        ("dense<[0x7F81, -0.0, 1.0]> : tensor<3xbf16>", "817f0080803f"),
        ("dense<1.0e9> : tensor<f16>", "007c"),
        ('dense<"0x0100"> : tensor<2xi16>', "01000100"),
        ('dense<"0x0F07"> : tensor<2xi4>', "ff07"),
        ('dense<"0x010001"> : tensor<3xi1>', "ff00ff"),
        ('dense<"0x0201"> : tensor<9xi1>', "00ff000000000000ff"),
    ],
)
def test_bits_of_constants(literal, data):
    assert constant(literal).data.data.hex() == data


def test_large_constants_print_in_hex():
    literal = f'dense<"0x{random.Random(0).randbytes(4096).hex().upper()}"> : tensor<1024xf32>'
    assert literal in print_module(read(f"%c = arith.constant {literal}"))


def test_each_module_keeps_its_own_resources():
    text = 'dense_resource<w> : tensor<i8>\n{-# dialect_resources: {builtin: {w: "0x01000000%s"}} #-}'
    first, second = constant(text % "05"), constant(text % "06")
    assert (first.get_values(), second.get_values()) == ((5,), (6,))


def test_vector_accesses_have_effects_only_on_memrefs():
    module = read(next(path for path in SAMPLES if path.stem == "vector").read_text())
    for op in module.walk():
        if op.name.startswith("vector."):
            assert is_side_effect_free(op) == all(type.name != "memref" for type in op.operand_types), op.name


def nested(depth):
    return "func.func @f(%c: i1) {" + "scf.if %c {" * depth + "}" * depth + "return }"


def test_nesting_up_to_the_limit_works():
    module = read(nested(limits.MAX_NESTING - 4))
    assert print_module(read(print_module(module, generic=True))) == print_module(module)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (nested(2000), "nesting is deeper than the limit"),
        ("#a = " + "[" * 5000, "nesting is deeper than the limit"),
        ("#a = dense<" + "[" * 5000, "nested too deeply"),
        ("#a = affine_map<(d0) -> (" + " + ".join(["d0"] * 500) + ")>", "at most 128 terms"),
        ("#a0 = 1\n" + "".join(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(60)), "at most 256 others"),
        ("!t = tensor<" + "1x" * 33 + "f32>", "rank 33 is above the limit"),
        ("!t = vector<1000000xf32>", "a vector may have at most"),
        ("!t = tensor<99999999999x99999999999xf32>", "a tensor may have at most"),
        ("#a = " + "9" * 5000, "1:6: error: an integer may have at most 400 digits"),
        ("func.func @f() {", "1:17: error: the text ends too soon: expected an operation, a block label"),
        ("!t = !torch.vtensor<[4],f32>", "torch is not supported; lower it to linalg first"),
        ("%0 = stablehlo.add %a, %b", "1:6: error: stablehlo is not supported"),
        ("!t = i99999", "1 to 1024 bits"),
        ("!t = vector<[4]xf32>", "scalable vectors are not supported"),
        ("!t = tensor<*xf32>", "unranked"),
        ("!t = memref<4xf32, strided<[1, 1]>>", "needs 1 strides"),
        ("#a = affine_map<(d0, d1) -> (d0 * d1)>", "1:33: error: '*' is not affine"),
        ("#a = affine_map<(d0) -> (d0 mod 0)>", "needs a positive divisor"),
        ("#a = 1 : f32", "expected a number with a '.'"),
        ("#a = dense<[1, 300]> : tensor<2xi8>", "1:16: error: this value does not fit in i8"),
        ('#a = dense<"0x0000"> : tensor<2xf32>', "takes 8 bytes, but its data has 2"),
        ('#a = "' + "x" * 100, "1:6: error: this string has no closing quote"),
        (PLAIN.replace("negf %x", "negf %z"), "2:19: error: use of undefined value %z"),
        (
            PLAIN.replace("negf", "neggf"),
            "2:8: error: operation 'arith.neggf' is unknown or not supported; did",
        ),
        (
            "affine.parallel (%i) = (%a) to (%b)",
            "1:1: error: operation 'affine.parallel' is unknown or not supported",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(text, message):
    with pytest.raises(CompileError, match=re.escape(message)):
        read(text)


def test_every_assembly_format_compiles():
    context = new_context()
    ops = [
        op for name in list(context.registered_dialect_names) for op in context.get_dialect(name).operations
    ]
    programs = [op.format_program() for op in ops if hasattr(op, "format_program")]
    assert len(programs) > 50 and all(program.stmts for program in programs)
