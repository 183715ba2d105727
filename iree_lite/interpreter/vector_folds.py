"""The vector ops that fold terms into an accumulator, and vector.mask."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Operation

from iree_lite.interpreter.arithmetic import folded
from iree_lite.interpreter.attributes import held, integers, shape_of
from iree_lite.interpreter.machine import Machine, Step, direct, staged
from iree_lite.interpreter.numbers import signed, wrapper
from iree_lite.interpreter.values import Array, dtype_of, element_of, joined, selected

_FOLDS = ("vector.reduction", "vector.multi_reduction", "vector.contract", "vector.outerproduct")


def _loops(op: Operation) -> list[list[int]]:
    """The loop on each axis of each factor, and then of the result."""
    every = list(range(len(shape_of(op.operands[0].type))))
    if op.name == "vector.contract":
        return [[index.position for index in each.data.results] for each in held(op, "indexing_maps")]
    if op.name == "vector.outerproduct":
        second = [1] if shape_of(op.operands[1].type) else []
        return [every, second, every + second]
    return [
        every,
        [axis for axis in every if axis not in integers(held(op, "reduction_dims"))] * ("multi" in op.name),
    ]


def _fold(op: Operation, operands: Sequence[Array], mask: Any = None) -> Array:
    (*factors, kept), type = _loops(op), element_of(op.results[0].type)
    sizes = {loop: size for x, loops in zip(operands, factors) for loop, size in zip(loops, np.shape(x.data))}
    order = [*sorted(sizes.keys() - kept), *kept]
    shape, grid = [sizes[loop] for loop in kept], np.indices([sizes[loop] for loop in order])

    def combined(kind: str, *parts: Array) -> Array:
        if kind in ("add", "mul", "and", "or", "xor"):
            kind += "f" if isinstance(type, AnyFloat) else "i"
        return folded(
            f"arith.{kind}", type, joined(lambda *arrays: np.stack(np.broadcast_arrays(*arrays)), parts)
        )

    def spread(value: Array, loops: Sequence[int]) -> Array:
        """One row of the result's shape for each point of the other loops."""
        key = tuple(grid[order.index(loop)] for loop in loops)
        return value.moved(lambda array: np.broadcast_to(array[key], grid.shape[1:]).reshape(-1, *shape))

    def widened(value: Array) -> Array:
        data = (
            value.data.astype(dtype_of(type))
            if isinstance(type, AnyFloat)
            else wrapper(type)(signed(value.data))
        )
        return Array(data, value.poison)

    terms = combined("mul", *(widened(spread(value, loops)) for value, loops in zip(operands, factors)))
    live = np.ones(terms.data.shape, bool) if mask is None else spread(Array(mask), sorted(sizes)).data
    total = operands[len(factors)] if len(operands) > len(factors) else None
    for number in range(len(live)):
        term = terms.moved(lambda array, number=number: array[number])
        if total is not None:
            total = selected(Array(live[number]), combined(str(held(op, "kind").data), total, term), total)
        elif np.any(live[number]) or number == len(live) - 1:
            total = term if np.any(live[number]) or kept else _identity(op)
    assert total is not None
    return total


def _identity(op: Operation) -> Array:
    """What a reduction of no terms gives."""
    type, kind = op.results[0].type, str(held(op, "kind").data)
    if isinstance(type, AnyFloat):
        number = {"add": -0.0, "mul": 1, "maximumf": -np.inf, "minimumf": np.inf}.get(kind, np.nan)
        return Array(dtype_of(type).type(number))
    half = 1 << (getattr(type, "bitwidth", 64) - 1)
    number = {"mul": 1, "and": -1, "minui": -1, "maxsi": -half, "minsi": half - 1}.get(kind, 0)
    return Array(wrapper(type)(np.int64(number)))


@direct(*_FOLDS[1:])
def _unmasked(machine: Machine, op: Operation, *operands: Array) -> Array:
    return _fold(op, operands)


@staged("vector.mask")
def _mask(machine: Machine, op: Operation) -> Step:
    masked = next(iter(op.regions[0].block.ops))
    step = machine.step(masked)

    def run(mask: Array, passthru: Array | None = None) -> Any:
        operands = [machine.value(operand) for operand in masked.operands]
        if masked.name in _FOLDS:
            return _fold(masked, operands, machine.defined(mask))
        value = step(*operands, mask)
        return value if passthru is None else selected(mask, value, passthru)

    return run
