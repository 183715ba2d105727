"""What keeps the tree readable: imports that point one way, and a manual that names every flag."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import click
import pytest

from iree_lite.cli import compile, opt, run

ROOT = Path(__file__).parents[2]
LAYERS = [
    "__init__",
    "cli",
    "runtime",
    "dropin",
    "compiler",
    "pipeline",
    "passes",
    "backend",
    "interpreter",
    "extensions",
    "rewrite",
    "analysis",
    "dialects",
    "target",
    "support",
]
FILES = {
    ".".join(path.relative_to(ROOT / "iree_lite").with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted((ROOT / "iree_lite").rglob("*.py"))
}


def imported(path):
    """The modules of ours that a file imports, at its top or in a function."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (prefix + alias.name for alias in node.names):
                if (inner := name.removeprefix("iree_lite.")) != name:
                    yield inner if inner in FILES else inner.rpartition(".")[0] or "__init__"


IMPORTS = {module: set(imported(path)) for module, path in FILES.items()}
EDGES = [(module, other) for module, others in IMPORTS.items() for other in sorted(others)]


def layer(module):
    return LAYERS.index(module.partition(".")[0])


def test_imports_point_down():
    assert len(EDGES) > len(FILES)
    assert [edge for edge in EDGES if layer(edge[0]) > layer(edge[1])] == []


def test_no_modules_import_each_other_in_a_cycle():
    """A package may import its own parts, which name it to import each other."""
    graph = {name: {x for x in others if not name.startswith(f"{x}.")} for name, others in IMPORTS.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(FILES)


def test_the_interpreter_shares_no_analysis_with_the_passes():
    assert [(a, b) for a, b in EDGES if a.startswith("interpreter") and b.startswith("analysis")] == []


@pytest.mark.parametrize("command", [compile, opt, run])
def test_the_manual_names_every_flag(command):
    named = set(re.findall(r"-[\w-]+", (ROOT / "docs/commands.md").read_text()))
    options = [option for option in command.main.params if isinstance(option, click.Option)]
    assert [option.opts for option in options if not named & set(option.opts)] == []
