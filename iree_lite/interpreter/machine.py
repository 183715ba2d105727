"""The machine turns each op into a step, a Python function of its operands, and runs the steps of a block."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import count
from math import inf
from typing import Any, TypeVar

import numpy as np
from xdsl.dialects.builtin import ModuleOp, ShapedType, TensorType
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator, SymbolTable

from iree_lite.dialects.codegen import why_ukernel
from iree_lite.interpreter.values import POISON_TYPE, Array, Fault, Storage, Unsupported, require_shape
from iree_lite.support.diagnostics import position_of
from iree_lite.support.recursion import with_stack_room

Step = Callable[..., Any]
"""Takes an op's operands, and gives its one result, or else a sequence of them. The step of a terminator
gives the block to go to, or None to leave the region, and the values to pass."""
Body = Callable[..., Sequence[Array]]
F = TypeVar("F", bound=Callable[..., Any])

MAX_CALL_DEPTH = 12_000
"""Where a recursion is taken to have no end."""

MEANINGS: dict[str, Callable[["Machine", Operation], Step]] = {}
LANEWISE: set[str] = set()
"""Ops whose steps also work where each scalar is an array of the values at many points."""
READERS: set[str] = set()
"""Ops that keep no hold on their first operand."""


def staged(*names: str, lanewise: bool = False, reader: bool = False) -> Callable[[F], F]:
    """Give ops a meaning as `function(machine, op) -> step`, which can read the op once for many runs."""

    def register(function: F) -> F:
        MEANINGS.update(dict.fromkeys(names, function))
        LANEWISE.update(names if lanewise else ())
        READERS.update(names if reader else ())
        return function

    return register


def direct(*names: str, lanewise: bool = False, reader: bool = False) -> Callable[[F], F]:
    """Give ops a meaning as `function(machine, op, *operands) -> results`."""

    def register(function: F) -> F:
        staged(*names, lanewise=lanewise, reader=reader)(lambda machine, op: partial(function, machine, op))
        return function

    return register


def is_lanewise(region: Region) -> bool:
    return all(
        op.name in LANEWISE and not any(isinstance(type, ShapedType) for type in op.result_types)
        for op in region.walk()
    )


def _has_dynamic_tensors(op: Operation) -> bool:
    """Whether all the operands are tensors, and the types alone do not make their shapes equal."""
    types = [type for type in op.operand_types if isinstance(type, TensorType)]
    return len(types) == len(op.operands) and not all(type.has_static_shape() for type in types)


def _on_equal_shapes(step: Step, first: Array, *others: Array) -> Any:
    """NumPy would broadcast a size of 1."""
    for operand in others:
        require_shape(operand.data.shape, first.data.shape)
    return step(first, *others)


class Machine:
    """Runs the functions of one module."""

    def __init__(self, module: ModuleOp, max_trips: float = inf) -> None:
        self.module, self.max_trips = module, max_trips
        self.bindings: Mapping[int, tuple[Storage, int]] = {}
        """For each binding of a dispatch, the bytes that it uses and the offset of the first of them."""
        self.constants: Sequence[int] = ()
        self.workgroup: dict[str, Sequence[int]] = {"id": (0, 0, 0), "count": (1, 1, 1), "size": (1, 1, 1)}
        """What the running workgroup is told, along x, y and z."""
        self.reads_past_the_end = False
        """Whether the lanes of a vector that are out of bounds read undefined values, rather than fault."""
        self.globals: dict[Operation, Array] = {}
        self.point: Sequence[Any] = ()
        """The loop indices of the structured op whose body is running."""
        self.active: Any = np.True_
        """Which of those points really get to the running op. The others cannot fault."""
        self._values: list[Any] = []
        self._slots: dict[SSAValue, int] = {}
        self._bodies: dict[Region, Body] = {}
        self._callers: list[Operation] = []
        self._symbols: dict[Operation, dict[Any, Operation]] = {}
        self._origins: dict[Operation, int] = {}

    def call(self, function: Operation, arguments: Sequence[Array]) -> Sequence[Array]:
        if not function.regions[0].blocks:
            reason = why_ukernel(function) or "the function is only declared, so it cannot be interpreted"
            raise Unsupported(reason)
        if len(self._callers) >= MAX_CALL_DEPTH:
            raise Unsupported("the calls nest too deeply to interpret")
        return with_stack_room(self._run_function, function, arguments)

    def forget_values(self) -> None:
        """Free the arrays of earlier calls now. A machine is in a cycle, which the commands never collect."""
        self._values[:] = [None] * len(self._values)

    def forget(self, value: SSAValue) -> None:
        self._values[self._slots[value]] = None

    def _run_function(self, function: Operation, arguments: Sequence[Array]) -> Sequence[Array]:
        body = self.body(function.regions[0])
        outer = list(self._values) if function in self._callers else []
        self._callers.append(function)
        try:
            with self.running(function):
                return body(*arguments)
        finally:
            self._callers.pop()
            self._values[: len(outer)] = outer

    def callee(self, call: Operation, name: Any) -> Operation | None:
        """The symbol that a call names. Each table is indexed once, where xDSL would search it each time."""
        table = call
        while not table.has_trait(SymbolTable) and (parent := table.parent_op()):
            table = parent
        if table not in self._symbols:
            self._symbols[table] = {op.get_attr_or_prop("sym_name"): op for op in table.regions[0].ops}
        return self._symbols[table].get(name.root_reference)

    def value(self, value: SSAValue) -> Any:
        return self._values[self._slot(value)]

    def origin(self, op: Operation) -> int:
        """The number that marks the elements which this op leaves undefined."""
        return min(self._origins.setdefault(op, len(self._origins) + 1), np.iinfo(POISON_TYPE).max)

    def culprit(self, origin: int) -> tuple[Operation, str]:
        """The op that has this number, and what to call its undefined elements."""
        op = list(self._origins)[origin - 1]
        if op.name == "func.func":
            return op, "what its buffer held before the call"
        if op.name in READERS and op.name.startswith("vector."):
            return op, f"a lane out of bounds in the {op.name}"
        kind = "a poison value" if op.name.startswith(("arith.", "ub.")) else "uninitialised data"
        return op, f"{kind} from the {op.name}"

    def defined(self, value: Array, where: Any = np.True_) -> Any:
        """The data of a value that decides an address or a branch, for which garbage is a fault."""
        if value.poison is not None and (origin := np.max(value.poison * (where & self.active), initial=0)):
            op, what = self.culprit(int(origin))
            raise Fault(f"an operand depends on {what} at {position_of(op)}")
        return value.data

    def integers(self, values: Sequence[Array]) -> list[int]:
        return [int(value.data if value.poison is None else self.defined(value)) for value in values]

    def forbid(self, wrong: Any, message: str) -> None:
        if np.count_nonzero(wrong & self.active):
            raise Fault(message)

    def trips(self) -> Iterator[int]:
        """Counts the trips of a loop that has no bound of its own."""
        for trip in count():
            if trip > self.max_trips:
                raise Unsupported(f"a loop had not ended after {self.max_trips:,} trips")
            yield trip

    @contextmanager
    def only_where(self, condition: Any) -> Iterator[None]:
        outer, self.active = self.active, self.active & condition
        try:
            yield
        finally:
            self.active = outer

    def body(self, region: Region) -> Body:
        """The region as a function from its arguments to what it yields."""
        if region not in self._bodies:
            blocks = {block: self._block(block) for block in region.blocks}
            entry = region.blocks.first

            def run(*arguments: Array) -> Sequence[Array]:
                block, values = blocks[entry](arguments) if entry else (None, arguments)
                trips = self.trips() if block else iter(())
                while block is not None:
                    next(trips)
                    block, values = blocks[block](values)
                return values

            self._bodies[region] = run
        return self._bodies[region]

    def _slot(self, value: SSAValue) -> int:
        if value not in self._slots:
            self._slots[value] = len(self._values)
            self._values.append(None)
        return self._slots[value]

    def _block(self, block: Block) -> Callable[[Sequence[Array]], tuple[Block | None, Sequence[Array]]]:
        values, parameters = self._values, [self._slot(argument) for argument in block.args]
        plan = [
            (op, self.step(op), [*map(self._slot, op.operands)], [*map(self._slot, op.results)])
            for op in block.ops
        ]
        terminated = block.last_op is not None and block.last_op.has_trait(IsTerminator)

        def run(arguments: Sequence[Array]) -> Any:
            for slot, argument in zip(parameters, arguments):
                values[slot] = argument
            outcome: Any = None
            for op, step, operands, results in plan:
                try:
                    outcome = step(*[values[slot] for slot in operands])
                except Fault as fault:
                    fault.locate(op)
                    raise
                if len(results) == 1:
                    values[results[0]] = outcome
                elif results:
                    for slot, result in zip(results, outcome):
                        values[slot] = result
            return outcome if terminated else (None, ())

        return run

    @contextmanager
    def running(self, op: Operation) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):
                yield
        except Fault as fault:
            fault.locate(op)
            raise

    def step(self, op: Operation) -> Step:
        with self.running(op):
            if op.name not in MEANINGS:
                raise Unsupported("this op cannot be interpreted")
            step = MEANINGS[op.name](self, op)
        if op.name in LANEWISE and op.results and op.operands[1:] and _has_dynamic_tensors(op):
            step = partial(_on_equal_shapes, step)
        shared = [
            position
            for position, operand in enumerate(op.operands)
            if isinstance(operand.type, TensorType)
            and (position or op.name not in READERS)
            and self._outlives(operand, op)
        ]

        def sharing(*operands: Array) -> Any:
            for position in shared:
                operands[position].exclusive = False
            return step(*operands)

        return sharing if shared else step

    @cached_property
    def _order(self) -> dict[Operation, int]:
        return {op: number for number, op in enumerate(self.module.walk())}

    def _outlives(self, tensor: SSAValue, user: Operation) -> bool:
        """Whether the tensor may be read again once `user` has it. If not, an update needs no copy."""
        later = [use.operation for use in tensor.uses if self._order[use.operation] >= self._order[user]]
        home = tensor.owner if isinstance(tensor.owner, Block) else tensor.owner.parent
        while user.parent is not home:
            branch, around = user.parent_region(), user.parent_op()
            if branch is None or around is None or around.name != "scf.if":
                return True
            later = [op for op in later if branch.is_ancestor(op) or not around.is_ancestor(op)]
            user = around
        region = user.parent_region()
        return len(later) > 1 or region is None or region.first_block is not region.last_block
