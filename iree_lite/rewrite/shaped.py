"""Building tensors and memrefs from index forms. Types are as static as the forms allow."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    ArrayAttr,
    BoolAttr,
    DenseArrayBase,
    IntegerAttr,
    MemRefType,
    UnitAttr,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from iree_lite.analysis.index import Index, Symbol
from iree_lite.analysis.values import Slice, element_of, is_tensor, static_shape
from iree_lite.dialects.upstream import bufferization, linalg, memref, tensor, vector
from iree_lite.dialects.upstream.common import memref_type, tensor_type
from iree_lite.rewrite.builder import INDEX, Builder, vector_type


def _is_dynamic(form: Index) -> bool:
    """Code that never runs may work out a negative size, which is no valid part of a type."""
    return bool(form.terms) or form.offset < 0


def static_sizes(forms: Sequence[Index]) -> list[int]:
    return [DYNAMIC_INDEX if _is_dynamic(form) else form.offset for form in forms]


def dynamic_values(b: Builder, forms: Sequence[Index]) -> list[SSAValue]:
    return [b.index(form) for form in forms if _is_dynamic(form)]


def spellable(b: Builder, box: Slice, whole: SSAValue) -> Slice:
    """A box in code that never runs may lie outside its tensor. It is valid only with a dynamic offset."""
    offsets = []
    for at, size, stride, extent in zip(box.offsets, box.sizes, box.strides, static_shape(whole)):
        last = at if size.terms or stride.terms or size == 0 else at + (size - 1) * stride
        is_outside = (
            extent != DYNAMIC_INDEX
            and not at.terms
            and max(at.offset, last.offset) >= extent + (size.low <= 0)
        )
        offsets.append(Index.of(Symbol(b.index(at))) if is_outside else at)
    return Slice(tuple(offsets), box.sizes, box.strides)


@cache
def segments(*counts: int) -> DenseArrayBase:
    return DenseArrayBase.from_list(i32, counts)


@lru_cache(1024)
def static_list(*numbers: int) -> DenseArrayBase:
    return DenseArrayBase.from_list(i64, numbers)


def index_lists(
    b: Builder, leading: Sequence[SSAValue], **lists: Sequence[Index]
) -> tuple[list[SSAValue], dict[str, Attribute]]:
    """The operands and properties of an op with some fixed operands and then mixed index lists."""
    dynamic = [dynamic_values(b, forms) for forms in lists.values()]
    properties: dict[str, Attribute] = {
        f"static_{name}": static_list(*static_sizes(forms)) for name, forms in lists.items()
    }
    properties["operandSegmentSizes"] = segments(*[1] * len(leading), *map(len, dynamic))
    return [*leading, *(value for values in dynamic for value in values)], properties


def slice_op(
    b: Builder, cls: type[Operation], leading: Sequence[SSAValue], box: Slice, types: Sequence[Attribute]
) -> Operation:
    operands, properties = index_lists(b, leading, offsets=box.offsets, sizes=box.sizes, strides=box.strides)
    return b.create(cls, operands, types, (), **properties)


def empty(b: Builder, sizes: Sequence[Index], element: Attribute) -> SSAValue:
    type = tensor_type(element, static_sizes(sizes))
    return b.create(tensor.EmptyOp, dynamic_values(b, sizes), [type]).results[0]


def cast(b: Builder, value: SSAValue, type: Attribute) -> SSAValue:
    """The same elements under a type that knows more, or less, about the shape."""
    if value.type == type:
        return value
    return b.pure(tensor.CastOp if is_tensor(value) else memref.CastOp, [value], type)


def fitted(b: Builder, value: SSAValue, sizes: Sequence[Index]) -> SSAValue:
    return cast(b, value, tensor_type(element_of(value.type), static_sizes(sizes)))


def extract_slice(b: Builder, source: SSAValue, box: Slice) -> SSAValue:
    element = element_of(source.type)
    if box == Slice.whole(b.facts.shape(source)):
        return fitted(b, source, box.sizes)
    type = tensor_type(element, static_sizes(box.sizes))
    return b.shared(
        (source, box),
        lambda: slice_op(b, tensor.ExtractSliceOp, [source], spellable(b, box, source), [type]).results[0],
    )


def insert_slice(b: Builder, part: SSAValue, whole: SSAValue, box: Slice) -> SSAValue:
    if box == Slice.whole(b.facts.shape(whole)):
        return cast(b, part, whole.type)
    operands = [fitted(b, part, box.sizes), whole]
    return slice_op(b, tensor.InsertSliceOp, operands, spellable(b, box, whole), [whole.type]).results[0]


def pad(
    b: Builder,
    source: SSAValue,
    low: Sequence[Index],
    sizes: Sequence[Index],
    border: Callable[[list[Index]], SSAValue],
) -> SSAValue:
    """`source` at offset `low` in a tensor of `sizes`, with `border(position)` around it."""
    inner = b.facts.shape(source)
    high = [size - before - middle for size, before, middle in zip(sizes, low, inner)]
    if all(amount == 0 for amount in (*low, *high)):
        return fitted(b, source, sizes)
    source = fitted(b, source, inner)
    operands, properties = index_lists(b, [source], low=low, high=high)
    block = Block(arg_types=[INDEX] * len(sizes))
    with b.inside(block):
        b.create(tensor.YieldOp, [border([b.facts.of(argument) for argument in block.args])])
    type = tensor_type(element_of(source.type), static_sizes(sizes))
    return b.create(tensor.PadOp, operands, [type], [Region(block)], **properties).results[0]


def reassociation(groups: Sequence[Sequence[int]]) -> Attribute:
    return _reassociation(*map(tuple, groups))


@cache
def _reassociation(*groups: tuple[int, ...]) -> Attribute:
    return ArrayAttr(ArrayAttr(IntegerAttr(axis, i64) for axis in group) for group in groups)


def expand_shape(
    b: Builder, source: SSAValue, groups: Sequence[Sequence[int]], sizes: Sequence[Index]
) -> SSAValue:
    static = static_sizes(sizes)
    if len(sizes) == len(static_shape(source)):
        return fitted(b, source, sizes)
    source = cast(b, source, tensor_type(element_of(source.type), collapsed_shape(static, groups)))
    return b.pure(
        tensor.ExpandShapeOp,
        [source, *dynamic_values(b, sizes)],
        tensor_type(element_of(source.type), static),
        reassociation=reassociation(groups),
        static_output_shape=static_list(*static),
    )


def collapse_shape(b: Builder, source: SSAValue, groups: Sequence[Sequence[int]]) -> SSAValue:
    if len(groups) == len(static_shape(source)):
        return source
    type = tensor_type(element_of(source.type), collapsed_shape(static_shape(source), groups))
    return b.pure(tensor.CollapseShapeOp, [source], type, reassociation=reassociation(groups))


def collapsed_shape(shape: Sequence[int], groups: Sequence[Sequence[int]]) -> list[int]:
    sizes = [1] * len(groups)
    for number, group in enumerate(groups):
        for axis in group:
            is_dynamic = DYNAMIC_INDEX in (sizes[number], shape[axis])
            sizes[number] = DYNAMIC_INDEX if is_dynamic else sizes[number] * shape[axis]
    return sizes


def generic(
    b: Builder,
    inputs: Sequence[tuple[SSAValue, AffineMap]],
    outputs: Sequence[tuple[SSAValue, AffineMap]],
    body: Callable[[list[SSAValue]], Sequence[SSAValue]],
    iterators: Sequence[str] | None = None,
) -> linalg.GenericOp:
    """A generic over (operand, map) pairs, all parallel unless told. `body` gets one element of each."""
    maps = [indexing for _, indexing in (*inputs, *outputs)]
    block = Block(arg_types=[element_of(operand.type) for operand, _ in (*inputs, *outputs)])
    with b.inside(block):
        b.create(linalg.YieldOp, body(list(block.args)))
    iterators = ["parallel"] * maps[0].num_dims if iterators is None else iterators
    ins, outs = ([operand for operand, _ in pairs] for pairs in (inputs, outputs))
    return b.insert(linalg.GenericOp(ins, outs, Region(block), maps, iterators))


def loop_index(b: Builder, dim: int) -> SSAValue:
    """`linalg.index`, in the body of a generic."""
    return b.shared(("linalg.index", dim), lambda: b.insert(linalg.IndexOp(dim)).results[0])


def copy(b: Builder, source: SSAValue, destination: SSAValue) -> linalg.GenericOp:
    same = AffineMap.identity(len(static_shape(source)))
    return generic(b, [(source, same)], [(destination, same)], lambda elements: elements[:1])


def empty_like(b: Builder, model: SSAValue, element: Attribute | None = None) -> SSAValue:
    return empty(b, b.facts.shape(model), element or element_of(model.type))


def fill(b: Builder, scalar: SSAValue, destination: SSAValue) -> SSAValue:
    same = AffineMap.identity(len(static_shape(destination)))
    return generic(b, [], [(destination, same)], lambda _: [scalar]).results[0]


def load(b: Builder, source: SSAValue, position: Sequence[Index]) -> SSAValue:
    operands, element = [source, *map(b.index, position)], element_of(source.type)
    if is_tensor(source):
        return b.pure(tensor.ExtractOp, operands, element)
    return b.create(memref.LoadOp, operands, [element]).results[0]


def store(b: Builder, value: SSAValue, destination: SSAValue, position: Sequence[Index]) -> SSAValue:
    """Store a scalar, and return the tensor or memref that now holds it."""
    operands = [value, destination, *map(b.index, position)]
    if is_tensor(destination):
        return b.create(tensor.InsertOp, operands, [destination.type]).results[0]
    b.create(memref.StoreOp, operands)
    return destination


@cache
def _row_properties(rank: int, axis: int, *counts: int) -> dict[str, Attribute]:
    return {
        "permutation_map": AffineMapAttr(AffineMap(rank, 0, (AffineDimExpr(axis % rank),))),
        "in_bounds": ArrayAttr([BoolAttr.from_bool(True)]),
        "operandSegmentSizes": segments(*counts),
    }


def read_row(
    b: Builder,
    source: SSAValue,
    position: Sequence[Index],
    lanes: int,
    mask: SSAValue | None,
    padding: SSAValue,
    axis: int = -1,
) -> SSAValue:
    """Consecutive elements along one axis. Lanes that are masked off hold `padding`."""
    masks, rank = [] if mask is None else [mask], len(position)
    operands = [source, *map(b.index, position), padding, *masks]
    type, properties = vector_type(padding.type, lanes), _row_properties(rank, axis, 1, rank, 1, len(masks))

    def read() -> SSAValue:
        return b.create(vector.TransferReadOp, operands, [type], (), **properties).results[0]

    return b.shared((lanes, axis, *operands), read) if is_tensor(source) else read()


def write_row(
    b: Builder,
    row: SSAValue,
    destination: SSAValue,
    position: Sequence[Index],
    mask: SSAValue | None,
    axis: int = -1,
    attributes: dict[str, Attribute] | None = None,
) -> SSAValue:
    masks, rank = [] if mask is None else [mask], len(position)
    operands = [row, destination, *map(b.index, position), *masks]
    types = [destination.type] if is_tensor(destination) else []
    op = b.create(
        vector.TransferWriteOp, operands, types, (), **_row_properties(rank, axis, 1, 1, rank, len(masks))
    )
    op.attributes.update(attributes or {})
    return op.results[0] if types else destination


def transpose(b: Builder, source: SSAValue, axes: Sequence[int]) -> SSAValue:
    """A tensor whose axis n is the source's `axes[n]`."""
    if list(axes) == sorted(axes):
        return source
    sizes, rank = b.facts.shape(source), len(axes)
    output = empty(b, [sizes[axis] for axis in axes], element_of(source.type))
    back = AffineMap(rank, 0, tuple(AffineDimExpr(axes.index(axis)) for axis in range(rank)))
    return generic(b, [(source, back)], [(output, AffineMap.identity(rank))], lambda xs: xs[:1]).results[0]


def to_tensor(b: Builder, view: SSAValue, *flags: str) -> SSAValue:
    """The contents of a memref. Without the flag `restrict` they are copied, so the memref may change."""
    type = tensor_type(element_of(view.type), view.type.get_shape())  # pyright: ignore
    return b.create(bufferization.ToTensorOp, [view], [type], (), **dict.fromkeys(flags, UnitAttr())).results[
        0
    ]


def to_buffer(b: Builder, value: SSAValue) -> SSAValue:
    """A dense memref that holds a tensor, and is only to be read."""
    type = memref_type(element_of(value.type), static_shape(value))
    return b.create(bufferization.ToBufferOp, [value], [type], read_only=UnitAttr()).results[0]


def materialize(b: Builder, value: SSAValue, view: SSAValue, *flags: str) -> None:
    """Store a tensor. With the flag `restrict` nothing else uses the memref, so it may be written early."""
    value = cast(b, value, tensor_type(element_of(view.type), view.type.get_shape()))  # pyright: ignore
    properties = dict.fromkeys(("writable", *flags), UnitAttr())
    b.create(bufferization.MaterializeInDestinationOp, [value, view], (), (), **properties)


def through_tensors(
    b: Builder,
    op: Operation,
    outputs: Sequence[SSAValue],
    rule: Callable[[list[SSAValue]], Sequence[SSAValue]],
) -> Sequence[SSAValue]:
    """Apply a rewrite on tensors to an op that may have memref operands, and return the op's new results.

    `rule` takes the operands, with a tensor for each memref, and returns the new value of each of `outputs`.
    """
    contents: dict[SSAValue, SSAValue] = {}
    for operand in op.operands:
        if isinstance(operand.type, MemRefType) and operand not in contents:
            flags = ("restrict", "writable") if operand in outputs else ("restrict",)
            contents[operand] = to_tensor(b, operand, *flags)
    values = rule([contents.get(operand, operand) for operand in op.operands])
    if contents:
        for value, output in zip(values, outputs):
            materialize(b, value, output)
    return values[: len(op.results)]
