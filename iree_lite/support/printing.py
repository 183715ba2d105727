"""IR to text that MLIR reads, spelled as MLIR would where that is cheap."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

from xdsl.dialects.builtin import (
    AffineMapAttr,
    AnyFloat,
    ArrayAttr,
    ComplexType,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    ShapedType,
    i1,
    i64,
)
from xdsl.ir import Attribute, Operation
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineConstantExpr, AffineExpr, AffineMap
from xdsl.printer import Printer

from iree_lite.support.constants import Blob, float_bits, float_from_bits
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.raw_data import to_raw_data
from iree_lite.support.splats import repeated_element
from iree_lite.support.xdsl_private import PiecewisePrinter

_MAX_LISTED_ELEMENTS = 100
# Ops that go without their dialect's name directly inside a certain op, or at the top.
_SHORT_NAMES = {
    ("builtin.module", None): "module",
    ("builtin.module", "builtin.module"): "module",
    ("func.return", "func.func"): "return",
    ("func.call", "func.func"): "call",
}


def print_module(module: ModuleOp, generic: bool = False, locations: bool = False) -> str:
    """The text of a verified module, ending in a newline."""
    printer = _Printer(generic, locations)
    try:
        printer.print_op(module)
    except RecursionError:
        raise CompileError(module, "the module is nested too deeply to print") from None
    printer.print_string("\n")
    printer.print_blobs()
    return "".join(printer.pieces)


def affine_map_text(map: AffineMap) -> str:
    dimensions = ", ".join(f"d{index}" for index in range(map.num_dims))
    symbols = ", ".join(f"s{index}" for index in range(map.num_symbols))
    results = ", ".join(_expression_text(result) for result in map.results)
    return f"({dimensions}){f'[{symbols}]' if symbols else ''} -> ({results})"


def _expression_text(expression: AffineExpr, is_factor: bool = False) -> str:
    if not isinstance(expression, AffineBinaryOpExpr):
        return str(expression)
    kind, lhs, rhs = expression.kind, expression.lhs, expression.rhs
    if kind is AffineBinaryOpKind.Add:
        positive = _without_minus(rhs)
        is_sum = isinstance(term := positive or rhs, AffineBinaryOpExpr) and term.kind is kind
        text = f"{_expression_text(lhs)} {'-' if positive else '+'} {_expression_text(term, is_sum)}"
    elif kind is AffineBinaryOpKind.Mul and rhs == AffineConstantExpr(-1):
        text = f"-{_expression_text(lhs, True)}"
    else:
        text = f"{_expression_text(lhs, True)} {kind.get_token()} {_expression_text(rhs, True)}"
    return f"({text})" if is_factor else text


def _without_minus(term: AffineExpr) -> AffineExpr | None:
    """The opposite of a negative constant or of a product with one."""
    match term:
        case AffineConstantExpr(value) if value < 0:
            return AffineConstantExpr(-value)
        case AffineBinaryOpExpr(AffineBinaryOpKind.Mul, lhs, AffineConstantExpr(value)) if value < 0:
            return lhs if value == -1 else AffineBinaryOpExpr(term.kind, lhs, AffineConstantExpr(-value))
    return None


def print_elements(printer: Printer, attribute: DenseIntOrFPElementsAttr[Any] | DenseResourceAttr) -> None:
    """Print `dense<...>` or `dense_resource<...>` without the type."""
    if isinstance(attribute, DenseResourceAttr):
        return _print_resource(printer, attribute.resource_handle.data)
    data, element = attribute.data.data, attribute.get_element_type()
    if isinstance(data, Blob) and isinstance(printer, _Printer):
        printer.blobs[data.key] = data
        return _print_resource(printer, data.key)
    size = element.compile_time_size

    def print_part(start: int, end: int, shape: Sequence[int]) -> None:
        if shape:
            step = (end - start) // shape[0]
            with printer.in_square_brackets():
                printer.print_list(range(start, end, step), lambda at: print_part(at, at + step, shape[1:]))
        elif isinstance(element, AnyFloat):
            _print_float(printer, data[start:end], element)
        elif isinstance(element, ComplexType):
            parts = data[start : start + size // 2], data[start + size // 2 : end]
            with printer.in_parens():
                printer.print_list(parts, lambda part: _print_float(printer, part, element.element_type), ",")
        else:
            printer.print_int(element.unpack(data[start:end], 1)[0], element)

    with printer.delimited("dense<", ">"):
        if repeated_element(attribute):
            print_part(0, size, ())
        elif len(data) > _MAX_LISTED_ELEMENTS * size and element != i1:
            _print_hex(printer, to_raw_data(bytes(data), element))
        elif data:
            print_part(0, len(data), attribute.get_shape())


def _print_float(printer: Printer, data: bytes, type: Any) -> None:
    float_from_bits(int.from_bytes(data, "little"), type).print_without_type(printer)


def _print_resource(printer: Printer, key: str) -> None:
    with printer.delimited("dense_resource<", ">"):
        printer.print_identifier_or_string_literal(key)


def _print_hex(printer: Printer, *parts: bytes) -> None:
    with printer.delimited('"0x', '"'):
        for part in parts:
            printer.print_string(part.hex().upper())


class _Printer(PiecewisePrinter):
    def __init__(self, generic: bool, locations: bool) -> None:
        super().__init__(generic, locations)
        self.blobs: dict[str, Blob] = {}
        self._texts: dict[int, tuple[Attribute, str]] = {}

    def print_string(self, text: str, *, indent: int | None = None) -> None:
        if "\n" in text:
            super().print_string(text, indent=indent)
        else:
            self.pieces.append(text)

    def print_op(self, op: Operation) -> None:
        parent = op.parent_op()
        name = _SHORT_NAMES.get((op.name, parent and parent.name)) or getattr(op, "spelled_name", None)
        start = len(self.pieces)
        super().print_op(op)
        if name and not self.print_generic_format:
            self.pieces[self.pieces.index(op.name, start)] = name
        elif name and hasattr(op, "spelled_properties"):
            self.pieces[self.pieces.index(f'"{op.name}"', start)] = f'"{name}"'

    def print_op_with_default_format(self, op: Operation) -> None:
        """An op that stands for another says which properties that one has."""
        own = op.properties
        op.properties = getattr(op, "spelled_properties", own)
        try:
            super().print_op_with_default_format(op)
        finally:
            op.properties = own

    def print_attribute(self, attribute: Attribute) -> None:
        if known := self._texts.get(id(attribute)):
            self.pieces.append(known[1])
        elif isinstance(attribute, DenseIntOrFPElementsAttr | DenseResourceAttr):
            print_elements(self, attribute)
            self.print_string(" : ")
            self.print_attribute(attribute.get_type())
        elif isinstance(attribute, AffineMapAttr):
            self.print_string(f"affine_map<{affine_map_text(attribute.data)}>")
        elif isinstance(attribute, ArrayAttr):
            with self.in_square_brackets():
                self.print_list(attribute.data, self._print_array_element)
        else:
            start = len(self.pieces)
            super().print_attribute(attribute)
            if isinstance(attribute, ShapedType | IntegerType):
                self._texts[id(attribute)] = (attribute, "".join(self.pieces[start:]))

    def _print_array_element(self, element: Attribute) -> None:
        if isinstance(element, IntegerAttr) and element.type == i64:
            self.print_int(element.value.data)
        else:
            self.print_attribute(element)

    def print_float(self, value: float, type: AnyFloat) -> None:
        if isfinite(value):
            super().print_float(value, type)
        else:
            self.print_string(f"0x{float_bits(value, type):X}")

    def print_blobs(self) -> None:
        def print_blob(blob: Blob) -> None:
            self.print_identifier_or_string_literal(blob.key)
            self.print_string(": ")
            _print_hex(self, blob.alignment, blob)

        if self.blobs:
            with self.delimited(
                "\n{-#\n  dialect_resources: {\n    builtin: {\n      ", "\n    }\n  }\n#-}\n"
            ):
                self.print_list(self.blobs.values(), print_blob, ",\n      ")
