"""The ops that are not a linalg.generic: one file for each, with a subclass of `base.Extension`.

Passes ask an op's extension for its loops, tiles, decomposition and scheduling hints, and never test its
class. A file loads when its op is first met.
"""

from collections.abc import Iterator
from functools import cache
from importlib import import_module

from xdsl.ir import Operation

from iree_lite.analysis.values import Facts
from iree_lite.dialects.upstream import linalg, tensor
from iree_lite.extensions.base import Extension, Role
from iree_lite.rewrite.editing import find
from iree_lite.rewrite.structured_tiling import StructuredTiler, why_not_tileable
from iree_lite.rewrite.tiling import SliceTiler, Tiler

EXTENSIONS = {
    "tensor.pad": "pad.Pad",
    "iree_linalg_ext.arg_compare": "arg_compare.ArgCompare",
    "iree_linalg_ext.attention": "attention.Attention",
    "iree_linalg_ext.gather": "gather.Gather",
    "iree_linalg_ext.scan": "scan.Scan",
    "iree_linalg_ext.scatter": "scatter.Scatter",
    "iree_linalg_ext.sort": "sort.Sort",
    "iree_linalg_ext.topk": "topk.Topk",
    "iree_linalg_ext.winograd.filter_transform": "winograd.FilterTransform",
    "iree_linalg_ext.winograd.input_transform": "winograd.InputTransform",
    "iree_linalg_ext.winograd.output_transform": "winograd.OutputTransform",
}
"""Each op's name, with its module in this package and its class."""


@cache
def _load(name: str) -> type[Extension]:
    module, _, cls = EXTENSIONS[name].partition(".")
    return getattr(import_module(f"{__name__}.{module}"), cls)


def extension_of(op: object) -> type[Extension] | None:
    """The extension class of an op, or None for any other op."""
    return _load(op.name) if isinstance(op, Operation) and op.name in EXTENSIONS else None


def role_of(op: object) -> Role:
    extension = extension_of(op)
    return Role.OTHER if extension is None else extension.role


def is_view_extension(op: object) -> bool:
    """Whether an op is an extension that its readers look through: a pad."""
    extension = extension_of(op)
    return extension is not None and extension.is_view


def tiler_for(op: object, facts: Facts) -> Tiler | None:
    """How to tile an op, or None if it cannot be tiled."""
    if isinstance(op, linalg.StructuredOp):
        return None if why_not_tileable(op) else StructuredTiler(op, facts)
    if isinstance(op, tensor.ExtractSliceOp):
        return SliceTiler(op, facts) if SliceTiler.accepts(op, facts) else None
    extension = extension_of(op)
    if extension is None or not isinstance(op, Operation) or not extension.is_tileable(op):
        return None
    return extension(op, facts)


def has_loop_nest(op: object) -> bool:
    """Whether an op is computed by loops of its own. A view, such as a pad, is read in place instead."""
    extension = extension_of(op)
    return isinstance(op, linalg.StructuredOp) or (extension is not None and not extension.is_view)


def loop_nest_ops(root: Operation, *, reverse: bool = False) -> Iterator[Operation]:
    """The ops under `root` that have a loop nest, skipping any that is erased before its turn."""
    return filter(has_loop_nest, find(root, Operation, reverse=reverse))
