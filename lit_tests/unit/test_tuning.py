"""--tune and --schedules. The clock is replaced wherever a test depends on which candidate wins."""

import re
import signal
import subprocess
import sys
import time
from functools import partial
from itertools import count
from pathlib import Path

import pytest
from click.testing import CliRunner

import iree_lite
from iree_lite.cli import compile, opt, run
from iree_lite.target.machines import target_for
from iree_lite.tuner import search, timing, trials

sys.path.append(str(Path(__file__).parents[2] / "tools"))

from bench.networks import Network

MATMUL = """func.func @f(%a: tensor<9x20xf32>, %b: tensor<20x24xf32>, %c: tensor<9x24xf32>) -> tensor<9x24xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<9x20xf32>, tensor<20x24xf32>) outs(%c : tensor<9x24xf32>) -> tensor<9x24xf32>
  return %r : tensor<9x24xf32>
}"""  # noqa: E501
SQUARE = """func.func @square(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = arith.mulf %x, %x : tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}"""
DUMP = """#layout = #hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer, Indirect>], flags = Indirect>
!binding = !iree_tensor_ext.dispatch.tensor<readwrite:tensor<40x96xf32>>
hal.executable public @e {
  hal.executable.variant public @v target(<"llvm-cpu", "embedded-elf-x86_64", {cpu = "x86-64"}>) {
    hal.executable.export public @square ordinal(0) layout(#layout) count(%d: !hal.device) -> (index, index, index) {
      %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice()
      hal.return %x, %y, %z : index, index, index
    }
    builtin.module {
      func.func @square() {
        %b = hal.interface.binding.subspan layout(#layout) binding(0) alignment(64) : !binding
        %x = iree_tensor_ext.dispatch.tensor.load %b, offsets = [0, 0], sizes = [40, 96], strides = [1, 1]
          : !binding -> tensor<40x96xf32>
        %y = math.absf %x : tensor<40x96xf32>
        iree_tensor_ext.dispatch.tensor.store %y, %b, offsets = [0, 0], sizes = [40, 96], strides = [1, 1]
          : tensor<40x96xf32> -> !binding
        return
      }
    }
  }
}"""  # noqa: E501
HOST = "--cpu=host"


def network(widths):
    net = Network((4, 24))
    x = net.input
    for width in widths:
        x = net.named("matmul", [x, net.weights(x.shape[1], width)], net.filled((4, width)))
    return net.text(x)


def invoke(command, text, *flags):
    return CliRunner().invoke(command.main, list(map(str, flags)), input=text, catch_exceptions=False)


def output(command, text, *flags):
    result = invoke(command, text, *flags)
    assert result.exit_code == 0 and "warning" not in result.stderr, result.stderr
    return result.stdout_bytes


@pytest.fixture
def file(tmp_path):
    return tmp_path / "tuned.schedules"


@pytest.fixture
def first_candidates_win(monkeypatch):
    """Each search takes its first candidate for twice as fast, and then ends."""
    next_candidate = search.Search.next_candidate
    monkeypatch.setattr(search.Search, "next_candidate", lambda s: None if s.tried else next_candidate(s))
    monkeypatch.setattr(timing, "gain", lambda old, new: 2.0)
    monkeypatch.setattr(timing, "best_seconds", lambda contestants, carefully=False: [2e-6, 1e-6])


def entry(text, config, file, *flags):
    """Write a file by hand, with the key that tuning gives the program."""
    output(run, text, f"--tune={file}", "--budget=1e-9", *flags)
    [heading] = re.findall(r"^dispatch .*", file.read_text(), re.MULTILINE)
    file.write_text(f"iree-lite schedules 1\n{heading}\n  {config}\n")
    return f"--schedules={file}"


@pytest.fixture(scope="module")
def matmul_heading(tmp_path_factory):
    file = tmp_path_factory.mktemp("tuned") / "file"
    entry(MATMUL, "", file)
    return file.read_text().strip()


@pytest.fixture
def by_hand(matmul_heading, file):
    file.write_text(f"{matmul_heading}\n  op 0 = {{vector = [3, 4, 1], lane = 1}}  // Mine.\n")
    return f"--schedules={file}"


def test_a_winner_is_written_and_applied_whatever_the_names(first_candidates_win, file):
    table = output(run, MATMUL, f"--tune={file}", "--check").decode()
    assert re.search(r"2\.00x +1 +1 +f \(matmul", table) and "agrees with the interpreter" in table
    [vector] = re.findall(r"^  op 0 = .*(vector = \[.*?\])", file.read_text(), re.MULTILINE)
    renamed = "\n\n" + MATMUL.replace("@f", "@g").replace("%a", "%left")
    assert vector.encode() in output(compile, renamed, HOST, "--compile-to=schedule", f"--schedules={file}")
    assert output(compile, MATMUL, HOST, f"--schedules={file}") != output(compile, MATMUL, HOST)


def test_a_network_is_the_same_however_it_is_compiled(first_candidates_win, file, tmp_path):
    text, flags = network([32, 32, 32]), (HOST, "--emit=obj", f"--cache={tmp_path / 'cache'}")
    table = output(run, text, f"--tune={file}", "-j", "2").decode()
    assert sorted(re.findall(r"x +(\d) +\d +\w+_dispatch_", table)) == ["1", "2"]
    plain, tuned = output(compile, text, *flags), output(compile, text, *flags, f"--schedules={file}", "-j2")
    assert tuned != plain
    early = output(compile, text, HOST, "--compile-to=normalize", f"--schedules={file}")
    assert output(compile, early, "--emit=obj", "--verify-each") == tuned
    iree_lite.compile(text, schedules=file).only.check()


def test_dynamic_sizes_and_threads(first_candidates_win, file):
    result = invoke(run, SQUARE, f"--tune={file}")
    assert result.exit_code == 1 and "<stdin>:1:1: error: @square has dynamic sizes" in result.stderr
    assert not file.exists()
    output(run, SQUARE, f"--tune={file}", "--input=30x70xf32=1", "--threads=openmp")
    assert re.search(r"threads=openmp\n(  //.*\n)+  op \d", file.read_text())
    iree_lite.compile(SQUARE, schedules=file).only.check()


def test_a_fused_op_can_get_another_register_tile(first_candidates_win, file, monkeypatch):
    type = "tensor<256x96xf32>"
    text = f"""func.func @f(%x: {type}) -> {type} {{
      %r = linalg.softmax dimension(1) ins(%x : {type}) outs(%x : {type}) -> {type}
      return %r : {type}
    }}"""
    all_moves = search.moves

    def other_lanes_if_fused(tiler, schedule, options):
        return {"lanes": all_moves(tiler, schedule, options).get("lanes", [])} if schedule.fuse else {}

    monkeypatch.setattr(search, "moves", other_lanes_if_fused)
    output(run, text, f"--tune={file}")
    assert re.search(r"^  op \d = \{vector = .* lanes = \d+, fuse\}", file.read_text(), re.MULTILINE)
    assert output(compile, text, HOST, f"--schedules={file}") != output(compile, text, HOST)


def test_a_wrong_candidate_is_dropped(first_candidates_win, file, monkeypatch):
    scheduled = trials.Trials._scheduled

    def miscompiled(self, choices):
        module = scheduled(self, choices)
        product = next(op for op in module.walk() if op.name == "arith.mulf")
        product.operands[0] = product.operands[bool(choices)]
        return module

    monkeypatch.setattr(trials.Trials, "_scheduled", miscompiled)
    result = invoke(run, MATMUL, f"--tune={file}")
    assert "a candidate is dropped, as it differs from the interpreter" in result.stderr
    assert "nothing was faster" in file.read_text() and "\n  op" not in file.read_text()


@pytest.mark.parametrize("later, expected", [(1.0, 2.0), (1.99, None), (3.0, None)])
def test_a_gain_has_to_hold_in_a_second_measurement(monkeypatch, later, expected):
    looks = iter([[[2.0] * 3, [1.0] * 3], [[2.0] * 9, [later] * 9]])
    monkeypatch.setattr(timing, "_interleaved", lambda *_: next(looks))
    assert timing.gain(None, None) == expected


def test_tuning_again_keeps_other_entries_and_starts_from_its_own(by_hand, file, monkeypatch):
    other = "\n// For the servers.\ndispatch 0123456789abcdef cpu=znver5\n  op 7 = { stream }  // Measured.\n"
    file.write_text(file.read_text() + other)
    monkeypatch.setattr(timing, "gain", lambda old, new: None)
    monkeypatch.setattr(timing, "best_seconds", lambda contestants, carefully=False: [2e-6, 1e-6])
    output(run, MATMUL, f"--tune={file}", "--budget=1e-9")
    assert file.read_text().endswith("op 0 = {vector = [3, 4, 1], lane = 1}\n" + other)


def test_an_interrupt_leaves_a_whole_file(file):
    command = [Path(sys.executable).with_name("iree-lite-run"), f"--tune={file}", "--budget=600"]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job inherits "ignore".
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, preexec_fn=heed, **pipes) as process:
        process.stdin.write(MATMUL)
        process.stdin.close()
        while process.poll() is None and not (file.exists() and "dispatch" in file.read_text()):
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read() and process.wait() == -signal.SIGINT
    assert [path.name for path in file.parent.iterdir()] == [file.name]
    output(compile, MATMUL, HOST, "--compile-to=schedule", f"--schedules={file}")


def test_an_entry_outranks_the_inputs_config_and_works_as_a_pass(by_hand, file):
    configured = MATMUL.replace("matmul", "matmul {lowering_config = {vector = [2, 8, 1]}}")
    for flags in ([], ["--reconfigure"]):
        assert b"vector = [3, 4, 1]" in output(
            compile, configured, HOST, "--compile-to=schedule", by_hand, *flags
        )
    graph = output(compile, MATMUL, HOST, "--compile-to=graph")
    assert b"vector = [3, 4, 1]" in output(opt, graph, f"--apply-schedules=file={file}")
    assert output(compile, graph, by_hand) == output(compile, MATMUL, HOST, by_hand)


def test_an_unused_entry_gets_a_warning(by_hand, file):
    other_shape = invoke(compile, MATMUL.replace("20", "21"), HOST, "--compile-to=schedule", by_hand)
    assert f"{file}:2:1: warning: this entry is not used: no dispatch" in other_shape.stderr
    other_cpu = invoke(compile, MATMUL, "--cpu=k8", "--compile-to=schedule", by_hand)
    assert other_cpu.exit_code == 0 and "and the target is k8" in other_cpu.stderr
    with pytest.warns(UserWarning, match="this entry is not used"):
        iree_lite.compile("func.func @f() { return }", schedules=file)


@pytest.mark.parametrize(
    "line, message",
    [
        ("op 0 = {vector = [3, 4]}", "3:8: error: each list of sizes"),
        ("op 0 = {vectr = [3, 4, 1]}", "3:8: error: unknown key 'vectr'"),
        ("op 0 = {vector = [3, 4, 1}", "3:26: error: "),
        ("op 0 = {stream} and more", "3:17: error: expected one schedule in braces"),
        ("op 0 = {tiles = " + "[" * 5000, "3:8: error: a schedule holds only"),
        ("op 1 = {}", "3:8: error: there is no op 1"),
        ("op 0 = {}\nop 0 = {}", "4:1: error: this entry has a schedule for op 0 already"),
        ("dispatch 12 cpu=k8", "3:1: error: expected 'op N = {...}' or 'dispatch KEY cpu=CPU'"),
    ],
    ids=count(),
)
def test_a_bad_edit_is_an_error_at_its_line(matmul_heading, file, line, message):
    file.write_text(f"{matmul_heading}\n{line}\n")
    result = invoke(compile, MATMUL, HOST, f"--schedules={file}")
    assert result.exit_code == 1 and f"{file}:{message}" in result.stderr


@pytest.mark.parametrize(
    "text, message", [(MATMUL, "this is not a file of schedules"), ("iree-lite schedules 2", "version 2")]
)
def test_another_kind_of_file_is_not_overwritten(file, text, message):
    file.write_text(text)
    result = invoke(run, MATMUL, f"--tune={file}")
    assert (result.exit_code, file.read_text()) == (1, text) and message in result.stderr


def test_a_cpu_that_cannot_run_here(file):
    cpu = "neoverse-n1" if target_for("host").is_x86 else "znver4"
    result = invoke(run, MATMUL, f"--tune={file}", f"--cpu={cpu}")
    assert result.exit_code == 1 and f"cannot run code for {cpu}" in result.stderr and not file.exists()


@pytest.mark.parametrize("flags", ["--budget=1", "--tune=x --budget=0", "--tune=x --budget=nan", "--tune=-"])
def test_bad_usage(flags):
    assert invoke(run, MATMUL, *flags.split()).exit_code == 2


@pytest.mark.skipif(not target_for("host").is_x86, reason="stubs are for x86-64")
def test_stubs_for_iree(file, tmp_path):
    flags = HOST, "--emit=iree", f"--cache={tmp_path / 'cache'}"
    plain, tuned = output(compile, DUMP, *flags), entry(DUMP, "op 0 = {vector = [2, 4], lane = 1}", file)
    assert plain != output(compile, DUMP, *flags, tuned) == output(compile, DUMP, *flags, tuned)
    assert b"1 of 1 kernel(s) agree" in output(run, DUMP, HOST, tuned)
    file.write_text(file.read_text().replace("[2, 4]", "[2]"))
    result = invoke(compile, DUMP, *flags, tuned)
    assert result.exit_code == 1 and f"{file}:3:10: error" in result.stderr
