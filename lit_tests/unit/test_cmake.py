"""The CMake module and its example, built with Ninja in folders whose names have spaces."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from test_commands import invoke

from iree_lite.cli import compile

ROOT = Path(__file__).parents[2]


def test_the_package_holds_the_module():
    folder = Path(invoke(compile, "--cmake-dir").stdout.rstrip("\n"))
    patterns = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-data"]
    packaged = [file for pattern in patterns["iree_lite"] for file in folder.parent.glob(pattern)]
    assert folder / "IreeLiteConfig.cmake" in packaged


@pytest.mark.skipif(not all(map(shutil.which, ["cmake", "ninja", "cc"])), reason="needs CMake, Ninja and cc")
def test_the_example_builds_and_follows_its_inputs(tmp_path):
    top, build = tmp_path / "my project", tmp_path / "my build"
    source = shutil.copytree(ROOT / "docs/examples/cmake", top / "cmake")
    plugin = shutil.copytree(ROOT / "docs/examples/plugin", top / "plugin") / "my_pass.py"
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])

    def run(*command):
        done = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def edit(file, old, new):
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))

    def result():
        assert "Compiling kernel.mlir" in run("ninja", "-j1", "-C", build)
        return run(build / "average").split()[-1]

    run("cmake", "-S", source, "-B", build, "-G", "Ninja")
    assert result() == "50"
    assert "no work to do" in run("ninja", "-C", build)
    edit(source / "kernel.mlir", "dense<2.0>", "dense<4.0>")
    assert result() == "25"
    (numbers := plugin.with_name("numerators.py")).write_text("ONE = 2")
    edit(plugin, "1 / divisor", "ONE / divisor")
    edit(plugin, "from math", "from numerators import ONE\nfrom math")
    assert result() == "50"
    edit(numbers, "2", "3")
    assert result() == "75"
