"""Rules for the vector ops that read and write memory.

A transfer of any rank is a list of rows. The stride along a row picks its form: 1 is a plain or masked
access, another constant is a gather or scatter, and an unknown one is tested at run time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from iree_lite.analysis.index import Index
from iree_lite.analysis.values import static_shape
from iree_lite.passes.llvm.builder import Builder
from iree_lite.passes.llvm.lowering import Lowering, llvm_type, lowers, segments
from iree_lite.passes.llvm.memrefs import all_equal
from iree_lite.passes.llvm.values import I1, I64, Type, Value
from iree_lite.passes.llvm.vectors import box_mask, points, spread
from iree_lite.passes.llvm.views import View, extends_sign, from_memory, row_major, to_memory

_PAGE_BYTES = 4096
MAX_RUNS = 2
"""A constant mask of more runs than this stays a masked access."""


def _runs(lower: Lowering, mask: Value, must_be_plain: bool = False) -> list[range] | None:
    """The runs of live lanes in a mask, if plain accesses to them beat a masked one."""
    prefers_mask = mask.uniform is None and lower.options.target.has_mask_registers and not must_be_plain
    if not mask.known or prefers_mask:
        return None
    groups = [list(lanes) for live, lanes in groupby(range(len(mask.known)), mask.known.__getitem__) if live]
    return [range(lanes[0], lanes[-1] + 1) for lanes in groups] if len(groups) <= MAX_RUNS else None


def _read(lower: Lowering, view: View, position: Index, mask: Value, padding: Value) -> Value:
    b, type = lower.b, padding.type
    if mask in b.all_or_nothing and padding.known and not lower.options.target.has_mask_registers:
        # Choosing between two addresses is several times faster than a masked load.
        address = b.select(b.all_or_nothing[mask], view.address(b, position), b.stored_constant(padding))
        return b.load(address, type)
    if (runs := _runs(lower, mask)) is None:
        return b.result(
            "intr.masked.load", [view.address(b, position), mask, padding], type, alignment=type.bytes
        )
    for run in runs:
        part = b.load(view.address(b, position + run.start), type.times(len(run)))
        padding = part if len(run) == type.lanes else b.blend(part, padding, run)
    return padding


def _write(lower: Lowering, view: View, position: Index, mask: Value, vector: Value, stream: bool) -> None:
    b, size = lower.b, vector.type.lanes * vector.type.bytes
    # With one live lane, LLVM makes a masked store of truncated integers a scalar store that is too wide.
    is_exposed = vector.type.element in ("i8", "i16", "i32") and "avx512f" in lower.options.target.features
    is_lone = is_exposed and sum(map(bool, mask.known or ())) == 1
    if is_exposed and not mask.known:
        # LLVM may find a mask constant where we do not. It cannot know that no buffer is in the first page.
        is_mapped = b.compare("uge", b.cast("ptrtoint", view.aligned, "i64"), _PAGE_BYTES)
        mask = b.binary("and", mask, b.splat(is_mapped, mask.type.lanes))
    if (runs := _runs(lower, mask, must_be_plain=is_lone)) is None:
        b.emit("intr.masked.store", [vector, view.address(b, position), mask], alignment=vector.type.bytes)
    elif stream and mask.uniform and lower.options.target.is_x86 and size >= 16 and size.bit_count() == 1:
        _stream(lower, view, view.offset + position, vector, min(size, lower.options.target.vector_bytes))
    else:
        for run in runs:
            b.store(b.shuffle(vector, run), view.address(b, position + run.start))


def _stream(lower: Lowering, view: View, offset: Index, vector: Value, alignment: int) -> None:
    b, address = lower.b, lower.b.advance(view.aligned, offset, view.stored)
    # Whole multiples of the alignment do not matter, and without them stores can share one test.
    offset *= view.stored.bytes
    residue = Index(
        offset.offset % alignment, {a: f % alignment for a, f in offset.terms.items() if f % alignment}
    )
    low_bits = b.binary(
        "and", b.index(b.form(b.cast("ptrtoint", view.aligned, "i64")) + residue), alignment - 1
    )

    def store(**properties: Any) -> list[Value]:
        b.emit("store", [vector, address], **properties)
        return []

    aligned = b.compare("eq", low_bits, 0)
    b.branch(
        aligned,
        partial(store, alignment=alignment, nontemporal=True),
        partial(store, alignment=vector.type.bytes),
    )
    lower.streams = True


def _scattered(b: Builder, addresses: Value, mask: Value, vector: Value, reads: bool) -> Value:
    if reads:
        return b.result(
            "intr.masked.gather", [addresses, mask, vector], vector.type, alignment=vector.type.bytes
        )
    b.emit("intr.masked.scatter", [vector, addresses, mask], alignment=vector.type.bytes)
    return vector


@dataclass(frozen=True)
class _Transfer:
    """A box of elements that starts at `indices`, and is `shape` long on the memref's `axes`."""

    view: View
    indices: Sequence[Index]
    axes: Sequence[int]
    shape: Sequence[int]
    mask: Value
    is_signed: bool

    def move(self, lower: Lowering, vector: Value, reads: bool, stream: bool = False) -> Value:
        """Write `vector`, or read with it as the value of the masked-off lanes."""
        b, view, stored = lower.b, self.view, to_memory(lower.b, vector, self.is_signed)
        dims = [(size, axis) for axis, size in zip(self.axes, self.shape) if size != 1]
        outer, (width, inner) = dims[:-1], dims[-1] if dims else (1, None)
        stride = Index(1) if inner is None else view.strides[inner]
        dense = replace(
            view, strides=[Index(1) if axis == inner else s for axis, s in enumerate(view.strides)]
        )
        rows = []
        for number, point in enumerate(points([size for size, _ in outer])):
            shift = sum(view.strides[axis] * i for i, (_, axis) in zip(point, outer))
            lanes = range(number * width, (number + 1) * width)
            row = partial(
                self._row, lower, b.shuffle(self.mask, lanes), b.shuffle(stored, lanes), reads, stream
            )
            rows += b.branch(
                all_equal(b, [stride], [1]),
                partial(row, dense.position(b, self.indices) + shift, None),
                partial(row, view.position(b, self.indices) + shift, stride),
            )
        return from_memory(b, b.concatenate(rows), view.element.element) if reads else vector

    def _row(
        self,
        lower: Lowering,
        mask: Value,
        vector: Value,
        reads: bool,
        stream: bool,
        position: Index,
        stride: Index | None,
    ) -> list[Value]:
        b, lanes = lower.b, vector.type.lanes
        if stride is not None:
            offsets = b.binary(
                "mul", b.constant(range(lanes), I64.times(lanes)), b.splat(b.index(stride), lanes)
            )
            if offsets.known and abs(offsets.known[-1]) < 2**31:
                offsets = b.resize(offsets, "i32")
            addresses = b.elements(self.view.address(b, position), offsets, self.view.stored)
            vector = _scattered(b, addresses, mask, vector, reads)
        elif reads:
            vector = _read(lower, self.view, position, mask, vector)
        else:
            _write(lower, self.view, position, mask, vector, stream)
        return [vector] if reads else []


def _live(lower: Lowering, masks: Sequence[SSAValue], lanes: int) -> Value:
    return lower.value(masks[0]) if masks else lower.b.constant(1, I1.times(lanes))


def _transfer(
    lower: Lowering,
    op: Any,
    memref: SSAValue,
    indices: Sequence[SSAValue],
    masks: Sequence[SSAValue],
    shape: Sequence[int],
) -> tuple[_Transfer, list[int]]:
    """The box of a transfer op, and for each of the box's axes the axis of the vector that it is."""
    view, start = lower.view(memref), lower.indices(indices)
    results = op.properties["permutation_map"].data.results
    pairs = sorted((dim.position, n) for n, dim in enumerate(results) if isinstance(dim, AffineDimExpr))
    in_bounds = [flag.value.data for flag in op.properties.get("in_bounds", ())] or [False] * len(results)
    box = [shape[n] for _, n in pairs]
    room = [None if in_bounds[n] else view.sizes[axis] - start[axis] for axis, n in pairs]
    mask = lower.b.binary("and", _live(lower, masks, math.prod(box)), box_mask(lower.b, box, room))
    transfer = _Transfer(view, start, [axis for axis, _ in pairs], box, mask, extends_sign(memref.type))
    return transfer, [n for _, n in pairs]


@lowers("vector.transfer_read")
def _transfer_read(lower: Lowering, op: Operation) -> Value:
    [memref], indices, [padding], masks = segments(op)
    llvm_type(op.results[0].type)
    shape = static_shape(op.results[0])
    transfer, axes = _transfer(lower, op, memref, indices, masks, shape)
    fill = lower.b.splat(lower.value(padding), transfer.mask.type.lanes)
    return spread(lower.b, transfer.move(lower, fill, reads=True), axes, shape)


@lowers("vector.transfer_write")
def _transfer_write(lower: Lowering, op: Operation) -> None:
    [vector], [memref], indices, masks = segments(op)
    transfer, axes = _transfer(lower, op, memref, indices, masks, static_shape(vector))
    ordered = spread(lower.b, lower.value(vector), [axes.index(n) for n in range(len(axes))], transfer.shape)
    transfer.move(lower, ordered, reads=False, stream="iree_lite.stream" in op.attributes)


@lowers("vector.load", "vector.maskedload", "vector.store", "vector.maskedstore")
def _load_or_store(lower: Lowering, op: Operation) -> Value | None:
    operands, reads = list(op.operands), bool(op.results)
    if op.name == "vector.store":
        operands.append(operands.pop(0))
    view, shape = lower.view(operands[0]), static_shape(op.results[0] if reads else operands[-1])
    rank = len(view.sizes)
    indices, rest = lower.indices(operands[1 : 1 + rank]), operands[1 + rank :]
    vector = lower.value(rest[-1]) if rest else lower.b.constant(0, llvm_type(op.results[0].type))
    mask = _live(lower, rest[:-1], vector.type.lanes)
    axes, is_signed = range(rank - len(shape), rank), extends_sign(operands[0].type)
    result = _Transfer(view, indices, axes, shape, mask, is_signed).move(lower, vector, reads)
    return result if reads else None


def _span(view: View) -> float:
    """How far from its first element, in bytes, any other of a view can be."""
    if any(form.terms for form in (*view.sizes, *view.strides)):
        return math.inf
    return (
        sum(size.offset * abs(step.offset) for size, step in zip(view.sizes, view.strides))
        * view.stored.bytes
    )


@lowers("vector.gather", "vector.scatter")
def _gather_or_scatter(lower: Lowering, op: Operation) -> Value | None:
    """Offsets count elements in row-major order, from the one at the indices."""
    b, view, reads = lower.b, lower.view(op.operands[0]), bool(op.results)
    offsets = lower.value(op.operands[-3])
    vector = to_memory(b, lower.value(op.operands[-1]), extends_sign(op.operands[0].type))
    mask, lanes = lower.value(op.operands[-2]), offsets.type.lanes
    dense_strides = row_major(b, view.sizes)
    start = sum(map(b.product, lower.indices(op.operands[1:-3]), dense_strides), Index())
    # The live lanes are inside the view, so 32 bits may do even where steps on the way wrap.
    width = "i32" if _span(view) < 2**31 and math.prod(size.offset for size in view.sizes) < 2**31 else "i64"

    def splat(form: Index) -> Value:
        return b.splat(b.resize(b.index(form), width), lanes)

    def linear() -> Value:
        return b.binary("add", b.resize(offsets, width), splat(start))

    def access(position: Index | int, steps: Value) -> list[Value]:
        return [_scattered(b, b.elements(view.address(b, position), steps, view.stored), mask, vector, reads)]

    def dense() -> list[Value]:
        return access(start, offsets) if offsets.type.bits <= Type(width).bits else access(0, linear())

    def strided() -> list[Value]:
        rest, steps = linear(), splat(Index())
        for size, stride in zip(view.sizes[:0:-1], view.strides[:0:-1]):
            length = b.binary("intr.smax", splat(size), 1)
            steps = b.binary("add", steps, b.binary("mul", b.binary("urem", rest, length), splat(stride)))
            rest = b.binary("udiv", rest, length)
        return access(0, b.binary("add", steps, b.binary("mul", rest, splat(view.strides[0]))))

    [result] = b.branch(all_equal(b, view.strides, dense_strides), dense, strided)
    return from_memory(b, result, view.element.element) if reads else None
