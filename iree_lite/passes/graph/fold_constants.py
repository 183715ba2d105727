"""Compute at compile time what depends on constants alone, so that weights are rearranged only once.

    %w = arith.constant dense<[[1, 2], [3, 4]]>
    %t = linalg.transpose ins(%w)                  =>    %t = arith.constant dense<[[1, 3], [2, 4]]>

An op on the weights of a dispatch is computed for each call, and its result becomes a new argument.
One that depends on the trip of an scf.forall is computed for each trip, and the results are stacked.

A large constant never grows, except by a pad or a Winograd transform. So narrow weights are transposed and
packed here, but widened when they are used. Of reductions, only those that read a constant about once fold.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    ModuleOp,
    UnitAttr,
)
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.traits import is_side_effect_free

from iree_lite.analysis.access import is_view
from iree_lite.analysis.index import Index
from iree_lite.analysis.network import WEIGHT, calls_by_callee, is_weight
from iree_lite.analysis.structured import independent_loops, is_elementwise
from iree_lite.analysis.values import (
    RESHAPES,
    Facts,
    Slice,
    bits_of,
    bytes_of,
    has_index_meaning,
    is_array,
    is_static,
    is_tensor,
    static_shape,
)
from iree_lite.dialects.upstream import arith, func, linalg, scf, tensor
from iree_lite.dialects.upstream.common import signless
from iree_lite.extensions import is_view_extension, role_of
from iree_lite.extensions.base import Role
from iree_lite.passes.base import Pass
from iree_lite.passes.graph.weights import (
    Arguments,
    Packing,
    Recipe,
    literal_value,
    set_arguments,
    table_of,
    weight_positions,
)
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase_dead, find, needed_values
from iree_lite.support.diagnostics import CompileError, missed, remark
from iree_lite.support.recursion import postorder
from iree_lite.support.walking import all_ops
from iree_lite.target.machines import Options

MAX_GROWTH = 8
"""How many times larger than its largest constant a result may be. A Winograd filter grows by 64 / 9."""
MAX_TRIPS = 256
SMALL_BYTES = 4096
"""A result of up to a page may take more room than its constants."""
MAX_SUM_LENGTH = 1 << 14
"""The interpreter takes a step of Python for each term of a reduction."""

_CHUNK_OVERLAP = 1.5
"""The chunks of an scf.forall may share some of a constant. This is less than any widening would take."""

_FREE = arith.ConstantOp | tensor.EmptyOp | tensor.ExtractSliceOp | RESHAPES


@dataclass(frozen=True)
class Origin:
    """What a value that is known at compile time depends on."""

    elements: int = 0
    """Of the largest constant whose elements differ."""
    bytes: int = 0
    """The room that the largest one takes, with the growth by pads and Winograd transforms since."""
    counter: SSAValue | None = None
    """An induction variable of an scf.forall."""

    @staticmethod
    def of(constant: SSAValue, counter: SSAValue | None = None) -> "Origin":
        return Origin(_count(constant), _count(constant) * bytes_of(constant.type), counter)


def _count(value: SSAValue) -> int:
    return prod(static_shape(value))


def _trips(counter: SSAValue) -> range:
    """The values that an induction variable of an scf.forall takes, if they are known."""
    loop = counter.owner.parent_op()
    assert isinstance(counter, BlockArgument) and isinstance(loop, scf.ForallOp)
    bounds = [forms[counter.index] for forms in Facts().forall_bounds(loop)]
    if any(form.terms for form in bounds) or bounds[2].offset <= 0:
        return range(0)
    trips = range(*(form.offset for form in bounds))
    return range(0) if trips[MAX_TRIPS:] else trips


def _is_cheap_reduction(op: linalg.StructuredOp, elements: int) -> bool:
    """Whether a reduction reads a constant of that many elements about once, as a sum of columns does."""
    parallel = independent_loops(op)
    if parallel is None or not all(size > 0 for size in op.loop_sizes):
        return False
    length = prod(size for dim, size in enumerate(op.loop_sizes) if dim not in parallel)
    return length <= MAX_SUM_LENGTH and prod(op.loop_sizes) <= MAX_GROWTH * elements


def _takes_field(op: Operation) -> bool:
    """Whether an op keeps only some bits of each element, so that its result has room to spare."""
    body = op.body.block.ops if isinstance(op, linalg.StructuredOp) else ()
    return any(isinstance(inner, arith.AndIOp | arith.ShRUIOp | arith.ShRSIOp) for inner in body) and not any(
        isinstance(inner, arith.OrIOp) for inner in body
    )


def _is_work(op: object) -> bool:
    """Whether an op computes or moves elements, so that folding it saves time."""
    return isinstance(op, linalg.StructuredOp) or role_of(op) is Role.PREPARES_WEIGHTS


def _is_computable(op: Operation) -> bool:
    if not op.results or not (_is_work(op) or isinstance(op, _FREE) or has_index_meaning(op)):
        return False
    return all(is_tensor(v) and is_static(v) for v in op.results if is_array(v))


class Folder:
    """Finds and replaces what one function computes from constants, and from the arguments `weights`."""

    def __init__(self, function: func.FuncOp, weights: Iterable[int]) -> None:
        self.function, self.entry = function, function.body.first_block or Block()
        arguments = (self.entry.args[position] for position in weights)
        self.known: dict[SSAValue, Origin] = {value: Origin.of(value) for value in arguments}

    def _learn(self, op: Operation) -> None:
        if isinstance(op, scf.ForallOp):
            counters = op.body.block.args[: len(op.body.block.args) - len(op.results)]
            self.known |= {counter: Origin(counter=counter) for counter in counters if _trips(counter)}
        if not _is_computable(op) or not all(value in self.known for value in needed_values(op)):
            return
        origins = [self.known[value] for value in needed_values(op)]
        if table_of(op.results[0]) is not None:
            origins.append(Origin.of(op.results[0]))
        counters = {origin.counter for origin in origins} - {None}
        if len(counters) > 1 or not is_side_effect_free(op):
            return
        counter = next(iter(counters), None)
        elements = max((origin.elements for origin in origins), default=0)
        room = max((origin.bytes for origin in origins), default=0)
        if isinstance(op, linalg.StructuredOp) and not is_elementwise(op):
            if _is_cheap_reduction(op, elements):
                self.known |= {result: Origin.of(result, counter) for result in op.results}
            return
        if _takes_field(op):
            room //= 2
        if role_of(op) is Role.PREPARES_WEIGHTS:
            room = max(room, -(-room * _count(op.results[0]) // max(_count(op.operands[0]), 1)))
        self.known |= dict.fromkeys(op.results, Origin(elements, room, counter))

    def _is_worth_storing(self, op: Operation) -> bool:
        origin = self.known[op.results[0]]
        if not _is_work(op) or (is_view(op) and not is_view_extension(op)):
            return False
        if origin.counter and not all(map(static_shape, op.results)):
            return False
        copies = len(_trips(origin.counter)) if origin.counter else 1
        count = copies * sum(map(_count, op.results))
        size = copies * max(_count(result) * bytes_of(result.type) for result in op.results)
        if size > max(origin.bytes * _CHUNK_OVERLAP if origin.counter else origin.bytes, SMALL_BYTES):
            return False
        is_plain = all(bits_of(result.type) in (8, 16, 32, 64) for result in op.results)
        is_plain &= all(signless(type) is type for type in op.result_types)  # As arith.constant must be.
        return is_plain and 0 < count <= MAX_GROWTH * origin.elements

    def plan(self) -> list[Operation]:
        """The ops to replace: the last of each chain whose result is worth storing."""
        ops, needed, chosen = all_ops(self.function)[1:], set[SSAValue](), list[Operation]()
        ops = [op for op in ops if not _is_work(op.parent_op())]
        for op in ops:
            self._learn(op)
        for op in reversed(ops) if any(origin.elements for origin in self.known.values()) else ():
            if not op.results or op.results[0] not in self.known:
                needed.update(needed_values(op) if _is_work(op) else op.operands)
            elif needed.intersection(op.results) and self._is_worth_storing(op):
                chosen.append(op)
            elif needed.intersection(op.results):
                needed.update(needed_values(op))
        return chosen[::-1]

    def recipe(self, op: Operation) -> Recipe:
        """What computes the op's results from the weights."""
        block, parameters, mapping = Block(), list[BlockArgument](), dict[SSAValue, SSAValue]()

        def sources(value: SSAValue) -> list[SSAValue]:
            return needed_values(value.owner) if isinstance(value.owner, Operation) else []

        for value in postorder([op.results[0]], sources):
            if isinstance(value, BlockArgument):
                parameters.append(value)
                mapping[value] = block.insert_arg(value.type, len(block.args))
            elif value not in mapping and isinstance(value.owner, Operation):
                block.add_op(value.owner.clone(mapping))
        block.add_op(func.ReturnOp(*(mapping[result] for result in op.results)))
        function = func.FuncOp("fold", (block.arg_types, op.result_types), Region(block))
        positions = [value.index if value.block is self.entry else None for value in parameters]
        counter = self.known[op.results[0]].counter
        return Recipe(function, positions, _trips(counter) if counter else range(1))

    def replace(self, op: Operation, stacks: Sequence[SSAValue]) -> None:
        """Use the results of its recipe instead of the op. In an scf.forall, each trip takes its rows."""
        counter, b = self.known[op.results[0]].counter, Builder(op)
        for result, value in zip(op.results, stacks):
            if counter:
                trips, shape = _trips(counter), static_shape(result)
                row = (b.facts.of(counter) - trips.start) // trips.step * shape[0]
                box = Slice.dense([row, *[Index()] * len(shape[1:])], [*map(Index, shape)])
                value = shaped.extract_slice(b, value, box)
            result.replace_all_uses_with(shaped.cast(b, value, result.type))
        remark(op, "folded into a constant")

    def add_weights(self, types: Sequence[Attribute]) -> list[SSAValue]:
        arguments: list[SSAValue] = [self.entry.insert_arg(type, len(self.entry.args)) for type in types]
        self.known |= dict.fromkeys(arguments, Origin())
        return arguments

    def drop_unused_weights(self) -> list[int]:
        """Returns the positions that the remaining arguments had."""
        kept = [argument for argument in self.entry.args if argument.first_use or argument not in self.known]
        positions = [argument.index for argument in kept]
        for argument in set(self.entry.args) - set(kept):
            self.entry.erase_arg(argument)
        outputs = self.function.function_type.outputs.data
        self.function.function_type = FunctionType.from_lists(self.entry.arg_types, outputs)
        marks = ({WEIGHT: UnitAttr()} if argument in self.known else {} for argument in kept)
        self.function.arg_attrs = ArrayAttr(map(DictionaryAttr, marks))
        return positions


def fold_function(function: func.FuncOp, calls: Sequence[func.CallOp]) -> None:
    """Fold the ops of a function. `calls` are all the calls to it if it is a dispatch, else none."""
    folder = Folder(function, weight_positions(calls))
    if not (ops := folder.plan()):
        return
    arguments: list[Arguments] = [list(call.operands) for call in calls]
    for op in ops:
        recipe = folder.recipe(op)
        try:
            if calls:
                arguments = recipe.extended(arguments)
                stacks = folder.add_weights(recipe.types)
            else:
                stacks = [literal_value(Builder(op), literal) for literal in recipe.results([[]])[0]]
        except CompileError:
            missed(op, "not folded: a result is undefined, or too large to compute")
        else:
            folder.replace(op, stacks)
    erase_dead([function])
    kept = folder.drop_unused_weights() if calls else []
    for call, passed in zip(calls, arguments):
        set_arguments(call, [passed[position] for position in kept])


def hoist_weights(dispatch: func.FuncOp) -> Packing:
    """Fold the ops of a dispatch without seeing its calls. Returns what each call has to do instead."""
    arguments = dispatch.body.block.args
    folder = Folder(dispatch, [argument.index for argument in arguments if is_weight(argument)])
    if not (ops := folder.plan()):
        return Packing([], list(range(len(arguments))))
    recipes: list[Recipe] = []
    for op in ops:
        recipes.append(folder.recipe(op))
        folder.replace(op, folder.add_weights(recipes[-1].types))
    erase_dead([dispatch])
    return Packing(recipes, folder.drop_unused_weights())


@dataclass(frozen=True)
class FoldConstants(Pass):
    """Evaluate the elementwise ops, pads and Winograd filter transforms of constant tensors and weights."""

    name = "fold-constants"

    def run(self, module: ModuleOp, options: Options) -> None:
        calls = calls_by_callee(module)
        for function in sorted(find(module, func.FuncOp), key=calls.__contains__):
            fold_function(function, calls.get(function, []))
