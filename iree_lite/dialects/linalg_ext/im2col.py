"""im2col: the windows of an image, laid out so that a convolution becomes a matmul.

Each axis of the output, plus its offset, is split by its `output_sizes`. In order, that gives the coordinates
of the batch, then of the window's place, and then those within the window and the channels.
"""

from collections.abc import Sequence
from typing import Any, Self

from xdsl.dialects.builtin import I32, I64, ArrayAttr, DenseArrayBase, IndexType, i32, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from iree_lite.dialects.common import operand_element, operand_shape
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.linalg_ext.base import LinalgExtOp
from iree_lite.dialects.upstream import slices
from iree_lite.dialects.upstream.common import parse_result_types, require, verify_same_element, verify_types
from iree_lite.dialects.upstream.linalg.structured import parse_operand_group

_PADS = ("input_pad_low", "input_pad_high", "output_pad_low", "output_pad_high")
_MIXED = ("kernel_size", "offsets", "output_sizes", *_PADS)
"""The lists that may hold values, in the order of their operands."""
_SYNTAX = (
    *("strides", "dilations", "kernel_size", "offsets", "output_sizes"),
    *("batch_pos", "m_pos", "k_pos", "input_k_perm", "output_perm", *_PADS),
)
_EMPTY = DenseArrayBase.from_list(i64, [])


@op_definition
class Im2colOp(LinalgExtOp):
    name = "iree_linalg_ext.im2col"

    strides = prop_def(DenseArrayBase[I64])
    dilations = prop_def(DenseArrayBase[I64])
    batch_pos = prop_def(DenseArrayBase[I64])
    m_pos = prop_def(DenseArrayBase[I64])
    k_pos = prop_def(DenseArrayBase[I64])
    input_k_perm = prop_def(DenseArrayBase[I64])
    output_perm = prop_def(DenseArrayBase[I64])
    static_kernel_size = prop_def(DenseArrayBase[I64])
    static_offsets = prop_def(DenseArrayBase[I64])
    static_output_sizes = prop_def(ArrayAttr[DenseArrayBase[I64]])
    static_input_pad_low = prop_def(DenseArrayBase[I64], default_value=_EMPTY)
    static_input_pad_high = prop_def(DenseArrayBase[I64], default_value=_EMPTY)
    static_output_pad_low = prop_def(DenseArrayBase[I64], default_value=_EMPTY)
    static_output_pad_high = prop_def(DenseArrayBase[I64], default_value=_EMPTY)
    segments = prop_def(DenseArrayBase[I32], prop_name="operandSegmentSizes")

    @property
    def inputs(self) -> tuple[SSAValue, ...]:
        return (self.operands[0],)

    @property
    def outputs(self) -> tuple[SSAValue, ...]:
        return (self.operands[1],)

    @property
    def pad_value(self) -> SSAValue | None:
        return self.operands[-1] if self.segments.get_values()[-1] else None

    def entries(self, name: str) -> list[Any]:
        """A list of numbers and values by its keyword. `output_sizes` is a list of such lists."""
        if name not in _MIXED:
            return list(getattr(self, name).get_values())
        counts, number = self.segments.get_values(), 2 + _MIXED.index(name)
        values = list(self.operands)[sum(counts[:number]) :][: counts[number]]
        if name != "output_sizes":
            return slices.mixed(getattr(self, f"static_{name}"), values)
        groups = [group.get_values() for group in self.static_output_sizes]
        flat = DenseArrayBase.from_list(i64, [size for group in groups for size in group])
        sizes = iter(slices.mixed(flat, values))
        return [[next(sizes) for _ in group] for group in groups]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes, properties = parser.parse_optional_attr_dict(), dict[str, Attribute]()
        values: dict[str, Sequence[SSAValue]] = {}
        for name in _SYNTAX:
            if not (parser.parse_optional_keyword if name in _PADS else parser.parse_keyword)(name):
                continue
            parser.parse_punctuation("=")
            if name == "output_sizes":
                groups = parser.parse_comma_separated_list(
                    parser.Delimiter.SQUARE, lambda: slices.split(slices.parse_indices(parser))
                )
                properties[f"static_{name}"] = ArrayAttr(static for static, _ in groups)
                values[name] = [value for _, dynamic in groups for value in dynamic]
            elif name in _MIXED:
                properties[f"static_{name}"], values[name] = slices.split(slices.parse_indices(parser))
            else:
                numbers = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
                properties[name] = DenseArrayBase.from_list(i64, numbers)
        pad, image, output = (parse_operand_group(parser, word) for word in ("pad_value", "ins", "outs"))
        operands = [image, output, *(values.get(name, ()) for name in _MIXED), pad]
        properties["operandSegmentSizes"] = DenseArrayBase.from_list(i32, list(map(len, operands)))
        return cls.create(
            operands=[value for group in operands for value in group],
            result_types=parse_result_types(parser),
            properties=properties,
            attributes=attributes,
        )

    def print_head(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        for name in (name for name in _SYNTAX if name not in _PADS or self.entries(name)):
            printer.print_string(f" {name} = ")
            if name == "output_sizes":
                with printer.in_square_brackets():
                    printer.print_list(self.entries(name), lambda group: slices.print_indices(printer, group))
            else:
                slices.print_indices(printer, self.entries(name))
        if self.pad_value is not None:
            with printer.delimited(" pad_value(", f" : {self.pad_value.type})"):
                printer.print_operand(self.pad_value)

    def verify_(self) -> None:
        counts = self.segments.get_values()
        is_counted = len(counts) == len(_MIXED) + 3 and sum(counts) == len(self.operands) and min(counts) >= 0
        require(is_counted and counts[0] == counts[1] == 1 >= counts[-1], "expected one input and one output")
        LinalgExtOp.verify_(self)
        image, output, *others = self.operands
        self.verify_arrays(image)
        verify_same_element(image.type, output.type)
        pad_type = [operand_element(image)] * counts[-1]
        wanted = [*[IndexType()] * (len(others) - counts[-1]), *pad_type]
        verify_types("the other operands", [value.type for value in others], wanted)

        rank, output_rank = len(operand_shape(image)), len(operand_shape(output))
        batch, spatial, channels = map(self.entries, ("batch_pos", "m_pos", "k_pos"))
        window_rank = len(spatial) + len(channels)
        for what, axes, count in (
            ("batch_pos, m_pos and k_pos together", batch + spatial + channels, rank),
            ("input_k_perm", self.entries("input_k_perm"), window_rank),
            ("output_perm", self.entries("output_perm"), output_rank),
        ):
            require(sorted(axes) == list(range(count)), "{} must be a permutation of {} axes", what, count)
        lengths = dict.fromkeys(("strides", "dilations", "kernel_size"), len(spatial))
        lengths |= dict.fromkeys(("offsets", "output_sizes"), output_rank)
        for pads, count in (_PADS[:2], rank), (_PADS[2:], output_rank):
            if any(map(self.entries, pads)):
                require(self.pad_value is not None, "padding needs a pad_value")
                lengths |= dict.fromkeys(pads, count)
        for name, count in lengths.items():
            require(len(self.entries(name)) == count, "{} must have {} entries", name, count)
        groups, total = self.entries("output_sizes"), rank + len(spatial)
        require(all(groups) and sum(map(len, groups)) == total, "output_sizes must hold {} sizes", total)
        require(all(len(group) == 1 for group in groups[: len(batch)]), "each batch axis has one size")
