"""Which contractions a dot instruction could compute, and along which loop."""

from collections.abc import Sequence

from xdsl.dialects.builtin import bf16, f32, i32
from xdsl.ir import Operation

from iree_lite.analysis import structured
from iree_lite.analysis.values import bits_of, is_integer
from iree_lite.dialects.upstream import arith, linalg
from iree_lite.support.integers import round_up
from iree_lite.target.dots import Elements


def widenings_of(op: linalg.StructuredOp) -> list[Operation]:
    """For a body `total + widen(a) * widen(b)` on tensors, the two ops that widen. Otherwise none."""
    is_free = structured.on_tensors(op) and "library_call" not in op.properties
    factors = structured.factors(op) if is_free else None
    owners = (factor.owner for factor in factors or ())
    found: list[Operation] = [
        x for x in owners if isinstance(x, arith.ExtFOp | arith.ExtSIOp | arith.ExtUIOp)
    ]
    has_elements = len(found) == 2 and 0 not in op.loop_sizes and all(each.results for each in op.maps[:2])
    return found if has_elements else []


def _dot_element(widening: Operation, strict_fp: bool) -> str | None:
    narrow, wide = widening.operands[0].type, widening.results[0].type
    if not is_integer(narrow):
        return "bf16" if (narrow, wide) == (bf16, f32) and not strict_fp else None
    is_unsigned = isinstance(widening, arith.ExtUIOp)
    if wide != i32 or bits_of(narrow) + is_unsigned > 16:
        return None
    return "si16" if bits_of(narrow) > 8 else "ui8" if is_unsigned else "si8"


def dot_elements(widenings: Sequence[Operation], strict_fp: bool) -> Elements | None:
    """The types that hold the two operands in an iree_lite.dot, if the arithmetic allows that op."""
    found = [element for widening in widenings if (element := _dot_element(widening, strict_fp))]
    return (found[0], found[1]) if len(found) == 2 else None


def best_dot_loop(op: linalg.StructuredOp, group: int) -> int | None:
    """The loop that needs the least padding to fill its groups. Of such, the longest, then the innermost."""

    def merit(dim: int) -> tuple[float, int, list[int] | None]:
        size = abs(op.loop_sizes[dim])
        return size / round_up(size, group), size, structured.contracted_axes(op, dim)

    return max(structured.contracted_loops(op), key=merit, default=None)
