"""tools/compare_commits.py, in a repository of its own whose working tree turns an add into a subtract."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAM = """func.func @f(%x: f32, %y: f32) -> f32 {{
  %z = arith.{} %x, %y : f32
  return %z : f32
}}"""
FAULT = """
_read_text = read_text
read_text = lambda path: _read_text(path).replace("addf", "subf")
"""


def test_only_the_changed_program_is_listed_and_results_are_cached(tmp_path):
    for folder in ("iree_lite", "tools"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in ("init -q", "add iree_lite", "commit -qm base"):
        subprocess.run([*git, *command.split()], cwd=tmp_path, check=True)
    with (tmp_path / "iree_lite/cli/files.py").open("a") as file:
        file.write(FAULT)
    (tmp_path / "cases").mkdir()
    for op in ("addf", "mulf", "unknown"):
        (tmp_path / f"cases/{op}.mlir").write_text(PROGRAM.format(op))

    def compare(*commits):
        flags = ["--cases=cases", "--filter=^cases/", "--count=0", "--cpu=znver4", "--cache=cache"]
        command = [sys.executable, "tools/compare_commits.py", *commits, *flags]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    changed = compare("HEAD")
    assert changed.returncode == 1
    assert changed.stdout.startswith("cases/addf.znver4")
    assert "1 of 3 differ, and 1 fail alike" in changed.stdout
    assert "vaddss" in (tmp_path / "build/compare/cases/addf.znver4.base.s").read_text()
    assert "vsubss" in (tmp_path / "build/compare/cases/addf.znver4.other.s").read_text()

    same = compare("HEAD", "HEAD")
    assert (same.returncode, same.stderr) == (0, "")
