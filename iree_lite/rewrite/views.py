"""Memrefs from index forms: allocations, and views whose types carry the strides that they have."""

from collections.abc import Sequence
from typing import Any, cast

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
)
from xdsl.ir import Attribute, SSAValue

from iree_lite.analysis.index import Index
from iree_lite.analysis.values import Slice, bits_of, element_of, static_shape
from iree_lite.dialects.own import ViewAsWordsOp
from iree_lite.dialects.upstream import layouts, memref, slices
from iree_lite.dialects.upstream.common import memref_type, shape_of
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder

ALIGNMENT = 64
"""Of every buffer that the compiler allocates or defines, in bytes: a cache line, and the widest vector."""


def _type(view: SSAValue) -> MemRefType[Any]:
    return cast(MemRefType[Any], view.type)


def dense_type(like: Attribute) -> MemRefType:
    return memref_type(element_of(like), shape_of(like))


def any_layout_type(like: Attribute) -> MemRefType:
    shape = shape_of(like)
    return memref_type(element_of(like), shape, StridedLayoutAttr([None] * len(shape), None))


def is_dense(view: SSAValue) -> bool:
    return layouts.has_identity_layout(_type(view))


def allocate(b: Builder, sizes: Sequence[Index], element: Attribute) -> SSAValue:
    return allocate_as(b, sizes, memref_type(element, shaped.static_sizes(sizes)))


def allocate_as(b: Builder, sizes: Sequence[Index], type: MemRefType) -> SSAValue:
    """A buffer whose type may say less than the sizes do."""
    dynamic = [b.index(size) for size, n in zip(sizes, type.get_shape()) if n == DYNAMIC_INDEX]
    return b.create(
        memref.AllocOp, dynamic, [type], operandSegmentSizes=shaped.segments(len(dynamic), 0)
    ).results[0]


def as_words(b: Builder, view: SSAValue, like: SSAValue) -> SSAValue:
    """A dense memref with the type of a tensor that iree_lite.view_as_words made of its contents."""
    *outer, length = static_shape(like)
    view = with_shape(b, view, [*outer, length * bits_of(like.type) // bits_of(view.type)])
    return b.pure(ViewAsWordsOp, [view], memref_type(element_of(like.type), static_shape(like)))


def with_shape(b: Builder, view: SSAValue, shape: Sequence[int]) -> SSAValue:
    """The same view, with more or fewer of its sizes in its type."""
    return shaped.cast(b, view, memref_type(element_of(view.type), shape, _type(view).layout))


def subview(b: Builder, source: SSAValue, box: Slice, kept: Sequence[int]) -> SSAValue:
    """A box of the source, with only the `kept` axes."""
    lists = box.offsets, box.sizes, box.strides
    static = slices.Slice(*(list[slices.Index](shaped.static_sizes(forms)) for forms in lists))
    strides, offset = layouts.sliced(_type(source), static)
    layout = StridedLayoutAttr([strides[axis] for axis in kept], offset)
    type = memref_type(
        element_of(source.type), shaped.static_sizes([box.sizes[axis] for axis in kept]), layout
    )
    return shaped.slice_op(b, memref.SubviewOp, [source], box, [type]).results[0]


def collapse(b: Builder, source: SSAValue, groups: list[list[int]]) -> SSAValue | None:
    """None unless the types prove that each group of axes is contiguous."""
    shape, layout = static_shape(source), NoneAttr()
    if not is_dense(source):
        strides, merged = layouts.layout_of(_type(source)).strides, layouts.collapsed(_type(source), groups)
        long = [[axis for axis in group if shape[axis] != 1] for group in groups]
        known = [strides[axis] for axes in long if axes[1:] for axis in axes]
        known += [layouts.known(shape[axis]) for axes in long for axis in axes[1:]]
        if merged is None or None in known:
            return None
        layout = merged.attribute()
    type = memref_type(element_of(source.type), shaped.collapsed_shape(shape, groups), layout)
    return b.pure(memref.CollapseShapeOp, [source], type, reassociation=shaped.reassociation(groups))


def expand(b: Builder, source: SSAValue, groups: list[list[int]], sizes: Sequence[Index]) -> SSAValue:
    shape = shaped.static_sizes(sizes)
    source = with_shape(b, source, shaped.collapsed_shape(shape, groups))
    layout = NoneAttr() if is_dense(source) else layouts.expanded(_type(source), groups, shape).attribute()
    return b.pure(
        memref.ExpandShapeOp,
        [source, *shaped.dynamic_values(b, sizes)],
        memref_type(element_of(source.type), shape, layout),
        reassociation=shaped.reassociation(groups),
        static_output_shape=shaped.static_list(*shape),
    )
