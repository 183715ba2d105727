"""Every object can be unwound through, and with -g its instructions point at the ops that they are for."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from test_dispatches import SMALL, obj, output, perceptron

from iree_lite.backend import elf

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("cc", "readelf", "addr2line"))), reason="needs a C compiler and binutils"
)
WINOGRAD = (Path(__file__).parents[2] / "docs/examples/winograd/kernel.mlir").read_text()
THREADED = perceptron([256, 256], rows=128)
_FUNCTION = 2


def tool(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    assert done.stderr == ""
    return done.stdout


def contents(code, is_wanted):
    return {s.name: b"".join(s.pieces) for s in elf.read(code).sections if is_wanted(s)}


def lines_by_function(path):
    """For each function of a file, the lines that addr2line gives for its addresses."""
    found = {}
    for symbol in elf.read(path.read_bytes()).symbols:
        if symbol.type == _FUNCTION and symbol.section:
            addresses = map(hex, range(symbol.offset, symbol.offset + symbol.size, 3))
            answers = tool("addr2line", "-f", "-e", path, *addresses).splitlines()
            assert set(answers[::2]) == {symbol.name}
            found[symbol.name] = {int(n) for n in re.findall(r"\.mlir:(\d+)", "\n".join(answers))}
    return found


def lines_of(text, word):
    return [number for number, line in enumerate(text.splitlines(), 1) if word in line]


@pytest.mark.parametrize("flags", [["--cpu=znver4", "--threads=openmp"], ["--cpu=neoverse-n1"]])
def test_each_function_of_a_joined_object_has_its_unwind_entry(tmp_path, flags):
    (path := tmp_path / "net.o").write_bytes(code := obj(THREADED if len(flags) > 1 else SMALL, *flags))
    table = tool("readelf", "--debug-dump=frames", path)
    ranges = {(int(a, 16), int(b, 16)) for a, b in re.findall(r"pc=(\w+)\.\.(\w+)", table)}
    functions = [s for s in elf.read(code).symbols if s.type == _FUNCTION and s.section]
    assert len(functions) > 2 and "ZERO terminator" not in table
    assert ranges == {(s.offset, s.offset + s.size) for s in functions}


CALLS_BACK = """func.func private @probe()
func.func @outer(%n: index) {
  scf.forall (%i) in (%n) {
    func.call @probe() : () -> ()
  }
  return
}"""
BACKTRACE = r"""#include <execinfo.h>
#include <stdint.h>
int outer(int64_t);
void probe(void) { void *frames[32]; backtrace_symbols_fd(frames, backtrace(frames, 32), 1); }
int main(void) { return outer(1); }
"""


@pytest.mark.parametrize("name, flags", [("k.o", []), ("k.so", ["--threads=openmp"])])
def test_a_backtrace_goes_through_the_code(tmp_path, monkeypatch, name, flags):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # Another thread's stack would not lead to main.
    output(CALLS_BACK, "--cpu=host", "-o", tmp_path / name, *flags)
    (tmp_path / "main.c").write_text(BACKTRACE)
    tool("cc", "-rdynamic", tmp_path / "main.c", tmp_path / name, "-o", tmp_path / "main")
    assert re.search(r"\(probe\+.*\(outer\+.*\(main\+", tool(tmp_path / "main"), re.DOTALL)


@pytest.mark.parametrize("cpu", ["znver4", "neoverse-n1"])
def test_line_tables_point_at_the_ops_and_change_no_code(tmp_path, cpu):
    (source := tmp_path / 'a "quoted" näme.mlir').write_text(WINOGRAD)
    plain, debug = (obj("", source, f"--cpu={cpu}", *flags) for flags in ([], ["-g"]))
    assert contents(plain, lambda s: s.flags & elf.ALLOC) == contents(debug, lambda s: s.flags & elf.ALLOC)
    assert not contents(plain, lambda s: "debug" in s.name)
    (path := tmp_path / "kernel.o").write_bytes(debug)
    assert str(source) in tool("addr2line", "-e", path, "0")
    wanted = {*lines_of(WINOGRAD, "input_transform"), *lines_of(WINOGRAD, "arith.truncf")}
    assert wanted <= lines_by_function(path)["transform"]


def test_a_network_has_the_same_lines_however_it_is_compiled(tmp_path):
    (source := tmp_path / "net.mlir").write_text(SMALL)
    cache = f"--cache={tmp_path / 'cache'}"
    obj("", source, cache)
    code = obj("", source, "-g", "--verify-each")
    assert code == obj("", source, "-g", "-j2", cache) == obj("", source, "-g", cache)

    moved = "\n" * 1000 + SMALL
    source.write_text(moved)
    (path := tmp_path / "net.o").write_bytes(obj("", source, "-g", cache))
    found, matmuls = lines_by_function(path), set(lines_of(moved, "linalg.matmul"))
    assert min(min(lines) for lines in found.values()) > 1000
    # Two of the four layers share a function, which has the lines of the first. Each call has its own.
    first, second, _, last = sorted(matmuls)
    dispatches = [lines & matmuls for name, lines in sorted(found.items()) if "dispatch" in name]
    assert dispatches == [{first}, {second}, {last}]
    assert matmuls <= found["network_with_workspace" if "network_with_workspace" in found else "network"]


def test_a_cached_kernel_follows_its_file(tmp_path):
    for name in ("one.mlir", "two.mlir"):
        (tmp_path / name).write_text(CALLS_BACK)
        assert name.encode() in obj("", tmp_path / name, "-g", f"--cache={tmp_path / 'cache'}")
