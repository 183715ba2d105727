"""16-bit floats bit for bit, and the math dialect within its documented error."""

import runpy
from fractions import Fraction
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from backend_support import load

ULP = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "measure_ulp.py"))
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


@pytest.mark.parametrize("cpu", ["host", "x86-64"])
@pytest.mark.parametrize("type", NARROW)
def test_conversions_to_and_from_f32(type, cpu):
    assert_same(elementwise(type, "f32", "arith.extf %x : {x} to {r}", cpu)(every(type)), every(type))
    near_ties = ties(type)[1].astype(np.float32).view(np.uint32)[:, None] + np.array([-1, 0, 1, 2**31])
    upper = np.arange(2**16)[:, None] * 2**16 + np.array([0, 1, 0x7FFF, 0x8000, 0xEFFF, 0xF000, 0xFFFF])
    x = np.concatenate([near_ties.ravel(), upper.ravel()]).astype(np.uint32).view(np.float32)
    assert_same(elementwise("f32", type, "arith.truncf %x : {x} to {r}", cpu)(x), x.astype(NARROW[type]))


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


@pytest.mark.parametrize("cpu", ["host", "x86-64"])
@pytest.mark.parametrize("name", ULP["REFERENCES"])
def test_inline_math_is_within_4_ulp(name, cpu):
    error, at = ULP["worst_error"](name, cpu, 40009)
    assert error <= 4, at


def test_values_that_must_be_exact():
    def at(name, *values):
        return elementwise("f32", "f32", f"math.{name} %x : {{x}}")(np.array(values, np.float32)).tolist()

    powers = np.arange(-149, 128)
    assert at("exp2", *powers) == (2.0**powers).tolist()
    assert at("log2", *2.0**powers) == powers.tolist()
    assert at("exp", 0) == at("cos", 0) == [1]
    assert at("erf", 4.5, -1e30) == at("tanh", 10, -1e30) == [1, -1]


def test_sine_beside_multiples_of_pi():
    x = np.concatenate([np.arange(1, 30000) * np.pi / 2, [16367173 * 2.0**72, 16367173 * 2.0**73]]).astype(
        np.float32
    )
    for name in ("sin", "cos"):
        got = elementwise("f32", "f32", f"math.{name} %x : {{x}}")(x)
        assert ULP["errors"](got, getattr(np, name)(x.astype(np.float64))).max() <= 4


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
