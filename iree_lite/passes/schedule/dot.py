"""Chooses how a contraction multiplies narrow operands: in groups by a dot instruction, or widened first."""

from collections.abc import Sequence

from xdsl.dialects.builtin import bf16, f32, i32
from xdsl.ir import Operation

from iree_lite.analysis import structured
from iree_lite.analysis.network import is_weight, trips_per_element
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import bits_of, is_integer
from iree_lite.dialects.upstream import arith, linalg
from iree_lite.passes.schedule import tuning
from iree_lite.support.diagnostics import missed
from iree_lite.support.integers import round_up
from iree_lite.target.dots import Elements, dot_group
from iree_lite.target.machines import Options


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


def word_bytes(op: linalg.StructuredOp, number: int, schedule: Schedule) -> int:
    """The size of a group of one input's numbers, under a schedule that has a `dot`."""
    is_byte = bits_of(op.inputs[number].type) <= 8
    return schedule.dot_group if is_byte and number not in schedule.widen else 4


def _best_loop(op: linalg.StructuredOp, group: int) -> int | None:
    """The loop that needs the least padding to fill its groups. Of such, the longest, then the innermost."""

    def merit(dim: int) -> tuple[float, int, list[int] | None]:
        size = abs(op.loop_sizes[dim])
        return size / round_up(size, group), size, structured.contracted_axes(op, dim)

    return max(structured.contracted_loops(op), key=merit, default=None)


def _with_dot(
    op: linalg.StructuredOp, elements: Elements, worthwhile: Sequence[int], given: Schedule, options: Options
) -> Schedule | None:
    """A schedule with a dot instruction, if there is one and both inputs can be grouped cheaply."""
    group = dot_group(options.target, *elements, options.strict_fp)
    if group == 1 or (loop := _best_loop(op, group)) is None:
        return None
    axes = structured.contracted_axes(op, loop) or []
    converted = []
    for number, (value, axis) in enumerate(zip(op.inputs, axes)):
        if is_weight(value):  # It is grouped at compile time, and stays narrow.
            continue
        if number in worthwhile:
            converted.append(number)
        elif not structured.has_whole_words(value, axis, group):
            return None
    if group == 4:
        return given.filled(dot=(loop,), group=group)
    return given.filled(dot=(loop,), widen=tuple(n for n in converted if elements[n].endswith("i8")))


def with_conversions(op: linalg.StructuredOp, given: Schedule, options: Options) -> Schedule:
    """Fill in `dot`, `group` and `widen`."""
    widenings = widenings_of(op)
    if not widenings or given.dot or given.widen or given.complete:
        return given
    worthwhile = tuple(n for n in (0, 1) if trips_per_element(op, n) >= tuning.WORTH_CONVERTING)
    if not worthwhile:
        missed(op, "its operands are not widened beforehand: each element is used too few times")
        return given

    elements = None if given.states("dot") else dot_elements(widenings, options.strict_fp)
    if elements and (schedule := _with_dot(op, elements, worthwhile, given, options)):
        return schedule
    # LLVM multiplies bytes by a faster instruction than i32 needs, if it sees both of them widened.
    is_bytes = elements is not None and all(element.endswith("i8") for element in elements)
    return given if is_bytes else given.filled(widen=worthwhile)
