"""Random contractions and windows, for caches so small that packing, blocking and prefetching all happen."""

import random
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

sys.path.append(str(Path(__file__).parents[2] / "tools"))

from bench import programs

import iree_lite
from iree_lite.backend.emit import emit
from iree_lite.pipeline import Driver, compile_steps
from iree_lite.runtime import program
from iree_lite.target.machines import Options, target_for

WIDENINGS = {
    "f32": (None, "f32"),
    "bf16": ("extf", "f32"),
    "f16": ("extf", "f32"),
    "i8": ("extsi", "i32"),
    "u8": ("extui", "i32"),
    "i16": ("extsi", "i32"),
}


def contraction(choose):
    """The text and the shapes of the inputs. Loops b, m, n and k are as in a matmul; h and w have windows."""
    loops = [*choose(["mnk", "mnk", "bmnk", "mk", "nk", "mnkl", "hynk", "hywxnk", "hywxb", "hyb", "mopnk"])]
    size = {d: choose([1, 2, 3, 5] if d in "yxlop" else [2, 7, 16, 27, 40, 67, 130]) for d in loops}
    while np.prod([*size.values()]) > 300_000:
        size[max(size, key=size.get)] //= 2
    stride, is_dynamic, name = choose([1, 1, 2]), choose([0, 0, 0, 1]), choose(["f32"] * 4 + [*WIDENINGS])
    (widen, wide), element, taps = WIDENINGS[name], name.replace("u", "i"), {"h": "y", "w": "x"}
    axes = [[d for d in loops if d in used] for used in ("bmopklhw", "bnklyx", "bmopnhw")]
    for each in axes:
        each.sort(key=lambda _: choose([0, 0, 0, 1, 2]))
    border = [int(d in taps and size[d] > 2 and choose([0, 1, 1])) for d in axes[0]]
    shapes = [[size[d] for d in each] for each in axes]
    shapes[0] = [(size[d] - 1) * stride + size[taps[d]] if d in taps else size[d] for d in axes[0]]
    source = [n - 2 * edge for n, edge in zip(shapes[0], border)]

    def type_of(shape, element):
        return programs.tensor(["?" if is_dynamic and n > 30 else n for n in shape], element)

    x, w, out = map(type_of, shapes, (element, element, wide))
    given = programs.tensor([n if "?" not in x else "?" for n in source], element) if any(border) else x
    indexed = [[f"{d} * {stride} + {taps[d]}" if d in taps else d for d in axes[0]], *axes[1:]]
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(each)})>" for each in indexed)
    kinds = ", ".join('"parallel"' if d in axes[2] else '"reduction"' for d in loops)
    kind, combine = wide[0], choose(["add", "add", "add", "maximum" if wide == "f32" else "add"])
    indices = ", ".join(f"%i{n}: index" for n in range(len(source)))
    pad = f"%p = tensor.pad %x low{border} high{border} {{ ^bb0({indices}): tensor.yield %v : {element} }}"
    factors = [f"%{v}w = arith.{widen} %{v} : {element} to {wide}" for v in "ab"] if widen else []
    a, b, join = *(f"%{v}{'w' * bool(widen)}" for v in "ab"), "\n".join
    text = f"""func.func @f(%x: {given}, %w: {w}, %init: {out}, %v: {element}) -> {out} {{
      {f"{pad} : {given} to {x}" if any(border) else ""}
      %r = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
          ins({"%p" if any(border) else "%x"}, %w : {x}, {w}) outs(%init : {out}) {{
      ^bb0(%a: {element}, %b: {element}, %c: {wide}):
        {join(factors)}
        %m = arith.mul{kind} {a}, {b} : {wide}
        %s = arith.{combine}{kind} %c, %m : {wide}
        linalg.yield %s : {wide}
      }} -> {out}
      %e = arith.add{kind} %r, %init : {out}
      return {choose(["%r", "%e"])} : {out}
    }}"""
    return text, [source, *shapes[1:], []]


def check_contraction(seed, monkeypatch):
    choose, numbers = random.Random(seed).choice, np.random.default_rng(seed)
    text, shapes = contraction(choose)
    cpu, l1 = choose(["znver4", "znver4", "x86-64-v3", "x86-64"]), choose([256, 1024, 32768])
    small = replace(target_for(cpu), l1_bytes=l1, l2_bytes=16 * l1)
    monkeypatch.setattr(program, "target_for", lambda name, *_: small if name == cpu else target_for(name))
    reference = iree_lite.interpret(text).only
    limits = [(-9, 9) if p.dtype.kind != "i" else (-(2**15), 2**15) for p in reference.interface.parameters()]
    inputs = [
        np.asarray(numbers.integers(*limit, shape)).astype(parameter.dtype)
        for limit, shape, parameter in zip(limits, shapes, reference.interface.parameters())
    ]
    compiled = iree_lite.compile(text, cpu=cpu, codegen_cpu="host", guard_pages=True)
    assert np.array_equal(compiled(*inputs), reference(*inputs)), text


@pytest.mark.parametrize("seed", range(16))
def test_random_contractions(seed, monkeypatch):
    check_contraction(seed, monkeypatch)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_winograd_in_blocks_stays_within_its_documented_error(layout, monkeypatch):
    small = replace(target_for("znver4"), l2_bytes=4096)
    monkeypatch.setattr(
        program, "target_for", lambda name, *_: small if name == "znver4" else target_for(name)
    )
    case, numbers = programs.convolution(layout, 16, 32, 95, 3), np.random.default_rng(0)
    function = iree_lite.compile(case.text, cpu="znver4", codegen_cpu="host", winograd=True).only
    inputs = [numbers.normal(size=p.shape).astype(np.float32) for p in function.interface.parameters()]
    want = case.numpy(*map(np.float64, inputs))
    assert 1e-6 < abs(function(*inputs) - want).max() / want.max() < 3e-5


@pytest.mark.parametrize(
    ("element", "instruction"), [("f32", "vfmadd231ps"), ("bf16", "vdpbf16ps"), ("i8", "vpdpbusd")]
)
def test_znver4_keeps_a_matmul_in_registers(element, instruction):
    driver, options = Driver(), Options(target_for("znver4"))
    module = driver.read(programs.matmul(96, 128, 200, element).text, "matmul.mlir")
    driver.run(compile_steps(), module, options)
    blocks = re.split(r"\.LBB\d+_\d+:\n", emit(module, options, "asm").decode())
    hot = max(blocks, key=lambda block: block.count(instruction)).partition("\tj")[0]
    assert len(re.findall(rf"{instruction}\s.*%zmm", hot)) >= 20
    assert "%rsp" not in hot and hot.count("\n") < 1.7 * hot.count(instruction)
