"""Let vector transfers do a pad's work: a read past the end pads, and a write past the end is dropped.

    transfer_read(pad(x, %c))                          =>  transfer_read(x, padding %c)
    extract_slice(transfer_write(v, pad(x))), as x     =>  transfer_write(v, x)
    insert_slice(pad(x, %c), y)                        =>  transfer_write(transfer_read(x, padding %c), y)
    any other pad(x, %c)                               =>  transfer_write(transfer_read(x), fill(%c))

The first three need a pad with nothing before the source, since a transfer only checks its far end.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    ArrayAttr,
    BoolAttr,
    ComplexType,
    ModuleOp,
    VectorType,
    i1,
)
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from iree_lite.analysis.index import Index
from iree_lite.analysis.structured import plain_dim
from iree_lite.analysis.values import Slice, constant_of, element_of, is_static, kept_axes, static_shape
from iree_lite.dialects.upstream import tensor, vector
from iree_lite.passes.base import Pass
from iree_lite.passes.optional.generalize_pad import background
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder, vector_type
from iree_lite.rewrite.editing import find, replace, users
from iree_lite.rewrite.pads import border_at, is_uniform
from iree_lite.support.diagnostics import missed, remark
from iree_lite.target.machines import Options

MAX_ELEMENTS = 1024
"""The most that one vector holds. More is copied by loops, `ROW_LANES` at a time."""
ROW_LANES = 16

Transfer = vector.TransferReadOp | vector.TransferWriteOp


def _padded_axes(b: Builder, pad: tensor.PadOp) -> set[int]:
    return {axis for axis, high in enumerate(b.facts.padding(pad)[1]) if high != 0}


def _is_same_number(first: SSAValue, second: SSAValue) -> bool:
    known = constant_of(first)
    return first is second or (
        known is not None and known == known and repr(known) == repr(constant_of(second))
    )


def why_not_absorbed(b: Builder, pad: tensor.PadOp, user: Operation) -> str | None:
    if pad.nofold is not None:
        return "nofold asks for the padded copy to be kept"
    if any(low != 0 for low in b.facts.padding(pad)[0]):
        return "there is padding before the source"
    if isinstance(user, Transfer) and not _padded_axes(b, pad) <= user.permutation_map.data.used_dims():
        return "a padded axis is not one of the vector's"
    if isinstance(user, vector.TransferWriteOp):
        trim = user.results[0].get_user_of_unique_use()
        is_trim = isinstance(trim, tensor.ExtractSliceOp) and len(static_shape(trim.result)) == len(
            user.indices
        )
        if trim is None or not is_trim or b.facts.slice(trim) != Slice.whole(b.facts.shape(pad.source)):
            return "the padding is not provably removed right after the write"
        return None
    if not is_uniform(pad):
        return "the border is not one value"
    if isinstance(user, vector.TransferReadOp):
        end = pad.region.block.last_op
        assert end is not None
        uses_own = user.mask is not None or not all(user.in_bounds)
        return (
            "the read has a padding value of its own"
            if uses_own and not _is_same_number(end.operands[0], user.padding)
            else None
        )
    if not is_static(pad.result) or not 0 < prod(static_shape(pad.result)) <= MAX_ELEMENTS:
        return "the padded tensor does not fit a vector"
    return (
        "the slice has a stride other than 1"
        if any(stride != 1 for stride in b.facts.slice(user).strides)
        else None
    )


def _flags(flags: Sequence[bool]) -> ArrayAttr[BoolAttr]:
    return ArrayAttr(map(BoolAttr.from_bool, flags))


def _unpadded(b: Builder, pad: tensor.PadOp, op: Transfer) -> SSAValue:
    """A transfer like `op` on the pad's source, which checks the axes that were padded."""
    padded, dims = _padded_axes(b, pad), map(plain_dim, op.permutation_map.data.results)
    flags = _flags([bool(flag) and dim not in padded for flag, dim in zip(op.in_bounds, dims)])
    operands, type = [pad.source if value is pad.result else value for value in op.operands], pad.source.type
    if isinstance(op, vector.TransferReadOp):
        operands[1 + len(op.indices)], type = border_at(b, pad, []), op.result_types[0]
    new = b.create(op.__class__, operands, [type], (), **op.properties | {"in_bounds": flags})
    new.attributes.update(op.attributes)
    return new.results[0]


def _copy_block(
    b: Builder,
    source: SSAValue,
    shape: Sequence[int],
    padding: SSAValue,
    target: SSAValue,
    offsets: Sequence[Index],
    axes: Sequence[int],
    fits: Sequence[bool],
) -> SSAValue:
    """Read one vector from the source's origin, and write it along `axes` of the target."""
    rank, type = len(shape), VectorType(padding.type, shape)  # pyright: ignore[reportArgumentType]
    read = b.create(
        vector.TransferReadOp,
        [source, *[b.constant(0)] * rank, padding],
        [type],
        permutation_map=AffineMapAttr(AffineMap.identity(rank)),
        in_bounds=_flags([size == lanes for size, lanes in zip(static_shape(source), shape)]),
        operandSegmentSizes=shaped.segments(1, rank, 1, 0),
    )
    return b.create(
        vector.TransferWriteOp,
        [read.results[0], target, *map(b.index, offsets)],
        [target.type],
        permutation_map=AffineMapAttr(AffineMap(len(offsets), 0, tuple(map(AffineDimExpr, axes)))),
        in_bounds=_flags(fits),
        operandSegmentSizes=shaped.segments(1, 1, len(offsets), 0),
    ).results[0]


def absorb(b: Builder, pad: tensor.PadOp, user: Operation) -> None:
    if isinstance(user, vector.TransferWriteOp):
        (trim,) = users(user.results[0])
        replace(trim, [_unpadded(b, pad, user)])
    elif isinstance(user, vector.TransferReadOp):
        replace(user, [_unpadded(b, pad, user)])
    else:
        shape, offsets, axes = (
            static_shape(pad.result),
            b.facts.slice(user).offsets,
            kept_axes(user, pad.result),
        )
        replace(
            user,
            [
                _copy_block(
                    b,
                    pad.source,
                    shape,
                    border_at(b, pad, []),
                    user.operands[1],
                    offsets,
                    axes,
                    [True] * len(shape),
                )
            ],
        )


def _copy_rows(
    b: Builder, source: SSAValue, target: SSAValue, low: Sequence[Index], position: Sequence[Index]
) -> SSAValue:
    sizes = b.facts.shape(source)
    if (axis := len(position)) < len(sizes):
        step = ROW_LANES if axis == len(sizes) - 1 else 1
        return b.loop(
            0,
            sizes[axis],
            step,
            [target],
            lambda i, now: [_copy_rows(b, source, now[0], low, [*position, i])],
        )[0]
    mask = b.pure(vector.CreateMaskOp, [b.index(sizes[-1] - position[-1])], vector_type(i1, ROW_LANES))
    row = shaped.read_row(b, source, position, ROW_LANES, mask, b.constant(0, element_of(source.type)))
    return shaped.write_row(b, row, target, [index + offset for index, offset in zip(position, low)], mask)


def vectorized_copy(b: Builder, pad: tensor.PadOp) -> SSAValue:
    """A dynamic axis is read to the padded size. What lies past the source is then the border's value."""
    source, low, inner = pad.source, b.facts.padding(pad)[0], static_shape(pad.source)
    if not inner:
        return source
    shape = [outer if size == DYNAMIC_INDEX else size for size, outer in zip(inner, static_shape(pad.result))]
    whole = background(b, pad)
    if 0 in shape:
        return whole
    if DYNAMIC_INDEX in shape or prod(shape) > MAX_ELEMENTS or not (is_static(source) or is_uniform(pad)):
        return _copy_rows(b, source, whole, low, [])
    padding = b.constant(0, element_of(source.type)) if is_static(source) else border_at(b, pad, [])
    fits = [size != DYNAMIC_INDEX or before == 0 for size, before in zip(inner, low)]
    return _copy_block(b, source, shape, padding, whole, low, range(len(shape)), fits)


def vectorize_pad(pad: tensor.PadOp) -> None:
    for user in users(pad.result):
        is_part = isinstance(user, tensor.InsertSliceOp) and user.source is pad.result
        if isinstance(user, Transfer) or is_part:
            b = Builder(user)
            if reason := why_not_absorbed(b, pad, user):
                remark(user, f"the pad stays a separate copy: {reason}")
            else:
                absorb(b, pad, user)
    if pad.parent is not None:
        replace(pad, [vectorized_copy(Builder(pad), pad)])


@dataclass(frozen=True)
class VectorizePad(Pass):
    """Fold tensor.pad into the vector transfers or the insert_slice that use it, or else copy by vectors."""

    name = "vectorize-pad"

    def run(self, module: ModuleOp, options: Options) -> None:
        for pad in find(module, tensor.PadOp, reverse=True):
            if isinstance(element_of(pad.result.type), ComplexType):
                missed(pad, "a vector cannot hold complex numbers; run --split-complex first")
            else:
                vectorize_pad(pad)
