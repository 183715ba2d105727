"""Turn tensors whose elements share bytes into tensors of bytes, and generics that unpack and pack them.

    func @f(%w: tensor<8x32xi4, #iree_encoding.packed_storage>)    =>   func @f(%bytes: tensor<8x16xi8>)
                                                                          %w = linalg.generic {
                                                                            %bytes[i, j / 2] >> j % 2 * 4 }

That covers arguments and results with packed storage, a dispatch's bindings, bitcasts between widths, and
constants, so that narrow weights stay small. Afterwards every element has a byte or more of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd, prod
from typing import Any

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AnyFloat,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    FunctionType,
    IntegerType,
    MemRefType,
    ModuleOp,
    TensorType,
    i8,
)
from xdsl.ir import Attribute, Operation, SSAValue, Use
from xdsl.rewriter import Rewriter

from iree_lite.analysis.index import Index, product
from iree_lite.analysis.values import bits_of, bytes_of, constant_of, element_of, is_tensor, static_shape
from iree_lite.dialects.upstream import arith, func, tensor
from iree_lite.dialects.upstream.common import shape_of
from iree_lite.passes.base import Pass
from iree_lite.passes.normalize import packed_bindings as bindings
from iree_lite.rewrite import bits
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase, find, replace
from iree_lite.rewrite.retyping import retype
from iree_lite.support import mapped
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.raw_data import packed_data
from iree_lite.support.walking import all_ops
from iree_lite.target.machines import Options
from iree_lite.target.packing import bitcast_widths, has_packed_storage, has_whole_rows, packed_bits

MAX_UNPACKED_ELEMENTS = 256
"""A constant of more elements is packed. In a smaller one, unpacking would take more room than it saves."""
_SUBSPAN = "hal.interface.binding.subspan"
_BITCASTS = ("flow.tensor.bitcast", "iree_tensor_ext.bitcast")


def _plain(type: Attribute) -> Attribute:
    """The type without `#iree_encoding.packed_storage`."""
    return TensorType(element_of(type), shape_of(type)) if has_packed_storage(type) else type


def _check_encodings(function: func.FuncOp) -> bool:
    """Refuse packed storage that is not supported. Returns whether the function has any."""
    passed = [*function.function_type.inputs, *function.function_type.outputs]
    places = [(function, type) for type in passed]
    places += [(op, type) for op in all_ops(function) for type in op.result_types]
    encoded = [(op, type) for op, type in places if has_packed_storage(getattr(type, "tensor", type))]
    for op, type in encoded:
        contents, width = getattr(type, "tensor", type), packed_bits(type)
        if width is None and bits_of(contents) != 8 * bytes_of(contents):
            raise CompileError(
                op, f"packed storage is supported for 1, 2 and 4 bits, not {element_of(contents)}"
            )
        is_dynamic_argument = op is function and contents is type and DYNAMIC_INDEX in shape_of(type)
        if width and is_dynamic_argument and not has_whole_rows(shape_of(type), width):
            raise CompileError(op, f"{type} cannot be passed: with a dynamic size, rows must be whole bytes")
    return bool(encoded)


def _redirect(uses: Sequence[Use], value: SSAValue, source: SSAValue, widths: tuple[int, int]) -> None:
    """Give `uses` a tensor that was split from `source`.

    A tensor.extract reads the source instead, so that a table is not unpacked whole for a few look-ups.
    """
    for use in uses:
        op, b = use.operation, Builder(use.operation)
        if isinstance(op, tensor.ExtractOp):
            position, sizes = [b.facts.of(index) for index in op.operands[1:]], b.facts.shape(value)
            element = bits.piece_at(b, source, position, sizes, element_of(value.type), widths)
            Rewriter.replace_op(op, [], [element])
        else:
            op.operands[use.index] = value
    if not value.first_use and isinstance(value.owner, Operation):
        Rewriter.erase_op(value.owner)


def _unpack(b: Builder, uses: Sequence[Use], packed: SSAValue, type: Attribute, width: int) -> None:
    """Give `uses` a tensor of `type`, whose bytes are in `packed`."""
    shape = shape_of(type)
    sizes = [b.facts.shape(packed)[axis] if n == DYNAMIC_INDEX else Index(n) for axis, n in enumerate(shape)]
    _redirect(uses, bits.split(b, packed, sizes, element_of(type), (8, width)), packed, (8, width))


# Functions and calls


def _passed(type: Attribute) -> Attribute:
    """The type in which a value crosses a call."""
    width = packed_bits(type) if has_packed_storage(type) else None
    return _plain(type) if width is None else TensorType(i8, bindings.byte_shape(shape_of(type), width))


def _pack_operands(op: Operation, types: Sequence[Attribute]) -> None:
    b = Builder(op)
    for number, type in enumerate(types):
        if has_packed_storage(type) and (width := packed_bits(type)):
            op.operands[number] = bindings.packed(b, op.operands[number], width, shape_of(type))


def _unpack_values(values: Sequence[SSAValue], types: Sequence[Attribute], before: Operation) -> None:
    """Turn arguments of a function, or results of a call, that had these types into bytes."""
    for value, type in zip(values, types):
        if has_packed_storage(type) and (width := packed_bits(type)):
            packed = Rewriter.replace_value_with_new_type(value, _passed(type))
            _unpack(Builder(before), list(packed.uses), packed, type, width)


def _drop_encodings(function: func.FuncOp) -> None:
    casts = [op for op in find(function, tensor.CastOp) if op.operand_types != op.result_types]
    retype(function, _plain)
    for op in casts:
        if op.operand_types == op.result_types:  # It would stand in the way of fusion.
            Rewriter.replace_op(op, [], [op.operands[0]])


def _convert_signatures(function: func.FuncOp) -> None:
    """Pass bytes in the place of each tensor with packed storage, and drop the encoding everywhere."""
    inputs, outputs = function.function_type.inputs.data, function.function_type.outputs.data
    calls = [(call, call.operand_types, call.result_types) for call in find(function, func.CallOp)]
    _drop_encodings(function)
    for call, operand_types, result_types in calls:
        assert call.next_op is not None
        _pack_operands(call, operand_types)
        _unpack_values(call.results, result_types, call.next_op)
    for end in find(function, func.ReturnOp):
        _pack_operands(end, outputs)
    entry = function.body.first_block
    if entry is not None and entry.first_op is not None:
        _unpack_values(entry.args, inputs, entry.first_op)
    passed_inputs = [*map(_passed, inputs)] if entry is None else entry.arg_types
    function.function_type = FunctionType.from_lists(passed_inputs, [*map(_passed, outputs)])


# Bindings, bitcasts and constants


def _convert_bindings(function: func.FuncOp) -> None:
    subspans: list[Any] = [op for op in all_ops(function) if op.name == _SUBSPAN]
    entry = function.body.first_block
    arguments = [value for value in entry.args if hasattr(value.type, "tensor")] if entry else []
    racing = []
    for value in (*arguments, *(op.result for op in subspans)):
        if (width := packed_bits(value.type, is_binding=True)) is None:
            continue
        if isinstance(value.type, MemRefType):
            bindings.unpack_memref_binding(value.owner, width, subspans)  # pyright: ignore[reportArgumentType]
        else:
            racing += bindings.unpack_binding(value, width)
    bindings.serialize(function, racing)
    if entry and arguments:
        function.function_type = FunctionType.from_lists(entry.arg_types, function.function_type.outputs.data)


def _bitcast(op: Operation) -> None:
    source, result, b = op.operands[0], op.results[0], Builder(op)
    element = element_of(result.type)
    if not all(isinstance(element_of(value.type), IntegerType | AnyFloat) for value in (source, result)):
        raise CompileError(op, "a bitcast is only supported between integers and floats")
    if (widths := bitcast_widths(source.type, result.type)) is None:
        raise CompileError(op, f"{source.type} and {result.type} do not have the same number of bits")
    sizes = b.facts.merge(static_shape(result), getattr(op, "result_dims"))  # noqa: B009
    common = gcd(*widths)
    if common not in widths:  # Go by way of pieces that both are made of.
        count = product(b.facts.shape(source)) * (widths[0] // common)
        source = bits.split(b, source, [count], IntegerType(common), (widths[0], common))
        widths = common, widths[1]
    value = bits.reinterpret(b, source, sizes, element, widths)
    if widths[0] > widths[1] and value.type == result.type:
        _redirect(list(result.uses), value, source, widths)
    replace(op, [value])


def _pack_constant(op: arith.ConstantOp) -> None:
    shape, width = static_shape(op.result), bits_of(op.result.type)
    is_narrow = is_tensor(op.result) and width in (2, 4) and isinstance(op.value, DenseIntOrFPElementsAttr)
    if not is_narrow or prod(shape) <= MAX_UNPACKED_ELEMENTS or constant_of(op.result) is not None:
        return
    assert isinstance(op.value, DenseIntOrFPElementsAttr)
    b, type = Builder(op), TensorType(i8, bindings.byte_shape(shape, width))
    data = mapped.converted(op.value.data.data, type.element_count(), lambda part: packed_data(part, width))
    literal = DenseIntOrFPElementsAttr(type, BytesAttr(data))
    packed = b.create(arith.ConstantOp, [], [type], value=literal).results[0]
    _unpack(b, list(op.result.uses), packed, op.result.type, width)
    erase(op)


def refuse_packed(function: func.FuncOp) -> None:
    """For a pass that would give each element a byte: fail if the function's caller lays them out packed."""
    passed = [*function.function_type.inputs, *function.function_type.outputs]
    bound = [op.results[0].type for op in all_ops(function) if op.name == _SUBSPAN]
    if any(map(packed_bits, passed)) or any(packed_bits(type, is_binding=True) for type in bound):
        raise CompileError(function, "some of its elements share bytes; run --unpack-elements first")


@dataclass(frozen=True)
class UnpackElements(Pass):
    """Turn tensors of 1, 2 and 4 bits that share bytes, and bitcasts, into generics on whole bytes."""

    name = "unpack-elements"

    def run(self, module: ModuleOp, options: Options) -> None:
        for function in find(module, func.FuncOp):
            is_encoded = _check_encodings(function)
            for op in [op for op in all_ops(function) if op.name in _BITCASTS]:
                if op.parent is not None:
                    _bitcast(op)
            _convert_bindings(function)
            if is_encoded:
                _convert_signatures(function)
            for op in find(function, arith.ConstantOp):
                _pack_constant(op)
