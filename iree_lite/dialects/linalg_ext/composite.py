"""custom_op and exp_reduction, which have the maps and loops of a generic, and the grouped matmuls."""

from typing import ClassVar

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I32,
    I64,
    AffineMapAttr,
    AnyFloat,
    ArrayAttr,
    BoolAttr,
    DenseArrayBase,
    IndexType,
    TensorType,
    i64,
)
from xdsl.ir import Attribute, BlockArgument, OpResult, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import irdl_attr_definition, opt_prop_def, prop_def, region_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from iree_lite.dialects.common import KeywordAttr, operand_element, operand_shape
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.linalg_ext.base import LinalgExtOp, is_signless
from iree_lite.dialects.upstream.common import (
    require,
    verify_same_element,
)
from iree_lite.dialects.upstream.linalg.structured import parse_operand_group, segment_sizes


@irdl_attr_definition
class IteratorTypeAttr(KeywordAttr):
    name = "iree_linalg_ext.iterator_type"
    KEYWORDS = ("parallel", "reduction")


class _GenericLikeOp(LinalgExtOp):
    INPUT_COUNTS: ClassVar = None
    KEYS: ClassVar[tuple[str, ...]] = ("indexing_maps", "iterator_types")
    """The properties between the first braces."""

    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    iterator_types = prop_def(ArrayAttr[IteratorTypeAttr])
    segments = prop_def(DenseArrayBase[I32], prop_name="operandSegmentSizes")
    body = region_def("single_block")

    @property
    def output_count(self) -> int:
        return len(self.results)

    @property
    def maps(self) -> list[AffineMap]:
        return [indexing.data for indexing in self.indexing_maps]

    @classmethod
    def parse_head(cls, parser: Parser) -> tuple[dict[str, Attribute], dict[str, Attribute]]:
        properties = parser.parse_optional_attr_dict()
        if isinstance(numbers := properties.get("exp_reduced_operands"), ArrayAttr):
            values = [getattr(getattr(number, "value", None), "data", None) for number in numbers]
            if all(isinstance(value, int) for value in values):
                properties["exp_reduced_operands"] = DenseArrayBase.from_list(i64, values)  # pyright: ignore
        parser.parse_optional_keyword("attributes")
        return parser.parse_optional_attr_dict(), properties

    @classmethod
    def parse_operands(cls, parser: Parser, properties: dict[str, Attribute]) -> list[SSAValue]:
        inputs, outputs = parse_operand_group(parser, "ins"), parse_operand_group(parser, "outs")
        properties.update(segment_sizes(inputs, outputs))
        return [*inputs, *outputs]

    def print_head(self, printer: Printer) -> None:
        def entry(key: str) -> None:
            printer.print_string(f"{key} = ")
            value = self.properties[key]
            if isinstance(value, DenseArrayBase):
                printer.print_string(str(list(value.get_values())))
            else:
                printer.print_attribute(value)

        with printer.delimited(" {", "}"):
            printer.print_list(self.KEYS, entry)
        printer.print_op_attributes(self.attributes, print_keyword=isinstance(self, CustomOp))

    def reads(self, number: int) -> bool:
        return True

    def verify_(self) -> None:
        LinalgExtOp.verify_(self)
        counts = [len(self.inputs), len(self.outputs)]
        require(list(self.segments.get_values()) == counts, "expected one result for each output")
        require(len(self.maps) == len(self.operands), "expected one indexing map for each operand")


@op_definition
class CustomOp(_GenericLikeOp):
    """The body computes a tile of the results from tiles of the operands. The whole is one such tile."""

    name = "iree_linalg_ext.custom_op"

    def verify_(self) -> None:
        _GenericLikeOp.verify_(self)
        tiles = [
            TensorType(type.element_type, [DYNAMIC_INDEX] * len(type.shape))
            if isinstance(type, TensorType)
            else type
            for type in self.operand_types
        ]
        self.verify_body(tiles, *tiles[len(self.inputs) :])


@op_definition
class ExpReductionOp(_GenericLikeOp):
    """A reduction of 2^(x - max), where x is the first input and max, the first output, is kept up to date.

    First the outputs in `exp_reduced_operands` are multiplied by 2^(old max - new max). Then each output is
    reduced on its own, over only those loops that index it or an input that it depends on.
    """

    name = "iree_linalg_ext.exp_reduction"
    KEYS: ClassVar = ("indexing_maps", "iterator_types", "exp_reduced_operands")

    exp_reduced_operands = prop_def(DenseArrayBase[I64])

    def arguments_of(self, output: int) -> list[int]:
        """The numbers of the operands on which the body's value for an output depends, and of that output."""
        block, seen = self.body.block, set[SSAValue]()
        pending = [list(block.ops)[-1].operands[output], block.args[len(self.inputs) + output]]
        while pending:
            if (value := pending.pop()) not in seen:
                seen.add(value)
                if isinstance(value, OpResult) and value.op.parent is block:
                    pending += [operand for inner in value.op.walk() for operand in inner.operands]
        return sorted(x.index for x in seen if isinstance(x, BlockArgument) and x.block is block)

    def verify_(self) -> None:
        _GenericLikeOp.verify_(self)
        require(self.inputs and self.outputs, "expected an input, and an output for its maximum")
        self.verify_arrays(*self.operands)
        sizes: dict[object, int] = {}
        for number, (operand, indexing) in enumerate(zip(self.operands, self.maps)):
            is_plain = indexing.is_projected_permutation() and indexing.num_dims == len(self.iterator_types)
            require(is_plain, "indexing maps must be projected permutations of the loops")
            known = [sizes.get(loop, DYNAMIC_INDEX) for loop in indexing.results]
            self.verify_shape(f"operand #{number}", operand, known)
            sizes |= {loop: n for loop, n in zip(indexing.results, operand_shape(operand)) if n >= 0}
        elements, first_output = list(map(operand_element, self.operands)), len(self.inputs)
        self.verify_body(elements, *elements[first_output:])

        rows, rescaled = self.maps[first_output].used_dims(), self.exp_reduced_operands.get_values()
        require(isinstance(elements[0], AnyFloat), "the first input must hold floats")
        verify_same_element(elements[0], elements[first_output])
        require(rows <= self.maps[0].used_dims(), "each loop of the maximum must index the first input")
        for output in rescaled:
            require(0 < output < len(self.outputs), "output {} cannot be rescaled", output)
            is_scalable = isinstance(elements[first_output + output], AnyFloat)
            has_rows = rows <= self.maps[first_output + output].used_dims()
            require(is_scalable and has_rows, "output {} must hold floats for each maximum", output)
        require(len(set(rescaled)) == len(rescaled), "exp_reduced_operands repeats an output")
        for output in range(len(self.outputs)):
            read = [number for number in self.arguments_of(output) if number >= first_output]
            require(len(read) == 1, "output {} must not depend on another output", output)


@op_definition
class GroupMatmulOp(LinalgExtOp):
    """ins(rows, weights, ends, base): row r is multiplied by the weights of the expert e for which
    `ends[e - 1] <= base + r < ends[e]`. The product replaces the output's row. Other rows stay as they are.
    """

    name = "iree_linalg_ext.group_matmul"
    INPUT_COUNTS: ClassVar = (4,)

    def reads(self, number: int) -> bool:
        return True

    def verify_(self) -> None:
        LinalgExtOp.verify_(self)
        rows, weights, ends, _, output = self.operands
        self.verify_arrays(rows, weights, ends)
        self.verify_shape("the weights", weights, [DYNAMIC_INDEX] * 3)
        experts, depth, width = operand_shape(weights)
        self.verify_shape("the input", rows, [DYNAMIC_INDEX, depth])
        self.verify_shape("the output", output, [operand_shape(rows)[0], width])
        _verify_groups(self, experts)


@op_definition
class GroupMmt4dOp(LinalgExtOp):
    """group_matmul on tiles: ins(rows, weights, ends, base, stride), laid out as for linalg.mmt4d.

    Row r of tile t has the number `base + t * stride + r`. A transposed output has its columns first.
    """

    name = "iree_linalg_ext.group_mmt4d"
    INPUT_COUNTS: ClassVar = (5,)
    PROPERTIES: ClassVar = ("transposed",)

    transposed = opt_prop_def(BoolAttr)

    @property
    def output_axes(self) -> tuple[int, ...]:
        """The output's order of: row tile, column tile, row, column."""
        return (1, 0, 3, 2) if self.transposed and self.transposed.value.data else (0, 1, 2, 3)

    def reads(self, number: int) -> bool:
        return True

    def verify_(self) -> None:
        LinalgExtOp.verify_(self)
        rows, weights, ends, *_, output = self.operands
        self.verify_arrays(rows, weights, ends)
        self.verify_shape("the weights", weights, [DYNAMIC_INDEX] * 5)
        experts, column_tiles, depth_tiles, width, depth = operand_shape(weights)
        self.verify_shape("the input", rows, [DYNAMIC_INDEX, depth_tiles, DYNAMIC_INDEX, depth])
        row_tiles, _, height, _ = operand_shape(rows)
        sizes = row_tiles, column_tiles, height, width
        self.verify_shape("the output", output, [sizes[axis] for axis in self.output_axes])
        _verify_groups(self, experts)


def _verify_groups(op: LinalgExtOp, experts: int) -> None:
    rows, weights, ends, *numbering, output = op.operands
    op.verify_shape("the offsets", ends, [experts])
    require(is_signless(operand_element(ends)), "the offsets must be signless integers")
    require(all(value.type == IndexType() for value in numbering), "the rows' numbers must be of type index")
    element = operand_element(rows)
    require(isinstance(element, AnyFloat) or is_signless(element), "needs numbers")
    for operand in rows, weights:
        verify_same_element(operand.type, output.type)
