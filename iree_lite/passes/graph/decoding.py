"""How a weight is computed from what is stored, as one scalar term in the loops of the op that reads it.

%q = generic {trunci(%bytes[n, k / 2] >> k % 2 * 4)}
%w = generic ins(%q[n, k], %s[n, k / 32]) {sitofp, mulf}
=>
%w[n, k] is mulf(sitofp(trunci(%bytes[n, k / 2] >> k % 2 * 4)), %s[n, k / 32])
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from math import prod

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IntegerAttr, i1, i64
from xdsl.ir import BlockArgument, Operation, SSAValue

from iree_lite.analysis.access import source_element
from iree_lite.analysis.index import Index, Symbol, apply_map, linearize
from iree_lite.analysis.network import moved_operand
from iree_lite.analysis.structured import axis_loops, is_elementwise, on_tensors, yielded
from iree_lite.analysis.values import (
    CMPI,
    Facts,
    constant_of,
    element_of,
    has_index_meaning,
    index_meaning,
    is_array,
    is_integer,
    is_static,
    is_tensor,
    static_shape,
)
from iree_lite.dialects.upstream import arith, linalg, tensor
from iree_lite.extensions import is_view_extension
from iree_lite.passes.graph.scalar_terms import Apply, Constant, Coordinate, Element, Term, is_plain
from iree_lite.passes.graph.weights import table_of
from iree_lite.rewrite.builder import INDEX

MAX_STEPS = 96
"""How many scalar ops and tensors a decoding may go through. More would not pay inside a loop."""
MAX_PIECES = 16
"""The most fields of a word, and so the longest table of shifts or the most parts of a concatenation."""


class _TooLong(Exception):
    """A term is too long, or has an op that cannot move."""


def address_of(element: Element) -> Index:
    return linearize(element.position, [*map(Index, static_shape(element.source))])


def _form(term: Term) -> Index | None:
    if isinstance(term, Constant) and is_integer(term.type):
        return Index(int(term.value))
    return term.form if isinstance(term, Coordinate) else None


def _progression(element: Element) -> Coordinate | None:
    """An element of a short table such as [0, 4], as the index form that it is."""
    table = table_of(element.source)
    if not isinstance(table, DenseIntOrFPElementsAttr) or not is_integer(element.type):
        return None
    values = [int(value) for value in table.get_values()] if len(table) <= MAX_PIECES else []
    steps = {second - first for first, second in pairwise(values)}
    return (
        Coordinate(address_of(element) * steps.pop() + values[0], element.type) if len(steps) == 1 else None
    )


def _equal_parts(op: tensor.InsertSliceOp, facts: Facts) -> tuple[int, list[SSAValue]] | None:
    """For a concatenation of tensors of one shape: its axis, and the parts in order."""
    shape, part_shape = static_shape(op.results[0]), static_shape(op.source)
    axes = [axis for axis, sizes in enumerate(zip(shape, part_shape)) if sizes[0] != sizes[1]]
    if len(shape) != len(part_shape) or len(axes) != 1 or not is_static(op.source) or 0 in part_shape:
        return None
    [axis], parts, owner = axes, dict[int | None, SSAValue](), op
    while isinstance(owner, tensor.InsertSliceOp) and static_shape(owner.source) == part_shape:
        box = facts.slice(owner)
        if any(stride != 1 for stride in box.strides):
            return None
        parts.setdefault(box.offsets[axis].constant, owner.source)
        owner = owner.dest.owner
    starts = range(0, shape[axis], part_shape[axis])
    is_covered = len(starts) <= MAX_PIECES and set(parts) == set(starts)
    return (axis, [parts[start] for start in starts]) if is_covered else None


def _repeats_static(op: Operation) -> bool:
    """Whether an op broadcasts a static tensor, as an importer does to a weight for a dynamic batch."""
    source = moved_operand(op) if isinstance(op, linalg.StructuredOp) else None
    return source is not None and is_array(source) and is_static(source)


class Decoder:
    """Unfolds terms through all the elementwise ops, reshapes, slices and concatenations before them."""

    def __init__(self, facts: Facts) -> None:
        self.facts, self.steps = facts, 0
        self.known: dict[Element, Term] = {}

    def of(self, term: Term) -> Term | None:
        self.steps = 0
        try:
            return rewritten(term, lambda each: self._element(each) if isinstance(each, Element) else each)
        except _TooLong:
            return None

    def _step(self) -> None:
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise _TooLong

    def _element(self, element: Element) -> Term:
        if element not in self.known:
            self._step()
            self.known[element] = self._unfolded(element.source, element.position)
        return self.known[element]

    def _unfolded(self, source: SSAValue, position: tuple[Index, ...]) -> Term:
        op, known = source.owner, constant_of(source)
        if known is not None and known == known:
            return Constant(known, element_of(source.type))
        if isinstance(op, Operation) and is_tensor(source) and (is_static(source) or _repeats_static(op)):
            if isinstance(op, linalg.StructuredOp) and is_elementwise(op) and on_tensors(op):
                number = op.results.index(source)
                at = dict(zip(axis_loops(op, len(op.inputs) + number) or (), position))
                return self._body(op, yielded(op)[number], [at[dim] for dim in range(len(op.iterators))])
            if isinstance(op, tensor.InsertSliceOp) and (found := _equal_parts(op, self.facts)):
                return self._choice(*found, position)
            if not is_view_extension(op) and (moved := source_element(op, position, self.facts)):
                return self._element(Element(*moved))
        return _progression(Element(source, position)) or Element(source, position)

    def _choice(self, axis: int, parts: Sequence[SSAValue], position: tuple[Index, ...]) -> Term:
        """Every part is read, at a position that it has, and one is selected."""
        length = static_shape(parts[0])[axis]
        within = (*position[:axis], position[axis] % length, *position[axis + 1 :])
        chosen, which = self._element(Element(parts[0], within)), Coordinate(position[axis] // length, INDEX)
        for number, part in enumerate(parts[1:], 1):
            predicate = {"predicate": IntegerAttr(CMPI.index("eq"), i64)}
            is_part = Apply(arith.CmpiOp, [which, Constant(number, INDEX)], i1, predicate)
            chosen = Apply(
                arith.SelectOp, [is_part, self._element(Element(part, within)), chosen], chosen.type
            )
        return chosen

    def _body(self, op: linalg.StructuredOp, result: SSAValue, point: Sequence[Index]) -> Term:
        block, terms = op.body.block, dict[SSAValue, Term]()

        def term(value: SSAValue) -> Term:
            if isinstance(value, BlockArgument) and value.block is block:
                position = apply_map(op.maps[value.index], point)
                return self._element(Element(op.operands[value.index], tuple(position)))
            return terms[value] if value in terms else self._element(Element(value))

        for inner in list(block.ops)[:-1]:
            if isinstance(inner, linalg.IndexOp):
                terms[inner.result] = Coordinate(point[inner.dimension], INDEX)
            elif isinstance(inner, tensor.ExtractOp) and inner.operands[0].owner.parent is not block:
                terms[inner.results[0]] = self._lookup(inner.operands[0], [*map(term, inner.operands[1:])])
            elif not isinstance(inner, arith.ConstantOp):
                made = self._scalar(inner, [*map(term, inner.operands)])
                terms[inner.results[0]] = made
            elif constant_of(inner.result) != constant_of(inner.result):
                raise _TooLong  # A NaN, whose bits a term does not keep.
        return term(result)

    def _lookup(self, table: SSAValue, indices: Sequence[Term]) -> Term:
        forms = [form for index in indices if (form := _form(index)) is not None]
        if len(forms) == len(indices):
            return self._element(Element(table, tuple(forms)))
        return Apply(tensor.ExtractOp, [Element(table), *indices], element_of(table.type))

    def _scalar(self, op: Operation, operands: Sequence[Term]) -> Term:
        self._step()
        forms = [form for operand in operands if (form := _form(operand)) is not None]
        if len(op.results) != 1:
            raise _TooLong
        type = op.results[0].type
        is_index = len(forms) == len(operands) and has_index_meaning(op)
        if is_index and (form := index_meaning(op, forms)) is not None:
            return Coordinate(form, type)
        divides_safely = len(operands) == 2 and isinstance(operands[1], Constant) and operands[1].value > 0
        if not (is_plain(op) or (op.name.startswith("arith.") and divides_safely)):
            raise _TooLong
        return Apply(op.__class__, operands, type, op.properties)


def rewritten(term: Term, change: Callable[[Term], Term]) -> Term:
    """The term with `change` applied to each of its parts, operands first."""
    done: dict[Term, Term] = {}

    def visit(part: Term) -> Term:
        if isinstance(part, Constant):  # As a key, 0 would equal -0.
            return change(part)
        if part not in done:
            done[part] = change(with_new_operands(part) if isinstance(part, Apply) else part)
        return done[part]

    def with_new_operands(part: Apply) -> Apply:
        operands = [*map(visit, part.operands)]
        return Apply(part.cls, operands, part.type, part.properties, part.origin, part.route)

    return visit(term)


def parts_of(term: Term) -> list[Term]:
    """Every part of a term once, operands first."""
    found: list[Term] = []
    seen: set[Term] = set()

    def visit(part: Term) -> None:
        if isinstance(part, Constant):  # As a key, 0 would equal -0.
            found.append(part)
        elif part not in seen:
            seen.add(part)
            for operand in part.operands if isinstance(part, Apply) else ():
                visit(operand)
            found.append(part)

    visit(term)
    return found


def is_whole_table(element: Element) -> bool:
    """Whether an element stands for the table of a lookup, rather than for one number in it."""
    return len(element.position) != len(static_shape(element.source))


def stored_elements(term: Term) -> list[Element]:
    """The elements of tensors that a term reads, from the largest tensor down."""
    found = [part for part in parts_of(term) if isinstance(part, Element) and part.position]
    return sorted(found, key=lambda element: -prod(static_shape(element.source)))


def forms_of(term: Term) -> list[Index]:
    parts = parts_of(term)
    positions = [index for part in parts if isinstance(part, Element) for index in part.position]
    return positions + [part.form for part in parts if isinstance(part, Coordinate)]


_COMPARISONS = {"eq": int.__eq__, "ne": int.__ne__, "ult": int.__lt__, "slt": int.__lt__}


def _selected(term: Apply) -> Term:
    """One side of a select, if it compares two known numbers."""
    test = term.operands[0]
    if term.cls is arith.SelectOp and isinstance(test, Apply) and test.cls is arith.CmpiOp:
        predicate = test.properties["predicate"]
        assert isinstance(predicate, IntegerAttr)
        compare = _COMPARISONS.get(CMPI[predicate.value.data])
        known = [int(each.value) for each in test.operands if isinstance(each, Constant) and each.value >= 0]
        if compare and len(known) == 2:
            return term.operands[1 if compare(*known) else 2]
    return term


def substituted(term: Term, values: Mapping[Symbol, Index]) -> Term:
    """The term with other forms for some loops. What becomes known by that is folded."""

    def change(part: Term) -> Term:
        if isinstance(part, Element):
            return Element(part.source, tuple(index.substitute(values) for index in part.position))
        if isinstance(part, Coordinate):
            form = part.form.substitute(values)
            return Coordinate(form, part.type) if form.terms else Constant(form.offset, part.type)
        return _selected(part) if isinstance(part, Apply) else part

    return rewritten(term, change)
