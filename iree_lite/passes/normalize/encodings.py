"""Drop encodings, which change no value. Only a binding keeps its layout, since IREE fixed its bytes.

%e = iree_encoding.set_encoding %x                   =>   %x
%x = dispatch.tensor.load %b : <19x23xf32, #tiles>   =>   %t = dispatch.tensor.load %b : <2x23x16x1xf32>
                                                          %x = linalg.generic { tensor.extract %t }
dispatch.tensor.store %x, %b : <19x23xf32, #tiles>   =>   linalg.pack, and a store of that
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import DenseArrayBase, FunctionType, ModuleOp, NoneAttr, TensorType, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis.index import Index
from iree_lite.analysis.values import Slice, element_of
from iree_lite.dialects import hal
from iree_lite.dialects.dispatch_tensors import DispatchTensorType, TensorLoadOp, TensorStoreOp
from iree_lite.dialects.encoding import VALUE_ENCODINGS, ReencodeOp, Tiles, binding_tiles
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.base import Pass
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase, find, replace, users
from iree_lite.rewrite.generics import current_indices
from iree_lite.rewrite.retyping import retype
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.walking import all_ops
from iree_lite.target.machines import Options


def _is_encoded(type: Attribute) -> bool:
    tensor = type.tensor if isinstance(type, DispatchTensorType) else type
    return isinstance(tensor, TensorType) and isinstance(tensor.encoding, VALUE_ENCODINGS)


def _mentions_encoding(op: Operation) -> bool:
    signature = op.properties.get("function_type")
    types = (
        (*signature.inputs, *signature.outputs) if isinstance(signature, FunctionType) else op.result_types
    )
    return isinstance(op, ReencodeOp) or any(map(_is_encoded, types))


def _without_encoding(type: Attribute) -> Attribute:
    if isinstance(type, TensorType) and _is_encoded(type):
        return TensorType(type.element_type, type.shape, NoneAttr())
    return type


def _layout_properties(tiles: Tiles) -> dict[str, Attribute]:
    lists = {"inner_dims_pos": tiles.axes, "static_inner_tiles": tiles.sizes, "outer_dims_perm": tiles.order}
    return {name: DenseArrayBase.from_list(i64, numbers) for name, numbers in lists.items()}


def _pack(b: Builder, plain: SSAValue, tiles: Tiles, sizes: Sequence[Index]) -> SSAValue:
    element = element_of(plain.type)
    packed = shaped.empty(b, sizes, element)
    properties = {**_layout_properties(tiles), "operandSegmentSizes": shaped.segments(1, 1, 1, 0)}
    return b.pure(linalg.PackOp, [plain, packed, b.constant(0, element)], packed.type, **properties)


def _unpack(b: Builder, packed: SSAValue, tiles: Tiles, sizes: Sequence[Index]) -> SSAValue:
    """Unlike a linalg.unpack this is one generic, so its consumer can compute it a tile at a time."""
    plain, each = shaped.empty(b, sizes, element_of(packed.type)), AffineMap.identity(len(sizes))

    def element(_: list[SSAValue]) -> list[SSAValue]:
        point = current_indices(b, each)
        which_tile = [point[axis] // tiles.size_along(axis) for axis in tiles.order]
        within_tile = [point[axis] % tiles.size_along(axis) for axis in tiles.axes]
        return [shaped.load(b, packed, [*which_tile, *within_tile])]

    return shaped.generic(b, [], [(plain, each)], element).results[0]


def _whole_access(b: Builder, leading: Sequence[SSAValue], sizes: Sequence[Index]) -> tuple[list, dict]:
    """The operands and properties of a load or a store of all of a binding, whose shape is `sizes`."""
    box = Slice.whole(sizes)
    lists = {"dims": sizes, "offsets": box.offsets, "sizes": sizes, "strides": box.strides}
    operands, properties = shaped.index_lists(b, leading, **lists)
    del properties["static_dims"]
    return operands, properties


def _expose_tiles(subspan: hal.BindingSubspanOp, tiles: Tiles) -> None:
    """Give a binding the shape that it has in memory. Its loads unpack, and its stores pack."""
    b, type = Builder(subspan), subspan.result.type
    assert isinstance(type, DispatchTensorType)
    dynamic = map(b.facts.of, subspan.dynamic_dims)
    plain = [Index(size) if size >= 0 else next(dynamic) for size in type.tensor.get_shape()]
    packed = [
        *(plain[axis].ceildiv(tiles.size_along(axis)) for axis in tiles.order),
        *map(Index, tiles.sizes),
    ]

    tensor = TensorType(type.tensor.element_type, shaped.static_sizes(packed))
    offset = [] if subspan.byte_offset is None else [subspan.byte_offset]
    dims = shaped.dynamic_values(b, packed)
    properties = {**subspan.properties, "operandSegmentSizes": shaped.segments(len(offset), len(dims))}
    binding_type = type.new([type.access_mode, tensor])
    binding = b.create(hal.BindingSubspanOp, [*offset, *dims], [binding_type], (), **properties).result

    for access in users(subspan.result):
        b = Builder(access, b.facts)
        is_access = isinstance(access, TensorLoadOp | TensorStoreOp)
        if not is_access or b.facts.slice(access) != Slice.whole(plain):
            raise CompileError(access, "a binding that is laid out in tiles must be loaded or stored whole")
        if isinstance(access, TensorStoreOp):
            value = _pack(b, shaped.fitted(b, access.value, plain), tiles, packed)
            operands, properties = _whole_access(b, [value, binding], packed)
            b.create(access.__class__, operands, (), (), **properties)
            erase(access)
        else:
            operands, properties = _whole_access(b, [binding], packed)
            loaded = b.create(access.__class__, operands, [tensor], (), **properties).results[0]
            replace(access, [_unpack(b, loaded, tiles, plain)])
    erase(subspan)


def drop_encodings(module: ModuleOp) -> None:
    ops = all_ops(module)
    if not any(map(_mentions_encoding, ops)):
        return
    layouts = {op: binding_tiles(op, op.result.type) for op in ops if isinstance(op, hal.BindingSubspanOp)}
    for op in ops:
        is_access = isinstance(op, TensorLoadOp | TensorStoreOp)
        buffer = op.operands[isinstance(op, TensorStoreOp)] if is_access else None
        if buffer is not None and buffer.owner not in layouts and binding_tiles(op, buffer.type):
            raise CompileError(op, "only a hal.interface.binding.subspan may be laid out in tiles")

    retype(module, _without_encoding)
    for op in find(module, ReencodeOp):
        replace(op, op.operands[:1])
    for subspan, tiles in layouts.items():
        if tiles and subspan.parent is not None:
            _expose_tiles(subspan, tiles)


@dataclass(frozen=True)
class DropEncodings(Pass):
    """Drop the encodings of IREE's data tiling. A binding in tiles is unpacked and packed instead."""

    name = "drop-encodings"

    def run(self, module: ModuleOp, options: Options) -> None:
        drop_encodings(module)
