"""A schedule in the input is obeyed key by key, never stops a fusion, and never changes a result."""

import random
import re

import numpy as np
import pytest

import iree_lite
from iree_lite.backend.emit import emit
from iree_lite.pipeline import Driver, compile_steps
from iree_lite.support.diagnostics import CompileError
from iree_lite.target.machines import Options, target_for


def layer(matmul="", relu="", scale="", element="f32", m=50, n=70, k=37):
    """scale, matmul and relu, each with the given keys in its lowering_config."""
    a, b, c = f"tensor<{m}x{k}x{element}>", f"tensor<{k}x{n}x{element}>", f"tensor<{m}x{n}xf32>"
    matmul, relu, scale = (
        f"{{lowering_config = {{{keys}}}}}" if keys else "" for keys in (matmul, relu, scale)
    )
    return f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %s = linalg.map {{arith.addf}} ins(%a, %a : {a}, {a}) outs(%a : {a}) {scale}
      %m = linalg.matmul {matmul} ins(%s, %b : {a}, {b}) outs(%c : {c}) -> {c}
      %r = linalg.map {{arith.maximumf}} ins(%m, %c : {c}, {c}) outs(%c : {c}) {relu}
      return %r : {c}
    }}"""


def lowered(text, until=None, threads=None, **flags):
    """The IR just after a pass of the compiler, or else the assembly, for znver4."""
    driver, options = Driver(), Options(target_for("znver4"), threads=threads)
    module = driver.read(text, "layer.mlir")
    for step in compile_steps(threads=bool(threads), **flags):
        driver.run([step], module, options)
        if step.name == until:
            return driver.printer(module)
    return emit(module, options, "asm").decode()


CHAIN = """func.func @f(%x: tensor<8x96xf32>) -> tensor<8x3x32xf32> {{
  %p = linalg.map {{math.absf}} ins(%x : tensor<8x96xf32>) outs(%x : tensor<8x96xf32>) {0}
  %e = tensor.expand_shape %p [[0], [1, 2]] output_shape [8, 3, 32] : tensor<8x96xf32> into tensor<8x3x32xf32>
  %o = tensor.empty() : tensor<8x3x32xf32>
  %r = linalg.map {{math.sqrt}} ins(%e : tensor<8x3x32xf32>) outs(%o : tensor<8x3x32xf32>) {1}
  return %r : tensor<8x3x32xf32>
}}"""


@pytest.mark.parametrize(
    ("producer", "consumer", "tiles"),
    [
        ("{lowering_config = {tiles = [[2, 64]]}}", "", "2, 2, 32"),
        ("", "{lowering_config = {tiles = [[4, 1, 0]]}}", "4, 1, 0"),
    ],
)
def test_a_schedule_goes_along_with_a_fusion_across_a_reshape(producer, consumer, tiles):
    text = CHAIN.format(producer, consumer)
    fused = lowered(text, until="configure")
    assert fused.count("linalg.generic") == 1 and f"tiles = [[{tiles}]]" in fused
    x = np.arange(-384, 384, dtype=np.float32).reshape(8, 96)
    assert np.array_equal(iree_lite.compile(text)(x), np.sqrt(abs(x)).reshape(8, 3, 32))


@pytest.mark.parametrize("flags", [{}, {"reconfigure": True}])
def test_a_schedule_leaves_the_dot_product_on(flags):
    assert "vdpbf16ps" in lowered(layer("tiles = [[16, 0, 0]]", element="bf16"), **flags)


def test_the_dot_product_can_be_switched_off():
    assert "vdpbf16ps" not in lowered(layer("dot = []", element="bf16"))


@pytest.mark.parametrize(
    ("keys", "streams"), [("stream", True), ("stream = true", True), ("stream = false", False)]
)
def test_a_flag_may_be_spelled_out(keys, streams):
    text = CHAIN.format("", f"{{lowering_config = {{{keys}}}}}")
    assert ("iree_lite.stream" in lowered(text, until="vectorize")) == streams


def test_a_flag_must_be_a_truth_value():
    with pytest.raises(CompileError, match="'stream' in a lowering_config must stand alone"):
        lowered(layer('stream = "no"'))


def test_a_consumer_can_be_kept_out_of_the_nest():
    def is_outside(text):
        return bool(
            re.search(r"\n    %\S+ = linalg.generic.*\n.*\n.*maximumf", lowered(text, "tile-and-fuse"))
        )

    assert not is_outside(layer()) and is_outside(layer(relu="fuse = false"))


@pytest.mark.parametrize(("keys", "nests"), [("overlap = [0]", 1), ("overlap = []", 2)])
def test_a_tail_is_overlapped_or_peeled(keys, nests):
    tiled = lowered(layer(f"tiles = [[16, 0, 0]], {keys}"), "tile-and-fuse")
    assert tiled.count("arith.maximumf") == nests


@pytest.mark.parametrize(("keys", "step"), [("chunks = [0, 16, 0]", "16"), ("chunks = []", None)])
def test_chunks_are_obeyed(keys, step):
    tiled = lowered(layer(keys, m=256, n=256, k=256), "distribute", threads="openmp")
    around_matmul = re.search(r"scf.forall.* step \((\d+)\)(?:(?!scf.forall)[\s\S])*reduction", tiled)
    assert around_matmul[1] == step if step else "\n    %m = linalg.generic" in tiled


def test_prefetching_can_be_switched_off():
    sizes = {"m": 1024, "n": 1024, "k": 16}
    assert "prefetch" in lowered(layer(**sizes))
    assert "prefetch" not in lowered(layer("prefetch = 0", **sizes))


def random_keys(choose, loops):
    def sizes(*choices):
        return [choose(choices) for _ in range(loops)]

    keys = {
        "tiles": [sizes(0, 0, 1, 5, 16, 32) for _ in range(choose([0, 1, 1, 2]))],
        "order": choose([[], [1], [1, 0]]),
        "vector": sizes(0, 1, 2, 4, 16),
        "lane": choose(range(loops)),
        "stage": choose([[], [0], [1], [2], [0, 1, 2]]) if loops == 3 else [],
        "overlap": choose([[], [0], [0, 1]]),
        "chunks": choose([[], [7, 0, 0], [0, 32, 0]])[:loops],
        "dot": choose([[], [loops - 1]]),
        "widen": choose([[], [0], [0, 1]]),
        "collapse": choose([1, 2]),
        "prefetch": choose([0, 2]),
        **{
            flag: choose(["true", "false"]) for flag in ("static_tiles", "stream", "fuse", "hint", "complete")
        },
    }
    return ", ".join(f"{key} = {value}" for key, value in keys.items() if choose([0, 0, 1]))


def check_random_schedule(seed):
    choose, numbers = random.Random(seed).choice, np.random.default_rng(seed)
    keys = [random_keys(choose, loops) for loops in (3, 2, 2)]
    text = layer(*keys, element=choose(["f32", "bf16"]), m=choose([3, 50]), n=choose([7, 70]))
    reference = iree_lite.interpret(text).only
    inputs = [numbers.integers(-9, 9, p.shape).astype(p.dtype) for p in reference.interface.parameters()]
    cpu, threads = choose(["znver4", "x86-64-v3"]), choose([None, "openmp"])
    compiled = iree_lite.compile(text, cpu=cpu, codegen_cpu="host", threads=threads)
    assert np.array_equal(compiled(*inputs), reference(*inputs)), text


@pytest.mark.parametrize("seed", range(12))
def test_any_partial_schedule_gives_the_same_result(seed):
    check_random_schedule(seed)
