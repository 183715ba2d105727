"""Making types as static as constants and casts allow. Users keep their types, through new casts."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, TensorType, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from iree_lite.analysis.index import Index
from iree_lite.analysis.structured import plain_dim
from iree_lite.analysis.values import Slice, groups_of, is_tensor, kept_axes, static_shape
from iree_lite.dialects.upstream import linalg, memref, slices, tensor
from iree_lite.dialects.upstream.common import may_be_equal
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.sizes import only_forgets, static_parts
from iree_lite.rewrite.views import subview

Results = Sequence[SSAValue] | None


def sharpest(value: SSAValue) -> SSAValue:
    """The value before a cast that only forgot sizes or strides."""
    cast = value.owner
    if isinstance(cast, tensor.CastOp | memref.CastOp) and only_forgets(cast.operands[0].type, value.type):
        return cast.operands[0]
    return value


def _merged(*shapes: Sequence[int]) -> list[int]:
    return [max(sizes) for sizes in zip(*shapes)]  # DYNAMIC_INDEX is below every size.


def _promised(result: SSAValue) -> Sequence[int]:
    """The shape of a result, with what its only user says of it if that is a cast that always runs."""
    user, op = result.get_user_of_unique_use(), result.owner
    is_cast = isinstance(user, tensor.CastOp) and isinstance(op, Operation) and user.parent is op.parent
    return _merged(static_shape(result), static_shape(user.results[0] if user and is_cast else result))


def _settled(sizes: Sequence[Index], shape: Sequence[int]) -> list[Index]:
    return [size if n == DYNAMIC_INDEX else Index(n) for size, n in zip(sizes, shape)]


def _like(value: SSAValue, shape: Sequence[int]) -> TensorType:
    assert isinstance(value.type, TensorType)
    return TensorType(value.type.element_type, shape, value.type.encoding)


def remade(
    b: Builder,
    op: Operation,
    operands: Sequence[SSAValue],
    types: Sequence[Attribute],
    **properties: Attribute,
) -> Results:
    """The results of a copy of an op with these changes, or None if there are none or they are not valid.

    Code that never runs may be out of bounds, and a verifier would see that once its numbers are static.
    """
    properties = op.properties | properties
    if (tuple(operands), tuple(types), properties) == (tuple(op.operands), op.result_types, op.properties):
        return None
    new = b.create(type(op), operands, types, [region.clone() for region in op.regions], **properties)
    new.attributes.update(op.attributes)
    try:
        new.verify(verify_nested_ops=False)
    except VerifyException:
        assert new.parent is not None
        return new.parent.erase_op(new)
    fits = all(may_be_equal(static_shape(a), static_shape(c)) for a, c in zip(op.results, new.results))
    return new.results if fits else None


def fold_cast(b: Builder, op: Operation) -> SSAValue | None:
    source, type = op.operands[0], op.results[0].type
    if source.type == type:
        return source
    if not isinstance(first := source.owner, tensor.CastOp | memref.CastOp):
        return None
    origin = first.operands[0]
    return (
        shaped.cast(b, origin, type) if may_be_equal(static_parts(origin.type), static_parts(type)) else None
    )


def skip_casts(b: Builder, op: Operation) -> Results:
    """For an op whose result types do not depend on its operands' shapes."""
    return remade(b, op, [sharpest(operand) for operand in op.operands], op.result_types)


def refine_empty(b: Builder, op: Operation) -> Results:
    sizes = _settled(b.facts.shape(op.results[0]), _promised(op.results[0]))
    if any(size.high < 0 for size in sizes):
        return None
    return remade(b, op, shaped.dynamic_values(b, sizes), [_like(op.results[0], shaped.static_sizes(sizes))])


def reslice(
    b: Builder, op: tensor.ExtractSliceOp, source: SSAValue, box: Slice, kept: Sequence[int]
) -> Results:
    """An extract_slice in the place of `op`, which takes the `kept` axes of another box or source."""
    sizes = list(box.sizes)
    for axis, size in zip(kept, _settled([sizes[axis] for axis in kept], _promised(op.result))):
        sizes[axis] = size
    if any(size.high < 0 for size in sizes):
        return None
    operands, lists = shaped.index_lists(b, [source], offsets=box.offsets, sizes=sizes, strides=box.strides)
    return remade(
        b, op, operands, [_like(op.result, shaped.static_sizes([sizes[axis] for axis in kept]))], **lists
    )


def refine_extract_slice(b: Builder, op: tensor.ExtractSliceOp) -> Results:
    return reslice(b, op, sharpest(op.source), b.facts.slice(op), kept_axes(op, op.result))


def refine_insert_slice(b: Builder, op: tensor.InsertSliceOp) -> Results:
    box, part, kept = b.facts.slice(op), sharpest(op.source), kept_axes(op, op.source)
    sizes = list(box.sizes)
    for axis, size in zip(kept, _settled([sizes[axis] for axis in kept], static_shape(part))):
        sizes[axis] = size
    if any(size.high < 0 for size in sizes):
        return None
    part = shaped.cast(b, part, _like(part, shaped.static_sizes([sizes[axis] for axis in kept])))
    whole = sharpest(op.dest)
    operands, lists = shaped.index_lists(
        b, [part, whole], offsets=box.offsets, sizes=sizes, strides=box.strides
    )
    return remade(b, op, operands, [whole.type], **lists)


def refine_subview(b: Builder, op: memref.SubviewOp) -> SSAValue | None:
    box, source = b.facts.slice(op), sharpest(op.source)
    numbers = [*box.offsets, *box.sizes, *box.strides]
    if source is op.source and sum(bool(number.terms) for number in numbers) == len(op.operands) - 1:
        return None
    if any(number.high < 0 for number in numbers):
        return None
    view = subview(b, source, box, kept_axes(op, op.result))
    try:
        slices.verify_slice(slices.slice_of(view.owner), source.type, view.type)
    except VerifyException:
        return None
    return view if may_be_equal(static_parts(view.type), static_parts(op.result.type)) else None


def refine_pad(b: Builder, op: tensor.PadOp) -> Results:
    (low, high), source = b.facts.padding(op), sharpest(op.source)
    parts = zip(shaped.static_sizes(low), static_shape(source), shaped.static_sizes(high))
    shape = _merged(
        [DYNAMIC_INDEX if DYNAMIC_INDEX in part else sum(part) for part in parts], _promised(op.result)
    )
    operands, lists = shaped.index_lists(b, [source], low=low, high=high)
    return remade(b, op, operands, [_like(op.result, shape)], **lists)


def refine_collapse(b: Builder, op: tensor.CollapseShapeOp) -> Results:
    source = sharpest(op.operands[0])
    return remade(
        b, op, [source], [_like(source, shaped.collapsed_shape(static_shape(source), groups_of(op)))]
    )


def refine_expand(b: Builder, op: tensor.ExpandShapeOp) -> Results:
    source, groups, sizes = sharpest(op.operands[0]), groups_of(op), list(b.facts.shape(op.results[0]))
    for total, group in zip(static_shape(source), groups):
        dynamic = [axis for axis in group if sizes[axis].terms]
        (rest,) = shaped.collapsed_shape(
            [size.offset for size in sizes], [[a for a in group if a not in dynamic]]
        )
        if total != DYNAMIC_INDEX and len(dynamic) == 1 and rest > 0:
            sizes[dynamic[0]] = Index(total // rest)
    shape = shaped.static_sizes(sizes)
    collapsed = shaped.collapsed_shape(shape, groups)
    if tuple(shape) == static_shape(op.results[0]) or any(size.high < 0 for size in sizes):
        return None
    if not may_be_equal(collapsed, static_shape(source)):
        return None
    operands = [shaped.cast(b, source, _like(source, collapsed)), *shaped.dynamic_values(b, sizes)]
    return remade(
        b, op, operands, [_like(source, shape)], static_output_shape=DenseArrayBase.from_list(i64, shape)
    )


def refine_structured(b: Builder, op: linalg.StructuredOp) -> Results:
    """A size that one operand or result knows, all that share its loop know."""
    operands = [sharpest(operand) for operand in op.operands]
    if not op.results:
        return remade(b, op, operands, [])
    shapes, split = [list(static_shape(operand)) for operand in operands], len(op.inputs)
    for number, result in enumerate(op.results, split):
        shapes[number] = _merged(shapes[number], _promised(result))
    loops: dict[int | None, int] = {}
    dims = [[plain_dim(expr) for expr in indexing.results] for indexing in op.maps]
    for axes, shape in zip(dims, shapes):
        loops.update(
            (dim, size) for dim, size in zip(axes, shape) if dim is not None and size != DYNAMIC_INDEX
        )
    for number, (operand, axes, shape) in enumerate(zip(operands, dims, shapes)):
        if is_tensor(operand):
            shape = [
                loops.get(dim, size) if size == DYNAMIC_INDEX else size for dim, size in zip(axes, shape)
            ]
            operands[number] = shaped.cast(b, operand, _like(operand, shape))
    return remade(b, op, operands, [operand.type for operand in operands[split:]])
