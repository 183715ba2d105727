"""How many float operations a tiled loop nest does, and how many bytes it must move.

A count is a sum of terms. A term is an index form, summed over the trips of the loops around an op. The
sizes that it leaves open are filled in after a run.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import AnyFloat, VectorType, f64
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.index import Atom, Index, Symbol, clamp, product
from iree_lite.analysis.structured import domain, is_read, spread_value
from iree_lite.analysis.values import CMPI, RESHAPES, Facts, bytes_of, element_of, is_array, unknown
from iree_lite.dialects.own import DotProduct
from iree_lite.dialects.upstream import arith, linalg, memref, scf, tensor
from iree_lite.rewrite.editing import needed_values
from iree_lite.support.walking import all_ops

Sizes = Mapping[Symbol, int]

_NO_ARITHMETIC = ("constant", "select", "bitcast", "extf", "truncf", "sitofp", "uitofp")
_OPERATIONS = {"math.fma": 2, "vector.fma": 2}
_MAX_POINTS = 2**22
"""The most trips that are gone through, where an op's size depends on the trip. They take about a second."""
_CALLS = {
    "floordiv": np.floor_divide,
    "mod": np.mod,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
}


class Loop(NamedTuple):
    counter: Symbol
    start: Index
    stop: Index
    step: Index


def _value(form: Index, values: Mapping[Symbol, Any]) -> Any:
    def atom_value(atom: Atom) -> Any:
        if isinstance(atom, Symbol):
            return values[atom]
        return reduce(_CALLS[atom.kind], (_value(argument, values) for argument in atom.arguments))

    return form.offset + sum(factor * atom_value(atom) for atom, factor in form.terms.items())


@dataclass(frozen=True)
class Term:
    amount: Index
    loops: tuple[Loop, ...] = ()
    """Outermost first."""

    def symbols(self) -> set[Symbol]:
        bounds = (form for loop in self.loops for form in (loop.start, loop.stop, loop.step))
        return set().union(*(form.symbols() for form in (self.amount, *bounds)))

    def total(self, sizes: Sizes) -> float:
        """NaN if it depends on something that is not in `sizes`, such as a loaded value."""
        needed = self.symbols()
        if not needed <= {*sizes, *(loop.counter for loop in self.loops)}:
            return np.nan
        values: dict[Symbol, Any] = {symbol: np.full(1, float(sizes[symbol])) for symbol in needed & {*sizes}}
        weights = np.ones(1)  # One for each combination of the counters so far that matter.
        for counter, *bounds in self.loops:
            start, stop, step = (np.zeros(len(weights)) + _value(form, values) for form in bounds)
            trips = np.maximum((stop - start) / np.maximum(step, 1), 0)
            if counter not in needed:  # A last tile that overlaps the one before counts by what is new.
                weights = weights * trips
                continue
            if (trips := np.ceil(trips).astype(np.int64)).sum() > _MAX_POINTS:
                return np.nan
            number = np.arange(trips.sum()) - np.repeat(np.cumsum(trips) - trips, trips)
            values = {symbol: np.repeat(value, trips) for symbol, value in values.items()}
            values[counter] = np.repeat(start, trips) + number * np.repeat(step, trips)
            weights = np.repeat(weights, trips)
        return float(np.sum(weights * _value(self.amount, values)))


def total(terms: Iterable[Term], sizes: Sizes) -> float:
    return sum(term.total(sizes) for term in terms)


@dataclass(frozen=True)
class Traffic:
    """The bytes of one array that a nest touches. None counts twice."""

    whole: Term
    accesses: Sequence[Term]

    def total(self, sizes: Sizes) -> float:
        return float(np.fmin(self.whole.total(sizes), total(self.accesses, sizes)))


def operations_of(op: Operation) -> int:
    """The operations of a float op or a dot product, on scalars or vectors. A math function counts as one."""
    dialect, _, name = op.name.partition(".")
    if not op.results or is_array(op.results[0]):
        return 0
    type = op.results[0].type
    lanes = type.element_count() if isinstance(type, VectorType) else 1
    if isinstance(op, DotProduct):
        return lanes * 2 * op.group
    if not isinstance(element_of(type), AnyFloat):
        return 0
    return lanes * _OPERATIONS.get(op.name, int(dialect in ("arith", "math") and name not in _NO_ARITHMETIC))


def is_double(op: Operation) -> bool:
    """Whether an op does arithmetic in f64, for which the peak is half as high."""
    return any(operations_of(each) and element_of(each.results[0].type) == f64 for each in all_ops(op))


def _stored(value: SSAValue) -> SSAValue | None:
    """The array in memory behind pads, broadcasts and reshapes. A fill or an empty tensor has none."""
    while is_array(value) and not isinstance(op := value.owner, tensor.EmptyOp):
        source = op.operands[0] if isinstance(op, tensor.PadOp | RESHAPES) else spread_value(op)
        if source is None:
            return value
        value = source
    return None


class Counter:
    """Counts for the ops of one nest, which are `roots` and all that is in them."""

    def __init__(self, roots: Sequence[Operation], facts: Facts) -> None:
        self.roots, self.facts = roots, facts
        self.ops = [op for root in roots for op in all_ops(root)]
        self._inside = set(self.ops)
        self._loops_read: dict[SSAValue, frozenset[int]] = {}
        """For each value in a linalg op's body, the loops that it changes with."""
        for op in self.ops:
            self._note_loops_read(op)

    def _note_loops_read(self, op: Operation) -> None:
        if isinstance(op, linalg.StructuredOp):
            for argument, indexing in zip(op.body.block.args, op.maps):
                loops = indexing.used_dims() if argument.index < len(op.inputs) else range(len(op.iterators))
                self._loops_read[argument] = frozenset(loops)
        elif isinstance(op, linalg.IndexOp):
            self._loops_read[op.results[0]] = frozenset([op.dim.value.data])
        else:
            self._loops_read.update(dict.fromkeys(op.results, self._loops_of(op)))

    def _loops_of(self, op: Operation) -> frozenset[int]:
        return frozenset().union(*(self._loops_read.get(value, ()) for value in op.operands))

    def is_outside(self, value: SSAValue) -> bool:
        owner = value.owner
        return (owner if isinstance(owner, Operation) else owner.parent_op()) not in self._inside

    def _truth(self, condition: SSAValue) -> Index:
        """A form that is 1 where a condition holds, and else 0."""
        op = condition.owner
        if isinstance(op, arith.AndIOp):
            return product(map(self._truth, op.operands))
        if not isinstance(op, arith.CmpiOp):
            return unknown(condition) * unknown(condition)
        gap = self.facts.of(op.operands[0]) - self.facts.of(op.operands[1])
        less, greater = clamp(-gap, 0, 1), clamp(gap, 0, 1)
        forms = {"lt": less, "gt": greater, "ge": 1 - less, "le": 1 - greater, "ne": less + greater}
        return forms.get(CMPI[op.predicate.value.data][-2:], 1 - less - greater)

    def _loops_made_by(self, op: Operation) -> Iterator[Loop]:
        counters = op.regions[0].block.args
        if isinstance(op, scf.ForallOp):
            for counter, *bounds in zip(counters, *self.facts.forall_bounds(op)):
                yield Loop(Symbol(counter), *bounds)
        else:
            yield Loop(Symbol(counters[0]), *map(self.facts.of, op.operands[:3]))

    def each_time(self, op: Operation, amount: Index) -> Term:
        """An amount for each time that an op runs. In a linalg op, that is whenever its operands change."""
        loops: list[Loop] = []
        read = self._loops_of(op)
        while (parent := op.parent_op()) in self._inside and parent is not None:
            if isinstance(parent, linalg.StructuredOp):
                amount *= product(size for dim, size in enumerate(domain(parent, self.facts)) if dim in read)
            elif isinstance(parent, scf.ForOp | scf.ForallOp):
                loops[:0] = self._loops_made_by(parent)
            elif isinstance(parent, scf.IfOp):
                truth = self._truth(parent.operands[0])
                amount *= truth if op.parent_region() is parent.regions[0] else 1 - truth
            elif not isinstance(parent, scf.InParallelOp):  # Nothing says how often its region runs.
                amount *= Index.of(Symbol(parent))
            op = parent
        return Term(amount, tuple(loops))

    def operations(self, ops: Iterable[Operation]) -> list[Term]:
        """The float operations of some of the nest's ops, without those of the ops in their regions."""
        alike: dict[object, list[Operation]] = {}
        for op in filter(operations_of, ops):
            alike.setdefault((op.parent, self._loops_of(op)), []).append(op)
        return [self.each_time(same[0], Index(sum(map(operations_of, same)))) for same in alike.values()]

    def _bytes(self, value: SSAValue) -> Index:
        if isinstance(value.type, VectorType):
            return Index(value.type.element_count() * bytes_of(value.type.element_type))
        return product(self.facts.shape(value) if is_array(value) else ()) * bytes_of(value.type)

    def _accesses(self, value: SSAValue) -> Iterator[Term]:
        for use in value.uses:
            op = use.operation
            is_unread = isinstance(op, linalg.StructuredOp) and op.results and not is_read(op, use.index)
            is_kept = isinstance(op, tensor.InsertSliceOp) and use.index == 1
            if op not in self._inside or is_unread or is_kept or isinstance(op, tensor.DimOp | memref.DimOp):
                continue
            if isinstance(op, tensor.ExtractSliceOp | memref.SubviewOp | tensor.ExtractOp | memref.LoadOp):
                yield self.each_time(op, self._bytes(op.results[0]))
            else:
                yield Term(self._bytes(value))

    def traffic(self) -> list[Traffic]:
        """What the nest reads from outside, and what it gives. Its own scratch does not count."""
        accesses: dict[SSAValue, list[Term]] = {}
        for value in dict.fromkeys(value for root in self.roots for value in needed_values(root)):
            if self.is_outside(value) and (stored := _stored(value)):
                accesses.setdefault(stored, []).extend(self._accesses(value))
        last = self.roots[-1]
        written = last.operands[:1] if isinstance(last, tensor.InsertSliceOp) else last.results
        sizes = [Term(self._bytes(value)) for value in written if is_array(value)]
        reads = [Traffic(Term(self._bytes(value)), terms) for value, terms in accesses.items()]
        return [*reads, *(Traffic(size, [size]) for size in sizes)]
