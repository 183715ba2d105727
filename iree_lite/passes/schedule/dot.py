"""Chooses how a contraction multiplies narrow operands: in pairs by a dot instruction, or widened first."""

from collections.abc import Sequence
from math import prod

from xdsl.dialects.builtin import bf16, f32, i32
from xdsl.ir import Operation

from iree_lite.analysis import structured
from iree_lite.analysis.network import is_weight
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import bits_of, is_integer
from iree_lite.dialects.upstream import arith, linalg
from iree_lite.passes.schedule import tuning
from iree_lite.support.diagnostics import missed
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


def pair_element(widenings: Sequence[Operation], strict_fp: bool) -> str | None:
    """The 16-bit type that holds both operands in a pair, if there is one and the arithmetic allows it."""
    kinds = set()
    for widening in widenings:
        narrow, wide = widening.operands[0].type, widening.results[0].type
        sign_bits = int(isinstance(widening, arith.ExtUIOp))
        if is_integer(narrow) and wide == i32 and bits_of(narrow) + sign_bits <= 16:
            kinds.add("i16")
        else:
            kinds.add("bf16" if (narrow, wide) == (bf16, f32) and not strict_fp else None)
    return kinds.pop() if len(kinds) == 1 else None


def paired_axes(op: linalg.StructuredOp, dim: int) -> list[int] | None:
    """For a reduction loop, the axis that it indexes in each of the two inputs.

    None if it indexes no axis or several in some input, or is part of a sum, as a window's loop is.
    """
    parallel = structured.independent_loops(op)
    if parallel is None or dim in parallel:
        return None
    axes = []
    for indexing in op.maps[:2]:
        using = [axis for axis, expr in enumerate(indexing.results) if dim in expr.used_dims()]
        if len(using) != 1 or structured.plain_dim(indexing.results[using[0]]) != dim:
            return None
        axes += using
    return axes


def _longest_pairable_loop(op: linalg.StructuredOp) -> int | None:
    loops = [dim for dim, size in enumerate(op.loop_sizes) if size != 1 and paired_axes(op, dim)]
    return max(loops, key=lambda dim: (abs(op.loop_sizes[dim]), paired_axes(op, dim)), default=None)


def _is_worth_converting(op: linalg.StructuredOp, number: int) -> bool:
    """Whether each element of an input is read often enough. A loop of unknown size is taken to be long."""
    repeats = [size for dim, size in enumerate(op.loop_sizes) if dim not in op.maps[number].used_dims()]
    return min(repeats, default=0) < 0 or prod(repeats) >= tuning.WORTH_CONVERTING


def with_conversions(op: linalg.StructuredOp, given: Schedule, options: Options) -> Schedule:
    """Fill in `dot` and `widen`. Pairs need both inputs converted, which is free for a weight."""
    widenings = widenings_of(op)
    if not widenings or given.dot or given.widen or given.complete:
        return given
    worthwhile = tuple(number for number in (0, 1) if _is_worth_converting(op, number))
    if not worthwhile:
        missed(op, "its operands are not widened beforehand: each element is used too few times")
        return given

    both_are_cheap = all(number in worthwhile or is_weight(op.inputs[number]) for number in (0, 1))
    has_instruction = pair_element(widenings, options.strict_fp) in options.target.dot_elements
    loop = _longest_pairable_loop(op)
    if both_are_cheap and has_instruction and loop is not None and not given.states("dot"):
        return given.filled(dot=(loop,))
    return given.filled(widen=worthwhile)
