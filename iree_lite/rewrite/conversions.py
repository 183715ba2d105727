"""Converting a number to another type."""

from xdsl.ir import Attribute, SSAValue

from iree_lite.analysis.values import bits_of, element_of, is_integer
from iree_lite.dialects.upstream import arith
from iree_lite.rewrite.builder import Builder


def converted(b: Builder, value: SSAValue, type: Attribute, is_unsigned: bool = False) -> SSAValue:
    """A signless integer or a float in another element type. Two float types must differ in their widths."""
    source = element_of(value.type)
    if source == type:
        return value
    is_wider = bits_of(type) > bits_of(source)
    if is_integer(source) and is_integer(type):
        cls = (arith.ExtUIOp if is_unsigned else arith.ExtSIOp) if is_wider else arith.TruncIOp
    elif is_integer(source):
        cls = arith.UIToFPOp if is_unsigned else arith.SIToFPOp
    elif is_integer(type):
        cls = arith.FPToUIOp if is_unsigned else arith.FPToSIOp
    else:
        cls = arith.ExtFOp if is_wider else arith.TruncFOp
    return b.cast(cls, value, type)
