"""The flow dialect: executables, and the ops of dispatch_tensors.py, flow_dispatch.py and flow_host.py."""

from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    StringAttr,
    SymbolRefAttr,
)
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Dialect
from xdsl.irdl import (
    prop_def,
    region_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure

from iree_lite.dialects import executables, flow_dispatch, flow_host
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.dispatch_tensors import (
    DispatchTensorType,
    FlowDispatchTensorType,
    TensorLoadOp,
    TensorStoreOp,
    TieShapeOp,
    WorkgroupCountFromSliceOp,
    WorkloadOrdinalOp,
)
from iree_lite.dialects.encoding import TensorEncodeOp
from iree_lite.dialects.parameters import FlowParameterAttr

__all__ = ["DispatchTensorType", "TensorLoadOp", "TensorStoreOp", "TieShapeOp", "WorkloadOrdinalOp"]


@op_definition
class ExecutableEndOp(executables.EndOp):
    name = "flow.executable_end"


@op_definition
class ExecutableOp(executables.ContainerOp):
    name = "flow.executable"
    END: ClassVar = ExecutableEndOp


@op_definition
class ExportOp(executables.ExportOp):
    """`@function [as("name")] [workgroups(...) -> (...) {...}]`."""

    name = "flow.executable.export"
    workgroups = region_def()
    function_ref = prop_def(SymbolRefAttr)

    @property
    def function_name(self) -> str:
        return self.function_ref.root_reference.data

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = cls.parse_visibility(parser)
        name = function = parser.parse_symbol_name()
        if parser.parse_optional_keyword("as"):
            with parser.in_parens():
                name = StringAttr(parser.parse_str_literal())
        return cls.create(
            properties=properties | {"sym_name": name, "function_ref": SymbolRefAttr(function)},
            regions=[executables.parse_count(parser, "workgroups")],
            attributes=executables.parse_keyword_attributes(parser),
        )

    def print(self, printer: Printer) -> None:
        self.print_name(printer, self.function_ref.root_reference)
        if self.sym_name.data != self.function_name:
            printer.print_string(f" as({self.sym_name})")
        executables.print_count(printer, self.workgroup_count, "workgroups")
        printer.print_op_attributes(self.attributes, print_keyword=True)


@op_definition
class ReturnOp(AbstractYieldOperation[Attribute]):
    name = "flow.return"
    traits = traits_def(IsTerminator(), Pure())


Flow = Dialect(
    "flow",
    [
        *(TensorLoadOp, TensorStoreOp, WorkgroupCountFromSliceOp, WorkloadOrdinalOp, TieShapeOp),
        *(
            ExecutableOp,
            ExecutableEndOp,
            ExportOp,
            ReturnOp,
            TensorEncodeOp,
            *flow_dispatch.OPS,
            *flow_host.OPS,
        ),
    ],
    [FlowDispatchTensorType, FlowParameterAttr],
)
