"""Chooses how a contraction multiplies narrow operands: in groups by a dot instruction, or widened first."""

from collections.abc import Sequence

from iree_lite.analysis import structured
from iree_lite.analysis.dots import best_dot_loop, dot_elements, widenings_of
from iree_lite.analysis.network import is_weight, trips_per_element
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import bits_of
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.schedule import tuning
from iree_lite.support.diagnostics import missed
from iree_lite.target.dots import Elements, dot_group
from iree_lite.target.machines import Options


def word_bytes(op: linalg.StructuredOp, number: int, schedule: Schedule) -> int:
    """The size of a group of one input's numbers, under a schedule that has a `dot`."""
    is_byte = bits_of(op.inputs[number].type) <= 8
    return schedule.dot_group if is_byte and number not in schedule.widen else 4


def _with_dot(
    op: linalg.StructuredOp, elements: Elements, worthwhile: Sequence[int], given: Schedule, options: Options
) -> Schedule | None:
    """A schedule with a dot instruction, if there is one and both inputs can be grouped cheaply."""
    group = dot_group(options.target, *elements, options.strict_fp)
    if group == 1 or (loop := best_dot_loop(op, group)) is None:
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
