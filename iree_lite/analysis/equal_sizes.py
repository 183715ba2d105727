"""What assertions teach about sizes: which are equal, and within which bounds they lie.

    cf.assert (dim(%y, 0) == dim(%x, 0))        dim(%y, 0)  =>  dim(%x, 0)
    cf.assert (min(%n, 512) == %n)              min(%n, 512)  =>  %n
    cf.assert (%n > 0)                          %n has a range that starts at 1

An equation is solved for the unknown that is defined last, so a form never needs a value before it exists.
"""

from dataclasses import dataclass, replace
from math import gcd
from typing import TypeGuard

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from iree_lite.analysis.index import CALLS, Atom, Call, Index, Symbol, minimum
from iree_lite.analysis.values import CMPI, Facts, compare, constant_of, fits, is_exact, is_integer, value_of
from iree_lite.dialects.upstream import arith, cf

_PROOF_STEPS = 4
"""How many quotients and minima a proof may replace by their bounds."""


def _is_quotient(atom: Atom) -> TypeGuard[Call]:
    return isinstance(atom, Call) and atom.kind == "floordiv" and (atom.arguments[1].constant or 0) > 0


def _is_never_negative(form: Index, steps: int = _PROOF_STEPS) -> bool:
    """Ranges alone do not show it of `n - min(n, k)` or `n - 2 * (n floordiv 2)`."""
    if form.low >= 0:
        return True
    for atom, factor in form.terms.items() if steps else ():
        rest = form - Index(0, {atom: factor})
        if _is_quotient(atom):
            dividend, divisor = atom.arguments[0], atom.arguments[1].offset
            least = (dividend - (divisor - 1) * (factor > 0)) * factor
            return _is_never_negative(rest * divisor + least + (divisor - 1), steps - 1)
        if isinstance(atom, Call) and atom.kind == ("min" if factor < 0 else "max"):
            return any(_is_never_negative(rest + each * factor, steps - 1) for each in atom.arguments)
    return False


def _one_quotient(atom: Atom) -> Index | None:
    """`(n + 3) floordiv 4` for `((n + 1) floordiv 2 + 1) floordiv 2`, or each stride would nest deeper."""
    if not _is_quotient(atom):
        return None
    dividend, divisor = atom.arguments
    inner = (dividend - dividend.offset).atom
    if inner is None or not _is_quotient(inner):
        return None
    whole, step = inner.arguments[0] + inner.arguments[1] * dividend.offset, inner.arguments[1] * divisor
    return whole // step if fits(whole, 64) and fits(step, 64) else None


@dataclass(frozen=True)
class Relation:
    """A form is zero, or else it is not negative."""

    form: Index
    is_equation: bool = False

    @property
    def holds(self) -> bool:
        """Whether it is true for all values in the ranges of its unknowns."""
        return self.form == 0 if self.is_equation else _is_never_negative(self.form)

    @property
    def sides(self) -> tuple[Index, Index]:
        """Two forms with no negative term, of which the first equals the second, or is at least as large."""
        terms = {atom: factor for atom, factor in self.form.terms.items() if factor > 0}
        larger = Index(max(self.form.offset, 0), terms)
        return larger, larger - self.form

    def spelled(self) -> str | None:
        """Such as `arg1.shape[0] == 2 * arg0.shape[1]`. None unless it is about arguments alone."""
        if not all(isinstance(value_of(symbol), BlockArgument) for symbol in self.form.symbols()):
            return None
        size, other = self.sides
        if (
            self.is_equation
            and isinstance(limit := other.atom, Call)
            and limit.kind == "min"
            and size in limit.arguments
        ):
            return f"{_spelled(size)} <= {_spelled(minimum(*(x for x in limit.arguments if x != size)))}"
        return f"{_spelled(size)} {'==' if self.is_equation else '>='} {_spelled(other)}"


def _spelled(form: Index) -> str:
    terms = [f"{n} * " * (n != 1) + _spelled_atom(atom) for atom, n in form.terms.items()]
    return " + ".join([*terms, str(form.offset)] if form.offset or not terms else terms).replace("+ -", "- ")


def _spelled_atom(atom: Atom) -> str:
    if isinstance(atom, Call):
        return f"{atom.kind}({', '.join(map(_spelled, atom.arguments))})"
    name = f"arg{getattr(value_of(atom), 'index', 0)}"
    return f"{name}.shape[{atom.key[1]}]" if isinstance(atom.key, tuple) else name


class CheckedFacts(Facts):
    """The facts about the values of one block, given the relations that it has been told of."""

    def __init__(self, block: Block) -> None:
        super().__init__()
        self._numbers = {op: number for number, op in enumerate(block.ops)}
        self._solved: dict[Atom, Index] = {}
        self._simplified: dict[Index, Index] = {}

    def of(self, value: SSAValue) -> Index:
        return self.simplified(super().of(value))

    def size(self, value: SSAValue) -> Index:
        return self.simplified(super().size(value))

    def shape(self, value: SSAValue) -> tuple[Index, ...]:
        return tuple(map(self.simplified, super().shape(value)))

    def _read(self, value: SSAValue) -> Index | None:
        op = value.owner
        if isinstance(op, arith.SelectOp) and is_integer(value.type):
            outcome, (then, otherwise) = self.outcome(op.cond), map(self.of, op.operands[1:])
            if outcome is not None or then == otherwise:
                return then if outcome else otherwise
        return super()._read(value)

    def outcome(self, condition: SSAValue) -> bool | None:
        """Whether a scalar condition is true, if that is known."""
        if isinstance(op := condition.owner, arith.CmpiOp):
            return compare(op, self.of(op.lhs), self.of(op.rhs))
        known = constant_of(condition)
        return None if known is None else bool(known)

    def simplified(self, form: Index) -> Index:
        if not form.terms:
            return form
        if (known := self._simplified.get(form)) is None:
            terms = (self._simplified_atom(atom) * factor for atom, factor in form.terms.items())
            known = self._simplified[form] = sum(terms, Index(form.offset))
        return known

    def _simplified_atom(self, atom: Atom) -> Index:
        if isinstance(atom, Symbol):
            return self._solved.get(atom, Index.of(atom))
        form = CALLS[atom.kind](*map(self.simplified, atom.arguments))
        quotient = (form - form.offset).atom
        if quotient is not None and (flat := _one_quotient(quotient)) is not None:
            return self.simplified(flat + form.offset)
        return form if form.atom is None else self._solved.get(form.atom, form)

    def relation_of(self, condition: SSAValue) -> Relation | None:
        """What holds if a comparison is true."""
        op = condition.owner
        if not isinstance(op, arith.CmpiOp) or not is_integer(op.lhs.type):
            return None
        predicate, lhs, rhs = CMPI[op.predicate.value.data], self.of(op.lhs), self.of(op.rhs)
        is_signed = not predicate.startswith("u") or min(lhs.low, rhs.low) >= 0
        if predicate == "ne" or not (is_signed and is_exact(lhs) and is_exact(rhs)):
            return None
        if predicate == "eq":
            return Relation(lhs - rhs, is_equation=True)
        gap = lhs - rhs if predicate[1] == "g" else rhs - lhs
        return Relation(gap - 1 if predicate[2] == "t" else gap)

    def learn_from(self, op: Operation) -> None:
        """Take in what is true after an op, if it is an assertion."""
        if isinstance(op, cf.AssertOp) and (relation := self.relation_of(op.operands[0])):
            self.learn(relation)

    def learn(self, relation: Relation) -> None:
        form = self.simplified(relation.form)
        if relation.is_equation and form.terms:
            self._solve(form)
        elif len(form.terms) == 1:
            [(atom, factor)] = form.terms.items()
            if isinstance(atom, Symbol) and factor > 0:
                self._narrow(atom, -(form.offset // factor), atom.high)
            elif isinstance(atom, Symbol):
                self._narrow(atom, atom.low, form.offset // -factor)

    def _narrow(self, symbol: Symbol, low: int, high: int) -> None:
        low, high = max(low, symbol.low), min(high, symbol.high)
        if low <= high and (low, high) != (symbol.low, symbol.high):
            self.rename(symbol, Index.of(replace(symbol, low=low, high=high)))

    def order(self, symbol: Symbol) -> tuple[int, int, int]:
        """Sorts symbols by where they are defined."""
        value = value_of(symbol)
        number = self._numbers.get(value.owner, -1) if isinstance(value.owner, Operation) else -1
        return number, getattr(value, "index", 0), symbol.key[1] if isinstance(symbol.key, tuple) else -1

    def _solve(self, form: Index) -> None:
        """Record that a form is zero, if it can be solved for a term that has its last unknown."""
        common = gcd(*form.terms.values())
        makers = (value_of(symbol).owner for symbol in form.symbols())
        if form.offset % common or any(
            isinstance(op, Operation) and op not in self._numbers for op in makers
        ):
            return  # An op that is newer than these facts may be anywhere in the block.
        form = Index(form.offset // common, {atom: n // common for atom, n in form.terms.items()})
        last = max(form.symbols(), key=self.order)
        holders = [atom for atom in form.terms if last in Index(0, {atom: 1}).symbols()]
        atom = max(holders, key=lambda atom: Index(0, {atom: 1}).depth)
        if abs(factor := form.terms[atom]) == 1:
            self.rename(atom, (Index(0, {atom: factor}) - form) * factor)

    def rename(self, atom: Atom, form: Index) -> None:
        """From now on, give `form` in the place of an atom."""
        earlier, self._solved = self._solved, {atom: form}
        self._simplified.clear()
        solved: dict[Atom, Index] = {}
        for old, meaning in earlier.items():
            key = self.simplified(Index(0, {old: 1})).atom if isinstance(old, Call) else old
            if isinstance(key, type(old)):
                solved[key] = self.simplified(meaning)
        self._solved = solved | {atom: form}
        self._simplified.clear()
