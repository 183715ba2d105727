"""Named linalg ops and dispatch names, against the real iree-opt; and the accessors that passes rely on."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from xdsl.ir import BlockArgument
from xdsl.traits import is_side_effect_free

from iree_lite.analysis.targets import DEFAULT_CPU, choose_target
from iree_lite.dialects import hal, linalg_ext, new_context
from iree_lite.dialects.upstream import linalg
from iree_lite.dialects.upstream.linalg.scalars import ARITY
from iree_lite.passes.graph.annotate_dispatches import AnnotateDispatches
from iree_lite.support.parsing import parse_module
from iree_lite.support.printing import print_module
from iree_lite.support.verification import verify
from iree_lite.target.machines import Options, target_for

IREE_3 = Path(__file__).parents[1] / "dialects/iree_3.mlir"


def parse(text):
    module = parse_module(new_context(), text, "test.mlir")
    verify(module)
    return module


def iree_opt(text, *flags):
    command = [Path(sys.executable).with_name("iree-opt"), *flags]
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def find(module, kind):
    return [op for op in module.walk() if isinstance(op, kind)]


def case(head, types, tail="-> {}"):
    """The signature and the body of a function that holds one op, whose last operand is its output."""
    types = [kind if kind == "f32" else f"tensor<{kind}>" for kind in types.split()]
    *inputs, output = names = [f"%a{number}" for number in range(len(types))]
    ins = f"ins({', '.join(inputs)} : {', '.join(types[:-1])})" if inputs else ""
    op = f"linalg.{head} {ins} outs({output} : {types[-1]}) {tail.replace('{}', types[-1])}"
    arguments = ", ".join(f"{name}: {kind}" for name, kind in zip(names, types))
    return f"({arguments}) -> {types[-1]} {{\n %r = {op}\n return %r : {types[-1]} }}"


def maps(loops, *operands):
    spelled = ", ".join(f"affine_map<({', '.join(loops)}) -> ({operand})>" for operand in operands)
    return f"indexing_maps = [{spelled}]"


def table_case(op):
    window = sum(map(str.isupper, op.SIGNATURE.partition(":")[0]))
    steps = f"dense<{[2, 3, 4][:window]}> : tensor<{window}xi64>"
    has_steps = window and not re.fullmatch(r"linalg.conv_\dd", op.name)
    head = op.name.removeprefix("linalg.") + (
        f" {{strides = {steps}, dilations = {steps}}}" if has_steps else ""
    )
    axes = op.SIGNATURE.split(" ")[1:]
    operands = zip(axes, ("i8", "i16", *["f32"] * (len(axes) - 3), "i32"))
    return case(head, " ".join("?x" * len(axes) + element for axes, element in operands))


def elementwise_case(kind, arity):
    element = "4xi32 " if kind.endswith("unsigned") else "4xf32 "
    return case(f"elementwise <{kind}>", "4xi1 " + element * 3 if kind == "select" else element * (arity + 1))


UNSIGNED = "{cast = #linalg.type_fn<cast_unsigned>}"
NAMED = [
    *(table_case(op) for op in linalg.Linalg.operations if getattr(op, "SIGNATURE", "")),
    *(elementwise_case(*row) for row in ARITY.items()),
    *(case("matmul", f"2x3x{a} 3x4x{a} 2x4x{b}") for a, b in [("bf16", "f32"), ("i1", "i1"), ("i8", "f64")]),
    *(
        case("copy", f"4x{a} 4x{b}")
        for a, b in [("f64", "f16"), ("f32", "i8"), ("i64", "i8"), ("index", "i8")]
    ),
    *(case(f"copy {UNSIGNED}", f"4x{a} 4x{b}") for a, b in [("i8", "i32"), ("i8", "f32"), ("f32", "i8")]),
    case(f"matmul {maps('mnk', 'k, m', 'k', 'm, n')} {UNSIGNED}", "3x2xi8 3xi8 2x4xi32"),
    case(f"contract {maps('kmb', 'b, m, k', 'k, b', 'm, b')}", "5x2x3xf16 3x5xf32 2x5xf32"),
    case(f"elementwise <sub> {maps('ij', 'j', 'j, i', 'i, j')}", "3xi8 3x2xi8 2x3xi8"),
    case("pooling_nchw_max", "1x2x5x5xf32 2x2xf32 1x2x4x4xf32"),
    case("copy", "2x3xf32 2x3xf32"),
    case("fill", "f32 2x?xf32"),
    case("transpose", "2x3x4xf32 3x4x2xf32", "permutation = [1, 2, 0]"),
    case("broadcast", "3xf32 2x3x4xf32", "dimensions = [0, 2]"),
    case("reduce {arith.subf}", "2x3x4xf32 3xf32", "dimensions = [0, 2]"),
    case("map {arith.divf {fastmath = #arith.fastmath<nnan>}}", "4xf32 4xf32 4xf32", ""),
]
NAMED_MODULE = "\n".join(f"func.func @f{number}{text}" for number, text in enumerate(NAMED))


def expression(value):
    if isinstance(value, BlockArgument):
        return value.index
    op = value.owner
    return op.name, value.type, op.properties.get("value"), [expression(operand) for operand in op.operands]


def meaning(op):
    return op.maps, op.iterators, expression(op.body.block.last_op.operands[0])


def test_named_ops_mean_what_they_do_in_mlir():
    ours = find(parse(NAMED_MODULE), linalg.StructuredOp)
    theirs = find(parse(iree_opt(NAMED_MODULE, "--linalg-generalize-named-ops")), linalg.StructuredOp)
    assert len(ours) == len(theirs) == len(NAMED)
    for named, generic in zip(ours, theirs):
        assert meaning(named) == meaning(generic), named.name


@pytest.mark.parametrize("generic", [False, True])
def test_mlir_reads_named_ops_as_printed(generic):
    printed = print_module(parse(NAMED_MODULE), generic=generic)
    assert iree_opt(printed) == iree_opt(NAMED_MODULE)
    assert print_module(parse(printed), generic=generic) == printed


@pytest.mark.parametrize("text", [NAMED_MODULE, IREE_3.read_text()], ids=["linalg", "iree"])
def test_debug_locations_change_nothing(text):
    assert print_module(parse(iree_opt(text, "--mlir-print-debuginfo"))) == print_module(
        parse(iree_opt(text))
    )


def generic(loops, operands, types, body="%m = arith.mulf %x0, %x1 : f32\n%y = arith.addf %x2, %m : f32"):
    """Loops named k and l reduce."""
    kinds = ", ".join('"reduction"' if loop in "kl" else '"parallel"' for loop in loops)
    arguments = ", ".join(f"%x{number}: f32" for number in range(len(operands)))
    tail = f"{{ ^bb0({arguments}):\n{body}\nlinalg.yield {'%y' if body else '%x0'} : f32 }} -> {{}}"
    shapes = " ".join(f"{shape}xf32" for shape in types.split())
    return case(f"generic {{{maps(loops, *operands)}, iterator_types = [{kinds}]}}", shapes, tail)


NEGATE = "%y = arith.negf %x0 : f32"
GENERICS = {
    "elementwise": generic("ij", ["i, j", "j", "i, j"], "2x? ? 2x?"),
    "elementwise_transpose": generic("ij", ["j, i", "i, j"], "3x2 2x3", NEGATE),
    "elementwise_broadcast": generic("ij", ["j", "i, j"], "3 2x3", ""),
    "transpose": generic("ij", ["j, i", "i, j"], "3x2 2x3", ""),
    "matmul_like": generic("ijk", ["i, k", "j, k", "i, j"], "2x4 3x4 2x3"),
    "matvec_like": generic("ijk", ["i, k", "j, k", "i, j"], "1x4 3x4 1x3"),
    "conv": generic("ik", ["i * 2 + k", "k", "i"], "9 3 4"),
    "reduction": generic("ik", ["i, k", "i"], "2x3 2", "%y = arith.addf %x0, %x1 : f32"),
    "generic": generic("i", ["3 - i", "i"], "4 4", NEGATE),
}


def test_dispatch_names_are_irees():
    text = "\n".join(
        f"flow.executable @e{number} {{ flow.executable.export @f builtin.module {{ func.func @f{body} }} }}"
        for number, body in enumerate([*GENERICS.values(), *NAMED])
    )
    module = parse(text)
    AnnotateDispatches().run(module, Options(target_for("x86-64-v3")))
    ours, theirs = (
        re.findall(r"func.func @f_(\w+)", printed)
        for printed in (print_module(module), iree_opt(text, "--iree-flow-annotate-dispatches"))
    )
    assert ours == theirs
    assert [re.sub(r"_\d.*", "", name) for name in ours[: len(GENERICS)]] == list(GENERICS)


@pytest.mark.parametrize(
    ("transform", "clauses", "types", "axes"),
    [
        (
            "input",
            "image_dimensions([2, 3])",
            ("2x5x8x14", "8x8x2x1x2x5"),
            [(0, 1), (3, 4), ((0, 2), (1, 5))],
        ),
        (
            "input",
            "image_dimensions([1, 2]) input_tile_dimensions([3, 4])",
            ("5x8x14", "1x2x5x8x8"),
            [(3, 4), (0, 1), ((0, 2),)],
        ),
        ("filter", "kernel_dimensions([2, 3])", ("7x5x3x3", "8x8x5x7"), [(0, 1), (), ((1, 2), (0, 3))]),
        (
            "output",
            "image_dimensions([1, 2])",
            ("8x8x2x1x2x5", "2x6x12x5"),
            [(0, 1), (3, 4), ((0, 2), (3, 5))],
        ),
    ],
)
def test_winograd_axes(transform, clauses, types, axes):
    source, target = (f"memref<{shape}xf32>" for shape in types)
    module = parse(f"""func.func @f(%a: {source}, %b: {target}) {{
        iree_linalg_ext.winograd.{transform}_transform output_tile_size(6) kernel_size(3) {clauses}
            ins(%a : {source}) outs(%b : {target})
        return }}""")
    (op,) = find(module, linalg_ext.WinogradOp)
    assert [op.tile_axes, op.grid_axes, op.batch_axes] == axes
    assert op.plain is (op.output if transform == "output" else op.input)
    assert not is_side_effect_free(op)
    rebuilt = type(op)(op.input, op.output, op.spatial_axes, op.tile_axes)
    assert rebuilt.properties == op.properties


def test_ops_on_tensors_are_pure():
    assert all(map(is_side_effect_free, find(parse(NAMED_MODULE), linalg.StructuredOp)))


def test_sets_are_flattened_in_layout_order():
    subspans = "\n".join(
        f"hal.interface.binding.subspan set({group}) binding({number}) type(storage_buffer) : memref<f32>"
        for group, number in [(1, 0), (0, 2), (0, 0)]
    )
    function = f"func.func @f() {{ {subspans}\n return }}"
    sets = "<0, bindings = [<0, storage_buffer>, <2, storage_buffer>]>, <1, bindings = [<0, storage_buffer>]>"
    executable = parse(f"""hal.executable @e {{
        hal.executable.variant @v target(<"llvm-cpu", "elf", {{cpu = "znver3"}}>) {{
            hal.executable.export @f layout(#hal.pipeline.layout<push_constants = 0, sets = [{sets}]>)
            builtin.module {{ {function} }} }} }}""")
    bare = parse(function)
    assert [op.binding_index for op in find(executable, hal.BindingSubspanOp)] == [2, 1, 0]
    assert [op.binding_index for op in find(bare, hal.BindingSubspanOp)] == [3, 2, 0]
    assert [choose_target(module, None).cpu for module in (executable, bare)] == ["znver3", DEFAULT_CPU]
