"""The complex dialect: compiled code against the interpreter, and the ways in from C and the shell."""

import subprocess
from functools import cache

import numpy as np
import pytest

import iree_lite
from iree_lite.runtime.literals import format_literal, parse_literal

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SIZE = 2048
DTYPES = {"f32": np.complex64, "f64": np.complex128}
UNARY = "neg conj sign sqrt rsqrt exp expm1 log log1p sin cos tan tanh".split()  # noqa: SIM905
BINARY = ["add", "sub", "mul", "div", "pow", "atan2"]
# Each op, with its operands and the type of its result.
OPS = {
    **dict.fromkeys(UNARY, ("%x : {z}", "{z}")),
    **dict.fromkeys(BINARY, ("%x, %y : {z}", "{z}")),
    **dict.fromkeys(("re", "im", "abs", "angle"), ("%x : {z}", "{part}")),
    **dict.fromkeys(("eq", "neq"), ("%x, %y : {z}", "i1")),
    "powi": ("%x, %n : {z}, i32", "{z}"),
}


@cache
def every_op(build, part):
    """A function of two arrays that gives the result of each op by its name."""
    names = {"z": f"complex<{part}>", "part": part}
    z, types = names["z"], [type.format(**names) for _, type in OPS.values()]
    lines = [f"%{name} = complex.{name} {rest.format(**names)}" for name, (rest, _) in OPS.items()]
    tensors = ", ".join(f"tensor<{SIZE}x{type}>" for type in types)
    function = build(f"""func.func @f(%xs: tensor<{SIZE}x{z}>, %ys: tensor<{SIZE}x{z}>) -> ({tensors}) {{
      %n = arith.constant -3 : i32
      {" ".join(f"%e{name} = tensor.empty() : tensor<{SIZE}x{type}>" for name, type in zip(OPS, types))}
      %r:{len(OPS)} = linalg.generic {{
          indexing_maps = [{", ".join(["affine_map<(i) -> (i)>"] * (len(OPS) + 2))}],
          iterator_types = ["parallel"]}}
          ins(%xs, %ys : tensor<{SIZE}x{z}>, tensor<{SIZE}x{z}>)
          outs({", ".join(f"%e{n}" for n in OPS)} : {tensors}) {{
      ^bb0(%x: {z}, %y: {z}, {", ".join(f"%o{name}: {type}" for name, type in zip(OPS, types))}):
        {" ".join(lines)}
        linalg.yield {", ".join(f"%{name}" for name in OPS)} : {", ".join(types)}
      }} -> ({tensors})
      return {", ".join(f"%r#{n}" for n in range(len(OPS)))} : {tensors}
    }}""")

    def run(x, y):
        results = function(np.resize(x, SIZE), np.resize(y, SIZE))
        return {name: result[: len(x)] for name, result in zip(OPS, results)}

    return run


def assert_close(part, x, y, ulps, names):
    """Wherever the exact result is a normal number, relative to its size."""
    x, y = np.asarray(x, DTYPES[part]), np.asarray(y, DTYPES[part])
    got, want = (every_op(build, part)(x, y) for build in (iree_lite.compile, iree_lite.interpret))
    info = np.finfo(x.dtype)
    for name in names:
        exact = want[name].astype(np.clongdouble)
        is_near = abs(got[name] - exact) <= ulps * info.eps * abs(exact) + info.tiny
        wrong = ~is_near & np.isfinite(exact)
        assert not wrong.any(), (name, x[wrong][0], y[wrong][0], got[name][wrong][0], exact[wrong][0])


def numbers(seed, low, high):
    """Each part has a random sign, and a size between two powers of ten."""
    random = np.random.default_rng(seed)
    re, im = random.choice([-1, 1], (2, SIZE)) * 10 ** random.uniform(low, high, (2, SIZE))
    return re + 1j * im


@pytest.mark.parametrize("part", DTYPES)
def test_every_op_on_moderate_numbers(part):
    x, y = numbers(0, -1, 0.5), numbers(1, -1, 0.5)
    y[:3] = x[:3]
    assert_close(part, x, y, 8, OPS.keys() - {"pow", "powi", "atan2"})
    assert_close(part, x, y, 32, ["pow", "powi"])
    assert_close(part, x[3:], y[3:], 256, ["atan2"])


@pytest.mark.parametrize("part", DTYPES)
def test_nothing_overflows_or_cancels_early(part):
    most = 37 if part == "f32" else 307
    names = "div abs angle sign sqrt rsqrt exp expm1 log log1p sin cos tan tanh".split()  # noqa: SIM905
    assert_close(part, numbers(2, -most, most), numbers(3, -most, most), 8, names)
    edge = np.log(np.finfo(DTYPES[part]).max) + 0.2
    assert_close(part, [edge + 0.8j, 0.8 + edge * 1j, 1 + 1e-9j], [1, 1, 1], 8, names)


@pytest.mark.parametrize("build", [iree_lite.interpret, iree_lite.compile])
def test_zeros_infinities_and_branch_cuts(build):
    x = np.array([0, complex(-4, 0.0), complex(-4, -0.0), complex(np.inf, np.nan), 200], np.complex64)
    got = every_op(build, "f32")(x, np.array([2, 0, 0, 1, 0], np.complex64))
    assert got["sqrt"][:3].tolist() == [0, 2j, -2j]
    assert got["abs"].tolist() == [0, 4, 4, np.inf, 200]
    assert got["pow"][:3].tolist() == [0, 1, 1]
    assert got["sign"][:2].tolist() == [0, -1]
    assert (got["log"][0], got["exp"][4], got["tanh"][4]) == (-np.inf, np.inf, 1)
    assert got["log"][1].imag == -got["log"][2].imag == np.float32(np.pi)


def test_literals():
    array = parse_literal("2x1xcomplex<f32>=[1,-2.5][inf,0]")
    assert array.dtype == np.complex64 and array.tolist() == [[1 - 2.5j], [np.inf]]
    assert format_literal(array) == "2x1xcomplex<f32>=[1,-2.5][inf,0]"
    assert parse_literal("2xcomplex<f64>=1,2").tolist() == [1 + 2j] * 2


def test_c_passes_pairs_and_counts_strides_in_complex_numbers(tmp_path):
    z, view = "complex<f64>", "memref<?xcomplex<f64>, strided<[?], offset: ?>>"
    (tmp_path / "k.mlir").write_text(f"""
      func.func @square(%z: {z}) -> {z} {{
        %r = complex.mul %z, %z : {z}
        return %r : {z}
      }}
      func.func @copy(%from: {view}, %to: {view}) {{
        memref.copy %from, %to : {view} to {view}
        return
      }}""")
    (tmp_path / "main.c").write_text("""
      #include "k.h"
      int main(void) {
        struct { double misalign; iree_lite_complex_f64 z[4]; } s = {0, {{1, 2}, {0, 0}, {0, 0}, {5, 6}}};
        iree_lite_memref_1d_complex_f64 from = {0, s.z, 1, {2}, {2}}, to = {0, s.z, 0, {2}, {2}};
        if (square(s.z, s.z + 1) || _mlir_ciface_copy(&from, &to)) return 1;
        return !(s.z[0].re == -3 && s.z[0].im == 4 && s.z[2].re == 5 && s.z[2].im == 6);
      }""")
    compile = ["iree-lite-compile", "k.mlir", "--cpu=host", "-o", "k.o", "--header=k.h"]
    for command in compile, ["cc", "-Wall", "-Werror", "main.c", "k.o"], ["./a.out"]:
        subprocess.run(command, cwd=tmp_path, check=True)
