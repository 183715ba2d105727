"""Long chains and deep nests compile within Python's recursion limit, on any thread."""

import importlib.util
import inspect
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import iree_lite
from iree_lite.passes.llvm.outlining import MAX_LOOPS_IN_BLOCK
from iree_lite.pipeline import Driver
from iree_lite.support import attribute_parsing
from iree_lite.support.limits import MAX_NESTING
from iree_lite.support.printing import print_module
from iree_lite.support.recursion import BoundedRecursion

ROOT = Path(__file__).parents[2]
spec = importlib.util.spec_from_file_location("growing", ROOT / "tools/bench/growing.py")
growing = importlib.util.module_from_spec(spec)
spec.loader.exec_module(growing)

SPARE_FRAMES = 250


def with_frames_left(count, function):
    def descend(levels):
        return descend(levels - 1) if levels else function()

    return descend(sys.getrecursionlimit() - len(inspect.stack(0)) - count)


def compile_and_check(text, *inputs):
    iree_lite.compile(text)["f"].check(*inputs)


def test_nothing_sets_the_recursion_limit():
    sources = (ROOT / "iree_lite").rglob("*.py")
    assert [path.name for path in sources if "setrecursionlimit" in path.read_text()] == []


CHAINS = """elementwise_ops scalar_ops body_ops index_ops body_index_ops slices insert_slices
    nested_insert_slices reshapes pads calls blocks blocks_on_tensors switch_cases ops_on_a_constant"""


@pytest.mark.parametrize("family", CHAINS.split())
def test_a_chain_may_be_longer_than_the_stack(family):
    text = getattr(growing, family)(SPARE_FRAMES + 10)
    text = text.replace(growing.MATRIX, "tensor<1x8xf32>")
    inputs = [np.linspace(-0.2, 0.2, 8, dtype=np.float32).reshape(1, 8)] * ("tensor<1x8xf32>" in text)
    with_frames_left(SPARE_FRAMES, lambda: compile_and_check(text, *inputs))


@pytest.mark.parametrize("family", [growing.nested_loops, growing.nested_branches])
def test_the_deepest_nest_works_from_a_deep_stack(family):
    text = family(MAX_NESTING - 2)
    with pytest.raises(iree_lite.CompileError, match="nesting is deeper"):
        Driver().read(family(MAX_NESTING), "deep.mlir")

    def work():
        compile_and_check(text)
        return print_module(Driver().read(text, "deep.mlir").clone())

    printed = with_frames_left(700, work)
    assert len(re.findall(r"scf\.(for|if) ", printed)) == MAX_NESTING - 2


def test_inlining_does_not_nest_without_bound():
    functions = [
        f"""func.func {"private" if i else ""} @f{i or ""}(%c: i1, %x: f32) -> f32 {{
          %r = scf.if %c -> f32 {{
            %y = {f"func.call @f{i + 1}(%c, %x) : (i1, f32) -> f32" if i < 150 else "arith.negf %x : f32"}
            scf.yield %y : f32
          }} else {{ scf.yield %x : f32 }}
          return %r : f32
        }}"""
        for i in range(151)
    ]
    assert iree_lite.compile("\n".join(functions))(True, np.float32(2)) == -2


def test_several_threads_compile_at_once():
    row = np.arange(16, dtype=np.float32)

    def work(depth):
        return iree_lite.compile(growing.nested_loops(depth).replace("negf %t", "mulf %t0, %t"))(row)

    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(work, [1, 40, 2, 30, 3, 20, 4, 10]):
            np.testing.assert_array_equal(result, row * row)


@pytest.mark.parametrize("family", [growing.concat_operands, growing.computed_concat_operands])
def test_loops_beyond_the_limit_of_a_block_are_outlined(family):
    driver, functions = Driver(), []
    driver.after_pass.append(lambda _, module: functions.append(len(list(module.ops))))
    iree_lite.compile(family(MAX_LOOPS_IN_BLOCK + 6), driver=driver)["f"].check()
    outlined = functions[-1] - functions[-2] - 1  # One is f_invoke.
    assert outlined == 1 if family is growing.concat_operands else outlined >= 6  # Equal copies share one.


def test_bounded_recursion_finishes_each_call_once_and_in_order():
    recursion, memo = BoundedRecursion(), {0: 0, 1: 1}

    def fibonacci(n):
        return memo[n] if n in memo else recursion.call(record, n)

    def record(n):
        value = fibonacci(n - 1) + fibonacci(n - 2)
        assert n not in memo
        memo[n] = value
        return value

    assert fibonacci(5000) == fibonacci(4999) + fibonacci(4998)
    assert list(memo) == list(range(5001)) and memo[10] == 55


@pytest.mark.parametrize(
    "numbers",
    [
        "1.5, -0.0, 1., 2.5e-3",
        "1.0, 0x7C01, 1.0e39, 65520.0",
        "1, -2, 0, 007",
        "255, -128, 0x7F, 1",
        "256, 0, 0, 0",
        "true, false, true, true",
        "1e5, 1.0, 1.0, 1.0",
        "1.0, 2.0, 3.0",
        "1.0 2.0, 3.0, 4.0, 5.0",
        "[1, 2], [3, 4]",
        "1, 2, 3, 4,",
        "1, - 2, 3, +4",
    ],
)
def test_lists_that_are_read_in_bulk_mean_what_they_do_token_by_token(numbers, monkeypatch):
    def outcomes():
        for element in [
            "f16",
            "bf16",
            "f32",
            "f64",
            "f8E5M2",
            "i1",
            "i4",
            "i8",
            "ui8",
            "si8",
            "i32",
            "index",
        ]:
            for shape in ("4", "2x2"):
                text = f"module attributes {{x.a = dense<[{numbers}]> : tensor<{shape}x{element}>}} {{}}"
                try:
                    yield Driver().read(text, "list.mlir").attributes["x.a"].data.data
                except iree_lite.CompileError as error:
                    yield str(error)

    in_bulk = list(outcomes())
    monkeypatch.setattr(attribute_parsing, "number_list_at", lambda text, position: None)
    assert in_bulk == list(outcomes())
