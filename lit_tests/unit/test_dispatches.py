"""Dispatches are compiled one by one. Neither -j, --cache nor --compile-to changes a byte of the object."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import iree_lite
from iree_lite.backend import elf
from iree_lite.backend.join import join
from iree_lite.cli.compile import main
from iree_lite.compiler import network
from iree_lite.compiler import settings as settings_module
from iree_lite.compiler.added_passes import AddedPasses
from iree_lite.compiler.settings import Settings
from iree_lite.pipeline import STAGES, Driver, compile_steps
from iree_lite.support.cache import Cache
from iree_lite.support.pool import Pool, Task
from iree_lite.target.machines import Options, target_for

sys.path.append(str(Path(__file__).parents[2] / "tools"))

from bench.networks import Network, resnet


def perceptron(widths, rows=4, scale=1.0):
    """Layers whose weights are packed. The second and third share their code if they are equally wide."""
    net = Network((rows, 24))
    x = net.input
    for width in widths:
        weights = net.each("arith.mulf", net.weights(width, x.shape[1]), net.number(scale))
        x = net.named("matmul", [x, net.transpose(weights, 1, 0)], net.filled((rows, width)))
    return net.text(x)


def convolutions():
    net = Network((1, 3, 48, 48))
    return net.text(resnet(net, [(16, 1)]))


SMALL = perceptron([40, 40, 40, 16])
LARGE_WEIGHTS = perceptron([192, 192, 192], rows=24)
"""Together they overflow an L2 cache of 256 KiB, and no one of them does."""
KERNEL = """func.func @f(%x: tensor<19xf32>) -> tensor<19xf32> {
  %y = math.exp %x : tensor<19xf32>
  %z = arith.mulf %y, %x : tensor<19xf32>
  return %z : tensor<19xf32>
}"""


def invoke(text, *flags):
    return CliRunner().invoke(main, list(map(str, flags)), input=text)


def output(text, *flags):
    result = invoke(text, *flags)
    assert (result.exit_code, result.stderr) == (0, "")
    return result.stdout_bytes


def obj(text, *flags):
    return output(text, "--emit=obj", *flags)


@pytest.fixture
def compiles(monkeypatch):
    """Gets an item each time that this process compiles a dispatch by itself."""
    calls, real = [], network.compile_dispatch
    monkeypatch.setattr(network, "compile_dispatch", lambda *given: calls.append(None) or real(*given))
    return calls


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (convolutions(), ["--cpu=x86-64-v3", "--winograd", "--symbol-prefix=p_"]),
        (perceptron([200, 96], rows=200), ["--threads=openmp"]),
        (SMALL, ["--cpu=neoverse-n1"]),
        (LARGE_WEIGHTS, ["--cpu=haswell"]),
    ],
    ids=["convolutions", "threads", "aarch64", "prefetches"],
)
def test_every_way_gives_the_same_object(tmp_path, compiles, text, flags):
    whole = obj(text, *flags, "--reproducer", tmp_path / "unused")
    assert not compiles
    assert obj(text, *flags, "-j3", "--cache", tmp_path) == whole
    assert len(list(tmp_path.iterdir())) > 1
    compiles.clear()
    assert obj(text, *flags, "--cache", tmp_path) == whole
    assert not compiles


@pytest.mark.parametrize(
    ("text", "flags"),
    [(SMALL, ["--cpu=haswell", "--cpu-features=-bmi2", "--tile-sizes=3,8"]), (KERNEL, ["--strict-fp"])],
    ids=["network", "kernel"],
)
def test_the_text_of_each_stage_gives_the_same_object(text, flags):
    direct, texts = obj(text, *flags), [text]
    for stage in STAGES:
        texts.append(output(texts[-1], *flags, f"--compile-to={stage}").decode())
        assert obj(texts[-1]) == direct, stage
    assert obj(output(text, *flags, "--compile-to=memory"), *flags) == direct


def test_the_order_of_uses_is_forgotten_between_stages():
    driver = Driver()
    module = driver.read(KERNEL, "kernel.mlir")
    [argument] = next(iter(module.ops)).args
    as_read = [use.operation for use in argument.uses]
    as_read[-1].operands = list(as_read[-1].operands)
    assert [use.operation for use in argument.uses] != as_read
    driver.run(compile_steps(stages=["graph"])[:1], module, Options(target_for("znver4")))
    assert [use.operation for use in argument.uses] == as_read


def test_a_dispatch_knows_if_the_weights_of_the_whole_network_overflow_the_cache():
    assert b"prefetch" in output(LARGE_WEIGHTS, "--cpu=haswell", "--compile-to=memory")
    assert b"prefetch" not in output(LARGE_WEIGHTS, "--cpu=alderlake", "--compile-to=memory")


def test_what_each_stage_leaves():
    marks = {"graph": "iree_lite.dispatch", "schedule": "lowering_config", "vector": "vector.transfer_read"}
    earlier = text = SMALL
    for stage, mark in (marks | {"memory": "memref.global", "llvm": "llvm.func"}).items():
        earlier, text = text, output(text, f"--compile-to={stage}").decode()
        assert mark in text and mark not in earlier


def test_other_flags_make_the_stages_run_again():
    scheduled = output(SMALL, "--compile-to=schedule")
    again = output(scheduled, "--compile-to=schedule", "--reconfigure", "--tile-sizes=3,8")
    assert obj(again) == obj(SMALL, "--tile-sizes=3,8") != obj(SMALL)


def test_bad_usage(tmp_path):
    assert invoke(KERNEL, "--compile-to=graph", "--emit=obj").exit_code == 2
    assert invoke(KERNEL, "-j", "0").exit_code == 2
    (tmp_path / "file").touch()
    assert "cannot keep a cache in" in invoke(KERNEL, "--cache", tmp_path / "file").stderr
    newer = output(KERNEL, "--compile-to=graph").decode().replace("version = 1", "version = 2")
    assert re.match("<stdin>:1:1: error: .* another version", invoke(newer).stderr)


def test_only_a_changed_layer_is_compiled_again(tmp_path, compiles):
    obj(SMALL, "--cache", tmp_path)
    assert len(compiles) == 3
    for text, count in [
        (perceptron([40, 40, 40, 17]), 1),
        (perceptron([24, 40, 40, 16]), 1),  # The others now have other names.
        (perceptron([40, 40, 40, 16], scale=2.0), 0),
    ]:
        compiles.clear()
        warm = obj(text, "--cache", tmp_path)
        assert len(compiles) == count
        assert warm == obj(text)


def test_a_single_kernel_is_cached_with_its_header(tmp_path):
    flags = ["--cache", tmp_path / "cache", "--header", tmp_path / "k.h"]
    cold, header = obj(KERNEL, *flags), (tmp_path / "k.h").read_text()
    (tmp_path / "k.h").unlink()
    warm = invoke(KERNEL, "--emit=obj", "--mlir-timing", *flags)
    assert (warm.stdout_bytes, (tmp_path / "k.h").read_text()) == (cold, header)
    assert "--vectorize" not in warm.stderr
    assert obj(KERNEL, "--symbol-prefix=p", *flags) == obj(KERNEL, "--symbol-prefix=p") != cold


def test_the_key_covers_all_that_changes_the_code(tmp_path, monkeypatch):
    def key(options, **choices):
        settings = Settings(options, **choices)
        return settings.fingerprint(settings.steps())

    plain = Options(target_for("znver4"))
    keys = [
        key(plain),
        key(Options(target_for("znver5"))),
        key(Options(target_for("znver4", "-bmi2"))),
        key(replace(plain, strict_fp=True)),
        key(replace(plain, threads="openmp")),
        key(plain, winograd=True),
        key(plain, reconfigure=True),
        key(plain, tile_sizes=(3,)),
        key(plain, codegen_target=target_for("haswell")),
        key(plain, added=AddedPasses().extended(["tile=cse"])),
        key(plain, added=AddedPasses().extended(["vector=cse"])),
    ]
    assert len(set(keys)) == len(keys)
    monkeypatch.setattr(settings_module, "_PACKAGE", tmp_path)
    before = settings_module.compiler_digest.__wrapped__()
    (tmp_path / "more.py").write_text("")
    assert settings_module.compiler_digest.__wrapped__() != before


def test_damaged_entries_are_compiled_again(tmp_path):
    text = perceptron([8, 9, 10, 11, 12])
    cold = obj(text, "--cache", tmp_path)
    entries = sorted(tmp_path.iterdir())
    good = [entry.read_bytes() for entry in entries]
    flipped = good[2][:-200] + bytes([good[2][-200] ^ 1]) + good[2][-199:]
    newer = good[4].replace(b"cache 1", b"cache 2")
    for entry, damaged in zip(entries, [b"", good[1][:-1], flipped, good[0], newer], strict=True):
        entry.write_bytes(damaged)
    assert obj(text, "--cache", tmp_path) == cold
    assert [entry.read_bytes() for entry in entries] == good


def test_compiles_share_a_cache_and_survive_a_kill(tmp_path):
    (source := tmp_path / "model.mlir").write_text(SMALL)
    command = ["iree-lite-compile", source, "--emit=obj", "-j2", f"--cache={tmp_path / 'cache'}"]
    killed, other = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    while killed.poll() is None and not any(tmp_path.glob("cache/*")):
        time.sleep(0.01)
    killed.kill()
    killed.communicate(timeout=120)  # Its worker holds the pipe open, until it ends too.
    assert other.communicate()[0] == obj(SMALL, "--cache", tmp_path / "cache") == obj(SMALL)


def test_a_worker_that_dies_only_loses_its_task(tmp_path):
    parent, (begun, begin) = os.getpid(), os.pipe()

    def work():
        if os.getpid() != parent:
            os.write(begin, b"." * 8)
            os.kill(os.getpid(), signal.SIGKILL)
        return os.read(begun, 1)

    tasks = [Task(lambda number=number: bytes([number]), work) for number in range(4)]
    assert [result for _, result in Pool(2, Cache(tmp_path)).results(tasks)] == [b"."] * 3


def test_an_error_in_a_dispatch_is_reported_at_its_line(tmp_path):
    config = "linalg.matmul {lowering_config = {tiles = [[1, 2, 3, 4]]}}"
    text = SMALL.replace("linalg.matmul", config, 1)
    line = text[: text.index(config)].count("\n") + 1
    result = invoke(text, "--emit=obj", "-j2", "--cache", tmp_path)
    assert result.exit_code == 1
    assert result.stderr.startswith(f"<stdin>:{line}:")


def test_weights_that_cannot_be_packed_are_left_to_run():
    """The conversion is undefined for some weights, so folding it fails, wherever that is tried."""
    net = Network((4, 24))
    body = "%i = arith.fptoui %a : f32 to i8\n %r = arith.uitofp %i : i8 to f32"
    x = net.input
    for width in 40, 16:
        huge = net.each("arith.mulf", net.weights(x.shape[1], width), net.number(1e6))
        x = net.named("matmul", [x, net.generic(body, [huge])], net.filled((4, width)))
    assert obj(net.text(x)) == obj(net.text(x), "--verify-each")


@pytest.mark.parametrize("threads", [None, "openmp"])
def test_joined_code_runs(tmp_path, threads):
    text, x = convolutions(), np.random.default_rng(0).normal(size=(1, 3, 48, 48)).astype(np.float32)
    want = iree_lite.interpret(text)(x)
    for _ in "cold", "warm":
        got = iree_lite.compile(text, threads=threads, jobs=2, cache=tmp_path, guard_pages=True)(x)
        np.testing.assert_allclose(got, want, atol=1e-5)


def test_dispatches_have_local_symbols():
    symbols = elf.read(obj(SMALL, "--symbol-prefix=p_")).symbols
    functions = {symbol.name: symbol for symbol in symbols if symbol.size and symbol.section.name == ".text"}
    assert functions["p_network_dispatch_0_matmul_like_4x40x24_f32"].binding == elf.LOCAL
    assert all("dispatch" not in name for name, symbol in functions.items() if symbol.binding != elf.LOCAL)


@pytest.mark.parametrize(("cc", "runner"), [("cc", []), ("aarch64-linux-gnu-gcc", ["qemu-aarch64"])])
def test_any_sections_are_joined(tmp_path, cc, runner):
    """A C compiler's objects have data, zeros, strings, unwind tables and debug information."""
    if not all(map(shutil.which, [cc, *runner])):
        pytest.skip("needs qemu-user and a cross compiler")
    sources = {
        "a": 'static int n = 5, z; const char *a(double *x) { *x *= 2.5 + n++ + z++; return "first"; }',
        "b": """#include <execinfo.h>
            #include <stdio.h>
            static int n = 7, z; const char *a(double *);
            __attribute__((noinline)) int depth(void) { void *frames[9]; return backtrace(frames, 9) > 2; }
            int main(void) { double x = 1.5 + n++ + z++; const char *s = a(&x);
              printf("%s %g %d %d %d", s, x, n, z, depth()); }""",
    }
    for name, source in sources.items():
        command = [cc, "-O1", "-g", "-c", "-x", "c", "-", "-o", tmp_path / f"{name}.o"]
        subprocess.run(command, input=source, text=True, check=True)
    parts = [elf.read((tmp_path / f"{name}.o").read_bytes()) for name in sources]
    (tmp_path / "joined.o").write_bytes(elf.write(join(parts)))
    linked = subprocess.run([cc, "-static", "joined.o"], cwd=tmp_path, capture_output=True, text=True)
    assert (linked.returncode, linked.stderr) == (0, "")
    assert subprocess.check_output([*runner, tmp_path / "a.out"]) == b"first 63.75 8 1 1"
