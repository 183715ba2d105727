"""Runs ops on constants at compile time, on the interpreter. Loading NumPy is slow, so import this late."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation

from iree_lite.analysis.index import Index, Symbol, apply_map, linearize, loop_indices
from iree_lite.analysis.network import moved_operand
from iree_lite.analysis.structured import axis_loops
from iree_lite.analysis.values import static_shape
from iree_lite.dialects.upstream import func, linalg
from iree_lite.interpreter.attributes import constant
from iree_lite.interpreter.machine import Machine, Step
from iree_lite.interpreter.values import Array
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.mapped import release

_STRIP_ROWS = 32
"""So many rows of a matrix that is read by columns stay in the cache."""


def _dense_copy(view: np.ndarray) -> np.ndarray:
    """A transpose goes by narrow strips. NumPy's own order would use one element of each cache line."""
    if view.ndim < 2 or view.strides[-1] == view.itemsize:
        return view.copy()
    result = np.empty(view.shape, view.dtype)
    for start in range(0, view.shape[-1], _STRIP_ROWS):
        result[..., start : start + _STRIP_ROWS] = view[..., start : start + _STRIP_ROWS]
    return result


def _strided_copy(op: Operation) -> Callable[[np.ndarray], np.ndarray] | None:
    """An op as one copy by strides, if it only moves elements and its indices are linear and in bounds."""
    if not isinstance(op, linalg.StructuredOp) or moved_operand(op) is None or 0 in op.loop_sizes:
        return None
    shape = static_shape(op.inputs[0])
    position = apply_map(op.maps[0], loop_indices([*map(Index, op.loop_sizes)]))
    if not shape or any(at.low < 0 or at.high >= size for at, size in zip(position, shape)):
        return None
    address = linearize(position, [*map(Index, shape)])
    if not all(isinstance(atom, Symbol) for atom in address.terms):
        return None
    steps = [0 if dim is None else address.terms.get(Symbol(dim), 0) for dim in axis_loops(op, 1) or ()]

    def copy(source: np.ndarray) -> np.ndarray:
        flat = np.ravel(source)[address.offset :]
        view = partial(np.lib.stride_tricks.as_strided, flat, static_shape(op.results[0]))
        return _dense_copy(view([step * flat.itemsize for step in steps]))

    return copy


class _FastMachine(Machine):
    """Packing a network's weights by arrays of indices would take seconds."""

    def step(self, op: Operation) -> Step:
        if copy := _strided_copy(op):
            return lambda source, _: source.moved(copy)
        return super().step(op)


def evaluator(function: func.FuncOp) -> Callable[[Sequence[Attribute]], list[memoryview]]:
    """From literals to the bytes of a function's results. An undefined element is a CompileError."""
    machine = _FastMachine(ModuleOp([function]))

    def evaluate(literals: Sequence[Attribute]) -> list[memoryview]:
        results = machine.call(function, [Array(constant(literal)) for literal in literals])
        machine.forget_values()
        if any(result.poison is not None and np.count_nonzero(result.poison) for result in results):
            raise CompileError(function, "a result is undefined")
        return [np.ravel(result.data).view(np.uint8).data for result in results]

    return evaluate


def are_transposes(first: Any, second: Any, rows: int) -> bool:
    """Whether the bits of two literals are those of a matrix with so many rows, and of its transpose."""
    unit = np.dtype(f"V{first.get_element_type().compile_time_size}")
    matrix = np.frombuffer(first.data.data, unit).reshape(rows, -1)
    other = np.frombuffer(second.data.data, unit).reshape(-1, rows).T
    strips = (slice(start, start + _STRIP_ROWS) for start in range(0, rows, _STRIP_ROWS))
    are_equal = all(matrix[strip].tobytes() == other[strip].tobytes() for strip in strips)
    release(first.data.data)
    release(second.data.data)
    return are_equal
