"""The interpreter against values worked out by hand, since everything else is judged by it."""

import ml_dtypes
import numpy as np
import pytest

import iree_lite
from iree_lite.dialects import _DIALECTS, _load
from iree_lite.dialects.upstream.linalg.outdated import OUTDATED_OPS
from iree_lite.interpreter.machine import MEANINGS
from iree_lite.runtime.literals import format_literal, parse_literal

CONSTANTS = " ".join(f"%c{n} = arith.constant {n} : index" for n in range(6))
GENERIC = "linalg.generic {{indexing_maps = [{}], iterator_types = [{}]}}"


def generic(loops, *maps):
    """`loops` has a lower-case letter for each parallel loop, and a capital for each reduction."""
    kinds = ", ".join('"reduction"' if loop.isupper() else '"parallel"' for loop in loops)
    return GENERIC.format(", ".join(f"affine_map<({', '.join(loops)}) -> ({m})>" for m in maps), kinds)


def evaluate(result, body, **arguments):
    """Run a body that defines %r, with arguments given as `name=(type, literal)`."""
    parameters = ", ".join(f"%{name}: {type}" for name, (type, _) in arguments.items())
    text = f"func.func @f({parameters}) -> {result} {{ {CONSTANTS}\n{body}\nreturn %r : {result} }}"
    return format_literal(
        iree_lite.interpret(text)(*(parse_literal(value) for _, value in arguments.values()))
    )


def vector(literal):
    return f"vector<{literal.partition('=')[0]}>", literal


def tensor(literal):
    return f"tensor<{literal.partition('=')[0]}>", literal


def test_every_op_that_computes_has_a_meaning():
    ops = [
        op
        for name, at in _DIALECTS.items()
        if name not in ("llvm", "transform")
        for op in _load(*at).operations
    ]
    registered = {op.name for op in ops if op not in OUTDATED_OPS and not hasattr(op, "modernized")}
    assert MEANINGS.keys() <= registered | {"builtin.unrealized_conversion_cast"}
    wrappers = ("hal.", "util.", "ml_program.", "flow.executable")
    computing = {name for name in registered if not name.startswith(wrappers)}
    declarations = {"func.func", "memref.global", "tensor.parallel_insert_slice"}
    declarations |= {"iree_codegen.dispatch_config", "iree_codegen.yield"}
    # The parents of these are replaced as they are read.
    declarations |= {"scf.reduce", "scf.reduce.return", "vector.yield"}
    assert {name for name in computing - MEANINGS.keys() if "workgroup_count" not in name} == declarations


@pytest.mark.parametrize(
    ("op", "a", "b", "expected"),
    [
        ("arith.addi", "2xi8=127 -128", "2xi8=1 -1", "2xi8=-128 127"),
        ("arith.addi", "2xi1=1 1", "2xi1=1 0", "2xi1=0 1"),
        ("arith.divsi", "3xi32=-7 7 -7", "3xi32=2 -2 -2", "3xi32=-3 -3 3"),
        ("arith.floordivsi", "2xi32=-7 7", "2xi32=2 2", "2xi32=-4 3"),
        ("arith.ceildivsi", "3xi32=-7 7 -7", "3xi32=2 2 -2", "3xi32=-3 4 4"),
        ("arith.remsi", "2xi64=-7 7", "2xi64=3 -3", "2xi64=-1 1"),
        ("arith.divui", "1xi8=-2", "1xi8=2", "1xi8=127"),
        ("arith.remui", "1xi64=-1", "1xi64=10", "1xi64=5"),
        ("arith.shrui", "1xi16=-1", "1xi16=12", "1xi16=15"),
        ("arith.shrsi", "1xi16=-32", "1xi16=3", "1xi16=-4"),
        ("arith.maxui", "1xi32=-1", "1xi32=5", "1xi32=-1"),
        ("arith.maxsi", "1xi1=1", "1xi1=0", "1xi1=0"),
        ("math.ipowi", "4xi32=3 2 -1 1", "4xi32=4 -1 -3 -2", "4xi32=81 0 -1 1"),
        ("arith.maximumf", "3xf32=-0 nan 1", "3xf32=0 1 2", "3xf32=0 nan 2"),
        ("arith.minimumf", "3xbf16=0 1 1", "3xbf16=-0 nan 2", "3xbf16=-0 nan 1"),
        ("arith.maxnumf", "2xf16=nan 1", "2xf16=3 nan", "2xf16=3 1"),
        ("arith.addf", "2xbf16=256 258", "2xbf16=1 1", "2xbf16=256 260"),
        ("arith.remf", "1xf64=-7.5", "1xf64=2", "1xf64=-1.5"),
        ("arith.cmpi ult,", "2xi8=-1 1", "2xi8=1 -1", "2xi1=0 1"),
        ("arith.cmpi slt,", "2xi1=1 0", "2xi1=0 1", "2xi1=1 0"),
        ("arith.cmpf one,", "3xf32=nan 1 1", "3xf32=1 1 2", "3xi1=0 0 1"),
        ("arith.cmpf ugt,", "3xf32=nan 1 2", "3xf32=1 1 1", "3xi1=1 0 1"),
        ("arith.cmpf ule,", "3xf32=nan 1 2", "3xf32=1 1 1", "3xi1=1 1 0"),
        ("arith.cmpf uno,", "2xf32=nan 1", "2xf32=1 1", "2xi1=1 0"),
    ],
)
def test_binary_ops(op, a, b, expected):
    body = f"%r = {op} %a, %b : {vector(a)[0]}"
    assert evaluate(vector(expected)[0], body, a=vector(a), b=vector(b)) == expected


@pytest.mark.parametrize(
    ("op", "a", "expected"),
    [
        ("math.round", "4xf32=0.5 -2.5 0.49999997 -0.25", "4xf32=1 -3 0 -0"),
        ("math.roundeven", "2xf32=0.5 -3.5", "2xf32=0 -4"),
        ("math.ctlz", "2xi16=1 0", "2xi16=15 16"),
        ("math.cttz", "2xi8=-128 0", "2xi8=7 8"),
        ("math.ctpop", "1xi32=-1", "1xi32=32"),
        ("arith.extsi", "2xi1=1 0", "2xi8=-1 0"),
        ("arith.extui", "1xi8=-1", "1xi32=255"),
        ("arith.trunci", "2xi32=2 257", "2xi1=0 1"),
        ("arith.uitofp", "1xi32=-2147483648", "1xf64=2147483648"),
        ("arith.sitofp", "1xi1=1", "1xf32=-1"),
        ("arith.fptoui", "2xf32=255.9 -0.9", "2xi8=-1 0"),
        # Rounding to f32 first would leave a tie, which would then go down.
        ("arith.truncf", "2xf64=257.000000001 257", "2xbf16=258 256"),
        ("arith.bitcast", "1xf32=1", "1xi32=1065353216"),
        ("vector.bitcast", "8xi1=1 0 1 0 0 0 0 0", "1xi8=5"),
        ("vector.bitcast", "1xi32=65538", "2xi16=2 1"),
        ("vector.broadcast", "2x1xi8=1 2", "2x2xi8=[1 1][2 2]"),
    ],
)
def test_unary_ops(op, a, expected):
    result = vector(expected)[0]
    body = f"%r = {op} %a : {vector(a)[0]}" + f" to {result}" * (not op.startswith("math"))
    assert evaluate(result, body, a=vector(a)) == expected


GRID = tensor("2x3xi32=1 2 3 4 5 6")
T = GRID[0]
PROGRAMS = {
    "a reduction that does not commute": (
        "2xi32=123 456",
        f"""%zero = arith.constant dense<0> : tensor<2xi32>
        %ten = arith.constant 10 : i32
        %r = {generic("iK", "i, K", "i")} ins(%a : {T}) outs(%zero : tensor<2xi32>) {{
        ^bb0(%x: i32, %sum: i32):
          %shifted = arith.muli %sum, %ten : i32
          %y = arith.addi %shifted, %x : i32
          linalg.yield %y : i32
        }} -> tensor<2xi32>""",
    ),
    "an output that iterations share": (
        "4xi32=1 6 8 6",
        f"""%zero = arith.constant dense<0> : tensor<4xi32>
        %r = {generic("IJ", "I, J", "I + J")} ins(%a : {T}) outs(%zero : tensor<4xi32>) {{
        ^bb0(%x: i32, %sum: i32):
          %y = arith.addi %sum, %x : i32
          linalg.yield %y : i32
        }} -> tensor<4xi32>""",
    ),
    "an access behind a branch": (
        "2x3xi32=[2 3 3][5 6 6]",
        f"""%r = {generic("ij", "i, j")} outs(%a : {T}) {{
        ^bb0(%old: i32):
          %i = linalg.index 0 : index
          %j = linalg.index 1 : index
          %next = arith.addi %j, %c1 : index
          %inside = arith.cmpi ult, %next, %c3 : index
          %y = scf.if %inside -> i32 {{
            %x = tensor.extract %a[%i, %next] : {T}
            scf.yield %x : i32
          }} else {{
            scf.yield %old : i32
          }}
          linalg.yield %y : i32
        }} -> {T}""",
    ),
    "a loop in a body": (
        "2x3xi32=[1 4 12][4 10 24]",
        f"""%r = {generic("ij", "i, j")} outs(%a : {T}) {{
        ^bb0(%old: i32):
          %j = linalg.index 1 : index
          %y = scf.for %k = %c0 to %j step %c1 iter_args(%x = %old) -> i32 {{
            %twice = arith.addi %x, %x : i32
            scf.yield %twice : i32
          }}
          linalg.yield %y : i32
        }} -> {T}""",
    ),
    "a pad whose region would fault inside": (
        "2x4xi32=[1 2 3 1][4 5 6 4]",
        f"""%r = tensor.pad %a low[0, 0] high[0, 1] {{
        ^bb0(%i: index, %j: index):
          %wrapped = arith.subi %j, %c3 : index
          %x = tensor.extract %a[%i, %wrapped] : {T}
          tensor.yield %x : i32
        }} : {T} to tensor<2x4xi32>""",
    ),
    "a tensor that is read after its update": (
        "2x3xi32=[-8 0 0][0 0 0]",
        f"""%nine = arith.constant 9 : i32
        %five = arith.constant 5 : i32
        %own = tensor.insert %five into %a[%c1, %c2] : {T}
        %view = tensor.collapse_shape %own [[0, 1]] : {T} into tensor<6xi32>
        %new = tensor.insert %nine into %own[%c0, %c0] : {T}
        %old = tensor.expand_shape %view [[0, 1]] output_shape [2, 3] : tensor<6xi32> into {T}
        %r = arith.subi %old, %new : {T}""",
    ),
    "a tensor that each trip starts from": (
        "2x3xi32=[9 2 9][4 5 6]",
        f"""%nine = arith.constant 9 : i32
        %own = tensor.insert %nine into %a[%c0, %c0] : {T}
        %r = scf.for %j = %c1 to %c3 step %c1 iter_args(%unused = %a) -> {T} {{
          %new = tensor.insert %nine into %own[%c0, %j] : {T}
          scf.yield %new : {T}
        }}""",
    ),
    "forall": (
        "2x3xi32=[4 5 6][1 2 3]",
        f"""%r = scf.forall (%i) in (2) shared_outs(%out = %a) -> {T} {{
          %other = arith.subi %c1, %i : index
          %row = tensor.extract_slice %a[%other, 0] [1, 3] [1, 1] : {T} to tensor<3xi32>
          scf.forall.in_parallel {{
            tensor.parallel_insert_slice %row into %out[%i, 0] [1, 3] [1, 1] : tensor<3xi32> into {T}
          }}
        }}""",
    ),
    "a transposed and masked read past the edge": (
        "3x2xi32=[2 -1][3 6][-1 -1]",
        f"""%pad = arith.constant -1 : i32
        %mask = arith.constant dense<[[true, true, true], [false, true, true]]> : vector<2x3xi1>
        %v = vector.transfer_read %a[%c0, %c1], %pad, %mask
            {{permutation_map = affine_map<(i, j) -> (j, i)>}} : {T}, vector<3x2xi32>
        %empty = tensor.empty() : tensor<3x2xi32>
        %r = vector.transfer_write %v, %empty[%c0, %c0] : vector<3x2xi32>, tensor<3x2xi32>""",
    ),
    "a gather that runs on into other rows": (
        "4xi32=1 6 0 4",
        f"""%offsets = arith.constant dense<[-1, 4, 99, 2]> : vector<4xindex>
        %mask = arith.constant dense<[true, true, false, true]> : vector<4xi1>
        %rest = arith.constant dense<0> : vector<4xi32>
        %v = vector.gather %a[%c0, %c1] [%offsets], %mask, %rest
            : {T}, vector<4xindex>, vector<4xi1>, vector<4xi32> into vector<4xi32>
        %empty = tensor.empty() : tensor<4xi32>
        %r = vector.transfer_write %v, %empty[%c0] : vector<4xi32>, tensor<4xi32>""",
    ),
    "a reduction of lanes, and a shuffle": (
        "2xi32=16 3",
        f"""%pad = arith.constant 10 : i32
        %v = vector.transfer_read %a[%c0, %c0], %pad : {T}, vector<3xi32>
        %sum = vector.reduction <add>, %v, %pad : vector<3xi32> into i32
        %sums = vector.broadcast %sum : i32 to vector<2xi32>
        %both = vector.shuffle %v, %sums [4, 2] : vector<3xi32>, vector<2xi32>
        %empty = tensor.empty() : tensor<2xi32>
        %r = vector.transfer_write %both, %empty[%c0] : vector<2xi32>, tensor<2xi32>""",
    ),
    "garbage that is selected away": (
        "2x3xi32=[1 2 3][4 5 6]",
        f"""%garbage = tensor.empty() : {T}
        %sum = arith.addi %a, %garbage : {T}
        %never = arith.constant dense<false> : tensor<2x3xi1>
        %r = arith.select %never, %sum, %a : tensor<2x3xi1>, {T}""",
    ),
    "views of one buffer": (
        "2x3xi32=[1 2 1][4 5 4]",
        f"""%m = bufferization.to_buffer %a : {T} to memref<2x3xi32>
        %first = memref.subview %m[0, 0] [2, 1] [1, 1] : memref<2x3xi32> to memref<2xi32, strided<[3]>>
        %all = linalg.range %c0:%c5:%c1 : !linalg.range
        %last = linalg.slice %m[%all, %c2]
            : memref<2x3xi32>, !linalg.range, index, memref<?xi32, strided<[?], offset: ?>>
        linalg.copy ins(%first : memref<2xi32, strided<[3]>>)
            outs(%last : memref<?xi32, strided<[?], offset: ?>>)
        %r = bufferization.to_tensor %m : memref<2x3xi32> to {T}""",
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name):
    expected, body = PROGRAMS[name]
    assert evaluate(tensor(expected)[0], body, a=GRID) == expected


# The op that is to blame is on the last line that starts with `!`.
FAULTS = {
    r"index \[0, 3\] is out of bounds": f"!%r = tensor.extract %a[%c0, %c3] : {T}",
    "out of bounds on axis 1": f"""
        !%s = tensor.extract_slice %a[0, %c2] [1, 2] [1, 1] : {T} to tensor<2xi32>
        %r = tensor.extract %s[%c0] : tensor<2xi32>""",
    r"index \[1, 3\] is out of bounds": f"""
        %r = arith.constant 0 : i32
        !%v = vector.transfer_read %a[%c1, %c1], %r {{in_bounds = [true]}} : {T}, vector<4xi32>""",
    "division by zero": """
        %zero = arith.constant 0 : i32
        !%r = arith.remui %zero, %zero : i32""",
    "result 0 at .. depends on uninitialised data": f"""
        !%garbage = tensor.empty() : {T}
        %sum = arith.addi %a, %garbage : {T}
        %r = tensor.extract %sum[%c0, %c0] : {T}""",
    "depends on a poison value": """
        %wide = arith.constant 32 : i32
        !%r = arith.shli %wide, %wide : i32""",
    "an operand depends on uninitialised data from the memref.alloca": f"""
        %m = memref.alloca() : memref<index>
        %i = memref.load %m[] : memref<index>
        !%r = tensor.extract %a[%i, %c0] : {T}""",
    "after it was freed": """
        %m = memref.alloc() : memref<i32>
        memref.dealloc %m : memref<i32>
        !%r = memref.load %m[] : memref<i32>""",
    "axis 1 has size 3 where it must have size 4": f"""
        %r = arith.constant 0 : i32
        %any = tensor.cast %a : {T} to tensor<?x?xi32>
        !%four = tensor.cast %any : tensor<?x?xi32> to tensor<2x4xi32>""",
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_are_located(message):
    before, _, after = FAULTS[message].partition("!")
    with pytest.raises(iree_lite.CompileError, match=message) as fault:
        evaluate("i32", before + after, a=GRID)
    assert fault.value.diagnostic.position.line == 2 + before.count("\n")


@pytest.mark.parametrize(
    "op", ["arith.addf %x, %y", "arith.divf %x, %y upward", "math.fma %x, %x, %y", "math.powf %x, %y"]
)
def test_a_dynamic_size_of_one_does_not_broadcast(op):
    function = iree_lite.interpret(f"""
        func.func @f(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {{
          %r = {op} : tensor<?xf32>
          return %r : tensor<?xf32>
        }}""")
    with pytest.raises(iree_lite.CompileError, match="axis 0 has size 1 where it must have size 3"):
        function(np.ones(3, np.float32), np.ones(1, np.float32))


@pytest.mark.parametrize(
    ("type", "dtype", "size"), [("f32", np.float32, 50_000), ("bf16", ml_dtypes.bfloat16, 999)]
)
def test_a_sum_is_taken_in_order(type, dtype, size):
    total = iree_lite.interpret(f"""
        func.func @f(%x: tensor<?x{type}>, %init: tensor<{type}>) -> tensor<{type}> {{
          %r = linalg.reduce {{arith.addf}}
              ins(%x : tensor<?x{type}>) outs(%init : tensor<{type}>) dimensions = [0]
          return %r : tensor<{type}>
        }}""")
    terms = np.random.default_rng(0).random(size).astype(dtype)
    assert total(terms, np.array(3, dtype)) == sum(terms, dtype(3))


def test_the_winograd_transforms_make_a_convolution():
    clauses = "output_tile_size(6) kernel_size(3)"
    convolve = iree_lite.interpret(f"""
        !image = tensor<1x2x8x14xf64>
        !filter = tensor<3x2x3x3xf64>
        !v = tensor<1x1x2x2x8x8xf64>
        !u = tensor<8x8x2x3xf64>
        !m = tensor<8x8x1x1x2x3xf64>
        !result = tensor<1x3x6x12xf64>
        func.func @f(%image: !image, %filter: !filter) -> !result {{
          %v0 = tensor.empty() : !v
          %u0 = tensor.empty() : !u
          %r0 = tensor.empty() : !result
          %m0 = arith.constant dense<0.0> : !m
          %v = iree_linalg_ext.winograd.input_transform {clauses} image_dimensions([2, 3])
              input_tile_dimensions([4, 5]) ins(%image : !image) outs(%v0 : !v) -> !v
          %u = iree_linalg_ext.winograd.filter_transform {clauses} kernel_dimensions([2, 3])
              ins(%filter : !filter) outs(%u0 : !u) -> !u
          %m = {generic("ijnhwfC", "n, h, w, C, i, j", "i, j, C, f", "i, j, n, h, w, f")}
              ins(%v, %u : !v, !u) outs(%m0 : !m) {{
          ^bb0(%x: f64, %y: f64, %sum: f64):
            %z = math.fma %x, %y, %sum : f64
            linalg.yield %z : f64
          }} -> !m
          %r = iree_linalg_ext.winograd.output_transform {clauses} image_dimensions([2, 3])
              ins(%m : !m) outs(%r0 : !result) -> !result
          return %r : !result
        }}""")
    random = np.random.default_rng(0)
    image, filter = random.random((1, 2, 8, 14)), random.random((3, 2, 3, 3))
    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3), axis=(2, 3))
    np.testing.assert_allclose(convolve(image, filter), np.einsum("nchwij,fcij->nfhw", windows, filter))


def test_a_host_function_launches_its_dispatch():
    buffer = "!flow.dispatch.tensor<{}:tensor<?xi32>>".format
    slice = "offsets = [0], sizes = [%n], strides = [1]"
    program = iree_lite.interpret(f"""
        flow.executable private @square {{
          flow.executable.export public @square
          builtin.module {{
            func.func @square(%in: {buffer("readonly")}, %n: index, %out: {buffer("writeonly")}) {{
              %x = flow.dispatch.tensor.load %in, {slice} : {buffer("readonly")}{{%n}} -> tensor<?xi32>
              %y = arith.muli %x, %x : tensor<?xi32>
              flow.dispatch.tensor.store %y, %out, {slice} : tensor<?xi32> -> {buffer("writeonly")}{{%n}}
              return
            }}
          }}
        }}
        func.func @main(%x: tensor<2x2xi32>) -> tensor<?xi32> {{
          %n = arith.constant 4 : index
          %flat = flow.tensor.reshape %x : tensor<2x2xi32> -> tensor<?xi32>{{%n}}
          %y = flow.dispatch @square::@square(%flat, %n) : (tensor<?xi32>{{%n}}, index) -> tensor<?xi32>{{%n}}
          return %y : tensor<?xi32>
        }}""")
    assert program["main"](np.array([[1, 2], [3, 4]], np.int32)).tolist() == [1, 4, 9, 16]
