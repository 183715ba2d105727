"""Test several vectors for NaNs at once, before they are rounded to bf16.

    %a = truncf %x                 %y = addf ...
    write %a                       %x1, %y1 = scf.if any(cmpf uno, %x, %y) { tamed } else { %x, %y }
    %y = addf ...           =>     %a = truncf %x1
    %b = truncf %y                 write %a
                                   %b = truncf %y1

Rounding adds to the bits, and the carry could turn a NaN into a number. Guarding each vector against that
takes three of seven instructions. Here one compare serves two vectors, and the rest is in a rare branch.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

from xdsl.dialects.builtin import ModuleOp, VectorType, bf16, f32
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import is_side_effect_free

from iree_lite.analysis.lanewise import DIVISIONS
from iree_lite.dialects.upstream import arith, vector
from iree_lite.passes.llvm.float_formats import with_tame_nans
from iree_lite.passes.llvm.formulas.floats import rarely
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find
from iree_lite.rewrite.terms import Term
from iree_lite.target.machines import Target

_FEWEST, _MOST = 4, 8
"""The vectors of one test. Fewer do not pay for the branch, and more would not stay in registers."""


@dataclass
class _Group:
    roundings: list[Operation] = field(default_factory=list)
    hoisted: list[Operation] = field(default_factory=list)
    """The ops between the roundings that can go before the first one."""


def _rounds_to_bf16(op: Operation) -> bool:
    if not isinstance(op, arith.TruncFOp):
        return False
    wide, narrow = op.operands[0].type, op.results[0].type
    are_vectors = isinstance(wide, VectorType) and isinstance(narrow, VectorType)
    return are_vectors and (wide.element_type, narrow.element_type) == (f32, bf16)  # pyright: ignore


def _groups(block: Block) -> Iterator[_Group]:
    """Runs of roundings of one type, whose operands can all be computed before the first of them."""
    group, fixed, has_written = _Group(), set[object](), False
    for op in block.ops:
        needs_fixed = any(operand.owner in fixed for operand in op.operands)
        if _rounds_to_bf16(op):
            is_other_type = any(op.result_types != first.result_types for first in group.roundings[:1])
            if needs_fixed or is_other_type or len(group.roundings) == _MOST:
                yield group
                group, fixed, has_written = _Group(), set(), False
            group.roundings.append(op)
            fixed.add(op)
        elif group.roundings:
            is_read = isinstance(op, vector.TransferReadOp)
            is_pure = not is_read and not op.regions and op.name not in DIVISIONS and is_side_effect_free(op)
            has_written = has_written or not (is_read or is_pure)
            if not needs_fixed and (is_pure or not has_written):
                group.hoisted.append(op)
            else:
                fixed.add(op)
    yield group


def _needed(ops: Sequence[Operation], values: Sequence[SSAValue]) -> list[Operation]:
    """Those of the ops that the values depend on, in order."""
    needed = {value.owner for value in values}
    for op in reversed(ops):
        if op in needed:
            needed.update(operand.owner for operand in op.operands)
    return [op for op in ops if op in needed]


def _screen(group: _Group, target: Target) -> None:
    first, sources = group.roundings[0], [op.operands[0] for op in group.roundings]
    assert first.parent is not None
    for op in _needed(group.hoisted, sources):
        op.detach()
        first.parent.insert_op_before(op, first)

    b = Builder(first)
    terms = [Term(b, target, source) for source in sources]
    pairs = zip(terms[::2], [*terms[1::2], terms[-1]])
    is_nan = reduce(or_, [x.test("uno", y) for x, y in pairs])
    screened = rarely(is_nan, lambda: terms, lambda: [with_tame_nans(x, bf16) for x in terms])
    for op, term in zip(group.roundings, screened):
        op.operands[0] = term.value


def screen_nans(module: ModuleOp, target: Target) -> set[Operation]:
    """Returns the roundings whose operands now hold only tame NaNs."""
    blocks = dict.fromkeys(op.parent for op in find(module, arith.TruncFOp) if _rounds_to_bf16(op))
    groups = [
        group for block in blocks if block for group in _groups(block) if len(group.roundings) >= _FEWEST
    ]
    for group in groups:
        _screen(group, target)
    return {op for group in groups for op in group.roundings}
