"""The vector ops that read or write a memref or a tensor."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import vector as stock
from xdsl.dialects.builtin import (
    I64,
    AffineMapAttr,
    ArrayAttr,
    BoolAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    TensorType,
    VectorType,
    i1,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineMap
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    opt_prop_def,
    opt_result_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect

from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream.common import (
    ALIGNMENT_FORMAT,
    ReadsIfMemRef,
    WritesIfMemRef,
    element_of,
    require,
    shape_of,
    verify_alignment,
    verify_fields,
    verify_indices,
    verify_same_element,
    verify_types,
)
from iree_lite.dialects.upstream.layouts import layout_of
from iree_lite.dialects.upstream.slices import print_indices

_PLAIN_FORMAT = (
    f"$base `[` $indices `]` {ALIGNMENT_FORMAT} (`nontemporal` `=` $nontemporal^)?"
    " attr-dict `:` type($base) `,`"
)
_INDEX_VECTOR = VectorType.constr(IntegerType | IndexType)


def _verify_base(base: SSAValue, indices: Sequence[SSAValue], vector: Attribute) -> None:
    verify_indices(base.type, indices)
    verify_same_element(base.type, vector)


def _verify_mask(mask: SSAValue, shape: Sequence[int]) -> None:
    fits = element_of(mask.type) == i1 and shape_of(mask.type) == tuple(shape)
    require(fits, "needs a mask of i1 with the shape {}, not {}", shape, mask.type)


def _verify_updated(op: IRDLOperation, base: SSAValue) -> None:
    verify_types("results", op.result_types, [base.type] if isinstance(base.type, TensorType) else [])


class _Access(IRDLOperation):
    alignment = opt_prop_def(IntegerAttr[I64])

    def verify_access(self, base: SSAValue, indices: Sequence[SSAValue], vector: Attribute) -> None:
        _verify_base(base, indices, vector)
        verify_alignment(self.alignment)


class _ContiguousAccess(_Access):
    def verify_access(self, base: SSAValue, indices: Sequence[SSAValue], vector: Attribute) -> None:
        super().verify_access(base, indices, vector)
        assert isinstance(base.type, MemRefType)
        if shape_of(vector) not in ((), (1,)):
            require(
                len(shape_of(vector)) <= len(indices), "{} has more dimensions than {}", vector, base.type
            )
            require(layout_of(base.type).strides[-1] == 1, "needs a memref whose last stride is 1")


@op_definition
class LoadOp(_ContiguousAccess):
    name = "vector.load"
    base = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    result = result_def(VectorType)
    nontemporal = opt_prop_def(BoolAttr)
    traits = traits_def(MemoryReadEffect())
    assembly_format = f"{_PLAIN_FORMAT} type($result)"

    def verify_(self) -> None:
        self.verify_access(self.base, self.indices, self.result.type)


@op_definition
class StoreOp(_ContiguousAccess):
    name = "vector.store"
    vector = operand_def(VectorType)
    base = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    nontemporal = opt_prop_def(BoolAttr)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = f"$vector `,` {_PLAIN_FORMAT} type($vector)"

    def verify_(self) -> None:
        self.verify_access(self.base, self.indices, self.vector.type)


@op_definition
class MaskedLoadOp(_ContiguousAccess):
    name = "vector.maskedload"
    base = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    mask = operand_def(VectorType)
    pass_thru = operand_def(VectorType)
    result = result_def(VectorType)
    traits = traits_def(MemoryReadEffect())
    assembly_format = (
        f"$base `[` $indices `]` `,` $mask `,` $pass_thru {ALIGNMENT_FORMAT} attr-dict"
        " `:` type($base) `,` type($mask) `,` type($pass_thru) `into` type($result)"
    )

    def verify_(self) -> None:
        self.verify_access(self.base, self.indices, self.result.type)
        _verify_mask(self.mask, shape_of(self.result.type))
        verify_types("results", self.result_types, [self.pass_thru.type])


@op_definition
class MaskedStoreOp(_ContiguousAccess):
    name = "vector.maskedstore"
    base = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    mask = operand_def(VectorType)
    value_to_store = operand_def(VectorType)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = (
        f"$base `[` $indices `]` `,` $mask `,` $value_to_store {ALIGNMENT_FORMAT} attr-dict"
        " `:` type($base) `,` type($mask) `,` type($value_to_store)"
    )

    def verify_(self) -> None:
        self.verify_access(self.base, self.indices, self.value_to_store.type)
        _verify_mask(self.mask, shape_of(self.value_to_store.type))


@op_definition
class GatherOp(_Access):
    name = "vector.gather"
    base = operand_def(MemRefType | TensorType)
    indices = var_operand_def(IndexType)
    index_vec = operand_def(_INDEX_VECTOR)
    mask = operand_def(VectorType)
    pass_thru = operand_def(VectorType)
    result = result_def(VectorType)
    traits = traits_def(ReadsIfMemRef())
    assembly_format = (
        f"$base `[` $indices `]` ` ` `[` $index_vec `]` `,` $mask `,` $pass_thru {ALIGNMENT_FORMAT} attr-dict"
        " `:` type($base) `,` type($index_vec) `,` type($mask) `,` type($pass_thru) `into` type($result)"
    )

    def verify_(self) -> None:
        self.verify_access(self.base, self.indices, self.result.type)
        _verify_lanes(self, self.result.type)
        verify_types("results", self.result_types, [self.pass_thru.type])


@op_definition
class ScatterOp(_Access):
    name = "vector.scatter"
    base = operand_def(MemRefType | TensorType)
    indices = var_operand_def(IndexType)
    index_vec = operand_def(_INDEX_VECTOR)
    mask = operand_def(VectorType)
    value_to_store = operand_def(VectorType)
    result = opt_result_def(TensorType)
    traits = traits_def(WritesIfMemRef())
    assembly_format = (
        f"$base `[` $indices `]` ` ` `[` $index_vec `]` `,` $mask `,` $value_to_store {ALIGNMENT_FORMAT}"
        " attr-dict `:` type($base) `,` type($index_vec) `,` type($mask) `,` type($value_to_store)"
        " (`->` type($result)^)?"
    )

    def verify_(self) -> None:
        self.verify_access(self.base, self.indices, self.value_to_store.type)
        _verify_lanes(self, self.value_to_store.type)
        _verify_updated(self, self.base)


def _verify_lanes(op: GatherOp | ScatterOp, vector: Attribute) -> None:
    shape = shape_of(vector)
    require(shape and shape_of(op.index_vec.type) == shape, "needs one offset for each lane of {}", vector)
    _verify_mask(op.mask, shape)


def mask_shape(map: AffineMap, vector: Attribute) -> list[int]:
    """A transfer's mask has the source's order of dimensions, and none for a broadcast."""
    pairs = zip(map.results, shape_of(vector))
    sizes = sorted((result.position, size) for result, size in pairs if isinstance(result, AffineDimExpr))
    return [size for _, size in sizes] or [1]


def _verify_transfer(op: "TransferReadOp | TransferWriteOp", vector: Attribute) -> None:
    _verify_base(op.source, op.indices, vector)
    map, rank = op.permutation_map.data, len(shape_of(vector))
    fits = (map.num_dims, map.num_symbols, len(map.results)) == (len(op.indices), 0, rank)
    require(fits, "needs a permutation_map from {} dimensions to {}", len(op.indices), rank)
    moved = [result for result in map.results if result != AffineConstantExpr(0)]
    is_projection = all(isinstance(result, AffineDimExpr) for result in moved) and len(set(moved)) == len(
        moved
    )
    require(is_projection, "needs a permutation_map whose results are distinct dimensions or 0")
    require(len(moved) == rank or isinstance(op, TransferReadOp), "cannot broadcast")
    require(len(op.in_bounds) == rank, "needs {} in_bounds flags, but has {}", rank, len(op.in_bounds))
    if op.mask is not None:
        _verify_mask(op.mask, mask_shape(map, vector))


def _parse_place(parser: Parser) -> tuple[UnresolvedOperand, list[SSAValue]]:
    source, square = parser.parse_unresolved_operand(), parser.Delimiter.SQUARE
    return source, parser.parse_comma_separated_list(square, lambda: parser.parse_operand(IndexType()))


def _parse_transfer_end(
    parser: Parser, is_read: bool
) -> tuple[SSAValue | None, dict[str, Attribute], Attribute, Attribute]:
    """Parse `, %mask {attributes} : type, type`. Return the mask, attributes, source and vector types."""
    mask = parser.parse_unresolved_operand() if parser.parse_optional_punctuation(",") else None
    position, attributes = parser.pos, parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    first = parser.parse_type()
    parser.parse_punctuation(",")
    source, vector = (first, parser.parse_type()) if is_read else (parser.parse_type(), first)
    source_rank, rank = len(shape_of(source)), len(shape_of(vector))
    if "permutation_map" not in attributes and rank <= source_rank:
        attributes["permutation_map"] = AffineMapAttr(AffineMap.minor_identity(source_rank, rank))
    if not isinstance(map := attributes.get("permutation_map"), AffineMapAttr):
        parser.raise_error(f"expected a permutation_map from {source} to {vector}", position)
    attributes.setdefault("in_bounds", ArrayAttr([BoolAttr.from_bool(False)] * rank))
    if mask is not None:
        mask = parser.resolve_operand(mask, VectorType(i1, mask_shape(map.data, vector)))
    return mask, attributes, source, vector


def _print_transfer_end(printer: Printer, op: "TransferReadOp | TransferWriteOp", *types: Attribute) -> None:
    if op.mask is not None:
        printer.print_string(", ")
        printer.print_operand(op.mask)
    shown: dict[str, Attribute] = {"in_bounds": op.in_bounds} if any(op.in_bounds) else {}
    if not op.permutation_map.data.is_minor_identity():
        shown["permutation_map"] = op.permutation_map
    printer.print_op_attributes(shown | op.attributes)
    printer.print_string(" : ")
    printer.print_list(types, printer.print_attribute)


class TransferReadOp(stock.TransferReadOp):
    traits = traits_def(ReadsIfMemRef())

    def verify_(self) -> None:
        verify_fields(self)
        _verify_transfer(self, self.result.type)
        element = element_of(self.source.type)
        require(self.padding.type == element, "needs padding of type {}, not {}", element, self.padding.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source, indices = _parse_place(parser)
        parser.parse_punctuation(",")
        padding = parser.parse_unresolved_operand()
        mask, attributes, type, vector = _parse_transfer_end(parser, is_read=True)
        source, padding = (
            parser.resolve_operand(source, type),
            parser.resolve_operand(padding, element_of(type)),
        )
        return cls.build(
            operands=[source, indices, padding, mask], result_types=[vector], attributes=attributes
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.source)
        print_indices(printer, self.indices)
        printer.print_string(", ")
        printer.print_operand(self.padding)
        _print_transfer_end(printer, self, self.source.type, self.result.type)


class TransferWriteOp(stock.TransferWriteOp):
    traits = traits_def(WritesIfMemRef())

    def verify_(self) -> None:
        verify_fields(self)
        _verify_transfer(self, self.vector.type)
        _verify_updated(self, self.source)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        source, indices = _parse_place(parser)
        mask, attributes, type, vector = _parse_transfer_end(parser, is_read=False)
        return cls.build(
            operands=[
                parser.resolve_operand(value, vector),
                parser.resolve_operand(source, type),
                indices,
                mask,
            ],
            result_types=[type if isinstance(type, TensorType) else None],
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list((self.vector, self.source), printer.print_operand)
        print_indices(printer, self.indices)
        _print_transfer_end(printer, self, self.vector.type, self.source.type)
