"""Finds the loop nests of a tiled module, and has the code report in as it goes from one to the next.

After the tile stage, each op's location is given the number of the part of a nest that it is in. The later
passes hand locations down. So the calls that take the time can wait until the buffers are placed, and the
line tables say which part each instruction is for.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from iree_lite.analysis.index import Index, Symbol
from iree_lite.analysis.network import is_dispatch
from iree_lite.analysis.structured import spread_value
from iree_lite.analysis.values import Facts, is_array
from iree_lite.backend.line_tables import number_of, numbered
from iree_lite.dialects.own import DotProduct
from iree_lite.dialects.upstream import func, linalg, scf, tensor
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find
from iree_lite.runtime.profile.probes import MARK, SIZE
from iree_lite.runtime.profile.work import Counter, Term, Traffic, is_double, operations_of
from iree_lite.support.diagnostics import Position, added_as, position_of
from iree_lite.support.walking import all_ops
from iree_lite.target.dots import Elements

OUTSIDE, ENTRY = 0, -1
"""The marks for the end of a nest that no other follows, and for the start of a dispatch."""

_MAX_NAMED_OPS = 4
_MOVES_DATA = ("memref.copy", "memref.load", "memref.store", "func.call", "vector.")


@dataclass(eq=False)
class Part:
    """An op in a nest that gets loops of its own. The copies of it in peeled loops count as one."""

    number: int
    position: Position | None
    name: str
    operations: list[Term] = field(default_factory=list)


@dataclass(eq=False)
class Nest:
    """An outermost loop with the peeled ones after it, or an op that is in no loop."""

    number: int
    position: Position | None
    name: str
    dispatch: str | None
    operations: list[Term]
    traffic: list[Traffic]
    is_double: bool
    has_forall: bool
    dot: Elements | None
    """The types that its dot products multiply, if it has any."""
    parts: list[Part] = field(default_factory=list)
    sizes: Sequence[Symbol] = ()
    """What the code passes to `SIZE`, in order."""


def _calls_dispatch(op: Operation, dispatches: set[str]) -> bool:
    return isinstance(op, func.CallOp) and op.callee.root_reference.data in dispatches


def _continues(op: Operation, earlier: Operation) -> bool:
    """Whether an op is the peeled end of a loop. A single last tile has lost its loop."""
    uses_it = any(value.owner is earlier for each in all_ops(op) for value in each.operands)
    is_loop = isinstance(op, scf.ForOp | tensor.InsertSliceOp)
    return isinstance(earlier, scf.ForOp) and is_loop and uses_it and op.location == earlier.location


def _groups(block: Block, dispatches: set[str]) -> Iterator[list[Operation]]:
    """The ops of each nest. What chooses between nests or calls dispatches is none itself."""
    group: list[Operation] = []
    for op in block.ops:
        if isinstance(op, scf.IfOp) or any(_calls_dispatch(each, dispatches) for each in all_ops(op)):
            yield from [group] * bool(group)
            group = []
            for inner in (inner for region in op.regions for inner in region.blocks):
                yield from _groups(inner, dispatches)
        elif op.regions or isinstance(op, func.CallOp) or any(map(is_array, (*op.operands, *op.results))):
            if op is block.last_op:
                continue
            if group and not _continues(op, group[-1]):
                yield group
                group = []
            group.append(op)
    yield from [group] * bool(group)


def _is_part(op: Operation) -> bool:
    return isinstance(op, linalg.StructuredOp | tensor.PadOp | tensor.InsertSliceOp)


class Nests:
    def __init__(self, written: Mapping[Position | None, str]) -> None:
        """`written` has the name of the op at each position of the input."""
        self._written = written
        self._numbers = 0
        self.by_number: dict[int, Nest] = {}
        """The nest for its own number, and for that of each of its parts."""

    def _next_number(self) -> int:
        self._numbers += 1
        return self._numbers

    def _name(self, op: Operation) -> str:
        """The op as the user wrote it, and what this piece of it does."""
        name = self._written.get(position_of(op), op.name)
        if what := added_as(op):
            return f"our {what}, for {name}"
        if isinstance(op, linalg.StructuredOp) and op.name != name and spread_value(op) is not None:
            return name if name in ("linalg.fill", "linalg.broadcast") else f"our fill, for {name}"
        if isinstance(op, linalg.StructuredOp):
            kinds = [
                *dict.fromkeys(each.name.partition(".")[2] for each in all_ops(op) if operations_of(each))
            ]
            kinds[_MAX_NAMED_OPS:] = ["..."] * (len(kinds) > _MAX_NAMED_OPS)
            return f"{name} ({', '.join(kinds)})" if kinds else name
        return (
            f"our copy of a tile, for {name}"
            if isinstance(op, tensor.InsertSliceOp) and name != op.name
            else name
        )

    def _add_parts(self, nest: Nest, counter: Counter) -> None:
        """Number the locations of a nest's ops."""
        parts: dict[Hashable, Part] = {}
        numbers = dict.fromkeys(counter.ops, nest.number)
        for op in counter.ops:
            if _is_part(op) and numbers[op] == nest.number:
                position, name = position_of(op), self._name(op)
                key = position, name, tuple(op.maps) if isinstance(op, linalg.StructuredOp) else ()
                if key not in parts:
                    parts[key] = Part(self._next_number(), position, name)
                parts[key].operations += counter.operations(all_ops(op))
                numbers.update(dict.fromkeys(all_ops(op), parts[key].number))
        for op, number in numbers.items():
            op.location = numbered(op.location, number)
            self.by_number[number] = nest
        nest.parts = list(parts.values())

    def _add(self, roots: Sequence[Operation], dispatch: str | None, facts: Facts) -> None:
        first, counter = roots[0], Counter(roots, facts)
        nest = Nest(
            self._next_number(),
            position_of(first),
            self._name(first),
            dispatch,
            counter.operations(counter.ops),
            counter.traffic(),
            is_double=any(map(is_double, roots)),
            has_forall=any(isinstance(op, scf.ForallOp) for op in counter.ops),
            dot=next((op.elements for root in roots for op in find(root, DotProduct)), None),
        )
        self._add_parts(nest, counter)
        self.by_number[nest.number] = nest

        terms = [*nest.operations, *(term for each in nest.traffic for term in (each.whole, *each.accesses))]
        symbols = {symbol for term in terms for symbol in term.symbols()}
        values = {s: s.key[0] if isinstance(s.key, tuple) else s.key for s in symbols}
        nest.sizes = [
            s for s, value in values.items() if isinstance(value, SSAValue) and counter.is_outside(value)
        ]
        b = Builder(first, facts)
        for symbol in nest.sizes:
            b.insert(func.CallOp(SIZE, [b.index(Index(0, {symbol: 1}))], []))

    def find(self, module: ModuleOp) -> None:
        """Call after the tile stage. A private function that is no dispatch counts with its caller."""
        functions = [op for op in find(module, func.FuncOp) if op.body.blocks]
        dispatches = {op.sym_name.data for op in functions if is_dispatch(op)}
        for function in functions:
            is_private = function.sym_visibility is not None and function.sym_visibility.data == "private"
            if is_dispatch(function) or not is_private:
                name, facts = function.sym_name.data if is_dispatch(function) else None, Facts()
                for roots in [
                    group for block in function.body.blocks for group in _groups(block, dispatches)
                ]:
                    self._add(roots, name, facts)
        for table in {function.parent for function in functions if function.parent}:
            table.add_ops(func.FuncOp.external(name, [IndexType()], []) for name in (MARK, SIZE))

    def _mark_block(self, block: Block) -> None:
        current = OUTSIDE
        for op in list(block.ops):
            nest = self.by_number.get(number_of(op.location))
            if isinstance(op, func.CallOp) and op.callee.root_reference.data in (MARK, SIZE):
                continue
            if nest is None:
                for inner in (inner for region in op.regions for inner in region.blocks):
                    self._mark_block(inner)
            if op is block.last_op or op.regions or op.name.startswith(_MOVES_DATA):
                number = nest.number if nest and op is not block.last_op else OUTSIDE
                if number != current:
                    _mark(op, current := number)

    def mark(self, module: ModuleOp) -> None:
        """Call after the memory stage. What has turned out to cost nothing, such as a view, gets no mark."""
        for function in find(module, func.FuncOp):
            for block in function.body.blocks:
                self._mark_block(block)
            if is_dispatch(function) and function.body.block.first_op:
                _mark(function.body.block.first_op, ENTRY)


def _mark(before: Operation, number: int) -> None:
    b = Builder(before)
    b.insert(func.CallOp(MARK, [b.constant(number)], []))
