"""The index arithmetic of the affine dialect. Its loops and accesses are in affine_control."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

from xdsl.dialects.builtin import AffineMapAttr, BoolAttr, DenseArrayBase, IndexType, UnitAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoMemoryEffect, Pure

from iree_lite.dialects.common import SEGMENTS
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.directives import IndexTuple
from iree_lite.dialects.upstream.common import require
from iree_lite.dialects.upstream.slices import Index, mixed, print_indices


def parse_map_operands(parser: Parser) -> tuple[list[SSAValue[Any]], list[SSAValue[Any]]]:
    """`(dimensions)[symbols]`, where the symbols may be left out."""
    index = partial(parser.parse_operand, IndexType())
    dimensions = parser.parse_comma_separated_list(parser.Delimiter.PAREN, index)
    return dimensions, parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, index) or []


class MapOperation(IRDLOperation):
    """An op that evaluates a map. Its operands are the map's dimensions, then its symbols."""

    mapOperands = var_operand_def(IndexType)
    map = prop_def(AffineMapAttr)
    result = result_def(IndexType)
    traits = traits_def(Pure())

    def __init__(self, operands: Sequence[SSAValue], map: AffineMapAttr) -> None:
        super().__init__(operands=[operands], result_types=[IndexType()], properties={"map": map})

    def verify_(self) -> None:
        map = self.map.data
        count = map.num_dims + map.num_symbols
        require(len(self.operands) == count, "needs {} operands, but has {}", count, len(self.operands))
        require(map.results, "needs a map with a result")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position = parser.pos
        if not isinstance(map := parser.parse_attribute(), AffineMapAttr):
            parser.raise_error("expected an affine map", position)
        dimensions, symbols = parse_map_operands(parser)
        if len(dimensions) != map.data.num_dims:
            parser.raise_error(f"the map has {map.data.num_dims} dimensions, not {len(dimensions)}", position)
        op = cls(dimensions + symbols, map)
        op.attributes = parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_attribute(self.map)
        printer.print_operands(self.operands[: self.map.data.num_dims])
        if symbols := self.operands[self.map.data.num_dims :]:
            print_indices(printer, symbols)
        printer.print_op_attributes(self.attributes)


@op_definition
class ApplyOp(MapOperation):
    name = "affine.apply"

    def verify_(self) -> None:
        super().verify_()
        require(len(self.map.data.results) == 1, "needs a map with one result")


@op_definition
class MinOp(MapOperation):
    name = "affine.min"


@op_definition
class MaxOp(MapOperation):
    name = "affine.max"


_BASIS = "custom<IndexTuple>($dynamic_basis, $static_basis)"


def _verify_basis(basis: list[Index], count: int) -> None:
    require(
        count > 0 and len(basis) in (count, count - 1), "needs a basis element for each index but the first"
    )
    require(all(size > 0 for size in basis if isinstance(size, int)), "needs a positive basis")


@op_definition
class LinearizeIndexOp(IRDLOperation):
    name = "affine.linearize_index"
    multi_index = var_operand_def(IndexType)
    dynamic_basis = var_operand_def(IndexType)
    static_basis = prop_def(DenseArrayBase.constr(i64))
    disjoint = opt_prop_def(UnitAttr)
    linear_index = result_def(IndexType)
    irdl_options = SEGMENTS
    traits = traits_def(Pure())
    assembly_format = (
        f"(`disjoint` $disjoint^)? ` ` `[` $multi_index `]` `by` {_BASIS} attr-dict `:` type($linear_index)"
    )
    custom_directives = (IndexTuple,)

    @property
    def basis(self) -> list[Index]:
        return mixed(self.static_basis, self.dynamic_basis)

    def __post_init__(self) -> None:
        if self.properties.get("disjoint") == BoolAttr.from_bool(False):  # MLIR's generic form for "absent".
            del self.properties["disjoint"]
        super().__post_init__()

    def verify_(self) -> None:
        _verify_basis(self.basis, len(self.multi_index))


@op_definition
class DelinearizeIndexOp(IRDLOperation):
    name = "affine.delinearize_index"
    linear_index = operand_def(IndexType)
    dynamic_basis = var_operand_def(IndexType)
    static_basis = prop_def(DenseArrayBase.constr(i64))
    multi_index = var_result_def(IndexType)
    traits = traits_def(NoMemoryEffect())
    assembly_format = f"$linear_index `into` {_BASIS} attr-dict `:` type($multi_index)"
    custom_directives = (IndexTuple,)

    @property
    def basis(self) -> list[Index]:
        return mixed(self.static_basis, self.dynamic_basis)

    def verify_(self) -> None:
        _verify_basis(self.basis, len(self.multi_index))
