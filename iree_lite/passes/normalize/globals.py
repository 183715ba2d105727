"""Replace each load of a global that never changes by its value, and leave the others to state.py.

    util.global @w = dense<[1, 2]>
    util.global @t : tensor<2xi32>
    util.initializer { store (negate (load @w)), @t }
    func.func @f { %t = util.global.load @t }          =>    func.func @f { %w = arith.constant dense<[1, 2]>
                                                                            %t = negate %w }

What an initializer computes is thus an ordinary part of the function, which --fold-constants may fold.
"""

from collections import Counter
from collections.abc import Collection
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
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.traits import is_side_effect_free

from iree_lite.dialects import util
from iree_lite.dialects.hal_attributes import DeviceType
from iree_lite.dialects.upstream import arith
from iree_lite.dialects.upstream.common import element_of, with_element
from iree_lite.passes.normalize.state import can_be_read_as, convert_access, define_state
from iree_lite.passes.normalize.tables import generated_table
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase, needed_values, replace
from iree_lite.support import mapped
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.raw_data import from_raw_data, has_spare_bits, to_raw_data
from iree_lite.support.splats import splat
from iree_lite.support.walking import all_ops
from iree_lite.target.elements import bytes_of

_GLOBALS = ("util.global", "ml_program.global")
_LOADS = ("util.global.load", "ml_program.global_load", "ml_program.global_load_const")
_STORES = ("util.global.store", "ml_program.global_store")
_Literal = DenseIntOrFPElementsAttr | DenseResourceAttr | IntegerAttr | FloatAttr
_Unset = util.UninitializedAttr | None


def _name(access: Any) -> str:
    return access.symbol.root_reference.data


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
        data = mapped.converted(
            data, len(data), lambda part: from_raw_data(to_raw_data(part, element), plain)
        )
    return DenseIntOrFPElementsAttr(type, BytesAttr(data))


def _constant(b: Builder, literal: _Literal) -> SSAValue:
    """An arith.constant must be signless, so a cast gives it its sign."""
    signless = _signless_literal(literal)
    value = b.create(arith.ConstantOp, [], [signless.type], value=signless).results[0]
    if signless is literal:
        return value
    return b.create(UnrealizedConversionCastOp, [value], [literal.type]).results[0]


def _makers(store: Any) -> list[Operation]:
    """The ops of its block that compute what a store stores, in order."""
    found, pending = set[Operation](), [store.value]
    while pending:
        if isinstance(op := pending.pop().owner, Operation) and op not in found:
            found.add(op)
            pending += needed_values(op)
    return [op for op in store.parent.ops if op in found]


def _tabulate(store: Any) -> None:
    if (table := generated_table(store.value, _makers(store))) is not None:
        store.operands[0] = _constant(Builder(store), table)


def _accesses(root: Operation, names: Collection[str]) -> list[Operation]:
    return [op for op in all_ops(root) if op.name in names]


def _is_harmless(op: Operation) -> bool:
    """Whether an op has no effect, but on the tensors of the dispatch that it is in."""
    is_local = ".dispatch.tensor." in op.name or op.name.endswith((".yield", ".return"))
    return is_local or bool(op.regions) or is_side_effect_free(op)


def _only_computes(initializer: util.InitializerOp, changing: Collection[str]) -> bool:
    """Whether an initializer's ops give the same values wherever they are copied to."""

    def may_be_copied(op: Operation) -> bool:
        if op.name in _LOADS:
            return _name(op) not in changing
        return op.parent_op() is initializer if op.name in _STORES else _is_harmless(op)

    return len(initializer.body.blocks) == 1 and all(map(may_be_copied, all_ops(initializer)[1:]))


class _Globals:
    def __init__(self, module: ModuleOp) -> None:
        self.definitions: dict[str, Any] = {
            op.properties["sym_name"].data: op  # pyright: ignore[reportAttributeAccessIssue]
            for op in module.ops
            if op.name in _GLOBALS
        }
        self.initializers = [op for op in module.ops if isinstance(op, util.InitializerOp)]
        self.functions = [op for op in module.ops if op.name in ("func.func", "util.func")]
        self.changing = self._changing()
        """The names of the globals whose values are only known at run time."""
        self._stores: dict[str, Any] = {}
        self._copies: dict[Operation, dict[SSAValue, SSAValue]] = {}
        """For each function, its copies of the values of initializers."""

    def _definition(self, access: Operation) -> Any:
        if _name(access) not in self.definitions:
            raise CompileError(access, f"@{_name(access)} is not a global")
        return self.definitions[_name(access)]

    def _changing(self) -> set[str]:
        """A mutable global that gets one value before any load is as good as immutable."""
        changing: set[str] = set()
        for store in (op for function in self.functions for op in _accesses(function, _STORES)):
            if not self._definition(store).is_mutable:
                raise CompileError(store, f"only an initializer can store to the immutable @{_name(store)}")
            changing.add(_name(store))

        early = [op for initializer in self.initializers for op in all_ops(initializer)]
        stores = Counter(_name(op) for op in early if op.name in _STORES)
        loaded = {_name(op) for op in early if op.name in _LOADS}
        has_calls = any(op.name.endswith(".call") for op in early)
        for name, definition in self.definitions.items():
            is_unset = not stores[name] and isinstance(definition.initial_value, _Unset)
            may_be_loaded_first = stores[name] and (has_calls or name in loaded)
            if definition.is_mutable and (is_unset or may_be_loaded_first):
                changing.add(name)

        for initializer in self.initializers:
            if not _only_computes(initializer, changing):
                changing.update(map(_name, _accesses(initializer, _STORES)))
        return changing

    def must_run(self, initializer: util.InitializerOp) -> bool:
        stores_state = any(_name(store) in self.changing for store in _accesses(initializer, _STORES))
        return stores_state or not _only_computes(initializer, self.changing)

    def convert(self, function: Operation) -> None:
        """Replace the loads of a function or an initializer, and its stores to the state. Note the others."""
        for op in _accesses(function, (*_LOADS, *_STORES)):
            definition = self._definition(op)
            if _name(op) in self.changing:
                convert_access(op, definition)
            elif op.name in _STORES:
                self._stores[_name(op)] = op
                _tabulate(op)
            else:
                self._inline(op, definition, function)

    def _inline(self, load: Operation, definition: Any, function: Operation) -> None:
        if store := self._stores.get(_name(load)):
            value = self._stored_value(store, function)
        elif isinstance(definition.initial_value, _Literal):
            value = _constant(Builder(load), definition.initial_value)
        else:
            raise CompileError(load, f"@{_name(load)} has no value yet, or none that is in this file")
        if not can_be_read_as(value.type, load.results[0].type):
            raise CompileError(load, f"@{_name(load)} holds {value.type}, not {load.results[0].type}")
        replace(load, [value])

    def _stored_value(self, store: Any, function: Operation) -> SSAValue:
        """The value that `store` stores. A function computes it once, ahead of its own ops."""
        if store.parent_op() is function:
            return store.value
        copies, entry = self._copies.setdefault(function, {}), function.regions[0].blocks[0]
        copied = {value.owner for value in copies.values()}
        b = Builder(next(op for op in entry.ops if op not in copied))
        for op in _makers(store):
            if op.results[0] not in copies or copies[op.results[0]].owner.parent is None:
                b.clone(op, copies)
        return copies[store.value]


def _first_value(b: Builder, definition: Any) -> SSAValue:
    """What a global of the state holds before the initializers run. Without a value, that is zero."""
    name, type, literal = definition.sym_name.data, definition.type, definition.initial_value
    if isinstance(literal, _Unset):
        if not isinstance(type, TensorType):
            type = TensorType(type, [])
        literal = splat(type, bytes(bytes_of(type)))
    elif not isinstance(literal, _Literal):
        raise CompileError(definition, f"the value of @{name} is not in this file")
    elif not can_be_read_as(type, literal.type):
        raise CompileError(definition, f"@{name} holds {type}, not {literal.type}")
    return _constant(b, literal)


def inline_globals(module: ModuleOp) -> None:
    """Afterwards there are no initializers, and no globals but the state and those that name devices."""
    table = _Globals(module)
    running = [*filter(table.must_run, table.initializers)]
    if running and not table.changing:
        raise CompileError(running[0], "an initializer that has effects or branches must store to a global")
    for function in (*table.initializers, *table.functions):
        table.convert(function)
    for initializer in table.initializers:
        for op in _accesses(initializer, _STORES) if initializer in running else [initializer]:
            erase(op)
    for store in _accesses(module, _STORES):
        raise CompileError(store, "a global can only be stored to in its own module")

    state = [op for name, op in table.definitions.items() if name in table.changing]
    for definition in table.definitions.values():
        if definition not in state and not isinstance(definition.type, DeviceType):
            Rewriter.erase_op(definition)
    if state:
        define_state(module, state, running, _first_value)
