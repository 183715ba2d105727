"""Floats of 8 and 4 bits: every bit pattern and every rounding boundary, against ml_dtypes."""

from functools import partial

import numpy as np
import pytest

import iree_lite
from iree_lite.pipeline import Driver
from iree_lite.support.printing import print_module
from iree_lite.target.elements import ELEMENTS

SIZE = 2**18
TYPES = [name for name, row in ELEMENTS.items() if row.kind == "float" and row.bits <= 8]
pytestmark = [pytest.mark.filterwarnings("ignore::RuntimeWarning"), pytest.mark.parametrize("type", TYPES)]

# Each function: the type of %x and %y, that of the result, and the op. T is the type under test.
OPS = {
    "widen": ("T", "f32", "arith.extf %x : {x} to {r}"),
    "to_bf16": ("T", "bf16", "arith.extf %x : {x} to {r}"),
    "narrow": ("f32", "T", "arith.truncf %x : {x} to {r}"),
    "from_f64": ("f64", "T", "arith.truncf %x : {x} to {r}"),
    "from_f16": ("f16", "T", "arith.truncf %x : {x} to {r}"),
    "from_int": ("i32", "T", "arith.sitofp %x : {x} to {r}"),
    "to_int": ("T", "i32", "arith.fptosi %x : {x} to {r}"),
    "add": ("T", "T", "arith.addf %x, %y : {x}"),
    "divide": ("T", "T", "arith.divf %x, %y : {x}"),
    "negate": ("T", "T", "arith.negf %x : {x}"),
    "less": ("T", "i1", "arith.cmpf olt, %x, %y : {x}"),
}


def program(type, cpu):
    """Each op as a function of two arrays. It is compiled for one static size, which is quick."""

    def run(name, x, y):
        source, result, line = OPS[name]
        xs, rs = (f"tensor<{SIZE}x{type if each == 'T' else each}>" for each in (source, result))
        body = f"%r = {line.format(x=xs, r=rs)} return %r : {rs}"
        text = f"func.func @f(%x: {xs}, %y: {xs}) -> {rs} {{ {body} }}"
        function = iree_lite.compile(text, cpu=cpu) if cpu else iree_lite.interpret(text)
        return function(np.resize(x, SIZE), np.resize(y, SIZE))[: len(x)]

    return {name: partial(run, name) for name in OPS}


def every(type):
    return np.arange(2 ** ELEMENTS[type].bits).astype(np.uint8).view(ELEMENTS[type].dtype)


def ties(type):
    """The points halfway between neighbouring positive values, and those at which the type overflows."""
    values = every(type).astype(np.float64)
    values = np.unique(abs(values[np.isfinite(values)]))
    values = np.append(values, [2 * values[-1] - values[-2], 2 * values[-1]])
    return (values[:-1] + values[1:]) / 2


def nearest(x, type):
    """ml_dtypes' conversion. Without a NaN of its own, a type takes every NaN as a positive one."""
    x = x.astype(np.float32)
    if type == "f8E8M0FNU":  # ml_dtypes before 0.7 rounds these up.
        x = np.where((x > 0) & (x < 1.5 * 2.0**-127), 2.0**-127, x)
    return np.where(np.isnan(x), np.nan, x).astype(ELEMENTS[type].dtype)


def assert_same(got, want):
    assert got.dtype == want.dtype
    got, want = got.astype(np.float64), want.astype(np.float64)
    np.testing.assert_array_equal(got, want)
    assert (np.isnan(want) | (np.signbit(got) == np.signbit(want))).all()


@pytest.mark.parametrize("cpu", [None, "host", "x86-64-v3"])
def test_conversions_to_and_from_f32(type, cpu):
    functions = program(type, cpu)
    assert_same(functions["widen"](every(type), every(type)), every(type).astype(np.float32))
    near_ties = ties(type).astype(np.float32).view(np.uint32)[:, None] + np.array([-1, 0, 1, 2**31])
    upper = np.arange(2**16)[:, None] * 2**16 + np.array([0, 1, 0xFFFF])
    x = np.concatenate([near_ties.ravel(), upper.ravel()]).astype(np.uint32).view(np.float32)
    assert_same(functions["narrow"](x, x), nearest(x, type))


@pytest.mark.parametrize("cpu", [None, "host"])
def test_other_conversions_round_once(type, cpu):
    functions = program(type, cpu)
    x = np.nextafter(ties(type), [[0], [np.inf]]).ravel()
    assert_same(functions["from_f64"](x, x), nearest(np.outer([0.99, 1.01], ties(type)).ravel(), type))
    halves = np.arange(2**16).astype(np.uint16).view(np.float16)
    assert_same(functions["from_f16"](halves, halves), nearest(halves, type))
    integers = np.arange(-500, 70_000, dtype=np.int32)
    assert_same(functions["from_int"](integers, integers), nearest(integers, type))
    x = every(type)
    assert_same(functions["to_bf16"](x, x), nearest(x, "bf16"))
    x = x[abs(x.astype(np.float32)) < 2**31]
    assert_same(functions["to_int"](x, x), x.astype(np.float32).astype(np.int32))


@pytest.mark.parametrize("cpu", [None, "host"])
def test_arithmetic_on_every_pair(type, cpu):
    functions = program(type, cpu)
    x, y = (grid.ravel() for grid in np.meshgrid(every(type), every(type)))
    wide_x, wide_y = x.astype(np.float32), y.astype(np.float32)
    assert_same(functions["add"](x, y), nearest(wide_x + wide_y, type))
    assert_same(functions["divide"](x, y), nearest(wide_x / wide_y, type))
    assert_same(functions["negate"](x, y), nearest(-wide_x, type))
    assert_same(functions["less"](x, y), wide_x < wide_y)


def test_a_constant_keeps_its_bits_through_the_printer(type):
    bits = every(type).view(np.uint8)
    for part in bits[:64], bits[-64:], bits[len(bits) // 2 - 8 :][:16]:
        tensor = f"tensor<{len(part)}x{type}>"
        text = f"""func.func @f() -> {tensor} {{
          %c = arith.constant dense<"0x{part.tobytes().hex()}"> : {tensor}
          return %c : {tensor}
        }}"""
        printed = print_module(Driver().read(text, "test.mlir"))
        np.testing.assert_array_equal(iree_lite.compile(printed)().view(np.uint8), part)


def test_a_reduction_needs_no_identity(type):
    """-inf is a NaN in some of these types, and one has no zero."""
    x, r = f"tensor<3x70x{type}>", f"tensor<3x{type}>"
    text = f"""func.func @f(%x: {x}, %init: {r}) -> ({r}, {r}) {{
      %max = linalg.reduce {{ arith.maximumf }} ins(%x : {x}) outs(%init : {r}) dimensions = [1]
      %sum = linalg.reduce {{ arith.addf }} ins(%x : {x}) outs(%init : {r}) dimensions = [1]
      return %max, %sum : {r}, {r}
    }}"""
    values = nearest(np.random.default_rng(0).uniform(0.1, 3, (3, 71)), type)
    total = values[:, 0]
    for column in values.T[1:]:
        total = nearest(total.astype(np.float32) + column.astype(np.float32), type)
    for build in iree_lite.interpret, iree_lite.compile:
        got_max, got_sum = build(text)(values[:, 1:], values[:, 0])
        assert_same(got_max, nearest(values.astype(np.float32).max(1), type))
        assert_same(got_sum, total)
