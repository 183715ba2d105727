"""The bufferization dialect's ops between tensors and memrefs of any layout."""

from xdsl.dialects import bufferization as stock
from xdsl.dialects.builtin import MemRefType, TensorType, UnitAttr
from xdsl.ir import Attribute
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    opt_prop_def,
    opt_result_def,
    result_def,
    traits_def,
)
from xdsl.traits import MemoryAllocEffect, MemoryReadEffect, NoMemoryEffect

from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream.common import (
    WritesIfMemRef,
    dialect_of,
    require,
    shape_of,
    verify_compatible,
    verify_dynamic_sizes,
    verify_same_element,
    verify_types,
)


def _verify_same_shape(first: Attribute, second: Attribute) -> None:
    verify_same_element(first, second)
    require(shape_of(first) == shape_of(second), "shapes of {} and {} differ", first, second)


class AllocTensorOp(stock.AllocTensorOp):
    traits = traits_def(MemoryAllocEffect())

    def verify_(self) -> None:
        super().verify_()
        if self.copy is None:
            verify_dynamic_sizes(self.tensor.type, self.dynamic_sizes)
        else:
            require(not self.dynamic_sizes, "takes its sizes from the tensor that it copies")


@op_definition
class ToTensorOp(IRDLOperation):
    name = "bufferization.to_tensor"
    memref = operand_def(MemRefType)
    tensor = result_def(TensorType)
    restrict = opt_prop_def(UnitAttr)
    writable = opt_prop_def(UnitAttr)
    traits = traits_def(MemoryReadEffect())
    assembly_format = stock.ToTensorOp.assembly_format

    def verify_(self) -> None:
        _verify_same_shape(self.memref.type, self.tensor.type)


@op_definition
class ToBufferOp(IRDLOperation):
    name = "bufferization.to_buffer"
    tensor = operand_def(TensorType)
    memref = result_def(MemRefType)
    read_only = opt_prop_def(UnitAttr)
    traits = traits_def(NoMemoryEffect())
    assembly_format = "$tensor (`read_only` $read_only^)? attr-dict `:` type($tensor) `to` type($memref)"

    def verify_(self) -> None:
        _verify_same_shape(self.tensor.type, self.memref.type)


@op_definition
class MaterializeInDestinationOp(IRDLOperation):
    name = "bufferization.materialize_in_destination"
    source = operand_def(TensorType)
    dest = operand_def(TensorType | MemRefType)
    result = opt_result_def(TensorType)
    restrict = opt_prop_def(UnitAttr)
    writable = opt_prop_def(UnitAttr)
    traits = traits_def(WritesIfMemRef())
    assembly_format = stock.MaterializeInDestinationOp.assembly_format

    def verify_(self) -> None:
        verify_compatible(self.source.type, self.dest.type)
        into_memref = isinstance(self.dest.type, MemRefType)
        verify_types("results", self.result_types, [] if into_memref else [self.dest.type])
        require((self.writable is not None) == into_memref, "is 'writable' exactly when it writes a memref")
        require(self.restrict is None or into_memref, "is only 'restrict' when it writes a memref")


Bufferization = dialect_of("bufferization", globals())
