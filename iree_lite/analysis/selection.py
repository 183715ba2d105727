"""Recognizes a reduction that keeps the best of its trips, as an argmax does.

    %wins = arith.cmpf ogt, %key, %best
    yield (arith.maximumf %key, %best), (arith.select %wins, %index, %where)

Frontends spell this in many ways. So the body is not matched, but evaluated three times: with a key that is
less than the best so far, equal to it and greater. What it does with a NaN is left open.
"""

from dataclasses import dataclass
from enum import Enum, auto

from xdsl.ir import Operation, SSAValue

from iree_lite.analysis import structured
from iree_lite.analysis.lanewise import effects_of
from iree_lite.analysis.values import CMPF, CMPI, constant_of, is_integer
from iree_lite.dialects.upstream import arith, linalg
from iree_lite.target.elements import is_small_float

_LESS, _EQUAL, _GREATER = -1, 0, 1
_HOLDS_FOR = {
    "eq": {_EQUAL},
    "ne": {_LESS, _GREATER},
    "lt": {_LESS},
    "le": {_LESS, _EQUAL},
    "gt": {_GREATER},
    "ge": {_GREATER, _EQUAL},
    "rd": {_LESS, _EQUAL, _GREATER},
    "no": set(),
}
"""By the last two letters of a predicate. Without NaNs, `ord` always holds and `uno` never does."""
_EXTREMES = {
    **dict.fromkeys(("arith.maximumf", "arith.maxnumf"), ("o", _GREATER)),
    **dict.fromkeys(("arith.minimumf", "arith.minnumf"), ("o", _LESS)),
    "arith.maxsi": ("s", _GREATER),
    "arith.minsi": ("s", _LESS),
    "arith.maxui": ("u", _GREATER),
    "arith.minui": ("u", _LESS),
}


class Effect(Enum):
    """What a trip does to the outputs."""

    KEEP = auto()
    REPLACE = auto()
    """It sets them all to values that do not depend on the old ones."""
    UNKNOWN = auto()


@dataclass(frozen=True)
class Selection:
    """A trip with a better key replaces all the outputs, and one with a worse key keeps them."""

    key: SSAValue
    output: int
    """Which output holds the best key."""
    better: str
    """The strict predicate by which one key beats another, such as `ogt` or `slt`."""
    on_tie: Effect
    orders_zeros: bool
    """Whether a tie between two zeros may still change the best key's sign, as in `maximumf`."""


class _Trip:
    """What is known of the body's values when the key stands in some relation to the best so far."""

    def __init__(
        self, op: linalg.StructuredOp, key: SSAValue, best: SSAValue, kind: str, relation: int
    ) -> None:
        self.key, self.best, self.kind, self.relation = key, best, kind, relation
        self.known: dict[SSAValue, SSAValue | bool] = {}
        """A truth value, or an earlier value that this one equals."""
        for inner in op.body.block.ops:
            if len(inner.results) == 1 and (outcome := self._outcome(inner)) is not None:
                self.known[inner.results[0]] = outcome
        self.yielded = [self.known.get(value, value) for value in structured.yielded(op)]

    def _outcome(self, op: Operation) -> SSAValue | bool | None:
        operands = [self.known.get(operand, operand) for operand in op.operands]
        if isinstance(op, arith.CmpiOp) and all(isinstance(operand, bool) for operand in operands):
            return {"eq": operands[0] == operands[1], "ne": operands[0] != operands[1]}.get(_predicate(op))
        if isinstance(op, arith.CmpfOp | arith.CmpiOp):
            return self._comparison(op, *operands)
        if isinstance(op, arith.SelectOp) and isinstance(operands[0], bool):
            return operands[1 if operands[0] else 2]
        if isinstance(op, arith.AndIOp | arith.OrIOp):
            decisive = isinstance(op, arith.OrIOp)
            if any(operand is decisive for operand in operands):
                return decisive
            return not decisive if all(isinstance(operand, bool) for operand in operands) else None
        if isinstance(op, arith.XOrIOp) and isinstance(operands[0], bool) and constant_of(op.rhs):
            return not operands[0]
        kind, wanted = _EXTREMES.get(op.name, (None, None))
        if kind == self.kind and set(op.operands) == {self.key, self.best}:
            return self.key if self.relation == wanted else self.best
        return None

    def _comparison(self, op: arith.CmpfOp | arith.CmpiOp, lhs: object, rhs: object) -> bool | None:
        if not {lhs, rhs} <= {self.key, self.best} or _kind_of(op) not in (self.kind, None):
            return None
        relation = _EQUAL if lhs is rhs else self.relation if lhs is self.key else -self.relation
        holds_for = _HOLDS_FOR.get(_predicate(op)[-2:])
        return None if holds_for is None else relation in holds_for


def _predicate(op: arith.CmpfOp | arith.CmpiOp) -> str:
    return (CMPI if isinstance(op, arith.CmpiOp) else CMPF)[op.predicate.value.data]


def _kind_of(op: Operation) -> str | None:
    """How an op orders its operands: `o` as floats, `s` or `u` as integers, or None if it does not."""
    if isinstance(op, arith.CmpiOp):
        return None if _predicate(op) in ("eq", "ne") else _predicate(op)[0]
    return "o" if isinstance(op, arith.CmpfOp) else _EXTREMES.get(op.name, (None, None))[0]


def _dependents(op: linalg.StructuredOp) -> set[SSAValue]:
    """The outputs' old values, and all that is computed from them."""
    found: set[SSAValue] = set(op.body.block.args[len(op.inputs) :])
    for inner in op.body.block.ops:
        if not found.isdisjoint(inner.operands):
            found.update(inner.results)
    return found


def _selection_by(op: linalg.StructuredOp, key: SSAValue, output: int, kind: str) -> Selection | None:
    olds, dependents = list(op.body.block.args[len(op.inputs) :]), _dependents(op)
    if key in dependents or is_small_float(key.type):
        return None

    def effect(relation: int) -> Effect:
        news = _Trip(op, key, olds[output], kind, relation).yielded
        if news == olds:
            return Effect.KEEP
        is_fresh = all(isinstance(new, SSAValue) and new not in dependents for new in news)
        return Effect.REPLACE if is_fresh and news[output] is key else Effect.UNKNOWN

    order = {(Effect.KEEP, Effect.REPLACE): "gt", (Effect.REPLACE, Effect.KEEP): "lt"}
    direction = order.get((effect(_LESS), effect(_GREATER)))
    if direction is None:
        return None
    orders_zeros = not is_integer(key.type) and any(use.operation.name in _EXTREMES for use in key.uses)
    return Selection(key, output, kind + direction, effect(_EQUAL), orders_zeros)


def selection_of(op: linalg.StructuredOp) -> Selection | None:
    """How an op picks the best of its trips. None if it does not, or if it is a plain maximum or minimum."""
    block = op.body.block
    if effects_of(block) or any(inner.regions for inner in block.ops) or structured.combiners(op):
        return None
    for output, best in enumerate(block.args[len(op.inputs) :]):
        for test in block.ops:
            if best in test.operands and (kind := _kind_of(test)):
                key = test.operands[test.operands[0] is best]
                if found := _selection_by(op, key, output, kind):
                    return found
    return None
