"""Replace each load of an immutable global by its value.

    util.global @w = dense<[1, 2]>
    util.global @t : tensor<2xi32>
    util.initializer { store (negate (load @w)), @t }
    func.func @f { %t = util.global.load @t }          =>    func.func @f { %w = arith.constant dense<[1, 2]>
                                                                            %t = negate %w }

What an initializer computes is thus an ordinary part of the function, which --fold-constants may fold.
"""

from typing import Any

from xdsl.dialects.builtin import (
    BytesAttr,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    TensorType,
    UnrealizedConversionCastOp,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.traits import is_side_effect_free

from iree_lite.dialects import util
from iree_lite.dialects.hal_attributes import DeviceType
from iree_lite.dialects.upstream import arith
from iree_lite.dialects.upstream.common import element_of, may_be_equal, with_element
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase, find, needed_values, replace
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.raw_data import from_raw_data, has_spare_bits, to_raw_data
from iree_lite.support.walking import all_ops

_GLOBALS = ("util.global", "ml_program.global")
_LOADS = ("util.global.load", "ml_program.global_load", "ml_program.global_load_const")
_Literal = DenseIntOrFPElementsAttr | DenseResourceAttr | IntegerAttr | FloatAttr


def _name(access: Any) -> str:
    return access.symbol.root_reference.data


def _can_be_read_as(held: Attribute, wanted: Attribute) -> bool:
    """The type of a tensor's load may know more or less about its shape."""
    if not isinstance(held, TensorType) or not isinstance(wanted, TensorType):
        return held == wanted
    same_elements = (held.element_type, held.encoding) == (wanted.element_type, wanted.encoding)
    return same_elements and may_be_equal(held.get_shape(), wanted.get_shape())


def _signless_literal(literal: _Literal) -> _Literal:
    """The same bits, without the sign of a type such as ui8."""
    element = element_of(literal.type)
    if not isinstance(element, IntegerType) or element == (plain := IntegerType(element.bitwidth)):
        return literal
    if isinstance(literal, IntegerAttr):
        return IntegerAttr(literal.value.data, plain)
    type: Any = with_element(literal.type, plain)
    if isinstance(literal, DenseResourceAttr):
        return DenseResourceAttr(literal.resource_handle, type)
    assert isinstance(literal, DenseIntOrFPElementsAttr)
    data = literal.data.data
    if has_spare_bits(element):
        data = from_raw_data(to_raw_data(data, element), plain)
    return DenseIntOrFPElementsAttr(type, BytesAttr(data))


def _constant(b: Builder, literal: _Literal) -> SSAValue:
    """An arith.constant must be signless, so a cast gives it its sign."""
    signless = _signless_literal(literal)
    value = b.create(arith.ConstantOp, [], [signless.type], value=signless).results[0]
    if signless is literal:
        return value
    return b.create(UnrealizedConversionCastOp, [value], [literal.type]).results[0]


def _makers(value: SSAValue) -> set[Operation]:
    """The ops of its block that a value is computed by."""
    found, pending = set[Operation](), [value]
    while pending:
        if isinstance(op := pending.pop().owner, Operation) and op not in found:
            found.add(op)
            pending += needed_values(op)
    return found


class _Globals:
    def __init__(self, module: ModuleOp) -> None:
        self.definitions: dict[str, Any] = {
            op.properties["sym_name"].data: op  # pyright: ignore[reportAttributeAccessIssue]
            for op in module.ops
            if op.name in _GLOBALS
        }
        self._stores: dict[str, util.GlobalStoreOp] = {}
        self._copies: dict[Operation, dict[SSAValue, SSAValue]] = {}
        """For each function, its copies of the values of initializers."""

    def read_initializer(self, initializer: util.InitializerOp) -> None:
        """Note what it stores. Afterwards it loads nothing, so that its ops can be copied anywhere."""
        if len(initializer.body.blocks) != 1:
            raise CompileError(initializer, "an initializer must be one block")
        for op in all_ops(initializer)[1:-1]:
            if op.name in _LOADS:
                self.inline(op, initializer)
            elif isinstance(op, util.GlobalStoreOp) and op.parent_op() is initializer:
                self._stores[_name(op)] = op
            elif not op.regions and not is_side_effect_free(op) and not self._is_harmless(op):
                raise CompileError(op, "an initializer may only compute values, and store them in globals")

    @staticmethod
    def _is_harmless(op: Operation) -> bool:
        """Whether an op only touches the tensors of the dispatch that it is in."""
        return ".dispatch.tensor." in op.name or op.name.endswith((".yield", ".return"))

    def inline(self, load: Operation, function: Operation) -> None:
        definition, store = self.definitions.get(_name(load)), self._stores.get(_name(load))
        if definition is None:
            raise CompileError(load, f"@{_name(load)} is not a global")
        if definition.is_mutable or not (store or isinstance(definition.initial_value, _Literal)):
            raise CompileError(load, "only a global that is immutable and holds its own data can be loaded")
        if store:
            value = self._stored_value(store, function)
        else:
            value = _constant(Builder(load), definition.initial_value)
        if not _can_be_read_as(value.type, load.results[0].type):
            raise CompileError(load, f"@{_name(load)} holds {value.type}, not {load.results[0].type}")
        replace(load, [value])

    def _stored_value(self, store: util.GlobalStoreOp, function: Operation) -> SSAValue:
        """The value that `store` stores. A function computes it once, ahead of its own ops."""
        if store.parent_op() is function:
            return store.value
        copies, entry = self._copies.setdefault(function, {}), function.regions[0].blocks[0]
        copied = {value.owner for value in copies.values()}
        b = Builder(next(op for op in entry.ops if op not in copied))
        makers = _makers(store.value)
        for op in store.parent.ops if store.parent else ():
            if op in makers and (op.results[0] not in copies or copies[op.results[0]].owner.parent is None):
                b.clone(op, copies)
        return copies[store.value]


def inline_globals(module: ModuleOp) -> None:
    """Afterwards there are no initializers, and no globals but those that name devices."""
    table = _Globals(module)
    initializers = [op for op in module.ops if isinstance(op, util.InitializerOp)]
    for initializer in initializers:
        table.read_initializer(initializer)
    for function in [op for op in module.ops if op.name in ("func.func", "util.func")]:
        for op in all_ops(function):
            if op.name in _LOADS:
                table.inline(op, function)
    for initializer in initializers:
        erase(initializer)
    for store in find(module, util.GlobalStoreOp):
        raise CompileError(store, "only an initializer can store to a global")
    for definition in table.definitions.values():
        if not isinstance(definition.type, DeviceType):
            erase(definition)
