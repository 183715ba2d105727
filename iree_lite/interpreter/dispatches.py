"""IREE's ops: how a dispatch gets its buffers and constants."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Operation, SSAValue

from iree_lite.dialects.codegen import why_ukernel
from iree_lite.dialects.encoding import Tiles, binding_tiles
from iree_lite.interpreter.attributes import filled, held, segments, shape_of
from iree_lite.interpreter.bits import PackedBuffer, byte_count
from iree_lite.interpreter.control import results
from iree_lite.interpreter.encodings import tiled_shape
from iree_lite.interpreter.machine import Machine, direct, staged
from iree_lite.interpreter.numbers import unsigned, width_of, wrapper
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
from iree_lite.target.packing import packed_bits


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
    derived = (result for use in op.results[0].uses for result in use.operation.results)
    if subspan.packed_bits and any(isinstance(result.type, MemRefType) for result in derived):
        raise Unsupported("a view of a memref whose elements share bytes cannot be interpreted")
    if not isinstance(view, MemRef) or not isinstance(type, MemRefType) or type.get_offset() == 0:
        return view
    # A memref with an offset counts it from the start of the binding.
    offset = type.get_offset() or subspan.offset // view.dtype.itemsize
    base = view.base - offset * view.dtype.itemsize
    return MemRef(view.storage, view.dtype, subspan.shape, offset=offset, base=base)


@direct(*(f"hal.interface.workgroup.{question}" for question in ("id", "count", "size")))
@direct(*(f"flow.dispatch.workgroup.{question}" for question in ("id", "count", "size")))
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
