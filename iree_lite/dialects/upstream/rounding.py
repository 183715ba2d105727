"""Float ops that name a rounding mode, such as `arith.addf %a, %b upward`.

Such an op is read as a `RoundedOp`, and prints as it was spelled. So no pass can take it for the ordinary op,
and fuse, fold or reorder it as if it rounded to nearest. Only with `to_nearest_even` is it the ordinary op,
of a subclass that prints the mode.
"""

from collections.abc import Mapping
from typing import Any, Self

from xdsl.dialects.arith import FastMathFlagsAttr, floatingPointLike
from xdsl.dialects.builtin import I32, IntegerAttr, StringAttr, i32
from xdsl.ir import Attribute, Dialect, Operation
from xdsl.irdl import IRDLOperation, opt_prop_def, prop_def, result_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream.common import require

MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")
_NEAREST_EVEN = IntegerAttr(0, i32)
_CASTS = ("arith.truncf", "arith.convertf", "arith.scaling_truncf")
_PLAIN_OPS: dict[str, type[IRDLOperation]] = {}
"""The ordinary op of each name. `with_rounding_modes` fills it."""


def _print_with_mode(printer: Printer, op: Operation, name: str, mode: str) -> None:
    printer.print_string(" ")
    printer.print_list(op.operands, printer.print_operand)
    printer.print_string(f" {mode}")
    if isinstance(flags := op.properties.get("fastmath"), FastMathFlagsAttr) and flags.data:
        printer.print_string(" fastmath")
        flags.print_parameter(printer)
    printer.print_op_attributes(op.attributes)
    printer.print_string(" : ")
    if name in _CASTS:
        printer.print_list(op.operand_types, printer.print_attribute)
        printer.print_string(" to ")
    printer.print_attribute(op.results[0].type)


@op_definition
class RoundedOp(IRDLOperation):
    name = "iree_lite.rounded"
    arguments = var_operand_def(floatingPointLike)
    result = result_def(floatingPointLike)
    op_name = prop_def(StringAttr)
    roundingmode = prop_def(IntegerAttr[I32])
    fastmath = opt_prop_def(FastMathFlagsAttr)
    traits = traits_def(Pure())

    @property
    def spelled_name(self) -> str:
        return self.op_name.data

    @property
    def spelled_properties(self) -> dict[str, Attribute]:
        return {name: value for name, value in self.properties.items() if name != "op_name"}

    @property
    def mode(self) -> str:
        return MODES[self.roundingmode.value.data]

    def verify_(self) -> None:
        require(0 < self.roundingmode.value.data < len(MODES), "has an unknown rounding mode")
        require(self.spelled_name in _PLAIN_OPS, "{} takes no rounding mode", self.spelled_name)
        plain = _PLAIN_OPS[self.spelled_name].create(operands=self.operands, result_types=self.result_types)
        try:
            plain.verify_()
        finally:
            plain.drop_all_references()

    def print(self, printer: Printer) -> None:
        _print_with_mode(printer, self, self.spelled_name, self.mode)


def _reader(plain: type[IRDLOperation]) -> type[IRDLOperation]:
    """What a dialect registers in the place of an op. It reads that op, or else a `RoundedOp`."""
    _PLAIN_OPS[plain.name] = plain

    class NearestEven(plain):
        @property
        def spelled_properties(self) -> dict[str, Attribute]:
            return {**self.properties, "roundingmode": _NEAREST_EVEN}

        def print(self, printer: Printer) -> None:
            _print_with_mode(printer, self, self.name, MODES[0])

    class Reader(plain):
        @classmethod
        def parse(cls, parser: Parser) -> Self:
            position, properties = parser.pos, dict[str, Attribute]()
            names = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
            if mode := parser.parse_optional_keyword_in(MODES):
                properties["roundingmode"] = IntegerAttr(MODES.index(mode), i32)
            if parser.parse_optional_keyword("fastmath"):
                properties["fastmath"] = FastMathFlagsAttr(FastMathFlagsAttr.parse_parameter(parser))
            attributes = parser.parse_optional_attr_dict()
            if "roundingmode" in attributes:
                properties["roundingmode"] = attributes.pop("roundingmode")
            parser.parse_punctuation(":")
            if plain.name in _CASTS:
                types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
                parser.parse_keyword("to")
                result = parser.parse_type()
            else:
                result = parser.parse_type()
                types = [result] * len(names)
            operands = parser.resolve_operands(names, types, position)
            return cls.create(
                operands=operands, result_types=[result], properties=properties, attributes=attributes
            )

        @classmethod
        def create(cls, *, properties: Mapping[str, Attribute] = {}, **fields: Any) -> Any:
            others = {name: value for name, value in properties.items() if name != "roundingmode"}
            if "roundingmode" not in properties:
                return plain.create(properties=others, **fields)
            if properties["roundingmode"] == _NEAREST_EVEN:
                return NearestEven.create(properties=others, **fields)
            return RoundedOp.create(properties={**properties, "op_name": StringAttr(plain.name)}, **fields)

    return Reader


def with_rounding_modes(dialect: Dialect, *names: str) -> Dialect:
    """The dialect, in which the ops of these names may have a rounding mode."""
    ops = [
        _reader(op) if op.name in names and issubclass(op, IRDLOperation) else op for op in dialect.operations
    ]
    return Dialect(dialect.name, ops, list(dialect.attributes))
