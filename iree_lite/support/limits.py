"""How large an input may be. The parser refuses more, so that later stages need not."""

from math import prod

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ComplexType,
    FunctionType,
    IntegerType,
    MemRefType,
    NoneAttr,
    NoneType,
    StridedLayoutAttr,
    TensorType,
    TupleType,
    UnrankedMemRefType,
    UnrankedTensorType,
    VectorType,
)
from xdsl.ir import Attribute

MAX_NESTING = 64  # Regions, attributes and types inside each other.
MAX_RANK = 32
MAX_VECTOR_ELEMENTS = 2**14
MAX_LANES = 2**12  # Of a vector that is compiled. Conversion to the LLVM dialect refuses more.
MAX_TENSOR_ELEMENTS = 2**40
MAX_INTEGER_BITS = 1024
MAX_DIGITS = 400  # Of an integer literal.
MAX_DATA_BYTES = 2**31 - 2**26  # Of an object's globals. Its code reaches them by offsets of 32 bits.
MAX_AFFINE_TERMS = 128  # In one result of a map.
MAX_ALIAS_USES = 256  # In the definition of an alias, counting those inside the aliases that it uses.


def why_unsupported(type: Attribute) -> str | None:
    """What is wrong with a builtin type whose parts have been checked."""
    if isinstance(type, IntegerType) and not 1 <= type.bitwidth <= MAX_INTEGER_BITS:
        return f"an integer type must have 1 to {MAX_INTEGER_BITS} bits"
    if isinstance(type, UnrankedTensorType | UnrankedMemRefType):
        return "unranked tensors and memrefs are not supported"
    if not isinstance(type, TensorType | MemRefType | VectorType):
        return None
    shape, element = type.get_shape(), type.element_type
    if len(shape) > MAX_RANK:
        return f"rank {len(shape)} is above the limit of {MAX_RANK}"
    limit = MAX_VECTOR_ELEMENTS if isinstance(type, VectorType) else MAX_TENSOR_ELEMENTS
    if prod(size for size in shape if size not in (0, DYNAMIC_INDEX)) > limit:
        return f"a {type.name} may have at most {limit} elements"
    if isinstance(element, TensorType | MemRefType | FunctionType | TupleType | NoneType):
        return f"{element} cannot be an element type"
    if isinstance(type, VectorType):
        if any(type.get_scalable_dims()):
            return "scalable vectors are not supported"
        if 0 in shape or isinstance(element, VectorType | ComplexType):
            return "a vector needs positive sizes and a scalar element type"
    if isinstance(type, MemRefType) and not isinstance(type.layout, NoneAttr):
        if not isinstance(type.layout, StridedLayoutAttr):
            return "a memref layout must be strided<[...], offset: ...>, or an affine map that is linear"
        strides = type.layout.get_strides()
        if len(strides) != len(shape):
            return f"a memref of rank {len(shape)} needs {len(shape)} strides"
        if any(abs(number or 0) >= 2**63 for number in (*strides, type.layout.get_offset())):
            return "strides and offsets must fit in 64 bits"
    return None
