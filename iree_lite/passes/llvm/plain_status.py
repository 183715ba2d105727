"""The usual entry point of a function with assertions. It calls the one that gives a detailed status."""

from xdsl.ir import Operation, Region

from iree_lite.analysis.assertions import PLAIN_STATUS_MASK
from iree_lite.analysis.signature import Signature
from iree_lite.passes.llvm.builder import Builder
from iree_lite.passes.llvm.functions import c_type
from iree_lite.passes.llvm.values import I32, Value


def plain_status_body(function: Operation, signature: Signature, detailed: str) -> Region:
    """`detailed` is the symbol to call. If `signature` returns a scalar and no status, a failure traps."""
    parameters, result = c_type(signature)
    assert result is not None
    b = Builder(parameters, function.location)
    if signature.has_status:
        [status] = b.call(detailed, b.parameters, I32)
        returned = b.binary("and", status, PLAIN_STATUS_MASK)
    else:
        slot = b.stack(result.bytes)
        [status] = b.call(detailed, [slot, *b.parameters], I32)
        has_failed = b.compare("ne", status, 0)
        b.branch(has_failed, lambda: _trap(b))
        returned = b.load(slot, result)
    b.emit("return", [returned])
    return b.region


def _trap(b: Builder) -> list[Value]:
    b.emit("intr.trap", [])
    return []
