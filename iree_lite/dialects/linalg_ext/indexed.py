"""Gather and scatter: moving slices of a table that a tensor of indices picks.

    table     indexed axes x slice
    indices   batch x depth            `depth` is the number of indexed axes, and may be left out if it is 1
    mask      batch                    optional; where its lowest bit is 0, nothing moves
    slices    batch x slice

Index number k of a batch element goes to axis `dimension_map[k]` of the table.
"""

from typing import ClassVar

from xdsl.dialects.builtin import I64, BoolAttr, DenseArrayBase, i1, i8, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import prop_def, region_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from iree_lite.dialects.common import operand_element, operand_shape
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.linalg_ext.base import LinalgExtOp, is_signless
from iree_lite.dialects.records import Clause, parse_clauses, print_clauses
from iree_lite.dialects.upstream.common import require, verify_same_element


class IndexedOp(LinalgExtOp):
    INPUT_COUNTS: ClassVar = (2, 3)
    TABLE: ClassVar[int]
    SLICES: ClassVar[int]
    """Which operands these are: one is the first, and the other the last."""

    dimension_map = prop_def(DenseArrayBase[I64])

    @classmethod
    def parse_head(cls, parser: Parser) -> tuple[dict[str, Attribute], dict[str, Attribute]]:
        attributes = parser.parse_optional_attr_dict()
        parser.parse_keyword("dimension_map")
        parser.parse_punctuation("=")
        axes = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
        return attributes, {"dimension_map": DenseArrayBase.from_list(i64, axes)} | parse_clauses(
            parser, cls.CLAUSES
        )

    def print_head(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" dimension_map = {list(self.axes)}")
        print_clauses(printer, self, self.CLAUSES)

    @property
    def table(self) -> SSAValue:
        return self.operands[self.TABLE]

    @property
    def slices(self) -> SSAValue:
        return self.operands[self.SLICES]

    @property
    def indices(self) -> SSAValue:
        return self.operands[1]

    @property
    def mask(self) -> SSAValue | None:
        return self.operands[2] if len(self.inputs) > 2 else None

    @property
    def axes(self) -> tuple[int, ...]:
        return self.dimension_map.get_values()

    @property
    def batch_rank(self) -> int:
        return len(operand_shape(self.slices)) - len(operand_shape(self.table)) + len(self.axes)

    def verify_(self) -> None:
        LinalgExtOp.verify_(self)
        self.verify_arrays(*self.inputs)
        depth, table = len(self.axes), operand_shape(self.table)
        require(
            0 < depth <= len(table) and sorted(self.axes) == list(range(depth)),
            "dimension_map must be a permutation of the leading axes of {}",
            self.table.type,
        )
        require(self.batch_rank >= 0, "{} cannot hold slices of {}", self.slices.type, self.table.type)
        batch = operand_shape(self.slices)[: self.batch_rank]
        self.verify_shape("the tensor of slices", self.slices, [*batch, *table[depth:]])
        verify_same_element(self.slices.type, self.table.type)
        is_bare = depth == 1 and 0 < len(operand_shape(self.indices)) == len(batch)
        self.verify_shape("the tensor of indices", self.indices, batch if is_bare else [*batch, depth])
        element = operand_element(self.indices)
        require(
            is_signless(element),
            "indices must be signless integers, not {}",
            element,
        )
        if self.mask is not None:
            self.verify_shape("the mask", self.mask, batch)
            require(operand_element(self.mask) in (i1, i8), "the mask must hold i1 or i8")


@op_definition
class GatherOp(IndexedOp):
    name = "iree_linalg_ext.gather"
    TABLE: ClassVar = 0
    SLICES: ClassVar = -1

    def reads(self, number: int) -> bool:
        return number < len(self.inputs) or self.mask is not None


@op_definition
class ScatterOp(IndexedOp):
    """In the order of the batch, each element of the table that is hit becomes `body(update, element)`."""

    name = "iree_linalg_ext.scatter"
    TABLE: ClassVar = -1
    SLICES: ClassVar = 0
    CLAUSES: ClassVar = (Clause.boolean("unique_indices"),)

    unique_indices = prop_def(BoolAttr, default_value=BoolAttr.from_bool(True))
    body = region_def("single_block")

    def reads(self, number: int) -> bool:
        return True

    def verify_(self) -> None:
        IndexedOp.verify_(self)
        element = operand_element(self.table)
        self.verify_body([element, element], element)
