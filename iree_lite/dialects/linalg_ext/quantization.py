"""quantize_affine and dequantize_affine: between floats, and integers with a scale and a zero point."""

from typing import ClassVar

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I64,
    AffineMapAttr,
    AnyFloat,
    ArrayAttr,
    IntegerAttr,
    IntegerType,
    UnitAttr,
)
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.irdl import opt_prop_def, prop_def

from iree_lite.dialects.common import operand_element, operand_shape
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.linalg_ext.base import LinalgExtOp, is_signless
from iree_lite.dialects.upstream.common import require
from iree_lite.support.integers import power_of_two
from iree_lite.target.elements import bits_of


class QuantizationOp(LinalgExtOp):
    """`ins(%value, %scale[, %zero_point]) outs(%result)`. The arithmetic is in the scale's type."""

    INPUT_COUNTS: ClassVar = (2, 3)
    PROPERTIES: ClassVar = (
        "indexing_maps",
        "quant_min",
        "quant_max",
        "storage_unsigned",
        "input_unsigned",
        "zp_unsigned",
    )
    UNSIGNED: ClassVar[str]
    """The flag which says that the quantized integers are unsigned."""

    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    quant_min = opt_prop_def(IntegerAttr[I64])
    quant_max = opt_prop_def(IntegerAttr[I64])
    zp_unsigned = opt_prop_def(UnitAttr)

    @property
    def maps(self) -> list[AffineMap]:
        return [indexing.data for indexing in self.indexing_maps]

    @property
    def is_unsigned(self) -> bool:
        return self.UNSIGNED in self.properties

    @property
    def bounds(self) -> list[int]:
        """The least and the greatest quantized value, if the op gives them."""
        return [bound.value.data for bound in (self.quant_min, self.quant_max) if bound is not None]

    def _verify_maps(self) -> None:
        require(len(self.maps) == len(self.operands), "expected one indexing map for each operand")
        rank = len(operand_shape(self.outputs[0]))
        sizes: dict[int, int] = {}
        for number, (operand, indexing) in enumerate(zip(self.operands, self.maps)):
            shape = operand_shape(operand)
            loops = [expr.position for expr in indexing.results if isinstance(expr, AffineDimExpr)]
            require(
                (indexing.num_dims, indexing.num_symbols) == (rank, 0)
                and len(set(loops)) == len(indexing.results) == len(shape),
                f"indexing map {number} must take each of its operand's axes from one of {rank} loops",
            )
            for loop, size in zip(loops, shape):
                is_equal = size == DYNAMIC_INDEX or sizes.setdefault(loop, size) == size
                require(is_equal, f"the operands disagree on the size of loop {loop}")
        require(len(operand_shape(self.inputs[0])) == rank, "the input and the output must have one rank")

    def verify_operands(self, real: SSAValue, quantized: SSAValue) -> None:
        self._verify_maps()
        _, scale, *zero_point = map(operand_element, self.inputs)
        storage, number = operand_element(quantized), operand_element(real)
        for type in (storage, *zero_point):
            is_integer = isinstance(type, IntegerType) and is_signless(type)
            require(is_integer, "quantized values and zero points must be signless integers, not {}", type)
        for type in (number, scale):
            require(isinstance(type, AnyFloat), "real values and scales must be floats, not {}", type)
        require(number == scale or bits_of(number) != bits_of(scale), "cannot mix {} and {}", number, scale)
        require(bool(zero_point) or self.zp_unsigned is None, "zp_unsigned needs a zero point")

        require(len(self.bounds) != 1, "quant_min and quant_max go together")
        if self.bounds:
            least = 0 if self.is_unsigned else -(1 << bits_of(storage) - 1)
            is_range = least <= self.bounds[0] <= self.bounds[1] < least + (1 << bits_of(storage))
            sign = "unsigned" if self.is_unsigned else "signed"
            require(is_range, "{} is no range of {} {} values", self.bounds, sign, storage)


@op_definition
class QuantizeAffineOp(QuantizationOp):
    """`clamp(roundeven(value / scale) + zero_point, quant_min, quant_max)`. A NaN becomes quant_min."""

    name = "iree_linalg_ext.quantize_affine"
    UNSIGNED: ClassVar = "storage_unsigned"

    storage_unsigned = opt_prop_def(UnitAttr)

    def verify_(self) -> None:
        LinalgExtOp.verify_(self)
        self.verify_operands(self.inputs[0], self.outputs[0])
        require(bool(self.bounds), "expected quant_min and quant_max")


@op_definition
class DequantizeAffineOp(QuantizationOp):
    """`(value - zero_point) * scale`. The bounds only describe the values."""

    name = "iree_linalg_ext.dequantize_affine"
    UNSIGNED: ClassVar = "input_unsigned"

    input_unsigned = opt_prop_def(UnitAttr)

    @property
    def difference_type(self) -> IntegerType:
        """The type in which the zero point is subtracted: as in IREE, the next that is wider than a value."""
        return IntegerType(max(power_of_two(bits_of(self.inputs[0].type) + 1), 8))

    def verify_(self) -> None:
        LinalgExtOp.verify_(self)
        self.verify_operands(self.outputs[0], self.inputs[0])
        fits = len(self.inputs) == 2 or self.difference_type.bitwidth <= 64
        require(fits, "a 64-bit value cannot have a zero point")
