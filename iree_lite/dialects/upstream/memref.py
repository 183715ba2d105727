"""The memref dialect, in MLIR's present spelling."""

from collections.abc import Mapping
from typing import Any

from xdsl.dialects import memref as stock
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I32,
    I64,
    BoolAttr,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    SymbolNameConstraint,
    TensorType,
    UnitAttr,
)
from xdsl.dialects.memref import DeallocOp, DimOp, ViewOp  # noqa: F401
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    ParsingState,
    PrintingState,
    irdl_custom_directive,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    MemoryAllocEffect,
    MemoryReadEffect,
    MemoryWriteEffect,
    NoMemoryEffect,
    SymbolOpInterface,
)
from xdsl.utils.exceptions import VerifyException

from iree_lite.dialects.common import SEGMENTS
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.directives import spelled
from iree_lite.dialects.upstream.common import (
    ALIGNMENT_FORMAT,
    dialect_of,
    element_of,
    require,
    shape_of,
    verify_alignment,
    verify_compatible,
    verify_dynamic_sizes,
    verify_fields,
    verify_indices,
    verify_types,
    with_own_fields,
)
from iree_lite.dialects.upstream.layouts import has_identity_layout
from iree_lite.dialects.upstream.memref_views import (  # noqa: F401
    CastOp,
    CollapseShapeOp,
    ExpandShapeOp,
    ReinterpretCastOp,
    SubviewOp,
    TransposeOp,
)
from iree_lite.support.parsing import SourceParser
from iree_lite.support.printing import print_elements

_ELEMENT = VarConstraint("T", AnyAttr())
_ACCESS_FORMAT = (
    "$memref `[` $indices `]` (`alignment` `(` $alignment^ `)`)? (`nontemporal` `(` $nontemporal^ `)`)?"
    " attr-dict `:` type($memref)"
)


class _Allocation(IRDLOperation):
    dynamic_sizes = var_operand_def(IndexType)
    symbol_operands = var_operand_def(IndexType)
    memref = result_def(MemRefType)
    alignment = opt_prop_def(IntegerAttr[I64])
    irdl_options = SEGMENTS
    traits = traits_def(MemoryAllocEffect())
    assembly_format = (
        "`(` $dynamic_sizes `)` (`` `[` $symbol_operands^ `]`)?"
        f" {ALIGNMENT_FORMAT} attr-dict `:` type($memref)"
    )

    def verify_(self) -> None:
        verify_dynamic_sizes(self.memref.type, self.dynamic_sizes)
        verify_alignment(self.alignment)
        is_plain = has_identity_layout(self.memref.type) and not self.symbol_operands
        require(is_plain, "only supports the identity layout; take a view of the allocation")


@op_definition
class AllocOp(_Allocation):
    name = "memref.alloc"


@op_definition
class AllocaOp(_Allocation):
    name = "memref.alloca"


class _Access(IRDLOperation):
    alignment = opt_prop_def(IntegerAttr[I64])
    nontemporal = opt_prop_def(BoolAttr)


@op_definition
class LoadOp(_Access):
    name = "memref.load"
    memref = operand_def(MemRefType.constr(_ELEMENT))
    indices = var_operand_def(IndexType)
    res = result_def(_ELEMENT)
    traits = traits_def(MemoryReadEffect())
    assembly_format = _ACCESS_FORMAT

    def verify_(self) -> None:
        verify_indices(self.memref.type, self.indices)
        verify_alignment(self.alignment)


@op_definition
class StoreOp(_Access):
    name = "memref.store"
    value = operand_def(_ELEMENT)
    memref = operand_def(MemRefType.constr(_ELEMENT))
    indices = var_operand_def(IndexType)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = f"$value `,` {_ACCESS_FORMAT}"

    def verify_(self) -> None:
        verify_indices(self.memref.type, self.indices)
        verify_alignment(self.alignment)


@op_definition
class CopyOp(IRDLOperation):
    name = "memref.copy"
    source = operand_def(MemRefType)
    destination = operand_def(MemRefType)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = "$source `,` $destination attr-dict `:` type($source) `to` type($destination)"

    def __init__(self, source: SSAValue | Operation, destination: SSAValue | Operation) -> None:
        super().__init__(operands=[source, destination])

    def verify_(self) -> None:
        verify_compatible(self.source.type, self.destination.type)


def _either(name: str, yes: str, no: str) -> Any:
    """A boolean that is written as one of two keywords."""

    def read(parser: Parser) -> BoolAttr:
        return BoolAttr.from_bool(parser.parse_keyword_in((yes, no)) == yes)

    return spelled(name, read, lambda flag: yes if flag else no)


@op_definition
class PrefetchOp(IRDLOperation):
    name = "memref.prefetch"
    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    isWrite = prop_def(BoolAttr)
    localityHint = prop_def(IntegerAttr[I32])
    isDataCache = prop_def(BoolAttr)
    assembly_format = (
        "$memref `[` $indices `]` `,` custom<Access>($isWrite) `,` `locality` `<` $localityHint `>` `,`"
        " custom<Cache>($isDataCache) attr-dict `:` type($memref)"
    )
    custom_directives = (_either("Access", "write", "read"), _either("Cache", "data", "instr"))

    def verify_(self) -> None:
        verify_indices(self.memref.type, self.indices)
        require(0 <= self.localityHint.value.data <= 3, "locality must be from 0 to 3")


def _parse_visibility(parser: Parser) -> StringAttr | None:
    visibility = parser.parse_optional_str_literal()
    return None if visibility is None else StringAttr(visibility)


@irdl_custom_directive
class Contents(CustomDirective):
    """`memref<2xf32> = dense<1.0>`, where the value takes its type from the memref."""

    type: AttributeVariable
    value: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        self.type.set(state, type := parser.parse_type())
        if not parser.parse_optional_punctuation("="):
            return
        if parser.parse_optional_keyword("uninitialized"):
            self.value.set(state, UnitAttr())
        else:
            assert isinstance(parser, SourceParser)
            self.value.set(state, parser.parse_elements(TensorType(element_of(type), shape_of(type))))

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        assert isinstance(op, GlobalOp)
        state.print_whitespace(printer)
        printer.print_attribute(op.type)
        if isinstance(op.initial_value, UnitAttr):
            printer.print_string(" = uninitialized")
        elif op.initial_value is not None:
            printer.print_string(" = ")
            print_elements(printer, op.initial_value)


@op_definition
class GlobalOp(IRDLOperation):
    name = "memref.global"
    sym_name = prop_def(SymbolNameConstraint())
    sym_visibility = opt_prop_def(StringAttr)
    type = prop_def(MemRefType)
    # A unit means uninitialized, and no value means that the global is defined elsewhere.
    initial_value = opt_prop_def(UnitAttr | DenseIntOrFPElementsAttr | DenseResourceAttr)
    constant = opt_prop_def(UnitAttr)
    alignment = opt_prop_def(IntegerAttr[I64])
    traits = traits_def(SymbolOpInterface())
    assembly_format = (
        "custom<Visibility>($sym_visibility) (`constant` $constant^)? $sym_name"
        f" `:` custom<Contents>($type, $initial_value) {ALIGNMENT_FORMAT} attr-dict"
    )
    custom_directives = (spelled("Visibility", _parse_visibility), Contents)

    def verify_(self) -> None:
        is_plain = has_identity_layout(self.type) and DYNAMIC_INDEX not in shape_of(self.type)
        require(is_plain, "needs a static shape and the identity layout")
        if isinstance(self.initial_value, DenseIntOrFPElementsAttr | DenseResourceAttr):
            verify_compatible(self.type, self.initial_value.get_type())
        verify_alignment(self.alignment)


class GetGlobalOp(stock.GetGlobalOp):
    def verify_symbol_uses(self, symbols: Mapping[str, Operation]) -> None:
        if not isinstance(target := symbols.get(self.name_.string_value()), GlobalOp):
            raise VerifyException(f"{self.name_} is not a memref.global of this module")
        verify_types("results", self.result_types, [target.type])


class AssumeAlignmentOp(stock.AssumeAlignmentOp):
    def verify_(self) -> None:
        verify_fields(self)
        verify_alignment(self.alignment)


@with_own_fields
class ExtractStridedMetaDataOp(stock.ExtractStridedMetaDataOp):
    def verify_(self) -> None:
        super().verify_()
        source = self.source.type
        assert isinstance(source, MemRefType)
        base = MemRefType(source.element_type, [], memory_space=source.memory_space)
        verify_types("results", self.result_types, [base, *[IndexType()] * (1 + 2 * len(source.shape))])


@op_definition
class ExtractAlignedPointerAsIndexOp(IRDLOperation):
    name = "memref.extract_aligned_pointer_as_index"
    source = operand_def(MemRefType)
    aligned_pointer = result_def(IndexType)
    traits = traits_def(NoMemoryEffect())
    assembly_format = "$source `:` type($source) `->` type($aligned_pointer) attr-dict"


MemRef = dialect_of("memref", globals())
