"""Drop encodings, which change no value. Only a binding keeps its layout, since IREE fixed its bytes.

    %e = iree_encoding.set_encoding %x                   =>   %x
    %x = dispatch.tensor.load %b : <19x23xf32, #tiles>   =>   %t = dispatch.tensor.load %b : <2x23x16x1xf32>

tiled_values.py rewrites the ops between such a load and the stores.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import FunctionType, ModuleOp, NoneAttr, TensorType
from xdsl.ir import Attribute, Operation, SSAValue

from iree_lite.analysis.index import Index
from iree_lite.analysis.values import Slice, static_shape
from iree_lite.dialects import hal
from iree_lite.dialects.dispatch_tensors import DispatchTensorType, TensorLoadOp, TensorStoreOp
from iree_lite.dialects.encoding import VALUE_ENCODINGS, ReencodeOp, Tiles, binding_tiles
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.base import Pass
from iree_lite.passes.normalize.tiled_values import TiledValues, tiled_sizes
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase, erase_dead, find, replace, users
from iree_lite.rewrite.retyping import retype
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.walking import all_ops
from iree_lite.target.machines import Options


def _is_encoded(type: Attribute) -> bool:
    tensor = type.tensor if isinstance(type, DispatchTensorType) else type
    return isinstance(tensor, TensorType) and isinstance(tensor.encoding, VALUE_ENCODINGS)


def _mentions_encoding(op: Operation) -> bool:
    if isinstance(signature := op.properties.get("function_type"), FunctionType):
        return any(map(_is_encoded, (*signature.inputs, *signature.outputs)))
    return isinstance(op, ReencodeOp) or any(map(_is_encoded, op.result_types))


def _without_encoding(type: Attribute) -> Attribute:
    if isinstance(type, TensorType) and _is_encoded(type):
        return TensorType(type.element_type, type.shape, NoneAttr())
    return type


def _buffer_of(op: Operation) -> SSAValue | None:
    if isinstance(op, TensorLoadOp):
        return op.source
    return op.target if isinstance(op, TensorStoreOp) else None


class _TiledBinding:
    """A binding in tiles, and a new subspan of it that has the shape that it has in memory."""

    def __init__(self, subspan: hal.BindingSubspanOp, tiles: Tiles) -> None:
        if not all(_buffer_of(user) is subspan.result for user in users(subspan.result)):
            raise CompileError(subspan, "a binding that is laid out in tiles can only be loaded and stored")
        b, type = Builder(subspan), subspan.result.type
        assert isinstance(type, DispatchTensorType)
        dynamic = map(b.facts.of, subspan.dynamic_dims)
        self.tiles = tiles
        self.sizes = [Index(size) if size >= 0 else next(dynamic) for size in type.tensor.get_shape()]
        self.shape = tiled_sizes(tiles, self.sizes)
        self.tensor = TensorType(type.tensor.element_type, shaped.static_sizes(self.shape))

        offset = [] if subspan.byte_offset is None else [subspan.byte_offset]
        dims = shaped.dynamic_values(b, self.shape)
        properties = {**subspan.properties, "operandSegmentSizes": shaped.segments(len(offset), len(dims))}
        types = [type.new([type.access_mode, self.tensor])]
        self.buffer = b.create(hal.BindingSubspanOp, [*offset, *dims], types, (), **properties).result

    def _access_all(self, b: Builder, like: Operation, stored: Sequence[SSAValue]) -> Operation:
        box = Slice.whole(self.shape)
        lists = {"dims": box.sizes, "offsets": box.offsets, "sizes": box.sizes, "strides": box.strides}
        operands, properties = shaped.index_lists(b, [*stored, self.buffer], **lists)
        del properties["static_dims"]
        return b.create(type(like), operands, [] if stored else [self.tensor], (), **properties)

    def rewrite(self, access: Operation, values: TiledValues) -> None:
        """Replace a load or a store by one of tiles."""
        b = Builder(access)
        tensor = access.value if isinstance(access, TensorStoreOp) else access.results[0]
        if b.facts.slice(access) != Slice.whole(self.sizes) or len(static_shape(tensor)) != len(self.sizes):
            raise CompileError(access, "a binding that is laid out in tiles must be loaded or stored whole")
        if isinstance(access, TensorStoreOp):
            packed = values.pack(b, tensor, self.tiles, self.sizes)
            self._access_all(b, access, [shaped.cast(b, packed, self.tensor)])
            erase(access)
        else:
            [packed] = self._access_all(b, access, []).results
            replace(access, [values.unpack(b, packed, self.tiles, self.sizes)])


def _expose_tiles(function: Operation, layouts: Mapping[hal.BindingSubspanOp, Tiles]) -> None:
    values = TiledValues()
    bindings: dict[SSAValue | None, _TiledBinding] = {}
    for op in find(function, Operation):
        if isinstance(op, hal.BindingSubspanOp) and op in layouts:
            bindings[op.result] = _TiledBinding(op, layouts[op])
        elif isinstance(op, linalg.StructuredOp):
            values.split(op)
        elif binding := bindings.get(_buffer_of(op)):
            binding.rewrite(op, values)
    erase_dead([function])


def drop_encodings(module: ModuleOp) -> None:
    ops = all_ops(module)
    if not any(map(_mentions_encoding, ops)):
        return
    subspans = [op for op in ops if isinstance(op, hal.BindingSubspanOp)]
    layouts = {op: tiles for op in subspans if (tiles := binding_tiles(op, op.result.type))}
    for op in ops:
        if (buffer := _buffer_of(op)) and buffer.owner not in layouts and binding_tiles(op, buffer.type):
            raise CompileError(op, "only a hal.interface.binding.subspan may be laid out in tiles")

    functions = dict.fromkeys(subspan.function for subspan in layouts)
    retype(module, _without_encoding)
    for op in find(module, ReencodeOp):
        replace(op, op.operands[:1])
    for function in functions:
        _expose_tiles(function, layouts)


@dataclass(frozen=True)
class DropEncodings(Pass):
    """Drop the encodings of IREE's data tiling. A binding in tiles gets the shape that it has in memory."""

    name = "drop-encodings"

    def run(self, module: ModuleOp, options: Options) -> None:
        drop_encodings(module)
