"""IREE's encodings. One says how a tensor may be laid out in memory, and changes none of its values."""

from dataclasses import dataclass
from typing import Any, ClassVar

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    IndexType,
    IntegerAttr,
    NoneAttr,
    TensorType,
)
from xdsl.ir import Attribute, Dialect, Operation, ParametrizedAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    operand_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure

from iree_lite.dialects.codegen import CPUEncodingResolverAttr
from iree_lite.dialects.common import SEGMENTS, with_dims
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.dispatch_tensors import verify_dynamic_dims
from iree_lite.dialects.records import RecordAttr
from iree_lite.dialects.upstream.common import require, shape_of, verify_compatible
from iree_lite.support.diagnostics import CompileError


@irdl_attr_definition
class EncodingAttr(RecordAttr):
    """What a tensor is used for, such as the left operand of a matmul. It leaves the layout open."""

    name = "iree_encoding.encoding"
    FIELDS: ClassVar = {
        "operand_index": int | IntegerAttr,
        "op_type": str,
        "element_types": tuple | ArrayAttr,
        "original_element_type": str,
        "user_indexing_maps": tuple | ArrayAttr,
        "iteration_sizes": tuple,
    }
    REQUIRED = ("operand_index",)


@irdl_attr_definition
class LayoutAttr(RecordAttr):
    """`<[layout, ...]>`: the layout that IREE chose, for each of its targets."""

    name = "iree_encoding.layout"
    FIELDS: ClassVar = {0: tuple}
    REQUIRED = (0,)


@irdl_attr_definition
class IdentityAttr(ParametrizedAttribute):
    """The dense row-major layout."""

    name = "iree_encoding.identity"


@irdl_attr_definition
class PackedStorageAttr(ParametrizedAttribute):
    """Elements narrower than a byte share bytes."""

    name = "iree_encoding.packed_storage"


@dataclass(frozen=True)
class Tiles:
    """A layout in tiles, as linalg.pack makes it. Zeros fill the last tile along each axis."""

    axes: tuple[int, ...]
    sizes: tuple[int, ...]
    """The size of a tile along each of `axes`, which is also the shape of a tile in memory."""
    order: tuple[int, ...]
    """The axes along which tiles follow each other, outermost first."""

    def size_along(self, axis: int) -> int:
        return self.sizes[self.axes.index(axis)] if axis in self.axes else 1


_TILE_FIELDS = ("innerDimsPos", "innerTileSizes", "outerDimsPerm")


def _numbers(array: Attribute) -> tuple[int, ...] | None:
    if not isinstance(array, ArrayAttr) or not all(isinstance(item, IntegerAttr) for item in array):
        return None
    return tuple(item.value.data for item in array)


def _resolved_tiles(layout: LayoutAttr, rank: int) -> Tiles | None:
    """The tiles that a layout names, or None if it says anything more, or anything else."""
    resolvers = set(layout.data.get(0))
    if len(resolvers) != 1 or not isinstance(resolver := resolvers.pop(), CPUEncodingResolverAttr):
        return None
    info = resolver.data.get("configuration", DictionaryAttr({})).data.get("encoding_info")
    if not isinstance(info, DictionaryAttr) or not set(info.data) <= set(_TILE_FIELDS):
        return None
    axes, sizes, order = (_numbers(info.data.get(field, ArrayAttr([]))) for field in _TILE_FIELDS)
    if axes is None or sizes is None or order is None:
        return None

    order = order or tuple(range(rank))
    is_permutation = sorted(order) == list(range(rank))
    has_distinct_axes = len(sizes) == len(axes) == len(set(axes) & set(order))
    is_valid = is_permutation and has_distinct_axes and all(size > 0 for size in sizes)
    return Tiles(axes, sizes, order) if is_valid else None


def binding_tiles(op: Operation, buffer: Attribute) -> Tiles | None:
    """How a buffer that `op` uses is tiled, or None if it is in row-major order.

    Raises an error for a binding whose layout is not known. A buffer of a flow-level dispatch has no
    layout yet, so there it is ours to choose.
    """
    tensor: Any = getattr(buffer, "tensor", None)
    encoding = getattr(tensor, "encoding", NoneAttr())
    if isinstance(encoding, LayoutAttr):
        if tiles := _resolved_tiles(encoding, len(shape_of(tensor))):
            return tiles
        raise CompileError(op, "the layout of a binding must be tiles of fixed sizes, for one CPU")
    if isinstance(encoding, EncodingAttr) and op.name == "hal.interface.binding.subspan":
        raise CompileError(op, "the encoding of this binding does not say how it is laid out")
    return None


class ReencodeOp(IRDLOperation):
    """Gives the values of its first operand under another encoding."""

    result = result_def(TensorType)
    traits = traits_def(Pure())

    def verify_(self) -> None:
        source = self.operands[0].type
        require(isinstance(source, TensorType), "needs a tensor")
        verify_compatible(source, self.result.type)


_ENCODING_DIMS = "(`encoding_dims` `` `{` $encoding_dims^ `}`)?"


@op_definition
class SetEncodingOp(ReencodeOp):
    name = "iree_encoding.set_encoding"
    source = operand_def(TensorType)
    encoding_dims = var_operand_def(IndexType)
    assembly_format = f"attr-dict $source {_ENCODING_DIMS} `:` type($source) `->` type($result)"


@op_definition
class UnsetEncodingOp(ReencodeOp):
    name = "iree_encoding.unset_encoding"
    source = operand_def(TensorType)
    result_dims = var_operand_def(IndexType)
    encoding_dims = var_operand_def(IndexType)
    irdl_options = SEGMENTS
    assembly_format = f"attr-dict $source {_ENCODING_DIMS} `:` type($source) `->` {with_dims('result')}"

    def verify_(self) -> None:
        ReencodeOp.verify_(self)
        verify_dynamic_dims(self.result_types, self.result_dims)


@op_definition
class TensorEncodeOp(ReencodeOp):
    """Either of the two above, in host code."""

    name = "flow.tensor.encode"
    operand = operand_def(TensorType)
    operand_dims = var_operand_def(IndexType)
    result_dims = var_operand_def(IndexType)
    irdl_options = SEGMENTS
    assembly_format = f"$operand `:` {with_dims('operand')} `->` {with_dims('result')} attr-dict-with-keyword"


VALUE_ENCODINGS = (EncodingAttr, LayoutAttr, IdentityAttr)

Encoding = Dialect("iree_encoding", [SetEncodingOp, UnsetEncodingOp], [*VALUE_ENCODINGS, PackedStorageAttr])
