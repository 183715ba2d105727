"""Named ops that move, combine or reduce elements. Contractions and windows have their own module."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import I64, AffineMapAttr, ArrayAttr, DenseArrayBase, i64
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.irdl import IRDLOperation, irdl_attr_definition, opt_prop_def, prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from iree_lite.dialects.common import KeywordAttr, operand_element, operand_shape
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream.common import parse_result_types, require
from iree_lite.dialects.upstream.linalg import scalars
from iree_lite.dialects.upstream.linalg.structured import (
    SegmentedOp,
    StructuredOp,
    YieldOp,
    maps_attr,
    parse_operand_group,
    segment_sizes,
    tensor_types,
)


@irdl_attr_definition
class TypeFnAttr(KeywordAttr):
    name = "linalg.type_fn"
    KEYWORDS = ("cast_signed", "cast_unsigned")


@irdl_attr_definition
class ElementwiseKindAttr(KeywordAttr):
    name = "linalg.elementwise_kind"
    KEYWORDS = tuple(scalars.ARITY)


def projection(loops: int, used: Iterable[int]) -> AffineMap:
    return AffineMap(loops, 0, tuple(map(AffineDimExpr, used)))


def is_unsigned(properties: Mapping[str, Attribute]) -> bool:
    return properties.get("cast") == TypeFnAttr("cast_unsigned")


def _block_for(operands: Sequence[SSAValue]) -> Block:
    return Block(arg_types=map(operand_element, operands))


def _yielding(block: Block, value: SSAValue) -> Region:
    block.add_op(YieldOp(value))
    return Region(block)


class NamedOp(SegmentedOp):
    """`name [indexing_maps = [...]] {attributes} ins(...) outs(...) -> type`, with an implicit body."""

    def __init__(
        self,
        inputs: Sequence[SSAValue],
        outputs: Sequence[SSAValue],
        attributes: Mapping[str, Attribute] | None = None,
    ) -> None:
        """`attributes` also holds the op's properties, as in its custom form."""
        attributes = dict(attributes or {})
        declared = self.get_irdl_definition().properties
        properties = {key: attributes.pop(key) for key in declared if key in attributes}
        self.verify_counts(len(inputs), len(outputs))
        block = _block_for([*inputs, *outputs])
        super().__init__(
            operands=[[*inputs, *outputs]],
            result_types=[tensor_types(outputs)],
            properties=properties | segment_sizes(inputs, outputs),
            attributes=attributes,
            regions=[_yielding(block, self.compute(block, properties))],
        )
        if isinstance(self, ElementwiseOp):  # MLIR's generic form has no default for these.
            self.properties.setdefault("indexing_maps", maps_attr(self.default_maps))

    @classmethod
    def compute(cls, block: Block, properties: Mapping[str, Attribute]) -> SSAValue:
        """Append the body's arithmetic to the block, and return the value to yield."""
        raise NotImplementedError

    @property
    def default_maps(self) -> tuple[AffineMap, ...]:
        return (AffineMap.identity(len(operand_shape(self.operands[-1]))),) * len(self.operands)

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        given = self.properties.get("indexing_maps")
        return (
            tuple(indexing.data for indexing in given) if isinstance(given, ArrayAttr) else self.default_maps
        )

    @classmethod
    def parse_head(cls, parser: Parser) -> dict[str, Attribute]:
        """What comes before the attribute dictionary."""
        if not parser.parse_optional_keyword("indexing_maps"):
            return {}
        parser.parse_punctuation("=")
        return {"indexing_maps": parser.parse_attribute()}

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.parse_tail(parser, cls.parse_head(parser))

    @classmethod
    def parse_tail(cls, parser: Parser, head: Mapping[str, Attribute]) -> Self:
        position = parser.pos
        attributes = {**head, **parser.parse_optional_attr_dict()}
        inputs, outputs = parse_operand_group(parser, "ins"), parse_operand_group(parser, "outs")
        attributes |= parser.parse_optional_attr_dict()
        try:
            require(
                list(parse_result_types(parser)) == tensor_types(outputs),
                "expected one result for each tensor output, of the same type",
            )
            return cls(inputs, outputs, attributes)
        except VerifyException as error:
            parser.raise_error(f"'{cls.name}' op {error}", position)

    def print(self, printer: Printer) -> None:
        if self.maps != self.default_maps:
            printer.print_string(" indexing_maps = ")
            printer.print_attribute(maps_attr(self.maps))
        printer.print_op_attributes(
            dict(sorted(self.properties.items())) | self.attributes,
            reserved_attr_names=(
                "operandSegmentSizes",
                "kind",
                "indexing_maps",
                "linalg.memoized_indexing_maps",
            ),
        )
        self.print_operand_groups(printer)
        self.print_result_types(printer)


@op_definition
class FillOp(NamedOp):
    name = "linalg.fill"

    @classmethod
    def compute(cls, block: Block, properties: Mapping[str, Attribute]) -> SSAValue:
        return block.args[0]

    @property
    def default_maps(self) -> tuple[AffineMap, ...]:
        rank = len(operand_shape(self.operands[-1]))
        return projection(rank, ()), AffineMap.identity(rank)

    def verify_properties(self) -> None:
        value, output = self.operands
        require(value.type == operand_element(output), "the value must have the output's element type")


@op_definition
class CopyOp(NamedOp):
    name = "linalg.copy"
    cast = opt_prop_def(TypeFnAttr)

    @classmethod
    def compute(cls, block: Block, properties: Mapping[str, Attribute]) -> SSAValue:
        return scalars.convert(block, block.args[0], block.args[1].type, is_unsigned(properties))


@op_definition
class ElementwiseOp(NamedOp):
    name = "linalg.elementwise"
    INPUT_COUNTS: ClassVar = (1, 2, 3)

    kind = prop_def(ElementwiseKindAttr)
    indexing_maps = opt_prop_def(ArrayAttr[AffineMapAttr])

    @classmethod
    def compute(cls, block: Block, properties: Mapping[str, Attribute]) -> SSAValue:
        kind, arguments = properties["kind"], block.args[:-1]
        if not isinstance(kind, ElementwiseKindAttr):
            raise VerifyException("kind must be a #linalg.elementwise_kind")
        arity = scalars.ARITY[kind.data]
        require(len(arguments) == arity, f"expected {arity} input(s) for {kind.data}")
        return scalars.apply(block, kind.data, *arguments)

    @property
    def iterators(self) -> tuple[str, ...]:
        return ("parallel",) * len(operand_shape(self.operands[-1]))

    @classmethod
    def parse_head(cls, parser: Parser) -> dict[str, Attribute]:
        if parser.parse_optional_keyword("kind"):  # Older MLIR: `kind=#linalg.elementwise_kind<add>`.
            parser.parse_punctuation("=")
            kind = parser.parse_attribute()
        else:
            kind = ElementwiseKindAttr(ElementwiseKindAttr.parse_parameter(parser))
        return {"kind": kind} | super().parse_head(parser)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" <{self.kind.data}>")
        super().print(printer)


class _AxesOp(StructuredOp):
    """`name [{payload}] ins(...) outs(...) [axes = [...]] {attributes} [(arguments) {body}]`."""

    AXES: ClassVar[str | None] = "dimensions"
    """The property that lists axes."""
    HAS_BODY: ClassVar[bool] = False

    def __init__(
        self,
        inputs: Sequence[SSAValue],
        outputs: Sequence[SSAValue],
        axes: Sequence[int] = (),
        body: Region | None = None,
    ) -> None:
        if body is None:
            block = _block_for([*inputs, *outputs])
            body = _yielding(block, block.args[0])
        super().__init__(
            operands=[[*inputs, *outputs]],
            result_types=[tensor_types(outputs)],
            properties={self.AXES: DenseArrayBase.from_list(i64, axes)} if self.AXES else {},
            regions=[body],
        )

    @classmethod
    def payload_operands(cls, arguments: Sequence[SSAValue]) -> Sequence[SSAValue]:
        """Which of the body's arguments the op of the short form takes."""
        return arguments[:-1]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        payload, payload_attributes = None, {}
        if cls.HAS_BODY and parser.parse_optional_punctuation("{"):
            payload = parser.ctx.get_optional_op(parser.parse_identifier())
            if payload is None or not issubclass(payload, IRDLOperation):
                parser.raise_error("expected the name of a known op")
            payload_attributes = parser.parse_optional_attr_dict()
            parser.parse_punctuation("}")
        inputs, outputs = parse_operand_group(parser, "ins"), parse_operand_group(parser, "outs")
        if not outputs:
            parser.raise_error("expected 'outs'")
        axes = []
        if cls.AXES:
            parser.parse_keyword(cls.AXES)
            parser.parse_punctuation("=")
            axes = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
        attributes = parser.parse_optional_attr_dict()
        body = None
        if payload:
            block = _block_for([*inputs, *outputs])
            declared = payload.get_irdl_definition().properties
            scalar = payload.create(
                operands=cls.payload_operands(block.args),
                result_types=[block.args[-1].type],
                properties={
                    key: payload_attributes.pop(key) for key in declared if key in payload_attributes
                },
                attributes=payload_attributes,
            )
            block.add_op(scalar)
            body = _yielding(block, scalar.results[0])
        elif cls.HAS_BODY:
            arguments = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_argument)
            body = parser.parse_region(arguments)
            if cls is MapOp and len(arguments) == len(inputs):  # Older MLIR leaves out the output's.
                body.blocks[0].insert_arg(operand_element(outputs[0]), len(inputs))
        op = cls(inputs, outputs, axes, body)
        op.attributes = attributes
        if len(op.outputs) != len(outputs):
            parser.raise_error(f"'{cls.name}' op has the wrong number of outputs")
        return op

    @property
    def axes(self) -> tuple[int, ...]:
        listed = self.properties.get(self.AXES or "")
        return tuple(map(int, listed.get_values())) if isinstance(listed, DenseArrayBase) else ()

    def print(self, printer: Printer) -> None:
        self.print_operand_groups(printer)
        if self.AXES:
            printer.print_string(f" {self.AXES} = {list(self.axes)}")
        printer.print_op_attributes(self.attributes)
        if self.HAS_BODY:
            printer.print_string(" ")
            with printer.in_parens():
                printer.print_list(self.body.block.args, printer.print_block_argument)
            printer.print_string(" ")
            printer.print_region(self.body, print_entry_block_args=False)

    def _without_axes(self, rank: int) -> AffineMap:
        return projection(rank, (loop for loop in range(rank) if loop not in self.axes))

    def _verify_axes(self, rank: int) -> None:
        require(
            len(set(self.axes) & set(range(rank))) == len(self.axes),
            f"{self.AXES} must hold distinct numbers from 0 to {rank - 1}",
        )


@op_definition
class TransposeOp(_AxesOp):
    """Axis i of the output is axis permutation[i] of the input."""

    name = "linalg.transpose"
    AXES: ClassVar = "permutation"
    permutation = prop_def(DenseArrayBase[I64])

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        rank = len(self.axes)
        return projection(rank, map(self.axes.index, range(rank))), AffineMap.identity(rank)

    def verify_properties(self) -> None:
        self._verify_axes(len(self.axes))


@op_definition
class BroadcastOp(_AxesOp):
    """`dimensions` are the axes of the output that the input lacks."""

    name = "linalg.broadcast"
    dimensions = prop_def(DenseArrayBase[I64])

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        rank = len(operand_shape(self.operands[-1]))
        return self._without_axes(rank), AffineMap.identity(rank)

    def verify_properties(self) -> None:
        self._verify_axes(len(operand_shape(self.operands[-1])))


@op_definition
class ReduceOp(_AxesOp):
    """`dimensions` are the axes of the inputs that the outputs lack."""

    name = "linalg.reduce"
    INPUT_COUNTS: ClassVar = None
    HAS_BODY: ClassVar = True
    dimensions = prop_def(DenseArrayBase[I64])

    @property
    def output_count(self) -> int:
        return len(self.operands) // 2

    @classmethod
    def payload_operands(cls, arguments: Sequence[SSAValue]) -> Sequence[SSAValue]:
        return [arguments[-1], *arguments[:-1]]

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        rank, count = len(operand_shape(self.operands[0])), self.output_count
        return (AffineMap.identity(rank),) * count + (self._without_axes(rank),) * count

    def verify_properties(self) -> None:
        require(0 < len(self.inputs) == len(self.outputs), "expected one output for each input")
        self._verify_axes(len(operand_shape(self.operands[0])))
        require(list(self.axes) == sorted(self.axes), "dimensions must be in increasing order")


@op_definition
class MapOp(_AxesOp):
    name = "linalg.map"
    INPUT_COUNTS: ClassVar = None
    AXES: ClassVar = None
    HAS_BODY: ClassVar = True

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        return (AffineMap.identity(len(operand_shape(self.operands[-1]))),) * len(self.operands)
