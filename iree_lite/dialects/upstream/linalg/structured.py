"""What all structured ops share (operands, maps, iterators, a body), and linalg.generic."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, Self, cast

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I32,
    I64,
    AffineMapAttr,
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    TensorType,
    i32,
    i64,
)
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    EffectInstance,
    IsTerminator,
    MemoryEffectKind,
    Pure,
    RecursivelySpeculatable,
    RecursiveMemoryEffect,
)

from iree_lite.dialects.common import KeywordAttr, operand_element, operand_shape
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream.common import has_memref_operand, parse_result_types, require
from iree_lite.support.effects import never_has_effects
from iree_lite.support.walking import all_ops
from iree_lite.support.xdsl_private import operands_of


class PureOnTensors(RecursiveMemoryEffect, RecursivelySpeculatable):
    """The effects of the body, and a read and a write if the operands are memrefs."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance] | None:
        is_pure = all(never_has_effects(type(inner)) for inner in all_ops(op)[1:])
        effects = () if is_pure else super().get_effects(op)
        if effects is None:
            return None
        kinds = (MemoryEffectKind.READ, MemoryEffectKind.WRITE) if has_memref_operand(op) else ()
        return {*effects, *map(EffectInstance, kinds)}

    @classmethod
    def is_speculatable(cls, op: Operation) -> bool:
        return not has_memref_operand(op) and super().is_speculatable(op)


def tensor_types(values: Sequence[SSAValue]) -> list[Attribute]:
    return [value.type for value in values if isinstance(value.type, TensorType)]


@cache
def _counts(*counts: int) -> Attribute:
    return DenseArrayBase.from_list(i32, counts)


@cache
def _iterators_attr(*names: str) -> Attribute:
    return ArrayAttr(map(IteratorTypeAttr, names))


def segment_sizes(inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]) -> dict[str, Attribute]:
    return {"operandSegmentSizes": _counts(len(inputs), len(outputs))}


def maps_attr(maps: Sequence[AffineMap]) -> ArrayAttr[AffineMapAttr]:
    return ArrayAttr(map(AffineMapAttr, maps))


def parse_operand_group(parser: Parser, keyword: str) -> Sequence[SSAValue]:
    """`ins(%a, %b : A, B)`, or nothing."""
    if not parser.parse_optional_keyword(keyword):
        return ()
    with parser.in_parens():
        position = parser.pos
        names = parser.parse_optional_undelimited_comma_separated_list(
            parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
        )
        if not names:
            return ()
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    return parser.resolve_operands(names, types, position)


class DestinationOp(IRDLOperation):
    """An op that writes its outputs: in place if they are memrefs, or else into one result each."""

    arguments = var_operand_def()
    tensors = var_result_def(TensorType)
    traits = traits_def(PureOnTensors())

    INPUT_COUNTS: ClassVar[Sequence[int] | None] = (1,)
    """How many inputs go with the outputs, unless the op takes any number of operands."""
    OUTPUTS: ClassVar[int] = 1

    @property
    def output_count(self) -> int:
        return self.OUTPUTS

    @property
    def inputs(self) -> tuple[SSAValue, ...]:
        operands = tuple(operands_of(self))
        return operands[: len(operands) - self.output_count]

    @property
    def outputs(self) -> tuple[SSAValue, ...]:
        operands = tuple(operands_of(self))
        return operands[len(operands) - self.output_count :]

    @classmethod
    def verify_counts(cls, inputs: int, outputs: int) -> None:
        if counts := cls.INPUT_COUNTS:
            wanted = "one output" if cls.OUTPUTS == 1 else f"{cls.OUTPUTS} outputs"
            require(
                inputs in counts and outputs == cls.OUTPUTS,
                f"expected {' or '.join(map(str, counts))} input(s) and {wanted}",
            )

    def verify_(self) -> None:
        require(0 <= self.output_count <= len(self.operands), "has too few operands")
        self.verify_counts(len(self.inputs), len(self.outputs))
        for output in self.outputs:
            require(isinstance(output.type, TensorType | MemRefType), "outputs must be tensors or memrefs")
        require(
            not (has_memref_operand(self) and tensor_types(self.operands)),
            "operands must not mix tensors and memrefs",
        )
        require(
            list(self.result_types) == tensor_types(self.outputs),
            "expected one result for each tensor output, of the same type",
        )

    def print_operand_groups(self, printer: Printer) -> None:
        for keyword, values in ("ins", self.inputs), ("outs", self.outputs):
            if values:
                printer.print_string(f" {keyword}")
                with printer.in_parens():
                    printer.print_list(values, printer.print_ssa_value)
                    printer.print_string(" : ")
                    printer.print_list((value.type for value in values), printer.print_attribute)

    def print_result_types(self, printer: Printer) -> None:
        if self.results:
            several = len(self.results) > 1
            printer.print_string(" -> (" if several else " -> ")
            printer.print_list(self.result_types, printer.print_attribute)
            printer.print_string(")" if several else "")


class StructuredOp(DestinationOp):
    """A loop nest that runs its body on one element of each operand, chosen by that operand's map."""

    body = region_def("single_block")

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        """From the loops to the indices of each operand."""
        raise NotImplementedError

    @property
    def iterators(self) -> tuple[str, ...]:
        """Each loop's kind, "parallel" or "reduction". A loop that indexes no output reduces."""
        output = self.maps[-1]
        return tuple("parallel" if used else "reduction" for used in output.used_dims_bit_vector())

    @property
    def loop_sizes(self) -> tuple[int, ...]:
        """Each loop's trip count, or DYNAMIC_INDEX where no operand's type gives it."""
        sizes = [DYNAMIC_INDEX] * len(self.iterators)
        for operand, indexing in zip(self.operands, self.maps):
            for size, index in zip(operand_shape(operand), indexing.results):
                if isinstance(index, AffineDimExpr) and sizes[index.position] == DYNAMIC_INDEX:
                    sizes[index.position] = size
        return tuple(sizes)

    def verify_(self) -> None:
        DestinationOp.verify_(self)
        self.verify_properties()
        self._verify_maps()
        self._verify_shapes()
        self._verify_body()

    def verify_properties(self) -> None:
        """Check what `maps` and `iterators` rely on."""

    def _verify_maps(self) -> None:
        maps = self.maps
        require(
            len(maps) == len(self.operands),
            f"expected {len(self.operands)} indexing maps, one for each operand, but found {len(maps)}",
        )
        loops = len(self.iterators)
        for number, (operand, indexing) in enumerate(zip(self.operands, maps)):
            rank = len(operand_shape(operand))
            require(not indexing.num_symbols, f"indexing map #{number} must have no symbols")
            require(indexing.num_dims == loops, f"indexing map #{number} must have {loops} dimension(s)")
            require(
                len(indexing.results) == rank,
                f"operand #{number} has rank {rank}, but its map has {len(indexing.results)} result(s)",
            )
        sized = {index.position for m in maps for index in m.results if isinstance(index, AffineDimExpr)}
        for loop in range(loops):
            require(loop in sized, f"no operand gives the size of loop d{loop}")

    def _verify_shapes(self) -> None:
        """Each index must fit its operand in the first and in the last iteration."""
        sizes = self.loop_sizes
        corners = [0] * len(sizes), [size - 1 for size in sizes]
        for number, (operand, indexing) in enumerate(zip(self.operands, self.maps)):
            for axis, (size, index) in enumerate(zip(operand_shape(operand), indexing.results)):
                if size == DYNAMIC_INDEX:
                    continue
                found = f"dimension {axis} of operand #{number} has size {size}"
                if isinstance(index, AffineDimExpr):
                    trips = sizes[index.position]
                    require(size == trips, f"{found}, but its loop has size {trips}")
                elif 0 not in sizes and all(sizes[loop] != DYNAMIC_INDEX for loop in index.used_dims()):
                    for corner in corners:
                        reached = index.eval(corner, ())
                        require(0 <= reached < size, f"{found}, but is accessed at {reached}")

    def _verify_body(self) -> None:
        block = self.body.block
        elements = tuple(map(operand_element, self.operands))
        require(
            tuple(block.arg_types) == elements,
            "the body must have one argument for each operand, of its element type",
        )
        for op in block.ops:
            if isinstance(op, IndexOp):
                require(
                    0 <= op.dimension < len(self.iterators),
                    f"linalg.index {op.dimension} names none of the {len(self.iterators)} loop(s)",
                )
        terminator = block.last_op
        require(
            isinstance(terminator, YieldOp) and terminator.operand_types == elements[len(self.inputs) :],
            "the body must end in a linalg.yield of one value for each output, of its element type",
        )


class SegmentedOp(StructuredOp):
    """A structured op that records how many of its operands are inputs."""

    segments = prop_def(DenseArrayBase[I32], prop_name="operandSegmentSizes")

    @property
    def output_count(self) -> int:
        segments: Any = self.properties["operandSegmentSizes"]  # xDSL's accessors are slow.
        return int.from_bytes(segments.data.data[-4:], "little", signed=True)

    def verify_(self) -> None:
        counts = self.segments.get_values()
        require(
            len(counts) == 2 and sum(counts) == len(self.operands),
            "operandSegmentSizes must count the inputs and the outputs",
        )
        StructuredOp.verify_(self)


@irdl_attr_definition
class IteratorTypeAttr(KeywordAttr):
    name = "linalg.iterator_type"
    KEYWORDS = ("parallel", "reduction")


@op_definition
class GenericOp(SegmentedOp):
    name = "linalg.generic"
    INPUT_COUNTS: ClassVar = None

    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    iterator_types = prop_def(ArrayAttr[IteratorTypeAttr])
    doc = opt_prop_def(StringAttr)
    library_call = opt_prop_def(StringAttr)

    def __init__(
        self,
        inputs: Sequence[SSAValue],
        outputs: Sequence[SSAValue],
        body: Region,
        maps: Sequence[AffineMap],
        iterators: Sequence[str],
        attributes: Mapping[str, Attribute] | None = None,
    ) -> None:
        attributes = dict(attributes or {})
        properties = {
            "indexing_maps": maps_attr(maps),
            "iterator_types": _iterators_attr(*iterators),
            **{key: attributes.pop(key) for key in ("doc", "library_call") if key in attributes},
            **segment_sizes(inputs, outputs),
        }
        Operation.__init__(
            self,
            operands=[*inputs, *outputs],
            result_types=tensor_types(outputs),
            properties=properties,
            attributes=attributes,
            regions=[body],
        )

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        return tuple([indexing.data for indexing in self.indexing_maps.data])

    @property
    def iterators(self) -> tuple[str, ...]:
        return tuple([iterator.data for iterator in self.iterator_types.data])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if not isinstance(traits := parser.parse_optional_attribute(), DictionaryAttr):
            parser.raise_error("expected a dictionary with indexing_maps and iterator_types")
        attributes = dict(traits.data)
        keys = "doc", "indexing_maps", "iterator_types", "library_call"
        properties = {key: attributes.pop(key) for key in keys if key in attributes}
        if isinstance(iterators := properties.get("iterator_types"), ArrayAttr):
            properties["iterator_types"] = ArrayAttr(
                IteratorTypeAttr(kind.data) if isinstance(kind, StringAttr) else kind
                for kind in cast(ArrayAttr[Attribute], iterators)
            )
        inputs, outputs = parse_operand_group(parser, "ins"), parse_operand_group(parser, "outs")
        if parser.parse_optional_keyword("attrs"):
            parser.parse_punctuation("=")
            attributes |= parser.parse_optional_attr_dict()
        body = parser.parse_region()
        return cls.create(
            operands=[*inputs, *outputs],
            result_types=parse_result_types(parser),
            properties=properties | segment_sizes(inputs, outputs),
            attributes=attributes,
            regions=[body],
        )

    def print(self, printer: Printer) -> None:
        shown = self.properties | {"iterator_types": ArrayAttr(map(StringAttr, self.iterators))}
        printer.print_op_attributes(dict(sorted(shown.items())), reserved_attr_names=["operandSegmentSizes"])
        self.print_operand_groups(printer)
        if self.attributes:
            printer.print_string(" attrs =")
            printer.print_op_attributes(self.attributes)
        printer.print_string(" ")
        printer.print_region(self.body)
        self.print_result_types(printer)


@op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    name = "linalg.yield"
    traits = traits_def(IsTerminator(), Pure())

    def verify_(self) -> None:
        require(isinstance(self.parent_op(), StructuredOp), "must end the body of a linalg op")


@op_definition
class IndexOp(IRDLOperation):
    """The current iteration of one loop of the enclosing op."""

    name = "linalg.index"
    dim = prop_def(IntegerAttr[I64])
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "$dim attr-dict `:` type($result)"

    def __init__(self, dim: int) -> None:
        super().__init__(properties={"dim": IntegerAttr(dim, i64)}, result_types=[IndexType()])

    @property
    def dimension(self) -> int:
        return self.dim.value.data

    def verify_(self) -> None:
        require(isinstance(self.parent_op(), StructuredOp), "must be directly inside a linalg op")
