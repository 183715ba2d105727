"""Rules for the memref ops. One that makes a view emits at most index arithmetic."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from xdsl.ir import Operation

from iree_lite.analysis.assertions import OUT_OF_MEMORY
from iree_lite.analysis.index import Index
from iree_lite.analysis.values import element_of, groups_of, kept_axes, static_shape
from iree_lite.passes.llvm.builder import Builder
from iree_lite.passes.llvm.lowering import Lowered, Lowering, Unsupported, element_type, lowers
from iree_lite.passes.llvm.outlining import outline_copy, should_outline
from iree_lite.passes.llvm.values import I8, I64, PTR, Type, Value
from iree_lite.passes.llvm.views import View, extends_sign, from_memory, row_major, to_memory
from iree_lite.rewrite.views import ALIGNMENT

MAX_FRAME_BYTES = 2**30
_TOO_MANY_BYTES = 2**62
_SLICE = ("static_offsets", "static_sizes", "static_strides")


def alignment_of(op: Operation) -> int:
    asked: Any = op.get_attr_or_prop("alignment")
    if asked is not None and asked.value.data > 2**30:
        raise Unsupported("its alignment is above 2^30")
    return max(ALIGNMENT, asked.value.data if asked else 0)


def _byte_count(b: Builder, view: View) -> Value:
    """The size of a dense buffer. A negative or overflowing size gives more than any heap holds."""
    total = b.constant(view.element.bytes)
    for size in sorted(map(b.index, view.sizes), key=lambda size: not size.known):
        if total.known and size.known:
            total = b.constant(min(total.known[0] * (size.known[0] % 2**64), _TOO_MANY_BYTES))
        else:
            x, y, limit = (
                b.pure("zext", [v], Type("i128")) for v in (total, size, b.constant(_TOO_MANY_BYTES))
            )
            total = b.cast("trunc", b.binary("intr.umin", b.binary("mul", x, y), limit), "i64")
    return total


def _unplaced(lower: Lowering, op: Any) -> View:
    """The buffer that an op allocates, at no address yet."""
    if op.results[0].type.get_offset():
        raise Unsupported("its layout has an offset")
    return lower.dense(op.results[0].type, lower.b.constant(0, PTR), lower.indices(op.operands))


def aligned(b: Builder, pointer: Value, alignment: int) -> Value:
    """The first multiple of `alignment` from an address on."""
    negated = b.binary("sub", b.constant(0), b.cast("ptrtoint", pointer, "i64"))
    return b.elements(pointer, b.binary("and", negated, alignment - 1), I8)


def _in_workgroup_memory(lower: Lowering, op: Operation) -> View | None:
    if lower.workgroup is None or (offset := lower.workgroup.plan.offsets.get(op)) is None:
        return None
    if alignment_of(op) > ALIGNMENT:
        raise Unsupported(f"workgroup memory is aligned to {ALIGNMENT} bytes only")
    return replace(_unplaced(lower, op), aligned=lower.b.advance(lower.workgroup.memory, offset))


@lowers("memref.alloca")
def _alloca(lower: Lowering, op: Operation) -> View:
    if placed := _in_workgroup_memory(lower, op):
        return placed
    b, view = lower.b, _unplaced(lower, op)
    size = _byte_count(b, view)
    if not size.known:
        return replace(
            view, aligned=b.result("alloca", [size], PTR, elem_type=I8, alignment=alignment_of(op))
        )
    if size.known[0] > MAX_FRAME_BYTES:
        raise Unsupported(f"no stack holds {size.known[0]} bytes")
    if op not in lower.stack_slots:
        lower.stack_slots[op] = b.stack(size.known[0], alignment_of(op))
    return replace(view, aligned=lower.stack_slots[op])


@lowers("memref.alloc")
def _alloc(lower: Lowering, op: Operation) -> View:
    if placed := _in_workgroup_memory(lower, op):
        return placed
    b, view, slack = lower.b, _unplaced(lower, op), alignment_of(op) - 1
    [allocated] = lower.call_library("malloc", [b.binary("add", _byte_count(b, view), slack)], PTR)
    address = b.cast("ptrtoint", allocated, "i64")
    lower.require(b.compare("ne", address, 0), OUT_OF_MEMORY)
    lower.heap.own(op.results[0], allocated)
    return replace(view, allocated=allocated, aligned=aligned(b, allocated, slack + 1))


@lowers("memref.dealloc")
def _dealloc(lower: Lowering, op: Operation) -> None:
    if lower.workgroup:
        return
    allocated = lower.view(op.operands[0]).allocated
    lower.heap.forget(allocated, op.operands[0])
    lower.call_library("free", [allocated], None)


@lowers("memref.get_global")
def _get_global(lower: Lowering, op: Operation) -> View:
    b, place = lower.b, lower.linker.variable(op)
    if isinstance(place, str):
        address = b.pure("mlir.addressof", [], PTR, global_name=place)
    else:
        field, offset = place
        address = b.advance(b.load(b.advance(lower.interface[-1], field, PTR), PTR), offset)
    return lower.dense(op.results[0].type, address)


@lowers("memref.load")
def _load(lower: Lowering, op: Operation) -> Value:
    b, view = lower.b, lower.view(op.operands[0])
    address = view.address(b, view.position(b, lower.indices(op.operands[1:])))
    return from_memory(b, b.load(address, view.stored), view.element.element)


@lowers("memref.store")
def _store(lower: Lowering, op: Operation) -> None:
    b, view = lower.b, lower.view(op.operands[1])
    address = view.address(b, view.position(b, lower.indices(op.operands[2:])))
    b.store(to_memory(b, lower.value(op.operands[0]), extends_sign(op.operands[0].type)), address)


@lowers("memref.copy")
def _copy(lower: Lowering, op: Operation) -> None:
    if should_outline(lower, op):
        return outline_copy(lower, op)
    b, (source, target) = lower.b, map(lower.view, op.operands)
    if element_of(op.operands[0].type).name == "complex":  # It is only aligned to one of its parts.
        source, target = source.as_real(), target.as_real()
    # The size and both strides of each axis, merging those that lie end to end in both buffers.
    axes: list[tuple[Index, Index, Index]] = []
    for size, *strides in zip(source.sizes, source.strides, target.strides):
        if size != 1:
            if axes and list(axes[-1][1:]) == [b.product(size, stride) for stride in strides]:
                size = b.product(axes.pop()[0], size)
            axes.append((size, strides[0], strides[1]))
    *outer, (length, *steps) = axes or [(Index(1), Index(1), Index(1))]
    lanes = lower.options.target.vector_bytes // source.element.bytes

    def run(
        counters: Sequence[Index], start: Index | int, stop: Index, width: int, steps: Sequence[Index]
    ) -> None:
        def move(inner: Sequence[Index]) -> None:
            here, there = (
                view.address(
                    b, sum(map(b.product, [*counters, *inner], [*(a[n] for a in outer), step]), Index())
                )
                for n, view, step in zip((1, 2), (source, target), steps)
            )
            value = from_memory(b, b.load(here, source.stored.times(width)), source.element.element)
            b.store(to_memory(b, value, extends_sign(op.operands[0].type)), there)

        b.nest([(start, stop, width or 1)], move)

    def contiguous(counters: Sequence[Index]) -> list[Value]:
        whole = b.form(b.binary("and", b.index(length), -lanes))
        run(counters, 0, whole, lanes, [Index(1)] * 2)
        run(counters, whole, length, 0, [Index(1)] * 2)
        return []

    def row(counters: Sequence[Index]) -> None:
        b.branch(
            all_equal(b, steps, [1, 1]),
            lambda: contiguous(counters),
            lambda: run(counters, 0, length, 0, steps) or [],
        )

    b.nest([(0, size, 1) for size, _, _ in outer], row)


def all_equal(b: Builder, forms: Sequence[Index], others: Sequence[Index | int]) -> Value:
    """Whether two lists are the same at run time; a constant if that is known now."""
    gaps = [form - other for form, other in zip(forms, others)]
    gaps = [gap for gap in gaps if gap.constant] or gaps
    return b.compare("eq", reduce(lambda x, y: b.binary("or", x, y), map(b.index, gaps), b.constant(0)), 0)


@lowers("memref.dim")
def _dim(lower: Lowering, op: Operation) -> Lowered:
    b, sizes, axis = lower.b, lower.view(op.operands[0]).sizes, lower.index(op.operands[1])
    if axis.constant in range(len(sizes)):
        return sizes[axis.offset]
    result = b.constant(0)
    for number, size in enumerate(sizes):
        result = b.select(b.compare("eq", b.index(axis), number), b.index(size), result)
    return result


def _result(lower: Lowering, op: Any, view: View, **changes: Any) -> View:
    element_type(op.results[0].type)
    return replace(view, **changes).conformed(lower.b, op.results[0].type)


@lowers("memref.cast", "memref.assume_alignment")
def _cast(lower: Lowering, op: Operation) -> View | None:
    return _result(lower, op, lower.view(op.operands[0])) if op.results else None


@lowers("memref.subview")
def _subview(lower: Lowering, op: Operation) -> View:
    b, view, kept = lower.b, lower.view(op.operands[0]), kept_axes(op, op.results[0])
    offsets, sizes, steps = lower.mixed(op, _SLICE, op.operands[1:])
    strides = [b.product(view.strides[axis], steps[axis]) for axis in kept]
    offset = view.offset + view.position(b, offsets)
    return _result(lower, op, view, offset=offset, sizes=[sizes[axis] for axis in kept], strides=strides)


@lowers("memref.reinterpret_cast")
def _reinterpret_cast(lower: Lowering, op: Operation) -> View:
    [offset], sizes, strides = lower.mixed(op, _SLICE, op.operands[1:])
    return _result(lower, op, lower.view(op.operands[0]), offset=offset, sizes=sizes, strides=strides)


@lowers("memref.view")
def _view(lower: Lowering, op: Operation) -> View:
    source = lower.view(op.operands[0])
    view = lower.dense(
        op.results[0].type,
        source.address(lower.b, lower.index(op.operands[1])),
        lower.indices(op.operands[2:]),
    )
    return replace(view, allocated=source.allocated)


@lowers("iree_lite.view_as_real")
def _view_as_real(lower: Lowering, op: Operation) -> View:
    return _result(lower, op, lower.view(op.operands[0]).as_real())


@lowers("iree_lite.view_as_complex")
def _view_as_complex(lower: Lowering, op: Operation) -> View:
    pairs, element = lower.view(op.operands[0]), element_type(op.results[0].type)
    offset, *strides = (
        lower.b.form(lower.b.binary("ashr", lower.b.index(form), 1))
        for form in (pairs.offset, *pairs.strides[:-1])
    )
    return _result(lower, op, pairs, element=element, offset=offset, sizes=pairs.sizes[:-1], strides=strides)


@lowers("iree_lite.view_as_words")
def _view_as_words(lower: Lowering, op: Operation) -> View:
    narrow, element = lower.view(op.operands[0]), element_type(op.results[0].type)
    sizes = [*narrow.sizes[:-1], Index(static_shape(op.results[0])[-1])]
    return _result(lower, op, narrow, element=element, aligned=narrow.address(lower.b), sizes=sizes)


@lowers("memref.transpose")
def _transpose(lower: Lowering, op: Any) -> View:
    view, axes = (
        lower.view(op.operands[0]),
        [dim.position for dim in op.properties["permutation"].data.results],
    )
    return _result(
        lower, op, view, sizes=[view.sizes[a] for a in axes], strides=[view.strides[a] for a in axes]
    )


@lowers("memref.expand_shape")
def _expand_shape(lower: Lowering, op: Operation) -> View:
    view, [sizes] = lower.view(op.operands[0]), lower.mixed(op, ["static_output_shape"], op.operands[1:])
    strides = []
    for group, stride in zip(groups_of(op), view.strides):
        strides += row_major(lower.b, [sizes[axis] for axis in group], stride)
    return _result(lower, op, view, sizes=sizes, strides=strides or [Index(1)] * len(sizes))


@lowers("memref.collapse_shape")
def _collapse_shape(lower: Lowering, op: Operation) -> View:
    b, view, groups = lower.b, lower.view(op.operands[0]), groups_of(op)
    sizes = [reduce(b.product, (view.sizes[axis] for axis in group)) for group in groups]
    strides = []
    for first, *others in groups:
        stride = b.index(view.strides[first])
        for axis in others:  # The stride of an axis of length 1 says nothing about the others.
            stride = b.select(
                b.compare("eq", b.index(view.sizes[axis]), 1), stride, b.index(view.strides[axis])
            )
        strides.append(b.form(stride))
    return _result(lower, op, view, sizes=sizes, strides=strides)


@lowers("memref.extract_strided_metadata")
def _strided_metadata(lower: Lowering, op: Operation) -> list[Lowered]:
    view = lower.view(op.operands[0])
    return [replace(view, offset=Index(), sizes=(), strides=()), view.offset, *view.sizes, *view.strides]


@lowers("memref.extract_aligned_pointer_as_index")
def _aligned_pointer(lower: Lowering, op: Operation) -> Value:
    return lower.b.cast("ptrtoint", lower.view(op.operands[0]).aligned, I64.element)


@lowers("memref.prefetch")
def _prefetch(lower: Lowering, op: Any) -> None:
    b, view = lower.b, lower.view(op.operands[0])
    address = view.address(b, view.position(b, lower.indices(op.operands[1:])))
    write, locality = (op.properties[name].value.data for name in ("isWrite", "localityHint"))
    b.emit("intr.prefetch", [address], rw=int(bool(write)), hint=locality, cache=1)
