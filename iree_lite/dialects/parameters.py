"""The attribute by which a program names a tensor in a parameter file, in IREE's two spellings."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DictionaryAttr, StringAttr
from xdsl.ir import Attribute, Dialect, TypedAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer


class NamedParameterAttr(TypedAttribute):
    """`<["scope"::]"key"[, {config}]> : type`."""

    scope: StringAttr
    key: StringAttr
    config: DictionaryAttr
    type: Attribute

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            scope, key = "", parser.parse_str_literal()
            if parser.parse_optional_punctuation(":"):
                parser.parse_punctuation(":")
                scope, key = key, parser.parse_str_literal()
            has_config = parser.parse_optional_punctuation(",")
            config = parser.parse_optional_dictionary_attr_dict() if has_config else {}
        parser.parse_punctuation(":")
        return StringAttr(scope), StringAttr(key), DictionaryAttr(config), parser.parse_type()

    def print_without_type(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            if self.scope.data:
                printer.print_attribute(self.scope)
                printer.print_string("::")
            printer.print_attribute(self.key)
            if self.config.data:
                printer.print_string(", ")
                printer.print_attribute(self.config)

    def print_parameters(self, printer: Printer) -> None:
        self.print_without_type(printer)
        printer.print_string(" : ")
        printer.print_attribute(self.type)

    def get_type(self) -> Attribute:
        return self.type


@irdl_attr_definition
class FlowParameterAttr(NamedParameterAttr):
    name = "flow.parameter.named"


@irdl_attr_definition
class StreamParameterAttr(NamedParameterAttr):
    name = "stream.parameter.named"


Stream = Dialect("stream", [], [StreamParameterAttr])
