#!/usr/bin/env python3
"""Measure the error of the inline math functions over all of f32 and f64, against the next wider type.

Prints the table of docs/math-functions.md. A wrong NaN, infinity or sign of zero is an infinite error.
"""

import argparse
import ctypes
import math
from collections.abc import Callable, Iterator

import long_double
import numpy as np

from iree_lite.backend import jit
from iree_lite.backend.emit import emit
from iree_lite.pipeline import Driver, find_pass
from iree_lite.target.machines import Options, target_for

LANES, CHUNK = 8, 2**20
TYPES = {"f32": np.float32, "f64": np.float64}
WIDER = {"f32": np.float64, "f64": np.longdouble}


def _error_function(name: str) -> Callable[[np.ndarray], np.ndarray]:
    def each(x: np.ndarray) -> np.ndarray:
        if x.dtype == np.longdouble:
            return getattr(long_double, name)(x)
        return np.fromiter(map(getattr(math, name), x.tolist()), float)

    return each


_IN_NUMPY = """exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2
    sinh cosh tanh asinh acosh atanh cbrt"""
REFERENCES: dict[str, Callable[..., np.ndarray]] = {
    **{name: getattr(np, name) for name in _IN_NUMPY.split()},
    **{name: _error_function(name) for name in ("erf", "erfc")},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "powf": np.power,
    "fpowi": np.power,
    "remf": np.fmod,
}
BINARY = ("atan2", "powf", "fpowi", "remf")


def compiled(name: str, type: str, options: Options) -> Callable[..., np.ndarray]:
    """The function on arrays whose length is a multiple of `LANES`."""
    second = "i32" if name == "fpowi" else type
    x, y = (f"vector<{LANES}x{element}>" for element in (type, second))
    xs, ys = (f"memref<{CHUNK}x{element}>" for element in (type, second))
    operands = f"%x, %y : {x}, {y}" if name == "fpowi" else f"%x, %y : {x}" if name in BINARY else f"%x : {x}"
    text = f"""
    func.func @f(%n: index, %xs: {xs}, %ys: {ys}, %out: {xs} {{bufferize.result}})
        attributes {{iree_lite.plain}} {{
      %zero = arith.constant 0 : index
      %lanes = arith.constant {LANES} : index
      scf.for %i = %zero to %n step %lanes {{
        %x = vector.load %xs[%i] : {xs}, {x}
        %y = vector.load %ys[%i] : {ys}, {y}
        %r = {"arith" if name == "remf" else "math"}.{name} {operands}
        vector.store %r, %out[%i] : {xs}, {x}
      }}
      return
    }}"""
    driver = Driver()
    module = driver.read(text, name)
    driver.run([find_pass("expand-math")(), find_pass("convert-to-llvm")()], module, options)
    library = jit.load(emit(module, options, "obj"), ["f"])

    def run(*arrays: np.ndarray) -> np.ndarray:
        out = np.empty_like(arrays[0])
        function = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * 4)(library.address("f"))
        function(len(out), arrays[0].ctypes.data, arrays[-1].ctypes.data, out.ctypes.data)
        return out

    return run


def edges(type: str) -> np.ndarray:
    info = np.finfo(TYPES[type])
    sizes = [0, info.smallest_subnormal, info.smallest_normal, 0.5, 1 - info.epsneg, 1, 1 + info.eps, 2, 3]
    sizes += [2 / info.eps - 1, 2 / info.eps, 2**31, np.log(info.max) + 0.69, info.max, np.inf, np.nan]
    return np.array([*sizes, *(-size for size in sizes)], TYPES[type])


def _random_doubles(rng: np.random.Generator, count: int) -> np.ndarray:
    """A quarter each of any bits, of moderate sizes, of sizes near 1, and of numbers close to 1."""
    exponents = [rng.integers(*limits, count) for limits in ((-1075, 1024), (-60, 60), (-4, 10), (-52, 0))]
    kind = rng.integers(0, 4, count)
    x = np.ldexp(1 + rng.integers(0, 2**52, count) / 2**52, np.choose(kind, exponents))
    return np.where(kind == 3, 1 + x * rng.choice([-1, 1], count), x) * rng.choice([-1, 1], count)


def _partners(name: str, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Second operands. Powers cover the range of the type. Half of the others are near x in size."""
    coin, info = rng.random(len(x)) < 0.5, np.finfo(x.dtype)
    if name in ("atan2", "remf"):
        scale = rng.standard_normal(len(x)) * 2 ** rng.normal(0, 4, len(x))
        return np.where(coin, x * scale, rng.permutation(x)).astype(x.dtype)
    y = rng.uniform(info.minexp - info.nmant - 6, info.maxexp + 6, len(x)) / np.log2(np.abs(x))
    whole = np.round(np.clip(np.nan_to_num(y), -2e9, 2e9))
    return whole.astype(np.int32) if name == "fpowi" else np.where(coin, whole, y).astype(x.dtype)


def samples(name: str, type: str, stride: int) -> Iterator[list[np.ndarray]]:
    """The edge cases, and every `stride`th f32 or as many random f64."""
    rng, special = np.random.default_rng(0), edges(type)
    exponents = np.array([0, 1, 2, 3, -1, -2, 2**24 + 1, -(2**31)], np.int32)
    pairs = np.meshgrid(special, exponents if name == "fpowi" else special)
    yield [grid.ravel() for grid in pairs] if name in BINARY else [special]
    for start in range(0, 2**32, CHUNK * stride):
        bits = np.arange(start, min(start + CHUNK * stride, 2**32), stride).astype(np.uint32)
        x = bits[: len(bits) // LANES * LANES].view(np.float32)
        x = x if type == "f32" else _random_doubles(rng, len(x))
        yield [x, _partners(name, x, rng)] if name in BINARY else [x]


def errors(got: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """In units of the last place of the exact result, where an infinity is the next power of two."""
    info = np.finfo(got.dtype)
    limit = np.ldexp(exact.dtype.type(1), info.maxexp)
    near, want = (np.clip(values.astype(exact.dtype), -limit, limit) for values in (got, exact))
    exponent = np.clip(np.frexp(want)[1] - 1, info.minexp, info.maxexp - 1)
    place = np.where(want == 0, info.minexp, exponent) - info.nmant
    special = (exact == 0) | np.isinf(exact)
    wrong = (np.isnan(got) != np.isnan(exact)) | (
        special & ((got != exact) | (np.signbit(got) != np.signbit(exact)))
    )
    return np.where(wrong, np.inf, np.nan_to_num(np.ldexp(np.abs(near - want), -place)))


def worst_error(name: str, type: str, options: Options, stride: int) -> tuple[float, str]:
    """The largest error, and the arguments that give it."""
    run, worst = compiled(name, type, options), (0.0, "")
    with np.errstate(all="ignore"):
        for arrays in samples(name, type, stride):
            found = errors(run(*arrays), REFERENCES[name](*(array.astype(WIDER[type]) for array in arrays)))
            at = found.argmax()
            worst = max(worst, (float(found[at]), ", ".join(str(array[at]) for array in arrays)))
    return worst


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("functions", nargs="*", metavar="FUNCTION", default=list(REFERENCES))
    parser.add_argument("--cpu", default="host", help="one whose code this machine can run")
    parser.add_argument("--type", choices=TYPES, help="only this one")
    parser.add_argument("--stride", type=int, default=1021, help="1 tries every f32, and as many f64")
    parser.add_argument("--strict-fp", action="store_true")
    arguments = parser.parse_args()
    options = Options(target_for(arguments.cpu), strict_fp=arguments.strict_fp)
    types = [arguments.type] if arguments.type else list(TYPES)
    print("| Function |" + "".join(f" {type}, ulp | At |" for type in types))
    print("|---|" + "--:|---|" * len(types))
    for name in arguments.functions:
        cells = (worst_error(name, type, options, arguments.stride) for type in types)
        print(f"| `{name}` |" + "".join(f" {error:.2f} | {at} |" for error, at in cells), flush=True)


if __name__ == "__main__":
    main()
