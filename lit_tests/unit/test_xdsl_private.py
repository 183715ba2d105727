"""xDSL's private members are used in one file, and each that it overrides still exists."""

import ast
import inspect
import re
from pathlib import Path

import pytest
from xdsl.context import Context
from xdsl.ir import Block, Operation, Region
from xdsl.parser import AffineParser, Parser
from xdsl.printer import Printer

from iree_lite.support import xdsl_private

HOME = Path(xdsl_private.__file__)
SUBCLASSES = (xdsl_private.OpenAffineParser, xdsl_private.OpenParser, xdsl_private.PiecewisePrinter)


def private(names):
    return {name for name in names if name.startswith("_") and not name.startswith(("__", "_abc_"))}


INHERITED = {
    "Parser": private([*dir(Parser(Context(), "")), *dir(AffineParser)]),
    "Printer": private(dir(Printer())),
}
ALL = private([*dir(Operation), *dir(Block()), *dir(Region()), *dir(Context())]).union(*INHERITED.values())


def private_uses(tree):
    """Private members of other objects, and those that a parser or a printer inherits."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) not in ("self", "cls"):
            yield from {node.attr} & ALL
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("xdsl"):
            yield from private(alias.name for alias in node.names)
        elif isinstance(node, ast.ClassDef):
            for kind, inherited in INHERITED.items():
                if any(ast.unparse(base).endswith(kind) for base in node.bases):
                    yield from inherited.intersection(re.findall(r"\w+", ast.unparse(node)))


def test_only_one_file_uses_them():
    uses = {path: set(private_uses(ast.parse(path.read_text()))) for path in HOME.parents[1].rglob("*.py")}
    assert "_resume_from" in uses.pop(HOME)
    assert {path.name: names for path, names in uses.items() if names} == {}


@pytest.mark.parametrize("subclass", SUBCLASSES)
def test_xdsl_still_calls_each_override(subclass):
    bases = [base for base in subclass.__mro__ if base.__module__.startswith("xdsl")]
    source = "".join(Path(inspect.getfile(base)).read_text() for base in bases)
    overrides = private(vars(subclass))
    assert overrides and [name for name in overrides if f"self.{name}" not in source] == []
    public = set(vars(subclass)) - overrides - {"print_ssa_value"}
    assert [name for name in public if name[0] != "_" and hasattr(subclass.__base__, name)] == []
