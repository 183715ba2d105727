"""Integers of every width and signedness: in memory, in constants, and in C's hands."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

import iree_lite
from iree_lite.backend.emit import emit
from iree_lite.backend.header import c_header
from iree_lite.pipeline import Driver, compile_steps
from iree_lite.runtime.interface import Call
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.printing import print_module
from iree_lite.target.elements import ELEMENTS
from iree_lite.target.machines import Options, target_for

TYPES = ["i2", "ui3", "si9", "ui16", "i24", "ui33", "si48"]


def wrapped(numbers, name):
    """Python integers as elements of a type, extended to its C type."""
    element = ELEMENTS[name]
    sign = 2 ** (element.bits - 1) if element.has_signed_c_type else 0
    return ((np.asarray(numbers, object) + sign) % 2**element.bits - sign).astype(element.dtype)


def stored(numbers, name):
    """The same as native code writes them: a signless type has zeros in its spare bits."""
    element = ELEMENTS[name]
    if element.kind == "signless" and element.bits < 8 * element.bytes:
        numbers = np.asarray(numbers, object) % 2**element.bits
    return np.asarray(numbers).tolist()


def garbage(name, shape):
    dtype = ELEMENTS[name].dtype
    return np.frombuffer(np.random.default_rng(0).bytes(dtype.itemsize * np.prod(shape)), dtype).reshape(
        shape
    )


def lowered(text):
    driver, options = Driver(), Options(target_for("host"))
    driver.run(compile_steps(), module := driver.read(text, "f.mlir"), options)
    return module, options


def test_every_width_computes_and_ignores_its_spare_bits():
    functions = [
        f"""func.func @i{width}(%x: tensor<5xi{width}>) -> tensor<5xi{width}> {{
          %s = arith.muli %x, %x : tensor<5xi{width}>
          %t = arith.maxsi %x, %s : tensor<5xi{width}>
          return %t : tensor<5xi{width}>
        }}"""
        for width in range(2, 65)
    ]
    program = iree_lite.compile("\n".join(functions))
    for name, function in program.items():
        raw = garbage(name, [5])
        x = wrapped(raw.tolist(), name).astype(object)
        [got] = function.runner(Call([raw.copy()])).results
        want = np.maximum(x, wrapped(x * x, name))
        assert got.data.tolist() == stored(want, name) and function(raw).tolist() == want.tolist(), name


@pytest.mark.parametrize("name", TYPES)
def test_moves_constants_and_casts(name):
    plain = f"i{ELEMENTS[name].bits}"
    table = wrapped(garbage(name, [7, 19]).tolist(), plain)
    wide, tall, signless = f"tensor<7x19x{name}>", f"tensor<19x7x{name}>", f"tensor<7x19x{plain}>"
    cast = "builtin.unrealized_conversion_cast" if name.startswith("s") else "tensor.bitcast"
    text = f"""func.func @f(%x: {wide}, %s: {name}, %ids: tensor<21xindex>)
        -> ({wide}, {tall}, {signless}, tensor<21x{name}>, {name}, tensor<9x21x{name}>) {{
      %b = arith.constant dense<{table.tolist()}> : {signless}
      %e = tensor.empty() : {tall}
      %t = linalg.transpose ins(%x : {wide}) outs(%e : {tall}) permutation = [1, 0]
      %a = {cast} %x : {wide} to {signless}
      %sum = arith.addi %a, %b : {signless}
      %picked = tensor.generate {{
      ^bb0(%i: index):
        %c3 = arith.constant 3 : index
        %id = tensor.extract %ids[%i] : tensor<21xindex>
        %v = tensor.extract %x[%c3, %id] : {wide}
        tensor.yield %v : {name}
      }} : tensor<21x{name}>
      %padded = tensor.pad %x low[1, 1] high[1, 1] {{
      ^bb0(%i: index, %j: index):
        tensor.yield %s : {name}
      }} : {wide} to tensor<9x21x{name}>
      return %x, %t, %sum, %picked, %s, %padded
        : {wide}, {tall}, {signless}, tensor<21x{name}>, {name}, tensor<9x21x{name}>
    }}"""
    text = print_module(Driver().read(text, "f.mlir"))  # The table is now in hex.
    assert 'dense<"0x' in text
    raw, ids = garbage(name, [7, 19])[::-1].copy(), np.arange(21) * 5 % 19
    x = wrapped(raw.tolist(), name)
    sums = wrapped(x.astype(object) + table.astype(object), plain)
    padded = np.full((9, 21), x[0, 0])
    padded[1:-1, 1:-1] = x
    want = [array.tolist() for array in (x, x.T, sums, x[3, ids], x[0, 0], padded)]
    inputs = [raw, np.array(raw[0, 0]), ids]
    assert [got.tolist() for got in iree_lite.interpret(text)(*inputs)] == want
    outcome = iree_lite.compile(text, driver=Driver(verify_each=True)).only.runner(Call(inputs))
    names = [name, name, plain, name, name, name]
    assert [got.data.tolist() for got in outcome.results] == [*map(stored, want, names)]


def test_memrefs_and_vectors_of_an_odd_width():
    text = """func.func @f(%a: memref<?xi24>, %b: memref<?xi24>, %c: memref<?xi24>) -> i24 {
      %c0 = arith.constant 0 : index
      %c8 = arith.constant 8 : index
      memref.copy %a, %b : memref<?xi24> to memref<?xi24>
      %v = vector.load %a[%c0] : memref<?xi24>, vector<8xi24>
      vector.store %v, %c[%c0] : memref<?xi24>, vector<8xi24>
      %offsets = arith.constant dense<[7, 6, 5, 4, 3, 2, 1, 0]> : vector<8xindex>
      %all = arith.constant dense<true> : vector<8xi1>
      %g = vector.gather %a[%c8] [%offsets], %all, %v
        : memref<?xi24>, vector<8xindex>, vector<8xi1>, vector<8xi24> into vector<8xi24>
      vector.scatter %c[%c8] [%offsets], %all, %g
        : memref<?xi24>, vector<8xindex>, vector<8xi1>, vector<8xi24>
      %r = vector.reduction <minsi>, %v : vector<8xi24> into i24
      return %r : i24
    }"""
    raw = garbage("i24", [16]).copy()
    x, b, c = wrapped(raw.tolist(), "i24"), np.zeros(16, np.int32), np.zeros(16, np.int32)
    [least] = iree_lite.compile(text).only.runner(Call([raw, b, c])).results
    assert b.tolist() == c.tolist() == stored(x, "i24") and least.data == stored(x[:8].min(), "i24")


@pytest.mark.parametrize(
    "line",
    [
        "%w = arith.extsi %x : tensor<4xi64> to tensor<4xi65>",
        "%w = arith.constant dense<1> : tensor<4xi65>",
    ],
)
def test_wider_integers_are_refused_at_their_line(line):
    text = f"""func.func @f(%x: tensor<4xi64>) -> tensor<4xi64> {{
      {line} %r = arith.trunci %w : tensor<4xi65> to tensor<4xi64>
      return %r : tensor<4xi64>
    }}"""
    with pytest.raises(CompileError, match=r":2:\d+: error: .*(i65 is not supported|at most 64 bits)"):
        iree_lite.compile(text)


SCALARS = {"i1": 1, "i4": -3, "ui4": 13, "i8": -100, "ui8": 200, "si16": -9, "ui16": 50000, "i24": -70000}
SCALARS |= {"f16": 0xC000, "bf16": 0xBF80}


@pytest.mark.skipif(not shutil.which("clang"), reason="needs clang, whose code relies on the extension")
def test_short_scalars_are_extended_as_clang_expects(tmp_path):
    functions, definitions = [], []
    for name in SCALARS:
        signless = f"i{ELEMENTS[name].bits}"
        cast = "builtin.unrealized_conversion_cast" if "i" in name else "arith.bitcast"
        functions.append(f"""func.func private @widen_{name}(memref<i32>, {name}) -> i32
        func.func @call_{name}(%m: memref<i32>) -> i32 {{
          %word = memref.load %m[] : memref<i32>
          %bits = arith.trunci %word : i32 to {signless}
          %x = {cast} %bits : {signless} to {name}
          %r = func.call @widen_{name}(%m, %x) : (memref<i32>, {name}) -> i32
          return %r : i32
        }}
        func.func @narrow_{name}(%m: memref<i32>) -> {name} {{
          %word = memref.load %m[] : memref<i32>
          %bits = arith.trunci %word : i32 to {signless}
          %x = {cast} %bits : {signless} to {name}
          return %x : {name}
        }}""")
        definitions.append(f"""
        int32_t widen_{name}(int32_t *a, int32_t *b, int64_t o, {ELEMENTS[name].c_type} x) {{ return x; }}
        int32_t test_{name}(int32_t word, int is_result) {{
          iree_lite_memref_0d_i32 m = {{&word, &word, 0}};
          return is_result ? _mlir_ciface_narrow_{name}(&m) : _mlir_ciface_call_{name}(&m);
        }}""")
    module, options = lowered("\n".join(functions))
    (tmp_path / "kernel.o").write_bytes(emit(module, options, "obj"))
    (tmp_path / "main.c").write_text(c_header(module) + "".join(definitions))
    command = ["clang", "-O2", "-shared", "-fPIC", "main.c", "kernel.o", "-o", "both.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    library = ctypes.CDLL(str(tmp_path / "both.so"))
    for name, value in SCALARS.items():
        word = ctypes.c_int32(value % 2 ** ELEMENTS[name].bits | 0x5A5A5A5A << ELEMENTS[name].bits)
        assert [library[f"test_{name}"](word, is_result) for is_result in (0, 1)] == [
            stored(value, name)
        ] * 2, name


def test_splats_are_never_expanded():
    huge, large = "tensor<1000000x1000000xf32>", "tensor<300x1000xf32>"
    text = f"""memref.global "private" constant @zeros : memref<100000000xi32> = dense<0>
    func.func @f(%i: index) -> (f32, {large}, i32) {{
      %nan = arith.constant dense<0x7FA00001> : {huge}
      %x = tensor.extract %nan[%i, %i] : {huge}
      %ones = arith.constant dense<1.0> : {large}
      %zeros = memref.get_global @zeros : memref<100000000xi32>
      %zero = memref.load %zeros[%i] : memref<100000000xi32>
      return %x, %ones, %zero : f32, {large}, i32
    }}"""
    assert len(emit(*lowered(text), "obj")) < 8000
    x, ones, zero = iree_lite.compile(text)(999_999)
    assert x.view(np.uint32) == 0x7FA00001 and (ones == 1).all() and zero == 0


def test_more_data_than_code_can_reach_is_refused():
    text = "\n".join(f"memref.global @g{n} : memref<300000000xi32> = uninitialized" for n in range(2))
    with pytest.raises(CompileError, match=r":2:1: error: the constants and globals of an object may take"):
        emit(*lowered(text), "obj")
