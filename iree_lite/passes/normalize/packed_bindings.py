"""Loads and stores of a dispatch's bindings whose elements share bytes, as accesses to those bytes.

A store that starts at a byte writes whole bytes. Any element that shares its byte with one outside the
slice is stored alone, by a read and a write of that byte. Loops around such a store run on one thread.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, NoneAttr, StringAttr, TensorType, i8
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.rewriter import Rewriter

from iree_lite.analysis.index import Index, linearize, product
from iree_lite.analysis.timeline import ancestors
from iree_lite.analysis.values import Slice, element_of, kept_axes
from iree_lite.dialects import flow, hal, tensor_ext
from iree_lite.dialects.upstream import arith, memref, scf
from iree_lite.rewrite import bits, shaped, views
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase, find, inline, users
from iree_lite.rewrite.generics import current_indices
from iree_lite.support.diagnostics import CompileError, missed
from iree_lite.target.packing import has_whole_rows


def byte_sizes(sizes: Sequence[Index], width: int, shape: Sequence[int]) -> list[Index]:
    """The sizes of the bytes that hold a tensor whose type has `shape`: by rows if possible, else flat."""
    if has_whole_rows(shape, width):
        return [*sizes[:-1], sizes[-1] * width // 8]
    return [product(sizes).ceildiv(8 // width)]


def byte_shape(shape: Sequence[int], width: int) -> list[int]:
    """Like `byte_sizes`, for a type."""
    if has_whole_rows(shape, width):
        return [*shape[:-1], shape[-1] * width // 8]
    if DYNAMIC_INDEX in shape:
        return [DYNAMIC_INDEX]
    return shaped.static_sizes(byte_sizes([*map(Index, shape)], width, shape))


def packed(
    b: Builder, value: SSAValue, width: int, shape: Sequence[int], old: SSAValue | None = None
) -> SSAValue:
    """The bytes of a tensor whose type has `shape`. Spare bits in the last are those of `old`, or zero."""
    if not has_whole_rows(shape, width):
        [length] = byte_sizes(b.facts.shape(value), width, shape)
        element, sizes = element_of(value.type), [length * (8 // width)]

        def spare(position: list[Index]) -> SSAValue:
            if old is None:
                return bits.from_bits(b, b.constant(0, i8), element)
            return bits.piece_at(b, old, position, sizes, element, (8, width))

        value = shaped.pad(b, bits.flattened(b, value), [Index()], sizes, spare)
    return shaped.cast(b, bits.join(b, value, i8, (width, 8)), TensorType(i8, byte_shape(shape, width)))


class _Access:
    """One load or store of a binding that has become bytes."""

    def __init__(self, op: flow.TensorLoadOp | flow.TensorStoreOp, shape: Sequence[int], width: int) -> None:
        self.op, self.width, self.b = op, width, Builder(op)
        self.binding = op.source if isinstance(op, flow.TensorLoadOp) else op.target
        self.sizes = self.b.facts.merge(shape, op.dynamic_dims)
        self.byte_sizes = byte_sizes(self.sizes, width, shape)
        self.has_whole_rows = has_whole_rows(shape, width)
        self.box = self.b.facts.slice(op)
        self.kept = kept_axes(op, op.result if isinstance(op, flow.TensorLoadOp) else op.value)

    def _position(self, point: Sequence[Index]) -> list[Index]:
        """Where in the binding an element of the slice is."""
        inner = dict(zip(self.kept, point))
        steps = enumerate(zip(self.box.offsets, self.box.strides))
        return [start + inner.get(axis, Index()) * step for axis, (start, step) in steps]

    def _bytes(self, box: Slice, value: SSAValue | None = None) -> SSAValue:
        """Load a box of the binding's bytes, or store `value` there. Returns what was loaded or stored."""
        b, dialect = self.b, self.op.name.partition(".")[0]
        type = self.binding.type
        assert isinstance(type, flow.DispatchTensorType)
        dims = [b.index(n) for n, static in zip(self.byte_sizes, type.tensor.get_shape()) if static < 0]
        leading = [self.binding] if value is None else [value, self.binding]
        lists, properties = shaped.index_lists(
            b, [], offsets=box.offsets, sizes=box.sizes, strides=box.strides
        )
        counts = [len(shaped.dynamic_values(b, forms)) for forms in (box.offsets, box.sizes, box.strides)]
        properties["operandSegmentSizes"] = shaped.segments(*[1] * len(leading), len(dims), *counts)
        source = flow if dialect == "flow" else tensor_ext
        if value is not None:
            b.create(source.TensorStoreOp, [*leading, *dims, *lists], (), (), **properties)
            return value
        loaded = TensorType(i8, shaped.static_sizes(box.sizes))
        return b.create(source.TensorLoadOp, [*leading, *dims, *lists], [loaded], (), **properties).results[0]

    def load(self, element: Attribute) -> SSAValue:
        b, contents = self.b, self._bytes(Slice.whole(self.byte_sizes))
        same = AffineMap.identity(len(self.kept))
        output = shaped.empty(b, [self.box.sizes[axis] for axis in self.kept], element)

        def body(_: list[SSAValue]) -> list[SSAValue]:
            position = self._position(current_indices(b, same))
            return [bits.piece_at(b, contents, position, self.sizes, element, (8, self.width))]

        return shaped.generic(b, [], [(output, same)], body).results[0]

    def store(self, value: SSAValue) -> bool:
        """Store the slice. Returns whether that reads and writes bytes that it does not own."""
        b, per_byte = self.b, 8 // self.width
        if not self.has_whole_rows and len(self.sizes) != 1 and self.box == Slice.whole(self.sizes):
            value, self.sizes = bits.flattened(b, value), [product(self.sizes)]
            self.box, self.kept = Slice.whole(self.sizes), [0]
        box, sizes = self.box, [self.box.sizes[axis] for axis in self.kept]
        done = Index()
        has_byte_rows = self.has_whole_rows or len(self.sizes) == 1
        is_contiguous = self.kept[-1:] == [len(self.sizes) - 1] and box.strides[-1] == 1
        if has_byte_rows and is_contiguous and box.offsets[-1].multiple % per_byte == 0:
            whole_bytes = sizes[-1] // per_byte
            done = whole_bytes * per_byte
            if whole_bytes != 0:
                offsets = (*box.offsets[:-1], box.offsets[-1] // per_byte)
                joined = bits.join(b, shaped.fitted(b, value, sizes), i8, (self.width, 8))
                joined = shaped.fitted(b, joined, [*sizes[:-1], whole_bytes])
                self._bytes(Slice(offsets, (*box.sizes[:-1], whole_bytes), box.strides), joined)
            if done == sizes[-1]:
                return False

        def trip(point: list[Index], _: list[SSAValue]) -> list[SSAValue]:
            point = [*point[:-1], *(index + done for index in point[-1:])]
            self._store_element(shaped.load(b, value, point), self._position(point))
            return []

        b.loops([*sizes[:-1], *(size - done for size in sizes[-1:])], [], trip)
        return True

    def _store_element(self, element: SSAValue, position: Sequence[Index]) -> None:
        b, per_byte = self.b, 8 // self.width
        leading = position[:-1] if self.has_whole_rows else []
        offset = position[-1] if self.has_whole_rows else linearize(position, self.sizes)
        box = Slice.dense([*leading, offset // per_byte], [Index(1)] * len(self.byte_sizes))
        shift = bits.shift_amount(b, offset % per_byte * self.width, i8)
        mask = b.binary(arith.ShLIOp, b.constant(2**self.width - 1, i8), shift)
        others = b.binary(arith.XOrIOp, mask, b.constant(-1, i8))
        origin = [Index()] * len(box.sizes)
        kept = b.binary(arith.AndIOp, shaped.load(b, self._bytes(box), origin), others)
        merged = b.binary(arith.OrIOp, kept, b.binary(arith.ShLIOp, bits.to_bits(b, element, 8), shift))
        self._bytes(box, shaped.store(b, merged, shaped.empty(b, box.sizes, i8), origin))


def _serialize(loop: scf.ForallOp) -> None:
    """Replace an scf.forall by scf.for loops."""
    if loop.results:
        raise CompileError(loop, "an scf.forall with results cannot store a part of a byte to a binding")
    missed(loop, "runs on one thread: its trips may write parts of one byte")
    b, block = Builder(loop), loop.regions[0].block
    starts, stops, steps = b.facts.forall_bounds(loop)

    def trip(point: list[Index], _: list[SSAValue]) -> list[SSAValue]:
        counters = [b.index(start + index * step) for start, index, step in zip(starts, point, steps)]
        inline(b, block, dict(zip(block.args, counters)))
        return []

    b.loops([(stop - start).ceildiv(step) for start, stop, step in zip(starts, stops, steps)], [], trip)
    erase(loop)


def _retyped(binding: SSAValue, type: Attribute, shape: Sequence[int], width: int) -> SSAValue:
    """The binding as bytes. The op that makes it, if any, gets their dynamic sizes."""
    op = binding.owner
    if isinstance(op, hal.BindingSubspanOp | flow.TieShapeOp):
        b = Builder(op)
        sizes = byte_sizes(b.facts.merge(shape, op.dynamic_dims), width, shape)
        dims = [b.index(size) for size, static in zip(sizes, byte_shape(shape, width)) if static < 0]
        leading = op.operands[: len(op.operands) - len(op.dynamic_dims)]
        op.operands = [*leading, *dims]
        if isinstance(op, hal.BindingSubspanOp):
            op.properties["operandSegmentSizes"] = shaped.segments(len(leading), len(dims))
    return Rewriter.replace_value_with_new_type(binding, type)


def unpack_binding(binding: SSAValue, width: int) -> list[scf.ForallOp]:
    """Turn a value of a dispatch tensor type into one of bytes. Returns the loops to `serialize`."""
    old = binding.type
    assert isinstance(old, flow.DispatchTensorType)
    shape, access = old.tensor.get_shape(), "readonly" if old.access == "readonly" else "readwrite"
    type = old.new([StringAttr(access), TensorType(i8, byte_shape(shape, width))])
    racing: list[scf.ForallOp] = []
    for op in users(_retyped(binding, type, shape, width)):
        if isinstance(op, flow.TieShapeOp):
            racing += unpack_binding(op.result, width)
        elif isinstance(op, flow.TensorLoadOp):
            loaded = _Access(op, shape, width).load(element_of(op.result.type))
            Rewriter.replace_op(op, [], [shaped.cast(Builder(op), loaded, op.result.type)])
        elif isinstance(op, flow.TensorStoreOp):
            if _Access(op, shape, width).store(op.value):
                racing += [outer for outer in ancestors(op) if isinstance(outer, scf.ForallOp)]
            Rewriter.erase_op(op)
        else:
            raise CompileError(op, f"{op.name} cannot take a binding; only loads and stores can")
    return racing


def serialize(function: Operation, loops: Sequence[scf.ForallOp]) -> None:
    for loop in find(function, scf.ForallOp, reverse=True) if loops else ():
        if loop in loops:
            _serialize(loop)


def _is_written(op: hal.BindingSubspanOp) -> bool:
    return not (op.descriptor_flags and op.descriptor_flags.value.data & 1)


def unpack_memref_binding(
    op: hal.BindingSubspanOp, width: int, subspans: Sequence[hal.BindingSubspanOp]
) -> None:
    """Let the dispatch work on a copy that has a byte for each element, and is packed again at the end."""
    old, sharers = op.result.type, [other for other in subspans if other.slot == op.slot]
    if len(sharers) > 1 and any(map(_is_written, sharers)):
        raise CompileError(op, "a memref of packed elements cannot share a binding that is written")
    is_plain = isinstance(old, MemRefType) and isinstance(old.layout, NoneAttr)
    if not is_plain or len(op.parent_region().blocks) > 1 or op.parent_op().name != "func.func":  # pyright: ignore
        raise CompileError(
            op, "a memref of packed elements must have no layout, and be bound outside any loop"
        )
    assert isinstance(old, MemRefType) and op.next_op and op.parent and op.parent.last_op
    shape, b = old.get_shape(), Builder(op.next_op)
    sizes, uses = b.facts.merge(shape, op.dynamic_dims), list(op.result.uses)
    view = _retyped(op.result, MemRefType(i8, byte_shape(shape, width)), shape, width)
    copy = views.allocate(b, sizes, old.element_type)
    contents = shaped.to_tensor(b, view)
    shaped.materialize(b, bits.split(b, contents, sizes, old.element_type, (8, width)), copy)
    replacement = shaped.cast(b, copy, old)
    for use in uses:
        use.operation.operands[use.index] = replacement
    b = Builder(op.parent.last_op)
    if _is_written(op):
        shaped.materialize(b, packed(b, shaped.to_tensor(b, copy), width, shape, contents), view)
    b.create(memref.DeallocOp, [copy])
