"""The page of --html, read as a browser would read it, and the tutorial."""

import os
import shutil
import subprocess
import sys
from collections import defaultdict
from html.parser import HTMLParser
from pathlib import Path

from test_commands import PLUGIN, invoke
from test_dispatches import perceptron

from iree_lite.cli import compile, opt

DOCS = Path(__file__).parents[2] / "docs"
MARKUP = "</pre><script>alert(1)</script><img src=x> &amp;"
PROGRAM = f"""\
func.func @"{MARKUP}"() -> i32 {{  // {MARKUP}
  %c = arith.constant 9 : i32
  return %c : i32
}}
"""


class Page(HTMLParser):
    """For each section, its pieces of text with their classes."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.sections = set(), set(), defaultdict(list)
        self._section = self._class = None
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        values = dict(attributes)
        self.tags.add(tag)
        self.links |= {values[key] for key in ("href", "src") if key in values}
        self._section = values["id"] if tag == "section" else self._section
        self._class = self._class if tag == "a" else values.get("class")

    def handle_data(self, data):
        if data.strip():
            self.sections[self._section].append((self._class, data.strip()))


def test_the_page_shows_changes_and_remarks_and_keeps_markup_as_text(tmp_path):
    source, path = tmp_path / "<b>.mlir", tmp_path / "page.html"
    source.write_text(PROGRAM)
    result = invoke(opt, source, PLUGIN, "--divide=by=3", "--cse", f"--html={path}")
    assert (result.exit_code, result.stderr) == (0, "")
    page = Page(path)
    assert not page.tags & {"script", "img", "b", "link"}
    assert page.links == {f"#{name}" for name in page.sections if name}
    changes = [piece for piece in page.sections["pass1"] if piece[0] in ("added", "removed")]
    assert changes == [("removed", "%c = arith.constant 9 : i32"), ("added", "%c = arith.constant 3 : i32")]
    assert (None, "This pass changed nothing.") in page.sections["pass2"]
    texts = [text for _, text in page.sections["source"]]
    assert texts[0] == str(source) and texts[1].endswith(f"// {MARKUP}")
    assert texts[2:5] == ["2    %c = arith.constant 9 : i32", "divide{by=3}", "divided 9"]
    assert (None, "--divide") in page.sections["timings"]


def test_the_page_has_the_assembly_and_does_not_change_it(tmp_path):
    path = tmp_path / "page.html"
    assembly = invoke(compile, "--emit=asm", f"--html={path}", text=PROGRAM).stdout
    assert assembly == invoke(compile, "--emit=asm", text=PROGRAM).stdout
    shown = [text for _, text in Page(path).sections["assembly"]]
    assert shown[1:] == [line.strip() for line in assembly.splitlines() if line.strip()]


def test_the_tutorial_works_as_written(tmp_path):
    tutorial = (DOCS / "writing-a-pass.md").read_text()
    folder = shutil.copytree(DOCS / "examples/plugin", tmp_path / "plugin")
    assert len(tutorial.splitlines()) < 50
    assert all((folder / name).read_text() in tutorial for name in ("my_pass.py", "test.mlir"))

    def lit():
        path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
        return subprocess.run(["lit", "-v", folder], env=os.environ | {"PATH": path}, stdout=subprocess.PIPE)

    assert lit().returncode == 0
    plugin = folder / "my_pass.py"
    plugin.write_text(plugin.read_text().replace("1 / divisor", "2 / divisor"))
    assert b"--div-to-mul changed the meaning of @f" in lit().stdout


def test_the_page_has_each_dispatchs_schedule_and_hot_loop(tmp_path):
    path = tmp_path / "page.html"
    result = invoke(compile, "--emit=asm", f"--html={path}", text=perceptron([40, 16]))
    assert (result.exit_code, result.stderr) == (0, "")
    text = "\n".join(text for _, text in Page(path).sections["dispatches"])
    dispatches = [each for each in text.split("\n@")[1:] if "_dispatch_" in each.partition("\n")[0]]
    assert len(dispatches) == 2
    for dispatch, trips in zip(dispatches, ["4x40x24", "4x16x40"]):
        schedule, _, loop = dispatch.partition("Hot loop")
        assert f"schedule for loops of {trips}: " in schedule and "lowering_config = {" in schedule
        steps = [line.split()[0] for line in loop.splitlines() if line.startswith(("vfmadd", "j"))]
        assert len(steps) > 4 and set(steps[:-1]) == {"vfmadd231ps"}, "the products, then the branch back"
