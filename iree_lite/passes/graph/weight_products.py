"""A contraction as terms in loops that can be split, so that the weight's stored tensors are read plainly."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import gcd, prod

from xdsl.ir import BlockArgument
from xdsl.traits import is_side_effect_free

from iree_lite.analysis import structured
from iree_lite.analysis.index import Index, Symbol, apply_map
from iree_lite.analysis.network import is_heavy
from iree_lite.analysis.values import Facts, bits_of, is_integer, is_static, typical_size
from iree_lite.dialects import flow
from iree_lite.dialects.upstream import arith, linalg
from iree_lite.passes.graph.decoding import Decoder, forms_of, parts_of, stored_elements, substituted
from iree_lite.passes.graph.lookups import contents_key
from iree_lite.passes.graph.scalar_terms import Apply, Coordinate, Element, Term, body_term
from iree_lite.passes.graph.term_nests import Loop, calls_in, loops_in
from iree_lite.passes.graph.weights import table_of
from iree_lite.rewrite.generics import why_pinned


@dataclass
class Product:
    """`total += activation * weight`."""

    op: linalg.StructuredOp
    weight: Term
    """In `parallel` and `reduction`."""
    activation: Term
    """In the op's own loops."""
    total: Element
    parallel: list[Loop]
    """In the order of the result's axes."""
    own_reduction: Sequence[Loop]
    reduction: list[Loop]
    """The parts of the op's own reduction loops, in order."""
    in_parts: dict[Symbol, Index] = field(default_factory=dict)
    """Each of the op's own reduction loops, as a form of its parts."""
    in_own: dict[Symbol, Index] = field(default_factory=dict)
    """The reverse."""

    def copy(self) -> "Product":
        return replace(self, reduction=list(self.reduction), in_own=dict(self.in_own))

    @property
    def main(self) -> Element:
        """The stored element that differs from one weight to the next, unlike a scale."""
        return stored_elements(self.weight)[0]

    @property
    def is_constant(self) -> bool:
        return table_of(self.main.source) is not None

    @property
    def key(self) -> Hashable:
        return contents_key(self.main.source)

    @property
    def is_narrow(self) -> bool:
        return is_integer(self.main.type) or bits_of(self.main.type) < bits_of(self.total.type)

    @property
    def column(self) -> Loop | None:
        """The last parallel loop that picks another weight for the same activation."""
        shared = loops_in(forms_of(self.activation), self.parallel)
        own = [loop for loop in loops_in(self.main.position, self.parallel) if loop not in shared]
        return own[-1] if own else None

    @property
    def row_sizes(self) -> list[Index]:
        """Those of the parallel loops that read the same weights again."""
        own = loops_in(forms_of(self.weight), self.parallel)
        return [loop.size for loop in self.parallel if loop not in own]

    @property
    def rows(self) -> int:
        """For how many results each weight is read. An unknown size counts as a typical one."""
        return prod(map(typical_size, self.row_sizes))

    @property
    def weight_count(self) -> int:
        loops = loops_in(forms_of(self.weight), [*self.parallel, *self.reduction])
        return prod(loop.trips for loop in loops)

    def field_loops(self, loops: Sequence[Loop]) -> list[Loop]:
        """Those of the loops that choose among the bits of a stored element."""
        return loops_in((part.form for part in parts_of(self.weight) if isinstance(part, Coordinate)), loops)

    def split(self, loop: Loop, trips: int) -> Loop:
        """Split a reduction loop, and return its inner part, which has so many trips."""
        if trips == loop.trips:
            return loop
        outer, inner = Loop(Index(loop.trips // trips)), Loop(Index(trips))
        values, at = {loop.symbol: outer.index * trips + inner.index}, self.reduction.index(loop)
        self.reduction[at : at + 1] = outer, inner
        self.weight = substituted(self.weight, values)
        self.in_parts = values | {own: form.substitute(values) for own, form in self.in_parts.items()}
        whole = self.in_own.pop(loop.symbol, loop.index)
        self.in_own |= {outer.symbol: whole // trips, inner.symbol: whole % trips}
        return inner

    def _next_split(self) -> tuple[Loop, int] | None:
        for call in calls_in(forms_of(self.weight)):
            divisor = call.arguments[-1].constant if call.kind in ("floordiv", "mod") else None
            for loop in self.reduction:
                step = call.arguments[0].terms.get(loop.symbol, 0)
                trips = divisor // gcd(divisor, step) if divisor and step > 0 else 0
                if 1 < trips < loop.trips and loop.trips % trips == 0:
                    return loop, trips
        return None

    def split_at_groups(self) -> bool:
        """Split loops until no index divides one. Returns whether that was possible."""
        while found := self._next_split():
            self.split(*found)
        divided = (form for call in calls_in(forms_of(self.weight)) for form in call.arguments)
        return not loops_in(divided, self.reduction)


def trips_of(loops: Sequence[Loop]) -> list[dict[Symbol, Index]]:
    """Each trip of some loops, as their values."""
    points = product(*(map(Index, range(loop.trips)) for loop in loops))
    return [dict(zip((loop.symbol for loop in loops), point)) for point in points]


def _is_stored(element: Element) -> bool:
    """Whether a tensor comes from outside the function, as a weight does."""
    is_passed = isinstance(element.source, BlockArgument) or isinstance(
        element.source.owner, flow.TensorLoadOp
    )
    return is_passed or table_of(element.source) is not None


def _factors(op: linalg.StructuredOp, loops: Sequence[Loop]) -> Sequence[Term]:
    """For a body `total + a * b`, the terms `a` and `b`."""
    combiners = structured.combiners(op)
    if not combiners or len(combiners) != 1 or not isinstance(combiners[0].op, arith.AddfOp | arith.AddiOp):
        return ()
    [value] = [x for x in combiners[0].op.operands if x is not op.body.block.args[-1]]
    term = body_term(op, value, [loop.index for loop in loops])
    return term.operands if isinstance(term, Apply) and term.cls in (arith.MulfOp, arith.MuliOp) else ()


def weight_product(op: linalg.StructuredOp, facts: Facts) -> Product | None:
    """The op as a product with a constant, or else with the passed tensor that it reads least often."""
    is_candidate = (
        structured.on_tensors(op) and is_heavy(op) and not why_pinned(op) and 0 not in op.loop_sizes
    )
    if not is_candidate or not is_side_effect_free(op):
        return None
    loops, order = [*map(Loop, structured.domain(op, facts))], structured.independent_loops(op) or []
    parallel = [loops[dim] for dim in order]
    reduction = [loop for loop in loops if loop not in parallel]
    total = Element(op.outputs[0], tuple(apply_map(op.maps[-1], [loop.index for loop in loops])))
    factors, static = _factors(op, loops), {loop.symbol for loop in loops if not loop.size.terms}

    if not all(loop.symbol in static for loop in reduction):
        return None

    pairs = zip(factors, reversed(factors))
    candidates = [Product(op, *pair, total, parallel, reduction, list(reduction)) for pair in pairs]
    found: list[Product] = []
    for candidate in sorted(candidates, key=lambda each: each.rows):
        if found and found[0].is_constant and found[0].rows < candidate.rows:
            break  # Decoding an activation takes long, and cannot lower its rows.
        weight = Decoder(facts).of(candidate.weight)
        if weight is None or not (elements := stored_elements(weight)) or not _is_stored(elements[0]):
            continue
        is_known = all(form.symbols() <= static for form in forms_of(weight))
        decoded = replace(candidate, weight=weight)
        if is_known and all(is_static(element.source) for element in elements) and decoded.column:
            found.append(decoded)
    return min(found, key=lambda each: (not each.is_constant, each.rows), default=None)
