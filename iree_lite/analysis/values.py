"""What is known about SSA values: constants, integers as index forms, and the sizes of tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import gcd

from xdsl.dialects.arith import CMPF_COMPARISON_OPERATIONS, CMPI_COMPARISON_OPERATIONS
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    TensorType,
    i64,
)
from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, SSAValue
from xdsl.ir.affine import AffineConstantExpr

from iree_lite.analysis.index import Index, Symbol, apply_map, maximum, minimum, product, wrapped
from iree_lite.analysis.size_map import dynamic_sizes_map, has_size_map, size_arguments
from iree_lite.dialects import dispatch_tensors, util
from iree_lite.dialects.own import ComplexView, ViewAsWordsOp
from iree_lite.dialects.upstream import affine, arith, linalg, memref, scf, tensor, vector
from iree_lite.dialects.upstream.common import element_of as element_of
from iree_lite.dialects.upstream.common import shape_of
from iree_lite.dialects.upstream.slices import kept_dimensions
from iree_lite.support.recursion import BoundedRecursion
from iree_lite.support.splats import repeated_element
from iree_lite.target.elements import bits_of as bits_of
from iree_lite.target.elements import bytes_of as bytes_of

CMPI, CMPF = tuple(CMPI_COMPARISON_OPERATIONS), tuple(CMPF_COMPARISON_OPERATIONS)
MAX_SIZE = 2**48
"""No dimension is longer than the address space."""
TYPICAL_SIZE = 256
"""Stands in for a size that is only known at run time, where a guess is good enough."""


def typical_size(size: Index) -> int:
    """A size if it is known, and otherwise a guess within its bounds. At least 1."""
    return max(min(size.high, TYPICAL_SIZE) if size.terms else size.offset, 1)


@lru_cache(1024)
def _static_forms(shape: tuple[int, ...]) -> tuple[Index, ...]:
    return tuple(map(Index, shape))


def static_shape(value: SSAValue) -> tuple[int, ...]:
    """The shape in the value's type; a scalar's is empty."""
    return shape_of(value.type)


def is_static(value: SSAValue) -> bool:
    return DYNAMIC_INDEX not in static_shape(value)


def is_tensor(value: SSAValue) -> bool:
    return type(value.type) is TensorType


def is_array(value: SSAValue) -> bool:
    return type(value.type) in (TensorType, MemRefType)


def is_integer(type: Attribute) -> bool:
    return type.__class__ in (IntegerType, IndexType)


def constant_of(value: SSAValue) -> int | float | None:
    """The number that a scalar constant or a splat holds."""
    if not isinstance(value.owner, arith.ConstantOp):
        return None
    literal = value.owner.value
    if isinstance(literal, IntegerAttr | FloatAttr):
        return literal.value.data
    if isinstance(literal, DenseIntOrFPElementsAttr) and repeated_element(literal):
        return next(iter(literal.iter_values()))  # pyright: ignore
    return None


def destination_of(value: SSAValue) -> SSAValue | None:
    """The tensor that an op's result is an updated version of, if there is one."""
    if not isinstance(value, OpResult):
        return None
    op = value.op
    if isinstance(op, linalg.DestinationOp):
        return [output for output in op.outputs if is_tensor(output)][value.index]
    if isinstance(op, tensor.InsertSliceOp | tensor.InsertOp | vector.TransferWriteOp):
        return op.operands[1]
    if isinstance(op, vector.ScatterOp):
        return op.operands[0]
    if isinstance(op, scf.ForallOp):
        return op.operands[value.index - len(op.results)]
    if isinstance(op, scf.ForOp) and _carries_in_place(op, value.index):
        return op.iter_args[value.index]
    return None


def shared_destination(value: SSAValue) -> SSAValue | None:
    """For a result of an scf.if: the tensor from outside it of which both sides yield an updated version."""
    if not isinstance(value, OpResult) or not isinstance(branch := value.op, scf.IfOp):
        return None
    origins: set[SSAValue | None] = set()
    for region in branch.regions:
        end = region.block.last_op
        origin = end.operands[value.index] if end else None
        while origin is not None and branch.is_ancestor(origin.owner):
            origin = destination_of(origin) or shared_destination(origin)
        origins.add(origin)
    return origins.pop() if len(origins) == 1 else None


def _carries_in_place(loop: scf.ForOp, number: int) -> bool:
    """Whether, on every path, a loop yields an updated version of the value that it carries."""
    body = loop.body.block
    if body.last_op is None:
        return False
    pending: list[SSAValue | None] = [body.last_op.operands[number]]
    seen: set[SSAValue] = {body.args[number + 1]}
    while pending:
        value = pending.pop()
        if value is None:
            return False
        if value in seen:
            continue
        seen.add(value)
        if isinstance(value, OpResult) and isinstance(value.op, scf.IfOp):
            ends = [region.block.last_op for region in value.op.regions]
            pending += [end and end.operands[value.index] for end in ends]
        else:
            pending.append(destination_of(value))
    return True


def fits(form: Index, bits: int) -> bool:
    """Whether every value of a form is a signed integer of this width."""
    return -(1 << (bits - 1)) <= form.low and form.high < 1 << (bits - 1)


def unknown(value: SSAValue) -> Index:
    """An integer, or a vector of them, about which only its width is known."""
    half = 1 << (bits_of(value.type) - 1)
    return Index.of(Symbol(value, -half, half - 1))


def value_of(symbol: Symbol) -> SSAValue:
    """The integer that a symbol of `Facts` stands for, or the array that it is a size of."""
    value = symbol.key[0] if isinstance(symbol.key, tuple) else symbol.key
    assert isinstance(value, SSAValue)
    return value


def _unsigned(meaning: Callable[..., Index | None]) -> Callable[..., Index | None]:
    return lambda *forms: meaning(*forms) if all(form.low >= 0 for form in forms) else None


def _division(meaning: Callable[[Index, Index], Index]) -> Callable[[Index, Index], Index | None]:
    return lambda a, b: meaning(a, b) if not b.terms and b.offset > 0 else None


# Sums and products are right modulo 2^64 even where a form leaves that range; the others are not.
_MODULAR: dict[str, Callable[..., Index | None]] = {
    "arith.addi": Index.__add__,
    "arith.subi": Index.__sub__,
    "arith.muli": Index.__mul__,
    "arith.shli": lambda a, b: a * (1 << b.offset) if not b.terms and 0 <= b.offset < 63 else None,
    "arith.index_cast": lambda a: a,
    "arith.trunci": lambda a: a,
    "arith.extsi": lambda a: a,
}
_EXACT: dict[str, Callable[..., Index | None]] = {
    "arith.index_castui": _unsigned(lambda a: a),
    "arith.extui": _unsigned(lambda a: a),
    "arith.minsi": minimum,
    "arith.maxsi": maximum,
    "arith.minui": _unsigned(minimum),
    "arith.maxui": _unsigned(maximum),
    "arith.floordivsi": _division(Index.__floordiv__),
    "arith.ceildivsi": _division(Index.ceildiv),
    "arith.divsi": _unsigned(_division(Index.__floordiv__)),
    "arith.divui": _unsigned(_division(Index.__floordiv__)),
    "arith.remsi": _unsigned(_division(Index.__mod__)),
    "arith.remui": _unsigned(_division(Index.__mod__)),
}
RESHAPES = tensor.ExpandShapeOp | tensor.CollapseShapeOp
AFFINE_OPS = affine.ApplyOp | affine.MinOp | affine.MaxOp
MAX_DEPTH = 6
"""Forms are trees, so a long chain of shared values would grow exponentially without this bound."""


def has_index_meaning(op: Operation) -> bool:
    """Whether an op is scalar integer arithmetic of a kind that index forms can express."""
    is_listed = op.name in _MODULAR or op.name in _EXACT or isinstance(op, AFFINE_OPS)
    return is_listed and is_integer(op.results[0].type)


def is_exact(form: Index) -> bool:
    """Whether a form is its value as a signed integer, and shallow enough to build on."""
    return fits(form, 64) and form.depth < MAX_DEPTH


def index_meaning(op: Operation, operands: Sequence[Index], may_wrap: bool = True) -> Index | None:
    """The form of an op's result, given those of its operands. None if it might wrap, or is too deep."""
    if any(form.depth >= MAX_DEPTH for form in operands):
        return None
    if op.name in _MODULAR:
        result = _MODULAR[op.name](*operands)
    elif may_wrap and not all(map(is_exact, operands)):
        return None
    elif op.name in _EXACT:
        result = _EXACT[op.name](*operands)
    else:
        attribute = op.properties["map"]
        assert isinstance(attribute, AffineMapAttr)
        results = apply_map(attribute.data, operands)
        return maximum(*results) if isinstance(op, affine.MaxOp) else minimum(*results)
    bits = bits_of(op.results[0].type)
    if result is not None and not result.terms:
        return Index(wrapped(result.offset, bits))
    return result if result is not None and (bits == 64 or fits(result, bits)) else None


def compare(op: arith.CmpiOp, lhs: Index, rhs: Index) -> bool | None:
    """The outcome of a comparison, if the ranges of its operands decide it, else None."""
    predicate = CMPI[op.predicate.value.data]
    if not (is_exact(lhs) and is_exact(rhs)):
        return None
    if predicate.startswith("u") and min(lhs.low, rhs.low) < 0:
        return None

    # The orders that may hold, by the letters that predicates use: less, equal and greater.
    gap = lhs - rhs
    is_possible = {"l": gap.low < 0, "e": gap.low <= 0 <= gap.high, "g": gap.high > 0}
    accepted = {"eq": "e", "ne": "lg"}.get(predicate, predicate[1:])
    outcomes = {order in accepted for order in "leg" if is_possible[order]}
    return outcomes.pop() if len(outcomes) == 1 else None


@dataclass(frozen=True)
class Slice:
    """A box of elements, on the axes of the tensor that it lies in."""

    offsets: tuple[Index, ...]
    sizes: tuple[Index, ...]
    strides: tuple[Index, ...]

    @staticmethod
    def dense(offsets: Sequence[Index], sizes: Sequence[Index]) -> "Slice":
        return Slice(tuple(offsets), tuple(sizes), (Index(1),) * len(sizes))

    @staticmethod
    def whole(sizes: Sequence[Index]) -> "Slice":
        return Slice.dense([Index()] * len(sizes), sizes)


def integers(op: Operation, name: str) -> tuple[int, ...]:
    array = op.properties[name]
    assert isinstance(array, DenseArrayBase)
    if array.elt_type == i64:  # The usual case, for which get_values is slow.
        return tuple(memoryview(array.data.data).cast("q"))
    return array.get_values()  # pyright: ignore


def kept_axes(op: Operation, small: SSAValue) -> list[int]:
    """The axes of a slice op that remain in its possibly rank-reduced value."""
    sizes = integers(op, "static_sizes")
    return kept_dimensions(sizes, sizes, static_shape(small)) or []


def groups_of(op: Operation) -> list[list[int]]:
    """The reassociation of a reshape: for each collapsed axis, the expanded axes in it."""
    return [[axis.value.data for axis in group] for group in op.properties["reassociation"]]  # pyright: ignore


class Facts:
    """Gives the index form of an integer value, and the sizes of a tensor or memref as forms.

    Answers are cached, so an instance should not outlive a change to the ops that they came from.
    """

    def __init__(self) -> None:
        self._forms: dict[SSAValue, Index] = {}
        self._sizes: dict[SSAValue, Index] = {}
        self._shapes: dict[SSAValue, tuple[Index, ...]] = {}
        self._steady: dict[Operation, set[int]] = {}
        self._recursion = BoundedRecursion()

    def of(self, value: SSAValue) -> Index:
        """A form that equals an integer value. If nothing is known, it is one symbol for the value."""
        form = self._forms.get(value)
        return self._recursion.call(self._record_form, value) if form is None else form

    def _record_form(self, value: SSAValue) -> Index:
        form = self._read(value)
        if form is None or not fits(form, 64):
            form = unknown(value)
            if isinstance(op := value.owner, affine.MinOp):  # A constant bounds it, whatever the rest do.
                constants = (
                    each.value for each in op.map.data.results if isinstance(each, AffineConstantExpr)
                )
                form = Index.of(Symbol(value, form.low, min(constants, default=form.high)))
        self._forms[value] = form
        return form

    def size(self, value: SSAValue) -> Index:
        """The form of an integer that is a size or an offset in an array.

        A product of sizes has too large a range for `of`. Here it is kept, as it counts elements.
        """
        form = self.of(value)
        if form.atom != Symbol(value) or isinstance(value.owner, Block):
            return form
        return self._sizes.get(value) or self._recursion.call(self._record_size, value)

    def _record_size(self, value: SSAValue) -> Index:
        op, form = value.owner, None
        if isinstance(op, tensor.DimOp | memref.DimOp):
            form = self._read(value)
        elif isinstance(op, Operation) and has_index_meaning(op):
            operands = [self.size(operand) for operand in op.operands]
            if all(symbol.low >= 0 for x in operands for symbol in x.symbols()):
                form = index_meaning(op, operands, may_wrap=False)
        size = self._sizes[value] = self.of(value) if form is None else form
        return size

    def _read(self, value: SSAValue) -> Index | None:
        """The form that follows from a value's definition, or None."""
        op = value.owner
        if isinstance(op, Block):
            loop = op.parent_op()
            if isinstance(loop, scf.ForOp) and value is op.args[0] and "unsignedCmp" not in loop.properties:
                return self.counter(value, self.of(loop.lb), self.of(loop.ub), self.of(loop.step))
            if isinstance(loop, scf.ForallOp):
                number = op.args.index(value)
                return self.counter(value, *(bounds[number] for bounds in self.forall_bounds(loop)))
            if loop is not None and has_size_map(loop) and value in size_arguments(loop):
                return Index.of(Symbol(value, 0, MAX_SIZE))
        elif isinstance(known := constant_of(value), int):
            return Index(wrapped(known, bits_of(value.type)))
        elif isinstance(op, tensor.DimOp | memref.DimOp):
            shape, axis = self.shape(op.operands[0]), self.of(op.operands[1]).constant
            return shape[axis] if axis is not None and 0 <= axis < len(shape) else None
        elif isinstance(op, dispatch_tensors.WorkloadOrdinalOp):
            return self.of(op.operand)
        elif isinstance(op, util.AssumeIntOp) and value.type == IndexType():
            cases = [case.data for case in op.assumptions.data[op.results.index(value)]]
            low = min((case.get("umin", 0) for case in cases), default=0)
            high = max((case.get("umax", 2**64) for case in cases), default=2**64)
            return Index.of(Symbol(value, low, high)) if 0 <= low <= high else None
        elif has_index_meaning(op):
            return index_meaning(op, [self.of(operand) for operand in op.operands])
        return None

    def counter(self, value: SSAValue, start: Index, stop: Index, step: Index) -> Index:
        """Record and return the form of a loop's induction variable."""
        last = stop.high - 1
        if not start.terms and not step.terms and step.offset > 0:
            last -= (last - start.offset) % step.offset
        symbol = Symbol(value, start.low, max(last, start.low), gcd(start.multiple, step.multiple) or 1)
        form = self._forms[value] = Index.of(symbol)
        return form

    def mixed(self, op: Operation, static: str, dynamic: Sequence[SSAValue]) -> tuple[Index, ...]:
        """A list that is partly a property of the op and partly its operands."""
        return self.merge(integers(op, static), dynamic)

    def merge(self, static: Sequence[int], dynamic: Sequence[SSAValue]) -> tuple[Index, ...]:
        """A list of numbers with the next of the values in the place of each `?`."""
        values = iter(dynamic)
        return tuple(self.size(next(values)) if n == DYNAMIC_INDEX else Index(n) for n in static)

    def slice(self, op: Operation) -> Slice:
        """The box that an extract_slice, insert_slice, subview or dispatch load or store names."""
        return Slice(
            *(self.mixed(op, f"static_{n}", getattr(op, n)) for n in ("offsets", "sizes", "strides"))
        )

    def padding(self, op: tensor.PadOp) -> tuple[tuple[Index, ...], tuple[Index, ...]]:
        return self.mixed(op, "static_low", op.low), self.mixed(op, "static_high", op.high)

    def forall_bounds(self, op: scf.ForallOp) -> list[tuple[Index, ...]]:
        """The starts, stops and steps."""
        lists, operands = [], list(op.operands)
        for name in ("staticLowerBound", "staticUpperBound", "staticStep"):
            static = integers(op, name)
            lists.append(tuple(self.of(operands.pop(0)) if n == DYNAMIC_INDEX else Index(n) for n in static))
        return lists

    def assume(self, value: SSAValue, form: Index) -> None:
        self._forms[value] = form

    def same_shape(self, value: SSAValue, model: SSAValue) -> None:
        """Record that `value` has the sizes of `model`."""
        if is_array(value):
            self._shapes[value] = self.shape(model)

    def shape(self, value: SSAValue) -> tuple[Index, ...]:
        static = static_shape(value)
        if DYNAMIC_INDEX not in static:
            return _static_forms(static)
        return self._shapes.get(value) or self._recursion.call(self._record_shape, value)

    def _record_shape(self, value: SSAValue) -> tuple[Index, ...]:
        origin = value
        while origin not in self._shapes and (earlier := self._same_shape_as(origin)) is not None:
            origin = earlier
        sizes = self._shapes.get(origin) or self._sizes_from_definition(origin)
        shape = tuple(size if n == DYNAMIC_INDEX else Index(n) for n, size in zip(static_shape(value), sizes))
        self._shapes[value] = shape
        return shape

    def _same_shape_as(self, value: SSAValue) -> SSAValue | None:
        """An earlier value of the same sizes: a cast's source, a destination or a loop's init."""
        if isinstance(value, BlockArgument):
            loop = value.block.parent_op()
            if isinstance(loop, scf.ForOp) and self.keeps_sizes(loop, value.index - 1):
                return loop.iter_args[value.index - 1]
            return (
                loop.operands[value.index - len(value.block.args)] if isinstance(loop, scf.ForallOp) else None
            )
        if isinstance(value.owner, tensor.CastOp | memref.CastOp) and static_shape(value.owner.operands[0]):
            return value.owner.operands[0]
        if isinstance(value, OpResult) and isinstance(loop := value.op, scf.ForOp):
            return loop.iter_args[value.index] if self.keeps_sizes(loop, value.index) else None
        return destination_of(value) or shared_destination(value)

    def keeps_sizes(self, loop: scf.ForOp, number: int) -> bool:
        """Whether a value that a loop carries has the same sizes in every trip."""
        if is_static(loop.results[number]) or _carries_in_place(loop, number):
            return True
        if loop not in self._steady:
            self._steady[loop] = self._steady_values(loop)
        return number in self._steady[loop]

    def _steady_values(self, loop: scf.ForOp) -> set[int]:
        """By induction: the carried values that end a trip with their first sizes, if they all began so."""
        body = loop.body.block
        if not isinstance(end := body.last_op, scf.YieldOp) or len(end.operands) != len(loop.iter_args):
            return set()
        for init in loop.iter_args:  # Settles the loops before this one, so that no trial has to.
            self.shape(init)
        assumed = {number for number, init in enumerate(loop.iter_args) if is_array(init)}
        while True:
            trial = Facts()
            trial._steady = {**self._steady, loop: assumed}
            proved = {n for n in assumed if trial.shape(end.operands[n]) == trial.shape(loop.iter_args[n])}
            if proved == assumed:
                return proved
            assumed = proved

    def _sizes_on_both_sides(self, branch: scf.IfOp, number: int) -> Sequence[Index] | None:
        """The sizes of a result, if they are the same either way and known before the branch."""
        ends = [region.block.last_op for region in branch.regions]
        shapes = {self.shape(end.operands[number]) if isinstance(end, scf.YieldOp) else () for end in ends}
        symbols = (symbol for shape in shapes for size in shape for symbol in size.symbols())
        is_outside = not any(branch.is_ancestor(value_of(symbol).owner) for symbol in symbols)
        return shapes.pop() if len(shapes) == 1 and is_outside else None

    def _sizes_from_definition(self, value: SSAValue) -> Sequence[Index]:
        """The sizes that the defining op gives a value, or else a symbol for each dynamic one."""
        assert isinstance(value, OpResult | BlockArgument)
        op, static = value.owner, static_shape(value)
        if DYNAMIC_INDEX not in static or isinstance(op, tensor.EmptyOp | tensor.GenerateOp):
            return self.merge(static, () if isinstance(op, Block) else op.operands)
        if isinstance(op, memref.AllocOp | memref.AllocaOp):
            return self.merge(static, op.operands)
        if isinstance(op, memref.ViewOp):
            return self.merge(static, op.operands[2:])
        if isinstance(op, ViewAsWordsOp):
            return self.shape(op.source)
        if isinstance(op, memref.ReinterpretCastOp):
            return self.mixed(op, "static_sizes", op.sizes)
        if (mapped := op.parent_op() if isinstance(op, Block) else op) is not None and has_size_map(mapped):
            position = value.index + len(mapped.operands)
            sizes = iter(
                apply_map(dynamic_sizes_map(mapped, position), [*map(self.size, size_arguments(mapped))])
            )
            return [next(sizes) if n == DYNAMIC_INDEX else Index(n) for n in static]
        if isinstance(op, ComplexView):
            return [*self.shape(op.source), Index(2)][: len(static)]
        if isinstance(op, scf.IfOp) and (sizes := self._sizes_on_both_sides(op, value.index)):
            return sizes
        if isinstance(op, tensor.SplatOp):
            return self.merge(static, op.operands[1:])
        if isinstance(op, tensor.ExtractSliceOp | memref.SubviewOp | dispatch_tensors.TensorLoadOp):
            sizes = self.slice(op).sizes
            if len(kept := kept_axes(op, value)) == len(static):
                return [sizes[axis] for axis in kept]
        if isinstance(op, tensor.PadOp):
            return [low + size + high for low, high, size in zip(*self.padding(op), self.shape(op.source))]
        if isinstance(op, tensor.ExpandShapeOp | memref.ExpandShapeOp):
            return self.mixed(op, "static_output_shape", op.operands[1:])
        if isinstance(op, tensor.CollapseShapeOp | memref.CollapseShapeOp):
            sizes = self.shape(op.operands[0])
            return [product(sizes[axis] for axis in group) for group in groups_of(op)]
        return [
            Index(n) if n != DYNAMIC_INDEX else Index.of(Symbol((value, axis), 0, MAX_SIZE))
            for axis, n in enumerate(static)
        ]
