"""Types and attributes, where xDSL's parser misreads them, lacks them or is slow."""

import re
from collections.abc import Callable
from functools import cached_property
from math import prod
from typing import Any, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    UNKNOWN_LOC,
    AffineMapAttr,
    AnyFloat,
    BytesAttr,
    ComplexType,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    LocationAttr,
    MemRefType,
    NameLoc,
    NoneAttr,
    StringAttr,
    TensorType,
    VectorType,
    f64,
    i1,
    i64,
)
from xdsl.ir import Attribute, TypeAttribute
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineConstantExpr, AffineExpr, AffineMap
from xdsl.parser import Parser, ParserState
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRToken
from xdsl.utils.mlir_lexer import MLIRTokenKind as Kind

from iree_lite.support import limits, mapped, strides
from iree_lite.support.constants import Blob, float_bits, float_from_bits
from iree_lite.support.lexer import Lexer
from iree_lite.support.number_lists import number_list_at
from iree_lite.support.raw_data import from_raw_data, has_spare_bits, unpacked_data
from iree_lite.support.recursion import with_stack_room
from iree_lite.support.splats import splat
from iree_lite.support.xdsl_private import OpenAffineParser, OpenParser

_T = TypeVar("_T")
# Types and maps that are worth looking up by their text, since a file repeats them.
_COMMON_TYPE = re.compile(
    r"(?:tensor|vector|memref)<[^<>\n]*+(?:<[^<>\n]*+>[^<>\n]*+)?>|(?:index|i\d++)(?![\w$.])"
)
_MAP = re.compile(r"<[^<>\n]*->[^<>\n]*+>")
MIN_MAPPED_TEXT = 1 << 27
"""The length of a text whose weights are not kept in memory beside it. They print as plain literals."""
_NAMED_LOCATION = re.compile(r'(#loc\w*) = loc\("([^"\\\n]*)"[()]')
_HEX_START = re.compile(r'\s*"0x')
_OPERATORS = {kind.get_token(): kind for kind in AffineBinaryOpKind}


def _is_number(type: Attribute) -> bool:
    if isinstance(type, ComplexType):
        return isinstance(type.element_type, AnyFloat)
    return isinstance(type, IntegerType | IndexType | AnyFloat)


class _SemiAffineParser(OpenAffineParser):
    """Also reads products with, and divisions by, expressions of symbols."""

    _terms = 0

    def parse_results(
        self,
        parse_optional_bare_id: Callable[[], AffineExpr | None],
        delimiter: Parser.Delimiter = Parser.Delimiter.PAREN,
    ) -> list[AffineExpr]:
        def parse_result() -> AffineExpr:
            position, self._terms = self.pos, 0
            result = self.parse_expression(parse_optional_bare_id)
            if any(
                isinstance(part, AffineConstantExpr) and abs(part.value) >= 2**63 for part in result.dfs()
            ):
                self.raise_error("a constant in this expression does not fit in 64 bits", position)
            return result

        return self.parse_comma_separated_list(delimiter, parse_result)

    def parse_subscripts(self, parse_value: Callable[[], Any]) -> tuple[AffineMap, list[Any]]:
        """`[%i + 1, symbol(%n)]` as a map, and the values of its dimensions and then of its symbols."""
        dimensions, symbols = dict[Any, int](), dict[Any, int]()

        def leaf() -> AffineExpr | None:
            if self.parse_optional_keyword("symbol"):
                with self.in_parens():
                    value = self.expect(parse_value, "expected a value")
                return AffineExpr.symbol(symbols.setdefault(value, len(symbols)))
            value = parse_value()
            return value and AffineExpr.dimension(dimensions.setdefault(value, len(dimensions)))

        results = self.parse_results(leaf, self.Delimiter.SQUARE)
        return AffineMap(len(dimensions), len(symbols), tuple(results)), [*dimensions, *symbols]

    def parse_space(self) -> tuple[list[str], list[str]]:
        position, (dimensions, symbols) = self.pos, super().parse_space()
        if len({*dimensions, *symbols}) != len(dimensions) + len(symbols):
            self.raise_error("a dimension or symbol is named twice", position)
        return dimensions, symbols

    def combine(self, lhs: AffineExpr, rhs: AffineExpr, binop: MLIRToken) -> AffineExpr:
        self._terms += 1
        if self._terms >= limits.MAX_AFFINE_TERMS:
            self.raise_error(
                f"an affine expression may have at most {limits.MAX_AFFINE_TERMS} terms", binop.span
            )
        if binop.text in "+-":
            return super().combine(lhs, rhs, binop)
        if binop.text == "*" and (rhs.used_dims() or isinstance(lhs, AffineConstantExpr)):
            lhs, rhs = rhs, lhs
        if rhs.used_dims():
            self.raise_error(f"'{binop.text}' is not affine here: it needs a constant or symbols", binop.span)
        if not isinstance(rhs, AffineConstantExpr):
            return AffineBinaryOpExpr(_OPERATORS[binop.text], lhs, rhs)
        if binop.text != "*" and rhs.value <= 0:
            self.raise_error(f"'{binop.text}' needs a positive divisor", binop.span)
        return super().combine(lhs, rhs, binop)


class AttributeParser(OpenParser):
    def __init__(self, context: Context, text: str, filename: str) -> None:
        super().__init__(context, "", filename)
        self.resume_from(ParserState(Lexer(Input(text, filename))))
        self.text = text
        self.blobs: dict[str, Blob | memoryview] = {}
        self._by_text: dict[str, Any] = {}
        self._depth = 0

    def nested(self, parse: Callable[..., _T], *arguments: Any) -> _T:
        self._depth += 1
        if self._depth > limits.MAX_NESTING:
            self.raise_error(f"nesting is deeper than the limit of {limits.MAX_NESTING}")
        # xDSL takes about ten frames for each level.
        result = parse(*arguments) if self._depth % 16 else with_stack_room(parse, *arguments)
        self._depth -= 1
        return result

    def _remembered(self, pattern: re.Pattern[str], parse: Callable[[], _T]) -> _T:
        """Call `parse`, unless the text here matches `pattern` and was parsed before."""
        if (match := pattern.match(self.text, self.pos)) is None:
            return parse()
        if (known := self._by_text.get(match[0])) is not None:
            self.resume_from(match.end())
            return known
        result = parse()
        if self.pos >= match.end() and not self.text[match.end() : self.pos].strip():
            self._by_text[match[0]] = result
        return result

    def parse_optional_attribute(self) -> Attribute | None:
        return self.nested(super().parse_optional_attribute)

    def parse_optional_type(self) -> TypeAttribute | None:
        return self._remembered(_COMMON_TYPE, self._parse_checked_type)

    def _parse_checked_type(self) -> TypeAttribute | None:
        position, type = self.pos, self.nested(super().parse_optional_type)
        if isinstance(type, MemRefType) and isinstance(type.layout, AffineMapAttr):
            layout = strides.as_strides(type.layout.data, len(type.shape)) or type.layout
            type = MemRefType(type.element_type, type.shape, layout, type.memory_space)
        if type is not None and (reason := limits.why_unsupported(type)):
            self.raise_error(reason, position)
        return type

    def parse_affine_map(self) -> AffineMap:
        return _SemiAffineParser(self.state).parse_affine_map()

    def parse_affine_map_of_ssa_ids(self) -> tuple[AffineMap, list[Any]]:
        parser = _SemiAffineParser(self.state)
        return parser.parse_subscripts(lambda: self.parse_optional_operand(IndexType()))

    def parse_affine_map_attribute(self) -> AffineMapAttr:
        return self._remembered(_MAP, super().parse_affine_map_attribute)

    def parse_optional_location(self) -> LocationAttr | None:
        """Read `loc(...)`, of which only a name is kept: messages point into the text that was given."""
        if not self.parse_optional_keyword("loc"):
            return None
        position, depth = self.pos, 1
        self.parse_punctuation("(")
        name = self._named_locations.get(self.token.text) if self.token.kind is Kind.HASH_IDENT else None
        if self.token.kind is Kind.STRING_LIT:
            text = self.parse_str_literal()
            name = None if self.token.kind is Kind.COLON else text
        while depth:
            kind = self.consume_token().kind
            if kind is Kind.EOF:
                self.raise_error("this location has no closing ')'", position)
            depth += (kind is Kind.L_PAREN) - (kind is Kind.R_PAREN)
        return NameLoc(StringAttr(name), NoneAttr()) if name else UNKNOWN_LOC

    @cached_property
    def _named_locations(self) -> dict[str, str]:
        """By their aliases, which MLIR prints at the end of the file."""
        return dict(_NAMED_LOCATION.findall(self.text))

    def parse_optional_builtin_int_or_float_attr(self) -> IntegerAttr | FloatAttr | None:
        if (boolean := self.try_parse_builtin_boolean_attr()) is not None:
            return boolean
        position = self.pos
        if (value := self.parse_optional_number()) is None:
            return None
        if self.parse_optional_punctuation(":"):
            return self._number(value, position, self.parse_type())
        return self._number(value, position, f64 if isinstance(value, float) else i64)

    def _number(self, value: float, position: int, type: Attribute) -> IntegerAttr | FloatAttr:
        """What the literal `value`, written at `position`, means in `type`."""
        if isinstance(type, AnyFloat):
            if isinstance(value, float):
                if value < 0 and type.name == "f8E8M0FNU":
                    self.raise_error(f"{type} has no negative numbers", position)
                return FloatAttr(value, type)
            if not self.text.startswith("0x", position) or value >> type.bitwidth:
                self.raise_error(f"expected a number with a '.', or the bits of an {type} in hex", position)
            return float_from_bits(value, type)
        if not isinstance(type, IntegerType | IndexType) or isinstance(value, float):
            self.raise_error(f"this number cannot have the type {type}", position)
        low, high = type.value_range() if isinstance(type, IntegerType) else (-(2**63), 2**63)
        if not low <= value < high or (isinstance(value, bool) and type != i1):
            self.raise_error(f"this value does not fit in {type}", position)
        return IntegerAttr(int(value), type)

    def parse_optional_hex(self) -> Any:
        """Read a `"0x..."` that follows the current token, without the cost of making it a token.

        Returns its bytes, or None. In a model's long text, the larger data goes to a temporary file.
        """
        if (opening := _HEX_START.match(self.text, self.lexer.pos)) is None:
            return None
        start, end = opening.end(), self.text.find('"', opening.end())
        step = 2 * mapped.PIECE_BYTES
        pieces = (bytes.fromhex(self.text[at : min(at + step, end)]) for at in range(start, end, step))
        size = (end - start) // 2
        try:
            is_mapped = len(self.text) >= MIN_MAPPED_TEXT and size >= mapped.MIN_MAPPED_BYTES
            data = mapped.spilled(pieces, size) if is_mapped else b"".join(pieces)
        except ValueError:
            end, data = -1, b""
        if end < 0:
            self.raise_error("expected pairs of hex digits and a closing quote", start)
        self.resume_from(end + 1)
        return data

    def parse_elements(self, type: TensorType) -> Attribute:
        """Parse `dense<...>` or `dense_resource<...>` where the type is not written after it."""
        if self.parse_keyword_in(("dense", "dense_resource")) == "dense":
            return self.parse_dense_int_or_fp_elements_attr(type)
        return self.parse_dense_resource(type)

    def _parse_elements_type(self, given: Any) -> Any:
        position = self.pos
        type: Any = given or self.parse_colon_type()
        is_static = isinstance(type, TensorType | VectorType) and DYNAMIC_INDEX not in type.get_shape()
        if not is_static or not _is_number(type.element_type):
            self.raise_error("a constant needs a static tensor or vector type of numbers", position)
        if isinstance(type.element_type, IntegerType) and type.element_type.bitwidth > 64:
            self.raise_error("the integers in a dense constant may have at most 64 bits", position)
        return type

    def _parse_optional_number_list(self, given_type: Any) -> DenseIntOrFPElementsAttr | None:
        """Read `<[1, 2, ...]> : type` quickly, or else read nothing."""
        position = self.pos
        numbers = number_list_at(self.text, self.lexer.pos) if self.token.kind is Kind.LESS else None
        if numbers is None:
            return None
        self.resume_from(numbers.end)
        type = self._parse_elements_type(given_type)
        if numbers.has_shape(type.get_shape()):
            return self._dense(numbers.encode(type.element_type, self._encode), type, position)
        self.resume_from(position)
        return None

    def parse_dense_int_or_fp_elements_attr(self, type: Any) -> DenseIntOrFPElementsAttr:
        if (listed := self._parse_optional_number_list(type)) is not None:
            return listed
        position, literals, shape = self.pos, [], None
        data = self.parse_optional_hex() if self.token.kind is Kind.LESS else None
        if data is None:
            self.parse_punctuation("<")
            if self.token.kind is not Kind.GREATER:
                literals, shape = self.parse_tensor_literal()
        self.parse_punctuation(">")
        type = self._parse_elements_type(type)
        element, count = type.element_type, prod(type.get_shape())
        if shape and tuple(shape) != type.get_shape():
            self.raise_error(f"a literal of the shape {shape} cannot have the type {type}", position)
        if data is None:
            data = b"".join(self._encode(literal.value, literal.span.start, element) for literal in literals)
        else:
            data = self._from_raw(data, type, position)
        if count != 1 and len(data) == element.compile_time_size:
            return splat(type, data)
        return self._dense(data, type, position)

    def parse_literal_element(self) -> Any:
        """Also reads a complex number with only one part in hex. Each part comes with its place."""
        start = self.token.span
        if not self.parse_optional_punctuation("("):
            return super().parse_literal_element()
        real = self.parse_scalar_literal()
        self.parse_punctuation(",")
        parts: Any = real, self.parse_scalar_literal()
        self.parse_punctuation(")")
        return self.LiteralElement(False, parts, start)

    def _encode(self, value: Any, position: int, type: Any) -> bytes:
        if isinstance(value, tuple) != isinstance(type, ComplexType):
            self.raise_error(f"this number cannot have the type {type}", position)
        if isinstance(value, tuple):
            return b"".join(self._encode(part, span.start, type.element_type) for part, span in value)
        number = self._number(value, position, type)
        if isinstance(number, IntegerAttr):
            return type.pack((number.value.data,))
        return float_bits(number.value.data, type).to_bytes(type.compile_time_size, "little")

    def _from_raw(self, data: Any, type: Any, position: int, is_resource: bool = False) -> Any:
        """MLIR's storage as xDSL's, which extends a narrow integer to its C type."""
        element, count = type.element_type, prod(type.get_shape())
        if not has_spare_bits(element):
            return mapped.shared(data) if mapped.is_mapped(data) else data
        data, width = bytes(data), element.bitwidth
        may_be_packed = width == 1 or (is_resource and width in (2, 4))
        if may_be_packed and len(data) == -(-count * width // 8) and (len(data) > 1 or is_resource):
            data = unpacked_data(data, width, count)  # As IREE's resources are, and the i1 of an older MLIR.
        elif width == 1 and data.translate(None, b"\x00\x01\xff"):
            self.raise_error("each byte of an i1 constant must be 00, 01 or FF", position)
        if len(data) % (size := -(-width // 8)):
            self.raise_error(f"an {element} takes {size} bytes, but the data has {len(data)}", position)
        return from_raw_data(data, element)

    def _dense(self, data: bytes, type: Any, position: int) -> DenseIntOrFPElementsAttr:
        size = prod(type.get_shape()) * type.element_type.compile_time_size
        if len(data) != size:
            self.raise_error(f"{type} takes {size} bytes, but its data has {len(data)}", position)
        return DenseIntOrFPElementsAttr(type, BytesAttr(data))

    def parse_dense_resource(self, type: Any = None) -> Any:
        """A resource with data is read as a dense attribute; only one without stays a resource."""
        position = self.pos
        with self.in_angle_brackets():
            key = self.parse_identifier_or_str_literal()
        type = self._parse_elements_type(type)
        if key not in self.blobs:
            return DenseResourceAttr.from_params(key, type)
        return self._dense(self._from_raw(self.blobs[key], type, position, is_resource=True), type, position)
