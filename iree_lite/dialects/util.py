"""IREE's util dialect: assumptions about integers, and the functions and globals of a whole model."""

from collections.abc import Mapping
from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    DictionaryAttr,
    FlatSymbolRefAttrConstr,
    FloatAttr,
    FunctionType,
    IndexType,
    IntegerAttr,
    IntegerType,
    SymbolRefAttr,
    UnitAttr,
)
from xdsl.dialects.utils import AbstractYieldOperation, print_func_op_like
from xdsl.ir import Attribute, Dialect, Operation, ParametrizedAttribute, TypedAttribute
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    RangeOf,
    RangeVarConstraint,
    irdl_attr_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsolatedFromAbove, IsTerminator, MemoryReadEffect, MemoryWriteEffect, Pure

from iree_lite.dialects.common import TypedValue
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.directives import Unspelled
from iree_lite.dialects.executables import SymbolOp, parse_keyword_attributes
from iree_lite.dialects.hal_attributes import DeviceTargetAttr
from iree_lite.dialects.records import RecordAttr
from iree_lite.dialects.upstream.common import require, verify_types
from iree_lite.dialects.upstream.func import parse_function


@irdl_attr_definition
class IntAssumptionAttr(RecordAttr):
    """Bounds on an unsigned value, and a number that divides it."""

    name = "util.int.assumption"
    FIELDS: ClassVar = {"umin": int, "umax": int, "udiv": int}


@op_definition
class AssumeIntOp(IRDLOperation):
    """Returns its operands. Each has one assumption, or one for each place that launches the dispatch."""

    name = "util.assume.int"
    arguments = var_operand_def(IndexType | IntegerType)
    outputs = var_result_def()
    assumptions = prop_def(ArrayAttr[ArrayAttr[IntAssumptionAttr]])
    traits = traits_def(Pure())

    def verify_(self) -> None:
        require(self.result_types == self.operand_types, "the results must have the operands' types")
        require(len(self.assumptions) == len(self.operands), "expected assumptions for each operand")
        require(
            len({len(row) for row in self.assumptions} - {1}) <= 1,
            "each operand must have one assumption, or as many as the others",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position = parser.pos
        rows: list[ArrayAttr[IntAssumptionAttr]] = []

        def assumption() -> IntAssumptionAttr:
            return IntAssumptionAttr(IntAssumptionAttr.parse_parameter(parser))

        def operand() -> UnresolvedOperand:
            name = parser.parse_unresolved_operand()
            row = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, assumption)
            rows.append(ArrayAttr([assumption()] if row is None else row))
            return name

        names = parser.parse_comma_separated_list(parser.Delimiter.NONE, operand)
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        return cls.create(
            operands=parser.resolve_operands(names, types, position),
            result_types=types,
            properties={"assumptions": ArrayAttr(rows)},
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        for number, (operand, row) in enumerate(zip(self.operands, self.assumptions)):
            printer.print_string(", " if number else " ")
            printer.print_ssa_value(operand)
            spelled = ", ".join(str(assumption.data) for assumption in row)
            printer.print_string(spelled if len(row) == 1 else f"[{spelled}]")
        printer.print_string(f" : {', '.join(map(str, self.result_types))}")
        printer.print_op_attributes(self.attributes)


@irdl_attr_definition
class NeverInlineAttr(ParametrizedAttribute):
    name = "util.inline.never"


@irdl_attr_definition
class AlwaysInlineAttr(ParametrizedAttribute):
    name = "util.inline.always"


@irdl_attr_definition
class UninitializedAttr(ParametrizedAttribute):
    """The value of a global whose first contents do not matter."""

    name = "util.uninitialized"
    type: Attribute

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> list[Attribute]:
        parser.parse_punctuation(":")
        return [parser.parse_type()]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f" : {self.type}")


_NO_TIES = ArrayAttr.constr(IntegerAttr(-1, IndexType()))
"""A function's result may reuse the storage of an argument, but IREE's frontends never ask for it."""


@op_definition
class FuncOp(SymbolOp):
    """A function of the host. It is compiled only once it has been turned into a func.func."""

    name = "util.func"
    body = region_def()
    function_type = prop_def(FunctionType)
    arg_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    res_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    inlining_policy = opt_prop_def(NeverInlineAttr | AlwaysInlineAttr)
    tied_operands = opt_prop_def(_NO_TIES)

    def verify_(self) -> None:
        if entry := self.body.first_block:
            verify_types("the arguments", entry.arg_types, self.function_type.inputs.data)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        visibility = cls.parse_visibility(parser)
        properties, attributes, body = parse_function(parser)
        properties["inlining_policy"] = attributes.pop("inlining_policy", None)
        return cls.build(properties=properties | visibility, attributes=attributes, regions=[body])

    def print(self, printer: Printer) -> None:
        self.print_visibility(printer)
        policy = {"inlining_policy": self.inlining_policy} if self.inlining_policy else {}
        print_func_op_like(
            printer,
            self.sym_name,
            self.function_type,
            self.body,
            policy | self.attributes,
            arg_attrs=self.arg_attrs,
            res_attrs=self.res_attrs,
            reserved_attr_names=(),
        )


@op_definition
class InitializerOp(IRDLOperation):
    """Runs once, before any function."""

    name = "util.initializer"
    body = region_def()
    function_type = prop_def(FunctionType, default_value=FunctionType.from_lists([], []))
    traits = traits_def(IsolatedFromAbove())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.build(attributes=parse_keyword_attributes(parser), regions=[parser.parse_region()])

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes, print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body)

    def verify_(self) -> None:
        require(bool(self.body.blocks) and not self.body.blocks[0].args, "needs a body without arguments")


@op_definition
class CallOp(IRDLOperation):
    name = "util.call"
    arguments = var_operand_def()
    outputs = var_result_def()
    callee = prop_def(FlatSymbolRefAttrConstr)
    tied_operands = opt_prop_def(_NO_TIES)
    assembly_format = (
        "$callee `(` $arguments `)` custom<Unspelled>($tied_operands) attr-dict"
        " `:` functional-type($arguments, $outputs)"
    )
    custom_directives = (Unspelled,)

    def verify_symbol_uses(self, symbols: Mapping[str, Operation]) -> None:
        callee = symbols.get(self.callee.root_reference.data)
        expected = FunctionType.from_lists(self.operand_types, self.result_types)
        require(
            isinstance(callee, FuncOp) and callee.function_type == expected,
            "{} is not a util.func of type {}",
            self.callee,
            expected,
        )


@op_definition
class ReturnOp(AbstractYieldOperation[Attribute]):
    name = "util.return"
    traits = traits_def(IsTerminator(), HasParent(FuncOp, InitializerOp))

    def verify_(self) -> None:
        function = self.parent_op()
        assert isinstance(function, FuncOp | InitializerOp)
        verify_types("the operands", self.operand_types, function.function_type.outputs.data)


@op_definition
class NullOp(IRDLOperation):
    name = "util.null"
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"


@op_definition
class GlobalOp(SymbolOp):
    """`[visibility] [mutable] @name [<inlining_policy = policy>] {attributes} [: type] [= value]`."""

    name = "util.global"
    type = prop_def()
    initial_value = opt_prop_def()
    is_mutable = opt_prop_def(UnitAttr)
    inlining_policy = opt_prop_def(NeverInlineAttr | AlwaysInlineAttr)

    @staticmethod
    def _type_of(value: Attribute | None) -> Attribute | None:
        if isinstance(value, UninitializedAttr):
            return value.type
        return value.get_type() if isinstance(value, TypedAttribute | DeviceTargetAttr) else None

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute | None] = {**cls.parse_visibility(parser)}
        properties["is_mutable"] = UnitAttr() if parser.parse_optional_keyword("mutable") else None
        properties["sym_name"] = parser.parse_symbol_name()
        if parser.parse_optional_punctuation("<"):
            parser.parse_keyword("inlining_policy")
            parser.parse_punctuation("=")
            properties["inlining_policy"] = parser.parse_attribute()
            parser.parse_punctuation(">")
        attributes = parser.parse_optional_attr_dict()
        kind = parser.parse_type() if parser.parse_optional_punctuation(":") else None
        value = parser.parse_attribute() if parser.parse_optional_punctuation("=") else None
        properties |= {"type": cls._type_of(value) if kind is None else kind, "initial_value": value}
        return cls.build(properties=properties, attributes=attributes)

    def print(self, printer: Printer) -> None:
        self.print_visibility(printer)
        printer.print_string(" mutable " if self.is_mutable else " ")
        printer.print_symbol_name(self.sym_name)
        if self.inlining_policy:
            printer.print_string(f" <inlining_policy = {self.inlining_policy}>")
        printer.print_op_attributes(self.attributes)
        if self.type != self._type_of(self.initial_value):
            printer.print_string(f" : {self.type}")
        if self.initial_value is not None:
            printer.print_string(" = ")
            printer.print_attribute(self.initial_value)


@op_definition
class GlobalLoadOp(IRDLOperation):
    name = "util.global.load"
    symbol = prop_def(SymbolRefAttr, prop_name="global")
    is_immutable = opt_prop_def(UnitAttr)
    result = result_def()
    traits = traits_def(MemoryReadEffect())
    assembly_format = "(`immutable` $is_immutable^)? $global attr-dict `:` type($result)"


@op_definition
class GlobalStoreOp(IRDLOperation):
    name = "util.global.store"
    value = operand_def()
    symbol = prop_def(SymbolRefAttr, prop_name="global")
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$value `,` $global attr-dict `:` type($value)"


@op_definition
class OptimizationBarrierOp(IRDLOperation):
    """Returns its operands, and hides from the compiler how they were made."""

    name = "util.optimization_barrier"
    TYPES: ClassVar = RangeVarConstraint("TYPES", RangeOf(AnyAttr()))
    arguments = var_operand_def(TYPES)
    outputs = var_result_def(TYPES)
    traits = traits_def(Pure())
    assembly_format = "attr-dict ($arguments^ `:` type($arguments))?"


@op_definition
class UnfoldableConstantOp(IRDLOperation):
    """A constant behind an optimization barrier."""

    name = "util.unfoldable_constant"
    value = prop_def(DenseIntOrFPElementsAttr | DenseResourceAttr | IntegerAttr | FloatAttr)
    result = result_def()
    traits = traits_def(Pure())
    custom_directives = (TypedValue,)
    assembly_format = "attr-dict custom<TypedValue>($value, type($result))"

    def verify_(self) -> None:
        require(self.value.type == self.result.type, "the result must have the type of the value")


Util = Dialect(
    "util",
    [
        *(AssumeIntOp, OptimizationBarrierOp, UnfoldableConstantOp, FuncOp, CallOp, ReturnOp, NullOp),
        *(GlobalOp, GlobalLoadOp, GlobalStoreOp, InitializerOp),
    ],
    [IntAssumptionAttr, NeverInlineAttr, AlwaysInlineAttr, UninitializedAttr],
)
