"""Lets code that was written for xDSL's own op classes run on a module of ours.

We define many ops anew, since xDSL's lack a part of MLIR's syntax. While such code runs, each of those ops
belongs to a subclass of both definitions, so `isinstance` holds for either. Afterwards all ops are of our
classes again, those that the code built included.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.ir import Attribute, Operation
from xdsl.irdl import IRDLOperation, OptionalDef

from iree_lite.dialects import new_context
from iree_lite.dialects.upstream import linalg
from iree_lite.dialects.upstream.linalg.structured import maps_attr
from iree_lite.support.walking import all_ops

_WITH_OWN_TYPES = ("llvm", "transform")
"""Dialects whose types and attributes we define anew too, so that xDSL's ops cannot hold them."""
_HINTS = ("isExact", "nonNeg", "fastmath", "overflowFlags", "alignment", "nontemporal")
"""Properties that a rewrite may overlook, and still be right."""
_CONTEXT = new_context()


@cache
def _xdsl_ops(dialect: str) -> dict[str, type[Operation]]:
    load = get_all_dialects().get(dialect)
    return {cls.name: cls for cls in load().operations} if load else {}


def why_never_matched(theirs: type[Operation]) -> str | None:
    """Why no op of a module will be an instance of one of xDSL's classes."""
    ours: Any = _CONTEXT.get_optional_op(theirs.name)
    if ours is None:
        return f"iree-lite has no '{theirs.name}'"
    if hasattr(ours, "REPLACEMENT"):
        return f"'{theirs.name}' is read as '{ours.REPLACEMENT.name}'"
    if theirs.dialect_name() in _WITH_OWN_TYPES and not issubclass(ours, theirs):
        return f"use {ours.__module__}.{ours.__name__}"
    return None


def _replaced_class(op: Operation) -> type[IRDLOperation] | None:
    """xDSL's class for an op, if the op is no instance of it and could be."""
    theirs: Any = _xdsl_ops(op.dialect_name()).get(op.name)
    return theirs if theirs and not isinstance(op, theirs) and not why_never_matched(theirs) else None


def _with_iterators(op: Operation, make: Callable[[str], Attribute]) -> dict[str, Attribute]:
    """An op's properties. Iterator types are the one attribute that has a class on each side."""
    iterators: Any = op.properties.get("iterator_types")
    if not isinstance(iterators, ArrayAttr) or op.name != linalg.GenericOp.name:
        return dict(op.properties)
    return op.properties | {"iterator_types": ArrayAttr(make(str(kind.data)) for kind in iterators)}


def _xdsl_iterator(kind: str) -> Attribute:
    from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr

    return IteratorTypeAttr(IteratorType(kind))


@cache
def _both(theirs: type[Operation], ours: type[Operation]) -> type[Operation]:
    def verify_(op: Operation) -> None:
        both, properties = type(op), op.properties
        try:
            _make_ours(op)
            op.verify_()
        finally:
            op.__class__, op.properties = both, properties

    members = {"__module__": theirs.__module__, "verify_": verify_, "print": ours.print}
    return type(theirs.__name__, (theirs, ours), members)


def _defaults(cls: type[IRDLOperation]) -> dict[str, Attribute]:
    """What the constructor gives the properties that an op must have."""
    return {
        name: field.default_value
        for name, field in cls.get_irdl_definition().properties.items()
        if field.default_value is not None and not isinstance(field, OptionalDef)
    }


def _why_misfit(op: Operation, theirs: type[IRDLOperation]) -> str | None:
    declared = theirs.get_irdl_definition().properties
    for name, value in op.properties.items():
        if name not in declared and name not in _HINTS and value != linalg.TypeFnAttr("cast_signed"):
            return f"it has no '{name}'"
    for name, field in declared.items():
        if name not in op.properties and field.default_value is None and not isinstance(field, OptionalDef):
            return f"it needs '{name}'"
    return None


def _make_ours(op: Operation) -> None:
    """Give our class to an op that has one of xDSL's."""
    ours: Any = _CONTEXT.get_optional_op(op.name)
    theirs: Any = type(op)
    if ours in (None, theirs) or not theirs.__module__.startswith("xdsl."):
        return
    if op.dialect_name() in _WITH_OWN_TYPES:
        return
    properties = _with_iterators(op, linalg.IteratorTypeAttr)
    implied = _defaults(theirs)
    properties = {name: value for name, value in properties.items() if implied.get(name) != value}
    if is_outdated := hasattr(ours, "REPLACEMENT"):
        ours, properties = ours.REPLACEMENT, properties | ours.PROPERTIES
    op.__class__, op.properties = ours, properties
    for name, value in _defaults(ours).items():
        op.properties.setdefault(name, value)
    if is_outdated and isinstance(op, linalg.ElementwiseOp):
        op.properties["indexing_maps"] = maps_attr(op.maps)


@contextmanager
def with_xdsl_classes(
    module: ModuleOp, wanted: tuple[type, ...], on_misfit: Callable[[Operation, type, str], None]
) -> Iterator[None]:
    """Make a module's ops instances of xDSL's classes for them, as far as those derive from `wanted`.

    An op that xDSL's class cannot express stays as it is. `on_misfit` is told the class and the reason.
    """
    for op in all_ops(module) if wanted else ():
        theirs = _replaced_class(op)
        if theirs is None or not issubclass(theirs, wanted):
            continue
        if reason := _why_misfit(op, theirs):
            on_misfit(op, theirs, reason)
            continue
        op.properties = _defaults(theirs) | _with_iterators(op, _xdsl_iterator)
        op.__class__ = _both(theirs, type(op))
    yield
    for op in all_ops(module):
        _make_ours(op)
