"""The commands as a shell or a Makefile meets them."""

import os
import pty
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from iree_lite.cli import compile, opt, run
from iree_lite.cli.files import write_outputs

PROGRAM = """\
func.func @twice(%x: i32) -> i32 {
  %y = arith.addi %x, %x : i32
  return %y : i32
}
"""
PLUGIN = f"--load-pass-plugin={Path(__file__).parents[1] / 'cli/Inputs/passes.py'}"


def invoke(command, *arguments, text=PROGRAM):
    return CliRunner().invoke(command.main, [*map(str, arguments)], input=text, catch_exceptions=False)


def script(name):
    return Path(sys.executable).with_name(f"iree-lite-{name}")


@pytest.mark.parametrize(
    ("command", "arguments", "status", "message"),
    [
        (opt, ["--anotate-dispatches"], 2, "Did you mean --annotate-dispatches"),
        (opt, ["--split-input-fil"], 2, "Did you mean --split-input-file"),
        (opt, ["--mlir-print-ir-after=generalise"], 2, "Did you mean generalize"),
        (opt, [PLUGIN, "--divide=bye=2"], 2, "divide has no option 'bye'; it has by, then-add"),
        (opt, [PLUGIN, "--echo=sizes=3,x"], 2, "takes integers between commas, not '3,x'"),
        (opt, [PLUGIN, "--echo=peel=maybe"], 2, "takes true or false"),
        (opt, [PLUGIN, "--pass-pipeline=repeat(echo"], 2, "expected ',' or ')' at the end"),
        (opt, [PLUGIN, "--pass-pipeline=echo,,echo"], 2, "expected the name of a pass"),
        (opt, [PLUGIN, "--pass-pipeline=echo{peel"], 2, "expected ',' at '{'"),
        (opt, ["--load-pass-plugin=absent.py"], 2, "FileNotFoundError"),
        (opt, ["absent.mlir"], 1, "error: cannot read absent.mlir"),
        (opt, ["-o", "absent/out.mlir"], 1, "error: cannot write absent/out.mlir"),
        (opt, ["--cpu=znver44"], 1, "did you mean znver4"),
        (opt, ["--version"], 0, " 0."),
        (compile, ["--tile-sizes=3x5"], 2, "such as 3,5"),
        (compile, ["--symbol-prefix=a b"], 2, "C identifier"),
        (compile, ["-o", "same", "--header=./same"], 2, "the same file"),
        (compile, ["same", "--header=same"], 2, "FILE and --header name the same file"),
        (compile, ["-o", "absent/"], 1, "cannot write absent/"),
        (opt, ["same", "-o", "./same"], 1, "cannot read same"),
        (run, ["--interpret"], 1, "@twice takes 1 input(s) (i32), but was given 0"),
        (run, ["--interpret", "--input=2xi32=1"], 1, "input 0 of @twice must be i32, not 2xi32"),
        (run, ["--interpret", "--input=1.5"], 1, "must be i32, not f64"),
        (run, ["--interpret", "--input=4294967297"], 1, "must be i32, not i64"),
        (run, ["--interpret", "--input=2xi32=1,2,3"], 1, "expected 1 or 2 elements, but found 3"),
        (run, ["--interpret", "--input=i8=300"], 1, "does not fit"),
        (run, ["--interpret", "--input=@absent.npy"], 1, "No such file"),
        (run, ["--interpret", "--function=twise"], 1, "Did you mean twice"),
        (run, ["--interpret", "--input=4", "--expected_output=i32=8"], 0, "[SUCCESS]"),
        (run, ["--interpret", "--input=4", "--expected_output=i64=8"], 1, "is i32 but should be i64"),
        (run, ["--cpu=" + ("apple-m1" if os.uname().machine == "x86_64" else "znver4")], 1, "cannot run"),
    ],
)
def test_status_and_message(command, arguments, status, message):
    result = invoke(command, *arguments)
    assert (result.exit_code, message in result.output) == (status, True), result.output


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbf" + PROGRAM.encode(),
        PROGRAM.replace("\n", "\r\n").encode(),
        f"// old Mac\n{PROGRAM}".replace("\n", "\r").encode(),
        f"// naïve ✓\n{PROGRAM}".encode(),
    ],
)
def test_untidy_text_reads_like_clean_text(text):
    assert invoke(opt, text=text).output == invoke(opt).output


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"ML\xefR\x0d", "<stdin>:1:1: error: this is MLIR bytecode"),
        (b"\n// \xe9", ":2:4: error: this is not UTF-8"),
    ],
)
def test_other_encodings_are_named(data, message):
    assert message in invoke(opt, text=data).stderr


def test_an_error_shows_a_short_piece_of_its_line():
    lines = invoke(opt, text=" " * 5000 + "bad.op" + " " * 5000).stderr.splitlines()
    assert lines[0].startswith("<stdin>:1:5001: error:")
    assert len(lines) == 3 and len(lines[1]) < 130 and lines[1].index("bad.op") == lines[2].index("^")


def test_a_piece_that_fails_keeps_its_line_number_and_spares_the_others():
    result = invoke(opt, "--split-input-file", text=f"{PROGRAM}// -----\nbad.op\n// -----\n{PROGRAM}")
    assert (result.exit_code, result.stdout.count("@twice")) == (1, 2)
    assert result.stderr.startswith("<stdin>:6:1: error:")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("// expected-error @below {{absent}}\n" + PROGRAM, 'expected error "absent" was not produced'),
        ("// expected-error {{bad.op}}\nbad.op", "unexpected error"),
        ("// expected-note {{absent}}", 'expected note "absent" was not produced'),
        ("// expected-error @+1 {{one brace}", "and then `{{text}}`"),
        ("bad.op // expected-warning {{bad.op}}", "unexpected error"),
    ],
)
def test_diagnostics_that_do_not_match_fail(text, message):
    result = invoke(opt, "--verify-diagnostics", text=text)
    assert result.exit_code == 1 and message in result.stderr


def test_flags_may_be_spelled_as_for_mlir_opt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "%c = arith.constant 4 : i32"
    flags = ["-split-input-file", "-divide=by=4", "--mlir-print-local-scope", "-o=a", "--html", "-cse"]
    assert invoke(opt, PLUGIN, *flags, text=text).exit_code == 0
    assert sorted(os.listdir()) == ["-cse", "a"] and "constant 1 " in Path("a").read_text()


def test_remarks_are_shown_on_request():
    text = "%c = arith.constant 4 : i32"
    assert invoke(opt, PLUGIN, "--divide", text=text).stderr == ""
    assert "remark: divided 4" in invoke(opt, PLUGIN, "--divide", "--remarks", text=text).stderr


def test_a_failure_leaves_old_outputs_whole(tmp_path):
    old = tmp_path / "kernel.o"
    old.write_text("old")
    assert invoke(compile, "-o", old, text="bad.op").exit_code == 1
    assert invoke(compile, "-o", old, f"--header={tmp_path}/absent/kernel.h").exit_code == 1
    assert invoke(compile, "-o", tmp_path, f"--header={old}").exit_code == 1
    assert [*tmp_path.iterdir()] == [old] and old.read_text() == "old"


def test_outputs_go_through_links_and_devices(tmp_path):
    link = tmp_path / "link.s"
    link.symlink_to("réel.s")
    assert invoke(compile, "-o", link, f"--header={os.devnull}", "--symbol-prefix=my_").exit_code == 0
    assert link.is_symlink() and "my_twice:" in (tmp_path / "réel.s").read_text()
    assert Path(os.devnull).is_char_device()


def test_a_closed_pipe_is_quiet():
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run([script("opt")], input=PROGRAM.encode(), stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (1, b"")


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("opt <&-", 1, "error: cannot read <stdin>: Bad file descriptor\n"),
        ("opt >&-", 1, "error: cannot write the standard output: Bad file descriptor\n"),
        (
            "run --interpret --input=4 >&-",
            1,
            "error: cannot write the standard output: Bad file descriptor\n",
        ),
        ("compile --mlir-timing -o out.ll >&- 2>&-", 0, ""),
    ],
)
def test_a_closed_stream(command, status, message, tmp_path):
    line = shlex.quote(str(script(""))) + command
    result = subprocess.run(line, shell=True, cwd=tmp_path, input=PROGRAM, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (status, message)
    assert status or "@twice" in (tmp_path / "out.ll").read_text()


def test_colour_codes_are_dropped():
    coloured = "\x1b[0;1;32m// banner\x1b(B\x1b[m\n" + PROGRAM.replace("addi", "\x1b[01;31m\x1b[Kaddi\x1b[m")
    assert invoke(opt, text=coloured).stdout == invoke(opt).stdout != ""


def test_a_crash_is_blamed_on_the_pass_that_broke_the_ir(tmp_path):
    text = PROGRAM.replace("%y = arith.addi %x, %x", "%c = arith.constant 2 : i32\n%y = arith.muli %x, %c")
    result = invoke(opt, PLUGIN, "--corrupt", "--convert-to-llvm", f"--reproducer={tmp_path}", text=text)
    assert "internal error in --corrupt: the IR is no longer valid" in result.stderr
    assert "--pass-pipeline=corrupt" in (tmp_path / "before.mlir").read_text()


def test_an_object_is_not_written_to_a_terminal():
    ours, theirs = pty.openpty()
    command = [script("compile"), "--emit=obj"]
    result = subprocess.run(command, input=PROGRAM.encode(), stdout=theirs, stderr=subprocess.PIPE)
    os.close(ours)
    os.close(theirs)
    assert result.returncode == 2 and b"terminal" in result.stderr


def test_a_plain_kernel_compiles_without_numpy_or_the_math_dialect():
    command = [sys.executable, "-X", "importtime", script("compile")]
    imports = subprocess.run(command, input=PROGRAM, capture_output=True, text=True, check=True).stderr
    assert "llvmlite" in imports and "numpy" not in imports and "xdsl.dialects.math" not in imports


def test_opt_starts_without_the_heavy_libraries():
    command = [sys.executable, "-X", "importtime", script("opt")]
    imports = subprocess.run(command, input=PROGRAM, capture_output=True, text=True, check=True).stderr
    assert "xdsl" in imports and "numpy" not in imports and "llvmlite" not in imports


def test_ctrl_c_ends_the_command_quietly_and_leaves_the_old_output(tmp_path):
    old = tmp_path / "out.mlir"
    old.write_text("old")
    result = subprocess.run(
        [script("opt"), PLUGIN, "--interrupt", "-o", old],
        input=PROGRAM.encode(),
        capture_output=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    )
    assert (result.returncode, result.stderr) == (-signal.SIGINT, b"")
    assert [*tmp_path.iterdir()] == [old] and old.read_text() == "old"


def test_ctrl_c_between_two_renames_waits_for_the_second(tmp_path, monkeypatch):
    rename, seen = Path.replace, []

    def interrupted(*paths):
        rename(*paths)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Path, "replace", interrupted)
    handler = signal.signal(signal.SIGINT, lambda *_: seen.append(sorted(os.listdir(tmp_path))))
    try:
        write_outputs({f"{tmp_path}/k.h": b"h", f"{tmp_path}/k.o": b"o"})
    finally:
        signal.signal(signal.SIGINT, handler)
    assert seen == [["k.h", "k.o"]]


def test_the_reproducer_of_a_crash_crashes_again(tmp_path):
    arguments = [
        PLUGIN,
        "--allow-unregistered-dialect",
        "--divide=by=0 then-add=1",
        f"--reproducer={tmp_path}",
    ]
    assert invoke(opt, *arguments, text='%c = arith.constant 4 : i32\n"my.op"() : () -> ()').exit_code == 1
    test = tmp_path / "before.mlir"
    run_line = test.read_text().splitlines()[0].replace("%s", str(test))
    again = invoke(opt, *shlex.split(run_line.removeprefix("// RUN: iree-lite-opt")))
    assert "internal error in --divide: ZeroDivisionError" in again.stderr


def test_a_crash_in_the_backend_has_a_reproducer_too(tmp_path, monkeypatch):
    monkeypatch.setattr("iree_lite.backend.emit.translate", lambda *_: 1 / 0)
    assert "internal error in the backend" in invoke(compile, f"--reproducer={tmp_path}").stderr
    run_line = (tmp_path / "before.mlir").read_text().splitlines()[0]
    assert "=convert-to-llvm" in run_line and "| iree-lite-compile --cpu=znver4" in run_line


def test_outputs_are_the_same_bytes_in_every_process():
    kernel = Path(__file__).parents[2] / "docs/examples/winograd/kernel.mlir"

    def outputs(seed):
        command = [script("compile"), kernel, "--emit=obj", "--header=/dev/stdout", "--remarks"]
        result = subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": seed}, capture_output=True)
        return result.returncode, result.stdout, result.stderr

    first = outputs("1")
    assert first[0] == 0 and first == outputs("2")


def test_a_long_chain_of_values_compiles():
    sums = "".join(f"%v{i + 1} = arith.addi %v{i}, %v0 : index\n" for i in range(3500))
    text = f"""func.func @f(%v0: index, %t: tensor<?xf32>) -> tensor<4xf32> {{ {sums}
      %s = tensor.extract_slice %t[%v3500][4][1] : tensor<?xf32> to tensor<4xf32>
      return %s : tensor<4xf32> }}"""
    assert b"3501" in subprocess.check_output([script("compile")], input=text.encode())


def test_nested_calls_are_not_inlined_exponentially():
    body = "{{ %y = call @f{0}(%x) : (i32) -> i32 %z = call @f{0}(%y) : (i32) -> i32 return %z : i32 }}\n"
    text = "".join(f"func.func @f{i + 1}(%x: i32) -> i32 {body.format(i)}" for i in range(40))
    result = invoke(opt, "--inline", "--remarks", text=PROGRAM.replace("twice", "f0") + text)
    assert "calls would multiply it" in result.stderr
    assert 100 < result.stdout.count("arith.addi") < 2000


@pytest.mark.parametrize(("command", "flags"), [(compile, []), (run, ["--interpret"])])
def test_a_resource_without_data_is_refused_where_it_is_written(command, flags):
    text = """func.func @f() -> tensor<4xf32> {
      %c = arith.constant dense_resource<weights> : tensor<4xf32>
      return %c : tensor<4xf32> }"""
    result = invoke(command, *flags, text=text)
    assert result.exit_code == 1 and result.stderr.startswith("<stdin>:2:12: error: ")
    assert "dense_resource<weights> has no data in this file" in result.stderr
