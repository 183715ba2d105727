"""Assertions on the dynamic sizes of an op that is replaced before --resolve-sizes sees it."""

from collections.abc import Iterable

from xdsl.ir import Operation

from iree_lite.analysis.index import Index
from iree_lite.analysis.network import uses_bindings
from iree_lite.analysis.timeline import ancestors
from iree_lite.dialects.upstream import cf, func
from iree_lite.rewrite.builder import Builder


def assert_equal_sizes(b: Builder, op: Operation, pairs: Iterable[tuple[Index, Index]]) -> None:
    """Assert each pair that is not known to be equal. One of IREE's dispatches leaves that to its caller."""
    unproved = [(size, other) for size, other in pairs if size != other]
    functions = (outer for outer in ancestors(op) if isinstance(outer, func.FuncOp))
    if not unproved or any(map(uses_bindings, functions)):
        return
    for pair in unproved:
        is_equal = b.cmpi("eq", *map(b.index, pair))
        b.insert(cf.AssertOp(is_equal, f"{op.name}: sizes that must be equal differ"))
