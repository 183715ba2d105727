"""IREE's ops: how a dispatch gets its buffers and constants, and the host ops that launch dispatches."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
from xdsl.dialects.builtin import MemRefType, TensorType
from xdsl.ir import Attribute, Operation, SSAValue

from iree_lite.dialects.codegen import why_ukernel
from iree_lite.dialects.encoding import Tiles, binding_tiles
from iree_lite.interpreter.access import read, read_slice, write, write_slice
from iree_lite.interpreter.attributes import filled, held, segments, shape_of
from iree_lite.interpreter.bits import PackedBuffer, byte_count, reinterpreted
from iree_lite.interpreter.control import results, symbol
from iree_lite.interpreter.encodings import tiled_shape
from iree_lite.interpreter.machine import MEANINGS, Machine, direct, staged
from iree_lite.interpreter.numbers import unsigned, width_of, wrapper
from iree_lite.interpreter.tensors import result_shape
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
    zeros,
)
from iree_lite.target.packing import bitcast_widths, packed_bits


def contents(type: Attribute) -> Attribute:
    """The tensor type in a dispatch tensor type. Any other type stands for itself."""
    return getattr(type, "tensor", type)


@dataclass(frozen=True)
class Subspan:
    """A dense array that starts `offset` bytes into a binding."""

    binding: int
    offset: int
    element: Attribute
    shape: tuple[int, ...]
    packed_bits: int | None = None
    """The width of the elements, if they share bytes."""
    tiled: tuple[Tiles, tuple[int, ...]] | None = field(default=None, compare=False)
    """If the array holds a tensor in tiles: those, and the tensor's shape."""

    @property
    def dtype(self) -> np.dtype:
        return dtype_of(self.element)

    @property
    def end(self) -> int:
        return self.offset + byte_count(self.shape, self.packed_bits or 8 * self.dtype.itemsize)

    def within(self, storage: Storage, start: int) -> Array:
        """The array, given the storage of the binding's bytes from `start` on."""
        if self.packed_bits is None:
            return MemRef(storage, self.dtype, self.shape, base=self.offset - start)
        raw = MemRef(storage, np.dtype(np.int8), [self.end - self.offset], base=self.offset - start)
        return PackedBuffer(raw, self.element, self.shape, self.packed_bits)


def is_read_only(subspan: Any) -> bool:
    flags = held(subspan, "descriptor_flags")
    return getattr(subspan.result.type, "access", "") == "readonly" or bool(flags and flags.value.data & 1)


def _subspan_of(machine: Machine, op: Any, operands: Any) -> Subspan:
    offsets, sizes = map(machine.integers, segments(op, operands))
    type = contents(op.result.type)
    element, shape = getattr(type, "element_type", type), tuple(filled(shape_of(type), sizes))
    subspan = Subspan(op.binding_index, sum(offsets), element, shape, packed_bits(type, is_binding=True))
    if tiles := binding_tiles(op, op.result.type):
        subspan = replace(subspan, shape=tiled_shape(tiles, shape), tiled=(tiles, shape))
    zeros(subspan.shape, subspan.dtype)  # Refuses a negative or a huge size.
    if isinstance(type, MemRefType) and type.layout.name != "none":
        promised = type.get_strides() or [0]
        if any(stride not in (None, dense) for stride, dense in zip(promised, row_major(shape))):
            raise Unsupported("a binding that is not in row-major order cannot be interpreted")
    if subspan.offset < 0:
        raise Fault(f"the offset {subspan.offset} is negative")
    return subspan


def from_constants(
    machine: Machine, wanted: Sequence[SSAValue], same_as: Mapping[SSAValue, SSAValue] = {}
) -> list[Array]:
    """Work out values from the push constants, before the dispatch runs. `same_as` binds block arguments."""

    @cache
    def value(operand: SSAValue) -> Array:
        operand = same_as.get(operand, operand)
        source: Any = operand.owner
        if not isinstance(source, Operation) or source.regions or ".workgroup.id" in source.name:
            raise Unsupported("a binding that varies while the dispatch runs cannot be laid out")
        with machine.running(source):
            outcome = machine.step(source)(*map(value, source.operands))
        return outcome if len(source.results) == 1 else outcome[source.results.index(operand)]

    return [*map(value, wanted)]


def foreseen(machine: Machine, op: Operation) -> Subspan:
    """What a subspan op will ask for."""
    with machine.running(op):
        return _subspan_of(machine, op, from_constants(machine, op.operands))


@direct("hal.interface.binding.subspan")
def _subspan(machine: Machine, op: Operation, *operands: Array) -> Array:
    subspan = _subspan_of(machine, op, operands)
    if subspan.binding not in machine.bindings:
        raise Fault(f"the dispatch was not given binding {subspan.binding}")
    whole, start = machine.bindings[subspan.binding]
    view = subspan.within(Storage(whole.bytes, whole.poison, is_read_only(op)), start)
    type = op.results[0].type
    if not isinstance(view, MemRef) or not isinstance(type, MemRefType) or type.get_offset() == 0:
        return view
    # A memref with an offset counts it from the start of the binding.
    offset = type.get_offset() or subspan.offset // view.dtype.itemsize
    base = view.base - offset * view.dtype.itemsize
    return MemRef(view.storage, view.dtype, subspan.shape, offset=offset, base=base)


@direct(*(f"hal.interface.workgroup.{question}" for question in ("id", "count", "size")))
def _workgroup(machine: Machine, op: Operation) -> Array:
    return index(machine.workgroup[op.name.rpartition(".")[2]][held(op, "dimension").value.data])


@direct("iree_codegen.workgroup_count_hint")
def _count_hint(machine: Machine, op: Operation, *sizes: Array) -> None:
    """Whoever runs the workgroups has read it."""


@staged("iree_codegen.ukernel.generic")
def _ukernel(machine: Machine, op: Operation) -> Any:
    raise Unsupported(why_ukernel(op) or "")


@direct("hal.interface.constant.load")
def _push_constant(machine: Machine, op: Any) -> Array:
    if op.index >= len(machine.constants):
        raise Fault(f"the dispatch was not given push constant {op.index}")
    word, dtype = np.uint32(machine.constants[op.index]), dtype_of(op.result.type)
    return Array(word.view(dtype) if dtype == np.float32 else wrapper(op.result.type)(word))


@direct("flow.dispatch.workload.ordinal", "iree_tensor_ext.dispatch.workload.ordinal")
def _ordinal(machine: Machine, op: Operation, value: Array) -> Array:
    return value


@direct("flow.dispatch.tie_shape")
def _tie_shape(machine: Machine, op: Operation, buffer: Array, *sizes: Array) -> Array:
    require_shape(buffer.data.shape, filled(shape_of(contents(op.results[0].type)), machine.integers(sizes)))
    return buffer


@direct("util.assume.int")
def _assume(machine: Machine, op: Operation, *operands: Array) -> Any:
    """Each place that launches the dispatch has one assumption for each operand. Some place must fit."""
    values = [int(unsigned(machine.defined(x), width_of(t))) for x, t in zip(operands, op.operand_types)]
    rows = [[dict(assumption.data.fields) for assumption in row] for row in held(op, "assumptions")]

    def nearest(value: int, umin: int = 0, umax: int = 2**64, udiv: int = 1) -> int:
        udiv = udiv or 1
        return min(-(-max(value, umin) // udiv), umax // udiv) * udiv

    places = [
        [nearest(value, **row[place % len(row)]) for value, row in zip(values, rows) if row]
        for place in range(max(map(len, rows)))
    ]
    if places and values not in places:
        misfit = next(((a, b) for a, b in zip(values, places[0]) if a != b), None)
        raise Fault(f"the values {values} break the assumptions", misfit)
    return results(op, operands)


def _buffer_of(tensor: Array) -> MemRef:
    buffer = MemRef.of(zeros(tensor.data.shape, tensor.data.dtype))
    buffer.assign(..., tensor)
    return buffer


@direct("flow.dispatch")
def _launch(machine: Machine, op: Any, *operands: Array) -> Any:
    export: Any = symbol(op, op.entry_points.data[0])
    modules = [inner for inner in export.parent.ops if inner.name == "builtin.module"]
    if export.name != "flow.executable.export" or not modules:
        raise Unsupported("only a flow.executable with a body can be launched")
    _, arguments, _, result_sizes = segments(op, operands)
    arguments = [
        _buffer_of(x) if isinstance(v.type, TensorType) else x for x, v in zip(arguments, op.arguments)
    ]
    sizes, outputs = iter(machine.integers(result_sizes)), []
    for type, tie in zip(op.result_types, op.ties):
        shape = filled(shape_of(type), sizes)
        if tie < 0:
            arguments.append(MemRef.of(zeros(shape, dtype_of(type)), machine.origin(op)))
        outputs.append(arguments[tie])
    machine.call(symbol(modules[0], export.function_name), arguments)
    return results(op, [output.snapshot() for output in outputs])


MEANINGS["flow.tensor.empty"] = MEANINGS["tensor.empty"]
MEANINGS["flow.tensor.splat"] = MEANINGS["tensor.splat"]


@direct("flow.tensor.bitcast", "iree_tensor_ext.bitcast")
def _bitcast(machine: Machine, op: Operation, source: Array, *sizes: Array) -> Array:
    old, new = op.operands[0].type, op.results[0].type
    shape = result_shape(machine, op, sizes[len(sizes) - sum(size < 0 for size in shape_of(new)) :])
    widths = bitcast_widths(old, new)
    if widths is None or source.data.size * widths[0] != math.prod(shape) * widths[1]:
        raise Fault(f"the bits of {source.data.size} elements do not make the shape {list(shape)}")
    return reinterpreted(source, old, new, shape, widths)


@direct("flow.tensor.clone", "flow.tensor.reshape")
def _retype(machine: Machine, op: Operation, source: Array, *sizes: Array) -> Array:
    type = op.results[0].type
    shape = result_shape(machine, op, sizes[len(sizes) - sum(size < 0 for size in shape_of(type)) :])
    result = MemRef(_buffer_of(source).storage, dtype_of(type), shape)
    return result.snapshot()


@direct("flow.tensor.slice")
def _slice(machine: Machine, op: Operation, *operands: Array) -> Array:
    (source,), _, offsets, sizes, _ = segments(op, operands)
    slice = [machine.integers(offsets), machine.integers(sizes), [1] * len(sizes)]
    return read_slice(source, slice, range(len(sizes)))


@direct("flow.tensor.update")
def _update(machine: Machine, op: Operation, *operands: Array) -> Array:
    (target,), _, offsets, (part,), _ = segments(op, operands)
    target, sizes = target.writable(), list(part.data.shape)
    write_slice(target, [machine.integers(offsets), sizes, [1] * len(sizes)], range(len(sizes)), part)
    return target


@direct("flow.tensor.load")
def _load_element(machine: Machine, op: Operation, *operands: Array) -> Array:
    (source,), _, indices = segments(op, operands)
    return read(source, machine.integers(indices))


@direct("flow.tensor.store")
def _store_element(machine: Machine, op: Operation, *operands: Array) -> Array:
    (value,), (target,), _, indices = segments(op, operands)
    write(target := target.writable(), machine.integers(indices), value)
    return target
