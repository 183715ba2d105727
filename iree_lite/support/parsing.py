"""Text to IR. Every op learns its position, and every fault becomes a located CompileError."""

import re
from bisect import bisect_right
from collections import ChainMap
from collections.abc import Iterable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import FileLineColLoc, IntAttr, ModuleOp, StringAttr, UnregisteredOp
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsolatedFromAbove
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRTokenKind as Kind

from iree_lite.support import limits
from iree_lite.support.attribute_parsing import AttributeParser
from iree_lite.support.constants import Blob
from iree_lite.support.diagnostics import CompileError, Position
from iree_lite.support.mapped import is_mapped
from iree_lite.support.names import keep_located_names
from iree_lite.support.templates import VALUE_NAME, NotRepeatable, Offsets, Template
from iree_lite.support.verification import summary, verify_op

_integer = cache(IntAttr)
_FRONT_END = re.compile(r"'(torch|stablehlo|chlo|tosa|onnx)\.[^']*' is (unknown or )?not ")
_LATE_HOST_OP = re.compile(
    r'^[ \t]*(?:%[^=\n]*= )?"?(stream|vm|hal(?=\.(?:executable\.binary|devices\.count|command_buffer)))\.\w',
    re.MULTILINE,
)
_MODULE = ("module", "builtin.module", '"builtin.module"')
_COLOUR_CODE = re.compile(r"\x1b(?:\[[0-9;:]*[mK]|\(B)")
_LINE = re.compile(r"[^\n]{0,1000}")
_MAX_TEMPLATE_LENGTH = 10_000
_MAX_TEMPLATES = 16
"""For ops with the same first line, which are tried one after the other."""
_REWORDED = {"in block definition": "expected an operation, a block label or '}'"}


def without_colours(text: str) -> str:
    """The text without the codes that colour it on a terminal. MLIR never prints that character raw."""
    return _COLOUR_CODE.sub("", text) if "\x1b" in text else text


def parse_module(context: Context, text: str, filename: str, first_line: int = 1) -> ModuleOp:
    """Parse a file, or the part of one that starts at `first_line`. The result is not yet verified."""
    text = without_colours(text.removeprefix("\ufeff"))
    lines = _Lines(text, filename, first_line)
    parser = None
    try:
        parser = SourceParser(context, lines)
        return parser.parse_file()
    except CompileError:
        raise
    except ParseError as error:
        if late := _LATE_HOST_OP.search(text):
            advice = "use `iree-compile --compile-to=flow`, or an earlier phase"
            message = f"host code of IREE's {late[1]} phase is not supported; {advice}"
            raise CompileError(lines.position(late.start(1)), message) from None
        raise CompileError(lines.position(error.span.start), _explained(error)) from None
    except Exception as error:  # xDSL's op and attribute classes raise anything when given nonsense.
        raise CompileError(lines.position(parser.op_offset if parser else 0), summary(error)) from error


def _explained(error: ParseError) -> str:
    message = summary(error.msg)
    message = _REWORDED.get(message, message)
    if found := _FRONT_END.search(message):
        return f"{found[1]} is not supported; lower it to linalg first, as docs/models.md shows"
    return f"the text ends too soon: {message}" if error.span.start >= error.span.input.len else message


class _Lines:
    def __init__(self, text: str, filename: str, first_line: int) -> None:
        self.text, self.filename, self._first_line = text, filename, first_line
        self._starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def position(self, offset: int) -> Position:
        index = bisect_right(self._starts, offset) - 1
        return Position(self.filename, self._first_line + index, offset - self._starts[index] + 1)


class SourceParser(AttributeParser):
    def __init__(self, context: Context, lines: _Lines) -> None:
        super().__init__(context, lines.text, lines.filename)
        self._lines, self._filename = lines, StringAttr(lines.filename)
        # xDSL copies the table of names at each region. A chain copies only its innermost scope.
        self.ssa_values: Any = ChainMap()
        self._first_uses: dict[str, Span] = {}
        self._name_offsets: list[int] = []  # Of the ops that are being parsed.
        self._alias_uses, self._uses_in_alias = 0, dict[str, int]()
        self._outdated: list[Any] = []
        self._offsets: Offsets = {}
        self._templates: dict[tuple[str, ...], list[Template]] = {}

    @property
    def op_offset(self) -> int:
        """Where the name of the op that is being parsed starts, or else the current token."""
        return self._name_offsets[-1] if self._name_offsets else self.pos

    def parse_file(self) -> ModuleOp:
        metadata_ends = self._read_metadata()
        ops: list[Operation] = []
        while (kind := self.token.kind) is not Kind.EOF:
            if kind in (Kind.HASH_IDENT, Kind.EXCLAMATION_IDENT):
                self.parse_alias_definition()
            elif self.pos in metadata_ends:
                self.resume_from(metadata_ends[self.pos])
            else:
                ops.append(self.expect(self.parse_optional_operation, "expected an operation"))
        self._check_defined(since=0)
        ops = [op.with_parent() if hasattr(op, "with_parent") else op for op in ops]  # pyright: ignore
        if len(ops) == 1 and isinstance(ops[0], ModuleOp):
            module = ops[0]
        else:
            module = ModuleOp(ops)
            self._locate(module, 0)
        for old in self._outdated:
            verify_op(old)
            new = old.modernized()
            for op in new:
                op.location = old.location
            new[-1].attributes = old.attributes
            Rewriter.insert_op(new[:-1], InsertPoint.before(old))
            Rewriter.replace_op(old, new[-1])
        return module

    def _read_metadata(self) -> dict[int, int]:
        """Read the `{-# ... #-}` sections before the ops that use them. Return where each ends."""
        ends, start, offset = dict[int, int](), self.pos, 0
        while (found := self.text.find("{-#", offset)) >= 0:
            before = self.text[self.text.rfind("\n", 0, found) + 1 : found]
            if "//" in before or before.count('"') % 2:
                offset = self.text.find("\n", found) % (len(self.text) + 1)
                continue
            self.resume_from(found)
            self.parse_comma_separated_list(self.Delimiter.METADATA_TOKEN, lambda: self._parse_entry(()))
            ends[found] = offset = self.pos
        self.resume_from(start)
        return ends

    def _parse_entry(self, path: tuple[str, ...]) -> None:
        """Parse `key: value` in the metadata. All but the builtin dialect's blobs is dropped."""
        position, key = self.pos, self.parse_identifier_or_str_literal()
        if path == ("dialect_resources", "builtin"):
            data = self.parse_optional_hex() if self.token.kind is Kind.COLON else None
            if data is None or len(data) < 4 or key in self.blobs:
                self.raise_error('expected a new key and "0x...": 4 bytes of alignment, then data', position)
            if is_mapped(data):
                self.blobs[key] = data[4:]
            else:
                blob = self.blobs[key] = Blob(memoryview(data)[4:])
                blob.key, blob.alignment = key, data[:4]
            return
        if not path and key not in ("dialect_resources", "external_resources"):
            self.raise_error(f"unknown section '{key}' in the file's metadata", position)
        self.parse_punctuation(":")
        if len(path) < 2:
            self.parse_comma_separated_list(self.Delimiter.BRACES, lambda: self._parse_entry((*path, key)))
        else:
            self.parse_attribute()

    def parse_alias_definition(self) -> None:
        name, self._alias_uses = self.token, 0
        super().parse_alias_definition()
        if self._alias_uses > limits.MAX_ALIAS_USES:
            self.raise_error(f"an alias may expand to at most {limits.MAX_ALIAS_USES} others", name.span)
        self._uses_in_alias[name.text] = self._alias_uses

    def parse_dialect_attribute(self, attr_or_dialect_name: str, is_type: bool) -> Any:
        self._alias_uses += 1 + self._uses_in_alias.get("#!"[is_type] + attr_or_dialect_name, -1)
        return super().parse_dialect_attribute(attr_or_dialect_name, is_type)

    def parse_dialect_attribute_body(self, attr_name: str, is_type: bool, *rest: Any) -> Any:
        """A module may have attributes of any dialect. One that we do not know is kept as its text."""
        on_module = self._name_offsets and self.text.startswith(_MODULE, self.op_offset)
        if not on_module or is_type or self.ctx.get_optional_attr(attr_name):
            return super().parse_dialect_attribute_body(attr_name, is_type, *rest)
        strict, self.ctx = self.ctx, Context(allow_unregistered=True)
        attribute = super().parse_dialect_attribute_body(attr_name, is_type, *rest)
        self.ctx = strict
        return attribute

    def parse_optional_region(self, arguments: Iterable[Parser.Argument] | None = None) -> Region | None:
        outer = self.ssa_values
        self.ssa_values = outer.new_child()
        region = self.nested(super().parse_optional_region, arguments)
        self.ssa_values = outer
        return region

    def parse_argument(self, *, expect_type: bool = True) -> Any:
        argument = super().parse_argument(expect_type=expect_type)
        self.parse_optional_location()
        return argument

    def resolve_operand(self, operand: UnresolvedOperand, type: Attribute) -> SSAValue[Any]:
        value = super().resolve_operand(operand, type)
        if self.forward_ssa_references and (name := operand.operand_name) in self.forward_ssa_references:
            self._first_uses.setdefault(name, operand.span)
        return value

    def resolve_operands(
        self, args: Sequence[UnresolvedOperand], input_types: Sequence[Attribute], error_pos: int
    ) -> Sequence[SSAValue]:
        # xDSL would blame the token after the op, which is on the next line.
        return super().resolve_operands(args, input_types, self.op_offset)

    def _check_defined(self, since: int) -> None:
        for name in self.forward_ssa_references:
            if (use := self._first_uses[name]).start >= since:
                self.raise_error(f"use of undefined value %{name}", use)
        self._first_uses = {name: self._first_uses[name] for name in self.forward_ssa_references}

    def parse_result_names(self) -> list[tuple[Span, int]]:
        results = super().parse_result_names()
        self._name_offsets.append(self.pos)
        return results

    def find_op(self, name: str) -> type[Operation]:
        position = self.op_offset
        op_type = self.ctx.get_optional_op(name, dialect_stack=self.state.dialect_stack)
        if op_type is None or op_type is UnregisteredOp:
            near = get_close_matches(name, [op.name for op in self.ctx.loaded_ops], n=1, cutoff=0.9)
            hint = f"; did you mean '{near[0]}'?" if near else ""
            self.raise_error(f"operation '{name}' is unknown or not supported{hint}", position)
        if issubclass(op_type, UnregisteredOp) and self.text[position] != '"':
            self.raise_error(f"operation '{name}' is unknown, so it must be in generic form", position)
        return op_type

    def define_values(self, name: str, values: Sequence[SSAValue], span: Span) -> None:
        super().define_values(name, values, span)
        self._offsets.update(dict.fromkeys(values, span.start))

    def parse_operation(self) -> Operation:
        """An op gets a template once its first line has been seen before."""
        start, line = self.pos, _LINE.match(self.text, self.pos)
        if self.forward_ssa_references or not line:
            return self._parse_new_operation()
        key = (VALUE_NAME.sub("%", line[0]), *self.state.dialect_stack)
        if (templates := self._templates.get(key)) is None:
            self._templates[key] = []
            return self._parse_new_operation()
        for template in templates:
            if op := self._repeated(template):
                return op

        op = self._parse_new_operation()
        if len(templates) < _MAX_TEMPLATES and self.pos - start <= _MAX_TEMPLATE_LENGTH:
            is_name = self.token.kind is Kind.PERCENT_IDENT
            ahead = "%" if is_name else self.text[self.pos : self.token.span.end + 1]
            with suppress(NotRepeatable):
                span = range(start, self.pos)
                templates.append(Template(op, self.text, span, ahead, self.ssa_values, self._offsets))
        return op

    def _repeated(self, template: Template) -> Operation | None:
        if (repeat := template.repeat(self.text, self.pos, self.ssa_values)) is None:
            return None
        for op, offset in repeat.op_offsets.items():
            self._locate(op, offset)
        self._offsets.update(repeat.value_offsets.items())
        self.ssa_values.update({name: tuple(values) for name, values in repeat.results.items()})
        self.resume_from(repeat.end)
        return repeat.op

    def _parse_new_operation(self) -> Operation:
        op = super().parse_operation()
        offset = self._name_offsets.pop()
        if op.regions or op.name == "hal.tensor.import":
            keep_located_names(op)
        self._locate(op, offset)
        if op.attributes and isinstance(op, IRDLOperation):
            # Older MLIR wrote properties among the attributes: `{alignment = 64}`.
            for name in op.get_irdl_definition().properties:
                if name in op.attributes:
                    op.properties[name] = op.attributes.pop(name)
        if "no_inline" in op.properties and op.dialect_name() == "func":  # xDSL's ops lack this property.
            op.attributes["no_inline"] = op.properties.pop("no_inline")
        if op.regions and op.has_trait(IsolatedFromAbove, value_if_unregistered=False):
            self._check_defined(since=offset)
        if hasattr(op, "modernized"):
            self._outdated.append(op)
        return op

    def _locate(self, op: Operation, offset: int) -> None:
        self._offsets[op] = offset
        position = self._lines.position(offset)
        op.location = FileLineColLoc(self._filename, _integer(position.line), _integer(position.column))
