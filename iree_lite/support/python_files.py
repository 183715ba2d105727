"""Running a user's Python file, and finding the files and the objects that it refers to."""

import ast
import os
import sys
import sysconfig
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from iree_lite.support.cache import digest

_VERSIONED = ("iree_lite", "xdsl", "llvmlite", "numpy", "ml_dtypes", "click")
"""The compiler, and what it is installed with."""


def is_installed(file: Path) -> bool:
    return any(file.is_relative_to(sysconfig.get_path(kind)) for kind in ("purelib", "platlib"))


def _module_files(name: str, folders: list[str]) -> Iterator[Path]:
    """The files that run when a dotted name is imported from these folders."""
    for part in name.split("."):
        if not (spec := PathFinder.find_spec(part, folders)):
            return
        if spec.origin:
            yield Path(spec.origin)
        folders = [str(Path(folder, part)) for folder in folders if Path(folder, part).is_dir()]


def _imported_files(file: Path, folders: list[str]) -> Iterator[Path]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # An extension module, or a file that its import will report.
        return
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        stem, level = getattr(node, "module", None), getattr(node, "level", 0)
        for name in (f"{stem}.{alias.name}" if stem else alias.name for alias in node.names):
            if level:
                yield from _module_files(name, [str(file.joinpath(*[".."] * level).resolve())])
            elif name.partition(".")[0] not in (*_VERSIONED, *sys.stdlib_module_names):
                yield from _module_files(name, folders)


def source_files(file: Path) -> list[Path]:
    """A file and all that its import statements reach. Those of an installed package are not followed."""
    files, folders = [file], [str(file.parent), *sys.path]
    for each in files:
        if each.is_relative_to(file.parent) or not is_installed(each):
            files += [found for found in dict.fromkeys(_imported_files(each, folders)) if found not in files]
    return files


_imported: set[str] = set()
"""The user's modules that earlier files imported. They may have been edited since, so they are read again."""


def _own_modules(files: Sequence[Path]) -> dict[str, ModuleType]:
    own = {str(file) for file in files[1:] if not is_installed(file)}
    return {name: module for name, module in list(sys.modules.items()) if _file_of(module) in own}


@contextmanager
def importing(files: Sequence[Path]) -> Iterator[None]:
    """Let a file import the rest of its `source_files`, as a script does. No bytecode is left behind."""
    before, folder = set(sys.modules), str(files[0].parent)
    writes_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    sys.path.insert(0, folder)
    try:
        yield
    finally:
        sys.path.remove(folder)
        sys.dont_write_bytecode = writes_none
        _imported.update(_own_modules(files).keys() - before)


def run_file(files: Sequence[Path]) -> list[ModuleType]:
    """Run the first of its `source_files`. Gives its module, and those of the others that it imported."""
    while _imported:
        sys.modules.pop(_imported.pop(), None)
    module = ModuleType(f"plugin_{digest([os.fsencode(files[0])]).hex()[:16]}")
    module.__file__, sys.modules[module.__name__] = str(files[0]), module  # Dataclasses look for it there.
    with importing(files):
        exec(compile(files[0].read_bytes(), files[0], "exec"), vars(module))
    return [module, *_own_modules(files).values()]


def _file_of(module: object) -> str | None:
    return vars(module).get("__file__") if isinstance(module, ModuleType) else None


def mentions(module: ModuleType) -> Iterator[tuple[Any, ast.expr]]:
    """What each global name in a module's source stands for, and each `module.member`."""

    def value(node: ast.AST) -> Any:
        if isinstance(node, ast.Name):
            return vars(module).get(node.id)
        if isinstance(node, ast.Attribute) and isinstance(owner := value(node.value), ModuleType):
            with warnings.catch_warnings(action="ignore"):
                return getattr(owner, node.attr, None)
        return None

    if (file := _file_of(module)) and file.endswith(".py") and os.path.isfile(file):
        for node in ast.walk(ast.parse(Path(file).read_bytes())):
            if isinstance(node, ast.Name | ast.Attribute):
                yield value(node), node
