"""Upper bounds on sizes, as polynomials with no negative coefficient in unknowns that are never negative.

Such a bound grows with each unknown, and two of them have a common bound of the same kind:

    bound(min(64, n - i) * k)  =  64 * k          covering(8 * n + 64, 4 * n * n)  =  4 * n * n + 8 * n + 64
"""

from collections.abc import Callable
from functools import reduce

from iree_lite.analysis.index import Atom, Call, Index, Symbol, maximum, product
from iree_lite.analysis.values import TYPICAL_SIZE

IsKnown = Callable[[Symbol], bool]
"""Whether a bound may depend on a symbol. The others count with the top of their range."""


def covering(first: Index, second: Index) -> Index:
    """The least polynomial whose coefficients are at least those of both."""
    terms = dict(first.terms)
    for atom, factor in second.terms.items():
        terms[atom] = max(factor, terms.get(atom, 0))
    return Index(max(first.offset, second.offset), terms)


def typical_value(bound: Index) -> int:
    """What a bound comes to for sizes of a usual length."""
    sizes = {symbol: Index(min(symbol.high, TYPICAL_SIZE)) for symbol in bound.symbols()}
    return bound.substitute(sizes).offset


def largest_coefficient(bound: Index) -> int:
    """Of the polynomial and of those inside its quotients. A huge one comes from a symbol with no bound."""
    inner = (argument for atom in bound.terms if isinstance(atom, Call) for argument in atom.arguments)
    return max((bound.offset, *bound.terms.values(), *map(largest_coefficient, inner)))


def upper_bound(form: Index, is_known: IsKnown) -> Index:
    """A polynomial that is neither less than a form nor negative. It may be a huge constant."""
    total = Index(form.offset)
    for atom, factor in form.terms.items():
        total += (_atom_bound(atom, is_known) if factor > 0 else atom.low) * factor
    return Index(max(total.offset, 0), total.terms)


def _atom_bound(atom: Atom, is_known: IsKnown) -> Index:
    if isinstance(atom, Symbol):
        return maximum(Index.of(atom), 0) if is_known(atom) else Index(max(atom.high, 0))
    bounds = [upper_bound(argument, is_known) for argument in atom.arguments]
    if atom.kind == "min":
        return min(bounds, key=lambda bound: (bound.high, typical_value(bound)))
    if atom.kind == "max":
        return reduce(covering, bounds)
    if atom.kind == "mul" and any(argument.low >= 0 for argument in atom.arguments):
        return product(bounds)
    if atom.kind == "floordiv" and atom.arguments[1].low > 0:
        return bounds[0] // atom.arguments[1].low
    return Index(max(atom.high, 0))


def rounded_up(bound: Index, step: int) -> Index:
    """A bound that is a multiple of `step`. Terms that are not are rounded one by one, to stay comparable."""
    terms = (Index(0, {atom: factor}) for atom, factor in bound.terms.items())
    return sum((term.ceildiv(step) * step for term in (Index(bound.offset), *terms)), Index())
