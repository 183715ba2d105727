"""Scalar expressions in the loops of one op, which look through the ops that made its operands.

    %d = generic ins(%q[i, j], %s[j]) {sitofp, mulf}        input 0 of %r, on its loops (m, n, k), is
    %r = matmul ins(transpose(%d), ...)                =>   mulf(sitofp(%q[k, m]), %s[m])

A term is unfolded one op at a time, on demand. `term_nests.py` builds generics from terms.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from iree_lite.analysis.access import Position, source_element
from iree_lite.analysis.index import Index, apply_map, wrapped
from iree_lite.analysis.lanewise import DIVISIONS, is_lanewise
from iree_lite.analysis.structured import axis_loops, is_elementwise, on_tensors, yielded
from iree_lite.analysis.values import Facts, bits_of, constant_of, element_of, is_integer, is_tensor
from iree_lite.dialects.upstream import arith, linalg
from iree_lite.extensions import is_view_extension

MAX_DEPTH = 24
"""How many ops a question about a term may look through."""
_MAX_BRANCHING = 6
"""The same, where each op may lead to several."""

Route = tuple[tuple[Operation, int], ...]
"""The ops from the one whose loops a term is in back to the term, each with the operand that leads on."""
Range = tuple[int, int]


@dataclass(frozen=True)
class Constant:
    value: int | float
    type: Attribute


@dataclass(frozen=True)
class Element:
    """An element of a tensor, or a scalar from outside the loops."""

    source: SSAValue
    position: Position = ()
    route: Route = field(default=(), compare=False)

    @property
    def type(self) -> Attribute:
        return element_of(self.source.type)


@dataclass(frozen=True, eq=False)
class Apply:
    """A scalar op."""

    cls: type[Operation]
    operands: Sequence["Term"]
    type: Attribute
    properties: Mapping[str, Attribute] = field(default_factory=dict)
    origin: SSAValue | None = None
    """The value in the IR that it stands for."""
    route: Route = ()


@dataclass(frozen=True)
class Coordinate:
    """An integer that follows from the loops alone. Only `decoding.py` makes these."""

    form: Index
    type: Attribute


Term = Constant | Element | Apply | Coordinate


def binary(cls: type[Operation], lhs: Term, rhs: Term) -> Term:
    return Apply(cls, [lhs, rhs], lhs.type)


def body_term(
    op: linalg.StructuredOp, value: SSAValue, point: Sequence[Index], route: Route = ()
) -> Term | None:
    """A value in an op's body, at a point of its loops. None if it depends on an index or a lookup."""
    known: dict[SSAValue, Term | None] = {}

    def term(value: SSAValue) -> Term | None:
        if value in known:
            return known[value]
        if isinstance(value, BlockArgument) and value.block is op.body.block:
            position = tuple(apply_map(op.maps[value.index], point))
            return _element(op.operands[value.index], position, (*route, (op, value.index)))
        return _element(value)

    for inner in op.body.block.ops:
        operands = [found for operand in inner.operands if (found := term(operand))]
        if is_plain(inner) and len(operands) == len(inner.operands):
            result = inner.results[0]
            known[result] = Apply(type(inner), operands, result.type, inner.properties, result, route)
        elif not isinstance(inner, arith.ConstantOp):
            known.update(dict.fromkeys(inner.results))
    return term(value)


def is_plain(op: Operation) -> bool:
    """Whether an op computes one scalar from others, and may run anywhere."""
    is_arithmetic = op.name.startswith(("arith.", "math.")) and op.name not in DIVISIONS
    return is_arithmetic and is_lanewise(op) and len(op.results) == 1 and bool(op.operands)


def _element(source: SSAValue, position: Position = (), route: Route = ()) -> Term:
    known = constant_of(source)
    return Element(source, position, route) if known is None else Constant(known, element_of(source.type))


def unfolded(term: Element, facts: Facts) -> Term | None:
    """An element as its producer computes it. For a pad, this is the element that is not on the border."""
    op = term.source.owner
    if not isinstance(op, Operation):
        return None
    if not is_tensor(term.source):
        operands = [*map(_element, op.operands)]
        return Apply(type(op), operands, term.type, op.properties) if is_plain(op) else None
    if isinstance(op, linalg.StructuredOp):
        if not is_elementwise(op) or not on_tensors(op):
            return None
        number = op.results.index(term.source)
        at = dict(zip(axis_loops(op, len(op.inputs) + number) or (), term.position))
        return body_term(op, yielded(op)[number], [at[dim] for dim in range(len(op.iterators))], term.route)
    found = source_element(op, term.position, facts)
    return None if found is None else _element(*found, (*term.route, (op, 0)))


def is_padded(term: Element) -> bool:
    return is_view_extension(term.source.owner)


def elements_of(term: Term) -> list[Element]:
    if isinstance(term, Apply):
        return list(dict.fromkeys(element for operand in term.operands for element in elements_of(operand)))
    return [term] if isinstance(term, Element) else []


def loops_of(term: Term) -> set[object]:
    """The numbers of the loops on which a term depends, and any other unknowns in its positions."""
    indices = (index for element in elements_of(term) for index in element.position)
    return {symbol.key for index in indices for symbol in index.symbols()}


def within(term: Term, loops: Collection[int], facts: Facts, depth: int = _MAX_BRANCHING) -> Term | None:
    """The term in a form that depends on these loops alone, if it has one."""
    if isinstance(term, Constant):
        return term
    if isinstance(term, Element) and loops_of(term) <= set(loops):
        return term
    if depth == 0 or isinstance(term, Coordinate):
        return None
    if isinstance(term, Element):
        inner = None if is_padded(term) else unfolded(term, facts)
        return inner and within(inner, loops, facts, depth - 1)
    operands = [found for operand in term.operands if (found := within(operand, loops, facts, depth - 1))]
    is_whole = len(operands) == len(term.operands)
    return Apply(term.cls, operands, term.type, term.properties) if is_whole else None


def range_of_type(bits: int, is_unsigned: bool = False) -> Range:
    return (0, (1 << bits) - 1) if is_unsigned else (-(1 << bits - 1), (1 << bits - 1) - 1)


def fits(inner: Range, outer: Range) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def value_range(term: Term, facts: Facts, is_unsigned: bool = False, depth: int = _MAX_BRANCHING) -> Range:
    """The least and the greatest value that an integer term can have."""
    bits = bits_of(term.type)
    whole, found = range_of_type(bits, is_unsigned), None
    if isinstance(term, Constant):
        number = int(term.value) % (1 << bits) if is_unsigned else wrapped(int(term.value), bits)
        found = number, number
    elif depth and isinstance(term, Element):
        inner = None if is_padded(term) else unfolded(term, facts)
        found = inner and value_range(inner, facts, is_unsigned, depth - 1)
    elif depth and isinstance(term, Apply) and all(is_integer(each.type) for each in term.operands):
        reads_unsigned = term.cls in (arith.ExtUIOp, arith.ShRUIOp)
        found = _result_range(
            term.cls, *(value_range(x, facts, reads_unsigned, depth - 1) for x in term.operands)
        )
    return found if found and fits(found, whole) else whole


def _result_range(cls: type[Operation], lhs: Range, *others: Range) -> Range | None:
    """The range of an op's result, if it does not wrap."""
    if cls in (arith.ExtSIOp, arith.ExtUIOp, arith.TruncIOp):
        return lhs
    if len(others) != 1:
        return None
    [rhs] = others
    if cls is arith.AddiOp:
        return lhs[0] + rhs[0], lhs[1] + rhs[1]
    if cls is arith.SubiOp:
        return lhs[0] - rhs[1], lhs[1] - rhs[0]
    if cls in (arith.MaxSIOp, arith.MinSIOp):
        pick = max if cls is arith.MaxSIOp else min
        return pick(lhs[0], rhs[0]), pick(lhs[1], rhs[1])
    if cls is arith.AndIOp and (masks := [high for low, high in (lhs, rhs) if low >= 0]):
        return 0, min(masks)
    if cls in (arith.ShRSIOp, arith.ShRUIOp) and 0 <= rhs[0] == rhs[1] < 64:
        return lhs[0] >> rhs[0], lhs[1] >> rhs[0]
    return None
