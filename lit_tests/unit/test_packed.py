"""Elements that share bytes: bindings, packed storage, bitcasts and constants, against bytes made here."""

import numpy as np
import pytest
from click.testing import CliRunner

import iree_lite
from iree_lite.backend.emit import emit
from iree_lite.cli import run
from iree_lite.interpreter.values import Storage
from iree_lite.pipeline import Driver, compile_steps
from iree_lite.runtime.interface import Call
from iree_lite.support.diagnostics import CompileError
from iree_lite.target.machines import Options, target_for

PACKED = ", #iree_encoding.packed_storage"
BINDING = "#hal.pipeline.binding<storage_buffer>"
LAYOUT = f"<constants = 16, bindings = [{BINDING}, {BINDING}]>"


def both(text, **options):
    return iree_lite.interpret(text), iree_lite.compile(text, driver=Driver(verify_each=True), **options)


def bits_of(array, width):
    return (array.astype(np.int64).reshape(-1, 1) >> np.arange(width) & 1).astype(np.uint8).ravel()


def pack(array, width):
    return np.packbits(bits_of(array, width), bitorder="little")


def spelled(shape, element):
    return f"tensor<{'x'.join([*map(str, shape), element])}>"


def subspan(name, number, tensor, dims=""):
    type = f"!iree_tensor_ext.dispatch.tensor<readwrite:{tensor}>{dims}"
    return f"%{name} = hal.interface.binding.subspan layout({LAYOUT}) binding({number}) : {type}", type


def run_on_bytes(function, buffers, constants=()):
    bindings = {number: (Storage.of(raw.copy()), 0) for number, raw in enumerate(buffers)}
    function.runner(Call(bindings=bindings, constants=constants))
    return [storage.bytes for storage, _ in bindings.values()]


def slice_copy(name, shape, element, source, target, sizes, is_dynamic):
    """A dispatch that copies a strided slice between two bindings. Dynamic numbers are push constants."""
    constants, lines = [], []

    def listed(numbers):
        if not is_dynamic:
            return ", ".join(map(str, numbers))
        for number in numbers:
            n = len(constants)
            lines.append(f"%w{n} = hal.interface.constant.load layout({LAYOUT}) ordinal({n}) : i32")
            lines.append(f"%n{n} = arith.index_castui %w{n} : i32 to index")
            constants.append(number)
        return ", ".join(f"%n{n}" for n in range(len(constants) - len(numbers), len(constants)))

    def box(offsets, strides):
        return f"offsets = [{listed(offsets)}], sizes = [{sizes_text}], strides = {list(strides)}"

    whole, part = (spelled("?" * len(each) if is_dynamic else each, element) for each in (shape, sizes))
    dims, sizes_text = f"{{{listed(shape)}}}" if is_dynamic else "", listed(sizes)
    (first, type), (second, _) = subspan("a", 0, whole, dims), subspan("b", 1, whole, dims)
    load = f"%x = iree_tensor_ext.dispatch.tensor.load %a, {box(*source)} : {type} -> {part}"
    store = f"iree_tensor_ext.dispatch.tensor.store %x, %b, {box(*target)} : {part} -> {type}"
    return "\n".join([f"func.func @{name}() {{", *lines, first, second, load, store, "return }"]), constants


@pytest.mark.parametrize("element, width", [("i4", 4), ("i2", 2), (f"i1{PACKED}", 1)])
def test_slices_of_bindings_touch_their_own_bits_alone(element, width):
    random, cases = np.random.default_rng(width), []

    def box(shape, sizes):
        strides = [int(random.choice([1, 1, 2])) if 2 * n - 1 <= m else 1 for n, m in zip(sizes, shape)]
        offsets = [int(random.integers(m - (n - 1) * s)) for n, m, s in zip(sizes, shape, strides)]
        return offsets, strides

    for shape in [(37,), (3, 5), (5, 48), (2, 3, 7)]:
        whole = [0] * len(shape), [1] * len(shape)
        sizes = [int(random.integers(1, n + 1)) for n in shape]
        cases += [(shape, whole, whole, shape), (shape, box(shape, sizes), box(shape, sizes), sizes)]
    cases += [((5, 48), ([1, 3], [1, 1]), ([0, 8], [2, 1]), (3, 35))]
    cases = [(*case, False) for case in cases] + [(*case, True) for case in cases[1:4]]
    made = [slice_copy(f"f{n}", case[0], element, *case[1:]) for n, case in enumerate(cases)]
    programs = both("\n".join(text for text, _ in made))
    for n, ((shape, source, target, sizes, _), (_, constants)) in enumerate(zip(cases, made)):
        count = np.prod(shape)
        buffers = [random.integers(0, 256, -(-count * width // 8), np.uint8) for _ in range(2)]
        old, new = (np.unpackbits(raw, bitorder="little") for raw in buffers)
        keys = [tuple(slice(o, o + m * s, s) for o, s, m in zip(*each, sizes)) for each in (source, target)]
        grids = [stream[: count * width].reshape(*shape, width) for stream in (old, new)]
        grids[1][keys[1]] = grids[0][keys[0]]
        for program in programs:
            got = run_on_bytes(program[f"f{n}"], buffers, constants)
            assert got[1].tolist() == np.packbits(new, bitorder="little").tolist(), cases[n]


def test_trips_that_share_a_byte_do_not_run_on_threads():
    (first, type), (second, _) = (subspan(name, n, "tensor<9x3xi4>") for n, name in enumerate("ab"))
    row = "offsets = [%i, 0], sizes = [1, 3], strides = [1, 1]"
    text = f"""func.func @f() {{
      {first}
      {second}
      scf.forall (%i) in (9) {{
        %x = iree_tensor_ext.dispatch.tensor.load %a, {row} : {type} -> tensor<3xi4>
        iree_tensor_ext.dispatch.tensor.store %x, %b, {row} : tensor<3xi4> -> {type}
      }}
      return
    }}"""
    x = np.arange(27, dtype=np.int8).reshape(9, 3) % 16 - 8
    assert "GOMP" not in compiled(text, "llvm", "openmp").decode()
    for program in both(text):
        assert program(x)[1].tolist() == x.tolist()


def compiled(text, kind, threads=None):
    driver, options = Driver(), Options(target_for("x86-64-v3"), threads=threads)
    driver.run(compile_steps(threads=bool(threads)), module := driver.read(text, "f.mlir"), options)
    return emit(module, options, kind)


def test_memref_bindings():
    text = f"""func.func @f() {{
      %a = hal.interface.binding.subspan layout({LAYOUT}) binding(0) flags(ReadOnly) : memref<3x5xi4>
      %b = hal.interface.binding.subspan layout({LAYOUT}) binding(1) : memref<3x5xi4>
      linalg.add ins(%a, %b : memref<3x5xi4>, memref<3x5xi4>) outs(%b : memref<3x5xi4>)
      return
    }}"""
    x, y = np.arange(15), np.arange(15) * 7
    spare = np.array([0] * 7 + [0xA0], np.uint8)
    for program in both(text):
        got = run_on_bytes(program.only, [pack(x, 4), pack(y, 4) | spare])[1]
        assert got.tolist() == (pack(x + y, 4) | spare).tolist()


@pytest.mark.parametrize("width, shape", [(4, (3, 5)), (4, (2, 70)), (2, (7,)), (1, (3, 11)), (4, ())])
def test_packed_storage_in_arguments_results_and_calls(width, shape):
    type = spelled(shape, f"i{width}{PACKED}")
    text = f"""func.func private @g(%x: {type}, %y: {type}) -> {type} attributes {{no_inline}} {{
      %r = arith.xori %x, %y : {type}
      return %r : {type}
    }}
    func.func @f(%x: {type}) -> {type} {{
      %c = arith.constant dense<1> : {type}
      %r = call @g(%x, %c) : ({type}, {type}) -> {type}
      return %r : {type}
    }}"""
    x = np.random.default_rng(0).integers(-(2 ** (width - 1)), 2 ** (width - 1), shape, np.int8)
    x, want = (x != 0, x == 0) if width == 1 else (x, x ^ 1)
    interpreted, native = both(text)
    for program in (interpreted, native):
        assert program(x).tolist() == want.tolist()
    [raw] = native.only.runner(
        Call([pack(x, width).reshape(2, -1) if 70 in shape else pack(x, width)])
    ).results
    assert raw.data.tobytes() == pack(want, width).tobytes()
    assert native(pack(x, width)).tolist() == want.tolist()


def test_packed_storage_of_dynamic_size():
    def negate(type):
        return f"""func.func @f(%x: {type}) -> {type} {{
          %r = arith.muli %x, %x : {type}
          return %r : {type}
        }}"""

    x = np.arange(18, dtype=np.int8).reshape(3, 6) % 8
    for program in both(negate(f"tensor<?x6xi4{PACKED}>")):
        assert program(x).tolist() == (x * x << 4 >> 4).tolist()
    with pytest.raises(CompileError, match=r"1:1: error: .* rows must be whole bytes"):
        iree_lite.compile(negate(f"tensor<6x?xi4{PACKED}>"))
    with pytest.raises(CompileError, match="1:1: error: packed storage is supported for 1, 2 and 4 bits"):
        iree_lite.compile(negate(f"tensor<8xi3{PACKED}>"))


BITCASTS = [
    ((3, 20), 8, (3, 40), 4),
    ((3, 5), 32, (60, 4), 2),
    ((6, 3), 4, (9,), 8),
    ((2, 36), 8, (2, 9), 32),
    ((16,), 2, (), 32),
    ((5,), 8, (40,), 1),
    ((2, 24), 1, (3,), 16),
    ((6,), 16, (4,), 24),
    ((4, 6), 16, (3, 8), 16),
]


def test_bitcasts():
    texts = []
    for n, (shape, width, new_shape, new_width) in enumerate(BITCASTS):
        old, new = spelled(shape, f"i{width}"), spelled(new_shape, f"i{new_width}")
        op = ("flow.tensor.bitcast", "iree_tensor_ext.bitcast")[n % 2]
        texts.append(
            f"func.func @f{n}(%x: {old}) -> {new} {{ %r = {op} %x : {old} -> {new} return %r : {new} }}"
        )
    for program in both("\n".join(texts)):
        for n, (shape, width, new_shape, new_width) in enumerate(BITCASTS):
            dtype = program[f"f{n}"].interface.parameters()[0].dtype
            x = np.random.default_rng(n).integers(0, 2**width, shape).astype(dtype)
            got = program[f"f{n}"](x)
            assert got.shape == new_shape and (bits_of(got, new_width) == bits_of(x, width)).all()


def test_bitcasts_of_dynamic_size_floats_and_vectors():
    text = """func.func @f(%x: tensor<?xf32>, %v: tensor<4xi8>) -> (tensor<?x8xui4>, tensor<8xi4>) {
      %c0 = arith.constant 0 : index
      %n = tensor.dim %x, %c0 : tensor<?xf32>
      %r = flow.tensor.bitcast %x : tensor<?xf32>{%n} -> tensor<?x8xui4>{%n}
      %zero = arith.constant 0 : i8
      %bytes = vector.transfer_read %v[%c0], %zero : tensor<4xi8>, vector<4xi8>
      %nibbles = vector.bitcast %bytes : vector<4xi8> to vector<8xi4>
      %e = tensor.empty() : tensor<8xi4>
      %s = vector.transfer_write %nibbles, %e[%c0] : vector<8xi4>, tensor<8xi4>
      return %r, %s : tensor<?x8xui4>, tensor<8xi4>
    }"""
    x, v = np.array([1.5, -3e9, 7], np.float32), np.array([0x21, -1, 0x7F, -128], np.int8)
    for program in both(text):
        nibbles, lanes = program(x, v)
        assert nibbles.max() < 16 and pack(nibbles, 4).tobytes() == x.tobytes()
        assert lanes.tolist() == [1, 2, -1, -1, -1, 7, 0, -8]


def test_a_bitcast_must_keep_the_size():
    text = """func.func @f(%x: tensor<3xi8>) -> tensor<8xi4> {
      %r = flow.tensor.bitcast %x : tensor<3xi8> -> tensor<8xi4>
      return %r : tensor<8xi4>
    }"""
    with pytest.raises(CompileError, match=r":2:\d+: error: .* do not have the same number of bits"):
        iree_lite.compile(text)


@pytest.mark.parametrize("form", ["hex", "resource", "packed resource"])
def test_narrow_weights_stay_packed(form):
    weights = np.random.default_rng(0).integers(-8, 8, (33, 255), np.int8)
    data = (pack(weights, 4) if "packed" in form else weights & 15).tobytes().hex()
    literal = f'dense<"0x{data}">' if form == "hex" else "dense_resource<w>"
    text = f"""func.func @f(%x: tensor<33x255xf32>, %i: index) -> (tensor<33x255xf32>, i4) {{
      %w = arith.constant {literal} : tensor<33x255xi4>
      %wide = arith.sitofp %w : tensor<33x255xi4> to tensor<33x255xf32>
      %r = arith.mulf %wide, %x : tensor<33x255xf32>
      %one = tensor.extract %w[%i, %i] : tensor<33x255xi4>
      return %r, %one : tensor<33x255xf32>, i4
    }}
    {{-# dialect_resources: {{ builtin: {{ w: "0x01000000{data}" }} }} #-}}"""
    for program in both(text):
        product, one = program(np.full((33, 255), 2, np.float32), 31)
        assert (product == 2 * weights).all() and one == weights[31, 31]
    object_code = compiled(text, "obj")
    assert pack(weights, 4).tobytes() in object_code and len(object_code) < 3 * weights.size


@pytest.mark.parametrize("flags", [[], ["--interpret"]])
def test_the_command_takes_packed_bytes_for_a_binding_of_f4(tmp_path, flags):
    tensor, box = "tensor<3x3xf4E2M1FN>", "offsets = [0, 0], sizes = [3, 3], strides = [1, 1]"
    binding, type = subspan("a", 0, tensor)
    (kernel := tmp_path / "kernel.mlir").write_text(f"""func.func @f() {{
      {binding}
      %x = iree_tensor_ext.dispatch.tensor.load %a, {box} : {type} -> {tensor}
      %y = arith.addf %x, %x : {tensor}
      iree_tensor_ext.dispatch.tensor.store %y, %a, {box} : {tensor} -> {type}
      return
    }}""")
    pack(np.array([0, 1, 2, 3, 4, 5, 9, 10, 15]), 4).tofile(raw := tmp_path / "x.bin")
    result = CliRunner().invoke(run.main, [str(kernel), f"--input=3x3xf4E2M1FN=@{raw}", *flags])
    assert result.output.endswith("3x3xf4E2M1FN=[0 1 2][3 4 6][-1 -2 -6]\n")
