"""The flow ops on whole tensors, which host code uses between its dispatches."""

from math import prod
from typing import ClassVar

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    IndexType,
    TensorType,
)
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    base,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.irdl.declarative_assembly_format import (
    CustomDirective,
    ParsingState,
    PrintingState,
    TypeDirective,
    irdl_custom_directive,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from iree_lite.dialects.common import SEGMENTS, TypedValue, with_dims
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.dispatch_tensors import (
    verify_dynamic_dims,
)
from iree_lite.dialects.parameters import NamedParameterAttr
from iree_lite.dialects.upstream.common import (
    require,
    shape_of,
    verify_compatible,
    verify_indices,
    verify_same_element,
)


class _TensorOp(IRDLOperation):
    """An op on whole tensors, outside any dispatch. A field `x_dims` holds the dynamic sizes of `x`."""

    traits = traits_def(Pure())

    def verify_(self) -> None:
        for field, _ in self.get_irdl_definition().operands:
            if field.endswith("_dims"):
                verify_dynamic_dims([getattr(self, field.removesuffix("_dims")).type], getattr(self, field))


@op_definition
class TensorEmptyOp(_TensorOp):
    name = "flow.tensor.empty"
    result_dims = var_operand_def(IndexType)
    result = result_def(TensorType)
    assembly_format = f"`:` {with_dims('result')} attr-dict-with-keyword"


class TensorAllocaOp(TensorEmptyOp):
    name = "flow.tensor.alloca"


@op_definition
class TensorConstantOp(_TensorOp):
    name = "flow.tensor.constant"
    value = prop_def(DenseIntOrFPElementsAttr | DenseResourceAttr | NamedParameterAttr)
    result = result_def(TensorType)
    custom_directives = (TypedValue,)
    assembly_format = "attr-dict custom<TypedValue>($value, type($result))"

    def verify_(self) -> None:
        require(self.value.type == self.result.type, "the result must have the type of the value")


@op_definition
class TensorDynamicConstantOp(_TensorOp):
    """A constant whose type hides some of its sizes. Tests use it to get code for dynamic shapes."""

    name = "flow.tensor.dynamic_constant"
    value = prop_def(DenseIntOrFPElementsAttr | DenseResourceAttr)
    result = result_def(TensorType)
    assembly_format = "attr-dict $value `->` type($result)"

    def verify_(self) -> None:
        verify_compatible(self.value.type, self.result.type)


@op_definition
class TensorSplatOp(_TensorOp):
    name = "flow.tensor.splat"
    ELEMENT: ClassVar = VarConstraint("ELEMENT", AnyAttr())
    value = operand_def(ELEMENT)
    result_dims = var_operand_def(IndexType)
    result = result_def(TensorType.constr(ELEMENT))
    assembly_format = f"$value `:` {with_dims('result')} attr-dict-with-keyword"


class IdentityOp(_TensorOp):
    """Gives its operand. It only tells IREE where to keep the tensor, or what not to move."""

    TENSOR: ClassVar = VarConstraint("TENSOR", base(TensorType))
    source = operand_def(TENSOR)
    result_dims = var_operand_def(IndexType)
    result = result_def(TENSOR)


@op_definition
class TensorCloneOp(IdentityOp):
    name = "flow.tensor.clone"
    assembly_format = f"$source `:` {with_dims('result')} attr-dict-with-keyword"


class TensorTieShapeOp(TensorCloneOp):
    name = "flow.tensor.tie_shape"


@op_definition
class TensorBarrierOp(IdentityOp):
    name = "flow.tensor.barrier"
    target = prop_def()
    assembly_format = f"$source `:` {with_dims('result')} `on` $target attr-dict-with-keyword"


@op_definition
class TensorTransferOp(IdentityOp):
    name = "flow.tensor.transfer"
    target = prop_def()
    assembly_format = f"$source `:` {with_dims('result')} `to` $target attr-dict-with-keyword"


@op_definition
class TensorReshapeOp(_TensorOp):
    name = "flow.tensor.reshape"
    source = operand_def(TensorType)
    source_dims = var_operand_def(IndexType)
    result_dims = var_operand_def(IndexType)
    result = result_def(TensorType)
    irdl_options = SEGMENTS
    assembly_format = f"$source `:` {with_dims('source')} `->` {with_dims('result')} attr-dict-with-keyword"

    def verify_(self) -> None:
        _TensorOp.verify_(self)
        if not isinstance(self, TensorBitcastOp):
            verify_same_element(self.source.type, self.result.type)
            shapes = shape_of(self.source.type), shape_of(self.result.type)
            is_dynamic = DYNAMIC_INDEX in shapes[0] + shapes[1]
            require(is_dynamic or prod(shapes[0]) == prod(shapes[1]), "must keep the number of elements")


class TensorBitcastOp(TensorReshapeOp):
    name = "flow.tensor.bitcast"


@op_definition
class TensorSliceOp(_TensorOp):
    name = "flow.tensor.slice"
    source = operand_def(TensorType)
    source_dims = var_operand_def(IndexType)
    start_indices = var_operand_def(IndexType)
    lengths = var_operand_def(IndexType)
    result_dims = var_operand_def(IndexType)
    result = result_def(TensorType)
    irdl_options = SEGMENTS
    assembly_format = (
        "$source `[` $start_indices `for` $lengths `]` "
        f"`:` {with_dims('source')} `->` {with_dims('result')} attr-dict-with-keyword"
    )

    def verify_(self) -> None:
        _TensorOp.verify_(self)
        verify_same_element(self.source.type, self.result.type)
        for type in (self.source.type, self.result.type):
            verify_indices(type, self.start_indices)
            verify_indices(type, self.lengths)


@op_definition
class ElementLoadOp(_TensorOp):
    name = "flow.tensor.load"
    ELEMENT: ClassVar = VarConstraint("ELEMENT", AnyAttr())
    source = operand_def(TensorType.constr(ELEMENT))
    source_dims = var_operand_def(IndexType)
    indices = var_operand_def(IndexType)
    result = result_def(ELEMENT)
    irdl_options = SEGMENTS
    assembly_format = f"$source (`[` $indices^ `]`)? `:` {with_dims('source')} attr-dict-with-keyword"

    def verify_(self) -> None:
        _TensorOp.verify_(self)
        verify_indices(self.source.type, self.indices)


@op_definition
class ElementStoreOp(_TensorOp):
    name = "flow.tensor.store"
    ELEMENT: ClassVar = VarConstraint("ELEMENT", AnyAttr())
    TENSOR: ClassVar = VarConstraint("TENSOR", TensorType.constr(ELEMENT))
    value = operand_def(ELEMENT)
    target = operand_def(TENSOR)
    target_dims = var_operand_def(IndexType)
    indices = var_operand_def(IndexType)
    result = result_def(TENSOR)
    irdl_options = SEGMENTS
    assembly_format = (
        f"$value `,` $target (`[` $indices^ `]`)? `:` {with_dims('target')} attr-dict-with-keyword"
    )

    def verify_(self) -> None:
        _TensorOp.verify_(self)
        verify_indices(self.target.type, self.indices)


@irdl_custom_directive
class TiedToTarget(CustomDirective):
    """`%target as type`: the result reuses the storage of the op's first operand."""

    result: TypeDirective

    def parse(self, parser: Parser, state: ParsingState) -> None:
        parser.parse_unresolved_operand()
        parser.parse_keyword("as")
        self.result.set(state, [parser.parse_type()])

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(op.operands[0])
        printer.print_string(f" as {op.results[0].type}")


@op_definition
class TensorUpdateOp(_TensorOp):
    name = "flow.tensor.update"
    TENSOR: ClassVar = VarConstraint("TENSOR", base(TensorType))
    target = operand_def(TENSOR)
    target_dims = var_operand_def(IndexType)
    start_indices = var_operand_def(IndexType)
    update = operand_def(TensorType)
    update_dims = var_operand_def(IndexType)
    result = result_def(TENSOR)
    irdl_options = SEGMENTS
    custom_directives = (TiedToTarget,)
    assembly_format = (
        f"$update `,` $target `[` $start_indices `]` `:` {with_dims('update')} "
        "`->` custom<TiedToTarget>(type($result)) (`` `{` $target_dims^ `}`)? attr-dict-with-keyword"
    )

    def verify_(self) -> None:
        _TensorOp.verify_(self)
        verify_same_element(self.update.type, self.target.type)
        verify_indices(self.update.type, self.start_indices)
        verify_indices(self.target.type, self.start_indices)


OPS = (
    *(TensorEmptyOp, TensorAllocaOp, TensorConstantOp, TensorDynamicConstantOp, TensorSplatOp),
    *(TensorCloneOp, TensorTieShapeOp, TensorBarrierOp, TensorTransferOp, TensorReshapeOp, TensorBitcastOp),
    *(TensorSliceOp, TensorUpdateOp, ElementLoadOp, ElementStoreOp),
)
