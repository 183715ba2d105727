"""Give a function tensors in the place of the buffer views and fences of IREE's calling convention.

func.func @f(%view, %wait, %signal) {                 func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %x = hal.tensor.import wait(%wait) => %view           ...
  ...                                           =>      return %y
  %z = hal.tensor.barrier join(%y) => %signal         }
  return (hal.tensor.export %z)
}
"""

import re

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    IntegerAttr,
    IntegerType,
    StringAttr,
    TensorType,
    UnitAttr,
    i1,
    i8,
)
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.rewriter import Rewriter

from iree_lite.analysis.arguments import OUTPUT
from iree_lite.analysis.signature import UNUSED
from iree_lite.dialects import hal_host, new_context
from iree_lite.dialects.hal_attributes import BufferType, BufferViewType, FenceType
from iree_lite.dialects.upstream import func, tensor
from iree_lite.dialects.upstream.common import element_of, may_be_equal, shape_of
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import INDEX, Builder
from iree_lite.rewrite.editing import erase, find, replace, users
from iree_lite.support.attribute_parsing import AttributeParser
from iree_lite.support.diagnostics import CompileError, warning
from iree_lite.support.names import NAME
from iree_lite.support.walking import all_ops

_Handle = BufferType | BufferViewType | FenceType
_NOTHING = TensorType(i8, [0])
"""The type of an argument that nothing reads, and whose own type is lost. It keeps its place in C."""
_DECLARED_TYPE = re.compile(r"(?:\(|, )%.*?: (?=[a-z!])")


def _declared_type(function: func.FuncOp, position: int) -> TensorType | None:
    """The type that an argument had before IREE wrapped the function, which it notes as text."""
    reflection = function.attributes.get("iree.reflection")
    note = reflection.data.get("iree.abi.declaration") if isinstance(reflection, DictionaryAttr) else None
    text = note.data.partition(") -> ")[0] if isinstance(note, StringAttr) else ""
    starts = [match.end() for match in _DECLARED_TYPE.finditer(text)]
    if len(starts) != len(function.function_type.inputs):
        return None
    try:
        type = AttributeParser(new_context(), text[starts[position] :], "").parse_type()
    except Exception:  # xDSL raises anything when given nonsense.
        return None
    return type if isinstance(type, TensorType) else None


def _callers_type(op: Operation, encoding: TensorType, value: SSAValue) -> TensorType:
    """The type in which a value is imported or exported: its own elements, in the shape that is declared."""
    assert isinstance(value.type, TensorType)
    if not may_be_equal(shape_of(encoding), shape_of(value.type)) or getattr(op, "byte_offset", None):
        raise CompileError(op, f"{op.name} is only supported without an offset or a change of shape")
    old, new = element_of(encoding), element_of(value.type)
    only_sign = isinstance(old, IntegerType) and isinstance(new, IntegerType) and old.bitwidth == new.bitwidth
    is_boolean = {old, new} <= {i1, i8}
    if not (old == new or only_sign or is_boolean):
        raise CompileError(op, f"{op.name} cannot take {old} for {new}")
    return TensorType(new, encoding.shape, value.type.encoding)


def _import(function: func.FuncOp, view: BlockArgument) -> bool:
    """Turn an argument into the tensor that it holds. Returns whether its type is known."""
    imports = [op for op in users(view) if isinstance(op, hal_host.TensorImportOp)]
    types = {_callers_type(op, op.target_encoding, op.target) for op in imports}
    if not types and (declared := _declared_type(function, view.index)):
        types = {declared}
    if not types and not view.first_use:
        Rewriter.replace_value_with_new_type(view, _NOTHING)
        return False
    readers = hal_host.TensorImportOp | hal_host.BufferViewDimOp | func.ReturnOp
    if len(types) != 1 or not all(isinstance(op, readers) for op in users(view)):
        hint = "; a model keeps its types with --iree-torch-emit-async-entry-points=false" * (not types)
        raise CompileError(function, f"each buffer view must be imported as one type of tensor{hint}")

    argument = Rewriter.replace_value_with_new_type(view, types.pop())
    for op in users(argument):
        if isinstance(op, hal_host.BufferViewDimOp):
            b = Builder(op)
            size = b.pure(tensor.DimOp, [argument, b.constant(op.index.value.data)], INDEX)
            Rewriter.replace_op(op, [], [size])
    for op in imports:
        replace(op, [argument])
    return True


def _return_aliased(function: func.FuncOp, alias: hal_host.TensorAliasOp) -> int | None:
    """A tensor that is to be left in an argument becomes a result. Returns its number, if it has just one."""
    ends = list(find(function, func.ReturnOp))

    def positions(end: func.ReturnOp) -> set[int]:
        exports = hal_host.TensorExportOp
        sources = (x.owner.operands[0] if isinstance(x.owner, exports) else x for x in end.operands)
        return {number for number, source in enumerate(sources) if source is alias.result}

    if any(alias.storage in end.operands for end in ends):
        raise CompileError(alias, "a buffer that is written cannot be returned; export the tensor instead")
    if not all(map(positions, ends)):
        if len(ends) != 1 or alias.parent is not ends[0].parent:
            raise CompileError(alias, "a tensor that is not returned can only be aliased in the last block")
        problem = f"the buffer is not written; its new contents are result {len(ends[0].operands)}"
        warning(alias, f"{problem}, for which a caller may pass that same buffer")
        ends[0].operands = [*ends[0].operands, alias.result]
    return min(set.intersection(*map(positions, ends)), default=None) if ends else None


def _note_label(marks: dict[str, Attribute], label: StringAttr | None) -> None:
    """Keep the name under which a tensor is imported or exported, unless IREE made it up."""
    if label and label.data and not re.fullmatch(r"(in|out)put ?\d+", label.data):
        marks.setdefault(NAME, label)


def _marks(dictionaries: ArrayAttr[DictionaryAttr] | None, count: int) -> list[dict[str, Attribute]]:
    return [dict(each.data) for each in dictionaries or [DictionaryAttr({})] * count]


def _as_dictionaries(marks: list[dict[str, Attribute]]) -> ArrayAttr[DictionaryAttr] | None:
    return ArrayAttr(map(DictionaryAttr, marks)) if any(marks) else None


def _check_unwrapped(function: func.FuncOp) -> None:
    """Buffer views and fences have no counterpart inside a function, so none may pass between its blocks."""
    for block in list(function.body.blocks)[1:]:
        if any(isinstance(type, _Handle) for type in block.arg_types):
            raise CompileError(block.first_op, "a block cannot take a buffer view or a fence; pass tensors")
    for end in find(function, func.ReturnOp):
        if tuple(end.operand_types) != function.function_type.outputs.data:
            raise CompileError(end, "each return of a function must export the same types of tensor")


def has_buffer_views(function: func.FuncOp) -> bool:
    values = (value for op in all_ops(function) for value in op.results)
    types = (*function.function_type.inputs, *(value.type for value in values))
    return any(isinstance(type, _Handle) for type in types)


def unwrap_buffer_views(function: func.FuncOp) -> None:
    """For a function that has a body."""
    for op in find(function, hal_host.FenceSignalOp):
        erase(op)
    for op in find(function, (hal_host.TensorBarrierOp, hal_host.TensorTransientsOp)):
        Rewriter.replace_op(op, [], op.operands[: len(op.results)])

    entry = function.body.blocks[0]
    marks = _marks(function.arg_attrs, len(entry.args))
    result_marks = _marks(function.res_attrs, len(function.function_type.outputs))
    for op in find(function, hal_host.TensorAliasOp):
        number = _return_aliased(function, op)
        tie = None if number is None else IntegerAttr(number, INDEX)
        if tie is not None and op.storage.owner is entry and all(each.get(OUTPUT) != tie for each in marks):
            marks[entry.args.index(op.storage)][OUTPUT] = tie
        Rewriter.replace_op(op, [], [op.source])
    for op in find(function, hal_host.TensorExportOp):
        for use in op.target.uses:
            if isinstance(use.operation, func.ReturnOp):
                _note_label(result_marks[use.index], op.label)
        type = _callers_type(op, op.source_encoding, op.source)
        op.target.replace_all_uses_with(shaped.cast(Builder(op), op.source, type))
        erase(op)

    for op in find(function, hal_host.TensorImportOp):
        if op.source.owner is entry:
            _note_label(marks[entry.args.index(op.source)], op.label)
    for position, argument in enumerate(entry.args):
        if isinstance(argument.type, BufferType | BufferViewType) and not _import(function, argument):
            marks[position][UNUSED] = UnitAttr()
    for argument in reversed(entry.args):
        if isinstance(argument.type, FenceType) and not argument.first_use:
            del marks[argument.index]
            entry.erase_arg(argument)

    ends = (end.operand_types for end in find(function, func.ReturnOp))
    outputs = next(ends, function.function_type.outputs.data)
    function.function_type = FunctionType.from_lists(entry.arg_types, outputs)
    function.arg_attrs = _as_dictionaries(marks)
    function.res_attrs = _as_dictionaries(result_marks + [{}] * (len(outputs) - len(result_marks)))
    for name in ("iree.abi.stub", "iree.abi.model", "iree.reflection"):  # These describe the old type.
        function.attributes.pop(name, None)
    _check_unwrapped(function)
