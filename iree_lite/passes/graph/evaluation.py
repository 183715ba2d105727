"""Runs ops on constants at compile time, on the interpreter. Loading NumPy is slow, so import this late.

A large op runs one tile at a time, and its result goes to a temporary file. So the memory that folding
takes does not depend on the size of a weight.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import product
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region

from iree_lite.analysis.index import Index, Symbol, apply_map, linearize, loop_indices
from iree_lite.analysis.network import moved_operand
from iree_lite.analysis.structured import axis_loops, is_elementwise
from iree_lite.analysis.values import Facts, bytes_of, is_static, static_shape
from iree_lite.dialects.upstream import func, linalg, tensor
from iree_lite.extensions import tiler_for
from iree_lite.interpreter.access import slice_key, slice_reader
from iree_lite.interpreter.attributes import constant
from iree_lite.interpreter.machine import Machine, Step
from iree_lite.interpreter.values import Array, dtype_of
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find, needed_values
from iree_lite.rewrite.tiling import Spans, Tiler
from iree_lite.support import mapped
from iree_lite.support.diagnostics import CompileError

_STRIP_ROWS = 32
"""So many rows of a matrix that is read by columns stay in the cache."""
TILE_POINTS = 1 << 23
"""The most points of a tile with a short body. The interpreter may keep an array for each op of a body."""
_SHORT_BODY = 4


def _dense_copy(view: np.ndarray) -> np.ndarray:
    """A transpose goes by narrow strips. NumPy's own order would use one element of each cache line."""
    if view.ndim < 2 or view.strides[-1] == view.itemsize:
        return view.copy()
    result = np.empty(view.shape, view.dtype)
    for start in range(0, view.shape[-1], _STRIP_ROWS):
        result[..., start : start + _STRIP_ROWS] = view[..., start : start + _STRIP_ROWS]
    return result


def _gathered(view: np.ndarray) -> np.ndarray:
    """A dense copy. Even a few columns touch every page of a mapped matrix, so it goes by bands of rows."""
    if not view.ndim or not view.size:
        return np.array(view)
    result = np.empty(view.shape, view.dtype)
    axis = max(range(view.ndim), key=lambda axis: abs(view.strides[axis]) * (view.shape[axis] - 1))
    rows = max(mapped.PIECE_BYTES // (abs(view.strides[axis]) or 1), 1)
    for start in range(0, view.shape[axis], rows):
        band = (*[slice(None)] * axis, slice(start, start + rows))
        result[band] = view[band]
        mapped.release(view)
    return result


def _slabs(shape: Sequence[int], most: int) -> Iterator[tuple[slice, ...]]:
    """Boxes of up to `most` elements that follow each other in row-major order. Later axes are whole."""
    axis = next(axis for axis in range(len(shape)) if prod(shape[axis + 1 :]) <= most)
    rows = most // prod(shape[axis + 1 :])
    for *outer, start in product(*map(range, shape[:axis]), range(0, shape[axis], rows)):
        yield *(slice(at, at + 1) for at in outer), slice(start, min(start + rows, shape[axis]))


def _bytes(op: Operation, value: Array) -> memoryview:
    if value.poison is not None and np.count_nonzero(value.poison):
        raise CompileError(op, "a result is undefined")
    flat = np.ravel(value.data).view(np.uint8)
    if (mapping := mapped.mapping_of(flat)) is None:
        return flat.data
    start = flat.ctypes.data - np.frombuffer(mapping, np.uint8).ctypes.data
    return memoryview(mapping)[start : start + flat.size]  # A view of an array would have no hash.


def _in_file(op: Operation, slabs: Iterator[Array]) -> Array:
    """The op's one result, given its parts in order."""
    [result] = op.results
    size = prod(static_shape(result)) * bytes_of(result.type)
    data = mapped.spilled((_bytes(op, slab) for slab in slabs), size)
    return Array(np.frombuffer(data, dtype_of(result.type)).reshape(static_shape(result)))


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


def _tile_function(op: Operation, spans: Spans) -> func.FuncOp:
    """The function from the values that an op needs to one tile of its result."""
    needed = needed_values(op)
    block = Block(arg_types=[value.type for value in needed])
    block.add_op(whole := op.clone(dict(zip(needed, block.args))))
    b = Builder(whole)
    tiler = tiler_for(whole, b.facts)
    assert tiler is not None
    tile = tiler.tile(b, tiler.box(spans), lambda n, part: shaped.extract_slice(b, whole.operands[n], part))
    result = tile.results[0] if isinstance(tile, Operation) else tile
    block.erase_op(whole)
    block.add_op(func.ReturnOp(result))
    return func.FuncOp("tile", (block.arg_types, [result.type]), Region(block))


def _tiles(op: Operation, tiler: Tiler) -> list[Spans]:
    """The tiles of a large op that give its result in row-major order. Any other op has none."""
    loops, shape = tiler.result_loops(0), static_shape(op.results[0])
    if any(size.terms for size in tiler.sizes) or 0 in shape:
        return []
    points = prod(size.offset for size in tiler.sizes)
    body_length = sum(len(region.block.ops) for region in op.regions)
    most = TILE_POINTS * _SHORT_BODY // max(body_length, _SHORT_BODY)
    is_divisible = all(size == 1 or loop in tiler.parallel for loop, size in zip(loops, shape))
    if points <= most or not shape or not is_divisible:
        return []
    slabs = _slabs(shape, max(most * prod(shape) // points, 1))
    return [
        {x: (Index(at.start), Index(at.stop - at.start)) for x, at in zip(loops, slab) if x is not None}
        for slab in slabs
    ]


def _extract_slice(machine: Machine, op: Operation, usual: Step) -> Step:
    """A slice of a mapped tensor stays in its file if it is dense, and goes to another if it is large."""
    slice_of, shape = slice_reader(machine, op), static_shape(op.results[0])

    def step(*operands: Array) -> Array:
        source, (offsets, sizes, strides) = operands[0], slice_of(operands)
        if not mapped.is_mapped(source.data) or not all([*sizes, *strides]):
            return usual(*operands)
        view = source.data[slice_key(source.data.shape, offsets, sizes, strides)]
        if view.flags.c_contiguous:
            return Array(view.reshape(shape))
        if view.size <= TILE_POINTS:
            return Array(_gathered(view).reshape(shape))
        return _in_file(op, (Array(_gathered(view[slab])) for slab in _slabs(sizes, TILE_POINTS)))

    return step


def _extract(usual: Step, source: Array, *indices: Array) -> Array:
    """Elements of a large mapped tensor are read from a copy of the box around them, if that is small."""
    if source.data.size <= TILE_POINTS or not mapped.is_mapped(source.data):
        return usual(source, *indices)
    starts = [max(int(np.min(at.data)), 0) for at in indices]
    box = source.data[tuple(slice(start, int(np.max(at.data)) + 1) for start, at in zip(starts, indices))]
    if box.size > TILE_POINTS or box.flags.c_contiguous:
        return usual(source, *indices)
    return usual(Array(_gathered(box)), *(Array(at.data - n, at.poison) for n, at in zip(starts, indices)))


class _FastMachine(Machine):
    """Packing a network's weights by arrays of indices would take seconds."""

    @cached_property
    def _elementwise(self) -> set[Operation]:
        return set(filter(is_elementwise, find(self.module, linalg.StructuredOp)))

    def step(self, op: Operation) -> Step:
        """A body's arrays are freed after their one use. New memory costs more than the arithmetic does."""
        step, nest = self._fastest_step(op), op.parent_op()
        if op.regions or nest not in self._elementwise:
            return step
        spent = [x for x in op.operands if x.has_one_use() and x.owner.parent is op.parent]

        def freeing(*operands: Array) -> Any:
            for value in spent:
                self.forget(value)
            return step(*operands)

        return freeing

    def _fastest_step(self, op: Operation) -> Step:
        if copy := _strided_copy(op):
            return lambda source, _: source.moved(copy)
        if isinstance(op, tensor.ExtractSliceOp) and is_static(op.result):
            return _extract_slice(self, op, super().step(op))
        if isinstance(op, tensor.ExtractOp):
            return partial(_extract, super().step(op))
        return super().step(op)


class _TilingMachine(_FastMachine):
    def step(self, op: Operation) -> Step:
        is_loop_nest = bool(op.regions) and len(op.results) == 1 and is_static(op.results[0])
        tiler = tiler_for(op, Facts()) if is_loop_nest else None
        if tiler is None or not (tiles := _tiles(op, tiler)):
            return super().step(op)

        def run(spans: Spans) -> Array:
            function, arguments = _tile_function(op, spans), [*map(self.value, needed_values(op))]
            machine = _FastMachine(ModuleOp([function]))
            [tile] = machine.call(function, [Array(each.data, each.poison) for each in arguments])
            machine.forget_values()
            for argument in arguments:
                mapped.release(argument.data)
            return tile

        return lambda *_: _in_file(op, map(run, tiles))


def evaluator(function: func.FuncOp) -> Callable[[Sequence[Attribute]], list[memoryview]]:
    """From literals to the bytes of a function's results. An undefined element is a CompileError."""
    machine = _TilingMachine(ModuleOp([function]))

    def evaluate(literals: Sequence[Attribute]) -> list[memoryview]:
        results = machine.call(function, [Array(constant(literal)) for literal in literals])
        machine.forget_values()
        return [_bytes(function, result) for result in results]

    return evaluate


def are_transposes(first: Any, second: Any, rows: int, flipped: int = 0) -> bool:
    """Whether two literals are a matrix with so many rows and its transpose, but for the `flipped` bits."""
    unit = np.dtype(f"u{first.get_element_type().compile_time_size}")
    matrix = np.frombuffer(first.data.data, unit).reshape(rows, -1)
    other = np.frombuffer(second.data.data, unit).reshape(-1, rows).T

    def are_equal(slab: tuple[slice, ...]) -> bool:
        return np.array_equal(_gathered(matrix[slab]) ^ flipped, _dense_copy(_gathered(other[slab].T).T))

    corner = slice(1), slice(_STRIP_ROWS)  # Most matrices differ here already.
    return all(map(are_equal, [corner, *_slabs(matrix.shape, TILE_POINTS)]))
