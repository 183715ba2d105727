"""The three forms of a dispatch in host code, in the order in which IREE makes them.

flow.dispatch.region        ops on tensors that are to be one dispatch
flow.dispatch.workgroups    the same ops, between loads and stores of its own arguments
flow.dispatch               a launch of the function that those became, in a flow.executable
"""

from collections.abc import Mapping, Sequence
from typing import Self

from xdsl.dialects.builtin import ArrayAttr, IndexType, IntegerAttr, SymbolRefAttr, TensorType
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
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
from xdsl.traits import IsolatedFromAbove, Pure, RecursiveMemoryEffect, SymbolTable
from xdsl.utils.exceptions import VerifyException

from iree_lite.dialects import executables
from iree_lite.dialects.common import SEGMENTS
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.dispatch_tensors import DispatchTensorType, dynamic_dim_count, verify_dynamic_dims
from iree_lite.dialects.executables import ExportOp
from iree_lite.dialects.upstream.common import require, verify_compatible, verify_types
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.walking import all_ops

_Delimiter = Parser.Delimiter


def _parse_operands(parser: Parser, delimiter: Parser.Delimiter) -> list[SSAValue]:
    indices = parser.parse_optional_comma_separated_list(delimiter, lambda: parser.parse_operand(IndexType()))
    return [*(indices or ())]


def _print_operands(printer: Printer, values: Sequence[SSAValue], brackets: str) -> None:
    if values:
        with printer.delimited(*brackets):
            printer.print_list(values, printer.print_ssa_value)


def _parse_sized_type(parser: Parser, dims: list[SSAValue]) -> Attribute:
    """`tensor<?xf32>{%n}`. The sizes are appended to `dims`."""
    type = parser.parse_type()
    dims += _parse_operands(parser, _Delimiter.BRACES)
    return type


def _print_sized_types(printer: Printer, types: Sequence[Attribute], dims: Sequence[SSAValue]) -> None:
    def print_one(entry: tuple[Attribute, list[SSAValue]]) -> None:
        printer.print_attribute(entry[0])
        _print_operands(printer, entry[1], "{}")

    with printer.in_parens():
        printer.print_list(zip(types, dims_of_each(types, dims)), print_one)


def dims_of_each(types: Sequence[Attribute], dims: Sequence[SSAValue]) -> list[list[SSAValue]]:
    """Split the dynamic sizes of several types into those of each."""
    remaining = iter(dims)
    return [[next(remaining) for _ in range(dynamic_dim_count(type))] for type in types]


class LaunchOp(IRDLOperation):
    """`[workload](arguments) : (types) -> results`.

    Each type is followed by its dynamic sizes in braces. A result written as `%argument` is tied: it starts
    with the contents of that argument. The body takes the arguments, and then the results that are not tied.
    """

    workload = var_operand_def(IndexType)
    arguments = var_operand_def()
    argument_dims = var_operand_def(IndexType)
    result_dims = var_operand_def(IndexType)
    outputs = var_result_def(TensorType)
    tied_operands = opt_prop_def(ArrayAttr[IntegerAttr[IndexType]])
    irdl_options = SEGMENTS
    traits = traits_def(Pure())

    @property
    def ties(self) -> list[int]:
        """For each result, the argument that it is tied to, or -1."""
        if not self.tied_operands:
            return [-1] * len(self.results)
        return [tie.value.data for tie in self.tied_operands]

    def verify_(self) -> None:
        verify_dynamic_dims(self.arguments.types, self.argument_dims)
        verify_dynamic_dims(self.result_types, self.result_dims)
        require(
            len(self.ties) == len(self.results) and all(-1 <= tie < len(self.arguments) for tie in self.ties),
            "tied_operands must name an argument, or -1, for each result",
        )

    def launched_regions(self) -> tuple[Region, Region]:
        """The body, and the region that counts its workgroups, which may be empty."""
        return self.regions[0], self.regions[1]

    def verify_regions(self, body: Region, count: Region) -> None:
        if count.blocks:
            require(len(count.blocks) == 1, "the workgroup count must be one block")
            verify_types("the count's arguments", count.block.arg_types, self.workload.types)
            executables.verify_count(count)
        parameters = body.blocks[0].arg_types
        untied = [type for type, tie in zip(self.result_types, self.ties) if tie < 0]
        given = [*self.arguments.types, *untied]
        require(len(parameters) == len(given), "has {} values for {} parameters", len(given), len(parameters))
        for parameter, type in zip(parameters, given):
            if isinstance(parameter, DispatchTensorType) and isinstance(type, TensorType):
                verify_compatible(parameter.tensor, type)
            else:
                require(
                    parameter == type and not isinstance(type, TensorType),
                    "cannot pass {} as {}",
                    type,
                    parameter,
                )
        for type, tie in zip(self.result_types, self.ties):
            if tie >= 0:
                require(isinstance(parameters[tie], DispatchTensorType), "ties a result to a scalar")
                verify_compatible(self.arguments[tie].type, type)

    @classmethod
    def parse_launch(cls, parser: Parser, regions: int, **properties: Attribute) -> Self:
        """The op, with so many empty regions."""
        workload = _parse_operands(parser, _Delimiter.SQUARE)
        position = parser.pos
        names = parser.parse_comma_separated_list(_Delimiter.PAREN, parser.parse_unresolved_operand)
        attributes = parser.parse_optional_attr_dict()
        argument_dims: list[SSAValue] = []
        result_dims: list[SSAValue] = []
        ties: list[int] = []

        def parse_result() -> Attribute:
            tied = parser.parse_optional_unresolved_operand()
            keys = [(name.operand_name, name.index) for name in names]
            if tied is not None and (tied.operand_name, tied.index) not in keys:
                parser.raise_error("a result can only be tied to an argument")
            ties.append(-1 if tied is None else keys.index((tied.operand_name, tied.index)))
            if tied is None or parser.parse_optional_keyword("as"):
                return _parse_sized_type(parser, result_dims)
            result_dims.extend(_parse_operands(parser, _Delimiter.BRACES))
            return types[ties[-1]]

        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(
            _Delimiter.PAREN, lambda: _parse_sized_type(parser, argument_dims)
        )
        arguments = parser.resolve_operands(names, types, position)
        parser.parse_punctuation("->")
        results = parser.parse_optional_comma_separated_list(_Delimiter.PAREN, parse_result)
        results = [parse_result()] if results is None else results
        properties["tied_operands"] = ArrayAttr(IntegerAttr(tie, IndexType()) for tie in ties)
        return cls.build(
            operands=[workload, arguments, argument_dims, result_dims],
            result_types=[results],
            properties=properties,
            attributes=attributes,
            regions=[Region() for _ in range(regions)],
        )

    def print_launch(self, printer: Printer, attributes: Mapping[str, Attribute]) -> None:
        def print_result(result: tuple[Attribute, int, list[SSAValue]]) -> None:
            type, tie, dims = result
            if tie >= 0:
                printer.print_ssa_value(self.arguments[tie])
            if tie < 0 or self.arguments[tie].type != type:
                printer.print_string(" as " if tie >= 0 else "")
                printer.print_attribute(type)
            _print_operands(printer, dims, "{}")

        _print_operands(printer, self.workload, "[]")
        printer.print_operands(self.arguments)
        printer.print_op_attributes(attributes)
        printer.print_string(" : ")
        _print_sized_types(printer, self.arguments.types, self.argument_dims)
        printer.print_string(" -> ")
        dims = dims_of_each(self.result_types, self.result_dims)
        with printer.delimited(*(("", "") if len(self.results) == 1 else "()")):
            printer.print_list(zip(self.result_types, self.ties, dims), print_result)


@op_definition
class DispatchOp(LaunchOp):
    """`@executable::@export`, and the rest. Several exports in braces are versions for different targets."""

    name = "flow.dispatch"
    entry_points = prop_def(ArrayAttr[SymbolRefAttr])

    def verify_(self) -> None:
        LaunchOp.verify_(self)
        require(len(self.entry_points) > 0, "expected an entry point")

    def verify_symbol_uses(self, symbols: Mapping[str, Operation]) -> None:
        for entry_point in self.entry_points:
            found = symbols.get(entry_point.root_reference.data)
            for name in entry_point.nested_references:
                found = executables.symbol_in(found, name.data) if found and found.regions else None
            require(isinstance(found, ExportOp), "{} is not an export", entry_point)

    def launched_regions(self) -> tuple[Region, Region]:
        """IREE reads a launch that does not fit its function, so it is only refused here."""
        export = SymbolTable.lookup_symbol(self, self.entry_points.data[0])
        assert isinstance(export, ExportOp)
        if export.dialect_name() != "flow" or (body := export.function_body) is None:
            raise CompileError(self, "only a flow.executable with a body can be launched")
        try:
            self.verify_regions(body, export.workgroup_count)
        except VerifyException as error:
            raise CompileError(self, f"'{self.name}' op {error}") from None
        return body, export.workgroup_count

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        entry_points = parser.parse_optional_comma_separated_list(_Delimiter.BRACES, parser.parse_attribute)
        return cls.parse_launch(parser, 0, entry_points=ArrayAttr(entry_points or [parser.parse_attribute()]))

    def print(self, printer: Printer) -> None:
        entry_points = ", ".join(map(str, self.entry_points))
        printer.print_string(f" {{{entry_points}}}" if len(self.entry_points) > 1 else f" {entry_points}")
        self.print_launch(printer, self.attributes)


def launched_executables(module: Operation) -> set[Operation]:
    """The flow.executable ops that host code launches. Their functions are no entry points of their own."""
    executables = [op for op in module.regions[0].ops if op.name == "flow.executable"]
    launches = (op for op in all_ops(module) if isinstance(op, DispatchOp)) if executables else ()
    names = {entry_point.root_reference for op in launches for entry_point in op.entry_points}
    return {op for op in executables if op.properties["sym_name"] in names}


@op_definition
class WorkgroupsOp(LaunchOp):
    """After the results come `= (parameters) { body }`, and `count(...) -> (index, index, index) {...}`."""

    name = "flow.dispatch.workgroups"
    body = region_def()
    workgroup_count = region_def()
    traits = traits_def(IsolatedFromAbove())

    def verify_(self) -> None:
        LaunchOp.verify_(self)
        require(bool(self.body.blocks), "needs a body")
        self.verify_regions(self.body, self.workgroup_count)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls.parse_launch(parser, regions=2)
        op.attributes |= executables.parse_keyword_attributes(parser)
        parser.parse_punctuation("=")
        parameters = parser.parse_comma_separated_list(_Delimiter.PAREN, parser.parse_argument)
        parser.parse_region(parameters).move_blocks(op.body)
        executables.parse_count(parser, "count").move_blocks(op.workgroup_count)
        return op

    def print(self, printer: Printer) -> None:
        self.print_launch(printer, {})
        printer.print_op_attributes(self.attributes, print_keyword=True)
        printer.print_string(" = ")
        with printer.in_parens():
            printer.print_list(self.body.blocks[0].args, printer.print_block_argument)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False)
        executables.print_count(printer, self.workgroup_count, "count")


@op_definition
class RegionOp(IRDLOperation):
    """`[workload] -> (results) { body }`, and a count. The results are what the body returns."""

    name = "flow.dispatch.region"
    result_dims = var_operand_def(IndexType)
    workload = var_operand_def(IndexType)
    outputs = var_result_def()
    body = region_def()
    workgroup_count = region_def()
    irdl_options = SEGMENTS
    traits = traits_def(RecursiveMemoryEffect())

    def verify_(self) -> None:
        verify_dynamic_dims(self.result_types, self.result_dims)
        require(bool(self.body.blocks) and not self.body.blocks[0].args, "needs a body without arguments")
        for block in self.body.blocks:
            if block.last_op is not None and not block.last_op.successors:
                verify_types("the returned values", block.last_op.operand_types, self.result_types)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        workload = _parse_operands(parser, _Delimiter.SQUARE)
        dims: list[SSAValue] = []
        types: list[Attribute] = []
        if parser.parse_optional_punctuation("->"):
            types = parser.parse_comma_separated_list(
                _Delimiter.PAREN, lambda: _parse_sized_type(parser, dims)
            )
        attributes = executables.parse_keyword_attributes(parser)
        regions = [parser.parse_region(), executables.parse_count(parser, "count")]
        return cls.build(
            operands=[dims, workload], result_types=[types], attributes=attributes, regions=regions
        )

    def print(self, printer: Printer) -> None:
        _print_operands(printer, self.workload, "[]")
        printer.print_string(" -> ")
        _print_sized_types(printer, self.result_types, self.result_dims)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body)
        executables.print_count(printer, self.workgroup_count, "count")


@op_definition
class WorkgroupIdOp(IRDLOperation):
    """Which workgroup is running, along x, y or z."""

    name = "flow.dispatch.workgroup.id"
    dimension = prop_def(IntegerAttr[IndexType])
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "`[` $dimension `]` attr-dict `:` type($result)"

    def verify_(self) -> None:
        require(0 <= self.dimension.value.data < 3, "the dimension must be 0, 1 or 2")


class WorkgroupCountOp(WorkgroupIdOp):
    name = "flow.dispatch.workgroup.count"


class WorkgroupSizeOp(WorkgroupIdOp):
    """The threads in a workgroup. On a CPU there is one."""

    name = "flow.dispatch.workgroup.size"


OPS = (DispatchOp, WorkgroupsOp, RegionOp, WorkgroupIdOp, WorkgroupCountOp, WorkgroupSizeOp)
