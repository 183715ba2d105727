"""Check a module in one walk, and report its first fault as one short located error.

The walk checks what ties ops together: dominance, terminators and symbols. Each op checks itself
in `verify_`. One that names symbols may also define `verify_symbol_uses(symbols)`, which is given
those of the nearest symbol table.
"""

from collections.abc import Callable, Hashable, Iterator
from functools import cache
from typing import Any

from xdsl.dialects.builtin import (
    IntegerType,
    ModuleOp,
    Signedness,
    StringAttr,
    UnregisteredOp,
)
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoTerminator, OpTrait, SymbolTable
from xdsl.utils.type import get_element_type_or_self

from iree_lite.support.cfg import dominator_tree, successors
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.xdsl_private import operands_of

_MAX_MESSAGE = 400
_SEMANTIC_ATTRIBUTES = {
    *("roundingmode", "unsignedCmp", "cast", "kind", "predicate", "inclusive", "condition_fallback"),
    *("indexing_maps", "iterator_types", "strides", "dilations", "permutation", "permutation_map"),
    *("dimension", "dimensions", "dimension_map", "input_tile_dimensions", "in_bounds"),
    *("padding_value", "outer_dims_perm", "inner_dims_pos"),
}
"""Names that change what some op computes. An op that honours one declares it, which makes it a property."""
_ARITHMETIC = ("arith.", "math.")
_VALID_BY_FORM = (
    *_ARITHMETIC,
    *("linalg.generic", "linalg.yield", "tensor.empty", "tensor.expand_shape", "tensor.collapse_shape"),
)
"""Most ops are of these kinds. Their checks look at nothing but their forms, which repeat."""


def verify(module: ModuleOp) -> None:
    try:
        _Verifier().check(module, set())
    except RecursionError:
        raise CompileError(module, "the module is nested too deeply") from None


def verify_op(op: Operation) -> None:
    """Run an op's own checks."""
    _blaming(op, op.verify_)


def summary(fault: Exception | str) -> str:
    """One short line from what xDSL said or raised."""
    if isinstance(fault, RecursionError):
        return "the input is nested too deeply"
    if isinstance(fault, MemoryError):
        return "the input does not fit in memory"
    if isinstance(fault, AssertionError | AttributeError | LookupError | TypeError):
        return "malformed: an operand, result, type or attribute is missing or of the wrong kind"
    line = " ".join(str(fault).split()).removesuffix(".").removesuffix("!") or "malformed"
    if line[1:2].islower():
        line = line[0].lower() + line[1:]
    return line if len(line) <= _MAX_MESSAGE else f"{line[:_MAX_MESSAGE]}..."


def _fault(op: Operation, message: str) -> CompileError:
    name = op.op_name.data if isinstance(op, UnregisteredOp) else op.name
    return CompileError(op, f"'{name}' op {message.removeprefix(f'{name!r} ')}")


def _blaming(op: Operation, check: Callable[..., None], *arguments: object) -> None:
    try:
        check(*arguments)
    except CompileError:
        raise
    except Exception as error:  # xDSL's verifiers also assert, and index past the end.
        raise _fault(op, summary(error)) from error


@cache
def _has(op_type: type[Operation], trait: type[OpTrait], if_unregistered: bool = False) -> bool:
    return op_type.has_trait(trait, value_if_unregistered=if_unregistered)


def _defined_in(block: Block) -> Iterator[SSAValue]:
    yield from block.args
    for op in block.ops:
        yield from op.results


def _form(op: Operation) -> Hashable:
    """All of an op but which values it uses. Attributes count by identity, as they are slow to compare."""
    types = [id(value.type) for value in (*operands_of(op), *op.results)]
    named = [(name, id(each)) for name, each in (*op.properties.items(), *op.attributes.items())]
    inside = [
        tuple([(*map(id, block.arg_types), *map(_form, block.ops)) for block in region.blocks])
        for region in op.regions
    ]
    counts = len(op.results), len(op.properties), len(op.successor_uses)
    return type(op), type(op.parent_op()), counts, *types, *named, *inside


def _require_signless(op: Operation) -> None:
    for element in map(get_element_type_or_self, (*op.operand_types, *op.result_types)):
        if isinstance(element, IntegerType) and element.signedness.data != Signedness.SIGNLESS:
            raise _fault(op, f"needs signless integers, not {element}")


class _Verifier:
    def __init__(self) -> None:
        self._symbol_users: list[Any] = []
        self._valid_forms: set[Hashable] = set()

    def check(self, op: Operation, visible: set[SSAValue]) -> None:
        """Check `op` and all inside it. `visible` holds the values that dominate it."""
        for index, operand in enumerate(operands_of(op)):
            if operand not in visible:
                name = f" (%{operand.name_hint})" if operand.name_hint else ""
                raise _fault(op, f"operand #{index}{name} does not dominate this use")
        for name in op.attributes:
            if name in _SEMANTIC_ATTRIBUTES and not isinstance(op, UnregisteredOp):
                raise _fault(op, f"does not support the attribute '{name}'")
        if op.regions:
            self._check_regions(op, visible)
        else:
            self._check_itself(op)
        if hasattr(op, "verify_symbol_uses"):
            self._symbol_users.append(op)

    def _check_itself(self, op: Operation) -> None:
        if not op.name.startswith(_VALID_BY_FORM):
            return verify_op(op)
        if (form := _form(op)) in self._valid_forms:
            return
        verify_op(op)
        if op.name.startswith(_ARITHMETIC) and op.name != "arith.select":
            _require_signless(op)
        self._valid_forms.add(form)

    def _check_regions(self, op: Operation, visible: set[SSAValue]) -> None:
        first_user = len(self._symbol_users)
        for region in op.regions:
            self._check_region(op, region, set() if _has(type(op), IsolatedFromAbove) else visible)
        if not _has(type(op), SymbolTable):
            return self._check_itself(op)
        symbols: dict[str, Operation] = {}
        for child in (child for region in op.regions for block in region.blocks for child in block.ops):
            name, visibility = map(child.get_attr_or_prop, ("sym_name", "sym_visibility"))
            if isinstance(visibility, StringAttr) and visibility.data not in ("public", "private", "nested"):
                raise _fault(child, f"has the unknown visibility {visibility}")
            if isinstance(name, StringAttr) and symbols.setdefault(name.data, child) is not child:
                raise _fault(child, f"redefines the symbol @{name.data}")
        verify_op(op)
        for user in self._symbol_users[first_user:]:
            _blaming(user, user.verify_symbol_uses, symbols)
        del self._symbol_users[first_user:]

    def _check_region(self, owner: Operation, region: Region, visible: set[SSAValue]) -> None:
        if (entry := region.first_block) is None:
            return
        for block in region.blocks:
            _check_ending(owner, block)
        tree = dominator_tree(entry) if entry.next_block else {entry: []}
        stack = [(entry, True)]
        while stack:
            block, entering = stack.pop()
            if entering:
                self._check_block(block, visible)
                stack += [(block, False), *((child, True) for child in tree[block])]
            else:
                visible.difference_update(_defined_in(block))
        if unreachable := [block for block in region.blocks if block not in tree]:
            # Every block dominates one that is never reached.
            everything = [value for block in region.blocks for value in _defined_in(block)]
            visible.update(everything)
            for block in unreachable:
                visible.difference_update(_defined_in(block))
                self._check_block(block, visible)
            visible.difference_update(everything)

    def _check_block(self, block: Block, visible: set[SSAValue]) -> None:
        visible.update(block.args)
        for op in block.ops:
            if op.successors and op is not block.last_op:
                raise _fault(op, "branches, so it must be the last op of its block")
            self.check(op, visible)
            visible.update(op.results)


def _check_ending(owner: Operation, block: Block) -> None:
    region, last = block.parent, block.last_op
    assert region is not None
    is_optional = region.first_block is region.last_block and _has(type(owner), NoTerminator, True)
    if not is_optional and (last is None or not _has(type(last), IsTerminator, True)):
        raise (
            _fault(last, "ends a block, but is not a terminator")
            if last
            else _fault(owner, "has an empty block")
        )
    for target in successors(block):
        if target.parent is not region or target is region.first_block:
            raise _fault(last or owner, "cannot branch to the entry block or out of its region")
