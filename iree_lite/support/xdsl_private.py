"""All that we use or override of xDSL's private members, so that a new xDSL is checked against one file.

Each parser gives private methods a public name. Where xDSL itself calls such a method, the call is
forwarded to the public name, and so reaches a subclass that overrides it.
"""

from collections.abc import Callable
from io import StringIO
from operator import attrgetter
from typing import Any

from xdsl.ir import Block, Operation, SSAValue
from xdsl.parser import AffineParser, Parser, ParserState
from xdsl.printer import Printer

from iree_lite.support.names import exact_name

# For the hottest loops. xDSL's properties are calls of Python, and `operands` makes a new object each time.
operands_of: Callable[[Operation], tuple[SSAValue, ...]] = attrgetter("_operands")
op_after: Callable[[Operation], Operation | None] = attrgetter("_next_op")


def _forward(public: str) -> Callable[..., Any]:
    return lambda self, *arguments, **keywords: getattr(self, public)(*arguments, **keywords)


class OpenAffineParser(AffineParser):
    parse_expression = AffineParser._parse_affine_expr
    parse_results = AffineParser._parse_multi_affine_expr
    parse_space = AffineParser._parse_affine_space
    combine = AffineParser._create_binop_expr

    _parse_multi_affine_expr = _forward("parse_results")
    _parse_affine_space = _forward("parse_space")
    _create_binop_expr = _forward("combine")


class OpenParser(Parser):
    token = Parser._current_token
    consume_token = Parser._consume_token
    resume_from = Parser._resume_from
    parse_alias_definition = Parser._parse_alias_def
    parse_colon_type = Parser._parse_attribute_type
    parse_scalar_literal = Parser._parse_bool_int_or_float
    parse_tensor_literal = Parser._parse_tensor_literal
    LiteralElement = Parser._TensorLiteralElement
    parse_literal_element = Parser._parse_tensor_literal_element
    parse_affine_map_attribute = Parser._parse_builtin_affine_map
    parse_dense_resource = Parser._parse_builtin_dense_resource_attr
    parse_dialect_attribute = Parser._parse_extended_type_or_attribute
    parse_dialect_attribute_body = Parser._parse_dialect_type_or_attribute_body
    parse_result_names = Parser._parse_op_result_list
    find_op = Parser._get_op_by_name
    define_values = Parser._register_ssa_definition

    _parse_tensor_literal_element = _forward("parse_literal_element")
    _parse_builtin_affine_map = _forward("parse_affine_map_attribute")
    _parse_builtin_dense_resource_attr = _forward("parse_dense_resource")
    _parse_extended_type_or_attribute = _forward("parse_dialect_attribute")
    _parse_dialect_type_or_attribute_body = _forward("parse_dialect_attribute_body")
    _parse_op_result_list = _forward("parse_result_names")
    _get_op_by_name = _forward("find_op")
    _register_ssa_definition = _forward("define_values")

    @property
    def state(self) -> ParserState[Any, Any]:
        return self._parser_state


class PiecewisePrinter(Printer):
    """Collects its text in `pieces`, and gives no two values or blocks the same name."""

    def __init__(self, generic: bool, locations: bool) -> None:
        super().__init__(StringIO(), print_generic_format=generic, print_debuginfo=locations)
        self.pieces: list[str] = []

    def _write(self, content: str) -> None:
        self.pieces.append(content)

    def print_ssa_value(self, value: SSAValue) -> str:
        if (name := self._ssa_values.get(value)) is None:
            hint = exact_name(value)
            name = _unique(hint, self.ssa_names) if hint else self._get_new_valid_name_id()
            self._ssa_values[value] = name
        self.pieces.append(f"%{name}")
        return name

    def _populate_block_name(self, block: Block, block_index: int | None = None) -> None:
        number = self._get_new_valid_block_id() if block_index is None else block_index
        hint = block.name_hint
        is_usable = hint and not Block.is_default_block_name(hint)
        self._blocks[block] = _unique(hint, self.block_names) if hint and is_usable else f"bb{number}"


def _unique(hint: str, uses: dict[str, int]) -> str:
    """`hint`, or `hint_1`, `hint_2` and so on, skipping any that another hint has taken."""
    name = hint
    while name in uses:
        uses[hint] += 1
        name = f"{hint}_{uses[hint]}"
    uses[name] = 0
    return name
