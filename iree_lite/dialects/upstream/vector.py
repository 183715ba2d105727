"""The vector dialect. Its loads and stores are in vector_memory, and its contractions in vector_folds."""

from collections.abc import Sequence
from math import prod
from typing import Any

from xdsl.dialects import vector as stock
from xdsl.dialects.builtin import (
    I64,
    ArrayAttr,
    DenseArrayBase,
    FixedBitwidthType,
    IndexType,
    IntegerAttr,
    IntegerType,
    VectorType,
    i1,
)
from xdsl.dialects.vector import CombiningKindAttr, CombiningKindFlag, FMAOp  # noqa: F401
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.traits import Pure

from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.directives import implying, spelled
from iree_lite.dialects.upstream import arith
from iree_lite.dialects.upstream.common import (
    dialect_of,
    element_of,
    integers,
    require,
    shape_of,
    verify_fields,
    verify_same_element,
    verify_types,
    with_own_fields,
)
from iree_lite.dialects.upstream.slices import Index, Slice, mixed, verify_slice
from iree_lite.dialects.upstream.vector_folds import (  # noqa: F401
    ContractOp,
    FoldOp,
    IteratorTypeAttr,
    MaskOp,
    MultiReductionOp,
    OuterProductOp,
    YieldOp,
    verify_kind,
)
from iree_lite.dialects.upstream.vector_memory import (  # noqa: F401
    GatherOp,
    LoadOp,
    MaskedLoadOp,
    MaskedStoreOp,
    ScatterOp,
    StoreOp,
    TransferReadOp,
    TransferWriteOp,
)

_ELEMENT = VarConstraint("T", AnyAttr())
_VECTOR = VarConstraint("V", VectorType.constr(_ELEMENT))
_INTEGER = IntegerType | IndexType
_Integers = ArrayAttr[IntegerAttr[I64]]


def _verify_shape(op: Operation, expected: Sequence[int]) -> None:
    type = op.results[0].type
    require(shape_of(type) == tuple(expected), "result {} must have the shape {}", type, expected)


class _PureOperation(IRDLOperation):
    traits = traits_def(Pure())


class BroadcastOp(stock.BroadcastOp):
    def verify_(self) -> None:
        super().verify_()
        old, new = shape_of(self.source.type), shape_of(self.vector.type)
        fits = len(old) <= len(new) and all(a in (1, b) for a, b in zip(reversed(old), reversed(new)))
        require(fits, "cannot broadcast {} to {}", self.source.type, self.vector.type)


@op_definition
class StepOp(_PureOperation):
    name = "vector.step"
    result = result_def(VectorType.constr(_INTEGER))
    assembly_format = "attr-dict `:` type($result)"

    def verify_(self) -> None:
        require(len(shape_of(self.result.type)) == 1, "result must have one dimension")


@op_definition
class FromElementsOp(_PureOperation):
    name = "vector.from_elements"
    elements = var_operand_def(_ELEMENT)
    dest = result_def(VectorType.constr(_ELEMENT))
    assembly_format = "$elements attr-dict `:` type($dest)"

    def verify_(self) -> None:
        count = len(self.elements)
        require(
            prod(shape_of(self.dest.type)) == count, "cannot fill {} with {} elements", self.dest.type, count
        )


@with_own_fields
class CreateMaskOp(stock.CreateMaskOp):
    traits = traits_def(Pure())

    def verify_(self) -> None:
        verify_fields(self)
        count = len(shape_of(self.mask_vector.type)) or 1
        require(len(self.operands) == count, "needs {} sizes, but has {}", count, len(self.operands))


@op_definition
class ConstantMaskOp(_PureOperation):
    name = "vector.constant_mask"
    mask_dim_sizes = prop_def(DenseArrayBase[I64])
    result = result_def(VectorType.constr(i1))
    assembly_format = "$mask_dim_sizes attr-dict `:` type($result)"

    def verify_(self) -> None:
        sizes, shape = self.mask_dim_sizes.get_values(), shape_of(self.result.type) or (1,)
        fits = len(sizes) == len(shape) and all(0 <= size <= limit for size, limit in zip(sizes, shape))
        require(fits, "sizes {} do not fit {}", sizes, self.result.type)
        require(all(sizes) or not any(sizes), "sizes must all be 0 if one is")


def _verify_position(position: Sequence[Index], whole: Attribute, part: Attribute) -> None:
    shape = shape_of(whole)
    fits = len(position) <= len(shape) and shape[len(position) :] == shape_of(part)
    require(fits, "{} indices into {} do not give {}", len(position), whole, part)
    for index, size in zip(position, shape):
        # MLIR writes -1 for a position that is poison.
        require(not isinstance(index, int) or -1 <= index < size, "position {} is outside {}", index, whole)


class ExtractOp(stock.ExtractOp):
    def verify_(self) -> None:
        verify_fields(self)
        _verify_position(
            mixed(self.static_position, self.dynamic_position), self.vector.type, self.result.type
        )


class InsertOp(stock.InsertOp):
    def verify_(self) -> None:
        verify_fields(self)
        _verify_position(mixed(self.static_position, self.dynamic_position), self.dest.type, self.source.type)


def _named(key: str, end: str = ",") -> Any:
    """`offsets = [0, 1],` in a list that ends with the strides. Older text has it among the attributes."""

    def read(parser: Parser) -> Attribute | None:
        if not parser.parse_optional_keyword(key):
            return None
        parser.parse_punctuation("=")
        array = parser.parse_attribute()
        parser.parse_optional_punctuation(",")
        return array

    return spelled(key.title(), read, lambda array: f"{key} = {integers(array)}{end}")


_SLICE_DIRECTIVES = _named("offsets"), _named("sizes"), _named("strides", end="")


@op_definition
class ExtractStridedSliceOp(_PureOperation):
    name = "vector.extract_strided_slice"
    source = operand_def(VectorType)
    offsets = prop_def(_Integers)
    sizes = prop_def(_Integers)
    strides = prop_def(_Integers)
    result = result_def(VectorType)
    assembly_format = (
        "$source custom<Offsets>($offsets) custom<Sizes>($sizes) custom<Strides>($strides)"
        " attr-dict `:` type($source) `to` type($result)"
    )
    custom_directives = _SLICE_DIRECTIVES

    def verify_(self) -> None:
        offsets, sizes = integers(self.offsets), integers(self.sizes)
        require(integers(self.strides) == [1] * len(sizes), "needs a stride of 1 for each size")
        rest = shape_of(self.source.type)[len(sizes) :]
        _verify_shape(self, [*sizes, *rest])
        slice = Slice([*offsets, *[0] * len(rest)], [*sizes, *rest], [1] * (len(sizes) + len(rest)))
        verify_slice(slice, self.source.type, self.result.type)


@op_definition
class InsertStridedSliceOp(_PureOperation):
    name = "vector.insert_strided_slice"
    source = operand_def(VectorType)
    dest = operand_def(_VECTOR)
    offsets = prop_def(_Integers)
    strides = prop_def(_Integers)
    result = result_def(_VECTOR)
    assembly_format = (
        "$source `,` $dest custom<Offsets>($offsets) custom<Strides>($strides)"
        " attr-dict `:` type($source) `into` type($dest)"
    )
    custom_directives = _SLICE_DIRECTIVES

    def verify_(self) -> None:
        sizes, rank = shape_of(self.source.type), len(shape_of(self.dest.type))
        require(
            sizes and integers(self.strides) == [1] * len(sizes), "needs a stride of 1 for each dimension"
        )
        slice = Slice([*integers(self.offsets)], [*[1] * (rank - len(sizes)), *sizes], [1] * rank)
        verify_slice(slice, self.dest.type, self.source.type)


@with_own_fields
class ShuffleOp(stock.ShuffleOp):
    traits = traits_def(Pure())

    def verify_(self) -> None:
        super().verify_()
        _verify_shape(self, [len(self.mask), *shape_of(self.v1.type)[1:]])


@op_definition
class ShapeCastOp(_PureOperation):
    name = "vector.shape_cast"
    source = operand_def(VectorType)
    result = result_def(VectorType)
    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"

    def verify_(self) -> None:
        old, new = self.source.type, self.result.type
        verify_same_element(old, new)
        require(prod(shape_of(old)) == prod(shape_of(new)), "cannot change the number of elements")


@op_definition
class TransposeOp(_PureOperation):
    name = "vector.transpose"
    vector = operand_def(VectorType)
    permutation = prop_def(DenseArrayBase[I64])
    result = result_def(VectorType)
    assembly_format = "$vector `,` $permutation attr-dict `:` type($vector) `to` type($result)"

    def verify_(self) -> None:
        verify_same_element(self.vector.type, self.result.type)
        shape, order = shape_of(self.vector.type), self.permutation.get_values()
        require(sorted(order) == list(range(len(shape))), "needs a permutation of {} dimensions", len(shape))
        _verify_shape(self, [shape[d] for d in order])


def _verify_doubled(half: Attribute, whole: Attribute) -> None:
    *outer, last = shape_of(half) or (1,)
    verify_same_element(half, whole)
    require(
        shape_of(whole) == (*outer, 2 * last),
        "the rows of {} must be twice as long as those of {}",
        whole,
        half,
    )


@op_definition
class InterleaveOp(_PureOperation):
    name = "vector.interleave"
    lhs = operand_def(_VECTOR)
    rhs = operand_def(_VECTOR)
    result = result_def(VectorType)
    assembly_format = "$lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)"

    def verify_(self) -> None:
        _verify_doubled(self.lhs.type, self.result.type)


@op_definition
class DeinterleaveOp(_PureOperation):
    name = "vector.deinterleave"
    source = operand_def(VectorType)
    even = result_def(_VECTOR)
    odd = result_def(_VECTOR)
    assembly_format = "$source attr-dict `:` type($source) `->` type($even)"

    def verify_(self) -> None:
        _verify_doubled(self.even.type, self.source.type)


def _lane_types(type: Attribute) -> list[Attribute]:
    return [element_of(type)] * (prod(shape_of(type)) if isinstance(type, VectorType) else 1)


@op_definition
class ToElementsOp(_PureOperation):
    name = "vector.to_elements"
    source = operand_def(VectorType)
    elements = var_result_def()
    assembly_format = "$source attr-dict `:` custom<Lanes>(type($source), type($elements))"
    custom_directives = (implying("Lanes", _lane_types),)

    def verify_(self) -> None:
        verify_types("results", self.result_types, _lane_types(self.source.type))


def _shape_in_bits(type: Attribute) -> tuple[int, ...]:
    shape, element = shape_of(type), element_of(type)
    width = element.bitwidth if isinstance(element, FixedBitwidthType) else 64
    return (len(shape), *shape[:-1], prod(shape[-1:]) * width)


class BitcastOp(stock.BitcastOp):
    traits = traits_def(Pure())

    def verify_(self) -> None:
        verify_fields(self)
        old, new = self.source.type, self.result.type
        require(
            _shape_in_bits(old) == _shape_in_bits(new), "rows of {} and {} must be equally wide", old, new
        )


class ReductionOp(stock.ReductionOp):
    traits = traits_def(Pure())

    def verify_(self) -> None:
        super().verify_()
        require(len(shape_of(self.vector.type)) <= 1, "reduces a vector of one dimension")
        verify_kind(self.kind, self.dest.type)


# MLIR has dropped the ops below. The parser reads them, and puts their `modernized` form in their place.


def _as_position(position: SSAValue | None) -> tuple[list[Operation], list[SSAValue]]:
    if position is None or position.type == IndexType():
        return [], [position] if position else []
    cast = arith.IndexCastUIOp(position, IndexType())
    return [cast], [cast.result]


@op_definition
class ExtractElementOp(_PureOperation):
    name = "vector.extractelement"
    vector = operand_def(_VECTOR)
    position = opt_operand_def(_INTEGER)
    result = result_def(_ELEMENT)
    assembly_format = "$vector `[` ($position^ `:` type($position))? `]` attr-dict `:` type($vector)"

    def modernized(self) -> list[Operation]:
        casts, position = _as_position(self.position)
        return [*casts, ExtractOp(self.vector, position, self.result.type)]


@op_definition
class InsertElementOp(_PureOperation):
    name = "vector.insertelement"
    source = operand_def(_ELEMENT)
    dest = operand_def(_VECTOR)
    position = opt_operand_def(_INTEGER)
    result = result_def(_VECTOR)
    assembly_format = (
        "$source `,` $dest `[` ($position^ `:` type($position))? `]` attr-dict `:` type($result)"
    )

    def modernized(self) -> list[Operation]:
        casts, position = _as_position(self.position)
        return [*casts, InsertOp(self.source, self.dest, position)]


@op_definition
class SplatOp(_PureOperation):
    name = "vector.splat"
    input = operand_def(_ELEMENT)
    aggregate = result_def(VectorType.constr(_ELEMENT))
    assembly_format = "$input attr-dict `:` type($aggregate)"

    def modernized(self) -> list[Operation]:
        return [BroadcastOp(self.input, self.aggregate.type)]


Vector = dialect_of("vector", globals(), CombiningKindAttr, IteratorTypeAttr)
