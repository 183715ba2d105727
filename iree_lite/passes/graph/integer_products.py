"""Turn a contraction of quantized values into a sum of byte products, which dot instructions compute.

    sum(sa * (a - za) * sb * (b - zb))   =>   sa * sb * (sum(a * b) - za * sum(b) - zb * (sum(a) - n * za))

The sums are exact, in i32. Those of weights are folded later. Pads are filled with the zero point instead.
If the CPU's instruction wants the other signedness, 128 is added to one factor and to its zero point.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from math import prod

from xdsl.dialects.builtin import ModuleOp, i8, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.traits import is_side_effect_free

from iree_lite.analysis import structured
from iree_lite.analysis.access import source_element
from iree_lite.analysis.index import Index, Symbol, apply_map, loop_indices, product
from iree_lite.analysis.network import is_heavy, is_weight, moved_operand, trips_per_element, window_loops
from iree_lite.analysis.schedule import KEY, schedule_of
from iree_lite.analysis.values import Facts, bits_of, element_of, is_integer, static_shape
from iree_lite.dialects.upstream import arith, linalg
from iree_lite.passes.base import Pass
from iree_lite.passes.graph.decoding import substituted
from iree_lite.passes.graph.group_products import will_be_merged
from iree_lite.passes.graph.quantized_factors import Factor, FactorMatcher
from iree_lite.passes.graph.scalar_terms import (
    Apply,
    Constant,
    Element,
    Term,
    binary,
    body_term,
    elements_of,
    fits,
    loops_of,
    range_of_type,
    value_range,
)
from iree_lite.passes.graph.term_nests import emit, numbered_generic
from iree_lite.passes.graph.weight_words import resized
from iree_lite.rewrite import editing, shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.conversions import converted
from iree_lite.rewrite.elements import map_elements, moved_alike
from iree_lite.rewrite.generics import accesses, why_operands_pinned
from iree_lite.support.diagnostics import missed, remark
from iree_lite.target.dots import dot_group
from iree_lite.target.machines import Options, Target

WORTH_A_PASS = 16
"""If each element of a factor is in this many products, a faster dot pays for one more pass over it."""


def quantized_factors(op: linalg.StructuredOp, facts: Facts) -> list[Factor] | None:
    """For `total + a * b` where `a` and `b` are quantized inputs 0 and 1: those two."""
    combiners, total = structured.combiners(op), op.body.block.args[-1]
    is_sum = combiners and len(op.outputs) == 1 and isinstance(combiners[0].op, arith.AddfOp | arith.AddiOp)
    if not combiners or not is_sum or bits_of(total.type) < 32 or not is_side_effect_free(op):
        return None
    [addend] = [operand for operand in combiners[0].op.operands if operand is not total]
    term = body_term(op, addend, loop_indices(structured.domain(op, facts)))
    if not isinstance(term, Apply) or term.cls not in (arith.MulfOp, arith.MuliOp):
        return None

    matcher, found = FactorMatcher(op, structured.independent_loops(op) or (), facts), {}
    for operand in term.operands:
        if (factor := matcher.match(operand, may_wrap=total.type == i32)) is None:
            return None
        found[factor.stored.route[0][1]] = factor
    return [found[0], found[1]] if set(found) == {0, 1} else None


def _length(op: linalg.StructuredOp, facts: Facts) -> Index:
    """The products in one sum."""
    parallel = structured.independent_loops(op) or ()
    return product(size for dim, size in enumerate(structured.domain(op, facts)) if dim not in parallel)


def why_not_integer(
    op: linalg.StructuredOp, factors: Sequence[Factor], facts: Facts, options: Options
) -> str | None:
    total = element_of(op.outputs[0].type)
    if options.strict_fp and not is_integer(total):
        return "--strict-fp keeps the rounding of each float product"
    if KEY in op.attributes and not schedule_of(op, len(op.iterators)).hint:
        return f"a {KEY} fixes its operands"
    largest = _length(op, facts).high * prod(max(map(abs, factor.span)) for factor in factors)
    if total != i32 and not fits((-largest, largest), range_of_type(32)):
        return "the sum might not fit in 32 bits"
    return why_operands_pinned(op)


def _is_stored_weight(factor: Factor) -> bool:
    """Whether the stored values are known at compile time, perhaps after an op that shifts them."""
    sources = [element.source for element in elements_of(factor.stored)]
    if len(sources) == 1 and isinstance(shift := sources[0].owner, linalg.StructuredOp):
        sources = list(shift.inputs)
    return bool(sources) and all(map(is_weight, sources))


def factor_to_flip(op: linalg.StructuredOp, factors: Sequence[Factor], target: Target) -> int | None:
    """The factor whose signedness should change, so that the CPU can multiply four bytes at a time."""

    def group(flipped: int | None) -> int:
        lhs, rhs = ("ui8" if each.is_unsigned != (n == flipped) else "si8" for n, each in enumerate(factors))
        return dot_group(target, lhs, rhs)

    def passes(flipped: int) -> list[int]:
        """The factors that take one more pass at run time: this to change it, and the other for its sums."""
        wanted = [flipped] if factors[flipped].zero else [flipped, 1 - flipped]
        return [n for n in wanted if not _is_stored_weight(factors[n])]

    choices = [n for n in (0, 1) if group(n) > group(None) and bits_of(factors[n].stored.type) >= 8]
    choices = [n for n in choices if all(trips_per_element(op, m) >= WORTH_A_PASS for m in passes(n))]
    # Changing an activation joins the op that made it, and its sums would be an op of their own.
    return min(choices, key=lambda n: (1 - n in passes(n), len(passes(n))), default=None)


def _stored_tensor(b: Builder, stored: Element | Apply) -> SSAValue:
    """A tensor with the stored values. They may be a step in the body of an elementwise op."""
    if isinstance(stored, Element):
        return stored.source
    assert stored.origin is not None and isinstance(stored.origin.owner, Operation)
    op, (user, number), origin = stored.origin.owner.parent_op(), stored.route[-1], stored.origin
    assert isinstance(op, linalg.StructuredOp)
    result = user.operands[number]
    output = shaped.empty_like(b, result, stored.type), op.maps[len(op.inputs) + op.results.index(result)]

    def body(elements: list[SSAValue]) -> list[SSAValue]:
        mapping: dict[SSAValue, SSAValue] = dict(zip(op.body.block.args, elements))
        editing.inline(b, op.body.block, mapping)
        return [mapping[origin]]

    made = shaped.generic(b, accesses(op), [output], body)
    editing.erase_dead(made.body.block.ops)
    return made.results[0]


def narrow_operand(b: Builder, factor: Factor, is_flipped: bool) -> SSAValue:
    """The stored values in the shape of the contraction's operand: the route's ops again, on bytes."""
    value = _stored_tensor(b, factor.stored)

    def narrowed(number: SSAValue) -> SSAValue:
        number = converted(b, number, element)
        return b.binary(arith.XOrIOp, number, b.constant(-128, i8)) if is_flipped else number

    def stored_border(fill: Term) -> SSAValue:
        if isinstance(fill, Constant):
            return b.constant(fill.value + 128 * is_flipped, element)
        return narrowed(emit(b, fill, {}))

    element = element_of(value.type) if bits_of(value.type) < 8 else i8
    if is_flipped or element != element_of(value.type):
        value = map_elements(b, value, element, narrowed)

    route = factor.stored.route
    for (user, position), (op, number) in reversed(list(pairwise(route))):
        border = stored_border(factor.fills[op]) if op in factor.fills else None
        value = moved_alike(b, user.operands[position], number, value, border)
    return value


class _Nest:
    """Builds generics on some of a contraction's loops, which are known by their numbers."""

    def __init__(self, b: Builder, op: linalg.StructuredOp) -> None:
        self.b, self.sizes = b, structured.domain(op, b.facts)
        self.point, self.parallel = loop_indices(self.sizes), structured.independent_loops(op) or []
        self.has_window = bool(window_loops(op))

    def _empty(self, dims: Sequence[int], element: Attribute) -> Element:
        empty = shaped.empty(self.b, [self.sizes[dim] for dim in dims], element)
        return Element(empty, tuple(self.point[dim] for dim in dims))

    def generic(self, term: Term, output: Element, dims: Sequence[int]) -> Element:
        sizes = [self.sizes[dim] for dim in dims]
        renumbered = dict(zip(map(Symbol, dims), loop_indices(sizes)))
        written = Element(output.source, tuple(at.substitute(renumbered) for at in output.position))
        iterators = ["parallel" if dim in self.parallel else "reduction" for dim in dims]
        term = substituted(term, renumbered)
        made = numbered_generic(self.b, term, written, sizes, iterators, has_window=self.has_window)
        return Element(made.results[0], output.position)

    def sum_of(self, factors: Sequence[tuple[Element, bool]]) -> Element:
        """The i32 sum of the product of bytes, each with whether it is unsigned."""
        used = {dim for element, _ in factors for dim in loops_of(element)}
        dims = [n for n in range(len(self.sizes)) if len(factors) == 2 or n in used or n not in self.parallel]
        empty = self._empty([dim for dim in self.parallel if dim in dims], i32)
        total = replace(empty, source=shaped.fill(self.b, self.b.constant(0, i32), empty.source))
        wide = (resized(element, i32, not is_unsigned) for element, is_unsigned in factors)
        term = binary(arith.AddiOp, total, reduce(partial(binary, arith.MuliOp), wide))
        return self.generic(term, total, dims)

    def stored(self, term: Term) -> Term:
        """The term through a tensor, so that it is computed once for all the loops that it ignores."""
        dims = [dim for dim in self.parallel if dim in loops_of(term)]
        return (
            self.generic(term, self._empty(dims, term.type), dims)
            if dims and isinstance(term, Apply)
            else term
        )


def _flipped_zero(factor: Factor, facts: Facts) -> Term | None:
    zero = binary(
        arith.AddiOp, factor.zero or Constant(0, i32), Constant(-128 if factor.is_unsigned else 128, i32)
    )
    return None if value_range(zero, facts) == (0, 0) else zero


def _before_broadcast(element: Element, facts: Facts) -> Element:
    """A weight that is broadcast to a batch has the same sums for all of it, which can then be folded."""
    op = element.source.owner
    source = moved_operand(op) if isinstance(op, linalg.StructuredOp) else None
    if source is None or not 0 < len(static_shape(source)) < len(element.position):
        return element
    assert isinstance(op, Operation)
    found = source_element(op, element.position, facts)
    return Element(*found) if found else element


def multiply_integers(op: linalg.StructuredOp, factors: Sequence[Factor], flipped: int | None) -> None:
    b = Builder(op)
    nest = _Nest(b, op)

    def element(number: int, value: SSAValue) -> Element:
        return Element(value, tuple(apply_map(op.maps[number], nest.point)))

    def narrow_element(number: int, factor: Factor) -> Element:
        return _before_broadcast(element(number, narrow_operand(b, factor, number == flipped)), b.facts)

    lhs, rhs = (
        (narrow_element(n, factor), factor.is_unsigned != (n == flipped)) for n, factor in enumerate(factors)
    )
    lhs_zero, rhs_zero = (
        _flipped_zero(factor, b.facts) if n == flipped else factor.zero for n, factor in enumerate(factors)
    )

    # The corrections come first, so that they are ready when the products' tiles are.
    corrections: list[Term] = []
    if lhs_zero:
        corrections.append(nest.stored(binary(arith.MuliOp, lhs_zero, nest.sum_of([rhs]))))
    if rhs_zero:
        lhs_sum: Term = nest.sum_of([lhs])
        if lhs_zero:
            length = Apply(arith.IndexCastOp, [Element(b.index(_length(op, b.facts)))], i32)
            lhs_sum = binary(arith.SubiOp, lhs_sum, binary(arith.MuliOp, length, lhs_zero))
        corrections.append(binary(arith.MuliOp, rhs_zero, lhs_sum))
    scales = [factor.scale for factor in factors if factor.scale]
    if len(scales) == 2:
        scales = [binary(arith.MulfOp, *scales)]
    scales = [*map(nest.stored, scales)]

    products = nest.sum_of([lhs, rhs])
    assert isinstance(products.source.owner, Operation)
    products.source.owner.attributes.update(op.attributes)
    total: Term = products
    for correction in corrections:
        total = binary(arith.SubiOp, total, correction)
    init = element(len(op.inputs), op.outputs[0])
    if init.type != i32:
        total = Apply(arith.ExtSIOp if is_integer(init.type) else arith.SIToFPOp, [total], init.type)
    for scale in scales:
        total = binary(arith.MulfOp, total, scale)
    total = binary(arith.AddiOp if is_integer(init.type) else arith.AddfOp, total, init)

    remark(op, "its sum is computed on 8-bit integers")
    output = replace(init, source=shaped.empty_like(b, init.source))
    editing.replace(op, [nest.generic(total, output, nest.parallel).source])


def _is_plain(op: linalg.StructuredOp, factors: Sequence[Factor]) -> bool:
    """Whether an op already sums the products of its two inputs' bytes in i32."""
    is_direct = all(len(each.stored.route) == 1 and bits_of(each.stored.type) <= 8 for each in factors)
    return is_direct and element_of(op.outputs[0].type) == i32 and structured.factors(op) is not None


@dataclass(frozen=True)
class FindIntegerProducts(Pass):
    """Move scales and zero points out of the contractions of 8-bit values, and sum the rest in i32."""

    name = "find-integer-products"

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in editing.find(module, linalg.StructuredOp):
            facts = Facts()
            is_candidate = structured.on_tensors(op) and is_heavy(op) and 0 not in op.loop_sizes
            if not is_candidate or not (factors := quantized_factors(op, facts)):
                continue
            flipped = factor_to_flip(op, factors, options.target)
            if (flipped is None and _is_plain(op, factors)) or will_be_merged(op, options.target):
                continue
            if reason := why_not_integer(op, factors, facts, options):
                missed(op, f"its sum is not computed on 8-bit integers: {reason}")
            else:
                multiply_integers(op, factors, flipped)
