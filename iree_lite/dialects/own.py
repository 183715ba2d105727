"""The `iree_lite` dialect: what CPUs have an instruction for, and upstream MLIR has no lanewise op."""

from xdsl.dialects.builtin import VectorType, f32, i32
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, operand_def, result_def, traits_def
from xdsl.traits import Pure

from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream.common import require


@op_definition
class PairDotOp(IRDLOperation):
    """`total + lhs.high * rhs.high + lhs.low * rhs.low`, on scalars or vectors.

    Each i32 holds two 16-bit numbers: bf16 if the total is an f32, and signed integers if it is an i32.
    """

    name = "iree_lite.pair_dot"
    total = operand_def()
    lhs = operand_def()
    rhs = operand_def()
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$total `,` $lhs `,` $rhs attr-dict `:` functional-type(operands, results)"

    def verify_(self) -> None:
        type = self.total.type
        is_vector = isinstance(type, VectorType)
        pairs = VectorType(i32, type.get_shape()) if is_vector else i32
        require((type.element_type if is_vector else type) in (f32, i32), "the total must be f32 or i32")
        require(self.lhs.type == self.rhs.type == pairs, "both pairs must be {}", pairs)
        require(self.result.type == type, "the result must have the type of the total")


Own = Dialect("iree_lite", [PairDotOp])
