"""Formulas in Python's operators that build arith ops, on scalars and vectors alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerType, ModuleOp, TensorType, VectorType
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from iree_lite.analysis.values import bits_of, element_of, is_integer
from iree_lite.dialects.upstream import arith, math, scf, vector
from iree_lite.rewrite.builder import Builder, vector_type
from iree_lite.rewrite.editing import erase
from iree_lite.support.walking import all_ops
from iree_lite.target.machines import Target

_LONGEST_CHAIN = 10
"""A longer polynomial is split into its even and odd terms, which the CPU can work on side by side."""
_LEADING_TERMS = 3
"""These are not split, since the two sums might cancel."""


def _operator(on_floats: type[Operation] | None, on_integers: type[Operation] | None) -> Callable[..., Term]:
    def apply(self: Term, other: Term | float) -> Term:
        cls = on_integers if is_integer(self.element) else on_floats
        assert cls is not None
        return self.apply(cls, other)

    return apply


@dataclass(frozen=True, eq=False)
class Term:
    """A value. A Python number beside it stands for a constant of its type."""

    b: Builder
    target: Target
    value: SSAValue

    @property
    def element(self) -> Attribute:
        return element_of(self.value.type)

    def like(self, other: Term | SSAValue | float) -> Term:
        if isinstance(other, Term):
            return other
        value = other if isinstance(other, SSAValue) else self.b.constant(other, self.value.type)
        return Term(self.b, self.target, value)

    def apply(self, cls: type[Operation], *others: Term | float) -> Term:
        operands = [self.value, *(self.like(other).value for other in others)]
        return self.like(self.b.pure(cls, operands, self.value.type))

    __add__ = _operator(arith.AddfOp, arith.AddiOp)
    __sub__ = _operator(arith.SubfOp, arith.SubiOp)
    __mul__ = _operator(arith.MulfOp, arith.MuliOp)
    __truediv__ = _operator(arith.DivfOp, None)
    __and__ = _operator(None, arith.AndIOp)
    __or__ = _operator(None, arith.OrIOp)
    __xor__ = _operator(None, arith.XOrIOp)
    __lshift__ = _operator(None, arith.ShLIOp)
    __rshift__ = _operator(None, arith.ShRUIOp)

    def __neg__(self) -> Term:
        return self.apply(arith.NegfOp)

    def __abs__(self) -> Term:
        return self.apply(math.AbsFOp)

    @property
    def has_fma(self) -> bool:
        return "fma" in self.target.features

    def fma(self, factor: Term | float, addend: Term | float) -> Term:
        """`self * factor + addend`, rounded once if the target can."""
        if self.has_fma:
            return self.apply(math.FmaOp, factor, addend)
        return self * factor + addend

    def polynomial(self, coefficients: Sequence[float]) -> Term:
        """The coefficients are in rising order."""
        if len(coefficients) > _LONGEST_CHAIN:
            coefficients, upper = coefficients[:_LEADING_TERMS], coefficients[_LEADING_TERMS:]
            square = self * self
            total = self.fma(square.polynomial(upper[1::2]), square.polynomial(upper[::2]))
        else:
            coefficients, total = coefficients[:-1], self.like(coefficients[-1])
        for coefficient in reversed(coefficients):
            total = total.fma(self, coefficient)
        return total

    def clamped(self, low: Term | float, high: Term | float) -> Term:
        """A NaN stays."""
        return self.apply(arith.MaximumfOp, low).apply(arith.MinimumfOp, high)

    def test(self, predicate: str, other: Term | float) -> Term:
        compare = self.b.cmpi if is_integer(self.element) else self.b.cmpf
        return self.like(compare(predicate, self.value, self.like(other).value))

    def unless(self, condition: Term, other: Term | float) -> Term:
        """This value, but `other` where the condition holds."""
        return self.like(self.b.select(condition.value, self.like(other).value, self.value))

    def to(self, cls: type[Operation], element: Attribute) -> Term:
        return self if element == self.element else self.like(self.b.cast(cls, self.value, element))

    def bits(self) -> Term:
        return self.to(arith.BitcastOp, IntegerType(bits_of(self.element)))

    def as_float(self, element: Attribute) -> Term:
        return self.to(arith.BitcastOp, element)

    def in_any_lane(self) -> SSAValue:
        if not isinstance(type := self.value.type, VectorType):
            return self.value
        flat = vector_type(self.element, type.element_count())
        lanes = self.value if type == flat else self.b.pure(vector.ShapeCastOp, [self.value], flat)
        kind = vector.CombiningKindAttr(vector.CombiningKindFlag.OR)
        return self.b.pure(vector.ReductionOp, [lanes], self.element, kind=kind)

    def entry(self, table: Sequence[float], position: Term) -> Term:
        """The number at a scalar index of the table, in this value's type."""
        numbers = self.b.constant(table, vector_type(self.element, len(table)))
        number = self.b.insert(vector.ExtractOp(numbers, [position.value], self.element)).result
        is_vector = isinstance(self.value.type, VectorType)
        return self.like(self.b.pure(vector.BroadcastOp, [number], self.value.type) if is_vector else number)

    def repeat(
        self, start: Sequence[Term], step: Callable[..., Sequence[Term]], goes_on: Callable[..., Term]
    ) -> list[Term]:
        """Apply `step` to some values, once and then for as long as `goes_on` holds of them in any lane."""
        types = [term.value.type for term in start]
        body, back_edge = Block(arg_types=types), Block(arg_types=types)
        with self.b.inside(body):
            state = step(*map(self.like, body.args))
            self.b.create(scf.ConditionOp, [goes_on(*state).in_any_lane(), *(term.value for term in state)])
        with self.b.inside(back_edge):
            self.b.create(scf.YieldOp, back_edge.args)
        loop = self.b.create(
            scf.WhileOp, [term.value for term in start], types, [Region(body), Region(back_edge)]
        )
        return [self.like(result) for result in loop.results]


def exact_sum(x: Term, y: Term) -> tuple[Term, Term]:
    """x + y, and what rounding lost of it (Knuth's TwoSum)."""
    total = x + y
    share = total - x
    return total, (x - (total - share)) + (y - share)


Rule = Callable[..., Term | tuple[Term, ...]]
"""Makes an op's results of its operands."""


def expand(module: ModuleOp, target: Target, rule_for: Callable[[Operation], Rule | None]) -> None:
    """Replace each op that has a rule by what the rule makes of its operands."""
    builders: dict[Block | None, Builder] = {}  # One to a block, so that its ops share their constants.
    replaced = []
    for op in all_ops(module):
        if op.results and not isinstance(op.results[0].type, TensorType) and (rule := rule_for(op)):
            b = builders[op.parent] = builders.get(op.parent) or Builder(op)
            b.move_before(op)
            made = rule(*(Term(b, target, value) for value in op.operands))
            for result, term in zip(op.results, made if isinstance(made, tuple) else (made,), strict=True):
                result.replace_all_uses_with(term.value)
            replaced.append(op)
    for op in reversed(replaced):
        erase(op)
