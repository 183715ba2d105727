"""Every dot instruction's layouts and schedules give the exact sum, here or under qemu."""

import re

import ml_dtypes
import numpy as np
import pytest
from test_targets import assembly, needs_qemu, run_on_aarch64

import iree_lite

DTYPES = {"si8": np.int8, "ui8": np.uint8, "si16": np.int16, "bf16": ml_dtypes.bfloat16}
LAYOUTS = {
    "rows": ("(m, k)", "(k, n)", "mk,kn->mn"),
    "both_rows": ("(m, k)", "(n, k)", "mk,nk->mn"),
    "columns": ("(k, m)", "(k, n)", "km,kn->mn"),
}


def matmul(lhs, rhs, layout, m, n, k, config=""):
    """A function, extreme inputs on which a saturating sum would be wrong, and the result."""
    *maps, formula = LAYOUTS[layout]
    sizes, random = {"m": m, "n": n, "k": k}, np.random.default_rng(0)
    total = "f32" if lhs == "bf16" else "i32"
    arrays, types, widenings = [], [], []
    for name, element, loops in zip("ab", (lhs, rhs), formula[:5].split(",")):
        shape, stored = [sizes[loop] for loop in loops], element.lstrip("su")
        if element == "bf16":
            arrays.append(random.integers(-8, 8, shape).astype(DTYPES[element]))
        else:
            limits = np.iinfo(DTYPES[element])
            arrays.append(random.choice([limits.min, limits.max, 3], shape).astype(DTYPES[element]))
        types.append(f"tensor<{shape[0]}x{shape[1]}x{stored}>")
        extension = {"s": "extsi", "u": "extui", "b": "extf"}[element[0]]
        widenings.append(f"%{name}w = arith.{extension} %{name}e : {stored} to {total}")
    indexing = ", ".join(f"affine_map<(m, n, k) -> {each}>" for each in (*maps, "(m, n)"))
    result = f"tensor<{m}x{n}x{total}>"
    text = f"""func.func @f(%a: {types[0]}, %b: {types[1]}, %c: {result}) -> {result} {{
      %r = linalg.generic {{indexing_maps = [{indexing}],
                           iterator_types = ["parallel", "parallel", "reduction"]}}
          ins(%a, %b : {types[0]}, {types[1]}) outs(%c : {result}) {config} {{
      ^bb0(%ae: {lhs.lstrip("su")}, %be: {rhs.lstrip("su")}, %total: {total}):
        {widenings[0]}
        {widenings[1]}
        %product = arith.mul{total[0]} %aw, %bw : {total}
        %sum = arith.add{total[0]} %total, %product : {total}
        linalg.yield %sum : {total}
      }} -> {result}
      return %r : {result}
    }}"""
    dtype = np.float32 if total == "f32" else np.int32
    start = random.integers(-9, 9, (m, n)).astype(dtype)
    want = np.einsum(formula, *(array.astype(dtype) for array in arrays)) + start
    return text, [*(a.view(np.int8) if a.dtype == np.uint8 else a for a in arrays), start], want


CASES = [
    ("ui8", "si8", "rows", 19, 35, 24),
    ("si8", "ui8", "columns", 9, 17, 23),
    ("si8", "si8", "both_rows", 17, 18, 40),
    ("ui8", "ui8", "rows", 16, 21, 10),
    ("ui8", "si8", "both_rows", 1, 24, 136),
    ("si16", "ui8", "rows", 9, 17, 6),
    ("bf16", "bf16", "rows", 9, 17, 14),
]


@pytest.mark.parametrize("cpu", ["znver4", "x86-64-v3"])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_sum_is_exact(case, cpu):
    text, inputs, want = matmul(*case)
    compiled = iree_lite.compile(text, cpu=cpu, codegen_cpu="host", guard_pages=True)
    np.testing.assert_array_equal(compiled(*inputs), want)


@pytest.mark.parametrize("keys", ["dot = [2]", "dot = [2], widen = [1]", "dot = [2], group = 4, lane = 2"])
def test_any_cpu_obeys_a_written_schedule(keys):
    text, inputs, want = matmul(
        "ui8", "si8", "both_rows", 5, 9, 44, f"attrs = {{lowering_config = {{{keys}}}}}"
    )
    np.testing.assert_array_equal(iree_lite.compile(text, guard_pages=True)(*inputs), want)


@needs_qemu
@pytest.mark.parametrize(
    ("case", "cpu", "instruction"),
    [
        (CASES[0], "neoverse-v2", "usdot"),
        (CASES[1], "neoverse-v2", "usdot"),
        (CASES[2], "neoverse-n1", "sdot"),
        (CASES[3], "cortex-a55", "udot"),
        (CASES[6], "neoverse-v2", "bfdot"),
        (CASES[0], "cortex-a53", "mla"),
    ],
)
def test_aarch64(tmp_path, case, cpu, instruction):
    text, inputs, want = matmul(*case)
    assert re.search(rf"\t{instruction}\s", assembly(text, f"--cpu={cpu}"))
    np.testing.assert_array_equal(run_on_aarch64(tmp_path, text, cpu, inputs, [want])[0], want)


def test_a_feature_that_is_off_is_not_used():
    text = matmul(*CASES[2])[0]
    assert "sdot" not in assembly(text, "--cpu=neoverse-n1", "--cpu-features=-dotprod")
    assert "sdot" in assembly(text, "--cpu=cortex-a53", "--cpu-features=+dotprod")


@pytest.mark.parametrize(
    ("cpu", "lhs", "rhs", "instruction"),
    [
        ("znver4", "ui8", "si8", "vpdpbusd"),
        ("alderlake", "si8", "ui8", "vpdpbusd"),
        ("znver4", "si16", "si16", "vpdpwssd"),
        ("znver4", "bf16", "bf16", "vdpbf16ps"),
    ],
)
def test_the_inner_loop_only_loads_and_multiplies(cpu, lhs, rhs, instruction):
    text = assembly(matmul(lhs, rhs, "rows", 96, 128, 512)[0], f"--cpu={cpu}")
    blocks = re.split(r"^\.LBB.*|^\tj.*", text, flags=re.MULTILINE)
    loop = max(blocks, key=lambda block: block.count(instruction))
    vector_ops = re.findall(r"^\t(?:{vex}\s)?(v\w+)", loop, flags=re.MULTILINE)
    loads = [name for name in vector_ops if name != instruction]
    assert all(re.match("vmov|vp?broadcast", name) for name in loads) and "(%rsp" not in loop
    assert len(loads) <= 0.7 * vector_ops.count(instruction)


BYTE_TERMS = {
    "product": "%y = arith.extsi %b : {i8} to {i32}\n%term = arith.muli %x, %y : {i32}",
    "distance": """%y = arith.extui %b : {i8} to {i32}
        %d = arith.subi %x, %y : {i32}
        %term = math.absi %d : {i32}""",
}


@pytest.mark.parametrize("term", BYTE_TERMS)
def test_a_sum_of_one_vector_of_bytes_has_all_its_lanes(term):
    """LLVM takes such sums for `vpdpbusd` and `psadbw`, and gets some of them wrong."""

    def terms(i8, i32):
        return f"%x = arith.extui %a : {i8} to {i32}\n" + BYTE_TERMS[term].format(i8=i8, i32=i32)

    def functions(n):
        row, each = f"tensor<{n}xi8>", "affine_map<(i) -> (i)>"
        return f"""
          func.func @generic{n}(%u: {row}, %v: {row}) -> tensor<i32> {{
            %zero = arith.constant dense<0> : tensor<i32>
            %r = linalg.generic {{indexing_maps = [{each}, {each}, affine_map<(i) -> ()>],
                iterator_types = ["reduction"]}} ins(%u, %v : {row}, {row}) outs(%zero : tensor<i32>) {{
            ^bb0(%a: i8, %b: i8, %old: i32):
              {terms("i8", "i32")}
              %new = arith.addi %old, %term : i32
              linalg.yield %new : i32
            }} -> tensor<i32>
            return %r : tensor<i32>
          }}
          func.func @vector{n}(%u: {row}, %v: {row}) -> i32 {{
            %c0 = arith.constant 0 : index
            %none = arith.constant 0 : i8
            %a = vector.transfer_read %u[%c0], %none : {row}, vector<{n}xi8>
            %b = vector.transfer_read %v[%c0], %none : {row}, vector<{n}xi8>
            {terms(f"vector<{n}xi8>", f"vector<{n}xi32>")}
            %r = vector.reduction <add>, %term : vector<{n}xi32> into i32
            return %r : i32
          }}"""

    sizes = (4, 5, 8, 9, 16, 32, 64)
    program = iree_lite.compile("".join(map(functions, sizes)), cpu="host")
    for n in sizes:
        a, b = np.random.default_rng(n).integers(-128, 128, (2, n), np.int8)
        x = a.view(np.uint8).astype(int)
        want = x @ b if term == "product" else abs(x - b.view(np.uint8)).sum()
        assert program[f"generic{n}"](a, b) == program[f"vector{n}"](a, b) == want
