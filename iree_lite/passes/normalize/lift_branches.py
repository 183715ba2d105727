"""Turn branches between blocks into scf ops, since the passes on tensors only know structured control flow.

      cf.cond_br %c, ^then, ^join(%x)           %r = scf.if %c {
    ^then:                                        %y = ...
      %y = ...                           =>       scf.yield %y
      cf.br ^join(%y)                           } else { scf.yield %x }
    ^join(%r):

Each block goes inside the code of its immediate dominator, so every value stays in scope. The header of a
loop becomes an scf.while. Where several blocks may come next, a label says at run time which one does.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, IntegerAttr, ModuleOp, TensorType, i32
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from iree_lite.dialects.upstream import arith, cf, func, scf, tensor, ub
from iree_lite.passes.base import Pass
from iree_lite.support.cfg import dominator_tree, postorder, successors
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.limits import MAX_NESTING
from iree_lite.support.recursion import with_stack_room
from iree_lite.support.walking import all_ops, nesting_depth
from iree_lite.target.machines import Options


@dataclass(frozen=True)
class _Jump:
    """Where control goes next: the arguments for each possible target."""

    arguments: dict[Block, Sequence[SSAValue]]
    label: SSAValue | None = None
    """The number of the real target, if there are several. The arguments for the others are placeholders."""


_Arm = Callable[[Block], _Jump]
"""Appends code to a block, and says where control goes after it."""


def _append(into: Block, op: Operation) -> SSAValue:
    into.add_op(op)
    return op.results[0]


def _placeholder(into: Block, type: Attribute) -> SSAValue:
    """A value that is never looked at."""
    if not isinstance(type, TensorType):
        return _append(into, ub.PoisonOp(type))
    count = type.get_shape().count(DYNAMIC_INDEX)
    sizes = [_append(into, arith.ConstantOp(IntegerAttr(0, IndexType()))) for _ in range(count)]
    return _append(into, tensor.EmptyOp(sizes, type))


def _equals(into: Block, value: SSAValue, number: int) -> SSAValue:
    constant = _append(into, arith.ConstantOp(IntegerAttr(number, value.type)))  # pyright: ignore
    return _append(into, arith.CmpiOp(value, constant, "eq"))


class _Lifter:
    def __init__(self, entry: Block, result_types: Sequence[Attribute]) -> None:
        blocks = postorder(entry)[::-1]
        self.exit = Block(arg_types=result_types)
        """The target of a return."""
        self.numbers = {block: number for number, block in enumerate([*blocks, self.exit])}
        self.children = dominator_tree(entry)
        edges = [(block, target) for block in blocks for target in successors(block)]
        self.headers = {target for block, target in edges if self.numbers[target] <= self.numbers[block]}
        entrances = Counter(target for block, target in edges if self.numbers[target] > self.numbers[block])
        self.joins = {block for block, count in entrances.items() if count > 1}

    def _flatten(self, into: Block, jump: _Jump, targets: Sequence[Block]) -> list[SSAValue]:
        """A jump as values to yield: a label if there are several targets, then the arguments for each."""
        values = []
        if len(targets) > 1:
            number = IntegerAttr(self.numbers[next(iter(jump.arguments), self.exit)], i32)
            values.append(jump.label or _append(into, arith.ConstantOp(number)))
        for target in targets:
            values += jump.arguments.get(target) or [_placeholder(into, type) for type in target.arg_types]
        return values

    @staticmethod
    def _unflatten(values: Iterable[SSAValue], targets: Sequence[Block]) -> _Jump:
        rest = iter(values)
        label = next(rest) if len(targets) > 1 else None
        return _Jump({target: [next(rest) for _ in target.args] for target in targets}, label)

    @staticmethod
    def _without(jump: _Jump, target: Block) -> _Jump:
        """The jump, given that it does not go to this target."""
        others = {block: values for block, values in jump.arguments.items() if block is not target}
        return _Jump(others, jump.label if len(others) > 1 else None)

    def _choose(self, condition: SSAValue, then: _Arm, otherwise: _Arm, into: Block) -> _Jump:
        blocks = Block(), Block()
        jumps = then(blocks[0]), with_stack_room(otherwise, blocks[1])
        targets = list(jumps[0].arguments | jumps[1].arguments)
        for block, jump in zip(blocks, jumps):
            block.add_op(end := scf.YieldOp(*self._flatten(block, jump, targets)))
        into.add_op(op := scf.IfOp(condition, end.operand_types, *map(Region, blocks)))  # pyright: ignore
        return self._unflatten(op.results, targets)

    def _branch(self, source: Block, target: Block, arguments: Sequence[SSAValue], into: Block) -> _Jump:
        """Follow one edge. If it is the only way to its target, the target's code goes here."""
        if target in self.joins or self.numbers[target] <= self.numbers[source]:
            return _Jump({target: arguments})
        return with_stack_room(self.enter, target, arguments, into)

    def _leave(self, block: Block, end: Operation, into: Block) -> _Jump:
        edge = partial(partial, self._branch, block)
        if isinstance(end, cf.BranchOp):
            return self._branch(block, end.successor, end.arguments, into)
        if isinstance(end, cf.ConditionalBranchOp):
            arms = edge(end.then_block, end.then_arguments), edge(end.else_block, end.else_arguments)
            return self._choose(end.cond, *arms, into)
        if isinstance(end, cf.SwitchOp):
            arm: _Arm = edge(end.default_block, end.default_operands)
            cases = end.case_values.get_values() if end.case_values else ()
            for case, target, arguments in zip(cases, end.case_blocks, end.case_operand):
                arm = partial(self._choose, _equals(into, end.flag, case), edge(target, arguments), arm)
            return arm(into)
        return _Jump({self.exit: end.operands})

    def _run_once(self, block: Block, arguments: Sequence[SSAValue], into: Block) -> _Jump:
        """Move a block's ops, and then those of all the blocks that it dominates."""
        for parameter, argument in zip(block.args, arguments):
            parameter.replace_all_uses_with(argument)
        *body, end = block.ops
        into.add_ops([block.detach_op(op) for op in body])
        jump = self._leave(block, end, into)
        for join in filter(self.joins.__contains__, reversed(self.children[block])):
            taken = partial(self.enter, join, jump.arguments[join])
            if jump.label is None:
                jump = with_stack_room(taken, into)
            else:
                is_taken, passed = _equals(into, jump.label, self.numbers[join]), self._without(jump, join)
                jump = self._choose(is_taken, taken, lambda _, passed=passed: passed, into)
        return jump

    def enter(self, block: Block, arguments: Sequence[SSAValue], into: Block) -> _Jump:
        """Append the code that runs from a block until control leaves the blocks that it dominates."""
        if block not in self.headers:
            return self._run_once(block, arguments, into)
        body = Block(arg_types=block.arg_types)
        jump = self._run_once(block, body.args, body)
        targets = list(dict.fromkeys([block, *jump.arguments]))
        targets += [self.exit] * (len(targets) == 1)  # Even a loop that never ends needs a label.
        values = self._flatten(body, jump, targets)
        body.add_op(scf.ConditionOp(_equals(body, values[0], self.numbers[block]), *values))
        again = Block(arg_types=[value.type for value in values])
        again.add_op(scf.YieldOp(*self._unflatten(again.args, targets).arguments[block]))
        into.add_op(loop := scf.WhileOp(arguments, again.arg_types, Region(body), Region(again)))
        return self._without(self._unflatten(loop.results, targets), block)


def _require_reducible(entry: Block) -> None:
    """Each loop must have one way in: an edge that leads back goes to a dominator of its source."""
    numbers = {block: number for number, block in enumerate(postorder(entry))}
    parents = {child: block for block, children in dominator_tree(entry).items() for child in children}
    for block in numbers:
        for target in successors(block):
            dominator = block
            while numbers[dominator] < numbers[target]:
                dominator = parents[dominator]
            if numbers[target] > numbers[block] and dominator is not target:
                raise CompileError(block.last_op, "with tensors, a loop of blocks must have a single entry")


def lift(op: func.FuncOp | scf.ExecuteRegionOp) -> None:
    """Make the op's region a single block."""
    region, is_function = op.regions[0], isinstance(op, func.FuncOp)
    old = list(region.blocks)
    _require_reducible(old[0])
    result_types = op.function_type.outputs.data if isinstance(op, func.FuncOp) else op.result_types
    lifter = _Lifter(old[0], result_types)
    new = Block(arg_types=old[0].arg_types)
    for argument, original in zip(new.args, old[0].args):
        argument.name_hint = original.name_hint
    results = lifter.enter(old[0], new.args, new).arguments[lifter.exit]
    new.add_op(func.ReturnOp(*results) if is_function else scf.YieldOp(*results))
    for block in old:
        region.detach_block(block).drop_all_references()
    region.add_block(new)
    if nesting_depth(op) > MAX_NESTING:
        raise CompileError(op, f"with tensors, branches may nest at most {MAX_NESTING} deep")


def _holds_tensors(op: Operation) -> bool:
    types = (type for inner in all_ops(op) for type in (*inner.operand_types, *inner.result_types))
    return any(isinstance(type, TensorType) for type in types)


@dataclass(frozen=True)
class LiftCfToScf(Pass):
    """Turn the branches of each region that holds tensors into scf.if and scf.while."""

    name = "lift-cf-to-scf"

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in reversed(all_ops(module)):
            is_code = op.name in ("func.func", "scf.execute_region")
            if is_code and len(op.regions[0].blocks) > 1 and _holds_tensors(op):
                lift(op)  # pyright: ignore[reportArgumentType]
