"""One stage of a radix-2 fast Fourier transform."""

from typing import ClassVar

from xdsl.dialects.builtin import DYNAMIC_INDEX, I32, AnyFloat, DenseArrayBase, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import prop_def
from xdsl.parser import Parser

from iree_lite.dialects.common import operand_element, operand_shape
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.linalg_ext.base import LinalgExtOp, is_signless
from iree_lite.dialects.upstream.common import require, verify_same_element


@op_definition
class FftOp(LinalgExtOp):
    """The outputs hold the real and imaginary parts. Each run of 2^stage along their last axis is updated:

        first[j], second[j] = first[j] + w[j] * second[j], first[j] - w[j] * second[j]

    `first` and `second` are the run's halves. The two optional inputs are the parts of w, which is otherwise
    e^(-2 pi i j / 2^stage).
    """

    name = "iree_linalg_ext.fft"
    INPUT_COUNTS: ClassVar = (1, 3)
    OUTPUTS: ClassVar = 2
    BEFORE_RESULTS: ClassVar = ":"

    segments = prop_def(DenseArrayBase[I32], prop_name="operandSegmentSizes")

    @classmethod
    def parse_operands(cls, parser: Parser, properties: dict[str, Attribute]) -> list[SSAValue]:
        operands = super().parse_operands(parser, properties)
        properties["operandSegmentSizes"] = DenseArrayBase.from_list(i32, _segments(len(operands)))
        return operands

    def reads(self, number: int) -> bool:
        return True

    def verify_(self) -> None:
        LinalgExtOp.verify_(self)
        require(list(self.segments.get_values()) == _segments(len(self.operands)), "has wrong operand counts")
        (stage, *factors), (real, imaginary) = self.inputs, self.outputs
        require(is_signless(stage.type), "the stage must be an index or an integer")
        shape = operand_shape(real)
        require(shape and isinstance(operand_element(real), AnyFloat), "the outputs must be rows of floats")
        require(shape[-1] == DYNAMIC_INDEX or shape[-1].bit_count() == 1, "the length must be a power of 2")
        self.verify_shape("the imaginary part", imaginary, shape)
        self.verify_arrays(*factors)
        for factor in factors:
            self.verify_shape("a twiddle factor", factor, [DYNAMIC_INDEX])
        for operand in (*factors, imaginary):
            verify_same_element(operand.type, real.type)


def _segments(operands: int) -> list[int]:
    has_factors = int(operands > 3)
    return [1, has_factors, has_factors, 1, 1]
