"""Converting between float types."""

from xdsl.ir import Attribute, SSAValue

from iree_lite.analysis.values import bits_of
from iree_lite.dialects.upstream import arith
from iree_lite.rewrite.builder import Builder


def converted(b: Builder, value: SSAValue, type: Attribute) -> SSAValue:
    """A float in another type, which is wider or narrower unless it is the same."""
    if value.type == type:
        return value
    return b.cast(arith.ExtFOp if bits_of(type) > bits_of(value.type) else arith.TruncFOp, value, type)
