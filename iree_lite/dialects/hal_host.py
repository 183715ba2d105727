"""The hal ops that wrap a model's entry points. --unwrap-entry-points removes them."""

from typing import ClassVar

from xdsl.dialects.builtin import I64, IndexType, IntegerAttr, StringAttr, TensorType, UnitAttr, i32, i64
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    RangeOf,
    RangeVarConstraint,
    VarConstraint,
    base,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    ParsingState,
    PrintingState,
    TypeDirective,
    irdl_custom_directive,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from iree_lite.dialects.common import SEGMENTS, with_dims
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.hal_attributes import BufferType, BufferViewType, DeviceType, FenceType, flags_clause

FenceFlags = flags_clause((), i64).directive()


@irdl_custom_directive
class Encoded(CustomDirective):
    """`[encoding as] type`. The encoding is the tensor type that the caller sees."""

    encoding: AttributeVariable
    tensor: TypeDirective

    def parse(self, parser: Parser, state: ParsingState) -> None:
        encoding = parser.parse_type()
        self.encoding.set(state, encoding)
        self.tensor.set(state, [parser.parse_type() if parser.parse_optional_keyword("as") else encoding])

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        encoding, (tensor,) = self.encoding.get(op), self.tensor.get(op)
        printer.print_string(f" {tensor}" if encoding == tensor else f" {encoding} as {tensor}")


@op_definition
class TensorImportOp(IRDLOperation):
    name = "hal.tensor.import"
    source = operand_def(BufferViewType)
    target_dims = var_operand_def(IndexType)
    wait_fence = opt_operand_def(FenceType)
    byte_offset = opt_operand_def(IndexType)
    target = result_def(TensorType)
    target_encoding = prop_def(TensorType)
    label = opt_prop_def(StringAttr, prop_name="name")
    consume = opt_prop_def(UnitAttr)
    irdl_options = SEGMENTS
    custom_directives = (Encoded,)
    assembly_format = (
        "(`wait` `(` $wait_fence^ `)` `=` `` `>`)? (`consume` $consume^)? $source "
        "(`offset` `(` $byte_offset^ `)`)? ($name^)? "
        "`:` type($source) `->` custom<Encoded>($target_encoding, type($target)) "
        "(`` `{` $target_dims^ `}`)? attr-dict-with-keyword"
    )


@op_definition
class TensorExportOp(IRDLOperation):
    name = "hal.tensor.export"
    source = operand_def(TensorType)
    source_dims = var_operand_def(IndexType)
    target = result_def(BufferViewType)
    source_encoding = prop_def(TensorType)
    label = opt_prop_def(StringAttr, prop_name="name")
    custom_directives = (Encoded,)
    assembly_format = (
        "$source ($name^)? `:` custom<Encoded>($source_encoding, type($source)) "
        "(`` `{` $source_dims^ `}`)? `->` type($target) attr-dict-with-keyword"
    )


_TENSOR = VarConstraint("TENSOR", base(TensorType))


@op_definition
class TensorAliasOp(IRDLOperation):
    """Returns its tensor, which the caller is to find in a buffer of its own."""

    name = "hal.tensor.alias"
    source = operand_def(_TENSOR)
    source_dims = var_operand_def(IndexType)
    storage = operand_def(BufferType | BufferViewType)
    result = result_def(_TENSOR)
    wait_fence = opt_operand_def(FenceType)
    irdl_options = SEGMENTS
    assembly_format = (
        f"(`wait` `(` $wait_fence^ `)` `=` `` `>`)? $source `:` {with_dims('source')} "
        "`to` $storage `:` type($storage) attr-dict-with-keyword"
    )


@op_definition
class TensorTransientsOp(IRDLOperation):
    """Returns its tensor, and offers a buffer of the caller's as scratch memory for computing it."""

    name = "hal.tensor.transients"
    source = operand_def(_TENSOR)
    source_dims = var_operand_def(IndexType)
    storage = operand_def(BufferType | BufferViewType)
    result = result_def(_TENSOR)
    assembly_format = (
        f"$source `:` {with_dims('source')} `from` $storage `:` type($storage) attr-dict-with-keyword"
    )


@op_definition
class TensorBarrierOp(IRDLOperation):
    name = "hal.tensor.barrier"
    TENSORS: ClassVar = RangeVarConstraint("TENSORS", RangeOf(AnyAttr()))
    sources = var_operand_def(TENSORS)
    signal_fence = operand_def(FenceType)
    outputs = var_result_def(TENSORS)
    assembly_format = (
        "`join` `(` $sources `:` type($sources) `)` `=` `` `>` $signal_fence `:` type($signal_fence) "
        "attr-dict-with-keyword"
    )


@op_definition
class BufferViewDimOp(IRDLOperation):
    name = "hal.buffer_view.dim"
    view = operand_def(BufferViewType)
    index = prop_def(IntegerAttr[IndexType])
    result = result_def(IndexType)
    assembly_format = "`<` $view `:` type($view) `>` `[` $index `]` `:` type($result) attr-dict-with-keyword"


@op_definition
class DevicesGetOp(IRDLOperation):
    name = "hal.devices.get"
    index = operand_def(IndexType)
    result = result_def(DeviceType)
    assembly_format = "$index attr-dict `:` type($result)"


@op_definition
class FenceCreateOp(IRDLOperation):
    name = "hal.fence.create"
    device = operand_def(DeviceType)
    flags = opt_prop_def(IntegerAttr[I64])
    result = result_def(FenceType)
    custom_directives = (FenceFlags,)
    assembly_format = (
        "`device` `(` $device `:` type($device) `)` custom<Flags>($flags) "
        "`:` type($result) attr-dict-with-keyword"
    )


@op_definition
class FenceAwaitOp(IRDLOperation):
    name = "hal.fence.await"
    timeout_millis = operand_def(i32)
    fences = var_operand_def(FenceType)
    flags = opt_prop_def(IntegerAttr[I64])
    status = result_def(i32)
    custom_directives = (FenceFlags,)
    assembly_format = (
        "`until` `(` `[` $fences `]` `)` `timeout_millis` `(` $timeout_millis `)` custom<Flags>($flags) "
        "`:` type($status) attr-dict-with-keyword"
    )


@op_definition
class FenceSignalOp(IRDLOperation):
    name = "hal.fence.signal"
    fence = operand_def(FenceType)
    assembly_format = "`<` $fence `:` type($fence) `>` attr-dict-with-keyword"


OPS = (
    *(TensorImportOp, TensorExportOp, TensorAliasOp, TensorTransientsOp, TensorBarrierOp, BufferViewDimOp),
    *(DevicesGetOp, FenceCreateOp, FenceAwaitOp, FenceSignalOp),
)
