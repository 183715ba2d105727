"""A builder that folds and shares values as it makes them, so that passes leave no clean-up behind.

    b = Builder(op)                          # new ops go before `op`, and take its location
    y = b.binary(arith.MulfOp, x, b.constant(0.5, x.type))
    [total] = b.loop(0, size, 1, [y], lambda i, carried: [...])

Scalars and vectors are built alike. `shaped.py` adds tensors and memrefs.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import TypeVar

from xdsl.dialects.builtin import (
    AffineMapAttr,
    AnyFloat,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    UnrealizedConversionCastOp,
    VectorType,
    i1,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap

from iree_lite.analysis.index import Atom, Call, Index, Symbol, to_affine, wrapped
from iree_lite.analysis.values import CMPF, CMPI, Facts, bits_of, constant_of, element_of
from iree_lite.dialects.upstream import affine, arith, memref, scf, tensor, vector
from iree_lite.dialects.upstream.common import signless, vector_type, with_element
from iree_lite.support.diagnostics import added_for

INDEX = IndexType()
Number = int | float
Op = TypeVar("Op", bound=Operation)


@lru_cache(4096)
def _number(value: int, type: IntegerType | IndexType = i64) -> IntegerAttr:
    return IntegerAttr(value, type)


def _literal(value: Number | Sequence[Number], type: Attribute) -> Attribute:
    element = element_of(type)
    values = list(value) if isinstance(value, Sequence) else [value]
    if isinstance(element, IntegerType | IndexType):
        values = [wrapped(int(v), bits_of(element)) for v in values]
        if not isinstance(type, VectorType):
            return _number(int(values[0]), element)
    elif not isinstance(type, VectorType):
        assert isinstance(element, AnyFloat)
        return FloatAttr(float(values[0]), element)
    return DenseIntOrFPElementsAttr.from_list(type, values)  # pyright: ignore


@dataclass
class _Scope:
    block: Block
    before: Operation | None
    known: dict[Hashable, SSAValue] = field(default_factory=dict)


class Builder:
    def __init__(self, before: Operation, facts: Facts | None = None) -> None:
        assert before.parent is not None
        self.location = before.location
        self.facts = facts or Facts()
        self._scopes = [_Scope(before.parent, before)]

    # Placing ops

    def move_before(self, op: Operation) -> None:
        """Go on before a later op of the same block, still sharing what was built so far."""
        self.location, self._scopes[0].before = op.location, op

    @contextmanager
    def adding(self, op: Operation, what: str) -> Iterator[None]:
        """What is built in the `with` block is not the user's: remarks call it "our `what`", at `op`."""
        outer, self.location = self.location, added_for(op, what)
        yield
        self.location = outer

    def insert(self, op: Op) -> Op:
        op.location = self.location
        return self._place(op)

    def clone(self, op: Op, mapping: dict[SSAValue, SSAValue]) -> Op:
        """Insert a copy that keeps its own location, and add its results to `mapping`."""
        return self._place(op.clone(mapping))

    def _place(self, op: Op) -> Op:
        scope = self._scopes[-1]
        if scope.before is None:
            scope.block.add_op(op)
        else:
            scope.block.insert_op_before(op, scope.before)
        return op

    def create(
        self,
        cls: type[Op],
        operands: Sequence[SSAValue],
        types: Sequence[Attribute] = (),
        regions: Sequence[Region] = (),
        **properties: Attribute,
    ) -> Op:
        op = cls.create(
            operands=operands,
            result_types=types,
            properties=properties,
            regions=regions,
            location=self.location,
        )
        return self._place(op)

    def shared(self, key: Hashable, make: Callable[[], SSAValue]) -> SSAValue:
        """The value made earlier under `key`, if it is visible from here, or else a new one."""
        for scope in reversed(self._scopes):
            if (value := scope.known.get(key)) is not None:
                return value
        value = self._scopes[-1].known[key] = make()
        return value

    def pure(
        self, cls: type[Operation], operands: Sequence[SSAValue], type: Attribute, **properties: Attribute
    ) -> SSAValue:
        """The one result of an op without effects. Equal ops are made once."""
        key = (cls, *operands, *properties.values())
        value = self.shared(key, lambda: self.create(cls, operands, [type], (), **properties).results[0])
        if value.type is type or value.type == type:  # Hashing types is slow, so they only break ties.
            return value
        return self.shared(
            (key, type), lambda: self.create(cls, operands, [type], (), **properties).results[0]
        )

    @property
    def depth(self) -> int:
        return len(self._scopes)

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """Build at the end of the block of an op that is yet to be inserted."""
        self._scopes.append(_Scope(block, None))
        yield
        self._scopes.pop()

    @contextmanager
    def at_depth(self, depth: int) -> Iterator[None]:
        """Build before the blocks that were entered since `self.depth` had this value."""
        scopes = self._scopes
        self._scopes = scopes[:depth]
        yield
        self._scopes = scopes

    # Arithmetic

    def constant(self, value: Number | Sequence[Number], type: Attribute = INDEX) -> SSAValue:
        """A scalar, a splat, or a vector of the listed values. Integers wrap to their type."""
        if (plain := signless(type)) is not type:  # arith has no constant of such a type.
            with self.at_depth(1):
                return self.pure(UnrealizedConversionCastOp, [self.constant(value, plain)], type)
        known, key = self._scopes[0].known, (repr(value), type)
        if (made := known.get(key)) is None:
            with self.at_depth(1):
                made = known[key] = self.create(
                    arith.ConstantOp, [], [type], value=_literal(value, type)
                ).results[0]
        return made

    def binary(self, cls: type[Operation], lhs: SSAValue, rhs: SSAValue) -> SSAValue:
        return self.pure(cls, [lhs, rhs], lhs.type)

    def unary(self, cls: type[Operation], operand: SSAValue) -> SSAValue:
        return self.pure(cls, [operand], operand.type)

    def cast(self, cls: type[Operation], operand: SSAValue, element: Attribute) -> SSAValue:
        return self.pure(cls, [operand], with_element(operand.type, element))

    def cmpi(self, predicate: str, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
        number = _number(CMPI.index(predicate))
        return self.pure(arith.CmpiOp, [lhs, rhs], with_element(lhs.type, i1), predicate=number)

    def cmpf(self, predicate: str, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
        number = _number(CMPF.index(predicate))
        return self.pure(arith.CmpfOp, [lhs, rhs], with_element(lhs.type, i1), predicate=number)

    def select(self, condition: SSAValue, then: SSAValue, otherwise: SSAValue) -> SSAValue:
        if (known := constant_of(condition)) is not None:
            return then if known else otherwise
        return (
            then if then is otherwise else self.pure(arith.SelectOp, [condition, then, otherwise], then.type)
        )

    def both(self, first: SSAValue | None, second: SSAValue | None) -> SSAValue | None:
        """The conjunction of two conditions or masks, where None is true."""
        if first is None or second is None or first is second:
            return second if first is None else first
        return self.binary(arith.AndIOp, first, second)

    def splat(self, value: SSAValue, lanes: int) -> SSAValue:
        """A scalar in every lane. A vector stays as it is."""
        if isinstance(value.type, VectorType):
            return value
        type = vector_type(value.type, lanes)
        known = constant_of(value)
        if known is not None and known == known:  # A NaN's bits would not survive as a Python float.
            return self.constant(known, type)
        return self.pure(vector.BroadcastOp, [value], type)

    def shuffle(self, first: SSAValue, second: SSAValue, picks: Sequence[int]) -> SSAValue:
        type = vector_type(element_of(first.type), len(picks))
        if type == first.type and list(picks) == list(range(len(picks))):
            return first
        return self.pure(vector.ShuffleOp, [first, second], type, mask=_picks(tuple(picks)))

    # Indices

    def index(self, form: Index | int) -> SSAValue:
        """The value of an index form."""
        if isinstance(form, int) or not form.terms:
            return self.constant(form if isinstance(form, int) else form.offset)
        return self.shared(form, lambda: self._index(form))

    def _index(self, form: Index) -> SSAValue:
        (atom, factor), *others = form.terms.items()
        if others or factor != 1 or form.offset:
            return self._affine(affine.ApplyOp, [form])
        if isinstance(atom, Symbol):
            return self._symbol(atom)
        if atom.kind in ("min", "max"):
            return self._affine(affine.MinOp if atom.kind == "min" else affine.MaxOp, atom.arguments)
        return self._call(atom) if atom.arguments[1].terms else self._affine(affine.ApplyOp, [form])

    def _symbol(self, symbol: Symbol) -> SSAValue:
        if isinstance(value := symbol.key, SSAValue):
            return value if value.type == INDEX else self.cast(arith.IndexCastOp, value, INDEX)
        assert isinstance(symbol.key, tuple)
        shaped, axis = symbol.key
        cls = memref.DimOp if shaped.type.name == "memref" else tensor.DimOp
        return self.pure(cls, [shaped, self.constant(axis)], INDEX)

    def _call(self, call: Call) -> SSAValue:
        lhs, rhs = call.arguments
        if call.kind == "mod":
            whole = self.binary(arith.FloorDivSIOp, self.index(lhs), self.index(rhs))
            return self.binary(
                arith.SubiOp, self.index(lhs), self.binary(arith.MuliOp, whole, self.index(rhs))
            )
        cls = arith.MuliOp if call.kind == "mul" else arith.FloorDivSIOp
        return self.binary(cls, self.index(lhs), self.index(rhs))

    def _affine(self, cls: type[Operation], forms: Sequence[Index]) -> SSAValue:
        atoms: dict[Atom, AffineExpr] = {}

        def leaf(atom: Atom) -> AffineExpr:
            return atoms.setdefault(atom, AffineDimExpr(len(atoms)))

        results = tuple(to_affine(form, leaf) for form in forms)
        operands = [self.index(Index(0, {atom: 1})) for atom in atoms]
        return self.create(
            cls, operands, [INDEX], map=AffineMapAttr(AffineMap(len(atoms), 0, results))
        ).results[0]

    def all_nonnegative(self, forms: Sequence[Index]) -> SSAValue | None:
        """The condition that no form is negative, or None if that is certain."""
        condition = None
        for form in forms:
            if form.low < 0:
                test = self.cmpi("sge", self.index(form - form.offset), self.constant(-form.offset))
                condition = self.both(condition, test)
        return condition

    # Control flow

    def loop(
        self,
        start: Index | int,
        stop: Index | int,
        step: int,
        inits: Sequence[SSAValue],
        body: Callable[[Index, list[SSAValue]], Sequence[SSAValue]],
        attributes: Mapping[str, Attribute] | None = None,
    ) -> list[SSAValue]:
        """An `scf.for` whose carried values keep their shapes. Zero trips or one need no loop."""
        start, stop = Index.of(start), Index.of(stop)
        length = stop - start
        if length.high <= 0:
            return list(inits)
        if length.low > 0 and length.high <= step:
            return list(body(start, list(inits)))
        operands = [self.index(start), self.index(stop), self.constant(step), *inits]
        block = Block(arg_types=[INDEX, *(value.type for value in inits)])
        counter = self.facts.counter(block.args[0], start, stop, Index(step))
        for argument, init in zip(block.args[1:], inits):
            self.facts.same_shape(argument, init)
        with self.inside(block):
            self.create(scf.YieldOp, body(counter, list(block.args[1:])))
        op = self.create(scf.ForOp, operands, [value.type for value in inits], [Region(block)])
        op.attributes.update(attributes or {})
        return list(op.results)

    def loops(
        self,
        sizes: Sequence[Index],
        inits: Sequence[SSAValue],
        body: Callable[[list[Index], list[SSAValue]], Sequence[SSAValue]],
    ) -> list[SSAValue]:
        """A nest of loops over every point of a box."""
        if not sizes:
            return list(body([], list(inits)))

        def trip(index: Index, carried: list[SSAValue]) -> list[SSAValue]:
            return self.loops(sizes[1:], carried, lambda point, values: body([index, *point], values))

        return self.loop(0, sizes[0], 1, inits, trip)

    def branch(
        self,
        condition: SSAValue | None,
        then: Callable[[], Sequence[SSAValue]],
        otherwise: Callable[[], Sequence[SSAValue]],
    ) -> list[SSAValue]:
        """An `scf.if`, or one side alone if the condition is known. None is true."""
        if condition is None or (known := constant_of(condition)):
            return list(then())
        if known is not None:
            return list(otherwise())
        regions, values = [], ()
        for side in (then, otherwise):
            regions.append(Region(Block()))
            with self.inside(regions[-1].block):
                self.create(scf.YieldOp, values := side())
        return list(self.create(scf.IfOp, [condition], [value.type for value in values], regions).results)


@cache
def _picks(picks: tuple[int, ...]) -> DenseArrayBase:
    return DenseArrayBase.from_list(i64, picks)
