"""Turn the globals that change into the module's state.

    util.global mutable @n = 1 : i32         memref.global @n : memref<i32> {iree_lite.context = "state"}
    util.initializer { ... }           =>    func.func private @initialize_state() {iree_lite.initializer} {
    util.global.store %x, @n                   store 1 in @n; call @initializer_0()
                                             }
                                             memref.store %x, (memref.get_global @n)

A tensor is loaded by bufferization.to_tensor and stored by materialize_in_destination. Both mean a copy,
which bufferization leaves out wherever it can.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    MemRefType,
    ModuleOp,
    ShapedType,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    UnitAttr,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from iree_lite.analysis.context import CONTEXT, INITIALIZER, INITIALIZER_NAME, STATE
from iree_lite.dialects import util
from iree_lite.dialects.upstream import func, memref
from iree_lite.dialects.upstream.common import element_of, may_be_equal, shape_of
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find, replace
from iree_lite.support.diagnostics import CompileError
from iree_lite.target.elements import find_element


def can_be_read_as(held: Attribute, wanted: Attribute) -> bool:
    """The type of a tensor's load or store may know more or less about its shape than the global does."""
    if not isinstance(held, TensorType) or not isinstance(wanted, TensorType):
        return held == wanted
    same_elements = (held.element_type, held.encoding) == (wanted.element_type, wanted.encoding)
    return same_elements and may_be_equal(held.get_shape(), wanted.get_shape())


def _buffer_type(definition: Any) -> MemRefType:
    type, name = definition.type, definition.sym_name.data
    if isinstance(type, ShapedType) != isinstance(type, TensorType) or not find_element(type):
        raise CompileError(definition, f"@{name} changes, so it must hold a number or a tensor, not {type}")
    if DYNAMIC_INDEX in shape_of(type):
        cure = "give it its largest shape, and keep the size in another global"
        raise CompileError(definition, f"@{name} changes, so it needs a static shape; {cure}")
    return MemRefType(element_of(type), shape_of(type))


def _buffer(b: Builder, definition: Any) -> SSAValue:
    name = SymbolRefAttr(definition.sym_name.data)
    return b.create(memref.GetGlobalOp, [], [_buffer_type(definition)], name=name).results[0]


def _store(b: Builder, value: SSAValue, definition: Any) -> None:
    if isinstance(value.type, TensorType):
        shaped.materialize(b, value, _buffer(b, definition))
    else:
        b.create(memref.StoreOp, [value, _buffer(b, definition)])


def convert_access(access: Operation, definition: Any) -> None:
    """Replace a load or a store."""
    b, [value] = Builder(access), access.results or access.operands
    if not can_be_read_as(definition.type, value.type):
        raise CompileError(access, f"@{definition.sym_name.data} holds {definition.type}, not {value.type}")
    if not access.results:
        _store(b, value, definition)
        Rewriter.erase_op(access)
    elif isinstance(value.type, TensorType):
        replace(access, [shaped.to_tensor(b, _buffer(b, definition))])
    else:
        replace(access, b.create(memref.LoadOp, [_buffer(b, definition)], [value.type]).results)


def _free_names(module: ModuleOp, stem: str) -> Iterator[str]:
    taken = {op.get_attr_or_prop("sym_name") for op in module.ops}
    names = (f"{stem}_{number}" if number else stem for number in count())
    return (name for name in names if StringAttr(name) not in taken)


def _as_function(initializer: util.InitializerOp, name: str) -> func.FuncOp:
    for end in find(initializer, util.ReturnOp):
        Builder(end).insert(func.ReturnOp())
        Rewriter.erase_op(end)
    function = func.FuncOp(name, ((), ()), initializer.detach_region(initializer.body), "private")
    Builder(initializer).insert(function)
    Rewriter.erase_op(initializer)
    return function


def define_state(
    module: ModuleOp,
    definitions: Sequence[Any],
    initializers: Sequence[util.InitializerOp],
    first_value: Callable[[Builder, Any], SSAValue],
) -> None:
    """Replace the globals and the initializers, whose loads and stores are already converted."""
    body = Block([end := func.ReturnOp()])
    function = func.FuncOp(next(_free_names(module, INITIALIZER_NAME)), ((), ()), Region(body), "private")
    function.attributes[INITIALIZER] = UnitAttr()
    function.location = end.location = definitions[0].location
    module.body.block.add_op(function)

    b = Builder(end)
    for definition in definitions:
        b.location = definition.location
        type = _buffer_type(definition)
        _store(b, first_value(b, definition), definition)
        variable = Builder(definition).create(
            memref.GlobalOp,
            [],
            sym_name=definition.sym_name,
            sym_visibility=StringAttr("private"),
            type=type,
            initial_value=UnitAttr(),
        )
        variable.attributes[CONTEXT] = StringAttr(STATE)
        Rewriter.erase_op(definition)
    for initializer, name in zip(initializers, _free_names(module, "initializer")):
        b.location = _as_function(initializer, name).location
        b.insert(func.CallOp(name, [], []))
