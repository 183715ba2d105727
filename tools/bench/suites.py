"""What is measured, and the speed-up over IREE's best setting that each case should reach."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from bench import programs as p
from bench import twins
from bench.cliffs import SIZES
from bench.iree_configs import configured_dispatches, without_schedules
from bench.narrow import Layer


@dataclass(frozen=True)
class Case:
    name: str
    program: p.Program
    target: float = 0
    winograd: bool = False
    threads: int = 1
    peer: p.Program | None = None
    """What IREE is given, if that is another program."""
    twin: str = ""
    """An earlier case to compare with, in place of IREE."""
    is_checked: bool = True
    """Whether there is a quick reference for its result."""
    is_against_numpy: bool = False
    """Whether the peer is NumPy, where that is faster than IREE."""


def _with_winograd(name: str, program: p.Program, direct: float, fast: float) -> Iterator[Case]:
    yield Case(name, program, direct)
    yield Case(f"{name} --winograd", program, fast, winograd=True)


def kernels() -> Iterator[Case]:
    yield Case("winograd_input_nchw", p.winograd_input(512, 130), 20)
    yield Case("pad_winograd", padded := p.winograd_input(16, 64, True), 5)
    tiles = "{lowering_config = #iree_codegen.lowering_config<tile_sizes = [[0, 0, 0, 2], [1, 1, 1, 1]]>}"
    yield Case("pad_winograd, 1x1x1 tiles", p.winograd_input(16, 64, True, tiles), 3, peer=padded)
    yield Case("reverse", p.reverse(128, 1000), 8)
    yield Case("embedding", p.embedding(4096, 384, 512), 3)
    yield Case("transpose_trunc", p.transpose_trunc(1024, 1000), 2)
    yield Case("pad_reshape_scale", p.pad_reshape_scale(64, 56), 2)
    yield Case("sum_squares", p.sum_squares(1_000_003), 8)
    yield Case("gelu", p.gelu(128, 1536), 1.3)
    yield Case("softmax", p.softmax(12, 128, 128), 2.5)
    yield Case("layernorm", p.layernorm(512, 384), 1.5)
    yield Case("matmul_f32", p.matmul(512, 512, 512), 1.1)
    yield Case("matmul_f32_odd", p.matmul(127, 1531, 383), 1.1)
    yield Case("matmul_bf16", p.matmul(512, 512, 512, "bf16"), 1.1)
    yield from _with_winograd("conv3x3_nchw", p.convolution("nchw", 64, 64, 56, 3), 2.1, 3.5)
    yield from _with_winograd("conv3x3_nhwc", p.convolution("nhwc", 128, 128, 64, 3), 1.15, 2.7)
    yield Case("conv7x7_stride2", p.convolution("nchw", 3, 64, 224, 7, 2), 1.65)
    attention = Path(__file__).parents[1] / "kernels" / "attention.mlir"
    yield Case("attention", p.Program(attention.read_text(), 4 * 12 * 512 * 512 * 64), 1.2)


def shapes() -> Iterator[Case]:
    """The same kinds in other sizes, at 80% of each target."""
    yield Case("winograd_input 200x98x98", p.winograd_input(200, 98), 10)
    yield Case("pad_winograd 24x45x45", p.winograd_input(24, 45, True), 4)
    yield Case("reverse 77x1237", p.reverse(77, 1237), 6.4)
    yield Case("embedding 300 of 3001x520", p.embedding(3001, 520, 300), 2.4)
    yield Case("transpose_trunc 777x1300", p.transpose_trunc(777, 1300), 1.6)
    yield Case("pad_reshape_scale 96x37x37", p.pad_reshape_scale(96, 37), 1.6)
    yield Case("sum_squares 200003", p.sum_squares(200_003), 6.4)
    yield Case("gelu 197x777", p.gelu(197, 777), 1.04)
    yield Case("softmax 3x197x197", p.softmax(3, 197, 197), 2)
    yield Case("layernorm 197x768", p.layernorm(197, 768), 1.2)
    yield Case("matmul 2048x2048x2048", p.matmul(2048, 2048, 2048), 0.88)
    yield Case("matmul_i8 512x512x512", p.matmul(512, 512, 512, "i8"), 0.88)
    yield from _with_winograd("conv3x3_nchw 96x80x41x41", p.convolution("nchw", 96, 80, 41, 3), 1.68, 2.8)
    yield from _with_winograd("conv3x3_nhwc 192x96x47x47", p.convolution("nhwc", 192, 96, 47, 3), 0.92, 2.16)
    yield Case("conv5x5_stride2 4x48x161x161", p.convolution("nchw", 4, 48, 161, 5, 2), 1.32)


def dynamic() -> Iterator[Case]:
    for name, make in (("elementwise", p.scale), ("reverse", p.reverse), ("pad", p.pad)):
        yield Case(f"{name} 128x1000", make(128, 1000))
        yield Case(f"{name} ?x?", make(128, 1000, True), 1 / 1.3, twin=f"{name} 128x1000")
    long_and_short = (1_000_000, 1), (250_000, 3), (1000, 1000)
    for make, axes, all_sizes in (
        (twins.relu, "mn", long_and_short),
        (twins.bias, "mn", long_and_short),
        (twins.row_sums, "mn", long_and_short),
        (twins.column_sums, "mn", long_and_short),
        (twins.matmul, "mnk", [(1, 1024, 1024), (8, 1024, 1024), (1024, 1, 1024), (384, 384, 384)]),
    ):
        for sizes in all_sizes:
            name = f"{make.__name__} {'x'.join(map(str, sizes))}"
            yield Case(name, make(*sizes))
            yield Case(f"{name}, dynamic", make(*sizes, axes), 1 / 1.3, twin=name)


def threads() -> Iterator[Case]:
    for name, program in (
        ("matmul 1024x1024x1024", p.matmul(1024, 1024, 1024)),
        ("conv3x3_nchw", p.convolution("nchw", 64, 64, 56, 3)),
        ("conv3x3_nhwc", p.convolution("nhwc", 128, 128, 64, 3)),
        ("conv7x7_stride2", p.convolution("nchw", 3, 64, 224, 7, 2)),
    ):
        yield Case(name, program)
        yield Case(f"{name}, 2 threads against 1", program, 1.7, threads=2, twin=name)
        yield Case(f"{name}, 2 threads", program, 1, threads=2)


def configs() -> Iterator[Case]:
    """The kernels' dispatches with the lowering_configs that IREE chooses, against our own schedules."""
    for case in (case for case in kernels() if not case.winograd and case.peer is None):
        for number, text in enumerate(configured_dispatches(case.program.text)):
            name = f"{case.name}, dispatch {number}"
            own = replace(case.program, text=without_schedules(text), numpy=None, torch=None)
            yield Case(name, own, is_checked=False)
            yield Case(
                f"{name}, IREE's config", replace(own, text=text), 1 / 1.5, twin=name, is_checked=False
            )


def sweep() -> Iterator[Case]:
    """Random matmuls and convolutions, narrow and prime ones among them."""
    choose = random.Random(0).choice
    sizes = (1, 2, 3, 7, 13, 24, 31, 64, 97, 128, 200, 251, 384, 509, 768, 1021)
    for _ in range(28):
        while not 50_000 < (m := choose(sizes)) * (n := choose(sizes)) * (k := choose(sizes)) < 2e8:
            pass
        yield Case(f"matmul {m}x{n}x{k}", p.matmul(m, n, k), 0.9)
    depths = (1, 3, 8, 17, 32, 61, 64, 128, 256)
    for _ in range(24):
        while True:
            shape = choose(depths), choose((0, 0, *depths)), choose((7, 13, 14, 28, 37, 56, 101))
            layout, window, stride = choose(("nchw", "nhwc")), choose((1, 3, 3, 5)), choose((1, 1, 2))
            if 2e5 < (program := p.convolution(layout, *shape, window, stride)).flops < 4e8:
                break
        kind = f"{shape[0]} to {shape[1]}" if shape[1] else f"{shape[0]} depthwise"
        yield Case(f"conv{window}x{window}_{layout} {kind}, side {shape[2]}, stride {stride}", program, 0.9)


def cliffs() -> Iterator[Case]:
    """None may take over 1.1x the time of the faster of IREE and NumPy."""
    for make, sizes in SIZES.items():
        for size in sizes:
            name = f"{make.__name__} {'x'.join(map(str, size))}"
            yield Case(name, make(*size), 1 / 1.1, is_against_numpy=True)


def narrow() -> Iterator[Case]:
    """Products with narrow weights, against their f32 twins. A matvec's weights are beyond the caches."""
    forms = [
        ("f16", Layer("f16", 1, 8192, 8192), 1.7),
        ("bf16", Layer("bf16", 1, 8192, 8192), 1.7),
        ("i8 by channel", Layer("i8", 1, 8192, 8192), 3),
        ("i8 by 32", Layer("i8", 1, 8192, 8192, 32, scale="f16"), 3),
        ("i4 by 32", Layer("shifts", 1, 8192, 8192, 32, scale="f16"), 4.5),
        ("i4 by 128 with zero points", Layer("u4", 1, 8192, 8192, 128, "i8"), 4.5),
    ]
    for is_constant, where in (True, "constants"), (False, "arguments"):
        twin = f"matvec f32, {where}"
        yield Case(twin, Layer("f32", 1, 8192, 8192).program(is_constant))
        for name, layer, target in forms:
            yield Case(f"matvec {name}, {where}", layer.program(is_constant), target, twin=twin)
    twin, shape = "128 rows f32", {"rows": 128, "columns": 1536, "depth": 1024}
    yield Case(twin, Layer("f32", **shape).program(True))
    for name, layer, _ in forms:
        yield Case(f"128 rows {name}", replace(layer, **shape).program(True), 0.9, twin=twin)


MEAN_TARGETS = {"cliffs": 2}
"""The geometric mean of the speed-ups that a whole suite should reach."""

SUITES: dict[str, Callable[[], Iterator[Case]]] = {
    suite.__name__: suite for suite in (kernels, shapes, dynamic, threads, configs, sweep, cliffs, narrow)
}
