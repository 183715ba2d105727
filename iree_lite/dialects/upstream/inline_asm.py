"""llvm.inline_asm, as far as MLIR's transposes for AVX2 use it: `vblendps`, which is read as a shuffle."""

import re
from typing import Self

from xdsl.dialects.builtin import DenseArrayBase, StringAttr, VectorType, f32, i64
from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation, prop_def, result_def, var_operand_def
from xdsl.parser import Parser

from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream.common import require

_BLEND = re.compile(r"vblendps \$0, \$1, \$2, 0x([0-9a-f]{1,2})")
_LANES = 8


@op_definition
class InlineAsmOp(IRDLOperation):
    name = "llvm.inline_asm"
    inputs = var_operand_def()
    result = result_def()
    asm_string = prop_def(StringAttr)
    constraints = prop_def(StringAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if not parser.parse_optional_keyword("asm_dialect"):
            parser.raise_error("inline assembly is not supported")
        parser.parse_punctuation("=")
        parser.parse_keyword("intel")
        properties = {"asm_string": StringAttr(parser.parse_str_literal())}
        parser.parse_punctuation(",")
        properties["constraints"] = StringAttr(parser.parse_str_literal())
        inputs = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        operands = parser.resolve_operands(inputs, type.inputs.data, parser.pos)
        return cls.create(operands=operands, result_types=type.outputs.data, properties=properties)

    def verify_(self) -> None:
        is_blend = _BLEND.fullmatch(self.asm_string.data) and self.constraints.data == "=x,x,x"
        is_typed = (*self.operand_types, *self.result_types) == (VectorType(f32, [_LANES]),) * 3
        require(is_blend and is_typed, "is not supported, except for a vblendps of two vector<8xf32>")

    def modernized(self) -> list[Operation]:
        """Bit n of the last number says whether lane n comes from the second vector."""
        from iree_lite.dialects.upstream.vector import ShuffleOp

        bits = int(self.asm_string.data.rpartition(" ")[2], 16)
        picks = DenseArrayBase.from_list(i64, [lane + _LANES * (bits >> lane & 1) for lane in range(_LANES)])
        return [
            ShuffleOp.create(operands=self.inputs, result_types=self.result_types, properties={"mask": picks})
        ]
