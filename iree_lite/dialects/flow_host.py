"""The flow ops of a model's host code. They are read and printed, never compiled."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    IndexType,
    IntegerAttr,
    SymbolRefAttr,
    TensorType,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    base,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.irdl.declarative_assembly_format import (
    CustomDirective,
    ParsingState,
    PrintingState,
    TypeDirective,
    irdl_custom_directive,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from iree_lite.dialects import executables
from iree_lite.dialects.common import SEGMENTS, with_dims
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.dispatch_tensors import (
    dynamic_dim_count,
    verify_dynamic_dims,
)
from iree_lite.dialects.upstream.common import require


def _parse_operands(parser: Parser, delimiter: Parser.Delimiter) -> list[SSAValue]:
    return parser.parse_optional_comma_separated_list(delimiter, parser.parse_operand) or []


@op_definition
class DispatchOp(IRDLOperation):
    """`@executable::@export[workload](arguments) : (types) -> results`.

    Each type is followed by its dynamic sizes in braces. A result written as `%argument` reuses the
    storage of that argument.
    """

    name = "flow.dispatch"
    workload = var_operand_def(IndexType)
    arguments = var_operand_def()
    argument_dims = var_operand_def(IndexType)
    result_dims = var_operand_def(IndexType)
    outputs = var_result_def()
    entry_points = prop_def(ArrayAttr[SymbolRefAttr])
    tied_operands = opt_prop_def(ArrayAttr[IntegerAttr[IndexType]])
    irdl_options = SEGMENTS

    @property
    def ties(self) -> list[int]:
        """For each result, the argument whose storage it reuses, or -1."""
        return (
            [tie.value.data for tie in self.tied_operands] if self.tied_operands else [-1] * len(self.results)
        )

    def verify_(self) -> None:
        for values, dims in (self.arguments, self.argument_dims), (self.outputs, self.result_dims):
            verify_dynamic_dims([value.type for value in values], dims)
        require(
            len(self.ties) == len(self.results) and all(-1 <= tie < len(self.arguments) for tie in self.ties),
            "tied_operands must name an argument, or -1, for each result",
        )
        require(len(self.entry_points) > 0, "expected an entry point")

    def verify_symbol_uses(self, symbols: Mapping[str, Operation]) -> None:
        for entry_point in self.entry_points:
            found = symbols.get(entry_point.root_reference.data)
            for name in entry_point.nested_references:
                found = executables.symbol_in(found, name.data) if found and found.regions else None
            require(isinstance(found, executables.ExportOp), "{} is not an export", entry_point)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        delimiter = parser.Delimiter
        entry_points = parser.parse_optional_comma_separated_list(delimiter.BRACES, parser.parse_attribute)
        entry_points = entry_points or [parser.parse_attribute()]
        workload, position = _parse_operands(parser, delimiter.SQUARE), parser.pos
        arguments = parser.parse_comma_separated_list(delimiter.PAREN, parser.parse_operand)
        attributes = parser.parse_optional_attr_dict()
        argument_dims: list[SSAValue] = []
        result_dims: list[SSAValue] = []
        ties: list[int] = []

        def sized(kind: Attribute, dims: list[SSAValue]) -> Attribute:
            dims += _parse_operands(parser, delimiter.BRACES)
            return kind

        def result() -> Attribute:
            tied = parser.parse_optional_operand()
            if tied is not None and tied not in arguments:
                parser.raise_error("a result can only be tied to an argument")
            ties.append(-1 if tied is None else arguments.index(tied))
            spelled = tied is None or parser.parse_optional_keyword("as")
            return sized(parser.parse_type() if spelled else arguments[ties[-1]].type, result_dims)

        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(
            delimiter.PAREN, lambda: sized(parser.parse_type(), argument_dims)
        )
        if types != [argument.type for argument in arguments]:
            parser.raise_error("the arguments do not have the types that follow", position)
        parser.parse_punctuation("->")
        results = parser.parse_optional_comma_separated_list(delimiter.PAREN, result)
        results = [result()] if results is None else results
        return cls.build(
            operands=[workload, arguments, argument_dims, result_dims],
            result_types=[results],
            properties={
                "entry_points": ArrayAttr(entry_points),
                "tied_operands": ArrayAttr(IntegerAttr(tie, IndexType()) for tie in ties),
            },
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        dims = iter([*self.argument_dims, *self.result_dims])

        def values(items: Sequence[SSAValue], brackets: str) -> None:
            if items:
                with printer.delimited(*brackets):
                    printer.print_list(items, printer.print_ssa_value)

        def sized(kind: Attribute, tie: int = -1) -> None:
            if tie >= 0:
                printer.print_ssa_value(self.arguments[tie])
            if tie < 0 or self.arguments[tie].type != kind:
                printer.print_string(f" as {kind}" if tie >= 0 else str(kind))
            values([next(dims) for _ in range(dynamic_dim_count(kind))], "{}")

        entry_points = ", ".join(map(str, self.entry_points))
        printer.print_string(f" {{{entry_points}}}" if len(self.entry_points) > 1 else f" {entry_points}")
        values(self.workload, "[]")
        printer.print_operands(self.arguments)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : (")
        printer.print_list(self.arguments.types, sized)
        printer.print_string(") -> ")
        with printer.delimited(*(("", "") if len(self.results) == 1 else "()")):
            printer.print_list(zip(self.result_types, self.ties), lambda result: sized(*result))


class _TensorOp(IRDLOperation):
    """An op on whole tensors, outside any dispatch. A field `x_dims` holds the dynamic sizes of `x`."""

    traits = traits_def(Pure())

    def verify_(self) -> None:
        for field, _ in self.get_irdl_definition().operands:
            if field.endswith("_dims"):
                verify_dynamic_dims([getattr(self, field.removesuffix("_dims")).type], getattr(self, field))


@op_definition
class TensorEmptyOp(_TensorOp):
    name = "flow.tensor.empty"
    result_dims = var_operand_def(IndexType)
    result = result_def(TensorType)
    assembly_format = f"`:` {with_dims('result')} attr-dict-with-keyword"


@op_definition
class TensorSplatOp(_TensorOp):
    name = "flow.tensor.splat"
    ELEMENT: ClassVar = VarConstraint("ELEMENT", AnyAttr())
    value = operand_def(ELEMENT)
    result_dims = var_operand_def(IndexType)
    result = result_def(TensorType.constr(ELEMENT))
    assembly_format = f"$value `:` {with_dims('result')} attr-dict-with-keyword"


@op_definition
class TensorCloneOp(_TensorOp):
    name = "flow.tensor.clone"
    TENSOR: ClassVar = VarConstraint("TENSOR", base(TensorType))
    source = operand_def(TENSOR)
    result_dims = var_operand_def(IndexType)
    result = result_def(TENSOR)
    assembly_format = f"$source `:` {with_dims('result')} attr-dict-with-keyword"


@op_definition
class TensorReshapeOp(_TensorOp):
    name = "flow.tensor.reshape"
    source = operand_def(TensorType)
    source_dims = var_operand_def(IndexType)
    result_dims = var_operand_def(IndexType)
    result = result_def(TensorType)
    irdl_options = SEGMENTS
    assembly_format = f"$source `:` {with_dims('source')} `->` {with_dims('result')} attr-dict-with-keyword"


class TensorBitcastOp(TensorReshapeOp):
    name = "flow.tensor.bitcast"


@op_definition
class TensorSliceOp(_TensorOp):
    name = "flow.tensor.slice"
    source = operand_def(TensorType)
    source_dims = var_operand_def(IndexType)
    start_indices = var_operand_def(IndexType)
    lengths = var_operand_def(IndexType)
    result_dims = var_operand_def(IndexType)
    result = result_def(TensorType)
    irdl_options = SEGMENTS
    assembly_format = (
        "$source `[` $start_indices `for` $lengths `]` "
        f"`:` {with_dims('source')} `->` {with_dims('result')} attr-dict-with-keyword"
    )


@op_definition
class ElementLoadOp(_TensorOp):
    name = "flow.tensor.load"
    ELEMENT: ClassVar = VarConstraint("ELEMENT", AnyAttr())
    source = operand_def(TensorType.constr(ELEMENT))
    source_dims = var_operand_def(IndexType)
    indices = var_operand_def(IndexType)
    result = result_def(ELEMENT)
    irdl_options = SEGMENTS
    assembly_format = f"$source (`[` $indices^ `]`)? `:` {with_dims('source')} attr-dict-with-keyword"


@op_definition
class ElementStoreOp(_TensorOp):
    name = "flow.tensor.store"
    ELEMENT: ClassVar = VarConstraint("ELEMENT", AnyAttr())
    TENSOR: ClassVar = VarConstraint("TENSOR", TensorType.constr(ELEMENT))
    value = operand_def(ELEMENT)
    target = operand_def(TENSOR)
    target_dims = var_operand_def(IndexType)
    indices = var_operand_def(IndexType)
    result = result_def(TENSOR)
    irdl_options = SEGMENTS
    assembly_format = (
        f"$value `,` $target (`[` $indices^ `]`)? `:` {with_dims('target')} attr-dict-with-keyword"
    )


@irdl_custom_directive
class TiedToTarget(CustomDirective):
    """`%target as type`: the result reuses the storage of the op's first operand."""

    result: TypeDirective

    def parse(self, parser: Parser, state: ParsingState) -> None:
        parser.parse_unresolved_operand()
        parser.parse_keyword("as")
        self.result.set(state, [parser.parse_type()])

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(op.operands[0])
        printer.print_string(f" as {op.results[0].type}")


@op_definition
class TensorUpdateOp(_TensorOp):
    name = "flow.tensor.update"
    TENSOR: ClassVar = VarConstraint("TENSOR", base(TensorType))
    target = operand_def(TENSOR)
    target_dims = var_operand_def(IndexType)
    start_indices = var_operand_def(IndexType)
    update = operand_def(TensorType)
    update_dims = var_operand_def(IndexType)
    result = result_def(TENSOR)
    irdl_options = SEGMENTS
    custom_directives = (TiedToTarget,)
    assembly_format = (
        f"$update `,` $target `[` $start_indices `]` `:` {with_dims('update')} "
        "`->` custom<TiedToTarget>(type($result)) (`` `{` $target_dims^ `}`)? attr-dict-with-keyword"
    )


OPS = (
    *(DispatchOp, TensorEmptyOp, TensorSplatOp, TensorCloneOp, TensorReshapeOp, TensorBitcastOp),
    *(TensorSliceOp, TensorUpdateOp, ElementLoadOp, ElementStoreOp),
)
