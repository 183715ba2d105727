"""func, scf, cf and affine."""

import itertools
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from xdsl.ir import Block, Operation
from xdsl.traits import SymbolTable

from iree_lite.interpreter.access import kept_axes, slice_reader, write_slice
from iree_lite.interpreter.attributes import affine_function, filled, held, integers, segments, shape_of
from iree_lite.interpreter.machine import Machine, Step, direct, staged
from iree_lite.interpreter.numbers import signed, unsigned, width_of, wrapper
from iree_lite.interpreter.values import Array, Fault, Unsupported, computed, index, selected
from iree_lite.support.diagnostics import printable

Jump = tuple[Block | None, Sequence[Array]]


@staged(
    "func.return",
    "util.return",
    "scf.condition",
    "scf.yield",
    "linalg.yield",
    "tensor.yield",
    "iree_linalg_ext.yield",
    lanewise=True,
)
def _leave(machine: Machine, op: Operation) -> Step:
    return lambda *values: (None, values)


def symbol(op: Operation, name: Any) -> Operation:
    if (found := SymbolTable.lookup_symbol(op, name)) is None:
        raise Unsupported(f"{name} is not defined here")
    return found


@staged("func.call", "util.call")
def _call(machine: Machine, op: Operation) -> Step:
    name = held(op, "callee")
    callee = machine.callee(op, name) or symbol(op, name)
    return lambda *arguments: results(op, machine.call(callee, arguments))


def results(op: Operation, values: Sequence[Array]) -> Any:
    """Values in the form that a step gives them."""
    return values[0] if len(op.results) == 1 else values


def _trips(low: int, high: int, step: int) -> range:
    if step <= 0:
        raise Fault(f"the step {step} is not positive")
    return range(low, high, step)


@staged("scf.for")
def _for(machine: Machine, op: Operation) -> Step:
    body, wrap = machine.body(op.regions[0]), wrapper(op.operands[0].type)

    def step(*operands: Array) -> Any:
        carried = operands[3:]
        for i in _trips(*machine.integers(operands[:3])):
            carried = body(Array(wrap(np.int64(i))), *carried)
        return results(op, carried)

    return step


@staged("scf.if", lanewise=True)
def _if(machine: Machine, op: Operation) -> Step:
    then, otherwise = map(machine.body, op.regions)

    def step(condition: Array) -> Any:
        taken = machine.defined(condition)
        if not taken.ndim:
            return results(op, then() if taken else otherwise())
        sides = []
        for branch, where in ((then, taken), (otherwise, ~taken)):
            with machine.only_where(where):
                sides.append(branch())
        return results(op, [selected(condition, a, b) for a, b in zip(*sides)])

    return step


@direct("scf.while")
def _while(machine: Machine, op: Operation, *carried: Array) -> Any:
    before, after = map(machine.body, op.regions)
    condition, *values = before(*carried)
    for _ in machine.trips():
        if not machine.defined(condition):
            break
        condition, *values = before(*after(*values))
    return results(op, values)


@direct("scf.execute_region")
def _execute_region(machine: Machine, op: Operation) -> Any:
    return results(op, machine.body(op.regions[0])())


@direct("scf.index_switch")
def _index_switch(machine: Machine, op: Operation, selector: Array) -> Any:
    default, *cases = op.regions
    chosen = dict(zip(integers(held(op, "cases")), cases)).get(int(machine.defined(selector)), default)
    return results(op, machine.body(chosen)())


@direct("scf.forall")
def _forall(machine: Machine, op: Operation, *operands: Array) -> Any:
    *dynamic, shared = segments(op, operands)
    static = (integers(held(op, f"static{name}")) for name in ("LowerBound", "UpperBound", "Step"))
    shared = list(shared)
    outputs = [value.snapshot() for value in shared]
    for value in shared:
        value.exclusive = False
    body = machine.body(op.regions[0])
    bounds = map(filled, static, map(machine.integers, dynamic))
    for point in itertools.product(*map(_trips, *bounds)):
        insertions: Any = body(*map(index, point), *shared)
        for position, *insertion in insertions:
            number = position - len(point)
            write_slice(outputs[number], *insertion)
            # IREE tiles a scatter as trips that each update the whole output in place, and insert all of it.
            if insertion[-1].data.size == outputs[number].data.size:
                shared[number] = outputs[number].snapshot()
                shared[number].exclusive = False
    return results(op, outputs)


@staged("scf.forall.in_parallel")
def _in_parallel(machine: Machine, op: Operation) -> Step:
    """Yields what each tensor.parallel_insert_slice asks for, as the number of the block argument that
    it updates and the arguments of `write_slice`."""
    inserts: list[Any] = [
        (insert.operands, slice_reader(machine, insert), kept_axes(insert, shape_of(insert.operands[0].type)))
        for insert in op.regions[0].ops
    ]

    def request(operands: Any, slice_of: Any, kept: list[int]) -> Any:
        values = [machine.value(operand) for operand in operands]
        return operands[1].index, slice_of(values), kept, values[0]

    return lambda: (None, [request(*insert) for insert in inserts])


@direct("cf.br")
def _branch(machine: Machine, op: Operation, *values: Array) -> Jump:
    return op.successors[0], values


@direct("cf.cond_br")
def _conditional_branch(machine: Machine, op: Operation, condition: Array, *values: Array) -> Jump:
    then, otherwise = op.successors
    split = len(then.args)
    return (then, values[:split]) if machine.defined(condition) else (otherwise, values[split:])


@direct("cf.switch")
def _switch(machine: Machine, op: Operation, selector: Array, *values: Array) -> Jump:
    width = width_of(op.operands[0].type)
    cases = [case % 2**width for case in integers(held(op, "case_values"))]
    wanted = int(unsigned(machine.defined(selector), width))
    *skipped, target = list(op.successors)[: cases.index(wanted) + 2 if wanted in cases else 1]
    return target, values[sum(len(block.args) for block in skipped) :][: len(target.args)]


@direct("cf.assert", lanewise=True)
def _assert(machine: Machine, op: Operation, condition: Array) -> None:
    machine.forbid(~machine.defined(condition), f"assertion failed: {printable(held(op, 'msg').data)}")


@staged("affine.apply", "affine.min", "affine.max", lanewise=True)
def _apply(machine: Machine, op: Operation) -> Step:
    map, pick = held(op, "map").data, np.maximum if op.name == "affine.max" else np.minimum
    functions = [affine_function(expr, map.num_dims) for expr in map.results]

    def step(*operands: Array) -> Array:
        point = [operand.data for operand in operands]
        return computed(reduce(pick, [function(point) for function in functions]), operands)

    return step


def _basis(op: Operation, dynamic: Sequence[Array], count: int) -> list[Any]:
    """The sizes of all of `count` axes but the outermost, which is optional and changes nothing."""
    basis = filled(integers(held(op, "static_basis")), [value.data for value in dynamic])
    return basis[len(basis) + 1 - count :]


@direct("affine.linearize_index", lanewise=True)
def _linearize(machine: Machine, op: Operation, *operands: Array) -> Array:
    digits, dynamic = segments(op, operands)
    total = signed(digits[0].data)
    for digit, size in zip(digits[1:], _basis(op, dynamic, len(digits))):
        total = total * size + digit.data
    return computed(total, operands)


@direct("affine.delinearize_index", lanewise=True)
def _delinearize(machine: Machine, op: Operation, linear: Array, *dynamic: Array) -> Any:
    digits = [linear.data]
    for size in reversed(_basis(op, dynamic, len(op.results))):
        machine.forbid(size <= 0, "a size in the basis is not positive")
        digits[:1] = divmod(digits[0], size)
    return results(op, [computed(digit, (linear, *dynamic)) for digit in digits])
