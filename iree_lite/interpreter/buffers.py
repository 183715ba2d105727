"""The memref and bufferization ops that make, view, copy and free buffers."""

from typing import Any

import numpy as np
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation

from iree_lite.interpreter.access import kept_axes, slice_key, slice_reader
from iree_lite.interpreter.attributes import constant, held, segments, shape_of
from iree_lite.interpreter.control import symbol
from iree_lite.interpreter.machine import Machine, Step, direct, staged
from iree_lite.interpreter.tensors import reshaped_sizes, result_shape, typed
from iree_lite.interpreter.values import (
    Array,
    Fault,
    MemRef,
    Storage,
    Unsupported,
    dtype_of,
    index,
    require_shape,
    row_major,
    undefined,
    zeros,
)


def _layout_of(type: Any, shape: list[int]) -> tuple[list[int | None], int | None]:
    """The strides and the offset that a memref type promises for this shape. None stands for `?`."""
    if type.layout.name == "none":
        return list(row_major(shape)), 0
    return list(type.get_strides()), type.layout.get_offset()


def allocated(type: Any, shape: list[int], poison: int = 0) -> MemRef:
    """A new buffer with the layout of a memref type."""
    promised, offset = _layout_of(type, shape)
    strides, span = [], 1
    for size, stride in reversed(list(zip(shape, promised))):
        strides.insert(0, span if stride is None else stride)
        span += (size - 1) * abs(strides[0]) if size else 0
    zeros(shape, dtype := dtype_of(type))  # Refuses a negative size.
    return MemRef(
        Storage.of(zeros([(offset or 0) + span], dtype), poison), dtype, shape, strides, offset or 0
    )


def fits(type: Any, view: MemRef) -> bool:
    """Whether a view has the strides and the offset that a memref type promises, where they matter."""
    shape = list(view.data.shape)
    strides, offset = _layout_of(type, shape)
    same = all(size == 1 or s in (None, actual) for size, s, actual in zip(shape, strides, view.strides))
    return not all(shape) or (same and offset in (None, view.offset))


def _laid_out(op: Operation, view: MemRef) -> MemRef:
    """The view, once it is known to be of the type of the op's result."""
    type = op.results[0].type
    if not fits(type, typed(op, view)):
        raise Fault(f"a view with strides {view.strides} and offset {view.offset} is not a {type}")
    return view


@direct("memref.alloc", "memref.alloca")
def _alloc(machine: Machine, op: Operation, *sizes: Array) -> MemRef:
    buffer = allocated(op.results[0].type, result_shape(machine, op, sizes), machine.origin(op))
    buffer.storage.on_heap = op.name == "memref.alloc"
    return buffer


@direct("memref.dealloc")
def _dealloc(machine: Machine, op: Operation, buffer: MemRef) -> None:
    if buffer.storage.freed:
        raise Fault("the buffer was already freed")
    if not buffer.storage.on_heap:
        raise Fault("the buffer is not from memref.alloc")
    buffer.storage.freed = True


@direct("memref.get_global")
def _get_global(machine: Machine, op: Operation) -> Array:
    definition = symbol(op, held(op, "name"))
    if definition not in machine.globals:
        type, value = op.results[0].type, held(definition, "initial_value")
        if value is None:
            raise Unsupported("the global is only declared, so it cannot be interpreted")
        buffer = machine.globals[definition] = allocated(type, list(shape_of(type)))
        if not isinstance(value, UnitAttr):
            buffer.data[...] = constant(value)
        buffer.storage.read_only = held(definition, "constant") is not None
    return machine.globals[definition]


@direct(
    "memref.copy", "bufferization.materialize_in_destination", "iree_codegen.store_to_buffer", reader=True
)
def _copy(machine: Machine, op: Operation, source: Array, target: Array) -> Array:
    require_shape(source.data.shape, target.data.shape)
    target = target.writable()
    target.assign(..., source)
    return target


@direct("memref.cast", "memref.assume_alignment")
def _cast(machine: Machine, op: Operation, source: MemRef) -> MemRef:
    return _laid_out(op, source) if op.results else source


@staged("memref.subview")
def _subview(machine: Machine, op: Operation) -> Step:
    slice_of, kept = slice_reader(machine, op), kept_axes(op, shape_of(op.results[0].type))

    def step(*operands: Any) -> MemRef:
        source, (offsets, sizes, steps) = operands[0], slice_of(operands)
        slice_key(source.data.shape, offsets, sizes, steps)
        offset = source.offset + sum(at * stride for at, stride in zip(offsets, source.strides))
        strides = [steps[axis] * source.strides[axis] for axis in kept]
        return _laid_out(op, source.view([sizes[axis] for axis in kept], strides, offset))

    return step


@staged("memref.reinterpret_cast")
def _reinterpret_cast(machine: Machine, op: Operation) -> Step:
    slice_of = slice_reader(machine, op)

    def step(*operands: Any) -> MemRef:
        (offset,), sizes, strides = slice_of(operands)
        return _laid_out(op, operands[0].view(sizes, strides, offset))

    return step


@direct("memref.view")
def _view(machine: Machine, op: Operation, source: MemRef, shift: Array, *sizes: Array) -> MemRef:
    base = source.base + source.offset + int(machine.defined(shift))
    return MemRef(source.storage, dtype_of(op.results[0].type), result_shape(machine, op, sizes), base=base)


@direct("memref.transpose")
def _transpose(machine: Machine, op: Operation, source: MemRef) -> MemRef:
    axes = [expr.position for expr in held(op, "permutation").data.results]
    shape, strides = ([entries[axis] for axis in axes] for entries in (source.data.shape, source.strides))
    return _laid_out(op, source.view(shape, strides, source.offset))


@direct("memref.expand_shape", "memref.collapse_shape")
def _regroup(machine: Machine, op: Operation, source: MemRef, *dynamic: Array) -> MemRef:
    shape = reshaped_sizes(machine, op, source, dynamic)
    view = source.data.reshape(shape)
    if view.size and not np.may_share_memory(view, source.data):
        raise Fault(f"the axes to collapse are not contiguous: their strides are {source.strides}")
    return _laid_out(op, source.view(shape, [step // view.itemsize for step in view.strides], source.offset))


@direct("memref.extract_strided_metadata")
def _metadata(machine: Machine, op: Operation, source: MemRef) -> list[Array]:
    numbers = (source.offset, *source.data.shape, *source.strides)
    return [source.view([], [], 0) if source.data.size else source, *map(index, numbers)]


@direct("memref.extract_aligned_pointer_as_index")
def _address(machine: Machine, op: Operation, source: MemRef) -> Array:
    return index(source.storage.bytes.ctypes.data + source.base)


@direct("memref.prefetch")
def _prefetch(machine: Machine, op: Operation, *operands: Array) -> None:
    pass


@direct("bufferization.alloc_tensor")
def _alloc_tensor(machine: Machine, op: Operation, *operands: Array) -> Array:
    sizes, copy, _ = segments(op, operands)
    if copy:
        return copy[0]
    return undefined(result_shape(machine, op, sizes), dtype_of(op.results[0].type), machine.origin(op))


@direct("bufferization.to_tensor", "iree_codegen.load_from_buffer")
def _to_tensor(machine: Machine, op: Operation, source: MemRef) -> Array:
    return typed(op, source.snapshot())


@direct("bufferization.to_buffer", reader=True)
def _to_buffer(machine: Machine, op: Operation, source: Array) -> MemRef:
    buffer = allocated(op.results[0].type, list(source.data.shape))
    buffer.assign(..., source)
    buffer.storage.on_heap = True
    return buffer
