"""Runs the commands of "Making a kernel faster" as they are written, but for the tuner's budget."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def test_the_commands_print_what_the_tutorial_describes(tmp_path):
    folder = shutil.copytree(DOCS / "examples/faster", tmp_path / "faster")
    blocks = re.findall(r"```sh\n(.*?)```", (DOCS / "making-a-kernel-faster.md").read_text(), re.DOTALL)
    environment = os.environ | {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    }

    def run(block):
        command = ["sh", "-ec", "exec 2>&1\n" + re.sub(r"--budget=\d+", "--budget=0.1", block)]
        done = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)
        assert done.returncode == 0 and "warning" not in done.stdout, done.stdout
        return done.stdout

    profile, remarks, by_hand, scripted, tuned = map(run, blocks)
    assert "kernel.mlir:13:12 iree_linalg_ext.winograd.input_transform" in profile
    assert "kernel.mlir:13:12: remark: schedule for loops of 1x11x11x16x8x8" in remarks
    assert "lowering_config" in (folder / "by_hand.mlir").read_text()
    assert "agrees with the interpreter" in by_hand and "benchmark: " in by_hand
    assert "scf.forall" in (folder / "scripted.mlir").read_text() and "benchmark: " in scripted
    assert "before, us" in tuned and "int kernel(" in (folder / "kernel.h").read_text()
