"""Bufferized IR, lowered and run, against the interpreter or NumPy."""

import itertools

import numpy as np
import pytest
from backend_support import load

CPUS = ["znver4", "x86-64-v3", "x86-64"]
STRIDED = "memref<?x?x{}, strided<[?, ?], offset: ?>>"
CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(9))


def function(parameters, body, results=""):
    return f"func.func @f({parameters}) -> ({results}) {{\n{CONSTANTS}\n{body}\n}}"


def grid(rows, columns, dtype=np.float32):
    return np.random.default_rng(0).integers(0, 2 if dtype is bool else 100, (rows, columns)).astype(dtype)


def layouts(rows, columns, dtype=np.float32):
    """Arrays of one shape: dense, a window, every other column, transposed and reversed."""
    yield grid(rows, columns, dtype)
    yield grid(rows + 2, columns + 3, dtype)[1:-1, 2:-1]
    yield grid(rows, 2 * columns, dtype)[:, ::2]
    yield grid(columns, rows, dtype).T
    yield grid(rows, columns, dtype)[::-1, ::-1]


@pytest.mark.parametrize("type", ["i8", "index"])
def test_integer_arithmetic(type):
    names = """addi subi muli divsi divui remsi remui floordivsi ceildivsi ceildivui minsi maxsi minui maxui
        andi ori xori""".split()  # noqa: SIM905
    lines = [f"%{name} = arith.{name} %x, %y : {type}" for name in names]
    lines += [f"%{name} = math.{name} %x : {type}" for name in ("absi", "ctlz", "cttz", "ctpop")]
    lines += [f"%four = arith.constant 4 : {type}", f"%shifted = arith.floordivsi %x, %four : {type}"]
    lines += [
        f"%low, %{s} = arith.mul{s}i_extended %x, %y : {type}".replace("%low", f"%low{s}") for s in "su"
    ]
    values = [*names, "absi", "ctlz", "cttz", "ctpop", "shifted", "lows", "s", "u"]
    types = ", ".join([type] * len(values))
    body = "\n".join([*lines, f"return {', '.join(f'%{value}' for value in values)} : {types}"])
    f = load(function(f"%x: {type}, %y: {type}", body, types)).only
    for x, y in itertools.product([-127, -8, -1, 0, 7, 127], [-128, -3, -1, 4]):
        f.check(x, y)


def test_affine_division_rounds_down():
    expressions = [f"d0 {op} {n}" for op in ("floordiv", "ceildiv", "mod") for n in (3, 4, "s0")]
    lines = [
        f"%r{n} = affine.apply affine_map<(d0)[s0] -> ({e})>(%x)[%c5]" for n, e in enumerate(expressions)
    ]
    lines += ["%r9 = affine.max affine_map<(d0) -> (d0, 2 - d0, 3)>(%x)"]
    lines += ["%r10, %r11 = affine.delinearize_index %x into (%c5) : index, index"]
    lines += ["%r12 = affine.linearize_index [%r10, %r11] by (%c5) : index"]
    types = ", ".join(["index"] * 13)
    f = load(
        function(
            "%x: index",
            "\n".join([*lines, f"return {', '.join(f'%r{n}' for n in range(13))} : {types}"]),
            types,
        )
    )
    for x in range(-9, 10):
        divided = [x // n for n in (3, 4, 5)] + [-(-x // n) for n in (3, 4, 5)] + [x % n for n in (3, 4, 5)]
        assert list(f(x)) == [*divided, max(x, 2 - x, 3), x // 5, x % 5, x]


@pytest.mark.parametrize("name", ["maximumf", "minimumf", "maxnumf", "minnumf"])
def test_extremes_against_constants(name):
    bounds = ["0.0", "-0.0", "1.0", "0x7F800000", "0x7FC00000"]
    lines = [
        f"%k{n} = arith.constant {k} : f32\n%r{n} = arith.{name} %k{n}, %x : f32"
        for n, k in enumerate(bounds)
    ]
    types = ", ".join(["f32"] * 5)
    f = load(function("%x: f32", "\n".join([*lines, f"return %r0, %r1, %r2, %r3, %r4 : {types}"]), types))
    for x in (0.0, -0.0, 1.0, -2.0, np.inf, -np.inf, np.nan):
        for got, bound in zip(f(x), (0.0, -0.0, 1.0, np.inf, np.nan)):
            numbers = sorted((v for v in (x, bound) if v == v), key=lambda v: (v, not np.signbit(v)))
            is_nan = len(numbers) < (1 if "num" in name else 2)
            assert str(got) == ("nan" if is_nan else str(numbers[-name.startswith("max")]))


def test_control_flow():
    program = load(f"""
    func.func @collatz(%start: index) -> index {{
      {CONSTANTS}
      %r:2 = scf.while (%n = %start, %steps = %c0) : (index, index) -> (index, index) {{
        %more = arith.cmpi ne, %n, %c1 : index
        scf.condition(%more) %n, %steps : index, index
      }} do {{
      ^bb0(%n: index, %steps: index):
        %parity = arith.remui %n, %c2 : index
        %next = scf.index_switch %parity -> index
        case 0 {{ %half = arith.divui %n, %c2 : index  scf.yield %half : index }}
        default {{ %up = affine.apply affine_map<(n) -> (3 * n + 1)>(%n)  scf.yield %up : index }}
        %count = arith.addi %steps, %c1 : index
        scf.yield %next, %count : index, index
      }}
      return %r#1 : index
    }}
    func.func @blocks(%x: i32) -> i32 {{
      %one = arith.constant 1 : i32
      cf.switch %x : i32, [default: ^test(%x : i32), 7: ^done(%one : i32)]
    ^done(%r: i32):
      return %r : i32
    ^test(%y: i32):
      %twice = arith.addi %y, %y : i32
      %small = arith.cmpi slt, %y, %one : i32
      cf.cond_br %small, ^done(%y : i32), ^done(%twice : i32)
    ^never:
      return %x : i32
    }}
    func.func @up_to_the_limit(%stop: i8) -> i8 {{
      %zero = arith.constant 0 : i8
      %step = arith.constant 100 : i8
      %last = scf.for %i = %zero to %stop step %step iter_args(%old = %zero) -> i8 : i8 {{
        scf.yield %i : i8
      }}
      return %last : i8
    }}
    func.func @fill(%m: memref<?x3xindex>) {{
      {CONSTANTS}
      %rows = memref.dim %m, %c0 : memref<?x3xindex>
      scf.forall (%i, %j) in (%rows, 3) {{
        %n = func.call @collatz(%c7) : (index) -> index
        %v = affine.apply affine_map<(i, j, n) -> (10 * i + j + n)>(%i, %j, %n)
        memref.store %v, %m[%i, %j] : memref<?x3xindex>
      }}
      return
    }}""")
    assert program["collatz"](27) == 111
    assert [program["blocks"](x) for x in (7, -3, 4)] == [1, -3, 8]
    assert program["up_to_the_limit"](127) == 100
    program["fill"](table := np.zeros((2, 3), np.int64))
    assert table.tolist() == [[16, 17, 18], [26, 27, 28]]


@pytest.mark.parametrize(("type", "dtype"), [("f32", np.float32), ("i1", bool)])
def test_copy_between_any_layouts(type, dtype):
    memref = STRIDED.format(type)
    f = load(function(f"%a: {memref}, %b: {memref}", f"memref.copy %a, %b : {memref} to {memref}\nreturn"))
    for source, target in itertools.product(layouts(3, 37, dtype), layouts(3, 37, dtype)):
        target[...] = 0
        f(source, target)
        assert (target == source).all()


def test_views_only_change_the_descriptor():
    whole, part = STRIDED.format("f32"), "memref<?xf32, strided<[?], offset: ?>>"
    split = "memref<?x2xf32, strided<[?, ?], offset: ?>>"
    body = f"""
      %t = memref.transpose %m (i, j) -> (j, i) : {whole} to {whole}
      %row = memref.subview %t[%i, 1] [1, %n] [1, 2] : {whole} to {part}
      %half = arith.divui %n, %c2 : index
      %pairs = memref.expand_shape %row [[0, 1]] output_shape [%half, 2] : {part} into {split}
      %other = memref.subview %m[0, 0] [%half, 2] [1, 1] : {whole} to {split}
      %chosen = arith.select %first, %pairs, %other : {split}
      %column = memref.subview %m[0, 2] [%n, %c1] [1, 1] : {whole} to {whole}
      %flat = memref.collapse_shape %column [[0, 1]] : {whole} into {part}
      return %chosen, %flat : {split}, {part}"""
    f = load(function(f"%m: {whole}, %i: index, %n: index, %first: i1", body, f"{split}, {part}"))
    for m in layouts(9, 5):
        pairs, flat = f(m, 3, 4, True)
        assert (pairs == m[1:9:2, 3].reshape(2, 2)).all() and (flat == m[:4, 2]).all()
        assert (f(m, 3, 4, False)[0] == m[:2, :2]).all()


def test_calls_pass_and_return_memrefs():
    program = load(f"""
    memref.global "private" constant @flags : memref<3xi1> = dense<[true, false, true]>
    func.func private @made(%n: index) -> (i1, memref<?xi1>) {{
      {CONSTANTS}
      %g = memref.get_global @flags : memref<3xi1>
      %m = memref.alloc(%n) : memref<?xi1>
      memref.copy %g, %m : memref<3xi1> to memref<?xi1>
      %x = memref.load %m[%c2] : memref<?xi1>
      return %x, %m : i1, memref<?xi1>
    }}
    func.func private @second(%m: memref<?xi1>) -> i1 {{
      {CONSTANTS}
      %x = memref.load %m[%c1] : memref<?xi1>
      return %x : i1
    }}
    func.func @f(%n: index) -> (memref<?xi1>, i1, i1) {{
      %x, %m = func.call @made(%n) : (index) -> (i1, memref<?xi1>)
      %y = func.call @second(%m) : (memref<?xi1>) -> i1
      return %m, %x, %y : memref<?xi1>, i1, i1
    }}""")
    flags, x, y = program(3)
    assert flags.view(np.uint8).tolist() == [1, 0, 1] and x and not y


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize(("type", "dtype"), [("f32", np.float32), ("i16", np.int16), ("i1", bool)])
def test_masked_off_lanes_are_never_touched(cpu, type, dtype):
    """Each row hangs over both ends of its buffer."""
    memref, vector = f"memref<5x{type}>", f"vector<8x{type}>"
    masks = {
        "run": "%mask = arith.constant dense<[0, 0, 1, 1, 1, 1, 1, 0]> : vector<8xi1>",
        "holes": "%mask = arith.constant dense<[0, 0, 1, 0, 1, 0, 1, 0]> : vector<8xi1>",
        "dynamic": """%low = vector.create_mask %n : vector<8xi1>
            %high = vector.constant_mask [7] : vector<8xi1>
            %mask = arith.xori %low, %high : vector<8xi1>""",
    }
    text = "".join(
        f"""func.func @{name}(%a: {memref}, %b: {memref}, %n: index, %pad: {type}) {{
          %start = arith.constant -2 : index
          {mask}
          %v = vector.transfer_read %a[%start], %pad, %mask {{in_bounds = [true]}} : {memref}, {vector}
          vector.transfer_write %v, %b[%start], %mask {{in_bounds = [true]}} : {vector}, {memref}
          return
        }}"""
        for name, mask in masks.items()
    )
    for name, f in load(text, cpu, guard_pages=True).items():
        source, target = np.arange(1, 6).astype(dtype), np.zeros(5, dtype)
        f(source, target, 2, dtype(0))
        assert (target == np.where([1, name != "holes"] * 2 + [1], source, 0)).all()


@pytest.mark.parametrize("cpu", CPUS[:2])
def test_transfers_with_permutations_masks_and_edges(cpu):
    memref = STRIDED.format("f32")
    body = f"""
      %pad = arith.constant -1.0 : f32
      %mask = vector.create_mask %c3, %n : vector<4x3xi1>
      %t = vector.transfer_read %a[%c2, %c1], %pad, %mask
        {{permutation_map = affine_map<(i, j) -> (j, 0, i)>}} : {memref}, vector<3x2x4xf32>
      %flat = vector.shape_cast %t : vector<3x2x4xf32> to vector<6x4xf32>
      vector.transfer_write %flat, %b[%c1, %c0] {{permutation_map = affine_map<(i, j) -> (j, i)>}}
        : vector<6x4xf32>, {memref}
      %column = vector.transfer_read %a[%c0, %c2], %pad {{permutation_map = affine_map<(i, j) -> (i)>}}
        : {memref}, vector<8xf32>
      vector.transfer_write %column, %b[%c0, %c1] : vector<8xf32>, {memref}
      return"""
    f = load(function(f"%a: {memref}, %b: {memref}, %n: index", body), cpu, guard_pages=True).only
    for a, b, n in zip(layouts(4, 5), layouts(4, 5), (3, 2, 9, 1, -4)):
        f.check(a, b, n)


@pytest.mark.parametrize("memref", [STRIDED.format("f32"), "memref<4x6xf32>"])
def test_gather_and_scatter_count_in_row_major_order(memref):
    types = f"{memref}, vector<4xindex>, vector<4xi1>, vector<4xf32>"
    body = f"""
      %offsets = arith.constant dense<[-8, 9, 0, 1099511627776]> : vector<4xindex>
      %mask = vector.constant_mask [3] : vector<4xi1>
      %zero = arith.constant dense<0.0> : vector<4xf32>
      %v = vector.gather %a[%i, %c2] [%offsets], %mask, %zero : {types} into vector<4xf32>
      vector.scatter %b[%i, %c3] [%offsets], %mask, %v : {types}
      return"""
    f = load(function(f"%a: {memref}, %b: {memref}, %i: index", body))
    for a, b in zip(layouts(4, 6), layouts(4, 6)):
        expected = b.copy()
        expected.flat[[1, 18, 9]] = a.flat[[0, 17, 8]]
        f(a, b, 1)
        assert (b == expected).all()


def test_vectors_of_any_rank():
    body = """
      %v = vector.load %a[%c0, %c0] : memref<3x4xi32>, vector<3x4xi32>
      %wide = vector.broadcast %v : vector<3x4xi32> to vector<2x3x4xi32>
      %t = vector.transpose %wide, [2, 0, 1] : vector<2x3x4xi32> to vector<4x2x3xi32>
      %row = vector.extract %t[%i, 1] : vector<3xi32> from vector<4x2x3xi32>
      %column = vector.shape_cast %row : vector<3xi32> to vector<3x1xi32>
      %spread = vector.broadcast %column : vector<3x1xi32> to vector<3x4xi32>
      %mixed = vector.shuffle %v, %spread [4, 0, 2] : vector<3x4xi32>, vector<3x4xi32>
      %corner = vector.extract_strided_slice %v {offsets = [1, 2], sizes = [2, 2], strides = [1, 1]}
        : vector<3x4xi32> to vector<2x2xi32>
      %moved = vector.insert_strided_slice %corner, %mixed {offsets = [0, 1], strides = [1, 1]}
        : vector<2x2xi32> into vector<3x4xi32>
      %sum = vector.reduction <add>, %row : vector<3xi32> into i32
      %least = vector.reduction <minsi>, %row, %sum : vector<3xi32> into i32
      %line = vector.from_elements %sum, %least, %sum, %least : vector<4xi32>
      %r = vector.insert %line, %moved[%i] : vector<4xi32> into vector<3x4xi32>
      vector.store %r, %a[%c0, %c0] : memref<3x4xi32>, vector<3x4xi32>
      return"""
    f = load(function("%a: memref<3x4xi32>, %i: index", body)).only
    for i in range(3):
        f.check(grid(3, 4, np.int32), i)


def test_strict_fp_neither_fuses_nor_reorders():
    body = """
      %v = vector.load %m[%c0] : memref<4xf32>, vector<4xf32>
      %sum = vector.reduction <add>, %v : vector<4xf32> into f32
      %square = arith.mulf %x, %x : f32
      %error = arith.subf %square, %y : f32
      return %sum, %error : f32, f32"""
    text, x = function("%m: memref<4xf32>, %x: f32, %y: f32", body, "f32, f32"), np.float32(1.1)
    arguments = np.array([1e8, 1, -1e8, 1], np.float32), x, x * x
    assert load(text, strict_fp=True)(*arguments) == (1, 0)
    assert load(text)(*arguments)[0] == 2


def test_streaming_store_at_any_alignment():
    body = """
      %v = arith.constant dense<1.0> : vector<16xf32>
      vector.transfer_write %v, %m[%i] {in_bounds = [true], iree_lite.stream} : vector<16xf32>, memref<?xf32>
      return"""
    f = load(function("%m: memref<?xf32>, %i: index", body), "znver4")
    for i in range(17):
        f(m := np.zeros(32, np.float32), i)
        assert np.flatnonzero(m).tolist() == list(range(i, i + 16))
