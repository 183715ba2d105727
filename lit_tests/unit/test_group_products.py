"""Products of bytes that are summed by group are exact in every format, and their weights are stored once."""

import re

import numpy as np
import pytest
from test_commands import invoke
from test_targets import assembly

import iree_lite
from iree_lite.backend import elf
from iree_lite.cli import compile, opt

GROUPS = 2


def layer(element, rows, columns, length, groups=GROUPS):
    """A function that also looks up a weight, its inputs, and its results. Row and column 0 are extreme."""
    random, stored = np.random.default_rng(0), element.lstrip("su")
    count = 2 ** int(stored[1:])
    low = -count // 2 * (element[0] == "s")
    w = random.integers(low, low + count, (columns, groups, length))
    x = random.integers(-128, 128, (rows, groups, length), np.int8)
    w[0], w[1], x[0] = low + count - 1, low, -128
    scales = random.integers(1, 3, (columns, groups))
    x_type, w_type = f"tensor<{rows}x{groups}x{length}xi8>", f"tensor<{columns}x{groups}x{length}x{stored}>"
    s_type, p_type = f"tensor<{columns}x{groups}xf16>", f"tensor<{rows}x{columns}x{groups}xi32>"
    r_type = f"tensor<{rows}x{columns}xf32>"

    def maps(loops, *results):
        kinds = str(["parallel"] * loops.count(",") + ["reduction"]).replace("'", '"')
        indexing = ", ".join(f"affine_map<({loops}) -> ({each})>" for each in results)
        return f"{{indexing_maps = [{indexing}], iterator_types = {kinds}}}"

    text = f"""func.func @f(%x: {x_type}, %start: {r_type}, %n: index, %g: index, %k: index)
        -> ({r_type}, i32) {{
      %w = arith.constant dense<{w.tolist()}> : {w_type}
      %s = arith.constant dense<{np.float32(scales).tolist()}> : {s_type}
      %zeros = arith.constant dense<0> : {p_type}
      %p = linalg.generic {maps("m, n, g, k", "m, g, k", "n, g, k", "m, n, g")}
          ins(%x, %w : {x_type}, {w_type}) outs(%zeros : {p_type}) {{
      ^bb0(%a: i8, %b: {stored}, %total: i32):
        %wide_a = arith.extsi %a : i8 to i32
        %wide_b = arith.ext{element[0]}i %b : {stored} to i32
        %product = arith.muli %wide_a, %wide_b : i32
        %sum = arith.addi %total, %product : i32
        linalg.yield %sum : i32
      }} -> {p_type}
      %r = linalg.generic {maps("m, n, g", "m, n, g", "n, g", "m, n")}
          ins(%p, %s : {p_type}, {s_type}) outs(%start : {r_type}) {{
      ^bb0(%a: i32, %b: f16, %total: f32):
        %wide_a = arith.sitofp %a : i32 to f32
        %wide_b = arith.extf %b : f16 to f32
        %product = arith.mulf %wide_a, %wide_b : f32
        %sum = arith.addf %total, %product : f32
        linalg.yield %sum : f32
      }} -> {r_type}
      %one = tensor.extract %w[%n, %g, %k] : {w_type}
      %wide = arith.ext{element[0]}i %one : {stored} to i32
      return %r, %wide : {r_type}, i32
    }}"""
    start, at = np.float32(random.integers(-9, 9, (rows, columns))), (columns - 3, 1, length - 3)
    return text, [x, start, *at], (start + np.einsum("mgk,ngk,ng->mn", np.int64(x), w, scales), w[at])


@pytest.mark.parametrize(
    ("cpu", "element", "rows", "length"),
    [
        ("x86-64-v3", "si4", 9, 32),
        ("x86-64-v3", "ui4", 1, 72),
        ("x86-64-v3", "si8", 1, 32),
        ("x86-64", "si4", 2, 16),
        ("znver4", "si8", 2, 20),
        ("znver4", "si4", 1, 32),
        ("neoverse-n1", "ui8", 1, 16),
    ],
)
def test_the_result_is_exact(cpu, element, rows, length):
    text, inputs, wanted = layer(element, rows, 32, length)
    passes = "--unpack-elements", "--pack-weights", "--check-semantics=strict", "--remarks=pack-weights"
    result = invoke(opt, f"--cpu={cpu}", *passes, text=text)
    assert result.exit_code == 0 and "summed by dot instructions" in result.stderr, result.stderr
    compiled = iree_lite.compile(result.stdout, guard_pages=True)
    for got, want in zip(compiled(*inputs), wanted):
        np.testing.assert_array_equal(got, want)


def test_nibbles_without_the_instruction():
    text, inputs, wanted = layer("si4", 1, 16, 32)
    np.testing.assert_array_equal(
        iree_lite.compile(text, cpu="x86-64-v3", codegen_cpu="x86-64")(*inputs)[0], wanted[0]
    )


@pytest.mark.parametrize(
    ("columns", "length", "reason"), [(20, 32, "columns do not fill whole vectors"), (16, 6, "whole words")]
)
def test_what_does_not_fit_is_left(columns, length, reason):
    text = layer("si8", 1, columns, length)[0]
    result = invoke(opt, "--pack-weights", "--remarks", text=text)
    assert reason in result.stderr and "iree_lite.dot" not in result.stdout


def test_a_table_that_is_also_looked_up_is_stored_once():
    text = layer("si8", 1, 64, 32, groups=4)[0]
    sections = elf.read(invoke(compile, "--emit=obj", text=text).stdout_bytes).sections
    assert sum(each.size for each in sections if each.name == ".rodata") < 1.25 * 64 * 4 * 32


def test_zen_4_multiplies_many_rows_without_spilling():
    text = assembly(layer("si4", 32, 32, 32, groups=3)[0], "--cpu=znver4")
    loop = max(re.split(r"^\.LBB.*|^\tj.*", text, flags=re.MULTILINE), key=lambda block: block.count("vpdp"))
    assert loop.count("vpdpbusd") == 16 * 8 and not re.search(r"%zmm\d+, -?\d*\(%r[sb]p\)", loop)


def test_a_zero_point_that_is_an_argument_is_not_packed_into_the_weights():
    text, inputs, _ = layer("si4", 1, 16, 32)
    shift = "%z = arith.extsi %zero : i4 to i32\n%wide_b = arith.subi %stored, %z : i32"
    text = text.replace(
        "%wide_b = arith.extsi %b : i4 to i32", f"%stored = arith.extsi %b : i4 to i32\n{shift}"
    )
    text = text.replace("%k: index)", "%k: index, %zero: i4)")
    got, want = (build(text)(*inputs, 3)[0] for build in (iree_lite.compile, iree_lite.interpret))
    np.testing.assert_array_equal(got, want)
