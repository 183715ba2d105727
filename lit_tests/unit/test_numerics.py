"""16-bit floats bit for bit, and the math dialect within its documented error."""

import sys
from fractions import Fraction
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from backend_support import load, lowered

import iree_lite
from iree_lite.backend import elf
from iree_lite.backend.emit import emit
from iree_lite.target.machines import Options, target_for

sys.path.append(str(Path(__file__).parents[2] / "tools"))
import measure_ulp

NARROW = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def elementwise(source, result, line, cpu="host"):
    """A function of two arrays that computes %r from %x and %y in vectors of 8."""
    x, r, xs, rs = f"vector<8x{source}>", f"vector<8x{result}>", f"memref<?x{source}>", f"memref<?x{result}>"
    f = load(
        f"""func.func @f(%xs: {xs}, %ys: {xs}) -> {rs} {{
          %zero = arith.constant 0 : index
          %step = arith.constant 8 : index
          %pad = ub.poison : {source}
          %n = memref.dim %xs, %zero : {xs}
          %rs = memref.alloc(%n) : {rs}
          scf.for %i = %zero to %n step %step {{
            %x = vector.transfer_read %xs[%i], %pad : {xs}, {x}
            %y = vector.transfer_read %ys[%i], %pad : {xs}, {x}
            %r = {line.format(x=x, r=r)}
            vector.transfer_write %r, %rs[%i] : {r}, {rs}
          }}
          return %rs : {rs}
        }}""",
        cpu,
    )
    return lambda xs, ys=None: f(xs, xs if ys is None else ys)


def assert_same(got, want):
    got, want = got.astype(np.float64), want.astype(np.float64)
    np.testing.assert_array_equal(got, want)
    assert (np.isnan(want) | (np.signbit(got) == np.signbit(want))).all()


def every(type):
    return np.arange(2**16).astype(np.uint16).view(NARROW[type])


def ties(type):
    """Each pair of neighbouring positive values, and the point halfway."""
    values = every(type)[: 2**15]
    values = values[np.isfinite(values)].astype(np.float64)
    return values[:-1], (values[:-1] + values[1:]) / 2, values[1:]


@pytest.mark.parametrize("cpu", ["host", "x86-64", "skylake-avx512"])
@pytest.mark.parametrize("type", NARROW)
def test_conversions_to_and_from_f32(type, cpu):
    assert_same(elementwise(type, "f32", "arith.extf %x : {x} to {r}", cpu)(every(type)), every(type))
    near_ties = ties(type)[1].astype(np.float32).view(np.uint32)[:, None] + np.array([-1, 0, 1, 2**31])
    upper = np.arange(2**16)[:, None] * 2**16 + np.array([0, 1, 0x7FFF, 0x8000, 0xEFFF, 0xF000, 0xFFFF])
    x = np.concatenate([near_ties.ravel(), upper.ravel()]).astype(np.uint32).view(np.float32)
    assert_same(elementwise("f32", type, "arith.truncf %x : {x} to {r}", cpu)(x), x.astype(NARROW[type]))


@pytest.mark.parametrize("type", ["f8E4M3FN", "f8E5M2"])
def test_a_masked_add_rounds_as_the_plain_one_does(type):
    x = (np.arange(2**16) * 2**16 + [[0], [1]]).ravel().astype(np.uint32).view(np.float32)
    line = "arith.truncf %x : {x} to {r}"
    masked, plain = (elementwise("f32", type, line, cpu)(x) for cpu in ("skylake-avx512", "haswell"))
    assert masked.tobytes() == plain.tobytes()


@pytest.mark.parametrize(("cpu", "columns"), [("host", 8), ("host", 5), ("x86-64", 4)])
def test_roundings_that_share_a_test_for_nans(cpu, columns):
    """Each column is a vector of its own. At the end, a tile has one special number at most."""
    low_halves = np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF])
    patterns = (np.arange(2**16)[:, None] * 2**16 + low_halves).ravel()
    sparse = np.full((64, 16 * columns + 1), 0x3F808000)
    sparse[:, 0] = np.resize([0x7FFFFFFF, 0xFFFFFFFF, 0x7F800001], 64)
    rows = -(-(patterns.size + sparse.size) // columns)
    x = np.resize(np.append(patterns, sparse), (rows, columns)).astype(np.uint32).view(np.float32)
    source, result = f"tensor<{rows}x{columns}xf32>", f"tensor<{columns}x{rows}xbf16>"
    text = f"""func.func @f(%x: {source}) -> {result} {{
      %e = tensor.empty() : {result}
      %r = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (i, j)>],
                           iterator_types = ["parallel", "parallel"]}}
          ins(%x : {source}) outs(%e : {result})
          attrs = {{lowering_config = {{vector = [{columns}, 16], lane = 1, lanes = 16, complete}}}} {{
      ^bb0(%a: f32, %b: bf16):
        %y = arith.truncf %a : f32 to bf16
        linalg.yield %y : bf16
      }} -> {result}
      return %r : {result}
    }}"""
    assert_same(iree_lite.compile(text, cpu=cpu)(x), x.T.astype(ml_dtypes.bfloat16))


@pytest.mark.parametrize("type", NARROW)
def test_f64_rounds_once(type):
    f, (below, tie, above) = elementwise("f64", type, "arith.truncf %x : {x} to {r}"), ties(type)
    assert_same(f(np.nextafter(tie, 0)), below)
    assert_same(f(-np.nextafter(tie, np.inf)), -above)
    assert_same(f(np.array([1e300, -1e-300, np.nan, -np.inf])), np.array([np.inf, -0.0, np.nan, -np.inf]))


@pytest.mark.parametrize(("op", "dtype"), [("si", np.int32), ("si", np.int64), ("ui", np.uint64)])
def test_integers_round_once(op, dtype):
    limits = np.iinfo(dtype)
    near_ties = [
        sign * (m << n) + d for n in range(57) for m in (257, 259) for d in (-1, 0, 1) for sign in (1, -1)
    ]
    numbers = [n for n in (*near_ties, limits.min, limits.max) if limits.min <= n <= limits.max]
    places = [2 ** max(n.bit_length() - 8, 0) for n in numbers]
    want = np.array([float(round(Fraction(n, place)) * place) for n, place in zip(numbers, places)])
    f = elementwise(f"i{limits.bits}", "bf16", f"arith.{op}tofp %x : {{x}} to {{r}}")
    assert_same(f(np.array(numbers, dtype)), want)


@pytest.mark.parametrize("type", NARROW)
@pytest.mark.parametrize(
    ("line", "reference"),
    [
        ("arith.addf %x, %y", np.add),
        ("arith.divf %x, %y", np.divide),
        ("arith.maximumf %x, %y", np.maximum),
        ("math.sqrt %x", lambda x, y: np.sqrt(x)),
    ],
)
def test_narrow_arithmetic(type, line, reference):
    x, y = every(type), np.random.default_rng(0).permutation(every(type))
    want = reference(x.astype(np.float32), y.astype(np.float32)).astype(x.dtype)
    assert_same(elementwise(type, type, line + " : {x}")(x, y), want)


def test_a_narrow_sum_rounds_at_each_step():
    f = load("""func.func @f(%x: bf16, %y: bf16) -> bf16 {
      %v = vector.broadcast %y : bf16 to vector<4xbf16>
      %r = vector.reduction <add>, %v, %x : vector<4xbf16> into bf16
      return %r : bf16
    }""")
    assert f(256.0, 1.0) == 256 and f(8.0, 1.0) == 12


on_both_types = pytest.mark.parametrize("type", measure_ulp.TYPES)
with_and_without_fma = pytest.mark.parametrize("cpu", ["host", "x86-64"])


def evaluated(name, type, cpu, *operands):
    """A function of measure_ulp.py at some points."""
    run, count = measure_ulp.compiled(name, type, Options(target_for(cpu))), len(operands[0])
    return run(*(np.resize(x, count + -count % 8).astype(measure_ulp.TYPES[type]) for x in operands))[:count]


@with_and_without_fma
@on_both_types
@pytest.mark.parametrize("name", measure_ulp.REFERENCES)
def test_inline_math_is_within_4_ulp(name, type, cpu):
    options = Options(target_for(cpu), strict_fp=cpu == "host" and type == "f64")
    error, at = measure_ulp.worst_error(name, type, options, 400009)
    assert error <= (0 if name == "remf" else 4), at


@on_both_types
def test_values_that_must_be_exact(type):
    def at(name, *operands):
        return evaluated(name, type, "host", *operands).tolist()

    info, small = np.finfo(measure_ulp.TYPES[type]), np.arange(11.0)
    powers, whole = np.arange(info.minexp - info.nmant, info.maxexp), np.arange(-250.0, 250)
    assert at("exp2", powers) == (2.0**powers).tolist()
    assert at("log2", 2.0**powers) == powers.tolist()
    assert at("log10", 10**small) == small.tolist()
    assert at("cbrt", whole**3) == whole.tolist()
    bases, exponents = (grid.ravel() for grid in np.meshgrid(np.arange(-15, 16), np.arange(7)))
    assert at("powf", bases, exponents) == (bases**exponents).tolist()
    assert at("exp", [0]) == at("cos", [0]) == at("cosh", [0]) == at("erfc", [0]) == [1]
    assert at("erf", [6, -1e30]) == at("tanh", [20, -1e30]) == [1, -1]


@with_and_without_fma
@on_both_types
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_beside_multiples_of_pi(name, type, cpu):
    # No float is nearer than this to a multiple of pi / 2.
    nearest = {"f32": 16367173 * 2.0**72, "f64": 6381956970095103 * 2.0**797}[type]
    multiples = np.concatenate([np.arange(1, 22000), np.geomspace(22000, 2**32, 5000).round()])
    x = np.append(multiples * np.pi / 2, [nearest, 2 * nearest]).astype(measure_ulp.TYPES[type])
    exact = getattr(np, name)(x.astype(measure_ulp.WIDER[type]))
    assert measure_ulp.errors(evaluated(name, type, cpu, x), exact).max() <= 4


@on_both_types
@pytest.mark.parametrize("name", ["floor", "ceil", "trunc", "round", "roundeven"])
def test_rounding_without_its_instructions(name, type):
    ties = np.arange(-5, 6, dtype=measure_ulp.TYPES[type]) / 2
    x = np.concatenate([measure_ulp.edges(type), ties, np.nextafter(ties, 9), np.nextafter(ties, -9)])
    x = np.concatenate([x, x / 2])
    away = np.copysign(np.trunc(x) + np.trunc(2 * np.modf(x)[0]), x)
    want = away if name == "round" else getattr(np, "rint" if name == "roundeven" else name)(x)
    assert_same(evaluated(name, type, "x86-64", x), want)


def test_fma_rounds_once_without_its_instruction():
    """The products are ties, which the tiny addend decides. A sum that was rounded in f64 would lose it."""
    f = elementwise("f32", "f32", "math.fma %x, %x, %y : {x}", "x86-64")
    got = f(np.full(3, 1 + 2**-12, np.float32), np.array([2**-80, -(2**-80), np.inf], np.float32))
    assert got.tolist() == [1 + 2**-11 + 2**-23, 1 + 2**-11, np.inf]


@pytest.mark.parametrize(("type", "cpu"), [("f32", "x86-64"), ("bf16", "x86-64"), ("f64", "aarch64")])
def test_no_math_op_imports_libm(type, cpu):
    names = [*measure_ulp.REFERENCES, "floor", "ceil", "trunc", "round", "roundeven", "sqrt"]
    lines = [f"math.{name} %x{', %x' * (name in measure_ulp.BINARY)}" for name in names if name != "fpowi"]
    lines = [line.replace("math.remf", "arith.remf") for line in lines] + ["math.fma %x, %x, %x"]
    body = "".join(f"%x{n + 1} = {line.replace('%x', f'%x{n}')} : {type}\n" for n, line in enumerate(lines))
    text = f"func.func @f(%x0: {type}) -> {type} {{\n{body} return %x{len(lines)} : {type}\n}}"
    assert not elf.read(emit(*lowered(text, cpu), "obj")).undefined()


@pytest.mark.parametrize(
    ("type", "dtype", "cpu"), [("f32", np.float32, "x86-64"), ("f64", np.float64, "host")]
)
def test_the_rest_of_the_math_dialect(type, dtype, cpu):
    unary = """absf ceil floor round roundeven trunc sqrt rsqrt cbrt exp log10 erfc tan sinh cosh
        asin acos atan asinh acosh atanh""".split()  # noqa: SIM905
    lines = [f"math.{name} %x" for name in unary]
    lines += [f"{name} %x, %y" for name in ("math.atan2", "math.copysign", "math.powf", "arith.remf")]
    lines += ["math.fma %x, %y, %x", "math.clampf %x to [%y, %y]"]
    lines = [(f"{line} : {type}", type) for line in lines] + [(f"math.fpowi %x, %n : {type}, i32", type)]
    lines += [(f"math.{name} %x : {type}", "i1") for name in ("isnan", "isinf", "isfinite")]
    lines += [("math.ipowi %m, %n : i32", "i32")]
    types = ", ".join(result for _, result in lines)
    body = "\n".join(f"%r{n} = {line}" for n, (line, _) in enumerate(lines))
    values = ", ".join(f"%r{n}" for n in range(len(lines)))
    text = f"func.func @f(%x: {type}, %y: {type}, %m: i32, %n: i32) -> ({types}) {{\n{body}\n"
    text += f"return {values} : {types}\n}}"
    f = load(text, cpu).only
    for x, m, n in [
        (0.3, 3, 5),
        (-2.5, -1, -3),
        (1.5, 2, -1),
        (-0.0, -7, 0),
        (np.inf, 1, -2),
        (np.nan, 0, 2),
    ]:
        f.check(dtype(x), dtype(1.25), m, n)
