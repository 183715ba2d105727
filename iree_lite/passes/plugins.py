"""Loads a user's passes: subclasses of our `Pass`, and xDSL's `ModulePass` and `RewritePattern`."""

import inspect
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriteWalker, RewritePattern

from iree_lite.dialects import new_context
from iree_lite.dialects.xdsl_classes import why_never_matched, with_xdsl_classes
from iree_lite.passes.base import Pass, Plugin
from iree_lite.passes.syntax import PipelineError
from iree_lite.support.cache import digest
from iree_lite.support.diagnostics import Position, warning
from iree_lite.support.python_files import importing, mentions, run_file, source_files
from iree_lite.support.walking import all_ops
from iree_lite.target.machines import Options

_KINDS = (Pass, ModulePass, RewritePattern)


def _xdsl_op_classes(modules: Sequence[ModuleType]) -> tuple[type, ...]:
    """The op classes of xDSL's that some modules name. Each that will match nothing gets a warning."""
    found: dict[type[Operation], Position] = {}
    for module in modules:
        for value, node in mentions(module):
            is_op = isinstance(value, type) and Operation in value.__mro__
            if is_op and value is not ModuleOp and value.__module__.startswith("xdsl.dialects."):
                found.setdefault(value, Position(module.__file__ or "", node.lineno, node.col_offset + 1))
    for cls, position in found.items():
        if "." in getattr(cls, "name", "") and (reason := why_never_matched(cls)):
            warning(position, f"xDSL's {cls.__name__} will match no op: {reason}")
    return tuple(found)


@contextmanager
def _keeping_locations(module: ModuleOp) -> Iterator[None]:
    """xDSL's rewriter gives new ops no location. They get that of the op that they replace, or of a user."""
    earlier = {
        (op, number): operand.owner.location
        for op in all_ops(module)
        for number, operand in enumerate(op.operands)
        if isinstance(operand.owner, Operation)
    }
    yield
    for op in reversed(all_ops(module)):
        if isinstance(op.location, UnknownLoc):
            uses = [(use.operation, use.index) for result in op.results for use in result.uses]
            replaced = [earlier[use] for use in uses if use in earlier]
            op.location = next(iter(replaced + [user.location for user, _ in uses]), op.location)


def _name_of(cls: type) -> str:
    """A pattern has no name of its own, so `FoldDivision` is called `fold-division`."""
    return getattr(cls, "name", None) or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", cls.__name__).lower()


def _adapted(cls: Any, plugin: Plugin, named: tuple[type, ...]) -> type[Pass]:
    """A pass with the options of a user's class, which runs it on ops of the classes that it expects."""
    is_ours = issubclass(cls, Pass)

    def on_misfit(op: Operation, theirs: type, reason: str) -> None:
        if issubclass(theirs, named):
            warning(op, f"--{_name_of(cls)} does not see this op as xDSL's {theirs.__name__}: {reason}")

    def run(self: Any, module: ModuleOp, options: Options) -> None:
        with (
            importing(plugin.files) if plugin.files else nullcontext(),
            _keeping_locations(module),
            with_xdsl_classes(module, named if is_ours else (Operation,), on_misfit),
        ):
            try:
                if is_ours:
                    cls.run(self, module, options)
                elif isinstance(self, ModulePass):
                    self.apply(new_context(), module)
                else:
                    PatternRewriteWalker(self).rewrite_module(module)
            except SystemExit as request:
                raise RuntimeError(f"it called exit({request.code!r})") from request

    members = {"name": _name_of(cls), "loaded_from": plugin, "run": run}
    members |= {"__doc__": cls.__doc__ or f"From {plugin.name}.", "__module__": cls.__module__}
    return type(cls.__name__, (cls,) if is_ours else (cls, Pass), members)


def _passes_in(modules: Sequence[ModuleType]) -> list[type]:
    """The named classes that some modules define. If there is none, each pattern counts as a pass."""
    defined = {module.__name__ for module in modules}
    classes = [
        value
        for value in dict.fromkeys(filter(inspect.isclass, vars(modules[0]).values()))
        if value.__module__ in defined and issubclass(value, _KINDS) and not inspect.isabstract(value)
    ]
    named = [cls for cls in classes if hasattr(cls, "name")]
    return named or [cls for cls in classes if issubclass(cls, RewritePattern)]


def _load_file(path: str) -> list[type[Pass]]:
    try:
        files = source_files(Path(path).absolute())
        plugin = Plugin(path, tuple(files), digest(file.read_bytes() for file in files))
        modules = run_file(files)
    except (Exception, SystemExit) as error:
        place = Plugin(path, (Path(path).absolute(),)).place_of(error)
        raise PipelineError(f"{place}: {type(error).__name__}: {error}") from None
    if not (classes := _passes_in(modules)):
        raise PipelineError(
            f"{path} defines no named subclass of iree_lite.passes.base.Pass or of xDSL's ModulePass, "
            "and no RewritePattern; one that lacks its `run` or `apply` does not count"
        )
    named = _xdsl_op_classes(modules)
    return [_adapted(cls, plugin, named) for cls in classes]


def _load(source: str | PathLike[str] | type) -> list[type[Pass]]:
    if isinstance(source, str | PathLike):
        return _load_file(str(source))
    if not (isinstance(source, type) and issubclass(source, _KINDS)):
        raise PipelineError(
            f"a plugin is a file, or a subclass of Pass, ModulePass or RewritePattern: {source}"
        )
    if getattr(source, "loaded_from", None):
        return [source]  # pyright: ignore[reportReturnType]
    module = sys.modules.get(source.__module__)
    return [_adapted(source, Plugin(source.__qualname__), _xdsl_op_classes([module] if module else []))]


def load_plugins(sources: Iterable[str | PathLike[str] | type]) -> list[type[Pass]]:
    """The passes of some files, and those that some classes are. Raises `PipelineError`."""
    by_name: dict[str, Any] = {}
    for cls in (cls for source in dict.fromkeys(sources) for cls in _load(source)):
        earlier, plugin = by_name.setdefault(cls.name, cls).loaded_from, cls.loaded_from
        if plugin and plugin != earlier:
            raise PipelineError(f"{earlier.name} and {plugin.name} both define a pass called '{cls.name}'")
    return list(by_name.values())
