"""Small networks of both kinds, from their text to C."""

import json
import os
import pty
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import iree_lite
from iree_lite.cli import progress
from iree_lite.cli.compile import main as compile_command
from iree_lite.cli.run import main as run_command
from iree_lite.pipeline import Driver
from iree_lite.support.diagnostics import listening

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "tools"))

from bench.networks import Network, encoder, resnet  # noqa: E402


def assert_right(text, shape, **settings):
    """Returns the remarks."""
    remarks, x = [], np.random.default_rng(1).normal(size=shape).astype(np.float32)
    with listening(lambda diagnostic: remarks.append(diagnostic.message)):
        got = iree_lite.compile(text, guard_pages=True, **settings)(x)
    want = iree_lite.interpret(text)(x)
    np.testing.assert_allclose(got, want, atol=1e-5 * abs(want).max())
    return remarks


def compiled(tmp_path, text, *flags):
    (tmp_path / "model.mlir").write_text(text)
    outputs = ["-o", str(tmp_path / "model.o"), f"--header={tmp_path / 'model.h'}"]
    result = CliRunner().invoke(
        compile_command, [str(tmp_path / "model.mlir"), "--cpu=host", *outputs, *flags]
    )
    assert (result.exit_code, result.output) == (0, "")
    return (tmp_path / "model.o").read_bytes(), (tmp_path / "model.h").read_text()


def perceptron(net, widths):
    x = net.input
    for width in widths:
        x = net.named("matmul", [x, net.weights(x.shape[1], width)], net.filled((x.shape[0], width)))
    return net.text(x)


def test_a_resnet_in_irees_wrappers_with_resources():
    net = Network((2, 3, 21, 18), resources=True)
    assert_right(net.text(resnet(net, [(16, 1), (20, 2)]), wrapped=True), net.input.shape)


def test_winograd_filters_are_transformed_at_compile_time():
    net = Network((1, 3, 96, 96))
    remarks = assert_right(net.text(resnet(net, [(32, 1)])), net.input.shape, winograd=True)
    assert "rewritten as a Winograd convolution" in remarks
    assert sum(remark.endswith("folded into a constant") for remark in remarks) >= 3


def test_an_encoder_with_a_batch():
    net = Network((2, 9, 24))
    remarks = assert_right(net.text(encoder(net, [40, 40], heads=3)), net.input.shape)
    assert remarks.count("raised to attention") == 2
    assert len({remark for remark in remarks if remark.startswith("put in the dispatch")}) == 5


def test_threads_share_weights_that_were_packed_for_each_chunk():
    remarks = assert_right(perceptron(Network((12, 256)), [1040, 256]), (12, 256), threads="openmp")
    assert any(remark.startswith("split into chunks") for remark in remarks)
    assert sum(remark.endswith("folded into a constant") for remark in remarks) >= 2


def test_more_layers_add_neither_code_nor_workspace(tmp_path):
    code, header = compiled(tmp_path, perceptron(Network((1024, 16)), [16] * 30))
    assert len(set(re.findall(rb"network_dispatch_\d+_\w+", code))) == 1
    assert f"#define network_WORKSPACE_BYTES {2 * 1024 * 16 * 4}\n" in header
    assert "int network_with_workspace(void *workspace, const float *input, float *result0);" in header


def test_large_constants_reach_the_object_and_not_llvm(tmp_path):
    net = Network((2048,))
    text = net.text(net.each("arith.addf", net.input, net.weights(2048)))
    assert bytes.fromhex(re.search(r'"0x(\w+)"', text)[1]) in (code := compiled(tmp_path, text)[0])
    assert code == compiled(tmp_path, text)[0]
    assert_right(text, (2048,))


def test_the_example_classifies_an_image_on_a_small_stack(tmp_path):
    net = Network((1, 3, 224, 224))
    text = net.text(resnet(net, [(4, 1)], classes=1000)).replace("@network", "@main_graph")
    (tmp_path / "model.mlir").write_text(text)
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    make = ["make", "-f", ROOT / "docs/examples/classify/Makefile"]
    subprocess.run(make, cwd=tmp_path, env=os.environ | path, check=True)
    pixels = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
    command, ppm = ["sh", "-c", "ulimit -s 192; exec ./classify"], b"P6 224 224 255\n" + pixels.tobytes()
    printed = subprocess.run(command, cwd=tmp_path, input=ppm, capture_output=True, check=True).stdout

    image = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    [scores] = iree_lite.interpret(text)(image.transpose(2, 0, 1)[None].astype(np.float32))
    classes, values = np.array(re.findall(rb"class (\d+): (\S+)", printed), float).T
    assert list(classes) == list(np.argsort(-scores)[:5])
    np.testing.assert_allclose(values, -np.sort(-scores)[:5], atol=1e-3)


def test_the_profile_and_the_trace_name_each_dispatch(tmp_path, monkeypatch):
    monkeypatch.setattr("iree_lite.runtime.profile.recorder._SECONDS", 0)
    flags = ["--input=8x16xf32=1", "--profile", f"--trace={tmp_path / 'trace.json'}"]
    result = CliRunner().invoke(run_command, flags, perceptron(Network((8, 16)), [16, 16, 4]))
    square, last = "network_dispatch_0_matmul_like_8x16x16_f32", "network_dispatch_1_matmul_like_8x4x16_f32"
    rows = {row[-1]: row for row in map(str.split, result.output.splitlines())}
    assert [rows[name][3] for name in (square, last, "total")] == ["2", "1", "3"]
    whole, *parts = json.loads((tmp_path / "trace.json").read_text())["traceEvents"][:4]
    assert [event["name"] for event in (whole, *parts)] == ["network", square, square, last]
    assert all(whole["ts"] <= part["ts"] <= whole["ts"] + whole["dur"] - part["dur"] for part in parts)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_goes_only_to_a_terminal(monkeypatch, is_terminal):
    reading, writing = pty.openpty() if is_terminal else os.pipe()
    monkeypatch.setattr(progress, "_DELAY", 0)
    monkeypatch.setattr(progress, "_PERIOD", 0.001)
    with open(writing, "w") as stream, open(reading, "rb", buffering=0) as screen:
        monkeypatch.setattr(sys, "stderr", stream)
        with progress.progress(Driver(current="--vectorize")):
            shown = screen.read(100) if is_terminal else time.sleep(0.02)
        stream.close()
        assert b"now in --vectorize" in shown if is_terminal else screen.read() == b""
