"""How the weights that a call passes become the packed weights that its dispatch wants.

A dispatch is compiled without its weights. What it would compute from them alone comes back as recipes,
which are then run on the weights of each call.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from xdsl.dialects.builtin import BytesAttr, DenseIntOrFPElementsAttr, IntegerAttr, TensorType
from xdsl.ir import Attribute, SSAValue

from iree_lite.analysis.values import bytes_of, constant_of, element_of, is_tensor
from iree_lite.dialects.upstream import arith, func
from iree_lite.rewrite.builder import INDEX, Builder
from iree_lite.rewrite.editing import erase_dead
from iree_lite.support import mapped

Arguments = list[SSAValue | Attribute]
"""What a call is to pass: operands that it has now, and literals that were computed since."""


def table_of(value: SSAValue | Attribute) -> Attribute | None:
    """The contents of a constant tensor whose elements differ."""
    if isinstance(value, Attribute):
        return value
    literal = value.owner.value if isinstance(value.owner, arith.ConstantOp) else None
    is_dense = isinstance(literal, DenseIntOrFPElementsAttr) and is_tensor(value)
    return literal if is_dense and constant_of(value) is None else None


def _literal(type: Any, data: bytes) -> Attribute:
    return DenseIntOrFPElementsAttr(type, BytesAttr(data))


def _stacked(trips: Iterable[Sequence[memoryview]], types: Sequence[TensorType]) -> list[list[memoryview]]:
    """The parts of each result, given the results of each trip. Those of a large one go to a file."""
    sizes = [type.element_count() * bytes_of(type) for type in types]
    stacks: list[list[memoryview]] = [[] for _ in types]
    spills: dict[int, mapped.Spill] = {}
    for results in trips:
        for number, (part, size) in enumerate(zip(results, sizes)):
            if len(part) == size or size <= mapped.PIECE_BYTES:
                stacks[number].append(part)
                continue
            if number not in spills:
                spills[number] = mapped.Spill(size)
            spills[number].append(part)
            stacks[number] = [spills[number].view()]
    return stacks


def weight_positions(calls: Sequence[func.CallOp]) -> list[int]:
    """The arguments for which every call passes such a constant."""
    columns = zip(*(call.operands for call in calls))
    return [n for n, column in enumerate(columns) if all(table_of(value) is not None for value in column)]


@dataclass(frozen=True)
class Recipe:
    """Computes constant tensors. It runs once for each trip, and the results are stacked."""

    function: func.FuncOp
    sources: Sequence[int | None]
    """For each parameter, the position of a weight among a call's arguments, or None for the trip."""
    trips: Sequence[int]

    @property
    def types(self) -> list[TensorType]:
        types = []
        for type in self.function.function_type.outputs:
            assert isinstance(type, TensorType)
            shape = type.get_shape()
            types.append(
                TensorType(element_of(type), [*(n * len(self.trips) for n in shape[:1]), *shape[1:]])
            )
        return types

    @cached_property
    def _evaluate(self) -> Callable[[Sequence[Attribute]], list[memoryview]]:
        from iree_lite.passes.graph.evaluation import evaluator

        return evaluator(self.function)

    def results(self, calls: Sequence[Arguments]) -> list[list[Attribute]]:
        """The literals for each call. Raises a CompileError if an element is undefined."""

        def one_trip(arguments: Arguments, trip: int) -> list[memoryview]:
            given = (IntegerAttr(trip, INDEX) if n is None else table_of(arguments[n]) for n in self.sources)
            return self._evaluate([literal for literal in given if literal is not None])

        def all_trips(arguments: Arguments) -> list[Attribute]:
            stacks = _stacked((one_trip(arguments, trip) for trip in self.trips), self.types)
            tables = [table_of(arguments[n]) for n in self.sources if n is not None]
            tables += [table_of(op.results[0]) for op in self.function.body.ops if op.results]
            sources = [table.data.data for table in tables if isinstance(table, DenseIntOrFPElementsAttr)]
            return [_literal(type, mapped.derived(parts, sources)) for type, parts in zip(self.types, stacks)]

        return [all_trips(arguments) for arguments in calls]

    def extended(self, calls: Sequence[Arguments]) -> list[Arguments]:
        """Each call's arguments, followed by the recipe's results."""
        return [[*arguments, *literals] for arguments, literals in zip(calls, self.results(calls))]


@dataclass(frozen=True)
class Packing:
    """A change to a dispatch's arguments: each recipe appends its results, and then only some are kept."""

    recipes: Sequence[Recipe]
    kept: Sequence[int]

    def applied(self, calls: Sequence[Arguments]) -> list[Arguments]:
        for recipe in self.recipes:
            calls = recipe.extended(calls)
        return [[arguments[position] for position in self.kept] for arguments in calls]


def literal_value(b: Builder, literal: Attribute) -> SSAValue:
    assert isinstance(literal, DenseIntOrFPElementsAttr)
    return b.create(arith.ConstantOp, [], [literal.get_type()], value=literal).results[0]


def set_arguments(call: func.CallOp, arguments: Arguments) -> None:
    """Make a call pass these, and erase the constants that nothing needs any more."""
    b, earlier = Builder(call), dict.fromkeys(operand.owner for operand in call.operands)
    call.operands = [literal_value(b, each) if isinstance(each, Attribute) else each for each in arguments]
    erase_dead(op for op in earlier if isinstance(op, arith.ConstantOp))
