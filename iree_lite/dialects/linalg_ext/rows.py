"""Scan, sort, top-k and arg-compare: ops that work along one axis, on each row apart from the others."""

from typing import ClassVar

from xdsl.dialects.builtin import (
    I32,
    I64,
    BoolAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    UnitAttr,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import opt_prop_def, prop_def, region_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from iree_lite.dialects.common import operand_element, operand_shape
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.linalg_ext.base import LinalgExtOp, is_signless
from iree_lite.dialects.records import Clause
from iree_lite.dialects.upstream.common import require, verify_same_element
from iree_lite.dialects.upstream.linalg.structured import parse_operand_group, segment_sizes

_DIMENSION = Clause.integer("dimension", i64)


class RowOp(LinalgExtOp):
    dim = prop_def(IntegerAttr[I64], prop_name="dimension")
    body = region_def("single_block")

    @property
    def dimension(self) -> int:
        return self.dim.value.data

    def verify_(self) -> None:
        LinalgExtOp.verify_(self)
        self.verify_arrays(*self.inputs)
        require(
            0 <= self.dimension < len(operand_shape(self.operands[0])), "has no dimension {}", self.dimension
        )


@op_definition
class ScanOp(RowOp):
    """Running totals. The outputs are the totals, and an accumulator that lacks the scanned axis.

        inclusive   out[0] = x[0],          out[k] = body(out[k - 1], x[k])
        exclusive   out[0] = accumulator,   out[k] = body(out[k - 1], x[k - 1])

    The accumulator ends as the last total, unless the row is shorter than two.
    """

    name = "iree_linalg_ext.scan"
    OUTPUTS: ClassVar = 2
    CLAUSES: ClassVar = (_DIMENSION, Clause.boolean("inclusive"))

    inclusive = prop_def(BoolAttr)

    def reads(self, number: int) -> bool:
        return number != 1

    def verify_(self) -> None:
        RowOp.verify_(self)
        source, output, accumulator = self.operands
        shape, element = operand_shape(source), operand_element(source)
        self.verify_shape("the output", output, shape)
        self.verify_shape(
            "the accumulator", accumulator, [*shape[: self.dimension], *shape[self.dimension + 1 :]]
        )
        for value in self.outputs:
            verify_same_element(source.type, value.type)
        self.verify_body([element, element], element)


@op_definition
class SortOp(RowOp):
    """Reorders the rows of all inputs alike. Given two elements of each, the body tests their order."""

    name = "iree_linalg_ext.sort"
    INPUT_COUNTS: ClassVar = None
    CLAUSES: ClassVar = (_DIMENSION, Clause.boolean("is_stable"))

    is_stable = opt_prop_def(BoolAttr)
    segments = prop_def(DenseArrayBase[I32], prop_name="operandSegmentSizes")

    @property
    def output_count(self) -> int:
        return len(self.operands) // 2

    @classmethod
    def parse_operands(cls, parser: Parser, properties: dict[str, Attribute]) -> list[SSAValue]:
        """IREE used to sort the outputs themselves, and to have no inputs."""
        inputs, outputs = parse_operand_group(parser, "ins"), parse_operand_group(parser, "outs")
        properties.update(segment_sizes(inputs or outputs, outputs))
        return [*(inputs or outputs), *outputs]

    def verify_(self) -> None:
        counts = self.segments.get_values()
        require(
            self.operands and list(counts) == [len(self.inputs)] * 2 == [self.output_count] * 2,
            "expected at least one input, and one output for each",
        )
        RowOp.verify_(self)
        for number, operand in enumerate(self.operands):
            for other in self.operands[:number]:
                self.verify_shape(f"operand #{number}", operand, operand_shape(other))
        for source, output in zip(self.inputs, self.outputs):
            verify_same_element(source.type, output.type)
        self.verify_body([operand_element(source) for source in self.inputs for _ in range(2)], i1)


class _Selection(RowOp):
    """Keeps the best few values of each row, and perhaps their indices."""

    CLAUSES: ClassVar = (_DIMENSION,)

    def reads(self, number: int) -> bool:
        return True

    def verify_(self) -> None:
        RowOp.verify_(self)
        (values, *given), (best, *places) = self.inputs, self.outputs
        shape, element = operand_shape(values), operand_element(values)
        kept = [
            *shape[: self.dimension],
            *operand_shape(best)[self.dimension :][:1],
            *shape[self.dimension + 1 :],
        ]
        require(len(kept) == len(shape), "the outputs must have the rank of the input")
        self.verify_shape("the first output", best, kept)
        verify_same_element(values.type, best.type)
        for indices in places:
            self.verify_shape("the second output", indices, kept)
            require(is_signless(operand_element(indices)), "the indices must be signless integers")
        for indices in given:
            self.verify_shape("the second input", indices, shape)
            verify_same_element(indices.type, places[0].type)
        self.verify_body([element, element], i1)


@op_definition
class TopkOp(_Selection):
    """Inserts each value of a row, and its index, among those that the two outputs already hold.

    A value takes the first place for which `body(value, held)` is true, and what was there moves on in the
    same way. Between values that tie, the lower index comes first. The indices are the second input, if
    there is one, and else the positions in the row.
    """

    name = "iree_linalg_ext.topk"
    INPUT_COUNTS: ClassVar = (1, 2)
    OUTPUTS: ClassVar = 2

    def verify_(self) -> None:
        _Selection.verify_(self)
        require(
            len(self.inputs) > 1 or operand_element(self.outputs[1]) == i32, "the indices must be of type i32"
        )


@op_definition
class TopkV2Op(_Selection):
    """A topk whose indices are optional, and of any integer type. `is_sorted` puts the outputs in order."""

    name = "iree_linalg_ext.topk_v2"
    INPUT_COUNTS: ClassVar = None

    is_sorted = opt_prop_def(UnitAttr)
    segments = prop_def(DenseArrayBase[I32], prop_name="operandSegmentSizes")

    @property
    def output_count(self) -> int:
        return sum(self.segments.get_values()[2:])

    @classmethod
    def parse_operands(cls, parser: Parser, properties: dict[str, Attribute]) -> list[SSAValue]:
        if parser.parse_optional_keyword("is_sorted"):
            properties["is_sorted"] = UnitAttr()
        inputs, outputs = parse_operand_group(parser, "ins"), parse_operand_group(parser, "outs")
        counts = [1, len(inputs) - 1, 1, len(outputs) - 1]
        properties["operandSegmentSizes"] = DenseArrayBase.from_list(i32, counts)
        return [*inputs, *outputs]

    def print_operand_groups(self, printer: Printer) -> None:
        printer.print_string("" if self.is_sorted is None else " is_sorted")
        RowOp.print_operand_groups(self, printer)

    def verify_(self) -> None:
        counts = tuple(self.segments.get_values())
        require(
            counts in ((1, 0, 1, 0), (1, 0, 1, 1), (1, 1, 1, 1)) and sum(counts) == len(self.operands),
            "expected values and an output for them, and indices only with an output for these",
        )
        _Selection.verify_(self)


@op_definition
class ArgCompareOp(RowOp):
    """In turn, each value of a row for which `body(value, best)` is true replaces the best and its index.

    The indices are the second input, if there is one, and else the positions in the row plus `index_base`.
    """

    name = "iree_linalg_ext.arg_compare"
    INPUT_COUNTS: ClassVar = (1, 2)
    OUTPUTS: ClassVar = 2
    CLAUSES: ClassVar = (_DIMENSION,)

    segments = prop_def(DenseArrayBase[I32], prop_name="operandSegmentSizes")

    @property
    def inputs(self) -> tuple[SSAValue, ...]:
        return tuple(self.operands)[: 1 + self.segments.get_values()[1]]

    @property
    def outputs(self) -> tuple[SSAValue, ...]:
        return tuple(self.operands)[len(self.inputs) :][:2]

    @property
    def index_base(self) -> SSAValue | None:
        return self.operands[-1] if self.segments.get_values()[-1] else None

    def reads(self, number: int) -> bool:
        return True

    @classmethod
    def parse_operands(cls, parser: Parser, properties: dict[str, Attribute]) -> list[SSAValue]:
        arrays, base = super().parse_operands(parser, properties), parse_operand_group(parser, "index_base")
        properties["operandSegmentSizes"] = DenseArrayBase.from_list(
            i32, [1, len(arrays) - 3, 1, 1, len(base)]
        )
        return [*arrays, *base]

    def print_operand_groups(self, printer: Printer) -> None:
        RowOp.print_operand_groups(self, printer)
        if self.index_base is not None:
            with printer.delimited(" index_base(", " : index)"):
                printer.print_ssa_value(self.index_base)

    def verify_(self) -> None:
        counts = tuple(self.segments.get_values())
        require(
            counts in ((1, 0, 1, 1, 0), (1, 1, 1, 1, 0), (1, 0, 1, 1, 1))
            and sum(counts) == len(self.operands),
            "expected values, two outputs, and at most one of indices and an index_base",
        )
        RowOp.verify_(self)
        (values, *given), (best, place) = self.inputs, self.outputs
        shape, element = operand_shape(values), operand_element(values)
        for output in self.outputs:
            self.verify_shape("an output", output, [*shape[: self.dimension], *shape[self.dimension + 1 :]])
        verify_same_element(values.type, best.type)
        for indices in given:
            self.verify_shape("the second input", indices, shape)
            verify_same_element(indices.type, place.type)
        require(is_signless(operand_element(place)), "the indices must be signless integers")
        require(self.index_base is None or self.index_base.type == IndexType(), "index_base must be an index")
        self.verify_body([element, element], i1)
