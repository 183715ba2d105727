"""Index algebra: linear forms over atoms with known ranges.

An `Index` is `constant + sum(coefficient * atom)`. An atom is an unknown (`Symbol`) or something that
is not linear (`Call`: floordiv, mod, min, max or a product). Forms simplify as they are built, using
each atom's range and a number that it is a multiple of:

    (64 * i + lane) mod 16   =>   lane         if 0 <= lane < 16
    min(8, 32 - i)           =>   8            if 0 <= i <= 24

Tile bounds, the stride between lanes and the need for a mask are all read off these forms.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import gcd
from typing import Literal

from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)

INDEX_MIN, INDEX_MAX = -(2**63), 2**63 - 1
_MAX_PRODUCT_TERMS = 4
"""Longer sums are not multiplied out, since each term of the product costs a multiplication."""


@dataclass(slots=True, unsafe_hash=True)  # Not frozen, which would make it three times as slow to build.
class Symbol:
    """An unknown. `key` says which: an SSA value, a `(value, axis)` size, or any name."""

    key: Hashable
    low: int = field(default=INDEX_MIN, compare=False)
    high: int = field(default=INDEX_MAX, compare=False)
    multiple: int = field(default=1, compare=False)


@dataclass(frozen=True)
class Call:
    kind: Literal["floordiv", "mod", "min", "max", "mul"]
    arguments: tuple[Index, ...] = field(compare=False)
    low: int = field(compare=False)
    high: int = field(compare=False)
    multiple: int = field(default=1, compare=False)
    key: Hashable = field(init=False, repr=False)
    """The arguments, without their order where that does not matter."""

    def __post_init__(self) -> None:
        key: Hashable = self.arguments
        if self.kind == "mul":
            key = frozenset(Counter(f for each in self.arguments for f in factors_of(each)).items())
        elif self.kind in ("min", "max"):
            key = frozenset(self.arguments)
        object.__setattr__(self, "key", key)


Atom = Symbol | Call


class Index:
    """An immutable linear form. Arithmetic takes other forms and plain integers."""

    __slots__ = ("_hash", "depth", "high", "low", "offset", "terms")

    def __init__(self, offset: int = 0, terms: Mapping[Atom, int] | None = None) -> None:
        self.offset = self.low = self.high = offset
        self.terms: Mapping[Atom, int] = terms or {}
        self.depth = 0
        """How deeply calls nest."""
        self._hash: int | None = None
        for atom, factor in terms.items() if terms else ():
            self.low += factor * (atom.low if factor > 0 else atom.high)
            self.high += factor * (atom.high if factor > 0 else atom.low)
            if isinstance(atom, Call):
                self.depth = max(self.depth, 1 + max(a.depth for a in atom.arguments))

    @staticmethod
    def of(value: Index | Atom | int) -> Index:
        if isinstance(value, Index):
            return value
        if isinstance(value, int):
            return Index(value)
        return Index(value.low) if value.low == value.high else Index(0, {value: 1})

    @property
    def constant(self) -> int | None:
        return None if self.terms else self.offset

    @property
    def atom(self) -> Atom | None:
        """The atom, if the form is nothing more."""
        is_lone = not self.offset and len(self.terms) == 1 and 1 in self.terms.values()
        return next(iter(self.terms)) if is_lone else None

    @property
    def multiple(self) -> int:
        """A number that divides every value of the form; 0 for the constant zero."""
        return gcd(self.offset, *(factor * atom.multiple for atom, factor in self.terms.items()))

    def symbols(self) -> set[Symbol]:
        found: set[Symbol] = set()
        for atom in self.terms:
            if isinstance(atom, Symbol):
                found.add(atom)
            else:
                found.update(*(argument.symbols() for argument in atom.arguments))
        return found

    def stride(self, symbol: Symbol) -> int | None:
        """How far the form moves when `symbol` grows by one, or None if that varies."""
        for atom in self.terms:
            if isinstance(atom, Call) and any(symbol in a.symbols() for a in atom.arguments):
                return None
        return self.terms.get(symbol, 0)

    def substitute(self, values: Mapping[Symbol, Index]) -> Index:
        if not self.terms:
            return self
        if isinstance(lone := self.atom, Symbol):
            return values.get(lone, self)
        total = Index(self.offset)
        for atom, factor in self.terms.items():
            if isinstance(atom, Call):
                total += CALLS[atom.kind](*[a.substitute(values) for a in atom.arguments]) * factor
            elif (value := values.get(atom)) is None:
                total += Index(0, {atom: factor})
            else:
                total += value * factor
        return total

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int):
            return self.constant == other
        return isinstance(other, Index) and self.offset == other.offset and self.terms == other.terms

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((self.offset, frozenset(self.terms.items())) if self.terms else self.offset)
        return self._hash

    def __repr__(self) -> str:
        return " + ".join([*(f"{factor}*{atom}" for atom, factor in self.terms.items()), str(self.offset)])

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return self._shifted(other)
        if not other.terms:
            return self._shifted(other.offset)
        if not self.terms:
            return other._shifted(self.offset)
        terms = dict(self.terms)
        for atom, factor in other.terms.items():
            if total := terms.get(atom, 0) + factor:
                terms[atom] = total
            else:
                del terms[atom]
        return Index(self.offset + other.offset, terms)

    def _shifted(self, amount: int) -> Index:
        """The commonest sum, which need not look at the terms."""
        if not amount:
            return self
        form = Index(self.offset + amount)
        form.terms, form.depth = self.terms, self.depth
        form.low, form.high = self.low + amount, self.high + amount
        return form

    def __radd__(self, other: int) -> Index:
        return self + other

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index | int) -> Index:
        return self + (-other if isinstance(other, int) or other.terms else -other.offset)

    def __rsub__(self, other: int) -> Index:
        return -self + other

    def __mul__(self, other: Index | int) -> Index:
        if isinstance(other, Index):
            if not other.terms:
                return self * other.offset
            if not self.terms:
                return other * self.offset
            return _multiply(self, other)
        if other == 1:
            return self
        terms = {atom: factor * other for atom, factor in self.terms.items()} if other else None
        return Index(self.offset * other, terms)

    def __rmul__(self, other: int) -> Index:
        return self * other

    def __floordiv__(self, divisor: Index | int) -> Index:
        return _divide(self, Index.of(divisor))[0]

    def __mod__(self, divisor: Index | int) -> Index:
        return _divide(self, Index.of(divisor))[1]

    def ceildiv(self, divisor: Index | int) -> Index:
        return (self + divisor - 1) // divisor


def factors_of(form: Index) -> list[Index]:
    """The factors of a product, or else the form itself."""
    if isinstance(atom := form.atom, Call) and atom.kind == "mul":
        return [factor for argument in atom.arguments for factor in factors_of(argument)]
    return [form]


def _plain_product(a: Index, b: Index) -> Index:
    corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    return Index.of(Call("mul", (a, b), min(corners), max(corners), a.multiple * b.multiple))


def _multiply(a: Index, b: Index) -> Index:
    """Sums of sizes are multiplied out, so that equal products get equal forms. Others would lose range."""
    are_sizes = all(atom.low >= 0 and n > 0 for form in (a, b) for atom, n in form.terms.items())
    if not are_sizes or len(a.terms) * len(b.terms) > _MAX_PRODUCT_TERMS:
        return _plain_product(a, b)
    total = (a - a.offset) * b.offset + b * a.offset
    for left, m in a.terms.items():
        for right, n in b.terms.items():
            total += _plain_product(Index(0, {left: 1}), Index(0, {right: 1})) * (m * n)
    return total


def cancelled(dividend: Index, divisor: Index) -> Index | None:
    """The quotient, if the divisor is one product whose factors are all in each term of the dividend."""
    if len(divisor.terms) != 1 or divisor.offset or dividend.offset:
        return None
    [(below, step)] = divisor.terms.items()
    wanted, total = Counter(factors_of(Index(0, {below: 1}))), Index()
    for atom, factor in dividend.terms.items():
        found = Counter(factors_of(Index(0, {atom: 1})))
        if factor % step or not wanted <= found:
            return None
        total += product((found - wanted).elements()) * (factor // step)
    return total


def _split(form: Index, divisor: int) -> tuple[Index, Index]:
    """`form` as (a multiple of `divisor`, the rest)."""
    whole = {atom: f for atom, f in form.terms.items() if f * atom.multiple % divisor == 0}
    rest = Index(form.offset % divisor, {atom: f for atom, f in form.terms.items() if atom not in whole})
    carry = rest.low // divisor * divisor if rest.low // divisor == rest.high // divisor else 0
    return Index(form.offset - rest.offset + carry, whole), rest - carry


def _exact_quotient(form: Index, divisor: int) -> Index:
    total = Index(form.offset // divisor)
    for atom, factor in form.terms.items():
        common = gcd(factor, divisor)
        total += _plain_division(Index(0, {atom: 1}), divisor // common)[0] * (factor // common)
    return total


def _plain_division(form: Index, divisor: int) -> tuple[Index, Index]:
    if divisor == 1:
        return form, Index()
    arguments, common = (form, Index(divisor)), gcd(form.multiple, divisor)
    multiple = form.multiple // divisor if common == divisor else 1
    return (
        Index.of(Call("floordiv", arguments, form.low // divisor, form.high // divisor, multiple)),
        Index.of(Call("mod", arguments, 0, divisor - common, common)),
    )


def _divide(form: Index, by: Index) -> tuple[Index, Index]:
    """Floored quotient and remainder. As in affine maps, the divisor is taken to be positive."""
    divisor = by.constant
    if divisor is None or divisor <= 0:
        quotient = Call("floordiv", (form, by), min(form.low, 0), max(form.high, 0))
        return Index.of(quotient), Index.of(Call("mod", (form, by), 0, max(by.high - 1, 1)))
    whole, rest = _split(form, divisor)
    quotient = _exact_quotient(whole, divisor)
    if rest.low >= 0 and rest.high < divisor:
        return quotient, rest
    # A part that stays within one step of the other terms never carries into the quotient.
    for step in sorted({gcd(divisor, f * atom.multiple) for atom, f in rest.terms.items()}, reverse=True):
        coarse, fine = _split(rest, step)
        if fine.low >= 0 and fine.high < step:
            more, remainder = _plain_division(coarse, divisor)
            return quotient + more, remainder + fine
    more, remainder = _plain_division(rest, divisor)
    return quotient + more, remainder


def _extreme(kind: Literal["min", "max"], forms: Iterable[Index | int]) -> Index:
    def never_wins(form: Index, other: Index) -> bool:
        return (form - other).low >= 0 if kind == "min" else (form - other).high <= 0

    kept: list[Index] = []
    for form in map(Index.of, forms):
        if not any(never_wins(form, other) for other in kept):
            kept = [other for other in kept if not never_wins(other, form)] + [form]
    if len(kept) == 1:
        return kept[0]
    pick = min if kind == "min" else max
    low, high = pick(f.low for f in kept), pick(f.high for f in kept)
    return Index.of(Call(kind, tuple(kept), low, high, gcd(*(f.multiple for f in kept))))


def minimum(*forms: Index | int) -> Index:
    return _extreme("min", forms)


def maximum(*forms: Index | int) -> Index:
    return _extreme("max", forms)


def clamp(form: Index, low: Index | int, high: Index | int) -> Index:
    return minimum(maximum(form, low), high)


def product(forms: Iterable[Index]) -> Index:
    total = Index(1)
    for form in forms:
        total *= form
    return total


def linearize(position: Sequence[Index], sizes: Sequence[Index]) -> Index:
    """The row-major offset of a position."""
    total = Index()
    for index, size in zip(position, sizes, strict=True):
        total = total * size + index
    return total


def delinearize(offset: Index, sizes: Sequence[Index]) -> list[Index]:
    """The position at a row-major offset. The first size is not needed, and does not wrap."""
    position: list[Index] = []
    for size in reversed(sizes[1:]):
        offset, index = _divide(offset, maximum(size, 1))
        position.append(index)
    return [offset, *reversed(position)] if sizes else []


CALLS: dict[str, Callable[..., Index]] = {
    "floordiv": Index.__floordiv__,
    "mod": Index.__mod__,
    "mul": Index.__mul__,
    "min": minimum,
    "max": maximum,
}

_AFFINE_OPERATORS: dict[AffineBinaryOpKind, Callable[[Index, Index], Index]] = {
    AffineBinaryOpKind.Add: Index.__add__,
    AffineBinaryOpKind.Mul: Index.__mul__,
    AffineBinaryOpKind.Mod: Index.__mod__,
    AffineBinaryOpKind.FloorDiv: Index.__floordiv__,
    AffineBinaryOpKind.CeilDiv: Index.ceildiv,
}


def apply_map(affine_map: AffineMap, operands: Sequence[Index]) -> list[Index]:
    """The results of a map on its dimensions, then its symbols."""

    def value(expr: AffineExpr) -> Index:
        if isinstance(expr, AffineDimExpr):
            return operands[expr.position]
        if isinstance(expr, AffineSymExpr):
            return operands[affine_map.num_dims + expr.position]
        if isinstance(expr, AffineConstantExpr):
            return Index(expr.value)
        assert isinstance(expr, AffineBinaryOpExpr)
        return _AFFINE_OPERATORS[expr.kind](value(expr.lhs), value(expr.rhs))

    return [value(result) for result in affine_map.results]


_AFFINE_KINDS = {"floordiv": AffineBinaryOpKind.FloorDiv, "mod": AffineBinaryOpKind.Mod}


def is_affine(atom: Atom) -> bool:
    """Whether a call has a spelling in an affine expression."""
    return isinstance(atom, Call) and atom.kind in _AFFINE_KINDS and not atom.arguments[1].terms


def to_affine(
    form: Index, leaf: Callable[[Atom], AffineExpr], is_leaf: Callable[[Atom], bool] = lambda atom: False
) -> AffineExpr:
    """A form as an affine expression. `leaf` names the atoms that have no spelling there, or are leaves."""
    total: AffineExpr | None = None
    for atom, factor in sorted(form.terms.items(), key=lambda term: term[1] < 0):
        if isinstance(atom, Call) and is_affine(atom) and not is_leaf(atom):
            dividend, divisor = (to_affine(argument, leaf, is_leaf) for argument in atom.arguments)
            term = AffineBinaryOpExpr(_AFFINE_KINDS[atom.kind], dividend, divisor)
        else:
            term = leaf(atom)
        if factor != 1:
            term = AffineBinaryOpExpr(AffineBinaryOpKind.Mul, term, AffineConstantExpr(wrapped(factor)))
        total = term if total is None else AffineBinaryOpExpr(AffineBinaryOpKind.Add, total, term)
    offset = AffineConstantExpr(wrapped(form.offset))
    if total is None:
        return offset
    return AffineBinaryOpExpr(AffineBinaryOpKind.Add, total, offset) if form.offset else total


def wrapped(value: int, bits: int = 64) -> int:
    """The signed integer that has the same low bits."""
    half = 1 << (bits - 1)
    return (value + half) % (2 * half) - half


def loop_indices(sizes: Sequence[Index]) -> list[Index]:
    """One unknown for each loop of an iteration domain, keyed by the loop's number."""
    return [_loop_index(dim, size.high) for dim, size in enumerate(sizes)]


@lru_cache(1024)
def _loop_index(dim: int, trips: int) -> Index:
    return Index(0, {Symbol(dim, 0, max(trips - 1, 0)): 1})


def to_map(results: Iterable[Index], loops: int) -> AffineMap:
    """The indexing map whose results are forms over `loop_indices`."""

    def dimension(atom: Atom) -> AffineExpr:
        assert isinstance(atom, Symbol) and isinstance(atom.key, int)
        return AffineDimExpr(atom.key)

    return AffineMap(loops, 0, tuple(to_affine(result, dimension) for result in results))
