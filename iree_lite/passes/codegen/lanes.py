"""Index forms across the lanes of a vector: their values, and the masks that bounds on them give.

The lane number is one more unknown of the index algebra. A form that does not mention it, nor any
vector, is the same in every lane and stays a scalar. So scalar code is the case of one lane.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import VectorType, i1, i32
from xdsl.ir import Attribute, SSAValue

from iree_lite.analysis.index import Atom, Call, Index, Symbol, clamp
from iree_lite.analysis.values import element_of, fits
from iree_lite.dialects.upstream import arith, vector
from iree_lite.rewrite.builder import INDEX, Builder, vector_type

LANE = Symbol("lane")


def _is_vector(symbol: Symbol) -> bool:
    return isinstance(symbol.key, SSAValue) and isinstance(symbol.key.type, VectorType)


def varies(form: Index) -> bool:
    return any(symbol == LANE or _is_vector(symbol) for symbol in form.symbols())


def lane_stride(form: Index) -> int | None:
    """The step from one lane's value to the next one's, if it is always the same."""
    return None if any(map(_is_vector, form.symbols())) else form.stride(LANE)


def in_lane(forms: Iterable[Index], lane: Index | int) -> tuple[Index, ...]:
    values = {LANE: Index.of(lane)}
    return tuple(form.substitute(values) for form in forms)


@dataclass(frozen=True)
class Lanes:
    width: int
    live: Index
    """How many of the first lanes stand for a trip of the loop. At least one does."""

    @property
    def number(self) -> Index:
        return Index.of(Symbol(LANE.key, 0, self.width - 1))

    @property
    def bounds(self) -> tuple[Index, ...]:
        """Forms that are negative in the lanes that are not live."""
        return () if self.live.low >= self.width else (self.live - 1 - self.number,)


ONE_LANE = Lanes(1, Index(1))


def _fits_32_bits(form: Index) -> bool:
    """Whether a form does, with the arguments of its calls. The terms of a sum may wrap."""
    calls = (atom for atom in form.terms if isinstance(atom, Call))
    return fits(form, 32) and all(_fits_32_bits(argument) for call in calls for argument in call.arguments)


def value_of(b: Builder, form: Index, width: int) -> SSAValue:
    """A form as an index, or as a vector of them if it varies.

    It is computed in 32 bits if it can be: few CPUs multiply, divide or compare wider lanes quickly.
    """
    if not varies(form):
        return b.index(form)
    if any(isinstance(atom, Call) for atom in form.terms) and _fits_32_bits(form):
        return b.cast(arith.IndexCastOp, _vector_of(b, form, width, i32), INDEX)
    return _vector_of(b, form, width, INDEX)


def _as(b: Builder, value: SSAValue, element: Attribute) -> SSAValue:
    """An index or an integer as either, by way of an index."""
    if element_of(value.type) not in (element, INDEX):
        value = b.cast(arith.IndexCastOp, value, INDEX)
    return value if element_of(value.type) == element else b.cast(arith.IndexCastOp, value, element)


def _vector_of(b: Builder, form: Index, width: int, element: Attribute) -> SSAValue:
    if not form.terms:
        return b.constant(form.offset, vector_type(element, width))
    same: dict[Atom, int] = {}
    by_lane: dict[Atom, int] = {}
    parts: list[SSAValue] = []
    type = vector_type(element, width)
    for atom, factor in form.terms.items():
        term = Index(0, {atom: 1})
        if not varies(term):
            same[atom] = factor
        elif term.symbols() == {LANE}:
            by_lane[atom] = factor
        else:
            part = _atom_value(b, atom, width, element)
            parts.append(part if factor == 1 else b.binary(arith.MuliOp, part, b.constant(factor, type)))
    if same:
        parts.append(b.splat(_as(b, b.index(Index(0, same)), element), width))
    if by_lane or form.offset:
        known = [Index(form.offset, by_lane)]
        parts.append(b.constant([in_lane(known, lane)[0].offset for lane in range(width)], type))
    total = parts[0]
    for part in parts[1:]:
        total = b.binary(arith.AddiOp, total, part)
    return total


_CALL_OPS = {"min": arith.MinSIOp, "max": arith.MaxSIOp, "mul": arith.MuliOp, "floordiv": arith.FloorDivSIOp}


def _atom_value(b: Builder, atom: Atom, width: int, element: Attribute) -> SSAValue:
    if not isinstance(atom, Call):
        value = atom.key
        assert isinstance(value, SSAValue)
        return _as(b, value, element)
    first, *others = (_vector_of(b, argument, width, element) for argument in atom.arguments)
    if atom.kind in ("floordiv", "mod") and atom.arguments[1].low < 1:
        others = [b.binary(arith.MaxSIOp, others[0], b.constant(1, first.type))]  # A dead lane may hold 0.
    if atom.kind in ("floordiv", "mod") and atom.arguments[0].low >= 0:
        return b.binary(arith.RemUIOp if atom.kind == "mod" else arith.DivUIOp, first, others[0])
    if atom.kind == "mod":
        whole = b.binary(arith.MuliOp, b.binary(arith.FloorDivSIOp, first, others[0]), others[0])
        return b.binary(arith.SubiOp, first, whole)
    for other in others:
        first = b.binary(_CALL_OPS[atom.kind], first, other)
    return first


def known_lanes(bounds: Iterable[Index], width: int) -> list[bool]:
    """For each lane, False if some bound is certain to be negative there."""
    alive = [True] * width
    for bound in bounds:
        if bound.low < 0:
            alive = [was and in_lane([bound], lane)[0].high >= 0 for lane, was in enumerate(alive)]
    return alive


def mask_of(b: Builder, bounds: Sequence[Index], width: int) -> SSAValue | None:
    """The lanes in which no bound is negative, or None if that is certain to be all."""
    bounds = [bound for bound in bounds if bound.low < 0]
    if not bounds:
        return None
    return b.shared(("mask", width, *bounds), lambda: _mask(b, bounds, width))


def _mask(b: Builder, bounds: Sequence[Index], width: int) -> SSAValue:
    type = vector_type(i1, width)
    fixed = [bound for bound in bounds if bound.symbols() <= {LANE}]
    alive = known_lanes(fixed, width)
    mask = b.constant(alive, type) if fixed else None
    if not any(alive):
        return b.constant(alive, type)
    for bound in bounds:
        if bound not in fixed and varies(bound):
            mask = b.both(mask, _lanes_within(b, bound, width))
    if (condition := b.all_nonnegative([bound for bound in bounds if not varies(bound)])) is not None:
        mask = b.select(condition, b.constant(1, type) if mask is None else mask, b.constant(0, type))
    assert mask is not None
    return mask


def _lanes_within(b: Builder, bound: Index, width: int) -> SSAValue:
    type, stride = vector_type(i1, width), lane_stride(bound)
    if stride not in (1, -1):
        return b.cmpi("sge", value_of(b, bound, width), b.constant(0, vector_type(INDEX, width)))
    [first] = in_lane([bound], 0)
    prefix = b.pure(
        vector.CreateMaskOp, [b.index(clamp(first + 1 if stride < 0 else -first, 0, width))], type
    )
    return prefix if stride < 0 else b.binary(arith.XOrIOp, prefix, b.constant(1, type))


def first_lane(b: Builder, value: SSAValue) -> SSAValue:
    return b.insert(vector.ExtractOp(value, [0], element_of(value.type))).results[0]
