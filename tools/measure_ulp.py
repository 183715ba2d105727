#!/usr/bin/env python3
"""Measure the error of the inline f32 math functions over all of f32, against NumPy in f64.

Prints the table of docs/numerics.md. A wrong NaN, infinity or sign of zero counts as an infinite error.
"""

import argparse
import ctypes
import math
from collections.abc import Callable, Iterator

import numpy as np

from iree_lite.backend import jit
from iree_lite.backend.emit import emit
from iree_lite.pipeline import Driver, find_pass
from iree_lite.target.machines import Options, target_for

LANES, CHUNK = 16, 2**20
EDGES = np.array(
    [0, 1e-45, 1.1754944e-38, 0.5, 1, 2, 3, 2**24, 2**31, 3.4028235e38, np.inf, np.nan], np.float32
)
EDGES = np.concatenate([EDGES, -EDGES])
REFERENCES: dict[str, Callable[..., np.ndarray]] = {
    **{
        name: getattr(np, name)
        for name in ("exp", "exp2", "expm1", "log", "log2", "log1p", "tanh", "sin", "cos")
    },
    "erf": lambda x: np.fromiter(map(math.erf, x.tolist()), float),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "powf": np.power,
    "fpowi": np.power,
}


def compiled(name: str, cpu: str) -> Callable[..., np.ndarray]:
    """The function on arrays whose length is a multiple of `LANES`."""
    second = "i32" if name == "fpowi" else "f32"
    x, y, xs, ys = (
        f"vector<{LANES}xf32>",
        f"vector<{LANES}x{second}>",
        f"memref<{CHUNK}xf32>",
        f"memref<{CHUNK}x{second}>",
    )
    operands = {"powf": f"%x, %y : {x}", "fpowi": f"%x, %y : {x}, {y}"}.get(name, f"%x : {x}")
    text = f"""
    func.func @f(%n: index, %xs: {xs}, %ys: {ys}, %out: {xs} {{bufferize.result}})
        attributes {{iree_lite.plain}} {{
      %zero = arith.constant 0 : index
      %lanes = arith.constant {LANES} : index
      scf.for %i = %zero to %n step %lanes {{
        %x = vector.load %xs[%i] : {xs}, {x}
        %y = vector.load %ys[%i] : {ys}, {y}
        %r = math.{name} {operands}
        vector.store %r, %out[%i] : {xs}, {x}
      }}
      return
    }}"""
    driver, options = Driver(), Options(target_for(cpu))
    module = driver.read(text, name)
    driver.run([find_pass("expand-math")(), find_pass("convert-to-llvm")()], module, options)
    library = jit.load(emit(module, options, "obj"), ["f"])

    def run(*arrays: np.ndarray) -> np.ndarray:
        out = np.empty_like(arrays[0])
        function = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * 4)(library.address("f"))
        function(len(out), arrays[0].ctypes.data, arrays[-1].ctypes.data, out.ctypes.data)
        return out

    return run


def samples(name: str, stride: int) -> Iterator[list[np.ndarray]]:
    """Every `stride`th f32, and the edge cases. Exponents are such that powers cover the range of f32."""
    rng = np.random.default_rng(0)
    if name == "fpowi":
        exponents = np.array([0, 1, 2, 3, -1, -2, 2**24 + 1, -(2**31)], np.int32)
    else:
        exponents = EDGES if name == "powf" else None
    yield [np.resize(EDGES, 32)] if exponents is None else [a.ravel() for a in np.meshgrid(EDGES, exponents)]
    for start in range(0, 2**32, CHUNK * stride):
        bits = np.arange(start, min(start + CHUNK * stride, 2**32), stride).astype(np.uint32)
        x = bits[: len(bits) // LANES * LANES].view(np.float32)
        if exponents is None:
            yield [x]
        else:
            y = rng.uniform(-155, 135, len(x)) / np.log2(np.abs(x))
            whole = (rng.random(len(x)) < 0.5) | (name == "fpowi")
            yield [
                x,
                np.where(whole, np.round(np.clip(np.nan_to_num(y), -2e9, 2e9)), y).astype(exponents.dtype),
            ]


def errors(got: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """In units of the last place of the exact result, where an infinity is 2^128."""
    near, want = (np.clip(values.astype(np.float64), -(2.0**128), 2.0**128) for values in (got, exact))
    place = np.where(want == 0, -149, np.clip(np.frexp(want)[1] - 24, -149, 104))
    special = (exact == 0) | np.isinf(exact)
    wrong = (np.isnan(got) != np.isnan(exact)) | (
        special & ((got != exact) | (np.signbit(got) != np.signbit(exact)))
    )
    return np.where(wrong, np.inf, np.nan_to_num(np.ldexp(np.abs(near - want), -place)))


def worst_error(name: str, cpu: str, stride: int) -> tuple[float, str]:
    """The largest error, and the arguments that give it."""
    run, worst = compiled(name, cpu), (0.0, "")
    with np.errstate(all="ignore"):
        for arrays in samples(name, stride):
            found = errors(run(*arrays), REFERENCES[name](*(array.astype(np.float64) for array in arrays)))
            at = found.argmax()
            worst = max(worst, (float(found[at]), ", ".join(str(array[at]) for array in arrays)))
    return worst


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("functions", nargs="*", metavar="FUNCTION", default=list(REFERENCES))
    parser.add_argument("--cpu", default="host", help="one whose code this machine can run")
    parser.add_argument("--stride", type=int, default=257, help="1 tries every f32")
    arguments = parser.parse_args()
    print("| Function | Largest error, ulp | At |\n|---|---|---|")
    for name in arguments.functions:
        error, at = worst_error(name, arguments.cpu, arguments.stride)
        print(f"| `{name}` | {error:.2f} | {at} |", flush=True)


if __name__ == "__main__":
    main()
