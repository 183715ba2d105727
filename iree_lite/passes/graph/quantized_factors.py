"""Recognise a contraction's factor as `scale * (stored - zero)`, where `stored` has at most 8 bits.

It is read off the arithmetic and the ranges of its values, through any elementwise ops, reshapes, slices and
pads. The scale and the zero point may vary along the contraction's parallel loops, but not along its sum.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from xdsl.dialects.builtin import f32, f64, i32
from xdsl.ir import Operation

from iree_lite.analysis.values import Facts, bits_of, constant_of, is_integer, is_tensor
from iree_lite.dialects.upstream import arith, linalg
from iree_lite.passes.graph.scalar_terms import (
    MAX_DEPTH,
    Apply,
    Constant,
    Element,
    Range,
    Term,
    fits,
    is_padded,
    loops_of,
    range_of_type,
    unfolded,
    value_range,
    within,
)
from iree_lite.rewrite.pads import uniform_pad

_FROM_SIGNED = arith.ExtSIOp, arith.SIToFPOp
_FROM_UNSIGNED = arith.ExtUIOp, arith.UIToFPOp
_EXACT_IN_F32 = (-(1 << 24), 1 << 24)


@dataclass(frozen=True)
class Factor:
    stored: Element | Apply
    """An integer whose value fits in 8 bits. Its route leads back to the contraction."""
    is_unsigned: bool
    span: Range
    """The range of `stored - zero`."""
    zero: Term | None = None
    """An i32."""
    scale: Term | None = None
    fills: Mapping[Operation, Term] = field(default_factory=dict)
    """For each pad on the route, the stored value of its border, as an i32."""

    @property
    def stored_range(self) -> Range:
        return range_of_type(min(bits_of(self.stored.type), 8), self.is_unsigned)


def as_i32(term: Term, is_unsigned: bool = False) -> Term:
    if term.type == i32:
        return term
    extension = arith.ExtUIOp if is_unsigned else arith.ExtSIOp
    return Apply(extension if bits_of(term.type) < 32 else arith.TruncIOp, [term], i32)


class FactorMatcher:
    def __init__(self, contraction: linalg.StructuredOp, parallel: Collection[int], facts: Facts) -> None:
        self.contraction, self.parallel, self.facts = contraction, parallel, facts

    def match(self, term: Term, may_wrap: bool, depth: int = MAX_DEPTH) -> Factor | None:
        """`may_wrap` says that only the low 32 bits of the term matter."""
        is_exact_type = is_integer(term.type) or term.type in (f32, f64)
        if depth == 0 or not is_exact_type or not isinstance(term, Element | Apply):
            return None
        if isinstance(term, Apply):
            return self._arithmetic(term, may_wrap, depth - 1) or self._by_range(term)
        inner = unfolded(term, self.facts) if is_tensor(term.source) else None
        factor = inner and self.match(inner, may_wrap, depth - 1)
        if factor and is_padded(term):
            factor = self._padded(factor, term)
        return factor or self._by_range(term)

    def _stored(self, term: Term, is_unsigned: bool) -> Factor | None:
        """The term as the stored value itself, if a tensor holds it or could."""
        if not isinstance(term, Element | Apply) or not term.route:
            return None
        if isinstance(term, Element) and not is_tensor(term.source):
            return None
        return Factor(term, is_unsigned, value_range(term, self.facts, is_unsigned))

    def _by_range(self, term: Term) -> Factor | None:
        """A wide integer whose values fit in a byte."""
        if is_integer(term.type) and bits_of(term.type) > 8:
            span = value_range(term, self.facts)
            for is_unsigned in (False, True):
                if fits(span, range_of_type(8, is_unsigned)):
                    return self._stored(term, is_unsigned)
        return None

    def _arithmetic(self, term: Apply, may_wrap: bool, depth: int) -> Factor | None:
        first, last = term.operands[0], term.operands[-1]
        if term.cls in (*_FROM_SIGNED, *_FROM_UNSIGNED):
            is_unsigned = term.cls in _FROM_UNSIGNED
            if bits_of(first.type) <= 8:
                return self._stored(first, is_unsigned)
            factor = self.match(first, False, depth)
            is_kept = factor and (factor.span[0] >= 0 or not is_unsigned) and fits(factor.span, _EXACT_IN_F32)
            return factor if is_kept else None
        if term.cls in (arith.SubiOp, arith.SubfOp):
            zero = self._integer(last)
            factor = zero and self.match(first, may_wrap, depth)
            return factor and zero and self._shifted(factor, *zero, term, may_wrap)
        if term.cls is arith.MulfOp:
            for value, other in ((first, last), (last, first)):
                scale = within(other, self.parallel, self.facts)
                if scale and (factor := self.match(value, False, depth)):
                    scale = Apply(arith.MulfOp, [factor.scale, scale], scale.type) if factor.scale else scale
                    return replace(factor, scale=scale)
        return None

    def _integer(self, term: Term) -> tuple[Term, Range] | None:
        """A whole number that the sum does not vary, as an i32 with its range."""
        found, is_unsigned = within(term, self.parallel, self.facts), False
        for _ in range(MAX_DEPTH):
            if not isinstance(found, Element) or is_integer(found.type) or is_padded(found):
                break
            found = unfolded(found, self.facts)
        if isinstance(found, Apply) and found.cls in (arith.SIToFPOp, arith.UIToFPOp):
            is_unsigned = found.cls is arith.UIToFPOp
            found = within(found.operands[0], self.parallel, self.facts)
        if isinstance(found, Constant) and not is_integer(found.type):
            is_whole = float(found.value).is_integer() and abs(found.value) <= _EXACT_IN_F32[1]
            found = Constant(int(found.value), i32) if is_whole else None
        if found is None or not is_integer(found.type) or found.type.name == "index":
            return None
        span = value_range(found, self.facts, is_unsigned)
        return Constant(span[0], i32) if span[0] == span[1] else as_i32(found, is_unsigned), span

    def _shifted(
        self, factor: Factor, zero: Term, zeros: Range, term: Apply, may_wrap: bool
    ) -> Factor | None:
        span = factor.span[0] - zeros[1], factor.span[1] - zeros[0]
        exact = range_of_type(bits_of(term.type)) if is_integer(term.type) else _EXACT_IN_F32
        if factor.scale or not (may_wrap or (fits(span, exact) and fits(zeros, exact))):
            return None
        if zeros == (0, 0):
            return factor
        return replace(
            factor, span=span, zero=Apply(arith.AddiOp, [factor.zero, zero], i32) if factor.zero else zero
        )

    def _padded(self, factor: Factor, term: Element) -> Factor | None:
        """The factor under a pad, if its border is 0, for which the zero point can stand."""
        pad = uniform_pad(term.source)
        end = pad and pad.region.block.last_op
        if not pad or not end or constant_of(end.operands[0]) != 0:
            return None
        fill = factor.zero or Constant(0, i32)
        if loops_of(fill) or not fits(value_range(fill, self.facts), factor.stored_range):
            return None
        # On the border there is no scale to read, if that varies along a padded axis.
        padded = (at for at, *amounts in zip(term.position, *self.facts.padding(pad)) if amounts != [0, 0])
        if factor.scale and loops_of(factor.scale) & {symbol.key for at in padded for symbol in at.symbols()}:
            return None
        span = min(factor.span[0], 0), max(factor.span[1], 0)
        return replace(factor, span=span, fills={**factor.fills, pad: fill})
